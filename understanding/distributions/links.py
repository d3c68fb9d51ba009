"""Links between a mean and the linear predictor, eta."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from understanding.arrays import Floats

type Curve = Callable[[Floats], Floats]

LARGEST_EXPONENT = 690.0


class Tails(NamedTuple):
    """Beyond `low` and `high` the smaller chance is below 1e-190, and soon underflows.

    There `log_chance` gives its logarithm, and `hazard` the size of that one's slope.
    """

    low: float
    high: float
    log_chance: Curve
    hazard: Curve


@dataclass(frozen=True)
class Link:
    """A link function, with its inverse and that inverse's derivatives.

    `derivative` is d mean / d eta, and `relative_curvature` the second derivative over the first. `complement` is
    1 - mean, which keeps the tail where the mean rounds to 1.

    `unitless` says that a change of 1 in eta means the same whatever the response's units. With
    `has_heavy_tails` the mean nears its limits only as fast as 1 / eta.
    """

    name: str
    forward: Curve
    inverse: Curve
    derivative: Curve
    relative_curvature: Curve
    complement: Curve
    unitless: bool = True
    has_heavy_tails: bool = False
    tails: Tails | None = None

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return _named, (self.name,)


def _named(name: str) -> Link:
    return LINKS[name]


def _exp(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, LARGEST_EXPONENT))


def _expit(eta: Floats) -> Floats:
    return 1 / (1 + _exp(-eta))


def _power(name: str, power: float) -> Link:
    def inverse(eta: Floats) -> Floats:
        return eta ** (1 / power)

    def derivative(eta: Floats) -> Floats:
        return eta ** (1 / power - 1) / power

    def relative_curvature(eta: Floats) -> Floats:
        return (1 / power - 1) / eta

    return Link(
        name,
        lambda mean: mean**power,
        inverse,
        derivative,
        relative_curvature,
        lambda eta: 1 - inverse(eta),
        unitless=False,
    )


LINKS = {
    link.name: link
    for link in (
        Link(
            "identity",
            lambda mean: mean,
            lambda eta: eta,
            np.ones_like,
            np.zeros_like,
            lambda eta: 1 - eta,
            unitless=False,
        ),
        Link("log", np.log, _exp, _exp, np.ones_like, lambda eta: -np.expm1(eta)),
        Link(
            "logit",
            lambda mean: np.log(mean / (1 - mean)),
            _expit,
            lambda eta: _expit(eta) * _expit(-eta),
            lambda eta: -np.tanh(eta / 2),
            lambda eta: _expit(-eta),
            tails=Tails(-450, 450, lambda eta: -np.abs(eta), np.ones_like),
        ),
        Link(
            "probit",
            ndtri,
            ndtr,
            lambda eta: np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi),
            np.negative,
            lambda eta: ndtr(-eta),
            tails=Tails(
                -30,
                30,
                lambda eta: log_ndtr(-np.abs(eta)),
                lambda eta: np.sqrt(2 / np.pi) / erfcx(np.abs(eta) / np.sqrt(2)),
            ),
        ),
        Link(
            "cloglog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda eta: -np.expm1(-_exp(eta)),
            lambda eta: np.exp(eta - _exp(eta)),
            lambda eta: -np.expm1(np.minimum(eta, 50)),
            lambda eta: np.exp(-_exp(eta)),
            tails=Tails(
                -450,
                6.1,
                lambda eta: np.where(eta > 0, -_exp(eta), eta),
                lambda eta: _exp(np.maximum(eta, 0)),
            ),
        ),
        Link(
            "cauchit",
            lambda mean: np.tan(np.pi * (mean - 0.5)),
            lambda eta: np.arctan2(1, -eta) / np.pi,
            lambda eta: 1 / (np.pi * (1 + eta**2)),
            lambda eta: -2 * eta / (1 + eta**2),
            lambda eta: np.arctan2(1, eta) / np.pi,
            has_heavy_tails=True,
        ),
        _power("inverse", -1),
        _power("inverse_squared", -2),
        _power("sqrt", 0.5),
    )
}
