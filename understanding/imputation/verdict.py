"""Whether the errors are robust, decided once for all imputations.

If each had its own kind, the few with the largest errors would decide the pooled variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import mode

import numpy as np

from understanding.arrays import Bools
from understanding.errors import DataError, FitError
from understanding.inference.estimates import EstimatedFit

# A variance that makes errors so many times too small shows in the complete rows too. Otherwise the factor is the
# work of a row whose leverage is near 1.
_FLAGRANT = 5


def with_one_verdict(fits: Sequence[EstimatedFit], is_whole: Bools, seed: int) -> list[EstimatedFit]:
    """The fits, with those fitted again whose own test disagrees. `is_whole` marks the rows that had no gaps."""
    verdict = _rejected_variance(fits, is_whole, seed)
    return [fit if fit.rejected_variance == verdict else _under(verdict, fit, seed) for fit in fits]


def _under(verdict: str, fit: EstimatedFit, seed: int) -> EstimatedFit:
    again = fit.model.fit(fit.design.data.having(rejected_variance=verdict), seed=seed)
    assert isinstance(again, EstimatedFit)
    return again


def _rejected_variance(fits: Sequence[EstimatedFit], is_whole: Bools, seed: int) -> str:
    """Why the model's variance is rejected, as a clause. It is if most imputations reject it."""
    robust = [fit for fit in fits if fit.rejected_variance]
    if 2 * len(robust) <= len(fits):
        return ""
    reason = mode(fit.rejected_variance for fit in robust)
    plain = _under("", robust[0], seed)
    variances = np.mean([fit.coefficients["std_error"] ** 2 for fit in robust], axis=0)
    if not (variances > (_FLAGRANT * plain.coefficients["std_error"]) ** 2).any():
        return reason
    try:
        rows = plain.design.data.take(np.flatnonzero(is_whole), resampled=True, rejected_variance=None)
        whole = plain.model.fit(rows, seed=seed)
    except (DataError, FitError):
        return reason
    assert isinstance(whole, EstimatedFit)
    return reason if whole.rejected_variance or 3 * whole.n < len(is_whole) else ""
