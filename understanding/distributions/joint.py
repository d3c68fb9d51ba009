"""Likelihoods whose dispersion, shape and chance of a zero are estimated together with the mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from understanding.arrays import Bools, Floats, Ints
from understanding.distributions.glm import GlmFamily
from understanding.distributions.jets import Jet, chain
from understanding.distributions.likelihood import Derivatives, Inputs, Likelihood
from understanding.distributions.links import LARGEST_EXPONENT
from understanding.errors import OptionError, listing
from understanding.tolerances import TINY

type Zeros = Literal["zero_inflation", "hurdle"]

# Below these values of its shape, a likelihood has several peaks.
MULTIMODAL_BELOW = {"power": 1.15, "nu": 1.5}
_NUDGE, _LEAST_SHARE = 1e-5, 1e-6


@dataclass(frozen=True, kw_only=True)
class Joint(Likelihood):
    """A `base` family, perhaps with further `zeros`, and with a formula for each of its `parts`.

    The zero part is the logit of the chance of a zero: of an extra one, or under a hurdle of any. The dispersion
    is on the log scale, and is a shape unless it is a part. The mean is that of the response, zeros included.

    The last three fields are set by `given`: each row's chance in the zero part, its mean over the base's, and the
    base's shape. For a rate, the distribution's `dispersion` is one over the exposure.
    """

    base: GlmFamily
    zeros: Zeros | None = None
    # Whether the weights are a survey's, whose total is not the sample size.
    sampled: bool = False
    zero: Any = None
    ratio: Any = None
    shape: Any = None

    @classmethod
    def of(cls, base: Likelihood, zeros: Zeros | None = None, has_dispersion_part: bool = False) -> Joint:
        _require_suits(base, zeros, has_dispersion_part)
        assert isinstance(base, GlmFamily)
        further = [name for name, has in (("zero", zeros), ("dispersion", has_dispersion_part)) if has]
        return cls(
            base.name,
            base.links,
            discrete=base.discrete,
            support=f"0 or {base.support}" if zeros and not base.discrete else base.support,
            link_name=base.link_name,
            parts=("mean", *further) if further else (),
            base=base,
            zeros=zeros,
        )

    @property
    def title(self) -> str:
        return {"zero_inflation": "zero-inflated ", "hurdle": "hurdle ", None: ""}[self.zeros] + self.name

    def using(self, link: str | None) -> Self:
        return replace(super().using(link), base=self.base.using(link))

    @property
    def weighs_precision(self) -> bool:  # type: ignore[override]
        return not self.discrete

    @property
    def way_out(self) -> str:  # type: ignore[override]
        return self.base.way_out

    @property
    def has_zero_mass(self) -> bool:
        return self.base.has_zero_mass or (self.zeros is not None and not self.discrete)

    def outside(self, y: Floats) -> Bools:
        return self.base.outside(y) & ((y != 0) | (self.zeros is None))

    # The inputs.

    @property
    def shape_names(self) -> tuple[str, ...]:
        is_constant = self.base.has_dispersion and "dispersion" not in self.parts
        return tuple(name for name in (self.base.extra, "dispersion" if is_constant else "") if name)

    @property
    def free_shapes(self) -> int:
        return len(self.shape_names)

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.shape_names, *(self.parts or ("mean",)))

    def names(self, columns: Sequence[str]) -> pd.Index:
        """The shapes come last, on the scales on which they are estimated."""
        shapes = [
            f"{self.base.extra_scale if n == self.base.extra else 'log'}({n})" for n in self.shape_names
        ]
        if not self.parts:
            return pd.Index([*columns, *shapes])
        pairs = [
            (part, name) if part in self.parts[1:] else ("mean", column)
            for column in columns
            for part, _, name in [column.partition(": ")]
        ]
        return pd.MultiIndex.from_tuples(
            [*pairs, *(("shape", name) for name in shapes)], names=["part", "name"]
        )

    def columns(self, width: int) -> Ints:
        return np.append(np.arange(width), np.zeros(self.free_shapes, np.intp))

    def reported(self, rows: Floats) -> Floats:
        return np.roll(rows, -self.free_shapes, axis=0)

    def unreported(self, parameters: Floats) -> Floats:
        return np.roll(parameters, self.free_shapes, axis=0)

    @property
    def has_rival_peaks(self) -> bool:
        return self.base.extra in ("nu", "power") or "dispersion" in self.parts

    # The likelihood.

    # Both branches are computed for every row, and the one that is not taken may overflow.
    @np.errstate(all="ignore")
    def _loglik(self, y: Floats, inputs: Inputs, order: int) -> Jet:
        base, at = self.base, dict(zip(self.roles, Jet.inputs(inputs, order), strict=True))
        others = at["mean"], at.get("dispersion", Jet(0.0)), self._extra(at)
        if self.zeros is None:
            return base.log_jet(y, *others)
        is_zero, logit = y == 0, at["zero"]
        if self.zeros == "zero_inflation":
            return _either(base.log_jet(y, *others), logit, is_zero) - logit.softplus()
        positive = base.log_jet(y if self.discrete else np.where(is_zero, 0.5, y), *others)
        if self.discrete:
            positive -= _log_complement(base.log_jet(np.zeros(1), *others))
        # The chance of the side that was seen, which keeps its digits where that is nearly certain.
        return positive.where(~is_zero) - (logit * np.where(is_zero, -1.0, 1.0)).softplus()

    def _extra(self, at: Mapping[str, Jet]) -> Jet:
        return self.base.extra_at(at[self.base.extra]) if self.base.extra else Jet(0.0)

    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        """The deviance is minus twice the log-likelihood, and the information is always the observed one."""
        found = self._loglik(y, inputs, 2)
        assert found.second is not None
        pairs = [
            (a, b, -np.broadcast_to(values, found.value.shape)) for (a, b), values in found.second.items()
        ]
        return Derivatives(-2 * found.value, _scores(found), pairs)

    def deviance(self, y: Floats, inputs: Inputs) -> Floats:
        return -2 * self._loglik(y, inputs, 0).value

    def score(self, y: Floats, inputs: Inputs) -> Sequence[Floats]:
        return _scores(self._loglik(y, inputs, 1))

    def mean(self, inputs: Inputs) -> Floats:
        return self.given(inputs)[1] if self.zeros else self.base.mean([inputs[self.free_shapes]])

    def information_roots(self, y: Floats, inputs: Inputs) -> Floats:
        """Of a working information, in which each input stands alone. It serves for leverages.

        The observed one would give an outlier a high leverage as well as a large score.
        """
        (family, _, dispersion), working = self.given(inputs), np.full((len(inputs), len(y)), 0.5)
        working[self.free_shapes] = family._shaped.information_at(inputs[self.free_shapes]) / dispersion
        if self.zeros:
            working *= np.maximum(1 - family.zero, _LEAST_SHARE)
            working[self.roles.index("zero")] = family.zero * (1 - family.zero)
        return np.sqrt(working) * np.eye(len(inputs))[..., None]

    def mean_slopes(self, inputs: Inputs) -> Floats:
        """Inputs by rows: the derivatives of the link of the mean."""

        def link_at(moved: int, by: float) -> Floats:
            return self.link.forward(self.mean([own + by * (k == moved) for k, own in enumerate(inputs)]))

        slopes = np.zeros((len(inputs), len(inputs[self.free_shapes])))
        slopes[self.free_shapes] = 1
        for k in range(len(inputs)) if self.zeros else ():
            with np.errstate(divide="ignore", invalid="ignore"):
                found = (link_at(k, _NUDGE) - link_at(k, -_NUDGE)) / (2 * _NUDGE)
                # A mean that has underflowed to zero shows no slope.
                slopes[k] = np.where(np.isinf(link_at(k, 0)), slopes[k], found)
        return slopes

    # The distribution.

    def given(self, inputs: Inputs) -> tuple[Self, Floats, Floats]:
        """The family with each row's further parameters; each row's mean; and its dispersion."""
        base, at = self.base, dict(zip(self.roles, Jet.inputs(inputs, 0), strict=True))
        mean, log_dispersion = base.mean([at["mean"].value]), at.get("dispersion", Jet(np.zeros(1))).value
        # A row far from the others could have a dispersion of 0 or infinity, and so no distribution.
        log_dispersion = np.clip(log_dispersion, -LARGEST_EXPONENT, LARGEST_EXPONENT)
        with np.errstate(all="ignore"):
            shape, dispersion = base.shape_and_dispersion(self._extra(at).value, log_dispersion)
            family = replace(self, shape=shape)
            if self.zeros is None:
                return family, mean, dispersion
            ratio = special.expit(-at["zero"].value)
            if self.zeros == "hurdle":
                # As the base's mean vanishes, every positive count is 1.
                mean = np.maximum(mean, np.sqrt(TINY))
                ratio = ratio / family._passing(mean, dispersion)
            ratio = np.maximum(ratio, np.sqrt(TINY))
        return replace(family, zero=special.expit(at["zero"].value), ratio=ratio), mean * ratio, dispersion

    @property
    def _shaped(self) -> GlmFamily:
        return self.base.with_shape(self.shape)

    def _passing(self, mean: Floats, dispersion: Any) -> Any:
        """The base's chance of a value that the zero part leaves to it."""
        if self.zeros != "hurdle" or not self.discrete:
            return 1.0
        return np.maximum(-np.expm1(self._shaped.log_density(np.zeros(1), mean, dispersion)), TINY)

    def _as_counts(self, y: Floats, mean: Floats, dispersion: Any) -> tuple[Floats, Floats, Any]:
        if not self.discrete or np.all(dispersion == 1):
            return y, mean, 1.0 if self.discrete else dispersion
        return np.round(y / dispersion, 6), mean / dispersion, 1.0

    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        y, mean, dispersion = self._as_counts(y, mean, dispersion)
        if self.zeros is None:
            return self._shaped.log_density(y, mean, dispersion)
        mean = mean / self.ratio
        with np.errstate(all="ignore"):
            own = self._shaped.log_density(y, mean, dispersion) + np.log1p(-self.zero)
            own, zero = own - np.log(self._passing(mean, dispersion)), np.log(self.zero)
            return np.where(y == 0, zero if self.zeros == "hurdle" else np.logaddexp(zero, own), own)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        y, mean, dispersion = self._as_counts(y, mean, dispersion)
        if self.zeros is None:
            return self._shaped.cdf(y, mean, dispersion)
        mean = mean / self.ratio
        with np.errstate(all="ignore"):
            above = (1 - self._shaped.cdf(y, mean, dispersion)) / self._passing(mean, dispersion)
        if self.zeros == "hurdle":
            above = np.where(y < (1 if self.discrete else TINY), 1, np.minimum(above, 1))
        return np.where(y < 0, 0, 1 - (1 - self.zero) * above)

    def spread(self, mean: Floats, dispersion: Any) -> Floats:
        if self.zeros is None:
            return self._shaped.spread(mean, dispersion)
        own = mean / self.ratio
        squares = self.ratio * (self._shaped.spread(own, dispersion) ** 2 + own**2)
        return np.sqrt(np.maximum(squares - mean**2, TINY))

    def exact_quantile(self, share: Floats, mean: Floats, dispersion: Any) -> Floats | None:
        return None if self.zeros else self._shaped.exact_quantile(share, mean, dispersion)

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats | None:
        if self.zeros == "hurdle" and self.discrete:
            return None
        drawn = self._shaped.draw(mean / self.ratio if self.zeros else mean, dispersion, rng)
        return drawn if drawn is None or not self.zeros else drawn * (rng.random(mean.shape) >= self.zero)


def _scores(loglik: Jet) -> list[Floats]:
    return [np.array(np.broadcast_to(loglik.first[k], loglik.value.shape)) for k in range(len(loglik.first))]


def _either(own: Jet, logit: Jet, is_zero: Bools) -> Jet:
    """log(exp(own) + exp(logit)) at the zeros, and elsewhere `own`."""
    gap = np.where(is_zero, logit.value - own.value, -np.inf)
    extra, base = special.expit(gap), special.expit(-gap)
    both = extra * base
    value = np.where(gap > 0, logit.value, own.value) - np.log(np.maximum(extra, base))
    return chain(
        value, (own, logit), lambda: (base, extra), lambda: [(0, 0, both), (0, 1, -both), (1, 1, both)]
    )


def _log_complement(log: Jet) -> Jet:
    """log(1 - exp(x))."""
    rest = -np.expm1(log.value)
    odds = (1 - rest) / rest
    return log.through(np.log(rest), lambda: -odds, lambda: -odds / rest)


def _require_suits(base: Likelihood, zeros: Zeros | None, has_dispersion_part: bool) -> None:
    is_count = base.discrete and base.outcome == "number" and not base.quasi
    if zeros == "zero_inflation" and not is_count:
        raise OptionError(
            f"zero_inflation= is for the poisson and negative_binomial families, not {base.name}. For a measurement "
            "with exact zeros, use hurdle= with family='gamma' or 'beta', or use family='tweedie'."
        )
    if zeros == "hurdle" and not (is_count or base.outside(np.zeros(1))[0]):
        raise OptionError(
            f"hurdle= is for counts and for families above 0, such as gamma and beta, not for {base.name}."
        )
    if has_dispersion_part and not (isinstance(base, GlmFamily) and base.has_dispersion):
        instead = " Use family='negative_binomial'." if base.name.endswith("poisson") else ""
        raise OptionError(
            f"The {base.name} family has no dispersion in a likelihood for dispersion= to model.{instead}"
        )
    if base.is_bounded or not (base.link.unitless or base.link.name == base.links[0]):
        links = [
            name for name in base.links if not (own := base.using(name)).is_bounded and own.link.unitless
        ]
        allowed = listing(map(repr, dict.fromkeys([base.links[0], *links])))
        raise OptionError(f"With further parts, the {base.name} family takes the links {allowed}.")
