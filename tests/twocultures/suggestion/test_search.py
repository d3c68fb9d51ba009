import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import made_by

import prediction as pred
import understanding as und
from benchmarks.suggest_accuracy import left_alone, useless_dropped
from twocultures.suggestion.knots import knots_of, roundest
from twocultures.suggestion.model import TermSearch
from twocultures.suggestion.squares import Fitted, Squares, Term
from twocultures.suggestion.variables import Category, Number
from understanding.data.columns import as_factor


def choose(rng, *utilities):
    return np.array(list("uvw"))[
        np.argmax(np.array(utilities) + rng.gumbel(size=np.shape(utilities)), axis=0)
    ]


def unclipped(text):
    return re.sub(r"clip\((\w+|`[^`]+`), [^)]+\)", r"\1", text)


def changes(model, data, **options):
    steps = TermSearch(model, **options).route(data, 0).steps
    return {unclipped(step.change) for step in steps if not step.change.startswith("simplify")}


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (lambda d, e, rng: 3 * np.log(d.a) + d.b * d.c + 0.5 * e, {"log(a)", "b:c"}),
        (lambda d, e, rng: d.b**2 + e, {"I(b ** 2)"}),
        (lambda d, e, rng: 3 * (d.a > 5) + 0.5 * e, {"I(a > 5)"}),
        (lambda d, e, rng: 2 * np.log(d.a) * d.b + e, {"log(a):b"}),
        (lambda d, e, rng: d.b * d.g.map({"x": -1, "y": 0, "z": 1}) + e, {"b:g"}),
        (lambda d, e, rng: 4 * (d.a > 3) * (d.a <= 7) + 0.3 * e, {"cut(a, [3, 7])"}),
        (lambda d, e, rng: np.exp(0.2 * d.a + 0.4 * d.b + 0.2 * e), {"response log(y)"}),
        (lambda d, e, rng: rng.poisson(np.exp(0.2 * d.a + 0.5 * d.b)), {"family poisson"}),
        (lambda d, e, rng: 2 * d.b * d.c + rng.logistic(size=len(d)) > 0, {"b:c"}),
        (lambda d, e, rng: pd.cut(2 * d.b * d.c + rng.logistic(size=len(d)), [-99, -1, 1, 99]), {"b:c"}),
        (lambda d, e, rng: choose(rng, 0 * d.b, 2 * d.b * d.c, d.b), {"b:c"}),
    ],
)
def test_the_search_finds_the_terms_that_made_the_data(truth, expected):
    assert changes("y ~ .", made_by(truth)) == expected


def test_a_hinge_is_a_clipped_line_and_the_useless_variables_go():
    data = made_by(lambda d, e, rng: 3 * np.maximum(d.a - 6, 0) + 0.5 * e)
    assert TermSearch("y ~ .").fit(data).formula == "y ~ clip(a, 6, 10)"


def test_a_pure_product_is_found_among_a_hundred_columns():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 100))).add_prefix("x")
    data["y"] = data.x17 * data.x83 + data.x5 + rng.normal(size=600)
    terms = TermSearch("y ~ .").fit(data).terms
    assert {"x5", "x17:x83"} <= set(map(unclipped, terms))
    assert len(terms) < 8


@pytest.mark.parametrize("setting", ["normal", "uneven noise", "groups", "logistic"])
def test_a_true_formula_is_mostly_left_alone(setting):
    assert left_alone(setting, 300, runs=10) >= 0.8


def test_most_useless_variables_are_dropped():
    assert useless_dropped("normal", 300, runs=6) >= 0.8


def test_an_exact_fit_gains_nothing_from_its_rounding_errors():
    assert not TermSearch("y ~ a + b").fit(made_by(lambda d, e, rng: 9 + d.a + d.b / 3)).steps


def test_group_effects_pass_for_a_curve_only_when_the_groups_are_not_named():
    rng, site = np.random.default_rng(1), np.arange(600) // 30
    data = pd.DataFrame({"site": site, "x": rng.normal(size=20)[site], "z": rng.normal(size=600)})
    data["y"] = data.x + data.z + 2 * rng.normal(size=20)[site] + rng.normal(size=600)
    assert changes("y ~ x + z", data)
    assert not changes(und.Regression("y ~ x + z", groups="site"), data)


def test_offsets_weights_and_awkward_names_survive():
    data = made_by(lambda d, e, rng: rng.poisson(d.a * np.exp(0.3 * d.b**2)))
    data = data.rename(columns={"b": "net gain"}).assign(w=1 + (data.c > 0))
    model = und.Regression("y ~ `net gain` + offset(log(a))", "poisson", weights="w")
    chosen = TermSearch(model).fit(data).chosen.model
    assert chosen.formula.endswith(" + offset(log(a))")
    true_means = data.a * np.exp(0.3 * data["net gain"] ** 2)
    assert np.abs(np.log(chosen.fit(data).predict(data) / true_means)).mean() < 0.08
    assert (chosen.family, chosen.weights) == ("poisson", "w")


def test_no_value_takes_a_prediction_beyond_those_of_the_data():
    data = made_by(lambda d, e, rng: np.exp(np.log(d.a) + 0.3 * d.b * d.c + 0.1 * e))
    fit = TermSearch("y ~ .").fit(data).chosen
    ends = pd.DataFrame({"a": [-1e9, 1e9], "b": [1e9, -1e9], "c": 0.0, "g": "x"})
    assert_allclose(fit.predict(ends), fit.predict(ends.assign(a=[-1, 11], b=[5, -5])))
    assert (fit.predict(ends) < data.y.max()).all()


def test_a_few_wild_rows_do_not_lead_the_search():
    data = made_by(lambda d, e, rng: 3 * np.log(d.a) + d.b + 0.5 * e, 1000)
    data.loc[:1, "b"], data.loc[2:3, "y"] = 5000, [400, -300]
    fit = TermSearch("y ~ a + b + c").fit(data)
    assert set(fit.design.formula.predictors) == {"a", "b"}
    assert np.sqrt(np.mean((data.y - fit.predict(data))[4:] ** 2)) < 0.8


def test_alike_and_rare_levels_are_pooled_and_a_new_level_joins_the_rare():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": [*rng.choice(list("abcdefgh"), 800), "r1", "r2"]})
    data["y"] = 3 * data.g.isin(list("ab")) + rng.normal(size=802)
    fit = TermSearch("y ~ g").fit(data).chosen
    assert fit.formula == "y ~ pool(g, ['a', 'b'])"
    assert fit.predict(pd.DataFrame({"g": ["new"]}))[0] == pytest.approx(
        data.y[~data.g.isin(list("ab"))].mean()
    )


@pytest.mark.parametrize(("groups", "term"), [(None, "(1 | site)"), ("row", "pool(site, ")])
def test_many_levels_are_shrunk_or_where_that_cannot_be_pooled(groups, term):
    rng, site = np.random.default_rng(0), np.arange(900) % 60
    data = pd.DataFrame({"site": [f"s{k}" for k in site], "row": np.arange(900), "x": rng.normal(size=900)})
    data["y"] = data.x + rng.normal(size=60)[site] + rng.normal(size=900)
    assert term in TermSearch(und.Regression("y ~ x + site", groups=groups)).fit(data).formula


def test_a_given_random_effect_stays():
    data = made_by(lambda d, e, rng: d.b**2 + e).assign(site=np.arange(400) % 20)
    assert unclipped(TermSearch("y ~ b + (1 | site)").fit(data).formula) == "y ~ I(b ** 2) + (1 | site)"


def test_gaps_are_filled_in_the_formula_and_what_they_say_is_used():
    data = made_by(lambda d, e, rng: d.b + 3 * (d.c > 1) + 0.3 * e)
    data = data.assign(b=data.b.mask(data.c > 1), g=data.g.mask(data.a < 1), empty=np.nan)
    fit = TermSearch("y ~ a + b + g + empty").fit(data)
    again = und.fit(fit.formula, data)
    assert again.design.n == 400
    assert again.coefficients.estimate["is_missing(b)"] == pytest.approx(3, abs=0.3)
    assert fit.predict(data.assign(a=np.nan, b=np.nan)).notna().all()


def test_the_weekday_and_the_season_are_found_in_a_date():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=1100)
    y = (
        3 * (days.day_of_week >= 5)
        + 2 * np.sin(2 * np.pi * days.day_of_year / 365.25)
        + rng.normal(size=1100)
    )
    terms = TermSearch("y ~ day").fit(pd.DataFrame({"day": days, "y": y})).terms
    assert "pool(weekday(day), ['Sat', 'Sun'])" in terms
    assert any(term.startswith("cycle(day") for term in terms)


def test_a_bend_in_time_is_written_as_a_date():
    days = pd.date_range("2020-01-01", periods=200)
    y = np.maximum(np.arange(200) - 100, 0) / 10 + np.random.default_rng(0).normal(size=200) / 3
    # The hundredth day is the 10th of April.
    assert 'date("2020-04-' in TermSearch("y ~ day").fit(pd.DataFrame({"day": days, "y": y})).formula


@pytest.mark.parametrize("keep", ["c", ["c"], True])
def test_kept_terms_stay_as_written(keep):
    data = made_by(lambda d, e, rng: 3 * np.log(d.a) + 0.3 * e)
    terms = TermSearch("y ~ a + b + poly(c, 2)", keep=keep).fit(data).terms
    assert "poly(c, 2)" in terms
    assert ("b" in terms) == (keep is True)


def test_a_given_interaction_keeps_its_margins():
    data = made_by(lambda d, e, rng: d.b * (d.g == "x") + 3 * np.log(d.a) + 0.3 * e)
    assert {"b", "g", "b:g"} <= set(map(unclipped, TermSearch("y ~ a + b * g").fit(data).terms))


@pytest.mark.parametrize("direction", ["increasing", "decreasing"])
@pytest.mark.parametrize("response", ["y", "I(y > 3)", "I(1 / (y + 9))"])
def test_a_monotone_effect_never_turns(direction, response):
    data = made_by(lambda d, e, rng: 2 * np.sin(d.a) + 0.5 * d.a + d.b * (1 + d.a / 5) + 0.5 * e)
    fit = TermSearch(f"{response} ~ a + b", monotone={"a": direction}).fit(data)
    for b in (-1, 1):
        slopes = np.diff(fit.predict(pd.DataFrame({"a": np.linspace(-1, 12, 200), "b": b})))
        assert (slopes * (1 if direction == "increasing" else -1) >= -1e-12).all()
    assert direction == "decreasing" or "a" in fit.design.formula.predictors


def test_the_budget_and_max_terms_hold():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-2, 2, size=(1500, 30))).add_prefix("x")
    data = x.assign(y=(x**2 / np.arange(1, 31) ** 0.5).sum(axis=1) + 0.2 * rng.normal(size=1500) - 20)
    assert len(TermSearch("y ~ .").fit(data).terms) == 25
    steps = TermSearch("y ~ .", max_terms=3).fit(data).steps
    assert [step.sources for step in steps] == [{"x0"}, {"x1"}, {"x2"}]


def test_a_variance_that_follows_a_variable_gets_a_dispersion_formula():
    data = made_by(lambda d, e, rng: d.b**2 + e * np.exp(0.3 * d.a) / 10 - 5, 1000)
    assert unclipped(TermSearch("y ~ a + b").fit(data).chosen.model.dispersion) == "~ a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "log(a)"}, "which the formula lacks"),
        ({"monotone": {"z": "increasing"}}, "which the formula lacks"),
        ({"monotone": {"g": "increasing"}}, "g is a factor"),
        ({"monotone": {"a": "sideways"}}, "increasing"),
        ({"monotone": ["a"]}, "takes a dict"),
        ({"monotone": {"a": 1}, "keep": "a"}, "Choose one"),
    ],
)
def test_bad_rules_are_refused(options, message):
    with pytest.raises(und.OptionError, match=message):
        TermSearch("y ~ a + g", **options).fit(made_by(lambda d, e, rng: e))


def test_the_gain_of_a_change_is_that_of_refitting_with_random_effects_as_a_penalty():
    rng = np.random.default_rng(0)
    x, z, y, weights = *rng.normal(size=(3, 200)), rng.uniform(1, 2, 200)
    site, number = rng.integers(15, size=200), Number.of("x", "x", x)
    old = Term("x", "x", frozenset(), None, x[:, None])
    other = Term("z", "z", frozenset(), None, z[:, None])
    fit = Fitted.of(Squares(weights, {Category("s", "s", as_factor(site)): 3.0}), y[:, None], [old, other])
    values = number.ramps(np.array([0, 5, 9])).values

    def penalised(*columns):
        design = np.column_stack([np.eye(15)[site], np.ones(200), *columns]) * np.sqrt(weights)[:, None]
        design = np.vstack([design, np.sqrt(3) * np.eye(15, design.shape[1])])
        return np.linalg.lstsq(design, np.append(y * np.sqrt(weights), np.zeros(15)))[1][0]

    assert fit.loss(old) == pytest.approx(penalised(z) - penalised(z, x), rel=1e-6)
    gain = fit.problem(number.coding, old).gain(values)
    assert gain == pytest.approx(penalised(z) - penalised(z, number.coding.expand(values)), rel=1e-6)


def test_knots_are_round_and_increase_whatever_the_scale():
    assert roundest(np.array([0.93, -1.2, 1234.5]), np.array([1.07, 3, 1261])).tolist() == [1, 0, 1250]
    rng = np.random.default_rng(0)
    for _ in range(60):
        x = np.sort(rng.standard_t(rng.integers(1, 9), rng.integers(5, 500)) + rng.choice([0, 1e6]))
        x = np.round(x, rng.integers(0, 4)) * 10.0 ** rng.integers(-30, 30)
        knots, first, last = knots_of(x, 20)
        assert (np.diff(knots) > 0).all()
        assert knots[first] <= np.median(x) <= knots[last]
        assert_allclose(np.clip(x, knots[0], knots[-1]), x, rtol=1e-8)


@pytest.mark.parametrize("noise", [1, 0])
def test_a_formula_stands_only_if_its_monotone_effects_go_their_way(noise):
    for seed in range(6):
        data = made_by(lambda d, e, rng: 0.1 * d.a - 0.02 * d.b + noise * e, 200, seed)
        fit = TermSearch("y ~ a + b", monotone={"b": "increasing"}).fit(data)
        low, high = fit.predict(pd.DataFrame({"a": 5, "b": [-1, 1]}))
        assert high >= low


@pytest.mark.parametrize(("formula", "most"), [("y ~ a + (a | g)", None), ("y ~ a", 0)])
def test_a_direction_that_cannot_be_held_is_refused(formula, most):
    with pytest.raises(und.OptionError, match=r"direction|cannot hold"):
        TermSearch(formula, most, monotone={"a": "increasing"}).fit(made_by(lambda d, e, rng: d.a + e))


@pytest.mark.parametrize("has_gaps", [False, True])
def test_given_products_and_powers_go_flat_on_a_new_scale(has_gaps):
    data = made_by(lambda d, e, rng: np.exp(0.2 * d.a + 0.1 * d.a * d.b + 0.1 * d.b**2 + 0.2 * e))
    data["b"] = data.b.mask(has_gaps & (data.index % 50 == 0))
    fit = TermSearch("y ~ a * b + I(b ** 2)").fit(data)
    assert fit.formula.startswith("log(y)") and not fit.problems
    wild = fit.predict(pd.DataFrame({"a": [5, 500], "b": [100, 1]}))
    assert wild.max() < 2 * data.y.max()


def test_codes_kept_as_text_may_have_gaps():
    data = made_by(lambda d, e, rng: d.a + e).assign(code=[f"{row % 30:05}" for row in range(400)])
    data["code"] = data.code.mask(data.index % 11 == 0)
    for model in (TermSearch("y ~ a + code"), pred.Imputed(pred.Tree("y ~ a + code"))):
        assert model.fit(data).predict(data).notna().all()
    with pytest.raises(und.DataError, match="numbers as text"):
        TermSearch("y ~ a + code").fit(data.assign(code=data.code + ".5"))


def test_knots_are_chosen_on_the_columns_that_are_then_fitted():
    number, places = Number.of("x", "x", np.linspace(0, 10, 500)), np.array([0, 3, 8, 20, 24])
    ramps = np.diff(number.atoms[:, places], axis=1) / np.diff(number.places[places])
    assert_allclose(ramps, number.ramps(places).values / np.diff(number.knots[places]), atol=1e-12)


def test_a_monotone_curve_may_bend_in_its_lower_half():
    data = made_by(lambda d, e, rng: np.interp(d.a, [1, 2, 3, 4, 8, 9], [0, 3, 3, 6, 6, 9]) + 0.2 * e)
    fit = TermSearch("y ~ a", monotone={"a": "increasing"}, rescale=False).fit(data)
    assert fit.chosen.sigma < 0.3


def test_a_product_that_would_explode_where_there_are_no_rows_is_not_taken():
    # Level x has only small values of a, over which its slope is steep.
    data = made_by(lambda d, e, rng: e, 1500)
    data["a"] = data.a.where(data.g != "x", data.a / 10)
    data["y"] = np.exp(0.1 * data.a + 1.5 * data.a * (data.g == "x") + 0.3 * data.y)
    fit = TermSearch("y ~ a + g").fit(data)
    assert fit.predict(pd.DataFrame({"a": [10], "g": "x"}))[0] < 5 * data.y.max()


def test_knots_stay_apart_in_a_column_that_spans_many_orders_of_size():
    knots, first, last = knots_of(np.logspace(-60, 10, 300), 30)
    assert (np.diff((knots - knots[last]) / (knots[last] - knots[first])) > 0).all()
