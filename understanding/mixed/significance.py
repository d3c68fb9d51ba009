"""Tests of a mixed model's fixed terms and of its variances."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.display.noted import NotedFrame
from understanding.display.progress import track
from understanding.distributions.tails import Test
from understanding.errors import OptionError, listing, require_choice, require_whole
from understanding.formula import Term
from understanding.inference.anova import UntestableError, require_determined
from understanding.inference.confidence import crossing
from understanding.inference.terms import hypotheses_of, type_three_notes
from understanding.linalg.constraints import complement
from understanding.mixed.few_groups import few_groups, fewest_groups
from understanding.mixed.marginal import Evaluation, Optimum, Rows, maximum
from understanding.mixed.training import Training
from understanding.mixed.uncertainty import AS_NORMAL, Uncertainty

# A bootstrap test stops once so many statistics exceed the observed one (Besag and Clifford, 1991).
_ENOUGH = 50
_ROUGH = 1e-4
_TITLES = {
    "f": "F, with Satterthwaite's degrees of freedom",
    "wald": "Wald chi-square",
    "lr": "likelihood ratio",
    "bootstrap": "likelihood ratio, by the parametric bootstrap",
}


@dataclass(frozen=True, eq=False)
class Tester:
    training: Training
    point: Evaluation
    uncertainty: Uncertainty

    @cached_property
    def _kept(self) -> Bools:
        return ~self.training.basis.aliased

    def columns(self, terms: Sequence[Term]) -> Floats:
        """That these terms' coefficients are zero, as rows of multipliers for the design's columns."""
        at = self.training.design.encoding.columns_of({term.name for term in terms})
        return 1.0 * (at[self._kept[at], None] == np.arange(len(self._kept)))

    def _require_finite(self, rows: Floats) -> None:
        if rows[:, self.training.infinite].any():
            raise UntestableError("separation leaves its coefficients without finite estimates")

    def f_test(self, own: Floats, relatives: Floats, uncertainty: Uncertainty) -> Test:
        """Of the classical type II hypothesis, as lmerTest forms it."""
        self._require_finite(both := np.vstack([own, relatives]))
        later = both @ self.training.to_design
        # X has orthonormal columns in these coordinates, so this is the Cholesky factor of X'X, less the other terms.
        triangle = np.linalg.qr(np.linalg.inv(np.linalg.qr(later.T, "r")).T, "r")[: len(own)]
        rows = (triangle / triangle.diagonal()[:, None]) @ later
        return uncertainty.f_test(rows, rows @ self.point.beta)

    def directions(self, dropped: Floats) -> Floats:
        """Orthonormal columns that span the coefficients for which these combinations of the design's are zero."""
        rows = dropped @ self.training.to_design
        return complement((rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)).T).T

    def _rows_without(self, dropped: Floats) -> tuple[Rows, Floats]:
        self._require_finite(dropped)
        directions = self.directions(dropped)
        return self.training.rows.within(directions), directions

    def likelihood_ratio(self, own: Floats, relatives: Floats) -> Test:
        parts = map(self._rows_without, (np.vstack([own, relatives]), relatives))
        smaller, larger = (self.training.refitted(rows, self.point, directions) for rows, directions in parts)
        if not (smaller.converged and larger.converged):
            raise UntestableError("the fit without it did not converge")
        return Test(max(smaller.point.value - larger.point.value, 0), len(own))

    def bootstrap(self, own: Floats, relatives: Floats, replicates: int, seed: int) -> tuple[Test, float]:
        """The likelihood ratio and its p-value. The data and the replicates alike take Laplace's approximation."""
        training = self.training
        (smaller, inner), (larger, outer) = map(self._rows_without, (np.vstack([own, relatives]), relatives))
        null = training.refitted(smaller, self.point, inner).point

        def ratio(y: Floats) -> float:
            first = training.refitted(smaller.observing(y=y), null, np.eye(len(null.beta)), _ROUGH, nodes=1)
            second = training.refitted(larger.observing(y=y), first.point, inner.T @ outer, _ROUGH, nodes=1)
            return max(first.point.value - second.point.value, 0)

        observed, beyond, done = ratio(smaller.observed.y), 0, 0
        for y in simulated(training, smaller, null, replicates, seed):
            # A replicate that cannot be fitted counts against significance.
            beyond, done = beyond + (not ratio(y) < observed), done + 1
            if beyond == _ENOUGH:
                return Test(observed, len(own)), beyond / done
        return Test(observed, len(own)), (beyond + 1) / (done + 1)

    def of_terms(
        self,
        kind: str | None,
        order: int,
        nonlinear: bool,
        replicates: int,
        seed: int,
        caveats: tuple[str, ...],
    ) -> NotedFrame:
        require_choice("test", kind, (None, *_TITLES))
        require_whole("replicates", replicates, 19)
        design, rows, mended = self.training.design, {}, []
        may_simulate = (
            kind is None and not self.point.family.is_least_squares and can_simulate(self.training.rows)
        )
        uncertainty = self.uncertainty if kind is None else self.uncertainty.unadjusted
        notes = type_three_notes(design, order)
        for name, term, relatives_of, combinations in hypotheses_of(design, order, nonlinear):
            own = self.columns([term]) if combinations is None else combinations
            relatives = self.columns(relatives_of)
            is_few = may_simulate and bool(few_groups(self.training, term))
            try:
                if combinations is not None:
                    require_determined(self.training.basis.null, combinations)
                if not len(own):
                    raise UntestableError("it adds nothing to the other terms")
                if kind == "bootstrap" or is_few:
                    test, p_value = self.bootstrap(own, relatives, replicates, seed)
                else:
                    test = (
                        self.likelihood_ratio(own, relatives)
                        if kind == "lr"
                        else self.f_test(own, relatives, uncertainty)
                    )
                    test = Test(test.statistic * test.df, test.df) if kind == "wald" else test
                    p_value = test.p_value
                rows[name] = (test.statistic, test.df, p_value, test.df_residual)
                mended += [name] if is_few else []
            except UntestableError as reason:
                notes.append(f"{name} is left out: {reason}.")
        if mended:
            notes.append(
                f"With fewer than {fewest_groups(False)} groups, {listing(mended)}: the statistic is the likelihood "
                f"ratio, and p is from a parametric bootstrap of up to {replicates:,} replicates."
            )
        if uncertainty.is_adjusted and len(rows) > len(mended):
            flaw, plain = (
                ("bias", "one that") if uncertainty.is_generalised else ("error", "lmerTest's, which")
            )
            notes.append(f"F allows for the {flaw} of the variances. test='f' gives {plain} does not.")
        index, columns = pd.Index(list(rows), name="term"), ["statistic", "df", "p_value", "df_residual"]
        table = pd.DataFrame(list(rows.values()), index, columns).replace(np.inf, np.nan)
        if uncertainty.is_generalised:
            table["df_residual"] = table["df_residual"].replace(AS_NORMAL, np.inf)
        table = table if kind in (None, "f") else table.drop(columns="df_residual")
        return NotedFrame.of(table, f"Type {'I' * order} tests ({_TITLES[kind or 'f']})", (*notes, *caveats))

    def profile_bounds(self, column: int, cutoff: float) -> list[float]:
        """Of one coefficient, from the likelihood."""
        training, row = self.training, self.training.to_design[column]
        rest = self.directions(np.eye(1, len(training.to_design), column))
        full = training.refitted(training.rows, self.point, np.eye(len(row))).point

        @cache
        def beyond(value: float) -> float:
            found = training.refitted(training.rows.within(rest, row * value / (row @ row)), full, rest, 1e-7)
            return float(np.sqrt(max(found.point.value - full.value, 0))) - cutoff

        estimate, step = row @ full.beta, cutoff * np.linalg.norm(row @ self.uncertainty.root[: len(row)])
        return [crossing(beyond, estimate, estimate + side * step, side * step / 2) for side in (-1, 1)]

    def bootstrapped(self, replicates: int, seed: int) -> Floats:
        """Replicates by design columns: the coefficients of data that the fit itself gives."""
        training, start = self.training, (self.point.matrix, self.point.others)
        responses = simulated(training, training.rows, self.point, replicates, seed)
        models = (training.marginal(training.rows.observing(y=y), self.point.model.nodes) for y in responses)
        optima = (maximum(model, start, _ROUGH) for model in models)
        return np.array([training.to_design @ found.point.beta for found in optima if found.converged])


def can_simulate(rows: Rows) -> bool:
    weights, family = rows.observed.weights, rows.family
    if family.outcome == "event":
        return not (weights % 1).any()
    return bool((weights == 1).all()) or not (family.discrete or rows.observed.counted)


def simulated(training: Training, rows: Rows, point: Evaluation, count: int, seed: int) -> Iterator[Floats]:
    """Responses from a fit to these rows, each with new effects for all groups."""
    require_whole("seed", seed, 0)
    if not can_simulate(rows):
        raise OptionError(
            "Rows with these weights have no distribution to draw from. Give each case its own row."
        )
    rng, family, pattern = np.random.default_rng(seed), point.family, training.pattern
    linear, z = rows.times(point.beta) + rows.offset, np.dot(rows.z, point.root) * np.sqrt(point.scale)
    for _ in track(range(count), count, "Bootstrap"):
        mean = family.mean([linear + pattern.spread(z, rng.standard_normal((pattern.size, 1)))[:, 0]])
        drawn = family.draw(mean, point.dispersion / rows.observed.weights, rng)
        assert drawn is not None
        yield drawn


def variance_tests(training: Training, optimum: Optimum, caveats: tuple[str, ...]) -> NotedFrame:
    """Each slope, and each effect that stands alone, against the model without it."""
    random, point, rows = training.random, optimum.point, {}
    for block in random.written:
        position, size = random.blocks.index(block), block.slots.stop - block.slots.start
        slices = random.encodings[block.term].slices
        parts = {random.names[block.slots.start]: slice(0, 1)}
        if size > 1:
            terms = block.term.terms
            parts = {t.name: slices[t.name] for t in terms if not any(other.contains(t) for other in terms)}
        for name, own in parts.items():
            # An effect of the formula's own column j lies along column j of the whitener's inverse.
            kept = np.delete(np.linalg.inv(training.z_whitener)[:, block.slots], own, axis=1)
            covariance = training.covariance.restricted(position, kept)
            smaller = maximum(replace(point.model, covariance=covariance), optimum.start)
            statistic = max(smaller.point.value - point.value, 0) if smaller.converged else np.nan
            df = len(training.covariance) - len(covariance)
            rows[random.groupings[block.grouping].name, name] = (statistic, df, on_boundary(statistic, df))
    index = pd.MultiIndex.from_tuples(list(rows), names=["group", "term"])
    table = pd.DataFrame(list(rows.values()), index, ["statistic", "df", "p_value"])
    note = "A variance cannot be negative, so p is from an equal mixture of chi-squares on df and df - 1."
    title = f"Tests of variances ({'restricted ' if training.restricted else ''}likelihood ratio)"
    return NotedFrame.of(table, title, (note, *caveats))


def on_boundary(statistic: float, df: int) -> float:
    """Stram and Lee's (1994) mixture. It is conservative for several variances at once."""
    if statistic < 1e-8:
        return 1.0
    return (Test(statistic, df).p_value + (Test(statistic, df - 1).p_value if df > 1 else 0)) / 2
