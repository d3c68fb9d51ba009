"""Mixed models with few groups: how often tests reject true nulls, and how often intervals cover.

    python -m benchmarks.mixed_calibration --runs 2000

`between` varies only between groups and `within` only within them; neither has any effect. Groups have 3 to 15 rows.
Intervals are for a new row of a known group, a row of a new group, and each of those groups' own means.
"""

import argparse
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import understanding as und


class Setting(NamedTuple):
    family: str
    groups: int
    intercepts: float
    slopes: float = 0.0
    items: int = 0
    others: int = 0  # further terms that vary only between groups

    @property
    def formula(self):
        crossed = " + (1 | item)" if self.items else ""
        others = "".join(f" + other{k}" for k in range(self.others))
        return f"y ~ between + within{others} + ({'within' if self.slopes else 1} | g){crossed}"

    @property
    def label(self):
        sizes = {"intercepts": self.intercepts, "slopes": self.slopes, "crossed items": self.items}
        parts = [f"{name} {size:g}" for name, size in sizes.items() if size]
        return ", ".join(
            [self.family, *parts, *([f"{self.others + 1} terms between"] if self.others else [])]
        )


SETTINGS = [
    *(Setting("gaussian", groups, size) for groups in (8, 20, 50) for size in (0.3, 1.0)),
    *(Setting("gaussian", groups, 1.0, 0.5) for groups in (8, 12, 20, 30, 50)),
    Setting("gaussian", 12, 0.7, items=10),
    *(
        Setting(family, groups, size)
        for family, size in (("binomial", 1.0), ("poisson", 0.6))
        for groups in (30, 50)
    ),
    Setting("binomial", 40, 1.0, 0.7),
    Setting("poisson", 30, 0.6, 0.3),
    Setting("negative_binomial", 30, 0.6),
    Setting("gamma", 30, 0.5),
    Setting("binomial", 30, 1.0, others=4),
    Setting("gamma", 30, 0.5, others=4),
]
BOOTSTRAPPED = [Setting("binomial", 8, 1.0), Setting("poisson", 8, 0.6), Setting("poisson", 16, 0.6)]


def draw(setting, rng):
    """Training rows; then one further row of each known group, and one of each of as many new groups."""
    count = setting.groups
    g = np.concatenate([np.repeat(np.arange(count), rng.integers(3, 16, count)), np.arange(2 * count)])
    rows = pd.DataFrame({"g": g, "between": rng.normal(size=2 * count)[g], "within": rng.normal(size=len(g))})
    effects = rng.normal(size=(2, 2 * count))[:, g]
    eta = setting.intercepts * effects[0] + setting.slopes * effects[1] * rows["within"].to_numpy()
    rows = rows.assign(**{f"other{k}": rng.normal(size=2 * count)[g] for k in range(setting.others)})
    if setting.items:
        rows["item"] = rng.integers(setting.items, size=len(g))
        eta += rng.normal(0, 0.7, setting.items)[rows["item"]]
    mean = {"gaussian": eta, "binomial": expit(eta - 0.5)}.get(setting.family, np.exp(2 + eta))
    rows["y"] = {
        "gaussian": lambda: rng.normal(mean),
        "binomial": lambda: rng.binomial(1, mean),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.poisson(mean * rng.gamma(4, 1 / 4, len(g))),
        "gamma": lambda: mean * rng.gamma(4, 1 / 4, len(g)),
    }[setting.family]()
    return rows.iloc[: -2 * count], rows.assign(mean=mean).iloc[-2 * count :]


def one_run(setting, rng, seed):
    rows, new = draw(setting, rng)
    fit = und.fit(setting.formula, rows, family=setting.family)
    if setting in BOOTSTRAPPED:
        wald, tested = fit.coefficients["p_value"], fit.anova(replicates=199, seed=seed)["p_value"]
        return {
            "between": tested["between"] <= 0.05,
            "within": tested["within"] < 0.05,
            "between, by t": wald["between"] < 0.05,
        }
    found = dict(fit.anova()["p_value"] < 0.05)
    found["between, by t"] = fit.coefficients.loc["between", "p_value"] < 0.05
    covered = {"mean": new["mean"].between(*fit.intervals(new)[["lower", "upper"]].T.to_numpy())}
    if setting.family != "binomial":
        # A count's interval covers more than it says, so its place within the step is drawn at random.
        forecast, y = fit.distribution(new), new["y"].to_numpy(float)
        above, below = (np.asarray(forecast.cdf(y - step)) for step in (0, fit.family.discrete))
        covered["row"] = np.abs(below + rng.random(len(y)) * (above - below) - 0.5) < 0.475
    for name, inside in covered.items():
        found |= {
            f"{name}, known": np.mean(inside[: setting.groups]),
            f"{name}, new": np.mean(inside[setting.groups :]),
        }
    return found


def print_table(rates):
    print(
        "| Model | Groups | `anova()` | t test, between | New rows | Groups' own means |\n" + "|---" * 6 + "|"
    )
    cells = ["between", "within"], ["between, by t"], ["row, known", "row, new"], ["mean, known", "mean, new"]
    for setting, own in rates.items():
        figures = (", ".join(f"{own[name]:.1f}" for name in names if name in own) for names in cells)
        print("|", " | ".join([setting.label, str(setting.groups), *figures]), "|")


def is_off(setting, own):
    tests = ["between", "within"] if setting in BOOTSTRAPPED else ["between", "within", "between, by t"]
    return (abs(own[tests] - 5) > 2).any() or (abs(own.filter(like="row") - 95) > 2).any()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--bootstrap-runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", nargs="*", help="only these families")
    options = parser.parse_args()
    warnings.simplefilter("error")
    rates = {}
    for k, setting in enumerate([*SETTINGS, *BOOTSTRAPPED]):
        rng, runs = np.random.default_rng([options.seed, k]), options.runs
        runs = options.bootstrap_runs if setting in BOOTSTRAPPED else runs
        if not runs or (options.family and setting.family not in options.family):
            continue
        rates[setting] = pd.DataFrame([one_run(setting, rng, seed) for seed in range(runs)]).mean() * 100
        print(setting, rates[setting].round(1).to_dict(), file=sys.stderr, flush=True)
    print_table(rates)
    return int(any(is_off(*each) for each in rates.items()))


if __name__ == "__main__":
    sys.exit(main())
