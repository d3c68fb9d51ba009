"""Cox regression with tied times. lifelines needs an older pandas, so uv runs it in an environment of its own."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import understanding as und
from benchmarks.harness import Race, Timed, Workload, in_r

_LIFELINES = """
import sys, time, pandas as pd
from lifelines import CoxPHFitter
data = pd.read_csv(sys.argv[1])
start = time.perf_counter()
fit = CoxPHFitter().fit(data, "time", "event")
print(time.perf_counter() - start, *fit.params_, *fit.standard_errors_)
"""


def follow_up(n=100_000, width=20):
    """Whole days, of which there are 730. About 60% of the rows end in the event."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(width, n))
    event, censoring = rng.exponential(300 * np.exp(-rng.normal(0, 0.2, width) @ x)), rng.uniform(0, 730, n)
    columns = {f"x{k}": column for k, column in enumerate(x)}
    return pd.DataFrame(
        {**columns, "time": np.ceil(np.minimum(event, censoring)), "event": 1 * (event < censoring)}
    )


def _in_lifelines(data):
    command = [
        "uv",
        "run",
        "--quiet",
        "--no-project",
        "--isolated",
        "--python",
        sys.executable,
        "--with",
        "lifelines",
    ]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        output = subprocess.run(
            [*command, "python", "-c", _LIFELINES, path], capture_output=True, text=True, check=True
        )
    seconds, *words = output.stdout.split()
    return Timed(words, float(seconds))


def _in_coxph(data):
    return in_r(
        data, "survival", "coxph(Surv(time, event) ~ ., d)", "c(coef(result), sqrt(diag(vcov(result))))"
    )


def cox(peer):
    data = follow_up()
    return Race(
        lambda: und.fit("Surv(time, event) ~ .", data).coefficients[["estimate", "std_error"]].to_numpy(),
        partial(peer, data),
        lambda ours, peers: np.testing.assert_allclose(
            ours.T.ravel(), np.array(peers, dtype=float), atol=1e-6
        ),
    )


WORKLOADS = [
    Workload("Cox, 100,000 x 20, tied times", "lifelines", 3, 8, partial(cox, _in_lifelines)),
    Workload("The same Cox fit, against R", "R coxph", 3, 8, partial(cox, _in_coxph)),
]
