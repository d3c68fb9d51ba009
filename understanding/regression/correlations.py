"""How predictors act together: what each explains alone and beyond the others, and how each pair combines."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.dataset import Data
from understanding.design import Design
from understanding.display import Described, Facts, Note, Summary, Table
from understanding.distributions.tails import Test
from understanding.docstrings import documented
from understanding.errors import DataError, FormulaError, OptionError, counted
from understanding.formula import Functions
from understanding.linalg.root import shortened
from understanding.regression.model import Regression

MAX_TERMS = 200
_MOST_PAIRS_SHOWN = 15
_ALPHA = 0.05
# Cohen's bounds for a small and a medium correlation.
_SMALL, _MEDIUM = 0.1, 0.3
_NOTHING_NEW = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Correlations(Described):
    """How a formula's terms relate to the response, alone and together.

    Attributes
    ----------
    formula : str
        The formula.
    n : int
        The rows used.
    r2 : float
        The R squared of all the terms together.
    table : DataFrame
        Each term's `zero_order`, `partial` and `semipartial` correlation, with the `df` and `p_value` of the F test
        of the last two.
    pairs : DataFrame
        For each two terms, their correlation `r`, their joint `r2`, the sum of their separate ones (`sum_r2`),
        their `relation` ("independent", "suppression", "complementary" or "redundant") and any `suppressor`.
    notes : tuple of str
        Dropped rows and other caveats.
    """

    formula: str
    n: int
    r2: float
    table: pd.DataFrame
    pairs: pd.DataFrame
    notes: tuple[str, ...]

    def summary(self) -> Summary:
        pairs, notes = self.pairs, self.notes
        if len(pairs) > _MOST_PAIRS_SHOWN:
            gaps = np.abs(pairs["r2"] - pairs["sum_r2"]).to_numpy()
            order = np.lexsort((-gaps, pairs["relation"] != "suppression"))
            notes = (
                f"Of {len(pairs):,} pairs, suppression and the largest gaps are shown; .pairs has all.",
                *notes,
            )
            pairs = pairs.iloc[np.sort(order[:_MOST_PAIRS_SHOWN])]
        relations = [
            f"{name} is a suppressor" if name else relation
            for relation, name in zip(pairs["relation"], pairs["suppressor"], strict=True)
        ]
        shown = pairs.drop(columns="suppressor").assign(relation=relations).rename_axis([None, None])
        labels = {"zero_order": "zero-order", "p_value": "p", "r2": "R²", "sum_r2": "sum of r²"}
        decimals = dict.fromkeys(["zero_order", "partial", "semipartial", "r", "r2", "sum_r2"], "statistic")
        tables = [(self.table.rename_axis(None), "With the response"), (shown, "In pairs")]
        return Summary(
            f"Correlations in {self.formula}",
            [
                Facts({"rows": self.n, "R²": self.r2}),
                *(Table(part, title, decimals, labels=labels) for part, title in tables if len(part)),  # type: ignore[arg-type]
                *map(Note, notes),
            ],
        )


@documented
def correlations(
    formula: str,
    data: Data,
    *,
    weights: str | None = None,
    weights_are: str | None = None,
    event: object = None,
    functions: Functions | None = None,
) -> Correlations:
    """Each term's zero-order, partial and semipartial correlation with the response, and each pair's relation.

    A term of several columns has multiple correlations, which have no sign. Two classes count as 0 and 1.

    Parameters
    ----------
    formula
    data
    weights
    weights_are
    event
    functions

    Returns
    -------
    Correlations
        With a `table` of the terms, and one of their `pairs`.

    Examples
    --------
    >>> und.correlations("Fertility ~ Agriculture + Education", tc.datasets.load("swiss")).table.round(2)
                 zero_order  partial  semipartial  df  p_value
    term
    Agriculture        0.35    -0.12        -0.09   1     0.41
    Education         -0.66    -0.61        -0.57   1     0.00
    """
    design = Regression(
        formula, weights=weights, weights_are=weights_are, event=event, functions=functions
    ).design(data)
    _require_suitable(design)
    factor, n = _triangle(design), design.cases
    y = factor[:, -1]
    parts = {
        term.name: factor[:, place.start - 1 : place.stop - 1]
        for term in design.formula.terms
        if (place := design.encoding.slices.get(term.name))
    }
    spans = {name: _span(part) for name, part in parts.items()}
    whole = _span(factor[:, :-1])
    if (df_residual := n - 1 - whole.shape[1]) < 1:
        raise DataError(
            f"{counted(n, 'row')} are too few for the formula's {design.encoding.width} columns. Drop terms."
        )
    unexplained, rows = _rest(y, whole) @ _rest(y, whole), {}
    for name, own in spans.items():
        others = _span(np.hstack([own[:, :0], *(span for other, span in spans.items() if other != name)]))
        new = _span(_rest(own, others))
        alone, beyond = _correlation(y, own), _correlation(y, new)
        df = new.shape[1]
        p_value = (
            Test(beyond**2 / df / max(unexplained / df_residual, 1e-300), df, df_residual).p_value
            if df
            else np.nan
        )
        partial = beyond / np.sqrt(beyond**2 + unexplained) if abs(beyond) > _NOTHING_NEW else 0.0
        rows[name] = (alone, partial, beyond, df, p_value)
    columns = ["zero_order", "partial", "semipartial", "df", "p_value"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), columns)
    names = list(combinations([name for name, span in spans.items() if span.size], 2))
    pairs = pd.DataFrame(
        [_pair(y, {name: spans[name] for name in pair}, n) for pair in names],
        pd.MultiIndex.from_tuples(names, names=["first", "second"]),
        ["r", "r2", "sum_r2", "relation", "suppressor"],
    )
    notes = (*design.rows.notes, *design.encoding.notes)
    if design.target.event is not None:
        notes += (f"The response is 1 for {design.target.event!r}, and otherwise 0.",)
    if any(span.shape[1] > 1 for span in spans.values()):
        notes += ("A term of several columns has multiple correlations, which have no sign.",)
    return Correlations(formula, n, float(1 - unexplained), table, pairs, notes)


def _require_suitable(design: Design) -> None:
    formula = design.formula
    if design.target.outcome == "classes":
        raise DataError(
            "Correlations need a response of numbers or of two classes. "
            f"Name one class of {design.target.name} with event=."
        )
    if not formula.terms or not formula.intercept or formula.offsets:
        raise FormulaError("Correlations need a formula with an intercept, at least one term and no offset.")
    if (count := len(formula.terms)) > MAX_TERMS:
        raise OptionError(
            f"{count:,} terms make {count * (count - 1) // 2:,} pairs; the limit is {MAX_TERMS} terms. "
            "Choose some, or see how they all vary together with pca()."
        )
    if not np.ptp(design.y):
        raise DataError(f"{design.target.name} is the same in every row, so nothing can correlate with it.")


def _triangle(design: Design) -> Floats:
    """The QR factor of the centred columns and response, at unit length: all their angles, in a few rows."""
    columns = design.matrix()
    columns[:, :-1], columns[:, -1] = columns[:, 1:], design.y
    columns -= columns[0].copy()  # so that a constant column becomes exactly zero
    weights = design.unit_weights
    columns -= weights @ columns / weights.sum()
    columns *= np.sqrt(weights)[:, None]
    factor = np.linalg.qr(shortened(columns), "r")
    return factor / np.maximum(np.linalg.norm(factor, axis=0), 1e-300)


def _span(columns: Floats) -> Floats:
    """Orthonormal columns with the same span. A single column keeps its direction."""
    if columns.shape[1] == 1:
        length = np.linalg.norm(columns)
        return columns / length if length > _NOTHING_NEW else columns[:, :0]
    axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, lengths > _NOTHING_NEW]


def _rest(values: Floats, span: Floats) -> Floats:
    return values - span @ (span.T @ values)


def _correlation(y: Floats, span: Floats) -> float:
    return float(y @ span[:, 0] if span.shape[1] == 1 else np.linalg.norm(y @ span))


def _is_clear(gain: float, df: int, unexplained: float, df_residual: int) -> bool:
    return (
        df > 0 and Test(gain / df / max(unexplained / df_residual, 1e-300), df, df_residual).p_value < _ALPHA
    )


def _pair(y: Floats, spans: dict[str, Floats], n: int) -> tuple[float, float, float, str, str]:
    """The regression on these two terms alone."""
    (first, a), (second, b) = spans.items()
    angles = a.T @ b
    between = float(angles.item() if angles.size == 1 else np.linalg.norm(angles, 2))
    alone = {name: _correlation(y, span) for name, span in spans.items()}
    new = {first: _span(_rest(a, b)), second: _span(_rest(b, a))}
    r2, separately = (
        alone[first] ** 2 + _correlation(y, new[second]) ** 2,
        alone[first] ** 2 + alone[second] ** 2,
    )
    df_residual = n - 1 - a.shape[1] - new[second].shape[1]
    is_related = _is_clear(between**2, angles.size, 1 - between**2, max(n - 1 - angles.size, 1))
    if abs(between) < (_SMALL if is_related else _MEDIUM):
        return between, r2, separately, "independent", ""
    for name in sorted(spans, key=lambda name: abs(alone[name])):
        beyond, r, df = _correlation(y, new[name]), alone[name], spans[name].shape[1]
        is_uncorrelated = abs(r) < _SMALL or (
            abs(r) < _MEDIUM and not _is_clear(r**2, df, 1 - r**2, n - 1 - df)
        )
        reverses = df == 1 and beyond * r < 0
        is_suppressing = reverses or (
            is_uncorrelated and abs(beyond) > max(abs(r), _SMALL) and abs(r) <= min(map(abs, alone.values()))
        )
        if is_suppressing and _is_clear(beyond**2, new[name].shape[1], 1 - r2, df_residual):
            return between, r2, separately, "suppression", name
    return between, r2, separately, "complementary" if r2 > separately + 1e-12 else "redundant", ""
