"""Random effects that the rows cannot estimate, each refused with a formula that they can."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.design import Design
from understanding.design.grouping import is_constant_within
from understanding.errors import DataError, OptionError, counted
from understanding.formula import Formula
from understanding.formula.terms import RandomTerm
from understanding.linalg.conditioning import Basis
from understanding.mixed.terms import Block, RandomDesign
from understanding.tolerances import NOTHING_NEW

_ENOUGH_ROWS = 20_000


def refusal(formula: Formula, term: RandomTerm, reason: str, simpler: RandomTerm | None = None) -> DataError:
    random = (simpler if own == term else own for own in formula.random)
    text = replace(formula, random=tuple(filter(None, random))).text()
    return DataError(f"{term.name} cannot be estimated: {reason}. Try '{text}'.")


def require_identified(design: Design, random: RandomDesign, z: Floats) -> None:
    formula, codes = design.formula, random.codes(design.predictors)
    if design.target.weights_are == "sampling":
        raise OptionError(
            "Random effects cannot take sampling weights, which they would need for the groups as well as the rows. "
            "If the weights count rows, pass weights_are='counts'; to multiply each row's log-likelihood, as lme4 "
            "does, weights_are='precision'. For a survey, use Regression with groups=."
        )
    for block in random.written:
        _require_enough_rows(design, random, block)
        _require_varying(random, block, codes[block.grouping], z)
    for first, second in combinations(random.written, 2):
        shared = [name for name in random.names[second.slots] if name in random.names[first.slots]]
        one, other = (random.groupings[block.grouping] for block in (first, second))
        if (
            shared
            and len(one) == len(other)
            and is_constant_within(codes[first.grouping], codes[second.grouping])
        ):
            reason = f"{first.term.name} already gives the same groups their own {shared[0]}"
            simpler = replace(second.term, intercept=False) if second.term.terms else None
            is_simpler = shared == ["Intercept"] and second.term.terms
            raise refusal(formula, second.term, reason, simpler if is_simpler else None)
    family = design.target.family
    if family.estimates_dispersion or (family.outcome == "event" and not (design.y % 1).any()):
        for terms, grouping, own in zip(random.terms, random.groupings, codes, strict=True):
            if terms[0].intercept and is_constant_within(design.y, own):
                reason = f"{formula.response.name} never varies within {grouping.name}. Keep one row for each"
                raise refusal(formula, terms[0], reason)


def _require_enough_rows(design: Design, random: RandomDesign, block: Block) -> None:
    formula, term, grouping, rows = design.formula, block.term, random.groupings[block.grouping], design.cases
    family, width = design.target.family, block.slots.stop - block.slots.start
    if len(grouping) == 1:
        raise refusal(
            formula, term, f"{grouping.name} has one level, so there is no variation between groups"
        )
    # An effect for each row is the usual model of overdispersion, where the family has no variance of its own.
    has_trials = family.outcome == "event" and design.batch.observed.trials.max() > 1
    rows += bool(has_trials) or family.name == "poisson"
    if len(grouping) >= rows:
        reason = (
            f"{grouping.name} has a level for each row, so its variance cannot be told from the rows' own"
        )
        raise refusal(formula, term, reason)
    if len(grouping) * width >= rows:
        reason = f"it has {len(grouping) * width:,} random effects for {counted(design.cases, 'row')}"
        raise refusal(formula, term, reason, RandomTerm((), True, term.grouping))


def _require_varying(random: RandomDesign, block: Block, codes: Ints, z: Floats) -> None:
    term, encoding, name = block.term, random.encodings[block.term], random.groupings[block.grouping].name
    first = next(other.slots.start for other in random.blocks if other.term == term)
    for slope in term.terms:
        own = encoding.slices[slope.name]
        if is_constant_within(z[:, first + own.start : first + own.stop], codes):
            kept = tuple(other for other in term.terms if other != slope)
            reason = f"{slope.name} never varies within {name}, so no group shows a slope of its own"
            raise refusal(
                random.encoding.formula,
                term,
                reason,
                replace(term, terms=kept, intercept=term.intercept or not kept),
            )


def require_beyond_fixed(design: Design, random: RandomDesign, z: Floats, basis: Basis) -> None:
    """If the fixed columns reproduce one arbitrary set of a term's effects, they reproduce all."""
    codes = random.codes(design.predictors)
    for block in random.written:
        if (count := len(random.groupings[block.grouping])) > basis.rank:
            continue
        arbitrary = np.cos(np.arange(count) ** 2 + 1.0)[codes[block.grouping]]
        matrix, weights = design.predictors.compact(), design.unit_weights
        for slot in range(block.slots.start, block.slots.stop):
            column = arbitrary * z[:, slot]
            sums = basis.to_design.T @ matrix.transposed_times(column * weights)
            if sums @ basis.inverse_root.covariance_times(sums) > (1 - 1e-9) * (column**2 @ weights):
                name = random.groupings[block.grouping].name
                reason = f"the fixed terms already give every level of {name} its own {random.names[slot]}"
                raise refusal(design.formula, block.term, reason)


def whitener(design: Design, random: RandomDesign, z: Floats, weights: Floats) -> Floats:
    """A matrix that makes each block's columns orthogonal, with a weighted mean square of 1.

    It only conditions the search, so some of the rows will do.
    """
    found, some = np.zeros((z.shape[1], z.shape[1])), slice(None, None, len(z) // _ENOUGH_ROWS | 1)
    gram = (z[some].T * weights[some]) @ z[some] / len(z[some])
    for block in random.blocks:
        own = gram[block.slots, block.slots]
        lengths = np.sqrt(np.where(own.diagonal() > 0, own.diagonal(), 1))
        values, vectors = np.linalg.eigh(own / lengths / lengths[:, None])
        if values[0] < 1e-6:  # cross-products would lose half the digits
            triangle = np.linalg.qr(z[:, block.slots] * np.sqrt(weights / len(z))[:, None] / lengths, "r")
            _, sizes, directions = np.linalg.svd(triangle)
            values, vectors = np.pad(sizes, (0, len(own) - len(sizes))) ** 2, directions.T
        if values.min() < NOTHING_NEW**2 and not design.resampled:
            reason = "its columns are aliased, so that one follows from the others"
            raise refusal(design.formula, block.term, reason, RandomTerm((), True, block.term.grouping))
        values[values < NOTHING_NEW**2] = 1
        found[block.slots, block.slots] = vectors / np.sqrt(values) / lengths[:, None]
    return found


def require_residuals(design: Design, deviance: float) -> None:
    """As the residual variance goes to zero, the likelihood has no maximum."""
    family, extent = design.target.family, design.extent
    # The gamma's deviance is relative, and cancels to rounding error far above zero.
    least = (1e-13 * max(-extent.low, extent.high)) ** 2 if family.is_least_squares else 1e-10
    if family.estimates_dispersion and deviance <= least * extent.weight:
        raise exact_fit(design, "The fixed terms")


def exact_fit(design: Design, what: str) -> DataError:
    return DataError(
        f"{what} fit {design.formula.response.name} exactly, which leaves no variance to estimate. Drop the term "
        "that repeats the response."
    )
