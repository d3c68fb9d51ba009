import pickle

import numpy as np
import pandas as pd
import pytest
from support import eight_rows, r_data

import prediction as pred
import understanding as und
from prediction.evaluation import evaluate_together


def test_a_test_set_is_scored_as_in_r():
    fit, test = und.fit("type ~ .", r_data("MASS", "Pima.tr")), r_data("MASS", "Pima.te")
    risk = pred.evaluate(fit, test.assign(extra=np.nan))
    assert risk.estimate == pytest.approx(0.139310593981, rel=1e-8)
    assert risk.score("error") == pytest.approx(66 / 332)
    assert risk.lower < risk.estimate < risk.upper
    assert str(pickle.loads(pickle.dumps(risk))) == str(risk)
    # Training fixed the event, whatever classes the test set happens to hold.
    ill = test[test["type"] == "Yes"]
    assert pred.evaluate(fit, ill).score("error") == pytest.approx(43 / 109)


def test_weights_transforms_and_missing_rows():
    data = eight_rows()
    fit, test = (
        und.fit("log(y) ~ x", data, weights="w"),
        data.assign(y=[0, 3, np.nan, 4, 8, 7, 11, 10], x=[1, 2, 3, np.nan, 5, 6, 7, 8]),
    )
    risk, kept = pred.evaluate(fit, test, metric="mse"), test.dropna()
    assert risk.estimate == pytest.approx(np.average((kept["y"] - fit.predict(kept)) ** 2, weights=kept["w"]))
    assert risk.empirical == pytest.approx(
        np.average((data["y"] - fit.predict(data)) ** 2, weights=data["w"])
    )
    assert list(risk.held_out["row"]) == [0, 1, 4, 5, 6, 7]
    assert "1 missing y and 1 missing x" in risk.notes[0]


def test_fits_share_their_test_rows():
    data = eight_rows()
    fits = {"plain": und.fit("y ~ x", data), "filled": pred.Imputed("y ~ x").fit(data)}
    test = data.assign(x=data["x"].mask(data.index == 2))
    assert [risk.n for risk in evaluate_together(fits, test).values()] == [7, 7]
    assert pred.evaluate(fits["filled"], test).n == 8


def test_rows_outside_the_training_data_are_flagged():
    rng = np.random.default_rng(0)
    a = np.linspace(0, 1, 50)
    train = pd.DataFrame(
        {"a": a, "c": a + rng.normal(0, 0.02, 50), "g": ["u", "v"] * 25, "y": rng.normal(size=50)}
    )
    test = pd.DataFrame(
        {"a": [0.5, 2, 0.5, 0.1], "c": [0.5, 0.9, 0.5, 0.9], "g": list("uuwv"), "y": 0}, index=list("pqrs")
    )
    fit = und.fit("y ~ .", train)
    risk = pred.evaluate(fit, test)
    assert risk.outside["column"].to_dict() == {"q": "a", "r": "g", "s": "(combination)"}
    assert "3 of 4 test rows" in risk.notes[0]
    assert pred.evaluate(fit, train).outside.empty


def test_bad_input_is_named():
    data = eight_rows()
    fit = und.fit("y ~ x", data)
    with pytest.raises(und.OptionError, match="takes a fit"):
        pred.evaluate(fit.model, data)
    with pytest.raises(und.OptionError, match="does not suit"):
        pred.evaluate(fit, data, metric="auc")
    for column in "xy":
        with pytest.raises(und.DataError, match=f"no column '{column}'"):
            pred.evaluate(fit, data.drop(columns=column))
    with pytest.raises(und.DataError, match="no rows"):
        pred.evaluate(fit, data[:0])


@pytest.mark.parametrize(
    ("term", "reasons"), [("C(g)", ["unseen level"]), ("factor(g)", ["unseen level"]), ("C(g > 2)", [])]
)
def test_a_new_number_is_an_unseen_level_only_where_the_numbers_are_levels(term, reasons):
    data = eight_rows().assign(g=[1, 4] * 4)
    risk = pred.evaluate(und.fit(f"y ~ {term}", data), data.assign(g=[1, 4, 3, 1, 4, 1, 4, 1]))
    assert list(risk.outside["reason"]) == reasons
