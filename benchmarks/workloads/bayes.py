"""Bayesian ridge against Bambi with nutpie, in seconds for each effective draw of the worst coefficient.

Both get the same normal prior on the slopes. Each fit is at least the second of its process.
"""

import logging
import sys
import time
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_less

import understanding as und
from benchmarks.harness import Race, Timed, Workload, wide_frame

TERMS = " + ".join([*(f"x{k}" for k in range(12)), "g", "h"])
SCALE = 0.3


def _per_effective_draw(sample):
    """`sample` gives chains by draws by slopes."""
    from arviz_stats.base import array_stats

    clock = time.process_time if "--cpu" in sys.argv else time.perf_counter
    start = clock()
    draws = sample()
    seconds = clock() - start
    return Timed(draws, seconds / array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min())


def _agree(ours, peers):
    spread = peers.std(axis=(0, 1))
    assert_array_less(np.abs(ours.mean(axis=(0, 1)) - peers.mean(axis=(0, 1))), 0.2 * spread)
    assert_allclose(ours.std(axis=(0, 1)), spread, rtol=0.12)


def race(response, family, *, idata=False):
    import bambi

    logging.getLogger("pymc").setLevel(logging.ERROR)
    logging.getLogger("bambi").setLevel(logging.ERROR)
    frame, formula = wide_frame(2000), f"{response} ~ {TERMS}"
    model, categorical = (
        und.BayesianRidge(formula, prior_scale=SCALE),
        frame.astype({"g": "category", "h": "category"}),
    )
    design = model.design(frame)
    scales = SCALE / design.matrix()[:, 1:].std(axis=0)
    columns = {
        name: slice(at.start - 1, at.stop - 1) for name, at in design.encoding.slices.items() if at.start
    }

    def ours():
        fit = model.fit(frame)
        assert fit.coefficients.notna().all(axis=None)
        assert not idata or "posterior" in fit.idata.children
        return fit.posterior.draws.coefficients[:, 1:].reshape(4, 1000, -1)

    def peer():
        priors = {
            name: bambi.Prior("Normal", mu=0, sigma=scales[at].squeeze()) for name, at in columns.items()
        }
        tree = bambi.Model(formula, categorical, family=family, priors=priors).fit(
            draws=1000, chains=4, inference_method="nutpie", random_seed=0, progressbar=False
        )
        return np.concatenate(
            [tree.posterior[name].to_numpy().reshape(4, 1000, -1) for name in columns], axis=2
        )

    return Race(partial(_per_effective_draw, ours), partial(_per_effective_draw, peer), _agree)


WORKLOADS = [
    Workload(
        "Bayesian ridge, gaussian, 2,000 rows", "Bambi with nutpie", 50, 500, partial(race, "y", "gaussian")
    ),
    Workload(
        "Bayesian ridge, gaussian, with its idata",
        "Bambi with nutpie",
        50,
        500,
        partial(race, "y", "gaussian", idata=True),
    ),
    Workload(
        "Bayesian ridge, logistic, 2,000 rows", "Bambi with nutpie", 2, 10, partial(race, "b", "bernoulli")
    ),
]
