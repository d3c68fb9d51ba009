"""Whatever can be reported, as one `Summary`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import methodcaller

import pandas as pd

from understanding.additive.model import AdditiveFit
from understanding.display import Block, Described, Detail, Note, Plot, Summary, Table, Text
from understanding.display.grid import shown_blocks
from understanding.display.row_names import LABEL
from understanding.errors import OptionError, TwoCulturesError
from understanding.parametric import ParametricFit

type Reportable = Described | Block | pd.DataFrame | Sequence[Reportable] | Mapping[str, Reportable]


def as_summary(
    results: Reportable, describe: Callable[[Described], Summary] = methodcaller("summary")
) -> Summary:
    """A list becomes sections, a dict sections under its keys, and a string a paragraph."""
    match results:
        case Summary():
            return results
        case Described():
            return describe(results)
        case pd.DataFrame():
            return Summary("", [Table(results)])
        case str():
            return Summary("", [Text(results)])
        case Mapping():
            return Summary(
                "", [titled(as_summary(result, describe), str(name)) for name, result in results.items()]
            )
        case Sequence():
            return Summary("", [as_summary(result, describe) for result in results])
        case _ if isinstance(results, Block.__value__):
            return Summary("", [results])
    raise OptionError(
        f"A {type(results).__name__} cannot be reported. Pass a result, such as a fit or a comparison, "
        "a DataFrame, or a list or dict of these."
    )


def with_effects(result: Described) -> Summary:
    """A result's summary. A fit with coefficients gains its effects, unless it brings details of its own."""
    own = result.summary()
    if not isinstance(result, ParametricFit) or _has_details(own):
        return own
    if not (result.design.in_memory and result.design.formula.terms):
        return own
    curves = [Plot(result.plot_effects, "Each variable's effect on the average prediction.")]
    if isinstance(result, AdditiveFit):  # it draws these itself
        curves = []
    effects = Detail(lambda: [Summary("Effects", [*result.effects().summary().blocks, *curves])])
    return replace(own, blocks=[*own.blocks, effects])


def _has_details(block: Block) -> bool:
    return any(map(_has_details, block.blocks)) if isinstance(block, Summary) else isinstance(block, Detail)


def titled(summary: Summary, title: str) -> Summary:
    """The summary under another title, with its own as the first line."""
    own = [Text(summary.title, lead=True)] if summary.title not in ("", title) else []
    return Summary(title, [*own, *summary.blocks])


def in_full(summary: Summary) -> Summary:
    """The summary with its details computed, and untitled sections merged into their parents."""
    return replace(summary, blocks=_computed(summary.blocks, frozenset()))


def without_details(summary: Summary, *, plots: bool) -> Summary:
    blocks = shown_blocks(summary.blocks, details=False, plots=plots)
    return replace(
        summary, blocks=[without_details(b, plots=plots) if isinstance(b, Summary) else b for b in blocks]
    )


def _computed(blocks: Sequence[Block], said: frozenset[Note]) -> list[Block]:
    """A subsection does not repeat what its section has `said`."""
    computed: list[Block] = []
    own = said | {block for block in blocks if isinstance(block, Note)}
    for block in blocks:
        match block:
            case Note() if block in said:
                pass
            case Detail():
                try:
                    computed += _computed(block.make(), own)
                except TwoCulturesError as refusal:
                    computed.append(left_out(refusal))
            case Summary():
                inner = _computed(block.blocks, own)
                computed += [Summary(block.title, inner)] if block.title and inner else inner
            case _:
                computed.append(block)
    return computed


def left_out(refusal: TwoCulturesError) -> Text:
    """A part that cannot be computed says why, in plain text: it is no warning about the rest of the report."""
    # An error names its row by label alone, which a report must not repeat.
    return Text(
        "Left out: " + re.sub(rf"\bat row (?:{LABEL}|[\w.]*\([^)]*\)|\S*\w)", "at one row", str(refusal))
    )
