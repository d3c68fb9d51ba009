"""On true models, how often AIC / 2n lies within the interval of the held-out log score, under the default plan.

Run: python -m benchmarks.log_score_accuracy [RUNS]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import prediction as pred
import understanding as und

TERMS = "a + b + c + d"
DESIGNS = {
    "gaussian": ("y", "gaussian", lambda rng, eta: eta + rng.normal(size=len(eta))),
    "lognormal": ("log(y)", "gaussian", lambda rng, eta: rng.lognormal(eta, 0.8)),
    "gamma": ("y", "gamma", lambda rng, eta: rng.gamma(2, np.exp(eta) / 2)),
    "poisson": ("y", "poisson", lambda rng, eta: rng.poisson(np.exp(eta))),
    "negative binomial": (
        "y",
        "negative_binomial",
        lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    ),
    "logistic": ("y", "binomial", lambda rng, eta: 1 * (rng.random(len(eta)) < expit(eta - 1))),
}


def table(rng, n, draw):
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    return data.assign(y=draw(rng, 1 + 0.5 * data.a.to_numpy() - 0.3 * data.b.to_numpy()))


def trial(rng, n, response, family, draw):
    model, data = und.Regression(f"{response} ~ {TERMS}", family), table(rng, n, draw)
    risk, criterion = (
        pred.cross_validate(model, data, metric="log_score", jobs=1),
        model.fit(data).aic / (2 * n),
    )
    return risk.lower <= criterion <= risk.upper, risk.estimate - criterion


def main(runs=100):
    rng = np.random.default_rng(0)
    print(f"{'':18} rows  holds AIC / 2n  mean gap")
    for name, design in DESIGNS.items():
        for n in (60, 500):
            held, gap = np.mean([trial(rng, n, *design) for _ in range(int(runs))], axis=0)
            print(f"{name:18} {n:4} {held:15.1%} {gap:9.4f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
