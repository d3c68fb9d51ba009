import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks.suggest_accuracy import left_alone
from twocultures.suggestion.model import TermSearch
from twocultures.suggestion.price import price_in, price_of_interpretability
from twocultures.suggestion.suggest import suggest

THREE_FOLDS = pred.KFold(3, repeats=1)


def sample(truth, n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.uniform(0.2, 10, n), "b": rng.normal(size=n), "c": rng.normal(size=n)})
    data["g"] = rng.choice(list("xyz"), n)
    return data.assign(y=truth(data, rng.normal(size=n), rng))


def curved(d, noise, rng):
    return 3 * np.log(d.a) + d.b * d.c + 0.5 * noise


def choose(rng, *utilities):
    return np.array(list("uvw"))[
        np.argmax(np.array(utilities) + rng.gumbel(size=np.shape(utilities)), axis=0)
    ]


def changes(model, data, **options):
    return [step.change for step in TermSearch(model, **options).fit(data).steps]


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (curved, {"log(a)", "b:c"}),
        (lambda d, e, rng: d.b**2 + e, {"I(b ** 2)"}),
        (lambda d, e, rng: 3 * np.maximum(d.a - 6, 0) + 0.5 * e, {"hinge(a - 6)"}),
        (lambda d, e, rng: 3 * (d.a > 5) + e, {"I(a > 5)"}),
        (lambda d, e, rng: 2 * np.log(d.a) * d.b + e, {"log(a):b"}),
        (lambda d, e, rng: d.b * d.g.map({"x": -1, "y": 0, "z": 1}) + e, {"b:g"}),
        (lambda d, e, rng: np.exp(0.2 * d.a + 0.4 * d.b + 0.2 * e), {"response log(y)"}),
        (lambda d, e, rng: rng.poisson(np.exp(0.2 * d.a + 0.5 * d.b)), {"family poisson"}),
        (lambda d, e, rng: 2 * d.b * d.c + rng.logistic(size=len(d)) > 0, {"b:c"}),
        (lambda d, e, rng: pd.cut(2 * d.b * d.c + rng.logistic(size=len(d)), [-99, -1, 1, 99]), {"b:c"}),
        (lambda d, e, rng: choose(rng, 0 * d.b, 2 * d.b * d.c, d.b), {"b:c"}),
    ],
)
def test_the_search_finds_the_terms_that_made_the_data(truth, expected):
    assert set(changes("y ~ .", sample(truth))) == expected


def test_a_spline_replaces_its_variable_so_that_nothing_is_aliased():
    fit = TermSearch("y ~ a + b").fit(sample(lambda d, e, rng: 3 * np.sin(d.a) + e)).chosen
    assert fit.terms[0].startswith("ns(a")
    assert fit.terms[1:] == ["b"]
    assert fit.coefficients["estimate"].notna().all()


@pytest.mark.parametrize("setting", ["normal", "uneven noise", "groups", "logistic"])
def test_a_true_formula_is_mostly_left_alone(setting):
    assert left_alone(setting, 300, runs=10) >= 0.8


def test_an_exact_fit_gains_nothing_from_its_rounding_errors():
    assert changes("y ~ a + b", sample(lambda d, e, rng: 9 + d.a + d.b / 3)) == []


def test_group_effects_pass_for_a_curve_only_when_the_groups_are_not_named():
    rng, site = np.random.default_rng(1), np.arange(600) // 30
    data = pd.DataFrame({"site": site, "x": rng.normal(size=20)[site], "z": rng.normal(size=600)})
    data["y"] = data.x + 2 * rng.normal(size=20)[site] + rng.normal(size=600)
    assert changes("y ~ x + z", data)
    assert not changes(und.Regression("y ~ x + z", groups="site"), data)


def test_offsets_weights_and_awkward_names_survive():
    data = sample(lambda d, e, rng: rng.poisson(d.a * np.exp(0.3 * d.b**2)))
    data = data.rename(columns={"b": "net gain"}).assign(w=1 + (data.c > 0))
    model = und.Regression("y ~ `net gain` + offset(log(a))", "poisson", weights="w")
    chosen = TermSearch(model).fit(data).chosen.model
    assert chosen.formula == "y ~ `net gain` + I(`net gain` ** 2) + offset(log(a))"
    assert (chosen.family, chosen.weights) == ("poisson", "w")


def test_a_log_chosen_in_a_fold_still_predicts_a_held_out_zero():
    data = sample(curved)
    fit = TermSearch("y ~ a + b + c").fit(data)
    new = pd.DataFrame({"a": [0.0, data.a.min(), np.nan], "b": 1.0, "c": 1.0})
    zero, least, missing = fit.predict(new)
    assert zero == pytest.approx(least)
    assert np.isnan(missing)


def test_a_pure_product_is_found_among_many_variables():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 25))).add_prefix("x")
    data["y"] = data.x17 * data.x23 + rng.normal(size=400)
    assert changes("y ~ .", data) == ["x17:x23"]


@pytest.fixture(scope="module")
def data():
    return sample(curved)


@pytest.fixture(scope="module")
def found(data):
    return suggest("y ~ a + b + c", data, plan=THREE_FOLDS)


def test_the_risk_is_that_of_searching_again_in_each_fold(found, data):
    for risk, terms in [(found.risk, 8), (found.risks[0], 1)]:
        nested = pred.cross_validate(TermSearch("y ~ a + b + c", terms), data, THREE_FOLDS)
        assert_allclose(risk.held_out.predicted, nested.held_out.predicted, rtol=1e-10)
    assert found.risk.lower < 0.5 < found.risk.upper


def test_steps_give_the_share_of_the_gap_in_squared_error(found):
    start, boosting, steps = found.start.estimate, found.black_box.estimate, found.steps
    assert_allclose(steps.gap_closed, (start**2 - steps.risk**2) / (start**2 - boosting**2))
    assert steps.picked.tolist() == [1, 1]
    assert steps.risk.iloc[-1] == found.risk.estimate


def test_the_formula_can_be_fitted_as_returned_and_as_printed(found, data):
    assert und.fit(found.formula, data).sigma == pytest.approx(0.5, rel=0.1)
    broken = found.formula.replace(" + ", "\n  + ")
    assert_allclose(und.fit(broken, data).predict(data), found.model.fit(data).predict(data))
    assert found.formula in str(pickle.loads(pickle.dumps(found)))
    assert json.loads(tc.to_json(found))["table"][0]["term"] == found.steps.term.iloc[0]
    assert len(found.plot().axes[0].get_yticklabels()) == 3


def test_a_true_formula_comes_back_as_given_and_a_given_family_stays():
    kept = suggest("y ~ a + b", sample(lambda d, e, rng: d.a + e, 150), plan=THREE_FOLDS)
    assert (kept.formula, len(kept.steps)) == ("y ~ a + b", 0)
    assert "keep the formula" in str(kept)
    counts = sample(lambda d, e, rng: rng.poisson(np.exp(0.3 * d.a)), 150)
    fixed = suggest("y ~ a", counts, 1, family="gaussian", plan=THREE_FOLDS)
    assert fixed.model.family == "gaussian"
    assert fixed.formula.startswith("y ~")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {}, "own variables"),
        ("y ~ a", {"max_terms": 0}, "max_terms"),
        (pred.Forest("y ~ a"), {}, "formula or a Regression"),
    ],
)
def test_bad_requests_are_refused(data, formula, options, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        suggest(formula, data, **options)


def test_the_price_is_split_as_the_data_were_made():
    # 2 * c * sign(a - 5.1) leaves any additive model a variance of 4.
    data = sample(lambda d, e, rng: d.b**2 + 2 * d.c * np.sign(d.a - 5.1) + 0.3 * e, 1500)
    box = pred.Boosting("y ~ a + b + c", rounds=80, features=1)
    price = price_of_interpretability(["y ~ a", "y ~ a + b + c"], data, box, plan=THREE_FOLDS, metric="mse")
    best_additive = pred.cross_validate("y ~ a + b + c + I(b**2)", data, THREE_FOLDS, metric="mse")
    assert price.curvature.lower < price.formula.estimate - best_additive.estimate < price.curvature.upper
    assert price.interaction.estimate == pytest.approx(4, rel=0.2)
    assert price.estimate == pytest.approx(price.curvature.estimate + price.interaction.estimate)
    assert "Where it is paid" in str(price)
    with pytest.raises(und.TwoCulturesError, match="same variables"):
        price_of_interpretability("y ~ a", data, box)
    assert len(price.plot().axes) == 2


def test_a_comparison_lends_its_risks_and_the_price_is_found_where_it_was_put():
    data = sample(lambda d, e, rng: d.a + 4 * d.b * (d.g == "x") * np.sign(d.c) + 0.3 * e, 600)
    models = {"line": "y ~ .", "box": pred.Boosting("y ~ .", rounds=100, features=1)}
    study = tc.compare(models, data, THREE_FOLDS)
    price = price_in(study)
    assert price.black_box is study.risks["box"]
    assert price.estimate == pytest.approx(study.table.delta["line"])
    assert price.where.index[0] == "g = x"
    assert "Where it is paid" in str(price)
    assert "additive" not in vars(price)  # a report must not pay for a search in every fold
    assert price_in(tc.compare(["y ~ a", "y ~ b"], data, THREE_FOLDS)) is None
