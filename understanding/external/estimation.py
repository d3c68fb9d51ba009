"""Hand a design to statsmodels, and take back estimates in the data's units with our own verdict on them."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints, std_dev
from understanding.design import Design
from understanding.errors import DataError, FitError, TwoCulturesError
from understanding.external.estimators import Estimator
from understanding.external.options import Options
from understanding.external.series import unpredicted
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.conditioning import condition
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import shortened
from understanding.settings import quiet_libraries

_COLUMN = re.compile(r"(.*)column_(\d+)", re.DOTALL)
_RENUMBERED = re.compile(r"(zm_|)(?:const|x\d+)")
# statsmodels' prefixes for the parts of a model, and ours.
_PARTS = {"zm_": "hurdle:", "inflate_const": "zero:Intercept"}
_PART = re.compile(f"^({'|'.join(_PARTS)})")
_VARIANCES = ("sigma2", "var.measurement_error")
# The step that is left at a maximum, in standard errors. Some of statsmodels' scores are numerical.
_SETTLED = 0.02
# A standard error of this size, on the log or logit scale for a scaled column, is that of an estimate that ran off.
_FLAT = 100
_NO_OVERDISPERSION, _COLLINEAR = 1e-6, 1e3
_ASYMMETRY, _SHARE_OF_ZEROS = 1e-6, 0.1


@contextmanager
def blaming(name: str, action: str) -> Iterator[None]:
    try:
        with quiet_libraries(), np.errstate(all="ignore"):
            yield
    except TwoCulturesError:
        raise
    except Exception as error:
        raise FitError(f"{name} could not {action}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True, eq=False)
class Solved:
    """Estimates as plain data. The design's columns come first, with 0 for one that is not `kept`.

    `order` picks statsmodels' own parameters from them. `loglik` is in statsmodels' convention. `flat` ones have
    no finite estimate, and differencing leaves nothing of the columns that have `vanished`. `largest` is the
    greatest response. The columns stand in so many `blocks`, one for each class or part. `correlation` is GEE's, if
    that is one number.
    """

    names: pd.Index
    parameters: Floats
    root: Floats
    df: float
    order: Ints
    kept: Bools
    vanished: Bools
    flat: Bools
    null: NullSpace
    converged: bool
    loglik: float
    errors: str
    largest: float
    blocks: int
    correlation: float | None


@dataclass(frozen=True, eq=False)
class Estimation:
    """A known estimator sees centred and scaled columns, for which its optimisers and its test of rank are made.

    A series has the `periods` of its rows, and is differenced at some `lags`. With `as_given`, the data keep their
    own units and names.
    """

    model_class: type
    estimator: Estimator
    options: Options
    design: Design
    intercept: bool
    periods: Ints | None = None
    lags: tuple[int, ...] = ()
    as_given: bool = False

    @cached_property
    def null(self) -> NullSpace:
        return condition(self.design.blocks(), self.design.formula.intercept).null

    @cached_property
    def vanished(self) -> Bools:
        """A trend does not survive two differences, nor a season's dummies the seasonal one."""
        vanished, first = np.zeros(self.design.encoding.width, dtype=bool), int(self.design.formula.intercept)
        if self.periods is None or not self.lags or len(vanished) == first:
            return vanished
        matrix = pd.DataFrame(self.design.matrix()[:, first:], self.periods).reindex(
            range(self.periods.max() + 1)
        )
        changes = reduce(pd.DataFrame.diff, self.lags, matrix).dropna().to_numpy(copy=True)
        changes[np.abs(changes) <= 1e-9 * matrix.abs().max().to_numpy()] = 0
        if not len(changes):
            raise DataError("Differencing leaves no row of this series.")
        vanished[first:] = condition(
            LocalBlocks.dense(changes.T.copy(), np.zeros(len(changes)), None), False
        ).aliased
        return vanished & ~self.null.aliased

    @cached_property
    def kept(self) -> Bools:
        kept = ~self.null.aliased & ~self.vanished
        kept[: self.design.formula.intercept] &= self.intercept
        return kept

    @cached_property
    def matrix(self) -> Floats:
        return self.design.matrix()[:, self.kept]

    @cached_property
    def scaling(self) -> Floats:
        """From the coefficients of the scaled columns to those of the design's."""
        matrix = self.matrix
        if self.as_given or self.estimator.mean == "object":
            return np.eye(matrix.shape[1])
        scaling = np.diag([1 / (std_dev(column) or abs(column[0]) or 1) for column in matrix.T])
        if self.design.formula.intercept and self.intercept:
            # Centred, a separated level's huge variance would swamp the intercept's. Such a column needs no centring.
            centres = matrix.mean(axis=0) * ((matrix == 0).mean(axis=0) < _SHARE_OF_ZEROS)
            scaling[0, 1:] = -(centres * np.diag(scaling))[1:]
        if self.estimator.rescales and self.periods is None and len(matrix) > matrix.shape[1] > 1:
            # Nearly collinear columns have huge coefficients, whose rounding is beyond such an estimator's tolerance.
            triangle = shortened(matrix @ scaling) / np.sqrt(len(matrix))
            if np.linalg.cond(triangle) > _COLLINEAR:
                return scaling @ np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])
        return scaling.reshape(matrix.shape[1], matrix.shape[1])

    @cached_property
    def response(self) -> Floats:
        y, offset = self.design.y, self.design.offset
        return y - offset if offset is not None and self.estimator.offset == "response" else y

    @cached_property
    def unit(self) -> float:
        return (
            (float(std_dev(self.response)) or 1.0) if self.estimator.rescales and not self.as_given else 1.0
        )

    def solve(self) -> tuple[Any, Solved]:
        """statsmodels' own result, and ours. If a gradient method fails, it starts again from a simplex search."""
        attempts = [(result := self.run(), self._solved(result))]
        if not attempts[0][1].converged and self.estimator.simplex:
            with suppress(FitError):
                start = np.ravel(self.run(**copy.deepcopy(self.estimator.simplex)).params, order="F")
                attempts.append((result := self.run(start_params=start), self._solved(result)))
        return max(attempts, key=lambda pair: (pair[1].converged, np.nan_to_num(pair[1].loglik, nan=-np.inf)))

    def run(self, **fitting: Any) -> Any:
        design, name = self.design, self.model_class.__name__
        names = [
            n if self.as_given else f"column_{k}" for k, n in enumerate(design.encoding.names) if self.kept[k]
        ]
        exog = pd.DataFrame(self.matrix @ self.scaling, columns=names)
        endog = pd.Series(self.response / self.unit, name=design.formula.response.name)
        if self.periods is not None:
            every = pd.RangeIndex(self.periods.max() + 1)
            endog = endog.set_axis(self.periods).reindex(every)
            exog = exog.set_axis(self.periods).reindex(every, fill_value=0.0)
        elif design.target.outcome == "classes" and self.estimator.mean != "object":
            endog = endog.astype(int)
        with blaming(name, "be fitted"):
            model = self.model_class(endog, exog=exog if names else None, **self.options.of_class)
            if len(model.endog) < design.n:
                raise DataError(
                    f"{name} would leave out {design.n - len(model.endog):,} of {design.n:,} rows, whose "
                    f"{endog.name} it cannot have. Drop them first, or use a model that allows them."
                )
            return model.fit(**copy.deepcopy(self.options.of_fit) | fitting)

    def _solved(self, result: Any) -> Solved:
        with blaming(self.model_class.__name__, "give its estimates and their covariance"):
            theirs = self._their_names(result.params)
            values = np.ravel(np.asarray(result.params, dtype=float), order="F")
            covariance = _covariance(result, len(values))
            converged = bool(np.isfinite(values).all()) and self._has_converged(result)
            loglik = (
                float(getattr(result, "llf", np.nan)) if _has_likelihood(result, self.estimator) else np.nan
            )
            df = getattr(result, "df_resid_inference", result.df_resid) if result.use_t else np.inf
        names, order, carry = self._layout(theirs)
        is_flat = (np.diag(covariance) > _FLAT**2) & (self.estimator.mean == "predict")
        if "NegativeBinomial" in self.model_class.__name__ and self.estimator.has_own_counts:
            is_flat[-1] |= values[-1] < _NO_OVERDISPERSION
        return Solved(
            names,
            carry @ values,
            carry @ _root(covariance),
            float(df),
            order,
            self.kept,
            self.vanished,
            np.isin(np.arange(len(names)), order[is_flat]),
            self.null,
            converged,
            float(
                loglik
                - (self.design.n - (0 if self.periods is None else unpredicted(result))) * np.log(self.unit)
            ),
            str(getattr(result, "cov_type", "nonrobust")),
            float(self.design.y.max()),
            len({match[1] for match in map(_COLUMN.fullmatch, theirs) if match}) or 1,
            _working_correlation(result),
        )

    def _their_names(self, parameters: Any) -> list[str]:
        if np.ndim(parameters) == 2:
            classes = self.design.target.classes[1:] or range(np.shape(parameters)[1])
            return [f"{part}:{name}" for part in classes for name in parameters.index]
        own = [f"column_{k}" for k in np.flatnonzero(self.kept)]
        if isinstance(parameters, pd.Series):
            # The truncated models forget the columns' names, and number them anew.
            left = {"": iter(own), "zm_": iter(own)}
            found = [(name, _RENUMBERED.fullmatch(name)) for name in map(str, parameters.index)]
            return [match[1] + next(left[match[1]], name) if match else name for name, match in found]
        return [*own, *(f"parameter {k + 1}" for k in range(len(own), len(parameters)))][: len(parameters)]

    def _layout(self, theirs: list[str]) -> tuple[pd.Index, Ints, Floats]:
        """Our names; where statsmodels' parameters stand among them; and the matrix that carries them there."""
        columns, found = self.design.encoding.names, [_COLUMN.fullmatch(name) for name in theirs]
        prefixes = sorted(dict.fromkeys(match[1] for match in found if match), key=bool) or [""]
        names, order = [prefix + name for prefix in prefixes for name in columns], []
        for name, match in zip(theirs, found, strict=True):
            order.append(prefixes.index(match[1]) * len(columns) + int(match[2]) if match else len(names))
            names += [] if match else [name]
        carry = np.diag([self.unit**2 if name in _VARIANCES else 1.0 for name in names])
        for first in range(0, len(prefixes) * len(columns), len(columns) or 1):
            own = first + np.flatnonzero(self.kept)
            carry[np.ix_(own, own)] = self.scaling * self.unit
        further = slice(len(columns), None)
        names[further] = [_PART.sub(lambda match: _PARTS[match[1]], name) for name in names[further]]
        return pd.Index(names), np.array(order, dtype=np.intp), carry[:, order]

    def _has_converged(self, result: Any) -> bool:
        """Where there is a score, by the step that is left; otherwise by what the estimator reports."""
        if self.estimator.maximises:
            parts = (
                [result.results_zero, result.results_count] if hasattr(result, "results_zero") else [result]
            )
            return all(map(_is_maximum, parts))
        limits: Mapping[str, Any] = self.options.of_fit
        history, report = getattr(result, "fit_history", {}), getattr(result, "mle_retvals", None) or {}
        return bool(
            np.all(report.get("converged", True))
            and getattr(result, "converged", True)
            and history.get("iteration", 0) < limits.get("maxiter", 50)
            and getattr(result, "iterations", 0) < limits.get("max_iter", 1000)
        )


def _working_correlation(result: Any) -> float | None:
    structure = getattr(result, "cov_struct", None)
    is_one_number = type(structure).__name__ in ("Exchangeable", "Autoregressive")
    return float(result.cov_struct.dep_params) if is_one_number else None


def _has_likelihood(result: Any, estimator: Estimator) -> bool:
    return estimator.likelihood or hasattr(result, "mle_retvals")


def _covariance(result: Any, size: int) -> Floats:
    """statsmodels has none if a parameter has run off, as a needless inflation does, though the rest have one."""
    covariance = np.full((size, size), np.nan)
    with suppress(ValueError):
        covariance = np.asarray(result.cov_params(), dtype=float).reshape(size, size)
    if getattr(result, "cov_type", None) != "nonrobust":
        return _without_rounding(result, covariance)
    if (np.diag(covariance) >= 0).all():
        return covariance
    with suppress(ValueError, NotImplementedError, AttributeError):
        information = -result.model.hessian(np.ravel(result.params, order="F"))
        if (is_flat := np.abs(np.diag(information)) < _FLAT**-2).any():
            return np.linalg.inv(information * np.outer(~is_flat, ~is_flat) + np.diag(is_flat * _FLAT**-4))
    return covariance


def _without_rounding(result: Any, sandwich: Floats) -> Floats:
    """Along an estimate that has run off, a sandwich is only rounding, which shows as a lack of symmetry.

    A huge variance takes its place there, lest it spoil the other estimates' errors.
    """
    errors = np.sqrt(np.abs(np.diag(sandwich)))
    if (np.abs(sandwich - sandwich.T) > _ASYMMETRY * np.outer(errors, errors)).any():
        with suppress(ValueError, AttributeError):
            bread = getattr(result, "cov_naive", result.normalized_cov_params)  # GEE has a name of its own
            values, axes = np.linalg.eigh(np.asarray(bread, dtype=float))
            flat = axes * (np.abs(values) > _FLAT**2) @ axes.T
            rest = np.eye(len(flat)) - flat
            return rest @ (sandwich + sandwich.T) @ rest / 2 + flat * _FLAT**4
    return sandwich


def _is_maximum(result: Any) -> bool:
    values = np.ravel(np.asarray(result.params), order="F")
    score, covariance = result.model.score(values), _covariance(result, len(values))
    return bool((np.diag(covariance) >= 0).all() and abs(score @ covariance @ score) <= _SETTLED**2)


def _root(covariance: Floats) -> Floats:
    """Through the correlations, so that a small variance keeps its digits beside a large one."""
    if not np.isfinite(covariance).all() or (np.diag(covariance) < 0).any():
        return np.full((len(covariance), 1), np.nan)
    errors = np.sqrt(np.diag(covariance))
    errors = np.where(errors > 0, errors, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
    return errors[:, None] * vectors * np.sqrt(np.maximum(values, 0))
