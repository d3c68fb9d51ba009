"""The few sentences that state and back the recommendation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from twocultures.evidence.base import Evidence
from twocultures.evidence.findings import Finding, called
from understanding.display import Percent, Text
from understanding.errors import counted, listing

_LARGE_GAIN = 0.1
_VISIBLE_LUCK = 0.005


def sentences(study: Evidence, causes: Sequence[Finding], traps: Sequence[Finding]) -> Iterator[Text]:
    """The first paragraph is the answer, and the others qualify it."""
    yield Text([*_answer(study), *_against_the_mean(study), _caveat(study, traps)], lead=True)
    if len(study.risks) > 1:
        yield Text([*_ties(study), *_luck(study)])
    if "AIC" in study.picks:
        reasons = [part for cause in causes for part in (" ", *cause.text.parts)]
        yield Text([_criteria(study), *reasons])
    if study.test is not None:
        yield Text(_on_test(study))
    yield from (trap.text for trap in traps)


def _answer(study: Evidence) -> list[object]:
    standings, name, best = study.standings, study.recommended, study.best
    score = [f"{study.scorer.label} ", standings.interval(name)]
    if len(study.risks) == 1:
        return [f"{called(name)} has ", *score, "."]
    if name == best:
        return [f"Recommended: {called(name)}, which predicts best, with ", *score, "."]
    gap = standings.shortfall(name).estimate
    # A percentage of what an AUC lacks from 1 would be read as a percentage of the AUC.
    behind = Percent(standings.relative(gap, best)) if study.scorer.sign > 0 else gap
    return [
        *(f"Recommended: {called(name)}, with ", *score, f". It is simpler than the best, {called(best)}, "),
        *(["tied with it, and ", behind, " behind."] if gap else ["and predicts as well."]),
    ]


def _against_the_mean(study: Evidence) -> list[object]:
    standings, label = study.standings, study.scorer.label
    if not np.isfinite(standings.baseline):
        return []
    name = "the class shares" if study.experiment.target.classes else "the mean"
    mean, gain = [f"predicting {name} (", standings.baseline, ")"], standings.gain(study.recommended)
    if standings.beats_the_mean and gain > 0:
        if study.scorer.sign > 0:
            return [f" Its {label} is ", Percent(gain), " below that of ", *mean, "."]
        return [" It goes ", Percent(gain), " of the way from ", *mean, " to a perfect score."]
    if standings.beats_the_mean:
        return [" It does no better than ", *mean, f", although {called(study.best)} does."]
    subject = "It does not clearly beat" if len(study.risks) == 1 else "No model clearly beats"
    doubt = [": a gain of ", Percent(gain), " is too uncertain on these rows"] if gain >= _LARGE_GAIN else []
    return [f" {subject} ", *mean, *doubt, "."]


def _caveat(study: Evidence, traps: Sequence[Finding]) -> str:
    """A trap that undoes the answer belongs beside it."""
    for trap in traps:
        if trap.kind == "leak":
            return f" But {trap.columns[0]} may give the answer away."
        winner = min(trap.risks, key=lambda name: study.scorer.sign * trap.risks[name])
        if winner not in study.tied:
            return f" But {called(winner)} is best once the {trap.kind} are held out together."
    return ""


def _ties(study: Evidence) -> list[object]:
    standings, best = study.standings, study.best
    others = sorted(
        (name for name in study.risks if name != best), key=lambda n: standings.shortfall(n).estimate
    )
    if tied := [name for name in others if name in standings.tied]:
        allowing = f", allowing for {len(others):,} comparisons" if len(others) > 1 else ""
        return [f"{listing(map(called, tied), most=5)} cannot be told from {called(best)}{allowing}."]
    lead = "The gap is real: " + ("" if len(others) == 1 else "the nearest rival, ")
    return [
        f"{lead}{called(others[0])}{',' * (len(others) > 1)} is behind by ",
        standings.shortfall(others[0]).interval(),
        ".",
    ]


def _luck(study: Evidence) -> list[object]:
    estimate = study.risks[study.best].estimate
    if not study.standings.relative(abs(study.corrected_risk - estimate), study.best) >= _VISIBLE_LUCK:
        return []
    return [
        f" Being picked from {len(study.risks):,} flatters {called(study.best)}: expect ",
        study.corrected_risk,
        ", not ",
        estimate,
        ".",
    ]


def _criteria(study: Evidence) -> str:
    picks = study.picks | {"risk": study.best_ranked}
    judges: dict[str, list[str]] = {}
    for judge, name in picks.items():
        judges.setdefault(name, []).append(judge)
    among = "Among the models that AIC can rank, " if study.best_ranked != study.best else ""
    if len(judges) == 1:
        return f"{among}AIC, BIC and risk agree on {called(study.best_ranked)}."
    clauses = [f"{listing(who)} prefer{'s' * (len(who) == 1)} {called(name)}" for name, who in judges.items()]
    return f"{among}{'; '.join(clauses)}."


def _on_test(study: Evidence) -> list[object]:
    table, name = study.test_table, study.recommended
    assert table is not None
    parts = [
        f"On {counted(int(table['n'].iloc[0]), 'test row')}, {called(name)} scores ",
        study.test_risks[name].interval,
    ]
    winner = table["delta"].idxmin()
    if table.loc[name, "delta"] == 0:
        return [*parts, ", the best there." if len(table) > 1 else "."]
    how = "clearly better" if table.loc[name, "delta_lower"] > 0 else "better, but not clearly"
    return [*parts, f"; {called(winner)} scores ", study.test_risks[winner].estimate, f", which is {how}."]
