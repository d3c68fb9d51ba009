"""The model that a bare formula stands for."""

from __future__ import annotations

from typing import Any

from understanding.data.dataset import Data
from understanding.errors import OptionError
from understanding.formula.spelling import calls, has_random_effects
from understanding.model import Model
from understanding.paths.diagram import defines_blocks
from understanding.regression.fit import RegressionFit
from understanding.regression.model import Regression


def model_class(formula: str) -> type[Model]:
    """Chosen by the text alone, as there may be no data yet. The less common models load on first use."""
    if defines_blocks(formula):
        from understanding.paths.model import PathModel

        return PathModel
    if calls(formula, "Surv"):
        from understanding.survival.model import Survival

        return Survival
    if has_random_effects(formula):
        from understanding.mixed.model import Mixed

        return Mixed
    if calls(formula, "absorb"):
        from understanding.absorbed.model import Absorbed

        return Absorbed
    return Regression


def model_for(formula: str, **options: Any) -> Model:
    make: Any = model_class(formula)
    if "groups" in options and has_random_effects(formula):
        raise OptionError(
            "Random effects take the place of groups=, which gives clustered errors. Use one of them."
        )
    for name in ("zero_inflation", "hurdle", "dispersion") if make is not Regression else ():
        if name in options:
            raise OptionError(
                f"{name}= is for a plain formula, and not for und.{make.__name__}. For related rows, use groups=."
            )
    return make(formula, **options)


def fit(formula: str, data: Data, **options: Any) -> RegressionFit:
    """Fit a formula by maximum likelihood: for a plain one, ``Regression(formula, **options).fit(data)``.

    Parameters
    ----------
    formula : str
        The response and the terms, as in R.
    data : DataFrame
        A pandas or Dask DataFrame. Rows that lack a value of the formula are dropped, and counted in a note.
    **options
        Those of that model: `family`, `link`, `weights`, `groups`, `covariance` and so on.

    Returns
    -------
    RegressionFit
        Or the fit of the model that the formula calls for: `Mixed` for ``(1 | g)``, `Absorbed` for ``absorb(g)``,
        `Survival` for ``Surv(time, event) ~``, and `PathModel` for blocks written with ``=~``.
    """
    fitted: Any = model_for(formula, **options).fit(data)
    return fitted
