"""Rows that are fitted with certainty add nothing to a likelihood, so the fit must be that of the other rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import prediction as pred
import understanding as und


def tables(code, count=3, n=300):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.normal(size=n), "g": rng.choice(list("abcdefgh"), n)}
    )
    eta = rows.x + rows.z / 2 + rng.normal(size=8)[rows.g.map("abcdefgh".index)] / 2
    latent = eta + rng.logistic(size=n)
    rows = rows.assign(
        y=(latent > 0) * 1,
        grade=np.array(list("abc"))[np.digitize(latent, [-1, 1])],
        k=rng.poisson(np.exp(rng.normal(size=n) / 2 - eta)),
        t=rng.exponential(np.exp(eta)),
        died=rng.random(n) < 0.8,
    )
    huge = rows.iloc[:count].assign(x=code, y=1, grade="c", k=0, died=False)
    return rows, pd.concat([rows, huge], ignore_index=True)


@pytest.mark.parametrize("code", [1e5, 99_999_999])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + z", "binomial"),
        ("k ~ x + z", "negative_binomial"),
        ("grade ~ x + z", "multinomial"),
        ("grade ~ x + z", "ordinal"),
        ("y ~ x + z + (1 | g)", "binomial"),
        ("k ~ x + z + absorb(g)", "poisson"),
        ("Surv(t, died) ~ x + z", "weibull"),
    ],
)
def test_a_code_in_certain_rows_changes_nothing(formula, family, code):
    both = [each.astype({"grade": pd.CategoricalDtype(list("abc"), True)}) for each in tables(code)]
    expected, found = (und.fit(formula, each, family=family) for each in both)
    assert found.converged
    assert not found.problems
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(found.coefficients[columns], expected.coefficients[columns], rtol=1e-5)


def test_a_product_of_skewed_predictors_is_not_taken_for_separation():
    rng = np.random.default_rng(3)
    small = pd.DataFrame(rng.lognormal(size=(400, 2)), columns=["x", "z"])
    small["y"] = (small.x * small.z / 2 - 1 + rng.logistic(size=400) > 0) * 1
    whole = pd.concat([small, (small * 1e3).assign(y=1)], ignore_index=True)
    fit, expected = und.fit("y ~ x * z", whole), smf.logit("y ~ x * z", small).fit(disp=0)
    np.testing.assert_allclose(fit.coefficients.estimate, expected.params, rtol=1e-6)
    np.testing.assert_allclose(fit.coefficients.std_error, expected.bse, rtol=1e-6)


def test_profiles_and_folds_follow_the_fit():
    rows, whole = tables(99_999_999)
    np.testing.assert_allclose(
        und.fit("y ~ x + z", whole).confint(), und.fit("y ~ x + z", rows).confint(), 1e-6
    )
    quick, slow = (
        pred.cross_validate("y ~ x + z", whole, pred.KFold(3, 1), method=method)
        for method in ("auto", "refit")
    )
    assert quick.estimate == pytest.approx(slow.estimate)


def test_true_separation_beside_huge_rows_is_still_found():
    whole = tables(1e7)[1]
    whole.loc[10:12, ["g", "y"]] = "rare", 0
    estimates = und.fit("y ~ x + z + g", whole).coefficients.estimate
    assert list(estimates.index[estimates.isna()]) == ["g[T.rare]"]


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (und.Regression("y ~ x + z"), 1e15),
        (und.Additive("y ~ x + s(z)"), 1e11),
        (und.Regression("k ~ x + z", "poisson", hurdle="~ x"), 1e5),
        (und.Regression("k ~ x + z", "poisson", hurdle="~ x"), 1e11),
        (und.Survival("Surv(t, died) ~ x + z"), 1e5),
    ],
)
def test_what_cannot_be_resolved_is_refused_by_name(model, code):
    with pytest.raises(und.FitError, match=r"x reaches 1e\+\d+ in rows that are fitted perfectly"):
        model.fit(tables(code)[1])


@pytest.mark.parametrize("code", [1e8, 1e9])
def test_huge_rows_that_leave_two_classes_open(code):
    # Such rows decide only the difference between those two slopes, which their size holds at zero.
    rows = tables(0)[0].assign(grade=lambda rows: np.where(rows.y, np.tile(["b", "c"], 150), "a"))
    huge = rows.iloc[:4].assign(grade=["b", "c", "b", "c"])
    fit = und.fit("grade ~ x", pd.concat([rows, huge.assign(x=code)], ignore_index=True))
    expected = smf.logit("y ~ x", rows).fit(disp=0)
    assert not fit.problems
    assert fit.coefficients.estimate["b", "x"] == pytest.approx(expected.params["x"], rel=1e-4)
    assert fit.coefficients.std_error["c", "x"] == pytest.approx(expected.bse["x"], rel=1e-4)
