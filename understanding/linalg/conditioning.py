"""Find aliased columns, and change to coordinates in which cross-products lose no digits.

Cross-products square the condition number. A well-conditioned design is left as it is; a poorer one is
whitened by its Cholesky factor; and one that is near singular is centred and whitened by a QR factor.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.errors import DataError
from understanding.solvers.objective import SPARSE_WIDTH, Block, Blocks, cross_products

_WELL_CONDITIONED = 1e5
_CHOLESKY_HOLDS = 1e10
# A column is aliased when what is new in it is this small beside its spread, or within the rounding of
# the columns that it is made of. Scale plays no part, so large values are never mistaken for low rank.
_NOTHING_NEW = 1e-10
_ROUNDING = 30 * np.finfo(float).eps
EXTENDED_PRECISION_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Basis:
    """The design's coefficients are ``to_design @ beta``, where beta multiplies the conditioned columns.

    `gram` is the weighted cross-product of those columns. The design's rows are orthogonal to each column of
    `null`, of which there is one for each aliased column.
    """

    blocks: Blocks
    gram: Floats
    to_design: Floats
    aliased: Bools
    null: Floats
    n: int
    total_weight: float

    @property
    def rank(self) -> int:
        return len(self.gram)

    def size(self, beta: Floats) -> float:
        """The root mean square of the linear predictor that `beta` gives."""
        return float(np.sqrt(abs(beta @ self.gram @ beta) / self.total_weight))

    @cached_property
    def root(self) -> Floats:
        """L, with gram = L L'."""
        return np.linalg.cholesky(self.gram)

    @cached_property
    def whitener(self) -> Floats:
        """W, with W gram W' = I."""
        return np.linalg.inv(self.root)


def condition(blocks: Blocks, intercept: bool) -> Basis:
    """`intercept` says that the first column is all ones. Of dependent columns, the later ones are aliased."""
    with np.errstate(over="ignore", invalid="ignore"):
        gram, n, total_weight = blocks.reduce(_moments)
    if not np.isfinite(gram).all():
        raise DataError("The design has values beyond 1e150, whose squares overflow. Rescale those columns.")
    width = len(gram)
    lengths = np.sqrt(np.diag(gram))
    whitener, ratio = _cholesky_whitener(gram, lengths) if width <= n else (gram, np.inf)
    none_aliased = np.zeros(width, dtype=bool), np.empty((width, 0))
    if ratio < _WELL_CONDITIONED:
        return Basis(blocks, gram, np.eye(width), *none_aliased, n, total_weight)
    if ratio < _CHOLESKY_HOLDS and width >= SPARSE_WIDTH and (found := _keeping_zeros(blocks, gram)):
        return Basis(found[0], found[0].reduce(_moments)[0], found[1].T, *none_aliased, n, total_weight)
    centre = np.zeros(width)
    if ratio < _CHOLESKY_HOLDS:
        aliased, null = none_aliased
    else:
        centre[1:] = gram[0, 1:] / gram[0, 0] if intercept else 0
        factor = blocks.reduce(partial(_triangle, centre), lambda *parts: np.linalg.qr(np.vstack(parts), "r"))
        whitener, aliased, null = _orthogonalise(factor, lengths)
    precise = ratio >= _CHOLESKY_HOLDS and n * width**2 < 10 * EXTENDED_PRECISION_CELLS
    blocks = blocks.map(partial(_whiten, centre, whitener.astype(np.longdouble if precise else float)))
    to_design = whitener.T.copy()
    if intercept:
        to_design[0] -= centre @ to_design
        null[0] -= centre @ null
    return Basis(blocks, blocks.reduce(_moments)[0], to_design, aliased, null, n, total_weight)


def _keeping_zeros(blocks: Blocks, gram: Floats) -> tuple[Blocks, Floats] | None:
    """Whiten only the dense columns, if that is enough: whitening all would fill in a wide factor's zeros."""
    filled = blocks.reduce(
        lambda block: np.append((block.columns[:, ::17] != 0).sum(axis=1), len(block.y[::17]))
    )
    dense = np.flatnonzero(filled[:-1] > filled[-1] / 2)
    if 4 * len(dense) > len(gram):
        return None
    corner, whitener = np.ix_(dense, dense), np.eye(len(gram))
    whitener[corner] = part = _cholesky_whitener(gram[corner], np.sqrt(np.diag(gram))[dense])[0]
    changed = whitener @ gram @ whitener.T
    lengths = np.sqrt(np.diag(changed))
    values = np.linalg.eigvalsh(changed / lengths / lengths[:, None])
    if values[-1] > _WELL_CONDITIONED * values[0]:
        return None

    def whiten(block: Block) -> Block:
        columns = block.columns.copy()
        columns[dense] = part @ block.columns[dense]
        return replace(block, columns=columns)

    return blocks.map(whiten), whitener


def _moments(block: Block) -> tuple[Floats, int, float]:
    rows = len(block.y)
    return (
        cross_products(block.columns, block.weights),
        rows,
        rows if block.weights is None else block.weights.sum(),
    )


def _cholesky_whitener(gram: Floats, lengths: Floats) -> tuple[Floats, float]:
    """The inverse Cholesky factor, and the condition number of the cross-products of unit-length columns."""
    if not lengths.all():
        return gram, np.inf
    scaled = gram / lengths / lengths[:, None]
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(scaled))
    except np.linalg.LinAlgError:
        return gram, np.inf
    norms = [np.abs(matrix).sum(axis=0).max(initial=0) for matrix in (scaled, inverse.T @ inverse)]
    return inverse / lengths, norms[0] * norms[1]


def _triangle(centre: Floats, block: Block) -> Floats:
    return np.linalg.qr(((block.columns - centre[:, None]) * np.sqrt(block.unit_weights)).T, "r")


def _orthogonalise(factor: Floats, lengths: Floats) -> tuple[Floats, Bools, Floats]:
    """Gram-Schmidt, twice over, on the small QR factor: each column either adds a direction or is aliased."""
    size, width = factor.shape
    directions, recipes = np.zeros((size, size)), np.zeros((size, width))
    aliased, null, rank = np.zeros(width, dtype=bool), [], 0
    for position, column in enumerate(factor.T):
        recipe, rest = np.zeros(width), column
        recipe[position] = 1
        for _ in range(2):
            shares = directions[:rank] @ rest
            rest, recipe = rest - shares @ directions[:rank], recipe - shares @ recipes[:rank]
        new = np.linalg.norm(rest)
        if rank == size or new <= max(
            _NOTHING_NEW * np.linalg.norm(column), _ROUNDING * np.abs(recipe) @ lengths
        ):
            aliased[position] = True
            null.append(recipe)
        else:
            directions[rank], recipes[rank] = rest / new, recipe / new
            rank += 1
    return recipes[:rank], aliased, np.array(null).reshape(-1, width).T


def _whiten(centre: Floats, whitener: Floats, block: Block) -> Block:
    centred = block.columns - centre.astype(whitener.dtype)[:, None] if centre.any() else block.columns
    return replace(block, columns=(whitener @ centred).astype(float, copy=False))
