"""A GLM's deviances and likelihood, as sums over the design's rows, wherever those are."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.families import GlmFamily
from understanding.distributions.links import Link
from understanding.linalg.conditioning import condition
from understanding.solvers.objective import Problem
from understanding.solvers.solver import solve


def deviance_at(design: Design, family: GlmFamily, link: Link, eta: Callable[[Design], Floats]) -> float:
    total = design.reduce(lambda rows: rows.unit_weights @ family.deviance_at(link, rows.y, eta(rows)))
    return max(float(total), 0.0)


def null_deviance(design: Design, family: GlmFamily, link: Link) -> float:
    """The deviance with only the intercept (if there is one) and the offset."""
    if design.formula.intercept and design.offset is not None:
        null = Problem(
            design.blocks().map(lambda block: replace(block, columns=block.columns[:1])), family, link
        )
        return max(null.deviance(solve(null, condition(null.blocks, True)).beta), 0.0)
    with np.errstate(all="ignore"):
        mean = np.array(design.extent.total / design.extent.weight)
        constant = link.forward(mean) if design.formula.intercept else 0.0
        return deviance_at(
            design,
            family,
            link,
            lambda rows: np.full(rows.n, constant) if rows.offset is None else rows.offset,
        )


def loglik_at(design: Design, family: GlmFamily, deviance: float) -> float:
    """R's log-likelihood of a fit with this deviance; NaN if that leaves no dispersion."""
    rows = family.dispersion_rows(design.n, design.extent.weight) if family.estimates_dispersion else 0
    dispersion = deviance / rows if rows else 1.0
    if not dispersion > 0:
        return np.nan
    saturated = design.reduce(
        lambda some: family.saturated_loglik(
            some.y, some.unit_weights, some.response.trials, dispersion
        ).sum()
    )
    return float(saturated - deviance / (2 * dispersion))
