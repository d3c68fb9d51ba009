"""What a mixed model's fit prints, and what it says of itself in a paper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from understanding.account import Account, Reference, Statement, marked, regression_account
from understanding.display import Block, Criterion, Detail, Facts, Note, Plot, Summary, Table, Text
from understanding.errors import listing
from understanding.inference.describe import coefficient_table, likelihood_facts, notes_below
from understanding.mixed import components, diagnostics
from understanding.mixed.estimated import MixedEstimates
from understanding.mixed.few_groups import few_groups, fewest_groups
from understanding.mixed.significance import can_simulate
from understanding.mixed.terms import RandomDesign
from understanding.regression.printing import details, shortened

_BATES = Reference(
    "Bates D, Mächler M, Bolker B, Walker S",
    2015,
    "Fitting linear mixed-effects models using lme4",
    "Journal of Statistical Software, 67(1), 1-48",
)
_KUZNETSOVA = Reference(
    "Kuznetsova A, Brockhoff PB, Christensen RHB",
    2017,
    "lmerTest package: tests in linear mixed effects models",
    "Journal of Statistical Software, 82(13), 1-26",
)
_KENWARD = Reference(
    "Kenward MG, Roger JH",
    1997,
    "Small sample inference for fixed effects from restricted maximum likelihood",
    "Biometrics, 53(3), 983-997",
)
_NAKAGAWA = Reference(
    "Nakagawa S, Johnson PCD, Schielzeth H",
    2017,
    "The coefficient of determination R² and intra-class correlation coefficient from generalized linear "
    "mixed-effects models revisited and expanded",
    "Journal of the Royal Society Interface, 14(134), 20170213",
)


class Tables(NamedTuple):
    variances: pd.DataFrame
    correlations: pd.DataFrame
    anova: Callable[[], Any]
    variance_tests: Callable[[], Any]


def _few_groups(fit: MixedEstimates) -> tuple[str, str]:
    """The groupings that are too few, and the terms that rest on them."""
    found = {term.name: few_groups(fit.training, term) for term in fit.design.formula.terms}
    if not (terms := {term: grouping for term, grouping in found.items() if grouping}):
        return "", ""
    groupings = listing(dict.fromkeys(terms.values()))
    return f"fewer than {fewest_groups(fit.family.is_least_squares)} levels of {groupings}", listing(terms)


def bootstrap_notes(fit: MixedEstimates) -> tuple[str, ...]:
    if fit.family.is_least_squares or not can_simulate(fit.training.rows):
        return ()
    few, terms = _few_groups(fit)
    note = f"With {few}, tests of {terms} are approximate. anova() tests them by the parametric bootstrap."
    return (note,) if terms else ()


def adjustment_notes(fit: MixedEstimates) -> tuple[str, ...]:
    if not fit.uncertainty.is_adjusted:
        return ()
    most = (fit.estimates.table()["std_error"] / fit.coefficients["std_error"]).max() - 1
    larger = f"up to {most:.1%} larger than the coefficients' standard errors"
    if not fit.family.is_least_squares:
        return (f"Maximum likelihood understates the variances, so tests and intervals use errors {larger}.",)
    return (
        f"With random slopes over {_few_groups(fit)[0]}, tests and intervals allow for the error of the variances. "
        f"They use Kenward and Roger's errors, which are {larger}.",
    )


def _estimation(fit: MixedEstimates) -> str:
    if fit.family.is_least_squares:
        return "REML" if fit.training.restricted else "maximum likelihood"
    nodes = fit.optimum.point.model.nodes
    how = "Laplace's approximation" if nodes == 1 else f"adaptive quadrature, {nodes} nodes"
    return f"maximum likelihood ({how})"


def _shares(fit: MixedEstimates) -> dict[str, float]:
    return {"ICC": fit.icc, "marginal R²": fit.r2_marginal, "conditional R²": fit.r2_conditional}


def summary(fit: MixedEstimates, tables: Tables, caterpillars: Callable[[], Any]) -> Summary:
    family = fit.family
    setting = {
        "family": f"{family.name} ({fit.link.name} link)",
        "rows": fit.n,
        "groups": fit.learnt.random.description,
        "response": fit.target.description if fit.target.outcome == "event" else None,
        "weights": fit.weighting,
        "method": _estimation(fit),
    }
    quality: dict[str, object] = {name: share for name, share in _shares(fit).items() if np.isfinite(share)}
    if family.shapes:
        quality["theta"] = float(np.exp(family.held[0])) if np.isfinite(family.held[0]) else "infinite"
    elif family.estimates_dispersion and not family.is_least_squares:
        quality["dispersion"] = fit.dispersion
    columns = np.arange(fit.design.encoding.width)
    table, lines = shortened(fit.design.encoding, fit.coefficients, columns, columns >= 0)
    criteria = likelihood_facts(fit)
    if criteria and np.isfinite(fit.conditional_aic):
        criteria["conditional AIC"] = Criterion(fit.conditional_aic)
    return Summary(
        fit.model.label,
        [
            *(Text(caveat, lead=True) for caveat in fit.design.rows.caveats),
            Facts({name: value for name, value in setting.items() if value is not None}),
            *([coefficient_table(table, fit.reference_df)] if len(table) else []),
            *lines,
            *variance_blocks(tables.variances, tables.correlations),
            Facts(quality),
            Facts(criteria),
            *map(Note, [*notes_below(fit), *diagnostics.findings(fit)]),
            *([Detail(lambda: [tables.anova().summary()])] if fit.terms else []),
            Detail(lambda: [tables.variance_tests().summary()]),
            Plot(caterpillars, "Each group's predicted effects, with their 95% intervals."),
            *details(fit),
        ],
    )


def variance_blocks(variances: pd.DataFrame, pairs: pd.DataFrame) -> list[Block]:
    def table(frame: pd.DataFrame, title: str, labels: list[str]) -> Table:
        names = {"std_dev": "std. dev.", "lower": "2.5%", "upper": "97.5%"}
        return Table(frame.set_axis(labels), title, labels=names)

    labels = [f"{term} | {group}" if term else group for group, term in variances.index]
    blocks: list[Block] = [table(variances, "Random effects", labels)]
    if len(pairs := pairs.dropna(subset="correlation")):
        blocks.append(table(pairs, "", [f"{term}, {other} | {group}" for group, term, other in pairs.index]))
    return blocks


def structure(random: RandomDesign) -> Statement:
    terms = []
    for term in random.encoding.formula.random:
        slopes = [f"random slopes of {listing(marked(own.name) for own in term.terms)}"] if term.terms else []
        effects = " and ".join([*(["random intercepts"] if term.intercept else []), *slopes])
        relation = ", correlated," if term.correlated else ", uncorrelated,"
        terms.append(
            f"{effects}{relation if random.encodings[term].width > 1 else ''} for {marked(term.grouping.name)}"
        )
    return Statement(f"There were {'; '.join(terms)}")


def account(fit: MixedEstimates) -> Account:
    plain, learnt = regression_account(fit.family, fit.target), fit.learnt
    foot = components.variance_foot(
        learnt.random, components.std_devs(learnt), components.correlations(learnt)
    )
    statements = [
        structure(learnt.random),
        Statement("Degrees of freedom were Satterthwaite's", (_KUZNETSOVA,)),
    ]
    if fit.uncertainty.is_adjusted and fit.family.is_least_squares:
        statements.append(Statement("Tests and intervals used Kenward and Roger's covariance", (_KENWARD,)))
    elif fit.uncertainty.is_adjusted:
        step = "Tests and intervals took the variances one Newton step towards the restricted likelihood"
        statements.append(Statement(step))
    estimation = ""
    if fit.design.has_rows:
        estimation = _estimation(fit).replace("REML", "restricted maximum likelihood")
        foot |= {name[0].upper() + name[1:]: share for name, share in _shares(fit).items()}
        statements.append(
            Statement("R² and the intraclass correlation were on the link's scale", (_NAKAGAWA,))
        )
        if fit.training.restricted:
            statements.append(Statement("The log-likelihood, AIC and BIC were from maximum likelihood"))
    own = replace(plain, method=f"mixed-effects {plain.method}", estimation=estimation, references=(_BATES,))
    return replace(own, errors="Model-based").adding(*statements, foot=foot)
