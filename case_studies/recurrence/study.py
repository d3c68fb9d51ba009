"""Recurrence of breast cancer: what a Cox model's straight lines cost, and what its proportional hazards cost."""

from functools import cache

from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und
from prediction.scoring.intervals import shortfall_interval

TOLERANCE = 2e-2  # boosting differs a little between releases of scikit-learn
LEFT = "Surv(rfstime, status, horizon=1825)"
LINES = f"{LEFT} ~ hormon + age + size + grade + nodes + pgr"
CURVES = f"{LEFT} ~ hormon + ns(age, df=3) + size + grade + log(nodes) + log1p(pgr)"
MODELS = {
    "straight Cox": LINES,
    "curved Cox": CURVES,
    "curved log-normal": und.Survival(CURVES, family="lognormal"),
    "proportional boosting": pred.Boosting(LINES, rounds=60, periods=1),
    "free boosting": pred.Boosting(LINES, rounds=60),
}


@cache
def comparison():
    return tc.compare(MODELS, tc.datasets.load("gbsg"), pred.KFold(5, repeats=1), jobs=1)


@cache
def by_treatment():
    return und.kaplan_meier(f"{LEFT} ~ hormon", tc.datasets.load("gbsg"))


def run() -> dict[str, float | str]:
    study = comparison()
    cox, risks = study.fits["curved Cox"], study.risks
    lines, proportional = (
        shortfall_interval(risks[first].table, risks[second].table, study.scorer)
        for first, second in (("straight Cox", "curved Cox"), ("proportional boosting", "free boosting"))
    )
    return {
        "log_rank_p": by_treatment().log_rank.p_value,
        **{f"hazard_ratio_{name}": float(value) for name, value in cox.ratios.loc["hormon"][:3].items()},
        "proportional_hazards_p": float(cox.checks().loc["proportional_hazards", "p_value"]),
        "no_terms": study.baseline,
        **{f"brier of {name}": risk.estimate for name, risk in risks.items()},
        **{f"concordance of {name}": risk.score("concordance") for name, risk in risks.items()},
        "price_of_lines": lines.estimate,
        "proportional_hazards_cost_at_most": "0.01" if proportional.upper < 0.01 else "more",
        "calibration_slope": risks["curved Cox"].calibration().slope.estimate,
    }


def figures() -> dict[str, Figure]:
    study = comparison()
    return {
        "curves": by_treatment().plot(),
        "hazards": study.fits["curved Cox"].plot(),
        "risks": study.plot(),
    }
