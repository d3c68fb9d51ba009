"""Coverage and false findings of the joint likelihoods and of quantile regression, on simulated rows.

python -m benchmarks.families_calibration [SAMPLES]
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import understanding as und

ROWS, GROUPS, SLOPE = 400, 20, 0.4
NB = {"family": "negative_binomial"}
# Each has the response that it is fitted to. In the last five the model misstates the scatter.
CASES = {
    "zero-inflated Poisson": ("zip", {"zero_inflation": "~ z"}),
    "zero-inflated negative binomial": ("zinb", {"zero_inflation": "~ z", **NB}),
    "hurdle negative binomial": ("zinb", {"hurdle": "~ x + z", **NB}),
    "Tweedie": ("tweedie", {"family": "tweedie"}),
    "beta": ("beta", {"family": "beta"}),
    "Student's t": ("t", {"family": "student_t"}),
    "gaussian with a dispersion formula": ("unequal", {"dispersion": "~ x"}),
    "zero-inflated Poisson, overdispersed": ("zinb", {"zero_inflation": "~ z"}),
    "Student's t, unequal scales": ("unequal", {"family": "student_t"}),
    "Tweedie, unequal dispersions": ("unequal_tweedie", {"family": "tweedie"}),
    f"Tweedie, {GROUPS} related groups": ("related_tweedie", {"family": "tweedie", "groups": "g"}),
    f"Student's t, {GROUPS} related groups": ("related", {"family": "student_t", "groups": "g"}),
}
QUANTILES = [(0.5, "unequal", None), (0.9, "widening", None), (0.5, "related", "g"), (0.9, "related", "g")]


def sample(rng):
    g = np.arange(ROWS) % GROUPS
    x = (rng.normal(size=ROWS) + rng.normal(size=GROUPS)[g]) / np.sqrt(2)
    z, noise, shared = rng.normal(size=ROWS), rng.normal(size=ROWS), rng.normal(size=GROUPS)[g]
    mean, is_seen, share = (
        np.exp(0.7 + SLOPE * x),
        rng.logistic(size=ROWS) < 0.7 + z,
        special.expit(SLOPE * x),
    )

    def tweedie(mean, dispersion):
        return rng.gamma(rng.poisson(2 * np.sqrt(mean) / dispersion), dispersion * np.sqrt(mean) / 2)

    return pd.DataFrame({"x": x, "z": z, "g": g}).assign(
        zip=is_seen * rng.poisson(mean),
        zinb=is_seen * rng.negative_binomial(2, 2 / (2 + mean)),
        tweedie=tweedie(mean, 2),
        unequal_tweedie=tweedie(mean, 2 * np.exp(0.8 * x)),
        related_tweedie=tweedie(mean * np.exp(shared / 2), 2),
        beta=rng.beta(10 * share, 10 * (1 - share)),
        t=SLOPE * x + rng.standard_t(4, ROWS),
        unequal=SLOPE * x + np.exp(x / 2) * noise,
        widening=SLOPE * x + (5 + x) * (noise - special.ndtri(0.9)),
        related=SLOPE * x + noise + shared / 2,
    )


def covers(fit):
    table = fit.coefficients
    row = (table.loc["mean"] if table.index.nlevels > 1 else table).loc["x"]
    return row["lower"] < SLOPE < row["upper"]


def main(samples):
    rows = []
    for seed in range(samples):
        data = sample(np.random.default_rng(seed))
        for name, (response, options) in CASES.items():
            fit = und.fit(f"{response} ~ x", data, **options)
            rows.append((name, covers(fit), fit.robust is not None, (fit.checks().grade == "notable").any()))
        for share, response, groups in QUANTILES:
            fit = und.Quantile(f"{response} ~ x", share, groups=groups).fit(data)
            rows.append((f"quantile {share}, {response}", covers(fit), np.nan, np.nan))
    table = pd.DataFrame(rows, columns=["model", "covers the slope", "robust errors", "has a finding"])
    print(table.set_index("model").astype(float).groupby("model", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
