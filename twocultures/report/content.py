"""Whatever can be reported, as one `Summary`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from understanding.additive.model import AdditiveFit
from understanding.display import Block, Described, Detail, Note, Plot, Summary, Table, Text
from understanding.display.grid import shown_blocks
from understanding.display.row_names import LABEL
from understanding.errors import OptionError, TwoCulturesError
from understanding.parametric import EffectsFit


@runtime_checkable
class Drawn(Protocol):
    """A matplotlib Figure, or what belongs to one: its Axes, or a seaborn grid."""

    figure: Any


type Reportable = (
    Described | Block | pd.DataFrame | pd.Series | Drawn | Sequence[Reportable] | Mapping[str, Reportable]
)


@dataclass(frozen=True, eq=False, repr=False)
class Captioned(Described):
    """What `caption` returns."""

    text: str
    result: Reportable

    def summary(self) -> Summary:
        own = in_full(without_details(as_summary(self.result), plots=True))
        blocks = list(own.blocks)
        places = [at for kind in (Table, Plot) for at, block in enumerate(blocks) if isinstance(block, kind)]
        if not places:
            raise OptionError(
                f"The caption {self.text!r} has no table or figure. Make it a key of a dict instead."
            )
        match blocks[places[0]]:
            case Table() as table:
                # The result's own title may say what its numbers are.
                legend = " ".join(filter(None, [own.title and f"{own.title.rstrip('.')}.", table.legend]))
                blocks[places[0]] = replace(table, title=self.text, legend=legend)
            case Plot() as plot:
                blocks[places[0]] = replace(plot, caption=self.text)
        return Summary("", blocks)


def caption(text: str, result: Reportable) -> Captioned:
    """Give a figure or a table its caption in a report.

    Parameters
    ----------
    text : str
        The caption, with any number that you want it to have.
    result : Figure, DataFrame or result
        Of a result, the first table takes the caption; if it has none, its first figure.

    Examples
    --------
    >>> import twocultures as tc
    >>> cars = tc.datasets.load("mpg")
    >>> tc.to_markdown(tc.caption("Table 1. Mileage", cars[["hwy"]].describe())).splitlines()[0]
    '**Table 1. Mileage**'
    """
    if not isinstance(text, str):
        raise OptionError(
            f"A caption's text comes first, as in caption('Figure 1', figure), not a {type(text).__name__}."
        )
    return Captioned(text, result)


def results_in(results: Reportable) -> Iterator[object]:
    """Each result, out of its lists, dicts and captions."""
    match results:
        case Captioned():
            yield from results_in(results.result)
        case Mapping() | list() | tuple():
            for result in results.values() if isinstance(results, Mapping) else results:
                yield from results_in(result)
        case _:
            yield results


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
        case pd.Series():
            return Summary("", [Table(results.to_frame("" if results.name is None else results.name))])
        case Drawn():
            # Axes may lie in a subfigure, whose own figure is the whole one.
            return Summary("", [Plot(lambda: results.figure.figure, "", is_given=True)])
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
        "a DataFrame, a matplotlib figure, or a list or dict of these."
    )


def with_effects(result: Described) -> Summary:
    """A result's summary. A fit with coefficients gains its effects, unless it brings details of its own."""
    own = result.summary()
    if not isinstance(result, EffectsFit) or _has_details(own):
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


def or_left_out(draw: Callable[[Plot], str], write: Callable[[Text], str], plot: Plot) -> str:
    try:
        return draw(plot)
    except TwoCulturesError as refusal:
        return write(left_out(refusal))
