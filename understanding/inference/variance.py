"""Whether the residuals reject a family's variance, in a way that makes the model's own standard errors too small.

The tests are one-sided and aim where the harm is: each coefficient's compares the squared residuals of the rows
that determine it with what the model expects. Together they reject a true model about one time in fifty.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from understanding.arrays import Floats, larger
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.blocks import Block, LocalBlocks
from understanding.linalg.conditioning import condition
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.solvers.objective import information_of, inputs_of, parts_of
from understanding.tolerances import TINY

_ALPHA = 0.03
# Where the family fixes the variance: the levels for overdispersion as a whole, and for the coefficients.
_ALPHA_OVERALL, _ALPHA_BESIDE = 0.014, 0.006
# A few huge residuals would widen the permutation distribution, and so hide themselves.
_MOST_EXCESS = 5
_ALPHA_JOINT = 0.03
# A sandwich variance so many times the model's turns a 5% test into one of 7.4%.
_MATTERS = 1.2
_FEWEST_DF, _MOST_TESTED = 8, 8
# Up to this much work each row has its own leverage. Beyond, all have the average.
_WORK_FOR_LEVERAGES = 2e7
# Of so many rows, a share is surveyed first, with a lower bar. A prime step does not follow a design's cycle.
_ROWS_TO_THIN, _THINNING = 400_000, 11


class _Fitted(NamedTuple):
    """`free` is 1 less the average leverage. With a `root`, each row has its own."""

    family: GlmFamily
    parameters: Floats
    dispersion: float
    free: Any
    root: Root | None
    is_fixed: bool


class _Squares(NamedTuple):
    """For each row: its cases, one case's information, and its squared Pearson residual over its expectation.

    `excess` is that ratio less 1 and less its regression on the residual, after Dean (1992).
    """

    cases: Floats
    information: Floats
    squares: Floats
    excess: Floats
    # The second and third cumulants of the excess, if the family fixes them.
    cumulants: tuple[Floats, Floats] | None


def misstated_variance(fit: MaximumFit) -> str:
    """What is wrong with the variance, as a clause; empty if the model's own errors can stand."""
    family, solution = fit.family, fit.solution
    if isinstance(family, Joint):
        return _misstated_scores(fit, family)
    # Given its mean, a single class has no other variance.
    if not isinstance(family, GlmFamily) or family.classes or fit.df_residual < _FEWEST_DF:
        return ""
    if not solution.converged or solution.boundary or fit.is_exact or not solution.root.is_finite:
        return ""
    is_fixed, root = not family.estimates_dispersion and bool(np.isinf(family.held).all()), fit.unscaled_root
    variances = root.variances()
    is_tested = (variances > 0) & ~fit.maximum.infinite
    if root.sparse is not None:
        is_tested &= abs(root.sparse).sum(axis=1) == 0
    if not is_tested.any():
        return ""
    directions = root.dense[is_tested] @ root.dense.T / np.sqrt(variances[is_tested, None])

    design = fit.design
    is_small = design.n * design.encoding.width**2 <= _WORK_FOR_LEVERAGES
    counts = design.counts if design.in_memory else None
    is_counted = design.target.weights_are == "counts"
    squares_of = partial(
        _squares,
        _Fitted(
            family, fit.parameters, fit.dispersion, 1 - fit.rank / fit.n, root if is_small else None, is_fixed
        ),
        counts,
        is_counted,
    )

    def survey(block: Block) -> tuple[Gram, Floats]:
        found = squares_of(block)
        overall = _sums(found, found.information[None])[:, 0] if is_fixed else np.empty(0)
        return block.matrix.gram(found.cases * found.information * found.squares), overall

    def part(some: Floats, block: Block) -> Floats:
        found = squares_of(block)
        return _sums(found, np.abs(block.matrix.times(some)) * np.sqrt(found.information))

    with np.errstate(all="ignore"), design.threads():
        if design.in_memory and counts is None and design.n >= _ROWS_TO_THIN:
            meat = design.batch.take(np.arange(0, design.n, _THINNING)).blocks().reduce(survey)[0] * _THINNING
            if not (np.vecdot(meat.times(directions), directions) > np.sqrt(_MATTERS)).any():
                return ""
        blocks = design.blocks() if counts is None else LocalBlocks([design.batch.block()])
        meat, overall = blocks.reduce(survey)
        ratios = np.vecdot(meat.times(directions), directions)
        if not (ratios > _MATTERS).any():
            return ""
        if is_fixed and _p_values(overall, is_fixed) < _ALPHA_OVERALL:
            return f"the response varies more than the {family.name} family allows"
        # The excess of a coefficient that rests on few rows is the more likely to be chance.
        reach = np.sqrt(variances) * blocks.reduce(lambda block: block.matrix.largest(), larger)
        evidence = np.where(ratios > _MATTERS, (ratios - 1) / reach[is_tested], 0)
        suspects = directions[np.argsort(-evidence)[: min(_MOST_TESTED, np.count_nonzero(evidence))]]
        alpha = (_ALPHA_BESIDE if is_fixed else _ALPHA) / len(ratios)
        # The first suspect usually settles it.
        stages = (some for some in (suspects[:1], suspects[1:]) if len(some))
        if not any(
            (_p_values(blocks.reduce(partial(part, some)), is_fixed) < alpha).any() for some in stages
        ):
            return ""
    if family.canonical == "identity":
        return "the residual variance is not constant"
    return f"the variance does not follow the {family.name} family"


def _misstated_scores(fit: MaximumFit, family: Joint) -> str:
    """White's (1982) comparison of the squared scores with the information, along each coefficient, one-sided."""
    root, design = fit.unscaled_root, fit.design
    if not fit.converged or not root.is_finite or fit.df_residual < _FEWEST_DF or root.sparse is not None:
        return ""
    errors = root.std_errors()
    is_tested = (errors > 0) & ~fit.solution.without_error(fit.maximum.to_parameters)
    is_tested[design.encoding.width :] = False
    directions = family.unreported(root.dense @ root.dense[is_tested].T / errors[is_tested]).T
    block, beta = design.batch.block(), family.unreported(fit.parameters)
    cases = np.ones(design.n) if design.counts is None else design.counts
    weights, inputs = block.unit_weights / cases, inputs_of(family, beta, block)
    with np.errstate(all="ignore"):
        scores = family.score(block.y, inputs)
        products = [(a, b, weights * scores[a] * scores[b]) for b in range(len(scores)) for a in range(b + 1)]
        ratios = np.vecdot(information_of(family, block, products).times(directions), directions)
        if not (ratios > _MATTERS).any():
            return ""
        if family.base.has_dispersion:
            # The test below has little power against this, as the excess then has very long tails.
            own, [(columns, _), *_] = (
                weights * scores[family.roles.index("dispersion")],
                parts_of(block, beta[family.free_shapes :]),
            )
            basis = condition(LocalBlocks([Block(columns, own, cases * own**2)]), design.formula.intercept)
            gradient = basis.to_design.T @ columns.transposed_times(cases * own)
            statistic = gradient @ basis.inverse_root.covariance_times(gradient)
            if special.chdtrc(basis.rank, statistic) < _ALPHA_BESIDE:
                return "the dispersion changes with the predictors"
        suspects = directions[np.argsort(-ratios)[: min(_MOST_TESTED, int((ratios > _MATTERS).sum()))]]
        moves = inputs_of(family, suspects, replace(block, offset=None, shifts=()))
        excess = (weights * sum(score * move for score, move in zip(scores, moves, strict=True))) ** 2
        for a, b, values in family.derivatives(block.y, inputs).information:
            excess -= (2 - (a == b)) * weights * values * moves[a] * moves[b]
        # The excess is skewed to the right, which Hall's (1992) transformation allows for.
        total, n = excess @ cases, cases.sum(keepdims=True)
        second, third = _central(n, total, excess**2 @ cases, excess**3 @ cases)
        z, skew = total / np.sqrt(second), third / second**1.5
        z = z + skew * (z**2 / 3 + 1 / 6) + skew**2 * z**3 / 27
    is_rejected = (special.ndtr(-z) < _ALPHA_JOINT / len(ratios)).any()
    return f"the response does not scatter as the {family.title} family says" if is_rejected else ""


def _squares(fitted: _Fitted, counts: Floats | None, is_counted: bool, block: Block) -> _Squares:
    family, free, eta = fitted.family, fitted.free, block.eta(fitted.parameters)
    cases = counts if counts is not None else block.unit_weights if is_counted else np.ones(len(eta))
    mean, weights = family.mean([eta]), block.unit_weights / cases
    information = weights * family.information_at(eta)
    if fitted.root is not None:
        free = 1 - information * block.matrix.variances(fitted.root)
        cases, free = cases * (free > 0.01), np.maximum(free, 0.01)
    gap, variance = block.y - mean, np.maximum(family.variance(mean), TINY)
    squares = gap**2 * weights / (variance * (fitted.dispersion * free))
    if family.canonical == "identity":
        return _Squares(cases, information, squares, np.minimum(squares - 1, _MOST_EXCESS), None)
    nudge = 1e-3 * (np.abs(mean) + TINY) if family.outcome == "number" else 1e-3
    slope = (family.variance(mean + nudge) - family.variance(mean - nudge)) / (2 * nudge)
    excess = squares - 1 - slope * gap / variance
    if not fitted.is_fixed:
        return _Squares(cases, information, squares, np.minimum(excess, _MOST_EXCESS), None)
    # These hold for a variance that is at most quadratic in the mean. The binomial's has a curvature of -2.
    pairs = np.maximum(1 - (family.outcome == "event") / weights, 0)
    cumulants = 2 * pairs / free, (8 + 4 * slope**2 / (variance * weights)) * pairs / free**2
    return _Squares(cases, information, squares, np.where(pairs > 0, excess, 0), cumulants)


def _sums(found: _Squares, shares: Floats) -> Floats:
    """What `_p_values` needs, for each row of `shares`, which weigh the excesses."""
    cases, excess, squared = found.cases, found.excess, shares * shares
    total = shares @ (cases * excess)
    if found.cumulants is not None:
        second, third = found.cumulants
        return np.array([total, squared @ (cases * second), (squared * shares) @ (cases * third)])
    own = [
        np.full(len(shares), value)
        for value in (cases.sum(), cases @ excess, cases @ excess**2, cases @ (excess**2 * excess))
    ]
    return np.array([total, shares @ cases, squared @ cases, (squared * shares) @ cases, *own])


def _p_values(sums: Floats, is_fixed: bool) -> Floats:
    """From the gamma distribution with the same three cumulants: the family's, or those under permutation."""
    if is_fixed:
        total, second, third = sums
    else:
        total, n = sums[0] - sums[1] * sums[5] / sums[4], sums[4]
        (shares2, shares3), (excess2, excess3) = _central(n, *sums[1:4]), _central(n, *sums[5:])
        second, third = shares2 * excess2 / (n - 1), n * shares3 * excess3 / ((n - 1) * (n - 2))
        second = np.where(shares2 > 1e-9 * sums[2], second, np.nan)
    shape = 4 / np.maximum(third / second**1.5, 0.01) ** 2
    return special.gammaincc(shape, np.maximum(shape + total * np.sqrt(shape / second), 0))


def _central(n: Floats, first: Floats, second: Floats, third: Floats) -> tuple[Floats, Floats]:
    return second - first**2 / n, third - 3 * first * second / n + 2 * first**3 / n**2
