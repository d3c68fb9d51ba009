"""A formula's random effects on some rows: their groups, and their columns Z."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from understanding.arrays import Floats, Ints
from understanding.data.dataset import Dataset
from understanding.design import Design
from understanding.design.grouping import Grouping, is_constant_within
from understanding.formula import Encoding, Predictors, Unseen
from understanding.formula.terms import RandomTerm


class Block(NamedTuple):
    """Effects that are correlated: the term that they come from, their grouping's position, and their slots."""

    term: RandomTerm
    grouping: int
    slots: slice

    @property
    def each(self) -> range:
        return range(self.slots.start, self.slots.stop)


@dataclass(frozen=True, eq=False)
class RandomDesign:
    """Each row has a slot for every column of every term. The groupings stand in the order of elimination.

    The first `nested` of them are each nested in the next. An effect's position counts groupings, then groups, then
    slots. Predictors carry their rows' groups among their values.
    """

    encoding: Encoding
    groupings: tuple[Grouping, ...]
    terms: tuple[tuple[RandomTerm, ...], ...]
    nested: int

    @classmethod
    def learn(cls, design: Design) -> tuple[RandomDesign, Design]:
        """With the design whose predictors know their groups."""
        by_grouping: dict[frozenset[object], list[RandomTerm]] = {}
        for term in design.formula.random:
            by_grouping.setdefault(frozenset(term.grouping.variables), []).append(term)
        terms = [tuple(own) for own in by_grouping.values()]
        groupings, codes = zip(*(Grouping.learn(own[0].grouping, design.data) for own in terms), strict=True)
        written = cls(design.encoding, groupings, tuple(terms), 1)
        sizes, finest_first = (
            np.diff(written.firsts),
            sorted(range(len(terms)), key=lambda k: -len(groupings[k])),
        )

        def chain_from(head: int) -> list[int]:
            chain = [head]
            for k in finest_first:
                if k != head and is_constant_within(codes[k], codes[chain[-1]]):
                    chain.append(k)
            return chain

        chain = max(map(chain_from, finest_first), key=lambda chain: sizes[chain].sum())
        order = chain + [k for k in finest_first if k not in chain]
        random = cls(
            design.encoding, tuple(groupings[k] for k in order), tuple(terms[k] for k in order), len(chain)
        )
        return random, design.having(predictors=random.carrying(design.predictors, [codes[k] for k in order]))

    def carrying(self, predictors: Predictors, codes: list[Ints]) -> Predictors:
        own = {f"| {grouping.name}": found for grouping, found in zip(self.groupings, codes, strict=True)}
        return replace(predictors, values={**predictors.values, **own})

    def encode(self, data: Dataset, unseen: Unseen) -> tuple[Predictors, Any]:
        """As `FormulaFit.encode`; but a row without a group is of a new one."""
        used = (*self.encoding.formula.variables, *self.encoding.formula.offsets)
        complete: Any = slice(None)
        if incomplete := data.missing(name for variable in used for name in variable.required):
            data = data.take(complete := np.flatnonzero(~np.logical_or.reduce(list(incomplete.values()))))
        codes = [grouping.codes(data) for grouping in self.groupings]
        return self.carrying(self.encoding.apply(data, unseen), codes), complete

    def codes(self, predictors: Predictors) -> list[Ints]:
        """Rows that carry no groups are of new ones."""
        found = (predictors.values.get(f"| {grouping.name}") for grouping in self.groupings)
        return [np.full(predictors.n, -1) if own is None else np.asarray(own) for own in found]

    @cached_property
    def encodings(self) -> dict[RandomTerm, Encoding]:
        formula = self.encoding.formula
        return {
            term: replace(self.encoding, formula=replace(formula, terms=term.terms, intercept=term.intercept))
            for terms in self.terms
            for term in terms
        }

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of each slot's column."""
        return tuple(name for encoding in self.encodings.values() for name in encoding.names)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks, stop = [], 0
        for grouping, terms in enumerate(self.terms):
            for term in terms:
                width = self.encodings[term].width
                for size in [width] if term.correlated else [1] * width:
                    blocks.append(Block(term, grouping, slice(stop, stop := stop + size)))
        return blocks

    @cached_property
    def written(self) -> list[Block]:
        """The blocks in the formula's order."""
        return sorted(self.blocks, key=lambda block: self.encoding.formula.random.index(block.term))

    @cached_property
    def pairs(self) -> dict[tuple[str, str, str], tuple[Block, tuple[int, int]]]:
        """The block and the slots of each correlation, by the names of its grouping and its two columns."""
        return {
            (self.groupings[block.grouping].name, self.names[a], self.names[b]): (block, (a, b))
            for block in self.written
            for a, b in combinations(block.each, 2)
        }

    @property
    def counts(self) -> dict[str, int]:
        """The groups in each grouping, in the formula's order."""
        return {own.name: len(own) for own in (self.groupings[block.grouping] for block in self.written)}

    @property
    def description(self) -> str:
        return ", ".join(f"{count:,} of {name}" for name, count in self.counts.items())

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each grouping's slots."""
        widths = [sum(self.encodings[term].width for term in terms) for terms in self.terms]
        return tuple(
            slice(stop - width, stop) for width, stop in zip(widths, accumulate(widths), strict=True)
        )

    @cached_property
    def firsts(self) -> list[int]:
        """The position of each grouping's first effect, and last the number of effects."""
        sizes = (
            len(own) * (span.stop - span.start) for own, span in zip(self.groupings, self.spans, strict=True)
        )
        return [0, *accumulate(sizes)]

    def matrix(self, predictors: Predictors) -> Floats:
        """Z, as rows by slots."""
        return np.ascontiguousarray(self.columns(predictors))

    def columns(self, predictors: Predictors) -> Floats:
        """`matrix` in whichever order in memory costs no copy."""
        parts = [Predictors.matrix(replace(predictors, encoding=own)) for own in self.encodings.values()]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def positions(self, codes: list[Ints]) -> Ints:
        """The effect in each slot of each row; -1 for a new group's."""
        at = np.empty((len(codes[0]), len(self.names)), dtype=np.intp)
        for own, span, first in zip(codes, self.spans, self.firsts, strict=False):
            width = span.stop - span.start
            for slot in range(width):
                at[:, span.start + slot] = np.where(own < 0, -1, first + own * width + slot)
        return at

    def effects_in(self, grouping: int, slot: int) -> slice:
        """The positions of one slot's effects, group by group."""
        span = self.spans[grouping]
        return slice(
            self.firsts[grouping] + slot - span.start, self.firsts[grouping + 1], span.stop - span.start
        )

    def by_grouping[Item: np.generic](self, values: NDArray[Item]) -> list[NDArray[Item]]:
        """Values for each effect, along the first axis, as views of groups by slots for each grouping."""
        return [
            values[first:stop].reshape(len(grouping), -1, *values.shape[1:])
            for grouping, first, stop in zip(self.groupings, self.firsts, self.firsts[1:], strict=False)
        ]
