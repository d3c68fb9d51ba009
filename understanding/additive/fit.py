"""A fitted additive model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from understanding.account import Account, Reference, Statement
from understanding.additive.smooths import MOST_K
from understanding.additive.terms import has_own_k, is_smooth, penalty_weights
from understanding.arrays import Bools, Floats
from understanding.display import Block, Facts, Note, Plot, Summary, Table, Text
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import Test
from understanding.docstrings import documented
from understanding.errors import OptionError, listing
from understanding.formula import Predictors
from understanding.inference.anova import UntestableError, hotelling
from understanding.inference.describe import coefficient_table, likelihood_facts, notes_below
from understanding.inference.errors import RobustFit
from understanding.inference.estimates import Estimates
from understanding.inference.intervals import WaldIntervals
from understanding.inference.maximum import Maximum
from understanding.linalg.root import Linear, Root, shortened
from understanding.parametric import ParametricFit
from understanding.problems import Problem, kind_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEARLY_FULL = 0.95
_WOOD = Reference(
    "Wood SN",
    2011,
    "Fast stable restricted maximum likelihood and marginal likelihood estimation of "
    "semiparametric generalized linear models",
    "Journal of the Royal Statistical Society B 73, 3-36",
)


def _freedom(maximum: Maximum, strengths: Floats) -> tuple[Floats, Floats]:
    """Each column's share of the traces of F and of 2F - F^2, where F takes unpenalised estimates to penalised."""
    own = np.flatnonzero(strengths)
    spread = maximum.unscaled_root.take(own).toarray()
    shrunk, (once, twice) = (spread @ spread.T) * strengths[own], np.tile(1.0 - maximum.aliased, (2, 1))
    once[own] -= np.diag(shrunk)
    twice[own] -= np.einsum("ij,ji->i", shrunk, shrunk)
    return once, twice


@documented
@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit(RobustFit, WaldIntervals, ParametricFit):
    """A fitted `Additive`. Its errors and intervals are those of the posterior that the penalties imply."""

    strengths: Floats
    infinite: Bools

    @cached_property
    def _degrees(self) -> tuple[Floats, Floats]:
        return _freedom(self.maximum, self.strengths)

    @property
    def _edf(self) -> Floats:
        return self._degrees[0]

    @property
    def prior_rows(self) -> Floats | None:
        return np.diag(np.sqrt(self.strengths))[self.strengths > 0] if self.strengths.any() else None

    @property
    def rank(self) -> float:
        return float(self._edf.sum())

    @cached_property
    def estimates(self) -> Estimates:
        estimates = super().estimates
        return replace(estimates, unknown=estimates.unknown | self.infinite)

    def without_error(self, combinations: Linear) -> Bools:
        return super().without_error(combinations) | (abs(combinations) @ self.infinite > 1e-6)

    def spread_under(self, predictors: Predictors, root: Root) -> Floats:
        spread = super().spread_under(predictors, root)
        if self.infinite.any():
            spread[self.without_error(predictors.compact().linear())] = np.nan
        return spread

    @cached_property
    def smooths(self) -> list[str]:
        terms = self.design.formula.terms
        return [term.name for term in terms if any(is_smooth(variable.node) for variable in term.variables)]

    @property
    def _in_smooths(self) -> Bools:
        inside = np.zeros(len(self._edf), dtype=bool)
        for term in self.smooths:
            inside[self.design.encoding.slices[term]] = True
        return inside

    @property
    def coefficients(self) -> pd.DataFrame:
        """The table of estimates. A smooth's basis columns have no tests of their own: see `anova`."""
        table = super().coefficients
        table.loc[self._in_smooths, ["statistic", "p_value"]] = np.nan
        return table

    @property
    def edf(self) -> pd.Series:
        """Each term's effective degrees of freedom: 1 for a smooth that is a straight line."""
        slices = self.design.encoding.slices
        return pd.Series(
            {term: self._edf[slices.get(term, slice(0))].sum() for term in self.terms}, name="edf"
        )

    def anova(self) -> pd.DataFrame:
        """Wald's test of each term given all others. A smooth's uses its leading directions, after Wood (2013)."""
        matrix, rows = self.design.matrix(), {}
        if (counts := self.design.counts) is not None:
            matrix = matrix * np.sqrt(counts)[:, None]
        for term, edf in self.edf.items():
            columns = self.design.encoding.slices.get(str(term), slice(0))
            if (
                edf < 1e-6
                or self.is_exact
                or self.infinite[columns].any()
                or not np.isfinite(self.covariance_root).all()
            ):
                continue
            triangle = shortened(matrix[:, columns])
            axes, spreads, _ = np.linalg.svd(triangle @ self.covariance_root[columns], full_matrices=False)
            df = min(
                max(int(self._degrees[1][columns].sum() + 0.95), 1), int((spreads > 1e-9 * spreads[0]).sum())
            )
            wald = float((((triangle @ self.parameters[columns]) @ axes[:, :df] / spreads[:df]) ** 2).sum())
            test = Test(wald if np.isinf(self.reference_df) else wald / df, df, self.reference_df)
            if self.sandwich and self.sandwich.degrees:
                directions = np.zeros((df, len(self.parameters)))
                directions[:, columns] = axes[:, :df].T @ triangle
                try:
                    test = hotelling(
                        wald, df, self.sandwich.degrees.of_all(self.unscaled_root.of(directions))
                    )
                except UntestableError:
                    continue
            rows[term] = [edf, test.statistic, df, test.p_value]
        table = pd.DataFrame.from_dict(rows, "index", columns=["edf", "statistic", "df", "p_value"])
        notes = ["The tests of smooth terms are approximate."] * bool(self.smooths)
        if untested := [term for term in self.terms if term not in rows]:
            notes.append(
                f"Left out, for lack of a finite estimate, or of enough groups: {listing(untested)}."
            )
        return NotedFrame.of(table, "Terms, each given all others", (*notes, *self.caveats))

    @cached_property
    def problems(self) -> tuple[str, ...]:
        if not self.infinite.any():
            return super().problems
        names = listing(np.array(self.design.encoding.names)[self.infinite])
        text = f"Separation: some rows are predicted perfectly, so no finite estimate exists for {names}."
        return (
            *[problem for problem in super().problems if kind_of(problem) != "separation"],
            Problem("separation", text),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        variables = {term.name: term.variables for term in self.design.formula.terms}
        # A basis of the default size has already been tried larger.
        fixed = [
            term
            for term in self.crowded
            if any(
                has_own_k(v.node) or self.design.encoding.widths.get(v.name, 0) >= MOST_K - 1
                for v in variables[term]
            )
        ]
        note = f"Nearly all the freedom of {listing(fixed)} is used, so the curve may be too smooth. Try a larger k."
        return (*super().notes, note) if fixed else super().notes

    @property
    def crowded(self) -> list[str]:
        """The smooth terms in which a curve uses nearly all its freedom."""
        found, penalised = [], penalty_weights(self.design) > 0
        for term in self.smooths:
            columns = self.design.encoding.slices.get(term, slice(0))
            curves = (self._edf[columns][own] for own in penalised[:, columns])
            if any(len(curve) > 3 and curve.sum() + 1 > _NEARLY_FULL * (len(curve) + 1) for curve in curves):
                found.append(term)
        return found

    def plot(self, *, seed: int = 0) -> Figure:
        """Draw each variable's curve, with its band. For the diagnostic panels, see `plot_residuals`.

        Parameters
        ----------
        seed : int, default 0
            Not used. Every fit with diagnostics takes it.

        Returns
        -------
        matplotlib.figure.Figure
            The same as `plot_effects`.
        """
        return self.plot_effects()

    @property
    def _surfaces(self) -> list[tuple[str, ...]]:
        smooths = (variable for variable in self.design.formula.variables if is_smooth(variable.node))
        return list(dict.fromkeys(variable.columns for variable in smooths if len(variable.columns) == 2))

    def plot_surface(self, variables: Sequence[str] | None = None) -> Figure:
        """Draw contours of the average prediction over two columns, wherever the training rows lie near.

        Parameters
        ----------
        variables : pair of str, optional
            The two columns. By default each ``te`` or ``ti`` term has a panel.

        Returns
        -------
        matplotlib.figure.Figure
            The contours, with the training rows as points.
        """
        from understanding.additive.figures import surface_panels

        if variables is None and not self._surfaces:
            raise OptionError(
                "The formula has no te(x, z). Name two columns, as in plot_surface(['x', 'z'])."
            )
        return surface_panels(self, self._surfaces if variables is None else [tuple(variables)])

    def plot_residuals(self, *, seed: int = 0) -> Figure:
        """Draw the diagnostic panels of the residuals.

        Parameters
        ----------
        seed for residuals

        Returns
        -------
        matplotlib.figure.Figure
            The panels of a regression's ``plot``.
        """
        return super().plot(seed=seed)

    @property
    def account(self) -> Account:
        account = super().account
        if not self.smooths:
            return account
        account = replace(account, method=f"additive {account.method}", estimation="penalised likelihood")
        said = Statement("The smoothness of each curve was chosen by restricted maximum likelihood", (_WOOD,))
        return account.adding(said, foot={f"Effective df: {term}": self.edf[term] for term in self.smooths})

    def summary(self) -> Summary:
        from understanding.diagnostics import findings

        facts = {"family": f"{self.family.name} ({self.link.name} link)", "rows": self.n}
        facts |= {
            "response": self.target.description,
            "weights": self.weighting,
            "errors": self.robust and self.errors,
        }
        tests = pd.DataFrame(self.anova())
        blocks: list[Block] = [
            *(Text(caveat, lead=True) for caveat in self.design.rows.caveats),
            Facts({name: value for name, value in facts.items() if value is not None}),
            coefficient_table(self.coefficients[~self._in_smooths], self.reference_df),
            *[
                Table(
                    tests[tests.index.isin(self.smooths)],
                    "Smooth terms, with approximate tests",
                    labels={"p_value": "p"},
                )
            ]
            * bool(self.smooths),
            Facts({"deviance": self.deviance, "deviance R²": self.r2, **likelihood_facts(self)}),
            *map(Note, (*notes_below(self), *findings(self))),
            *[Plot(self.plot, "Each variable's curve, with its 95% band.")] * bool(self.terms),
            *(
                [Plot(self.plot_surface, "The average prediction over each surface.")]
                if self._surfaces
                else []
            ),
        ]
        return Summary(self.model.label, blocks)
