"""A level is the same in two tables, whatever type each file gave it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import understanding as und

# The groups' means are 2, 5 and 11.
TRAIN = pd.DataFrame({"kids": ["1", "1", "2", "2", "3+", "3+"], "y": [1.0, 3, 4, 6, 10, 12]})


@pytest.mark.parametrize("dtype", ["int64", "float32", "Int8", "string", "category"])
def test_a_number_is_the_level_that_spells_it(dtype):
    new = pd.DataFrame({"kids": pd.Series([1, 2]).astype(dtype), "y": [2.1, 4.9]})
    fit = und.fit("y ~ kids", TRAIN)
    assert_allclose(fit.predict(new), [2, 5])
    assert pred.evaluate(fit, new).estimate == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("old", "new"), [("float32", "float64"), ("float64", "float32"), ("float64", "string")]
)
def test_precision_does_not_make_a_new_level(old, new):
    dose = pd.Series([0.1, 0.1, 0.2, 0.2, 0.3, 0.3])
    fit = und.fit("y ~ C(dose)", TRAIN.assign(dose=dose.astype(old)))
    assert_allclose(fit.predict(pd.DataFrame({"dose": dose.astype(new)})), [2, 2, 5, 5, 11, 11])


@pytest.mark.parametrize("term", ["I(kids == 1)", "I(kids in [1])", "I(dose == 0.1)", "I(0.1 == dose)"])
def test_a_comparison_finds_its_number(term):
    data = TRAIN.assign(dose=np.float32([0.1, 0.1, 0.2, 0.2, 0.3, 0.3]))
    assert_allclose(und.fit(f"y ~ {term}", data).predict(), [2, 2, 8, 8, 8, 8])


def test_values_that_differ_stay_apart():
    for old, new in ((["01", "2"], "1"), ([2**24, 5], 2**24 + 1), ([0.1, 5], 0.1 + 1e-12)):
        fit = und.fit("y ~ C(g)", TRAIN.assign(g=old * 3))
        with pytest.raises(und.DataError, match="never saw"):
            fit.predict(pd.DataFrame({"g": [new]}))


def test_what_cannot_be_matched_is_an_error():
    words = TRAIN.assign(sex=pd.Categorical(["f", "m"] * 3), code=["01", "1", "x"] * 2)
    with pytest.raises(und.DataError, match="same way in both tables"):
        pred.evaluate(und.fit("y ~ sex", words), words.assign(sex=[1, 2] * 3))
    with pytest.raises(und.DataError, match="'01' and '1'"):
        und.fit("y ~ code", words).predict(pd.DataFrame({"code": [1]}))
    with pytest.raises(und.FormulaError, match="levels are words"):
        und.fit("y ~ I(sex == 1)", words)
