"""The coefficients that minimise the pinball loss, exactly.

statsmodels' iteration comes close to them, but stops at an absolute tolerance and short of a vertex. So a linear
programme finishes on the rows near its plane, with the others' sides held and then checked (Portnoy and Koenker, 1997).
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.design import Design
from understanding.errors import FitError
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.conditioning import Basis, condition
from understanding.linalg.root import as_array

# Up to so many rows go into the programme at once.
_FEW_ROWS = 1000
_ROUGH_ITERATIONS = 20
# Of several solutions, the one just below the quantile is taken, as a sample quantile is.
_TIE_BREAK = 1e-7
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Programme:
    """A design with columns of mean square 1, and its least-squares residuals `y` in units of their typical size.

    The design's coefficients are ``to_design @ (centre + scale * beta)``.
    """

    basis: Basis
    matrix: Floats
    y: Floats
    weights: Floats
    to_design: Floats
    centre: Floats
    scale: float

    @classmethod
    def of(cls, design: Design, has_terms: bool = True) -> Programme:
        y = design.y - (0.0 if design.offset is None else design.offset)
        weights, intercept = design.unit_weights / design.unit_weights.mean(), design.formula.intercept
        columns = design.matrix().T if has_terms else np.ones((int(intercept), design.n))
        basis = condition(LocalBlocks.dense(columns, y, weights), intercept)
        sizes = np.sqrt(basis.gram.diag() / design.n)
        matrix = np.hstack(basis.blocks.reduce(lambda block: [block.matrix.columns()])).T / sizes
        centre = sizes * basis.inverse_root.covariance_times((weights * y) @ matrix * sizes)
        residuals = y - matrix @ centre
        scale = float(np.median(np.abs(residuals - np.median(residuals))) or np.abs(residuals).mean())
        scale = max(scale, 1e-9 * float(np.abs(y).max())) or 1.0
        return cls(
            basis, matrix, residuals / scale, weights, as_array(basis.to_design) / sizes, centre, scale
        )

    def coefficients(self, beta: Floats) -> Floats:
        return self.to_design @ (self.centre + self.scale * beta)

    def solve(self, share: float) -> Floats:
        (n, width), share = self.matrix.shape, share - _TIE_BREAK * min(1, 1000 * share)
        count = max(_FEW_ROWS // 2, int(3 * np.sqrt(n * width)), 10 * width)
        if not width:
            return np.empty(0)
        residuals = self.y if n <= 2 * count else self.y - self.matrix @ self._roughly(share)
        order, is_near = np.argsort(np.abs(residuals) / self._reach), np.full(n, n <= 2 * count)
        while True:
            is_near[order[:count]] = True
            beta = self._among(is_near, residuals > 0, share)
            if beta is None:
                if is_near.all():
                    raise FitError(
                        "The quantile's linear programme failed. Take the log of very skewed columns."
                    )
                count *= 2
            elif (
                crossed := ~is_near
                & ((self.y - self.matrix @ beta) * np.where(residuals > 0, 1, -1) < -_TOLERANCE)
            ).any():
                is_near, count = is_near | crossed, int(1.3 * count)
            else:
                return beta

    @cached_property
    def _reach(self) -> Floats:
        """How far each row's fitted value moves with the coefficients."""
        whitened = self.matrix * np.sqrt(self.basis.gram.diag()) @ self.basis.whitener.T
        return np.linalg.norm(whitened, axis=1) + 1e-12

    def _roughly(self, share: float) -> Floats:
        from statsmodels.regression.quantile_regression import QuantReg

        # statsmodels takes no weights, but the loss of a multiple of a row is that multiple of its loss.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            model = QuantReg(self.weights * self.y, self.weights[:, None] * self.matrix, hasconst=False)
            return np.asarray(model.fit(share, vcov="iid", max_iter=_ROUGH_ITERATIONS).params)

    def _among(self, is_near: Bools, is_above: Bools, share: float) -> Floats | None:
        """The dual programme; None if the other rows cannot stay on their sides."""
        from scipy.optimize import linprog

        pull = (self.weights * ~is_near * (share - ~is_above)) @ self.matrix
        result = linprog(
            -self.y[is_near],
            A_eq=self.matrix[is_near].T,
            b_eq=-pull,
            bounds=self.weights[is_near, None] * [share - 1, share],
            method="highs-ds",
            options={
                "presolve": False,
                "primal_feasibility_tolerance": _TOLERANCE,
                "dual_feasibility_tolerance": _TOLERANCE,
            },
        )
        return -result.eqlin.marginals if result.success else None
