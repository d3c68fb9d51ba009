"""A missing response that is a number: the model's mean for its own row, with an error like that of a donor.

Where the errors are small beside the range of the means, as with large counts, no donor's own value is near enough.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from understanding.arrays import Floats
from understanding.data.columns import Column
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.distributions.predictive import Predictive
from understanding.formula.expressions import Name
from understanding.imputation import draws
from understanding.imputation.columns import Number, Outcome, features_of
from understanding.imputation.outcome import OVERDISPERSED, OutcomeModel
from understanding.tolerances import TINY

# A linear model that leaves more than this share of the variance is matched well enough, and that relies on it less.
_CLOSE = 0.2
# In standard deviations of the errors. A nearer donor lends its own value, which keeps any pile of equal values.
_NEAR = 0.1
_PILED = 0.05


def drawn_responses(model: OutcomeModel, column: Outcome, donors: Floats, rng: Generator) -> Column:
    """The completed column. The chain's `donors` stay wherever a draw is no value that the response can take."""
    setting, matched = model.form.setting, column.filled(donors)
    y, target = setting.response.y, setting.response.target
    if target.transform is None and not isinstance(target.formula.response.node, Name):
        return matched
    if model.family.is_least_squares and (y - model.means()[column.seen]).var() > _CLOSE * y.var():
        return matched
    if isinstance(model.family, Joint) and (model.family.discrete or model.family.has_zero_mass):
        rows = Predictive.at(*model.family.given(model.row_inputs())).take(column.gaps)
        drawn = rows.quantile(rng.random(len(column.gaps)))
    else:
        drawn = _with_lent_errors(model, column, rng)
    seen, kept = setting.response.observed, np.asarray(matched, dtype=float)
    low, high = (np.mean(seen == end) > _PILED for end in (seen.min(), seen.max()))
    bounds = (
        seen.min() if low else 0 if seen.min() >= 0 else -np.inf,
        seen.max() if high else 0 if seen.max() <= 0 else np.inf,
    )
    with np.errstate(all="ignore"):
        values = drawn if target.transform is None else target.transform.invert(drawn)
        values = Number(column.name, column.column, bounds=bounds).nearest(values)
        coded = values if target.transform is None else target.transform.apply(values)
        is_possible = np.isfinite(drawn + coded) & ~target.family.outside(coded)
    kept[column.gaps[is_possible]] = values[is_possible]
    return kept


def _with_lent_errors(model: OutcomeModel, column: Outcome, rng: Generator) -> Floats:
    y, means = model.form.setting.response.y, model.means()
    features = np.hstack([np.ones((len(means), 1)), features_of(means)])[None]
    donors = draws.matched(features, column.seen, column.gaps, features[0, column.seen, -1], rng)[0][0]
    pairs = np.array([column.gaps, column.seen[donors]])
    (own, lent), spreads = means[pairs], _spreads(model, means)[pairs]
    is_proportional = model.family.discrete and model.dispersion > OVERDISPERSED
    scales = own / np.maximum(lent, TINY) if is_proportional else spreads[0] / spreads[1]
    is_far = np.maximum(np.abs(own - lent), np.abs(spreads[0] - spreads[1])) > _NEAR * spreads[0]
    return np.where(is_far, own + (y[donors] - lent) * scales, y[donors])


def _spreads(model: OutcomeModel, means: Floats) -> Floats:
    if isinstance(family := model.family, Joint):
        family, _, dispersions = family.given(model.row_inputs())
        return family.spread(means, dispersions)
    family = family.holding(model.inputs) if family.free_shapes else family
    assert isinstance(family, GlmFamily)
    return np.sqrt(model.dispersion * np.maximum(family.variance(means), TINY))
