"""How often pooled 95% intervals hold the true coefficients, with 30% of a column missing by the response.

python -m benchmarks.imputation_coverage [--runs 1000] [--imputations 5] [--method matching] [WORD ...]
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, gammaincinv, ndtr

import understanding as und
from understanding.dispatch import model_for

MISSING = 0.3


@dataclass(frozen=True)
class Study:
    """x and z are correlated 0.5, and g is binary and related to both. `gaps` names the incomplete columns.

    If it `is_collinear`, z is x plus a little noise, and the response depends on their difference. With an `added`
    error, of that distribution, x is z plus the error.
    """

    family: str
    extra: str = ""
    gaps: str = "x"
    rows: int = 500
    is_skewed: bool = False
    groups: int = 0
    is_collinear: bool = False
    has_zeros: bool = False
    noise: float = 1.0
    is_gamma: bool = False
    added: str = ""
    intercept: float = 0.0


STUDIES = {
    "main: linear": Study("linear"),
    "main: logistic": Study("logistic"),
    "main: linear, interaction": Study("linear", "x:z"),
    "main: logistic, interaction": Study("logistic", "x:z"),
    "more: linear, 100 rows": Study("linear", rows=100),
    "more: linear, three columns": Study("linear", gaps="xzg"),
    "more: logistic, three columns": Study("logistic", gaps="xzg"),
    "more: linear, skewed": Study("linear", is_skewed=True),
    "more: linear, square": Study("linear", "I(x ** 2)"),
    "more: linear, skewed, interaction": Study("linear", "x:z", is_skewed=True),
    "more: linear, interaction of two incomplete": Study("linear", "x:g", "xg"),
    "more: linear, 100 groups": Study("linear", groups=100),
    "more: linear, skewed, collinear": Study("linear", gaps="xz", is_skewed=True, is_collinear=True),
    "more: linear, zeros, interaction": Study("linear", "x:z", is_skewed=True, has_zeros=True),
    "more: logistic, zeros, interaction": Study("logistic", "x:z", is_skewed=True, has_zeros=True),
    "more: Cox": Study("cox"),
    "more: Cox, interaction": Study("cox", "x:z"),
    "special: linear, square, two columns": Study("linear", "I(x ** 2)", "xz"),
    "special: linear, interaction, nearly exact": Study("linear", "x:z", noise=0.02),
    "large: z + exponential": Study("linear", rows=5000, added="exponential"),
    "large: z + lognormal": Study("linear", rows=5000, added="lognormal"),
    "large: z + exponential, both incomplete": Study("linear", gaps="xz", rows=5000, added="exponential"),
    "large: linear, 2,000 groups": Study("linear", rows=5000, groups=2000),
    "large: small counts": Study("poisson", rows=5000, intercept=1),
    "large: large counts, 600 groups": Study("poisson", rows=1000, groups=600, intercept=7),
    "other: linear, gamma": Study("linear", is_gamma=True),
}


def sample(study, rng):
    """The formula, the table with its gaps, and the true coefficients."""
    n = study.rows
    unit = np.arange(n) % max(study.groups, 1)
    shift, level = rng.normal(size=(2, max(study.groups, 1)))[:, unit] * bool(study.groups)
    z = rng.normal(size=n)
    x = 0.5 * z + np.sqrt(0.75) * rng.normal(size=n) + shift
    g = 1.0 * (rng.logistic(size=n) < 0.5 * x)
    x = np.exp(0.7 * x) if study.is_skewed else x
    x = gammaincinv(0.7, ndtr(x)) if study.is_gamma else x
    x = np.maximum(x - 0.8, 0) if study.has_zeros else x
    x = z + getattr(rng, study.added)(size=n) if study.added else x
    z = x + 0.01 * rng.normal(size=n) if study.is_collinear else z
    columns = {"x": x, "z": z, "g": g, "x:z": x * z, "x:g": x * g, "I(x ** 2)": x**2}
    truth = pd.Series({"x": 0.7, "z": -0.5, "g": 0.5} | ({study.extra: 0.5} if study.extra else {}))
    truth[["x", "z"]] += np.array([50, -50]) * study.is_collinear
    eta = sum(size * columns[name] for name, size in truth.items()) + level
    data = pd.DataFrame({"x": x, "z": z, "g": g, "unit": unit})
    if study.family == "cox":
        life, end = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
        data["time"], data["y"] = np.minimum(life, end), 1.0 * (life < end)
    elif study.family == "poisson":
        data["y"], truth["Intercept"] = rng.poisson(np.exp(eta + study.intercept)), study.intercept
    else:
        data["y"] = (
            eta + study.noise * rng.normal(size=n)
            if study.family == "linear"
            else 1.0 * (rng.logistic(size=n) < eta)
        )
        truth["Intercept"] = 0.0
    score = np.log1p(data["y"]) if study.family == "poisson" else data["y"]
    score = (score - score.mean()) / score.std()
    start = brentq(lambda a: expit(a + score).mean() - MISSING, -10, 10)
    for name in study.gaps:
        data.loc[rng.random(n) < expit(start + score), name] = np.nan
    terms = [*truth.index.difference(["Intercept"], sort=False), *(["(1 | unit)"] if study.groups else [])]
    return f"{'Surv(time, y)' if study.family == 'cox' else 'y'} ~ {' + '.join(terms)}", data, truth


def coverage(study, runs, seed, **options):
    rng, errors, held = np.random.default_rng(seed), [], []
    for run in range(runs):
        formula, data, truth = sample(study, rng)
        model = model_for(formula, family="poisson") if study.family == "poisson" else formula
        table = und.MultiplyImputed(model, **options).fit(data, seed=run).coefficients.loc[truth.index]
        errors.append(table["estimate"] - truth)
        held.append((table["lower"] <= truth) & (truth <= table["upper"]))
    errors = pd.DataFrame(errors)
    return pd.DataFrame(
        {"coverage": pd.DataFrame(held).mean(), "bias in SDs": errors.mean() / errors.std()}
    ).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--imputations", type=int, default=5)
    parser.add_argument("--method")
    given = parser.parse_args()
    print("| Model | 95% intervals that held the truth | Largest bias, in SDs |\n|---|---|---|")
    for name, study in STUDIES.items():
        if not given.words or any(word in name for word in given.words):
            found = coverage(
                study, given.runs, given.seed, imputations=given.imputations, method=given.method
            )
            held, bias = found.loc["coverage"], found.loc["bias in SDs"].abs().max()
            print(
                f"| {name.split(': ')[1]} | {held.min():.1%} to {held.max():.1%} | {bias:.2f} |", flush=True
            )
