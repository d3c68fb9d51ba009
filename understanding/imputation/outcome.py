"""The model of the response, at a draw of its parameters: how likely each row's response is under other predictors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, log_expit

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column
from understanding.data.dataset import Dataset
from understanding.design import Batch, read_weights
from understanding.design.response import Response
from understanding.distributions.families import find_family
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.distributions.lifetimes import Spells
from understanding.distributions.likelihood import Inputs, Likelihood
from understanding.errors import FitError
from understanding.formula import Encoding, Term, Variable
from understanding.formula.expressions import Name
from understanding.imputation.draws import choose
from understanding.imputation.hazards import exposures
from understanding.imputation.intercepts import Shifted
from understanding.imputation.layout import Layout
from understanding.imputation.new_rows import Margin, features_by
from understanding.imputation.roles import without_groups
from understanding.imputation.setting import Setting
from understanding.inference.maximum import Maximum
from understanding.linalg.blocks import Block, LocalBlocks
from understanding.solvers.joint import solver_of
from understanding.solvers.objective import inputs_of
from understanding.tolerances import TINY

# The column that holds whatever the formula lacks: auxiliaries, weights and the means of groups.
OTHERS = "other columns"
# For each grouping with random intercepts, the groups' means of the layout's `predictors`, and then their scores.
INTERCEPTS = "random intercepts"
# In rows' worth of information: a prior that keeps a draw finite under separation.
_PRIOR_ROWS = 0.02
# Counts with a larger dispersion than this are far from their family.
OVERDISPERSED = 2.0
_CURVES = "curves of columns"
_TAILS, _FIRST_ROUNDS = np.geomspace(1.5, 100, 20), 8
# The step of a numerical derivative in a log scale, and the precision of a weak prior on its coefficients.
_STEP, _SPREAD_PRIOR = 1e-3, 10.0
# The interquartile range of log odds at which the terms explain about 90% of the latent variance.
_SHARP = 7.5
_SKEWED, _MOST_HALVINGS = 3.0, 10


class Coded(NamedTuple):
    """Rows for the response's model.

    A time to an event has proportional hazards, which on the clock of its baseline is a Poisson model with the log
    of the time at risk as a further `offset`.
    """

    batch: Batch
    offset: Floats | None

    def take(self, at: Ints, data: Dataset | None = None) -> Coded:
        return Coded(self.batch.take(at, data), None if self.offset is None else self.offset[at])

    def block(self) -> Block:
        block = self.batch.block()
        if self.offset is None:
            return block
        return replace(block, offset=self.offset + (0.0 if block.offset is None else block.offset))


@dataclass(frozen=True, eq=False)
class Form:
    """The user's model, with whatever the data demand beyond it. `bases` are its knots and scales.

    It may have t errors (`has_tails`); or be an ordinal model of the classes between `cuts`, where an offset is a term;
    each of the `curves` adds a quadratic in a number's normal score; and the log of the errors' scale is linear in the
    normal scores of the `spreads`. A close fit leaves a value so little room that it is sought in several `zooms`.
    If it `is_overdispersed`, Poisson counts are negative binomial. With `logs`, it is a model of the
    response's logarithm, and the logarithms of those numbers are further terms. `of_censoring`, the event is being
    censored.
    """

    layout: Layout
    bases: Mapping[Any, Any]
    has_tails: bool = False
    cuts: Floats | None = None
    curves: tuple[Margin, ...] = ()
    spreads: tuple[Margin, ...] = ()
    zooms: tuple[int, ...] = ()
    is_overdispersed: bool = False
    logs: tuple[str, ...] = ()
    of_censoring: bool = False

    @property
    def setting(self) -> Setting:
        return self.layout.setting

    @property
    def is_plain(self) -> bool:
        more = self.has_tails, self.curves, self.spreads, self.is_overdispersed, self.logs
        return not any(more) and self.cuts is None

    def with_curves(self, data: Dataset) -> Dataset:
        if not (self.curves or self.logs):
            return data
        scores = features_by(self.curves, data)
        logs = [np.log(np.maximum(np.asarray(data[name]), TINY)) for name in self.logs]
        return data.assign({_CURVES: np.column_stack([scores, scores**2, *logs])})

    def rows(self, data: Dataset, response: Response, last: OutcomeModel | None = None) -> Coded:
        """`data` are completed, with the columns `OTHERS` and `INTERCEPTS` and the layout's factors."""
        given, model, data = self.setting.formula, self.setting.model, self.with_curves(data)
        family, offset = response.target.family, None
        held = {
            OTHERS: np.asarray(data[OTHERS]).size,
            INTERCEPTS: self.layout.random,
            _CURVES: self.curves or self.logs,
        }
        added = [name for name, has in held.items() if has]
        terms = (
            *(Term((Variable(name, Name(name)),)) for name in (*added, *self.layout.factors)),
            *given.terms,
        )
        # An auxiliary may tell of the zeros or the dispersion as well as of the mean.
        extra = terms[:1] if OTHERS in added else ()
        parts = tuple((part, replace(own, terms=(*extra, *own.terms))) for part, own in given.further)
        terms += tuple(replace(term, part=part) for part, _ in parts for term in extra)
        formula = replace(without_groups(given), terms=terms, further=parts)
        if self.of_censoring or self.cuts is not None:
            # An offset's coefficient is 1 only in the user's own model.
            formula = replace(formula, terms=(*terms, *(Term((v,)) for v in given.offsets)), offsets=())
        weights = read_weights(data, model.weights) if response.target.weights_are != "sampling" else None
        if family.outcome == "survival":
            spells, family = Spells.of(response.y), find_family("poisson")
            spells = spells._replace(event=1 - spells.event) if self.of_censoring else spells
            risks = np.ones(len(data)) if last is None else last.relative_risks()
            offset = np.log(np.maximum(exposures(spells, risks), 1e-12))
            formula = replace(formula, response=formula.variables[0])
            response = replace(response, y=spells.event, observed=spells.event)
        elif self.cuts is not None:
            family = replace(find_family("ordinal"), classes=tuple(range(len(self.cuts) + 1)))
            response = replace(response, y=self.cuts.searchsorted(response.y).astype(float))
            weights = weights if response.target.weights_are == "counts" else None
        elif self.logs:
            response = replace(response, y=np.log(response.y))
        elif self.is_overdispersed:
            base = find_family("negative_binomial").using(family.link.name)
            family = Joint.of(base, family.zeros) if isinstance(family, Joint) else base
        elif family.needs_joint:
            family = find_family("gaussian")
        for codes in self.layout.levelled if isinstance(family, GlmFamily) and family.discrete else ():
            # A group without events has no finite level, and says nothing of its values.
            sides = [response.y, 1 - response.y] if family.outcome == "event" else [response.y]
            if (is_telling := np.all([np.bincount(codes, y)[codes] > 0 for y in sides], axis=0)).any():
                weights = np.where(is_telling, 1.0 if weights is None else weights, 0.0)
        response = replace(response, target=replace(response.target, family=family))
        predictors = Encoding.learn(formula, data, model.functions, self.bases)
        return Coded(Batch(data, predictors, response, response.weighted(weights)), offset)


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """The response's model, whose `inputs` are the parameters in the design's units.

    `tails` are the degrees of freedom of t errors, and `spreads` the coefficients of the errors' log scale.
    """

    form: Form
    coded: Coded
    family: Likelihood
    inputs: Floats
    dispersion: float
    tails: float = np.inf
    spreads: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def rows(self) -> Batch:
        return self.coded.batch

    @classmethod
    def fitted(
        cls, form: Form, coded: Coded, last: OutcomeModel | None = None, rng: Generator | None = None
    ) -> OutcomeModel:
        """At a draw of the parameters, or without `rng` at their estimates."""
        block, scores = coded.block(), features_by(form.spreads, coded.batch.data)
        if not (form.has_tails or form.spreads):
            return cls._fitted(form, coded, block, rng)
        model = last or replace(cls._fitted(form, coded, block, rng), spreads=np.zeros(len(form.spreads)))
        for done in range(_FIRST_ROUNDS if last is None else 2):
            tails, precisions = np.inf, np.exp(-2 * scores @ model.spreads)
            if form.has_tails:
                tails, own = _t_precisions(model._squares(block) * precisions, rng)
                precisions *= own
            if form.cuts is None:
                weighted = replace(block, weights=block.unit_weights * precisions)
                model = replace(cls._fitted(form, coded, weighted, rng), tails=tails, spreads=model.spreads)
            elif last is not None and not done:
                model = replace(cls._fitted(form, coded, block, rng), spreads=model.spreads)
            if form.spreads:
                model = model._spread(block, scores, rng)
        return model

    def _spread(self, block: Block, scores: Floats, rng: Generator | None) -> OutcomeModel:
        """One step of Newton's method for the `spreads`, with noise of their own covariance."""
        low, at, high = (
            self._log_density(block, scores @ self.spreads + step) for step in (-_STEP, 0, _STEP)
        )
        bends = np.maximum(2 * at - low - high, 0) / _STEP**2
        root = np.linalg.cholesky(
            scores.T @ (bends[:, None] * scores) + _SPREAD_PRIOR * np.eye(len(self.spreads))
        )
        gradient = scores.T @ (high - low) / (2 * _STEP) - _SPREAD_PRIOR * self.spreads
        noise = 0 if rng is None else rng.standard_normal(len(root))
        step = np.linalg.solve(root.T, np.linalg.solve(root, gradient) + noise)
        return replace(self, spreads=self.spreads + step / max(np.abs(scores @ step).max(), 1))

    @classmethod
    def _fitted(cls, form: Form, coded: Coded, block: Block, rng: Generator | None) -> OutcomeModel:
        rows, family = coded.batch, coded.batch.response.target.family
        block = block if block.unit_weights.all() else block.take(np.flatnonzero(block.unit_weights))
        solver = solver_of(LocalBlocks.of(block), family, True)
        found = solver.solve()
        if found.separation or (found.flat and not family.parts):
            solver = replace(solver, family=found.family)
            found = solver.solve(
                None, solver.objective.metric * (_PRIOR_ROWS * solver.basis.total_weight / rows.n)
            )
        maximum, family, dispersion = Maximum.of(solver.basis, found), found.family, 1.0
        # Counts that vary more than their family allows say that much less about a missing value.
        may_vary = coded.offset is None and not np.isin(block.y, (0, 1)).all()
        if isinstance(family, GlmFamily) and (family.estimates_dispersion or may_vary):
            mean = family.mean(inputs_of(family, family.unreported(maximum.parameters), block))
            squares = block.unit_weights @ ((block.y - mean) ** 2 / np.maximum(family.variance(mean), TINY))
            degrees = max(len(block.y) - len(found.beta), 1)
            dispersion = float(squares) / (degrees if rng is None else rng.chisquare(degrees))
            dispersion = dispersion if family.estimates_dispersion else max(dispersion, 1.0)
        root = maximum.unscaled_root * np.sqrt(dispersion)
        columns = root.dense.shape[1] + (0 if root.sparse is None else root.sparse.shape[1])
        parameters = maximum.parameters
        if rng is not None:
            noise = rng.standard_normal(columns)
            parameters = _moved(family, block, parameters, root.times(noise), dispersion * noise @ noise)
        if not np.isfinite(parameters).all():
            raise FitError(
                "The model could not be fitted to the imputed rows, so no values can be drawn to suit it. Use fewer "
                "terms, or method='matching'."
            )
        return cls(form, coded, family, family.unreported(parameters), max(dispersion, TINY))

    def relative_risks(self) -> Floats:
        eta = self.rows.block().eta(self.inputs)
        return np.exp(eta - np.median(eta))

    @property
    def is_sharp(self) -> bool:
        """Whether an ordinal model's errors are so small that its classes would hide what a response tells."""
        low, high = np.quantile(inputs_of(self.family, self.inputs, self.coded.block())[-1], [0.25, 0.75])
        return bool(high - low > _SHARP)

    def row_inputs(self) -> Inputs:
        """Of each row as it now is."""
        return inputs_of(self.family, self.inputs, self._at(np.arange(self.rows.n), self.rows.data))

    def means(self) -> Floats:
        return self.family.mean(self.row_inputs())

    def without(self, name: str) -> Floats:
        """Each row's linear predictors, with one number made the same in all rows."""
        data = self.rows.data
        level = data.assign({name: np.full(len(data), np.median(np.asarray(data[name])))})
        inputs = inputs_of(self.family, self.inputs, self._at(np.arange(len(data)), level))
        return np.column_stack(list(inputs[self.family.free_shapes :]))

    def _at(self, at: Ints, data: Dataset) -> Block:
        rows, offset = self.coded.take(at, data := self.form.with_curves(data))
        return Coded(
            replace(rows, predictors=rows.predictors.encoding.apply(data, "average")), offset
        ).block()

    def _squares(self, block: Block) -> Floats:
        """Each row's scaled deviance, which for normal errors is its squared standardised residual."""
        with np.errstate(all="ignore"):
            deviance = self.family.deviance(block.y, inputs_of(self.family, self.inputs, block))
            return block.weigh(deviance) / self.dispersion

    def _changed(self, at: Ints, changed: Mapping[str, Column]) -> Dataset:
        return self.form.setting.following(self.rows.data.take(at).assign(changed), at)

    def etas(self, at: Ints, changed: Mapping[str, Column]) -> Floats:
        """The mean's linear predictor, for rows as in `log_likelihood`."""
        block = self._at(at, self._changed(at, changed))
        return inputs_of(self.family, self.inputs, block)[self.family.free_shapes]

    @property
    def of_intercepts(self) -> Floats:
        """The coefficients of the `INTERCEPTS`, with a row for each grouping."""
        width = np.asarray(self.rows.data[INTERCEPTS]).shape[1]
        etas = self.etas(np.zeros(width + 1, np.intp), {INTERCEPTS: np.eye(width + 1, width)})
        return (etas[:-1] - etas[-1]).reshape(len(self.form.layout.random), -1)

    def shifted(self, at: Ints, shifts: Floats) -> OutcomeModel:
        """With the linear predictor of some rows moved."""
        offset = np.zeros(self.rows.n) if self.coded.offset is None else self.coded.offset.copy()
        offset[at] += shifts
        return replace(self, coded=self.coded._replace(offset=offset))

    def log_likelihood(self, at: Ints, changed: Mapping[str, Column]) -> Shifted:
        """Up to a constant for each of the rows `at`, which may repeat, with some columns changed.

        An imputed response counts for nothing: it would only hold the values from which it was drawn.
        """
        data, is_answered = self._changed(at, changed), self.form.setting.is_answered[at]
        block, log_scales = self._at(at, data), features_by(self.form.spreads, data) @ self.spreads
        offset = 0.0 if block.offset is None else block.offset
        return lambda shifts: np.where(
            is_answered, self._log_density(replace(block, offset=offset + shifts), log_scales), 0
        )

    def log_likelihoods(self) -> Floats:
        """Of the rows as they were fitted."""
        return self._log_density(
            self.coded.block(), features_by(self.form.spreads, self.rows.data) @ self.spreads
        )

    def _log_density(self, block: Block, log_scales: Floats) -> Floats:
        if self.form.cuts is not None:
            *cuts, eta = inputs_of(self.family, self.inputs, block)
            # A draw may put the thresholds of a small class out of order.
            ends, classes = np.sort(np.concatenate([[-np.inf, 0], *cuts, [np.inf]])), block.y.astype(np.intp)
            low, high = (np.array([ends[classes], ends[classes + 1]]) - eta) / np.exp(log_scales)
            # The log of a difference of logistic functions, which keeps its digits in both tails.
            gap = np.log(np.maximum(-np.expm1(low - high), TINY))
            return block.weigh(log_expit(high) + log_expit(-low) + gap)
        squares = self._squares(block) * np.exp(-2 * log_scales)
        if self.form.has_tails:
            return _t_log_density(squares, self.tails) - log_scales
        return -(squares + np.log(2 * np.pi)) / 2 - log_scales

    def having(self, data: Dataset) -> OutcomeModel:
        return replace(self, coded=self.coded._replace(batch=replace(self.rows, data=data)))


def _moved(family: Likelihood, block: Block, estimates: Floats, move: Floats, expected: float) -> Floats:
    """By a normal draw, which is halved while it raises the deviance far more than is `expected`.

    Near separation the likelihood is so skewed that such a draw could reverse the signs of the effects.
    """

    def deviance(parameters: Floats) -> float:
        with np.errstate(all="ignore"):
            inputs = inputs_of(family, family.unreported(parameters), block)
            return float(block.weigh(family.deviance(block.y, inputs)).sum())

    if isinstance(family, GlmFamily) and family.may_separate:
        most = deviance(estimates) + _SKEWED * (expected + 1)
        for _ in range(_MOST_HALVINGS):
            if deviance(estimates + move) <= most:
                break
            move = move / 2
    return estimates + move


def _t_precisions(squares: Floats, rng: Generator | None) -> tuple[float, Floats]:
    """The degrees of freedom, and each row's weight: a t error is a normal one with a random precision."""
    fits = _t_log_density(squares, _TAILS[:, None]).sum(axis=1)
    tails = float(_TAILS[fits.argmax() if rng is None else choose(fits, rng)])
    shape = np.full(len(squares), (tails + 1) / 2)
    precisions = (shape if rng is None else rng.gamma(shape)) / (tails + squares)
    return tails, precisions / precisions.mean()


def _t_log_density(squares: Floats, tails: Floats | float) -> Floats:
    return -(tails + 1) / 2 * np.log1p(squares / tails) - np.log(tails) / 2 - betaln(tails / 2, 0.5)
