"""Type III tests, the residual row and the nonlinear part of a curve, against car and R's anova."""

import pytest
from numpy.testing import assert_allclose
from support import r_data

import understanding as und


@pytest.mark.parametrize("rank", ["rank", "C(rank, Helmert)", "C(rank, Treatment('Prof'))"])
def test_type_three_is_cars_under_sum_contrasts_whatever_the_formulas(rank):
    formula = f"salary ~ {rank} * discipline * sex + yrs.service * {rank}"
    table = und.fit(formula, r_data("carData", "Salaries"), covariance="model").anova(type=3)
    expected = [27.921531783, 15.480962262, 1.5251672888, 0.076410061806, 0.4319659836, 0.22443167778]
    assert_allclose(
        table["statistic"][:9], [*expected, 0.63236959331, 0.35914477436, 0.12261986543], rtol=1e-8
    )
    assert_allclose(table.loc["Residuals", ["df", "sum_sq"]], [382, 198922845345.12])
    assert (table["df_residual"][:9] == 382).all()


def test_type_three_by_the_likelihood_ratio():
    table = und.fit("low ~ C(race) * C(smoke) + lwt", r_data("MASS", "birthwt")).anova(type=3)
    assert_allclose(table["statistic"], [8.6299885003, 6.1404387683, 4.2063554027, 2.4032389671], rtol=1e-6)


def test_an_empty_cell_leaves_the_main_effects_without_a_type_three_test():
    table = und.fit("Days ~ Age * Lrn", r_data("MASS", "quine"), covariance="model").anova(type=3)
    assert list(table.index) == ["Age:Lrn", "Residuals"] and "Age is left out" in table.notes[0]


def test_the_nonlinear_part_is_the_curve_against_the_line():
    births = r_data("MASS", "birthwt")
    fit = und.fit("bwt ~ ns(lwt, df=3) * smoke + age", births)
    row = fit.anova(nonlinear=True).loc["ns(lwt, df=3), nonlinear part"]
    assert_allclose(row[["df", "sum_sq"]], [4, 4757954.86])
    assert "nonlinear part" in str(fit)
    table = und.fit("low ~ poly(lwt, 3) + age", births).anova(nonlinear=True)
    assert_allclose(
        table.loc["poly(lwt, 3), nonlinear part", ["df", "statistic"]], [2, 3.18021135], rtol=1e-6
    )
    natural, full = (
        und.fit(f"bwt ~ {term}", births).anova(nonlinear=True).iloc[1]
        for term in ("cr(lwt, df=3, constraints='center')", "cr(lwt, df=4)")
    )
    assert_allclose(natural, full)
