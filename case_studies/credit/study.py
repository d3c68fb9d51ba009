"""Credit scoring: does a black box refuse better than a logit, once missing values and costs are counted?"""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und

# Tree ensembles may differ a little between versions of scikit-learn.
TOLERANCE = 0.05
COSTS = {"bad": 5, "good": 1}
PLAN = pred.KFold(5, repeats=1)
EVERYTHING = "Status ~ ."
LOGS = (
    "Status ~ log(Seniority + 1) + Home + Time + Age + Marital + Records + Job + Expenses"
    " + log(Income) + log(Assets + 1) + log(Debt + 1) + log(Amount) + log(Price)"
)
MODELS = {
    "logit": pred.Imputed(und.Regression(EVERYTHING, event="bad")),
    "logit with logs": pred.Imputed(und.Regression(LOGS, event="bad")),
    "LDA": pred.Imputed(und.LDA(EVERYTHING, event="bad")),
    "forest": pred.Imputed(pred.Forest(EVERYTHING, event="bad")),
    "boosting": pred.Imputed(pred.Boosting(EVERYTHING, event="bad")),
}


@cache
def loans():
    return tc.datasets.load("credit")


@cache
def comparison():
    return tc.compare(MODELS, loans(), PLAN, jobs=1)


def scorecard():
    return comparison().risks["logit with logs"]


@cache
def shipped():
    """The chosen model as its file gives it back, fitted without the last third of the loans; and that third."""
    earlier, later = loans().iloc[:3000], loans().iloc[3000:]
    with TemporaryDirectory() as folder:
        return tc.load(tc.save(MODELS["logit with logs"].fit(earlier), Path(folder, "credit.tcmodel"))), later


@cache
def monthly_incomes():
    model, later = shipped()
    return tc.drift(model, later.assign(Income=later["Income"] / 12).drop(columns="Status"))


def shipping() -> dict[str, float | str]:
    model, later = shipped()
    chances, parts = model.predict(later, unseen="average"), model.contributions(later, unseen="average")
    refused = chances > 1 / 6
    with closing(sqlite3.connect(":memory:")) as database:
        later.to_sql("applications", database)
        in_sql = database.execute(f"SELECT {tc.to_sql(model, unseen='average')} FROM applications").fetchall()
    first_reasons = parts.reasons(1)["reason_1"][refused].value_counts(normalize=True)
    return {
        "later_refused": float(refused.mean()),
        "commonest_reasons": ", ".join(first_reasons.index[:3]),
        "share_of_commonest_reason": float(first_reasons.iloc[0]),
        "least_score_granted": float(parts.points().sum(axis=1)[~refused].min()),
        "sql_agrees": str(np.allclose(np.ravel(in_sql), chances, rtol=1e-12)),
        "later_flagged": ", ".join(tc.drift(model, later).flagged),
        "monthly_flagged": ", ".join(monthly_incomes().flagged),
        "monthly_psi": float(monthly_incomes().table.at["Income", "psi"]),
        "monthly_refused": float(
            (model.predict(later.assign(Income=later["Income"] / 12), unseen="average") > 1 / 6).mean()
        ),
    }


def run() -> dict[str, float | str]:
    incomplete, is_bad = loans().isna().any(axis=1), loans()["Status"] == "bad"
    results: dict[str, float | str] = {
        "incomplete_rows": int(incomplete.sum()),
        "bad_among_incomplete": float(is_bad[incomplete].mean()),
        "bad_among_complete": float(is_bad[~incomplete].mean()),
    }
    for name, risk in comparison().risks.items():
        results[f"{name}: brier"], results[f"{name}: auc"] = risk.estimate, risk.score("auc")
        results[f"{name}: cost"] = risk.score(pred.expected_cost(COSTS))
        results[f"{name}: slope"] = risk.calibration().slope.estimate
    searched = pred.Thresholded(MODELS["logit with logs"], COSTS, folds=5)
    decisions = scorecard().confusion(costs=COSTS, granted="good").ratios
    return (
        results
        | shipping()
        | {
            "cost_at_one_half": scorecard().confusion(0.5, costs=COSTS).cost.estimate,
            "cost_of_searched_threshold": pred.cross_validate(searched, loans(), PLAN, jobs=1).estimate,
            "least_cost_on_the_curve": float(scorecard().cost_curve(COSTS).table["cost"].min()),
            "share_granted": decisions.at["granted", "share"],
            "granted_and_repaid": decisions.at["granted", "accuracy"],
            "refused_and_bad": decisions.at["refused", "accuracy"],
            "refused_and_bad_expected": decisions.at["refused", "expected"],
            "threshold_if_5%_are_bad": scorecard().cost_curve(COSTS, prior=0.05).theoretical,
        }
    )


def figures() -> dict[str, Figure]:
    return {
        "scorecard": scorecard().plot(),
        "costs": scorecard().cost_curve(COSTS).plot(),
        "drift": monthly_incomes().plot(),
    }
