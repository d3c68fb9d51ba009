"""Where each column's features stand in a chain, and how the groups of rows enter its regressions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.data.columns import Factor, as_factor
from understanding.design.grouping import is_constant_within
from understanding.errors import DataError
from understanding.imputation import draws
from understanding.imputation.columns import MOST_LEVELS, Outcome, features_of
from understanding.imputation.roles import imputable
from understanding.imputation.setting import Groups, Setting

# The share of the information on a coefficient that lies between groups, and is given up for their levels.
_NEGLIGIBLE = 0.08
# Of any grouping but the finest, whose levels alone cost next to nothing.
_MOST_CROSSED = 500
_SKEWED = 0.5


class Averaged(NamedTuple):
    """A grouping with many groups enters by the means of the features, which stand at `place`.

    If it `has_level`, the response's model estimates that, and so judges a value by the differences within the group.
    The group's mean response then belongs in the model of the value. Otherwise the means are over the other rows of the
    group, and the response's model has a random intercept.
    """

    place: slice
    groups: Groups
    has_level: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """The features of all columns side by side: the complete ones, the incomplete ones, then those of the groups.

    Few groups enter as indicators, and many are `averaged`.
    """

    setting: Setting

    @cached_property
    def fixed(self) -> Floats:
        setting = self.setting
        return np.hstack([setting.of_terms, setting.of_scales, setting.of_others, setting.of_response])

    @cached_property
    def spans(self) -> list[slice]:
        widths = [column.features(column.values[:1]).shape[-1] for column in self.setting.incomplete]
        ends = np.cumsum([self.fixed.shape[1], *widths]).tolist()
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def own_width(self) -> int:
        return self.spans[-1].stop

    def _is_many(self, groups: Groups) -> bool:
        # With few groups, the means of other features would tell the group, and so a mean would tell the row's value.
        return int(groups.codes.max()) >= max(MOST_LEVELS, 3 * self.own_width)

    @cached_property
    def indicated(self) -> list[Ints]:
        return [groups.codes for groups in self.setting.groupings if not self._is_many(groups)]

    @cached_property
    def indicators(self) -> Floats:
        return np.hstack([self.fixed[:, :0], *(features_of(as_factor(codes)) for codes in self.indicated)])

    @cached_property
    def averaged(self) -> list[Averaged]:
        first, size = self.own_width + self.indicators.shape[1], self.own_width - 1
        return [
            Averaged(slice(first + k * size, first + (k + 1) * size), groups, self._has_level(groups))
            for k, groups in enumerate(filter(self._is_many, self.setting.groupings))
        ]

    def _has_level(self, groups: Groups) -> bool:
        """An event, a class or a time says too little to estimate one, unless the formula does so anyway."""
        setting, codes = self.setting, groups.codes
        if groups.role == "term":
            return True
        if codes.max() + 1 == len(codes):
            return False
        if setting.has_large_counts and groups.role != "cluster":
            return True
        is_cheap = groups is setting.groupings[-1] or codes.max() < _MOST_CROSSED
        if not (is_cheap and (setting.response.target.outcome == "number" or setting.has_large_counts)):
            return False
        share, skew = self._between_and_skew(codes)
        # A skewed response may need an ordinal model, which the levels of small groups would bias.
        if abs(skew) > _SKEWED and not setting.response.target.family.discrete:
            return False
        return groups.role == "absorbed" or share < _NEGLIGIBLE

    def _between_and_skew(self, codes: Ints) -> tuple[float, float]:
        """The share of a coefficient's information that lies between groups, and the skewness of errors within them.

        Both are those of a linear model with random intercepts for the complete rows.
        """
        setting, whole = self.setting, self.setting.is_whole
        _, shown, sizes = np.unique(codes[whole], return_inverse=True, return_counts=True)
        if len(shown) <= self.own_width + self.indicators.shape[1] + len(sizes):
            return 1.0, 0.0
        y = setting.response_features[whole[setting.answered], -1]
        terms = setting.terms_of(setting.data.take(np.flatnonzero(whole)))
        table = np.column_stack([terms, self.indicators[whole], y])
        within, between = draws.variances(draws.residuals_of(table[:, :-1], y), shown)
        for column in table.T[1:]:
            column -= (np.bincount(shown, column) / sizes)[shown]
        errors = features_of(draws.residuals_of(table[:, :-1], table[:, -1]))
        share = np.sum(within / (within + np.bincount(codes) * between)) / len(codes)
        return float(share), float(np.sum(errors**3) / len(y))

    @property
    def levelled(self) -> list[Ints]:
        return [own.groups.codes for own in self.averaged if own.has_level]

    @property
    def random(self) -> list[Ints]:
        """Unordered classes would need an intercept each, so there the means of the other rows stand for those."""
        has_one = self.setting.response.target.family.predictors == 1
        return [own.groups.codes for own in self.averaged if has_one and not own.has_level]

    @cached_property
    def factors(self) -> dict[str, Factor]:
        """The groups whose levels the response's model needs beyond its terms. Finer groups' levels may hold them."""
        found, taken = dict[str, Factor](), list[Ints]()
        for own in sorted(
            self.averaged, key=lambda own: (own.groups.role != "term", -own.groups.codes.max())
        ):
            codes = own.groups.codes
            if own.has_level and not any(is_constant_within(codes, finer) for finer in taken):
                taken.append(codes)
                if own.groups.role != "term":
                    found[f"groups {len(found)}"] = Factor(codes, tuple(map(str, range(codes.max() + 1))))
        if found and len(taken) > 1 and self.setting.method is None and self.setting.has_large_counts:
            *_, second, first = sorted(int(codes.max()) + 1 for codes in taken)
            if second > _MOST_CROSSED:
                raise DataError(
                    f"Counts this large can be imputed only with the level of every group, and with crossed groupings "
                    f"of {first:,} and {second:,} groups that could take hours. Fit the model to the complete rows, or "
                    'pass method="compatible" to impute all the same.'
                )
        return found

    @property
    def width(self) -> int:
        return self.averaged[-1].place.stop if self.averaged else self.own_width + self.indicators.shape[1]

    @cached_property
    def is_response(self) -> Bools:
        """The features that tell of the response what its own model does."""
        marked = np.zeros(self.width, dtype=bool)
        marked[self.fixed.shape[1] - self.setting.of_response.shape[1] : self.fixed.shape[1]] = True
        for column, span in zip(self.setting.incomplete, self.spans, strict=True):
            marked[span] = isinstance(column, Outcome)
        for own in self.averaged:
            marked[own.place] = marked[1 : self.own_width] & (not own.has_level)
        return marked

    @cached_property
    def predictors(self) -> Ints:
        """The positions of the rows' own features, without the constant and the response."""
        return np.flatnonzero(~self.is_response[: self.own_width])[1:]

    @cached_property
    def is_other(self) -> Bools:
        """The features that the response's model needs and the formula lacks."""
        marked, names = ~self.is_response, imputable(self.setting.formula)
        marked[: self.setting.of_terms.shape[1] + self.setting.of_scales.shape[1]] = False
        for column, span in zip(self.setting.incomplete, self.spans, strict=True):
            marked[span] &= column.name not in names
        for own in self.averaged:
            marked[own.place] = not (own.has_level or self.random)
        return marked
