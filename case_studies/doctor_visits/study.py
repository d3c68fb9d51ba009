"""Four models of visits to a doctor, which the mean cannot tell apart and the distribution can."""

from functools import cache

from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und

TOLERANCE = 1e-2  # boosting differs a little between releases of scikit-learn
TERMS = "hospital + health + chronic + gender + school + insurance"
FORMULA = f"visits ~ {TERMS}"
MODELS = {
    "Poisson": und.Regression(FORMULA, family="poisson"),
    "negative binomial": und.Regression(FORMULA, family="negative_binomial"),
    "hurdle": und.Regression(FORMULA, family="negative_binomial", hurdle=f"~ {TERMS}"),
    "boosting": pred.Boosting(FORMULA, family="poisson"),
}


@cache
def comparison():
    return tc.compare(MODELS, tc.datasets.load("visits"), pred.KFold(5, repeats=1))


def run() -> dict[str, float | str]:
    study, results = comparison(), {}
    for name, risk in study.risks.items():
        counts = risk.rootogram(20).table
        results |= {
            f"{name}: RMSE": risk.estimate,
            f"{name}: log score": float(study.log_scores.loc[name, "log_score"]),
            f"{name}: no visit": float(counts["expected"].iloc[0]),
            f"{name}: 20 or more": float(counts["expected"].iloc[-1]),
        }
    poisson = study.risks["Poisson"]
    return results | {
        "observed: no visit": float(counts["observed"].iloc[0]),
        "observed: 20 or more": float(counts["observed"].iloc[-1]),
        "Poisson: AIC / 2n": float(study.table.loc["Poisson", "aic_per_row"]),
        "negative binomial: AIC / 2n": float(study.table.loc["negative binomial", "aic_per_row"]),
        "hurdle: AIC / 2n": float(study.table.loc["hurdle", "aic_per_row"]),
        "Poisson: central 95%": poisson.pit_histogram().between(0.025, 0.975).estimate,
        "Poisson: coverage": poisson.score("coverage"),
        "tied": ", ".join(study.tied),
        "recommended": study.recommended,
    }


def figures() -> dict[str, Figure]:
    risks = comparison().risks
    return {"poisson": risks["Poisson"].rootogram().plot(), "hurdle": risks["hurdle"].rootogram().plot()}
