"""A model is an immutable specification that holds no data. All learning happens inside `fit`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from understanding.arrays import Bools, Floats, Ints
from understanding.data.dataset import Data, Dataset
from understanding.data.rows import Rows, keep_usable
from understanding.design import Batch, Design, read_weights, require_column_name
from understanding.design.batch import unusable_rows
from understanding.design.census import learn_design
from understanding.design.lifetimes import empty_spells, has_starts, with_counts
from understanding.design.response import Response, empty_trials, learn_response
from understanding.design.screen import PartitionedData, is_partitioned
from understanding.design.subjects import with_subjects
from understanding.design.weights import KINDS, as_cases, kind_of_weights
from understanding.distributions.distribution import HeldOutPart
from understanding.distributions.families import find_family
from understanding.distributions.likelihood import Likelihood
from understanding.docstrings import documented
from understanding.errors import FormulaError, OptionError, require_choice
from understanding.fits import Fit
from understanding.forecasting.folds import FoldForecasts
from understanding.formula import Encoding, Formula, Functions, parse
from understanding.formula.parsing import SPECIAL_TERMS
from understanding.formula.screening import refuse_identifiers
from understanding.formula.spelling import calls
from understanding.habits import MODEL_HABITS, model_habit
from understanding.linalg.blocks import Block


class Shortcut(NamedTuple):
    """Held-out predictions that equal refitting: repeats by rows (by classes). NaN declines a row's fold.

    `problems` are those that every fold's fit shares with the full one. `parts` are the held-out rows'
    distributions, from `Model.distribution_shortcut`; a fold that has none is refitted. `later` gives them
    afterwards, from the same data and folds, without fitting again.
    """

    method: str
    predicted: Floats
    problems: tuple[str, ...] = ()
    parts: Sequence[HeldOutPart] | None = None
    later: Callable[[Dataset, Ints], Sequence[HeldOutPart]] | None = None


class BatchShortcut(NamedTuple):
    """`Shortcut` for rows that are never all at hand. `solved` marks the folds, in order, that need no refit.

    `predict` takes a block that carries its folds, and gives repeats by rows. `forecasts` may cost a pass.
    """

    method: str
    solved: Bools
    predict: Callable[[Block], Floats]
    forecasts: Callable[[], FoldForecasts] = dict


class Path(NamedTuple):
    """Held-out predictions that equal refitting, for many `values` of one setting at about the cost of one.

    `predicted` takes a slice of the values and gives values by repeats by rows (by classes); NaN declines a
    value. `squared_errors` is values by folds, in order: each fold's weighted sum, if it comes cheaper than the
    predictions. `fit` fits all the rows at one value, if work can be shared.
    """

    values: Sequence[Any]
    predicted: Callable[[slice], Floats]
    squared_errors: Floats | None = None
    fit: Callable[[Any], Fit] | None = None


@documented
class Model(ABC):
    """The base class of all models. A model is an immutable specification, and holds no data.

    To write your own, make a frozen dataclass from `FormulaModel`, or from `Wrapper` if it holds another model, and
    give it a `fit` method.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    # The setting along which `path` runs.
    path_setting: ClassVar[str | None] = None
    # Whether it fits a frequency table as it stands. Any other model is given the table's cases.
    takes_counts: ClassVar[bool] = False
    # Whether sampling weights keep their scale, because its errors do not depend on it.
    keeps_weights: ClassVar[bool] = False
    # Whether its formula is a sum of terms, to which others can be added.
    has_terms: ClassVar[bool] = True
    # The kinds of `Formula.special_terms` that it fits. Any other is refused, and never left out.
    special_terms: ClassVar[frozenset[str]] = frozenset()
    # Whether it fits a response ``Surv(...)``.
    takes_survival: ClassVar[bool] = False
    # Whether it has its own way with a number's missing values, and so takes ``keep_missing(x)``.
    takes_missing: ClassVar[bool] = False
    # What to do in place of each option of a plain regression that it lacks.
    in_place_of: ClassVar[Mapping[str, str]] = {}

    if TYPE_CHECKING:

        @property
        def formula(self) -> str: ...
        @property
        def family(self) -> str | None: ...
        @property
        def event(self) -> Hashable | None: ...
        @property
        def weights(self) -> str | None: ...
        @property
        def weights_are(self) -> str | None: ...
        @property
        def functions(self) -> Functions | None: ...

    else:

        def __getattr__(self, name: str) -> Any:
            if name in MODEL_HABITS:
                raise model_habit(self.label, name)
            # This repeats the error of a property, or raises Python's own.
            return object.__getattribute__(self, name)

    @abstractmethod
    def fit(self, data: Data, *, seed: int = 0) -> Fit:
        """Fit the model to a table. The model itself does not change.

        Parameters
        ----------
        data
        seed

        Returns
        -------
        Fit
            What the model learnt. It prints a summary, and predicts new rows.
        """

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise FormulaError(f"A formula is text such as 'y ~ x', not {type(self.formula).__name__}.")
        if self.family is not None:
            find_family(self.family)
        require_column_name("weights", self.weights)
        require_column_name("groups", self.grouping)
        require_choice("weights_are", self.weights_are, (*KINDS, None))

    @property
    def label(self) -> str:
        """A short name for tables and messages."""
        return f"{type(self).__name__}({self.formula})"

    @property
    def grouping(self) -> str | None:
        """The column of groups, for a model that takes one."""
        return None

    @property
    def link_name(self) -> str | None:
        """The link, for a model that takes one. None is the family's default."""
        return None

    @property
    def needs_all_rows(self) -> str:
        """What keeps this model from a Dask DataFrame; empty if it is fitted from sums over `Design.blocks`."""
        return type(self).__name__

    def with_defaults(self, **options: Any) -> Self:
        """This model with those `options` filled in that it takes and has left open."""
        open_settings = {field.name for field in fields(self) if getattr(self, field.name) is None}
        filled = {
            name: value for name, value in options.items() if name in open_settings and value is not None
        }
        return replace(self, **filled) if filled else self

    def with_formula(self, formula: str) -> Self:
        if not self.has_terms:
            raise OptionError(f"{self.label} has no terms that could be added or left out.")
        return replace(self, formula=formula)

    def refit(self, fit: Fit, formula: str) -> Fit:
        """Some of the terms of this model's `fit`, estimated in the same way on the same rows."""
        model = self.with_formula(formula).with_defaults(weights_are=fit.target.weights_are)
        return model.fit(fit.design.data.having(rejected_variance=None))

    def parse(self, data: Dataset) -> Formula:
        formula = parse(self.formula, data, (self.weights, self.grouping))
        if formula.is_survival and not self.takes_survival:
            raise FormulaError(
                f"{type(self).__name__} cannot fit the censored response {formula.response.name}. Use Survival, "
                "Ridge, Lasso, ElasticNet, Stepwise or Boosting."
            )
        if not self.takes_missing and calls(self.formula, "keep_missing"):
            raise FormulaError(
                f"{type(self).__name__} cannot take keep_missing(). Write fill(x, 0) + is_missing(x)."
            )
        for kind, text in formula.special_terms:
            if kind not in self.special_terms:
                raise FormulaError(
                    f"{type(self).__name__} cannot fit {text}, which is a term for und.{SPECIAL_TERMS[kind]}."
                )
            if kind == "strata" and not formula.is_survival:
                raise FormulaError(
                    f"{text} gives each group a baseline hazard, so it needs Surv(time, event) ~."
                )
        return formula

    def unusable(self, data: Dataset, *, predictors: bool = True) -> dict[str, Bools]:
        """The rows that this model cannot train on, by reason. It reads every column that the model needs."""
        formula = self.parse(data)
        if not data.resampled:
            refuse_identifiers(formula, data)
        reasons = unusable_rows(data, formula.response.required, self.weights, self.grouping)
        if formula.trials:
            reasons["with no trials"] = empty_trials(formula, data, self.functions)
        if formula.is_survival:
            reasons["with no time at risk"] = empty_spells(formula, data, self.functions)
        incomplete = unusable_rows(data, formula.required)
        data.missing((*formula.response.columns, *formula.predictors))  # reads those that may be missing too
        return reasons | incomplete if predictors else reasons

    def likelihood(self, family: Likelihood) -> Likelihood:
        """What it makes of the response's family."""
        return family

    def response(self, data: Dataset) -> Response:
        """The response on rows that are all usable."""
        weights = read_weights(data, self.weights)
        response = learn_response(
            self.parse(data),
            data,
            self.family,
            self.event,
            weights,
            self.functions,
            self.link_name,
            self.likelihood,
        )
        kind = kind_of_weights(self.weights, self.weights_are, data, response)
        if kind is None:
            return response
        target = replace(response.target, weights_are=kind)
        if kind == "counts" and weights is not None and target.outcome == "survival":
            target = replace(
                target, family=with_counts(target.formula, target.family, response.y, weights, data)
            )
        return replace(response, target=target)

    def usable(self, data: Data) -> tuple[Dataset, Rows]:
        """The rows that it trains on, and an account of them."""
        data = Dataset.of(data)
        data, rows = keep_usable(data, self.unusable(data))
        if has_starts(self.parse(data)) and not data.resampled:
            data = with_subjects(data, self.response(data))
        if self.takes_counts or self.weights is None or self.response(data).target.weights_are != "counts":
            return data, rows
        return as_cases(data, rows, self.weights)

    def design(self, data: Data | PartitionedData) -> Design:
        """Drop the unusable rows, then learn the response's coding, the levels and the transforms."""
        if is_partitioned(data):
            design = learn_design(self, data)
        else:
            data, rows = self.usable(data)
            response, weights = self.response(data), read_weights(data, self.weights)
            counts = weights if response.target.weights_are == "counts" else None
            predictors = Encoding.learn(self.parse(data), data, self.functions, counts=counts)
            design = Design.of(Batch(data, predictors, response, response.weighted(weights)), rows)
        return design if self.keeps_weights else design.rescaled(self.weights)

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        """What refitting would predict for each fold of usable rows, if algebra gives it faster.

        `folds` is repeats by rows: the fold that holds each row out, or -1. Each fold trains on all other rows.
        """
        return None

    def distribution_shortcut(self, data: Dataset, folds: Ints, for_intervals: bool) -> Shortcut | None:
        """`shortcut` with the `parts` of each fold's `distribution`, or of that behind its intervals."""
        return None

    def stated_shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        """For distributions that may never be read: `shortcut`, with them if they cost little more."""
        return self.distribution_shortcut(data, folds, False) or self.shortcut(data, folds)

    def batch_shortcut(self, design: Design, folds: Ints) -> BatchShortcut | None:
        """`shortcut` for partitioned rows, whose `folds` are by bucket."""
        return None

    def path(self, data: Dataset, folds: Ints, values: Sequence[Any] | None = None) -> Path | None:
        """`shortcut` for many values of `path_setting` at once: by default, those in `grid`."""
        return None

    def grid(self, data: Dataset) -> Mapping[str, Sequence[Any]]:
        """The settings worth tuning on these usable rows. Values run from the simplest model to the most complex."""
        return {}


@documented
@dataclass(frozen=True)
class FormulaModel(Model):
    """The base class of a model of one formula, with the settings that all such models take.

    Parameters
    ----------
    formula
    family
    event
    weights
    weights_are
    functions
    """

    formula: str
    _: KW_ONLY
    family: str | None = None
    event: Hashable | None = None
    weights: str | None = None
    weights_are: str | None = None
    functions: Functions | None = None


def model_of(fit: Fit) -> Model:
    """The model that made a fit. Fits lie below models, and know only its `Specification`."""
    assert isinstance(fit.model, Model)
    return fit.model
