"""Average marginal effects, and the ratios, elasticities and standardised effects that go with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from understanding.arrays import Floats
from understanding.data.columns import Column, Factor, has_gaps, missing
from understanding.distributions.tails import LEVEL
from understanding.effects.cells import At, Cells, Names
from understanding.effects.inference import LARGEST_LOG_ERROR, Bounded, Inference
from understanding.effects.surface import Average, Change, Scale, Surface
from understanding.effects.table import Effect, Effects, ratio_name
from understanding.effects.variables import (
    Input,
    averaging_weights,
    inputs_of,
    quantiles_of,
    spread_of,
)
from understanding.errors import DataError, FormulaError, OptionError, listing
from understanding.formula.expressions import Name
from understanding.inference.estimates import EstimatedFit
from understanding.model import model_of

_STEP = 1e-4  # in SDs
_MISLEADING = 4


class Comparison(NamedTuple):
    """Two settings, and what multiplies each row's difference between them. `x` is set for a slope."""

    high: Change
    low: Change
    factor: Floats | float = 1.0
    x: Floats | None = None


type Recipe = Callable[[Surface], Comparison]
# The scale on which rows are compared, and whether their differences are multiplied by x.
type Measure = tuple[Scale, bool]


def effects(
    fit: EstimatedFit,
    variables: Names | None = None,
    by: Names | None = None,
    at: At | None = None,
    *,
    level: float = LEVEL,
) -> Effects:
    """A row for each numeric column and for each level of a factor, averaged over the training rows."""
    cells = Cells.read(fit, (), by, at)
    names = [column.name for column in inputs_of(fit, variables)]
    if not (names := [name for name in names if name not in cells.subgroups]):
        raise OptionError(f"by= must name another variable than {listing(map(repr, cells.subgroups))}.")
    each = []
    with np.errstate(all="ignore"):
        for one in fit.imputation_fits or (fit,):
            general, found = Inference(one, level), []
            for rows, held in cells.each(one.design):
                inference = replace(general, rows=rows, held=held) if held or rows is not None else general
                estimator = _Estimator(inference, general)
                found += [
                    effect for name in names for effect in estimator.effects_of(Input(one.design, name))
                ]
            each.append(found)
    return Effects.collect([Effect.pooled(same, level) for same in zip(*each, strict=True)], fit, cells)


@dataclass(frozen=True, eq=False)
class _Estimator:
    """`general` has all the rows as they are, which decide whether a term is smooth."""

    inference: Inference
    general: Inference

    @property
    def fit(self) -> EstimatedFit:
        return self.inference.fit

    @cached_property
    def measures(self) -> dict[str, Measure]:
        measures: dict[str, Measure] = {"estimate": ("mean", False), "ratio": ("ratio", False)}
        return measures if ratio_name(self.fit) else {"estimate": measures["estimate"]}

    @cached_property
    def response_spread(self) -> float:
        """What a standardised effect is in units of: the response's SD, or for a probability 1.

        A censored time has none.
        """
        if (outcome := self.fit.target.outcome) == "number":
            return spread_of(self.fit.design.response.observed, averaging_weights(self.fit.design))
        return np.nan if outcome == "survival" else 1.0

    @cached_property
    def is_positive(self) -> bool:
        """Whether a percentage change in the response has a meaning."""
        fit = self.fit
        is_open = fit.target.outcome == "survival" or fit.design.response.observed.min() >= 0
        return bool(is_open and fit.restore(fit.fitted_mean).min() > 0)

    def effects_of(self, column: Input) -> Iterator[Effect]:
        if column.users or not has_gaps(column.column):
            yield from self._of_values(column)
        if has_gaps(column.column):
            found = self.compare(partial(_without, column), self.measures)
            yield Effect(f"{column.name}[T.(missing)]", column.name, "missing vs known", self._bounded(found))

    def _of_values(self, column: Input) -> Iterator[Effect]:
        name, factors = column.name, self.fit.design.encoding.factors
        if column.is_factor:
            reference = column.reference
            low = cache(lambda surface: surface.setting({name: column.constant(reference)}))
            for level in column.levels:
                if level != reference:
                    found = self.compare(partial(_against, column, level, low), self.measures)
                    yield Effect(f"{name}[T.{level}]", name, f"{level} vs {reference}", self._bounded(found))
        elif column.levels:
            yield self._binary(column)
        else:
            if any(variable.name not in factors for variable in column.users):
                yield self._quantity(column)
            # A term such as I(x > 4) has no slope, so it is treated as the factor that it is.
            for step in (variable.name for variable in column.users if variable.name in factors):
                levels = factors[step].levels
                for code, level in enumerate(levels[1:], 1):
                    found = self.compare(partial(_between_codes, step, levels, code), self.measures)
                    yield Effect(f"{step}[T.{level}]", name, f"{level} vs {levels[0]}", self._bounded(found))

    def _bounded(self, found: Mapping[str, Average]) -> dict[str, Bounded]:
        return {measure: self.inference.bounded(average) for measure, average in found.items()}

    def _binary(self, column: Input) -> Effect:
        low, high = column.levels[0], column.levels[-1]
        found = self.compare(partial(_between, column, high, low), self.measures) if high > low else {}
        found = {key: average.times(1 / (high - low)) for key, average in found.items()}
        contrast = "per day" if column.is_date else f"{high:g} vs {low:g}" if high - low == 1 else "per unit"
        return Effect(
            column.name, column.name, contrast, self._bounded(found | self._standardised(column, found))
        )

    def _quantity(self, column: Input) -> Effect:
        x, weights = column.numbers, column.weights
        spread = spread_of(x, weights)
        measures = dict(self.measures)
        if self.is_positive and x.min() >= 0 and not column.is_date:
            measures["elasticity"] = ("log", True)
        is_smooth = _is_smooth(column, spread, self.general.sample)
        is_held = column.name in self.inference.held
        found = self.compare(partial(_slope, column, spread, _STEP if is_smooth else 0.5), measures)
        if is_smooth and found and not is_held and self._misleads(found["estimate"], column, spread):
            is_smooth, found = False, self.compare(partial(_slope, column, spread, 0.5), measures)
        if (_is_curved(column) or not model_of(self.fit).has_terms) and not is_held:
            found.pop("ratio", None)
        low, high = quantiles_of(x, (0.25, 0.75), weights)
        if high > low and found and not is_held:
            across = self.compare(partial(_between, column, high, low), self.measures)
            found |= {f"{key}_iqr": average for key, average in across.items()}
        contrast = ("per day" if column.is_date else "per unit") + (", across 1 SD" if not is_smooth else "")
        return Effect(
            column.name,
            column.name,
            contrast,
            self._bounded(found | self._standardised(column, found)),
            (low, high),
        )

    def _misleads(self, slope: Average, column: Input, spread: float) -> bool:
        """Whether the average slope is no guide to what one SD does, as where many rows sit at the foot of a log."""
        size = np.abs(slope.estimate).max()
        if self.fit.target.outcome in ("event", "classes") and size * spread > 1:
            return True
        if not _is_curved(column):
            return False
        sample = self.inference.sample
        wide = _slope(column, spread, 0.5, sample)
        gaps = next(sample.values(wide.high)) - next(sample.values(wide.low))
        return bool(size > _MISLEADING * (_weights(sample, wide, False) @ np.abs(gaps)).max())

    def _standardised(self, column: Input, found: Mapping[str, Average]) -> dict[str, Average]:
        if not found or not self.response_spread > 0:
            return {}
        spread = spread_of(column.numbers, column.weights)
        return {"standardised": found["estimate"].times(spread / self.response_spread)}

    def compare(self, recipe: Recipe, measures: Mapping[str, Measure]) -> dict[str, Average]:
        """Each measure of one comparison; nothing if the data do not determine it."""
        whole, sample = self.inference.whole, self.inference.sample
        exact = recipe(whole)
        if not self.inference.determines(exact.high, exact.low):
            return {}
        rough, found = exact if sample is whole else recipe(sample), {}
        wanted = tuple(measures.values())
        weights = [(_weights(whole, exact, by_x), _weights(sample, rough, by_x)) for _, by_x in wanted]
        # All the levels of a factor have one reference.
        low = whole.remembered("low", exact.low, lambda: self._side(exact.low, rough.low, wanted, weights))
        high = self._side(exact.high, rough.high, wanted, weights)
        for name, (own, _), first, second in zip(measures, weights, high, low, strict=True):
            found[name] = Average(own @ (first[0] - second[0]), first[1] - second[1])
        if self.inference.changes_scatter(rough.high, rough.low, _weights(sample, rough, False)):
            found["estimate"] = Average(*(np.full_like(part, np.nan) for part in found["estimate"]))
        elif exact.x is None and "ratio" in found:
            # The mean is far from linear in an error this large, and its slope may vanish at the estimate.
            errors = self.inference.errors(found["ratio"].gradient)
            if (errors > np.maximum(LARGEST_LOG_ERROR, np.abs(found["ratio"].estimate) / 2)).any():
                found["estimate"] = found["estimate"]._replace(
                    gradient=np.full_like(found["ratio"].gradient, np.inf)
                )
        return found

    def _side(
        self,
        exact: Change,
        rough: Change,
        measures: Sequence[Measure],
        weights: Sequence[tuple[Floats, Floats]],
    ) -> list[tuple[Floats, Floats]]:
        """For each measure, the value in each row and the gradient of their weighted sum."""
        scales = [scale for scale, _ in measures]
        values, sample = self.inference.whole.values(exact, scales), self.inference.sample
        return [
            (own, sample.gradient(rough, scale, shares))
            for own, scale, (_, shares) in zip(values, scales, weights, strict=True)
        ]


def _weights(surface: Surface, comparison: Comparison, by_x: bool) -> Floats:
    weights = surface.shares * comparison.factor
    return weights * comparison.x if by_x and comparison.x is not None else weights


def _between(column: Input, high: Any, low: Any, surface: Surface) -> Comparison:
    first, second = (surface.setting({column.name: column.constant(value)}) for value in (high, low))
    return Comparison(first, second)


def _against(column: Input, value: Any, low: Callable[[Surface], Change], surface: Surface) -> Comparison:
    return Comparison(surface.setting({column.name: column.constant(value)}), low(surface))


def _without(column: Input, surface: Surface) -> Comparison:
    """The rows that have a value, without it and with it."""
    own = surface.data[column.name]
    first, second = (surface.setting({column.name: side}) for side in (column.gap, own))
    return Comparison(first, second, _among_known(surface, own))


def _among_known(surface: Surface, column: Column) -> Floats | float:
    """What turns an average over all rows into one over those that have a value."""
    return ~missing(column) / (surface.shares @ ~missing(column)) if has_gaps(column) else 1.0


def _between_codes(name: str, levels: tuple[Any, ...], code: int, surface: Surface) -> Comparison:
    first, second = (surface.holding({name: Factor(np.array([k]), levels)}) for k in (code, 0))
    return Comparison(first, second)


def _slope(column: Input, spread: float, step: float, surface: Surface) -> Comparison:
    """A central difference, of `step` SDs each way. It stays within the data where it is wide, or has to."""
    x = np.asarray(surface.data[column.name], dtype=float)
    least, most = column.numbers.min(), column.numbers.max()
    is_wide, reach = step >= 0.5, step * spread
    if least >= 0 and not is_wide:
        # Near zero, a log or a root bends on the scale of x itself.
        reach = step * np.clip(
            x, least or np.min(column.numbers, where=column.numbers > 0, initial=most), spread
        )

    def across(high: Floats, low: Floats) -> Comparison:
        first, second = (surface.setting({column.name: side}, hold_factors=True) for side in (high, low))
        return Comparison(
            first, second, _among_known(surface, x) / np.nan_to_num(high - low, nan=1), np.nan_to_num(x)
        )

    if not is_wide:
        with suppress(DataError, FormulaError):
            if np.isfinite(_curve_changes(surface, central := across(x + reach, x - reach))).all():
                return central
        return across(np.minimum(x + reach, most), np.maximum(x - reach, least))
    low = np.clip(x - reach, least, max(most - 2 * reach, least))
    return across(np.minimum(low + 2 * reach, most), low)


def _curve_changes(surface: Surface, comparison: Comparison) -> Floats:
    """Each row's slope, if the formula is a curve, which hides its logs and roots from the terms; else none."""
    if model_of(surface.fit).has_terms:
        return np.empty(0)
    (high,), (low,) = (surface.values(change) for change in (comparison.high, comparison.low))
    return (high - low)[:, 0] * comparison.factor


def _is_curved(column: Input) -> bool:
    """Whether the linear predictor bends with the column, so that no one ratio holds for each unit of it."""
    design, x = column.design, column.numbers[:1000]
    if any(sum(variable in column.users for variable in term.variables) > 1 for term in design.formula.terms):
        return True
    for variable in column.users:
        value = design.predictors.values[variable.name]
        if isinstance(value, Factor) or isinstance(variable.node, Name) or len(variable.columns) > 1:
            continue
        value, rows = (
            value[column.known],
            np.append(np.arange(len(x)), [column.numbers.argmin(), column.numbers.argmax()]),
        )
        if value.ndim > 1 and value.shape[1] > 1:
            return True
        if abs(np.corrcoef(column.numbers[rows], value[rows].ravel())[0, 1]) < 1 - 1e-9:
            return True
    return False


def _is_smooth(column: Input, spread: float, surface: Surface) -> bool:
    """False if a term has steps, as floor(x) does, or an infinite slope, as sqrt(x) has at 0."""
    fine, coarse = (_slope(column, spread, step, surface) for step in (_STEP, 4 * _STEP))
    for name in (variable.name for variable in column.users if variable.name in fine.high.values):
        slopes = [
            (np.abs(np.subtract(one.high.values[name], one.low.values[name]).T) * one.factor).sum()  # type: ignore[arg-type]
            for one in (fine, coarse)
        ]
        if not abs(slopes[0] - slopes[1]) < 0.01 * slopes[0]:
            return False
    near, far = (np.abs(_curve_changes(surface, one)).sum() for one in (fine, coarse))
    return bool(abs(near - far) <= 0.01 * near)
