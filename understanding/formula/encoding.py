"""What a formula learnt from its training rows, and its values on any rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from understanding.arrays import Floats, require_memory
from understanding.columns import Column, Factor, as_factor, as_numbers, require_comparable
from understanding.cores import in_threads, runs
from understanding.dataset import Dataset
from understanding.errors import DataError, FormulaError, listing, require_choice
from understanding.formula.coding import Levels, Piece, combinations, contrast_of, pieces_of, shape_of
from understanding.formula.evaluation import Evaluator
from understanding.formula.expressions import Call
from understanding.formula.functions import Functions, Learned, find_function
from understanding.formula.parsing import Formula
from understanding.formula.screening import refuse_numbers_as_text

type Unseen = Literal["error", "average"]

MAX_WIDTH = 50_000


@dataclass(frozen=True, eq=False)
class Encoding:
    """Knots, centres and levels, by variable name: `factors` for the factors and `widths` for the numbers."""

    formula: Formula
    evaluate: Evaluator
    factors: Mapping[str, Levels]
    widths: Mapping[str, int]
    resampled: bool
    dates: frozenset[str] = frozenset()

    @staticmethod
    def learn(
        formula: Formula,
        data: Dataset,
        functions: Functions | None = None,
        known: Mapping[Any, Any] | None = None,
    ) -> Predictors:
        """Learn from complete rows, and return the values on them. `known` is an evaluator's memory to keep."""
        evaluate = Evaluator(dict(functions or {}), dict(known or {}))
        values: dict[str, Column] = {}
        factors, widths = {}, {}
        for variable in formula.variables:
            value = evaluate(variable, data)
            if isinstance(value, Factor):
                refuse_numbers_as_text(variable.name, value)
                counts = value.counts()
                value = value if counts.all() else value.trimmed()
                factors[variable.name] = Levels(value.levels, counts[counts > 0], value.contrast)
            else:
                widths[variable.name] = 1 if value.ndim == 1 else value.shape[1]
            values[variable.name] = value
        encoding = Encoding(formula, evaluate, factors, widths, data.resampled, frozenset(data.dates))
        return Predictors(encoding, len(data), values, encoding._offset(data))

    def apply(self, data: Dataset, unseen: Unseen = "error") -> Predictors:
        """The values on complete new rows."""
        require_choice("unseen", unseen, ("error", "average"))
        self._require_same_kinds(data)
        values: dict[str, Column] = {}
        strangers = np.zeros(len(data), dtype=bool)
        for variable in self.formula.variables:
            name, value = variable.name, self.evaluate(variable, data)
            if name not in self.factors:
                values[name] = as_numbers(value, name)
                continue
            given, known = as_factor(value), self.factors[name].levels
            require_comparable(name, given, known)
            values[name] = recoded = given.recoded(known)
            is_new = recoded.codes == len(known)
            if unseen == "error" and is_new.any():
                new = listing(repr(given.levels[code]) for code in np.unique(given.codes[is_new]))
                raise DataError(
                    f"{name} has a level that the fit never saw: {new}, at {data.locate(is_new)}. It knows "
                    f'{listing(map(repr, known))}. Pass unseen="average" to predict for the average level.'
                )
            strangers |= is_new
        return Predictors(self, len(data), values, self._offset(data), int(strangers.sum()))

    def _require_same_kinds(self, data: Dataset) -> None:
        """A date is a number of days, so a year given for one would pass unnoticed."""
        for name in self.formula.predictors if len(data) else ():
            _ = data[name]
            if (was_date := name in self.dates) != (data.resolve(name) in data.dates):
                raise DataError(
                    f"{name} held {'dates' if was_date else 'no dates'} when the model was fitted, but in the new "
                    f"rows it {'does not. Convert it with pd.to_datetime' if was_date else 'does'}."
                )

    def _offset(self, data: Dataset) -> Floats | None:
        offsets = [as_numbers(self.evaluate(offset, data), offset.name) for offset in self.formula.offsets]
        return sum(offsets[1:], offsets[0]) if offsets else None

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return pieces_of(self.formula, frozenset(self.factors))

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The matrix columns of each term, and of ``"Intercept"``."""
        slices: dict[str, slice] = {}
        stop = 0
        for piece in self.pieces:
            start = slices[piece.term].start if piece.term in slices else stop
            stop += math.prod(shape_of(piece, self.widths, self.factors))
            slices[piece.term] = slice(start, stop)
        return slices

    @cached_property
    def width(self) -> int:
        return max((columns.stop for columns in self.slices.values()), default=0)

    @cached_property
    def contrasts(self) -> dict[tuple[str, bool], tuple[Floats, list[str]]]:
        needed = {(name, name in piece.full) for piece in self.pieces for name in piece.variables}
        return {
            (name, full): contrast_of(name, self.factors[name], full, self.resampled)
            for name, full in needed
            if name in self.factors
        }

    @cached_property
    def names(self) -> tuple[str, ...]:
        """patsy's name for each matrix column."""

        def labels(name: str, piece: Piece) -> list[str]:
            if name in self.factors:
                return [name + suffix for suffix in self.contrasts[name, name in piece.full][1]]
            return [f"{name}[{k}]" for k in range(self.widths[name])] if self.widths[name] > 1 else [name]

        return tuple(
            ":".join(parts) or "Intercept"
            for piece in self.pieces
            for parts in combinations([labels(name, piece) for name in piece.variables])
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{name} has the single level {factor.levels[0]!r} in these rows, so its effect cannot be estimated."
            for name, factor in self.factors.items()
            if len(factor.levels) == 1
        )

    def spans_the_same_space(self) -> bool:
        """Whether learning from other rows, with the same levels, would give the same unpenalised fit."""
        formula = self.formula
        if any(map(self.evaluate.learners, (*formula.response_parts, *(o.node for o in formula.offsets)))):
            return False
        for term in formula.terms if self.evaluate.memory else ():
            for variable in term.variables:
                learners = self.evaluate.learners(variable.node)
                alone = formula.intercept and len(term.variables) == 1 and learners == [variable.node]
                if learners and not (alone and self._keeps_span(learners[0])):
                    return False
        return True

    def _keeps_span(self, call: Call) -> bool:
        function = find_function(call.function, self.evaluate.functions)
        return isinstance(function, Learned) and function.same_span


@dataclass(frozen=True, eq=False)
class Predictors:
    """The right-hand side on some rows: each variable's values, and the offset.

    A factor's code for an unseen level is its number of levels; `unseen` counts the rows that have one.
    """

    encoding: Encoding
    n: int
    values: Mapping[str, Column]
    offset: Floats | None
    unseen: int = 0

    def matrix(self) -> Floats:
        """A new design matrix, rows by columns, stored column by column."""
        encoding = self.encoding
        self.require_room()
        columns = np.empty((encoding.width, self.n))
        sources = [[self._sources(name, piece) for name in piece.variables] for piece in encoding.pieces]
        recipes = [recipe for choices in sources for recipe in combinations(choices)]

        def write(rows: slice) -> None:
            for column, recipe in zip(columns[:, rows], recipes, strict=True):
                if not recipe:
                    column[:] = 1
                for position, (values, lookup) in enumerate(recipe):
                    if position:
                        column *= values[rows] if lookup is None else lookup[values[rows]]
                    elif lookup is None:
                        column[:] = values[rows]
                    else:
                        lookup.take(values[rows], out=column, mode="clip")

        in_threads(write, runs(self.n, 65_536))
        return columns.T

    def _sources(self, name: str, piece: Piece) -> list[tuple[Any, Floats | None]]:
        value = self.values[name]
        if isinstance(value, Factor):
            return [(value.codes, lookup) for lookup in self.encoding.contrasts[name, name in piece.full][0]]
        return [(column, None) for column in (value.T if value.ndim == 2 else [value])]

    def require_room(self) -> None:
        slices, width = self.encoding.slices, self.encoding.width
        if width * (self.n + width) < 1e7:
            return
        widest = max(slices, key=lambda term: slices[term].stop - slices[term].start)
        remedy = (
            f"The widest term is {widest}, with {slices[widest].stop - slices[widest].start:,} columns: "
            "drop it, merge its rare levels, or use fewer rows."
        )
        size = 8.0 * self.n * width
        what = f"The design of {self.n:,} rows by {width:,} columns"
        if width > MAX_WIDTH:
            raise FormulaError(
                f"{what} would take {size / 1e9:,.1f} GB; the limit is {MAX_WIDTH:,} columns. {remedy}"
            )
        require_memory(size, what, remedy, copies=2 + 4 * min(width / self.n, 1))
