from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from understanding.effects.curves import effect_curve
from understanding.effects.marginal import effects
from understanding.effects.table import Effects

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from understanding.inference.estimates import EstimatedFit

__all__ = ["Effects", "effect_curve", "effects", "plot_effects"]


def plot_effects(
    fit: EstimatedFit, variables: str | Sequence[str] | None = None, *, by: str | Sequence[str] | None = None
) -> Figure:
    """Each variable's effect curve, with its band. matplotlib loads only here."""
    from understanding.effects.figures import curve_panels

    return curve_panels(fit, variables, by)
