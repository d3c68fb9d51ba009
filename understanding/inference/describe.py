"""The blocks that printed fits and tests share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from understanding.display import Criterion, PValue, Table, Text
from understanding.distributions.tails import Test
from understanding.fits import Fit


def coefficient_table(table: pd.DataFrame, df: float = np.inf, title: str = "") -> Table:
    labels = {"std_error": "std. error", "statistic": "z" if np.isinf(df) else "t", "p_value": "p"}
    labels |= {"lower": "2.5%", "upper": "97.5%", "missing_information": "missing info."}
    if "df" in table:
        shown = [name for name in table if name not in ("df", "statistic")]
        table = table[[*shown[:2], "df", *shown[2:]]].assign(df=short_df(table["df"]))
    return Table(table, title, formats={"p_value": "p", "missing_information": "percent"}, labels=labels)


def short_df(df: pd.Series) -> pd.Series:
    """For print: a decimal matters only while they are few, and very many are as good as infinite."""
    return df.round(1 if df.min() < 100 else 0).mask(df > 1000, df.round()).mask(df > 1e7, np.inf)


def notes_below(fit: Fit) -> list[str]:
    """Where so many rows were lost that the summary opens with it, the note is not repeated."""
    rows = fit.design.rows
    return [note for note in fit.notes if not (rows.caveats and note in rows.notes)]


def likelihood_facts(fit: Fit) -> dict[str, object]:
    facts = {"log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    return {name: Criterion(value) for name, value in facts.items() if np.isfinite(value)}


def test_sentence(name: str, test: Test) -> Text:
    digits = int(test.df_residual < 100 and test.df_residual % 1 > 0)
    df = f"{test.df:,.0f}" + ("" if np.isinf(test.df_residual) else f" and {test.df_residual:,.{digits}f}")
    return Text([f"{name} ", test.statistic, f" on {df} df, p = ", PValue(test.p_value)])
