"""Absorbed effects beside pyfixest."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import understanding as und
from benchmarks.harness import Race, Workload


def workers_and_firms(family, rows, workers=100_000, firms=1000):
    import pyfixest

    rng = np.random.default_rng(0)
    worker, firm = rng.integers(workers, size=rows), rng.integers(firms, size=rows)
    effects = rng.normal(0, 0.5, workers)[worker] + rng.normal(0, 0.5, firms)[firm]
    x = rng.normal(size=(3, rows)) + effects
    eta = [0.2, -0.1, 0.05] @ x + effects
    y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.normal(size=rows)
    data = pd.DataFrame({"y": y, "x1": x[0], "x2": x[1], "x3": x[2], "worker": worker, "firm": firm})

    def ours():
        formula = "y ~ x1 + x2 + x3 + absorb(worker) + absorb(firm)"
        return und.fit(formula, data, family=family, groups="worker", covariance="hc1").coefficients.iloc[
            :, :2
        ]

    def peer():
        estimate = pyfixest.fepois if family == "poisson" else pyfixest.feols
        options = {"vcov": {"CRV1": "worker"}, "lean": True, "copy_data": False, "store_data": False}
        return estimate("y ~ x1 + x2 + x3 | worker + firm", data, **options).tidy().iloc[:, :2]

    return Race(ours, peer, partial(assert_allclose, rtol=1e-3))


WORKLOADS = [
    Workload(
        "Two absorbed factors, 2,000,000 rows",
        "pyfixest",
        2,
        5,
        partial(workers_and_firms, "gaussian", 2_000_000),
    ),
    Workload(
        "Two absorbed factors, Poisson",
        "pyfixest",
        2,
        5,
        partial(workers_and_firms, "poisson", 500_000, 25_000),
    ),
]
