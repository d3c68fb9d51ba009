import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection
from support import cases, eight_rows, r_data

import prediction as pred
import understanding as und

D = eight_rows()


@pytest.mark.parametrize("case", cases("cv"))
@pytest.mark.parametrize("method", ["auto", "refit"])
def test_risks_agree_with_r(case, method):
    expect = case["expect"]
    folds = np.arange(expect["n"]) % 10
    plan = pred.LeaveOneOut() if case["folds"] == "loo" else model_selection.PredefinedSplit(folds)
    risk = pred.cross_validate(
        case["formula"], r_data(*case["data"]), plan, family=case["family"], method=method
    )
    assert_allclose(risk.held_out.predicted[:3], expect["first_predictions"], rtol=1e-6)
    for name in {"mse", "log_loss", "brier", "auc", "mean_deviance"} & set(expect):
        assert_allclose(risk.score(name.removeprefix("mean_")), expect[name], rtol=1e-7)


def awkward(seed, n=90):
    """Rare levels, a row of leverage 1, near collinearity, weights, an exposure and a missing value."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 9, n), "w": rng.uniform(0.2, 5, n)})
    data["g"] = rng.permutation([*rng.choice(list("abc"), n - 3), "pair", "pair", "single"])
    data["h"] = rng.choice(["u", "v", "w"], n)
    data["near"], data["twice"] = data.x + 1e-5 * rng.normal(size=n), 2 * data.x
    data["spike"], data["site"] = np.arange(n) == 7, rng.integers(15, size=n)
    data["y"] = np.exp(0.4 * data.x + 0.3 * rng.normal(size=n))
    data["k"], data["f"] = rng.poisson(3 * data.y), rng.poisson(4, n) + 1
    data["b"] = rng.logistic(size=n) < data.x
    data.loc[3, "x"] = np.nan
    return data


LEAST_SQUARES = [
    und.Regression("y ~ x + g"),
    und.Regression("y ~ x * g + spike", weights="w"),
    und.Regression("y ~ x + near + twice + offset(log(z))"),
    und.Regression("y ~ 0 + C(h, Sum) + I(z + 1e6)"),
    und.Regression("y ~ poly(z, 4) + scale(x) + C(g, Treatment('single'))"),
    und.Regression("log(y) ~ x + g", weights="w"),
    und.Regression("sqrt(y) ~ x"),
    und.Regression("I(y**0.3) ~ x"),
]
IRLS = [
    und.Regression("b ~ x + h"),
    und.Regression("b ~ x + near", link="probit", weights="w"),
    und.Regression("k + f ~ x + g"),
    und.Regression("k ~ x + h + offset(log(z))", family="poisson"),
    und.Regression("y ~ x + g + spike", family="gamma", weights="w"),
    und.Regression("y ~ x", link="log"),
]


@pytest.mark.parametrize("model", LEAST_SQUARES + IRLS, ids=lambda model: model.formula)
@pytest.mark.parametrize(
    ("seed", "plan", "groups"),
    [
        (0, pred.KFold(10, 2), None),
        (1, pred.LeaveOneOut(), None),
        (2, pred.LeaveOneOut(), "site"),
        (3, model_selection.ShuffleSplit(8, test_size=0.1), None),
    ],
)
def test_a_shortcut_equals_refitting_row_by_row(model, seed, plan, groups):
    fast, slow = (
        pred.cross_validate(model, awkward(seed), plan, groups=groups, method=m) for m in ("auto", "refit")
    )
    assert (fast.method, slow.method) == ("deletion" if model in LEAST_SQUARES else "joint IRLS", "refit")
    tolerance = 1e-8 if model in LEAST_SQUARES else 1e-6
    pd.testing.assert_frame_equal(fast.held_out, slow.held_out, rtol=tolerance, atol=tolerance)
    assert fast.notes == slow.notes


@pytest.mark.parametrize(
    "terms", ["center(x):z", "cr(x, df=5) - 1", "bs(x, df=4)", "I(scale(x)**2)", "0 + poly(x, 2)"]
)
def test_terms_that_learn_from_data_are_refitted(terms):
    assert pred.cross_validate(f"y ~ {terms}", awkward(0), pred.KFold(3, 1)).method == "refit"


def test_folds_that_separate_are_refitted_and_reported():
    fast, slow = (pred.cross_validate("b ~ x", D, pred.LeaveOneOut(), method=m) for m in ("auto", "refit"))
    assert_allclose(fast.held_out.predicted, slow.held_out.predicted, atol=1e-6)
    data = D.assign(b=[0, 0, 0, 1, 0, 1, 1, 1])
    assert "2 of 8 folds" in pred.cross_validate("b ~ x", data, pred.LeaveOneOut()).notes[0]


def test_losses_are_pooled_and_weighted():
    assert_allclose(
        pred.cross_validate("y ~ x", D, model_selection.KFold(3)).score("mse"), 2.164534, rtol=1e-6
    )
    left_out = pred.cross_validate("y ~ x", D, pred.LeaveOneOut())
    assert_allclose(
        [left_out.score("mse"), left_out.score("r2")], [1.738458, 1 - 1.738458 / D.y.var(ddof=0)], rtol=1e-6
    )
    for model, weights in (("y ~ x", "w"), (und.Regression("y ~ x", weights="w"), None)):
        risk = pred.cross_validate(model, D, model_selection.KFold(2), weights=weights, metric="mse")
        assert_allclose(risk.estimate, 9.9021, rtol=1e-5)


def test_a_rare_class_is_scored_in_every_row_and_a_single_case_is_refused():
    risk = pred.cross_validate("b ~ 1", D.assign(b=[0] * 6 + [1, 1]), pred.KFold(4, 1), metric="log_loss")
    assert_allclose(risk.estimate, -(2 * np.log(1 / 6) + 2 * np.log(5 / 6) + 4 * np.log(4 / 6)) / 8)
    with pytest.raises(und.DataError, match="class 1 of b is too rare"):
        pred.cross_validate("b ~ x", D.assign(b=[0] * 7 + [1]), pred.KFold(4))


@pytest.mark.parametrize("metric", ["brier", "log_loss", "error", "auc", "deviance"])
def test_trials_are_scored_one_by_one(metric):
    grouped = D.assign(f=D.n - D.k, cell=range(8))
    single = grouped.loc[grouped.index.repeat(grouped.n)]
    single = single.assign(b=single.groupby("cell").cumcount() < single.k)
    by_cell = pred.cross_validate("k + f ~ x", grouped, pred.LeaveOneOut(), metric=metric)
    by_trial = pred.cross_validate("b ~ x", single, pred.LeaveOneOut(), groups="cell", metric=metric)
    assert_allclose(by_cell.estimate, by_trial.estimate, rtol=1e-6)


def test_held_out_rows_are_positions_in_the_data_and_unseen_levels_are_counted():
    data = awkward(0).set_axis(range(90, 0, -1))
    risk = pred.cross_validate("y ~ x + g", data, pred.LeaveOneOut())
    assert risk.held_out.row.tolist() == [row for row in range(90) if row != 3]
    assert_allclose(risk.held_out.observed, data.y.iloc[risk.held_out.row])
    assert [note.split()[:2] for note in risk.notes] == [["Dropped", "1"], ["1", "held-out"]]


def test_folds_are_stratified_shuffled_seeded_and_keep_groups_whole():
    data = awkward(0).dropna()
    table = pred.cross_validate("b ~ x", data).held_out
    events = table.groupby(["repeat", "fold"])["observed"].sum()
    assert (len(events), events.max() - events.min()) == (50, 1)
    assert table.groupby("repeat").fold.apply(tuple).nunique() == 5
    assert table.equals(pred.cross_validate("b ~ x", data).held_out)
    assert not table.equals(pred.cross_validate("b ~ x", data, seed=1).held_out)
    grouped = pred.cross_validate("b ~ x", data, groups="site").held_out
    assert grouped.groupby(["repeat", data.site.to_numpy()[grouped.row]]).fold.nunique().max() == 1


def test_workers_give_the_same_numbers():
    serial, parallel = (
        pred.cross_validate("y ~ ns(x, 3) + g", awkward(0), pred.KFold(4, 1), jobs=j) for j in (1, 2)
    )
    assert serial.held_out.equals(parallel.held_out)


@dataclass(frozen=True)
class Fragile(und.FormulaModel):
    def fit(self, data, *, seed=0):
        raise ZeroDivisionError("no luck")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ x", {}, "10 folds need at least as many rows, but there are 8"),
        ("y ~ x", {"plan": pred.KFold(4), "groups": "g"}, "as many groups, but there are 3"),
        ("y ~ x", {"plan": model_selection.KFold(2), "groups": "g"}, "one group on both sides"),
        ("y ~ x", {"plan": 5}, "KFold"),
        ("y ~ x", {"plan": pred.KFold(2), "metric": "auc"}, "does not suit"),
        ("y ~ x", {"plan": pred.KFold(2), "metric": "rsme"}, "Did you mean 'rmse'"),
        ("y ~ poly(x, 4)", {"plan": pred.KFold(2)}, r"'y ~ poly\(x, 4\)' failed in fold 0"),
        (Fragile("y ~ x"), {"plan": pred.KFold(2)}, r"Fragile.*failed in fold 0.*no luck"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        pred.cross_validate(model, D, **options)


def test_few_groups_are_left_out_one_at_a_time_by_default():
    table = pred.cross_validate("cbind(k, n - k) ~ x", D, groups="g").held_out
    assert table.fold.tolist() == [0, 1, 0, 1, 0, 1, 2, 2]


@pytest.mark.parametrize(
    ("formula", "family"), [("b ~ x + h", None), ("k ~ x + h + offset(log(z))", "poisson")]
)
@pytest.mark.parametrize(
    ("plan", "seed"), [*((pred.KFold(5, 3), k) for k in range(3)), (pred.LeaveOneOut(), 0)]
)
def test_the_shortcut_also_holds_beside_separated_levels(formula, family, plan, seed):
    data = awkward(seed)
    # The first of these is the reference level, and the last has a single row.
    data.loc[10:22, ["h", "b", "k"]] = [["a", False, 0]] * 6 + [["y", True, 0]] * 6 + [["z", True, 0]]
    fast, slow = (
        pred.cross_validate(formula, data, plan, family=family, method=m) for m in ("auto", "refit")
    )
    assert fast.method == "joint IRLS"
    pd.testing.assert_frame_equal(fast.held_out, slow.held_out, rtol=1e-6, atol=1e-6)
    assert [note.split(":")[0] for note in fast.notes] == [note.split(":")[0] for note in slow.notes]


@pytest.mark.parametrize(
    ("formula", "options", "plan"),
    [
        ("b ~ g + x", {"weights": "w"}, pred.KFold(4, 2)),
        ("k ~ g + offset(log(x))", {"family": "negative_binomial"}, pred.KFold(3, 1)),
        ("h ~ g + x", {}, pred.KFold(3, 1)),
        (und.Regression("k ~ g", dispersion="~ g"), {"weights": "x"}, pred.KFold(3, 1)),
    ],
)
@pytest.mark.parametrize("is_blind", [False, True])
def test_the_shortcut_holds_where_most_rows_are_copies(formula, options, plan, is_blind, monkeypatch):
    rng, n = np.random.default_rng(5), 30_000
    data = pd.DataFrame({"g": rng.choice(list("abcde"), n), "x": rng.integers(1, 7, n), "w": rng.random(n)})
    data["b"], data["k"] = rng.random(n) < data.x / 9, rng.negative_binomial(2, 2 / (2 + data.x))
    data["h"] = np.array(list("uvw"))[np.minimum(data.k, 2)]
    slow = pred.cross_validate(formula, data, plan, method="refit", **options)
    if is_blind:
        # Rows that the hash takes for copies may cost time, but never a wrong number.
        monkeypatch.setattr("understanding.linalg.blocks._keys", lambda block: block.y)
    fast = pred.cross_validate(formula, data, plan, **options)
    assert is_blind or fast.method == "joint IRLS"
    pd.testing.assert_frame_equal(fast.held_out, slow.held_out, rtol=1e-6)


@pytest.mark.parametrize("formula", ["hwy ~ displ + year + drv", "log(hwy) ~ displ + manufacturer"])
def test_a_later_log_score_of_least_squares_solves_no_fold_again(formula, monkeypatch):
    cars, plan = r_data("ggplot2", "mpg"), pred.KFold(3, 2)
    expected = pred.cross_validate(formula, cars, plan, metric="log_score", method="refit").estimate
    risk = pickle.loads(pickle.dumps(pred.cross_validate(formula, cars, plan)))
    monkeypatch.delattr("understanding.regression.shortcut.fit_folds")
    assert risk.score("log_score") == pytest.approx(expected, rel=1e-9)
