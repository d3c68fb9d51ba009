"""Add an example for each model that stores something new. No file that is here already is rewritten.

PYTHONPATH=tests:. python tests/twocultures/saving/format_1/make.py
"""

import json
import re
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from contracts.test_every_model import DATA, MODELS
from sklearn.model_selection import KFold

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.saving.kinds import kind_named, table
from understanding.inference import pooled_degrees

FOLDER = Path(__file__).parent
ROWS = DATA.assign(gaps=DATA.x.mask(DATA.z < 1.4), unit=np.arange(len(DATA)) // 3)
ROWS["period"] = np.arange(len(ROWS))
ROWS["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS.f * 30, "D")
BASES = "sqrt(y) ~ ns(x, df=2) + bs(z, df=4) + C(g, Sum) + poly(k, 2) + cc(f, df=3, constraints='center')"
PLANS = [
    pred.KFold(2, 1),
    pred.LeaveOneOut(),
    pred.Holdout(),
    pred.Bootstrap(2),
    pred.RollingOrigin(),
    KFold(2),
]
MORE = [
    und.Regression(BASES),
    und.Regression("k ~ scale(x):g + poly(z, 2, raw=True) + day + offset(log(z))", weights="z"),
    und.Regression("I((b == 'yes') | (g == 'c')) ~ x + I(2 * x) + g"),
    und.Regression("y ~ x + g", groups="unit"),
    und.Regression("y ~ x + C(unit) + poly(z, 4)", groups="g"),
    und.Regression("y ~ half(x)", functions={"half": np.tanh}),
    und.BayesianRidge("b ~ x", draws=100, chains=2),
    und.BayesianRidge("y ~ x + (1 | g)", draws=100, chains=2),
    und.Quantile("y ~ x", quantile=[0.25, 0.75]),
    und.Statsmodels("y ~ x", "ARIMA", order=(1, 0, 0), time="period"),
    pred.SVM("c ~ x + z"),
    pred.Boosting("c ~ x + g", rounds=2),
    pred.Imputed("y ~ gaps + g"),
    tc.TermSearch("log(y) ~ exp(x)", max_terms=1),
    *(pred.Tuned(und.Ridge("y ~ x"), {"penalty": [9.0, 1.0]}, plan=plan) for plan in PLANS),
]


def contents(path):
    """The kinds, families and links that a file holds."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("fit.json").decode()
    return {
        *re.findall(r'"type": "\w+"', text),
        *re.findall(r'"type": "(?:family|link)", "name": "\w+"', text),
    }


def answers(fit, new):
    found = {"predicted": fit.predict(new, unseen="average")}
    for kind in ("mean", "observation"):
        with suppress(und.OptionError):
            found[kind] = fit.intervals(new, kind, unseen="average")
    with suppress(und.OptionError):
        found["coefficients"] = fit.coefficients.select_dtypes("number")
    return {name: np.asarray(values, dtype=float).tolist() for name, values in found.items()}


def stored(name):
    path = FOLDER / name
    return json.loads(path.read_text()) if path.exists() else {}


def main():
    warnings.simplefilter("ignore")
    pooled_degrees.MOST_DRAWS = 16  # for a small file
    if not (FOLDER / "new.csv").exists():
        ROWS.head(5).assign(x=[-4, 4, 0.1, 0.2, 0.3], g=[*"abca", "new"], period=range(90, 95)).to_csv(
            FOLDER / "new.csv", index=False
        )
    new, expected = pd.read_csv(FOLDER / "new.csv", parse_dates=["day"]), stored("expected.json")
    known = set().union(*map(contents, FOLDER.glob("*.tcmodel")))
    is_first = not expected
    for model in [*MORE, *MODELS]:
        with tempfile.TemporaryDirectory() as folder:
            fit = model.fit(ROWS, seed=1)
            path = tc.save(fit, Path(folder, "example"), risk=model is MORE[0], allow_private=True)
            if contents(path) <= known and not (is_first and any(model is each for each in MORE[:-5])):
                continue
            known |= contents(path)
            name = f"{len(expected):02}_{type(model).__name__.lower()}"
            (FOLDER / f"{name}.tcmodel").write_bytes(path.read_bytes())
            loaded = tc.load(path, functions={"half": np.tanh})
            # A file that says that it is approximate can only be held to what it gave.
            expected[name] = answers(loaded if loaded.provenance["remarks"] else fit, new)
    kinds = {name: sorted([*kind_named(name).fields, *kind_named(name).kept]) for name in table()}
    for name, content in {"expected.json": expected, "kinds.json": kinds | stored("kinds.json")}.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (FOLDER / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
