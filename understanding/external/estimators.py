"""What is known of statsmodels' estimators. Text, as from a study file or a saved model, can name only these."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal

from understanding.errors import OptionError, nearest

_CLOSE = {"method": "bfgs", "maxiter": 2000, "gtol": 1e-7, "disp": 0}
_SIMPLEX = {"method": "nm", "maxiter": 2000}


@dataclass(frozen=True)
class Estimator:
    """The defaults describe a class of which nothing is known.

    Attributes
    ----------
    family, link : str, optional
        Ours, for the response; None leaves them to the model. `takes_family` passes them on.
    mean : {"link", "predict", "series", "object"}
        Whether a prediction is the inverse link of the linear predictor; a function of the parameters that the class
        computes; a forecast; or known only to the fitted object.
    weights : dict
        The argument that takes each kind of weights.
    offset : {"argument", "response", None}
        How an offset reaches it.
    likelihood : bool
        Whether its log-likelihood is the full one of the response, constants included.
    follows_family : bool
        Whether it estimates the mean of our family, so that the checks of a regression apply.
    maximises : bool
        Whether its estimates make its own `score` vanish.
    clusters : bool
        Whether it can give clustered errors.
    rescales : bool
        Whether its tolerances assume a response of about unit size.
    fitting, simplex : dict
        Options that make it run to convergence, unless the user gives others; and those for Nelder and Mead's search.
    """

    module: str = ""
    title: str = ""
    family: str | None = None
    link: str | None = None
    mean: Literal["link", "predict", "series", "object"] = "object"
    takes_family: bool = False
    weights: Mapping[str, str] = field(default_factory=dict)
    offset: Literal["argument", "response"] | None = None
    intercept: bool = True
    likelihood: bool = False
    follows_family: bool = False
    maximises: bool = False
    clusters: bool = False
    rescales: bool = False
    fitting: Mapping[str, Any] = field(default_factory=dict)
    simplex: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_own_counts(self) -> bool:
        """Whether its response is a count, with a distribution that is not Poisson's."""
        return self.family == "poisson" and not self.follows_family


_LOCATION = Estimator(family="gaussian", link="identity", mean="link", offset="response")
_SQUARES = replace(_LOCATION, likelihood=True, follows_family=True, clusters=True)
_OF_FAMILY = Estimator(mean="link", takes_family=True, offset="argument", follows_family=True)
_DISCRETE = Estimator(
    "discrete.discrete_model",
    mean="link",
    offset="argument",
    likelihood=True,
    maximises=True,
    clusters=True,
    fitting=_CLOSE,
    simplex=_SIMPLEX,
)
_CONCAVE = replace(_DISCRETE, follows_family=True, fitting={"method": "newton", "maxiter": 100, "disp": 0})
_COUNTS = replace(_DISCRETE, family="poisson", link="log")
_TRUNCATED = replace(_COUNTS, module="discrete.truncated_model", mean="predict")
_INFLATED = replace(_COUNTS, module="discrete.count_model", mean="predict")
_SERIES = replace(
    _LOCATION,
    title="regression with ARIMA errors",
    mean="series",
    likelihood=True,
    maximises=True,
    rescales=True,
)
_SERIES_FITTING = {"maxiter": 1000, "pgtol": 1e-7, "factr": 1e3}

ESTIMATORS = {
    "OLS": replace(_SQUARES, module="regression.linear_model", title="linear regression"),
    "WLS": replace(
        _SQUARES,
        module="regression.linear_model",
        title="weighted linear regression",
        weights={"precision": "weights", "sampling": "weights"},
    ),
    "RLM": replace(
        _LOCATION,
        module="robust.robust_linear_model",
        title="robust regression (M-estimation)",
        rescales=True,
        fitting={"maxiter": 1000, "conv": "coefs"},
    ),
    "QuantReg": replace(
        _LOCATION,
        module="regression.quantile_regression",
        title="quantile regression",
        rescales=True,
        fitting={"max_iter": 10_000},
    ),
    "GLM": replace(
        _OF_FAMILY,
        module="genmod.generalized_linear_model",
        title="a generalised linear model",
        weights=dict.fromkeys(("precision", "sampling", "trials"), "var_weights")
        | {"counts": "freq_weights"},
        likelihood=True,
        maximises=True,
        clusters=True,
        fitting={"maxiter": 500, "tol": 1e-11},
    ),
    "GEE": replace(
        _OF_FAMILY,
        module="genmod.generalized_estimating_equations",
        title="generalised estimating equations",
        weights={"sampling": "weights"},
        fitting={"maxiter": 500, "ctol": 1e-8},
    ),
    "Logit": replace(_CONCAVE, title="logistic regression", family="binomial", link="logit"),
    "Probit": replace(_CONCAVE, title="probit regression", family="binomial", link="probit"),
    "Poisson": replace(_CONCAVE, title="Poisson regression", family="poisson", link="log"),
    "NegativeBinomial": replace(_COUNTS, title="negative binomial regression"),
    "NegativeBinomialP": replace(_COUNTS, title="negative binomial regression"),
    "GeneralizedPoisson": replace(_COUNTS, title="generalised Poisson regression"),
    "TruncatedLFPoisson": replace(_TRUNCATED, title="truncated Poisson regression"),
    "TruncatedLFNegativeBinomialP": replace(_TRUNCATED, title="truncated negative binomial regression"),
    "HurdleCountModel": replace(_TRUNCATED, title="hurdle regression", offset=None, clusters=False),
    "ZeroInflatedPoisson": replace(_INFLATED, title="zero-inflated Poisson regression"),
    "ZeroInflatedNegativeBinomialP": replace(_INFLATED, title="zero-inflated negative binomial regression"),
    "ZeroInflatedGeneralizedPoisson": replace(
        _INFLATED, title="zero-inflated generalised Poisson regression"
    ),
    "MNLogit": replace(
        _CONCAVE,
        title="multinomial logistic regression",
        family="multinomial",
        mean="predict",
        offset=None,
        follows_family=False,
    ),
    "OrderedModel": replace(
        _DISCRETE,
        module="miscmodels.ordinal_model",
        title="ordinal regression",
        family="ordinal",
        mean="predict",
        intercept=False,
    ),
    "BetaModel": Estimator(
        "othermod.betareg",
        "beta regression",
        "quasibinomial",
        "logit",
        "link",
        maximises=True,
        fitting=_CLOSE,
    ),
    "ARIMA": replace(
        _SERIES,
        module="tsa.arima.model",
        fitting={"method_kwargs": _SERIES_FITTING},
        simplex={"method_kwargs": _SIMPLEX},
    ),
    "SARIMAX": replace(
        _SERIES, module="tsa.statespace.sarimax", fitting={**_SERIES_FITTING, "disp": 0}, simplex=_SIMPLEX
    ),
}


def class_named(name: str) -> type:
    found: type = vars(import_module(f"statsmodels.{ESTIMATORS[name].module}"))[name]
    return found


def name_or_class(given: object) -> str | type:
    """A known class is held as its name, so that a model of it is plain data."""
    if isinstance(given, str):
        if given not in ESTIMATORS:
            raise OptionError(
                f"Unknown estimator {given!r:.60}. {nearest(given, ESTIMATORS)} Any other must be passed as a class, "
                "from Python."
            )
        return given
    if not (isinstance(given, type) and hasattr(given, "fit") and hasattr(given, "predict")):
        raise OptionError(
            f"Statsmodels takes a model's class, such as statsmodels.api.RLM, or its name; not {given!r:.60}."
        )
    if hasattr(given, "get_params"):
        raise OptionError(
            f"{given.__name__} is scikit-learn's kind. Write Learner(formula, {given.__name__}())."
        )
    is_known = given.__name__ in ESTIMATORS and given is class_named(given.__name__)
    return given.__name__ if is_known else given


def arguments_of(model_class: type, method: str, inherited: bool = False) -> set[str]:
    """The names that a method lists; with `inherited`, also those that it passes on."""
    names: set[str] = set()
    for owner in (owner for owner in model_class.__mro__[:-1] if method in vars(owner)):
        listed = list(inspect.signature(vars(owner)[method]).parameters.values())[1:]
        names |= {each.name for each in listed if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
        if not (inherited and any(each.kind == each.VAR_KEYWORD for each in listed)):
            break
    return names
