"""A model that keeps the rows with missing values, and whose errors allow for not knowing those values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from understanding.additive.terms import is_smooth
from understanding.arrays import Bools
from understanding.data.dataset import Data, Dataset
from understanding.data.rows import Rows, keep_usable
from understanding.design.batch import unusable_rows
from understanding.design.response import Response
from understanding.errors import DataError, OptionError, listing, require_choice, require_whole
from understanding.fits import Fit
from understanding.imputation.fit import MultiplyImputedFit, pooled_coefficients
from understanding.imputation.methods import with_method
from understanding.imputation.new_rows import PredictorModel
from understanding.imputation.roles import imputable
from understanding.imputation.setting import Setting
from understanding.imputation.trial import imputer_for
from understanding.imputation.verdict import with_one_verdict
from understanding.inference.estimates import EstimatedFit
from understanding.wrappers import Wrapper

# A fold's fit only predicts, for which few imputations do as well as many.
_FEWEST, _IN_A_FOLD = 20, 5


@dataclass(frozen=True)
class MultiplyImputed(Wrapper):
    """Multiple imputation by chained equations, pooled by Rubin's rules. Values are taken to be missing at random.

    Parameters
    ----------
    model : Model or str
        A formula, or any model whose coefficients have standard errors.
    imputations : int, optional
        Left open, it is at least 20, and one for each percent of missing information in the worst coefficient.
    auxiliary : list of str, default ()
        Further columns that help to impute. With them a missing response is imputed too; without, its row is
        dropped, since it says nothing about the coefficients.
    method : {"matching", "compatible"}, optional
        Predictive mean matching; or Bartlett's draws, which suit the model's own terms. Left open, it is the second
        if an incomplete column is in a curve or an interaction, or is far from normal and has a strong effect, or the
        response is a time to an event or a number under a link, where matching is biased; unless matching recovers
        hidden values far better.
    iterations : int, default 10
        The rounds of each chain. Compatible draws take twice as many if a number is far from normal.

    Examples
    --------
    >>> pima = tc.datasets.load("pima_incomplete")
    >>> fit = und.MultiplyImputed("type ~ glu + bmi + skin", imputations=5).fit(pima)
    >>> fit.n, fit.coefficients.loc["glu", ["estimate", "std_error"]].round(2).tolist()
    (300, [0.04, 0.01])
    """

    imputations: int | None = None
    _: KW_ONLY
    auxiliary: Sequence[str] = ()
    method: str | None = None
    iterations: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.imputations is not None:
            require_whole("imputations", self.imputations, 2)
        require_whole("iterations", self.iterations, 1)
        require_choice("method", self.method, ("matching", "compatible", None))
        names = [self.auxiliary] if isinstance(self.auxiliary, str) else self.auxiliary
        if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
            raise OptionError(f"auxiliary= takes the names of columns, not {self.auxiliary!r:.60}.")
        object.__setattr__(self, "auxiliary", tuple(names))
        if not self.model.has_terms:
            raise OptionError(
                f"MultiplyImputed needs a formula of terms, which {self.model.label} does not have."
            )

    def unusable(self, data: Dataset, *, predictors: bool = True) -> dict[str, Bools]:
        formula = self.parse(data)
        if both := [name for name in self.auxiliary if data.resolve(name) in formula.response.columns]:
            raise OptionError(f"{listing(both)} is the response, which the imputation uses already.")
        if smooths := [variable.name for variable in formula.variables if is_smooth(variable.node)]:
            raise OptionError(
                f"Each imputation would choose another smoothness for {listing(smooths)}, so they could not be "
                "pooled. Use a spline of fixed size, such as ns(x, df=4)."
            )
        data.missing(self.auxiliary)  # reads them, so that they travel to workers
        groups = [name for name in formula.required if name not in imputable(formula)]
        return self.model.unusable(data, predictors=False) | unusable_rows(data, groups if predictors else ())

    def response(self, data: Dataset) -> Response:
        return self.model.response(data)

    def fit(self, data: Data, *, seed: int = 0) -> MultiplyImputedFit:
        data, rows = self._training(Dataset.of(data))
        auxiliary = [data.resolve(name) for name in self.auxiliary]
        setting = with_method(Setting(self.model, data, auxiliary, self.method))
        if not setting.incomplete:
            return self._pooled(setting, rows, self._fits([setting.data], seed), {})
        impute = imputer_for(setting, self.iterations, seed)
        methods = {column.name: impute.method_of(k) for k, column in enumerate(setting.incomplete)}
        fits = self._fits(impute(self.imputations or (_IN_A_FOLD if data.resampled else _FEWEST)), seed)
        if data.resampled:
            return self._pooled(setting, rows, fits, methods)
        fits = with_one_verdict(fits, setting.is_whole, seed)
        if self.imputations is None:
            # The rule of White, Royston and Wood (2011).
            lost = pooled_coefficients(fits)["missing_information"].fillna(0).max()
            further = impute(max(math.ceil(100 * lost) - len(fits), 0))
            fits += self._fits(further, seed, fits[0].rejected_variance)
        return self._pooled(setting, rows, fits, methods)

    def _training(self, data: Dataset) -> tuple[Dataset, Rows]:
        """The usable rows, and those without a response if auxiliaries can tell something of it."""
        reasons, formula = self.unusable(data), self.parse(data)
        response, is_plain = formula.response.columns, not (formula.is_survival or formula.trials)
        if self.auxiliary and len(response) == 1 and self.weights is None and is_plain:
            reasons.pop(f"missing {response[0]}", None)
            return keep_usable(data, reasons)
        return self.usable(data)

    def _fits(self, tables: Iterable[Dataset], seed: int, verdict: str | None = None) -> list[EstimatedFit]:
        fits: list[EstimatedFit] = []
        for table in tables:
            fit = self.model.fit(table.having(rejected_variance=verdict), seed=seed)
            if not isinstance(fit, EstimatedFit) or (not fits and "std_error" not in fit.coefficients):
                raise OptionError(
                    f"{self.model.label} has no standard errors to pool. To predict in spite of gaps, use "
                    "prediction.Imputed."
                )
            fits.append(fit)
        return fits

    def _pooled(
        self, setting: Setting, rows: Rows, fits: Sequence[EstimatedFit], methods: dict[str, str]
    ) -> MultiplyImputedFit:
        first, data = fits[0].design, setting.given
        if odd := {
            name for fit in fits for name in set(fit.design.encoding.names) ^ set(first.encoding.names)
        }:
            raise DataError(
                f"Only some imputations have {listing(sorted(odd))}, so they cannot be pooled. Make the factor a "
                "column of its own, and merge its rare levels."
            )
        for relation in setting.relations:
            for source in relation.sources:
                methods.setdefault(source, f"from {relation.name}")
            methods[relation.name] = f"as {relation.text}"
        for bands in setting.bands:
            methods.setdefault(bands.source, f"from {bands.name}")
            methods[bands.name] = f"as {bands.text}"
        gaps = data.missing([*setting.formula.response.columns, *setting.names])
        imputed = pd.DataFrame(
            [
                (int(mask.sum()), mask.mean(), methods.get(name, "from its group"))
                for name, mask in gaps.items()
            ],
            list(gaps),
            ["missing", "share", "method"],
        )
        design = replace(first.having(data=data), rows=rows)
        model = PredictorModel.learn(setting.formula, [fit.design.data for fit in fits])
        return MultiplyImputedFit(self, design, tuple(fits), imputed, tuple(setting.auxiliary), model)

    def refit(self, fit: Fit, formula: str) -> Fit:
        """On the same imputations, which were made for the larger model and so suit a smaller one."""
        assert isinstance(fit, MultiplyImputedFit)
        fits = [one for each in fit.fits if isinstance(one := self.model.refit(each, formula), EstimatedFit)]
        gaps = fit.design.data.missing(list(fit.imputed.index)).values()
        fits = with_one_verdict(fits, ~np.any([np.zeros(len(fit.design.data), bool), *gaps], axis=0), 0)
        design = replace(fits[0].design.having(data=fit.design.data), rows=fit.design.rows)
        model = PredictorModel.learn(design.formula, [one.design.data for one in fits])
        return replace(
            fit, model=self.with_formula(formula), design=design, fits=tuple(fits), predictor_model=model
        )
