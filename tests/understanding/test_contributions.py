from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import prediction as pred
import twocultures as tc
import understanding as und
from tests.contracts.test_every_model import DATA, every_model, fitted

LOANS = tc.datasets.load("credit").dropna()
CARS = tc.datasets.load("mpg")


@every_model
def test_parts_add_up_to_the_prediction_on_the_links_scale(index):
    fit, new = fitted(index), DATA.head(4).assign(x=[0.3, np.nan, -1, 0.5])
    parts, (inner, rows) = fit.contributions(new), fit.explained_by(und.fits.Dataset(new))
    expected = inner.unrestored(rows, "error")
    expected = inner.predict_rows(rows, "error").values if expected is None else expected
    expected = expected.max(axis=1) if expected.ndim == 2 else expected
    assert parts.index.equals(new.index) and len(fit.contributions(new.head(0))) == 0
    assert_allclose(inner.explained_link.inverse(parts.sum(axis=1, skipna=False)), expected, rtol=1e-10)


def test_a_regressions_parts_are_its_centred_terms():
    fit = und.fit("Status ~ Income + I(Income ** 2) + Records", LOANS, event="bad")
    beta, parts = fit.coefficients["estimate"].to_numpy(), fit.contributions(LOANS)
    income = beta[1] * LOANS.Income + beta[2] * LOANS.Income**2
    assert list(parts) == ["baseline", "Income", "Records"]
    assert_allclose(parts["Income"], income - income.mean(), atol=1e-12)
    assert_allclose(parts["baseline"], logit(fit.predict(LOANS)).mean())
    extreme = LOANS.head(1).assign(Income=5000.0)  # its probability rounds to 1
    assert fit.predict(extreme).item() == 1 and np.isfinite(fit.contributions(extreme)).all(axis=None)


@pytest.mark.parametrize(
    "model", [und.Regression("hwy ~ displ * cyl * year"), pred.MARS("hwy ~ displ + cyl + year", degree=2)]
)
def test_joint_effects_are_shared_by_shapley_values(model):
    fit, row = model.fit(CARS.assign(year=CARS.year - 2000)), CARS.assign(year=CARS.year - 2000).iloc[[30]]
    background, names = pd.DataFrame(fit.background.values), ["displ", "cyl", "year"]
    exact = dict.fromkeys(names, 0.0)
    for order in permutations(names):
        for k, name in enumerate(order):
            before, after = (
                fit.predict(background.assign(**row[list(order[:m])].iloc[0])) for m in (k, k + 1)
            )
            exact[name] += (after - before).mean() / 6
    tolerance = 1e-9 if isinstance(model, pred.MARS) else 0.1  # three variables at once are sampled
    assert_allclose(fit.contributions(row)[names].iloc[0], list(exact.values()), atol=tolerance)


def test_parts_do_not_depend_on_the_other_rows_or_on_saving(tmp_path):
    for fit in (
        pred.Forest("hwy ~ displ + drv + cyl", trees=5).fit(CARS),
        und.fit("hwy ~ displ * drv", CARS),
    ):
        loaded = tc.load(tc.save(fit, tmp_path / "model.tcmodel", risk=False))
        assert_allclose(
            loaded.contributions(CARS.iloc[[7]]), fit.contributions(CARS.head(9)).iloc[[7]], atol=1e-12
        )


def test_reasons_name_what_pushes_most():
    fit = und.fit("Status ~ Seniority + Records + Amount", LOANS, event="bad")
    new = pd.DataFrame(
        {"Seniority": [0, 40, np.nan], "Records": ["yes", "no", "no"], "Amount": [900, 100, 900]}
    )
    parts = fit.contributions(new)
    assert parts.reasons().fillna("").to_numpy().tolist() == [
        ["Records", "Seniority", ""],
        [""] * 3,
        [""] * 3,
    ]
    assert parts.reasons(1, toward="lower").iloc[1, 0] == "Seniority" and "log odds" in str(parts)


def test_a_scorecard_adds_up_to_the_scaled_odds():
    fit = und.fit("Status ~ Seniority + Home + log(Amount)", LOANS, event="bad")
    card = fit.scorecard(score=500, odds=10, doubling=40)["points"]
    entries = [card.index[0], *(card.loc[[name]].index[1] for name in ("Seniority", "Home", "Amount"))]
    row = pd.DataFrame([dict(entries[1:])])
    good_odds = 1 / fit.predict(row).item() - 1
    assert card[entries].sum() == pytest.approx(500 + 40 * np.log2(good_odds / 10))
    assert fit.contributions(row).points(good="bad").sum(axis=None) == pytest.approx(
        600 + 20 * np.log2(1 / good_odds / 50)
    )
    assert set(card["Home"].index) == set(LOANS.Home)
    for other in (und.fit("Status ~ Seniority * Records", LOANS), und.fit("Amount ~ Price", LOANS)):
        with pytest.raises(und.OptionError, match="needs a logit"):
            other.scorecard()
