"""The families that can have random effects."""

from understanding.distributions.likelihood import Likelihood
from understanding.errors import OptionError, listing

# Under these links every value of a normal effect gives a possible mean, and each group has one mode.
_LINKS = {
    "gaussian": ("identity",),
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log",),
    "negative_binomial": ("log",),
    "gamma": ("log",),
}


def takes_random_effects(family: Likelihood) -> bool:
    return family.link.name in _LINKS.get(family.name, ()) and family.predictors == 1


def require_random_effects(family: Likelihood) -> None:
    if family.name not in _LINKS:
        remedy = "For overdispersion, give each row a level and add (1 | row). " if family.quasi else ""
        raise OptionError(
            f"Random effects are not offered for the {family.name} family. {remedy}The families are "
            f"{listing(_LINKS)}; or leave them out and pass groups= for clustered errors."
        )
    if not takes_random_effects(family):
        links = listing(map(repr, _LINKS[family.name]))
        raise OptionError(
            f"With random effects the {family.name} family takes the link {links}, not {family.link.name!r}."
        )
