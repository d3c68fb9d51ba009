"""Writes scores.json with scipy and the package scoringrules (0.11), which the tests themselves do not need."""

import json
from pathlib import Path

import numpy as np
import scoringrules as sr
from scipy import stats

rng = np.random.default_rng(0)
mean = np.exp(rng.uniform(-2, 4, 12))
amounts, counts = mean * np.exp(rng.normal(0, 1.2, 12)), rng.poisson(mean * rng.gamma(1, 1, 12)).astype(float)
large = np.rint(300 * mean * rng.gamma(3, 1 / 3, 12))
CASES = {
    "normal": (amounts, sr.crps_normal(amounts, mean, 2.0), stats.norm(mean, 2).logpdf),
    "t": (amounts, sr.crps_t(amounts, 4.0, mean, 2.0), stats.t(4, mean, 2).logpdf),
    "lognormal": (amounts, sr.crps_lognormal(amounts, np.log(mean), 1.5), stats.lognorm(1.5, 0, mean).logpdf),
    "gamma": (amounts, sr.crps_gamma(amounts, 0.6, scale=mean / 0.6), stats.gamma(0.6, 0, mean / 0.6).logpdf),
    "poisson": (counts, sr.crps_poisson(counts, mean), stats.poisson(mean).logpmf),
    "negative binomial": (
        counts,
        sr.crps_negbinom(counts, 0.8, mu=mean),
        stats.nbinom(0.8, 0.8 / (0.8 + mean)).logpmf,
    ),
    "large counts": (
        large,
        sr.crps_negbinom(large, 3.0, mu=300 * mean),
        stats.nbinom(3, 1 / (1 + 100 * mean)).logpmf,
    ),
}
scores = {
    name: {"y": y.tolist(), "crps": crps.tolist(), "log_score": (-log_density(y)).tolist()}
    for name, (y, crps, log_density) in CASES.items()
}
Path(__file__).with_suffix(".json").write_text(json.dumps({"mean": mean.tolist(), "scores": scores}) + "\n")
