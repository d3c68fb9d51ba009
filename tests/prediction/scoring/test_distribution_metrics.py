import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import prediction as pred
import twocultures as tc
import understanding as und
from prediction.learners.black_box import BlackBoxFit

QUINE, CARS = tc.datasets.load("quine"), tc.datasets.load("mpg")
DAYS, PLAN = "Days ~ Eth + Sex + Age + Lrn", pred.KFold(4, 2)
SEPARATED = QUINE.assign(none=(QUINE.Days == 0) & (QUINE.Eth == "N"))


def losses(risk):
    return risk.table.for_metric(risk.scorer)[0].needed[1]


@pytest.mark.parametrize(
    ("model", "data", "plan", "metric"),
    [
        (und.Regression("log(hwy) ~ displ + drv", weights="cyl"), CARS[::4], pred.LeaveOneOut(), "log_score"),
        (und.Regression("hwy ~ displ + drv", weights="cyl"), CARS, PLAN, "crps"),
        (und.Regression("hwy ~ displ + drv", covariance="model"), CARS, pred.Holdout(0.3, 3), "coverage"),
        (und.Regression("hwy ~ displ + manufacturer"), CARS, PLAN, "log_score"),
        (und.Regression("hwy ~ displ", family="gamma", link="inverse"), CARS, PLAN, "log_score"),
        (und.Regression(DAYS, family="poisson"), QUINE, PLAN, "crps"),
        (und.Regression(DAYS, family="negative_binomial"), QUINE, PLAN, "log_score"),
        (und.Regression("I(hwy / cyl) ~ displ", family="poisson", weights="cyl"), CARS, PLAN, "log_score"),
        (und.Regression(DAYS + " + none", family="poisson"), SEPARATED, PLAN, "log_score"),
        (und.Regression(DAYS + " + none", family="negative_binomial"), SEPARATED, PLAN, "log_score"),
        (und.Ridge("log(hwy) ~ displ + drv", weights="cyl"), CARS, PLAN, "log_score"),
        (und.Ridge(DAYS, 2.0, family="poisson"), QUINE, PLAN, "log_score"),
        (und.BayesianRidge("hwy ~ displ + drv", weights="cyl"), CARS, PLAN, "log_score"),
    ],
)
def test_the_shortcut_equals_refitting_row_by_row(model, data, plan, metric):
    fast, slow = (
        pred.cross_validate(model, data, plan, metric=metric, method=how) for how in ("auto", "refit")
    )
    assert fast.method != "refit" == slow.method
    assert_allclose(losses(fast), losses(slow), rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize(
    "model", [und.Regression(DAYS, family="poisson"), pred.Tree(DAYS, complexity=0.05)], ids=repr
)
def test_scores_are_those_of_the_fits_own_distribution_and_intervals(model):
    train, test = QUINE[::2], QUINE[1::2]
    fit = model.fit(train)
    risk, found, bounds = pred.evaluate(fit, test), fit.distribution(test), fit.intervals(test, "observation")
    assert risk.score("log_score") == pytest.approx(-found.log_density(test.Days).mean())
    assert risk.score("crps") == pytest.approx(found.crps(test.Days).mean())
    assert risk.score("coverage") == pytest.approx(test.Days.between(bounds.lower, bounds.upper).mean())
    assert risk.score(pred.coverage(0.5)) < risk.score("coverage")
    assert risk.with_metric("log_score").empirical == pytest.approx(
        -fit.distribution().log_density(train.Days).mean()
    )


def test_trials_are_scored_by_row_as_aic_counts_them():
    risk = pred.cross_validate("ncases + ncontrols ~ alcgp", esoph := tc.datasets.load("esoph"), PLAN)
    held = risk.held_out.join(esoph.reset_index(drop=True), on="row")
    logs = stats.binom.logpmf(held.ncases, held.ncases + held.ncontrols, held.predicted)
    assert risk.score("log_score") == pytest.approx(-logs.mean())


def test_for_classes_they_are_the_log_loss_and_the_brier_score():
    risk = pred.cross_validate("low ~ lwt + smoke", tc.datasets.load("birthwt"), PLAN)
    assert risk.score("log_score") == pytest.approx(risk.score("log_loss"))
    assert risk.score("crps") == pytest.approx(risk.score("brier"))


def test_other_units_add_a_constant_to_the_log_score_and_its_bounds():
    miles, more = (
        pred.cross_validate(
            "hwy ~ displ", CARS.assign(hwy=CARS.hwy * unit), PLAN, metric="log_score"
        ).interval
        for unit in (1, 1e-4)
    )
    assert_allclose(np.subtract(more, miles), np.log(1e-4))


def test_a_black_boxs_distribution_waits_to_be_asked_for(monkeypatch):
    asked, original = [], BlackBoxFit.held_out_predictions
    monkeypatch.setattr(BlackBoxFit, "held_out_predictions", lambda fit: asked.append(1) or original(fit))
    models = {"line": "hwy ~ displ", "tree": pred.Tree("hwy ~ displ", complexity=0.01)}
    study = tc.compare(models, CARS, pred.KFold(3, 1), jobs=1)
    assert "AIC / 2n" in str(study) and study.table.log_score.isna().tolist() == [False, True] and not asked
    assert study.log_scores.log_score.notna().all() and len(asked) == 3
    study.risks["tree"].score("coverage")
    assert len(asked) == 3


def test_a_density_is_never_ranked_against_a_mass():
    models = {
        "poisson": und.Regression(DAYS, family="poisson"),
        "line": DAYS,
        "tree": pred.Tree(DAYS, complexity=0.05),
    }
    with pytest.raises(und.OptionError, match="metric='crps'"):
        tc.compare(models, QUINE, PLAN, metric="log_score")
    scores = tc.compare(models, QUINE, pred.KFold(3, 1)).log_scores.log_score
    assert scores.isna().tolist() == [False, True, False]


def test_coverage_chooses_no_model():
    with pytest.raises(und.OptionError, match="widest intervals would win"):
        tc.compare(["hwy ~ displ", "hwy ~ cyl"], CARS, metric="coverage")


def test_printing_a_comparison_refits_no_fold(monkeypatch):
    models = [DAYS + " + none", und.Ridge(DAYS, 2.0), und.Regression(DAYS, family="negative_binomial")]
    monkeypatch.setattr("prediction.resampling.loop.fit_fold", None)
    study = tc.compare(models, SEPARATED, PLAN, family="poisson")
    monkeypatch.setattr("prediction.resampling.origin.resample", None)
    assert study.table.log_score.count() == len(study.ranked) >= 2


def test_folds_share_the_scale_of_all_the_sampling_weights():
    model = und.BayesianRidge("hwy ~ displ", weights="cyl", weights_are="sampling")
    risk = pred.cross_validate(model, CARS, PLAN, method="refit")
    assert risk.source.full_fit.design.unit_weights.mean() == pytest.approx(1)


def test_among_tied_models_a_clear_winner_on_the_log_score_is_recommended():
    rng = np.random.default_rng(0)
    data = CARS.assign(y=CARS.displ * 3 + rng.standard_t(2.5, len(CARS)) * np.exp(CARS.displ / 1.2) / 20)
    models = {"even": "y ~ displ", "uneven": und.Regression("y ~ displ", dispersion="~ displ")}
    study = tc.compare(models, data, PLAN)
    assert set(study.tied) == set(models) and study.recommended == "uneven"


def test_with_groups_aic_is_said_to_treat_rows_as_independent():
    assert "AIC treats rows as independent" in " ".join(
        tc.compare(["hwy ~ displ"], CARS, PLAN, groups="model").notes
    )


def test_every_analysis_of_a_risk_takes_a_metric_of_distributions():
    risk = pred.cross_validate("hwy ~ displ + year", CARS, PLAN, metric="crps")
    parts = risk.by("drv").table
    assert np.average(parts.risk, weights=parts.rows) == pytest.approx(risk.estimate)
    assert risk.importance().table.importance["displ"] > 1
    curve = pred.learning_curve("hwy ~ displ + year", CARS, plan=PLAN, metric="crps")
    assert (
        curve.table.risk.iloc[-1] == pytest.approx(risk.estimate) and curve.table.risk.iloc[0] > risk.estimate
    )
    choice = pred.choose_and_test(["hwy ~ displ", "hwy ~ year"], CARS, metric="crps", repeats=3)
    assert (
        set(choice.chosen) == {"hwy ~ displ"} and choice.risk.estimate == choice.risks["hwy ~ displ"].estimate
    )
    estimates = pred.cross_validate(
        "hwy ~ displ", CARS, pred.Bootstrap(20), metric="log_score"
    ).estimates.estimate
    assert estimates["optimism_corrected"] == pytest.approx(und.fit("hwy ~ displ", CARS).aic / 468, abs=0.03)
