r"""Results as LaTeX, to ``\input`` into a document that loads the booktabs package."""

import re
import unicodedata

from twocultures.report.content import Reportable, as_summary
from twocultures.report.privacy import without_row_labels
from understanding.display import Block, Code, Facts, Note, Summary, Table, Text
from understanding.display.grid import Grid, lay_out, spans_of
from understanding.display.rounding import show

_HEADINGS = ("section*", "subsection*", "subsubsection*", "paragraph*")
_LONG_TEXT = 45
# From U+03B1 and U+0391, in order. TeX has no command for a letter that looks like a Latin one.
_SMALL = r"""\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho
\varsigma \sigma \tau \upsilon \phi \chi \psi \omega"""
_CAPITAL = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma \Sigma T \Upsilon \Phi X \Psi \Omega"
)
_LETTERS = {
    chr(first + place): name
    for first, names in ((0x3B1, _SMALL), (0x391, _CAPITAL))
    for place, name in enumerate(names.split())
}
# Variant and accented letters decompose into a plain one.
_GREEK = {
    letter: f"\\acute{{{name}}}" if "\N{COMBINING ACUTE ACCENT}" in parts else name
    for letter in map(chr, [*range(0x386, 0x400), *range(0x1F00, 0x2000)])
    if (name := _LETTERS.get((parts := unicodedata.normalize("NFKD", letter))[0]))
}
_SYMBOLS = {
    "\N{MULTIPLICATION SIGN}": "times",
    "≤": "le",
    "≥": "ge",
    "≈": "approx",
    "±": "pm",
    "→": "to",
    "~": "sim",
}
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line's end, a bracket or a star would be read as that command's argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"$\\{name}$" for character, name in _SYMBOLS.items()}
    | {letter: f"${name}$" for letter, name in _GREEK.items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "²": r"\textsuperscript{2}",
        "\N{EN DASH}": "--",
        "\N{MINUS SIGN}": "$-$",
    }
)


def to_latex(results: Reportable, *, row_labels: bool = False) -> str:
    """A result, a DataFrame, or a list or dict of these, as LaTeX without figures.

    Findings refer to rows by position, unless `row_labels` is true.
    """
    summary = as_summary(results)
    return _block(summary if row_labels else without_row_labels(summary), level=0) + "\n"


def _escape(value: object) -> str:
    pieces = re.split(r"(?<=-)(?=-)", show(value))  # two hyphens would be set as a dash
    text = "{}".join(piece.translate(_ESCAPES) for piece in pieces)
    return re.sub(r"(?:^|(?<=[ (])|(?<=\{\[\}))-(?=\d)", "$-$", text)


def _block(block: Block, level: int) -> str:
    match block:
        case Summary():
            heading = block.title and f"\\{_HEADINGS[min(level, 3)]}{{{_escape(block.title)}}}"
            parts = [_block(inner, level + bool(block.title)) for inner in block.blocks]
            return "\n\n".join(filter(None, [heading, *parts])) if any(parts) else ""
        case Text():
            return f"\\textbf{{{_escape(block)}}}" if block.lead else _escape(block)
        case Note():
            return f"\\emph{{{_escape(block.text)}}}"
        case Code():
            lines = (_escape(line).replace(" ", "\\ ") + "\\mbox{}" for line in block.text.split("\n"))
            return _environment("flushleft", ["\\ttfamily", "\\\\\n".join(lines)])
        case Facts() if block.values:
            items = [f"\\item[{_escape(name)}] {_escape(value)}" for name, value in block.values.items()]
            return _environment("description", items)
        case Table():
            return _table(lay_out(block, for_paper=True))
    return ""


def _environment(name: str, lines: list[str], argument: str = "") -> str:
    return "\n".join([f"\\begin{{{name}}}{argument}", *lines, f"\\end{{{name}}}"])


def _table(grid: Grid) -> str:
    columns = grid.every_column
    headings, rules, start = [], "", 1
    for span, count in spans_of(columns):
        headings.append(f"\\multicolumn{{{count}}}{{c}}{{{_escape(span)}}}")
        rules += f"\\cmidrule(lr){{{start}-{start + count - 1}}}" if span else ""
        start += count
    head, *body = (" & ".join(map(_escape, row)) + r" \\" for row in [[c.label for c in columns], *grid.rows])
    if grid.footer_start < len(body):
        body.insert(grid.footer_start, "\\midrule")
    above = [" & ".join(headings) + r" \\", rules] if headings else []
    alignment = "".join(
        "r" if c.numeric else "p{0.35\\linewidth}" if any(len(cell) > _LONG_TEXT for cell in c.cells) else "l"
        for c in columns
    )
    lines = ["\\toprule", *above, head, "\\midrule", *body, "\\bottomrule"]
    table = _environment("tabular", lines, f"{{{alignment}}}")
    return f"\\noindent\\textbf{{{_escape(grid.title)}}}\\par\\noindent\n{table}" if grid.title else table
