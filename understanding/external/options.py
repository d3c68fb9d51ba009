"""The user's options, sorted into those of the class and those of its `fit`. statsmodels ignores unknown ones."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import pandas as pd

from understanding.errors import OptionError, nearest
from understanding.external.estimators import Estimator, arguments_of

_OURS = "The rows and their coding come from the formula."
_BY_ROW = "It has a value for each row, which folds could not follow."
_REFUSED = {
    **dict.fromkeys(("endog", "exog", "missing", "hasconst", "check_rank", "validate_exog"), _OURS),
    **dict.fromkeys(("offset", "exposure"), "Write offset(log(exposure)) in the formula."),
    **dict.fromkeys(
        ("var_weights", "freq_weights"), "Name a column with weights=, and its kind with weights_are=."
    ),
    **dict.fromkeys(("sigma", "exog_precision", "dep_data", "exog_re", "exog_vc"), _BY_ROW),
    **dict.fromkeys(("dates", "freq"), "Name the column of times with time=."),
    **dict.fromkeys(("trend", "trend_offset"), "Write the trend in the formula, as a column of times."),
    **dict.fromkeys(
        ("callback", "full_output", "return_params", "low_memory"), "It would change the result's form."
    ),
    **dict.fromkeys(
        ("simple_differencing", "time_varying_regression", "mle_regression", "concentrate_scale"),
        "The coefficients and the variance must be among the estimated parameters.",
    ),
    "exog_infl": "For predictors of the zeros, use Regression(zero_inflation=...).",
}
# A known estimator sees scaled columns.
_IN_OTHER_UNITS = {"start_params", "start_scale", "constraint"}
_OF_ANY_OPTIMISER = {"cov_type", "cov_kwds", "use_t", "tol", "gtol", "xtol", "ftol"}
# The options that are objects: their module, and the parent of the classes that text can name.
_OBJECTS = {
    "M": ("robust.norms", "RobustNorm"),
    "cov_struct": ("genmod.cov_struct", "CovStruct"),
    "scale_est": ("robust.scale", "HuberScale"),
}
# Whether a correlation takes the visits as one step apart. Left open, statsmodels warns.
_GRIDS = {"Autoregressive": True, "Stationary": False}


class Options(NamedTuple):
    of_class: dict[str, Any]
    of_fit: dict[str, Any]


def sort_options(model_class: type, estimator: Estimator, given: Mapping[str, Any]) -> Options:
    """Each is a copy, since statsmodels writes into its families and correlation structures."""
    of_class, of_fit = arguments_of(model_class, "__init__", inherited=True), arguments_of(model_class, "fit")
    if estimator.maximises or estimator.mean == "object":
        of_fit |= _OF_ANY_OPTIMISER
    found, name = Options({}, {}), model_class.__name__
    for option, value in given.items():
        if option in _REFUSED or isinstance(value, pd.Series | pd.DataFrame):
            raise OptionError(f"Statsmodels takes no {option}=. {_REFUSED.get(option, _BY_ROW)}")
        if option in _IN_OTHER_UNITS and estimator.mean != "object":
            raise OptionError(f"Statsmodels takes no {option}=, since {name} is fitted to scaled columns.")
        if option not in of_class | of_fit:
            choices = sorted((of_class | of_fit) - set(_REFUSED))
            raise OptionError(f"{name} takes no option {option!r}. {nearest(option, choices)}")
        (found.of_class if option in of_class else found.of_fit)[option] = _built(option, value)
    asked = str(found.of_fit.get("cov_type")).upper()
    if asked in ("HC1", "HC2", "HC3") and estimator.maximises:
        raise OptionError(
            f"For {asked}, {name} would give HC0. Ask for that, or use Regression(covariance=...)."
        )
    return found


def _built(option: str, value: Any) -> Any:
    if option not in _OBJECTS or not isinstance(value, str) or value == "mad":
        return tuple(value) if isinstance(value, list) and option.endswith("order") else copy.deepcopy(value)
    module = vars(import_module(f"statsmodels.{_OBJECTS[option][0]}"))
    parent = module[_OBJECTS[option][1]]
    classes = {
        name: kind for name, kind in module.items() if isinstance(kind, type) and issubclass(kind, parent)
    }
    if value not in classes:
        raise OptionError(f"Unknown {option} {value!r:.60}. {nearest(value, classes)}")
    try:
        return classes[value](**({"grid": _GRIDS[value]} if value in _GRIDS else {}))
    except TypeError:
        raise OptionError(
            f"{value} needs arguments, so {option}= must be given as an object, from Python."
        ) from None


def read_family(family: Any) -> tuple[str, str, bool]:
    """Our family and link for one of statsmodels' objects, and whether those say all that it does."""
    from statsmodels.genmod import families

    from understanding.regression.export import THEIR_FAMILIES, THEIR_LINKS

    links = {vars(families.links)[theirs]: ours for ours, theirs in THEIR_LINKS.items()}
    if not isinstance(family, families.Family) or type(family.link) not in links:
        raise OptionError(
            f"family= takes a name, or one of statsmodels' families with a standard link: {family!r:.60}"
        )
    names = {vars(families)[theirs]: ours for ours, theirs in reversed(THEIR_FAMILIES.items())}
    # Tweedie's and the negative binomial's responses are, like this family's, 0 or more.
    return names.get(type(family), "quasipoisson"), links[type(family.link)], type(family) in names


def is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return is_plain([*value, *value.values()])
    return value is None or type(value) in (str, int, float, bool)
