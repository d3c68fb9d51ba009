"""Berkson's minimum chi-square: weighted least squares on the logits (or probits) of observed proportions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.families import BINOMIAL, GAUSSIAN
from understanding.distributions.links import LINKS, Link
from understanding.distributions.tails import Test
from understanding.errors import DataError, counted
from understanding.linalg.conditioning import Basis
from understanding.regression.fit import GlmFit
from understanding.solvers.objective import Problem, cross_products
from understanding.solvers.solver import Solution, solve

# Rows that expect fewer successes or failures than this have logits that are biased towards zero.
_FEW = 5


def _trials(design: Design) -> Floats:
    return design.unit_weights if design.response.trials is None else design.response.trials


def _working(design: Design, link: Link) -> tuple[Floats, Floats]:
    """Each row's observed proportion on the link's scale, and its precision there.

    A row with no successes or no failures has half of each added.
    """
    y, trials = design.y, _trials(design)
    observed = link.forward(np.where(BINOMIAL.boundary(y) == 0, y, BINOMIAL.start(y, trials)))
    return observed, design.unit_weights * BINOMIAL.information(link, observed)


def solve_berkson(design: Design, problem: Problem, basis: Basis) -> Solution:
    if design.target.classes or np.median(_trials(design)) <= 1:
        raise DataError(
            "method='min_chi2' needs grouped data, with several trials in a row. Count them and write "
            "'successes + failures ~', or use method='ml'."
        )
    observed, precision = _working(design, problem.link)
    columns = np.hstack(basis.blocks.reduce(lambda block: [block.columns]))
    line = Problem.of(columns.T, observed, GAUSSIAN, LINKS["identity"], precision, design.offset)
    return solve(line, replace(basis, blocks=line.blocks, gram=cross_products(columns, precision)))


@dataclass(frozen=True, eq=False, repr=False)
class BerksonFit(GlmFit):
    """The covariance is the inverse of X'WX at the observed proportions. Tests are Wald's."""

    def working(self, rows: Design | None = None) -> tuple[Floats, Floats]:
        """`rows` can only be the whole design, since this method needs every row in memory."""
        observed, precision = _working(self.design, self.link)
        return precision, precision * (observed - self.eta)

    @property
    def chi2(self) -> float:
        """The weighted sum of squares that the estimates minimise."""
        precision, scores = self.working()
        return float((scores**2 / precision).sum())

    @property
    def overall_test(self) -> Test | None:
        from understanding.inference.anova import all_terms

        return all_terms(self)

    @property
    def notes(self) -> tuple[str, ...]:
        design, notes = self.design, list(super().notes)
        if extreme := int(np.count_nonzero(BINOMIAL.boundary(design.y))):
            notes.append(
                f"Half a success and half a failure were added to {counted(extreme, 'row')} with only one kind."
            )
        if np.mean(_trials(design) * np.minimum(self.fitted, 1 - self.fitted) < _FEW) > 0.5:
            notes.append(
                f"Most rows expect fewer than {_FEW} successes or failures, which biases minimum chi-square "
                "towards zero. Prefer method='ml'."
            )
        return tuple(notes)
