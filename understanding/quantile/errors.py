"""The covariance of quantile coefficients: Hendricks and Koenker's (1992) sandwich, which is quantreg's "nid"."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from understanding.arrays import Floats, Ints
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import cross_products
from understanding.quantile.solving import Programme

# In units of the residuals' typical size, a row this close to a fit lies on it.
ON_THE_FIT = 1e-7
_LEAST_SHARE = 1e-8


def bandwidth(share: float, n: int) -> float:
    """Hall and Sheather's (1988), halved until it stays between 0 and 1."""
    z = special.ndtri(share)
    width = (special.ndtri(0.975) ** 2 * 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1) / n) ** (1 / 3)
    while width >= min(share, 1 - share):
        width /= 2
    return float(width)


def covariance_root(
    programme: Programme,
    shares: Sequence[float],
    residuals: Floats,
    counts: Floats | None,
    groups: Ints | None,
) -> Floats:
    """For the design's coefficients at each quantile in turn. NaN where the response is too tied to have a density."""
    matrix, weights, levels = programme.matrix, programme.weights, np.array(shares)
    n = len(weights) if counts is None else round(counts.sum())
    breads = [programme.scale * programme.to_design @ _bread(programme, share, n) for share in shares]
    if groups is None:
        products = cross_products(matrix.T, weights**2 / (1 if counts is None else counts))
        between = np.minimum.outer(levels, levels) - np.outer(levels, levels)
        meat = np.kron(np.linalg.cholesky(between), np.linalg.cholesky(products))
    else:
        # Parente and Santos Silva (2016). A row that the fit passes through could have fallen on either side.
        sides = np.where(np.abs(residuals) < ON_THE_FIT * programme.scale, 0.5, residuals < 0)
        scores = (levels[:, None] - sides) * weights
        sums = np.array([np.bincount(groups, own * column) for own in scores for column in matrix.T])
        count = sums.shape[1]
        factor = count / (count - 1) * (n - 1) / max(n - matrix.shape[1], 1)
        meat = np.linalg.qr((sums - sums.mean(axis=1, keepdims=True)).T, "r").T * np.sqrt(factor)
    return np.vstack([bread @ own for bread, own in zip(breads, np.split(meat, len(shares)), strict=True)])


def _bread(programme: Programme, share: float, n: int) -> Floats:
    """The inverse of X'FX. Each row's density comes from the gap between two neighbouring quantile fits."""
    width, matrix, weights = bandwidth(share, n), programme.matrix, programme.weights
    gaps = matrix @ (programme.solve(share + width) - programme.solve(share - width))
    is_open, typical = gaps > ON_THE_FIT, np.average(np.maximum(gaps, 0), weights=weights)
    # Where a rare level has no gap of its own, it borrows the average one.
    for fallback in (np.inf, typical) if typical > ON_THE_FIT else ():
        products = cross_products(matrix.T, weights * 2 * width / np.where(is_open, gaps, fallback))
        root = Gram.of(products).inverse_root()
        plain = programme.basis.inverse_root.variances() * programme.basis.gram.diag() / len(weights)
        if root is not None and (root.variances() * _LEAST_SHARE < plain * typical / width).all():
            return root.dense @ root.dense.T
    return np.full((matrix.shape[1],) * 2, np.nan)
