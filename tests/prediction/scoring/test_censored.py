"""Survival in cross-validation: the scores by arithmetic, the folds, and the learner."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import r_data

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.studies import read_study
from understanding.distributions.lifetimes import Spells
from understanding.survival.concordance import concordant_pairs

LUNG, HEART = r_data("survival", "cancer"), r_data("survival", "heart")
MODEL, VARYING = "Surv(time, status) ~ age + sex", "Surv(start, stop, event) ~ age + transplant"
PLAN = pred.KFold(3, 1)
STUDY = f"""
format_version = 1
data = {{ file = "example:lung" }}
plan = {{ kind = "kfold", folds = 3, repeats = 1 }}

[models]
cox = "{MODEL}"
weibull = {{ kind = "survival", formula = "{MODEL}", family = "weibull" }}
"""


def crossing(n, seed=0):
    """One arm fails early or not at all, and the other late, so that the curves cross."""
    rng = np.random.default_rng(seed)
    arm, x = rng.integers(2, size=n), rng.normal(size=n)
    time, censoring = rng.weibull(np.where(arm, 0.6, 3)) * np.exp(0.3 * x), rng.uniform(0, 4, n)
    return pd.DataFrame({"arm": arm, "x": x, "time": np.minimum(time, censoring), "event": time < censoring})


@pytest.mark.parametrize("seed", range(3))
def test_pairs_are_counted_as_one_by_one(seed):
    rng = np.random.default_rng(seed)
    start, event, rank, block = (rng.integers(k, size=40) for k in (4, 2, 6, 2))
    stop, weights = start + rng.integers(1, 5, size=40), rng.uniform(1, 2, 40)
    outlasts = (stop > stop[:, None]) | ((stop == stop[:, None]) & (event == 0))
    met = (event[:, None] * outlasts * (start < stop[:, None]) * (block == block[:, None])) * np.outer(
        weights, weights
    )
    won = met * (np.sign(rank[:, None] - rank) + 1) / 2
    found = concordant_pairs(Spells(1.0 * start, 1.0 * stop, 1.0 * event, block), weights, rank, block)
    assert_allclose(found, [pairs.sum(axis=0) + pairs.sum(axis=1) for pairs in (won, met)], atol=1e-10)


def test_censoring_weights_recover_the_score_of_the_uncensored_times():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    whole = pd.DataFrame({"x": x, "time": np.ceil(rng.exponential(8 * np.exp(x))), "event": 1})
    censoring = np.minimum(rng.integers(1, 25, size=len(x)), 10)
    seen = whole.assign(time=np.minimum(whole.time, censoring), event=1 * (whole.time <= censoring))
    fit = und.fit("Surv(time, event, horizon=10) ~ x", whole[:500])
    plain = np.mean(((whole.time > 10) - fit.survival(whole, 10)[10]) ** 2)
    assert_allclose(pred.evaluate(fit, whole, metric=pred.brier_at(10)).estimate, plain)
    assert_allclose(pred.evaluate(fit, seen, metric=pred.brier_at(10)).estimate, plain, atol=0.004)
    assert_allclose(
        pred.evaluate(fit, seen).calibration().slope.estimate,
        pred.evaluate(fit, whole).calibration().slope.estimate,
        atol=0.05,
    )
    with pytest.raises(und.DataError, match="no test row was followed beyond 3"):
        pred.evaluate(fit, seen.assign(time=np.minimum(seen.time, 3), event=seen.event * (seen.time < 3)))


def test_a_late_row_is_scored_from_its_start():
    fit = und.fit(VARYING, HEART, family="weibull")
    rows = HEART[HEART.event == 1]
    chances = [
        1 - np.divide(*fit.survival(rows[k : k + 1], [start + 30, start]).iloc[0])
        for k, start in enumerate(rows.start)
    ]
    expected = np.mean(((rows.stop - rows.start <= 30) - np.array(chances)) ** 2)
    assert_allclose(pred.evaluate(fit, rows, metric=pred.brier_at(30)).estimate, expected)


def test_folds_are_stratified_by_event_and_share_one_horizon():
    risk = pred.cross_validate(MODEL, LUNG, PLAN)
    assert risk.metric == "brier" and risk.lower < risk.estimate < risk.upper
    assert risk.held_out.groupby("fold")["event"].sum().tolist() == [55, 55, 55]
    assert {risk.source.fit(risk.table.splits, fold).horizon for fold in risk.table.splits.every} == {610}
    assert_allclose(*risk.by("sex").table[["observed", "predicted"]].to_numpy().T, rtol=0.05)
    assert risk.importance().table.index[0] == "sex"
    assert pred.cross_validate("Surv(time, status) ~ 1", LUNG, PLAN, metric="concordance").estimate == 0.5


@pytest.mark.parametrize(
    "arranged",
    [HEART, HEART.sample(frac=1, random_state=0), HEART.drop(columns=["id", "year"]).round({"age": -1})],
)
def test_a_subjects_rows_stay_in_one_fold(arranged):
    held = pred.cross_validate(VARYING, arranged, PLAN).held_out
    assert held.groupby(HEART.id[arranged.index[held["row"]]].to_numpy())["fold"].nunique().max() == 1


def test_rows_that_continue_unknown_subjects_are_refused_and_plain_late_entry_is_not():
    lost = HEART.drop(columns=["id", "year"]).round({"age": -1}).sample(frac=1, random_state=0)
    with pytest.raises(und.DataError, match="no column says whose they are"):
        pred.cross_validate(VARYING, lost, PLAN)
    entered = r_data("survival", "mgus2")[:400]
    assert pred.cross_validate("Surv(age, age + futime / 12, death) ~ sex", entered, PLAN).table.units is None


def test_boosting_follows_crossing_curves_and_prices_proportional_hazards():
    formula = "Surv(time, event) ~ arm + x"
    models = {
        "cox": formula,
        "free": pred.Boosting(formula, rounds=40),
        "one": pred.Boosting(formula, rounds=40, periods=1),
    }
    study = tc.compare(models, crossing(1200), PLAN)
    assert study.best == "free" and study.tied == ("free",) and study.price.lower > 0
    curves = study.fits["free"].survival(pd.DataFrame({"arm": [0, 1], "x": 0.0}), [0.4, 1.6])
    assert_allclose(curves, np.exp(-(np.array([0.4, 1.6]) ** np.array([[3], [0.6]]))), atol=0.1)
    gap = study.risks["cox"].calibration(horizon=0.4).minus(study.risks["free"].calibration(horizon=0.4))
    assert gap.loc["slope", "lower"] < gap.loc["slope", "estimate"] < gap.loc["slope", "upper"]


def test_the_horizon_is_noted_only_beside_the_score_that_it_bounds():
    brier, ranked = (pred.cross_validate(MODEL, LUNG, PLAN, metric=m) for m in ("brier", "concordance"))
    assert "from 0 to 610" in brier.notes[0] and ranked.with_metric("brier").notes == brier.notes
    assert ranked.notes == brier.with_metric("concordance").notes == ()
    assert not brier.with_metric(pred.brier_at(365)).notes


@pytest.mark.parametrize(
    ("values", "secret"),
    [(LUNG.time // 30, "the ranks of the event times"), ((LUNG.status - 1) * LUNG.age, "the status")],
)
def test_a_column_that_gives_the_time_or_the_status_away_is_named(values, secret):
    study = tc.compare([MODEL, f"{MODEL} + billed"], LUNG.assign(billed=values), PLAN)
    [found] = study.traps
    assert (found.kind, found.columns) == ("leak", ("billed",)) and secret in str(found)


def test_filled_predictors_keep_their_rows():
    risk = pred.cross_validate(pred.Imputed("Surv(time, status) ~ sex + meal.cal"), LUNG, PLAN)
    assert risk.n == 228 and abs(risk.estimate - pred.cross_validate(MODEL, LUNG, PLAN).estimate) < 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: pred.cross_validate(MODEL, LUNG, metric="rmse"),
            "a censored time. These do: brier and concordance",
        ),
        (lambda: pred.cross_validate(MODEL, LUNG, metric=lambda y, p: y - p), "would ignore censoring"),
        (
            lambda: pred.cross_validate(MODEL, LUNG, PLAN, metric=pred.brier_at(5000)),
            "No row was followed to 5000",
        ),
        (lambda: pred.brier_at(-1), "positive number"),
        (lambda: tc.compare([MODEL, "time ~ age"], LUNG), "only on one response"),
        (lambda: tc.compare([MODEL, "Surv(time, status, horizon=100) ~ age"], LUNG), "different horizons"),
        (lambda: pred.Committee([MODEL, MODEL]).fit(LUNG), "Committee cannot fit"),
        (lambda: pred.Boosting("time ~ age", periods=2), "periods= is for"),
        (lambda: und.Ridge(MODEL, family="weibull"), "only cox"),
    ],
)
def test_what_cannot_be_scored_is_refused(call, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        call()


def test_a_study_file_compares_survival_models(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    comparison = read_study(tmp_path / "study.toml").run(jobs=1).comparison
    assert_allclose(comparison.risks["cox"].estimate, pred.cross_validate(MODEL, LUNG, PLAN).estimate)
    assert comparison.fits["weibull"].ratio_name == "time ratio"
