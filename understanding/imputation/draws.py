"""One step of a chain: new values for a column's gaps, from its regression on the other columns.

Features are rows by columns, standardised, with a first column of ones.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from understanding.arrays import Floats, Ints
from understanding.cores import in_threads, runs
from understanding.distributions.families import find_family
from understanding.imputation.columns import features_of
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.conditioning import Basis
from understanding.linalg.gram import Gram
from understanding.solvers.solver import Solver
from understanding.tolerances import TINY

_DONORS = 5
# A column is nearly collinear if the others leave less than this share of its variance. A donor is then no match if
# its prediction is off by so many standard deviations of the residuals.
_COLLINEAR, _FAR = 0.2, 0.5
# A weak normal prior on standardised slopes keeps them finite under aliasing and separation.
_RIDGE, _LEAST_RIDGE = 0.1, 1e-10
# In standard deviations of the residuals: the kernel's width, and how far candidates reach.
_SMOOTHING, _REACH = 0.7, 5.0
# A curve is taken if it leaves less than this share of the residuals' mean size.
_BENT, _ROWS_FOR_A_FEATURE, _MOST_COMPARED = 0.7, 5, 2000
ROWS_FOR_THREADS = 5000


def slopes_of(features: Floats, scores: Floats) -> Floats:
    """Of a least-squares fit, or of a batch of them. The prior counts for less as the fit comes closer."""
    gram, products = features.mT @ features, features.mT @ scores[..., None]
    prior, rows = np.diag(1.0 * (np.arange(features.shape[-1]) > 0)), features.shape[-2]
    slopes = np.linalg.solve(gram + _LEAST_RIDGE * rows * prior, products)
    variance = np.maximum(np.vecdot(scores, scores)[..., None, None] - slopes.mT @ products, 0) / rows
    # Centred on the first solution, the least ridge leaves an exact relation exact, so aliased columns stay aliased.
    products += _LEAST_RIDGE * rows * prior @ slopes
    return np.linalg.solve(gram + (_RIDGE * variance + _LEAST_RIDGE * rows) * prior, products)


def residuals_of(features: Floats, scores: Floats) -> Floats:
    return scores - features @ slopes_of(features, scores)[:, 0]


def with_curve(features: Floats, bent: int, seen: Ints) -> Floats:
    """With one feature's square and cube, which are level beyond the rows that are seen."""
    x = np.clip(features[:, bent], features[seen, bent].min(), features[seen, bent].max())
    return np.column_stack([features, features_of(np.column_stack([x * x, x * x * x]))])


def bent_feature(features: Floats, scores: Floats) -> int | None:
    """The feature that the scores follow much more closely by a curve than by a line, if there is one.

    Drawn about the line, values would fill the space beside the curve, and so claim to tell the two columns apart.
    """
    if len(scores) < _ROWS_FOR_A_FEATURE * (features.shape[1] + 2):
        return None
    step = len(scores) // _MOST_COMPARED + 1
    features, scores, rows = features[::step], scores[::step], np.arange(len(scores[::step]))
    left = {
        k: np.abs(residuals_of(with_curve(features, k, rows), scores)).mean()
        for k, x in enumerate(features.T)
        if len(np.unique(x)) > 3
    }
    limit = _BENT * np.abs(residuals_of(features, scores)).mean()
    return min((k for k in left if left[k] < limit), key=left.__getitem__, default=None)


def variances(residuals: Floats, group: Ints) -> tuple[float, float]:
    """Within groups and between them, by the method of moments."""
    sizes = np.bincount(group)
    means = np.bincount(group, residuals) / sizes
    if len(sizes) == len(group):
        return max(residuals.var(), TINY), 0.0
    within = max(np.sum((residuals - means[group]) ** 2) / (len(group) - len(sizes)), TINY)
    return within, max(np.average(means**2 - within / sizes, weights=sizes), 0)


def group_effects(features: Floats, scores: Floats, group: Ints, at: Ints | slice, rng: Generator) -> Floats:
    """For each row, a draw of its group's random intercept in a linear regression on the rows `at`."""
    residuals, count = residuals_of(features[at], scores[at]), group.max() + 1
    sizes, totals = (np.bincount(group[at], own, count) for own in (None, residuals))
    within, between = variances(residuals, (np.cumsum(sizes > 0) - 1)[group[at]])
    shares = between / (within + sizes * between)
    return rng.normal(shares * totals, np.sqrt(shares * within))[group]


def matched(features: Floats, seen: Ints, gaps: Ints, scores: Floats, rng: Generator) -> tuple[Ints, Floats]:
    """Predictive mean matching for a batch of chains: each gap's donor, as a position among the rows that are seen.

    The regression and the donors come from a bootstrap sample, which makes the imputation proper even where the
    predictors are few or discrete. The donor is one of the five nearest, or any that ties with it.

    With the donors come shifts for their scores. A far donor's own value would pull nearly collinear columns apart,
    and shrink their coefficients and errors. So it lends only its residual (Schenker and Taylor, 1996).
    """
    chains, count = len(features), min(_DONORS, len(seen))
    drawn = rng.integers(len(seen), size=(chains, len(seen)))
    steps, shares = rng.integers(count, size=(chains, len(gaps))), rng.random((chains, len(gaps)))

    def of_chains(some: slice) -> tuple[Ints, Floats]:
        return _matched(features[some], seen, gaps, scores, drawn[some], steps[some], shares[some])

    # Small tables are quicker in one batch, and large ones a chain to a thread.
    found = in_threads(
        of_chains, runs(chains, 1 if features.shape[1] > ROWS_FOR_THREADS else chains), fewest=2
    )
    return np.vstack([donors for donors, _ in found]), np.vstack([shifts for _, shifts in found])


def _matched(
    features: Floats, seen: Ints, gaps: Ints, scores: Floats, drawn: Ints, steps: Ints, shares: Floats
) -> tuple[Ints, Floats]:
    """`drawn` is the sample. `steps` choose among the nearest donors, and `shares` among those that tie."""
    chains, rows, width = features.shape
    sample = features.reshape(-1, width).take(seen[drawn] + rows * np.arange(chains)[:, None], axis=0)
    predicted = (features @ slopes_of(sample, scores[drawn]))[..., 0]
    count, donors = min(_DONORS, len(seen)), np.empty((chains, len(gaps)), dtype=np.intp)
    # Rounding makes equal rows tie exactly.
    for chain, (own, pool) in enumerate(zip(predicted.round(10), drawn, strict=True)):
        offered, wanted = own.take(seen.take(pool)), own.take(gaps)
        order, turn = offered.argsort(), wanted.argsort()
        offered = offered.take(order)
        near = (offered[:-count] + offered[count:]).searchsorted(2 * wanted.take(turn)) + steps[chain]
        is_new = np.concatenate([[True], offered[1:] != offered[:-1], [True]])
        edges, tie = is_new.nonzero()[0], is_new.cumsum().take(near)
        low, high = edges.take(tie - 1), edges.take(tie)
        donors[chain, turn] = pool.take(order.take(low + (shares[chain] * (high - low)).astype(np.intp)))
    known = predicted.take(seen, axis=1)
    shifts, residuals = predicted.take(gaps, axis=1) - np.take_along_axis(known, donors, 1), scores - known
    variances = np.vecdot(residuals, residuals)[:, None] / len(seen)
    is_far = (variances < _COLLINEAR * scores.var()) & (shifts**2 > _FAR**2 * variances)
    return donors, np.where(is_far, shifts, 0)


def log_chances(
    features: Floats, codes: Floats, classes: int, wanted: Floats, start: Floats | None, rng: Generator
) -> tuple[Floats, Floats]:
    """A logistic or multinomial regression at a draw of its coefficients.

    It gives the log chances, up to a constant, of the `wanted` rows by classes; and a start for the next fit.
    """
    family = replace(
        find_family("binomial" if classes == 2 else "multinomial"), classes=tuple(range(classes))
    )
    blocks, width = LocalBlocks.dense(np.ascontiguousarray(features.T), codes), features.shape[1]
    prior = _RIDGE * np.eye(width)
    basis = Basis.plain(blocks, Gram.of(features.T @ features + prior), len(codes), True)
    found = Solver(basis, family).solve(start, Gram.of(_RIDGE * np.eye((classes - 1) * width)))
    root = found.root.toarray()
    drawn = found.beta + root @ rng.standard_normal(root.shape[1])
    return np.pad(wanted @ drawn.reshape(classes - 1, width).T, [(0, 0), (1, 0)]), found.beta


def proposed(
    features: Floats, scores: Floats, gaps: Ints, count: int, zoom: int, rng: Generator
) -> tuple[Floats, Floats]:
    """Candidates by gaps, and the logs of their weights, under a draw of a linear regression on all rows.

    There is one candidate in each of `count` strata, which reach far into the tails, where a large response can pull
    a value. The present value stands for its own stratum, which makes choosing among them an exact Gibbs step.
    With a `zoom` above 1, the strata cover a window that is so many times narrower, laid at random over that value.
    """
    rows, width = features.shape
    residuals = scores - features @ (slopes := slopes_of(features, scores)[:, 0])
    squares = max(float(residuals @ residuals), TINY)
    spread = np.sqrt(squares / rng.chisquare(max(rows - width, 1)))
    # Fitting noise draws the coefficients' error with its own covariance.
    centres = features[gaps] @ (slopes + spread * slopes_of(features, rng.normal(size=(rows,)))[:, 0])
    present, residuals = (scores[gaps] - centres) / spread, residuals / np.sqrt(squares / rows)
    reach = np.arcsinh(max(_REACH, np.abs(residuals).max(), np.abs(present).max()) / 2) * 1.001
    own = (np.arcsinh(present / 2) / reach + 1) / 2
    place = own if zoom == 1 else rng.random(len(gaps))
    shares = own + ((np.arange(count)[:, None] + rng.random((count, len(gaps)))) / count - place) / zoom
    errors = 2 * np.sinh(reach * (2 * shares - 1))
    errors[(place * count).astype(np.intp), np.arange(len(gaps))] = present
    return centres + spread * errors, _log_density(residuals, errors) + np.log(errors**2 + 4) / 2


def _log_density(residuals: Floats, at: Floats) -> Floats:
    """A kernel estimate that keeps the variance of 1, and is so smooth that its tails are nearly normal."""
    counts, edges = np.histogram(residuals * np.sqrt(1 - _SMOOTHING**2), 50)
    grid = np.linspace(at.min(), at.max(), 200)
    exponents = -(((grid[:, None] - ((edges[1:] + edges[:-1]) / 2)[counts > 0]) / _SMOOTHING) ** 2) / 2
    largest = exponents.max(axis=1)
    return np.interp(at, grid, largest + np.log(np.exp(exponents - largest[:, None]) @ counts[counts > 0]))


def choose(log_weights: Floats, rng: Generator) -> Ints:
    """For each column, a row with a chance in proportion to its weight."""
    return (np.nan_to_num(log_weights, nan=-np.inf) + rng.gumbel(size=log_weights.shape)).argmax(axis=0)
