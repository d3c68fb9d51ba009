from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from support import CASES, cases, eight_rows, r_data

import prediction as pred
import understanding as und
from benchmarks.ranking_accuracy import coverage, useless_auc
from prediction.scoring.ranking import concordance
from prediction.scoring.scored import Scored


@pytest.fixture(scope="module")
def pima():
    return r_data("MASS", "Pima.te")


@pytest.mark.parametrize("case", cases("roc"))
def test_auc_and_delong_match_proc(case):
    data, expect = r_data(*case["data"]), case["expect"]
    curves = [pred.roc(data[case["response"]], data[name], event=case["event"]) for name in case["scores"]]
    for name, curve in zip(case["scores"], curves, strict=True):
        assert (curve.n, curve.n_events) == (expect["n"], expect["n_events"])
        wanted = [expect["auc"][name], expect["variance"][name], *expect["conf_int"][name]]
        assert_allclose([curve.auc, curve.variance, curve.lower, curve.upper], wanted, rtol=1e-10)
    test = curves[0].compare(curves[1])
    wanted = [expect["covariance"], expect["z"], expect["p_value"]]
    assert_allclose([test.covariance, test.statistic, test.p_value], wanted, rtol=1e-10)


def test_mann_whitney_matches_wilcox_test_under_ties(pima):
    curve = pred.roc(pima["type"], pima["bp"])
    assert curve.mann_whitney == 14821.5
    assert curve.p_value == pytest.approx(1.14443192256e-03, rel=1e-9)
    assert curve.gini == pytest.approx(2 * 14821.5 / (109 * 223) - 1)


@pytest.mark.parametrize("seed", range(5))
def test_area_is_the_share_of_concordant_pairs_and_the_area_under_the_curve(seed):
    rng = np.random.default_rng(seed)
    event, score = np.arange(40) % 3 == 0, rng.choice([-np.inf, 0, 1, 2, 3, np.inf], 40)
    pairs = (score[event, None] > score[~event]) + (score[event, None] == score[~event]) / 2
    curve = pred.roc(event, score)
    assert curve.auc == pytest.approx(pairs.mean())
    assert np.trapezoid(curve.curve["sensitivity"], curve.curve["false_positive_rate"]) == pytest.approx(
        pairs.mean()
    )
    assert pred.roc(event, score, event=False).auc == pytest.approx(1 - pairs.mean())


def test_precision_recall_and_lift_by_hand():
    curve = pred.roc([1, 0, 1, 1, 0, 0, 0, 0], [8, 7, 6, 5, 5, 3, 2, 1])
    assert_allclose(curve.precision_recall["precision"][:4], [1, 1 / 2, 2 / 3, 3 / 5])
    assert curve.average_precision.estimate == pytest.approx((1 + 2 / 3 + 3 / 5) / 3)
    # The top half cuts the tie at 5, and takes half of its event.
    assert_allclose(curve.lift(4)["captured"], [1 / 3, 2.5 / 3, 1, 1])
    assert_allclose(curve.lift(4)["lift"], [4 / 3, 5 / 3, 4 / 3, 1])


def test_bounds_cover_the_true_curves():
    assert coverage(150, 40).min() >= 0.85


def test_bundled_resampling_gives_the_binomial_width():
    rng = np.random.default_rng(0)
    event = np.arange(20_000) < 10_000
    # Non-events are all tied at 0, so the sensitivity at a rate of 0 is a plain proportion.
    band = pred.roc(event, np.where(event, rng.normal(size=20_000), 0)).band.iloc[0]
    assert band["upper"] - band["lower"] == pytest.approx(2 * 1.96 * 0.5 / 100, rel=0.2)


def test_series_are_matched_by_label_and_missing_rows_are_counted(pima):
    assert pred.roc(pima["type"], pima["glu"][::-1]).auc == pytest.approx(
        CASES["roc"]["expect"]["auc"]["glu"]
    )
    partial = pred.roc(pima["type"], pima["glu"].mask(pima.index < 2))
    assert "Dropped 2 of 332" in str(partial)
    with pytest.raises(und.DataError, match="same rows"):
        partial.compare(pred.roc(pima["type"], pima["bmi"]))


def test_a_score_equals_itself(pima):
    assert pred.roc(pima["type"], pima["glu"]).compare(pred.roc(pima["type"], 2 * pima["glu"])).p_value == 1


@pytest.mark.parametrize(
    ("observed", "score", "message"),
    [
        ([1, 1, 1], [1, 2, 3], "two classes"),
        ([0.1, 0.5, 0.9], [0, 1, 1], "observed classes come first"),
        ([0, 1], [1, 2, 3], "2 observed classes but 3 scores"),
        ([0, 1], ["a", "b"], "must be numbers"),
        ([0, 1], np.eye(2), "one column"),
        (pd.Series([0, 1]), pd.Series([1, 2], [5, 6]), "different row labels"),
    ],
)
def test_bad_input_is_named(observed, score, message):
    with pytest.raises(und.DataError, match=message):
        pred.roc(observed, score)


class EveryTenth:
    def split(self, x, y=None, groups=None):
        folds = np.arange(len(x)) % 10
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(10)]


def test_an_informative_model_is_pooled_as_in_r():
    case = CASES["cv_binomial"]
    risk = pred.cross_validate(case["formula"], r_data(*case["data"]), EveryTenth())
    assert risk.score("auc") == pytest.approx(case["expect"]["auc"], abs=1e-10)
    assert risk.roc().ranking.area == pytest.approx(case["expect"]["auc"], abs=1e-10)


@pytest.mark.parametrize("model", ["type ~ 1", "type ~ 0 + offset(0 * glu)"])
@pytest.mark.parametrize(
    ("plan", "groups"),
    [
        (pred.LeaveOneOut(), None),
        (EveryTenth(), None),
        (None, None),
        (pred.KFold(5, 2), "age"),
        (pred.RollingOrigin(), None),
        (pred.RollingOrigin(horizon=1, step=1), None),
        (pred.LeaveOneOut(), "npreg"),
        (pred.Bootstrap(5), None),
    ],
)
def test_a_constant_model_scores_a_half(pima, model, plan, groups):
    assert pred.cross_validate(model, pima[:60], plan, groups=groups).score("auc") == pytest.approx(0.5)


@pytest.mark.parametrize("plan", [pred.LeaveOneOut(), None])
@pytest.mark.parametrize("model", ["low ~ smoke", "low ~ ui"])
def test_a_factor_scores_as_its_levels_rank(model, plan):
    # Every fit orders the two levels alike, so the truth is the area of the column itself.
    births = r_data("MASS", "birthwt")
    truth = pred.roc(births["low"], births[model.split()[-1]]).auc
    risk = pred.cross_validate(model, births, plan, metric="auc")
    assert risk.estimate == pytest.approx(truth, abs=0.01)
    assert risk.roc().ranking.area == pytest.approx(truth, abs=0.03)
    assert pred.cross_validate(model, births, plan).score("auc") == pytest.approx(risk.estimate)
    assert any("larger folds" in note for note in risk.notes) == (plan is not None)
    tuned = pred.Tuned(und.Ridge(model), {"penalty": [0.1, 1]}, plan, metric="auc").fit(births)
    assert_allclose(tuned.profile["risk"], truth, atol=0.015)


def test_folds_of_one_class_are_replaced():
    data = pd.DataFrame({"y": np.arange(40) >= 20, "x": np.arange(40) % 20 + 12.5 * (np.arange(40) >= 20)})
    risk = pred.cross_validate("y ~ x", data, KFold(4), metric="auc")
    assert risk.estimate == pytest.approx(pred.roc(data["y"], data["x"]).auc, abs=0.03)


def test_a_predictor_of_whole_groups_is_ranked_between_groups():
    site = np.arange(400) // 40
    data = pd.DataFrame({"site": site, "x": site, "y": np.arange(400) % 40 < 2 + 4 * site})
    risk = pred.cross_validate("y ~ x", data, pred.LeaveOneOut(), groups="site", metric="auc")
    assert risk.estimate == pytest.approx(pred.roc(data["y"], data["x"]).auc, abs=0.05)


def test_pairs_of_one_fit_and_their_influence_by_brute_force():
    rng = np.random.default_rng(0)
    y, folds, units = rng.random(30).round(1), np.arange(30) % 3, np.arange(30) % 12
    score = (y + rng.integers(3, size=30)).round() / 20 + 0.3 * folds

    def area(weights):
        counted = (folds[:, None] == folds) & (units[:, None] != units)
        pairs = np.outer(weights * y, weights * (1 - y)) * counted
        return (pairs * (1 + np.sign(score[:, None] - score)) / 2).sum() / pairs.sum()

    weights = rng.uniform(1, 2, 30)
    found = concordance(Scored(y, score, weights, folds, None, slice(None)), units)
    assert found.value == pytest.approx(area(weights))
    slopes = [(area(weights * (1 + 1e-6 * step)) - area(weights)) / 1e-6 for step in np.eye(30)]
    assert_allclose(found.influence / 30, slopes, atol=1e-6)


def test_drift_on_eight_rows():
    assert pred.cross_validate("b ~ 1", eight_rows(), pred.LeaveOneOut()).score("gini") == pytest.approx(0)
    perfect = pred.cross_validate(
        "b ~ 0 + offset(2 * k2 - 1)", eight_rows().eval("k2 = b"), pred.LeaveOneOut()
    )
    assert perfect.score("auc") == 1


def test_noise_scores_about_a_half_where_pooling_does_not():
    areas = useless_auc(100, 1, True, 40)
    assert areas["pooled"] < 0.42
    assert areas["reported"] == pytest.approx(0.5, abs=0.05)


def test_calibration_matches_glm_and_sandwich(pima):
    probability = und.fit("type ~ .", r_data("MASS", "Pima.tr")).predict(pima)
    result = pred.calibration(pima["type"], probability)
    assert_allclose(
        result.slope, 0.9533818773462 + 1.959963985 * 0.12945973667 * np.array([0, -1, 1]), rtol=1e-6
    )
    assert result.intercept.estimate == pytest.approx(-0.064607973217, rel=1e-6)
    assert result.curve["cases"] @ result.curve["observed"] == pytest.approx(109)
    with pytest.raises(und.DataError, match="between 0 and 1"):
        pred.calibration(pima["type"], pima["glu"])


def test_repeats_do_not_pass_for_more_rows(pima):
    often = pred.cross_validate("type ~ glu", pima, pred.KFold(10, 10)).calibration()
    once = pred.calibration(pima["type"], und.fit("type ~ glu", pima).predict(pima))
    assert often.curve["cases"].sum() == pytest.approx(332)
    assert often.slope.upper - often.slope.lower == pytest.approx(
        once.slope.upper - once.slope.lower, rel=0.15
    )
    assert np.isnan(pred.cross_validate("type ~ 1", pima).calibration().slope.estimate)


def test_a_cross_validated_slope_allows_for_shared_training_rows(pima):
    """With many terms and few rows, each row moves the others' predictions. Their mean is not affected."""
    held = pred.cross_validate("type ~ .", pima[:120], pred.KFold(5, 4)).calibration()
    fixed = replace(held, cases=replace(held.cases, overlap=0.0))
    assert held.slope.estimate == fixed.slope.estimate and held.intercept == fixed.intercept
    assert held.slope.upper - held.slope.lower > 1.15 * (fixed.slope.upper - fixed.slope.lower)


def test_figures_have_their_panels(pima):
    risk = pred.cross_validate("type ~ glu", pima)
    assert [len(result.plot().axes) for result in (risk, risk.roc(), risk.calibration())] == [2, 3, 1]
