"""The notes under a comparison. Each is said once, with the models that it is about."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from twocultures.evidence.base import Evidence
from twocultures.evidence.findings import Finding, called
from understanding.errors import listing
from understanding.inference.estimates import EstimatedFit
from understanding.problems import kind_of

_UNSEARCHED = "Repeated units, duplicates, leaks and time were not looked for: that needs all rows at once."


def notes_on(study: Evidence, traps: Sequence[Finding], other: Evidence | None) -> Iterator[str]:
    yield from study.experiment.notes
    if not study.experiment.in_memory:
        yield _UNSEARCHED
    about: dict[str, list[str]] = {}
    for name in study.fits:
        for note in _own(study, name, traps):
            about.setdefault(note, []).append(called(name))
    for note, names in about.items():
        yield note if kind_of(note) == "units" else f"{listing(names, len(names))}: {note}"
    on_test = dict.fromkeys(note for risk in study.test_risks.values() for note in risk.notes)
    yield from (f"On the test rows: {note}" for note in on_test if note not in about)
    yield from _unclustered(study)
    yield from _independence(study)
    yield from _unanswered(study, other)
    # That a black box has no AIC needs no saying.
    reasons = {
        name: why
        for name, why in study.unrankable.items()
        if study.fits[name].df > 0 and name not in study.matching_aic
    }
    for why in dict.fromkeys(reasons.values()):
        first, *others = (called(name) for name, own in reasons.items() if own == why)
        also = f" The same holds for {listing(others, len(others))}." if others else ""
        yield f"AIC and BIC cannot rank {first}: {why}.{also}"


def _own(study: Evidence, name: str, traps: Sequence[Finding]) -> Iterator[str]:
    """The folds do not repeat a problem of the whole fit, nor what a trap explains, nor a level of a few rows."""
    problems = study.fits[name].problems
    said = {*map(kind_of, problems), "rare level"}
    if any(trap.kind == "term is the groups" and name in trap.models for trap in traps):
        said.add("unseen")
    yield from problems
    yield from (note for note in study.risks[name].notes if kind_of(note) not in said)
    if (loo := study.approximate_loo.get(name)) and loo.warning:
        yield loo.warning


def _unanswered(study: Evidence, other: Evidence | None) -> Iterator[str]:
    if study.question is None:
        return
    purpose = replace(study.question, is_of_new_groups=not study.question.is_of_new_groups).purpose
    if absent := [called(name) for name in study.risks if other is None or name not in other.risks]:
        yield f"{listing(absent, len(absent))} could not be cross-validated for {purpose}."


def _independence(study: Evidence) -> Iterator[str]:
    if (
        study.ranked
        and study.question is None
        and study.experiment.in_memory
        and (groups := study.experiment.data.grouped_by) is not None
    ):
        yield f"AIC treats rows as independent, while the held-out log score is for new groups ({groups})."


def _unclustered(study: Evidence) -> Iterator[str]:
    """Folds keep groups whole for every model, but only some kinds of model can cluster their errors."""
    if not study.experiment.in_memory or (groups := study.experiment.data.grouped_by) is None:
        return
    names = [
        called(name)
        for name, fit in study.fits.items()
        if isinstance(fit.core, EstimatedFit)
        and fit.core.model.grouping is None
        and not fit.design.formula.random
    ]
    if names:
        whose = listing(names, len(names))
        yield f"The standard errors of {whose} are not clustered by {groups}, and may be too small."
