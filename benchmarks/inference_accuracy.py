"""How often term tests reject a true null and find a real effect, and how often 95% intervals cover.

python -m benchmarks.inference_accuracy [replicates]
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import understanding as und

SLOPE = 0.5


class Scenario(NamedTuple):
    """`draw` makes the response from the linear predictor. The true model has `x`, and `g` has no effect."""

    rows: int
    draw: Callable[[np.random.Generator, Any], Any]
    options: dict[str, Any]
    interval: str | None = None
    formula: str = "y ~ x + g"


def _shared(random: np.random.Generator, rows: int) -> Any:
    return np.repeat(random.normal(size=rows // 8), 8)


def _uneven(random: np.random.Generator, eta: Any) -> Any:
    return eta + random.normal(size=len(eta)) * np.exp(eta)


def _clustered(random: np.random.Generator, eta: Any) -> Any:
    return eta + _shared(random, len(eta)) + random.normal(size=len(eta))


def _overdispersed(random: np.random.Generator, eta: Any) -> Any:
    return random.negative_binomial(2, 2 / (2 + np.exp(1 + eta)))


def _three_classes(random: np.random.Generator, eta: Any) -> Any:
    return (np.outer(eta, [0, 1, -1]) + random.gumbel(size=(len(eta), 3))).argmax(axis=1)


SCENARIOS = {
    "linear, HC3": Scenario(120, _uneven, {"covariance": "hc3"}),
    "50 groups": Scenario(400, _clustered, {"groups": "group"}),
    "15 groups": Scenario(120, _clustered, {"groups": "group"}),
    "negative binomial": Scenario(200, _overdispersed, {"family": "negative_binomial"}),
    "quasi-Poisson": Scenario(
        200, lambda r, eta: r.negative_binomial(np.exp(1 + eta), 0.5), {"family": "quasipoisson"}
    ),
    "inverse gaussian": Scenario(
        200, lambda r, eta: r.wald(np.exp(eta), 5), {"family": "inverse_gaussian", "link": "log"}
    ),
    "multinomial": Scenario(200, _three_classes, {"family": "multinomial"}),
    "ordinal": Scenario(
        200, lambda r, eta: np.digitize(eta + r.logistic(size=200), [-1, 0, 1]), {"family": "ordinal"}
    ),
    "Firth": Scenario(48, lambda r, eta: r.binomial(1, expit(eta)), {"method": "firth"}),
    "minimum chi-square": Scenario(
        24, lambda r, eta: r.binomial(60, expit(eta)), {"method": "min_chi2"}, formula="y + I(60 - y) ~ x + g"
    ),
    "linear, bootstrap": Scenario(200, lambda r, eta: eta + r.exponential(size=200), {}, "bootstrap"),
}


def simulate(name: str, replicates: int, intervals: bool = True) -> dict[str, float]:
    scenario, random, outcomes = SCENARIOS[name], np.random.default_rng(0), []
    rows, is_grouped = scenario.rows, "groups" in scenario.options
    group = np.arange(rows) // 8
    for seed in range(replicates):
        x = random.normal(size=rows) + (_shared(random, rows) if is_grouped else 0)
        g = np.array(list("abc"))[(group if is_grouped else np.arange(rows)) % 3]
        data = pd.DataFrame({"x": x, "g": g, "group": group, "y": scenario.draw(random, SLOPE * x)})
        fit = und.fit(scenario.formula, data, **scenario.options)
        p_value = fit.anova().p_value
        outcome = {"rejects a true null": p_value["g"] < 0.05, "finds the effect": p_value["x"] < 0.05}
        if intervals:
            label = "1:x" if name == "multinomial" else "x"
            slope = fit.confint(scenario.interval, names=label, replicates=199, seed=seed).iloc[0]
            outcome["covers"] = slope.lower < SLOPE < slope.upper
        outcomes.append(outcome)
    return pd.DataFrame(outcomes).mean().to_dict()


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for title in SCENARIOS:
        print(
            f"{title:20}", *(f"{k} {share:.1%};" for k, share in simulate(title, count).items()), flush=True
        )
