"""A design's row times its coefficients in SQL, and the way back through the link and the response's transform."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sqlglot import exp

from twocultures.sql import algebra as a
from twocultures.sql.algebra import Sql
from twocultures.sql.columns import Columns
from twocultures.sql.variables import NUMBERS, Variables
from understanding.arrays import Floats
from understanding.errors import NotOffered
from understanding.fits import Fit, FormulaFit
from understanding.formula.coding import shape_of
from understanding.formula.transforms import Step


def _reciprocal(value: Sql) -> Sql:
    """NULL in place of an infinite mean, since some databases would stop the whole query."""
    return a.over(1, exp.Nullif(this=value, expression=a.number(0)))


INVERSE_LINKS: dict[str, Callable[[Sql], Sql]] = {
    "identity": a.sql,
    "log": a.e_to,
    "logit": a.logistic,
    "probit": a.normal_cdf,
    "cloglog": lambda eta: a.minus(1, a.e_to(a.times(-1, a.e_to(eta)))),
    "cauchit": lambda eta: a.plus(0.5, a.over(exp.Atan(this=eta), np.pi)),
    "inverse": _reciprocal,
    "inverse_squared": lambda eta: _reciprocal(a.sqrt(eta)),
    "sqrt": lambda eta: a.power(eta, 2),
}
_INVERSE_CURVES: dict[str, Callable[[Sql, float], Sql]] = {
    "line": lambda z, _: z,
    "log": lambda z, _: a.e_to(z),
    "exp": lambda z, _: a.ln(z),
    "power": lambda z, k: a.power(a.greatest(z, 0), 1 / k),
    "odd": lambda z, k: a.times(exp.Sign(this=z), a.power(a.absolute(z), 1 / k)),
    "logit": lambda z, _: a.logistic(z),
    "arcsinh": lambda z, _: a.over(a.minus(a.e_to(z), a.e_to(a.times(-1, z))), 2),
    "arctanh": lambda z, _: NUMBERS["tanh"](z),
    "arcsin": lambda z, _: exp.Sin(this=NUMBERS["clip"](z, -np.pi / 2, np.pi / 2)),
}


def no_sql(fit: Fit) -> NotOffered:
    return NotOffered(
        f"{fit.model.label} has no SQL, since its prediction is not a formula of the row. Score with "
        "`twocultures predict`, or use a regression, MARS or trees."
    )


def variables_of(fit: Fit, columns: Columns) -> Variables:
    """A row that lacks any predictor has no prediction, even if the fit gave that one no weight."""
    variables, encoding = Variables(fit.design.encoding, columns), fit.design.encoding
    for variable in encoding.formula.variables:
        if factor := encoding.factors.get(variable.name):
            variables.by_level(variable.node, factor.levels, np.zeros(len(factor.levels) + 1))
        else:
            variables.combination(variable.node, np.zeros(encoding.widths[variable.name]))
    return variables


def offsets(variables: Variables) -> list[Sql]:
    return [variables.number(offset.node) for offset in variables.encoding.formula.offsets]


def softmax(gaps: list[Sql]) -> Sql:
    """A class's probability, from the log odds of the others against it."""
    return a.over(1, a.total([1, *map(a.e_to, gaps)]))


def linear_predictor(variables: Variables, coefficients: Floats) -> Sql:
    """The design's row times the coefficients, without any offset."""
    encoding, parts, start = variables.encoding, [], 0

    def product(names: tuple[str, ...], weights: Floats, full: frozenset[str]) -> Sql | float:
        """`weights` has an axis for each name. Factors come first, so that each level gets its own curve."""
        if not names or not weights.any():
            return float(weights.sum())
        name, node = names[0], variables.node(names[0])
        if factor := encoding.factors.get(name):
            if factor.reference is None:
                each = np.tensordot(factor.matrix(name, name in full, encoding.resampled)[0].T, weights, 1)
            else:
                each = np.concatenate([weights, 0 * weights[:1]])[factor.positions(name in full)]
                each = np.concatenate([each, np.average(each, axis=0, weights=factor.counts)[None]])
            return variables.by_level(node, factor.levels, [product(names[1:], own, full) for own in each])
        if len(names) == 1:
            return variables.combination(node, weights)
        columns = (variables.combination(node, unit) for unit in np.eye(len(weights)))
        return a.total(
            a.times(column, product(names[1:], own, full))
            for column, own in zip(columns, weights, strict=True)
        )

    for piece in encoding.pieces:
        shape = shape_of(piece, encoding.widths, encoding.factors)
        weights = coefficients[start : (start := start + int(np.prod(shape)))].reshape(shape, order="F")
        order = sorted(
            range(len(shape)), key=lambda k: (piece.variables[k] not in encoding.factors, shape[k])
        )
        parts.append(product(tuple(piece.variables[k] for k in order), weights.transpose(order), piece.full))
    return a.total(parts)


def restored(fit: FormulaFit, z: Sql, smear: Floats | None = None) -> Sql:
    """`Transform.restore`."""
    if (transform := fit.target.transform) is None:
        return z
    if transform.back != "mean":
        return _undone(transform.steps, z)
    smear = fit.smear if smear is None else smear
    start = transform.steps.index(curve := transform.curves[0])
    z = _undone((curve._replace(curve="line"), *transform.steps[start + 1 :]), z)
    if curve.curve == "log":
        return _undone(transform.steps[:start], a.times(smear[0], a.e_to(z)))
    first, second = smear
    return _undone(
        transform.steps[:start], a.plus(a.power(a.plus(a.greatest(z, 0), first), 2), second - first**2)
    )


def _undone(steps: tuple[Step, ...], z: Sql) -> Sql:
    for step in reversed(steps):
        z = _INVERSE_CURVES[step.curve](a.scaled(1 / step.times, a.plus(z, -step.plus)), step.power)
    return z
