import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import prediction as pred
import twocultures as tc
import understanding as und

PLAN, CLAIMS = pred.KFold(4, 2), tc.datasets.load("insurance")


def policies(n, seed=0):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=n), rng.uniform(0.1, 2, n)
    return pd.DataFrame({"x": x, "years": years, "claims": rng.poisson(years * np.exp(0.5 * x))})


COUNTS = und.fit("claims ~ x + offset(log(years))", policies(20_000), family="poisson")


def test_the_histogram_counts_where_the_responses_fell():
    cars = tc.datasets.load("mpg")
    fit, test = und.fit("hwy ~ displ", cars[::2]), cars[1::2]
    histogram = pred.evaluate(fit, test).pit_histogram(5)
    expected = np.histogram(fit.distribution(test).cdf(test.hwy), 5, (0, 1))[0] / len(test)
    assert_allclose(histogram.table.share, expected)
    assert len(histogram.plot().axes[0].patches) == 5 and "central 95%" in str(histogram)


def test_true_counts_give_a_flat_histogram_and_the_expected_frequencies():
    test = policies(4000, 1)
    risk = pred.evaluate(COUNTS, test)
    assert_allclose(risk.pit_histogram().table.share, 0.1, atol=0.012)
    rootogram, mean = risk.rootogram(3), COUNTS.predict(test)
    expected = [*(stats.poisson.pmf(k, mean).sum() for k in range(3)), stats.poisson.sf(2, mean).sum()]
    assert_allclose(rootogram.table.expected, expected, rtol=1e-3)
    assert_allclose(rootogram.table.observed, np.bincount(test.claims.clip(upper=3)))
    assert len(rootogram.plot().axes[0].patches) == 4


def test_repeats_count_each_row_once_in_a_rootogram():
    table = (
        pred.cross_validate("Claims ~ offset(log(Holders))", CLAIMS, PLAN, family="poisson").rootogram().table
    )
    assert_allclose(table.sum(), len(CLAIMS))
    with pytest.raises(und.OptionError, match="family for counts"):
        pred.cross_validate("Claims ~ Holders", CLAIMS, PLAN).rootogram()


def test_the_smooth_calibration_curve_finds_a_bend():
    rng = np.random.default_rng(0)
    said = rng.uniform(0.05, 0.95, 5000)
    truth = lambda p: expit(logit(p) + 0.3 * logit(p) ** 2)  # noqa: E731
    smooth = pred.calibration(rng.random(5000) < truth(said), said).smooth
    assert_allclose(smooth.observed, truth(smooth.predicted), atol=0.06)
    assert truth(smooth.predicted).between(smooth.lower, smooth.upper).mean() > 0.8


def test_with_few_events_it_is_the_calibration_line_with_robust_bounds():
    data = tc.datasets.load("birthwt").assign(p=lambda frame: expit(1 - 0.014 * frame.lwt))[::2]
    smooth = pred.calibration(data.low, data.p).smooth
    line = smf.logit("low ~ logit(p)", data).fit(disp=0, cov_type="HC0")
    expected = line.get_prediction(smooth.assign(p=smooth.predicted)).summary_frame()
    assert_allclose(smooth[["observed", "lower", "upper"]], expected.drop(columns="se"), rtol=1e-5)


def test_net_benefit_is_true_positives_less_weighted_false_ones():
    fit, test = und.fit("type ~ glu", tc.datasets.load("pima")), tc.datasets.load("pima_test")
    curve, is_event = pred.evaluate(fit, test).decision_curve([0.2]), test.type == "Yes"
    treated = fit.predict(test) >= 0.2
    worth = (treated & is_event) - (treated & ~is_event) / 4
    expected = [treated.mean(), worth.mean(), *stats.ttest_1samp(worth, 0).confidence_interval()]
    assert_allclose(curve.table.iloc[0], [*expected, is_event.mean() - (~is_event).mean() / 4])
    assert len(curve.plot(curve).axes[0].lines) == 4
    with pytest.raises(und.OptionError, match="probabilities below 1"):
        pred.evaluate(fit, test).decision_curve([20])


def gini(test):
    ordered = test.sort_values("x")
    shares = (np.append(0, ordered[name].cumsum() / ordered[name].sum()) for name in ("claims", "years"))
    return 1 - 2 * np.trapezoid(*shares)


def test_the_gini_index_is_of_rates_weighted_by_exposure():
    test = policies(600, 1)
    lorenz = pred.evaluate(COUNTS, test).lorenz(bins=4)
    assert lorenz.gini.estimate == pytest.approx(gini(test), abs=1e-5)
    spread = np.std([gini(test.sample(frac=1, replace=True, random_state=k)) for k in range(200)])
    assert lorenz.gini.upper - lorenz.gini.estimate == pytest.approx(1.96 * spread, rel=0.15)
    assert_allclose(lorenz.table.exposure, test.years.sum() / 4, rtol=0.02)
    assert lorenz.table.exposure @ lorenz.table.observed == pytest.approx(test.claims.sum())
    assert len(lorenz.plot().axes) == 2


def test_an_offset_and_weights_give_one_curve_and_no_terms_give_none():
    def index(formula, exposure=None, **options):
        return pred.cross_validate(formula, CLAIMS, PLAN, family="poisson", **options).lorenz(exposure).gini

    by_offset = index("Claims ~ Age + offset(log(Holders))")
    assert_allclose(index("I(Claims / Holders) ~ Age", "Holders", weights="Holders"), by_offset, atol=1e-6)
    assert index("Claims ~ offset(log(Holders))") == (0, 0, 0)
