"""Values whose squares leave double precision give the results of ordinary units, or a refusal that says why."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import understanding as und
from benchmarks.catalogue import ENTRIES

# About 1e160 and 1e-170. Powers of two change no digit, and so no tie.
extremes = pytest.mark.parametrize("unit", [2.0**532, 2.0**-565])
DATA = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (40, 4)), columns=["x", "z", "w", "y"])
DATA["y"] += DATA.x
SCALED = (pred.Tree, pred.Boosting, pred.SVM, pred.NeuralNet)
OF_NUMBERS = [entry.make("y ~ x + z") for entry in ENTRIES if entry.response in ("number", "positive")]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model.label)


@extremes
@each([learner("y ~ x + z", weights="w") for learner in SCALED])
def test_a_learner_ignores_the_units_of_predictors_and_weights(model, unit):
    scaled = DATA.assign(x=DATA.x * unit, w=DATA.w * 2.0 ** (np.log2(unit) // 2))
    assert_allclose(model.fit(scaled).predict(), model.fit(DATA).predict())


@extremes
@each(OF_NUMBERS)
def test_an_extreme_column_is_named(model, unit):
    for name in "y" if isinstance(model, SCALED) else "xy":
        with pytest.raises(und.DataError, match=f"{name} has values .* Rescale"):
            model.fit(DATA.assign(**{name: DATA[name] * unit}))


@pytest.mark.parametrize("term", ["x:z", "scale(x)", "poly(x, 2)"])
@pytest.mark.parametrize("unit", [1e90, 1e-90])
def test_a_term_can_be_extreme_though_its_columns_are_not(term, unit):
    with pytest.raises(und.TwoCulturesError, match="Rescale"):
        und.Regression(f"y ~ {term}").fit(DATA.assign(x=DATA.x * unit, z=DATA.z * unit))


@extremes
@each([und.Regression("y ~ x + z", "gamma", weights="w"), und.Ridge("y ~ x + z", weights="w")])
def test_extreme_weights_are_refused(model, unit):
    with pytest.raises(und.DataError, match="weights column 'w' has values"):
        model.fit(DATA.assign(w=DATA.w * unit))


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_dispersion_absorbs_the_units_of_weights(unit):
    model = und.Ridge("y ~ x + z", family="gamma", weights="w")
    assert_allclose(model.fit(DATA.assign(w=DATA.w * unit)).predict(), model.fit(DATA).predict(), rtol=1e-6)


def test_a_few_tiny_values_are_ordinary():
    data = DATA.assign(x=np.r_[1e-200, DATA.x[1:]])
    fit = und.Regression("y ~ x").fit(data)
    slope, intercept = np.polyfit(data.x, data.y, 1)
    assert_allclose(fit.predict(data[:2]), [intercept, intercept + slope * data.x[1]])
    assert_allclose(fit.predict(data[:1]), intercept)


@extremes
def test_maps(unit):
    expected = np.linalg.eigvalsh(DATA.corr())[::-1]
    assert_allclose(und.pca(DATA.assign(x=DATA.x * unit)).eigenvalues.iloc[:, 0], expected)
    for refused in (lambda: und.pca(DATA * unit, scale=False), lambda: und.mds(DATA * unit)):
        with pytest.raises(und.DataError, match="Rescale"):
            refused()


@pytest.mark.parametrize("family", ["beta", "student_t"])
def test_the_choice_of_errors_ignores_a_columns_units(family):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(1, 3, (2, 600))
    rows = pd.DataFrame({"x": x, "z": z, "y": 1 / (1 + np.exp(0.3 * z - rng.normal(size=600) * 0.04 * x**3))})
    plain, scaled = (und.fit("y ~ x + z", own, family=family) for own in (rows, rows.assign(z=z * 1e10)))
    assert "the dispersion changes" in plain.errors and scaled.errors == plain.errors
