r"""Results as LaTeX, to ``\input`` into a document that loads the booktabs package."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from twocultures.report.content import Reportable, as_summary, or_left_out
from twocultures.report.figure_files import FigureFiles
from twocultures.report.files import signed
from twocultures.report.fitting import CONTINUED, GAP, INDENT, ROOM, Panel, panels_of
from twocultures.report.privacy import without_row_labels
from understanding.display import Block, Code, Facts, Note, Plot, Summary, Table, Text
from understanding.display.grid import lay_out, spans_of
from understanding.display.rounding import show
from understanding.display.text import wrap
from understanding.docstrings import documented

# \@nodocument is \relax once a document has begun, so the file serves both alone and through \input.
_OPENING = r"""% Compile this file alone, or \input it into a document that loads booktabs and graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax
\def\twoculturesend{}
\providecommand{\includegraphics}[2][]{\fbox{This figure needs the graphicx package.}}
\else
\documentclass[a4paper]{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{booktabs,graphicx,parskip}
\ifdefined\Umathcode\else\IfFileExists{lmodern.sty}{\usepackage{lmodern}\usepackage[T1]{fontenc}}{}\fi
\raggedbottom\sloppy
\def\twoculturesend{\end{document}}
\begin{document}
\fi
"""
_LETTERS_TO_A_DIGIT = 1.2
_PAGE_INCHES = 6.5
_FULL_ROWS, _MOST_ROWS = 34, 44
# A table within so many digits fits the narrow text of LaTeX's own classes.
_NARROW = 62
_HEADINGS = ("section*", "subsection*", "subsubsection*", "paragraph*")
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
    "∞": "infty",
    "≠": "ne",
    "←": "leftarrow",
    "↑": "uparrow",
    "↓": "downarrow",
    "√": "surd",
    "\N{MICRO SIGN}": "mu",
    "\N{INCREMENT}": "Delta",
    "\N{OHM SIGN}": "Omega",
}
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line's end, a bracket or a star would be read as that command's argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"$\\{name}$" for character, name in _SYMBOLS.items()}
    | {letter: f"${name}$" for letter, name in _GREEK.items()}
    | {
        raised: f"\\textsuperscript{{{plain}}}"
        for raised, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", [*"0123456789+", "$-$"], strict=True)
    }
    | {chr(0x2080 + digit): f"\\textsubscript{{{digit}}}" for digit in range(10)}
    | {
        "\N{NO-BREAK SPACE}": "~",
        "\N{THIN SPACE}": r"\,",
        "\N{NARROW NO-BREAK SPACE}": r"\,",
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "\N{EN DASH}": "--",
        "\N{MINUS SIGN}": "$-$",
    }
)


@documented
def to_latex(results: Reportable, *, row_labels: bool = False) -> str:
    """Write results as LaTeX, without figures.

    Parameters
    ----------
    results
    row_labels

    Returns
    -------
    str
        It needs only the package ``booktabs``.

    Examples
    --------
    >>> "tabular" in tc.to_latex(und.fit("hwy ~ displ", tc.datasets.load("mpg")))
    True
    """
    summary = as_summary(results)
    return _block(summary if row_labels else without_row_labels(summary), 0, lambda _: "") + "\n"


def latex_report(summary: Summary, figures: FigureFiles) -> str:
    body = _block(summary, 0, partial(or_left_out, partial(_figure, figures), _escape))
    return signed(f"{_OPENING}\n{body}\n\n\\twoculturesend\n", "% {}", figures.entries)


def _figure(figures: FigureFiles, plot: Plot) -> str:
    name, image = figures.add(plot)
    size = f"width={min(image.width / _PAGE_INCHES, 1):.2f}\\linewidth,height=0.8\\textheight,keepaspectratio"
    return _unbroken(
        [f"\\centerline{{\\includegraphics[{size}]{{{name}}}}}", f"{{\\small {_escape(plot.caption)}\\par}}"]
    )


def _unbroken(lines: list[str]) -> str:
    return "\\medskip\\noindent" + _environment("minipage", lines, "{\\linewidth}") + "\\medskip"


def _escape(value: object) -> str:
    pieces = re.split(
        r"(?<=-)(?=-)", unicodedata.normalize("NFC", show(value))
    )  # two hyphens would be set as a dash
    text = "{}".join(piece.translate(_ESCAPES) for piece in pieces)
    return re.sub(r"(?:^|(?<=[ (])|(?<=\{\[\}))-(?=\d)", "$-$", text)


def _block(block: Block, level: int, draw: Callable[[Plot], str]) -> str:
    match block:
        case Summary():
            heading = block.title and f"\\{_HEADINGS[min(level, 3)]}{{{_escape(block.title)}}}"
            parts = [_block(inner, level + bool(block.title), draw) for inner in block.blocks]
            return "\n\n".join(filter(None, [heading, *parts])) if any(parts) else ""
        case Text():
            return f"\\textbf{{{_escape(block)}}}\\par\\nopagebreak" if block.lead else _escape(block)
        case Note():
            return f"{{\\small\\emph{{{_escape(block.text)}}}\\par}}"
        case Code():
            lines = (_escape(line).replace(" ", "\\ ") + "\\mbox{}" for line in block.text.split("\n"))
            return _environment("flushleft", ["\\ttfamily", "\\\\\n".join(lines)])
        case Facts() if block.values:
            items = [f"\\item[{_escape(name)}] {_escape(value)}" for name, value in block.values.items()]
            return _environment("description", items)
        case Table():
            return "\n\n".join(map(_table, panels_of(lay_out(block, for_paper=True))))
        case Plot():
            return draw(block)
    return ""


def _environment(name: str, lines: list[str], argument: str = "") -> str:
    return "\n".join([f"\\begin{{{name}}}{argument}", *lines, f"\\end{{{name}}}"])


def _table(panel: Panel) -> str:
    """A tabular cannot cross a page, so a long table continues in another."""
    grid, columns = panel.grid, panel.grid.every_column
    if not columns:
        return ""
    sides = ["c" if column.is_centred else "r" if column.numeric else "l" for column in columns]

    def row(texts: Sequence[str], edge: str = "t", is_indented: bool = False, is_bold: bool = False) -> str:
        widths = [panel.widths[0] - INDENT * is_indented, *panel.widths[1:]]
        cells = (_wrapped(*cell, edge) for cell in zip(texts, widths, sides, strict=True))
        return (
            ("\\quad " if is_indented else "")
            + ("\\bfseries " if is_bold else "")
            + " & ".join(cells)
            + r" \\"
        )

    body = [
        ("\\midrule\n" if at == grid.footer_start else "")
        + row(texts, "t", is_indented, grid.highlighted[at])
        for at, (texts, is_indented) in enumerate(zip(grid.rows, grid.indented, strict=True))
    ]
    head = ["\\toprule", *_spans(panel), row([column.label for column in columns], "b"), "\\midrule"]
    parts = [body[start:stop] for start, stop in pairwise(_breaks(panel))]
    size = "" if panel.width <= _NARROW else "\\small" if panel.width <= ROOM else "\\footnotesize"
    tables = []
    for at, part in enumerate(parts):
        lines = [_environment("tabular", [*head, *part, "\\bottomrule"], f"{{{''.join(sides)}}}")]
        if size:
            lines.insert(0, size + "\\setlength{\\tabcolsep}{4pt}")
        if grid.title:
            title = grid.title.removesuffix(CONTINUED) + CONTINUED if at else grid.title
            lines.insert(0, f"\\textbf{{{_escape(title)}}}\\par\\smallskip")
        if grid.footnote and at == len(parts) - 1:
            lines.append(f"\\par\\smallskip{{\\footnotesize {_escape(grid.footnote)}\\par}}")
        tables.append(_unbroken(lines) if len(lines) > 1 else lines[0])
    return "\n\n".join(tables)


def _breaks(panel: Panel) -> list[int]:
    """The first row of each page, and the end. A row without a name stays with the last, as levels do if they can."""
    grid, starts, height = panel.grid, [0], 0
    for at, texts in enumerate(grid.rows):
        may_start = texts[0] or not grid.stubs or height > _MOST_ROWS
        if (
            height >= (_MOST_ROWS if grid.indented[at] or at >= grid.footer_start else _FULL_ROWS)
            and may_start
        ):
            starts, height = [*starts, at], 0
        height += max(len(wrap(*cell)) for cell in zip(texts, panel.widths, strict=True))
    return [*starts, len(grid.indented)]


def _spans(panel: Panel) -> list[str]:
    headings, rules, start = [], "", 0
    for span, count in spans_of(panel.grid.every_column):
        width = sum(panel.widths[start : start + count]) + GAP * (count - 1)
        headings.append(f"\\multicolumn{{{count}}}{{c}}{{{_wrapped(span, width, 'c', 'b')}}}")
        rules += f"\\cmidrule(lr){{{start + 1}-{start + count}}}" if span else ""
        start += count
    return [" & ".join(headings) + r" \\", rules] if headings else []


def _wrapped(text: str, width: int, side: str, edge: str) -> str:
    """In lines of its own, which needs no package. `edge` is the line that stands level with the row."""
    first, *rest = map(
        _escape, wrap(text, int(width * _LETTERS_TO_A_DIGIT) if side == "l" else max(width, 1)) or [""]
    )
    lines = [first, *(f"\\ \\ {line}" if side == "l" else line for line in rest)]
    return (
        f"\\begin{{tabular}}[{edge}]{{@{{}}{side}@{{}}}}{r'\\ '.join(lines)}\\end{{tabular}}"
        if lines[1:]
        else "".join(lines)
    )
