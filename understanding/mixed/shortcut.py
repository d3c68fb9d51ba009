"""Held-out predictions for all folds. Each keeps the full fit's coding and sparsity pattern, and starts from it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.mixed.learnt import Learnt, Placed
from understanding.mixed.training import Training
from understanding.tolerances import LEAST_FOLD_SHARE

# A fold whose errors are so many times the full fit's may be separated, which only a fit of its own can tell.
_RUNAWAY = 30
_FEWEST_GROUPS = 3
# With slopes over fewer groups, a generalised model's likelihood may have several peaks, and the start decides.
_FEWEST_FOR_SLOPES = 30


def suits_warm_starts(training: Training) -> bool:
    """Whether a fold's own fit, which learns the transforms from its rows, would give the same model."""
    encoding, random = training.design.encoding, training.random
    sloped = (len(random.groupings[block.grouping]) for block in random.blocks if block.term.terms)
    if not training.rows.family.is_least_squares and any(count < _FEWEST_FOR_SLOPES for count in sloped):
        return False
    for term, own in random.encodings.items():
        learns = any(encoding.evaluate.learners(v.node) for slope in term.terms for v in slope.variables)
        if learns and not (term.correlated and own.spans_the_same_space()):
            return False
    return encoding.spans_the_same_space()


def placed_folds(training: Training, folds: Ints) -> Iterator[tuple[int, Ints, Placed]]:
    """The repeat and the held-out rows of each fold that needs no refit, with those rows under its fit."""
    rows, full = training.rows, training.optimum(training.rows)
    if not full.converged or training.separation:
        return
    weights, spread = rows.observed.weights, np.linalg.norm(full.point.fixed_root)
    columns = [rows.fixed(), *(rows.z[:, block.slots] for block in training.random.blocks)]
    grams = [(own.T * weights) @ own for own in columns]
    for repeat, labels in enumerate(folds):
        for label in np.unique(labels[labels >= 0]):
            is_held = labels == label
            held = np.flatnonzero(is_held)
            if not all(
                _keeps_rank(gram, own[held], weights[held]) for gram, own in zip(grams, columns, strict=True)
            ):
                continue
            kept = rows.observing(weights=weights * ~is_held)
            found = training.optimum(kept, full.start)
            if not found.converged or np.linalg.norm(found.point.fixed_root) > _RUNAWAY * spread:
                continue
            learnt = Learnt.of(training, kept, found)
            if min(seen[:, 0].sum() for seen in training.random.by_grouping(learnt.seen)) >= _FEWEST_GROUPS:
                yield repeat, held, Placed(learnt, training.design.predictors.take(held))


def _keeps_rank(gram: Floats, held: Floats, weights: Floats) -> bool:
    left = gram - (held.T * weights) @ held
    return not gram.size or bool(np.linalg.eigvalsh(left)[0] > LEAST_FOLD_SHARE * gram.diagonal().min())
