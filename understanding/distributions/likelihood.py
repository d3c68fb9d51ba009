"""What every family is: a likelihood in some linear predictors and shape parameters, and its distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints
from understanding.distributions.links import LINKS, Link
from understanding.errors import OptionError, listing

# What a prediction is: a mean, the probability of an event, a probability for each class, or a restricted mean time.
type Outcome = Literal["number", "event", "classes", "survival"]
# The free shape parameters, then the linear predictors. The rows lie along the last axis, of which a shape has one.
type Inputs = Sequence[Floats]
# The entries (a, b), with a <= b, of a symmetric matrix over the inputs, for each row. Those left out are zero.
type Pairs = Iterable[tuple[int, int, Floats]]


class Derivatives(NamedTuple):
    """Each row's deviance, and the score and information of its log-likelihood, at unit weight and dispersion."""

    deviance: Floats
    score: Sequence[Floats]
    information: Pairs


class Observed(NamedTuple):
    """Responses with their `weights`, which include the `trials`. Those are 1 where there are none.

    The weights of rows that are `counted` say how many such rows there are, and never how precise one is.
    """

    y: Floats
    weights: Floats
    trials: Floats
    counted: bool = False

    def take(self, rows: Any) -> Observed:
        return Observed(self.y[rows], self.weights[rows], self.trials[rows], self.counted)


@dataclass(frozen=True)
class Likelihood(ABC):
    """A family of distributions with its link. Solvers never ask which one they have.

    Parameters
    ----------
    name : str
        What ``family=`` calls it.
    links : tuple of str
        The links that it takes, the default first.
    discrete : bool
        Whether it has a probability mass, not a density.
    quasi : bool
        Whether it states only a mean and a variance, and so has no likelihood for AIC.
    estimates_dispersion : bool
        Whether a dispersion, which plays no part in the coefficients, is estimated after them.
    support : str
        The values that it can produce, as an error message names them.
    concave : tuple of str
        The links under which the log-likelihood has a single maximum. Others are tried from several starts.
    parts : tuple of str
        The names of its linear predictors, the mean's first, if each has a design of its own.
    unit : float, optional
        A typical error in the mean's linear predictor, if that has the response's units while other inputs have none.
    """

    name: str
    links: tuple[str, ...]
    _: KW_ONLY
    discrete: bool = False
    quasi: bool = False
    estimates_dispersion: bool = False
    support: str = "numbers"
    concave: tuple[str, ...] = ()
    link_name: str | None = None
    classes: tuple[Hashable, ...] = ()
    parts: tuple[str, ...] = ()
    unit: float | None = None

    outcome: ClassVar[Outcome] = "number"
    # Fields that are estimated with the coefficients while they are None, and then held: see `holding`.
    shapes: ClassVar[tuple[str, ...]] = ()
    # Whether a weight multiplies its row's precision. Otherwise, as in R, the likelihood counts it as so many rows.
    weighs_precision: ClassVar[bool] = False
    # Whether only a sampler or a `Joint` likelihood can fit it, because its deviance is not its likelihood.
    needs_joint: ClassVar[bool] = False
    # What to do about a response outside the support.
    way_out: ClassVar[str] = "Correct those rows, or change the family."

    @property
    def title(self) -> str:
        """Its name, with whatever the model adds to the family."""
        return self.name

    @property
    def link(self) -> Link:
        return LINKS[self.link_name or self.links[0]]

    def using(self, link: str | None) -> Self:
        """The family with this link, or with its default."""
        if link is not None and link not in self.links:
            raise OptionError(
                f"The {self.name} family takes the links {listing(map(repr, self.links))}, not {link!r}."
            )
        return self if link == self.link_name else replace(self, link_name=link)

    def outside(self, y: Floats) -> Bools:
        """The values that the family cannot produce."""
        return np.zeros(len(y), dtype=bool)

    @property
    def has_zero_mass(self) -> bool:
        """Whether it has a density, and beside that a chance of exactly zero."""
        return False

    def require_suits(self, intercept: bool, offset: bool, width: int) -> None:  # noqa: B027
        """Refuse a formula that has no meaning here."""

    # The likelihood.

    @property
    def predictors(self) -> int:
        """How many linear predictors share the design, which is one if it is split into `parts`."""
        return 1

    @property
    def free_shapes(self) -> int:
        """How many parameters the solver estimates beside the coefficients."""
        return 0

    @property
    def is_least_squares(self) -> bool:
        """Whether the information is the same everywhere, so that one Newton step is exact."""
        return False

    @property
    def has_rival_peaks(self) -> bool:
        """Whether the peak that is found depends so on the starts that a smaller model must be fitted as itself."""
        return self.link.name not in self.concave

    @property
    def forgives_outliers(self) -> bool:
        """Whether a far row's pull fades, so that a few rows more or less can raise another peak."""
        return self.link.has_heavy_tails

    @property
    def has_pole(self) -> bool:
        """Whether a mean can pass through infinity. Each choice of the rows beyond that may have its own peak."""
        with np.errstate(divide="ignore"):
            return not (self.is_bounded or np.isfinite(self.link.inverse(np.zeros(1))).all())

    @property
    def has_one_information(self) -> bool:
        """Whether standard errors come from the same information as Newton's steps do."""
        return True

    @property
    def bounds(self) -> tuple[float, float]:
        """The values between which the linear predictor must stay for its mean to be possible."""
        return -np.inf, np.inf

    @property
    def is_bounded(self) -> bool:
        return self.bounds != (-np.inf, np.inf)

    @abstractmethod
    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        """The information is the observed one, or if `expected`, that behind the standard errors."""

    def deviance(self, y: Floats, inputs: Inputs) -> Floats:
        """`derivatives` without them. Like `score`, it takes a batch of inputs."""
        return self.derivatives(y, inputs).deviance

    def score(self, y: Floats, inputs: Inputs) -> Sequence[Floats]:
        return self.derivatives(y, inputs).score

    def information_roots(self, y: Floats, inputs: Inputs) -> Floats:
        """Vectors by inputs by rows, whose outer products add up to each row's expected information."""
        information = np.zeros((len(y), len(inputs), len(inputs)))
        for a, b, values in self.derivatives(y, inputs, expected=True).information:
            information[:, a, b] = information[:, b, a] = np.nan_to_num(values, posinf=0, neginf=0)
        values, vectors = np.linalg.eigh(information)
        return (vectors * np.sqrt(np.maximum(values, 0))[:, None]).T

    @abstractmethod
    def mean(self, inputs: Inputs) -> Floats:
        """Each row's mean; or its class probabilities, along a further axis."""

    def totals(self, y: Floats, weights: Floats) -> Floats:
        """Sums over the rows, from which `null_inputs` follow."""
        return np.array([weights @ y, weights.sum()])

    def null_inputs(self, totals: Floats) -> Floats:
        """The inputs that fit best if they are the same in every row."""
        return self.link.forward(totals[:1] / totals[1])

    def start(self, y: Floats, weights: Floats) -> Floats | None:
        """A linear predictor close to each row's own response, if that makes a better start than the null model."""
        return None

    # Shapes that are estimated and then held, as a negative binomial's theta is.

    def holding(self, values: Floats) -> Self:
        """The family with its `shapes` fixed at these values of their inputs."""
        return self

    def released(self) -> Self:
        """The family with its `shapes` to be estimated again."""
        unset: dict[str, Any] = dict.fromkeys(self.shapes)
        return replace(self, **unset) if unset else self

    @property
    def held(self) -> Floats:
        """The inputs that `holding` was given. They are infinite at the `simplest`."""
        return np.empty(0)

    def simplest(self) -> Self:
        """The limit of the `shapes` from which their estimation starts, and at which it may end."""
        return self

    def shape_sums(self, y: Floats, mean: Floats, thorough: bool) -> Floats:
        """Values for each row, stacked on a first axis, whose weighted sums at the simplest fit give `shape_start`."""
        raise NotImplementedError

    def shape_start(self, sums: Floats) -> Floats:
        """Rough inputs for the `shapes`; infinite if the likelihood is highest at the simplest."""
        raise NotImplementedError

    # Separation. A row's margin, such as its log odds against one other class, is infinite if it is separated.

    @property
    def may_separate(self) -> bool:
        return False

    def margins(self, y: Floats, inputs: Inputs) -> Floats:
        """Margins by rows: how far the inputs favour the observed answer. Linear, with no constant."""
        raise NotImplementedError

    def misses(self, y: Floats, inputs: Inputs) -> Floats:
        """Margins by rows: the fitted chance of the other answer; infinite where certainty is impossible."""
        raise NotImplementedError

    def margin_information(self, y: Floats, weights: Floats) -> Pairs:
        """The second derivatives of half the weighted sum of the squared margins."""
        raise NotImplementedError

    # How parameters are reported. The solver's are the free shapes, then the coefficients of each predictor.

    def names(self, columns: Sequence[str]) -> pd.Index:
        return pd.Index(columns)

    def columns(self, width: int) -> Ints:
        """The design column of each reported parameter."""
        return np.arange(width)

    def reported(self, rows: Floats) -> Floats:
        """The solver's parameters, along the first axis and in the design's units, as they are reported."""
        return rows

    def unreported(self, parameters: Floats) -> Floats:
        """The inverse of `reported`."""
        return parameters

    @property
    def facts(self) -> dict[str, object]:
        """What a printed fit says of its classes."""
        return {}

    # The distribution. `dispersion` is the row's own: see `dispersions`.

    def dispersions(self, rows: Observed, dispersion: Any) -> Floats:
        """Each row's own dispersion: one over its trials for a count, and otherwise the fit's over its weight."""
        return 1 / rows.trials if self.discrete else dispersion / rows.weights

    @abstractmethod
    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        """P(Y <= y)."""

    def spread(self, mean: Floats, dispersion: Any) -> Floats:
        """The standard deviation, or another scale."""
        return np.ones_like(mean)

    def exact_quantile(self, share: Floats, mean: Floats, dispersion: Any) -> Floats | None:
        """The quantile, if it has a closed form."""
        return None

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats | None:
        """A value for each mean, if there is a quicker way than inverting `cdf`."""
        return None
