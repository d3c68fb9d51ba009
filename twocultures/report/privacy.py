"""A summary that refers to rows by their positions alone."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from understanding.display import Block, Facts, Note, Plot, Summary, Table, Text
from understanding.display.row_names import by_position

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def without_row_labels(summary: Summary) -> Summary:
    """The summary's details must be computed already. A table's own index is its subject, and stays."""
    return replace(summary, blocks=list(map(_block, summary.blocks)))


def unlabelled(value: Any) -> Any:
    """Text, or the text within lists and dicts."""
    match value:
        case str():
            return by_position(value)
        case dict():
            return {key: unlabelled(each) for key, each in value.items()}
        case _ if type(value) in (list, tuple):
            return list(map(unlabelled, value))
    return value


def _block(block: Block) -> Block:
    match block:
        case Summary():
            return without_row_labels(block)
        case Text():
            return replace(block, parts=unlabelled(block.parts))
        case Note():
            return replace(block, text=by_position(block.text))
        case Facts():
            return Facts(unlabelled(dict(block.values)))
        case Table():
            frame = block.frame.copy()
            for place, (_, cells) in enumerate(block.frame.items()):
                if cells.dtype.kind == "O" and any(isinstance(cell, str) and "(#" in cell for cell in cells):
                    frame.isetitem(place, cells.map(unlabelled))
            return replace(block, frame=frame)
        case Plot():
            return replace(block, draw=lambda: _figure(block.draw(), block.is_given))
    return block


def _figure(figure: Figure, is_given: bool) -> Figure:
    """Text that names a row carries `name_rows` as its label. The user's own figure keeps its names."""
    if is_given and any(_named_rows(figure)):
        figure = deepcopy(figure)
    for text, name in _named_rows(figure):
        text.set_text(name.removeprefix("row "))
    return figure


def _named_rows(figure: Figure) -> Iterator[tuple[Any, str]]:
    for ax in figure.axes:
        for text in ax.texts:
            if (name := by_position(str(text.get_label()))) != text.get_label():
                yield text, name
