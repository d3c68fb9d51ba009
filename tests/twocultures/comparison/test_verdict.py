"""Quick versions of benchmarks/verdict_accuracy.py, and what a comparison says."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks import verdict_accuracy as simulated

PAIR = simulated.PAIR


def linear(n, slopes, seed=0):
    return simulated.linear(np.random.default_rng(seed), n, slopes)


def test_most_of_the_winners_optimism_is_removed():
    assert 0.6 < simulated.winner("50 useless additions, 100 rows", runs=12)["removed"] < 1.5


def test_a_clear_winner_stands_alone_and_is_not_corrected():
    study = tc.compare([f"y ~ x{k}" for k in range(10)], linear(300, [1] + [0.1] * 9))
    assert study.tied == ("y ~ x0",)
    assert study.corrected_risk == pytest.approx(study.risks["y ~ x0"].estimate, rel=1e-3)
    assert "The gap is real" in study.verdict


def test_the_correction_lowers_a_score_where_higher_is_better():
    data = linear(150, [0.0] * 8).assign(y=lambda frame: frame["y"] > 0)
    study = tc.compare([f"y ~ x{k}" for k in range(8)], data, metric="auc")
    assert study.corrected_risk < study.risks[study.best].estimate
    assert study.baseline == 0.5
    assert "No model clearly beats" in study.verdict


def test_the_recommended_model_is_nearly_the_best():
    assert simulated.regret("fading slopes, 100 rows", runs=30)["recommended"] < 0.03


def test_a_simpler_model_must_be_near_as_well_as_tied():
    outcomes = set()
    for seed in range(20):
        study = tc.compare(PAIR, linear(100, [1, 0.25], seed))
        near = study.table.loc["small", "risk"] <= 1.02 * study.table["risk"].min()
        assert (study.recommended == "small") == (near and "small" in study.tied)
        outcomes.add((study.best, "small" in study.tied, study.recommended))
    assert {("large", True, "large"), ("large", True, "small")} <= outcomes


def test_two_spellings_of_one_model_are_tied():
    study = tc.compare(["y ~ poly(x0, 2)", "y ~ x0 + I(x0**2)"], linear(100, [1]))
    assert len(study.tied) == 2
    assert not study.table[["delta", "delta_lower", "delta_upper"]].to_numpy().any()
    assert study.causes == ()


@pytest.mark.parametrize("plan", [None, pred.LeaveOneOut(), pred.Bootstrap(5), pred.RollingOrigin()])
def test_the_baseline_is_the_risk_of_the_mean(plan):
    data = linear(60, [1]).assign(w=np.arange(1, 61))
    study = tc.compare(["y ~ 1", "y ~ x0"], data, plan, weights="w")
    risks = study.table["risk"]
    assert study.baseline == pytest.approx(risks["y ~ 1"])
    assert_allclose(study.table["gain"], 1 - risks / risks["y ~ 1"], atol=1e-12)


def test_the_baseline_for_classes_is_their_shares():
    data = linear(120, [1]).assign(y=lambda frame: np.repeat(list("abc"), [20, 40, 60]))
    assert tc.compare([pred.Tree("y ~ x0")], data, pred.KFold(10, 1)).baseline == pytest.approx(1 - 14 / 36)


@pytest.mark.parametrize("name", simulated.CAUSES)
def test_causes_are_named_where_they_are_and_not_elsewhere(name):
    kind, named = simulated.CAUSES[name][0], simulated.causes_named(name, runs=10)
    if kind:
        assert named[kind] >= 0.8
    else:
        assert max(named.values(), default=0) <= 0.2


def test_an_influential_row_is_named_by_its_label():
    models, data, _ = simulated.wild_row(np.random.default_rng(1))
    study = tc.compare(models, data.rename(index="case {}".format))
    assert "without row 'case 0'" in str(study.causes[0])
    without = [und.fit(formula, data[1:]).aic for formula in models.values()]
    assert study.causes[0].numbers["aic_lead_without"] == pytest.approx(without[0] - without[1])


@pytest.mark.parametrize("name", simulated.TRAPS)
def test_traps_are_named_where_they_are_and_not_elsewhere(name):
    kind = simulated.TRAPS[name][0]
    assert simulated.traps_named(name, runs=1) == ({kind: 1} if kind else {})


def test_concrete_is_427_mixes_and_the_advice_can_be_followed():
    data, formula = tc.datasets.load("concrete"), "compressive_strength ~ ."
    models = {"line": formula, "forest": pred.Forest(formula, trees=10)}
    study = tc.compare(models, data, pred.KFold(10, 1), jobs=1)
    [trap] = study.traps
    assert trap.numbers["units"] == len(data.drop(columns=["age", "compressive_strength"]).drop_duplicates())
    exec(trap.code, {"data": data})
    by_mix = tc.compare(models, data, pred.KFold(10, 1), groups="unit", jobs=1)
    assert by_mix.traps == ()
    assert by_mix.risks["forest"].estimate == pytest.approx(trap.risks["forest"], rel=0.08)
    assert trap.risks["forest"] > 1.1 * study.risks["forest"].estimate


def test_an_age_in_years_is_no_unit():
    assert tc.compare(["type ~ glu + bmi", "type ~ ."], tc.datasets.load("pima")).traps == ()


def test_the_log_score_is_the_held_out_density_in_the_responses_units():
    data = linear(200, [0.5]).assign(y=lambda frame: np.exp(frame["y"]))
    study = tc.compare({"log": "log(y) ~ x0"}, data)
    total = 0
    for folds in study.experiment.splits.folds:
        for fold in range(10):
            train, test = data[folds != fold], data[folds == fold]
            line = sm.OLS(np.log(train["y"]), sm.add_constant(train["x0"])).fit()
            new = line.get_prediction(sm.add_constant(test["x0"]))
            logs = stats.t.logpdf(np.log(test["y"]), line.df_resid, new.predicted_mean, new.se_obs)
            total -= (logs - np.log(test["y"])).sum() / 5
    assert study.table.loc["log", "log_score"] == pytest.approx(total / 200)
    assert study.complexity.loc["log", "log_score"] == pytest.approx(total / 200)
    assert study.complexity.loc["log", "aic_per_row"] == pytest.approx(total / 200, abs=0.02)


def test_test_rows_are_shared_and_scored_beside_the_folds():
    test = linear(50, [1, 1], seed=1)
    test.loc[3, "x1"] = np.nan
    study = tc.compare(PAIR, linear(100, [1, 1]), test=test)
    kept = test.dropna()
    expected = [np.sqrt(np.mean((kept["y"] - fit.predict(kept)) ** 2)) for fit in study.fits.values()]
    assert_allclose(study.test_table["risk"], expected)
    assert "On 49 test rows" in study.verdict
    with pytest.raises(und.DataError, match="x1"):
        tc.compare(PAIR, linear(100, [1, 1]), test=test.drop(columns="x1"))


def test_psis_loo_stands_beside_a_bayesian_fit():
    study = tc.compare(
        {"line": "y ~ x0", "bayes": und.BayesianRidge("y ~ x0")}, linear(200, [1]), pred.KFold(5, 1)
    )
    assert list(study.approximate_loo) == ["bayes"]
    assert study.approximate_loo["bayes"].elpd.estimate == pytest.approx(-study.fits["line"].aic / 2, abs=2)
    assert "PSIS-LOO" in repr(study)


def test_printing_refits_nothing_for_the_report():
    study = tc.compare(PAIR, linear(100, [1, 1]))
    assert max(map(len, repr(study).splitlines())) <= 80
    assert not {"complexity", "price"} & set(vars(study))


def test_a_constant_response_gets_a_verdict():
    data = pd.DataFrame({"x0": np.arange(40.0), "x1": np.arange(40.0) ** 2, "y": 3.0})
    assert "No model clearly beats" in tc.compare(PAIR, data).verdict


def test_figures_show_every_model_under_its_own_name():
    study = tc.compare({"$a$": "y ~ x0", "tree": pred.Tree("y ~ x0")}, linear(80, [1]), pred.KFold(5, 1))
    assert {label.get_text() for label in study.plot().axes[0].get_yticklabels()} == {r"\$a\$", "tree"}
    assert len(study.plot_complexity().axes[0].texts) == 2


def test_an_imputed_model_is_scored_on_the_shared_rows_and_on_all():
    data, filled = linear(80, [1, 1]), pred.Imputed("y ~ x0 + x1")
    data.loc[:9, "x1"] = np.nan
    study = tc.compare({**PAIR, "filled": filled}, data, pred.KFold(5, 1))
    assert list(study.table["n"]) == [70] * 3
    assert {name: risk.n for name, risk in study.risks_on_all_rows.items()} == {"filled": 80}
    assert (
        study.risks_on_all_rows["filled"].estimate
        == pred.cross_validate(filled, data, pred.KFold(5, 1)).estimate
    )
    assert "With the incomplete rows too" in repr(study)


def test_a_comparison_with_a_black_box_has_a_price():
    data = linear(150, [0.0]).assign(y=lambda frame: frame["y"] + 3 * frame["x0"].abs())
    study = tc.compare({"line": "y ~ x0", "tree": pred.Tree("y ~ x0")}, data, pred.KFold(5, 1))
    assert study.price.estimate == pytest.approx(study.table.loc["line", "delta"])
    assert tc.compare(["y ~ x0", "y ~ 1"], data).price is None
