"""The effects of a survival fit are on what it predicts: the mean time up to its horizon."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, cast

from understanding.arrays import Floats
from understanding.data.columns import Column
from understanding.effects.surface import Change, Scale, Surface
from understanding.errors import OptionError
from understanding.formula import Predictors

# Of a weighted sum of some rows' mean times: in the parameters, then along any errors that are independent of theirs.
type Gradient = Callable[[Predictors, Floats], Floats]


class _Timed(Protocol):
    def mean_gradient(self) -> Gradient: ...


@dataclass(frozen=True, eq=False)
class MeanTimes(Surface):
    """The fit's `mean_at` is its hazard or time ratio, so only that scale is the parent's."""

    @cached_property
    def _gradient(self) -> Gradient:
        return cast(_Timed, self.fit).mean_gradient()

    def setting(self, columns: Mapping[str, Column], *, hold_factors: bool = False) -> Change:
        strata = self.fit.design.formula.strata
        for name in columns:
            if any(name in variable.columns for term in strata for variable in term.variables):
                raise OptionError(
                    f"{name} makes the strata, so the model gives it no effect. Name other variables, and for their "
                    f"effects in each stratum, use effects(..., by={name!r})."
                )
        return super().setting(columns, hold_factors=hold_factors)

    def values(self, change: Change, scales: Iterable[Scale] = ("mean",)) -> Iterator[Floats]:
        for scale in scales:
            if scale == "ratio":
                yield from super().values(change, [scale])
            else:
                yield self._on_scale(self.fit.mean(self.changed(change)), scale, self.smear)

    def gradient(self, change: Change, scale: Scale, weights: Floats) -> Floats:
        if scale == "ratio":
            return super().gradient(change, scale, weights)
        changed = self.changed(change)
        return self._gradient(changed, weights if scale == "mean" else weights / self.fit.mean(changed))[None]
