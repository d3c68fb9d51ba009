from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import r_data

import prediction as pred
import understanding as und

STATUS = ["good"] * 6 + ["bad"] * 4
RISK = [0.05, 0.1, 0.15, 0.3, 0.4, 0.7, 0.1, 0.35, 0.6, 0.9]
COSTS = {"bad": 4, "good": 1}


@pytest.fixture(scope="module")
def pima():
    return r_data("MASS", "Pima.tr")


def test_table_and_wilson_interval_match_r(pima):
    table = pred.evaluate(und.fit("type ~ .", pima), r_data("MASS", "Pima.te")).confusion()
    assert table.counts.to_numpy().tolist() == [[200, 23], [43, 66]]
    assert_allclose(table.sensitivity, [66 / 109, 0.511664883907, 0.692160910622])
    assert_allclose([table.specificity.estimate, table.accuracy.estimate], [200 / 223, 266 / 332])


@pytest.mark.parametrize(
    "costs",
    [
        COSTS,
        {"false_negative": 4, "false_positive": 1},
        {"bad": {"good": 4}, "good": {"bad": 1}},
        pd.DataFrame([[0, 4], [1, 0]], index=["bad", "good"], columns=["bad", "good"]),
    ],
)
def test_costs_set_the_threshold_however_they_are_written(costs):
    table = pred.confusion(STATUS, RISK, event="bad", costs=costs, granted="good")
    assert table.threshold == pytest.approx(1 / 5)
    assert table.cost.estimate == pytest.approx((3 * 1 + 1 * 4) / 10)
    assert_allclose(
        table.ratios.loc[["granted", "refused"], ["accuracy", "error"]], [[3 / 4, 1 / 4], [1 / 2, 1 / 2]]
    )


def test_the_choice_of_event_does_not_change_the_decisions():
    table = pred.confusion(STATUS, 1 - np.array(RISK), costs=COSTS, granted="good")
    assert (table.counts.at["bad", "granted"], table.counts.at["good", "refused"]) == (1, 3)


def test_refused_cases_get_the_value_that_their_probabilities_expect():
    seen = pd.Series(STATUS).where(np.array(RISK) <= 0.2)
    table = pred.confusion(seen, RISK, 0.2, event="bad", granted="good")
    refused = table.ratios.loc["refused"]
    assert refused["accuracy"] == pytest.approx(np.mean([0.3, 0.4, 0.7, 0.35, 0.6, 0.9]))
    assert refused["basis"] == "expected"
    assert np.isnan(refused["lower"])
    assert table.ratios.at["granted", "accuracy"] == 3 / 4
    assert table.counts.at["(unseen)", "refused"] == 6


def test_a_prior_reweighs_the_classes():
    table = pred.confusion(STATUS, RISK, 0.5, event="bad", costs=COSTS, prior={"bad": 0.1})
    assert table.cost.estimate == pytest.approx(0.1 * 4 * 2 / 4 + 0.9 * 1 / 6)
    assert table.ratios.at["bad", "accuracy"] == pytest.approx(0.05 / (0.05 + 0.15))
    cheapest = pred.confusion(STATUS, RISK, event="bad", costs=COSTS, prior=0.1).threshold
    assert pred.change_prior(cheapest, 0.4, 0.1) == pytest.approx(1 / 5)


def test_change_of_prior_is_bayes_rule():
    assert_allclose(pred.change_prior([0, 0.5, 0.9, 1, np.nan], 0.5, 0.1), [0, 0.1, 0.5, 1, np.nan])
    old, new = {"a": 0.5, "b": 0.25, "c": 0.25}, {"a": 0.1, "b": 0.2}
    assert_allclose(pred.change_prior(pd.DataFrame([old]), old, new), [[0.1, 0.2, 0.7]])


def test_cost_of_several_classes():
    iris = r_data("datasets", "iris")
    fit = pred.Tree("Species ~ `Sepal.Length`").fit(iris)
    costs = {"setosa": 1, "versicolor": 1, "virginica": 10}
    wrong = (fit.predict(iris) * pd.Series(costs)).idxmax(axis=1) != iris["Species"]
    risk = pred.evaluate(fit, iris, metric=pred.expected_cost(costs))
    assert risk.estimate == pytest.approx((wrong * iris["Species"].map(costs).astype(float)).mean())
    assert risk.confusion(costs=costs).counts.to_numpy().trace() == (~wrong).sum()


@pytest.mark.parametrize("prior", [None, 0.1])
def test_the_cheapest_threshold_beats_every_other(pima, prior):
    risk = pred.cross_validate("type ~ glu", pima, pred.KFold(5, 2))
    curve, held = risk.cost_curve({"Yes": 3, "No": 1}, prior=prior), risk.held_out
    ill, share = held["observed"] == 1, prior or 0.34

    def cost(cut):
        return (
            3 * share * (held["predicted"][ill] <= cut).mean()
            + (1 - share) * (held["predicted"][~ill] > cut).mean()
        )

    assert cost(curve.threshold) == pytest.approx(min(map(cost, held["predicted"])))
    assert_allclose(curve.table["cost"], curve.table["threshold"].map(cost))
    assert curve.plot().axes[0].get_xlabel() == "threshold on P(Yes)"


def test_thresholded_decides_and_is_scored_by_its_costs(pima):
    fit = pred.Thresholded("type ~ glu", {"Yes": 3, "No": 1}).fit(pima)
    flagged = und.fit("type ~ glu", pima).predict(pima) > fit.threshold
    assert list(fit.decide(pima)) == list(np.where(flagged, "Yes", "No"))
    cost = np.where(pima["type"] == "Yes", 3 * ~flagged, flagged).mean()
    assert_allclose([pred.evaluate(fit, pima).estimate, fit.confusion(pima).cost.estimate], cost)


def test_the_threshold_search_shows_no_skill_on_noise():
    rng, fair, flattered = np.random.default_rng(0), [], []
    model = und.Ridge("y ~ .", penalty=50)
    for _ in range(8):
        noise = pd.DataFrame(rng.normal(size=(50, 500))).add_prefix("x").assign(y=np.arange(50) % 2)
        fair.append(pred.cross_validate(pred.Thresholded(model, folds=3), noise, pred.KFold(3, 1)).estimate)
        flattered.append(pred.cross_validate(model, noise, pred.KFold(3, 1)).cost_curve().table["cost"].min())
    assert np.mean(fair) > 0.45 > np.mean(flattered)


@dataclass(frozen=True)
class NeverFitted(und.FormulaModel):
    def fit(self, data, *, seed=0):
        pytest.fail("Fitting started.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": [[0, 1], [5, 0]]}, "must name what each cost is for"),
        ({"costs": {"yes": 5, "No": 1}}, "Did you mean 'Yes'"),
        ({"costs": {"Yes": 5}}, "deciding 'Yes' on a 'No' case"),
        ({"costs": {"Yes": np.nan, "No": 1}}, "finite number"),
        ({"costs": {"Yes": "5", "No": 1}}, "finite number"),
        ({"costs": {"Yes": -5, "No": 1}}, "must cost more than the right one"),
        ({"costs": None, "prior": 5}, "between 0 and 1"),
        ({"costs": None, "prior": {"Yes": 0.5, "No": 0.2}}, "add up to 1"),
    ],
)
def test_malformed_costs_are_named_before_any_fitting(pima, options, message):
    model = NeverFitted("type ~ glu")
    with pytest.raises(und.OptionError, match=message):
        pred.cross_validate(model, pima, metric=pred.expected_cost(**options))
    with pytest.raises(und.OptionError, match=message):
        pred.Thresholded(model, **options).fit(pima)


@pytest.mark.parametrize(
    ("formula", "metric"), [("glu ~ bmi", "auc"), ("glu ~ bmi", pred.expected_cost(None))]
)
def test_an_unsuitable_metric_is_named_before_any_fitting(pima, formula, metric):
    with pytest.raises(und.OptionError, match="does not suit"):
        pred.cross_validate(NeverFitted(formula), pima, metric=metric)


def test_granted_cases_may_all_have_repaid():
    table = pred.confusion(["good", None, "good"], [0.1, 0.8, 0.2], event="bad", granted="good")
    assert_allclose(table.ratios["accuracy"], [1, 0.8])
