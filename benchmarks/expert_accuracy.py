"""How often the search finds a curve's minimum, and how often the intervals of curves and path models cover.

python -m benchmarks.expert_accuracy [SETS]
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import understanding as und

NIST = json.loads((Path(__file__).parents[1] / "tests" / "reference" / "nist_nonlinear.json").read_text())
# None of these is among NIST's. Each has its parameters' typical values for x from 0 to 10.
CURVES = {
    "lo + (hi - lo) / (1 + (x / e)**b)": {"lo": 1, "hi": 5, "e": 3, "b": 2},
    "lo + (hi - lo) / (1 + (x / e)**b)**f": {"lo": 1, "hi": 5, "e": 3, "b": 3, "f": 0.7},
    "(d + f * x) / (1 + (x / e)**b)": {"d": 3, "f": 2, "e": 2.5, "b": 4},
    "a * exp(-b * c**x)": {"a": 5, "b": 4, "c": 0.5},
    "a - d * exp(-(x / s)**p)": {"a": 5, "d": 4, "s": 4, "p": 2},
    "a * (1 - exp(-k * (x - t)))**3": {"a": 5, "k": 0.4, "t": -0.5},
    "v * x / (k + x + x**2 / i)": {"v": 9, "k": 2, "i": 4},
    "a * (exp(-k * x) - exp(-m * x))": {"a": 8, "k": 0.3, "m": 2},
    "a * x**b * exp(-c * x)": {"a": 4, "b": 1.2, "c": 0.5},
    "c + a * exp(-d * x) * cos(w * x + p)": {"c": 1, "a": 4, "d": 0.2, "w": 4, "p": 1},
    "a / (1 + ((x - m) / w)**2) + b / (1 + ((x - n) / v)**2)": {
        "a": 4,
        "m": 3,
        "w": 0.5,
        "b": 3,
        "n": 6,
        "v": 0.8,
    },
    "a + b * x + c * maximum(x - k, 0)": {"a": 1, "b": 1, "c": -1.5, "k": 4},
}
HILL = "lo + (hi - lo) / (1 + (x / e)**b)"


def digits(case, start, seed):
    fit = und.Nonlinear(case["formula"], start).fit(pd.DataFrame(case["data"]), seed=seed)
    found = fit.coefficients["estimate"][list(case["estimate"])]
    return -np.log10(np.abs(found / pd.Series(case["estimate"]) - 1).max(skipna=False)), fit.deviance


def nist(seeds):
    for k in range(2):
        print(
            f"NIST, start {k + 1}: at least {min(digits(c, c['starts'][k], 0)[0] for c in NIST.values()):.1f} digits"
        )
    found = np.array([[digits(case, None, seed) for case in NIST.values()] for seed in range(seeds)])
    is_least = found[..., 1] <= np.array([case["rss"] for case in NIST.values()]) * (1 + 1e-8) + 1e-24
    right = (found[..., 0] >= 6).sum(axis=1)
    print(
        f"No start: {right[0]} of 27 to 6 digits; over {seeds} seeds, {right.min()} to {right.max()},",
        end=" ",
    )
    print(f"and the certified sum of squares in {is_least.sum()} of {is_least.size}")


def evaluated(curve, x, values):
    """By Python itself, so that the truth owes nothing to the product. The curves are this file's own."""
    with np.errstate(all="ignore"):
        return eval(curve, {"exp": np.exp, "cos": np.cos, "maximum": np.maximum, "x": x, **values})


def search(sets, rng):
    """Against scipy started at the true parameters, with x and y in units from 1e-4 to 1e4."""
    misses = {}
    for curve, typical in CURVES.items():
        for _ in range(sets):
            truth = np.array(list(typical.values())) * rng.uniform(0.7, 1.4, len(typical))
            x = rng.uniform(0, 10, rng.choice([30, 100, 1000]))

            def mean(values, curve=curve, typical=typical, x=x):
                return evaluated(curve, x, dict(zip(typical, values, strict=True)))

            y = mean(truth) + rng.normal(0, 0.05 * mean(truth).std(), len(x))
            least = 2 * least_squares(lambda values, y=y, mean=mean: y - mean(values), truth).cost
            x_unit, y_unit = 10 ** rng.uniform(-4, 4, 2)
            x_unit = 1 if "c**x" in curve else x_unit
            fit = und.Nonlinear(f"y ~ {curve}").fit(pd.DataFrame({"x": x * x_unit, "y": y * y_unit}))
            misses[curve] = misses.get(curve, 0) + (fit.deviance / y_unit**2 > least * (1 + 1e-4))
    print(
        f"Other curves: {sum(misses.values())} misses in {sets * len(CURVES)}",
        {k: v for k, v in misses.items() if v},
    )


def curve_coverage(sets, rng):
    x, truth, new = np.repeat([0, 0.5, 1, 2, 4, 8, 16, 32], 4), CURVES[HILL], pd.DataFrame({"x": [1.5]})
    mean, at_new = evaluated(HILL, x, truth), evaluated(HILL, 1.5, truth)
    for name, spread in {
        "constant variance": lambda m: 0.3 + 0 * m,
        "SD in proportion to the mean": lambda m: 0.1 * m,
    }.items():
        covered = []
        for _ in range(sets):
            fit = und.Nonlinear(f"y ~ {HILL}").fit(
                pd.DataFrame({"x": x, "y": rng.normal(mean, spread(mean))})
            )
            intervals = {
                "Wald": (fit.coefficients.loc[["e"]], truth["e"]),
                "confint": (fit.confint(names="e"), truth["e"]),
                "mean": (fit.intervals(new), at_new),
            }
            covered.append(
                {k: t["lower"].iloc[0] <= v <= t["upper"].iloc[0] for k, (t, v) in intervals.items()}
            )
        print(f"ED50 and the mean, {name}:", pd.DataFrame(covered).mean().round(3).to_dict())


def path_coverage(sets, rng):
    """Of the values that the method gives on a million rows."""
    model = "a =~ a1 + a2 + a3; b =~ b1 + b2 + b3; c =~ c1 + c2 + c3; b ~ a; c ~ a + b"

    def rows(n):
        a = rng.normal(size=n)
        b = 0.5 * a + rng.normal(0, 0.87, n)
        factors = {"a": a, "b": b, "c": 0.4 * b + rng.normal(0, 0.9, n)}
        return pd.DataFrame(
            {
                f"{name}{k}": f + rng.normal(0, 0.3 + 0.2 * k, n)
                for name, f in factors.items()
                for k in (1, 2, 3)
            }
        )

    large = und.PathModel(model, replicates=39).fit(rows(10**6))
    for n in (50, 200):
        covered = []
        for fit in (und.PathModel(model).fit(rows(n)) for _ in range(sets)):
            tables = {
                "paths": (fit.coefficients, large.coefficients),
                "loadings": (fit.loadings, large.loadings),
            }
            covered.append(
                {
                    k: true["estimate"].between(t["lower"], t["upper"]).mean()
                    for k, (t, true) in tables.items()
                }
            )
        print(f"Path model, {n} rows:", pd.DataFrame(covered).mean().round(3).to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore", und.TwoCulturesWarning)
    nist(20)
    search(50, np.random.default_rng(0))
    for part in (curve_coverage, path_coverage):
        part(int(sys.argv[1]) if sys.argv[1:] else 300, np.random.default_rng(0))
