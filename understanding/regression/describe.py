"""What a fitted regression prints."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from understanding.display import Block, Criterion, Detail, Facts, Note, Plot, PValue, Summary, Table, Text
from understanding.distributions.tails import Test
from understanding.formula.expressions import Call
from understanding.inference.anova import Tester, type_two

if TYPE_CHECKING:
    from understanding.fits import Fit
    from understanding.inference.maximum import LikelihoodFit, TestKind
    from understanding.regression.class_fit import ClassFit
    from understanding.regression.fit import GlmFit

_UNCHECKED = "Effects and checks of the assumptions need all rows at once. Take them from a fit to a sample."
_SPLINES = {"bs", "ns", "cr", "cc"}
_METHODS = {"firth": "Firth's penalised likelihood", "min_chi2": "minimum chi-square"}


def coefficient_table(table: pd.DataFrame, df: float = np.inf, title: str = "") -> Table:
    labels = {"std_error": "std. error", "statistic": "z" if np.isinf(df) else "t", "p_value": "p"}
    labels |= {"lower": "2.5%", "upper": "97.5%"}
    return Table(table, title, formats={"p_value": "p"}, labels=labels)


def likelihood_facts(fit: Fit) -> dict[str, object]:
    facts = {"log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    return {name: Criterion(value) for name, value in facts.items() if np.isfinite(value)}


def test_sentence(name: str, test: Test) -> Text:
    df = f"{test.df:,.0f}" + ("" if np.isinf(test.df_residual) else f" and {test.df_residual:,.0f}")
    return Text([f"{name} ", test.statistic, f" on {df} df, p = ", PValue(test.p_value)])


def describe_glm(fit: GlmFit, more: Mapping[str, object] | None = None) -> Summary:
    if fit.is_least_squares:
        quality = {"residual std. error": fit.sigma, "R²": fit.r2, "adjusted R²": fit.adj_r2}
    else:
        quality = _deviances(fit) | (
            {"dispersion": fit.dispersion} if fit.family.estimates_dispersion else {}
        )
    facts = {name: value for name, value in quality.items() if np.isfinite(value)} | dict(more or {})
    tests = {f"Goodness of fit, {name.capitalize()}:": test for name, test in fit.goodness_of_fit.items()}
    return _describe(
        fit, {"response": fit.target.description} if fit.target.outcome == "event" else {}, facts, tests
    )


def describe_classes(fit: ClassFit) -> Summary:
    classes = fit.target.classes
    setting = {"order": " < ".join(map(str, classes))} if fit.target.family.name == "ordinal" else {}
    return _describe(fit, setting, _deviances(fit), {})


def _deviances(fit: GlmFit | ClassFit) -> dict[str, float]:
    return {"deviance": fit.deviance, "null deviance": fit.null_deviance, "deviance R²": fit.r2}


def _describe(
    fit: LikelihoodFit,
    response: Mapping[str, object],
    quality: Mapping[str, object],
    tests: Mapping[str, Test],
) -> Summary:
    from understanding.diagnostics import findings

    setting = {"family": f"{fit.target.family.name} ({fit.link.name} link)", "rows": fit.n, **response}
    optional = {
        "weights": fit.model.weights,
        "method": _METHODS.get(getattr(fit.model, "method", "")),
        "errors": fit.robust and fit.errors,
    }
    if overall := fit.overall_test:
        is_f = not fit.robust and np.isfinite(overall.df_residual)
        tests = {f"All terms: {'F' if is_f else Tester(fit).name}": overall, **tests}
    return Summary(
        fit.model.label,
        [
            Facts(setting | {name: value for name, value in optional.items() if value is not None}),
            *_coefficients(fit),
            Facts(quality),
            Facts(likelihood_facts(fit)),
            *(test_sentence(name, test) for name, test in tests.items()),
            *map(Note, [*fit.notes, *(findings(fit) if fit.design.in_memory else [_UNCHECKED])]),
            *details(fit),
        ],
    )


def details(fit: LikelihoodFit) -> list[Block]:
    """The sections that only a report shows. Each is computed apart, so that one's refusal spares the rest."""

    def section(title: str, table: Callable[[], Any], plot: Plot) -> Block:
        return Detail(lambda: [Summary(title, [*table().summary().blocks, plot])])

    curves = Plot(fit.plot_effects, "Each variable's effect on the average prediction, with its 95% band.")
    terms = [Detail(lambda: [fit.anova().summary()]), section("Effects", fit.effects, curves)]
    if not fit.design.in_memory:
        return terms[: bool(fit.terms)]
    return [
        *(terms if fit.terms else []),
        section("Checks", fit.checks, Plot(fit.plot, "Diagnostic panels.")),
    ]


def _coefficients(fit: LikelihoodFit) -> list[Block]:
    """A spline's basis columns mean nothing one by one, so each gets a single joint test instead."""
    encoding, table = fit.design.encoding, fit.coefficients
    splines = [
        term.name
        for term in fit.design.formula.terms
        if any(isinstance(v.node, Call) and v.node.function in _SPLINES for v in term.variables)
    ]
    shown = np.ones(encoding.width, bool)
    for term in splines:
        shown[encoding.slices.get(term, slice(0))] = False
    table = table[shown[fit.columns]]
    parts = {"": table}
    if table.index.nlevels > 1:
        parts = {f"{k} against {fit.target.classes[0]}": table.loc[k] for k in table.index.unique(0)}
    blocks: list[Block] = [
        coefficient_table(part.rename_axis(None), fit.reference_df, title) for title, part in parts.items()
    ]
    if splines:
        # Wald's test needs no refit, but separation leaves only the likelihood ratio.
        kind: TestKind | None = None if fit.solution.separation or fit.is_least_squares else "wald"
        joint = type_two(fit, kind, splines)
        labels = {"statistic": Tester(fit, kind).name, "p_value": "p"}
        frame = joint[["statistic", "df", "p_value"]].rename_axis(None)
        blocks.append(
            Table(
                frame,
                "Splines, each tested as a whole",
                {"p_value": "p", "statistic": "statistic"},
                labels=labels,
            )
        )
        blocks += [Note(note) for note in joint.notes if note.startswith(tuple(splines))]
    return blocks
