"""The PyMC models: a plain one for users to extend, and the same posterior in whitened coordinates to sample.

The second takes all its data as arguments, so one compilation serves every table, width and fold of a family and
a prior's shape.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, rewrite_graph

from understanding.arrays import Floats
from understanding.bayes.group_graph import (
    Effects,
    GroupInputs,
    Spreads,
    decoupled,
    effect_arguments,
    plain_effects,
    whitened_effects,
)
from understanding.bayes.laws import LAWS
from understanding.bayes.whitening import Standardised, Whitening
from understanding.shrinkage.posterior import SCALE_DF


class _Parameter(NamedTuple):
    """`declare` adds it to the model. `unconstrain` gives the value that the sampler moves."""

    declare: Callable[[], Any]
    unconstrain: Callable[[float], float]


_PARAMETERS = {
    "sigma": _Parameter(lambda: pt.exp(pm.Flat("log_sigma")), np.log),
    # Above 1, so that the response has a mean to predict.
    "nu": _Parameter(lambda: 1 + pm.Gamma("nu_above_1", 2, 0.1), lambda nu: np.log(nu - 1)),
    "theta": _Parameter(
        lambda: pm.Exponential("extra_variation", 1.0) ** -2, lambda theta: -np.log(theta) / 2
    ),
}
_LOCAL_SCALES: dict[str, Callable[[Any], Any]] = {
    "normal": lambda width: 1.0,
    "laplace": lambda width: pt.sqrt(pm.Exponential("local_variance", 1.0, shape=(width,))),
    "horseshoe": lambda width: pm.HalfCauchy("local_scale", 1.0, shape=(width,)),
}
# Each family's distribution, and its arguments from eta, the family's parameters, the weights and the trials.
_DISTRIBUTIONS: dict[str, Callable[..., tuple[Any, dict[str, Any]]]] = {
    "gaussian": lambda eta, at, w, _: (pm.Normal, {"mu": eta, "sigma": at["sigma"] / w**0.5}),
    "student_t": lambda eta, at, w, _: (
        pm.StudentT,
        {"mu": eta, "sigma": at["sigma"] / w**0.5, "nu": at["nu"]},
    ),
    "binomial": lambda eta, at, w, trials: (pm.Binomial, {"n": trials, "logit_p": eta}),
    "poisson": lambda eta, at, w, _: (pm.Poisson, {"mu": pt.exp(eta)}),
    "negative_binomial": lambda eta, at, w, _: (
        pm.NegativeBinomial,
        {"mu": pt.exp(eta), "alpha": at["theta"]},
    ),
}


def _gaussian(y: Any, eta: Any, at: Mapping[str, Any], w: Any) -> Any:
    return -w * ((y - eta) / at["sigma"]) ** 2 / 2 - pt.log(at["sigma"])


def _student_t(y: Any, eta: Any, at: Mapping[str, Any], w: Any) -> Any:
    peak = pm.logp(pm.StudentT.dist(nu=at["nu"], sigma=at["sigma"]), 0.0)
    return peak - (at["nu"] + 1) / 2 * pt.log1p(w * ((y - eta) / at["sigma"]) ** 2 / at["nu"])


def _negative_binomial(y: Any, eta: Any, at: Mapping[str, Any], w: Any) -> Any:
    theta = at["theta"]
    odds = eta - pt.log(theta)
    return w * (pt.gammaln(y + theta) - pt.gammaln(theta) + y * odds - (y + theta) * pt.softplus(odds))


# The same log densities without the terms of the data alone, which would be most of the cost of a gradient.
_KERNELS: dict[str, Callable[..., Any]] = {
    "gaussian": _gaussian,
    "student_t": _student_t,
    "binomial": lambda y, eta, at, w: w * (y * eta - pt.softplus(eta)),
    "poisson": lambda y, eta, at, w: w * (y * eta - pt.exp(eta)),
    "negative_binomial": _negative_binomial,
}


def plain_model(problem: Standardised) -> Any:
    """In the non-centred form. `beta` is in the data's units, and `eta` the linear predictor."""
    design, prior, rows, free = problem.design, problem.prior, problem.rows, problem.free
    family, scaling = design.target.family, prior.scaling
    names = np.array(design.encoding.names)[~scaling.constant]
    coords = {
        "term": names,
        "unpenalised": names[free],
        "penalised": names[~free],
        "row": np.arange(design.n),
    }
    with pm.Model(coords=coords) as model:
        at = {name: pm.Deterministic(name, _PARAMETERS[name].declare()) for name in problem.law.parameters}
        if prior.flat_sigma:
            pm.Potential("flat_sigma", pt.log(at["sigma"]))
        ratio = (
            pm.HalfStudentT("ratio", SCALE_DF, prior.typical_ratio)
            if prior.is_learnt
            else (prior.penalty or 1) ** -0.5
        )
        tau = prior.scale or at.get("sigma", 1.0) * ratio
        standardised = pt.zeros(len(free))
        if free.any():
            start = problem.unpenalised_start()[free]
            standardised = standardised[np.flatnonzero(free)].set(start + pm.Flat("flat", dims="unpenalised"))
        if not free.all():
            scales = (prior.own + prior.shared * tau)[np.flatnonzero(~prior.free)] * _LOCAL_SCALES[
                prior.shape
            ](int((~free).sum()))
            standardised = standardised[np.flatnonzero(~free)].set(scales * pm.Normal("z", dims="penalised"))
        origin = problem.to_design(np.zeros(len(free)))
        units = (problem.to_design(np.eye(len(free))) - origin)[:, ~scaling.constant]
        pm.Deterministic("beta", origin[~scaling.constant] + standardised @ units, dims="term")
        effects = 0 if problem.groups is None else plain_effects(problem.groups)
        eta = pm.Deterministic("eta", standardised @ problem.columns + problem.offset + effects, dims="row")
        trials = np.rint(rows.trials)
        distribution, arguments = _DISTRIBUTIONS[family.name](eta, at, rows.weights, trials)
        y = np.rint(rows.y * trials).astype(int) if family.discrete else rows.y
        observed = distribution("observed", **arguments, observed=y, dims="row")
        if family.discrete and (extra := rows.weights / rows.trials - 1).any():
            pm.Potential("weights", extra * pm.logp(observed, y))
    return model


class Density(NamedTuple):
    """`evaluate(x, *arguments)` gives the log density, its gradient, and the coefficients, scalars and effects."""

    evaluate: Callable[..., tuple[Any, Floats, Floats]]
    arguments: tuple[Floats, ...]
    start: Floats


def density(problem: Standardised, whitening: Whitening) -> Density:
    """The scalars are the family's parameters and then the ratio of a learnt scale to sigma."""
    prior, pilot, free = problem.prior, whitening.pilot, problem.free
    shared = problem.padded(prior.shared, False).astype(float)
    stated = problem.padded(prior.own, 0) + shared * (prior.scale or 0) + free
    fixed = shared * (0 if prior.penalty is None else prior.penalty**-0.5)
    by_column = [stated, fixed, shared * prior.is_learnt, ~free, whitening.origin, *whitening[2:5]]
    arguments = (
        problem.columns,
        whitening.basis,
        np.array([problem.rows.y, problem.rows.weights, problem.offset]),
        np.array(by_column),
        np.array([prior.typical_ratio, pilot.get("sigma", 1.0), prior.flat_sigma]),
    )
    scalars = [_PARAMETERS[name].unconstrain(pilot[name]) for name in problem.law.parameters]
    start = np.concatenate(
        [scalars, [np.log(pilot["ratio"])], np.zeros(len(free) * (1 + (prior.shape != "normal")))]
    )
    further: tuple[Any, ...] = ()
    sizes: tuple[int, ...] = ()
    if (guide := whitening.guide) is not None:
        at_pilot = np.linalg.solve(whitening.basis.T, guide.beta - whitening.origin)
        further, start = effect_arguments(
            guide,
            whitening.basis @ problem.columns,
            whitening.precision * at_pilot,
            pilot.get("sigma"),
            start,
        )
        sizes = tuple(len(block.each) for block in guide.groups.blocks)
    evaluate = compiled(problem.design.target.family.name, prior.shape, sizes)
    return Density(evaluate, (*(np.ascontiguousarray(part, float) for part in arguments), *further), start)


@cache
def compiled(family: str, shape: str, sizes: tuple[int, ...] = ()) -> Callable[..., Any]:
    function = pytensor.function(
        *whitened(family, shape, sizes), mode="NUMBA", on_unused_input="ignore"
    ).vm.jit_fn
    # Without the interpreter's lock, chains can run side by side.
    return numba.njit(nogil=True)(lambda *arguments: function(*arguments))


def whitened(family: str, shape: str, sizes: tuple[int, ...] = ()) -> tuple[list[Any], list[Any]]:
    """The inputs and outputs of `Density.evaluate`. `sizes` are those of the blocks of random effects."""
    x, settings = pt.dvector("x"), pt.dvector("settings")
    columns, basis, by_row, by_column = (
        pt.dmatrix(name) for name in ("columns", "basis", "by_row", "by_column")
    )
    y, weights, offset = (by_row[k] for k in range(3))
    stated, fixed, learnt, penalised, origin, precision, pull, adapts = (by_column[k] for k in range(8))
    width, inputs = by_column.shape[1], GroupInputs.symbols()
    with pm.Model(model=None) as model:
        at = {name: _PARAMETERS[name].declare() for name in LAWS[family].parameters}
        ratio = settings[0] * pm.HalfStudentT("ratio", SCALE_DF, 1.0)
        score = pm.Flat("score", shape=(width,))
        sigma = at.get("sigma", pt.ones(()))
        scales = (stated + sigma * (fixed + learnt * ratio)) * _LOCAL_SCALES[shape](width)
        sharpness = (settings[1] / sigma) ** 2
        pulled = pull * sharpness
        if sizes:
            # A coefficient that is told from the groups spreads as they do, which would otherwise make a funnel.
            spreads = Spreads.of(sizes, inputs, sigma)
            sharpness = spreads.sharpness(inputs.shares)
            # And as sigma falls, it closes in on the estimate within groups.
            pulled = spreads.blended(inputs.within_pull, pull - inputs.within_pull, inputs.shares)
        variance = 1 / (precision * sharpness + adapts / scales**2)
        centre = pulled * variance
        beta = origin + (centre + pt.sqrt(variance) * score) @ basis
        pm.Potential("jacobian", pt.log(variance) / 2)
        pm.Potential("prior", -penalised * ((beta / scales) ** 2 / 2 + pt.log(scales)))
        pm.Potential("flat_sigma", settings[2] * pt.log(sigma))
        eta = beta @ columns + offset
        effects = whitened_effects(sizes, inputs, spreads, eta) if sizes else Effects(eta, [], [])
        pm.Potential("likelihood", _KERNELS[family](y, effects.eta, at, weights))
    scalars = pt.stack([*at.values(), ratio])
    (reported,) = model.replace_rvs_by_values([pt.concatenate([beta, scalars, *effects.reported])])
    logp = rewrite_graph(model.logp(), include=["local_remove_check_parameter", "canonicalize", "stabilize"])
    values, count = model.value_vars, len(at) + 1
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, values)])
    point = decoupled(x, inputs) if sizes and "sigma" in at else x
    # The ratio is declared at a scale of 1, and the caller's start is for its own.
    parts = [*(point[k] for k in range(count - 1)), point[count - 1] - pt.log(settings[0])]
    lengths = [width] * (1 + (shape != "normal")) + effects.lengths
    for value, (start, stop) in zip(
        values[count:], pairwise(accumulate(lengths, initial=count)), strict=True
    ):
        parts.append(point[start:stop] if value.ndim else point[start])
    outputs = graph_replace([logp, gradient, reported], dict(zip(values, parts, strict=True)))
    if point is not x:
        outputs[1] = pt.grad(None, x, known_grads={point: outputs[1]})
    return [x, columns, basis, by_row, by_column, settings, *(inputs if sizes else ())], outputs
