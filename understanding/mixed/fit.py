"""A fitted mixed model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from understanding.account import Account
from understanding.display import Summary
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import LEVEL, critical_value
from understanding.docstrings import documented
from understanding.errors import DataError, NotOffered, require_choice, require_whole
from understanding.fits import Fit
from understanding.inference.hypotheses import Hypothesis, independent_equations, read_hypotheses
from understanding.inference.nested import OwnTests
from understanding.mixed import components, describe, diagnostics, significance
from understanding.mixed.estimated import MixedEstimates
from understanding.mixed.nesting import nested_tests
from understanding.mixed.profile import Profile

if TYPE_CHECKING:
    from understanding.diagnostics import Checks

_ALL_BUT_SEPARATED = 0.98


@documented
@dataclass(frozen=True, eq=False, repr=False)
class MixedFit(MixedEstimates, OwnTests):
    """A linear or generalised linear mixed model's fit.

    `predict` gives a known group its own effect, and a new or missing group the mean over the population of groups.
    `effects` are averages over that population too; `means` and `contrasts` are of a group whose effects are zero.

    Attributes
    ----------
    coefficients : DataFrame
        `estimate std_error statistic p_value lower upper df`, with Satterthwaite's degrees of freedom. Where
        `anova` allows for the variances' error or bias, so do the statistics and intervals, but not `std_error`.
    variances : DataFrame
        By group and term: `variance`, `std_dev`, and the `lower` and `upper` ends of its 95% profile interval.
    correlations : DataFrame
        By group and pair of terms: `correlation`, `lower` and `upper`.
    random_effects : dict of DataFrame
        For each grouping, groups by terms: the conditional modes, then their errors as ``<term>_std_error``.
    icc, r2_marginal, r2_conditional : float
        The groups' share of the variance that the fixed terms leave; and the share of all the variance that is
        explained by the fixed terms, or by those and the groups. `icc_by_group` divides the first.
    loglik, aic, bic : float
        Always those of maximum likelihood. `reml_criterion` is minus twice the restricted log-likelihood.
    conditional_aic : float
        AIC for new rows of the known groups, where `aic` is for new groups.
    """

    @cached_property
    def _profile(self) -> Profile:
        return Profile(self.optimum.point, self.uncertainty.outer)

    @property
    def std_devs(self) -> pd.Series:
        """The column `std_dev` of `variances`, without the work of its intervals."""
        return components.std_devs(self.learnt)

    @cached_property
    def variances(self) -> pd.DataFrame:
        return components.variance_table(self.learnt, self._profile, LEVEL)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        return components.correlation_table(self.learnt, self._profile, LEVEL, self.variances)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        return components.effect_tables(
            self.learnt.random, self.learnt.effects, self.learnt.conditional_errors()
        )

    @property
    def theta(self) -> float:
        """A negative binomial's variance within a group is mean + mean^2 / theta."""
        if not self.family.shapes:
            raise NotOffered(f"Only a negative binomial fit has a theta, and this one is {self.family.name}.")
        return float(np.exp(self.family.held[0]))

    def anova(
        self,
        test: Literal["f", "wald", "lr", "bootstrap"] | None = None,
        *,
        type: Literal[2, 3] = 2,
        nonlinear: bool = False,
        replicates: int = 999,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Tests of the fixed terms.

        Parameters
        ----------
        test : {"f", "wald", "lr", "bootstrap"}, optional
            F with Satterthwaite's degrees of freedom; Wald's chi-square; the likelihood ratio; or that with a
            p-value from the parametric bootstrap. Left open it is F, but the bootstrap for a generalised model's
            terms that vary only between fewer than 30 groups, or that have a random slope over them. With random
            slopes over fewer than 25 groups, a linear model's F allows for the error of the variances if a term varies
            between those groups. A generalised model's allows for their bias. "f" makes neither allowance.
        type : {2, 3}, default 2
            Each term after all those that do not contain it, or after all others.
        nonlinear : bool, default False
            Also test that each spline or polynomial is a straight line.
        replicates : int, default 999
            The most bootstrap samples. It stops early once the p-value is plainly large.
        seed

        Returns
        -------
        DataFrame
            `statistic df p_value` for each term.

        Examples
        --------
        >>> fit = und.fit("yield ~ nitro + Variety + (1 | Block / Variety)", tc.datasets.load("oats"))
        >>> fit.anova("f")[["statistic", "df", "p_value"]].round(2)
                 statistic  df  p_value
        term
        nitro       118.00   1     0.00
        Variety       1.49   2     0.27
        """
        mended = describe.adjustment_notes(self)
        if test in (None, "bootstrap"):
            mended += describe.bootstrap_notes(self)
        caveats = tuple(caveat for caveat in self.caveats if caveat not in mended)
        return self._tester.of_terms(test, type, nonlinear, replicates, seed, caveats)

    def among(self, fits: Sequence[Fit], test: str | None) -> pd.DataFrame:
        require_choice("test", test, (None, "lr") if fits[1:] else (None,))
        return nested_tests(fits) if fits[1:] else self.anova()

    def variance_tests(self) -> pd.DataFrame:
        """Likelihood-ratio tests of each random slope and each lone effect, which allow for the boundary at zero.

        Examples
        --------
        >>> fit = und.fit("Reaction ~ Days + (Days | Subject)", tc.datasets.load("sleepstudy"))
        >>> fit.variance_tests()["statistic"].round(1).tolist()
        [42.8]
        """
        return significance.variance_tests(self.training, self.optimum, self.problems)

    def test(self, *hypotheses: str) -> Hypothesis:
        """Test linear equations in the coefficients jointly, by an F test.

        Parameters
        ----------
        *hypotheses

        Returns
        -------
        Hypothesis
            With `statistic`, `df`, `p_value`, and `estimates` for each equation.
        """
        names, matrix, values = read_hypotheses(hypotheses, self.estimates.labels, self.null.aliased)
        if self.without_error(matrix).any():
            raise DataError(
                "The hypothesis cannot be tested: separation leaves it without a finite estimate."
            )
        kept = independent_equations(matrix, values)
        distances = matrix @ self.estimates.values - values
        test = self.uncertainty.f_test(matrix[kept] @ self.learnt.to_design, distances[kept])
        table = self.estimates.combined(names, matrix, values, self.degrees_of(matrix)).table()
        return Hypothesis(*test, test.p_value, table, "F", self.caveats)

    def confint(
        self,
        method: Literal["wald", "profile", "bootstrap"] | None = None,
        *,
        names: str | Sequence[str] | None = None,
        level: float = LEVEL,
        replicates: int = 999,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        method : {"wald", "profile", "bootstrap"}, optional
            The default is Wald's, with Satterthwaite's degrees of freedom. The profile is of the full likelihood.
            The bootstrap is parametric, and gives percentiles.
        names : str or list of str, optional
            Only these coefficients.
        level
        replicates : int, default 999
            The number of bootstrap samples.
        seed

        Returns
        -------
        DataFrame
            `estimate lower upper` for each coefficient.
        """
        require_choice("method", method, (None, "wald", "profile", "bootstrap"))
        require_whole("replicates", replicates, 19)
        table, labels = self.estimates.table(), self.estimates.labels
        chosen = labels if names is None else [names] if isinstance(names, str) else list(names)
        for name in chosen:
            require_choice("coefficient", name, labels)
        margin = critical_value(table["df"].to_numpy(), level) * table["std_error"].to_numpy()
        bounds = table["estimate"].to_numpy() + np.outer([-1, 1], margin)
        wanted = np.isin(labels, chosen) & np.isfinite(margin)
        if method == "bootstrap":
            draws = self._tester.bootstrapped(replicates, seed)[:, wanted]
            bounds[:, wanted] = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        for column in np.flatnonzero(wanted).tolist() if method == "profile" else ():
            bounds[:, column] = self._tester.profile_bounds(column, critical_value(level=level))
        frame = table[["estimate"]].assign(lower=bounds[0], upper=bounds[1]).loc[chosen]
        return NotedFrame.of(frame, f"{level:.0%} intervals ({method or 'wald'})", self.caveats)

    @cached_property
    def _tester(self) -> significance.Tester:
        return significance.Tester(self.training, self.optimum.point, self.uncertainty)

    def checks(self, *, order: str | None = None, seed: int = 0) -> Checks:
        """Test the model's assumptions: a regression's checks given the groups' effects, and tests of those effects.

        Parameters
        ----------
        order
        seed for residuals

        Returns
        -------
        Checks
            A DataFrame with a row for each test, its `grade` and a `finding`.
        """
        return diagnostics.checks(self, order, seed)

    @cached_property
    def error_notes(self) -> tuple[str, ...]:
        notes = (*describe.adjustment_notes(self), *describe.bootstrap_notes(self))
        if self.target.outcome == "event" and self.converged and self.icc > _ALL_BUT_SEPARATED:
            notes += (
                "The groups all but determine the response, so the likelihood's approximation is poor, and the "
                "variance and the coefficients may be far too large. Use fewer terms, or a prior, with BayesianRidge.",
            )
        return notes

    @property
    def account(self) -> Account:
        return describe.account(self)

    def summary(self) -> Summary:
        tables = describe.Tables(self.variances, self.correlations, self.anova, self.variance_tests)
        return describe.summary(self, tables, self.plot_random_effects)
