"""A model is an immutable specification that holds no data. All learning happens inside `fit`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from understanding.arrays import Bools, Floats, Ints
from understanding.data.absent import is_partitioned
from understanding.data.dataset import Data, Dataset
from understanding.data.rows import keep_usable
from understanding.design import Design, read_weights, require_column_name
from understanding.design.response import Response, empty_trials, learn_response
from understanding.distributions.families import find_family
from understanding.errors import FormulaError, OptionError
from understanding.formula import Encoding, Formula, Functions, parse
from understanding.formula.screening import refuse_identifiers

if TYPE_CHECKING:
    from understanding.fits import Fit


class Shortcut(NamedTuple):
    """Held-out predictions that equal refitting: repeats by rows (by classes). NaN declines a row's fold.

    `problems` are those that every fold's fit shares with the full one.
    """

    method: str
    predicted: Floats
    problems: tuple[str, ...] = ()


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


class Model(ABC):
    """Subclasses are frozen dataclasses. Most start from `FormulaModel`, or from `Wrapper` if they hold a model."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    # The setting along which `path` runs.
    path_setting: ClassVar[str | None] = None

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
        def functions(self) -> Functions | None: ...

    @abstractmethod
    def fit(self, data: Data, *, seed: int = 0) -> Fit: ...

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise FormulaError(f"A formula is text such as 'y ~ x', not {type(self.formula).__name__}.")
        if self.family is not None:
            find_family(self.family)
        require_column_name("weights", self.weights)
        require_column_name("groups", self.grouping)

    @property
    def label(self) -> str:
        """A short name for tables and messages."""
        return f"{type(self).__name__}({self.formula})"

    @property
    def grouping(self) -> str | None:
        """The column of groups, for a model that takes one."""
        return getattr(self, "groups", None)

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

    def parse(self, data: Dataset) -> Formula:
        return parse(self.formula, data, (self.weights, self.grouping))

    def unusable(self, data: Dataset, *, predictors: bool = True) -> dict[str, Bools]:
        """The rows that this model cannot train on, by reason. It reads every column that the model needs."""
        formula = self.parse(data)
        if not data.resampled:
            refuse_identifiers(formula, data)
        reasons = unusable_rows(data, formula.response.columns, self.weights, self.grouping)
        if formula.trials:
            reasons["with no trials"] = empty_trials(formula, data, self.functions)
        incomplete = unusable_rows(data, formula.predictors)
        return reasons | incomplete if predictors else reasons

    def response(self, data: Dataset) -> Response:
        """The response on rows that are all usable."""
        weights = read_weights(data, self.weights)
        return learn_response(self.parse(data), data, self.family, self.event, weights, self.functions)

    def design(self, data: Data) -> Design:
        """Drop the unusable rows, then learn the response's coding, the levels and the transforms."""
        if is_partitioned(data):
            from understanding.design.census import learn_design

            return learn_design(self, data)
        data = Dataset.of(data)
        data, rows = keep_usable(data, self.unusable(data))
        response = self.response(data)
        predictors = Encoding.learn(self.parse(data), data, self.functions)
        return Design(data, rows, predictors, response, response.weighted(read_weights(data, self.weights)))

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        """What refitting would predict for each fold of usable rows, if algebra gives it faster.

        `folds` is repeats by rows: the fold that holds each row out, or -1. Each fold trains on all other rows.
        """
        return None

    def fold_coefficients(self, design: Design, folds: Ints) -> Shortcut | None:
        """`shortcut` for partitioned rows, whose `folds` are by bucket: it gives folds by design columns."""
        return None

    def path(self, data: Dataset, folds: Ints, values: Sequence[Any] | None = None) -> Path | None:
        """`shortcut` for many values of `path_setting` at once: by default, those in `grid`."""
        return None

    def grid(self, data: Dataset) -> Mapping[str, Sequence[Any]]:
        """The settings worth tuning on these usable rows. Values run from the simplest model to the most complex."""
        return {}


@dataclass(frozen=True)
class FormulaModel(Model):
    """The settings that every model of a formula takes."""

    formula: str
    _: KW_ONLY
    family: str | None = None
    event: Hashable | None = None
    weights: str | None = None
    functions: Functions | None = None


@dataclass(frozen=True)
class Wrapper(Model):
    """A model around another, whose formula and response it shares."""

    model: Model

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", as_model(self.model))

    formula = property(lambda self: self.model.formula)
    family = property(lambda self: self.model.family)
    event = property(lambda self: self.model.event)
    weights = property(lambda self: self.model.weights)
    functions = property(lambda self: self.model.functions)
    grouping = property(lambda self: self.model.grouping)

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({self.model.label})"

    def with_defaults(self, **options: Any) -> Self:
        return replace(self, model=self.model.with_defaults(**options))

    def parse(self, data: Dataset) -> Formula:
        return self.model.parse(data)

    def unusable(self, data: Dataset, *, predictors: bool = True) -> dict[str, Bools]:
        return self.model.unusable(data, predictors=predictors)


def as_model(model: Model | str) -> Model:
    """A formula stands for its regression."""
    from understanding.regression.model import Regression

    if isinstance(model, str):
        return Regression(model)
    if not isinstance(model, Model):
        hint = " For a fit, pass its .model." if hasattr(model, "model") else ""
        hint = " Wrap an estimator as Learner(formula, estimator)." if hasattr(model, "get_params") else hint
        raise OptionError(f"Expected a formula or a model, not {type(model).__name__}.{hint}")
    return model


def unusable_rows(
    data: Dataset, columns: Sequence[str], weights: str | None = None, groups: str | None = None
) -> dict[str, Bools]:
    needed = [*columns, *(name for name in (weights, groups) if name is not None)]
    reasons = {f"missing {name}": mask for name, mask in data.missing(needed).items()}
    if (values := read_weights(data, weights)) is not None:
        reasons[f"with zero weight in {weights}"] = values == 0
    return reasons
