"""The fixed terms whose usual tests reject too often, because their evidence is a few groups; and the remedies."""

from itertools import combinations_with_replacement

import numpy as np

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.data.columns import Factor
from understanding.design.grouping import is_constant_within
from understanding.formula import Term
from understanding.mixed.gaussian import LinearEvaluation
from understanding.mixed.marginal import Evaluation
from understanding.mixed.training import Training

# The variances of a grouping with more levels are taken as known.
_MOST_GROUPS = 100
# A variance that grows by less than this share is left alone.
_NEGLIGIBLE = 2e-3
# Unless some slope's variance is understated by this share, a 5% test rejects at most 5.4%.
_MATTERS = 0.03
# With hardly more groups than coefficients, one step is no guide.
_MOST_SHARE = 0.8
_CELLS_AT_ONCE = 4_000_000


def fewest_groups(is_linear: bool) -> int:
    return 25 if is_linear else 30


def few_groups(training: Training, term: Term) -> str:
    """The grouping responsible, if there is one.

    In a generalised model its groups are all the evidence on the term. In a linear one they also have random slopes,
    whose estimated covariance then weighs the groups against each other.
    """
    is_linear = training.rows.family.is_least_squares
    random, values = training.random, training.design.predictors.values
    for grouping, terms, codes in zip(random.groupings, random.terms, training.codes, strict=True):
        slopes = {variable for own in terms for slope in own.terms for variable in slope.variables}
        if len(grouping) >= fewest_groups(is_linear):
            continue
        if is_linear and (not slopes or slopes.issuperset(term.variables)):
            continue
        rest = (values[variable.name] for variable in term.variables if variable not in slopes)
        if all(is_constant_within(own.codes if isinstance(own, Factor) else own, codes) for own in rest):
            return grouping.name
    return ""


def restricting_step(working: Floats, changes: Floats) -> Floats:
    """Newton's step from maximum likelihood to the restricted likelihood (Cox and Reid, 1987).

    That adds half the log determinant of the coefficients' covariance, `working`. The step is in standard errors of
    the variance parameters, over each of which `working` has one of the `changes`.
    """
    if not (np.isfinite(working).all() and np.isfinite(changes).all()):
        return np.zeros(len(changes))
    return np.tensordot(changes, np.linalg.pinv(working, hermitian=True), 2) / 2


def restriction(training: Training, point: Evaluation, changes: Floats) -> Floats:
    """The root of what that step adds to a generalised model's covariance, if some term needs it.

    With p coefficients that vary only between G groups, their variances grow by G / (G - p), as under REML.
    """
    root = point.fixed_root
    if not (step := restricting_step(root @ root.T, changes)).any():
        return root[:, :0]
    inverse = np.linalg.inv(root)
    shares, axes = np.linalg.eigh(inverse @ np.tensordot(step, changes, 1) @ inverse.T)
    shares, axes = np.minimum(shares[shares > _NEGLIGIBLE], _MOST_SHARE), axes[:, shares > _NEGLIGIBLE]
    added = root @ axes * np.sqrt(shares / (1 - shares))
    slopes = training.to_design[int(training.design.formula.intercept) :]
    more, usual = (((slopes @ own) ** 2).sum(axis=1) for own in (added, root))
    return added if (more > _MATTERS * usual).any() else root[:, :0]


def kenward_roger(training: Training, point: Evaluation) -> Floats:
    """The root of what Kenward and Roger (1997) add to a linear model's covariance, if some term needs it.

    That is twice what the error of the variances adds, since the usual covariance is as much too small.
    """
    assert isinstance(point, LinearEvaluation)
    if not (
        np.isfinite(point.value) and any(few_groups(training, term) for term in training.design.formula.terms)
    ):
        return point.fixed_root[:, :0]
    shares, axes = np.linalg.eigh(2 * _added_covariance(training, point))
    is_kept = shares > _NEGLIGIBLE
    return point.fixed_root @ axes[:, is_kept] * np.sqrt(point.scale * shares[is_kept])


def _added_covariance(training: Training, point: LinearEvaluation) -> Floats:
    """Whitened by `fixed_root`. Each parameter is an entry of the effects' covariance, and so `swaps` two slots."""
    random, model, pattern = training.random, point.model, point.model.pattern
    blocks = [block for block in random.blocks if len(random.groupings[block.grouping]) <= _MOST_GROUPS]
    every = np.arange(pattern.size)
    own = {slot: every[random.effects_in(block.grouping, slot)] for block in blocks for slot in block.each}
    chosen = np.sort(np.concatenate(list(own.values())))
    # Z' V^-1 X, and Z' P Z for REML's projection P.
    sums = pattern.gather(model.z, model.ones, point.both.left[:, :-1] @ point.fixed_root)[chosen]
    projected = -sums @ sums.T
    for some in runs(len(chosen), _CELLS_AT_ONCE // len(model.z) + 1):
        columns = pattern.spread(model.z, 1.0 * (every[:, None] == chosen[some]))
        projected[:, some] += pattern.gather(model.z, model.ones, point.penalised.absorb(columns).left)[
            chosen
        ]
    pairs = [pair for block in blocks for pair in combinations_with_replacement(block.each, 2)]
    swaps = np.zeros((len(pairs), *projected.shape))
    for swap, pair in zip(swaps, pairs, strict=True):
        first, second = (np.searchsorted(chosen, own[slot]) for slot in pair)
        swap[first, second] = swap[second, first] = 1
    products, moves = swaps @ projected, swaps @ sums
    traces = np.trace(products, axis1=1, axis2=2)
    information = np.einsum("aij,bji->ab", products, products) - np.outer(traces, traces) / model.df_residual
    sizes = np.outer(*[np.sqrt(np.maximum(information.diagonal(), 1e-30))] * 2)
    errors = 2 * np.linalg.pinv(information / sizes, 1e-10, hermitian=True) / sizes
    return (np.tensordot(errors, moves, 1).mT @ projected @ moves).sum(axis=0)
