"""The search as a model, so that cross-validating it repeats every choice inside each fold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from twocultures.suggestion.forward import search
from twocultures.suggestion.steps import Step
from understanding.account import Account, Statement
from understanding.arrays import Floats
from understanding.cores import serial_algebra
from understanding.data.columns import as_factor, as_numbers
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.display import Facts, Summary
from understanding.distributions.distribution import Distribution
from understanding.distributions.joint import Joint
from understanding.errors import FormulaError, OptionError, require_whole
from understanding.explaining.explainer import Explainer
from understanding.fits import Fit, Predicted
from understanding.formula import Unseen
from understanding.model import Model
from understanding.regression.model import Regression
from understanding.wrapped import WrappedFit
from understanding.wrappers import Wrapper

# Terms are chosen on a sample of this many rows, then fitted on all.
MOST_ROWS = 20_000
MOST_VARIABLES = 200
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class TermSearch(Wrapper):
    """A regression, with the readable terms that its training rows show it to lack.

    It makes at most `max_terms` changes, of which one may be to the response's scale or family if `rescale`
    allows. Without `products` it adds curves only. `level` is about the chance of adding to a true formula.

    >>> TermSearch("y ~ a + b", max_terms=4).fit(data).chosen
    """

    max_terms: int = 8
    _: KW_ONLY
    products: bool = True
    rescale: bool = True
    level: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("max_terms", self.max_terms, 0)
        if not isinstance(self.model, Regression):
            raise OptionError(
                f"Terms are suggested for a formula or a Regression, not for {self.model.label}."
            )
        if not (isinstance(self.level, int | float) and 0 < self.level <= 1):
            raise OptionError(f"level must be above 0 and at most 1, not {self.level!r}.")

    def fit(self, data: Data, *, seed: int = 0) -> SearchFit:
        design = self.model.design(self.usable(data)[0]).rescaled(self.weights)
        require_searchable(design)
        start = self.model.with_defaults(family=design.target.family.name, event=design.target.event)
        assert isinstance(start, Regression)
        if start.groups is not None and design.data.units is None:
            design = design.having(data=design.data.having(units=as_factor(design.data[start.groups]).codes))
        sample = design
        if design.n > MOST_ROWS:
            rows = np.sort(np.random.default_rng(seed).choice(design.n, MOST_ROWS, replace=False))
            sample = start.design(design.data.take(rows, resampled=True))
        with serial_algebra():
            steps = search(
                start,
                sample,
                seed,
                most_steps=self.max_terms,
                level=self.level,
                products=self.products,
                rescale=self.rescale
                and (sample is design or bool(np.sign(design.y.min()) == np.sign(sample.y.min()))),
            )
        return SearchFit.of(self, start, steps, data, seed)


def is_searchable(design: Design) -> bool:
    formula = design.formula
    is_small = len(formula.predictors) <= MOST_VARIABLES and design.encoding.width <= MOST_COLUMNS
    return bool(formula.variables) and is_small and not isinstance(design.target.family, Joint)


def require_searchable(design: Design) -> None:
    formula, family = design.formula, design.target.family
    if isinstance(family, Joint):
        plain = (
            "quasipoisson"
            if family.has_zero_mass
            else {"beta": "quasibinomial", "student_t": "gaussian"}.get(family.name, family.name)
        )
        raise OptionError(
            f"Terms are suggested only for a mean that is fitted alone. Search with family={plain!r} and no further "
            "parts, then fit the formula that it finds."
        )
    if not formula.variables:
        raise FormulaError(
            f"New terms are built from a formula's own variables, and {formula.text()!r} has none. "
            f"Name them, or write '{formula.response.name} ~ .'."
        )
    if not is_searchable(design):
        raise OptionError(
            f"The formula has {len(formula.predictors):,} variables in {design.encoding.width:,} columns; the "
            f"search takes {MOST_VARIABLES} in {MOST_COLUMNS:,}. Select some first, for example with Lasso."
        )


@dataclass(frozen=True, eq=False, repr=False)
class SearchFit(WrappedFit):
    """`chosen` is the fit of the formula that the `steps` lead to."""

    steps: tuple[Step, ...]
    seed: int
    floors: Mapping[str, float]

    forwarded = frozenset()

    @classmethod
    def of(cls, model: Model, start: Model, steps: Sequence[Step], data: Data, seed: int) -> SearchFit:
        chosen = (steps[-1].model if steps else start).fit(data, seed=seed)
        positive = {name for step in steps for name in step.needs_positive}
        floors = {name: float(as_numbers(chosen.design.data[name], name).min()) for name in positive}
        return cls(model, chosen.design, chosen, tuple(steps), seed, floors)

    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        return self.chosen.predict_rows(self._floored(data), unseen)

    def own_distribution(self, data: Dataset, unseen: Unseen) -> Distribution | None:
        return self.chosen.own_distribution(self._floored(data), unseen)

    def held_out_predictions(self) -> Floats:
        return self.chosen.held_out_predictions()

    def test_spread(self) -> str:
        return self.chosen.rejected_spread

    def explained_by(self, data: Dataset) -> tuple[Explainer, Dataset]:
        return self.chosen.explained_by(self._floored(data))

    def _floored(self, data: Dataset) -> Dataset:
        """Where a log or a root that the search chose is undefined, the least training value stands in."""
        floored = {}
        for name, floor in self.floors.items():
            values = as_numbers(data[name], name)
            floored[name] = np.where(values <= 0, floor, values)
        return data.assign(floored)

    @property
    def chosen(self) -> Fit:
        return self.inner

    @property
    def unrankable(self) -> str:
        return "its terms were searched for, which its df ignores"

    @property
    def account(self) -> Account:
        said = Statement("These terms were found by a search of the same rows, so they have no valid tests")
        return replace(super().account, errors="").adding(said)

    def summary(self) -> Summary:
        changes = Facts({"changes": [step.change for step in self.steps] or "none"})
        return Summary(self.model.label, [changes, self.chosen.summary()])
