"""The additive model and its fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from understanding.additive.smoothness import Penalties, Smoother
from understanding.additive.smooths import thin_plate
from understanding.arrays import Bools, Floats
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.display import Block, Facts, Note, Plot, Summary, Table
from understanding.display.noted import NotedFrame
from understanding.distributions.glm import GlmFamily
from understanding.distributions.tails import Test
from understanding.errors import DataError, FormulaError, OptionError, listing
from understanding.formula import Learned
from understanding.formula.coding import shape_of
from understanding.formula.expressions import Call, walk
from understanding.inference.describe import coefficient_table, likelihood_facts
from understanding.inference.estimates import Estimates
from understanding.inference.intervals import WaldIntervals
from understanding.inference.maximum import Maximum
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.root import as_array
from understanding.model import FormulaModel
from understanding.parametric import ParametricFit
from understanding.problems import Problem, kind_of
from understanding.regression.model import Regression
from understanding.solvers.solver import Solver

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMOOTH = {"s": Learned(thin_plate)}
_NEARLY_FULL = 0.95


@dataclass(frozen=True)
class Additive(FormulaModel):
    """A GLM in which ``s(x)`` is a smooth curve, as in mgcv. ``s(x, k=20)`` allows a more detailed one.

    REML chooses each curve's penalty, and `stiffness` then multiplies them all.

    >>> Additive("y ~ s(x) + g + s(z):g").fit(data)
    """

    stiffness: float = 1.0
    _: KW_ONLY
    link: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.stiffness, Real) or not 0 < self.stiffness < np.inf:
            raise OptionError(f"stiffness must be a number above 0, not {self.stiffness!r}.")

    def grid(self, data: Dataset) -> Mapping[str, Sequence[Any]]:
        return {"stiffness": [100.0, 10.0, 3.0, 1.0, 0.3, 0.1]}

    def fit(self, data: Data, *, seed: int = 0) -> AdditiveFit:
        functions = {**(self.functions or {}), **_SMOOTH}
        plain = Regression(
            self.formula, self.family, self.link, self.weights, self.event, functions=functions
        )
        design = plain.design(data)
        if not isinstance(design.target.family, GlmFamily):
            raise OptionError(
                f"Additive cannot fit the {design.target.family.name} family. Use Regression with ns(x)."
            )
        if design.encoding.width >= design.n:
            raise DataError(
                f"The formula has {design.encoding.width:,} columns for {design.n:,} rows. "
                "Use s(x, k=5), or fewer terms."
            )
        solver = plain.solver(design)
        basis, owners = solver.basis, _owners(design)
        penalised = (owners >= 0) & ~basis.aliased
        if not penalised.any():
            maximum, edf = Maximum.of(basis, solver.solve()), np.where(basis.aliased, 0.0, 1.0)
            return AdditiveFit(self, design, maximum, None, edf, edf, maximum.infinite)
        infinite = _separated(design, owners < 0)
        penalties = Penalties(
            as_array(basis.to_design[penalised]), np.unique(owners[penalised], return_inverse=True)[1]
        )
        smoother = Smoother(design, solver, penalties, basis.gram.toarray() / basis.n * 1e-9 * infinite.any())
        found = smoother.best()
        if self.stiffness != 1:
            found = smoother.at(found.logs + np.log(self.stiffness), found.solution.beta)
        strengths, maximum = np.zeros(len(owners)), Maximum.of(basis, found.solution)
        strengths[penalised] = np.exp(found.logs[penalties.owners])
        return AdditiveFit(self, design, maximum, None, *_freedom(maximum, strengths), infinite)

    @property
    def link_name(self) -> str | None:
        return self.link


def _is_smooth(node: object) -> bool:
    return isinstance(node, Call) and node.function == "s"


def _owners(design: Design) -> Any:
    """For each column, a number that it shares with those under the same penalty, or -1 if it has none."""
    encoding, owners = design.encoding, []
    for variable in design.formula.variables:
        if any(map(_is_smooth, list(walk(variable.node))[1:])):
            raise FormulaError(f"In {variable.name}, s() must be outermost, as in s(log(x)).")
    smooths = {variable.name for variable in design.formula.variables if _is_smooth(variable.node)}
    for number, piece in enumerate(encoding.pieces):
        if len(own := smooths.intersection(piece.variables)) > 1:
            raise FormulaError(f"{piece.term} multiplies two smooth terms. Use ns(x, 4):ns(z, 4), or MARS.")
        shape = shape_of(piece, encoding.widths, encoding.factors)
        codes = np.full(shape, -1)
        if own:
            # Each level of a factor gets its own penalty. A smooth's last column is its line, which has none.
            curves = np.moveaxis(codes, piece.variables.index(own.pop()), -1)
            curves[..., :-1] = number * encoding.width + np.arange(curves[..., 0].size).reshape(
                *curves.shape[:-1], 1
            )
        owners.append(codes.ravel(order="F"))
    return np.concatenate(owners)


def _separated(design: Design, unpenalised: Bools) -> Bools:
    """The coefficients without a finite estimate. Only unpenalised columns can run off to infinity."""
    infinite, family = np.zeros(len(unpenalised), dtype=bool), design.target.family.simplest()
    if family.may_separate:
        solver = Solver.of(
            design.blocks().map(lambda block: block.select(unpenalised)), family, design.formula.intercept
        )
        infinite[unpenalised] = Maximum.of(solver.basis, solver.solve()).infinite
    return infinite


def _freedom(maximum: Maximum, strengths: Floats) -> tuple[Floats, Floats]:
    """Each column's share of the traces of F and of 2F - F^2, where F takes unpenalised estimates to penalised."""
    own = np.flatnonzero(strengths)
    spread = maximum.unscaled_root.take(own).toarray()
    shrunk, (once, twice) = (spread @ spread.T) * strengths[own], np.tile(1.0 - maximum.aliased, (2, 1))
    once[own] -= np.diag(shrunk)
    twice[own] -= np.einsum("ij,ji->i", shrunk, shrunk)
    return once, twice


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit(MaximumFit, WaldIntervals, ParametricFit):
    """Errors and intervals are those of the posterior that the penalties imply, as mgcv's are."""

    _edf: Floats
    _test_df: Floats
    infinite: Bools

    @property
    def rank(self) -> float:
        return float(self._edf.sum())

    @cached_property
    def estimates(self) -> Estimates:
        estimates = super().estimates
        return replace(estimates, unknown=estimates.unknown | self.infinite)

    @cached_property
    def smooths(self) -> list[str]:
        terms = self.design.formula.terms
        return [term.name for term in terms if any(_is_smooth(variable.node) for variable in term.variables)]

    @property
    def _in_smooths(self) -> Bools:
        inside = np.zeros(len(self._edf), dtype=bool)
        for term in self.smooths:
            inside[self.design.encoding.slices[term]] = True
        return inside

    @property
    def coefficients(self) -> pd.DataFrame:
        """A smooth's basis columns have no tests of their own: see `anova`."""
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
        for term, edf in self.edf.items():
            columns = self.design.encoding.slices.get(str(term), slice(0))
            if (
                edf < 1e-6
                or self.is_exact
                or self.infinite[columns].any()
                or not np.isfinite(self.covariance_root).all()
            ):
                continue
            triangle = np.linalg.qr(matrix[:, columns], "r")
            axes, spreads, _ = np.linalg.svd(triangle @ self.covariance_root[columns], full_matrices=False)
            df = min(
                max(int(self._test_df[columns].sum() + 0.95), 1), int((spreads > 1e-9 * spreads[0]).sum())
            )
            wald = float((((triangle @ self.parameters[columns]) @ axes[:, :df] / spreads[:df]) ** 2).sum())
            test = Test(wald if np.isinf(self.reference_df) else wald / df, df, self.reference_df)
            rows[term] = [edf, test.statistic, df, test.p_value]
        table = pd.DataFrame.from_dict(rows, "index", columns=["edf", "statistic", "df", "p_value"])
        notes = ["The tests of smooth terms are approximate."] * bool(self.smooths)
        if untested := [term for term in self.terms if term not in rows]:
            notes.append(f"Left out, for lack of a finite estimate with an error: {listing(untested)}.")
        return NotedFrame.of(table, "Terms, each given all others", (*notes, *self.problems))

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
        slices, edf = self.design.encoding.slices, self.edf
        widths = {term: slices[term].stop - slices[term].start for term in self.smooths}
        full = [term for term, width in widths.items() if width > 4 and edf[term] > _NEARLY_FULL * width]
        crowded = f"Nearly all the freedom of {listing(full)} is used, so the curve may be too smooth. Try a larger k."
        return (*super().notes, crowded) if full else super().notes

    def plot(self, *, seed: int = 0) -> Figure:
        """Each variable's curve, with its band."""
        return self.plot_effects()

    def plot_residuals(self, *, seed: int = 0) -> Figure:
        return super().plot(seed=seed)

    def summary(self) -> Summary:
        from understanding.diagnostics import findings

        facts = {"family": f"{self.family.name} ({self.link.name} link)", "rows": self.n}
        tests = pd.DataFrame(self.anova())
        blocks: list[Block] = [
            Facts({**facts, "response": self.target.description}),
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
            *map(Note, (*self.notes, *findings(self))),
            *[Plot(self.plot, "Each variable's curve, with its 95% band.")] * bool(self.terms),
        ]
        return Summary(self.model.label, blocks)
