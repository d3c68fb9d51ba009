"""Regressions in SQL: of one part or several, with groups, or of a curve."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from sqlglot import exp

from twocultures.sql import algebra as a
from twocultures.sql.algebra import Sql
from twocultures.sql.columns import Columns, literal
from twocultures.sql.design import (
    INVERSE_LINKS,
    linear_predictor,
    no_sql,
    offsets,
    restored,
    softmax,
    variables_of,
)
from twocultures.sql.variables import Variables
from understanding.absorbed.fit import AbsorbedFit
from understanding.design.grouping import Grouping
from understanding.distributions.joint import Joint
from understanding.errors import NotOffered
from understanding.fits import FormulaFit
from understanding.formula.transforms import Step
from understanding.inference.linear import LinearFit
from understanding.inference.maximum_fit import MaximumFit
from understanding.mixed.fit import MixedFit
from understanding.nonlinear.fit import NonlinearFit
from understanding.nonlinear.squares import sizes_of
from understanding.regression.discriminant import DiscriminantFit
from understanding.shrinkage.general import GeneralRidgeFit

MOST_GROUPS = 50_000


def of_formula(fit: FormulaFit, columns: Columns, of: int) -> Sql:
    variables, family = variables_of(fit, columns), fit.family
    if (linear := fit.linear_part) is not None:
        eta = a.plus(linear_predictor(variables, linear.coefficients), *offsets(variables))
        if isinstance(fit, LinearFit) and family.is_bounded:
            # Beyond the bounds, where only a new row can lie, the mean stays at its limit.
            low, high = family.bounds
            eta = a.greatest(eta, low) if np.isfinite(low) else eta
            eta = a.least(eta, high) if np.isfinite(high) else eta
        return restored(fit, INVERSE_LINKS[fit.explained_link.name](eta))
    if isinstance(family, Joint):
        assert isinstance(fit, MaximumFit)
        return restored(fit, _of_parts(fit, family, columns))
    if not (
        isinstance(fit, MaximumFit | DiscriminantFit | GeneralRidgeFit) and fit.target.outcome == "classes"
    ):
        raise no_sql(fit)
    others, parameters = len(fit.target.classes) - 1, fit.link_coefficients()
    if family.name != "ordinal" or isinstance(fit, DiscriminantFit):
        each = np.vstack([np.zeros(len(parameters) // others), parameters.reshape(others, -1)])
        return softmax([linear_predictor(variables, own - each[of]) for k, own in enumerate(each) if k != of])
    eta = a.plus(linear_predictor(variables, np.append(0, parameters[:-others])), *offsets(variables))
    at_most = [0, *(INVERSE_LINKS[family.link.name](a.minus(cut, eta)) for cut in parameters[-others:]), 1]
    return a.minus(at_most[of + 1], at_most[of])


def _of_parts(fit: MaximumFit, family: Joint, columns: Columns) -> Sql:
    """The mean part's mean, times the chance of passing the zero part."""
    encoding, etas = fit.design.encoding, {}
    each = np.split(fit.link_coefficients(), np.cumsum(encoding.part_widths))
    for (part, formula), coefficients in zip(encoding.formula.parts.items(), each, strict=False):
        variables = Variables(replace(encoding, formula=formula), columns)
        etas[part] = a.plus(linear_predictor(variables, coefficients), *offsets(variables))
    mean = INVERSE_LINKS[family.link.name](next(iter(etas.values())))
    if family.zeros is None:
        return mean
    passing: Sql | float = 1.0
    if family.zeros == "hurdle" and family.discrete:
        if "dispersion" in etas:
            raise no_sql(fit)
        # A negative binomial's last parameter is the log of 1 / theta. Near 0, a series keeps the digits.
        alpha = float(np.exp(each[-1][0])) if len(each[-1]) else 0.0
        if alpha < 1e-6:
            log_of_zero = a.polynomial([0, -1, alpha / 2], mean)
        else:
            log_of_zero = a.times(-1 / alpha, a.ln(a.plus(1, a.times(alpha, mean))))
        passing = a.minus(1, a.e_to(log_of_zero))
    return a.over(a.times(mean, a.logistic(a.times(-1, etas["zero"]))), passing)


def _by_group(grouping: Grouping, columns: Columns, values: Any, if_new: Sql | float) -> Sql:
    if len(grouping) > MOST_GROUPS:
        raise NotOffered(
            f"{grouping.name} has {len(grouping):,} groups, and the limit for SQL is {MOST_GROUPS:,}. Score with "
            "`twocultures predict`."
        )
    pairs = list(zip(grouping.columns, grouping.levels, strict=True))
    labels = [columns.read(name, not isinstance(levels[0], str), may_lack=True) for name, levels in pairs]
    if len(labels) == 1 and not grouping.fills:
        return a.cases(zip(map(literal, grouping.levels[0]), values, strict=True), if_new, of=labels[0])

    def has(label: Sql, name: str, level: Hashable) -> Sql:
        if name not in grouping.fills or level != grouping.fills[name]:
            return a.equals(label, literal(level))
        # The level that fills a gap may be of another type than the column.
        stated = (
            [a.equals(label, literal(level))] if isinstance(level, str) == (name in columns.texts) else []
        )
        return a.chained(exp.Or, [*stated, columns.is_missing(name, name not in columns.texts)])

    tests = (
        a.chained(
            exp.And,
            [has(label, name, own[k]) for label, (name, own), k in zip(labels, pairs, cell, strict=True)],
        )
        for cell in grouping.cells
    )
    return a.cases(zip(tests, values, strict=True), if_new)


def _refuse_new(grouping: Grouping, columns: Columns) -> None:
    columns.refuse(a.equals(_by_group(grouping, columns, [0] * len(grouping), 1), 1))


def of_absorbed(fit: AbsorbedFit, columns: Columns, of: int) -> Sql:
    variables, absorbed, slopes = variables_of(fit, columns), fit.absorbed, fit.parameters
    parts = [
        linear_predictor(variables, slopes),
        absorbed.constant(slopes),
        *offsets(variables),
    ]
    for grouping, effects in zip(absorbed.groupings, absorbed.by_grouping(absorbed.deviations), strict=True):
        parts.append(_by_group(grouping, columns, effects, 0))
        for name, levels in zip(grouping.columns, grouping.levels, strict=True):
            columns.read(name, not isinstance(levels[0], str))
        if columns.unseen == "error":
            _refuse_new(grouping, columns)
    return restored(fit, INVERSE_LINKS[fit.link.name](a.total(parts)))


def of_mixed(fit: MixedFit, columns: Columns, of: int) -> Sql:
    """A new group's mean is an average over its effects, which has a closed form for the identity and the log."""
    variables, learnt, link, transform = (
        variables_of(fit, columns),
        fit.learnt,
        fit.link.name,
        fit.target.transform,
    )
    random, is_smeared = learnt.random, transform is not None and transform.back == "mean"
    parts = [linear_predictor(variables, learnt.coefficients), *offsets(variables)]
    z = [
        linear_predictor(Variables(encoding, columns), unit)
        for encoding in random.encodings.values()
        for unit in np.eye(encoding.width)
    ]
    for grouping, span, effects in zip(
        random.groupings, random.spans, random.by_grouping(learnt.effects), strict=True
    ):
        parts += (
            a.times(slot, _by_group(grouping, columns, own, 0))
            for slot, own in zip(z[span], effects.T, strict=True)
        )
        slots = range(span.start, span.stop)
        half = a.total(
            a.scaled(learnt.covariance[j, k] / 2, a.times(z[j], z[k])) for j in slots for k in slots
        )
        if link == "log":
            parts.append(_by_group(grouping, columns, [0] * len(grouping), half))
        elif link != "identity":
            _refuse_new(grouping, columns)
    if not is_smeared:
        return restored(fit, INVERSE_LINKS[link](a.total(parts)))
    assert transform is not None
    if len(z) > 1 or transform.steps[-1] != Step("log"):
        raise NotOffered(
            f"{fit.model.label} has no SQL: after a transform, each mean depends on the uncertainty of all the row's "
            "effects. There is SQL for a log response with one random effect, and for family='gamma'."
        )
    halves = _by_group(
        random.groupings[0],
        columns,
        learnt.conditional_errors() ** 2 / 2,
        learnt.covariance[0, 0] / 2,
    )
    return restored(fit, a.total([*parts, a.times(a.power(z[0], 2), halves)]), learnt.smear)


def of_curve(fit: NonlinearFit, columns: Columns, of: int) -> Sql:
    variables, curve, encoding = variables_of(fit, columns), fit.curve, fit.design.encoding
    bound = {name: variables.number(variables.node(name)) for name in curve.numbers}
    each = np.split(fit.parameters, np.cumsum(sizes_of(curve, encoding)))
    for name, values in zip(curve.parameters, each, strict=False):
        if name in curve.by:
            factor = encoding.factors[curve.by[name]]
            average = np.average(values, weights=factor.counts)
            bound[name] = variables.by_level(
                variables.node(curve.by[name]), factor.levels, [*values, average]
            )
        else:
            bound[name] = a.number(values[0])
    return restored(fit, replace(variables, bound=bound).number(curve.node))
