"""Columns that duplicate or determine one another."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import understanding as und

RNG = np.random.default_rng(0)
DAY, TURN = RNG.integers(7, size=300), np.arange(300) % 6
DAYS = pd.DataFrame({"day": np.array(list("MtWTFsS"))[DAY], "number": DAY + 1.0, "x": RNG.normal(size=300)})
DAYS["shift"] = np.array(list("abcabca"))[DAY]
DAYS["y"] = DAYS["x"] + 0.3 * DAY + RNG.normal(size=300)


def _hidden(data, first, second):
    """Rows lack the one, the other, or both."""
    return data.assign(**{first: data[first].mask(TURN < 2), second: data[second].mask(TURN % 3 == 0)})


@pytest.mark.parametrize("method", [None, "matching"])
@pytest.mark.parametrize(("source", "name"), [("day", "number"), ("day", "shift"), ("number", "shift")])
def test_no_pair_is_imputed_that_cannot_occur(source, name, method):
    model = und.MultiplyImputed(f"y ~ x + {source} + {name}", 2, method=method, iterations=1)
    fit = model.fit(_hidden(DAYS, source, name))
    assert fit.imputed.loc[name, "method"] == f"as a function of {source}"
    assert set(fit.completed()[[source, name]].itertuples(False)) == set(
        DAYS[[source, name]].itertuples(False)
    )
    assert list(fit.completed()[name][TURN > 0]) == list(DAYS[name][TURN > 0])


def test_a_complete_twin_fills_the_gaps():
    fit = und.MultiplyImputed("y ~ x + day", auxiliary=["number"]).fit(
        DAYS.assign(day=DAYS["day"].mask(TURN < 2))
    )
    assert fit.imputations == 1 and fit.imputed.loc["day", "method"] == "from number"
    assert_allclose(fit.parameters, und.fit("y ~ x + day", DAYS).parameters)


def test_a_complete_band_confines_its_number():
    data = DAYS.assign(is_high=DAYS["x"] > 0.5, x=DAYS["x"].mask(TURN < 2))
    completed = und.MultiplyImputed("y ~ x * number + is_high", 2, iterations=1).fit(data).completed()
    assert list(completed["x"] > 0.5) == list(data["is_high"])


def test_a_column_in_other_units_follows():
    cigarettes = np.maximum(np.rint(8 * DAYS["x"]), 0)
    data = DAYS.assign(cigarettes=cigarettes, packs=(cigarettes / 20).astype("float32"))
    model = und.MultiplyImputed("y ~ cigarettes", 2, auxiliary=["packs"], iterations=1)
    completed = model.fit(_hidden(data, "cigarettes", "packs")).completed()
    assert_allclose(completed["cigarettes"], 20 * completed["packs"], atol=1e-5)
    assert_allclose(completed["cigarettes"][TURN > 0], cigarettes[TURN > 0], atol=1e-5)


def test_a_total_stays_the_sum_of_its_parts():
    data = DAYS.assign(part=np.random.default_rng(1).poisson(2, 300) * 1.0).eval("total = part + number")
    fit = und.MultiplyImputed("y ~ part + number", 2, auxiliary=["total"]).fit(_hidden(data, "part", "total"))
    assert fit.completed().eval("total == part + number").all()


def test_a_factor_of_two_levels_is_no_curve_of_a_number():
    # A day has 1 reading or about 24, so that the kind of station is nearly the reciprocal of their count.
    readings = np.where(DAY < 3, 1.0, 24 - np.random.default_rng(1).poisson(0.8, 300))
    data = DAYS.assign(
        kind=np.where(DAY < 3, "daily", "hourly"), readings=np.where(TURN < 2, np.nan, readings)
    )
    fit = und.MultiplyImputed("y ~ readings + kind", 2).fit(data)
    assert fit.completed()["readings"][(TURN < 2) & (DAY >= 3)].nunique() > 2


@pytest.mark.parametrize("sexes", ["fmmfmf", "fffmmm"], ids=["pairs", "bands"])
def test_a_few_subjects_with_many_visits_do_not_make_sex_a_function_of_age(sexes):
    subject = np.arange(80) // 10
    data = DAYS[:80].assign(
        subject=subject,
        age=np.array([23, 31, 38, 44, 52, 67, np.nan, np.nan])[subject],
        sex=np.array([*sexes, None, None])[subject],
    )
    fit = und.MultiplyImputed(und.Regression("y ~ age + sex", groups="subject"), 2, iterations=1).fit(data)
    assert set(fit.imputed["method"]) == {"matching, by group"}


def test_five_subjects_do_not_make_a_product():
    age, dose = np.array([23.0, 31, 38, 44, 52, 60]), np.array([5.0, 2, 7, 3, 4, 6])
    subject, score = np.arange(60) // 10, np.r_[(age * dose)[:5] + np.sin(range(5)), np.nan]
    data = DAYS[:60].assign(subject=subject, age=age[subject], dose=dose[subject], score=score[subject])
    model = und.Regression("y ~ age + dose + score", groups="subject")
    assert und.MultiplyImputed(model, 2).fit(data).imputed.loc["score", "method"] == "matching, by group"
