"""Coordinate descent for b'Gb / 2 - c'b + l1 * sum(|b|) + l2 * sum(b^2) / 2, in numba.

Descent alone crawls on collinear columns, so it alternates with Newton steps on the columns in use.
"""

import numpy as np

from understanding.arrays import Floats
from understanding.compiling import kernel

_TOLERANCE = 1e-12
_MOST_SWEEPS = 20_000
_NUDGE = 1e-13


@kernel()
def descend(gram: Floats, target: Floats, b: Floats, l1: float, l2: float, free: int, unit: float) -> bool:
    """Move `b` to the minimum and say whether it got there. Its first `free` entries are not penalised.

    `unit` is the size of a coefficient that matters.
    """
    slope = target.copy()
    for j in range(len(b)):
        _subtract(slope, b[j], gram[j])
    since_newton = 0
    for _ in range(_MOST_SWEEPS):
        change, size, used = 0.0, unit, 0
        for j in range(len(b)):
            pull, curvature = slope[j] + gram[j, j] * b[j], gram[j, j]
            if j >= free:
                # The margin keeps rounding from letting in a column that lies exactly on the threshold.
                pull = np.sign(pull) * (abs(pull) - l1) if abs(pull) > l1 * (1 + 1e-13) else 0.0
                curvature += l2
            new = pull / curvature if curvature > 0 else b[j]
            _subtract(slope, new - b[j], gram[j])
            change, size, used = max(change, abs(new - b[j])), max(size, abs(new)), used + (new != 0)
            b[j] = new
        if change <= _TOLERANCE * size:
            return True
        since_newton += 1
        # By now the sweeps have cost about as much as a factorisation.
        if since_newton >= 3 + used * used // (10 * len(b)):
            since_newton = 0
            while _newton(gram, slope, b, l1, l2, free):
                pass
    return False


@kernel()
def descend_path(gram: Floats, target: Floats, l1: Floats, l2: Floats, unit: float) -> tuple[Floats, bool]:
    """The minimum at each of the falling penalties."""
    path, converged = np.zeros((len(l1), len(target))), True
    for k in range(len(l1)):
        carry_on(path, l1, k)
        converged &= descend(gram, target, path[k], l1[k], l2[k], 0, unit)
    return path, converged


@kernel()
def carry_on(path: Floats, penalties: Floats, k: int) -> None:
    """Start row `k` on the line through the two before it, which a lasso follows until a column enters or leaves."""
    if k == 0:
        return
    gap = penalties[k - 1] - penalties[k - 2] if k > 1 else 0.0
    reach = min((penalties[k] - penalties[k - 1]) / gap, 2.0) if gap else 0.0
    for j in range(path.shape[1]):
        last = path[k - 1, j]
        guess = last + reach * (last - path[max(k - 2, 0), j])
        path[k, j] = guess if guess * last > 0 else 0.0


@kernel(inline="always")
def _subtract(vector: Floats, multiple: float, other: Floats) -> None:
    if multiple != 0:
        for i in range(len(vector)):
            vector[i] -= multiple * other[i]


@kernel()
def _newton(gram: Floats, slope: Floats, b: Floats, l1: float, l2: float, free: int) -> bool:
    """Step towards the minimum with the present signs; say whether a coefficient reached 0 on the way."""
    used, count = np.empty(len(b), np.int64), 0
    for j in range(len(b)):
        if b[j] != 0 or j < free:
            used[count] = j
            count += 1
    system, step = np.empty((count, count)), np.empty(count)
    for row in range(count):
        j = used[row]
        for column in range(row + 1):
            system[row, column] = gram[j, used[column]]
        # Among dependent columns, the nudge sends the step along the dependence until one of them drops out.
        system[row, row] += _NUDGE * gram[j, j] + l2 * (j >= free)
        step[row] = slope[j] - (l1 * np.sign(b[j]) + l2 * b[j]) * (j >= free)
    if not _solve(system, step):
        return False
    length, leaving = 1.0, -1
    for row in range(count):
        j = used[row]
        if l1 > 0 and j >= free and b[j] * step[row] < 0 and -b[j] / step[row] < length:
            length, leaving = -b[j] / step[row], j
    for row in range(count):
        j = used[row]
        move = -b[j] if j == leaving else length * step[row]
        b[j] += move
        _subtract(slope, move, gram[j])
    return leaving >= 0


@kernel(fastmath={"reassoc", "contract"})
def _solve(lower: Floats, right: Floats) -> bool:
    """Cholesky's method, in place. numba takes seconds longer to compile a call to LAPACK."""
    for i in range(len(right)):
        for j in range(i + 1):
            rest = lower[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest / lower[j, j]
                right[i] -= lower[i, j] * right[j]
            elif rest > 0:
                lower[i, i] = np.sqrt(rest)
            else:
                return False
        right[i] /= lower[i, i]
    for i in range(len(right) - 1, -1, -1):
        right[i] /= lower[i, i]
        for j in range(i):
            right[j] -= lower[i, j] * right[i]
    return True
