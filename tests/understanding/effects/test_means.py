"""Marginal means and their contrasts, against emmeans and against arithmetic."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import eight_rows, r_data

import understanding as und
from understanding.inference.multiplicity import largest_t_tail, range_tail

CASES = json.loads((Path(__file__).parents[2] / "reference" / "means.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_means_and_contrasts_agree_with_emmeans(case):
    fit = und.fit(case["formula"], r_data(*case["source"]), **case["options"] or {})
    found = {
        "means": fit.means(**case["call"]),
        "contrasts": fit.contrasts(**case["call"], **case["contrast"] or {}),
    }
    for kind, table in found.items():
        expected = pd.DataFrame(case[kind], dtype=float)
        # A generalised mixed model has degrees of freedom here and none in emmeans, and lme4's Hessian has 5 digits.
        is_rough = case["id"] == "logistic with groups"
        exact = ["estimate", "std_error"]
        known = expected["estimate"].notna().to_numpy()
        assert (table["estimate"].notna() == known).all()
        assert_allclose(
            table.loc[known, exact], expected.loc[known, exact], rtol=1e-5 if is_rough else 1e-6, atol=1e-9
        )
        if is_rough:
            continue
        if "df" in table:
            # Satterthwaite's come from numerical derivatives on both sides.
            assert_allclose(table.loc[known, "df"], expected.loc[known, "df"], rtol=1e-5)
        if kind == "contrasts":
            assert_allclose(table["p_value"], expected["p_value"], atol=1e-3)
        # emmeans lets the bounds of a class's probability pass 0 and 1, and simulates those of the multivariate t.
        if (kind, case["id"]) != ("means", "multinomial"):
            share = 5e-3 if kind == "contrasts" and case["id"] in ("dunnett", "a number") else 1e-5
            gaps = table[["lower", "upper"]].to_numpy() - expected[["lower", "upper"]].to_numpy()
            assert (np.abs(gaps).max(axis=1) < share * (expected["upper"] - expected["lower"]))[known].all()


@pytest.mark.parametrize(("means", "df"), [(2, 1), (3, 2.5), (6, 30), (40, 7), (12, 5000)])
def test_the_studentised_range_is_scipys(means, df):
    t = np.array([0.3, 2.5, 4.5])
    expected = stats.studentized_range.sf(np.sqrt(2) * t, means, df)
    assert_allclose(range_tail(means, t, np.full(3, df)), expected, rtol=1e-6, atol=1e-9)


def test_the_multivariate_t_of_all_pairs_is_the_studentised_range():
    first, second = np.triu_indices(6, 1)
    t, df = np.linspace(0.5, 4, 8), np.full(8, 12.0)
    assert_allclose(
        largest_t_tail(np.eye(6)[first] - np.eye(6)[second])(t, df), range_tail(6, t, df), atol=5e-4
    )


@pytest.fixture(scope="module")
def births():
    return r_data("MASS", "birthwt")


def test_over_the_rows_gives_marginal_risks_and_their_ratio(births):
    fit = und.fit("low ~ smoke + C(race) + lwt", births)
    matrices = [
        fit.design.encoding.apply(fit.rows_to_predict(births.assign(smoke=k))).matrix() for k in (0, 1)
    ]
    chances = [fit.predict(births.assign(smoke=k)).to_numpy() for k in (0, 1)]
    slopes = [p * (1 - p) @ x / p.sum() for p, x in zip(chances, matrices, strict=True)]
    error = np.sqrt((slopes[1] - slopes[0]) @ fit.covariance.to_numpy() @ (slopes[1] - slopes[0]))
    ratio = chances[1].mean() / chances[0].mean()
    assert_allclose(fit.means("smoke", over="rows")["estimate"], np.mean(chances, axis=1))
    found = fit.contrasts("smoke", control=0, scale="ratio", over="rows").loc["1 / 0"]
    assert_allclose(found[["estimate", "upper"]], [ratio, ratio * np.exp(1.959964 * error)], rtol=1e-6)
    columns = ["estimate", "std_error", "p_value"]
    assert_allclose(fit.contrasts("smoke", control=0, over="rows")[columns], fit.effects("smoke")[columns])


def test_by_averages_within_subgroups_and_at_sets_values(births):
    fit = und.fit("low ~ smoke + C(race) + lwt + I(lwt^2) + ht", births)

    def change(data):
        return fit.predict(data.assign(smoke=1)) - fit.predict(data.assign(smoke=0))

    found = fit.effects("smoke", by=["race", "ht"], at={"lwt": 120})
    assert_allclose(
        found["estimate"], change(births.assign(lwt=120)).groupby([births.race, births.ht]).mean()
    )
    everyone = fit.effects("smoke", at={"race": [1, 3]})
    assert_allclose(everyone["estimate"], [change(births.assign(race=k)).mean() for k in (1, 3)])
    slope = fit.derived("exp(lwt + 2 * 150 * I(lwt^2))")
    assert_allclose(
        fit.effects("lwt", at={"lwt": 150})[["odds_ratio", "odds_ratio_lower"]],
        slope[["estimate", "lower"]],
        1e-6,
    )
    assert "race" in repr(found) and "lwt = 120" in repr(found)


def test_ordinal_contrasts_are_odds_ratios_of_a_higher_class():
    housing = r_data("MASS", "housing")
    housing["Sat"] = pd.Categorical(housing["Sat"], ["Low", "Medium", "High"], ordered=True)
    fit = und.fit("Sat ~ Infl + Type + Cont", housing, weights="Freq")
    found = fit.contrasts("Infl", control="Low", adjust="none")
    # Venables and Ripley's coefficients for this table
    assert_allclose(np.log(found["estimate"]), [1.2888191, 0.5663937], atol=1e-5)
    assert_allclose(found["std_error"] / found["estimate"], [0.1271561, 0.1046528], atol=1e-5)
    assert_allclose(fit.means("Infl")["estimate"].groupby("Infl").sum(), 1)


def test_a_bayesian_fit_uses_its_draws(births):
    fit = und.BayesianRidge("log(bwt) ~ smoke + lwt").fit(births)
    expected = np.exp(np.quantile(fit.posterior.draws.coefficients[:, 1], [0.5, 0.025, 0.975]))
    for over in ("grid", "rows"):
        found = fit.contrasts("smoke", control=0, scale="ratio", over=over)
        assert_allclose(found[["estimate", "lower", "upper"]].iloc[0], expected)
    assert "p_value" not in found
    assert_allclose(fit.effects("smoke")[["ratio_lower", "ratio_upper"]].iloc[0], expected[1:], rtol=1e-6)


def test_a_bayesian_curve_uses_its_draws(births):
    fit = und.BayesianRidge("log(bwt) ~ lwt").fit(births.head(12))
    curve, draws = fit.effect_curve("lwt", [300]).iloc[0], fit.parameter_draws
    moves = np.exp((draws - fit.parameters)[:, :2] @ [1, 300])
    assert_allclose(curve[["lower", "upper"]] / curve["estimate"], np.quantile(moves, [0.025, 0.975]))


def test_a_centred_number_is_held_at_zero(births):
    fit = und.fit("bwt ~ smoke + lwt", births.assign(lwt=births["lwt"] - births["lwt"].mean()))
    assert "lwt = 0." in fit.means("smoke").notes[0]


def test_a_column_named_residuals_keeps_its_test(births):
    table = und.fit("bwt ~ Residuals", births.rename(columns={"lwt": "Residuals"})).anova()
    assert table["df"].to_dict() == {"Residuals": 1, "(Residuals)": 187}


def test_a_difference_can_be_determined_where_its_means_are_not():
    data = r_data("datasets", "mtcars")
    fit = und.fit("mpg ~ am + C(cyl) * C(gear)", data, covariance="model")
    assert fit.means("am")["estimate"].isna().all() and "do not determine" in repr(fit.means("am"))
    assert_allclose(fit.contrasts("am", control=0)["std_error"], fit.coefficients.loc["am", "std_error"])


def test_a_separated_level_has_no_contrast_and_spares_the_others():
    fit = und.fit("b ~ g", eight_rows().assign(b=[0, 0, 1, 1, 1, 0, 1, 1]))
    for options in ({}, {"scale": "difference"}, {"over": "rows"}):
        assert fit.contrasts("g", **options)["std_error"].notna().tolist() == [True, False, False]


def test_a_cox_fit_gives_hazard_ratios_and_no_means():
    fit = und.fit("Surv(time, status) ~ celltype + karno", r_data("survival", "veteran"))
    found, table = fit.contrasts("celltype", method="control", adjust="none"), fit.coefficients.head(3)
    assert_allclose(np.log(found[["estimate", "lower"]]), table[["estimate", "lower"]])
    with pytest.raises(und.OptionError, match="no means"):
        fit.means("celltype")


def test_absorbed_levels_give_the_contrasts_of_their_dummies():
    data = r_data("datasets", "esoph")
    absorbed, dummies = (
        und.fit(f"ncases ~ alcgp + {term}", data, family="poisson", covariance="model")
        for term in ("absorb(agegp)", "agegp")
    )
    assert_allclose(absorbed.contrasts("alcgp"), dummies.contrasts("alcgp"), rtol=1e-5, atol=1e-12)


def test_a_large_factor_stays_as_codes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(20_000) % 2000, "h": rng.integers(3, size=20_000)})
    data["y"] = data["h"] + rng.normal(size=20_000)
    fit = und.fit("y ~ C(h) + C(g)", data, covariance="model")
    expected = fit.coefficients.iloc[1:3][["estimate", "std_error"]]
    tracemalloc.start()
    found = [fit.effects("h"), *(fit.contrasts("h", control=0, over=over) for over in ("grid", "rows"))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    for table in found:
        assert_allclose(table[["estimate", "std_error"]], expected)
    # The full design would take 320 MB, and its covariance 32.
    assert peak < 20e6


def test_counts_are_repeated_rows():
    data = eight_rows()
    counted = und.fit("y ~ g + x", data, weights="w", weights_are="counts")
    repeated = und.fit("y ~ g + x", data.loc[data.index.repeat(data["w"])])
    for over in ("grid", "rows"):
        assert_allclose(counted.means("g", over=over), repeated.means("g", over=over))


def test_an_interaction_has_its_plot():
    fit = und.fit("breaks ~ wool * tension", r_data("datasets", "warpbreaks"))
    for figure in (fit.plot_effects(), fit.means("tension", by="wool").plot()):
        assert figure.axes[-1].get_legend_handles_labels()[1] == ["wool = A", "wool = B"]
    assert "interacts with wool" in repr(fit.contrasts("tension"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "g"}, "another variable"),
        ({"at": {"g": "z"}}, "no level 'z'"),
        ({"at": {"g": "a"}}, "two values"),
        ({"at": [1]}, "by column"),
        ({"at": {"x": np.nan}}, "finite"),
        ({"control": "z"}, "no level 'z'"),
        ({"control": "a", "adjust": "tukey"}, "all pairs"),
        ({"method": {"mine": [1, -1]}}, "each of the 3 levels"),
        ({"scale": "odds_ratio"}, "probabilities"),
        ({"adjust": "holmes"}, "holm"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(und.OptionError, match=message):
        und.fit("y ~ g + x", eight_rows()).contrasts("g", **options)
