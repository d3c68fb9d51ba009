"""The coefficients of the terms that MARS kept, by the likelihood of the response's family."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from prediction.learners.task import offset_link
from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.links import LINKS, Link
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.gram import Gram
from understanding.solvers.solver import Solver

# A normal prior with standard deviation 2.5 on the effect of a standard deviation of each term.
_RIDGE = 1 / 2.5**2


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A value for each term, or terms by classes with zeros for the first class."""

    values: Floats
    link: Link
    notes: tuple[str, ...] = ()

    def mean(self, matrix: Floats, offset: Floats | None) -> Floats:
        eta = matrix @ self.values
        if eta.ndim == 2:
            return softmax(eta, axis=1)
        with np.errstate(over="ignore"):
            return self.link.inverse(eta if offset is None else eta + offset)


def estimate(design: Design, matrix: Floats) -> Coefficients:
    """By maximum likelihood. A search readily finds a hinge that separates the classes; a light ridge then acts."""
    link = LINKS[offset_link(design.target)]
    if design.target.outcome == "classes":
        return Coefficients(_multinomial(design, matrix), link)
    blocks = LocalBlocks.dense(np.ascontiguousarray(matrix.T), design.y, design.weights, design.offset)
    solver = Solver.of(blocks, replace(design.target.family.simplest(), link_name=link.name), True)
    basis, solution = solver.basis, solver.solve()
    if solution.converged and not solution.separation:
        return Coefficients(basis.to_design @ solution.beta, link)
    effects = basis.to_design * matrix.std(axis=0)[:, None]
    solution = solver.solve(penalty=Gram.of(_RIDGE * effects.T @ effects))
    note = (
        "These terms predict some rows perfectly, so a light ridge penalty keeps their coefficients finite."
    )
    return Coefficients(basis.to_design @ solution.beta, link, (note,))


def _multinomial(design: Design, matrix: Floats) -> Floats:
    """Always with the ridge: among several classes, some pair is nearly always separated."""
    from sklearn.linear_model import LogisticRegression

    classes = design.y.astype(int)
    if matrix.shape[1] == 1:
        values = np.log(np.bincount(classes, design.unit_weights))[None]
    else:
        centre, scale = matrix[:, 1:].mean(axis=0), matrix[:, 1:].std(axis=0)
        logit = LogisticRegression(solver="newton-cholesky", tol=1e-10, max_iter=200)
        # scikit-learn 1.10 replaced C by its inverse.
        logit.set_params(**{"alpha": _RIDGE} if "alpha" in logit.get_params() else {"C": 1 / _RIDGE})
        logit.fit((matrix[:, 1:] - centre) / scale, classes, design.weights)
        slopes, intercepts = logit.coef_.T / scale[:, None], logit.intercept_
        if len(intercepts) == 1:
            slopes, intercepts = slopes * [0, 1], intercepts * [0, 1]
        values = np.vstack([intercepts - centre @ slopes, slopes])
    return values - values[:, :1]
