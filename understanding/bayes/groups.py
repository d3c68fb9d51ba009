"""Random effects under a prior: their columns, their prior's scale, and their draws."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from understanding.arrays import Floats, Ints, require_memory
from understanding.design import Design
from understanding.mixed.identification import require_identified
from understanding.mixed.terms import Block, RandomDesign

if TYPE_CHECKING:
    from understanding.mixed.sparse import Pattern

# A standard deviation's prior is half-t on so many degrees of freedom, and a correlation matrix's is LKJ.
GROUP_DF, LKJ = 3, 2.0
_LINK_SCALES = {"logit": 2.5, "log": 1.0}
# Effects with this standard deviation, in residual ones, shrink by about 1e-10.
_UNSHRUNK = 1e5


def std_dev_name(random: RandomDesign, block: Block, slot: int) -> str:
    """As in Bambi."""
    return f"{random.names[slot]}|{random.groupings[block.grouping].name}_sigma"


def correlation_name(random: RandomDesign, block: Block, pair: tuple[int, int]) -> str:
    return f"{','.join(random.names[slot] for slot in pair)}|{random.groupings[block.grouping].name}_corr"


@dataclass(frozen=True, eq=False)
class Groups:
    """`z` is slots by rows, standardised. `to_design` takes its effects to those of the formula's own columns."""

    random: RandomDesign
    codes: list[Ints]
    z: Floats
    to_design: Floats
    scale: float

    @classmethod
    def of(cls, random: RandomDesign, design: Design) -> Groups:
        z, family = random.matrix(design.predictors), design.target.family
        if not design.resampled:
            require_identified(design, random, z)
        to_design = np.eye(z.shape[1])
        for block in random.blocks:
            if block.term.intercept and block.term.correlated:
                first = block.slots.start
                to_design[first, first + 1 : block.slots.stop] = -z[:, first + 1 : block.slots.stop].mean(
                    axis=0
                )
        sizes = np.sqrt(np.mean((z @ to_design) ** 2, axis=0))
        to_design /= np.where(sizes > 0, sizes, 1)
        spread = np.std(design.y - (0 if design.offset is None else design.offset))
        scale = _LINK_SCALES.get(family.link.name, float(spread) or 1.0)
        return cls(random, random.codes(design.predictors), (z @ to_design).T.copy(), to_design, scale)

    @cached_property
    def blocks(self) -> list[Block]:
        """In the sampler's order: the fewest groups first."""
        return sorted(self.random.blocks, key=self.count)

    def count(self, block: Block) -> int:
        return len(self.random.groupings[block.grouping])

    @cached_property
    def slots(self) -> list[tuple[int, Ints]]:
        """In that order, each with its rows' groups."""
        return [(slot, self.codes[block.grouping]) for block in self.blocks for slot in block.each]

    @cached_property
    def pattern(self) -> Pattern:
        from understanding.mixed.gaussian import pattern_of  # It loads numba.

        return pattern_of(self.random, self.codes)

    def fit_exactly(self, columns: Floats, values: Floats) -> bool:
        """Whether some effects and coefficients give these values, though they could not give any others."""
        from understanding.mixed.sparse import Penalised

        n = len(values)
        both = np.column_stack([values - values.mean(), np.cos(np.arange(n) ** 2.0)])
        free = Penalised(self.pattern, np.ascontiguousarray(self.z.T * _UNSHRUNK), np.ones(n))
        fixed, left = np.hsplit(free.absorb(np.column_stack([np.ones(n), *columns, both])).left, [-2])
        left = left - fixed @ np.linalg.lstsq(fixed, left)[0]
        (own, arbitrary), (size, other_size) = np.linalg.norm([left, both], axis=1)
        return bool(own <= 1e-8 * size and arbitrary > 1e-4 * other_size)

    def require_room(self, draws: int) -> None:
        what = f"{draws:,} draws of {self.random.firsts[-1]:,} random effects"
        require_memory(
            8.0 * draws * self.random.firsts[-1], what, "Use fewer draws, or und.Mixed.", copies=10
        )

    def read(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, dict[str, Floats]]:
        """From draws of each block's Cholesky factor and effects: `Draws.effects`, and the scalars by name."""
        random, count, scalars = self.random, len(values), dict[str, Floats]()
        effects = np.zeros((count, random.firsts[-1] + len(random.names)))
        for block in sorted(self.blocks, key=random.written.index):
            before = self.blocks[: self.blocks.index(block)]
            start, size = sum(len(b.each) * (len(b.each) + self.count(b)) for b in before), len(block.each)
            own = values[:, start : start + size * (size + self.count(block))].reshape(count, -1, size)
            units = self.to_design[block.slots, block.slots]
            root, drawn = units @ own[:, :size], units @ own[:, size:].reshape(count, size, -1)
            for slot, column in zip(block.each, drawn.transpose(1, 0, 2), strict=True):
                effects[:, random.effects_in(block.grouping, slot)] = column
            new = random.firsts[-1] + np.array(block.each)
            effects[:, new] = np.matvec(root, rng.standard_normal((count, size)))
            sizes = np.linalg.norm(root, axis=2)
            scalars |= {std_dev_name(random, block, slot): sizes[:, k] for k, slot in enumerate(block.each)}
            for a, b in combinations(range(size), 2):
                name = correlation_name(random, block, (block.each[a], block.each[b]))
                scalars[name] = np.vecdot(root[:, a], root[:, b]) / (sizes[:, a] * sizes[:, b])
        return effects, scalars
