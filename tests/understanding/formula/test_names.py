import numpy as np
import pandas as pd
import pytest

import understanding as und
from understanding.formula import quote


def table(name):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y.1": rng.normal(size=30), name: rng.uniform(1, 2, size=30)})


@pytest.mark.parametrize("written", ["ph.ecog", "`a b`", 'Q("a b")', "class", "inf", "\N{MICRO SIGN}g"])
def test_a_column_is_named_as_it_was_written(written):
    fit = und.fit(f"y.1 ~ {written} + log({written})", table(written.strip('`Q(")')))
    assert list(fit.coefficients.index) == ["Intercept", written, f"log({written})"]
    assert fit.design.formula.text() == fit.formula
    assert fit.test(f"{written} = 0").p_value == pytest.approx(fit.anova().loc[written, "p_value"])
    assert "Q(" not in f"{fit}{fit.effects()}{fit.checks()}".replace(written, "")


def test_any_name_survives_being_written_out_and_read_again():
    rng = np.random.default_rng(1)
    pieces = [*"`\"'\\ .:~|(1\né", "a", "np.", "Q(u", "in", "nan"]
    for _ in range(100):
        name = "".join(rng.choice(pieces, size=rng.integers(1, 5)))
        first = und.fit(f"y.1 ~ sqrt({quote(name)})", data := table(name))
        again = und.fit(first.design.formula.text(), data)
        assert again.design.formula.predictors == (name,)
        assert again.terms == first.terms == [f"sqrt({quote(name)})"]


def test_an_error_names_the_column_as_it_was_written():
    with pytest.raises(und.FormulaError, match=r"a\.b\[0\]"):
        und.fit("y.1 ~ a.b[0]", table("a.b"))
