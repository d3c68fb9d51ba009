"""Chained equations (van Buuren, 2018): each incomplete column is imputed from all the others, in turn, many times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from understanding.arrays import Bools, Floats, Ints, require_memory
from understanding.cores import runs
from understanding.data.columns import Factor, as_factor
from understanding.data.dataset import Dataset
from understanding.formula import Encoding
from understanding.imputation import draws, ranks
from understanding.imputation.columns import MOST_LEVELS, Incomplete, Number, Outcome, features_of
from understanding.imputation.forms import ROWS_FOR_A_PARAMETER, chosen_form
from understanding.imputation.outcome import OTHERS, Coded, Form, OutcomeModel
from understanding.imputation.roles import imputable, without_groups
from understanding.imputation.setting import Setting

_CELLS_AT_ONCE = 500_000
# The proposals among which a number is chosen, and the rounds of each stage from which such draws start.
_PROPOSALS, _STARTING_ROUNDS = 20, 2
_OUTSIDE, _TAIL_ZOOM = 1e6, 4
_MOST_INDICATORS, _MOST_CELLS = 300, 1_000_000


class Shape(NamedTuple):
    """How a number follows the other predictors: by a curve of the `bent` feature, and by its ranks.

    One that `is_matched` has only a straight term. Matching suits that, and relies less on the model being right.
    """

    bent: int | None
    is_ranked: bool
    is_matched: bool = False


@dataclass(frozen=True, eq=False)
class Layout:
    """The features of all columns side by side: the complete ones, the incomplete ones, then those of the groups.

    Few groups enter as indicators. Many enter as each feature's mean over the other rows of the group.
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

    @cached_property
    def _is_many(self) -> list[bool]:
        # With few groups, the means of other features would tell the group, and so a mean would tell the row's value.
        # Large counts fix a group's level far more closely than such means do.
        affordable = min(_MOST_INDICATORS, _MOST_CELLS // len(self.fixed))
        most = max(MOST_LEVELS, 3 * self.own_width, affordable if self.setting.has_large_counts else 0)
        return [int(group.max()) >= most for group in self.setting.groups]

    @cached_property
    def indicators(self) -> Floats:
        few = [group for group, many in zip(self.setting.groups, self._is_many, strict=True) if not many]
        return np.hstack([self.fixed[:, :0], *(features_of(as_factor(group)) for group in few)])

    @cached_property
    def averaged(self) -> list[tuple[slice, Ints]]:
        """Where the means of each grouping stand."""
        many = [group for group, many in zip(self.setting.groups, self._is_many, strict=True) if many]
        first, size = self.own_width + self.indicators.shape[1], self.own_width - 1
        return [(slice(first + k * size, first + (k + 1) * size), group) for k, group in enumerate(many)]

    @property
    def width(self) -> int:
        return self.averaged[-1][0].stop if self.averaged else self.own_width + self.indicators.shape[1]

    @cached_property
    def is_response(self) -> Bools:
        marked = np.zeros(self.width, dtype=bool)
        marked[self.fixed.shape[1] - self.setting.of_response.shape[1] : self.fixed.shape[1]] = True
        for column, span in zip(self.setting.incomplete, self.spans, strict=True):
            marked[span] = isinstance(column, Outcome)
        return marked

    @cached_property
    def is_other(self) -> Bools:
        """The features that the formula lacks."""
        marked, own = ~self.is_response, imputable(self.setting.formula)
        marked[: self.setting.of_terms.shape[1] + self.setting.of_scales.shape[1]] = False
        for column, span in zip(self.setting.incomplete, self.spans, strict=True):
            marked[span] &= column.name not in own
        return marked


class Chains:
    """A batch of chains. `features` is chains by rows by columns; `imputed` has chains by gaps for each column."""

    def __init__(self, layout: Layout, count: int, rng: Generator) -> None:
        self.layout, self.columns, self.rng = layout, layout.setting.incomplete, rng
        rows, self.starts = len(layout.fixed), dict[tuple[int, int], Floats]()
        require_memory(8.0 * count * rows * layout.width, "The imputation", "Use fewer columns.", copies=4)
        self.features = np.zeros((count, rows, layout.width))
        self.features[..., : layout.fixed.shape[1]] = layout.fixed
        self.features[..., layout.own_width :][..., : layout.indicators.shape[1]] = layout.indicators
        self._average(slice(1, layout.fixed.shape[1]))
        self.imputed = [np.empty((count, len(column.gaps))) for column in self.columns]
        for column, span in zip(self.columns, layout.spans, strict=True):
            self.features[:, column.seen, span] = column.features(column.values)
            self._average(span, column.seen)
        # A column is left out of the others' regressions until it has values.
        self.is_known = np.ones(layout.width, dtype=bool)
        self.is_known[layout.fixed.shape[1] : layout.own_width] = False

    def _average(self, span: slice, rows: Ints | slice = slice(None)) -> None:
        for place, group in self.layout.averaged:
            counted = np.zeros(len(group))
            counted[rows] = 1
            others = np.maximum(np.bincount(group, counted)[group] - counted, 1)
            for chain in self.features:
                for k in range(span.start, span.stop):
                    chain[:, place.start + k - 1] = (
                        np.bincount(group, chain[:, k])[group] - chain[:, k]
                    ) / others

    def _put(self, position: int, values: Floats, chains: slice = slice(None)) -> None:
        column, span = self.columns[position], self.layout.spans[position]
        self.imputed[position][chains] = values = self.layout.setting.confined(column, values)
        self.features[chains, column.gaps, span] = column.features(values)
        self.is_known[span] = True
        self._average(span)

    def _predictors(self, position: int) -> Bools:
        kept = self.is_known.copy()
        kept[self.layout.spans[position]] = False
        return kept

    def match(self, position: int, settling: bool = False) -> None:
        """Predictive mean matching. While `settling`, its regression is fitted to complete rows only.

        First values are drawn without the later columns, and a regression that took those in would need many rounds
        to find how closely some columns agree.
        """
        column, kept = self.columns[position], self._predictors(position)
        if column.units is None:
            features, seen, values = self.features.compress(kept, axis=2), column.seen, column.values
            if settling and (whole := self.layout.setting.is_whole[seen]).sum() > features.shape[2] + 2:
                seen, values = seen[whole], values[whole]
            self._put(position, self._matched(position, features, seen, column.gaps, values))
            return
        from scipy.sparse import csr_array

        kept[self.layout.own_width :] = False
        units, sizes = column.units, np.bincount(column.units)
        means = csr_array((1 / sizes[units], (units, np.arange(len(units)))))
        slopes = means @ self.layout.setting.slopes_within(column.name, units)
        features = np.array([np.hstack([means @ chain[:, kept], slopes]) for chain in self.features])
        seen, first = np.unique(units[column.seen], return_index=True)
        gaps, inverse = np.unique(units[column.gaps], return_inverse=True)
        self._put(position, self._matched(position, features, seen, gaps, column.values[first])[:, inverse])

    def _matched(self, position: int, features: Floats, seen: Ints, gaps: Ints, values: Floats) -> Floats:
        column = self.columns[position]
        if not column.is_nominal:
            donors, shifts = draws.matched(features, seen, gaps, column.score(values), self.rng)
            return column.shifted(values[donors], shifts)
        each = [
            self._log_chances(position, k, own[seen], values, own[gaps]) for k, own in enumerate(features)
        ]
        if column.units is None:
            levels = np.repeat(np.arange(column.classes, dtype=float)[:, None], len(gaps), axis=1)
            barred = self._barred(position, levels)
            each = [chances - barred for chances in each]
        return np.array([draws.choose(chances, self.rng) for chances in each], dtype=float)

    def _barred(self, position: int, candidates: Floats) -> Floats:
        """A candidate outside its row's band is chosen only if all are, and is then moved into it."""
        return _OUTSIDE * (self.layout.setting.confined(self.columns[position], candidates) != candidates)

    def _log_chances(
        self, position: int, chain: int, features: Floats, codes: Floats, wanted: Floats
    ) -> Floats:
        """Levels by the wanted rows."""
        key, classes = (position, chain), self.columns[position].classes
        start = self.starts.get(key)
        start = start if start is not None and len(start) == (classes - 1) * features.shape[1] else None
        chances, self.starts[key] = draws.log_chances(features, codes, classes, wanted, start, self.rng)
        return chances.T

    def of(self, chain: int) -> list[Floats]:
        return [values[chain] for values in self.imputed]

    def data(self, chain: int) -> Dataset:
        others = self.features[chain].compress(self.layout.is_other, axis=1)
        return self.layout.setting.completed(self.of(chain)).assign({OTHERS: others})

    def draw_compatibly(self, chain: int, form: Form, shapes: Sequence[Shape], iterations: int) -> None:
        """Bartlett's method: a value's chance given the other predictors, times that of the row's response given it."""
        setting, own, model = self.layout.setting, slice(chain, chain + 1), None
        # A tail that was never seen takes longer to fill.
        rounds = iterations * (2 if any(shape.is_ranked for shape in shapes) else 1)
        for done in range(rounds):
            data, response = self.data(chain), setting.response_with(self.of(chain))
            rows = form.rows(data, response, model)
            if 2 * done < rounds and (form.zooms or done < _STARTING_ROUNDS):
                # Matched values with high leverage, or beside a close fit's small errors, would hold the coefficients
                # near their own for dozens of rounds.
                model = replace(OutcomeModel.fitted(form, _trusted(rows, form), model, self.rng), coded=rows)
            else:
                model = OutcomeModel.fitted(form, rows, model, self.rng)
            for position in sorted(
                range(len(self.columns)), key=lambda k: isinstance(self.columns[k], Outcome)
            ):
                column = self.columns[position]
                if isinstance(column, Outcome):
                    self._put(position, self._responses(position, model.having(self.data(chain))), own)
                elif shapes[position].is_matched:
                    self._put(position, self._beside(position, chain, model.having(self.data(chain))), own)
                elif column.units is None:
                    model = model.having(self.data(chain))
                    for zoom in (1, *_zooms(form, column, shapes[position])):
                        self._put(
                            position, self._compatible(position, chain, model, shapes[position], zoom), own
                        )

    def _responses(self, position: int, model: OutcomeModel) -> Floats:
        """Matched on the model's own prediction."""
        column = self.columns[position]
        features = np.hstack([np.ones((model.rows.n, 1)), features_of(model.means())])[None]
        return self._matched(position, features, column.seen, column.gaps, column.values)

    def _beside(self, position: int, chain: int, model: OutcomeModel) -> Floats:
        """Matched on the other columns and on the sum of the model's other terms, which suits any of their curves."""
        column, own = (
            self.columns[position],
            self.features[chain].compress(self._predictors(position), axis=1),
        )
        features = np.hstack([own, features_of(model.without(column.name))])[None]
        return self._matched(position, features, column.seen, column.gaps, column.values)

    def _covariates(self, position: int, chain: int, bent: int | None = None) -> Floats:
        own = self.features[chain].compress(self._predictors(position) & ~self.layout.is_response, axis=1)
        return own if bent is None else draws.with_curve(own, bent, self.columns[position].seen)

    def shape(self, position: int, form: Form) -> Shape:
        if not isinstance(column := self.columns[position], Number):
            return Shape(None, False)
        scores = column.features(column.values)[:, 0]
        bent = draws.bent_feature(self._covariates(position, 0)[column.seen], scores)
        if (
            bent is None
            and not form.zooms
            and column.units is None
            and self.layout.setting.may_match(column.name)
        ):
            return Shape(None, False, True)
        return Shape(bent, ranks.needs_ranks(self._covariates(position, 0, bent)[column.seen], scores))

    def _compatible(self, position: int, chain: int, model: OutcomeModel, shape: Shape, zoom: int) -> Floats:
        """A level's chances are exact. A number is chosen among candidates."""
        column, span = self.columns[position], self.layout.spans[position]
        features, gaps = self._covariates(position, chain, shape.bent), column.gaps
        every = column.every(self.imputed[position][chain])
        if isinstance(column, Number) and shape.is_ranked:
            candidates, weights = ranks.proposed(features, every, gaps, _PROPOSALS, zoom, self.rng)
            candidates = column.nearest(candidates)
        elif isinstance(column, Number):
            scores, weights = draws.proposed(
                features, column.features(every)[:, 0], gaps, _PROPOSALS, zoom, self.rng
            )
            candidates = column.from_feature(scores)
        else:
            candidates = np.repeat(np.arange(column.classes, dtype=float)[:, None], len(gaps), axis=1)
            weights = self._log_chances(position, chain, features, every, features[gaps])
        weights -= self._barred(position, candidates)
        is_other, width = self.layout.is_other, model.rows.predictors.encoding.width
        for some in runs(len(candidates), 4 * _CELLS_AT_ONCE // (len(gaps) * min(width, 100)) + 1):
            values = candidates[some].ravel()
            at, changed = np.resize(gaps, len(values)), {column.name: column.as_column(values)}
            if is_other[span].any():
                rows = self.features[chain, at]
                rows[:, span] = column.features(values)
                changed[OTHERS] = rows[:, is_other]
            weights[some] += model.log_likelihood(at, changed).reshape(-1, len(gaps))
        return candidates[draws.choose(weights, self.rng), np.arange(len(gaps))]


def _zooms(form: Form, column: Incomplete, shape: Shape) -> tuple[int, ...]:
    """In a long tail, a measured response leaves a value far less room than there is between candidates."""
    if not isinstance(column, Number):
        return ()
    is_narrow = (column.is_log or shape.is_ranked) and form.setting.response.target.outcome == "number"
    return form.zooms or ((_TAIL_ZOOM,) if is_narrow and form.cuts is None else ())


def _trusted(rows: Coded, form: Form) -> Coded:
    """The complete rows if they can bear the model, and the rows of any level, group or class that they lack."""
    setting, batch, kept = form.setting, rows.batch, form.setting.is_whole
    if kept.sum() < ROWS_FOR_A_PARAMETER * batch.predictors.encoding.width and not form.zooms:
        return rows
    levels = [own.codes for name in setting.names if isinstance(own := batch.data[name], Factor)]
    classes = [batch.y] if batch.response.target.family.outcome == "classes" else []
    for codes in (*levels, *setting.groups, *classes):
        kept = kept | ~np.isin(codes, codes[setting.is_whole])
    return rows.take(np.flatnonzero(kept))


class Imputer:
    """Makes completed tables, any number at a time. `bases` are the knots and scales that all of them share."""

    def __init__(self, setting: Setting, iterations: int, seed: int) -> None:
        self.setting, self.iterations, self.rng = setting, iterations, np.random.default_rng(seed)
        self.layout, self.bases = Layout(setting), dict[Any, Any]()

    def __call__(self, count: int) -> Iterator[Dataset]:
        setting = self.setting
        for some in runs(count, _CELLS_AT_ONCE // (len(setting.data) * self.layout.width) + 1):
            chains = self._matched(len(range(count)[some]))
            for chain in range(len(chains.features)):
                if setting.is_compatible:
                    chains.draw_compatibly(chain, *self.choices, self.iterations)
                yield setting.completed(chains.of(chain)).having(bases=self.bases)

    def _matched(self, count: int) -> Chains:
        setting, columns, chains = self.setting, self.setting.incomplete, Chains(self.layout, count, self.rng)
        # One column alone is imputed from complete ones, so that one round is all there is.
        rounds = 1 if len(columns) == 1 and not self.layout.averaged else self.iterations
        is_mixed = setting.is_compatible and all(column.units is None for column in columns)
        for done in range(min(rounds, _STARTING_ROUNDS) if is_mixed else rounds):
            for position in range(len(columns)):
                chains.match(position, settling=done == 1 and (is_mixed or rounds > 2))
        self.bases = self.bases or self._bases(setting.completed(chains.of(0)))
        return chains

    @cached_property
    def choices(self) -> tuple[Form, list[Shape]]:
        """The models behind compatible draws: the response's, and each column's."""
        chains = self._matched(1)
        response = self.setting.response_with(chains.of(0))
        form = chosen_form(Form(self.setting, self.bases), chains.data(0), response)
        return form, [chains.shape(position, form) for position in range(len(chains.columns))]

    def method_of(self, position: int) -> str:
        column = self.setting.incomplete[position]
        is_drawn = self.setting.is_compatible and column.units is None and not isinstance(column, Outcome)
        if is_drawn and not self.choices[1][position].is_matched:
            return "compatible"
        method = "multinomial" if column.is_nominal else "matching"
        return method if column.units is None else f"{method}, by group"

    def _bases(self, data: Dataset) -> dict[Any, Any]:
        formula = without_groups(self.setting.formula)
        return Encoding.learn(formula, data, self.setting.model.functions).encoding.evaluate.memory
