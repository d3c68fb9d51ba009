"""A report as a file, in the format that its name asks for."""

import os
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
from twocultures.report.provenance import Provenance
from twocultures.report.records import to_json
from understanding.display import Described, Facts, Summary
from understanding.errors import OptionError

_RENDERERS: dict[str, Callable[[Summary], str]] = {
    ".html": to_html,
    ".htm": to_html,
    "": to_html,
    ".md": to_markdown,
    ".tex": to_latex,
}


def write_report(
    results: Reportable,
    path: str | os.PathLike[str],
    title: str | None = None,
    *,
    provenance: Provenance | None = None,
) -> Path:
    """Write a result, or a list or dict of results, as one self-contained page, and return its path.

    Strings among the results become paragraphs, and DataFrames tables. A name ending in ``.md``, ``.tex``
    or ``.json`` gives that format, without figures. The file appears whole or not at all.
    """
    require_report_path(path)
    if (suffix := Path(path).suffix.lower()) == ".json":
        text = to_json(results)
    else:
        page = _page(results, provenance)
        text = _RENDERERS[suffix](in_full(titled(page, title) if title else page))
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


def require_report_path(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
    require_writable(path, inputs)
    if Path(path).suffix.lower() not in (*_RENDERERS, ".json"):
        raise OptionError(
            f"A report's name must end in .html, .md, .tex or .json, unlike {os.fspath(path)!r}. "
            "For a PDF, print the .html page from a browser."
        )
