"""Each family's distribution of a row, given its linear predictor and the family's own parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.families import BINOMIAL, FAMILIES, GAUSSIAN, POISSON, Family, GlmFamily

# Numbers, or columns of draws that broadcast against the rows.
type Scalars = Mapping[str, Any]

# numpy's Poisson generator stops here, and a vague prior can go further.
_LARGEST_RATE = 1e15


class Observed(NamedTuple):
    """`weights` include the `trials`, which are 1 where there are none."""

    y: Floats
    weights: Floats
    trials: Floats

    @classmethod
    def of(cls, design: Design) -> Observed:
        trials = design.response.trials
        if trials is None:
            is_proportion = design.target.outcome == "event" and not design.target.classes
            trials = design.unit_weights if is_proportion else np.ones(design.n)
        return cls(design.y, design.unit_weights, trials)

    def take(self, rows: Any) -> Observed:
        return Observed(*(part[rows] for part in self))


class Law(ABC):
    """`glm` gives the link and the deviance. Weights multiply a precision, or else a row's log-likelihood."""

    glm: ClassVar[GlmFamily]
    parameters: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats: ...

    @abstractmethod
    def draw(self, rows: Observed, eta: Floats, at: Scalars, rng: np.random.Generator) -> Floats: ...

    def spread(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        """The standard deviation of a row, or its scale."""
        return at["sigma"] / np.sqrt(rows.weights)

    def cdf(self, y: Floats, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return self.fitted_glm(at).cdf(y, self.mean(eta), at.get("sigma", 1.0) ** 2 / rows.weights)

    def mean(self, eta: Floats) -> Floats:
        return self.glm.link().inverse(eta)

    def fitted_glm(self, at: Scalars) -> GlmFamily:
        return self.glm

    def family(self, at: Scalars) -> Family:
        return self.fitted_glm(at)

    def working(self, rows: Observed, eta: Floats, at: Scalars) -> tuple[Floats, Floats]:
        """The score and the expected information of each row's eta."""
        glm, precision = self.fitted_glm(at), rows.weights / at.get("sigma", 1.0) ** 2
        return precision * glm.score(glm.link(), rows.y, eta), precision * glm.information(glm.link(), eta)

    def pilot(self, rows: Observed, eta: Floats, spare: float) -> dict[str, float]:
        """Rough values of the `parameters`, with `spare` residual degrees of freedom."""
        return {}


class Normal(Law):
    glm, parameters = GAUSSIAN, ("sigma",)

    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        constant = np.log(rows.weights / (2 * np.pi)) / 2 - np.log(at["sigma"])
        return constant - ((rows.y - eta) / self.spread(rows, eta, at)) ** 2 / 2

    def draw(self, rows: Observed, eta: Floats, at: Scalars, rng: np.random.Generator) -> Floats:
        return eta + self.spread(rows, eta, at) * rng.standard_normal(eta.shape)

    def pilot(self, rows: Observed, eta: Floats, spare: float) -> dict[str, float]:
        return {"sigma": float(np.sqrt(rows.weights @ (rows.y - eta) ** 2 / spare))}


class Student(Law):
    glm, parameters = GAUSSIAN, ("sigma", "nu")

    def family(self, at: Scalars) -> Family:
        return FAMILIES["student_t"]

    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        nu, scale = at["nu"], self.spread(rows, eta, at)
        constant = -special.betaln(0.5, nu / 2) - np.log(nu) / 2
        return constant - np.log(scale) - (nu + 1) / 2 * np.log1p(((rows.y - eta) / scale) ** 2 / nu)

    def draw(self, rows: Observed, eta: Floats, at: Scalars, rng: np.random.Generator) -> Floats:
        return eta + self.spread(rows, eta, at) * rng.standard_t(at["nu"], eta.shape)

    def cdf(self, y: Floats, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return special.stdtr(at["nu"], (y - eta) / self.spread(rows, eta, at))

    def working(self, rows: Observed, eta: Floats, at: Scalars) -> tuple[Floats, Floats]:
        nu, variance, error = at["nu"], self.spread(rows, eta, at) ** 2, rows.y - eta
        return (nu + 1) * error / (nu * variance + error**2), (nu + 1) / (nu + 3) / variance

    def pilot(self, rows: Observed, eta: Floats, spare: float) -> dict[str, float]:
        errors = np.abs(rows.y - eta) * np.sqrt(rows.weights * len(eta) / spare)
        return {"sigma": float(1.4 * np.median(errors) or errors.mean()), "nu": 6.0}


class Binomial(Law):
    glm = BINOMIAL

    def spread(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return np.sqrt(self.glm.link().slope(eta) / rows.trials)

    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        y, size = rows.y, rows.trials
        ways = -special.betaln(size * y + 1, size * (1 - y) + 1) - np.log1p(size)
        return rows.weights * (ways / size + y * eta - np.logaddexp(0, eta))

    def draw(self, rows: Observed, eta: Floats, at: Scalars, rng: np.random.Generator) -> Floats:
        size = np.maximum(np.rint(rows.trials), 1).astype(int)
        return rng.binomial(size, self.mean(eta)) / size


class Poisson(Law):
    glm = POISSON

    def spread(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return np.sqrt(self.mean(eta))

    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return rows.weights * (rows.y * eta - self.mean(eta) - special.gammaln(rows.y + 1))

    def draw(self, rows: Observed, eta: Floats, at: Scalars, rng: np.random.Generator) -> Floats:
        return rng.poisson(np.minimum(self.mean(eta), _LARGEST_RATE)).astype(float)


class NegativeBinomial(Law):
    glm, parameters = POISSON, ("theta",)

    def fitted_glm(self, at: Scalars) -> GlmFamily:
        return replace(FAMILIES["negative_binomial"], theta=at["theta"])  # type: ignore[call-arg, return-value]

    def spread(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return np.sqrt(self.mean(eta)) * np.sqrt(1 + self.mean(eta) / at["theta"])

    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        y, theta = rows.y, at["theta"]
        counts, positions = np.unique(y, return_inverse=True)
        ways = (-special.betaln(theta, counts + 1) - np.log(theta + counts))[..., positions]
        odds = eta - np.log(theta)
        return rows.weights * (ways + y * odds - (y + theta) * np.logaddexp(0, odds))

    def draw(self, rows: Observed, eta: Floats, at: Scalars, rng: np.random.Generator) -> Floats:
        rates = self.mean(eta) * rng.gamma(at["theta"], 1 / at["theta"], eta.shape)
        return rng.poisson(np.minimum(rates, _LARGEST_RATE)).astype(float)

    def cdf(self, y: Floats, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return special.betainc(at["theta"], np.floor(y) + 1, special.expit(np.log(at["theta"]) - eta))

    def pilot(self, rows: Observed, eta: Floats, spare: float) -> dict[str, float]:
        mean = self.mean(eta)
        shares = rows.weights / (1 + mean) ** 2
        surplus = shares @ ((rows.y - mean) ** 2 * len(eta) / spare - mean) / (shares @ mean**2)
        return {"theta": float(1 / np.clip(surplus, 1e-3, 20))}


LAWS: dict[str, Law] = {
    "gaussian": Normal(),
    "student_t": Student(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
}
