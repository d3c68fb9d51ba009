"""Twenty imputations by matching, against R's mice.

Ours runs ten rounds of each chain, fits every table and pools. mice gets its default five rounds, and only imputes.
"""

from functools import partial

import numpy as np
import pandas as pd

import understanding as und
from benchmarks.harness import Race, Timed, Workload, in_r

IMPUTATIONS = 20


def incomplete(rows: int, with_factors: bool) -> pd.DataFrame:
    """Ten correlated predictors, five of which lack a fifth of their values. Two of those may be factors."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 10)) + 0.7 * rng.normal(size=(rows, 1))
    frame = pd.DataFrame(x).add_prefix("x")
    frame["y"] = x @ rng.normal(0, 0.3, 10) + rng.normal(size=rows)
    if with_factors:
        frame["x3"] = np.where(x[:, 3] > 0, "yes", "no")
        frame["x4"] = np.array(list("abcd"))[np.digitize(x[:, 4], [-1, 0, 1])]
    for name in frame.columns[:5]:
        frame[name] = frame[name].mask(rng.logistic(size=rows) < frame["y"] / 2 - 1.5)
    return frame


def matching(rows: int, with_factors: bool) -> Race:
    frame = incomplete(rows, with_factors)
    formula = "y ~ " + " + ".join(frame.columns[:10])

    def mice() -> Timed:
        # An empty field of a text column is read as a level.
        table = frame.astype(object).fillna("NA")
        pooled = f"summary(pool(with(result, lm({formula}))))[2, 2:3]"
        return in_r(
            table, "mice", f"mice(d, m = {IMPUTATIONS}, printFlag = FALSE, seed = 1)", f"unlist({pooled})"
        )

    def agree(ours: pd.DataFrame, peers: list[str]) -> None:
        """To within the noise of twenty imputations."""
        estimate, error = map(float, peers)
        np.testing.assert_allclose(ours.loc["x0", "estimate"], estimate, atol=0.7 * error)
        np.testing.assert_allclose(ours.loc["x0", "std_error"], error, rtol=0.3)

    return Race(lambda: und.MultiplyImputed(formula, IMPUTATIONS).fit(frame).coefficients, mice, agree)


WORKLOADS = [
    Workload(
        f"Multiple imputation, {rows:,} rows, {kind}",
        "mice",
        5,
        10,
        partial(matching, rows, kind != "numbers"),
    )
    for rows, kind in [(1000, "numbers"), (20_000, "numbers"), (2000, "numbers and factors")]
]
