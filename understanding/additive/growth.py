"""Whether a smooth term's basis is too small for its curve, and how large it should be."""

from __future__ import annotations

import numpy as np
from scipy import special

from understanding.additive.fit import AdditiveFit
from understanding.additive.smooths import FIRST_K, MOST_K, thin_plate
from understanding.additive.terms import is_smooth, recoded
from understanding.arrays import Floats
from understanding.design import Design
from understanding.formula import Variable
from understanding.formula.bases import Basis
from understanding.formula.expressions import Call, Node

_ALPHA = 1e-3
_BINS = 1024


def enlarged(fit: AdditiveFit) -> Design | None:
    """With a larger basis for each curve that needs one, unless the formula gives its k. None if there is none."""
    design, bases, width = fit.design, dict[Node, Basis](), fit.design.encoding.width
    if not fit.converged or fit.is_exact:
        return None
    encoding, scores = design.encoding, fit.estimator.working(fit.glm, design.batch, fit.eta)[0]
    for variable in design.formula.variables:
        node, k = variable.node, encoding.widths.get(variable.name, 0) + 1
        if not (
            isinstance(node, Call) and is_smooth(node) and len(node.arguments) == 1 and not node.keywords
        ):
            continue
        x = np.asarray(
            encoding.evaluate(Variable(variable.name, node.arguments[0]), design.data), dtype=float
        )
        terms = [term.name for term in design.formula.terms if variable in term.variables]
        # Rows of one group share their errors, which would look like waves.
        size = k if fit.model.grouping is not None else _size_needed(x, scores, k)
        size = min(max(size, 2 * FIRST_K if set(terms) & set(fit.crowded) else k), MOST_K)
        added = (
            sum(encoding.slices[term].stop - encoding.slices[term].start for term in terms)
            * (size - k)
            // (k - 1)
        )
        if FIRST_K <= k < min(size, len(np.unique(x))) and 2 * (width + added) <= design.cases:
            bases[node], width = thin_plate(x, size), width + added
    return recoded(design, design.formula, bases) if bases else None


def _size_needed(x: Floats, scores: Floats, k: int) -> int:
    """The k that takes in the waves along x that the residual `scores` still hold; `k` itself if there are none.

    A curve far too fast for its basis is fitted as flat, so its degrees of freedom alone would not show it.
    """
    # Rows with one value of x may be copies of one unit, so together they count once.
    x, same = np.unique(x, return_inverse=True)
    scores = np.bincount(same, scores)
    bins = np.minimum((_BINS * (x - x.min()) / np.ptp(x)).astype(np.intp), _BINS - 1)
    sums, squares = np.bincount(bins, scores, _BINS), np.bincount(bins, scores**2, _BINS)
    filled = np.flatnonzero(squares)
    # Half by distance and half by rank, as the knots are placed.
    places = (filled / _BINS + np.linspace(0, 1, len(filled))) / 2
    needed, size = k, k
    while size < MOST_K and 4 * size <= len(filled):
        waves = np.cos(np.pi * np.outer(np.arange(size - 2, 2 * size - 2), places))
        totals = waves @ sums[filled]
        statistic = totals @ np.linalg.lstsq((waves * squares[filled]) @ waves.T, totals)[0]
        size *= 2
        if special.chdtrc(len(waves), statistic) < _ALPHA:
            needed = size
    return needed
