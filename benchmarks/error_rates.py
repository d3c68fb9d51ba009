"""How often default tests reject a true null: ``python -m benchmarks.error_rates [--runs N] [--seed S] [WORD ...]``.

`rejects` is at 5%, for the default errors and for the model's own. `robust` is the share of fits with a sandwich.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import understanding as und


def clustered(sizes, treated, rng, effect=0.0, binary=False):
    """A fifth of the variance lies between groups."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    t = np.isin(group, rng.choice(len(sizes), treated, replace=False)).astype(float)
    eta = effect * t + 0.5 * rng.normal(size=len(sizes))[group]
    y = rng.logistic(size=len(t)) < eta if binary else eta + rng.normal(size=len(t))
    return (
        "y ~ t + x",
        pd.DataFrame({"y": y, "t": t, "x": rng.normal(size=len(t)), "g": group}),
        {"groups": "g"},
    )


def counts(n, mean, dispersion, rng, family="poisson"):
    t, x = rng.normal(size=(2, n))
    mean = mean * np.exp(0.2 * x)
    y = rng.poisson(mean if dispersion == 1 else rng.gamma(mean / (dispersion - 1), dispersion - 1))
    return "y ~ t + x", pd.DataFrame({"y": y, "t": t, "x": x}), {"family": family}


def trials(n, dispersion, rng):
    shape = 19 / (dispersion - 1) - 1 if dispersion > 1 else 1e9
    y = rng.binomial(20, rng.beta(0.3 * shape, 0.7 * shape, n))
    return "y + f ~ t", pd.DataFrame({"y": y, "f": 20 - y, "t": rng.normal(size=n)}), {}


def two_spreads(few, many, ratio, rng, others=1, df=np.inf):
    t = np.repeat([1.0, 0.0], [few, many])
    data = pd.DataFrame(rng.normal(size=(len(t), others))).add_prefix("x")
    noise = rng.normal(size=len(t)) if np.isinf(df) else rng.standard_t(df, len(t))
    return "y ~ .", data.assign(t=t, y=noise * np.where(t, ratio, 1)), {}


def fanning(n, rng):
    t = rng.lognormal(0, 0.7, n)
    return "y ~ t", pd.DataFrame({"t": t, "y": t * rng.normal(size=n)}), {}


def gamma(n, rng):
    t, x = rng.normal(size=(2, n))
    return (
        "y ~ t + x",
        pd.DataFrame({"y": rng.gamma(2, np.exp(0.5 * x)), "t": t, "x": x}),
        {"family": "gamma"},
    )


def survey(response, rng, whole=False):
    t, weights = rng.normal(size=300), 1000 * rng.lognormal(0, 0.7, 300)
    y = {
        "binary": rng.random(300) < 0.4,
        "classes": rng.choice(list("abc"), 300),
        "number": rng.normal(size=300),
    }
    data = pd.DataFrame({"y": y[response], "t": t, "w": weights.round() if whole else weights})
    return "y ~ t", data, {"weights": "w"}


UNEQUAL = [5, 8, 10, 14, 20, 28, 40, 55, 80, 120]
DESIGNS = {
    "10 unequal groups, 3 treated": partial(clustered, UNEQUAL, 3),
    "50 groups, 3 treated": partial(clustered, [10] * 50, 3),
    "50 groups, two hold half the rows": partial(clustered, [240, 240] + [10] * 48, 25),
    "12 groups, binary": partial(clustered, [30] * 12, 4, binary=True),
    "50 balanced groups": partial(clustered, [10] * 50, 25),
    "50 balanced groups, power": partial(clustered, [10] * 50, 25, effect=0.4),
    **{f"Poisson, dispersion {d}": partial(counts, 150, 8, d) for d in (6.3, 2, 1.5, 1.2)},
    "Poisson, dispersion 1.6, 40 rows": partial(counts, 40, 8, 1.6),
    "binomial trials, dispersion 1.5": partial(trials, 80, 1.5),
    **{f"20 rows against 80, SDs {r} to 1": partial(two_spreads, 20, 80, r) for r in (3, 2, 1.5, 1.2)},
    "the same, 1.6 to 1, 5 other columns": partial(two_spreads, 20, 80, 1.6, others=5),
    "SD in proportion to a skewed t": partial(fanning, 100),
    "survey weights, binary": partial(survey, "binary"),
    "survey weights, whole, binary": partial(survey, "binary", whole=True),
    "survey weights, three classes": partial(survey, "classes"),
    "survey weights, gaussian": partial(survey, "number"),
    "true gaussian": partial(two_spreads, 20, 80, 1),
    "true gaussian, 30 rows": partial(two_spreads, 10, 20, 1),
    "true gaussian, 20 columns": partial(two_spreads, 20, 80, 1, others=19),
    "true variance, t(4) errors": partial(two_spreads, 20, 80, 1, df=4),
    "true Poisson": partial(counts, 150, 8, 1),
    "true Poisson, mean 0.3, 50 rows": partial(counts, 50, 0.3, 1),
    "true binomial trials": partial(trials, 40, 1),
    "true negative binomial": partial(counts, 150, 8, 4, family="negative_binomial"),
    "true gamma": partial(gamma, 100),
}


def run(design, rng):
    formula, data, options = design(rng)
    fit = und.fit(formula, data, **options)
    tables = (each.coefficients.p_value for each in (fit, fit.with_model_errors()))
    return *(table[table.index.get_level_values(-1) == "t"].iloc[0] < 0.05 for table in tables), bool(
        fit.robust
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Design | Rejects | With the model's errors | Robust |\n|---|--:|--:|--:|")
    for name, design in DESIGNS.items():
        if not options.words or any(word in name for word in options.words):
            rng = np.random.default_rng(options.seed)
            rates = np.mean([run(design, rng) for _ in range(options.runs)], axis=0)
            print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)


if __name__ == "__main__":
    main()
