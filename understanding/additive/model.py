"""The additive model and its fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from understanding.additive.smoothness import Penalties, smooth
from understanding.additive.smooths import thin_plate
from understanding.arrays import Bools, Floats
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.display import Block, Facts, Note, Plot, Summary, Table
from understanding.display.noted import NotedFrame
from understanding.distributions.families import GlmFamily
from understanding.distributions.tails import Test
from understanding.errors import DataError, FormulaError, OptionError, listing
from understanding.fits import ParametricFit
from understanding.formula import Learned, Predictors
from understanding.formula.coding import shape_of
from understanding.formula.expressions import Call, walk
from understanding.linalg.conditioning import Basis, condition
from understanding.model import FormulaModel
from understanding.regression.describe import coefficient_table, likelihood_facts
from understanding.regression.fit import GlmFit
from understanding.regression.model import Regression
from understanding.solvers.negative_binomial import solve_with_theta
from understanding.solvers.objective import Problem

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
        problem, basis = plain.algebra(design)
        owners = _owners(design)
        penalised = (owners >= 0) & ~basis.aliased
        if not penalised.any():
            chosen = plain.estimate(design)
            assert isinstance(chosen, GlmFit)
            edf = np.where(basis.aliased, 0.0, 1.0)
            return AdditiveFit(self, design, chosen, edf, edf, chosen.infinite)
        infinite = _separated(plain, design, owners < 0)
        floor = basis.gram / basis.n * 1e-9 * infinite.any()
        penalties = Penalties(
            basis.to_design[penalised], np.unique(owners[penalised], return_inverse=True)[1]
        )
        fitted, solution, logs = smooth(problem, basis, penalties, floor)
        if self.stiffness != 1:
            logs = logs + np.log(self.stiffness)
            fitted, solution = solve_with_theta(problem, basis, solution.beta, penalties.matrix(logs) + floor)
        strengths = np.zeros(len(owners))
        strengths[penalised] = np.exp(logs[penalties.owners])
        edf, test_df = _freedom(basis, solution.inverse_root(), strengths)
        glm = _Smoothed.of(plain, design, fitted, basis, solution, edf=float(edf.sum()))
        return AdditiveFit(self, design, glm, edf, test_df, infinite)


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


def _separated(plain: Regression, design: Design, unpenalised: Bools) -> Bools:
    """The coefficients without a finite estimate. Only unpenalised columns can run off to infinity."""
    infinite, family = np.zeros(len(unpenalised), dtype=bool), design.target.family
    if family.discrete and isinstance(family, GlmFamily):
        matrix = design.matrix()[:, unpenalised]
        problem = Problem.of(matrix, design.y, family, family.link(plain.link), design.weights, design.offset)
        basis = condition(problem.blocks, design.formula.intercept)
        if separation := solve_with_theta(problem.on(basis.blocks), basis)[1].separation:
            infinite[unpenalised] = separation.affects(basis.to_design)
    return infinite


def _freedom(basis: Basis, root: Floats, strengths: Floats) -> tuple[Floats, Floats]:
    """Each column's share of the traces of F and of 2F - F^2, where F takes unpenalised estimates to penalised."""
    spread = basis.to_design @ root
    shrunk = (spread @ spread.T) * strengths
    return ~basis.aliased - np.diag(shrunk), ~basis.aliased - np.einsum("ij,ji->i", shrunk, shrunk)


@dataclass(frozen=True, eq=False, repr=False)
class _Smoothed(GlmFit):
    """A GLM's statistics, counting effective parameters."""

    edf: float = 0.0

    @property
    def rank(self) -> float:
        return self.edf


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit(ParametricFit):
    """Errors and intervals are those of the posterior that the penalties imply, as mgcv's are."""

    model: Additive
    _glm: GlmFit
    _edf: Floats
    _test_df: Floats
    infinite: Bools

    family = property(lambda self: self._glm.family)
    link = property(lambda self: self._glm.link)
    eta = property(lambda self: self._glm.eta)
    null = property(lambda self: self._glm.null)
    rank = property(lambda self: self._glm.rank)
    df = property(lambda self: self._glm.df)
    df_residual = property(lambda self: self._glm.df_residual)
    reference_df = property(lambda self: self._glm.reference_df)
    deviance = property(lambda self: self._glm.deviance)
    null_deviance = property(lambda self: self._glm.null_deviance)
    dispersion = property(lambda self: self._glm.dispersion)
    sigma = property(lambda self: self._glm.sigma)
    r2 = property(lambda self: self._glm.r2)
    adj_r2 = property(lambda self: self._glm.adj_r2)
    formula_loglik = property(lambda self: self._glm.formula_loglik)
    converged = property(lambda self: self._glm.converged)
    parameters = property(lambda self: self._glm.parameters)
    covariance_root = property(lambda self: self._glm.covariance_root)
    unscaled_root = property(lambda self: self._glm.unscaled_root)
    residuals = property(lambda self: self._glm.residuals)
    intervals = property(lambda self: self._glm.intervals)

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return self._glm.mean_at(predictors, parameters)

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
        table = self._glm.coefficients
        table.loc[self._in_smooths, ["statistic", "p_value"]] = np.nan
        table.loc[self.infinite] = np.nan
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
            if edf < 1e-6 or self.infinite[columns].any() or not np.isfinite(self.covariance_root).all():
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

    @property
    def problems(self) -> tuple[str, ...]:
        if not self.infinite.any():
            return self._glm.problems
        names = listing(np.array(self.design.encoding.names)[self.infinite])
        return (f"Separation: some rows are predicted perfectly, so no finite estimate exists for {names}.",)

    @property
    def notes(self) -> tuple[str, ...]:
        slices, edf = self.design.encoding.slices, self.edf
        widths = {term: slices[term].stop - slices[term].start for term in self.smooths}
        full = [term for term, width in widths.items() if width > 4 and edf[term] > _NEARLY_FULL * width]
        crowded = f"Nearly all the freedom of {listing(full)} is used, so the curve may be too smooth. Try a larger k."
        return tuple(dict.fromkeys((*self._glm.notes, *self.problems, *[crowded] * bool(full))))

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
