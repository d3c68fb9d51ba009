"""A fitted multinomial or ordinal regression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from understanding.arrays import Floats, Ints, require_memory
from understanding.cores import RUN, runs
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.display import Summary
from understanding.distributions.classes import LIKELIHOODS, ClassLikelihood
from understanding.distributions.families import BINOMIAL
from understanding.distributions.links import TINY, Link
from understanding.distributions.tails import LEVEL, Test, critical_value
from understanding.errors import FormulaError, OptionError, listing, require_choice
from understanding.formula import Predictors, Unseen
from understanding.inference import sandwich
from understanding.inference.maximum import LikelihoodFit
from understanding.linalg.conditioning import Basis, condition
from understanding.linalg.constraints import Constraint, Restricted
from understanding.model import Model
from understanding.solvers import newton
from understanding.solvers.objective import Block, Blocks, LocalBlocks, Problem, add, cross_products
from understanding.solvers.separation import Separation, find_separation

MAX_PARAMETERS = 3_000
_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class ClassFit(LikelihoodFit):
    """Errors come from the observed information. `deviance` is -2 log-likelihood, as in R."""

    likelihood: ClassLikelihood

    @classmethod
    def of(cls, model: Model, design: Design, link: Link) -> Self:
        likelihood = LIKELIHOODS[design.target.family.name](link, design.target.classes)
        likelihood.check(design)
        size = len(likelihood.columns(design.encoding.width))
        if not 0 < size <= MAX_PARAMETERS:
            raise FormulaError(
                f"{len(likelihood.classes):,} classes and {design.encoding.width:,} columns make {size:,} parameters; "
                f"a {design.target.family.name} model takes 1 to {MAX_PARAMETERS:,}. Merge classes or change the terms."
            )
        basis = condition(_blocks(design, likelihood, design.matrix().T), design.formula.intercept)
        solution = newton.minimise(
            partial(_expand, likelihood, basis.blocks),
            likelihood.start(design, basis.rank),
            1e-18 * design.unit_weights.mean() * max(1, design.n / 1e3),
            partial(_separation, likelihood, basis.blocks),
        )
        estimates = likelihood.to_parameters(basis.to_design) @ solution.beta
        return cls(
            model, design, link, estimates, solution, basis.to_design, basis.aliased, basis.null, likelihood
        )

    @property
    def names(self) -> pd.Index:
        return self.likelihood.names(self.design.encoding.names)

    @property
    def columns(self) -> Ints:
        return self.likelihood.columns(len(self.aliased))

    @cached_property
    def to_parameters(self) -> Floats:
        return self.likelihood.to_parameters(self.to_design)

    def lift(self, constraint: Constraint) -> Constraint:
        return self.likelihood.lift(constraint)

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return self.likelihood.probabilities(parameters, _unlabelled(predictors)).T

    @property
    def df(self) -> float:
        return self.rank

    @cached_property
    def deviance(self) -> float:
        own = self.fitted[np.arange(self.n), self.design.y.astype(np.intp)]
        return float(-2 * self.design.unit_weights @ np.log(own + TINY))

    @property
    def formula_loglik(self) -> float:
        return -self.deviance / 2

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercepts (if there are any) and the offset."""
        design = self.design
        totals = np.bincount(design.y.astype(np.intp), design.weights)
        if not design.formula.intercept:
            return float(2 * totals.sum() * np.log(len(totals)))
        if design.offset is None:
            return float(-2 * totals @ np.log(totals / totals.sum()))
        expand = partial(_expand, self.likelihood, _blocks(design, self.likelihood, np.ones((1, self.n))))
        return expand(newton.minimise(expand, self.likelihood.start(design, 1), self._tolerance).beta)[0]

    @property
    def r2(self) -> float:
        """The share of the null deviance that the terms explain, which is McFadden's R squared."""
        return 1 - self.deviance / self.null_deviance

    @property
    def overall_test(self) -> Test | None:
        from understanding.inference.anova import all_terms

        df = self.rank - self.likelihood.others * self.design.formula.intercept
        if df <= 0:
            return None
        return all_terms(self) if self.robust else Test(self.null_deviance - self.deviance, df)

    @property
    def _tolerance(self) -> float:
        return 1e-11 * float(self.design.unit_weights.mean())

    def observed_meat(self, kind: str) -> sandwich.Meat:
        design, root = self.design, self.solver_root
        require_memory(
            8.0 * self.n * len(root), "The rows' scores", "Use fewer terms, or no robust errors.", 3
        )
        whole = Block(self.conditioned(), design.y, design.weights, design.offset)
        scores = whole.weigh(self.likelihood.scores(self.solution.beta, whole)).T @ root
        axes, triangle = np.linalg.qr(whole.columns.T)
        covariance, lone = sandwich.meat(kind, scores, axes, self.groups, self.rank)
        directions = self.likelihood.directions(np.linalg.solve(triangle, lone), self.to_design[0, 0])
        vectors, sizes, _ = np.linalg.svd(root.T @ self.solution.hessian @ directions, full_matrices=False)
        return sandwich.Meat(covariance, vectors[:, sizes > 1e-4 * sizes.max(initial=0)])

    def restrict(self, constraint: Constraint) -> Restricted:
        expand = partial(_expand, self.likelihood, _blocks(self.design, self.likelihood, self.conditioned()))
        plain = self.likelihood.start(self.design, self.to_design.shape[1])
        information = expand(plain)[2]
        scale = np.sqrt(np.abs(np.diag(information)))
        values, vectors = np.linalg.eigh(information / scale / scale[:, None])
        root = vectors / np.sqrt(np.abs(values)) / scale[:, None]
        starts = [constraint.nearest(plain, root)]
        if self.design.formula.intercept:
            # Moving the intercepts together keeps an ordinal's thresholds in order, however far one is held.
            first = self.to_design[0, 0]
            together = self.likelihood.directions(np.eye(self.to_design.shape[1], 1) / first, first)
            starts.append(constraint.nearest(plain, np.hstack([root, 1e3 * together])))
        if self.converged and not self.solution.separation:
            starts.append(constraint.nearest(self.solution.beta, self.solver_root))
        deviance, converged = newton.minimise_within(expand, constraint.span(scale), starts, self._tolerance)
        return Restricted(deviance - self.deviance, converged)

    def intervals(
        self,
        new: Data | None = None,
        kind: Literal["mean", "observation"] = "mean",
        *,
        level: float = LEVEL,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """`estimate`, `lower` and `upper`, each with a column for each class, by the delta method on the logit.

        Bounds are NaN where aliasing or separation leaves a probability undetermined.
        """
        require_choice("kind", kind, ("mean", "observation"))
        if kind == "observation":
            raise OptionError(
                "Class probabilities are the whole distribution of a new observation. Use kind='mean'."
            )
        data = self.design.data if new is None else Dataset.of(new)
        predictors, complete = self.encode(data, unseen)
        rows, classes = _unlabelled(predictors), self.target.classes

        def logits(parameters: Floats) -> Floats:
            chances = self.likelihood.probabilities(parameters, rows) + TINY
            return np.log(chances / ((1 - np.eye(len(classes))) @ chances))

        def spread(directions: Floats, step: float = 1e-4) -> Floats:
            moves = (
                logits(self.estimates + step * d) - logits(self.estimates - step * d) for d in directions.T
            )
            return np.sqrt(sum((move**2 for move in moves), np.zeros_like(centre))) / (2 * step)

        centre = logits(self.estimates)
        margin = critical_value(self.reference_df, level) * spread(self.covariance_root)
        margin[:, self._undetermined(rows.columns.T)] = np.nan
        if separation := self.solution.separation:
            margin[(spread(self.to_parameters @ separation.infinite) > 1e-4) | (np.abs(centre) > 600)] = (
                np.nan
            )
        table = np.full((len(data), 3 * len(classes)), np.nan)
        table[complete] = special.expit(np.vstack([centre, centre - margin, centre + margin])).T
        headings = [(bound, name) for bound in ("estimate", "lower", "upper") for name in classes]
        return pd.DataFrame(table, index=data.index, columns=pd.MultiIndex.from_tuples(headings))

    @property
    def problems(self) -> tuple[str, ...]:
        if self.solution.separation:
            return (
                "Separation: the terms rule out a class perfectly in some rows, so no finite estimate exists for "
                f"{listing(np.array(self.labels)[self.infinite])}. Merge or drop the classes, levels or terms "
                "responsible.",
            )
        if not self.converged:
            return ("The fit did not converge, so its numbers are not those of the maximum likelihood.",)
        return ()

    def to_statsmodels(self) -> Any:
        from understanding.regression.export import export_classes

        return export_classes(self)

    def summary(self) -> Summary:
        from understanding.regression.describe import describe_classes

        return describe_classes(self)


def _unlabelled(predictors: Predictors) -> Block:
    return Block(predictors.matrix().T, np.zeros(predictors.n), offset=predictors.offset)


def _blocks(design: Design, likelihood: ClassLikelihood, columns: Floats) -> LocalBlocks:
    whole = Block(columns, design.y, design.weights, design.offset)
    length = min(RUN, max(256, _BLOCK_CELLS // (likelihood.others * len(likelihood.columns(len(columns))))))
    return LocalBlocks([whole.take(rows) for rows in runs(design.n, length)])


def _expand(likelihood: ClassLikelihood, blocks: Blocks, beta: Floats) -> newton.Expansion:
    return blocks.reduce(partial(likelihood.expansion, beta))


@dataclass(frozen=True, eq=False)
class _Derived:
    """Blocks that are made as they are needed, being too large to keep."""

    source: Blocks
    change: Callable[[Block], Block]

    def reduce[Part](
        self, part: Callable[[Block], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        return self.source.reduce(lambda block: part(self.change(block)), combine)

    def map(self, change: Callable[[Block], Block]) -> Blocks:
        return _Derived(self, change)

    def sample(self) -> None:
        return None


def _separation(likelihood: ClassLikelihood, blocks: Blocks, beta: Floats, step: Floats) -> Separation | None:
    contests = _Derived(blocks, likelihood.contests)
    gram, n, total = contests.reduce(
        lambda block: (cross_products(block.columns, block.weights), len(block.y), block.unit_weights.sum())
    )
    size = len(beta)
    basis = Basis(contests, gram, np.eye(size), np.zeros(size, bool), np.empty((size, 0)), n, total)
    return find_separation(Problem(contests, BINOMIAL, likelihood.link), basis, beta, step)
