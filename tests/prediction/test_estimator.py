import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import prediction as pred
import twocultures as tc
import understanding as und
from prediction.estimator import response_columns
from tests.contracts.test_every_model import DATA, MODELS, every_model, fitted

CARS, PIMA = tc.datasets.load("mpg"), tc.datasets.load("pima")
FOLDS = KFold(4, shuffle=True, random_state=0)


@every_model
def test_every_model_survives_cloning_with_its_settings(index):
    estimator = clone(pred.as_estimator(MODELS[index]))
    assert repr(estimator.set_params(**estimator.get_params()).model) == repr(MODELS[index])
    if "=~" not in MODELS[index].formula:
        assert response_columns(MODELS[index].formula) == fitted(index).target.formula.response.columns
        assert set(response_columns(MODELS[index].formula)) < set(DATA)


def test_a_regressor_scores_as_scikit_learns_own():
    X, y = CARS[["displ", "cyl"]], CARS.hwy.to_numpy()
    expected = cross_val_score(LinearRegression(), X, y, cv=FOLDS)
    assert is_regressor(pred.as_estimator("hwy ~ ."))
    assert_allclose(cross_val_score(pred.as_estimator("hwy ~ ."), X, y, cv=FOLDS), expected)
    for output in ("pandas", "default"):
        steps = make_pipeline(SimpleImputer(), StandardScaler()).set_output(transform=output)
        assert_allclose(
            cross_val_score(make_pipeline(steps, pred.as_estimator("y ~ .")), X, y, cv=FOLDS), expected
        )
    weighted = pred.as_estimator("hwy ~ .").fit(X, y, sample_weight=CARS.cty)
    assert_allclose(weighted.predict(X), LinearRegression().fit(X, y, CARS.cty).predict(X))


@pytest.mark.parametrize("event", [None, "No"])
def test_a_classifier_scores_as_scikit_learns_own(event):
    X, y = PIMA[["glu", "bmi"]], PIMA["type"]
    own, peer = (
        pred.as_estimator(und.Regression("type ~ glu + bmi", event=event)),
        LogisticRegression(tol=1e-10),
    )
    peer.set_params(**{"alpha": 0} if "alpha" in peer.get_params() else {"C": np.inf})
    for scoring in ("roc_auc", "neg_log_loss", None):
        ours, theirs = (cross_val_score(each, X, y, cv=FOLDS, scoring=scoring) for each in (own, peer))
        assert_allclose(ours, theirs, rtol=1e-5)
    assert is_classifier(own.fit(X, y)) and own.classes_.tolist() == ["No", "Yes"]


def test_searches_and_meta_estimators_take_it():
    tree = pred.as_estimator(pred.Imputed(pred.Tree("drv ~ displ + hwy")), kind="classifier")
    search = GridSearchCV(tree, {"model__model__max_depth": [1, 3], "min_leaf": [5]}, cv=FOLDS).fit(
        CARS, CARS.drv
    )
    assert search.best_estimator_.fit_.model.model.max_depth == 3 and is_classifier(search)
    assert cross_val_predict(tree, CARS, CARS.drv, cv=3, method="predict_proba").shape == (234, 3)
    assert set(CalibratedClassifierCV(tree, cv=2).fit(CARS, CARS.drv).predict(CARS)) == {"4", "f", "r"}
    with pytest.raises(und.OptionError, match="Did you mean 'min_leaf'"):
        tree.set_params(min_leafs=2)


def test_the_response_may_stand_in_the_frame_and_a_threshold_decides():
    model = pred.Thresholded("type ~ glu", {"Yes": 5, "No": 1})
    assert pred.as_estimator(model).fit(PIMA).predict(PIMA).tolist() == model.fit(PIMA).decide(PIMA).tolist()


@pytest.mark.parametrize("wrap", [lambda model: model, pred.Imputed])
def test_probabilities_come_from_beneath_a_threshold(wrap):
    estimator = pred.as_estimator(wrap(pred.Thresholded("type ~ glu", {"Yes": 5, "No": 1}))).fit(PIMA)
    assert_allclose(estimator.predict_proba(PIMA)[:, 1], und.fit("type ~ glu", PIMA).predict(PIMA))
