"""Branch and bound over subsets, after Furnival and Wilson.

A node holds a subset and the terms that its descendants may remove. With those ordered by what removing each
costs, child i removes term i and keeps all before it for good. Removing terms never improves a fit, so a child
whose misfit already exceeds the limit for the smallest subset below it is skipped.
"""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np

from understanding.arrays import Floats
from understanding.errors import OptionError
from understanding.selection.least_squares import LinearScope
from understanding.selection.scope import Measure, Scope, Subset

MAX_LINEAR_TERMS = 50
MAX_TERMS = 20
MAX_ENUMERATED = {True: 200_000, False: 5_000}
MAX_FOUND = 1 << 18


def search(scope: Scope, kept: Subset, limits: Floats, tighten: bool) -> tuple[list[Subset], Measure] | None:
    """The subsets that hold `kept`, respect margins and fit better than ``limits[size]``; None if too many.

    Limits must not rise with size. With `tighten`, each find lowers them, so the last of a size is its best.
    """
    free, limits = sorted(scope.everything - kept), limits.copy()
    most = int((limits > -np.inf).sum()) - 1 - scope.size(kept)
    is_linear = isinstance(scope, LinearScope)
    has_residuals = scope.design.encoding.width < scope.design.cases - 1
    if (
        isinstance(scope, LinearScope)
        and has_residuals
        and len(scope.terms) <= MAX_LINEAR_TERMS
        and scope.is_well_conditioned
    ):
        from understanding.selection.linear_tree import search_linear

        return search_linear(scope, free, limits, tighten, MAX_FOUND)
    found: list[Subset] = []

    def offer(subset: Subset) -> None:
        size = scope.size(subset)
        if (
            limits[size] > -np.inf
            and scope.is_marginal(subset)
            and (misfit := scope.measure(subset).misfit) < limits[size]
        ):
            found.append(subset)
            if tighten:
                np.minimum(limits[size:], misfit, out=limits[size:])

    def visit(subset: Subset, removable: list[int]) -> None:
        offer(subset)
        misfits = dict(zip(removable, scope.measure_changes(subset, removable).misfit, strict=True))
        order = sorted(removable, key=misfits.__getitem__, reverse=True)
        for position in reversed(range(len(order))):
            if misfits[order[position]] < limits[scope.size(subset.difference(order[position:]))]:
                visit(subset - {order[position]}, order[position + 1 :])

    count = sum(math.comb(len(free), k) for k in range(min(most, len(free)) + 1))
    if has_residuals and len(free) <= MAX_TERMS and scope.has_fixed_coding:
        visit(scope.everything, free)
    elif count <= MAX_ENUMERATED[is_linear]:
        for terms in range(min(most, len(free)) + 1):
            for added in combinations(free, terms):
                offer(kept.union(added))
    else:
        raise OptionError(too_large(len(free), count))
    return found, Measure(
        *np.array([scope.measure(subset) for subset in found], dtype=float).reshape(-1, 3).T
    )


def too_large(terms: int, count: int) -> str:
    size = f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"
    return (
        f"{terms:,} terms give {size} subsets, too many to search. The limit is {MAX_LINEAR_TERMS} terms for least "
        f"squares without near-aliased columns, and otherwise {MAX_TERMS}. Use Stepwise or Lasso, or a small max_size."
    )
