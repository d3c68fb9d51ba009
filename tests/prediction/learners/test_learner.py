import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    ExtraTreesRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import eight_rows

import prediction as pred
import twocultures as tc
import understanding as und

LOGIT = LogisticRegression(
    **{"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}, tol=1e-10
)
SCALED = make_pipeline(StandardScaler(), LinearRegression())
INTERCEPT = {"linearregression__fit_intercept": [True]}


@pytest.mark.parametrize(
    ("formula", "estimator", "options", "expected"),
    [
        ("y ~ x", LinearRegression(), {}, [0.571429, 1.261905]),
        ("y ~ x", LinearRegression(), {"weights": "w"}, [0.345481, 1.274052]),
        ("b ~ x", LOGIT, {}, [-2.673380, 0.594084]),
        ("b ~ x", LOGIT, {"event": 0}, [2.673380, -0.594084]),
        ("k + I(n - k) ~ x", LOGIT, {}, [-2.011391, 0.441161]),
    ],
)
def test_coefficients_are_rs(formula, estimator, options, expected):
    fitted = pred.Learner(formula, estimator, **options).fit(eight_rows()).estimator
    assert_allclose(np.append(fitted.intercept_, fitted.coef_), expected, atol=1e-5)


def test_an_exposure_is_rs():
    model = pred.Learner("k ~ x + offset(log(n))", PoissonRegressor(alpha=0, tol=1e-10), family="poisson")
    assert_allclose(model.fit(eight_rows()).predict()[-2:], [7.324812, 8.901130], atol=1e-5)


def test_leave_one_out_is_rs():
    risk = pred.cross_validate(pred.Learner("y ~ x", LinearRegression()), eight_rows(), pred.LeaveOneOut())
    assert risk.score("mse") == pytest.approx(1.738458, abs=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        SCALED,
        VotingRegressor([("a", LinearRegression()), ("b", SCALED)]),
        TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
        TransformedTargetRegressor(),
        GridSearchCV(SCALED, INTERCEPT, cv=2),
        make_pipeline(
            StandardScaler(), GridSearchCV(SCALED, INTERCEPT, cv=2, scoring="neg_mean_squared_error")
        ),
    ],
)
def test_weights_reach_every_part(estimator):
    model = pred.Learner("y ~ x", estimator, weights="w")
    assert_allclose(model.fit(eight_rows()).predict(), 0.345481 + 1.274052 * np.arange(1, 9), atol=1e-5)


def test_a_column_in_small_units_is_not_dropped():
    fit = pred.Learner("y ~ I(x * 1e6) + b", LinearRegression()).fit(eight_rows())
    assert fit.estimator.coef_[1] == pytest.approx(1.915254, abs=1e-6)


def test_a_nested_regression_keeps_a_column_in_small_units():
    fit = pred.Learner("y ~ I(x * 1e6) + b", VotingRegressor([("a", LinearRegression())])).fit(eight_rows())
    assert fit.estimator.estimators_[0].coef_[1] == pytest.approx(1.915254, abs=1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "estimator"),
    [
        ("y ~ x", StackingRegressor([("a", SCALED)], cv=2)),
        ("b ~ x", StackingClassifier([("a", LogisticRegression())], cv=2)),
        ("y ~ x", AdaBoostRegressor(n_estimators=2, random_state=0)),
    ],
)
def test_ensembles_predict_as_they_do_alone(formula, estimator, weights):
    data = eight_rows().assign(w=1.0)
    alone = clone(estimator).fit(data[["x"]].to_numpy(), data[formula[0]])
    expected = (
        alone.predict(data[["x"]].to_numpy())
        if formula[0] == "y"
        else alone.predict_proba(data[["x"]].to_numpy())[:, 1]
    )
    assert_allclose(
        pred.Learner(formula, estimator, weights=weights).fit(data).predict(), expected, rtol=1e-6
    )


def test_a_nested_splitter_is_seeded():
    model = pred.Learner("y ~ x", GridSearchCV(Ridge(), {"alpha": [1]}, cv=KFold(2, shuffle=True)))
    first, again, other = (model.fit(eight_rows(), seed=seed).estimator.best_score_ for seed in (0, 0, 2))
    assert first == again != other


@pytest.mark.parametrize("weights", [None, "w"])
def test_groups_reach_a_nested_splitter(weights):
    model = pred.Learner("y ~ x", GridSearchCV(Ridge(), {"alpha": [1]}, cv=LeaveOneGroupOut()))
    assert (
        tc.compare({"a": model}, eight_rows(), groups="g", weights=weights).fits["a"].estimator.n_splits_ == 3
    )


def test_a_subclass_of_a_time_splitter_is_ordered():
    class Gapped(TimeSeriesSplit):
        pass

    assert tc.compare(["y ~ x"], eight_rows(), Gapped(2)).plan.in_time_order


def test_the_estimator_is_seeded_and_left_alone():
    estimator, new = make_pipeline(ExtraTreesRegressor(3)), eight_rows().assign(x=lambda d: d.x + 0.5)
    model = pred.Learner("y ~ x", estimator)
    first, again, other = (model.fit(eight_rows(), seed=seed).predict(new) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert not first.equals(other)
    assert estimator[0].random_state is None and not hasattr(estimator[0], "estimators_")


@pytest.mark.parametrize(
    ("formula", "estimator", "options", "message"),
    [
        ("b ~ x", SVC(), {}, "SVC gives no probabilities.*CalibratedClassifierCV"),
        ("b ~ x", LinearRegression(), {}, "no probabilities.*gaussian"),
        ("y ~ x", LOGIT, {}, "is a classifier"),
        ("y ~ x", KNeighborsRegressor(), {"weights": "w"}, "no sample_weight"),
        (
            "y ~ x",
            VotingRegressor([("a", SCALED), ("b", KNeighborsRegressor())]),
            {"weights": "w"},
            "KNeighbors.* no sample",
        ),
        ("y ~ x", LinearRegression, {}, r"LinearRegression\(\)"),
        ("y ~ x", "forest", {}, "fit and predict"),
    ],
)
def test_an_unsuitable_estimator_is_named_before_any_fold(formula, estimator, options, message):
    with pytest.raises(und.TwoCulturesError, match=message) as caught:
        pred.cross_validate(pred.Learner(formula, estimator, **options), eight_rows(), pred.KFold(2, 1))
    assert "fold" not in str(caught.value)


def test_a_failure_names_the_estimator_and_the_fold():
    with pytest.raises(und.TwoCulturesError, match=r"fold 0.*KNeighborsRegressor could not predict"):
        pred.cross_validate(pred.Learner("y ~ x", KNeighborsRegressor(7)), eight_rows(), pred.KFold(2, 1))
