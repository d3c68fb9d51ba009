"""A figure carries the problems of the fit that it shows."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from understanding.display.theme import PALETTE, literal
from understanding.problems import heading_of


def with_problems(figure: Figure, problems: Sequence[str]) -> Figure:
    """The figure, headed by whatever must stand beside the fit's numbers."""
    if kinds := "; ".join(map(heading_of, problems)):
        figure.suptitle(literal(kinds), color=PALETTE[1], fontsize=10, wrap=True)
    return figure
