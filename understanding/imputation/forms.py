"""Which model of the response guides compatible draws.

Under a likelihood that the data reject, a draw explains the response's outliers by extreme imputed values. So the
user's model is widened wherever the complete rows demand it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from understanding.arrays import Bools, Floats, Ints
from understanding.data.columns import Factor
from understanding.data.dataset import Dataset
from understanding.design.lifetimes import has_starts
from understanding.design.response import Response
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.imputation.columns import MOST_LEVELS
from understanding.imputation.methods import CLOSE
from understanding.imputation.new_rows import Margin, features_by
from understanding.imputation.outcome import OVERDISPERSED, Coded, Form, OutcomeModel
from understanding.imputation.roles import imputable, is_factor
from understanding.imputation.scales import is_skewed
from understanding.tolerances import TINY

# The log-likelihood that a wider model must gain: at the least, and for each further parameter.
_LEAST_GAIN, _GAIN = 3.0, 1.0
_ROWS_FOR_A_PARAMETER, _MOST_ROWS = 5, 20_000
_FEWEST_VALUES = 5
# The classes of a ranked response are equally wide in its normal score, and so are small in the tails.
_MOST_CLASSES, _FEWEST_IN_A_CLASS = 16, 5
_LEAST_CHANCE = 1e-12
_ZOOMS = tuple(4**k for k in range(1, 8))


def chosen_form(plain: Form, data: Dataset, response: Response) -> Form:
    """`data` are completed by matching. Their imputed rows take part only if the others are too few."""
    setting, rows = plain.setting, plain.rows(data, response)
    width = parameters_of(rows, plain)
    computed = [own.name for own in setting.relations] + [own.name for own in setting.bands]
    curves = tuple(
        Margin.of(name, [data[name]], False)
        for name in imputable(setting.formula)
        if name not in computed
        and not is_factor(setting.formula, data, name)
        and len(np.unique(np.asarray(data[name]))) >= _FEWEST_VALUES
    )
    at = trusted(rows, plain, width + 2 * len(curves))
    is_trusted = setting.is_whole.sum() >= _ROWS_FOR_A_PARAMETER * (width + 2 * len(curves))
    if len(at) < _ROWS_FOR_A_PARAMETER * (width + 2 * len(curves)):
        curves = ()
    if len(at) < _ROWS_FOR_A_PARAMETER * width:
        return plain
    # Thinning would leave a small group with one row, which its level fits exactly.
    at = at if plain.layout.levelled else at[:: len(at) // _MOST_ROWS + 1]

    def fitted(form: Form) -> OutcomeModel:
        return OutcomeModel.fitted(form, form.rows(data, response).take(at))

    def widened(model: OutcomeModel, parameters: int, **more: Any) -> OutcomeModel:
        wider = fitted(replace(model.form, **more))
        return wider if _gains(_total(wider) - _total(model), parameters) else model

    best = first = fitted(replace(plain, curves=curves))
    if best.family.is_least_squares:
        best = widened(widened(best, len(curves), spreads=curves), 1, has_tails=True)
    if isinstance(best.family, Joint) and best.family.name == "poisson":
        best = widened(best, 1, is_overdispersed=True)
    is_measured = response.target.outcome == "number"
    is_number = is_measured and isinstance(best.family, GlmFamily)
    left = _unexplained(first) if is_measured or setting.has_large_counts else 1.0
    # Where the terms explain the response's extremes, a class would hide their size, and let any value suit them.
    may_rank = is_number and left >= CLOSE and not plain.layout.factors
    cuts = _cuts(response.y[at]) if may_rank else np.empty(0)
    if len(cuts) and not (ranked := fitted(replace(plain, cuts=cuts, curves=curves))).is_sharp:
        ranked = widened(ranked, len(curves), spreads=curves)
        parameters = len(cuts) - 2 + len(ranked.spreads) - len(best.spreads)
        best = ranked if _gains(_total(ranked) - _total_of_classes(best, cuts), parameters) else best
    # Where no classes serve, amounts that grow in proportion to one another may have a model of their logarithms.
    may_log = best.family.is_least_squares and not setting.formula.offsets
    logs = tuple(own.name for own in curves if may_log and is_skewed(data[own.name]))
    if logs and is_skewed(response.y):
        logged = fitted(replace(plain, curves=curves, logs=logs))
        logged = widened(widened(logged, len(curves), spreads=curves), 1, has_tails=True)
        best = logged if _gains(_total(logged) - logged.rows.y.sum() - _total(best), len(logs)) else best
    # An overdispersed count far from its mean would otherwise drag its value far beyond those seen.
    if best.family.discrete and best.dispersion > OVERDISPERSED:
        wider = [widened(best, 1, has_tails=True)]
        if best.family.name == "poisson" and not response.target.weights_are:
            wider.append(widened(best, 1, is_overdispersed=True))
        best = max(wider, key=_total)
    straight = replace(fitted(replace(best.form, curves=())), dispersion=best.dispersion)
    form = best.form if _gains(_total(best) - _total(straight), 2 * len(curves)) else straight.form
    if left < CLOSE and is_trusted:
        form = replace(form, zooms=tuple(zoom for zoom in _ZOOMS if zoom**2 * left < 16 * CLOSE))
    return form if form.cuts is None else replace(form, cuts=_cuts(response.y[setting.answered]))


def censoring_form(plain: Form, data: Dataset, response: Response) -> Form | None:
    """If censoring depends on the predictors. That leaves the user's model valid, but tells of a missing value."""
    formula = plain.setting.formula
    if not formula.is_survival or has_starts(formula):
        return None
    form = replace(plain, of_censoring=True)
    rows = form.rows(data, response)
    width = parameters_of(rows, form)
    if rows.batch.y.sum() < _ROWS_FOR_A_PARAMETER * width:
        return None
    model = OutcomeModel.fitted(form, rows)
    # The bar is higher than usual, since a second model doubles the work.
    return (
        form if _gains(_total(model) - _total(replace(model, inputs=0 * model.inputs)), 2 * width) else None
    )


def parameters_of(rows: Coded, form: Form) -> int:
    """Without the levels of groups for which one row is enough."""
    layout = form.layout
    levels = sum(int(codes.max()) for codes in layout.levelled)
    levels += layout.indicators.shape[1] if form.setting.has_large_counts else 0
    return max(rows.batch.predictors.encoding.width - levels, 1)


def trusted(rows: Coded, form: Form, parameters: int) -> Ints:
    """The complete rows; or all that have a response, if the parameters need more."""
    is_whole = form.setting.is_whole
    is_enough = is_whole.sum() >= _ROWS_FOR_A_PARAMETER * parameters
    return with_every_level(rows, form, is_whole if is_enough else form.setting.is_answered)


def with_every_level(rows: Coded, form: Form, is_wanted: Bools) -> Ints:
    """These rows, with those of any level or class that they lack."""
    setting, batch, kept = form.setting, rows.batch, is_wanted.copy()
    if kept.all():
        return np.arange(batch.n)
    levels = [
        own.codes
        for name in setting.names
        if isinstance(own := batch.data[name], Factor) and len(own.levels) <= MOST_LEVELS
    ]
    classes = [batch.y] if batch.response.target.family.outcome == "classes" else []
    for codes in (*levels, *classes):
        kept |= ~np.isin(codes, codes[is_wanted])
    # A group without complete rows, or without events in them, adds the row with the largest response. Its level fits
    # that one row, whose imputed values then sway nothing else.
    order, is_counted = np.argsort(-batch.y, kind="stable"), batch.response.target.family.discrete
    for codes in (*form.layout.levelled, *form.layout.indicated):
        largest = order[np.unique(codes[order], return_index=True)[1]]
        kept[largest[np.bincount(codes, kept & (batch.y > 0) if is_counted else kept) == 0]] = True
    return np.flatnonzero(kept)


def _gains(gain: float, parameters: int) -> bool:
    return gain > _LEAST_GAIN + _GAIN * max(parameters, 0)


def _unexplained(model: OutcomeModel) -> float:
    """The share of the response's variance, without any zeros that have a model of their own."""
    family, y, used, means = model.family, model.rows.y, model.rows.unit_weights > 0, model.means()
    if isinstance(family, Joint) and family.zeros:
        used, means = used & (y != 0), family.link.inverse(model.etas(np.arange(len(y)), {}))
    return float(np.mean((y - means)[used] ** 2) / max(y[used].var(), TINY))


def _total(model: OutcomeModel) -> float:
    return float(model.log_likelihoods().sum() - model.rows.n * np.log(model.dispersion) / 2)


def _cuts(y: Floats) -> Floats:
    """Halfway between neighbouring values, so that no class is empty."""
    distinct, counts = np.unique(y, return_counts=True)
    if len(distinct) < 3 or len(y) < 4 * _FEWEST_IN_A_CLASS:
        return np.empty(0)
    reach = -ndtri(max(_FEWEST_IN_A_CLASS / len(y), 0.002))
    shares = ndtr(np.linspace(-reach, reach, min(_MOST_CLASSES, len(y) // (2 * _FEWEST_IN_A_CLASS)) - 1))
    below = np.unique(np.minimum(np.cumsum(counts).searchsorted(shares * len(y)), len(distinct) - 2))
    return (distinct[below] + distinct[below + 1]) / 2 if len(below) > 1 else np.empty(0)


def _total_of_classes(model: OutcomeModel, cuts: Floats) -> float:
    """The log-likelihood of the classes in which the responses lie."""
    rows, means = model.rows, model.means()
    classes, dispersions = (
        cuts.searchsorted(rows.y),
        model.family.dispersions(rows.observed, model.dispersion),
    )
    dispersions = dispersions * np.exp(2 * features_by(model.form.spreads, rows.data) @ model.spreads)
    ends = cuts[np.clip([classes - 1, classes], 0, len(cuts) - 1)]
    if model.form.has_tails:
        low, high = stdtr(model.tails, (ends - means) / np.sqrt(dispersions))
    else:
        low, high = (model.family.cdf(end, means, dispersions) for end in ends)
    chances = np.where(classes < len(cuts), high, 1) - np.where(classes > 0, low, 0)
    return rows.total(np.log(np.maximum(chances, 0) + _LEAST_CHANCE))
