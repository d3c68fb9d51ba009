"""A methods paragraph made from what was done, with its references."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from prediction.analysis.discrimination import RocCurve
from prediction.analysis.reliability import Calibration
from prediction.risk.result import Risk
from twocultures.evidence.base import Evidence
from twocultures.report.baseline import TableOne
from twocultures.report.coefficients import CoefficientTable
from twocultures.report.content import Reportable, results_in, wording_of
from twocultures.report.entries import offset_label, spline_kind, term_label
from twocultures.report.footnotes import footnote, with_labels
from twocultures.report.performance import ValidationTable, has_calibration
from twocultures.report.wording import Labels, Wording, bare_column, listed, plural
from understanding.account import Reference, Stated, Statement
from understanding.design.lifetimes import Surv
from understanding.display import Described, Note, Summary, Text
from understanding.errors import OptionError, counted
from understanding.fits import Fit
from understanding.formula import Term
from understanding.model import model_of
from understanding.survival.strata import lifetime_of

_MOST_TERMS = 25
_WEIGHTS = {
    "sampling": "sampling weights",
    "counts": "counts of cases",
    "precision": "precision weights",
    "trials": "numbers of trials",
}
_COX = Reference(
    "Cox DR", 1958, "Two further applications of a model for binary regression", "Biometrika 45, 562-565"
)
_CALIBRATION = Statement(
    "Calibration was assessed by regressing the outcome on the predicted log odds", (_COX,)
)


@dataclass(frozen=True, eq=False, repr=False)
class Methods(Described):
    """A paper's methods paragraph, with its references. It prints, and goes into reports.

    Attributes
    ----------
    notes : tuple of str
        The fits' problems, such as separation.
    """

    statements: tuple[Statement, ...]
    notes: tuple[str, ...]

    @property
    def text(self) -> str:
        """The paragraph. A work is cited where it is first needed."""
        sentences, cited = [], set[Reference]()
        for text, references in self.statements:
            citations = "; ".join(_citation(work) for work in references if work not in cited)
            sentences.append(f"{text} ({citations})." if citations else f"{text}.")
            cited.update(references)
        return " ".join(sentences)

    @property
    def references(self) -> list[str]:
        """The works that are cited, in alphabetical order."""
        works = {work for statement in self.statements for work in statement.references}
        entries = (
            f"{work.authors} ({work.year}). {work.title.rstrip('.')}. {_pages(work.source)}."
            for work in works
        )
        return sorted(entries, key=str.casefold)

    def summary(self) -> Summary:
        works = [Summary("References", list(map(Text, self.references)))] if self.references else []
        return Summary("", [Summary("Methods", [Text(self.text), *map(Note, self.notes)]), *works])


def methods(results: Reportable, *, labels: Labels | None = None) -> Methods:
    """Describe how some results were obtained, as a paper's methods paragraph does.

    Parameters
    ----------
    results : result, list or dict
        Whatever `write_report` takes. Fits, tables of coefficients, `table_one`, means, contrasts, risks,
        calibrations and comparisons are described; text, figures and plain DataFrames are passed over.
    labels : dict, optional
        Text for columns. By default, the labels of the tables among the results, and those that the file had.

    Returns
    -------
    paragraph : Methods
        It prints and goes into reports, and has the paragraph as `text` and its `references` as a list.

    Examples
    --------
    >>> fit = und.fit("low ~ smoke", tc.datasets.load("birthwt"), method="firth")
    >>> tc.methods(fit).references
    ['Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38.']
    """
    found = list(results_in(results))
    fits = _fits_in(found)
    own, shared = Wording.of((fit.design.encoding.labels for fit in fits), labels), wording_of(results)
    wording = Wording({**own.labels, **shared.labels, **(labels or {})}, shared.levels)
    sample = dict.fromkeys(
        said for result in found if isinstance(result, TableOne) for said in result.statements
    )
    analyses = [said for result in found for said in _of_result(result, wording)]
    if not (statements := [*sample, *_of_fits(fits, wording), *dict.fromkeys(analyses)]):
        raise OptionError(
            "None of these results has methods to describe. Pass a fit, a table of fits or a risk."
        )
    software = (
        f"The analysis used twocultures {version('twocultures')} with Python {platform.python_version()}"
    )
    notes = [
        (f"{name or fit.model.label}: " if len(fits) > 1 else "") + footnote(note, wording)
        for fit, name in fits.items()
        for note in fit.problems
    ]
    return Methods((*statements, Statement(software)), tuple(notes))


def _fits_in(results: Sequence[object]) -> dict[Fit, str]:
    """Each once, with the name that a table or a comparison gives it, if any."""
    names: dict[Fit, str] = {}
    for result in results:
        if isinstance(result, CoefficientTable | Evidence):
            names |= {fit: name for name, fit in result.fits.items() if not names.get(fit)}
        elif isinstance(result, Fit):
            names.setdefault(result, "")
    return names


def _of_fits(fits: Mapping[Fit, str], wording: Wording) -> Iterator[Statement]:
    """Models of one response by one method share a sentence, and whatever holds for all of them is said once."""
    groups: dict[Statement, list[Fit]] = {}
    for fit in fits:
        groups.setdefault(_method(fit, wording), []).append(fit)
    earlier: tuple[str, ...] = ()
    for method, own in groups.items():
        names = [fits[fit] for fit in own]
        if "" in names or len(set(names)) < len(names):
            names = [f"({number})" for number in range(1, len(own) + 1)]
        terms = [_terms(fit, wording) for fit in own]
        yield method
        if len(set(terms)) > 1:
            yield from _of_models(names, own, wording)
        elif terms[0]:
            subject = "The predictor was" if len(own[0].terms) == 1 else "The predictors were"
            yield Statement(f"{subject} {'the same' if terms[0] == earlier else _counted(terms[0])}")
        earlier = terms[0] if len(set(terms)) == 1 else ()
        details: dict[Statement, list[str]] = {}
        for name, fit in zip(names, own, strict=True):
            for said in dict.fromkeys(_details(fit, wording)):
                details.setdefault(said, []).append(name)
        for said, about in sorted(details.items(), key=lambda item: len(item[1]) < len(own)):
            subject = f"{_models(about)}: " if len(about) < len(own) else ""
            yield said._replace(text=subject + said.text)


def _method(fit: Fit, wording: Wording) -> Statement:
    account, target = fit.account, fit.target
    response = wording.variable(fit.design.formula.response)
    if fit.design.formula.is_survival:
        surv = Surv.of(fit.design.formula)
        response = f"the time to the event ({wording.variable(surv.stop)}"
        response += f", counted from {wording.variable(surv.start)}" if surv.start else ""
        if surv.status:
            status = wording.level(bare_column(surv.status), lifetime_of(target).status[1])
            response += f"; event: {wording.variable(surv.status)}" + (
                f" = {status}" if status != "True" else ""
            )
        response += ")"
    elif target.event is not None and target.event is not True:
        response += f" (event: {wording.level(target.name, target.event)})"
    estimation = f", fitted by {account.estimation}" if account.estimation else ""
    if not model_of(fit).has_terms and fit.design.formula.response.name not in fit.formula:
        return Statement(f"We used {account.method}{estimation}", account.references)
    return Statement(f"We modelled {response} by {account.method}{estimation}", account.references)


def _of_models(names: Sequence[str], fits: Sequence[Fit], wording: Wording) -> Iterator[Statement]:
    """Models with the same terms share a sentence, and one that extends the last names only what it adds."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, fit in zip(names, fits, strict=True):
        groups.setdefault(_terms(fit, wording), []).append(name)
    last: tuple[str, ...] = ()
    for terms, about in groups.items():
        if last[1:] and set(last) < set(terms):
            yield Statement(
                f"{_models(about)} added {_counted([term for term in terms if term not in last])}"
            )
        else:
            yield Statement(f"{_models(about)} had {_counted(terms) or 'no terms'}")
        last = terms


def _models(names: Sequence[str]) -> str:
    return f"Model{'s' if names[1:] else ''} {listed(names)}"


def _terms(fit: Fit, wording: Wording) -> tuple[str, ...]:
    terms = fit.design.formula.terms if model_of(fit).has_terms else ()
    return tuple(dict.fromkeys(term_label(term, wording) for term in terms if not term.part))


def _counted(terms: Sequence[str]) -> str:
    return counted(len(terms), "term") if len(terms) > _MOST_TERMS else listed(terms) if terms else ""


def _details(fit: Fit, wording: Wording) -> Iterator[Statement]:
    formula, rows = fit.core.design.formula, fit.design.rows
    for variable in formula.variables:
        if kind := spline_kind(variable):
            width = counted(fit.core.design.encoding.widths[variable.name], "basis function")
            yield Statement(f"For {term_label(Term((variable,)), wording)} we used a {kind} with {width}")
    for offset in formula.offsets:
        yield Statement(f"The offset was {offset_label(offset, wording)}")
    if fit.model.weights and (kind := fit.target.weights_are or ""):
        yield Statement(f"We took {wording.name(fit.model.weights)} as {_WEIGHTS.get(kind, kind)}")
    if rows.usable < rows.total:
        reasons = listed(
            f"{count:,} {with_labels(reason, wording)}" for reason, count in rows.dropped.items()
        )
        yield Statement(
            f"Of {counted(rows.total, 'row')}, {rows.total - rows.usable:,} were left out ({reasons})"
        )
    yield from (_in_words(said, wording) for said in fit.account.statements)


def _in_words(statement: Statement, wording: Wording) -> Statement:
    text = with_labels(statement.text, wording)
    return statement._replace(text=re.sub("`([^`]*)`", lambda found: wording.name(found[1]), text))


def _of_result(result: object, wording: Wording) -> Iterator[Statement]:
    match result:
        case TableOne():
            pass
        case CoefficientTable():
            yield from _of_table(result)
        case Stated():
            yield from (_in_words(said, wording) for said in result.statements)
        case Evidence():
            yield from _of_risk(next(iter(result.risks.values())))
            yield Statement(
                "All models shared the same rows and splits, and their errors were compared in pairs"
            )
            if len(result.ranked) > 1:
                yield Statement("Those with comparable likelihoods were also ranked by AIC and BIC")
        case ValidationTable():
            for name, risk in result.risks.items():
                yield from _of_risk(risk, [own.scorer.label for own in result.scored[name]])
            if any(map(has_calibration, result.risks.values())):
                yield _CALIBRATION
        case Risk():
            yield from _of_risk(result)
        case Calibration():
            yield _CALIBRATION
        case RocCurve():
            yield Statement("Discrimination was measured by the area under the ROC curve")


def _of_table(table: CoefficientTable) -> Iterator[Statement]:
    style, sources = table.style, [column.whole for column in table.columns]
    kinds = dict.fromkeys(
        source.ratio_of(entry) for source in sources for entry in source.entries if entry.term
    )
    estimates = listed(plural(kind) if kind else "coefficients" for kind in kinds or [""])
    intervals = dict.fromkeys(
        source.account.intervals for source in sources if "lower" in source.coefficients
    )
    uncertainty = {
        "std_error": "standard errors",
        "interval": f"95% {' or '.join(intervals)} intervals",
        "profile": "95% profile-likelihood intervals",
    }[style.uncertainty]
    yield Statement(f"We report {estimates}" + (f" with {uncertainty}" if intervals else ""))
    if any(column.is_crude for column in table.columns):
        yield Statement(
            "Crude estimates are from a model of each variable without the others, on the same rows"
        )
    if style.p_values == "terms":
        yield Statement("Each term was tested as a whole")


def _of_risk(risk: Risk, metrics: Sequence[str] = ()) -> Iterator[Statement]:
    scores = listed(metrics or [risk.scorer.label])
    if risk.method == "test":
        yield Statement(f"Predictions were scored by {scores} on {counted(risk.n, 'test row')}")
    else:
        yield Statement(
            f"Predictions of held-out rows ({risk.losses.splits.description}) were scored by {scores}, with "
            "every step of a model repeated on the training rows of each split"
        )


def _citation(work: Reference) -> str:
    surnames = [re.sub(r" [A-Z-]+$", "", author) for author in work.authors.split(", ")]
    return f"{surnames[0]} et al., {work.year}" if surnames[2:] else f"{' and '.join(surnames)}, {work.year}"


def _pages(source: str) -> str:
    """One style between the volume and the pages."""
    return re.sub(r"(?<=[\d)]):(?=\d)", ", ", source)
