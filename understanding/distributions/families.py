"""Every family by name. A new one is an entry here."""

from __future__ import annotations

from dataclasses import replace

from understanding.distributions.classes import Multinomial, Ordinal
from understanding.distributions.continuous import Beta, Gamma, Gaussian, InverseGaussian, StudentT
from understanding.distributions.counts import Binomial, NegativeBinomial, Poisson
from understanding.distributions.glm import GlmFamily
from understanding.distributions.lifetimes import LIFETIMES
from understanding.distributions.likelihood import Likelihood
from understanding.distributions.tweedie import Tweedie
from understanding.errors import OptionError, require_choice


def _quasi(family: GlmFamily, support: str) -> GlmFamily:
    return replace(family, name=f"quasi{family.name}", quasi=True, estimates_dispersion=True, support=support)


_LOG_CONCAVE = ("logit", "probit", "cloglog")
_COUNT_LINKS = ("log", "identity", "sqrt")
GAUSSIAN = Gaussian(
    "gaussian", ("identity", "log", "inverse"), "identity", estimates_dispersion=True, concave=("identity",)
)
BINOMIAL = Binomial(
    "binomial",
    (*_LOG_CONCAVE, "cauchit", "log", "identity"),
    "logit",
    discrete=True,
    support="0 or 1",
    concave=(*_LOG_CONCAVE, "log", "identity"),
)
POISSON = Poisson("poisson", _COUNT_LINKS, "log", discrete=True, support="counts", concave=_COUNT_LINKS)
NEGATIVE_BINOMIAL = NegativeBinomial(
    "negative_binomial", _COUNT_LINKS, discrete=True, support="counts", concave=("log",)
)
STUDENT_T = StudentT("student_t", ("identity",), "identity", estimates_dispersion=True)

FAMILIES: dict[str, Likelihood] = {
    family.name: family
    for family in (
        GAUSSIAN,
        BINOMIAL,
        POISSON,
        NEGATIVE_BINOMIAL,
        Gamma(
            "gamma",
            ("log", "inverse", "identity"),
            support="above 0",
            estimates_dispersion=True,
            concave=("log", "inverse"),
        ),
        InverseGaussian(
            "inverse_gaussian",
            ("log", "inverse_squared", "inverse", "identity"),
            support="above 0",
            estimates_dispersion=True,
            concave=("inverse_squared", "inverse"),
        ),
        _quasi(BINOMIAL, "between 0 and 1"),
        _quasi(POISSON, "0 or more"),
        Multinomial("multinomial", ("logit",), discrete=True, concave=("logit",)),
        Ordinal("ordinal", (*_LOG_CONCAVE, "cauchit"), discrete=True, concave=_LOG_CONCAVE),
        STUDENT_T,
        Tweedie("tweedie", ("log",), support="0 or more", estimates_dispersion=True, concave=("log",)),
        Beta(
            "beta",
            (*_LOG_CONCAVE, "cauchit"),
            "logit",
            support="strictly between 0 and 1",
            estimates_dispersion=True,
            concave=_LOG_CONCAVE,
        ),
    )
}

_KNOWN_AS = {"normal": "gaussian", "linear": "gaussian", "logistic": "binomial", "logit": "binomial"}


def find_family(name: str) -> Likelihood:
    if meant := _KNOWN_AS.get(str(name).lower()):
        raise OptionError(f"Unknown family {name!r}. Did you mean {meant!r}?")
    every = {**FAMILIES, **LIFETIMES}
    require_choice("family", name, every)
    return every[name]
