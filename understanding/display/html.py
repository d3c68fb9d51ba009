"""A `Section` as HTML: a fragment for a notebook, or the body of a report."""

import math
from collections.abc import Callable, Sequence
from html import escape
from itertools import batched

from understanding.display.blocks import Block, Code, Facts, Note, Plot, Section, Table, Text
from understanding.display.grid import Column, Grid, lay_out, shown_blocks, spans_of
from understanding.display.rounding import show, split_number, visible

# Colours are inherited or translucent, so that a fragment suits light and dark notebooks alike.
STYLE = """
.tc{line-height:1.5;overflow-wrap:anywhere}
.tc p{max-width:46em;margin:.7em 0}
.tc .lead{font-weight:600}
.tc .note{border-left:3px solid #e69f00;padding:.1em 0 .1em .8em}
.tc dl{display:grid;grid-template-columns:fit-content(45%) 1fr;gap:.15em 1.4em;margin:.8em 0}
.tc dt{opacity:.72;font-weight:400;float:none;width:auto;margin:0;padding:0}
.tc dd{margin:0;padding:0;float:none;width:auto;font-variant-numeric:tabular-nums}
.tc dl>div{display:contents}
.tc dl.brief{display:flex;flex-wrap:wrap;gap:.5em 2.2em}
.tc dl.brief>div{display:block}
.tc .brief dt{font-size:.88em}
.tc pre,.tc .scroll{overflow-x:auto;margin:.8em 0}
.tc .title{font-weight:600;margin:1.3em 0 -.5em}
.tc table{border-collapse:collapse;table-layout:auto;margin:0;font-variant-numeric:tabular-nums}
.tc table tr{background:none}
.tc table :is(th,td){padding:.3em .7em;text-align:left;vertical-align:baseline;overflow-wrap:break-word}
.tc thead th{font-weight:600;vertical-align:bottom}
.tc thead tr:last-child,.tc tbody tr:last-child{border-bottom:1px solid #8889}
.tc table tbody th{font-weight:400}
.tc table .long{min-width:11em;overflow-wrap:anywhere}
.tc table .number{text-align:right}
.tc td.number{white-space:nowrap}
.tc tr.footer~tr td.number{white-space:normal}
.tc table .span{text-align:center;border-bottom:1px solid #8886}
.tc table tr.footer{border-top:1px solid #8889}
.tc table tr.indented>:first-child{padding-left:1.9em}
.tc .legend{font-size:.9em}
.tc .bounds{display:inline-block;text-align:left;opacity:.72}
.tc table tr.highlight{background:#0072b21c}
.tc tr.highlight th{font-weight:600}
"""
_MOST_COLUMNS = 9
_LONG_TEXT = 22
_BRIEF_FACT = 36


def render_html(summary: Section) -> str:
    """A fragment for a notebook, without plots and details."""
    # MathJax would otherwise typeset whatever lies between two dollar signs in the data.
    classes = "tc tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{STYLE}</style>{render_block(summary, level=3)}</div>'


def render_block(block: Block, level: int, draw: Callable[[Plot], str] | None = None) -> str:
    """One block, with headings from `level` down. Given `draw`, plots and details are included."""
    match block:
        case Section():
            blocks = shown_blocks(block.blocks, details=draw is not None, plots=draw is not None)
            body = "\n".join(render_block(inner, level + bool(block.title), draw) for inner in blocks)
            heading = f"<h{min(level, 6)}>{_text(block.title)}</h{min(level, 6)}>" if block.title else ""
            return f"<section>{heading}\n{body}</section>" if body else ""
        case Text():
            return f"<p{_classes(lead=block.lead)}>{_text(block)}</p>"
        case Note():
            return f'<p class="note">{_text(block.text)}</p>'
        case Code():
            lines = "\n".join(escape(visible(line)) for line in block.text.split("\n"))
            return f"<pre><code>{lines}</code></pre>"
        case Facts():
            values = {_text(str(name)): _text(value) for name, value in block.values.items()}
            pairs = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in values.items())
            is_brief = all(len(text) <= _BRIEF_FACT for pair in values.items() for text in pair)
            return f"<dl{_classes(brief=is_brief)}>{pairs}</dl>"
        case Table():
            return "".join(map(_table, _panels(lay_out(block))))
        case Plot() if draw:
            return draw(block)
    return ""


def _text(value: object) -> str:
    return escape(show(value))


def _classes(**present: bool) -> str:
    names = " ".join(name for name, is_present in present.items() if is_present)
    return f' class="{names}"' if names else ""


def _cell(tag: str, content: str, column: Column, scope: str = "") -> str:
    classes = _classes(number=column.numeric, long=not column.numeric and len(content) > _LONG_TEXT)
    return f"<{tag}{scope and f' scope="{scope}"'}{classes}>{content}</{tag}>"


def _cells(column: Column, footer_start: int, *, is_stub: bool) -> list[str]:
    """What follows a decimal point, and an interval's bounds, get equal room, so that the points line up."""
    if not column.numeric:
        tag, scope = ("th", "row") if is_stub else ("td", "")
        return [_cell(tag, escape(text), column, scope) for text in column.cells]
    pieces = [split_number(text) for text in column.cells[:footer_start]]
    most_decimals, most_bounds = (max((_width(piece[at]) for piece in pieces), default=0) for at in (1, 2))
    cells = []
    for whole, decimals, bounds in pieces:
        content = escape(whole + decimals)
        if whole[-1:].isdigit() and (short := most_decimals - _width(decimals)):
            content = f'<span style="padding-right:{short:g}ch">{content}</span>'
        if most_bounds and not whole.istitle():
            content += f' <span class="bounds" style="min-width:{most_bounds:g}ch">{escape(bounds)}</span>'
        cells.append(_cell("td", content, column))
    return cells + [_cell("td", escape(text), column) for text in column.cells[footer_start:]]


def _width(text: str) -> float:
    """In widths of a digit, roughly."""
    return sum(0.5 if character in "., []()" else 1.5 if character == "%" else 1 for character in text)


def _head(columns: Sequence[Column]) -> str:
    spans = "".join(
        f'<th colspan="{count}"{_classes(span=bool(span))}>{escape(span)}</th>'
        for span, count in spans_of(columns)
    )
    labels = "".join(_cell("th", escape(column.label), column, "col") for column in columns)
    return f"<thead>{spans and f'<tr>{spans}</tr>'}<tr>{labels}</tr></thead>"


def _panels(grid: Grid) -> list[Grid]:
    """Paper cannot scroll, so a table with many columns continues below itself."""
    count = math.ceil(len(grid.columns) / _MOST_COLUMNS)
    if count < 2:
        return [grid]
    return grid.in_panels(list(batched(grid.columns, math.ceil(len(grid.columns) / count))))


def _table(grid: Grid) -> str:
    columns = grid.every_column
    cells = [
        _cells(column, grid.footer_start, is_stub=at < len(grid.stubs)) for at, column in enumerate(columns)
    ]
    rows = [
        f"<tr{_classes(highlight=lit, footer=at == grid.footer_start, indented=inner)}>{''.join(row)}</tr>\n"
        for at, (lit, inner, *row) in enumerate(zip(grid.highlighted, grid.indented, *cells, strict=True))
    ]
    title = grid.title and f'<p class="title">{escape(grid.title)}</p>'
    table = f"<table>{_head(columns)}<tbody>\n{''.join(rows)}</tbody></table>"
    footnote = grid.footnote and f'<p class="legend">{escape(grid.footnote)}</p>'
    return f'<div class="table">{title}<div class="scroll" tabindex="0">{table}</div>{footnote}</div>'
