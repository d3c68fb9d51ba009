"""Results as a page to send, as Word, Markdown and LaTeX for papers, and as JSON for programs."""

from twocultures.report.baseline import table_one
from twocultures.report.coefficients import coefficient_table
from twocultures.report.content import caption
from twocultures.report.latex import to_latex
from twocultures.report.markdown import to_markdown
from twocultures.report.paragraph import methods
from twocultures.report.performance import validation_table
from twocultures.report.records import to_json
from twocultures.report.writing import write_report

__all__ = [
    "caption",
    "coefficient_table",
    "methods",
    "table_one",
    "to_json",
    "to_latex",
    "to_markdown",
    "validation_table",
    "write_report",
]
