"""Columns that were computed from others beforehand, as other units, a square, a logarithm, a product or a ratio.

Imputed each on its own, they would part, and their coefficients would be wrong. So only the sources are imputed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.errors import DataError
from understanding.formula import quote

_SCREENED_ROWS, _FEWEST_ROWS, _FEWEST_VALUES = 150, 10, 5
# A relation is exact if it leaves less than this share of the squares that a straight line leaves, and no error is
# more than that share of the column's typical deviation. Both allow for a column that was stored with few decimals.
_EXACT, _ROUNDING = 2e-3, 0.03
_NOISE, _SINGLE_PRECISION = 1e-11, 1e-5


class Curve(NamedTuple):
    text: str
    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]


_LOG = Curve("log({})", np.log, np.exp)
_LINE = Curve("{}", np.positive, np.positive)
_CURVES = (
    _LOG,
    Curve("log1p({})", np.log1p, np.expm1),
    Curve("sqrt({})", np.sqrt, np.square),
    Curve("I(1 / {})", np.reciprocal, np.reciprocal),
    Curve("I({} ** 3)", lambda x: x * x * x, np.cbrt),
)
# The powers of a ratio's denominator: a rate, and a body mass index.
_POWERS = (-1, -2)


@dataclass(frozen=True, eq=False)
class Relation:
    """name = start + slope * curve(x), or with no curve, start + slope * (x - centres[0]) * (z - centres[1]) ** power.

    A square has the same source twice. `error` is the most by which a row departs from it.
    """

    name: str
    sources: tuple[str, ...]
    curve: Curve | None
    start: float
    slope: float
    centres: tuple[float, ...]
    error: float
    power: int = 1

    @property
    def is_log(self) -> bool:
        return self.curve is _LOG

    @property
    def text(self) -> str:
        """As a formula's term."""
        x, z = quote(self.sources[0]), quote(self.sources[-1])
        if self.power < 0:
            return f"I({x} / {z})" if self.power == -1 else f"I({x} / {z} ** {-self.power})"
        return self.curve.text.format(x) if self.curve else f"I({x} ** 2)" if x == z else f"{x}:{z}"

    def value(self, columns: Mapping[str, Floats]) -> Floats:
        x, z = columns[self.sources[0]], columns[self.sources[-1]]
        with np.errstate(all="ignore"):
            if self.curve:
                return self.start + self.slope * self.curve.forward(x)
            return self.start + self.slope * (x - self.centres[0]) * (z - self.centres[1]) ** self.power

    def solved(self, source: str, columns: Mapping[str, Floats]) -> Floats:
        """The source's value in each row where the other columns leave only one."""
        term, own = (columns[self.name] - self.start) / self.slope, self.sources.index(source)
        seen, slack = np.unique(columns[source][~np.isnan(columns[source])]), 2 * self.error / abs(self.slope)
        with np.errstate(all="ignore"):
            if self.curve:
                values = self.curve.back(term)
            elif self.power < 0:
                x, z = (columns[name] for name in self.sources)
                told = np.where(np.abs(term) > slack, term, np.nan)
                values = (told / x) ** (1 / self.power) if own else term / z**self.power
            elif self.sources[0] == self.sources[1]:
                away = seen[(seen - self.centres[0]) ** 2 > slack] - self.centres[0]
                side = np.sign(away[0]) if away[0] * away[-1] > 0 else np.nan
                values = self.centres[0] + np.where(term <= slack, 0, side * np.sqrt(term))
            else:
                other = columns[self.sources[1 - own]] - self.centres[1 - own]
                values = self.centres[own] + term / np.where(
                    np.abs(other) * np.ptp(seen) > slack, other, np.nan
                )
        # A value that was seen, or a whole one, is taken where it suits the row as well.
        closest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, values)]
        for neat in (closest, *(() if (seen % 1).any() else (np.rint(values),))):
            suits = np.abs(self.value({**columns, source: neat}) - columns[self.name]) <= 2 * self.error
            values = np.where(suits & np.isfinite(values), neat, values)
        return values


def find_relations(columns: Mapping[str, Floats]) -> list[Relation]:
    """Those that involve a column with gaps, each after the relations that give its sources."""
    found: dict[str, Relation] = {}

    def rests_on(name: str, other: str) -> bool:
        return name == other or (name in found and any(rests_on(s, other) for s in found[name].sources))

    def is_open(own: Relation) -> bool:
        """Whether a row shows the column but neither of its two sources. Read as a ratio, a product may have none."""
        shown, *sources = (~np.isnan(columns[name]) for name in (own.name, *set(own.sources)))
        return len(sources) == 2 and bool((shown & ~np.any(sources, axis=0)).any())

    def rank(own: Relation) -> tuple[bool, float, int, bool, int]:
        """The most exact first, as a log is over a short range where a square also serves. Then the plainest."""
        error = max(own.error / np.nanstd(columns[own.name]), _SINGLE_PRECISION)
        return is_open(own), error, len(set(own.sources)), own.curve is not None, -own.power

    for own in sorted(filter(None, (_confirmed(*each, columns) for each in _suspects(columns))), key=rank):
        if own.power < 0 and is_open(own):
            continue
        if own.name not in found and not any(rests_on(source, own.name) for source in own.sources):
            found[own.name] = own
    return sorted(found.values(), key=lambda own: sum(rests_on(own.name, other) for other in found))


def deduced(relations: Sequence[Relation], given: Mapping[str, Floats]) -> dict[str, Floats]:
    """The columns, with each gap filled that the rest of its row determines."""
    columns = dict(given)
    for _ in range(len(relations) + 1):
        for relation in relations:
            for source in dict.fromkeys(relation.sources):
                columns[source] = _filled(columns[source], relation.solved(source, columns))
            columns[relation.name] = _filled(columns[relation.name], relation.value(columns))
    for relation in relations:
        _require_free(relation, columns)
    return columns


def _filled(column: Floats, values: Floats) -> Floats:
    return np.where(np.isnan(column) & np.isfinite(values), values, column)


def _require_free(relation: Relation, columns: Mapping[str, Floats]) -> None:
    """Any value that is drawn for a source must suit what its row shows."""
    ends = [
        relation.value(
            {name: np.nan_to_num(columns[name], nan=end(columns[name])) for name in relation.sources}
        )
        for end in (np.nanmin, np.nanmedian, np.nanmax)
    ]
    if rows := int(((np.ptp(ends, axis=0) > 4 * relation.error) & ~np.isnan(columns[relation.name])).sum()):
        sources = " and ".join(dict.fromkeys(relation.sources))
        raise DataError(
            f"{relation.name} was computed from {sources}, but in {rows:,} of the rows it does not tell what is "
            f"missing there, so imputed values would contradict it. Write {relation.text} in the formula in place of "
            f"{relation.name}."
        )


def _suspects(columns: Mapping[str, Floats]) -> Iterator[tuple[str, tuple[str, ...], Curve | None, int]]:
    """For each source, a regression of every column on its curves, products and ratios, in a sample of the rows."""
    names, has_gaps = list(columns), np.array([np.isnan(x).any() for x in columns.values()])
    rows = len(columns[names[0]])
    # Where most values are missing, more rows are needed to see three columns together.
    least = min(float(np.mean(~np.isnan(x[:: rows // 1000 + 1]))) for x in columns.values())
    table = np.array([x[:: int(rows * least**2 / _SCREENED_ROWS) + 1] for x in columns.values()])
    scores, is_seen = _standardised(table), 1.0 * ~np.isnan(table)
    known = np.nan_to_num(scores)
    positive = [k for k, name in enumerate(names) if not (columns[name] <= 0).any()]
    yield from (
        (names[j], (names[k],), _LINE, 1) for k, j in _in_line(known, is_seen) if has_gaps[[k, j]].any()
    )
    for k, x in enumerate(scores):
        ratios = [(j, power) for j in positive for power in _POWERS if j != k]
        with np.errstate(all="ignore"):
            each = [curve.forward(table[k]) for curve in _CURVES]
            curves = _standardised(np.array(each + [table[k] * table[j] ** power for j, power in ratios]))
        terms, partners = np.vstack([curves, x * scores[k:]]), np.vstack([0 * curves, 0 * x, scores[k + 1 :]])
        others = [(k, 1)] * len(_CURVES) + ratios + [(j, 1) for j in range(k, len(names))]
        basis = np.stack(np.broadcast_arrays(1.0, x, partners, terms), axis=1)
        has = ~np.isnan(basis).any(axis=1)
        basis = np.where(has[:, None], basis, 0)
        grams = np.moveaxis((basis[:, :, None] * basis[:, None]) @ is_seen.T, -1, 1)
        products, counts = (basis @ known.T).mT, grams[..., 0, 0]
        roots = np.linalg.cholesky(grams + _NOISE * (counts[..., None, None] + 1) * np.eye(4))
        explained = np.linalg.solve(roots, products[..., None])[..., 0] ** 2
        straight = has @ (known**2).T - explained[..., :3].sum(axis=-1)
        is_exact = (explained[..., 3] > (1 - _EXACT) * straight) & (straight > 1e3 * _NOISE * counts)
        for form, target in np.argwhere(is_exact & (counts >= _FEWEST_ROWS)):
            curve = _CURVES[form] if form < len(_CURVES) else None
            sources = [k] if curve else [k, others[form][0]]
            if target not in sources and has_gaps[[target, *sources]].any():
                yield names[target], tuple(names[source] for source in sources), curve, others[form][1]


def _in_line(known: Floats, is_seen: Floats) -> Ints:
    """The pairs of columns whose correlation is 1 or -1, in the rows that show both."""
    counts, sums = is_seen @ is_seen.T, known @ is_seen.T
    squares, products = counts * (known**2 @ is_seen.T) - sums**2, counts * (known @ known.T) - sums * sums.T
    is_exact = products**2 > (1 - _SINGLE_PRECISION) * squares * squares.T
    return np.argwhere(np.triu(is_exact & (counts >= _FEWEST_ROWS), 1))


def _is_unusual(values: Floats) -> Bools:
    distinct, counts = np.unique(values, return_counts=True)
    return values != distinct[counts.argmax()]


def _standardised(rows: Floats) -> Floats:
    is_seen = np.isfinite(rows)
    counts = np.maximum(is_seen.sum(axis=1, keepdims=True), 1)
    centred = np.where(is_seen, rows - np.where(is_seen, rows, 0).sum(axis=1, keepdims=True) / counts, 0)
    spread = np.sqrt((centred**2).sum(axis=1, keepdims=True) / counts)
    return np.where(is_seen, centred / np.where(spread > 0, spread, 1), np.nan)


def _confirmed(
    name: str, sources: tuple[str, ...], curve: Curve | None, power: int, columns: Mapping[str, Floats]
) -> Relation | None:
    """The relation, if it holds in every row."""
    table = np.array([columns[own] for own in (name, sources[0], sources[-1])])
    y, x, z = table[:, ~np.isnan(table).any(axis=0)]
    is_square = curve is None and sources[0] == sources[1]
    # Through a few points there is always some curve.
    points = len(np.unique(x)) if sources[0] == sources[-1] else np.sum(_is_unusual(x) & _is_unusual(z))
    # And any curve that levels off would give a column of two values.
    if points < _FEWEST_VALUES or len(np.unique(y)) < 3:
        return None
    # Rows that repeat a few scattered pairs, as the visits of a few subjects do, are no more than those pairs.
    if sources[0] != sources[-1]:
        pairs, *counts = (len(np.unique(own)) for own in (x + 1j * z, x, z))
        if pairs < min(_FEWEST_ROWS, counts[0] * counts[1]):
            return None
    means, x0, z0 = (x.mean(), z.mean()), x - x.mean(), z - z.mean()
    with np.errstate(all="ignore"):
        product = [x * z**power] if power < 0 else [x0 * z0, x0] if is_square else [x0 * z0, x0, z0]
        parts = np.array([curve.forward(x)] if curve else product)
    if not np.isfinite(parts).all() or not (spreads := parts.std(axis=1)).all():
        return None
    slopes = np.linalg.lstsq(_standardised(parts).T, y - y.mean())[0] / spreads
    start, centres = y.mean() - slopes @ parts.mean(axis=1), tuple[float, ...]()
    distinct, error = np.unique(y), np.abs(y - start - slopes @ parts).max()
    straight = np.linalg.lstsq(np.column_stack([x0, z0]), y - y.mean())[0] @ [x0, z0] + y.mean() - y
    typical = np.median(np.abs(distinct - np.median(distinct)))
    most = np.abs(straight).max() / 5
    if curve is _LINE:
        # An error beyond the precision of storage is what tells two nearly collinear columns apart.
        most = min(_SINGLE_PRECISION / 10 * np.abs(y).max(), typical / 1e3)
    if error > _ROUNDING * typical or error >= most:
        return None
    if power < 0:
        centres = (0.0, 0.0)
    elif not curve:
        shifts = np.repeat(slopes[1] / 2, 2) / slopes[0] if is_square else slopes[:0:-1] / slopes[0]
        start, centres = start - slopes[0] * shifts.prod(), tuple(means - shifts)
    return Relation(name, sources, curve, start, slopes[0], centres, error + 1e-9 * np.abs(y).max(), power)
