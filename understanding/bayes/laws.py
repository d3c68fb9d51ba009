"""A family as the sampler sees it: with named scalars, which may be columns of draws, in place of its shapes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.families import FAMILIES
from understanding.distributions.glm import GlmFamily
from understanding.distributions.likelihood import Observed
from understanding.distributions.predictive import Predictive

# Numbers, or columns of draws that broadcast against the rows.
type Scalars = Mapping[str, Any]


@dataclass(frozen=True)
class Law:
    """The mathematics is the family's own. Of the `parameters`, sigma is the root of its dispersion."""

    name: str
    parameters: tuple[str, ...] = ()

    @property
    def glm(self) -> GlmFamily:
        """The family at its simplest shapes, which gives the link and a start."""
        family = FAMILIES[self.name]
        assert isinstance(family, GlmFamily)
        return family.simplest()

    def family(self, at: Scalars) -> GlmFamily:
        return replace(self.glm, **{name: at[name] for name in self.parameters if name != "sigma"})

    def mean(self, eta: Floats) -> Floats:
        return self.glm.mean([eta])

    def log_density(self, rows: Observed, eta: Floats, at: Scalars) -> Floats:
        return self.family(at).loglik_at(rows, eta, at.get("sigma", 1.0) ** 2)

    def working(self, rows: Observed, eta: Floats, at: Scalars) -> tuple[Floats, Floats]:
        """The score and the expected information of each row's eta."""
        return self.family(at).working_at(rows, eta, at.get("sigma", 1.0) ** 2)

    def predictive(self, rows: Observed, eta: Floats, at: Scalars) -> Predictive:
        """`eta` is draws by rows."""
        family = self.family(at)
        dispersions = family.dispersions(rows, at.get("sigma", 1.0) ** 2)
        return Predictive(family, self.mean(eta), dispersions, np.full(len(eta), 1 / len(eta)))

    def pilot(self, rows: Observed, eta: Floats, df_residual: float) -> dict[str, float]:
        """Rough values of the `parameters`."""
        mean, inflation = self.mean(eta), len(eta) / df_residual
        if "theta" in self.parameters:
            shares = rows.weights / (1 + mean) ** 2
            surplus = shares @ ((rows.y - mean) ** 2 * inflation - mean) / (shares @ mean**2)
            return {"theta": float(1 / np.clip(surplus, 1e-3, 20))}
        errors = np.abs(rows.y - mean) * np.sqrt(rows.weights * inflation)
        if "nu" in self.parameters:
            return {"sigma": float(1.4 * np.median(errors) or errors.mean()), "nu": 6.0}
        return {"sigma": float(np.sqrt(np.mean(errors**2)))} if self.parameters else {}


LAWS = {
    law.name: law
    for law in (
        Law("gaussian", ("sigma",)),
        Law("student_t", ("sigma", "nu")),
        Law("binomial"),
        Law("poisson"),
        Law("negative_binomial", ("theta",)),
    )
}
