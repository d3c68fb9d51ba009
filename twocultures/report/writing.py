"""A report as a file, in the format that its name asks for."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from twocultures.evidence.base import Evidence
from twocultures.paths import expanded
from twocultures.report.comparison import comparison_page
from twocultures.report.content import Reportable, as_summary, in_full, titled, with_effects
from twocultures.report.files import require_writable, write_atomically
from twocultures.report.latex import to_latex
from twocultures.report.markdown import to_markdown
from twocultures.report.page import to_html
from twocultures.report.privacy import without_row_labels
from twocultures.report.provenance import Provenance
from twocultures.report.records import to_json
from understanding.display import Described, Facts, Summary
from understanding.errors import OptionError
from understanding.settings import quiet_libraries

_RENDERERS: dict[str, Callable[[Summary], str]] = {
    ".html": to_html,
    ".htm": to_html,
    "": to_html,
    ".md": lambda page: to_markdown(page, row_labels=True) + "\n<!-- Made with twocultures -->\n",
    ".tex": lambda page: to_latex(page, row_labels=True) + "% Made with twocultures\n",
}
_SIGNED = re.compile(
    rb"\A<!doctype html>\s.{0,500}<meta name=\"generator\" content=\"twocultures "
    rb'|\A\{\s*"format_version": \d+,.*"(?:fits|summary)": '
    rb"|\n(?:<!--|%) Made with twocultures(?: -->)?\s*\Z",
    re.DOTALL,
)


def write_report(
    results: Reportable,
    path: str | os.PathLike[str],
    title: str | None = None,
    *,
    provenance: Provenance | None = None,
    row_labels: bool = False,
) -> Path:
    """Write a result, or a list or dict of results, as one self-contained page, and return its path.

    Strings among the results become paragraphs, and DataFrames tables. A name ending in ``.md``, ``.tex``
    or ``.json`` gives that format, without figures. The file appears whole or not at all.

    Findings refer to rows by position, since a label may identify a person, unless `row_labels` is true.
    """
    require_report_path(path)
    with quiet_libraries():
        if (suffix := Path(path).suffix.lower()) == ".json":
            text = to_json(results, row_labels=row_labels)
        else:
            page = _page(results, provenance)
            page = in_full(titled(page, title) if title else page)
            text = _RENDERERS[suffix](page if row_labels else without_row_labels(page))
    write_atomically(path, text)
    return expanded(path)


def _page(results: Reportable, provenance: Provenance | None) -> Summary:
    def describe(result: Described) -> Summary:
        return comparison_page(result, provenance) if isinstance(result, Evidence) else with_effects(result)

    page = as_summary(results, describe)
    if provenance is None or isinstance(results, Evidence):
        return page
    ending = Summary("How to reproduce this", [Facts(provenance.facts()), *provenance.remarks()])
    return Summary(page.title, [*provenance.introduction(), *page.blocks, ending])


def is_own_output(path: Path) -> bool:
    """Whether a file bears the mark of a report, or of results, that this product wrote."""
    return _SIGNED.search(path.read_bytes()) is not None


def require_report_path(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
    require_writable(path, inputs)
    if Path(path).suffix.lower() not in (*_RENDERERS, ".json"):
        raise OptionError(
            f"A report's name must end in .html, .md, .tex or .json, unlike {os.fspath(path)!r}. "
            "For a PDF, print the .html page from a browser."
        )
