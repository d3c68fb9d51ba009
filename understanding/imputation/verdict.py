"""Whether the errors are robust, decided once for all imputations.

If each had its own kind, the few with the largest errors would decide the pooled variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import mode

import numpy as np

from understanding.errors import DataError, FitError
from understanding.imputation.setting import Setting
from understanding.inference.estimates import EstimatedFit

# A variance that makes errors so many times too small shows in the complete rows too. Otherwise the factor is the
# work of a row whose leverage is near 1.
_FLAGRANT = 5


def rejected_variance(setting: Setting, fits: Sequence[EstimatedFit], seed: int) -> str:
    """Why the model's variance is rejected, as a clause. It is if most imputations reject it."""
    robust = [fit for fit in fits if fit.rejected_variance]
    if 2 * len(robust) <= len(fits):
        return ""
    reason = mode(fit.rejected_variance for fit in robust)
    plain = setting.model.fit(robust[0].design.data.having(rejected_variance=""), seed=seed)
    assert isinstance(plain, EstimatedFit)
    variances = np.mean([fit.coefficients["std_error"] ** 2 for fit in robust], axis=0)
    if not (variances > (_FLAGRANT * plain.coefficients["std_error"]) ** 2).any():
        return reason
    try:
        whole = setting.model.fit(
            setting.data.take(np.flatnonzero(setting.is_whole), resampled=True), seed=seed
        )
    except (DataError, FitError):
        return reason
    assert isinstance(whole, EstimatedFit)
    return reason if whole.rejected_variance or 3 * whole.n < len(setting.data) else ""
