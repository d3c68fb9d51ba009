"""What the shrinkage models share: one setting with a path, along which an open setting is chosen."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.errors import OptionError, listing
from understanding.model import FormulaModel, Path, Shortcut
from understanding.shrinkage.fit import Estimate, ShrinkageFit
from understanding.shrinkage.folds import FoldFits
from understanding.shrinkage.training import Training

PATH_LENGTH = 100


@dataclass(frozen=True, eq=False)
class Trace:
    """Standardised fits, one for each setting. `edf` counts the slopes alone, and is costly for some methods."""

    settings: Floats | Ints
    constants: Floats
    slopes: Floats
    deviance: Floats
    edf: Callable[[], Floats]
    converged: bool = True

    def coefficients(self, training: Training) -> Floats:
        return training.scaling.to_design(self.constants, self.slopes)

    def estimate(self, training: Training, position: int = 0, edf: Floats | None = None) -> Estimate:
        return Estimate(
            self.settings[position].item(),
            training.scaling.to_design(self.constants[position], self.slopes[position]),
            float((self.edf() if edf is None else edf)[position]),
            training.scaling,
            self.converged,
        )


@dataclass(frozen=True)
class Shrinkage(FormulaModel):
    """A linear predictor on standardised columns, whose complexity the setting named `path_setting` governs."""

    path_setting: ClassVar[str] = "penalty"
    families: ClassVar[tuple[str, ...]] = ("gaussian", "binomial", "poisson")
    criterion_name: ClassVar[str] = "BIC"
    shown_settings: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family is not None:
            self._require_family(self.family)

    @abstractmethod
    def candidates(self, training: Training) -> Floats:
        """The settings of the whole path, from the simplest fit to the most complex."""

    @abstractmethod
    def trace(self, training: Training, settings: Floats) -> Trace: ...

    def check(self, training: Training, settings: Floats, resampled: bool) -> None:
        """Refuse settings that these rows cannot bear."""
        if (settings == 0).any() and training.spectrum.rank < training.scaling.width:
            raise OptionError(
                f"penalty=0 leaves the coefficients undetermined: the {training.scaling.width:,} columns have "
                f"rank {training.spectrum.rank:,}. Give a positive penalty, or leave it open."
            )

    def criterion(self, training: Training, trace: Trace, edf: Floats) -> Floats:
        """BIC, up to a constant.

        With more than half as many columns as rows, a path can fit away the residuals from which each fit
        would estimate its own variance. One estimate then serves all: RSS / (n - df) of the fit that is best
        when the price of a degree of freedom grows as in AICc, and so without bound near interpolation.
        """
        if not training.family.estimates_dispersion:
            return trace.deviance + np.log(training.n) * edf
        n = training.informative_rows if training.is_wide else training.spectrum.rows + training.intercept
        price = np.log(n) * edf
        squares = np.maximum(trace.deviance, max(1e-15 * trace.deviance.max(), np.finfo(float).tiny))
        if 2 * training.scaling.width <= n:
            return n * np.log(squares) + price
        spare = n - training.intercept - edf
        pilot = np.argmin(n * np.log(squares) + price * n / np.maximum(spare - 2, 1e-9))
        return squares / squares[pilot] * max(spare[pilot], 1) + price

    def choose(self, training: Training) -> Estimate:
        """The fit at the best setting."""
        trace = self.trace(training, self.candidates(training))
        return self.best_on(training, trace, trace.edf())

    def best_on(self, training: Training, trace: Trace, edf: Floats) -> Estimate:
        return trace.estimate(training, int(self.criterion(training, trace, edf).argmin()), edf)

    def estimate(self, training: Training, resampled: bool = False) -> Estimate:
        if self.setting is None:
            return self.choose(training)
        self.check(training, np.array([self.setting]), resampled)
        return self.trace(training, np.array([self.setting])).estimate(training)

    @property
    def setting(self) -> Any:
        return getattr(self, self.path_setting)

    @property
    def label(self) -> str:
        settings = {name: getattr(self, name) for name in (self.path_setting, *self.shown_settings)}
        given = "".join(f", {name}={value:g}" for name, value in settings.items() if value is not None)
        return f"{type(self).__name__}({self.formula}{given})"

    def design(self, data: Data) -> Design:
        design = super().design(data)
        self._require_family(design.target.family.name)
        return design

    def _require_family(self, name: str) -> None:
        if name not in self.families:
            raise OptionError(
                f"{type(self).__name__} cannot fit the {name} family, only {listing(self.families)}. "
                "Name one of those with family=, or choose another model."
            )

    def fit(self, data: Data, *, seed: int = 0) -> ShrinkageFit:
        design = self.design(data)
        return self.fit_on(design, Training.of(design))

    def fit_on(self, design: Design, training: Training, tuned: bool = False) -> ShrinkageFit:
        """`tuned` says that the setting, though given, was picked from these same rows."""
        return ShrinkageFit(self, design, self._checked_estimate(design, training))

    def _checked_estimate(self, design: Design, training: Training) -> Estimate:
        if not design.data.resampled:
            training.scaling.require_no_stand_in(design.encoding.names)
        return self.estimate(training, design.data.resampled)

    def grid(self, data: Dataset) -> Mapping[str, Sequence[Any]]:
        return {self.path_setting: self.candidates(Training.of(self.design(data))).tolist()}

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        """One design serves all folds, and each learns its own standardisation and any open setting."""
        fits = FoldFits.of(self, data, folds)
        if self.setting is not None:
            self.check(fits.whole, np.array([self.setting]), data.resampled)

        def coefficients(training: Training) -> Floats:
            estimate = self.estimate(training, resampled=True)
            # A refit reports what went wrong.
            is_sound = estimate.converged and self.setting in (None, estimate.setting)
            return estimate.coefficients[None] * (1 if is_sound else np.nan)

        if not fits.shares_design:
            return None
        return Shortcut("one design", fits.solve(coefficients, shared_only=True).predicted(slice(1))[0])

    def path(self, data: Dataset, folds: Ints, values: Sequence[Any] | None = None) -> Path:
        fits = FoldFits.of(self, data, folds)
        settings = self.candidates(fits.whole) if values is None else np.array(values)
        self.check(fits.whole, settings, data.resampled)
        solved = fits.solve(lambda training: self.trace(training, settings).coefficients(training))

        def fit(value: Any) -> ShrinkageFit:
            return replace(self, **{self.path_setting: value}).fit_on(fits.design, fits.whole, tuned=True)

        return Path(settings.tolist(), solved.predicted, solved.squared_errors(), fit)


def require_penalty(penalty: object) -> None:
    is_number = isinstance(penalty, Real) and not isinstance(penalty, bool)
    if penalty is not None and not (is_number and 0 <= penalty < np.inf):  # type: ignore[operator]
        raise OptionError(
            f"penalty must be a finite number that is not negative, but it is {penalty!r}. Leave it out to have "
            "it chosen, or try several with prediction.Tuned."
        )
