"""Whatever can be reported, as one `Summary`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from twocultures.report.performance import ValidationTable
from twocultures.report.relabelling import for_a_journal, named_once, relabelled, with_footnotes
from twocultures.report.wording import Worded, Wording, as_names
from understanding.additive.model import AdditiveFit
from understanding.display import Block, Described, Detail, Facts, Note, Plot, Summary, Table, Text
from understanding.display.grid import shown_blocks
from understanding.display.noted import NotedFrame
from understanding.display.row_names import LABEL
from understanding.effects.means import MarginalTable
from understanding.effects.table import Effects
from understanding.errors import OptionError, TwoCulturesError, require_choice
from understanding.parametric import EffectsFit
from understanding.survival.product_limit import KaplanMeier

_RELABELLED = (MarginalTable, Effects, NotedFrame, KaplanMeier)


@runtime_checkable
class Drawn(Protocol):
    """A matplotlib Figure, or what belongs to one: its Axes, or a seaborn grid."""

    figure: Any


type Reportable = (
    Described | Block | pd.DataFrame | pd.Series | Drawn | Sequence[Reportable] | Mapping[str, Reportable]
)


@dataclass(frozen=True, eq=False, repr=False)
class Captioned(Described):
    """A figure, table or result with its caption, for a report.

    Attributes
    ----------
    text : str
        The caption.
    result : Figure, DataFrame or result
        What it describes.
    """

    text: str
    result: Reportable
    drop: Sequence[str]

    def summary(self) -> Summary:
        return self.worded(wording_of(self.result))

    def worded(self, wording: Wording) -> Summary:
        """A table stands without its result's figures. Its own title may say what its numbers are, so that stays."""
        if isinstance(self.result, _RELABELLED):
            summary = _relabelled(self.result, wording)
        else:
            summary = as_summary(self.result, wording=wording)
        own = in_full(without_details(summary, plots=True))
        if isinstance(self.result, Effects):
            # The same effects over the quartiles, and standardised, would be further tables under one caption.
            kept = [block for block in own.blocks if not isinstance(block, Table) or "change" in block.frame]
            own = replace(own, blocks=[named_once(b) if isinstance(b, Table) else b for b in kept])
        tables, plots = ([block for block in own.blocks if isinstance(block, kind)] for kind in (Table, Plot))
        columns = [name for table in tables if isinstance(table, Table) for name in table.frame]
        for name in self.drop:
            require_choice("column to drop", name, columns)
        if not tables and not plots:
            raise OptionError(
                f"The caption {self.text!r} has no table or figure. Make it a key of a dict instead."
            )
        level = self.result.level if isinstance(self.result, MarginalTable) else None
        blocks: list[Block] = []
        # Facts above the caption would seem to belong to the table before it.
        for block in sorted(own.blocks, key=lambda block: isinstance(block, Facts)):
            if isinstance(block, Table):
                shown = for_a_journal(block, self.drop, level)
                title = block.title or (own.title if isinstance(self.result, NotedFrame) else "")
                legend = " ".join(filter(None, [title and f"{title.rstrip('.')}.", block.legend]))
                blocks.append(replace(shown, title=self.text, legend=legend) if block is tables[0] else shown)
            elif not isinstance(block, Plot):
                blocks.append(block)
            elif not tables:
                blocks.append(replace(block, caption=self.text) if block is plots[0] else block)
        return Summary("", blocks)


def caption(text: str, result: Reportable, *, drop: str | Sequence[str] | None = None) -> Captioned:
    """Give a figure or a table its caption in a report.

    Parameters
    ----------
    text : str
        The caption, with any number that you want it to have.
    result : Figure, DataFrame or result
        Of a result, the first table takes the caption; if it has none, its first figure. Of effects, only the
        average changes and their ratios are shown.
    drop : str or list of str, optional
        Columns of the table to leave out, such as ``["std_error", "df"]``.

    Returns
    -------
    Captioned
        For `write_report`, in place of the result.

    Examples
    --------
    >>> cars = tc.datasets.load("mpg")
    >>> tc.to_markdown(tc.caption("Table 1. Mileage", cars[["hwy"]].describe())).splitlines()[0]
    '**Table 1. Mileage**'
    """
    if not isinstance(text, str):
        raise OptionError(
            f"A caption's text comes first, as in caption('Figure 1', figure), not a {type(text).__name__}."
        )
    return Captioned(text, result, as_names("drop", drop))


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


def wording_of(results: Reportable) -> Wording:
    """The labels that any table among the results has hold for the others too."""
    tables = [result.wording for result in results_in(results) if isinstance(result, Worded)]
    return Wording(
        {name: label for own in tables for name, label in own.labels.items()},
        {name: words for own in tables for name, words in own.levels.items()},
    )


def as_summary(
    results: Reportable,
    describe: Callable[[Described], Summary] = methodcaller("summary"),
    wording: Wording | None = None,
) -> Summary:
    """A list becomes sections, a dict sections under its keys, and a string paragraphs, cut at its blank lines."""
    wording = wording or wording_of(results)
    match results:
        case Summary():
            return results
        case Captioned():
            return results.worded(wording)
        case _ if isinstance(results, _RELABELLED) and (wording.labels or wording.levels):
            return _relabelled(results, wording)
        case ValidationTable():
            return with_footnotes(results.summary(), wording)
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
            paragraphs = re.split(r"\n\s*\n", results.strip())
            return Summary("", [Text(re.sub(r"[ \r\t]*\n[ \t]*", " ", text).strip()) for text in paragraphs])
        case Mapping():
            return Summary(
                "",
                [
                    titled(as_summary(result, describe, wording), str(name))
                    for name, result in results.items()
                ],
            )
        case Sequence():
            return Summary("", [as_summary(result, describe, wording) for result in results])
        case _ if isinstance(results, Block.__value__):
            return Summary("", [results])
    raise OptionError(
        f"A {type(results).__name__} cannot be reported. Pass a result, such as a fit or a comparison, "
        "a DataFrame, a matplotlib figure, or a list or dict of these."
    )


def _relabelled(result: Described, wording: Wording) -> Summary:
    variables = result.variables if isinstance(result, MarginalTable) else ()
    return relabelled(result.summary(), wording, variables[0] if len(variables) == 1 else None)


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
