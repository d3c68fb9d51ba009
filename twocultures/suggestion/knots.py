"""Where a curve may bend, and where it goes flat: round numbers that follow the data."""

from __future__ import annotations

import numpy as np

from understanding.arrays import Floats

# Multiples of a power of ten, from the roundest.
_ROUND_STEPS = np.outer(10.0 ** -np.arange(15), [1, 0.5, 0.2]).ravel()
# The bulk reaches this share of its own length beyond the central 99% of the values.
_REACH = 0.15
# Knots closer than this share of the bulk would coincide once they are measured from its middle.
_APART = 1e-12


def roundest(low: Floats, high: Floats) -> Floats:
    """The number with the fewest digits in each interval."""
    size = np.maximum(np.maximum(np.abs(low), np.abs(high)), 1e-300)
    steps = 10.0 ** np.ceil(np.log10(size))[:, None] * _ROUND_STEPS
    multiples = np.ceil(low[:, None] / steps - 1e-9) * steps
    fits = multiples <= high[:, None] + 1e-9 * steps
    found = np.where(fits.any(axis=1), multiples[np.arange(len(low)), fits.argmax(axis=1)], low)
    return np.array([float(f"{value:.15g}") + 0.0 for value in found])


def bulk(ordered: Floats) -> tuple[float, float]:
    """The least and the greatest of the sorted values that are not far out."""
    tail = max(2, len(ordered) // 200)
    if len(ordered) < 4 * tail:
        return float(ordered[0]), float(ordered[-1])
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        # Nearly constant, so whatever it says lies in the few other rows.
        return float(ordered[0]), float(ordered[-1])
    reach = _REACH * (high - low)
    first, last = np.searchsorted(ordered, low - reach), np.searchsorted(ordered, high + reach, "right") - 1
    return float(ordered[first]), float(ordered[last])


def knots_of(ordered: Floats, most: int) -> tuple[Floats, int, int]:
    """About `most` knots that span the sorted values, and the places of the two that bound their bulk."""
    low, high = bulk(ordered)
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    values, counts = ordered[starts], np.diff(starts, append=len(ordered))
    inside = (values >= low) & (values <= high)
    values, counts = values[inside], counts[inside]
    if len(values) <= most:
        room = float(np.diff(values).min(initial=high - low)) / 100
        inner = roundest(values[1:-1] - room, values[1:-1] + room)
    else:
        # Between equal counts and equal widths. A value that many rows share takes no more than its part.
        mass = np.cumsum(np.sqrt(counts))
        place = 0.8 * mass / mass[-1] + 0.2 * (values - low) / (high - low)
        edges = values[np.searchsorted(place, (np.arange(most) + 0.5) / most).clip(0, len(values) - 1)]
        inner, room = roundest(edges[:-1], edges[1:]), (high - low) / 20
    ends = _outward(low, high, room, 0.0), _outward(ordered[0], ordered[-1], room, 0.05)
    beyond = [
        end for end, is_wild in zip(ends[1], (ordered[0] < low, ordered[-1] > high), strict=True) if is_wild
    ]
    inner = np.unique(inner[(inner > low) & (inner < high)])
    inner = inner[np.minimum(np.diff(inner, prepend=low), high - inner) > _APART * (high - low)]
    knots = np.unique([*ends[0], *inner, *beyond])
    first, last = np.searchsorted(knots, ends[0])
    return knots, int(first), int(last)


def _outward(low: float, high: float, room: float, share: float) -> Floats:
    """Round limits just beyond two values, with the same sign as each, so that a log stays defined."""
    below, above = (min(max(room, share * abs(end)), abs(end) / 3) for end in (low, high))
    return roundest(np.array([low - below, high]), np.array([low, high + above]))
