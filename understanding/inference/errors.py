"""Which standard errors a fit has: those that were asked for, or else ones that are valid for its rows."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from understanding.account import Account, Reference, Statement
from understanding.arrays import Floats
from understanding.distributions.glm import GlmFamily
from understanding.errors import TwoCulturesWarning, listing, single_group
from understanding.formula import Predictors
from understanding.inference import robust, sandwich
from understanding.inference.degrees import Degrees
from understanding.inference.estimates import Sandwich
from understanding.inference.estimator import Estimator
from understanding.inference.maximum_fit import MaximumFit
from understanding.inference.variance import misstated_variance
from understanding.linalg.root import Root

COVARIANCES = ("model", *sandwich.POWERS)
_FEW_GROUPS = 40
MACKINNON_WHITE = Reference(
    "MacKinnon JG, White H",
    1985,
    "Some heteroskedasticity-consistent covariance matrix estimators with improved finite sample properties",
    "Journal of Econometrics 29, 305-325",
)
LIANG_ZEGER = Reference(
    "Liang KY, Zeger SL",
    1986,
    "Longitudinal data analysis using generalized linear models",
    "Biometrika 73, 13-22",
)
BELL_MCCAFFREY = Reference(
    "Bell RM, McCaffrey DF",
    2002,
    "Bias reduction in standard errors for linear regression with multi-stage samples",
    "Survey Methodology 28, 169-181",
)


class Choice(NamedTuple):
    """The kind of sandwich, if any; and the `reason` for one that was not asked for, as a clause."""

    kind: str | None = None
    reason: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class RobustFit(MaximumFit):
    """`asked` is the value of ``covariance=``."""

    estimator: Estimator
    asked: str | None

    @property
    def takes_covariance(self) -> bool:
        return True

    @cached_property
    def _choice(self) -> Choice:
        if self.asked is not None:
            return Choice(None if self.asked == "model" else self.asked)
        if self.model.grouping is not None:
            return Choice("hc3")
        if self.target.weights_are == "sampling":
            return Choice("hc3", "the weights are sampling weights")
        reason = self.design.data.rejected_variance if self.design.in_memory else None
        if reason is None:
            reason = (
                misstated_variance(self) if self.estimator.has_profile and self.prior_rows is None else ""
            )
        return Choice("hc3" if reason else None, reason)

    @property
    def robust(self) -> str | None:
        return self._choice.kind

    @property
    def rejected_variance(self) -> str:
        return "" if self.target.weights_are == "sampling" else self._choice.reason

    def validated(self) -> Self:
        """Itself, after refusing a single cluster and warning if it did not converge. A fold's fit skips both."""
        if self.design.resampled:
            return self
        if self.group_count == 1:
            raise single_group(self.model.grouping)
        if not self.converged:
            warnings.warn(f"{self.model.label}: {self.problems[0]}", TwoCulturesWarning, stacklevel=3)
        return self

    def with_model_errors(self) -> Self:
        return replace(self, asked="model")

    @cached_property
    def group_count(self) -> int | None:
        groups = self.model.grouping
        return None if groups is None or self.asked == "model" else robust.count_groups(self.design, groups)

    @property
    def errors(self) -> str:
        kind, reason = self._choice
        if kind is None:
            return "from the model"
        if self.group_count is not None:
            return f"clustered by {self.model.grouping} ({self.group_count:,} groups, {kind.upper()})"
        return f"robust ({kind.upper()})" + (f", because {reason}" if reason else "")

    @property
    def account(self) -> Account:
        family = self.family
        usual = "quasi-likelihood" if family.quasi else "maximum likelihood"
        account = replace(
            super().account,
            estimation=self.estimator.label or ("least squares" if family.is_least_squares else usual),
            references=self.estimator.references,
            errors="Model-based",
        )
        if self.robust is None:
            return account
        is_clustered, kind = self.group_count is not None, self.robust.upper()
        said = [
            Statement(
                f"Standard errors were {self.errors}", (LIANG_ZEGER if is_clustered else MACKINNON_WHITE,)
            )
        ]
        if self.sandwich and self.sandwich.degrees:
            said.append(
                Statement("Each test had its own Satterthwaite degrees of freedom", (BELL_MCCAFFREY,))
            )
        errors = f"Clustered by {self.model.grouping} ({kind})" if is_clustered else f"Robust ({kind})"
        return replace(account, errors=errors).adding(*said)

    @property
    def reference_df(self) -> float:
        if self.group_count is not None:
            return min(self.model_df, self.group_count - 1)
        return self.df_residual if self._choice.reason else self.model_df

    def mean_df(self, predictors: Predictors) -> float | Floats:
        return self.degrees_of(predictors.compact().linear()) if self.robust else self.reference_df

    @property
    def dispersion_df(self) -> float:
        return self.model_df

    def model_spread(self, predictors: Predictors) -> Floats:
        return self.spread_under(predictors, self.unscaled_root * np.sqrt(self.deviance_unit))

    def test_spread(self) -> str:
        return "" if self.asked == "model" else self.rejected_variance or super().test_spread()

    @property
    def prior_rows(self) -> Floats | None:
        """Rows in the parameters whose cross-products are a penalty's share of the information."""
        return None

    @cached_property
    def _meat(self) -> sandwich.Meat | None:
        root = self.solution.root
        if self.robust is None or not len(root) or not root.is_finite or np.isnan(self.deviance_unit):
            return None
        with self.design.threads():
            return self.meat(self.robust)

    def meat(self, kind: str) -> sandwich.Meat:
        return robust.meat_of(
            self, self.estimator, kind, None if self.group_count is None else self.model.grouping
        )

    def correction(self, kind: str) -> float:
        """The sandwich's factor for small samples."""
        return sandwich.correction(kind, self.n, self.rank, self.group_count)

    @property
    def lone_dispersion(self) -> float:
        """For what a single row or group determines. Counts that vary too much elsewhere presumably do so there."""
        family = self.family
        if (
            isinstance(family, GlmFamily)
            and family.discrete
            and family.outcome == "number"
            and self.df_residual >= 1
        ):
            return max(self.deviance_unit, self.pearson_chi2 / self.df_residual)
        return self.deviance_unit

    @cached_property
    def sandwich(self) -> Sandwich | None:
        if (meat := self._meat) is None or self.robust is None:
            return None
        parts = [
            meat.scores * np.sqrt(self.correction(self.robust)),
            meat.lone * np.sqrt(self.lone_dispersion if len(meat.lone) else 1),
        ]
        if (prior := self.prior_rows) is not None:
            parts.append(self.unscaled_root.of(prior) * np.sqrt(self.deviance_unit))
        power, degrees = sandwich.POWERS[self.robust], None
        # R gives the errors of independent rows the residual degrees of freedom, if they are asked for.
        if power and (self.group_count is not None or self.asked is None):
            degrees = Degrees(meat.pieces, power, self.group_count or self.n, self.reference_df, meat.levels)
        return Sandwich(Root.stack(parts), degrees)

    @cached_property
    def solver_root(self) -> Root:
        if self.sandwich is None:
            return super().solver_root
        root = self.solution.root
        return (root if self.sandwich.rows.sparse is not None else Root(root.toarray())).through(
            self.sandwich.rows
        )

    @cached_property
    def error_notes(self) -> tuple[str, ...]:
        if self._meat is None:
            return ()
        notes, root = [], self.unscaled_root
        if len(self._meat.lone):
            alone = self.solution.root.through(self._meat.lone).of(self.maximum.to_parameters).std_errors()
            if (is_alone := alone > 1e-4 * root.std_errors()).any():
                unit = "row" if self.group_count is None else "group"
                notes.append(
                    f"The errors of {listing(np.array(self.estimates.labels)[is_alone])} are partly the model's own, "
                    f"not robust: they rest on a single {unit}, which is fitted exactly."
                )
        if (count := self.group_count) is not None and count < _FEW_GROUPS and self.asked in ("hc0", "hc1"):
            notes.append(
                f"With only {count} groups, {self.asked.upper()} errors are too small. Leave out covariance=."
            )
        return tuple(notes)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*super().notes, *self.error_notes, *self.estimator.notes(self))
