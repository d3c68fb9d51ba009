"""A result describes itself once, as a `Summary`; only the renderers round and escape."""

from understanding.display.blocks import (
    Block,
    Code,
    Criterion,
    Detail,
    Facts,
    Format,
    Interval,
    Note,
    Percent,
    Plot,
    PValue,
    Rounded,
    Section,
    Table,
    Text,
    WithError,
)
from understanding.display.summary import Described, Summary

__all__ = [
    "Block",
    "Code",
    "Criterion",
    "Described",
    "Detail",
    "Facts",
    "Format",
    "Interval",
    "Note",
    "PValue",
    "Percent",
    "Plot",
    "Rounded",
    "Section",
    "Summary",
    "Table",
    "Text",
    "WithError",
]
