"""Quick versions of benchmarks/interval_coverage.py, and the interval's arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import prediction as pred
import understanding as und
from benchmarks.interval_coverage import BEYOND, TARGETED, measure
from prediction.scoring.contributions import Contributions
from prediction.scoring.intervals import shortfall_interval


def line(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {"x": x, "z": rng.normal(size=n), "y": x + rng.normal(size=n), "g": np.arange(n) % 25}
    )


@pytest.mark.parametrize(
    "name",
    [
        "linear, 100, t5, null",
        "20 groups of 10, weak",
        "leave one out, 100, null",
        "logistic, 100, strong",
    ],
)
def test_intervals_cover_without_being_wide(name):
    result = measure(name, (TARGETED | BEYOND)[name], runs=100)
    assert result["covers"].min() >= 0.9
    assert (result["width"] <= 1.6).all()


def test_a_holdouts_interval_covers_without_being_wide():
    """One split has no corrected t, so the yardstick is the t interval of its test rows' losses."""
    name = "plan: holdout, 300"
    assert measure(name, (TARGETED | BEYOND)[name], runs=100)["covers"].min() >= 0.9
    risk = pred.cross_validate("y ~ x", line(300), pred.Holdout(0.3, 1), metric="mse")
    losses = (risk.held_out.observed - risk.held_out.predicted) ** 2
    plain = stats.ttest_1samp(losses, 0).confidence_interval()
    assert 0.9 < (risk.upper - risk.lower) / (plain.high - plain.low) < 1.6


def test_contributions_are_each_groups_share_of_the_centred_loss():
    data = line()
    risk = pred.cross_validate("y ~ x", data, metric="mse", groups="g")
    frame = risk.held_out.assign(
        loss=lambda f: (f["observed"] - f["predicted"]) ** 2, g=lambda f: f["row"] % 25
    )
    frame["loss"] -= frame.groupby("repeat")["loss"].transform("mean")
    expected = frame.pivot_table("loss", "repeat", "g", aggfunc="sum") / len(data)
    parts = Contributions.of(risk.table, risk.scorer)
    assert_allclose(parts.values, expected, atol=1e-14)
    assert parts.overlap == 9
    assert_allclose(parts.between_repeats() @ parts.between_repeats(), expected.var().sum())


def test_rmse_bounds_are_the_roots_of_mse_bounds():
    rmse, mse = (pred.cross_validate("y ~ x", line(), metric=name) for name in ("rmse", "mse"))
    assert_allclose(np.square(rmse.interval), mse.interval, rtol=1e-3)


def test_intervals_follow_the_units_of_the_response():
    data = line()
    small = pred.cross_validate("y ~ x", data.assign(y=data["y"] * 1e-20))
    assert_allclose(np.array(small.interval) * 1e20, pred.cross_validate("y ~ x", data).interval)


def test_swapping_the_models_mirrors_a_difference():
    first, second = (pred.cross_validate(formula, line()) for formula in ("y ~ x", "y ~ x + z"))
    estimate, lower, upper = shortfall_interval(first.table, second.table, first.scorer)
    assert_allclose(shortfall_interval(second.table, first.table, first.scorer), [-estimate, -upper, -lower])
    assert shortfall_interval(first.table, first.table, first.scorer) == (0, 0, 0)


def test_a_large_test_set_gets_about_the_textbook_interval():
    fit, test = und.fit("y ~ x", line()), line(50_000, seed=1)
    risk = pred.evaluate(fit, test, metric="mae")
    margin = 1.96 * stats.sem((test["y"] - fit.predict(test)).abs())
    assert_allclose([risk.estimate - risk.lower, risk.upper - risk.estimate], margin, rtol=0.03)


def test_no_errors_on_the_test_rows_do_not_prove_a_rate_of_zero():
    data = line().assign(y=lambda f: f["y"] > 0)
    test = pd.DataFrame({"x": [-3.0, 3.0] * 20, "y": [False, True] * 20})
    risk = pred.evaluate(und.fit("y ~ x", data), test, metric="error")
    assert_allclose(risk.interval, [0, 0, stats.binomtest(0, 40).proportion_ci().high])


def test_a_function_of_all_rows_gets_about_the_interval_of_its_built_in_twin():
    own = pred.cross_validate("y ~ x", line(1000), metric=lambda y, mean: np.abs(y - mean).mean())
    built_in = pred.cross_validate("y ~ x", line(1000), metric="mae")
    assert own.upper - own.lower == pytest.approx(built_in.upper - built_in.lower, rel=0.35)


def test_errors_that_persist_in_time_widen_a_rolling_origins_interval():
    rng = np.random.default_rng(0)
    size = np.repeat(rng.lognormal(size=20), 50) * rng.choice([-1, 1], 1000)
    lasting, fleeting = (
        pred.cross_validate("y ~ 1", pd.DataFrame({"y": y}), pred.RollingOrigin(), metric="mae")
        for y in (size, np.r_[size[:500], rng.permutation(size[500:])])
    )
    assert lasting.upper - lasting.lower > 2 * (fleeting.upper - fleeting.lower)


@pytest.mark.parametrize(("name", "least"), [("linear, 100, t3", 0.9), ("linear, 100, lognormal 1.3", 0.82)])
def test_heavy_tails_widen_the_interval(name, least):
    assert measure(name, BEYOND[name], runs=250).loc[("rmse", "risk"), "covers"] >= least
