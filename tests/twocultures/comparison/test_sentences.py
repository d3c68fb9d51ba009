"""Each sentence of a verdict is true of its numbers, and its advice can be followed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import prediction as pred
import twocultures as tc
from benchmarks import nested_coverage
from benchmarks import verdict_accuracy as simulated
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
