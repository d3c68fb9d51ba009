"""The effects of a survival fit, against averages of its predictions and their jackknife."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from support import r_data

import understanding as und

LUNG = (
    r_data("survival", "cancer").dropna(subset=["inst", "ph.ecog"]).assign(lot=lambda rows: rows.index % 40)
)
LEFT = "Surv(time, status, horizon=500)"


def averages(fit):
    return np.array([fit.predict(LUNG.assign(sex=sex)).mean() for sex in (1, 2)])


@pytest.mark.parametrize(("family", "more"), [("cox", ""), ("weibull", "+ strata(ph.ecog > 0)")])
def test_effects_are_on_the_restricted_mean_with_the_jackknife_s_errors(family, more):
    model = und.Survival(f"{LEFT} ~ sex + age {more}", family=family, groups="lot")
    fit = model.fit(LUNG)
    without = np.array([averages(model.fit(LUNG[LUNG.lot != lot])) for lot in range(40)])
    effect, curve = fit.effects().loc["sex"], fit.effect_curve("sex")
    assert_allclose(curve["estimate"], averages(fit))
    assert_allclose(effect["estimate"], np.diff(averages(fit)))
    assert_allclose(effect[fit.ratio_name.replace(" ", "_")], fit.ratios.loc["sex", "estimate"])
    assert_allclose(effect["std_error"], np.diff(without).std() * 39**0.5, rtol=0.05)
    margins = logit(curve["upper"] / 500) - logit(curve["estimate"] / 500)
    assert_allclose(margins / 2.03, logit(without / 500).std(axis=0) * 39**0.5, rtol=0.07)


def test_a_cox_and_a_weibull_fit_agree_where_the_weibull_suits():
    cox, weibull = (und.fit(f"{LEFT} ~ sex + age", LUNG, family=family) for family in ("cox", "weibull"))
    assert_allclose(*(fit.effects()["std_error"] for fit in (cox, weibull)), rtol=0.05)
    widths = [np.ptp(fit.effect_curve("sex").to_numpy(), axis=1) for fit in (cox, weibull)]
    assert_allclose(*widths, rtol=0.06)


@pytest.mark.parametrize("options", [{}, {"groups": "inst"}])
@pytest.mark.parametrize("terms", ["I(age + 1e6)", "I(age / 5 + 1990)", "age + I(2 * age)"])
def test_errors_do_not_depend_on_how_a_column_is_written(terms, options):
    plain, other = (und.fit(f"{LEFT} ~ sex + {each}", LUNG, **options) for each in ("age", terms))
    assert_allclose(*(fit.survival_intervals(LUNG[:3], [100, 400]) for fit in (plain, other)), rtol=1e-6)
    assert_allclose(*(fit.effect_curve("sex") for fit in (plain, other)), rtol=1e-4)


def test_a_column_of_the_strata_has_no_effect_but_divides_the_others():
    fit = und.fit(f"{LEFT} ~ age:C(sex) + strata(sex)", LUNG.astype({"sex": pd.CategoricalDtype()}))
    assert_allclose(fit.effects("age", by="sex")["hazard_ratio"], fit.ratios["estimate"])
    with pytest.raises(und.OptionError, match="sex makes the strata"):
        fit.effects()
