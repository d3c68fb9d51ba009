import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import eight_rows

import twocultures as tc
import understanding as und
from understanding.regression.correlations import correlations


def with_correlations(first, second, between, n=200):
    """Columns y, a and b that have exactly these correlations."""
    noise = np.random.default_rng(0).normal(size=(n, 3))
    root = np.linalg.cholesky([[1, first, second], [first, 1, between], [second, between, 1]])
    return pd.DataFrame(np.linalg.qr(noise - noise.mean(axis=0)).Q @ root.T, columns=["y", "a", "b"])


def test_against_the_inverse_of_the_correlation_matrix():
    cement = tc.datasets.load("cement")[["y", "x1", "x2", "x3", "x4"]]
    plain = cement.corr().to_numpy()
    inverse = np.linalg.inv(plain)
    partial = -inverse[0, 1:] / np.sqrt(inverse[0, 0] * np.diag(inverse)[1:])
    semipartial = partial / np.sqrt(inverse[0, 0] * (1 - partial**2))
    table = correlations("y ~ .", cement).table
    assert_allclose(table.iloc[:, :3].T, [plain[0, 1:], partial, semipartial], rtol=1e-8)
    assert_allclose(table.p_value, und.fit("y ~ .", cement).coefficients.p_value[1:], rtol=1e-8)


@pytest.mark.parametrize(
    ("first", "second", "between", "relation", "suppressor"),
    [
        (0.5, 0.4, 0.0, "independent", ""),
        (0.5, 0.5, 0.6, "redundant", ""),
        (0.4, 0.4, -0.4, "complementary", ""),
        (0.5, 0.0, 0.6, "suppression", "b"),
        (0.25, 0.7, 0.7, "suppression", "a"),
    ],
)
def test_the_four_relations(first, second, between, relation, suppressor):
    pair = correlations("y ~ a + b", with_correlations(first, second, between)).pairs.loc["a", "b"]
    r2 = (first**2 + second**2 - 2 * first * second * between) / (1 - between**2)
    assert_allclose([pair.r, pair.r2, pair.sum_r2], [between, r2, first**2 + second**2], atol=1e-12)
    assert (pair.relation, pair.suppressor) == (relation, suppressor)


def test_a_weighted_factor_has_multiple_correlations():
    def r2(terms):
        return und.fit(f"y ~ {terms}", eight_rows(), weights="w").r2

    row = correlations("y ~ x + g", eight_rows(), weights="w").table.loc["g"]
    assert_allclose([row.zero_order**2, row.semipartial**2, row.df], [r2("g"), r2("x + g") - r2("x"), 2])


def test_a_copy_adds_nothing():
    result = correlations("y ~ x + z + c", eight_rows().eval("z = 2 * x").assign(c=0.1))
    assert_allclose(result.table.partial, 0)
    assert result.pairs.relation.to_dict() == {("x", "z"): "redundant"}
    assert "redundant" in str(result)


@pytest.mark.parametrize(
    ("formula", "message"), [("g ~ x", "event="), ("y ~ 1", "one term"), ("y ~ poly(x, 7)", "too few")]
)
def test_refusals(formula, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        correlations(formula, eight_rows())
