"""Joint tests over imputations: the pooled Wald test, D1, of Li, Raghunathan and Rubin (1991)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import LEVEL, Test
from understanding.errors import DataError, listing
from understanding.formula import Term
from understanding.inference.anova import UntestableError, hotelling, require_determined
from understanding.inference.estimates import EstimatedFit, labels_of
from understanding.inference.hypotheses import Hypothesis, independent_equations, read_hypotheses
from understanding.inference.pooling import barnard_rubin, information_lost
from understanding.inference.quantities import Delta, Pooled, allowed_columns
from understanding.inference.terms import hypotheses_of, type_three_notes

_MOST_TESTED = 2000


def joint_test(
    fits: Sequence[EstimatedFit], matrix: Floats, values: Floats | float = 0.0
) -> tuple[Test, float]:
    """Of independent equations in the parameters; and their average share of missing information."""
    count, size = len(fits), len(matrix)
    if not size:
        raise UntestableError("it adds nothing to the other terms")
    if any(fit.without_error(matrix).any() for fit in fits):
        raise UntestableError("separation leaves it without a finite estimate in some imputations")
    distances = np.array([matrix @ fit.parameters for fit in fits]) - values
    roots = [fit.error_root.of(matrix).toarray() for fit in fits]
    within = np.mean([root @ root.T for root in roots], axis=0)
    if not np.isfinite(within).all() or not (errors := np.sqrt(np.diag(within))).all():
        raise UntestableError("its coefficients have no standard errors")
    variances, axes = np.linalg.eigh(within / errors / errors[:, None])
    if variances[0] <= 1e-12 * variances[-1]:
        raise UntestableError("it has more coefficients than the groups or rows can give a covariance for")
    whitened = distances / errors @ axes / np.sqrt(variances)
    increase = (1 + 1 / count) * whitened.var(axis=0, ddof=min(count - 1, 1)).mean()
    share = increase / (1 + increase)
    statistic = float((whitened.mean(axis=0) ** 2).sum()) * (1 - share)
    if size > 1 and (wisharts := [own for fit in fits if (own := fit.wishart_df(matrix)) is not None]):
        # Robust errors are noisy, which each fit's own joint test allows for too.
        each, _, complete = hotelling(statistic, size, float(np.mean(wisharts)))
        statistic = each * size
    else:
        complete = float(np.mean([1 / np.mean(1 / np.asarray(f.degrees_of(matrix)) + 1e-300) for f in fits]))
    df = float(barnard_rubin(share, size * (count - 1) + 1, complete if complete < 1e200 else np.inf))
    return Test(statistic if np.isinf(df) else statistic / size, size, df), float(information_lost(share, df))


def pooled_hypothesis(fit: EstimatedFit, texts: Sequence[str]) -> Hypothesis:
    table, fits = fit.coefficients, fit.imputation_fits
    labels = labels_of(table.index)
    names, matrix, values = read_hypotheses(texts, labels, np.zeros(len(table), dtype=bool))
    if (unknown := matrix.any(axis=0) & table["estimate"].isna().to_numpy()).any():
        raise DataError(f"{listing(np.array(labels)[unknown])} has no estimate to test.")
    kept = independent_equations(matrix, values)
    matrix = np.pad(matrix, [(0, 0), (0, len(fit.parameters) - len(table))])
    try:
        test = joint_test(fits, matrix[kept], values[kept])[0]
    except UntestableError as reason:
        raise DataError(f"The hypothesis cannot be tested: {reason}.") from None
    known = np.zeros(len(matrix), dtype=bool)
    each = Pooled(tuple(Delta.of(one, matrix @ one.parameters - values, matrix, known) for one in fits))
    estimates = allowed_columns(each.table(LEVEL), fit).set_axis(names)
    name = "Pooled Wald " + ("chi-square" if np.isinf(test.df_residual) else "F")
    return Hypothesis(*test, test.p_value, estimates, name, fit.caveats)


def pooled_terms(fit: EstimatedFit, kind: int, nonlinear: bool) -> NotedFrame:
    design, rows, notes = fit.imputation_fits[0].design, {}, []
    for name, term, relatives, combinations in hypotheses_of(design, kind, nonlinear):
        try:
            if combinations is not None:
                require_determined(fit.null, combinations)
            matrix = _of_term(fit, term, relatives) if combinations is None else _lifted(fit, combinations)
            test, lost = joint_test(fit.imputation_fits, matrix)
            rows[name] = (test.statistic, test.df, test.p_value, test.df_residual, lost)
        except UntestableError as reason:
            notes.append(f"{name} is left out: {reason}.")
    columns = ["statistic", "df", "p_value", "df_residual", "missing_information"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), columns)
    notes += type_three_notes(design, kind)
    return NotedFrame.of(table, f"Type {'I' * kind} tests (pooled Wald)", (*notes, *fit.caveats))


def _of_term(fit: EstimatedFit, term: Term, relatives: Sequence[Term]) -> Floats:
    """That part of a term's coefficients which is uncorrelated with those of its relatives, as car tests it."""
    encoding, null = fit.design.encoding, fit.null
    own, above = encoding.columns_of([term.name]), encoding.columns_of({other.name for other in relatives})
    if len(own) + len(above) > _MOST_TESTED:
        raise UntestableError(f"this test takes up to {_MOST_TESTED:,} coefficients at once")
    if null.involved_with(null.aliased & ~np.isin(np.arange(encoding.width), [*own, *above]))[own].any():
        raise UntestableError("another term is aliased with it")
    tested, held = (
        _lifted(fit, 1.0 * (at[~null.aliased[at], None] == np.arange(encoding.width))) for at in (own, above)
    )
    if not (len(held) and len(tested)):
        return tested
    both = np.vstack([tested, held])
    root = np.hstack([one.error_root.of(both).toarray() for one in fit.imputation_fits])
    return tested - np.linalg.lstsq(root[len(tested) :].T, root[: len(tested)].T)[0].T @ held


def _lifted(fit: EstimatedFit, rows: Floats) -> Floats:
    """From the design's columns to the parameters of each linear predictor."""
    columns = fit.family.columns(rows.shape[1])
    count = len(fit.target.classes) - 1 if fit.family.name == "multinomial" else 1
    own = np.kron(np.eye(count), rows[:, columns[: len(columns) // count]])
    return np.pad(own, [(0, 0), (0, len(fit.parameters) - own.shape[1])])
