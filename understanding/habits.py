"""Names that users bring from statsmodels and scikit-learn, and what to write here instead."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from understanding.errors import NotOffered, TwoCulturesError


class _Ours(NamedTuple):
    """`code` holds for a fit that has `attribute`, and in it `column`. `what` names it for a fit that has not."""

    code: str
    attribute: str
    what: str
    column: str = ""


def _attribute(name: str, what: str, call: str = "") -> _Ours:
    return _Ours(f"fit.{name}{call}", name, what)


def _column(name: str, what: str) -> _Ours:
    return _Ours(f"fit.coefficients[{name!r}]", "coefficients", what, name)


def _general(code: str) -> _Ours:
    return _Ours(code, "model", "")


_OURS = {
    "params coef coef_ intercept_": _column("estimate", "coefficients"),
    "bse": _column("std_error", "standard errors of coefficients"),
    "tvalues": _column("statistic", "test statistics of coefficients"),
    "pvalues": _column("p_value", "p-values of coefficients"),
    "conf_int": _Ours(
        "fit.coefficients[['lower', 'upper']]", "coefficients", "confidence intervals", "lower"
    ),
    "cov_params vcov": _attribute("covariance", "covariance of coefficients"),
    "rsquared": _attribute("r2", "R-squared"),
    "rsquared_adj": _attribute("adj_r2", "adjusted R-squared"),
    "prsquared pseudo_rsquared": _attribute("r2", "R-squared"),
    "fittedvalues fitted_values": _general(
        "fit.predict(), which with no argument predicts the training rows. Unlike statsmodels, it gives the "
        "units of y even if the formula has log(y)"
    ),
    "resid resid_response": _attribute("residuals", "residuals"),
    "resid_pearson resid_deviance get_influence outlier_test": _Ours(
        "fit.influence(), for standardised residuals, leverages and Cook's distances",
        "influence",
        "measures of influence",
    ),
    "llf": _attribute("loglik", "likelihood"),
    "nobs": _attribute("n", "rows"),
    "df_resid": _attribute("df_residual", "residual degrees of freedom"),
    "df_model": _general("fit.rank, which also counts the intercept"),
    "scale mse_resid": _attribute("dispersion", "dispersion"),
    "ssr": _attribute("deviance", "deviance"),
    "fvalue llr": _attribute("overall_test", "overall test", ".statistic"),
    "f_pvalue llr_pvalue": _attribute("overall_test", "overall test", ".p_value"),
    "t_test f_test wald_test": _attribute("test", "tests of hypotheses", "('x = 0')"),
    "wald_test_terms": _attribute("anova", "tests of terms", "()"),
    "compare_f_test compare_lr_test": _Ours("und.anova(smaller, larger)", "anova", "tests of nested fits"),
    "get_margeff": _attribute("effects", "marginal effects", "()"),
    "get_prediction": _general("fit.intervals(new, 'mean') or fit.intervals(new, 'observation')"),
    "get_robustcov_results": _Ours(
        "covariance='hc3' or groups='column' when fitting", "takes_covariance", "choice of robust errors"
    ),
    "summary2": _general("fit.summary()"),
    "save": _general("twocultures.save(fit, path)"),
    "remove_data": _general("fit.without_rows()"),
    "fit": _general("it as it is, for it is already fitted; or fit.model.fit(data) for other data"),
    "predict_proba": _general("fit.predict(new), which gives probabilities when the response has classes"),
    "score": _general("prediction.evaluate(fit, test), or prediction.cross_validate(fit.model, data)"),
    "feature_importances_": _general("prediction.cross_validate(fit.model, data).importance()"),
    "feature_names_in_": _general("fit.terms"),
    "classes_": _general("fit.target.classes"),
    "get_params": _general("fit.model, whose fields are the settings"),
    "best_params_": _attribute("settings", "tuned settings"),
    "cv_results_": _attribute("profile", "tuned settings"),
    "best_estimator_": _Ours("the fit itself, which has the best settings", "settings", "tuned settings"),
    "alpha_": _attribute("penalty", "penalty"),
}
FIT_HABITS = {theirs: ours for names, ours in _OURS.items() for theirs in names.split()}
# scikit-learn's estimators keep their results, so its users ask the model for them.
MODEL_HABITS = frozenset({"predict", "predict_proba", "summary", "coefficients", "coef_", "params", "score"})


def fit_habit(fit: Any, name: str) -> NotOffered:
    """The error for one of `FIT_HABITS`. It advises only what this fit has."""
    ours = FIT_HABITS[name]
    try:
        found = getattr(fit, ours.attribute)
        is_offered = ours.column in found if ours.column else found is not False
    except (AttributeError, TwoCulturesError):
        is_offered = False
    advice = f"Use {ours.code}." if is_offered else f"{fit.model.label} has no {ours.what}."
    return _error(f"A fit has no attribute {name!r}. {advice}")


def model_habit(label: str, name: str) -> NotOffered:
    """The error for one of `MODEL_HABITS`."""
    return _error(
        f"{label} is a model, which holds no results, so it has no attribute {name!r}. Keep what fitting returns: "
        "fit = model.fit(data), then fit.predict(new)."
    )


def with_guesses(load: Callable[[str], Any], package: str, below: Sequence[str] = ()) -> Callable[[str], Any]:
    """A package's ``__getattr__``, whose error gives the nearest public name of its own or of those `below` it."""

    def loaded(name: str) -> Any:
        try:
            return load(name)
        except AttributeError:
            is_foreign = name.isidentifier() and name[0] != "_" and name not in import_module(package).__all__
            # Python asks here too before it imports a submodule.
            if not is_foreign or find_spec(f"{package}.{name}"):
                raise
        raise _error(f"{package} has no {name!r}. {_guess(name, (*below, package))}")

    return loaded


def _guess(name: str, packages: Sequence[str]) -> str:
    public = {own.casefold(): f"{each}.{own}" for each in packages for own in import_module(each).__all__}
    # Other libraries' names often contain ours, as RandomForestRegressor does.
    within = sorted((own for own in public if len(own) > 3 and own in name.casefold()), key=len, reverse=True)
    close = get_close_matches(name.casefold(), public, cutoff=0.8) or within
    return f"Did you mean {public[close[0]]}?" if close else f"See help({packages[-1]}) for its names."


def _error(message: str) -> NotOffered:
    error = NotOffered(message)
    # Otherwise the traceback appends Python's own guess, such as "Did you mean: 'parameters'?".
    error.name = None
    return error
