"""What it means when a joint likelihood is highest at an infinite parameter: a simpler model, or too few rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from understanding.distributions.joint import Joint
from understanding.distributions.likelihood import Inputs
from understanding.distributions.tweedie import POWERS
from understanding.errors import listing
from understanding.inference.estimates import Estimates
from understanding.problems import Problem

# An input beyond this has no further effect on the likelihood.
_FAR = 7.0
_CAUSES = {
    ("mean", "hurdle"): "a level has no value above zero, or only counts of 1",
    ("zero", "hurdle"): "a level has only zeros, or none",
    ("zero", "zero_inflation"): "a level has only zeros, or no extra ones",
}


class Limits(NamedTuple):
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    unrankable: str = ""


def limits_of(family: Joint, estimates: Estimates, inputs: Inputs) -> Limits:
    """`inputs` are those of the training rows."""
    at, shapes = dict(zip(family.roles, inputs, strict=True)), family.shape_names
    parts = estimates.names.get_level_values(0) if family.parts else ["mean"] * len(estimates.names)
    roles = np.array([*parts[: len(parts) - len(shapes)], *shapes])
    flat, names = set(roles[estimates.without_error]), np.array(estimates.names.get_level_values(-1))
    notes, problems, unrankable = [], [], ""

    def is_at(role: str, side: int) -> bool:
        """Whether a whole input has run off to one side, which then accounts for it."""
        if reached := (role in flat or role == family.base.extra == "power") and bool(
            (side * at[role]).min() > _FAR
        ):
            flat.discard(role)
        return reached

    if family.zeros == "zero_inflation" and is_at("zero", -1):
        notes.append(
            f"The zero inflation vanishes, as there are no extra zeros: this is the plain {family.base.name} fit. "
            "Leave out zero_inflation=."
        )
    if family.discrete and is_at("dispersion", -1):
        notes.append(
            "The counts vary no more than Poisson counts do, so theta is infinite: they have Poisson's fit."
        )
    if family.zeros == "hurdle" and family.discrete and is_at("dispersion", 1):
        flat.discard("mean")
        text = (
            "Boundary: theta falls to zero, where the counts above zero have the logarithmic distribution, and "
            f"{listing(names[estimates.without_error & (roles == 'mean')])} of the mean has no finite estimate. "
            "The predictions and the other coefficients hold. Try zero_inflation= in place of hurdle=."
        )
        problems.append(Problem("boundary", text))
    if is_at("nu", 1):
        notes.append(
            "The tails are no heavier than the normal's, so nu is infinite: this is the gaussian fit."
        )
    if is_at("power", 1):
        notes.append(f"The power is at its upper limit of {POWERS[1]}, where the family is nearly the gamma.")
    if is_at("power", -1):
        unrankable = "its density has a spike at each value of the response"
        text = (
            f"Boundary: the power is at its lower limit of {POWERS[0]}, as when the response takes whole values. "
            "For counts, use family='negative_binomial' or 'quasipoisson'."
        )
        problems.append(Problem("boundary", text))
    for role in (role for role in family.roles if role in flat):
        own = listing(names[estimates.without_error & (roles == role)])
        cause = _CAUSES.get((role, family.zeros or ""))
        if role in shapes:
            text = f"Flat likelihood: these rows do not identify the {role}. Use a simpler family, or fewer terms."
        else:
            text = (
                f"Separation: the {role} part is not identified, so no finite estimate exists for {own}"
                f"{f', as when {cause}' if cause else ''}. Merge or drop the levels or terms responsible in that part."
            )
        problems.append(Problem("flat" if role in shapes else "separation", text))
    return Limits(tuple(notes), tuple(problems), unrankable)
