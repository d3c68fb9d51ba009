"""Two ways in which a small p-value misleads: after a search, and with very many rows. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.display.theme import GREY, PALETTE, new_figure


def noise(seed: int) -> pd.DataFrame:
    """A response and 30 predictors that have nothing to do with it."""
    values = np.random.default_rng(seed).normal(size=(100, 31))
    return pd.DataFrame(values[:, 1:]).add_prefix("x").assign(y=values[:, 0])


@cache
def searches() -> pd.DataFrame:
    rows = []
    for seed in range(100):
        data = noise(seed)
        chosen = und.Stepwise("y ~ .").fit(data)
        # The mistake on show: refitting the chosen formula as though it had been fixed in advance.
        naive, fresh = (
            und.fit(chosen.formula, sample, covariance="model") for sample in (data, noise(1000 + seed))
        )
        rows += [
            (seed, naive.coefficients.p_value[term], fresh.coefficients.p_value[term])
            for term in chosen.terms
        ]
    return pd.DataFrame(rows, columns=["seed", "same rows", "fresh rows"])


def one_search() -> dict[str, float]:
    data = noise(0)
    formula = und.Stepwise("y ~ .").fit(data).formula
    models = {"mean": "y ~ 1", "chosen formula": formula, "whole search": und.Stepwise("y ~ .")}
    study = tc.compare(models, data, pred.KFold(10, 2))
    risks = {f"RMSE of the {name}": risk.estimate for name, risk in study.risks.items()}
    return {"naive overall p": study.fits["chosen formula"].overall_test.p_value, **risks}


def many_rows() -> dict[str, float | str]:
    x, z, error = np.random.default_rng(0).normal(size=(3, 500_000))
    data = pd.DataFrame({"x": x, "z": z, "y": x + 0.01 * z + error})
    study = tc.compare({"without z": "y ~ x", "with z": "y ~ x + z"}, data, pred.KFold(10, 1))
    return {
        "t of z": study.fits["with z"].coefficients.statistic["z"],
        "AIC gained": study.table.aic["without z"] - study.table.aic["with z"],
        "RMSE without z": study.risks["without z"].estimate,
        "RMSE with z": study.risks["with z"].estimate,
        "recommended": study.recommended,
    }


def run() -> dict[str, float | str]:
    table = searches()
    return {
        "terms chosen": len(table) / 100,
        "searches with a significant term": table.seed[table["same rows"] < 0.05].nunique(),
        **{f"significant on {rows}": (table[rows] < 0.05).mean() for rows in ("same rows", "fresh rows")},
        **one_search(),
        **many_rows(),
    }


def figures() -> dict[str, Figure]:
    figure, panels = new_figure(1, 2, height=2.8, sharey=True)
    for axes, rows, colour in zip(panels, ("same rows", "fresh rows"), PALETTE[1::-1], strict=True):
        axes.hist(searches()[rows], np.linspace(0, 1, 21), color=colour)
        axes.axhline(len(searches()) / 20, color=GREY, linestyle="--")
        axes.set(title=f"Tested on {'the ' * (rows == 'same rows')}{rows}", xlabel="p-value of a chosen term")
    panels[0].set_ylabel("terms")
    return {"p_values": figure}
