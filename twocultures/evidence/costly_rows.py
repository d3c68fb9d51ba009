"""The few held-out rows on which one model loses to another."""

from typing import NamedTuple

import numpy as np

from prediction.risk.result import Risk
from prediction.scoring.held_out import HeldOut
from prediction.scoring.metrics import METRICS, MeanLoss
from understanding.arrays import Floats, Ints

_MOST_ROWS, _MOST_SHARE = 6, 0.1
_OF_THE_GAP = 0.8


class CostlyRows(NamedTuple):
    """`rows` cause most of a gap. `without` holds both models' scores by `metric` on the other rows."""

    rows: Ints
    metric: MeanLoss
    without: tuple[float, float]


def row_metric(risk: Risk) -> MeanLoss | None:
    """The risk's metric, or for numbers the RMSE in its place, if single rows can stand out under it."""
    if not isinstance(risk.losses, HeldOut):
        return None
    is_by_row = isinstance(risk.scorer, MeanLoss) or risk.losses.target.outcome != "number"
    metric = risk.scorer if is_by_row else METRICS["rmse"]
    # Under the error rate, every row on which two models differ stands out from the others.
    return metric if isinstance(metric, MeanLoss) and metric.name != "error" else None


def row_losses(table: HeldOut, metric: MeanLoss) -> Floats:
    """Each row's weighted loss, summed over repeats."""
    table, total = table.for_metric(metric)[0], np.zeros(len(table.observed))
    for rows in table.repeats():
        total[rows.rows] += metric.loss(rows)
    return total if table.weights is None else total * table.weights


def costly_rows(risk: Risk, best: Risk) -> CostlyRows | None:
    """The fewest rows that cause four fifths of the gap, if they are few."""
    if (metric := row_metric(risk)) is None:
        return None
    table, own, other = (
        risk.table.for_metric(metric)[0],
        row_losses(risk.table, metric),
        row_losses(best.table, metric),
    )
    tested = (table.folds >= 0).sum(axis=0)
    weights = tested if table.weights is None else tested * table.weights
    top = np.argsort(other - own, kind="stable")[
        : min(_MOST_ROWS, int(_MOST_SHARE * np.count_nonzero(tested)))
    ]

    def scores(left_out: Ints) -> tuple[float, float]:
        first, second, total = (float(np.delete(each, left_out).sum()) for each in (own, other, weights))
        return (first / total) ** metric.power, (second / total) ** metric.power

    gap = np.subtract(*scores(top[:0]))
    for count in range(1, len(top) + 1) if gap > 0 else ():
        if np.subtract(*(without := scores(top[:count]))) <= (1 - _OF_THE_GAP) * gap:
            return CostlyRows(top[:count], metric, without)
    return None
