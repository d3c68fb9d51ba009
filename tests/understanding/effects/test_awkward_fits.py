import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import eight_rows, r_data

import understanding as und

D = eight_rows()


def test_separation_follows_the_numbers_and_leaves_no_false_band():
    fit = und.fit("b ~ g", D.assign(b=[0, 1, 1, 0, 0, 1, 1, 1]))
    curve = fit.effect_curve("g")
    assert curve.lower.isna().tolist() == [False, False, True]
    assert all("Separation" in str(table) for table in (curve, fit.vif(), und.model_weights([fit])))


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_completely_separated_classes_have_a_curve_without_a_band(family):
    fit = und.fit("m ~ x", D.assign(m=pd.Categorical(list("pppqqrrr"), ordered=True)), family=family)
    assert fit.effect_curve("x", [1, 8]).lower.isna().all()


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_influence_is_refused_for_classes(family):
    with pytest.raises(und.OptionError, match="no single residual"):
        und.fit("race ~ lwt", r_data("MASS", "birthwt"), family=family).influence()


def test_an_ordinal_vif_comes_from_the_correlation_of_the_slopes():
    fit = und.fit("race ~ lwt + age", r_data("MASS", "birthwt"), family="ordinal")
    (first, both), (_, second) = fit.covariance.to_numpy()[:2, :2]
    assert_allclose(fit.vif().gvif, 1 / (1 - both**2 / first / second))


@pytest.mark.parametrize("name", ["anova", "checks", "confint", "effects", "intervals", "vif"])
def test_what_a_model_lacks_is_a_clear_error(name):
    with pytest.raises(und.OptionError, match="with Regression"):
        getattr(und.LDA("b ~ x").fit(D), name)()


def test_a_date_has_an_effect_per_day_and_no_elasticity():
    data = D.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(4 * D.x, "D"))
    fit = und.fit("y ~ t", data)
    effects = fit.effects()
    assert_allclose(effects.estimate, 1.261905 / 4, rtol=1e-6)
    assert "elasticity" not in effects and "2020-01-12 to 2020-01-26" in str(effects)
    assert_allclose(fit.effect_curve("t", ["2020-01-01"]).estimate, 0.571429, rtol=1e-6)
    assert fit.effect_curve("t").index[0] == data.t.min()
    lines = und.fit("y ~ t + g", data).plot_effects("t", by="g").axes[0].lines
    assert np.min(lines[0].get_xdata()) == data.t.min()
