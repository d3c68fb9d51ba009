"""Columns that the formula reads in the wrong way: classes or identifiers as numbers, and repeated measures."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from scipy import special

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, Factor
from understanding.diagnostics.residuals import Residuals, codes_of
from understanding.formula import quote
from understanding.formula.expressions import Name

_UNIT_NAME = re.compile(
    r"(?i:(^|[\W_])(id|subj(ect)?|patient|person|participant|school|site|cluster|firm|household|plot|litter)$)|[a-z]I[dD]$"
)
_FEWEST_UNITS, _MOST_COLUMNS = 8, 60
_ALPHA = 1e-4
# Below this intraclass correlation, or this inflation of a mean's variance, ignoring the units does little harm.
_LEAST_CORRELATION, _LEAST_INFLATION = 0.2, 1.5


def classes_as_numbers(residuals: Residuals) -> str:
    fit = residuals.fit
    response = fit.design.formula.response
    if fit.target.outcome != "number" or fit.family.discrete or not isinstance(response.node, Name):
        return ""
    low, high, y = fit.design.extent.low, fit.design.extent.high, residuals.y
    if low == 0 or low == high or low % 1 or high % 1 or ((y > low) & (y < high)).any():
        return ""
    return (
        f"{response.name} is only ever {low:g} or {high:g}, and is modelled as a number. If those are classes, "
        f"pass event={high:g}."
    )


def units_ignored(residuals: Residuals) -> str:
    """The column, if any, whose rows share their residuals as repeated measures of one unit do."""
    fit = residuals.fit
    if fit.model.grouping is not None or not residuals.has_variance or fit.target.weights_are == "counts":
        return ""
    data, formula = fit.design.data, fit.design.formula
    lines = {
        v.node.column
        for v in formula.variables
        if isinstance(v.node, Name) and v.name not in fit.design.encoding.factors
    }
    used = {*formula.predictors, *formula.response.columns, fit.model.weights}
    found = {}
    for name in data.names if len(data.names) <= _MOST_COLUMNS else filter(_UNIT_NAME.search, data.names):
        is_open = name not in used or (name in lines and _UNIT_NAME.search(name))
        column = data.peek(name, residuals.rows) if is_open else None
        if column is not None and (codes := _units(name, column, residuals.rows is None)) is not None:
            found[name] = _intraclass_correlation(residuals.pearson, codes)
    if not found or not (correlation := found[name := max(found, key=found.__getitem__)]):
        return ""
    shared = f"Rows with the same {name} have related residuals (intraclass correlation {correlation:.2f})"
    if name in used:
        remedy = f"write C({quote(name)}), or move it to groups="
        return f"{shared}, and {name} enters as a number. If it only names them, {remedy}."
    remedy = f"pass groups={name!r}" if fit.takes_covariance else f"add {quote(name)} to the formula"
    remedy = f"add (1 | {quote(name)})" if formula.random else remedy
    return f"{shared}. If they are repeated measures of one unit, the standard errors may be too small: {remedy}."


def _units(name: str, column: Column, is_in_order: bool) -> Ints | None:
    if not isinstance(column, Factor) and (pd.isna(column).any() or (column % 1).any()):
        return None
    codes = codes_of(column)
    count = int(codes.max()) + 1
    if not _FEWEST_UNITS <= count <= 0.7 * len(codes):
        return None
    # Whole numbers may be measurements, unless their name or their unbroken runs say otherwise.
    is_in_runs = is_in_order and np.count_nonzero(np.diff(codes)) == count - 1
    return codes if isinstance(column, Factor) or _UNIT_NAME.search(name) or is_in_runs else None


def _intraclass_correlation(values: Floats, codes: Ints) -> float:
    """By the analysis of variance; 0 unless it is both significant and large."""
    sizes, values = np.bincount(codes), values - values.mean()
    n, count = len(codes), len(sizes)
    explained = float(np.sum(np.bincount(codes, values) ** 2 / sizes))
    between, within = (
        explained / (count - 1),
        max(float(values @ values) - explained, 1e-12 * explained) / (n - count),
    )
    size = (n - sizes @ sizes / n) / (count - 1)
    if not within > 0 or special.fdtrc(count - 1, n - count, between / within) > _ALPHA:
        return 0.0
    correlation = float((between - within) / (between + (size - 1) * within))
    return (
        correlation
        if correlation > _LEAST_CORRELATION and 1 + (size - 1) * correlation > _LEAST_INFLATION
        else 0.0
    )
