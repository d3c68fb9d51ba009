"""What a fitted regression prints."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Ints
from understanding.display import Block, Detail, Facts, Note, Plot, Summary, Table, Text
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.distributions.tails import Test
from understanding.errors import counted
from understanding.formula import Encoding
from understanding.formula.expressions import Call
from understanding.inference.anova import Tester, term_table, tests_of_terms
from understanding.inference.describe import coefficient_table, likelihood_facts, notes_below, test_sentence
from understanding.inference.terms import SPLINES
from understanding.inference.tested import TestedFit, TestKind
from understanding.parametric import ParametricFit

_UNCHECKED = "Effects and checks of the assumptions need all rows at once. Take them from a fit to a sample."
_MOST_LEVELS = 20


def goodness_of_fit(fit: TestedFit) -> dict[str, Test]:
    from understanding.diagnostics import counts
    from understanding.diagnostics.residuals import Residuals
    from understanding.diagnostics.results import NotApplicable

    family = fit.family
    is_fixed = isinstance(family, GlmFamily) and not family.estimates_dispersion and not family.shapes
    if not is_fixed or fit.df_residual <= 0 or fit.problems or not fit.design.in_memory:
        return {}
    tests, residuals = {}, Residuals.of_cases(fit)
    for name, check in {"deviance": counts.deviance, "pearson": counts.pearson}.items():
        with suppress(NotApplicable):
            tests[name] = Test(*check(residuals)[:2])
    return tests


def describe(fit: TestedFit, overall: Test | None, more: Mapping[str, object]) -> Summary:
    from understanding.diagnostics import findings

    family = fit.family
    setting = {
        "family": f"{family.title} ({fit.link.name} link)",
        "rows": fit.n,
        "response": fit.target.description if fit.target.outcome == "event" else None,
        **family.facts,
        "weights": fit.weighting,
        "method": fit.estimator.label,
        "errors": fit.robust and fit.errors,
    }
    dispersion = fit.dispersion / fit.design.case_weight(fit.model.weights)
    if family.is_least_squares:
        quality = {"residual std. error": np.sqrt(dispersion), "R²": fit.r2, "adjusted R²": fit.adj_r2}
    elif isinstance(family, Joint):
        quality = {"Cox-Snell R²": fit.r2}
    else:
        quality = {"deviance": fit.deviance, "null deviance": fit.null_deviance, "deviance R²": fit.r2}
        quality["dispersion"] = dispersion if family.estimates_dispersion else np.nan
    tests = {f"Goodness of fit, {name.capitalize()}:": test for name, test in goodness_of_fit(fit).items()}
    if overall:
        is_f = not fit.robust and np.isfinite(overall.df_residual)
        tests = {f"All terms: {'F' if is_f else Tester(fit).name}": overall, **tests}
    return Summary(
        fit.model.label,
        [
            *(Text(caveat, lead=True) for caveat in fit.design.rows.caveats),
            Facts({name: value for name, value in setting.items() if value is not None}),
            *coefficient_blocks(fit),
            Facts({**{name: value for name, value in quality.items() if np.isfinite(value)}, **more}),
            Facts(likelihood_facts(fit)),
            *(test_sentence(name, test) for name, test in tests.items()),
            *map(Note, [*notes_below(fit), *(findings(fit) if fit.design.in_memory else [_UNCHECKED])]),
            *([Detail(lambda: [tests_of_terms(fit, None, nonlinear=True).summary()])] if fit.terms else []),
        ],
    )


def details(fit: ParametricFit) -> list[Block]:
    """The sections that only a report shows. Each is computed apart, so that one's refusal spares the rest."""

    def section(title: str, table: Callable[[], Any], plot: Plot) -> Block:
        return Detail(lambda: [Summary(title, [*table().summary().blocks, plot])])

    curves = Plot(fit.plot_effects, "Each variable's effect on the average prediction, with its 95% band.")
    effects = [section("Effects", fit.effects, curves)] if fit.terms else []
    return (
        [*effects, section("Checks", fit.checks, Plot(fit.plot, "Diagnostic panels."))]
        if fit.design.in_memory
        else []
    )


def coefficient_blocks(
    fit: TestedFit,
    kind: TestKind | None = None,
    tabled: Callable[[pd.DataFrame, float, str], Table] = coefficient_table,
) -> list[Block]:
    """A spline's basis columns mean nothing one by one, so each gets a single joint test instead.

    A factor with many levels gets one line.
    """
    encoding, table = fit.design.encoding, fit.coefficients
    splines = [
        term.name
        for term in fit.design.formula.terms
        if any(isinstance(v.node, Call) and v.node.function in SPLINES for v in term.variables)
    ]
    shown = np.ones(encoding.width, bool)
    for term in splines:
        shown[encoding.slices.get(term, slice(0))] = False
    table, lines = shortened(encoding, table, fit.maximum.columns[: len(table)], shown)
    parts = {"": table}
    if table.index.nlevels > 1:
        titles = fit.account.parts
        parts = {titles[str(k)].title: table.loc[k] for k in table.index.unique(0)}
    blocks: list[Block] = [
        tabled(part.rename_axis(None), fit.reference_df, title) for title, part in parts.items()
    ]
    blocks += lines
    if splines:
        tester = Tester(fit, kind)
        joint, left_out = term_table(tester, nonlinear=True, only=splines)
        labels = {"statistic": tester.name, "p_value": "p"}
        frame = joint[["statistic", "df", "p_value"]].rename_axis(None)
        blocks.append(
            Table(
                frame,
                "Splines, each tested as a whole",
                {"p_value": "p", "statistic": "statistic"},
                labels=labels,
            )
        )
        blocks += map(Note, left_out)
    return blocks


def shortened(
    encoding: Encoding, table: pd.DataFrame, columns: Ints, shown: Bools
) -> tuple[pd.DataFrame, list[Text]]:
    """The coefficients of the design's `shown` columns, less those of factors with many levels; and a line for each."""
    shown, lines = shown.copy(), []
    for term in encoding.formula.terms:
        factors = (encoding.factors[v.name] for v in term.variables if v.name in encoding.factors)
        if any(len(factor.levels) > _MOST_LEVELS for factor in factors):
            shown[own := encoding.slices.get(term.name, slice(0, 0))] = False
            lines.append(_in_one_line(term.name, table, columns, own))
    return table[shown[columns]], lines


def _in_one_line(term: str, table: pd.DataFrame, columns: Ints, own: slice) -> Text:
    estimates = table["estimate"][(own.start <= columns) & (columns < own.stop)]
    extent = [" from ", estimates.min(), " to ", estimates.max()] if estimates.notna().any() else []
    return Text([f"{term}: {counted(len(estimates), 'coefficient')}", *extent, ", listed in .coefficients."])
