"""Several models' fits and risks, on the same rows and folds. What nobody asks to see is not computed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from prediction.evaluation import evaluate_together
from prediction.resampling.experiment import Experiment, naming, prepare
from prediction.risk.result import Risk
from prediction.scoring.metrics import Metric
from prediction.splitting.plans import Plan
from prediction.validation import assess
from twocultures.evidence.standings import Standings
from understanding.data.dataset import Data, Dataset
from understanding.data.sharing import together
from understanding.display import Described
from understanding.errors import listing
from understanding.fits import ApproximateLoo, Fit
from understanding.model import Model
from understanding.selection.ranking import unrankable

_NEAR = 0.02
_AS_GOOD = 0.005
_UNSEARCHED = "Repeated units, duplicates and leaks were not looked for: that needs all rows at once."


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Described):
    """What the checks, the verdict and the report of a `Comparison` are computed from.

    `models`, `data`, `test`, `options` and `jobs` are as the call gave them.
    """

    models: Mapping[str, Model]
    data: Data
    test: Data | None
    options: Mapping[str, Any]
    experiment: Experiment
    risks: Mapping[str, Risk]
    jobs: int | None = None

    @property
    def plan(self) -> Plan:
        return self.experiment.plan

    @property
    def seed(self) -> int:
        return self.experiment.seed

    @property
    def scorer(self) -> Metric:
        return next(iter(self.risks.values())).scorer

    @cached_property
    def fits(self) -> dict[str, Fit]:
        """Each model fitted on all the shared rows."""
        names, data = list(self.experiment.models), self.experiment.data

        def fit(name: str) -> Fit:
            with naming(name):
                return self.experiment.models[name].fit(data, seed=self.seed)

        if self.experiment.in_memory:
            return {name: fit(name) for name in names}
        # Partitions are read once for all the fits, and for the likelihoods that the table shows.
        fits = together(fit, names)
        together(lambda each: each.unrankable, fits)
        return dict(zip(names, fits, strict=True))

    @cached_property
    def parameters(self) -> dict[str, float]:
        """What "simpler" means: the parameters in each mean, infinite for a model that counts none."""
        counts = {name: fit.rank for name, fit in self.fits.items()}
        return {name: np.inf if np.isnan(count) else count for name, count in counts.items()}

    @cached_property
    def unrankable(self) -> dict[str, str]:
        """The models left to risk alone, each with the reason."""
        return unrankable(self.fits)

    @property
    def ranked(self) -> list[str]:
        """The models that AIC and BIC can rank."""
        return [name for name in self.fits if name not in self.unrankable]

    @cached_property
    def standings(self) -> Standings:
        unconverged = frozenset(name for name, fit in self.fits.items() if not fit.converged)
        return Standings(self.risks, self.scorer, self.seed, unconverged)

    @property
    def best(self) -> str:
        """The model with the best risk."""
        return self.standings.best

    @property
    def best_ranked(self) -> str:
        """The model with the best risk among those that AIC can rank, if there are any."""
        return min(
            self.ranked, key=lambda name: self.scorer.sign * self.risks[name].estimate, default=self.best
        )

    @property
    def tied(self) -> tuple[str, ...]:
        """The best model and those that cannot be told from it, allowing for the number of comparisons."""
        return self.standings.tied

    @property
    def corrected_risk(self) -> float:
        """The best model's risk, without the luck that helped it to win."""
        return self.standings.corrected_risk

    @property
    def baseline(self) -> float:
        """The risk of predicting the mean, on the same folds."""
        return self.standings.baseline

    @cached_property
    def recommended(self) -> str:
        """The best model, or a simpler one that is both tied with it and within 2% of it.

        Of several, it is the simplest within 0.5%, or else the nearest: a second step down must come almost free.
        A tie alone is not enough: with few rows, the mean ties with a line that is truly better.
        """
        standings, best = self.standings, self.best
        behind = {
            name: gap
            for name in standings.tied
            if self.parameters[name] <= self.parameters[best] - 0.5
            and np.isfinite(self.parameters[name])
            and (gap := standings.relative(standings.shortfall(name).estimate, best)) <= _NEAR
            and not self.fits[name].problems
        }
        if as_good := [name for name in behind if behind[name] <= _AS_GOOD]:
            return min(as_good, key=lambda name: (self.parameters[name], behind[name]))
        return min(behind, key=behind.__getitem__, default=best)

    @cached_property
    def _table(self) -> pd.DataFrame:
        criteria = [
            [fit.n, fit.df, *([np.nan] * 3 if name in self.unrankable else [fit.loglik, fit.aic, fit.bic])]
            for name, fit in self.fits.items()
        ]
        gains = [self.standings.gain(name) for name in self.risks]
        return _tabulate(self.standings, criteria, "n df loglik aic bic").assign(gain=gains)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model; criteria that cannot be ranked are NaN.

        `delta` is the paired shortfall from the best. `gain` is the share of the way from predicting the mean
        to a perfect score.
        """
        return self._table.copy()

    @cached_property
    def picks(self) -> dict[str, str]:
        """The model that each of AIC, BIC and risk prefers. A criterion needs two models that it can rank."""
        if len(ranked := self.ranked) < 2:
            return {"risk": self.best}
        return {
            "AIC": min(ranked, key=lambda name: self.fits[name].aic),
            "BIC": min(ranked, key=lambda name: self.fits[name].bic),
            "risk": self.best,
        }

    @cached_property
    def approximate_loo(self) -> dict[str, ApproximateLoo]:
        """PSIS-LOO, for each Bayesian fit."""
        return {name: loo for name, fit in self.fits.items() if (loo := fit.approximate_loo())}

    @cached_property
    def risks_on_all_rows(self) -> dict[str, Risk]:
        """For each model that fills in missing predictors, its risk with the rows that the others cost it."""
        if not self.experiment.rows.dropped or not self.experiment.in_memory:
            return {}
        data, risks = Dataset.of(self.data).having(reserved=self.experiment.data.reserved), {}
        options = {name: value for name, value in self.options.items() if name != "metric"}
        for name, model in self.experiment.models.items():
            incomplete = {f"missing {column}" for column in data.missing(model.parse(data).predictors)}
            if incomplete - set(model.unusable(data)):
                alone = prepare({name: model}, data, self.plan.as_given, seed=self.seed, **options)
                if len(alone.data) > len(self.experiment.data):
                    risks[name] = assess(alone, name, self.scorer, self.jobs)
        return risks

    @cached_property
    def test_risks(self) -> dict[str, Risk]:
        """Each fit's risk on the test rows that all the models can score."""
        if self.test is None:
            return {}
        test, groups = Dataset.of(self.test), self.options.get("groups")
        # Groups shape the folds, so a test set may well lack them.
        groups = groups if groups in test.names else None
        return evaluate_together(
            self.fits, test, metric=self.scorer, weights=self.options.get("weights"), groups=groups
        )

    @cached_property
    def test_table(self) -> pd.DataFrame | None:
        """`table`'s columns for risk, on the test rows. The recommendation never sees them."""
        if self.test is None:
            return None
        counts = [[risk.n] for risk in self.test_risks.values()]
        return _tabulate(Standings(self.test_risks, self.scorer, self.seed), counts, "n")

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.experiment.notes, *([] if self.experiment.in_memory else [_UNSEARCHED])]
        for name, fit in self.fits.items():
            loo = self.approximate_loo.get(name)
            own = (*fit.problems, *self.risks[name].notes, *([loo.warning] if loo and loo.warning else []))
            notes += [f"{name}: {note}" for note in own]
        on_test = (note for risk in self.test_risks.values() for note in risk.notes)
        notes += [
            f"On the test rows: {note}"
            for note in dict.fromkeys(on_test)
            if not any(note in n for n in notes)
        ]
        for why in dict.fromkeys(self.unrankable.values()):
            names = [name for name, own_reason in self.unrankable.items() if own_reason == why]
            each = f"{names[0]} is" if len(names) == 1 else f"Each of {listing(names, len(names))} is"
            notes.append(f"{each} left to risk alone: {why}.")
        return tuple(notes)


def _tabulate(standings: Standings, leading: list[list[Any]], columns: str) -> pd.DataFrame:
    rows = [
        [*first, *standings.interval(name), *standings.shortfall(name).interval()]
        for first, name in zip(leading, standings.risks, strict=True)
    ]
    columns += " risk risk_lower risk_upper delta delta_lower delta_upper"
    return pd.DataFrame(rows, index=pd.Index(list(standings.risks), name="model"), columns=columns.split())
