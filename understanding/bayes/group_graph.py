"""Random effects in the PyMC models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from understanding.arrays import Floats
from understanding.bayes.groups import GROUP_DF, LKJ, Groups
from understanding.bayes.guide import Guide


def _root(name: str, size: int) -> Any:
    """The Cholesky factor of a block's covariance, at a prior scale of 1."""
    if size == 1:
        return pm.HalfStudentT(name, GROUP_DF, 1.0).reshape((1, 1))
    std_devs = pm.HalfStudentT.dist(GROUP_DF, 1.0, shape=size)
    packed = pm.LKJCholeskyCov(name, n=size, eta=LKJ, sd_dist=std_devs, compute_corr=False)
    return pm.expand_packed_triangular(size, packed)


def _sampled_root(name: str, size: int) -> Any:
    """`_root` from log standard deviations and angles. The factor's own entries would narrow as a variance falls."""
    if size == 1:
        return _root(name, 1)
    free = pm.expand_packed_triangular(size, pm.Flat(name, shape=(size * (size + 1) // 2,)))
    logs, angles = pt.diagonal(free), free * np.tri(size, k=-1)
    rows = pt.sinh(angles) + np.eye(size)
    squares = (rows**2).sum(axis=1)
    half_t = logs - (GROUP_DF + 1) / 2 * pt.softplus(2 * logs - np.log(GROUP_DF))
    # LKJ's density, with the Jacobian of scaling each row to a length of 1.
    lkj = pt.log(pt.cosh(angles)).sum(axis=1) - (LKJ + (size - 1) / 2) * pt.log(squares)
    pm.Potential(f"{name}_prior", half_t + lkj)
    return rows * (pt.exp(logs) / pt.sqrt(squares))[:, None]


def plain_effects(groups: Groups) -> Any:
    """Each row's sum of effects, in the non-centred form. The effects are named as in Bambi, as ``Intercept|g``."""
    random, total = groups.random, 0
    for block in random.written:
        grouping, size = random.groupings[block.grouping], len(block.each)
        name = f"{','.join(random.names[block.slots])}|{grouping.name}".replace("/", " over ")
        scores = pm.Normal(f"{name}_score", shape=(size, len(grouping)))
        effects = groups.scale * _root(f"{name}_root", size) @ scores
        pm.Deterministic(name, groups.to_design[block.slots, block.slots] @ effects)
        total += (effects[:, groups.codes[block.grouping]] * groups.z[block.slots]).sum(axis=0)
    return total


class GroupInputs(NamedTuple):
    """Symbols in the graph, or their values. Blocks and slots are in the sampler's order.

    `by_slot` and `mixing` hold the fields of each `SlotGuide`, and `shares` those of the coefficients' coordinates.
    `within_pull` is the part of the coefficients' `Whitening.pull` that comes from within groups.
    `settings` are the prior's scale, then the arguments of `decoupled`.
    """

    codes: Any
    counts: Any
    by_slot: Any
    mixing: Any
    shares: Any
    within_pull: Any
    variances: Any
    settings: Any
    finest: Any

    @classmethod
    def symbols(cls) -> GroupInputs:
        kinds = (
            pt.lmatrix,
            pt.lvector,
            pt.dtensor3,
            pt.dtensor3,
            pt.dmatrix,
            pt.dvector,
            pt.dvector,
            pt.dvector,
            pt.lvector,
        )
        return cls(*(kind(name) for kind, name in zip(kinds, cls._fields, strict=True)))


class Spreads(NamedTuple):
    """The root of each block's covariance; each slot's variance; and sigma squared and those, over the guide's."""

    roots: list[Any]
    variances: Any
    ratios: Any

    @classmethod
    def of(cls, sizes: Sequence[int], inputs: GroupInputs, sigma: Any) -> Spreads:
        roots = [inputs.settings[0] * _sampled_root(f"root_{k}", size) for k, size in enumerate(sizes)]
        variances = pt.concatenate([(root**2).sum(axis=1) for root in roots])
        return cls(roots, variances, pt.concatenate([sigma[None] ** 2, variances]) / inputs.variances)

    def sharpness(self, shares: Any) -> Any:
        """How many times the guide's precision an estimate has, from its `Guide.shares`."""
        return self.blended(shares[..., 0], 1 - shares[..., 0], shares)

    def blended(self, within: Any, between: Any, shares: Any) -> Any:
        """What the guide found within groups and between them, each weighed by its precision now."""
        return within / self.ratios[0] + between / (shares[..., 1:] * self.ratios).sum(axis=-1)


class Effects(NamedTuple):
    """Eta with the effects; what is reported; and the length of each new parameter."""

    eta: Any
    reported: list[Any]
    lengths: list[Any]


def whitened_effects(sizes: Sequence[int], inputs: GroupInputs, spreads: Spreads, eta: Any) -> Effects:
    """Each effect is a standard score about its approximate mean, given all that comes before it.

    For one effect and gaussian errors that is its exact conditional distribution, so there is no funnel whether the
    groups are large or small.
    """
    reported, lengths, slot = [], [size * (size + 1) // 2 for size in sizes], 0
    for block, size in enumerate(sizes):
        root, rows, count = spreads.roots[block], inputs.codes[block], inputs.counts[block]
        scores, spherical, effects = pm.Flat(f"scores_{block}", shape=(size * count,)), list[Any](), []
        for k in range(size):
            z, targets, multipliers = (inputs.by_slot[slot + k, part] for part in range(3))
            sharpness = spreads.sharpness(inputs.mixing[slot + k, 0])
            information = pt.zeros((count,))[rows].inc(multipliers * z) * sharpness
            given = sum((root[k, j] * earlier for j, earlier in enumerate(spherical)), pt.zeros((count,)))
            pull = (
                pt.zeros((count,))[rows].inc(multipliers * (targets - eta)) * sharpness - information * given
            )
            variance, own = 1 / (1 + information * root[k, k] ** 2), scores[k * count : (k + 1) * count]
            if block < len(sizes) - 1:
                # The mean of crossed effects is an error that all groups share. It adds a covariance of rank one.
                common = (inputs.mixing[slot + k, 1, 2:] * spreads.variances).sum()
                common /= 1 + common * (information * variance).sum()
                pull -= information * common * (pull * variance).sum()
                along = root[k, k] * information * pt.sqrt(variance)
                stretch = pt.sqrt(1 + common * (along**2).sum())
                own += along * (common * (along * own).sum() / (1 + stretch))
                pm.Potential(f"stretch_{slot + k}", pt.log(stretch))
            spherical.append(root[k, k] * pull * variance + pt.sqrt(variance) * own)
            pm.Potential(f"effects_{slot + k}", (pt.log(variance) - spherical[k] ** 2) / 2)
            effects.append(given + root[k, k] * spherical[k])
            eta = eta + z * effects[k][rows]
        reported += [root.ravel(), *effects]
        lengths.append(size * count)
        slot += size
    return Effects(eta, reported, lengths)


def decoupled(x: Any, inputs: GroupInputs) -> Any:
    """The logs of sigma and of the finest groups' standard deviations, from the sampler's values in their places.

    Those are the rows' mean log variance and the logs of signal over noise, whose information is orthogonal. With
    nearly a group for each row, the posterior of the plain logs has a sharp bend. The Jacobian is 1.
    """
    logs, (share, unit) = x[inputs.finest], (inputs.settings[k] for k in (1, 2))
    log_sigma = x[0] - share * pt.softplus(2 * logs).sum() / 2
    return x[0].set(log_sigma)[inputs.finest].set(logs + log_sigma - unit)


def effect_arguments(
    guide: Guide, directions: Floats, pilot_pull: Floats, sigma: float | None, start: Floats
) -> tuple[GroupInputs, Floats]:
    """The inputs' values, for coordinates that move eta in these directions; and the start with the effects' own.

    `pilot_pull` is each coordinate's precision times its value in the guide.
    """
    groups, order = guide.groups, [slot for slot, _ in guide.groups.slots]
    slots, counts = list(map(guide.of_slot, range(len(order)))), list(map(groups.count, groups.blocks))
    for block in groups.blocks:
        rows, columns = np.tril_indices(len(block.each))
        finest = len(start) + np.flatnonzero(rows == columns)
        start = np.append(start, np.diag(np.log(guide.std_devs[block.slots] / groups.scale))[rows, columns])
    share = counts[-1] / len(guide.eta)
    unit = np.log(groups.scale * (sigma or 1) * np.sqrt(guide.weights.sum() / counts[-1]))
    if sigma is not None:
        start[finest] += unit - start[0]
        start[0] += share * np.logaddexp(0, 2 * start[finest]).sum() / 2
    shares = np.ascontiguousarray(guide.shares(directions, guide.std_devs))
    inputs = GroupInputs(
        np.array([groups.codes[block.grouping] for block in groups.blocks], dtype=np.int64),
        np.array(counts, dtype=np.int64),
        np.array([slot[:3] for slot in slots]),
        np.array([[slot.shares, np.pad(slot.common, (2, 0))] for slot in slots]),
        shares,
        shares[:, 0] * pilot_pull + guide.within_scores(directions),
        np.append(sigma or 1, guide.std_devs[order]) ** 2,
        np.array([groups.scale, share, unit]),
        finest.astype(np.int64),
    )
    return inputs, np.append(start, np.zeros(len(guide.effects)))
