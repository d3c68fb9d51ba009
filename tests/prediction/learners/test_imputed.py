import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import eight_rows, r_data

import prediction as pred
import understanding as und


def gappy():
    return eight_rows().assign(x=[1, 2, None, 4, 5, 6, 7, 8], g=["a", "b", "a", "b", "a", None, "c", "c"])


def test_an_indicator_gives_the_complete_rows_slope():
    """With one gap, the indicator fits that row exactly; R's lm on the other seven gives the rest."""
    fit = pred.Imputed("y ~ x").fit(gappy())
    assert fit.n == 8 and fit.terms == ["x", "x_missing"]
    assert_allclose(fit.coefficients.estimate[:2], [0.347826, 1.289855], atol=1e-6)
    assert fit.predict()[2] == pytest.approx(5)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(gappy()), fit.predict())


def test_it_equals_filling_by_hand():
    fit = pred.Imputed("y ~ log(x) + g", indicators=False).fit(gappy())
    by_hand = und.fit("y ~ log(x) + g", gappy().fillna({"x": 5, "g": "a"}))
    assert_allclose(fit.predict(gappy()), by_hand.predict())
    assert fit.aic == pytest.approx(by_hand.aic)
    assert fit.filled.value.to_dict() == {"x": 5, "g": "a"} and "no standard errors" in fit.notes[0]


def test_each_fold_fills_from_its_own_training_rows():
    data = gappy()
    risk = pred.cross_validate(pred.Imputed("y ~ x", indicators=False), data, pred.LeaveOneOut())
    for row, predicted in zip(risk.held_out.row, risk.held_out.predicted, strict=True):
        x = data.x.fillna(data.x.drop(row).quantile(0.5, interpolation="lower"))
        assert predicted == pytest.approx(np.polyval(np.polyfit(x.drop(row), data.y.drop(row), 1), x[row]))


def test_new_rows_may_lack_what_training_never_did():
    fit = pred.Imputed("y ~ x + g + C(b)").fit(eight_rows())
    empty = pd.DataFrame({"x": [None], "g": [np.nan], "b": [np.nan]})
    assert_allclose(fit.predict(empty), fit.inner.predict(pd.DataFrame({"x": [4], "g": ["a"], "b": [0]})))


def test_only_the_response_drops_a_row_and_shared_gaps_share_an_indicator():
    data = gappy().assign(y=lambda d: d.y.mask(d.index == 0), z=lambda d: d.x**2, x_missing=range(8))
    fit = pred.Imputed("y ~ x + z").fit(data)
    assert fit.n == 7 and fit.terms == ["x", "z", "x_missing_"]


def test_indicators_reach_every_model_of_a_committee():
    fit = pred.Imputed(pred.Committee({"a": "y ~ x", "b": pred.Tree("y ~ g")})).fit(gappy())
    assert [member.terms for member in fit.inner.fits.values()] == [["x", "x_missing"], ["g", "g_missing"]]
    assert np.isfinite(pred.Committee([pred.Imputed("y ~ x"), "y ~ k"]).fit(gappy()).predict()).all()


def test_credit_loses_no_row_and_rare_gaps_get_no_indicator():
    credit = r_data("modeldata", "credit_data")
    fit = pred.Imputed("Status ~ .").fit(credit)
    assert fit.n == len(credit) and not fit.problems
    assert [term for term in fit.terms if "missing" in term] == [
        "Income_missing",
        "Assets_missing",
        "Debt_missing",
    ]


def test_an_empty_column_is_named():
    with pytest.raises(und.TwoCulturesError, match="'x' is missing in every row"):
        pred.Imputed("y ~ x").fit(eight_rows().assign(x=np.nan))
