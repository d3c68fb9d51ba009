"""A family's distribution for a new observation, allowing for the error of the estimates."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.distributions.distribution import Deferred, Distribution, Student
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.distributions.likelihood import Inputs
from understanding.distributions.normal_mixture import LARGEST_MEAN, NormalMixture
from understanding.distributions.predictive import Predictive
from understanding.tolerances import TINY

# Of Gauss-Hermite rules: for the linear predictor alone; or for it and the dispersion.
_NODES, _NODES_OF_BOTH = (15, 1), (9, 3)


def with_estimation_error(
    family: GlmFamily, mean: Floats, spread: Floats, dispersion: Floats, df: float
) -> Distribution:
    """The family averaged over a normal error in the linear predictor, whose standard deviation is `spread`.

    A dispersion with `df` degrees of freedom is averaged over too. For least squares the result is Student's t,
    exactly.
    """
    with np.errstate(all="ignore"):
        eta = family.link.forward(mean)
        if family.canonical == "identity" and not family.shapes:
            scale = np.sqrt((spread * family.link.derivative(eta)) ** 2 + dispersion)
            return Student(mean, np.maximum(scale, TINY), df)
    return Deferred(partial(_mixture, family, df), (eta, spread, dispersion))


def _mixture(family: GlmFamily, df: float, eta: Floats, spread: Floats, dispersion: Floats) -> Predictive:
    counts = _NODES_OF_BOTH if family.estimates_dispersion else _NODES
    (errors, of_errors), (scores, of_scores) = map(special.roots_hermitenorm, counts)
    # The true dispersion is the estimate times df over a chi-square, here after Wilson and Hilferty.
    variance = 2 / (9 * df) if df > 0 else np.nan
    inflation = np.maximum(1 - variance + scores[:, None] * np.sqrt(variance), 0.2) ** -3
    inflation = np.repeat(inflation, len(errors), axis=0)
    etas = eta + spread * np.sqrt(inflation) * np.tile(errors, len(scores))[:, None]
    shares = np.outer(of_scores, of_errors).ravel()
    # Under an inverse link, a node may lie where the mean is infinite.
    means = np.clip(family.mean([etas]), TINY, LARGEST_MEAN)
    dispersions = dispersion * inflation if family.estimates_dispersion else dispersion
    spreads, spacing = spread * np.sqrt(inflation[:: len(errors)]), float(np.diff(errors).min())
    return NormalMixture(family, means, dispersions, shares / shares.sum(), eta, spreads, spacing)


def jointly_estimated(
    family: Joint, inputs: Inputs, spread: Floats, weights: Floats | float, free: float
) -> Distribution:
    """The same for a joint likelihood, where `spread` is the error of the link of the overall mean.

    Maximum likelihood leaves a dispersion too small, by the share of the rows that is `free` of the parameters.
    """
    weights = weights if family.discrete else weights * free
    return Deferred(partial(_joint_mixture, family), tuple(np.broadcast_arrays(spread, weights, *inputs)))


def _joint_mixture(family: Joint, spread: Floats, weights: Floats, *columns: Floats) -> Predictive:
    errors, shares = special.roots_hermitenorm(_NODES_OF_BOTH[0])
    inputs = [column[None] for column in columns]
    etas = inputs[family.free_shapes] + spread * errors[:, None]
    # Where the mean is hardly determined, a node may lie where it overflows.
    inputs[family.free_shapes] = np.minimum(etas, np.log(LARGEST_MEAN)) if family.link.name == "log" else etas
    own, means, dispersions = family.given(inputs)
    return Predictive(own, means, dispersions / weights, shares / shares.sum())
