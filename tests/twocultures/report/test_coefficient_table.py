"""Expected values are R 4.2's, from glm(low ~ smoke + factor(race) + lwt, binomial, MASS::birthwt)."""

import re

import numpy as np
import pandas as pd
import pytest

import prediction as pred
import twocultures as tc
import understanding as und

RACES = {"race": {1: "White", 2: "Black", 3: "Other"}}


@pytest.fixture(scope="module")
def births():
    return tc.datasets.load("birthwt")


@pytest.fixture(scope="module")
def fit(births):
    return und.fit("low ~ smoke + C(race) + lwt", births)


def rows(table):
    frame = table.summary().blocks[0].frame
    return [[label, *cells] for label, cells in zip(frame.index, frame.to_numpy().tolist(), strict=True)]


def test_crude_and_adjusted_odds_ratios(fit):
    table = tc.coefficient_table(
        fit, ratios=True, crude=True, levels=RACES, labels={"race": "Race"}, drop="lwt"
    )
    assert rows(table)[1:7] == [
        ["Race", "", ""],
        ["White", "Reference", "Reference"],
        ["Black", "2.33 [0.94, 5.77]", "3.63 [1.33, 9.89]"],
        ["Other", "1.89 [0.96, 3.74]", "2.64 [1.18, 5.92]"],
        ["Rows", 189, 189],
        ["Events", 59, 59],
    ]
    assert table.table.loc[("Adjusted", "smoke"), "estimate"] == pytest.approx(2.886388003301)
    assert "Also adjusted for lwt" in tc.to_markdown(table)
    assert "Crude: Odds ratio" in tc.to_markdown(table)


def test_profile_intervals_and_tests_of_whole_terms(fit):
    table = tc.coefficient_table(
        fit, "profile", ratios=True, p_values="terms", digits=3, keep=["lwt", "race"]
    )
    assert rows(table)[:4] == [
        ["lwt", "0.987 [0.974, 0.998]", "0.026"],
        ["race", "", "0.009"],
        ["1", "Reference", ""],
        ["2", "3.633 [1.338, 10.082]", ""],
    ]


def test_crude_estimates_use_the_same_rows_and_keep_a_variable_s_powers(births):
    gappy = births.assign(lwt=births.lwt.mask(births.index < 30))
    table = tc.coefficient_table(
        und.fit("bwt ~ age + I(age**2) + lwt", gappy, covariance="model"), crude=True
    )
    expected = np.polyfit(births.age[30:], births.bwt[30:], 2)
    assert table.table.loc["Crude", "estimate"].iloc[:2].tolist() == pytest.approx(expected[1::-1])
    assert str(table).count("Dropped 30") == 1


def test_a_file_s_labels_outlive_the_rows_and_yield_to_the_user_s(births):
    data = births.rename(columns={"lwt": "last weight", "age": "age.years"})
    data.attrs["labels"] = {"last weight": "Weight", "smoke": "Smoked", "bwt": "unused"}
    fit = und.fit('low ~ log(Q("last weight")) + age.years + smoke', data).without_rows()
    names = [row[0] for row in rows(tc.coefficient_table(fit, labels={"smoke": "Smoker", "Rows": "Births"}))]
    assert names[:5] == ["Intercept", "log(Weight)", "age.years", "Smoker", "Births"]


def test_models_with_other_references_share_their_rows(births):
    fits = [und.fit(f"bwt ~ {term}", births) for term in ("C(race)", "C(race, Treatment(3))", "race")]
    means = births.groupby("race").bwt.mean()
    first, _, third, slope = rows(tc.coefficient_table(fits, digits=0))[2:6]
    assert (first[1], third[2], slope[:3]) == ("Reference", "Reference", ["race", "", ""])
    assert first[2].startswith(f"{means[1] - means[3]:.0f} (")


@pytest.mark.parametrize(
    ("formula", "options", "heading"),
    [
        ("ftv ~ age", {"family": "poisson"}, "Rate ratio"),
        ("ftv ~ age", {"family": "quasipoisson"}, "Rate ratio"),
        ("low ~ smoke", {"link": "log"}, "Risk ratio"),
        ("low ~ age", {"link": "cloglog"}, "Hazard ratio"),
        ("bwt ~ age", {"family": "gamma"}, "Ratio of means"),
        ("log(bwt) ~ age", {}, "Ratio of geometric means"),
        ("bwt ~ age", {}, None),
        ("log(bwt, 10) ~ age", {}, None),
        ("low ~ age", {"link": "probit"}, None),
    ],
)
def test_a_ratio_has_its_name_or_is_refused(births, formula, options, heading):
    fit = und.fit(formula, births, **options)
    if heading:
        assert f"{heading} [95% CI]" in str(tc.coefficient_table(fit, ratios=True))
    else:
        with pytest.raises(und.OptionError, match="not logarithms of ratios"):
            tc.coefficient_table(fit, ratios=True)


def test_a_column_has_one_number_of_decimals_and_no_error_rounds_to_zero():
    rng = np.random.default_rng(0)
    for _ in range(20):
        data = pd.DataFrame(rng.normal(size=(40, 4)) * 10.0 ** rng.integers(-2, 3, 4), columns=[*"abcy"])
        cells = [row[1] for row in rows(tc.coefficient_table(und.fit("y ~ .", data)))[:4]]
        numbers = re.findall(r"[\d.]+", " ".join(cells))
        assert len({len(number.partition(".")[2]) for number in numbers}) == 1
        assert all(map(float, numbers[1::2]))


def test_a_spline_is_one_row_with_its_joint_test(births):
    fit = und.fit("low ~ ns(age, df=3) + smoke", births)
    row = rows(tc.coefficient_table(fit, ratios=True, p_values=True))[0]
    smaller = und.fit("low ~ smoke", births)
    assert row == ["age", "Spline", f"{und.anova(smaller, fit)['p_value'].iloc[-1]:.3f}"]
    assert "basis 3" in str(tc.coefficient_table(fit, basis=True))


def test_each_part_has_its_own_terms_references_and_tests(births):
    fit = und.fit("ftv ~ age + C(race)", births, family="poisson", hurdle="~ C(race) + C(smoke)")
    shown = rows(tc.coefficient_table(fit, ratios=True, p_values="terms"))
    zero = shown[[row[0] for row in shown].index("Log odds of a zero (as odds ratios)") + 1 :]
    alone = und.fit("I(ftv == 0) ~ C(race) + C(smoke)", births)
    assert zero[:7] == rows(tc.coefficient_table(alone, ratios=True, p_values="terms"))[:7]


@pytest.mark.parametrize(
    "terms",
    [
        "ns(age, 2) * poly(lwt, 2)",
        "C(race) + factor(race)",
        "C(race) / C(smoke) + C(ui):age",
        "0 + C(ht):C(race)",
    ],
)
def test_no_two_coefficients_share_a_row(births, terms):
    fit = und.fit(f"bwt ~ {terms}", births)
    shown = {str(row[1]).split(" ")[0] for row in rows(tc.coefficient_table(fit, basis=True, digits=3))}
    assert {f"{value:.3f}" for value in fit.coefficients["estimate"].dropna()} <= shown


def test_contrasts_and_tests_take_the_labels_of_the_table_beside_them(fit):
    table = tc.coefficient_table(fit, labels={"race": "Race"}, levels=RACES)
    text = tc.to_markdown([table, tc.caption("Pairs", fit.contrasts("race"), drop="std_error"), fit.anova()])
    assert re.search(r"White / Black +\| +0\.275 ", text)
    assert "Odds ratios of" in text and "Tukey" in text
    assert "std. error" not in text and "C(race)" not in text


def test_a_validation_table_holds_each_risk_s_measures(births):
    from sklearn.metrics import brier_score_loss, roc_auc_score

    train, test = births.iloc[::2], births.iloc[1::2]
    fit = und.fit("low ~ lwt + smoke", train)
    table, chances = tc.validation_table({"Test": pred.evaluate(fit, test)}), fit.predict(test)
    slope = und.fit("low ~ logit(p)", test.assign(p=chances)).coefficients["estimate"].iloc[1]
    expected = [roc_auc_score(test.low, chances), brier_score_loss(test.low, chances), slope]
    assert table.table["estimate"].iloc[:3].tolist() == pytest.approx(expected)
    assert "on 94 test rows" in tc.methods(table).text


def test_a_caveat_reaches_every_format(births, tmp_path):
    table = tc.coefficient_table(und.fit("low ~ C(ftv) + age", births), ratios=True, crude=True)
    for suffix in ("md", "tex", "html", "json"):
        assert "no finite estimate" in tc.write_report(table, tmp_path / f"a.{suffix}").read_text()
    assert "Crude: Separation" in (text := " ".join(str(table).split())) and "That concerns ftv." in text


def test_the_foot_says_which_errors_each_model_has(births):
    fits = [und.fit("bwt ~ age", births, **given) for given in ({}, {"covariance": "hc1"}, {"groups": "lwt"})]
    assert rows(tc.coefficient_table(fits))[-1] == [
        "Standard errors",
        "Model-based",
        "Robust (HC1)",
        "Clustered by lwt (HC3)",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "smok"}, "Did you mean 'smoke'"),
        ({"drop": ["rase"]}, "Did you mean 'race'"),
        ({"keep": 3}, "list of names"),
        ({"labels": RACES}, "levels="),
        ({"digits": 400}, "at most"),
        ({"p_values": "all"}, "terms"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(und.OptionError, match=message):
        tc.coefficient_table(fit, **options)


def test_the_methods_paragraph_says_what_was_done_and_no_more(births):
    gappy = births.assign(lwt=births.lwt.mask(births.index < 7))
    fit = und.fit("low ~ smoke + lwt", gappy, method="firth")
    risk = pred.cross_validate("low ~ smoke", births, pred.KFold(3, 2))
    said = tc.methods([tc.coefficient_table(fit, ratios=True, labels={"lwt": "weight"}), risk, "Text"])
    for words in (
        "logistic regression",
        "(Firth, 1993)",
        "7 missing weight",
        "odds ratios",
        "3 stratified folds",
    ):
        assert words in said.text
    assert [reference[:14] for reference in said.references] == ["Firth D (1993)"]
    assert not re.search("Firth|left out|ratio|fold", tc.methods(und.fit("low ~ smoke", births)).text)
    with pytest.raises(und.OptionError, match="None of these"):
        tc.methods("Text")


def test_an_imputed_fit_is_tabled_under_the_names_of_its_formula():
    formula, cars = "hwy ~ displ * C(year) + poly(cty, 2)", tc.datasets.load("mpg")
    filled, plain = (
        tc.coefficient_table(fit).summary().blocks[0].frame
        for fit in (pred.Imputed(formula).fit(cars), und.fit(formula, cars))
    )
    assert list(filled.index) == list(plain.index)
