"""Score tests of a Cox model: whether hazards are proportional (Grambsch and Therneau, 1994), and lines straight."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.diagnostics.results import Check, NotApplicable
from understanding.distributions.lifetimes import Spells
from understanding.distributions.tails import Test
from understanding.formula.expressions import Name
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.root import as_array
from understanding.survival.curves import Steps
from understanding.survival.partial import PartialLikelihood
from understanding.survival.scores import Scores, by_unit

# The change in the log hazard, as a standard deviation over the rows and times at risk, from which a fault matters.
_MATTERS = 0.1
_NOTHING_NEW = 1e-9
_FEWEST_VALUES = 5

type Units = tuple[Ints, Floats] | None


class Addition(NamedTuple):
    """The score and information of further columns, beyond the model's own; and, if robust, the units' scores."""

    score: Floats
    information: Floats
    scale: Floats
    parts: Floats | None
    events: float

    @classmethod
    def of(cls, information: Floats, score: Floats, rows: Floats | None, own: int, events: float) -> Addition:
        """The first `own` parameters are the model's, whose score is zero."""
        shares = np.linalg.solve(information[:own, :own], information[:own, own:])
        parts = None if rows is None else rows[:, own:] - rows[:, :own] @ shares
        left = information[own:, own:] - information[own:, :own] @ shares
        return cls(score, left, information[own:, own:], parts, events)

    def check(self, directions: Floats) -> Check:
        """Of adding the combinations that are the columns of `directions`."""
        directions = directions / np.sqrt(
            np.maximum(np.vecdot(directions.T @ self.scale, directions.T), 1e-300)
        )
        values, vectors = np.linalg.eigh(directions.T @ self.information @ directions)
        axes = directions @ (vectors[:, values > _NOTHING_NEW] / np.sqrt(values[values > _NOTHING_NEW]))
        score = self.score @ axes
        statistic = plain = float(score @ score)
        if self.parts is not None:
            statistic = float(np.sum(np.linalg.lstsq((self.parts @ axes).T, score)[0] ** 2))
        p_value = Test(statistic, len(score)).p_value if len(score) else np.nan
        return Check(statistic, len(score), p_value, np.sqrt(plain / self.events), "SD of log hazard")


def time_scale(fit: MaximumFit, times: Floats) -> Floats:
    """As R's default: the share of all rows that have failed before each time."""
    spells, counts = Spells.of(fit.design.y[:, :3]), fit.design.counts
    return -np.expm1(
        -Steps.product_limit(spells, np.ones(fit.design.n) if counts is None else counts).at(
            times, before=True
        )
    )


def hazard_checks(fit: MaximumFit, scores: Scores, units: Units) -> dict[str, Check]:
    """With `units`, the tests are robust."""
    if fit.problems or not fit.rank:
        raise NotApplicable(
            "the fit has no finite maximum" if fit.problems else "the model has no coefficient"
        )
    return _proportional(fit, scores, units) | _straight(fit, scores, units)


def _proportional(fit: MaximumFit, scores: Scores, units: Units) -> dict[str, Check]:
    sets, kept = scores.hazards.sets, ~fit.null.aliased
    clock = time_scale(fit, sets.times)
    clock = clock - np.average(clock, weights=sets.deaths)
    own, cross, drift = (scores.information(clock**k)[1:, 1:] for k in range(3))
    score = (sets.weights[scores.failed] * clock[sets.last[scores.failed]]) @ scores.schoenfeld[:, 1:]
    rows = units and by_unit(
        np.hstack([scores.residuals(by)[:, 1:] for by in (None, clock)]), sets.weights, *units
    )
    added = Addition.of(np.block([[own, cross], [cross, drift]]), score, rows, len(own), sets.deaths.sum())
    # The design's columns, in terms of the solver's.
    columns, place = np.linalg.inv(as_array(fit.maximum.to_design)[kept])[1:], np.cumsum(kept) - 1
    each = {
        term: added.check(columns[:, place[span][kept[span]]])
        for term, span in fit.design.encoding.slices.items()
        if term != "Intercept" and kept[span].any()
    }
    each = {term: check for term, check in each.items() if check.df}
    if not each:
        return {}
    whole, worst = (
        added.check(np.eye(len(own))),
        min(each, key=lambda term: (each[term].p_value, -each[term].size)),
    )
    # One drifting term among many can hide in the global test.
    found = whole._replace(p_value=min(whole.p_value, each[worst].p_value * len(each))).graded(
        _MATTERS,
        f"the hazards are not proportional: the effect of {worst} changes most clearly with time",
        "Its hazard ratio is then an average over the follow-up. See plot(); try strata(), or split the time.",
    )
    return {
        "proportional_hazards": found._replace(p_value=whole.p_value),
        **{f"proportional_hazards[{term}]": check for term, check in each.items()},
    }


def _straight(fit: MaximumFit, scores: Scores, units: Units) -> dict[str, Check]:
    """The squares of the numbers that enter only as straight lines."""
    formula, values, likelihood = fit.design.formula, fit.design.predictors.values, scores.likelihood
    uses = [name for variable in formula.variables for name in variable.columns]
    lines = {
        variable.name: np.asarray(values[variable.name])
        for variable in formula.variables
        if isinstance(variable.node, Name) and variable.name not in fit.design.encoding.factors
        if uses.count(variable.node.column) == 1
        and len(np.unique(np.asarray(values[variable.name]))) >= _FEWEST_VALUES
    }
    if not lines or len(scores.failed) < _FEWEST_VALUES * (fit.rank + len(lines)):
        return {}
    columns = np.vstack(
        [as_array(likelihood.rows).T, *(((x - x.mean()) / x.std()) ** 2 for x in lines.values())]
    )
    blocks = LocalBlocks.dense(columns, fit.design.y, fit.design.weights, fit.design.offset)
    wider: PartialLikelihood = replace(likelihood, blocks=blocks)
    beta, own, sets = np.pad(fit.solution.beta, (0, len(lines))), len(fit.solution.beta), likelihood.sets
    point = wider.expand(beta)
    rows = units and by_unit(Scores.of(wider, beta).residuals(), sets.weights, *units)
    added = Addition.of(point.information.corner, point.gradient[own:], rows, own, sets.deaths.sum())
    worst = list(lines)[np.argmax([added.check(unit[:, None]).statistic for unit in np.eye(len(lines))])]
    check = added.check(np.eye(len(lines)))
    fault = f"the log hazard is not a straight line in {worst}"
    return {"curvature": check.graded(_MATTERS, fault, f"Try ns({worst}, df=3).")} if check.df else {}
