"""Several models' held-out predictions, on shared axes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from prediction.risk.result import Risk
from understanding.display import Block, Plot
from understanding.display.text import wrap

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEGEND_WIDTH = 28


def held_out_plots(risks: Mapping[str, Risk]) -> list[Block]:
    """With more than two classes, the figure is the first model's own."""
    name, first = next(iter(risks.items()))
    if first.losses.target.outcome == "classes":
        return [Plot(first.plot, f"Held-out classes of {name}, as shares of each observed class.")]
    draw, caption = {
        "number": (
            _observed_against_predicted,
            "Each row as predicted by a fit that did not see it. A perfect model would follow the dashed line.",
        ),
        "survival": (
            _brier_and_calibration,
            "Held-out curves. A lower Brier score is better at that time; calibration near the diagonal means that "
            "the chances can be taken at face value.",
        ),
        "event": (
            _roc_and_calibration,
            "Held-out probabilities. A ROC curve far above the diagonal separates the classes well; "
            "calibration near it means that the probabilities can be taken at face value.",
        ),
    }[first.losses.target.outcome]
    return [Plot(partial(draw, risks), caption)]


def _brier_and_calibration(risks: Mapping[str, Risk]) -> Figure:
    from prediction.risk.figures import brier_and_calibration

    return brier_and_calibration(
        {name: (risk.brier_curve(), risk.calibration()) for name, risk in risks.items()}
    )


def _roc_and_calibration(risks: Mapping[str, Risk]) -> Figure:
    from prediction.analysis.figures import REFERENCE, thinned
    from understanding.display.theme import DASHES, PALETTE, literal, new_figure

    figure, (left, right) = new_figure(1, 2, height=3.5)
    reach = 0.0
    colors = (PALETTE[1], PALETTE[0], *PALETTE[2:])  # the recommended model is orange throughout a report
    for (name, risk), color, dashes, marker in zip(risks.items(), colors, DASHES, "os^D", strict=False):
        roc, bins, style = risk.roc(), risk.calibration().curve, {"color": color, "linestyle": dashes}
        label = "\n".join(wrap(f"{literal(name)}: {roc.auc:.3f}", _LEGEND_WIDTH))
        left.plot(
            *thinned(roc.curve)[["false_positive_rate", "sensitivity"]].to_numpy().T, label=label, **style
        )
        right.plot(bins["predicted"], bins["observed"], marker=marker, markersize=4, linewidth=1.2, **style)
        reach = max(reach, bins["predicted"].max(), bins["observed"].max())
    for ax, end in ((left, 1), (right, min(1, 1.1 * reach))):
        ax.plot([0, end], [0, end], **REFERENCE, zorder=1)
    left.set(xlabel="false positive rate", ylabel="sensitivity")
    left.legend(loc="lower right", title="AUC", title_fontsize=9, fontsize=8, alignment="left")
    left.set_title("ROC")
    right.set(xlabel="predicted probability", ylabel="share of events")
    right.set_title("Calibration")
    return figure


def _observed_against_predicted(risks: Mapping[str, Risk]) -> Figure:
    from prediction.analysis.figures import REFERENCE
    from understanding.display.theme import INK, literal, new_figure, scatter

    rows, columns = (2, 2) if len(risks) == 4 else (1, len(risks))
    figure, axes = new_figure(rows, columns, height=2.9 * rows, sharex=True, sharey=True, squeeze=False)
    for ax, (name, risk) in zip(axes.flat, risks.items(), strict=True):
        scored = next(risk.table.repeats())
        scatter(ax, scored.predicted, scored.observed)
        centre = float(scored.observed.mean())
        ax.axline((centre, centre), slope=1, **REFERENCE)
        ax.set_title("\n".join(wrap(literal(name), 72 // max(columns, 2))))
    figure.supxlabel("predicted when held out", fontsize=10, color=INK)
    figure.supylabel(literal(risk.table.target.name), fontsize=10, color=INK)
    return figure
