import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import CASES, cases, eight_rows, r_data

import prediction as pred
import twocultures as tc
import understanding as und


@pytest.mark.parametrize("case", cases("step"))
def test_stepwise_takes_rs_path(case):
    fit, expect = und.Stepwise(case["formula"], case["criterion"]).fit(r_data(*case["data"])), case["expect"]
    assert (fit.n, fit.terms, fit.steps.move[1:].tolist()) == (expect["n"], expect["terms"], expect["path"])
    criterion = case["criterion"]
    assert_allclose([getattr(fit, criterion), fit.steps[criterion].iloc[-1]], expect["criterion"], rtol=1e-10)
    assert_allclose(fit.deviance, expect["deviance"], rtol=1e-10)
    assert list(fit.coefficients) == ["estimate"]


def test_the_best_subsets_are_those_of_leaps():
    case = CASES["subsets"]
    table = und.all_subsets(case["formula"], r_data(*case["data"])).table.loc[case["expect"]["size"]]
    assert_allclose(table.deviance, case["expect"]["rss"], rtol=1e-10)
    assert table["columns"].map(list).tolist() == case["expect"]["columns"]


def sample(seed, n=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)) + rng.normal(size=(n, 1)) + 5, columns=list("abc"))
    data["g"], data["h"], data["w"] = (
        rng.choice(list("pqrs"), n),
        rng.choice(list("uv"), n),
        rng.uniform(1, 3, n),
    )
    signal = 0.5 * (data.a - data.b) + (data.g == "q") * (data.a - 5) * 0.6 + 0.3 * (data.h == "u")
    data["y"], data["e"] = np.exp(0.3 * (signal + rng.normal(size=n))), rng.logistic(size=n) < signal
    return data.assign(twice=2 * data.a)


SCOPES = [
    ("log(y)", ["a", "b", "c", "g", "h", "a:g", "b:c"], {"weights": "w"}),
    ("y", ["a", "twice", "b", "g"], {}),
    ("y", ["0", "a", "g", "h"], {}),
    ("e", ["a", "b", "g", "h", "a:h"], {}),
    ("g", ["a", "b", "h"], {}),
]


def every_fit(left, terms, options, data):
    fixed, free = [term for term in terms if term == "0"] or ["1"], [term for term in terms if term != "0"]
    subsets = [s for size in range(len(free) + 1) for s in combinations(free, size)]
    subsets = [s for s in subsets if all(set(term.split(":")) <= set(s) for term in s)]
    return {frozenset(s): und.fit(f"{left} ~ {' + '.join([*fixed, *s])}", data, **options) for s in subsets}


@pytest.mark.parametrize(("left", "terms", "options"), SCOPES)
@pytest.mark.parametrize("seed", range(2))
def test_searches_agree_with_fitting_every_subset(left, terms, options, seed):
    data, formula = sample(seed), f"{left} ~ {' + '.join(terms)}"
    fits = every_fit(left, terms, options, data)
    for criterion in ("aic", "aicc", "bic"):
        value = {subset: getattr(fit, criterion) for subset, fit in fits.items()}
        best = und.all_subsets(formula, data, criterion, **options).terms
        assert_allclose(value[frozenset(best)], min(value.values()))
        for direction in ("forward", "backward", "both"):
            fit = und.Stepwise(formula, criterion, direction, **options).fit(data)
            own = frozenset(fit.terms)
            allowed = {"forward": lambda s, own=own: s > own, "backward": lambda s, own=own: s < own}.get(
                direction, bool
            )
            assert_allclose([getattr(fit, criterion), fit.steps[criterion].iloc[-1]], value[own])
            assert all(value[s] >= value[own] - 1e-6 for s in fits if len(s ^ own) == 1 and allowed(s))


@pytest.mark.parametrize(("left", "terms", "options"), [SCOPES[0], SCOPES[3]])
@pytest.mark.parametrize("prior", [None, 0.2, {"a": 0.9}, lambda terms: 1 + len(terms)])
def test_the_average_is_the_weighted_sum_of_every_fit(left, terms, options, prior):
    data = sample(3)
    fits = every_fit(left, terms, options, data)
    odds = {"a": 9} if isinstance(prior, dict) else dict.fromkeys(terms, 0.25 if prior == 0.2 else 1)
    before = [prior(s) if callable(prior) else np.prod([odds.get(term, 1) for term in s]) for s in fits]
    bic = np.array([fit.bic for fit in fits.values()])
    weights = before * np.exp((bic.min() - bic) / 2)
    weights /= weights.sum()
    assert_allclose(und.model_weights(list(fits.values()), before).posterior, weights)
    found = und.all_subsets(f"{left} ~ {' + '.join(terms)}", data, prior=prior, **options).posterior
    assert_allclose(found.inclusion[terms], [weights @ [term in s for s in fits] for term in terms])
    tables = [
        fit.with_model_errors().coefficients.reindex(found.coefficients.index, fill_value=0)
        for fit in fits.values()
    ]
    mean = weights @ [table.estimate for table in tables]
    variance = weights @ [table.std_error**2 + table.estimate**2 for table in tables] - mean**2
    assert_allclose(found.coefficients, np.transpose([mean, variance**0.5]), rtol=1e-4, atol=1e-6)
    assert max(map(len, str(found).splitlines())) <= 80


def noise(n, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, columns + 1))).add_prefix("v")


def test_occams_window_keeps_nearly_all_the_weight():
    # With orthogonal columns and many rows, each term's inclusion is its own Bayes factor's.
    data = pd.DataFrame(np.linalg.qr(noise(4000, 24) - noise(4000, 24).mean())[0] * 4000**0.5).add_prefix("v")
    t = np.linspace(0, 5, 24)
    data["v0"] += data.iloc[:, 1:] @ t / 4000**0.5
    found = und.all_subsets("v0 ~ .", data).posterior
    assert np.isfinite(found.window)
    assert_allclose(found.inclusion, 1 / (1 + 4000**0.5 * np.exp(-(t**2) / 2)), atol=0.03)


def test_start_keep_and_max_size():
    data = sample(0)
    fit = und.Stepwise("y ~ (a + b + g)^2 + c", "bic", start="y ~ a + b + g", keep=["c"]).fit(data)
    assert "c" in fit.terms
    assert fit.steps["rank"][0] == 7
    assert_allclose(und.fit(fit.formula, data).predict(data), fit.predict(data))
    table = und.all_subsets("y ~ a + b + c + g", data, keep="c", max_size=2).table
    assert (table.index.tolist(), all("c" in terms for terms in table.terms)) == ([1, 2], True)
    wide = noise(30, 60)
    assert und.all_subsets("v0 ~ .", wide, max_size=1).table.terms[1] == (wide.corr().v0[1:].abs().idxmax(),)


def test_the_bootstrap_tells_a_real_term_from_noise():
    data = noise(150, 4)
    fit = und.Stepwise("v0 ~ .", "bic").fit(data.assign(v0=data.v0 + data.v1))
    share = fit.stability(60).share
    assert share["v1"] == 1
    assert share[1:].mean() < 0.3
    assert "bootstrap" in str(fit)


def test_a_search_of_noise_shows_no_skill_and_is_not_ranked_by_aic():
    study = tc.compare({"mean": "v0 ~ 1", "search": und.Stepwise("v0 ~ .")}, noise(50, 500), pred.KFold(5, 1))
    assert study.risks["search"].score("r2") < 0
    assert "search" in study.unrankable


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: und.all_subsets("v0 ~ .", noise(200, 80)), r"80 terms give about 10\^24 subsets.*Stepwise"),
        (lambda: und.all_subsets("I(v0 > 0) ~ .", noise(200, 30)), "1,073,741,824 subsets"),
        (lambda: und.Stepwise("v0 ~ .", direction="backward").fit(noise(9, 30)), "forward"),
        (lambda: und.Stepwise("k ~ x", family="quasipoisson").fit(eight_rows()), "no likelihood"),
        (lambda: und.Stepwise("y ~ x", keep="w").fit(eight_rows()), "w is not a term"),
        (lambda: und.model_weights([und.fit("y ~ x", eight_rows()[k:]) for k in (0, 1)]), "differ in rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        call()


def test_resamples_without_an_event_are_left_out_and_counted():
    """With two events in 23 rows, 12% of resamples have none."""
    fit = und.Stepwise("Surv(Temperature, Blowby == 2) ~ Erosion + Total").fit(r_data("DAAG", "orings"))
    table = fit.stability(30)
    failed = int(re.search(r"leave out (\d+) of 30", str(table))[1])
    assert 1 <= failed <= 9
    np.testing.assert_allclose(selections := table.share * (30 - failed), selections.round(), atol=1e-9)
