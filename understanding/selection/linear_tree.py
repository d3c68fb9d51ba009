"""The subset tree for least squares, compiled. Each node updates its parent's inverse cross-products."""

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.compiling import kernel
from understanding.errors import OptionError
from understanding.selection.least_squares import LinearScope
from understanding.selection.scope import Measure, Subset

# Compiled code cannot be interrupted, so it gives up after about a minute's work.
_MOST_NODES = 150_000_000


def search_linear(
    scope: LinearScope, free: list[int], limits: Floats, tighten: bool, room: int
) -> tuple[list[Subset], Measure] | None:
    """`tree.search`, for independent columns."""
    root = np.linalg.inv(scope.matrix[:, scope.first :])
    # The coefficients ride along as a last row and column, so that one sweep updates both.
    state = np.zeros((len(root) + 1, len(root) + 1))
    state[:-1, :-1] = root @ root.T
    state[-1, :-1] = state[:-1, -1] = root @ scope.response
    starts = np.cumsum([0, *map(len, scope.columns)])
    margins = np.array([sum(1 << k for k in needed) for needed in scope.margins], dtype=np.int64)
    masks, found = np.empty(room, dtype=np.int64), np.empty((room, 2))
    terms = np.array(free, dtype=np.int64)
    count = _walk(
        state, scope.floor, starts, margins, terms, scope.deviance_for(limits), tighten, masks, found
    )
    if count < 0:
        raise OptionError(
            f"The search of {2 ** len(free):,} subsets was stopped: so many fit almost equally well that few can "
            "be ruled out. Use Stepwise or Lasso, fewer terms, or a smaller max_size."
        )
    if count > room:
        return None
    members = (masks[:count, None] >> np.arange(len(margins))) & 1
    subsets = [frozenset(row.nonzero()[0].tolist()) for row in members]
    return subsets, scope.measure_of(*found[:count].T)


@kernel()
def _walk(
    state: Floats,
    floor: float,
    starts: Ints,
    margins: Ints,
    free: Ints,
    limits: Floats,
    tighten: bool,
    masks: Ints,
    found: Floats,
) -> int:
    terms, last = len(margins), len(state) - 1
    states = np.empty((terms + 2, last + 1, last + 1))
    order, cost = np.empty((terms + 2, terms), np.int64), np.empty((terms + 2, terms))
    # For each depth: its mask, its size, its removable terms, the next child, and the smallest size below that.
    stack, deviance = np.empty((terms + 2, 5), np.int64), np.empty(terms + 2)
    active = np.empty(last + 1, np.int64)
    for a in range(last + 1):
        for b in range(last + 1):
            states[0, a, b] = state[a, b]
    for k in range(len(free)):
        order[0, k] = free[k]
    depth, count, mask, size, removable, deviance[0] = 0, 0, (1 << terms) - 1, last, len(free), floor
    for _ in range(_MOST_NODES):
        if deviance[depth] < limits[size] and _respects(mask, margins):
            if count == len(masks):
                return count + 1
            masks[count], found[count, 0], found[count, 1] = mask, deviance[depth], size
            count += 1
            for larger in range(size, last + 1 if tighten else 0):
                limits[larger] = min(limits[larger], deviance[depth])
        for k in range(removable):
            term = order[depth, k]
            first, width = starts[term], starts[term + 1] - starts[term]
            if width == 1:
                price = states[depth, first, last] ** 2 / states[depth, first, first]
            else:
                price = _remove(states, depth, active, 0, first, width)
            place = k
            while place and cost[depth, place - 1] < price:
                order[depth, place], cost[depth, place] = order[depth, place - 1], cost[depth, place - 1]
                place -= 1
            order[depth, place], cost[depth, place] = term, price
        stack[depth, 0], stack[depth, 1], stack[depth, 2] = mask, size, removable
        stack[depth, 3], stack[depth, 4] = removable, size
        while True:
            stack[depth, 3] -= 1
            child = stack[depth, 3]
            if child < 0:
                if depth == 0:
                    return count
                depth -= 1
                continue
            term = order[depth, child]
            stack[depth, 4] -= starts[term + 1] - starts[term]
            if deviance[depth] + cost[depth, child] < limits[stack[depth, 4]]:
                break
        removable, columns = stack[depth, 2] - child - 1, 0
        for k in range(removable):
            other = order[depth + 1, k] = order[depth, child + 1 + k]
            for column in range(starts[other], starts[other + 1]):
                active[columns] = column
                columns += 1
        width = starts[term + 1] - starts[term]
        deviance[depth + 1] = deviance[depth] + _remove(states, depth, active, columns, starts[term], width)
        mask, size = stack[depth, 0] ^ (1 << term), stack[depth, 1] - width
        depth += 1
    return -1


@kernel()
def _respects(mask: int, margins: Ints) -> bool:
    lacking = 0
    for term in range(len(margins)):
        lacking |= margins[term] & ~mask & -((mask >> term) & 1)
    return lacking == 0


@kernel()
def _remove(states: Floats, depth: int, active: Ints, columns: int, first: int, width: int) -> float:
    """Sweep a term's columns out, into the next depth, for the first `columns` of `active`; return the cost."""
    last, price = states.shape[1] - 1, 0.0
    active[columns] = last
    for k in range(width - 1):
        active[columns + 1 + k] = first + k
    for remaining in range(width - 1, -1, -1):
        source, pivot = depth + (remaining < width - 1), first + remaining
        price += states[source, pivot, last] ** 2 / states[source, pivot, pivot]
        for i in range(columns + 1 + remaining):
            a = active[i]
            factor = states[source, pivot, a] / states[source, pivot, pivot]
            for j in range(columns + 1 + remaining):
                b = active[j]
                states[depth + 1, a, b] = states[source, a, b] - factor * states[source, pivot, b]
    return price
