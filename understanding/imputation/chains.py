"""Chained equations (van Buuren, 2018): each incomplete column is imputed from all the others, in turn, many times."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from understanding.arrays import Bools, Floats, Ints, require_memory
from understanding.cores import reserved_threads, runs
from understanding.data.dataset import Dataset
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.formula import Encoding
from understanding.imputation import draws, intercepts, ranks
from understanding.imputation.columns import Incomplete, Number, Outcome, features_of
from understanding.imputation.forms import (
    censoring_form,
    chosen_form,
    parameters_of,
    trusted,
    with_every_level,
)
from understanding.imputation.layout import Layout
from understanding.imputation.methods import may_match
from understanding.imputation.outcome import INTERCEPTS, OTHERS, Form, OutcomeModel
from understanding.imputation.responses import drawn_responses
from understanding.imputation.roles import without_groups
from understanding.imputation.setting import Setting

_CELLS_AT_ONCE = 500_000
# The proposals among which a number is chosen, and the rounds of each stage from which such draws start.
_PROPOSALS, _STARTING_ROUNDS = 20, 2
# How often random intercepts and coefficients are drawn in turn: in a round, and in a chain's first.
_PASSES = 2, 8
_OUTSIDE, _TAIL_ZOOM = 1e6, 4


class Shape(NamedTuple):
    """How a number follows the other predictors: by a curve of the `bent` feature, and by its ranks.

    One that `is_matched` has only a straight term. Matching suits that, and relies less on the model being right.

    It `shifts` the columns, at these positions, that are a sum of the others and an error that is far from normal. No
    regression on them would describe it, so their own density weighs its candidates instead.
    """

    bent: int | None = None
    ranking: ranks.Ranking | None = None
    is_matched: bool = False
    shifts: tuple[tuple[int, ranks.Ranking], ...] = ()


class Choices(NamedTuple):
    """The models behind compatible draws: the response's, each column's, and any of being censored."""

    form: Form
    shapes: list[Shape]
    censoring: Form | None


class Chains:
    """A batch of chains. `features` is chains by rows by columns; `imputed` has chains by gaps for each column."""

    def __init__(self, layout: Layout, count: int, rng: Generator) -> None:
        self.layout, self.columns, self.rng = layout, layout.setting.incomplete, rng
        rows, self.starts = len(layout.fixed), dict[tuple[int, int], Floats]()
        self.scores = dict[int, list[Floats]]()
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
        for place, (group, _), has_level in self.layout.averaged:
            counted = np.zeros(len(group))
            counted[rows] = 1
            # A mean that held a seen value but not a missing one would predict the first far better.
            left_out = not (has_level and counted.all())
            sizes = np.maximum(np.bincount(group, counted)[group] - left_out * counted, 1)
            for chain in self.features:
                for k in range(span.start, span.stop):
                    totals = np.bincount(group, chain[:, k])[group]
                    chain[:, place.start + k - 1] = (totals - left_out * chain[:, k]) / sizes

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

    def _regressors(
        self, position: int, kept: Bools, at: Ints | slice, chains: slice = slice(None)
    ) -> Floats:
        """The `kept` features. The column's own means give way to draws of its groups' effects, from the rows `at`.

        Its gaps are filled all at once, so values drawn about one another's old mean would vary too much in a group.
        """
        features, span = self.features[chains].compress(kept, axis=2), self.layout.spans[position]
        if self.layout.averaged:
            places = [(np.cumsum(kept) - 1)[own.place.start - 1 :][span] for own in self.layout.averaged]
            for chain, scores in zip(features, self.features[chains, :, span], strict=True):
                chain[:, np.concatenate(places)] = 0
                for place, own in zip(places[::-1], self.layout.averaged[::-1], strict=True):
                    drawn = [draws.group_effects(chain, x, own.groups.codes, at, self.rng) for x in scores.T]
                    chain[:, place] = np.transpose(drawn)
        return features

    def match(self, position: int, settling: bool = False) -> None:
        """Predictive mean matching. While `settling`, its regression is fitted to complete rows only.

        First values are drawn without the later columns, and a regression that took those in would need many rounds
        to find how closely some columns agree.
        """
        column, kept = self.columns[position], self._predictors(position)
        if column.units is None:
            features, seen, values = self._regressors(position, kept, column.seen), column.seen, column.values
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
        added = {OTHERS: self.features[chain].compress(self.layout.is_other, axis=1), **self.layout.factors}
        if self.layout.random:
            added[INTERCEPTS] = self._intercepts(chain)
        return self.layout.setting.completed(self.of(chain)).assign(added)

    def _intercepts(self, chain: int) -> Floats:
        layout, features = self.layout, self.features[chain]
        means = [intercepts.means_within(features[:, layout.predictors], codes) for codes in layout.random]
        if chain not in self.scores:
            own = np.hstack([features[:, :1], features[:, layout.predictors], layout.indicators, *means])
            response = features[:, np.flatnonzero(layout.is_response[: layout.own_width])[-1]]
            self.scores[chain] = [intercepts.first_scores(own, response, c, self.rng) for c in layout.random]
        each = zip(means, self.scores[chain], layout.random, strict=True)
        return np.hstack([np.column_stack([own, scores[codes]]) for own, scores, codes in each])

    def model(
        self, chain: int, form: Form, last: OutcomeModel | None = None, is_early: bool = False
    ) -> OutcomeModel:
        """At a draw of its parameters and of any random intercepts."""
        random, model = self.layout.random, last
        for _ in range(_PASSES[last is None] if random else 0):
            # Rows that were selected by their response would shrink the intercepts.
            model = self._fitted(chain, form, model, is_early and bool(form.zooms))
            for k, codes in enumerate(random):
                shifted, scores = model.log_likelihood(np.arange(len(codes)), {}), self.scores[chain]
                scores[k] = intercepts.next_scores(
                    scores[k], model.of_intercepts[k, -1], codes, shifted, self.rng
                )
                model = model.having(self.data(chain))
        return model if model and random and not is_early else self._fitted(chain, form, model, is_early)

    def _fitted(self, chain: int, form: Form, last: OutcomeModel | None, is_early: bool) -> OutcomeModel:
        setting = self.layout.setting
        rows = form.rows(self.data(chain), setting.response_with(self.of(chain)), last)
        if is_early:
            at = trusted(rows, form, 0 if form.zooms else parameters_of(rows, form))
        else:
            at = with_every_level(rows, form, setting.is_answered)
        some = rows if len(at) == rows.batch.n else rows.take(at)
        return replace(OutcomeModel.fitted(form, some, last, self.rng), coded=rows)

    def table(self, chain: int, form: Form) -> Dataset:
        """A donor's numeric response suits only the donor's own predictors, so it is drawn once more at the end."""
        setting = self.layout.setting
        data = setting.completed(self.of(chain))
        for column, donors in zip(self.columns, self.of(chain), strict=True):
            if isinstance(column, Outcome) and setting.response.target.outcome == "number":
                if form.cuts is not None or form.logs:
                    form = Form(form.layout, form.bases, curves=form.curves)
                model = self.model(chain, form)
                data = data.assign({column.name: drawn_responses(model, column, donors, self.rng)})
        return data

    def draw_compatibly(self, chain: int, choices: Choices, iterations: int) -> None:
        """Bartlett's method: a value's chance given the other predictors, times that of the row's response given it."""
        (form, shapes, censoring), own = choices, slice(chain, chain + 1)
        model = censored = None
        # A tail that was never seen takes longer to fill.
        rounds = iterations * (2 if any(shape.ranking for shape in shapes) else 1)
        for done in range(rounds):
            # Matched values with high leverage, or beside a close fit's small errors, would hold the coefficients
            # near their own for dozens of rounds.
            is_early = 2 * done < rounds and (bool(form.zooms) or done < _STARTING_ROUNDS)
            model = self.model(chain, form, model, is_early)
            censored = self._fitted(chain, censoring, censored, False) if censoring else None
            for position in sorted(
                range(len(self.columns)), key=lambda k: isinstance(self.columns[k], Outcome)
            ):
                column = self.columns[position]
                if isinstance(column, Outcome):
                    self._put(position, self._responses(position, model.having(self.data(chain))), own)
                elif shapes[position].is_matched:
                    self._put(position, self._beside(position, chain, model.having(self.data(chain))), own)
                elif column.units is None:
                    model = self._compatible(
                        position, chain, model.having(self.data(chain)), censored, shapes[position]
                    )

    def _responses(self, position: int, model: OutcomeModel) -> Floats:
        """Matched on the model's own prediction."""
        column = self.columns[position]
        features = np.hstack([np.ones((model.rows.n, 1)), features_of(model.means())])[None]
        return self._matched(position, features, column.seen, column.gaps, column.values)

    def _beside(self, position: int, chain: int, model: OutcomeModel) -> Floats:
        """Matched on the other columns and on the sum of the model's other terms, which suits any of their curves."""
        column = self.columns[position]
        own = self._regressors(position, self._predictors(position), column.seen, slice(chain, chain + 1))[0]
        features = np.hstack([own, features_of(model.without(column.name))])[None]
        return self._matched(position, features, column.seen, column.gaps, column.values)

    def _covariates(self, position: int, chain: int, shape: Shape) -> Floats:
        kept = self._predictors(position) & ~self.layout.is_response
        for shifted, _ in shape.shifts:
            for start in (0, *(own.place.start - 1 for own in self.layout.averaged)):
                kept[start:][self.layout.spans[shifted]] = False
        own = self._regressors(position, kept, slice(None), slice(chain, chain + 1))[0]
        return own if shape.bent is None else draws.with_curve(own, shape.bent, self.columns[position].seen)

    def shapes(self, form: Form) -> list[Shape]:
        first = [self._shape(k, form, ()) for k in range(len(self.columns))]
        shifts = tuple(
            (k, own.ranking)
            for k, own in enumerate(first)
            if own.ranking and own.ranking.is_shift and own.bent is None and self.columns[k].units is None
        )
        return [
            self._shape(k, form, shifts) if shifts and k not in dict(shifts) else own
            for k, own in enumerate(first)
        ]

    def _shape(self, position: int, form: Form, shifts: tuple[tuple[int, ranks.Ranking], ...]) -> Shape:
        shape = Shape(shifts=shifts)
        if not isinstance(column := self.columns[position], Number):
            return shape
        scores = column.features(column.values)[:, 0]
        shape = shape._replace(
            bent=draws.bent_feature(self._covariates(position, 0, shape)[column.seen], scores)
        )
        is_plain = shape == Shape() and not form.zooms
        if is_plain and column.units is None and may_match(self.layout.setting, column.name):
            return Shape(is_matched=True)
        features = self._covariates(position, 0, shape)[column.seen]
        return shape._replace(
            ranking=ranks.ranking(features, column.values, scores, self.layout.setting.is_whole[column.seen])
        )

    def _shifting(
        self, position: int, chain: int, shifted: int, how: ranks.Ranking, candidates: Floats
    ) -> Floats:
        """The log density of the `shifted` column's values, under each candidate for a column that predicts it."""
        column, other = self.columns[position], self.columns[shifted]
        features = self._covariates(shifted, chain, Shape())
        values = how.scaled(other.every(self.imputed[shifted][chain]))
        slopes = draws.slopes_of(features, values)[:, 0]
        errors, kept = values - features @ slopes, self._predictors(shifted) & ~self.layout.is_response
        own = (np.cumsum(kept) - 1)[self.layout.spans[position]]
        moves = (column.features(candidates) - features[column.gaps][:, own]) @ slopes[own]
        return ranks.log_density(errors, errors[column.gaps] - moves)

    def _compatible(
        self, position: int, chain: int, model: OutcomeModel, censored: OutcomeModel | None, shape: Shape
    ) -> OutcomeModel:
        """Draws a column's values, and returns the model with any levels that moved with them."""
        column = self.columns[position]
        for zoom in (1, *_zooms(model.form, column, shape)):
            candidates, weights = self._offered(position, chain, shape, zoom)
            model = model.having(self.data(chain)) if zoom > 1 and self.layout.random else model
            if zoom == 1 and column.is_discrete:
                model = self._relevelled(position, chain, model, candidates, weights)
            weights += self._likelihoods(position, chain, model, column.gaps, candidates)
            if censored:
                weights += self._likelihoods(
                    position, chain, censored.having(model.rows.data), column.gaps, candidates
                )
            chosen = candidates[draws.choose(weights, self.rng), np.arange(len(column.gaps))]
            self._put(position, chosen, slice(chain, chain + 1))
        return model

    def _offered(self, position: int, chain: int, shape: Shape, zoom: int) -> tuple[Floats, Floats]:
        """Candidates by gaps, and the logs of their chances given the other predictors. A factor offers every level."""
        column = self.columns[position]
        features, gaps = self._covariates(position, chain, shape), column.gaps
        every = column.every(self.imputed[position][chain])
        if isinstance(column, Number) and shape.ranking:
            candidates, weights = ranks.proposed(
                features, every, gaps, shape.ranking, _PROPOSALS, zoom, self.rng
            )
            candidates = column.nearest(candidates)
        elif isinstance(column, Number):
            scores, weights = draws.proposed(
                features, column.features(every)[:, 0], gaps, _PROPOSALS, zoom, self.rng
            )
            candidates = column.from_feature(scores)
        else:
            candidates = np.repeat(np.arange(column.classes, dtype=float)[:, None], len(gaps), axis=1)
            weights = self._log_chances(position, chain, features, every, features[gaps])
        for shifted, how in shape.shifts:
            weights = weights + self._shifting(position, chain, shifted, how, candidates)
        return candidates, weights - self._barred(position, candidates)

    def _likelihoods(
        self, position: int, chain: int, model: OutcomeModel, at: Ints, candidates: Floats
    ) -> Floats:
        """The log-likelihoods of the rows `at` under their candidates."""
        column, span = self.columns[position], self.layout.spans[position]
        found, shifts = np.zeros((2, *candidates.shape))
        if self.layout.random:
            # A value moves its group's means, and so the intercept.
            changes = column.features(candidates) - self.features[chain, at, span]
            own = self.layout.predictors.searchsorted(np.arange(span.start, span.stop))
            shifted = model.log_likelihood(np.arange(model.rows.n), {})
            for codes, slopes in zip(self.layout.random, model.of_intercepts, strict=True):
                moves = changes @ slopes[own] / np.bincount(codes)[codes[at]]
                found += intercepts.of_other_rows(moves, at, codes, shifted)
                shifts += moves
        is_other, width = self.layout.is_other, model.rows.predictors.encoding.width
        for some in runs(len(candidates), 4 * _CELLS_AT_ONCE // (len(at) * min(width, 100)) + 1):
            values = candidates[some].ravel()
            copies, changed = np.resize(at, len(values)), {column.name: column.as_column(values)}
            if is_other[span].any():
                rows = self.features[chain, copies]
                rows[:, span] = column.features(values)
                changed[OTHERS] = rows[:, is_other]
            found[some] += model.log_likelihood(copies, changed)(shifts[some].ravel()).reshape(-1, len(at))
        return found

    def _relevelled(
        self, position: int, chain: int, model: OutcomeModel, candidates: Floats, weights: Floats
    ) -> OutcomeModel:
        """Where a group shows no value, its level is drawn together with all its values.

        Drawn in turn, a level that is one step off and values that cannot take that step would hold each other.
        The level moves so as to keep the mean of the group's first row under each of that row's candidates.
        """
        column = self.columns[position]
        if not (self.layout.levelled and isinstance(model.family, GlmFamily)):
            return model
        codes = self.layout.levelled[-1]
        if not len(places := np.flatnonzero(~np.isin(codes[column.gaps], codes[column.seen]))):
            return model
        # A group's first row is then the one to which its level is fitted in the first rounds.
        places = places[np.argsort(-model.rows.y[column.gaps[places]], kind="stable")]
        at, offered, chances = column.gaps[places], candidates[:, places], weights[:, places]
        _, firsts, group = np.unique(codes[at], return_index=True, return_inverse=True)
        changed = {column.name: column.as_column(offered[:, firsts].ravel())}
        etas = model.etas(np.tile(at[firsts], len(offered)), changed).reshape(len(offered), -1)
        shifts, totals = model.etas(at[firsts], {}) - etas, chances[:, firsts]
        for shift, total in zip(shifts, totals, strict=True):
            fits = self._likelihoods(position, chain, model.shifted(at, shift[group]), at, offered)
            each = np.logaddexp.reduce(chances + fits)
            total += np.bincount(group, each) - each[firsts]
        chosen = draws.choose(totals, self.rng)
        weights[:, places[firsts]] = np.where(np.arange(len(offered))[:, None] == chosen, 0, -np.inf)
        return model.shifted(at, shifts[chosen[group], group])


def _zooms(form: Form, column: Incomplete, shape: Shape) -> tuple[int, ...]:
    """In a long tail, a measured response leaves a value far less room than there is between candidates."""
    if not isinstance(column, Number):
        return ()
    is_narrow = (column.is_log or shape.ranking) and form.setting.response.target.outcome == "number"
    return form.zooms or ((_TAIL_ZOOM,) if is_narrow and form.cuts is None else ())


class Imputer:
    """Makes completed tables, any number at a time. `bases` are the knots and scales that all of them share."""

    def __init__(self, setting: Setting, iterations: int, seed: int) -> None:
        self.setting, self.iterations, self.rng = setting, iterations, np.random.default_rng(seed)
        self.layout, self.bases = Layout(setting), dict[Any, Any]()

    def __call__(self, count: int) -> Iterator[Dataset]:
        setting = self.setting
        at_once = _CELLS_AT_ONCE // (len(setting.data) * self.layout.width) + 1
        # Chains that are large enough for a thread each go in pairs.
        for some in runs(count, at_once + at_once % 2 * (len(setting.data) > draws.ROWS_FOR_THREADS)):
            chains = self._matched(len(range(count)[some]))
            for chain in range(len(chains.features)):
                if setting.is_compatible:
                    chains.draw_compatibly(chain, self.choices, self.iterations)
                yield chains.table(chain, self._response_form).having(bases=self.bases)

    @cached_property
    def _response_form(self) -> Form:
        """Poisson counts with a part for zeros are drawn with no donor's error, so any overdispersion needs a model."""
        family = self.setting.response.target.family
        has_fixed_spread = isinstance(family, Joint) and family.name == "poisson"
        if self.setting.is_compatible or (has_fixed_spread and not self.setting.is_answered.all()):
            return self.choices.form
        return Form(self.layout, self.bases)

    def _matched(self, count: int) -> Chains:
        setting, columns, chains = self.setting, self.setting.incomplete, Chains(self.layout, count, self.rng)
        # One column alone is imputed from complete ones, so that one round is all there is.
        rounds = 1 if len(columns) == 1 and not self.layout.averaged else self.iterations
        is_mixed = setting.is_compatible and all(column.units is None for column in columns)
        with reserved_threads():
            for done in range(min(rounds, _STARTING_ROUNDS) if is_mixed else rounds):
                for position in range(len(columns)):
                    chains.match(position, settling=done == 1 and (is_mixed or rounds > 2))
        self.bases = self.bases or self._bases(setting.completed(chains.of(0)))
        return chains

    @cached_property
    def choices(self) -> Choices:
        chains = self._matched(1)
        response = self.setting.response_with(chains.of(0))
        plain = Form(self.layout, self.bases)
        if self.layout.random:
            # Scores that did not yet suit the model would speak against it.
            chains.model(0, plain)
        form = chosen_form(plain, chains.data(0), response)
        return Choices(form, chains.shapes(form), censoring_form(plain, chains.data(0), response))

    def method_of(self, position: int) -> str:
        column = self.setting.incomplete[position]
        is_drawn = self.setting.is_compatible and column.units is None and not isinstance(column, Outcome)
        if is_drawn and not self.choices.shapes[position].is_matched:
            return "compatible"
        method = "multinomial" if column.is_nominal else "matching"
        return method if column.units is None else f"{method}, by group"

    def _bases(self, data: Dataset) -> dict[Any, Any]:
        formula = without_groups(self.setting.formula)
        return Encoding.learn(formula, data, self.setting.model.functions).encoding.evaluate.memory
