"""Radon in Minnesota: no pooling, full pooling, partial pooling, Bayes and a forest, for known and for new counties."""

from functools import cache

import numpy as np
from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.display.theme import GREY, PALETTE, new_figure

TOLERANCE = 1e-2  # the sampler and the forest differ a little between releases
MODELS = {
    "full pooling": "log_radon ~ first_floor",
    "no pooling": und.Regression("log_radon ~ first_floor + county", covariance="model"),
    "partial pooling": "log_radon ~ first_floor + (1 | county)",
    "Bayes": und.BayesianRidge("log_radon ~ first_floor + (1 | county)", draws=500),
    "forest": pred.Forest("log_radon ~ first_floor + county + uranium", trees=50),
    "two levels": "log_radon ~ first_floor + uranium + (1 | county)",
}


@cache
def homes():
    """The source's column basement is 1 where the first floor was measured."""
    data = tc.datasets.load("radon").drop(columns="county")
    return data.rename(columns={"log.radon": "log_radon", "basement": "first_floor", "county.name": "county"})


@cache
def comparison():
    return tc.compare(MODELS, homes(), pred.KFold(5, repeats=1), jobs=1)


def run() -> dict[str, float | str]:
    known, new, fits = comparison().known_groups, comparison().new_groups, comparison().fits
    results: dict[str, float | str] = {"for known": known.recommended, "for new": new.recommended}
    for name in MODELS:
        results |= {f"{name}, known": known.risks[name].estimate, f"{name}, new": new.risks[name].estimate}
    for name in ("partial pooling", "two levels"):
        results[f"{name}, county sd"] = float(fits[name].std_devs["county", "Intercept"])
    return results


def pooling() -> Figure:
    counties = homes().groupby("county").size().rename("homes").reset_index().assign(first_floor=0)
    sizes = counties["homes"] * np.exp(np.random.default_rng(0).uniform(-0.12, 0.12, len(counties)))
    figure, axes = new_figure(1, 2, sharey=True, sharex=True)
    for name, ax in zip(("no pooling", "partial pooling"), axes, strict=True):
        bounds = comparison().fits[name].intervals(counties)
        ax.axhline(comparison().fits["full pooling"].predict(counties).mean(), color=GREY, linewidth=0.8)
        ax.vlines(sizes, bounds["lower"], bounds["upper"], color=PALETTE[5], linewidth=0.6)
        ax.plot(sizes, bounds["estimate"], "o", color=PALETTE[0], markersize=3)
        ax.set(xscale="log", title=name.capitalize(), xlabel="Homes measured in the county")
        ax.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    axes[0].set_ylabel("Mean log radon in a basement")
    return figure


def figures() -> dict[str, Figure]:
    return {"pooling": pooling()}
