"""The tables of a comparison's summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pandas as pd

from twocultures.evidence.base import Evidence
from understanding.display import Block, Plot, Summary, Table, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERVALS = {"risk": ("risk_lower", "risk_upper"), "delta": ("joint_lower", "joint_upper")}


def _labels(study: Evidence) -> dict[str, str]:
    labels = {"risk": study.scorer.label, "delta": "behind best", "gain": "vs mean"}
    if study.standings.baseline_has_offset:
        labels["gain"] = "vs offset"
    elif study.scorer.need is not None:
        labels["gain"] = "vs no terms"
    return labels


def _side_by_side(study: Evidence) -> Table:
    table, title = study.table, ""
    criteria = ["df", "aic", "bic"] if study.ranked else ["df"] * int(table["df"].notna().any())
    if (question := study.question) is not None:
        aic, df = (
            pd.Series(study.matching_aic, dtype=float),
            "df" if question.is_of_new_groups else "conditional_df",
        )
        table = table.assign(aic=aic, df=table.loc[aic.index, df])
        title = f"For {question.purpose}, with {question.criterion}"
        criteria = ["df", "aic"] if len(aic) else []
    return Table(
        table[[*criteria, *_INTERVALS, *_INTERVALS["risk"], *_INTERVALS["delta"], "gain"]],
        title,
        formats={} if study.scorer.is_logarithm else {"gain": "percent"},
        intervals=_INTERVALS,
        labels=_labels(study),
        spans={
            **({"likelihood": criteria} if "aic" in criteria else {}),
            "cross-validation": ["risk", "delta", "gain"],
        },
        highlight=[study.recommended],
    )


def tables(study: Evidence, other: Evidence | None) -> Iterator[Table]:
    """`other` is the same comparison for the other question that random effects pose."""
    labels = _labels(study)
    yield _side_by_side(study)
    if other is not None:
        yield _side_by_side(other)
    if (scores := study.stated_log_scores.dropna(subset="log_score"))["aic_per_row"].count():
        has_gaps = len(scores) > 1 and study.scorer.name not in ("log_score", "log_loss")
        intervals = {"log_score": ("lower", "upper")} | ({"delta": _INTERVALS["delta"]} if has_gaps else {})
        yield Table(
            scores if has_gaps else scores.drop(columns=["delta", *_INTERVALS["delta"]]),
            "Whole distributions: the held-out log score, which AIC / 2n estimates"
            if study.question is None
            else f"Whole distributions, for {study.question.purpose}",
            intervals=intervals,
            labels={"aic_per_row": "AIC / 2n", "log_score": "log score", "delta": "behind best"},
            highlight=[study.recommended],
        )
    if loo := study.approximate_loo:
        frame = pd.DataFrame([each.elpd for each in loo.values()], columns=["elpd", "lower", "upper"])
        frame.index = pd.Index(list(loo), name="model")
        yield Table(
            frame.assign(
                from_aic=-study.table["aic" if study.question is None else "conditional_aic"] / 2
            ).dropna(axis=1, how="all"),
            "PSIS-LOO: the expected log predictive density (higher is better)",
            formats={"elpd": "criterion", "from_aic": "criterion"},
            intervals={"elpd": ("lower", "upper")},
            labels={"from_aic": "-AIC / 2"},
        )
    if filled := study.risks_on_all_rows:
        rows = {name: [risk.n, *risk.interval] for name, risk in filled.items()}
        frame = pd.DataFrame.from_dict(rows, orient="index", columns=["n", "risk", *_INTERVALS["risk"]])
        title = "With the incomplete rows too (not comparable with the risks above)"
        yield Table(frame.rename_axis("model"), title, {"n": "count"}, {"risk": _INTERVALS["risk"]}, labels)
    if study.test_table is not None:
        shown = study.test_table.drop(columns=["delta_lower", "delta_upper"])
        yield Table(shown, "On the test rows", {"n": "count"}, _INTERVALS, labels)


def complexity_section(table: pd.DataFrame, label: str, plot: Callable[[], Figure]) -> Summary:
    labels = {
        "effective_df": "effective df",
        "std_error": "Monte Carlo error",
        "risk": label,
    }
    about = (
        "Effective degrees of freedom count how closely a model follows its own responses, searching and tuning "
        "included."
    )
    blocks: list[Block] = [Text(about), Table(table.dropna(axis=1, how="all"), labels=labels)]
    if table["effective_df"].count() > 1:
        blocks.append(Plot(plot, "Risk against complexity, with 95% intervals for both."))
    return Summary("Complexity", blocks)
