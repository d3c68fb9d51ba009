"""The multinomial and ordinal likelihoods. A response is its position among the classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats, Ints
from understanding.distributions.likelihood import Derivatives, Inputs, Likelihood, Pairs
from understanding.distributions.links import Tails
from understanding.errors import FormulaError
from understanding.tolerances import TINY

_UNDERFLOWING = 1e-250

MAX_PARAMETERS = 3_000
# Log odds below this are exponentiated as they are, which saves two passes.
_MODEST = 100.0


class _Classes(Likelihood):
    """Its mean is a probability for each class, which is the whole distribution."""

    outcome = "classes"

    @property
    def others(self) -> int:
        return len(self.classes) - 1

    @property
    def may_separate(self) -> bool:
        return True

    def require_suits(self, intercept: bool, offset: bool, width: int) -> None:
        if not 0 < (size := self.free_shapes + self.predictors * width) <= MAX_PARAMETERS:
            raise FormulaError(
                f"{len(self.classes):,} classes and {width:,} columns make {size:,} parameters; a {self.name} model "
                f"takes 1 to {MAX_PARAMETERS:,}. Merge classes or change the terms."
            )

    def totals(self, y: Floats, weights: Floats) -> Floats:
        return np.bincount(y.astype(np.intp), weights, len(self.classes))

    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return np.log((mean * (np.arange(mean.shape[-1]) == y[..., None])).sum(axis=-1) + TINY)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return (mean * (np.arange(mean.shape[-1]) <= y[..., None])).sum(axis=-1)

    def spread(self, mean: Floats, dispersion: Any) -> Floats:
        return np.ones(mean.shape[:-1])


class Multinomial(_Classes):
    """log(P(class) / P(first class)) = x'b, with a linear predictor for each class but the first."""

    @property
    def predictors(self) -> int:
        return self.others

    def require_suits(self, intercept: bool, offset: bool, width: int) -> None:
        if offset:
            raise FormulaError("A multinomial model takes no offset, since each class would need its own.")
        super().require_suits(intercept, offset, width)

    def _all(self, inputs: Inputs) -> Floats:
        eta = np.zeros((len(self.classes), *inputs[0].shape))
        eta[1:] = inputs
        return eta

    def _chances(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Classes first; and the log of what normalises them."""
        odds, total, top = self._odds(inputs)
        odds *= 1 / total
        return odds, top + np.log(total)

    def _odds(self, inputs: Inputs) -> tuple[Floats, Floats, Floats | float]:
        """Classes first, with their total, all divided by exp(top)."""
        eta: Floats = np.asarray(inputs)
        top: Floats | float = 0.0
        odds = np.empty((len(self.classes), *eta.shape[1:]))
        if not eta.max(initial=0) < _MODEST:
            top = eta.max(axis=0, initial=0)
            eta = eta - top
        odds[0] = np.exp(-top)
        np.exp(eta, out=odds[1:])
        return odds, odds.sum(axis=0), top

    def _is_class(self, y: Floats, like: Floats) -> Any:
        return np.arange(float(len(self.classes))).reshape(-1, *[1] * (like.ndim - 1)) == y

    def mean(self, inputs: Inputs) -> Floats:
        return np.moveaxis(self._chances(inputs)[0], 0, -1)

    def score(self, y: Floats, inputs: Inputs) -> Sequence[Floats]:
        odds, total, _ = self._odds(inputs)
        scores = odds[1:]
        scores *= -1 / total
        scores += self._is_class(y, odds)[1:].astype(float)
        return scores  # type: ignore[return-value]

    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        chances, normaliser = self._chances(inputs)
        is_class = self._is_class(y, chances)[1:].astype(float)

        def information() -> Iterator[tuple[int, int, Floats]]:
            for a, own in enumerate(chances[1:]):
                # The sum of the others keeps its digits where this chance rounds to 1.
                yield a, a, own * (chances[: a + 1].sum(axis=0) + chances[a + 2 :].sum(axis=0))
                yield from ((a, b, -own * chances[b + 1]) for b in range(a + 1, self.others))

        deviance = 2 * (normaliser - np.einsum("k...,k...->...", is_class, np.asarray(inputs)))
        return Derivatives(deviance, is_class - chances[1:], information())

    def information_roots(self, y: Floats, inputs: Inputs) -> Floats:
        chances = self._chances(inputs)[0]
        return np.sqrt(chances)[:, None] * (np.eye(len(chances))[:, 1:, None] - chances[1:])

    def null_inputs(self, totals: Floats) -> Floats:
        return np.log(totals[1:] / totals[0])

    def margins(self, y: Floats, inputs: Inputs) -> Floats:
        eta = self._all(inputs)
        return eta[y.astype(np.intp), np.arange(len(y))] - eta

    def misses(self, y: Floats, inputs: Inputs) -> Floats:
        margins = self.margins(y, inputs)
        return np.where(self._is_class(y, margins), np.inf, np.exp(-margins))

    def margin_information(self, y: Floats, weights: Floats) -> Pairs:
        is_class = self._is_class(y, weights)
        rivals = weights * ~is_class
        total = rivals.sum(axis=0)
        for a in range(1, len(self.classes)):
            yield a - 1, a - 1, is_class[a] * total + rivals[a]
            for b in range(a + 1, len(self.classes)):
                yield a - 1, b - 1, -(is_class[a] * rivals[b] + is_class[b] * rivals[a])

    def names(self, columns: Sequence[str]) -> pd.Index:
        pairs = [(level, name) for level in self.classes[1:] for name in columns]
        return pd.MultiIndex.from_tuples(pairs, names=["class", "name"])

    def columns(self, width: int) -> Ints:
        return np.tile(np.arange(width), self.others)


class Ordinal(_Classes):
    """link(P(Y <= k)) = threshold_k - x'b, as in MASS's polr. The thresholds are reported last, for the intercept.

    The solver keeps the intercept, as minus the first threshold. Its shapes are the later thresholds less the first.
    """

    @property
    def free_shapes(self) -> int:
        return self.others - 1

    @property
    def facts(self) -> dict[str, object]:
        return {"order": " < ".join(map(str, self.classes))}

    def require_suits(self, intercept: bool, offset: bool, width: int) -> None:
        if not intercept:
            raise FormulaError(
                "An ordinal model's thresholds are its intercepts. Take out the '0 +' or '- 1'."
            )
        super().require_suits(intercept, offset, width)

    def _cuts(self, y: Floats, inputs: Inputs) -> tuple[Floats, Floats]:
        """Each row's lower and upper threshold less its linear predictor; finite even where a class has none."""
        eta, position = inputs[-1], y.astype(np.intp)
        zero = np.zeros((*eta.shape[:-1], 1))
        table = np.concatenate([zero, zero, *inputs[:-1], zero], axis=-1)
        return table.take(position, axis=-1) - eta, table.take(position + 1, axis=-1) - eta

    def _between(self, lower: Floats, upper: Floats, has_lower: Any, has_upper: Any) -> Floats:
        # In the upper tail, a difference of complements keeps the digits.
        link = self.link
        above = np.where(has_upper, link.complement(upper), 0)
        below = np.where(has_lower, link.inverse(lower), 0)
        return np.where(
            has_lower & (~has_upper | (lower > 0)),
            link.complement(lower) - above,
            link.inverse(upper) - below,
        )

    def mean(self, inputs: Inputs) -> Floats:
        zero = np.zeros_like(inputs[-1])
        cuts = np.stack([zero, -inputs[-1], *(shape - inputs[-1] for shape in inputs[:-1]), zero], axis=-1)
        position = np.arange(len(self.classes))
        return self._between(cuts[..., :-1], cuts[..., 1:], position > 0, position < self.others)

    def _pulls(self, y: Floats, inputs: Inputs) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The cuts, the logarithm of the class's chance, and its derivatives in each cut."""
        (lower, upper), has_lower, has_upper = self._cuts(y, inputs), y > 0, y < self.others
        chance = self._between(lower, upper, has_lower, has_upper)
        scale = 1 / (chance + TINY)
        # Thresholds out of order leave a class no chance at all.
        logs = np.log(np.where(chance < 0, np.nan, chance + TINY))
        down, up = (
            -(self.link.derivative(lower) * has_lower) * scale,
            self.link.derivative(upper) * has_upper * scale,
        )
        if (tails := self.link.tails) and (chance < _UNDERFLOWING).any():
            is_above = has_lower & (lower > tails.high)
            far = is_above | (has_upper & (upper < tails.low))
            has_both = np.broadcast_to(has_lower & has_upper, far.shape)
            logs[far], down[far], up[far] = _far_out(
                tails, lower[far], upper[far], is_above[far], has_both[far]
            )
        return lower, upper, logs, down, up

    def _scores(self, y: Floats, down: Floats, up: Floats) -> list[Floats]:
        return [*(up * (y == k) + down * (y == k + 1) for k in range(1, self.others)), -(down + up)]

    def score(self, y: Floats, inputs: Inputs) -> Sequence[Floats]:
        return self._scores(y, *self._pulls(y, inputs)[3:])

    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        lower, upper, logs, down, up = self._pulls(y, inputs)
        bends = (
            down * (down - self.link.relative_curvature(lower)),
            up * (up - self.link.relative_curvature(upper)),
        )
        return Derivatives(-2 * logs, self._scores(y, down, up), self._pairs(y, *bends, down * up))

    def _pairs(self, y: Floats, lower: Floats, upper: Floats, both: Floats) -> Pairs:
        """From the information in a row's two cuts to that in the inputs."""
        last = self.free_shapes
        for shape in range(last):
            is_upper, is_lower = y == shape + 1, y == shape + 2
            yield shape, shape, upper * is_upper + lower * is_lower
            yield shape, last, -((upper + both) * is_upper + (lower + both) * is_lower)
            if shape + 1 < last:
                yield shape, shape + 1, both * is_lower
        yield last, last, lower + upper + 2 * both

    def null_inputs(self, totals: Floats) -> Floats:
        cuts = self.link.forward(np.cumsum(totals)[:-1] / totals.sum())
        return np.append(cuts[1:] - cuts[0], -cuts[0])

    def margins(self, y: Floats, inputs: Inputs) -> Floats:
        lower, upper = self._cuts(y, inputs)
        return np.stack([-lower * (y > 0), upper * (y < self.others)])

    def misses(self, y: Floats, inputs: Inputs) -> Floats:
        lower, upper = self._cuts(y, inputs)
        return np.where(
            [y > 0, y < self.others], [self.link.inverse(lower), self.link.complement(upper)], np.inf
        )

    def margin_information(self, y: Floats, weights: Floats) -> Pairs:
        return self._pairs(y, weights[0] * (y > 0), weights[1] * (y < self.others), np.zeros(len(y)))

    def names(self, columns: Sequence[str]) -> pd.Index:
        cuts = zip(self.classes, self.classes[1:], strict=False)
        return pd.Index([*columns[1:], *(f"{below}|{above}" for below, above in cuts)])

    def columns(self, width: int) -> Ints:
        return np.concatenate([np.arange(1, width), np.zeros(self.others, np.intp)])

    def reported(self, rows: Floats) -> Floats:
        last = self.free_shapes
        return np.concatenate([rows[last + 1 :], -rows[last : last + 1], rows[:last] - rows[last]])

    def unreported(self, parameters: Floats) -> Floats:
        slopes, cuts = parameters[: -self.others], parameters[-self.others :]
        return np.concatenate([cuts[1:] - cuts[0], -cuts[:1], slopes])


def _far_out(
    tails: Tails, lower: Floats, upper: Floats, is_above: Bools, has_both: Bools
) -> tuple[Floats, Floats, Floats]:
    """The last three of `Ordinal._pulls` for rows whose chance underflows, which would otherwise lose their pull."""
    near, other = np.where(is_above, lower, upper), np.where(is_above, upper, lower)
    logs = tails.log_chance(near)
    share = np.where(has_both, np.exp(np.minimum(tails.log_chance(other) - logs, 0)), 0)
    rest = np.where(has_both & (lower > upper), np.nan, 1 - share + TINY)
    first, second = tails.hazard(near) / rest, tails.hazard(other) * share / rest
    return logs + np.log(rest), -np.where(is_above, first, second), np.where(is_above, second, first)
