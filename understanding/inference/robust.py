"""A fit's sandwich, for whichever family it has and wherever its rows are."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import runs
from understanding.data.columns import as_factor
from understanding.design import Batch, Design
from understanding.design.partitioned import PartitionedSource
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.inference import partitioned, sandwich
from understanding.inference.estimator import Estimator
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.root import Root
from understanding.solvers.objective import in_parameters, inputs_of
from understanding.tolerances import NO_INFORMATION


def group_numbers(batch: Batch, groups: str) -> Ints:
    """Each row's group, numbered from 0."""
    return as_factor(batch.data[groups]).trimmed().codes


def count_groups(design: Design, groups: str) -> int:
    if isinstance(design.source, PartitionedSource):
        return partitioned.count_groups(design.source, groups)
    return int(group_numbers(design.batch, groups).max()) + 1


def meat_of(fit: MaximumFit, estimator: Estimator, kind: str, groups: str | None) -> sandwich.Meat:
    """Before any correction for the numbers of rows and groups."""
    design, family, root = fit.design, fit.family, fit.unscaled_root
    if not isinstance(family, GlmFamily):
        units = np.arange(design.n) if groups is None else group_numbers(design.batch, groups)
        copies = design.batch.counts if groups is None else None
        return sandwich.by_group(
            _of_several_predictors(fit, copies), Root(root.toarray()), kind, units, copies
        )

    def working(rows: Batch) -> tuple[Floats, Floats]:
        eta = fit.inputs_on(rows)[-1]
        scores, information = estimator.working(family, rows, eta)
        if fit.solution.boundary:  # there the root is that of the observed information
            information = np.maximum(rows.unit_weights * family.curvature_at(rows.y, eta), 0)
        return scores, information

    if groups is None:
        return sandwich.by_row(design, working, root, kind)
    if isinstance(design.source, PartitionedSource):
        return partitioned.by_group(design.source, working, root, kind, groups)
    if kind == "hc2":  # a square root cannot be taken by blocks
        root = Root(root.toarray())
    whiten = _of_one_predictor(design.batch, working, root)
    return sandwich.by_group(whiten, root, kind, group_numbers(design.batch, groups))


def _of_one_predictor(
    batch: Batch, working: sandwich.Working, root: Root
) -> Callable[[Ints], sandwich.Whitened]:
    (scores, information), matrix = working(batch), batch.predictors.compact()

    def whiten(rows: Ints) -> sandwich.Whitened:
        whitened, size = root.of(matrix.take(rows).linear()), np.sqrt(information[rows])
        found = sandwich.Whitened(
            whitened.dense * scores[rows, None], (whitened.dense * size[:, None])[:, None]
        )
        if whitened.sparse is None:
            return found
        entries = whitened.sparse.tocoo()
        entries.eliminate_zeros()
        levels, values = np.full(len(rows), -1), np.zeros(len(rows))
        levels[entries.row], values[entries.row] = entries.col, entries.data
        return found._replace(levels=(levels, values * scores[rows], values * size))

    return whiten


def _of_several_predictors(fit: MaximumFit, counts: Floats | None) -> Callable[[Ints], sandwich.Whitened]:
    batch, family, widths = fit.design.batch, fit.family, fit.design.encoding.part_widths
    block, beta = batch.block(), family.unreported(fit.parameters)
    root = family.unreported(fit.unscaled_root.toarray())
    copies = np.ones(batch.n) if counts is None else counts

    def whiten(rows: Ints) -> sandwich.Whitened:
        own = block.take(rows)
        y, weights, columns, inputs = (
            own.y,
            own.unit_weights,
            own.matrix.columns(),
            inputs_of(family, beta, own),
        )
        scores = np.array(family.score(y, inputs))[None] * weights / np.sqrt(copies[rows])
        vectors = family.information_roots(y, inputs) * np.sqrt(weights / copies[rows])
        scores, vectors = (
            in_parameters(family, columns, each, widths).transpose(2, 0, 1) @ root
            for each in (scores, vectors)
        )
        return sandwich.Whitened(scores[:, 0], vectors)

    if not isinstance(family, Joint):
        return whiten
    # Its vectors are those of a working information. They are scaled to add up to the fit's own.
    total = np.zeros((root.shape[1],) * 2)
    for rows in runs(batch.n):
        vectors = whiten(np.arange(rows.start, rows.stop)).vectors * np.sqrt(copies[rows, None, None])
        total += np.tensordot(vectors, vectors, ((0, 1), (0, 1)))
    values, axes = np.linalg.eigh(total)
    scale = axes / np.sqrt(np.maximum(values, NO_INFORMATION * values.max())) @ axes.T
    return lambda rows: (found := whiten(rows))._replace(vectors=found.vectors @ scale)
