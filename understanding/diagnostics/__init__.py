"""Whether a fit's assumptions hold: tests graded by size, measures of influence, and the diagnostic panels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from understanding.diagnostics.collinearity import vif
from understanding.diagnostics.results import Check, Checks
from understanding.diagnostics.running import checks, findings
from understanding.diagnostics.single_rows import influence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from understanding.inference.estimates import EstimatedFit

__all__ = ["Check", "Checks", "checks", "findings", "influence", "plot", "vif"]


def plot(fit: EstimatedFit, *, seed: int = 0) -> Figure:
    """The diagnostic panels. matplotlib loads only here."""
    from understanding.diagnostics.figures import panels

    return panels(fit, seed)
