"""Exact derivatives, against central differences of the evaluator's own functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from understanding.formula.derivatives import RULES, differentiate
from understanding.formula.expressions import Call, Name, read_expression
from understanding.formula.functions import find_function


def read(code):
    return read_expression(code, str, lambda name: True)


@pytest.mark.parametrize("name", RULES)
def test_every_rule_agrees_with_the_function_that_formulas_call(name):
    names = "abc"[: len(RULES[name].partials)]
    points = np.random.default_rng(1).uniform(0.1, 0.9, (len(names), 20)) + (name == "arccosh")
    value, gradient = differentiate(
        Call(name, tuple(map(Name, names))), dict(zip(names, points, strict=True)), names
    )
    function = find_function(name, {})
    assert_allclose(value, function(*points))
    for step, argument in zip(1e-6 * np.eye(len(names))[:, :, None], names, strict=True):
        change = 1.0 * function(*(points + step)) - function(*(points - step))
        assert_allclose(gradient.get(argument, 0), change / 2e-6, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("code", ["1 / (1 + (x / e) ** b)", "1 / (1 + exp(b * (log(x) - log(e))))"])
@pytest.mark.parametrize("slope", [-2.0, 0.5])
def test_a_curve_at_its_asymptote_has_no_slope(code, slope):
    value, gradient = differentiate(read(code), {"x": np.array([0.0, 3]), "e": 3.0, "b": slope}, ["e", "b"])
    assert_allclose(value, [slope > 0, 0.5])
    assert_allclose([gradient["e"], gradient["b"]], [[0, slope / 12], [0, 0]], atol=1e-15)


def test_a_function_of_ones_own_is_differenced():
    x = np.linspace(1, 2, 5)
    _, gradient = differentiate(read("f(x, 2 * k)"), {"x": x, "k": 1.5}, ["k"], {"f": np.power})
    assert_allclose(gradient["k"], 2 * x**3 * np.log(x), atol=1e-8)
