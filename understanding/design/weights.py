"""What a column of weights means: each row's precision, a count of such rows, or a survey's sampling weight."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from understanding.arrays import Floats, Ints, magnitude, require_squarable
from understanding.data.columns import Factor, as_numbers
from understanding.data.dataset import Dataset
from understanding.data.rows import Rows
from understanding.design.response import Response
from understanding.errors import DataError, OptionError

KINDS = ("precision", "counts", "sampling")
# A table of up to so many cases is resampled case by case, and a larger one in pieces of its cells.
MOST_CASES = 50_000
_PIECES, _MOST_PIECES = 100, 2_000_000
# If chance would have given so many pairs of equal rows, a table without any has been tallied.
_PAIRS_EXPECTED = 5
# By chance, a count is a multiple of one over its weight in at most about half of the rows.
_RATES_TO_TELL = 8


def read_weights(data: Dataset, name: str | None) -> Floats | None:
    if name is None:
        return None
    weights = as_numbers(data[name], f"The weights column {name!r}")
    if (faulty := (weights < 0) | np.isinf(weights)).any():
        raise DataError(
            f"Weights must be finite and not negative, but {name!r} is {weights[faulty][0]:g} at {data.locate(faulty)}."
        )
    require_squarable(magnitude(weights[~np.isnan(weights)]), f"The weights column {name!r}")
    return weights


def kind_of_weights(name: str | None, asked: str | None, data: Dataset, response: Response) -> str | None:
    """One of `KINDS`, or "trials" for a proportion's, or "exposure" for a rate's."""
    if (weights := read_weights(data, name)) is None:
        if asked is not None:
            raise OptionError(f"weights_are={asked!r} describes a column of weights. Name it with weights=.")
        return None
    assert name is not None
    target = response.target
    if target.outcome == "event" and not target.classes and response.trials is None:
        if asked in (None, "precision"):
            return "trials"
        if not target.family.quasi:
            raise OptionError(
                f"The weights of the proportion {target.name} are its trials, so they cannot be {asked}. Write "
                "'successes + failures ~', or use family='quasibinomial'."
            )
    if asked == "precision" and target.outcome == "survival":
        raise OptionError("A time to an event has no precision. Its weights are 'counts' or 'sampling'.")
    is_count = target.family.discrete and target.outcome == "number" and not target.family.quasi
    # A fold whose rates happen to be whole numbers is still of rates.
    if is_count and (
        data.known.get(rates := (name, "exposure of", target.name))
        or target.family.outside(response.y).any()
        or (asked in (None, "precision") and _are_whole_rates(data, rates, response.y, weights))
    ):
        if asked not in (None, "precision"):
            raise OptionError(
                f"The weights of the rate {target.name} are its exposure, so they cannot be {asked}. Model the "
                "count with offset(log(exposure)), or use family='quasipoisson'."
            )
        data.known[rates] = True
        return "exposure"
    if asked == "counts":
        require_whole_counts(name, weights, data)
    if asked is not None:
        return asked
    # What was found for all rows must hold for every fold of them.
    if (key := (name, "kind", target.family.name)) not in data.known:
        is_measured = not target.family.discrete and target.outcome != "survival"
        if is_measured or (target.outcome == "number" and (response.y % 1).any()):
            data.known[key] = "precision"
        else:
            is_table = data.known.get("is_whole_table", True) and not (weights % 1).any()
            used = {*target.formula.response.columns, *target.formula.predictors}
            data.known[key] = "counts" if is_table and _is_tallied(data, name, used) else "sampling"
    return str(data.known[key])


def _are_whole_rates(data: Dataset, key: tuple[str, ...], y: Floats, weights: Floats) -> bool:
    """Exposures such as halves and twelfths leave every rate whole, and a multiple of one over its weight."""
    if key not in data.known and data.known.get("is_whole_table", True):
        periods = 1 / weights[is_seen := (y > 0) & (weights > 0)]
        multiples = np.array([periods, y[is_seen] / periods])
        are_whole = np.allclose(multiples, np.maximum(np.rint(multiples), 1), rtol=1e-6)
        data.known[key] = are_whole and (periods > 1.5).sum() >= _RATES_TO_TELL
    return bool(data.known.get(key))


def require_whole_counts(name: str, weights: Floats, data: Dataset) -> None:
    if (faulty := weights % 1 != 0).any():
        raise DataError(
            f"Counts must be whole numbers, but {name!r} is {weights[faulty][0]:g} at {data.locate(faulty)}. "
            "For survey weights, pass weights_are='sampling'."
        )


def _is_tallied(data: Dataset, weights: str, used: set[str]) -> bool:
    """Whether the other columns are discrete and no two rows agree in them all, by design and not by chance."""
    n, cells, same = len(data), 1.0, 1.0
    patterns = np.zeros(n, dtype=np.intp)
    if data.cells is not None:
        return True
    for name in set(data.names) - {data.resolve(weights)}:
        if (column := data.peek(name)) is None:
            continue
        codes = pd.factorize(column.codes if isinstance(column, Factor) else column, use_na_sentinel=False)[0]
        sizes = np.bincount(codes).astype(float)
        is_label = isinstance(column, Factor) or not (np.nan_to_num(column, posinf=0, neginf=0) % 1).any()
        if len(sizes) == n and is_label and name not in map(data.resolve, used):
            continue  # it only names the rows
        if not is_label and 2 * len(sizes) > n:
            return False
        cells, same = cells * len(sizes), same * (sizes @ (sizes - 1)) / max(n * (n - 1), 1)
        patterns = pd.factorize(patterns * len(sizes) + codes)[0]
    return patterns.max() == n - 1 and (2 * n > cells or math.comb(n, 2) * same >= _PAIRS_EXPECTED)


def typical_weight(data: Dataset, name: str) -> float:
    """The mean weight of all rows, which a fold of them shares."""
    if (key := (name, "mean")) not in data.known:
        data.known[key] = float(np.mean(as_numbers(data[name], name)))
    return float(data.known[key])


def counts_of(data: Dataset, name: str | None) -> Floats | None:
    """The sizes of the pieces that `as_cases` made, unless all are single cases."""
    return None if data.cells is None or data.cells.max() < 0 else read_weights(data, name)


def as_cases(data: Dataset, rows: Rows, name: str) -> tuple[Dataset, Rows]:
    """Counted rows in a form that can be dealt into folds: single cases, or random pieces of the larger counts.

    A fold that takes its share of each cell's pieces holds each case with the same chance, independently.
    """
    if data.cells is not None:
        return data, rows
    counts = as_numbers(data[name], name).astype(np.int64)
    pieces = _PIECES if len(data) * _PIECES <= _MOST_PIECES else _PIECES // 10
    is_split = (counts > pieces) & (counts.sum() > MOST_CASES)
    source = np.repeat(np.arange(len(data)), np.where(is_split, pieces, counts))
    sizes = np.ones(len(source))
    sizes[is_split[source]] = (
        np.random.default_rng(0).multinomial(counts[is_split], np.full(pieces, 1 / pieces)).ravel()
    )
    source, sizes = source[sizes > 0], sizes[sizes > 0]
    cells: Ints = np.where(is_split[source], source, -1)
    cases = data.take(source, cells=cells).assign({data.resolve(name): sizes, name: sizes})
    return cases.having(names=data.names), replace(rows, _kept=rows.positions[source])
