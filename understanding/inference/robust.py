"""A fit's sandwich, for whichever family it has and wherever its rows are."""

from __future__ import annotations

import numpy as np

from understanding.arrays import Floats, Ints, require_memory
from understanding.data.columns import as_factor
from understanding.design import Batch, Design
from understanding.design.partitioned import PartitionedSource
from understanding.distributions.glm import GlmFamily
from understanding.inference import partitioned, sandwich
from understanding.inference.estimator import Estimator
from understanding.inference.maximum_fit import MaximumFit
from understanding.linalg.root import Root


def group_numbers(batch: Batch, groups: str) -> Ints:
    """Each row's group, numbered from 0."""
    return as_factor(batch.data[groups]).trimmed().codes


def count_groups(design: Design, groups: str) -> int:
    if isinstance(design.source, PartitionedSource):
        return partitioned.count_groups(design.source, groups)
    return int(group_numbers(design.batch, groups).max()) + 1


def meat_of(fit: MaximumFit, estimator: Estimator, kind: str, groups: str | None) -> sandwich.Meat:
    design, family, root = fit.design, fit.family, fit.unscaled_root
    if not isinstance(family, GlmFamily):
        return _of_several_predictors(fit, kind, groups)

    def working(rows: Batch) -> tuple[Floats, Floats]:
        eta = fit.inputs_on(rows)[-1]
        scores, information = estimator.working(family, rows, eta)
        # On the boundary the root is that of the observed information.
        return scores, np.maximum(
            rows.unit_weights * family.curvature_at(rows.y, eta), 0
        ) if fit.solution.boundary else information

    if groups is None:
        return sandwich.by_row(design, working, root, kind, fit.rank)
    if isinstance(design.source, PartitionedSource):
        return partitioned.by_group(design.source, working, root, kind, groups, fit.rank)
    return sandwich.by_group(design.batch, working, root, kind, group_numbers(design.batch, groups), fit.rank)


def _of_several_predictors(fit: MaximumFit, kind: str, groups: str | None) -> sandwich.Meat:
    """No row has one leverage, so a lone direction is one of the design, in every linear predictor."""
    batch, family, root = fit.design.batch, fit.family, fit.solution.root.toarray()
    require_memory(8.0 * fit.n * len(root), "The rows' scores", "Use fewer terms, or no robust errors.", 3)
    units = np.arange(fit.n) if groups is None else group_numbers(batch, groups)
    order, shapes = np.argsort(units, kind="stable"), family.free_shapes
    columns, each = batch.predictors.matrix() @ fit.maximum.to_design, family.score(batch.y, fit.inputs)
    scores = np.column_stack([*each[:shapes], *(score[:, None] * columns for score in each[shapes:])])
    axes, triangle = np.linalg.qr(columns)
    sums, lone = sandwich.group_sums(
        kind, (scores * batch.unit_weights[:, None])[order] @ root, axes[order], units[order]
    )
    directions = np.pad(
        np.kron(np.eye(family.predictors), np.linalg.solve(triangle, lone.T)), [(shapes, 0), (0, 0)]
    )
    vectors, sizes, _ = np.linalg.svd(
        root.T @ fit.solution.information.toarray() @ directions, full_matrices=False
    )
    factor = sandwich.correction(kind, fit.n, fit.rank, None if groups is None else len(sums))
    return sandwich.Meat(
        Root(sums) * np.sqrt(factor), Root(vectors[:, sizes > 1e-4 * sizes.max(initial=0)].T)
    )
