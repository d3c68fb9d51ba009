"""The distances that a scaling starts from: given as a matrix, or measured between rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats, magnitude, require_memory, require_squarable
from understanding.data.dataset import Dataset
from understanding.errors import DataError, OptionError, require_choice
from understanding.exploration.inputs import (
    Measurements,
    as_frame,
    read_measurements,
    read_numbers,
    refuse_cells,
)

MOST_OBJECTS = 5000
_METRICS = (
    *("euclidean", "manhattan", "cityblock", "chebyshev", "canberra"),
    *("braycurtis", "cosine", "correlation", "hamming", "jaccard"),
)


def read_objects(
    given: Any, metric: str | None, groups: Hashable | None
) -> tuple[Measurements, Floats, str | None]:
    """The table, its distances, and the metric that gave them (None if the table is the distances)."""
    if metric is None and isinstance(given, np.ndarray) and given.ndim == 1:
        given = _unfolded(given)
    frame = as_frame(given)
    if len(frame) > MOST_OBJECTS:
        raise DataError(
            f"Scaling takes at most {MOST_OBJECTS:,} objects, not {len(frame):,}. Take a sample; for "
            "Euclidean distances, pca(data, scale=False) gives the same map at any size."
        )
    require_memory(8 * len(frame) ** 2, "The matrix of distances", "Take a sample of the objects.", 7)
    if metric is None and groups is None and frame.shape[0] == frame.shape[1]:
        matrix = _checked(frame)
        require_squarable(magnitude(matrix), "The table", power=8)
        return Measurements(matrix, frame.index, frame.index), matrix, None
    table = read_measurements(frame, groups, "Scaling")
    if (
        metric is None
        and not table.values.diagonal().any()
        and np.count_nonzero(table.values) > table.values.size / 2
    ):
        if groups is not None:
            raise OptionError(
                "groups= needs a table of data, and this looks like distances. If not, name a metric."
            )
        raise DataError(
            "This looks like distances (its diagonal is 0), but it is {} by {}, not square. If it is data, "
            "name a metric.".format(*frame.shape)
        )
    metric = "euclidean" if metric is None else metric
    require_choice("metric", metric, _METRICS)
    require_squarable(magnitude(table.values), "The table", power=8)
    return table, between_rows(table.values, metric, table.rows), metric


def between_rows(values: Floats, metric: str, rows: pd.Index, *, resampled: bool = False) -> Floats:
    from scipy.spatial.distance import pdist, squareform

    matrix = squareform(pdist(values, "cityblock" if metric == "manhattan" else metric))
    if not np.isfinite(matrix).all():
        worst = rows[(~np.isfinite(matrix)).sum(axis=1).argmax()]
        where = " on some resamples of the columns" if resampled else ""
        raise DataError(
            f"The {metric} distance is undefined for row '{worst}'{where}, as it is for a row that is "
            "constant or all 0. Drop such rows, or choose another metric."
        )
    return matrix


def _unfolded(condensed: Floats) -> Floats:
    from scipy.spatial.distance import squareform

    try:
        return squareform(condensed)
    except ValueError:
        raise DataError(
            f"{len(condensed):,} distances do not fill a triangle. Give a square matrix."
        ) from None


def _checked(frame: pd.DataFrame) -> Floats:
    if len(frame) < 2:
        raise DataError("Scaling needs the distances between at least 2 objects.")
    data = Dataset.of(frame)
    rows = list(map(str, frame.index))
    # Columns labelled like the rows are matched by label, whatever their order.
    names = rows if sorted(rows) == sorted(data.names) else data.names
    matrix = read_numbers(data, names, "A matrix of distances", "Move the labels to the index.")
    frame = pd.DataFrame(matrix, frame.index, names)
    as_data = "If this is a table of data, name a metric, such as metric='euclidean'."
    refuse_cells(frame, frame.isna(), "A distance is missing", "Fill it in, or drop the object.")
    tolerance = 1e-6 * np.abs(matrix).max()
    asymmetry = np.abs(matrix - matrix.T)
    if asymmetry.max() > tolerance:
        i, j = np.unravel_index(asymmetry.argmax(), matrix.shape)
        raise DataError(
            f"The distances are not symmetric: '{rows[i]}' to '{rows[j]}' is {matrix[i, j]:.8g}, but the way "
            f"back is {matrix[j, i]:.8g}. Correct it, or average the matrix with its transpose. {as_data}"
        )
    refuse_cells(frame, matrix < -tolerance, "A distance is negative", "Distances must be 0 or more.")
    fault = "An object's distance to itself is not 0"
    refuse_cells(
        frame, np.diag(matrix.diagonal() > tolerance), fault, "Turn similarities into distances first."
    )
    return (matrix + matrix.T) / 2
