"""A model's prior, worked out for each standardised column of some training rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import exp1

from understanding.arrays import Bools, Floats
from understanding.design import Design
from understanding.errors import DataError, OptionError, counted, listing, nearest
from understanding.formula import quote
from understanding.shrinkage.posterior import SCALE_DF
from understanding.shrinkage.spectrum import Spectrum
from understanding.shrinkage.standardising import Scaling
from understanding.shrinkage.training import Training

_ALIASED = 1e-9
# A factor with so many levels, of which one is so many times another, is better as a random effect.
_MANY_LEVELS, _UNEQUAL = 6, 3


class Settings(Protocol):
    """What `BayesianRidge` was asked for."""

    @property
    def prior(self) -> str: ...
    @property
    def penalty(self) -> float | None: ...
    @property
    def prior_scale(self) -> float | Mapping[str, float] | None: ...
    @property
    def prior_mean(self) -> float | Mapping[str, float]: ...
    @property
    def unpenalised(self) -> Sequence[str]: ...


class Shape(NamedTuple):
    """A normal whose standard deviation is multiplied by a draw of `local`. All at a scale of 1."""

    local: Callable[[np.random.Generator, tuple[int, ...]], Floats]
    density: Callable[[Floats], Floats]
    std_dev: float
    upper: float  # the 97.5% point
    log_density: Callable[[Floats], Floats]


def _horseshoe_density(x: Floats, least: float = 1e-6) -> Floats:
    half = np.maximum(x**2 / 2, least)
    near = np.minimum(half, 500)
    return np.where(half < 500, np.exp(near) * exp1(near), 1 / (half + 1)) / np.sqrt(2 * np.pi**3)


SHAPES = {
    "normal": Shape(
        lambda _, size: np.ones(size),
        lambda x: np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi),
        1,
        1.959963984540054,
        lambda x: -(x**2 + np.log(2 * np.pi)) / 2,
    ),
    "laplace": Shape(
        lambda rng, size: np.sqrt(rng.exponential(size=size)),
        lambda x: np.exp(-np.sqrt(2) * np.abs(x)) / np.sqrt(2),
        1,
        np.log(20) / np.sqrt(2),
        lambda x: -np.sqrt(2) * np.abs(x) - np.log(2) / 2,
    ),
    "horseshoe": Shape(
        lambda rng, size: np.abs(rng.standard_cauchy(size)),
        _horseshoe_density,
        np.nan,
        10.094,
        lambda x: np.log(_horseshoe_density(x, 1e-300)),
    ),
}


@dataclass(frozen=True, eq=False)
class Prior:
    """Each standardised slope is `free` (flat), has its `own` scale (0 if not), or has the `shared` one, tau.

    tau is `scale` if that is given, and otherwise sigma / sqrt(penalty). If the penalty is open too, tau / sigma
    is half-t with scale `typical_ratio`, at which the columns together explain as much as the noise does.
    p(sigma) is 1 / sigma, or flat if `flat_sigma`: where slopes whose scale is stated can fit every row, 1 / sigma
    would put all of the posterior at 0.
    """

    shape: str
    scaling: Scaling
    mean: Floats
    free: Bools
    own: Floats
    scale: float | None
    penalty: float | None
    typical_ratio: float
    flat_sigma: bool

    @classmethod
    def of(cls, model: Settings, design: Design, training: Training, resampled: bool) -> Prior:
        scaling = training.scaling
        if not resampled:
            scaling.require_no_stand_in(design.encoding.names)

        def by_column(setting: str, values: Mapping[str, float]) -> Floats:
            return _by_column(setting, values, design, scaling, resampled)

        free = by_column("unpenalised", dict.fromkeys(model.unpenalised, 1.0)) > 0
        scale, own = model.prior_scale, np.zeros(scaling.width)
        if isinstance(scale, Mapping):
            own, scale = by_column("prior_scale", scale) * scaling.scale, None
        given = model.prior_mean
        mean = by_column("prior_mean", given) if isinstance(given, Mapping) else given * ~free
        free |= (own == 0) & (model.penalty == 0)
        names = np.array(design.encoding.names)[scaling.varies]
        if (clash := free & ((own > 0) | (mean != 0))).any():
            raise OptionError(
                f"{listing(names[clash])} cannot both be unpenalised and have a prior. Choose one."
            )
        has_sigma = training.is_least_squares
        _require_determined(training, free, names)
        shared = ~free & (own == 0)
        information = training.moments.weight / training.n if has_sigma else 1.0
        stated = (own > 0) | (shared & (scale is not None))
        flat_sigma = has_sigma and stated.any() and _can_interpolate(training, stated | free)
        return cls(
            model.prior,
            scaling,
            mean * scaling.scale,
            free,
            own,
            scale,
            model.penalty or None,
            float(1 / np.sqrt(max(shared.sum(), 1) * information)),
            bool(flat_sigma),
        )

    @property
    def shared(self) -> Bools:
        return ~self.free & (self.own == 0)

    @property
    def is_learnt(self) -> bool:
        return self.scale is None and self.penalty is None and bool(self.shared.any())

    def unpooled(self, design: Design) -> list[str]:
        """Standardising gives a rare level's dummy the widest prior, which is the reverse of partial pooling."""
        encoding, shared, notes = design.encoding, np.zeros(design.encoding.width, dtype=bool), []
        shared[self.scaling.varies] = self.shared
        for term in design.formula.terms:
            if (factor := encoding.factors.get(term.name)) is None or len(factor.levels) < _MANY_LEVELS:
                continue
            if (
                shared[encoding.slices[term.name]].any()
                and factor.counts.max() >= _UNEQUAL * factor.counts.min()
            ):
                grouping = quote(term.variables[0].columns[0])
                notes.append(
                    f"The prior is on the standardised dummies of {term.name}, so its smallest levels are shrunk no "
                    f"more than its largest. To pool the levels, write (1 | {grouping}) in its place."
                )
        return notes

    def tau(self, sigma: Floats, ratio: Floats) -> Floats:
        """The shared scale, given sigma and the `ratio` that a learnt one has to it."""
        if self.scale is not None:
            return np.full_like(sigma, self.scale)
        return sigma * (ratio if self.penalty is None else self.penalty**-0.5)

    def scalars(self, tau: Floats, others: Mapping[str, Floats]) -> dict[str, Floats]:
        """The family's own parameters, with the shared scale and the penalty that it implies."""
        if not self.shared.any():
            return dict(others)
        penalty = (
            (others.get("sigma", 1.0) / tau) ** 2 if self.penalty is None else np.full_like(tau, self.penalty)
        )
        return {**others, "prior_scale": tau, "penalty": penalty}

    def draw(self, sigma: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """For each sigma, the standardised slopes less their means (0 where flat), and the shared scale."""
        tau = self.tau(sigma, self.typical_ratio * np.abs(rng.standard_t(SCALE_DF, len(sigma))))
        scales = self.own + np.outer(tau, self.shared)
        return scales * SHAPES[self.shape].local(rng, scales.shape) * rng.standard_normal(scales.shape), tau


def root_of(spectrum: Spectrum) -> Floats:
    """A matrix with the cross-products of [Z, y], and one row more than the rank."""
    top = np.column_stack([(spectrum.vectors * np.sqrt(spectrum.values)).T, spectrum.projections])
    return np.vstack([top, np.append(np.zeros(len(spectrum.vectors)), np.sqrt(spectrum.floor))])


def _by_column(
    setting: str, values: Mapping[str, float], design: Design, scaling: Scaling, resampled: bool
) -> Floats:
    """A value for each standardised column, 0 if none is given. A coefficient's name overrides its term's."""
    encoding, found = design.encoding, np.zeros(design.encoding.width)
    if not values:
        return found[scaling.varies]
    terms = {term.name: encoding.slices.get(term.name, slice(0)) for term in design.formula.terms}
    known = {name: slice(k, k + 1) for k, name in enumerate(encoding.names)} | terms
    squeezed = {name.replace(" ", ""): columns for name, columns in known.items()}
    for name in sorted(values, key=lambda name: "[" in name):
        if name == "Intercept" and design.formula.intercept:
            if setting == "unpenalised":
                continue
            raise OptionError(f"{setting} names 'Intercept', whose prior is always flat. Leave it out.")
        columns = known.get(name) or squeezed.get(name.replace(" ", ""))
        if columns is None:
            if resampled and "[" in name:
                continue  # a level that this fold lacks
            raise OptionError(
                f"{setting} names {name!r}, which is not a term of the formula. {nearest(name, known)}"
            )
        if not resampled and not scaling.varies[columns].any():
            raise DataError(
                f"{setting} names {name!r}, which is constant in these rows and so has no coefficient. Drop it."
            )
        found[columns] = values[name]
    return found[scaling.varies]


def _require_determined(training: Training, free: Bools, names: np.ndarray) -> None:
    if training.is_least_squares and training.n - training.intercept - free.sum() < 1:
        raise DataError(
            f"Nothing is left to estimate sigma from: {counted(training.n, 'row')} for "
            f"{counted(training.intercept + int(free.sum()), 'unpenalised coefficient')}. "
            "Penalise more terms, or add rows."
        )
    if free.any():
        lengths = np.zeros(free.sum())
        diagonal = np.linalg.qr(root_of(training.spectrum)[:, :-1][:, free], "r").diagonal()
        lengths[: len(diagonal)] = np.abs(diagonal)
        if (aliased := lengths < _ALIASED * np.sqrt(training.moments.weight)).any():
            raise DataError(
                f"Nothing determines {listing(names[free][aliased])}, which the other unpenalised columns "
                "repeat. Penalise it, or drop it."
            )


def _can_interpolate(training: Training, columns: Bools) -> bool:
    rows = training.n - training.intercept
    return bool(
        columns.sum() >= rows
        and np.linalg.matrix_rank(root_of(training.spectrum)[:, :-1][:, columns]) >= rows
    )
