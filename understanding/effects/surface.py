"""A fit's predictions for its own rows with some inputs changed, and their derivatives in the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, as_factor, as_numbers
from understanding.data.dataset import Dataset
from understanding.design.sampling import predictors_on
from understanding.effects.variables import averaging_weights
from understanding.formula import Predictors
from understanding.inference.estimates import EstimatedFit
from understanding.linalg.matrix import Dense, DesignMatrix

# The mean in the response's units; its log; or the log of what a ratio compares, such as the odds.
type Scale = Literal["mean", "log", "ratio"]

_NUDGE = 1e-4  # in standard errors


@dataclass(frozen=True, eq=False)
class Change:
    """New values for the design's `columns`, and for the offset. `matrix` may have one row that stands for all."""

    values: Mapping[str, Column]
    columns: Ints
    matrix: Floats
    offset: Floats | None


class Average(NamedTuple):
    """Weighted sums over rows, one for each class. The gradient is along the columns of `Surface.root`."""

    estimate: Floats
    gradient: Floats

    def minus(self, other: Average) -> Average:
        return Average(self.estimate - other.estimate, self.gradient - other.gradient)

    def times(self, factor: float) -> Average:
        return Average(self.estimate * factor, self.gradient * factor)


@dataclass(frozen=True, eq=False)
class _Prepared(Predictors):
    """Predictors whose matrix is built once, for many vectors of parameters."""

    ready: Floats | None = None

    def matrix(self) -> Floats:
        return super().matrix() if self.ready is None else self.ready

    def compact(self) -> DesignMatrix:
        return Dense(self.matrix().T)


@dataclass(frozen=True, eq=False)
class Surface:
    """Any parametric fit, through `mean_at`. `rows` are positions among the training rows; None means all."""

    fit: EstimatedFit
    rows: Ints | None = None
    smears: bool = True

    @cached_property
    def data(self) -> Dataset:
        return self.fit.design.data if self.rows is None else self.fit.design.data.take(self.rows)

    @cached_property
    def predictors(self) -> Predictors:
        return predictors_on(self.fit.design.predictors, self.rows)

    @cached_property
    def matrix(self) -> Floats:
        return self.predictors.matrix()

    @cached_property
    def root(self) -> Floats:
        """With robust errors it is the model's own, in whose coordinates those are held."""
        own = self.fit.unscaled_root if self.fit.sandwich else None
        return self.fit.covariance_root if own is None else own.toarray() * self.unit

    @cached_property
    def unit(self) -> float:
        """The size of the robust errors in those coordinates, so that a nudge is small beside them."""
        rows = self.fit.sandwich.rows if self.fit.sandwich else None
        return (
            1.0 if rows is None else float(np.sqrt(rows.variances().sum() / len(self.fit.parameters))) or 1.0
        )

    @cached_property
    def smear(self) -> Floats:
        if (transform := self.fit.target.transform) is None:
            return np.empty(0)
        return self.fit.smear if self.smears else transform.smear_terms(np.zeros(1))[..., 0]

    @cached_property
    def shares(self) -> Floats:
        weights = averaging_weights(self.fit.design)
        weights = (
            np.ones(len(self.data))
            if weights is None
            else weights[slice(None) if self.rows is None else self.rows]
        )
        return weights / weights.sum()

    def setting(self, columns: Mapping[str, Column], *, hold_factors: bool = False) -> Change:
        """Columns of the data replaced, each by one value or by a value for each row."""
        encoding, n = self.predictors.encoding, len(self.data)
        formula = encoding.formula
        changed = [
            variable
            for variable in formula.variables
            if set(variable.columns) & set(columns)
            and not (hold_factors and variable.name in encoding.factors)
        ]
        offsets = [offset for offset in formula.offsets if set(offset.columns) & set(columns)]
        single = {name for name, column in columns.items() if len(column) == 1}
        everywhere = np.zeros(n, dtype=np.intp)
        data = self.data.assign({k: c[everywhere] if k in single else c for k, c in columns.items()})
        first = self.data.take(everywhere[:1]).assign({name: columns[name] for name in single})
        values: dict[str, Column] = {}
        for variable in changed:
            value = encoding.evaluate(variable, first if set(variable.columns) <= single else data)
            factor = encoding.factors.get(variable.name)
            values[variable.name] = (
                as_factor(value).recoded(factor.levels) if factor else as_numbers(value, variable.name)
            )
        offset = self.predictors.offset
        for part in offsets:
            new, old = (as_numbers(encoding.evaluate(part, rows), part.name) for rows in (data, self.data))
            offset = offset + new - old  # type: ignore[operator]
        return replace(self.holding(values), offset=offset)

    def holding(self, values: Mapping[str, Column]) -> Change:
        """The formula's variables given other values. Only the columns that they touch are rebuilt."""
        encoding = self.predictors.encoding
        terms = {
            term.name for term in encoding.formula.terms if any(v.name in values for v in term.variables)
        }
        part = replace(encoding, only=frozenset(terms))
        used = {
            name: values.get(name, self.predictors.values[name])
            for piece in part.pieces
            for name in piece.variables
        }
        rows = max(map(len, used.values()), default=1)
        matrix = Predictors(part, rows, _stretched(used, rows), None).matrix()
        columns = [
            k for term, own in encoding.slices.items() if term in terms for k in range(own.start, own.stop)
        ]
        return Change(values, np.array(columns, dtype=np.intp), matrix, self.predictors.offset)

    def values(self, change: Change, scales: Iterable[Scale] = ("mean",)) -> Iterator[Floats]:
        """The predictions on each scale: rows by classes, or by one column."""
        mean = self.fit.mean_at(self._changed(change), self.fit.parameters)
        return (self._on_scale(mean, scale, self.smear) for scale in scales)

    def gradient(self, change: Change, scale: Scale, weights: Floats) -> Floats:
        """Of the weighted sum of `values`, along each independent direction of the parameters' error."""
        fit, changed = self.fit, self._changed(change)

        def total(step: Floats) -> Floats:
            return weights @ self._on_scale(fit.mean_at(changed, fit.parameters + step), scale, self.smear)

        slopes = [(total(_NUDGE * step) - total(-_NUDGE * step)) / (2 * _NUDGE) for step in self.root.T]
        centre = fit.mean_at(changed, fit.parameters)
        slopes += self._smearing(lambda smear: weights @ self._on_scale(centre, scale, smear))
        # Separation can leave no direction with a finite error.
        return np.column_stack(slopes or [np.nan * total(np.zeros(len(fit.parameters)))])

    def _changed(self, change: Change) -> Predictors:
        matrix, base = self.matrix.copy(order="F"), self.predictors
        matrix[:, change.columns] = change.matrix
        values = {**base.values, **_stretched(change.values, base.n)}
        return _Prepared(base.encoding, base.n, values, change.offset, ready=matrix)

    def _on_scale(self, mean: Floats, scale: Scale, smear: Floats) -> Floats:
        target = self.fit.target
        if target.transform:
            mean = target.transform.restore(mean, smear)
        if scale == "mean":
            return mean.reshape(len(mean), -1)
        if scale == "log" or target.outcome == "number" or self.fit.link.name == "log":
            return np.log(mean).reshape(len(mean), -1)
        if mean.ndim == 1:
            return np.log(mean / (1 - mean))[:, None]
        if target.family.name == "ordinal":
            # The odds of this class or a higher one.
            is_above = np.tri(mean.shape[1])
            return np.log((mean @ is_above) / (mean @ (1 - is_above)))
        return np.log(mean / mean[:, :1])

    def _smearing(self, total: Callable[[Floats], Floats]) -> list[Floats]:
        smear = self.smear
        return [(total(smear + _NUDGE * step) - total(smear)) / _NUDGE for step in self._smear_root.T]

    @cached_property
    def _smear_root(self) -> Floats:
        """The error of the smearing factor, less the part that the coefficients' error already holds."""
        fit, transform = self.fit, self.fit.target.transform
        if transform is None or transform.back != "mean" or not self.smears:
            return np.empty((0, 0))
        residuals = fit.design.y - fit.fitted
        terms, shares = (
            transform.smear_terms(residuals),
            fit.design.unit_weights / fit.design.unit_weights.sum(),
        )
        terms = terms - (terms @ shares)[:, None]
        terms -= np.outer(terms @ (shares * residuals) / np.maximum(shares @ residuals**2, 1e-300), residuals)
        variances, axes = np.linalg.eigh((terms * shares) @ (terms * shares).T)
        return axes * np.sqrt(np.maximum(variances, 0))


@dataclass(frozen=True, eq=False)
class LinearSurface(Surface):
    """A fit whose mean is a function of one linear predictor, which gives derivatives in one pass."""

    @cached_property
    def coefficients(self) -> Floats:
        return self.fit.parameters[: self.predictors.encoding.width]

    @cached_property
    def linear(self) -> Floats:
        return self.matrix @ self.coefficients

    def eta(self, change: Change) -> Floats:
        own = self.coefficients[change.columns]
        eta = self.linear + (change.matrix @ own - self._columns(change) @ own)
        return eta if change.offset is None else eta + change.offset

    def _columns(self, change: Change) -> Floats:
        at = change.columns
        is_run = len(at) and at[-1] - at[0] == len(at) - 1
        return self.matrix[:, at[0] : at[-1] + 1] if is_run else self.matrix[:, at]

    def _from_eta(self, eta: Floats, scale: Scale, smear: Floats) -> Floats:
        link = self.fit.link
        if self._is_eta(scale):
            return eta[:, None]
        return self._on_scale(link.inverse(eta), scale, smear)

    def _is_eta(self, scale: Scale) -> bool:
        links = {"mean": ("identity",), "log": ("log",), "ratio": ("log", "logit")}[scale]
        return self.fit.link.name in links and self.fit.target.transform is None

    def values(self, change: Change, scales: Iterable[Scale] = ("mean",)) -> Iterator[Floats]:
        eta = self.eta(change)
        return (self._from_eta(eta, scale, self.smear) for scale in scales)

    def gradient(self, change: Change, scale: Scale, weights: Floats) -> Floats:
        eta, smear, link = self.eta(change), self.smear, self.fit.link
        if self._is_eta(scale):
            slopes = weights
        elif self.fit.target.transform is None:
            slopes = weights * link.slope(eta) / (1 if scale == "mean" else link.inverse(eta))
        else:
            step = _NUDGE * (np.std(self.linear) or abs(self.linear[0]) or 1)
            above, below = (self._from_eta(eta + sign * step, scale, smear)[:, 0] for sign in (1, -1))
            slopes = weights * (above - below) / (2 * step)
        total = slopes @ self.matrix
        total[change.columns] = (
            slopes @ change.matrix if len(change.matrix) > 1 else slopes.sum() * change.matrix[0]
        )
        smearing = self._smearing(lambda other: weights @ self._from_eta(eta, scale, other))
        return np.concatenate([total @ self.root[: len(total)], *smearing])[None]


def surface_of(fit: EstimatedFit, rows: Ints | None = None, smears: bool = True) -> Surface:
    """The fastest surface that reproduces the fit's own `mean_at`."""
    if fit.target.outcome != "classes" and len(fit.parameters) >= fit.design.encoding.width:
        trial = LinearSurface(fit, np.arange(min(fit.design.n, 100)))
        mean = fit.link.inverse(trial.eta(trial.holding({})))
        if np.allclose(mean, fit.mean_at(trial.predictors, fit.parameters), rtol=1e-9, atol=0):
            return LinearSurface(fit, rows, smears)
    return Surface(fit, rows, smears)


def _stretched(values: Mapping[str, Column], n: int) -> dict[str, Column]:
    return {
        name: value if len(value) == n else value[np.zeros(n, dtype=np.intp)]
        for name, value in values.items()
    }
