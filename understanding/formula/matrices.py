"""From the variables' values to the design matrix: every entry, or factors as codes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from understanding.arrays import Floats, require_memory
from understanding.cores import in_threads, runs
from understanding.data.columns import Column, Factor
from understanding.errors import FormulaError
from understanding.formula.coding import Levels, Piece, combinations, shape_of
from understanding.linalg.coded import Coded
from understanding.linalg.matrix import Dense, DesignMatrix, Mixed

# Columns that must be solved for together, and all columns, those of one large factor included.
MAX_WIDTH, MAX_LEVELS = 50_000, 5_000_000
# Rows times columns squared, beyond which codes save more time than their compiled products take to load.
CODES_PAY = 2e8
_FEWEST_CODED = 3
# A factor with so many columns is eliminated by blocks.
LARGE_FACTOR = 300

type Values = Mapping[str, Column]


class _Part(NamedTuple):
    """A piece and its columns. As codes it takes `slots`, one for each product of its numbers; else none."""

    piece: Piece
    shape: tuple[int, ...]
    slots: int = 0

    @property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Layout:
    """How each piece of a formula is held. The training rows decide it, so that all runs of rows agree."""

    parts: Sequence[_Part]
    factors: Mapping[str, Levels]
    lenient: bool

    @classmethod
    def of(
        cls, pieces: Sequence[Piece], factors: Mapping[str, Levels], widths: Mapping[str, int], lenient: bool
    ) -> Layout:
        plain = cls([_Part(piece, shape_of(piece, widths, factors)) for piece in pieces], factors, lenient)
        rows = next((int(factor.counts.sum()) for factor in factors.values()), 0)
        if rows * plain.width**2 < CODES_PAY:
            return plain
        coded = cls(
            [part._replace(slots=_slots(part, factors, widths)) for part in plain.parts], factors, lenient
        )
        saved = sum(part.width - part.slots for part in coded.parts if part.slots)
        return coded if 3 * saved >= plain.width and plain.width - coded.levels <= rows else plain

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @cached_property
    def is_coded(self) -> bool:
        return any(part.slots for part in self.parts)

    @cached_property
    def large(self) -> _Part | None:
        widest = max(
            (part for part in self.parts if part.slots == 1), key=lambda part: part.width, default=None
        )
        return widest if widest and widest.width >= LARGE_FACTOR else None

    @property
    def levels(self) -> int:
        return self.large.width if self.large else 0

    def dense(self, values: Values, n: int) -> Floats:
        """Columns by rows."""
        self.require_room(n, as_codes=False)
        if self.is_coded:
            return self.compact(values, n, has_unseen=self._has_unseen(values)).linear().toarray(order="F").T
        return self._columns(self.parts, values, n)

    def compact(self, values: Values, n: int, has_unseen: bool) -> DesignMatrix:
        if not self.is_coded:
            return Dense(self.dense(values, n))
        self.require_room(n, as_codes=True)
        if not has_unseen:
            return self._coded(values, n, by_cell=False)
        # An unseen level is an average of all levels, and so has an entry in every column of its factor.
        from scipy.sparse import block_diag

        return Mixed(
            self._coded(values, n, by_cell=True), block_diag(list(map(self._mix, self.parts)), "csr")
        )

    def _has_unseen(self, values: Values) -> bool:
        return any(isinstance(v, Factor) and v.codes.max(initial=0) == len(v.levels) for v in values.values())

    def _columns(self, parts: Sequence[_Part], values: Values, n: int) -> Floats:
        sources = [
            [self._sources(name, part.piece, values[name]) for name in part.piece.variables] for part in parts
        ]
        recipes = [recipe for choices in sources for recipe in combinations(choices)]
        columns = np.empty((len(recipes), n))

        def write(rows: slice) -> None:
            for column, recipe in zip(columns[:, rows], recipes, strict=True):
                if not recipe:
                    column[:] = 1
                for position, (source, lookup) in enumerate(recipe):
                    if position:
                        column *= source[rows] if lookup is None else lookup[source[rows]]
                    elif lookup is None:
                        column[:] = source[rows]
                    else:
                        lookup.take(source[rows], out=column, mode="clip")

        # A basis is stored by rows, so a run of it must stay in the cache while its columns are read.
        widest = max(
            (len(own) for choices in sources for own in choices if own and own[0][1] is None), default=1
        )
        in_threads(write, runs(n, max(65_536 // widest, 2048)))
        return columns

    def _sources(self, name: str, piece: Piece, value: Column) -> list[tuple[Any, Floats | None]]:
        if isinstance(value, Factor):
            contrast = self.factors[name].matrix(name, name in piece.full, self.lenient)[0]
            return [(value.codes, lookup) for lookup in contrast]
        return [(column, None) for column in (value.T if value.ndim == 2 else [value])]

    def _cells(self, part: _Part) -> _Part:
        """The part with a column for every level, an unseen one included."""
        sizes = zip(part.piece.variables, part.shape, strict=True)
        shape = tuple(
            len(self.factors[name].levels) + 1 if name in self.factors else size for name, size in sizes
        )
        return part._replace(shape=shape) if part.slots else part

    def _coded(self, values: Values, n: int, by_cell: bool) -> Coded:
        parts = [self._cells(part) for part in self.parts] if by_cell else self.parts
        starts = np.cumsum([0, *(part.width for part in parts)]).tolist()
        spans = [(part, range(start, start + part.width)) for part, start in zip(parts, starts, strict=False)]
        size, coded = (
            starts[-1],
            sorted((s for s in spans if s[0].slots), key=lambda s: s[0] is not self.large),
        )
        slots = [
            slot for part, span in coded for slot in self._slots(part, span.start, size, values, by_cell)
        ]
        codes = np.empty((n, len(slots)), dtype=np.uint32)
        entries = np.ones(codes.shape) if any(entry is not None for _, entry in slots) else None
        for slot, (columns, entry) in enumerate(slots):
            codes[:, slot] = columns
            if entries is not None and entry is not None:
                entries[:, slot] = entry
        dense = self._columns([part for part in parts if not part.slots], values, n)
        dense_at = np.array([k for part, span in spans if not part.slots for k in span], dtype=np.intp)
        return Coded(
            dense, dense_at, codes, entries, size, coded[0][1] if coded[0][0] is self.large else range(0)
        )

    def _slots(
        self, part: _Part, start: int, size: int, values: Values, by_cell: bool
    ) -> list[tuple[Any, Any]]:
        """The column and the entry of each slot, in every row. At a reference level the column is `size`."""
        stride, shifts, numbers = 1, list[Any](), []
        for name, width in zip(part.piece.variables, part.shape, strict=True):
            if isinstance(value := values[name], Factor):
                own = np.arange(width) if by_cell else self.factors[name].positions(name in part.piece.full)
                shift = np.where(own < 0, size, own * stride + (0 if shifts else start))
                shifts.append(shift.astype(np.uint32).take(value.codes))
            else:
                numbers.append(
                    [(k * stride, column) for k, column in enumerate(value.reshape(len(value), width).T)]
                )
            stride *= width
        if len(shifts) == 1 and not numbers:
            return [(shifts[0], None)]
        return [
            (
                np.minimum(reduce(np.add, shifts) + sum(shift for shift, _ in chosen), size),
                reduce(np.multiply, [column for _, column in chosen]) if chosen else None,
            )
            for chosen in combinations(numbers)
        ]

    def _mix(self, part: _Part) -> Any:
        """From a part's cells to its columns."""
        from scipy.sparse import eye_array, kron, vstack

        def of_variable(name: str, width: int) -> Any:
            if not part.slots or name not in self.factors:
                return eye_array(width)
            factor = self.factors[name]
            own = eye_array(len(factor.levels), format="csr")[
                :, factor.positions(name in part.piece.full) >= 0
            ]
            return vstack([own, (factor.counts / factor.counts.sum() @ own)[None]])

        each = map(of_variable, part.piece.variables, part.shape)
        return reduce(lambda first, later: kron(later, first, "csr"), each, eye_array(1, format="csr"))

    def require_room(self, n: int, as_codes: bool) -> None:
        """Refuse a design that could not be built and solved."""
        width, others = self.width, self.width - self.levels * as_codes
        if width * (n + width) < 1e7:
            return
        terms = {part.piece.term: 0 for part in self.parts}
        for part in self.parts:
            terms[part.piece.term] += part.width
        widest = max(terms, key=terms.__getitem__)
        remedy = (
            f"The widest term is {widest}, with {terms[widest]:,} columns: "
            "drop it, merge its rare levels, or use fewer rows."
        )
        what, size = f"The design of {n:,} rows by {width:,} columns", 8.0 * n * width
        if as_codes:
            size = 8.0 * (n * sum(part.slots or part.width for part in self.parts) + 4 * width * others)
        if others > MAX_WIDTH or width > MAX_LEVELS:
            raise FormulaError(
                f"{what} would take {size / 1e9:,.1f} GB; the limit is {MAX_WIDTH:,} columns, beside one factor of "
                f"up to {MAX_LEVELS:,} levels. {remedy}"
            )
        require_memory(
            size, what, remedy, copies=2 if as_codes or self.is_coded else 2 + 4 * min(width / n, 1)
        )


def _slots(part: _Part, factors: Mapping[str, Levels], widths: Mapping[str, int]) -> int:
    """None, unless each level has a column of its own and there are enough of them."""
    names = part.piece.variables
    slots = math.prod(widths[name] for name in names if name not in factors)
    references = [factors[name].reference for name in names if name in factors]
    return slots if references and None not in references and part.width >= _FEWEST_CODED * slots else 0
