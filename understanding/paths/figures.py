"""The path diagram: blocks in columns by their depth, each with its indicators beneath it."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from understanding.arrays import Bools, Floats
from understanding.display.theme import GREY, INK, PALETTE, literal, new_figure
from understanding.paths.algorithm import Structure

_MOST_LISTED, _LONGEST = 8, 14
# In inches.
_WIDTH, _LINE, _BETWEEN = 7.0, 0.135, 0.75


def path_diagram(
    structure: Structure, paths: pd.DataFrame, loadings: pd.DataFrame, weights: pd.DataFrame, r2: pd.Series
) -> Figure:
    texts = [
        _listed(weights if is_formed else loadings, name, is_formed, r2[name])
        for name, is_formed in zip(r2.index, structure.formative, strict=True)
    ]
    halves = np.array([(text.count("\n") + 2) * _LINE / 2 for text in texts])
    places = _places(structure.arrows, halves)
    height = float((places[:, 1] + halves).max() + 0.3)
    figure, ax = new_figure(height=height)
    figure.set_layout_engine("none")
    ax.set(xlim=(0, _WIDTH), ylim=(height, 0), position=(0, 0, 1, 1))
    ax.set_axis_off()
    boxes = [
        ax.text(
            *place,
            "\n".join(map(literal, text.split("\n"))),
            ha="center",
            va="center",
            fontsize=7.5,
            color=INK,
            zorder=3,
            bbox={
                "boxstyle": "square,pad=0.5" if is_formed else "round,pad=0.5",
                "facecolor": "#F3F4F6",
                "edgecolor": GREY,
            },
        )
        for text, place, is_formed in zip(texts, places, structure.formative, strict=True)
    ]
    figure.draw_without_rendering()
    frames = [box.get_window_extent().transformed(ax.transData.inverted()) for box in boxes]
    reach = np.array([[abs(frame.width), abs(frame.height)] for frame in frames]) / 2 + 0.1
    labelled: list[Floats] = []
    for (target, source), path in zip(np.argwhere(structure.arrows.T), paths.itertuples(), strict=True):
        bend, line = _route(places, reach, source, target, height)
        colour = PALETTE[int(path.estimate < 0)]
        arrow = FancyArrowPatch(
            places[source],
            places[target],
            patchA=boxes[source].get_bbox_patch(),
            patchB=boxes[target].get_bbox_patch(),
            connectionstyle=f"arc3,rad={bend}",
            arrowstyle="-|>",
            mutation_scale=11,
            color=colour,
            linewidth=0.7 + 2 * min(abs(path.estimate), 1),
            linestyle="--" if path.lower <= 0 <= path.upper else "-",
        )
        ax.add_patch(arrow)
        # The label goes as near the middle as the other labels allow.
        room = np.min(
            [np.full(len(line), 0.35), *(np.linalg.norm(line - other, axis=1) for other in labelled)], axis=0
        )
        labelled.append(line[np.argmax(room - 0.1 * np.abs(np.linspace(-1, 1, len(line))))])
        backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
        ax.text(
            *labelled[-1],
            f"{path.estimate:.2f}",
            ha="center",
            va="center",
            fontsize=8,
            color=colour,
            bbox=backing,
        )
    return figure


def _listed(table: pd.DataFrame, block: str, is_formed: bool, r2: float) -> str:
    values = table.loc[block, "estimate"]
    lines = [
        block[: _LONGEST + 4],
        *([] if np.isnan(r2) else [f"R² {r2:.2f}"]),
        *(["weights:"] if is_formed else []),
    ]
    lines += [
        f"{name if len(name) <= _LONGEST else name[:4] + '…' + name[5 - _LONGEST :]}  {value:.2f}"
        for name, value in values.head(_MOST_LISTED).items()
    ]
    return "\n".join(
        [*lines, *([f"{len(values) - _MOST_LISTED} more"] if len(values) > _MOST_LISTED else [])]
    )


def _places(arrows: Bools, halves: Floats) -> Floats:
    """Columns are staggered, so that a path that skips one has room to pass."""
    depth = np.zeros(len(arrows), dtype=int)
    for target in range(len(arrows)):
        depth[target] = max(depth[arrows[:, target]] + 1, default=0)
    places = np.column_stack([0.7 + (_WIDTH - 1.4) * depth / depth.max(), np.zeros(len(depth))])
    for column in range(depth.max() + 1):
        sizes = 2 * halves[depth == column] + _BETWEEN
        stagger = (2 * halves.max() + 0.3) * (column % 2) if depth.max() > 1 and len(sizes) == 1 else 0
        places[depth == column, 1] = np.cumsum(sizes) - sizes / 2 - sizes.sum() / 2 - stagger
    places[:, 1] += 0.3 - (places[:, 1] - halves).min()
    return places


def _route(places: Floats, reach: Floats, source: int, target: int, height: float) -> tuple[float, Floats]:
    """The slightest bend that passes the other blocks, and the points of the path that no block covers."""
    start, end, along = places[source], places[target], np.linspace(0, 1, 60)[:, None]
    routes = []
    for bend in (0, *(side * size for size in (0.1, 0.2, 0.3, 0.45, 0.6) for side in (1, -1))):
        control = (start + end) / 2 + bend * np.array([start[1] - end[1], end[0] - start[0]])
        line = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
        covered = (np.abs(line[:, None] - places) < reach).all(axis=2)
        hidden = (
            np.delete(covered, [source, target], axis=1).sum()
            + (np.abs(line[:, 1] - height / 2) > height / 2).sum()
        )
        seen = line[~covered.any(axis=1)]
        routes.append((hidden, bend, seen if len(seen) else line))
    return min(routes, key=lambda route: route[0])[1:]
