"""Whether the design has enough in it to tell its terms apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from understanding.data.columns import Factor
from understanding.diagnostics.normal_scores import kind_for
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import Check, NotApplicable, measured
from understanding.display.noted import with_notes
from understanding.errors import OptionError, counted, listing
from understanding.formula import Formula
from understanding.inference.estimates import EstimatedFit

_VIF_MATTERS = 10


def vif(fit: EstimatedFit) -> pd.DataFrame:
    """Fox and Monette's `gvif` for each term (the VIF when `df` is 1), and `gvif_adj` = gvif^(1 / (2 df)).

    They describe the design under the fit's working weights, with an intercept, and without aliased columns.
    Of a fit with several parts, they describe the mean.
    """
    try:
        residuals = kind_for(fit).of_cases(fit)
        terms = [term.name for term in residuals.predictors.encoding.formula.terms]
        table = _inflation(residuals, {term: [term] for term in fit.terms if term in terms})
    except NotApplicable as reason:
        raise OptionError(f"Variance inflation cannot be measured: {reason}. Use fewer terms.") from None
    return with_notes(table, f"Variance inflation in {fit.model.label}", fit.problems)


def collinearity(residuals: Residuals) -> Check:
    """The largest gvif^(1 / df). Terms that share a column count as one: x and its square are meant to overlap."""
    sets = _overlapping(residuals.predictors.encoding.formula)
    if len(sets) < 2:
        raise NotApplicable("needs two terms that share no variable")
    table = _inflation(residuals, sets)
    if table.empty:
        raise NotApplicable("no term has a coefficient")
    factors = (table["gvif_adj"] ** 2).sort_values(ascending=False)
    worst = factors.index[0]
    check = measured(float(factors[worst]), f"for {worst}", table.loc[worst, "df"])
    if check.size < _VIF_MATTERS:
        return check
    high = factors.index[factors >= _VIF_MATTERS]
    fault = f"Other terms nearly determine {listing(high, 4)} (VIF up to {check.size:,.0f})"
    coefficients, encoding = residuals.fit.coefficients, residuals.predictors.encoding
    coefficients = coefficients.iloc[: encoding.width] if residuals.fit.family.parts else coefficients
    if "p_value" not in coefficients:
        return check._replace(
            grade="allowed for", finding=f"{fault}, so the data say little about their separate effects."
        )
    names = [name for label in high for term in sets[label] for name in encoding.names[encoding.slices[term]]]
    if not (coefficients["p_value"][coefficients.index.get_level_values(-1).isin(names)] > 0.001).any():
        return check._replace(grade="negligible", finding=f"{fault}, yet their coefficients are clear.")
    return check.noting(f"{fault}, so the separate effects are unstable. Try dropping one, or Ridge.")


def distinct_points(residuals: Residuals) -> Check:
    """Distinct settings of the predictors for each coefficient. Factors alone may have one each; curves may not."""
    points = int(residuals.patterns.max()) + 1
    rank = residuals.basis.rank if residuals.fit.target.outcome == "classes" else residuals.rank
    check = Check(points, rank, np.nan, points / max(rank, 1), "per parameter")
    values = residuals.predictors.values.values()
    if check.size >= 1.5 or all(isinstance(value, Factor) or len(np.unique(value)) <= 2 for value in values):
        return check
    return check.noting(
        f"There are {rank:.3g} parameters for {counted(points, 'distinct point')}, so the fit follows the points "
        "and says little about what lies between them. Try fewer terms."
    )


def _overlapping(formula: Formula) -> dict[str, list[str]]:
    """The terms, gathered into sets that share no column, under the names of their columns."""
    owner: dict[str, set[str]] = {}
    used = [[name for variable in term.variables for name in variable.columns] for term in formula.terms]
    for names in used:
        joined = set(names).union(*(owner.get(name, ()) for name in names))
        owner.update(dict.fromkeys(joined, joined))
    sets: dict[str, list[str]] = {}
    for term, names in zip(formula.terms, used, strict=True):
        sets.setdefault("/".join(sorted(owner[names[0]])), []).append(term.name)
    return sets


def _inflation(residuals: Residuals, sets: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    design = residuals.fit.design
    added = not design.formula.intercept
    basis = residuals.conditioned(residuals.information, constant=True) if added else residuals.basis
    kept = np.flatnonzero(~basis.aliased)[1:]
    # Both factors are triangular with the intercept first, so what follows it describes the centred columns.
    inverse = (basis.to_design @ basis.whitener.T)[kept, 1:]
    fit = residuals.fit
    if fit.family.name == "ordinal" and (root := fit.unscaled_root) is not None and not fit.problems:
        # It has no working weights, so the slopes' covariance stands in, as in car.
        columns = fit.family.columns(design.encoding.width)
        slopes = (columns > 0) & ~fit.null.aliased[columns]
        if slopes.sum() == len(kept):
            inverse = np.linalg.qr(root.toarray()[slopes].T, "r").T
    inverse /= np.linalg.norm(inverse, axis=1, keepdims=True)
    direct = np.linalg.inv(inverse).T
    rows, positions = {}, np.arange(design.encoding.width) + added
    for label, terms in sets.items():
        own = np.isin(
            kept, np.concatenate([positions[design.encoding.slices.get(t, slice(0))] for t in terms])
        )
        if df := int(own.sum()):
            volume = sum(
                np.log(np.linalg.svd(part[own], compute_uv=False)).sum() for part in (inverse, direct)
            )
            rows[label] = (np.exp(min(2 * volume, 700)), df, np.exp(volume / df))
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), ["gvif", "df", "gvif_adj"])
