"""Each sentence of a verdict is true of its numbers, and its advice can be followed."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks import nested_coverage
from benchmarks import verdict_accuracy as simulated
from benchmarks.field_comparisons import faults
from prediction.scoring.intervals import shortfall_interval

PAIR = simulated.PAIR


def linear(n, slopes, seed=0):
    return simulated.linear(np.random.default_rng(seed), n, slopes)


def with_exact_gain(n, earned):
    """Data on which x1 raises twice the log-likelihood by exactly `earned`."""
    x = np.random.default_rng(0).normal(size=(n, 3))
    basis = np.linalg.qr(np.c_[np.ones(n), x])[0][:, 1:] * np.sqrt(n)
    return simulated.frame(basis[:, :2], basis @ [1, np.sqrt(np.expm1(earned / n)), 1])


@pytest.mark.parametrize(("earned", "kind"), [(2.4, "tie"), (4.5, "penalty")])
def test_the_penalty_is_blamed_only_for_more_than_chance(earned, kind):
    causes = tc.compare(PAIR, with_exact_gain(300, earned), pred.LeaveOneOut()).causes
    assert causes[0].kind == kind
    assert causes[0].numbers["earned"] == pytest.approx(earned)
    if kind == "tie":
        assert causes[0].numbers["p_value"] == pytest.approx(stats.chi2.sf(earned, 1))


def test_an_erratic_rival_does_not_blow_up_the_corrected_risk():
    data = linear(30, [1, 0])
    data.loc[0, "x1"] = 200
    study = tc.compare(["y ~ x0", "y ~ x0 + poly(x1, 3)"], data)
    assert study.table["risk"].max() > 1000
    assert study.corrected_risk < study.table.loc[study.best, "risk_upper"]


def test_a_second_step_down_must_come_almost_free():
    steps = set()
    for seed in range(25):
        study = tc.compare(
            [simulated.formula(range(k)) for k in (1, 2, 3)], linear(100, [1, 0.17, 0.17], seed)
        )
        behind = (study.table["risk"] / study.table["risk"].min() - 1).to_numpy()
        if behind[2] == 0 and len(study.tied) == 3 and 0.005 < behind[0] < 0.02 and behind[1] < behind[0]:
            steps.add(study.recommended)
    assert steps == {"y ~ x0 + x1"}


def test_rounding_is_no_gap_outside_a_comparison_either():
    data = linear(100, [1])
    first, second = (pred.cross_validate(f, data) for f in ("y ~ poly(x0, 2)", "y ~ x0 + I(x0**2)"))
    assert tuple(shortfall_interval(first.table, second.table, first.scorer)) == (0, 0, 0)


def test_an_auc_is_not_called_a_percentage_better():
    data = linear(200, [1, 0]).assign(y=lambda frame: frame["y"] > 0)
    study = tc.compare(["y ~ x0"], data, metric="auc")
    assert f"goes {2 * study.table['risk'].iloc[0] - 1:.1%} of the way" in study.verdict


@pytest.mark.parametrize("labels", [0, 1, 30, 60])
def test_the_advice_on_duplicates_fits_a_terminal_and_runs(labels):
    data = linear(100, [0.1] * 40)
    data = pd.concat([data, data.head(30)], ignore_index=True)
    data = pd.concat([data, pd.DataFrame({f"label's {k}": range(130) for k in range(labels)})], axis=1)
    study = tc.compare(PAIR, data)
    assert max(map(len, repr(study).splitlines())) <= 80
    exec(study.traps[0].code, {"data": data})
    assert data["unit"].nunique() == 100


@pytest.mark.parametrize("coarse", ["y", "x"])
def test_copies_are_found_with_a_coarse_response_or_coarse_predictors(coarse):
    data = linear(200, [1, 1])
    data = (
        data.assign(y=data["y"] > 0)
        if coarse == "y"
        else data.assign(x0=data["x0"] > 0, x1=data["x1"].round())
    )
    study = tc.compare(PAIR, pd.concat([data, data.head(50)], ignore_index=True))
    assert study.traps[-1].numbers == {"copies": 50}


def test_a_leak_is_named_beside_the_recommendation():
    study = tc.compare({"leaky": "y ~ .", "fair": "y ~ x0"}, simulated.leaking(np.random.default_rng(0)))
    assert study.verdict.index("But x3 may give the answer away.") < study.verdict.index("The gap is real")


def test_the_benchmarks_nested_losses_are_those_of_refitting():
    rng = np.random.default_rng(0)
    x, y, fold = rng.normal(size=(40, 2)), rng.normal(size=40), np.arange(40) // 4
    losses = nested_coverage.losses(x[None], y[None])[0]
    for j, k in [(3, 3), (2, 7)]:
        train = ~np.isin(fold, (j, k))
        assert losses[j, k] == pytest.approx(
            ((y - x @ np.linalg.lstsq(x[train], y[train])[0]) ** 2)[fold == k]
        )


def test_a_formula_is_quoted_where_it_serves_as_a_name():
    verdict = tc.compare(["y ~ .", "y ~ x0"], linear(200, [1, 1])).verdict
    assert 'agree on "y ~ .".' in verdict
    assert verdict.count("y ~") == verdict.count('"y ~')


def rates(slope=0.0):
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=300), rng.lognormal(2, 1, 300)
    return pd.DataFrame({"x": x, "exposure": exposure, "n": rng.poisson(exposure * np.exp(slope * x))})


def test_the_baseline_keeps_the_offset():
    data = rates()
    study = tc.compare(["n ~ x + offset(log(exposure))"], data, pred.LeaveOneOut(), family="poisson")
    n, exposure = data["n"], data["exposure"]
    left_out = exposure * (n.sum() - n) / (exposure.sum() - exposure)
    assert study.baseline == pytest.approx(np.sqrt(np.mean((n - left_out) ** 2)))
    assert abs(study.table["gain"].iloc[0]) < 0.02
    assert study.recommended is None
    assert "predicting from the offset alone" in study.verdict


def test_a_useless_offset_does_not_lower_the_bar():
    data = rates().assign(n=np.random.default_rng(1).poisson(5, 300))
    study = tc.compare(["n ~ x + offset(log(exposure))"], data, pred.LeaveOneOut(), family="poisson")
    assert study.baseline == pytest.approx(data["n"].std(ddof=0) * 300 / 299)


def test_nothing_is_recommended_on_noise(tmp_path):
    data = linear(40, [0.0] * 8)
    models = [simulated.formula(range(k)) for k in (4, 8)]
    study = tc.compare(models, data, test=linear(40, [0.0] * 8, seed=1))
    assert study.table["gain"].max() < 0
    assert study.recommended is None
    assert study.verdict.startswith("None of these models is worth using for new rows. No model beats")
    assert "Recommended" not in study.report(tmp_path / "noise.html").read_text()
    assert json.loads(tc.to_json(study))["recommended"] is None
    assert tc.compare([*models, "y ~ 1"], data).recommended == "y ~ 1"


def test_the_luck_of_many_candidates_is_stated():
    study = tc.compare([f"y ~ x0 + x{k}" for k in range(1, 31)], linear(60, [1] + [0.0] * 30))
    assert "The best of 30 scores is optimistic" in study.verdict


@pytest.mark.parametrize("metric", ["auc", "error", "brier"])
def test_no_bound_is_beyond_the_metrics_own(metric):
    data = linear(30, [4, 0]).assign(y=lambda frame: frame["y"] > 0)
    assert list(faults(tc.compare({"strong": "y ~ x0", "idle": "y ~ x1"}, data, metric=metric))) == []


def test_a_copy_of_a_leak_does_not_hide_it():
    data = simulated.leaking(np.random.default_rng(0)).assign(x4=lambda frame: np.exp(frame["x3"] / 9))
    assert [set(trap.columns) for trap in tc.compare(["y ~ ."], data).traps] == [{"x3", "x4"}]


def test_a_date_that_does_not_matter_is_no_trap():
    for seed in range(10):
        data = linear(150, [1, 1], seed).assign(day=pd.date_range("2021-01-01", periods=150))
        assert tc.compare(["y ~ x0", "y ~ ."], data).traps == ()


def test_imputing_keeps_test_rows_too():
    test = linear(50, [1, 1], seed=1)
    test.loc[3, "x1"] = np.nan
    assert list(tc.compare(PAIR, linear(100, [1, 1]), missing="impute", test=test).test_table["n"]) == [
        50,
        50,
    ]
    with pytest.raises(und.OptionError, match="Did you mean 'impute'"):
        tc.compare(PAIR, test, missing="imputed")
