"""Find aliased columns, and change to coordinates in which cross-products lose no digits.

Cross-products square the condition number. A well-conditioned design is left as it is; a poorer one is
whitened by its Cholesky factor; and one that is near singular is centred and whitened by a QR factor.
Factors that are held as codes stay so: only the numbers beside them are whitened.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.errors import DataError
from understanding.linalg.blocks import Block, Blocks, LocalBlocks
from understanding.linalg.coded import Coded
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import Dense
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root, as_array, require_room
from understanding.linalg.stacked import Stacked
from understanding.tolerances import EPSILON, NOTHING_NEW

_WELL_CONDITIONED = 1e5
_CHOLESKY_HOLDS = 1e10
# A column is aliased too if what is new in it lies within the rounding of the columns that it is made of.
# Scale plays no part, so large values are never mistaken for low rank.
_ROUNDING = 30 * EPSILON
EXTENDED_PRECISION_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Basis:
    """The design's coefficients are ``to_design @ beta``, where beta multiplies the conditioned columns in `blocks`.

    `gram` is the weighted cross-product of those columns. With an `intercept`, the first is constant.
    """

    blocks: Blocks
    gram: Gram
    to_design: Linear
    null: NullSpace
    total_weight: float
    intercept: bool
    # Whether the conditioned columns are the design's own, less any that are aliased.
    is_plain: bool = False

    @classmethod
    def plain(cls, blocks: Blocks, gram: Gram, total_weight: float, intercept: bool) -> Basis:
        """Of columns that are already well conditioned."""
        return cls(blocks, gram, np.eye(len(gram)), NullSpace.none(len(gram)), total_weight, intercept, True)

    @property
    def n(self) -> int:
        return self.blocks.n

    @property
    def rank(self) -> int:
        return len(self.gram)

    @property
    def aliased(self) -> Bools:
        return self.null.aliased

    @cached_property
    def inverse_root(self) -> Root:
        root = self.gram.inverse_root()
        assert root is not None
        return root

    @cached_property
    def whitener(self) -> Floats:
        """W, with W gram W' = I. It is lower triangular."""
        root = Gram.of(self.gram.toarray()).inverse_root() if self.gram.levels else self.inverse_root
        assert root is not None
        return root.dense.T


class _Moments(NamedTuple):
    """`gram` is left out where the columns outnumber the rows. `dense_at` is None unless there are codes."""

    gram: Gram
    squares: Floats
    weight: float
    dense_at: Ints | None

    @classmethod
    def of(cls, n: int, block: Block) -> _Moments:
        matrix, weight = block.matrix, float(len(block.y) if block.weights is None else block.weights.sum())
        if isinstance(matrix, Dense) and matrix.width > n:
            return cls(Gram.of(np.empty((0, 0))), matrix.values**2 @ block.unit_weights, weight, None)
        gram = matrix.gram(block.weights)
        return cls(gram, gram.diag(), weight, matrix.dense_at if isinstance(matrix, Coded) else None)

    def joined(self, other: _Moments) -> _Moments:
        return _Moments(
            self.gram + other.gram, self.squares + other.squares, self.weight + other.weight, self.dense_at
        )


class _Whitening(NamedTuple):
    """The new columns are ``matrix @ (columns - centre)``."""

    matrix: Floats
    centre: Floats
    null: NullSpace

    def __call__(self, columns: Floats) -> Floats:
        centred = columns - self.centre.astype(self.matrix.dtype)[:, None] if self.centre.any() else columns
        return (self.matrix @ centred).astype(float, copy=False)

    @property
    def to_design(self) -> Floats:
        to_design = self.matrix.T.astype(float)
        to_design[:1] -= self.centre @ to_design
        return to_design


def condition(blocks: Blocks, intercept: bool) -> Basis:
    """`intercept` says that the first column is all ones. Of dependent columns, the later ones are aliased."""
    moments = _moments(blocks)
    if moments.dense_at is not None:
        if basis := _keeping_codes(blocks, moments, intercept):
            return basis
        require_room(blocks.n, len(moments.squares))
        return condition(
            blocks.map(lambda block: replace(block, matrix=Dense(block.matrix.columns()))), intercept
        )
    whitening = _whitening(blocks, moments.gram.corner, np.sqrt(moments.squares), intercept)
    if whitening is None:
        return Basis.plain(blocks, moments.gram, moments.weight, intercept)
    blocks = blocks.map(lambda block: replace(block, matrix=Dense(whitening(block.matrix.columns()))))
    return Basis(
        blocks, _moments(blocks).gram, whitening.to_design, whitening.null, moments.weight, intercept
    )


def condition_parts(blocks: Blocks) -> Basis:
    """`condition` for each part of a stacked design in memory. A column may stand in several parts."""
    from scipy.linalg import block_diag

    whole = blocks.reduce(lambda block: [block])
    stacks = [block.matrix for block in whole if isinstance(block.matrix, Stacked)]
    bases = [
        condition(
            LocalBlocks([replace(b, matrix=s.parts[k]) for b, s in zip(whole, stacks, strict=True)]), has
        )
        for k, has in enumerate(stacks[0].intercepts)
    ]
    matrices = zip(*(basis.blocks.reduce(lambda block: [block.matrix]) for basis in bases), strict=True)
    joined = [
        replace(b, matrix=replace(stacks[0], parts=own)) for b, own in zip(whole, matrices, strict=True)
    ]
    nulls, starts = [basis.null for basis in bases], np.cumsum([0, *stacks[0].widths])
    null = NullSpace(
        np.concatenate([own.empty for own in nulls]),
        np.concatenate([own.dependent + start for own, start in zip(nulls, starts, strict=False)]),
        block_diag(*(own.recipes for own in nulls)),
        np.concatenate([own.lengths for own in nulls]),
    )
    return Basis(
        LocalBlocks(joined),
        Gram.of(block_diag(*(basis.gram.toarray() for basis in bases))),
        block_diag(*(as_array(basis.to_design) for basis in bases)),
        null,
        bases[0].total_weight,
        bases[0].intercept,
        all(basis.is_plain for basis in bases),
    )


def _moments(blocks: Blocks) -> _Moments:
    with np.errstate(over="ignore", invalid="ignore"):
        moments = blocks.reduce(partial(_Moments.of, blocks.n), _Moments.joined)
    if not np.isfinite(moments.squares).all():
        raise DataError("The design has values beyond 1e150, whose squares overflow. Rescale those columns.")
    return moments


def _whitening(blocks: Blocks, gram: Floats, lengths: Floats, intercept: bool) -> _Whitening | None:
    """None if the columns are well conditioned as they are."""
    width, centre = len(lengths), np.zeros(len(lengths))
    whitener, ratio = _cholesky_whitener(gram, lengths) if len(gram) == width else (gram, np.inf)
    if ratio < _CHOLESKY_HOLDS:
        return None if ratio < _WELL_CONDITIONED else _Whitening(whitener, centre, NullSpace.none(width))
    if intercept:
        sums = (
            gram[0]
            if len(gram)
            else blocks.reduce(lambda rows: rows.matrix.transposed_times(rows.unit_weights))
        )
        centre[1:] = sums[1:] / sums[0]
    factor = blocks.reduce(partial(_triangle, centre), lambda *parts: np.linalg.qr(np.vstack(parts), "r"))
    whitener, null = _orthogonalise(factor, lengths)
    null.recipes[:1] += centre[null.dependent] - centre[~null.aliased] @ null.recipes
    precise = blocks.n * width**2 < 10 * EXTENDED_PRECISION_CELLS
    return _Whitening(whitener.astype(np.longdouble if precise else float), centre, null)


def _keeping_codes(blocks: Blocks, moments: _Moments, intercept: bool) -> Basis | None:
    """None if some column is so nearly aliased with the factors that cross-products cannot tell."""
    from scipy.sparse import coo_array, eye_array

    gram, at, lengths = moments.gram, moments.dense_at, np.sqrt(moments.squares)
    assert at is not None
    is_dense, to_design = np.isin(np.arange(len(gram)), at), eye_array(len(gram), format="csr")
    numbers = blocks.map(lambda block: replace(block, matrix=Dense(_coded(block).dense)))
    known = NullSpace.none(len(at))
    whitening = _whitening(numbers, gram.select(is_dense).corner, lengths[at], intercept)
    if whitening is not None:
        # An aliased number stays as a column of zeros, so that every position keeps its meaning.
        known, change = whitening.null, np.zeros((len(at), len(at)))
        blocks = blocks.map(partial(_with_numbers, whitening))
        change[:, ~known.aliased], gram = whitening.to_design, _moments(blocks).gram
        rows, columns = np.nonzero(change)
        to_design = to_design * ~is_dense + coo_array(
            (change[rows, columns], (at[rows], at[columns])), to_design.shape
        )
    own = np.sqrt(gram.diag())
    found = NullSpace.of(gram, own, in_order=True)
    vectors = found.vectors()
    if len(vectors):
        left = blocks.reduce(partial(_squares_along, vectors))
        if (np.sqrt(left) > NOTHING_NEW * (np.abs(vectors) @ own)).any():
            return None
    among_numbers = np.zeros((len(known.dependent), len(gram)))
    among_numbers[:, at] = known.vectors()
    null = NullSpace.spanned_by(
        np.vstack([among_numbers, vectors @ to_design.T]),
        np.append(at[known.dependent], found.dependent),
        lengths == 0,
        lengths,
    )
    if null:
        kept = ~null.aliased
        blocks, gram, to_design = (
            blocks.map(lambda block: block.select(kept)),
            gram.select(kept),
            to_design[:, kept],
        )
    return Basis(blocks, gram, to_design.tocsr(), null, moments.weight, intercept, whitening is None)


def _coded(block: Block) -> Coded:
    assert isinstance(block.matrix, Coded)
    return block.matrix


def _with_numbers(whitening: _Whitening, block: Block) -> Block:
    matrix = _coded(block)
    dense = np.zeros(matrix.dense.shape)
    dense[~whitening.null.aliased] = whitening(matrix.dense)
    return replace(block, matrix=replace(matrix, dense=dense))


def _squares_along(vectors: Floats, block: Block) -> Floats:
    return np.array([block.matrix.times(vector) ** 2 @ block.unit_weights for vector in vectors])


def _cholesky_whitener(gram: Floats, lengths: Floats) -> tuple[Floats, float]:
    """The inverse Cholesky factor, and the condition number of the cross-products of unit-length columns."""
    if (
        not lengths.all()
        or (root := Gram.of(scaled := gram / lengths / lengths[:, None]).inverse_root()) is None
    ):
        return gram, np.inf
    norms = [np.abs(matrix).sum(axis=0).max(initial=0) for matrix in (scaled, root.dense @ root.dense.T)]
    return root.dense.T / lengths, norms[0] * norms[1]


def _triangle(centre: Floats, block: Block) -> Floats:
    return np.linalg.qr(((block.matrix.columns() - centre[:, None]) * np.sqrt(block.unit_weights)).T, "r")


def _orthogonalise(factor: Floats, lengths: Floats) -> tuple[Floats, NullSpace]:
    """Gram-Schmidt, twice over, on the small QR factor: each column either adds a direction or is aliased."""
    size, width = factor.shape
    directions, inverse, kept = np.zeros((size, size)), np.zeros((size, size)), list[int]()
    for position in np.flatnonzero(lengths).tolist():
        if (rank := len(kept)) == size:
            break
        recipe, rest = np.eye(1, rank + 1, rank)[0], factor[:, position]
        for _ in range(2):
            shares = directions[:rank] @ rest
            rest, recipe = rest - shares @ directions[:rank], recipe - shares @ inverse[:rank, : rank + 1]
        new, rounding = np.linalg.norm(rest), _ROUNDING * np.abs(recipe) @ lengths[[*kept, position]]
        if new > max(NOTHING_NEW * np.linalg.norm(factor[:, position]), rounding):
            directions[rank], inverse[rank, : rank + 1] = rest / new, recipe / new
            kept.append(position)
    rank, dependent = len(kept), np.setdiff1d(np.flatnonzero(lengths), kept)
    whitener = np.zeros((rank, width))
    whitener[:, kept] = inverse[:rank, :rank]
    # A column is made of earlier ones alone; its shares in the later ones are rounding.
    shares = directions[:rank] @ factor[:, dependent] * (np.array(kept, dtype=np.intp)[:, None] < dependent)
    return whitener, NullSpace(
        lengths == 0, dependent, inverse[:rank, :rank].T @ shares, np.where(lengths, lengths, 1)
    )
