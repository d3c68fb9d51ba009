"""A mixed model's checks: a regression's where they hold given the effects, and those of the effects themselves."""

from __future__ import annotations

from functools import partial

import numpy as np

from understanding import diagnostics
from understanding.arrays import Floats
from understanding.design.grouping import is_constant_within
from understanding.diagnostics import counts
from understanding.diagnostics.mean import PATTERN_MATTERS, straight_lines
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import Check, Checks, NotApplicable
from understanding.diagnostics.running import Checker
from understanding.diagnostics.scatter import SHAPIRO_ROWS, shapiro_wilk
from understanding.distributions.tails import Test
from understanding.mixed.estimated import MixedEstimates

_FEWEST_GROUPS = 8
# A slope that varies so many times as much as the model allows has an error that is 40% too small.
_VARIATION_MATTERS = 2.0
_WIDEST = 100
_UNSUITED = (
    "lack_of_fit",
    "durbin_watson",
    "deviance",
    "pearson",
    "excess_zeros",
    "hosmer_lemeshow",
    "distinct_points",
)


def checks(fit: MixedEstimates, order: str | None, seed: int) -> Checks:
    own = {
        "random_slopes": _random_slopes,
        "within_between": _within_between,
        "group_normality": _group_normality,
    }
    suite = _replaced(fit) | {name: partial(check, fit) for name, check in own.items()}
    return diagnostics.checks(fit, order=order, seed=seed, own=suite)


def findings(fit: MixedEstimates) -> list[str]:
    if fit.problems or fit.design.encoding.width > _WIDEST:
        return []
    try:
        slopes = _random_slopes(fit, Residuals(fit))
    except NotApplicable:
        return diagnostics.findings(fit, _replaced(fit))
    return [slopes.finding] if slopes.grade == "notable" else diagnostics.findings(fit, _replaced(fit))


def unsuited_checks(*further: str) -> dict[str, Checker]:
    def unsuited(_: Residuals) -> Check:
        raise NotApplicable("its distribution does not hold once the groups' effects are estimated")

    return dict.fromkeys((*_UNSUITED, *further), unsuited)


def _replaced(fit: MixedEstimates) -> dict[str, Checker]:
    suite = unsuited_checks() | {"reset": partial(_reset, fit), "curvature": partial(_curvature, fit)}
    if fit.family.discrete and not fit.family.shapes:
        suite["overdispersion"] = _overdispersion
    return suite


def _overdispersion(residuals: Residuals) -> Check:
    check = counts.overdispersion(residuals)
    remedy = (
        "family='negative_binomial'" if residuals.trials is None else "a level for each row, and + (1 | row)"
    )
    found, advised, _ = check.finding.partition(": try ")
    return check._replace(finding=f"{found}: try {remedy}.") if advised else check


def _added(fit: MixedEstimates, columns: Floats) -> tuple[Check, Floats]:
    """The score test of further fixed columns, given as rows; and each column's own statistic."""
    weights, scale = fit.working.weights, fit.learnt.scale
    lengths = np.sqrt(columns**2 @ weights * scale)
    scores, covariance = fit.working.added((columns / np.where(lengths > 0, lengths, 1)[:, None]).T)
    values, axes = np.linalg.eigh(covariance)
    if not (is_new := values > 1e-11).any():
        raise NotApplicable("the formula already holds the terms that the test would add")
    statistic, df = float((scores @ axes[:, is_new]) ** 2 @ (1 / values[is_new])), int(is_new.sum())
    size = float(np.sqrt(max(statistic - df, 0) / fit.n))
    check = Check(statistic, df, Test(statistic, df).p_value, size, "residual SD")
    return check, scores**2 / np.maximum(covariance.diagonal(), 1e-11)


def _reset(fit: MixedEstimates, _: Residuals) -> Check:
    """With the fixed part alone, since a predicted effect is correlated with its own rows' residuals."""
    eta = fit.design.predictors.compact().times(fit.learnt.coefficients)
    if np.ptp(eta) <= 1e-12 * np.abs(eta).max():
        raise NotApplicable("the fixed terms are the same for every row")
    eta = (eta - eta.mean() * fit.design.formula.intercept) / np.ptp(eta)
    check = _added(fit, np.stack([eta**2, eta**3]))[0]
    fault = f"the residuals bend with the fitted values, by {check.size:.2g} of the residual SD"
    return check.graded(PATTERN_MATTERS, fault, "Try a spline or an interaction.")


def _curvature(fit: MixedEstimates, _: Residuals) -> Check:
    lines = straight_lines(Residuals(fit))
    check, each = _added(fit, np.stack(list(lines.values())) ** 2)
    worst = list(lines)[each.argmax()]
    fault = f"the residuals curve, most of all with {worst}, by {check.size:.2g} of the residual SD"
    return check.graded(PATTERN_MATTERS, fault, f"Try ns({worst}, df=3) in its place.")


def _varying(fit: MixedEstimates) -> list[tuple[int, str, Floats, Floats]]:
    """For each grouping, the main effects of one column that vary within it: their values, and their groups' means."""
    design, weights, found = fit.design, fit.working.weights, []
    matrix, slices = design.predictors.compact(), design.encoding.slices
    for term in (term.name for term in design.formula.terms if len(term.variables) == 1):
        if (own := slices.get(term, slice(0, 0))).stop - own.start != 1:
            continue
        column = matrix.times(1.0 * (np.arange(matrix.width) == own.start))
        column = column - column.mean()
        for k, codes in enumerate(fit.training.codes):
            if not is_constant_within(column, codes):
                means = np.bincount(codes, weights * column) / np.maximum(np.bincount(codes, weights), 1e-300)
                found.append((k, term, column, means[codes]))
    return found


def _random_slopes(fit: MixedEstimates, _: Residuals) -> Check:
    """Cochran's Q for each slope that the formula holds equal over groups, with Bonferroni's p-value for the worst."""
    random, working, found = fit.learnt.random, fit.working, {}
    for k, term, column, means in _varying(fit):
        if any(slope.name == term for own in random.terms[k] for slope in own.terms):
            continue
        codes, within = fit.training.codes[k], column - means
        sums, sizes = (
            np.bincount(codes, working.scores * within),
            np.bincount(codes, working.weights * within**2),
        )
        # A group with little information has a score that is far from normal.
        is_used = sizes > np.var(column) * (0.5 if fit.family.discrete else 1e-9 * working.weights.mean())
        if (df := int(is_used.sum()) - 1) >= 2:
            sums, sizes = sums[is_used], sizes[is_used]
            statistic = float(sums**2 @ (1 / sizes) - sums.sum() ** 2 / sizes.sum()) / fit.learnt.scale
            found[term, random.groupings[k].name] = Test(statistic, df)
    if not found:
        raise NotApplicable("no slope that is held equal over the groups varies within them")
    (term, group), test = min(
        found.items(), key=lambda item: (item[1].p_value, -item[1].statistic / item[1].df)
    )
    check = Check(*test[:2], min(test.p_value * len(found), 1), test.statistic / test.df, "x the variance")
    fault = (
        f"the slope of {term} differs between levels of {group}, {check.size:.2g} times as much as by chance"
    )
    return check.graded(_VARIATION_MATTERS, fault, f"Its error is too small: try (1 + {term} | {group}).")


def _within_between(fit: MixedEstimates, _: Residuals) -> Check:
    """Mundlak's form of Hausman's test: the groups' means of the predictors, as further terms."""
    groupings = fit.learnt.random.groupings
    varying = [
        own
        for own in _varying(fit)
        if len(groupings[own[0]]) >= _FEWEST_GROUPS and own[3].std() > 1e-6 * own[2].std()
    ]
    if not varying:
        raise NotApplicable("no predictor varies both within and between enough groups")
    check, each = _added(fit, np.stack([means for *_, means in varying]))
    k, term = varying[each.argmax()][:2]
    group, size = groupings[k].name, float(np.sqrt(max(check.statistic - check.df, 0) / len(groupings[k])))
    fault = f"the slope of {term} between levels of {group} is not its slope within them, so its coefficient is a blend"
    advice = f"Add its mean in each group as a term, or use absorb({group}) for the slope within."
    return check._replace(size=size, measure="correlation").graded(0.2, fault, advice)


def _group_normality(fit: MixedEstimates, _: Residuals) -> Check:
    """Shapiro and Wilk's test of the predicted effects, each over its own standard deviation."""
    learnt, found = fit.learnt, {}
    random = learnt.random
    parts = zip(
        random.groupings,
        random.spans,
        random.by_grouping(learnt.effects),
        random.by_grouping(learnt.conditional_errors()),
        strict=True,
    )
    for grouping, span, effects, errors in parts:
        variances = learnt.covariance.diagonal()[span]
        for name, own, error, variance in zip(
            random.names[span], effects.T, errors.T, variances, strict=True
        ):
            # An effect that the rows hardly determine has their distribution, not its own.
            is_used = error**2 < (0.9 if fit.family.is_least_squares else 0.3) * variance
            if is_used.sum() >= _FEWEST_GROUPS and (fit.family.is_least_squares or is_used.mean() > 0.95):
                scores = own[is_used] / np.sqrt(variance - error[is_used] ** 2)
                found[f"{name} | {grouping.name}"] = shapiro_wilk(scores[:: len(scores) // SHAPIRO_ROWS + 1])
    if not found:
        raise NotApplicable("too few groups have effects that their rows determine")
    worst, (w, p_value) = min(found.items(), key=lambda item: item[1][1])
    check = Check(w, np.nan, min(p_value * len(found), 1), 1 - w, "off the Q-Q line")
    advice = "See plot_random_effects(); intervals for new groups suffer most."
    return check.graded(0.02, f"the effects {worst} are not normal", advice)
