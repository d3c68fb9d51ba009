"""One HTML page that holds its own styles and figures, and runs no script."""

from functools import partial
from importlib.metadata import version
from importlib.resources import files

from twocultures.report.content import or_left_out
from understanding.display import Plot, Summary
from understanding.display.html import STYLE, render_block
from understanding.display.rounding import visible


def to_html(summary: Summary) -> str:
    """The page of a summary whose details are already computed."""
    from jinja2 import Environment

    resources = files("twocultures.report")
    template = Environment(autoescape=True).from_string((resources / "page.html").read_text("utf-8"))
    parts = [
        {
            "title": visible(block.title) if isinstance(block, Summary) else "",
            "html": render_block(block, 2, _figure),
        }
        for block in summary.blocks
    ]
    return template.render(
        title=visible(summary.title) or "Report",
        parts=parts,
        style=STYLE + (resources / "page.css").read_text("utf-8"),
        version=version("twocultures"),
    )


def _figure(plot: Plot) -> str:
    from twocultures.report.pictures import picture

    return or_left_out(picture, partial(render_block, level=2), plot)
