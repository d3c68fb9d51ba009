"""What holds for every model in the product. A new model is added to the catalogue, or the last test fails."""

import copy
import dataclasses
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks.catalogue import ENTRIES, REGRESSION
from benchmarks.field import require_tabled
from understanding.display.html import render_html

LEFT = {"number": "y", "positive": "y", "log": "log(y)", "event": "b", "trials": "k + f", "count": "k"}
LEFT |= {"classes": "c", "ordered": "C(c)", "zeros": "k0", "amount": "a", "share": "s", "tailed": "t"}
LEFT |= {"survival": "Surv(u, e)", "entry": "Surv(v, u, e)"}


def formula_for(entry):
    return f"{LEFT[entry.response]} ~ {'s(x)' if entry.smooth else 'x'} + z + g"


MODELS = [entry.make(formula_for(entry)) for entry in ENTRIES]
every_model = pytest.mark.parametrize(
    "index",
    range(len(MODELS)),
    ids=[f"{m.label} {m.family or ''} {m.link_name or ''}".strip() for m in MODELS],
)


def sample(n=90):
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n), "g": rng.choice(list("abc"), n)})
    data["y"] = np.exp(0.4 * data.x + rng.normal(0, 0.2, n))
    data["b"] = np.where(rng.logistic(size=n) < 1.5 * data.x, "yes", "no")
    data["c"] = np.array(["1 low", "2 mid", "3 top"])[np.digitize(data.x + rng.logistic(size=n), [-0.7, 0.7])]
    data["k"], data["f"] = rng.negative_binomial(3, 3 / (3 + 3 * data.y * data.z)), rng.poisson(5, n) + 1
    is_seen = rng.logistic(size=n) < 1 + data.x / 2
    data["k0"], data["a"], data["s"] = (
        data.k * is_seen,
        data.y * is_seen * rng.gamma(1, 1, n),
        data.y / (1 + data.y),
    )
    data["t"] = 5 + data.x + rng.standard_t(3, n) / 2
    data["u"], data["e"] = data.y * rng.uniform(0.8, 1.25, n), 1 * (rng.random(n) < 0.85)
    data["v"] = data.u * rng.uniform(0, 0.5, n)
    return data.set_axis([f"r{row % 80}" for row in range(n)])


DATA = sample()
# With no strong effect, every link has its maximum inside the range of the mean, and so has a shortcut.
GENTLE = DATA.assign(x=np.cos(np.arange(len(DATA)) ** 2.0))


@cache
def fitted(index):
    return MODELS[index].fit(DATA, seed=1)


@every_model
def test_a_fit_goes_into_a_paper_s_table_and_methods(index):
    require_tabled(fitted(index))
    assert fitted(index).account.method in tc.methods(fitted(index)).text


@every_model
def test_a_model_is_an_immutable_value_that_leaves_the_data_alone(index):
    model = MODELS[index]
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.formula = "y ~ 1"
    again = pickle.loads(pickle.dumps(model)).fit(DATA, seed=1)
    assert_allclose(again.predict(DATA), fitted(index).predict(DATA), rtol=1e-12)
    pd.testing.assert_frame_equal(DATA, sample())


@every_model
def test_a_row_is_predicted_the_same_alone_in_a_batch_and_after_pickling(index):
    fit, new = fitted(index), DATA[["g", "z", "x"]]
    together = fit.predict(new)
    assert together.index.equals(DATA.index)
    assert_allclose(fit.predict(new.iloc[[7]]), together.iloc[[7]], rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(new[::-1]), together[::-1], rtol=1e-9)
    assert len(fit.predict(new.head(0))) == 0


WEIGHTED = pytest.mark.parametrize(
    "model",
    [
        m
        for m in MODELS
        if isinstance(m, und.Regression | und.Additive | und.Absorbed) and m.link_name in (None, "log")
    ],
    ids=lambda model: f"{model.label} {model.family or ''}",
)
WEIGHTS = 1 + np.arange(len(DATA)) % 3


def assert_same_findings(first, second):
    for find in (lambda fit: fit.anova(), lambda fit: fit.effects()):
        ours, theirs = (find(fit).select_dtypes("number") for fit in (first, second))
        assert_allclose(ours, theirs, rtol=2e-3, atol=1e-6)


@WEIGHTED
def test_nothing_depends_on_the_scale_of_sampling_weights(model):
    weighted = model.with_defaults(weights="w", weights_are="sampling")
    small, large = (weighted.fit(DATA.assign(w=WEIGHTS * unit)) for unit in (1e-4, 1e3))
    assert_same_findings(small, large)
    if small.target.outcome == "number" and not small.family.quasi:
        method = None if isinstance(model, und.Absorbed) else "model"
        ours, theirs = (fit.intervals(DATA.head(3), "observation", method=method) for fit in (small, large))
        assert_allclose(ours, theirs, rtol=1e-4)


@WEIGHTED
def test_counts_give_the_tests_and_effects_of_repeated_rows(model):
    table = model.with_defaults(weights="w", weights_are="counts").fit(DATA.assign(w=WEIGHTS))
    assert_same_findings(table, model.fit(DATA.iloc[np.repeat(np.arange(len(DATA)), WEIGHTS)]))


@pytest.mark.parametrize("left", ["y", "c"])
def test_counts_give_the_nested_tests_and_the_named_rows_of_repeated_rows(left):
    found = []
    repeated, counted = (
        DATA.iloc[np.repeat(np.arange(len(DATA)), WEIGHTS)],
        {"weights": "w", "weights_are": "counts"},
    )
    for data, options in ((repeated, {}), (DATA.assign(w=WEIGHTS), counted)):
        small, large = (und.fit(f"{left} ~ {right}", data, **options) for right in ("x", "x + z + g"))
        names = [text.get_text() for ax in large.plot().axes for text in ax.texts]
        found.append((und.anova(small, large), names))
    assert_allclose(found[1][0], found[0][0], rtol=1e-6)
    assert found[1][1] == found[0][1] and bool(found[0][1]) == (left == "y")


@every_model
def test_predictions_are_in_the_responses_units(index):
    predicted, left = fitted(index).predict(DATA), LEFT[ENTRIES[index].response]
    if "c" in left:
        assert_allclose(predicted.sum(axis=1), 1)
        assert_allclose(predicted.mean(), DATA.c.value_counts(normalize=True)[predicted.columns], atol=0.06)
    else:
        observed = {**DATA, "b": DATA.b == "yes", "k + f": DATA.k / (DATA.k + DATA.f)}.get(left, DATA.y)
        observed = np.minimum(DATA.u, fitted(index).family.horizon) if "Surv" in left else observed
        trials = DATA.k + DATA.f if left == "k + f" else None
        # Decisions, unlike means, need not average out to the response.
        tolerance = 0.25 if isinstance(MODELS[index], pred.Thresholded) else 0.1
        assert_allclose(*np.average([predicted, observed], axis=1, weights=trials), rtol=tolerance)
        assert np.corrcoef(predicted, observed)[0, 1] > 0.25


@every_model
def test_a_fit_predicts_without_its_rows_and_holds_none_of_them(index):
    fit = fitted(index)
    stored = pickle.dumps(fit.without_rows())
    assert_allclose(pickle.loads(stored).predict(DATA), fit.predict(DATA), rtol=1e-12)
    assert b"r17" not in stored and DATA.x.to_numpy()[:3].tobytes() not in stored
    assert b"r17" in pickle.dumps(fit)
    with pytest.raises(und.DataError, match="needs the training rows"):
        fit.without_rows().predict()


@every_model
def test_a_name_from_another_library_is_answered_and_copying_still_works(index):
    fit = copy.deepcopy(fitted(index))
    for name in ("params", "bse", "pvalues", "conf_int", "rsquared", "resid", "llf", "fittedvalues", "coef_"):
        with pytest.raises(AttributeError, match=r"Use fit|\. .* has no ") as error:
            getattr(fit, name)
        if code := re.search(r"Use (fit[^ ,]*(?:, '\w+'\]\])?)[.,]", str(error.value)):
            assert eval(code[1]) is not None


@every_model
def test_a_fit_offers_what_the_catalogue_says_and_explains_the_rest(index):
    fit, offers = fitted(index), ENTRIES[index].offers
    assert {name for name in REGRESSION if hasattr(fit, name)} == offers
    for name in REGRESSION - offers:
        with pytest.raises(und.OptionError, match="has no"):
            getattr(fit, name)
    assert fit.converged and fit.formula.partition(" ~ ")[0] == LEFT[ENTRIES[index].response]
    if "effects" in offers:
        assert np.isfinite(fit.effects("x")["estimate"]).all()


@every_model
def test_missing_values_and_unseen_levels_follow_one_rule(index):
    fit, new = fitted(index), DATA.head(3)
    gaps = np.isnan(fit.predict(new.assign(x=[0, np.nan, 0])).to_numpy().reshape(3, -1)[:, 0])
    fills = isinstance(MODELS[index], pred.Imputed | und.MultiplyImputed | tc.TermSearch)
    assert gaps.tolist() == [False, not fills, False]
    assert np.isfinite(fit.predict(new.assign(g="new"), unseen="average")).all(axis=None)
    if any("g" in term for term in fit.terms) and not isinstance(MODELS[index], pred.MARS):
        with pytest.raises(und.DataError, match="'new'"):
            fit.predict(new.assign(g="new"))


@every_model
def test_a_fit_describes_itself_within_80_columns(index):
    fit = fitted(index)
    text = str(fit)
    assert len(text.splitlines()) > 3 and max(map(len, text.splitlines())) <= 80
    assert "nan" not in text.lower().split()
    assert "<table" in render_html(fit.summary()) or "<dl" in render_html(fit.summary())
    assert (str(fit.summary()), fit.summary()._repr_html_()) == (text, fit._repr_html_())


@every_model
def test_cross_validation_equals_refitting_and_takes_the_shortcut_that_it_should(index):
    model, plan = MODELS[index], pred.KFold(3, 1)
    data = GENTLE if fitted(index).family.is_bounded else DATA
    risk = tc.compare([model], data, plan).risks[model.label]
    assert risk.lower < risk.estimate < risk.upper
    assert (risk.method != "refit") == ENTRIES[index].shortcut
    if risk.method != "refit":
        refitted = pred.cross_validate(model, data, plan, method="refit").held_out
        pd.testing.assert_frame_equal(risk.held_out, refitted, rtol=1e-6, atol=1e-6)


@every_model
def test_cross_validation_never_sees_the_held_out_response(index):
    """The folds are fixed, since stratified ones would follow the classes as they change."""
    model, folds = MODELS[index], np.arange(len(DATA)) % 3
    data = GENTLE if fitted(index).family.is_bounded else DATA
    changed = data.copy()
    for column in [*"ybckfastuev", "k0"]:
        changed.loc[folds == 0, column] = data[column].to_numpy()[folds == 0][::-1]
    before, after = (
        pred.cross_validate(model, rows, PredefinedSplit(folds)).table for rows in (data, changed)
    )
    assert (before.observed != after.observed).any()
    assert_allclose(after.predicted[0, folds == 0], before.predicted[0, folds == 0], rtol=1e-6, atol=1e-7)
    assert not np.allclose(after.predicted[0, folds != 0], before.predicted[0, folds != 0], rtol=1e-4)


def test_every_public_model_is_covered():
    public = [getattr(package, name) for package in (und, pred, tc) for name in package.__all__]
    models = {item for item in public if isinstance(item, type) and issubclass(item, und.Model)}
    assert models - {und.Model, und.FormulaModel, und.Wrapper} == set(map(type, MODELS))
