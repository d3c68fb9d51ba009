"""Fitting and cross-validating linear and logistic formulas. Peers get their designs ready-made."""

from functools import partial

import numpy as np
import patsy
from numpy.testing import assert_allclose

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks.harness import Race, Workload, splits_of, wide_frame

NUMBERS = " + ".join(f"x{k}" for k in range(12))
WIDE = f"{NUMBERS} + g + h"
FIVE = ["x0 + x1", "x0 + x1 + x2 + x3 + h", f"{NUMBERS} + h", WIDE, f"{WIDE} + x0:x1 + I(x2**2)"]


def _categorical(frame):
    return frame.astype({"g": "category", "h": "category"})


def five_formulas(response, n, repeats):
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.model_selection import cross_val_score

    frame, plan = wide_frame(n), pred.KFold(10, repeats)
    formulas = [f"{response} ~ {terms}" for terms in FIVE]
    designs = [np.asarray(patsy.dmatrix(terms, _categorical(frame)))[:, 1:].copy() for terms in FIVE]
    splits, y = splits_of(pred.cross_validate(formulas[0], frame, plan)), frame[response].to_numpy()
    if response == "y":
        estimator, scoring, metric = Ridge(alpha=0, solver="cholesky"), "neg_mean_squared_error", "mse"
    else:
        estimator = LogisticRegression(alpha=0, solver="lbfgs" if n < 10_000 else "newton-cholesky")
        scoring, metric = "neg_brier_score", "brier"

    def ours():
        return [
            risk.interval.estimate for risk in tc.compare(formulas, frame, plan, metric=metric).risks.values()
        ]

    def peer():
        return [-cross_val_score(estimator, x, y, cv=splits, scoring=scoring).mean() for x in designs]

    allowed = 3 * 8 * n * 38 + 16 * n * repeats * len(formulas) if n > 10_000 else None
    return Race(ours, peer, partial(assert_allclose, rtol=1e-9 if response == "y" else 1e-3), allowed)


def linear_fit(n):
    import statsmodels.api as sm

    frame = wide_frame(n)
    design = patsy.dmatrix(WIDE, _categorical(frame))
    names, x, y = design.design_info.column_names, np.asarray(design), frame["y"].to_numpy()

    def peer():
        result = sm.OLS(y, x).fit(method="qr")
        return np.column_stack([result.params, result.bse])

    def ours():
        return und.fit(f"y ~ {WIDE}", frame).coefficients.loc[names, ["estimate", "std_error"]].to_numpy()

    return Race(ours, peer, partial(assert_allclose, rtol=1e-8), 3 * 8 * n * 36)


def logistic_fit(n):
    from glum import GeneralizedLinearRegressor

    frame = wide_frame(n)
    x, y = _categorical(frame).drop(columns=["y", "b"]), frame["b"].to_numpy()

    def peer():
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True).fit(x, y)
        errors = model.std_errors(x, y, robust=False, expected_information=True, dispersion=1)
        return np.column_stack([[model.intercept_, *model.coef_], errors])

    def ours():
        return und.fit(f"b ~ {WIDE}", frame).coefficients[["estimate", "std_error"]].to_numpy()

    return Race(ours, peer, partial(assert_allclose, rtol=1e-3, atol=1e-5), 3 * 8 * n * 36)


def spline_formula(n):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer

    frame, plan, formula = wide_frame(n), pred.KFold(10, 10), "y ~ bs(x0, df=6) + x1 + x2"
    splines = SplineTransformer(n_knots=5, knots="quantile", include_bias=False, extrapolation="continue")
    columns = make_column_transformer((splines, [0]), remainder="passthrough")
    pipeline = make_pipeline(columns, Ridge(alpha=0, solver="cholesky"))
    x, y = frame[["x0", "x1", "x2"]].to_numpy(), frame["y"].to_numpy()
    splits = splits_of(pred.cross_validate(formula, frame, plan))
    return Race(
        lambda: pred.cross_validate(formula, frame, plan, metric="mse").interval.estimate,
        lambda: -cross_val_score(pipeline, x, y, cv=splits, scoring="neg_mean_squared_error").mean(),
        partial(assert_allclose, rtol=1e-4),
    )


WORKLOADS = [
    Workload(
        "Five linear formulas, 10 x 10 folds, 1,100 rows",
        "scikit-learn",
        10,
        30,
        partial(five_formulas, "y", 1100, 10),
    ),
    Workload(
        "Five linear formulas, 10 folds, 200,000 rows",
        "scikit-learn",
        5,
        15,
        partial(five_formulas, "y", 200_000, 1),
    ),
    Workload(
        "Five logistic formulas, 10 x 10 folds, 1,100 rows",
        "scikit-learn",
        15,
        50,
        partial(five_formulas, "b", 1100, 10),
    ),
    Workload(
        "Five logistic formulas, 10 folds, 200,000 rows",
        "scikit-learn",
        5,
        15,
        partial(five_formulas, "b", 200_000, 1),
    ),
    Workload("Linear fit, 1,000,000 rows", "statsmodels", 10, 25, partial(linear_fit, 1_000_000)),
    Workload("Logistic fit, 1,000,000 rows", "glum", 2, 4, partial(logistic_fit, 1_000_000)),
    Workload(
        "Spline formula, 10 x 10 folds, 1,100 rows", "scikit-learn", 2, 5, partial(spline_formula, 1100)
    ),
]
