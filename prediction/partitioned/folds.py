"""Every fold's fit to partitioned rows: by the model's algebra where it has some, and otherwise refitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from prediction.partitioned.experiment import PartitionedExperiment
from prediction.splitting.splits import Fold
from understanding.arrays import Floats, Ints
from understanding.data.dataset import Dataset
from understanding.data.sharing import together
from understanding.design.partitioned import PartitionedDesign
from understanding.distributions.families import GlmFamily
from understanding.distributions.links import Link
from understanding.errors import FitError, naming
from understanding.fits import Fit
from understanding.predicting import self_contained
from understanding.solvers import folds as deletion
from understanding.solvers.objective import Problem

# Refits that share a pass each bring a matrix of cross-products from every partition.
_CELLS_IN_A_PASS = 2_000_000


@dataclass(frozen=True, eq=False)
class FoldFits:
    """`folds` is repeats by buckets, and `coefficients` folds by columns, with NaN for those `refitted`."""

    design: PartitionedDesign
    link: Link
    folds: Ints
    coefficients: Floats
    smears: Floats | None
    refitted: dict[Fold, Fit]
    problems: list[tuple[str, ...]]
    method: str

    @classmethod
    def of(cls, experiment: PartitionedExperiment, name: str, method: str) -> FoldFits:
        model, design, folds = experiment.models[name], experiment.design(name), experiment.splits.folds
        family, transform, every = design.target.family, design.target.transform, experiment.splits.every
        with naming(name):
            link = family.link(getattr(model, "link", None))
            shortcut = model.fold_coefficients(design, folds) if method == "auto" else None
        coefficients = (
            np.full((len(every), design.encoding.width), np.nan) if shortcut is None else shortcut.predicted
        )
        solved = np.isfinite(coefficients).all(axis=1) & (shortcut is not None)
        left, smears = [fold for fold, is_solved in zip(every, solved, strict=True) if not is_solved], None
        if transform is not None and solved.any():
            assert isinstance(family, GlmFamily)
            problem = Problem(design.blocks(folds), family, link)
            smears = deletion.fold_smears(transform, problem, coefficients, deletion.every_fold(folds))

        def refit(fold: Fold) -> tuple[Fit, tuple[str, ...]]:
            with naming(name, f" failed in fold {fold[1]} of repeat {fold[0]}"):
                fit = model.fit(experiment.data.only(folds[fold[0]] != fold[1]))
                return self_contained(fit), fit.problems

        fits = together(
            refit, left, int(np.clip(_CELLS_IN_A_PASS // (design.encoding.width + 1) ** 2, 1, 64))
        )
        refitted = {fold: fit for fold, (fit, _) in zip(left, fits, strict=True)}
        used = shortcut.method if shortcut and solved.any() else "refit"
        return cls(
            design, link, folds, coefficients, smears, refitted, [problems for _, problems in fits], used
        )

    def predict(self, data: Dataset) -> tuple[Floats, int]:
        """Repeats by rows: each row as its fold predicts it; and how many of those met an unseen level."""
        folds, unseen = self.folds[:, data.units], 0
        predicted = (
            np.full(folds.shape, np.nan) if self.method == "refit" else self._by_coefficients(data, folds)
        )
        for (repeat, label), fit in self.refitted.items():
            if len(rows := np.flatnonzero(folds[repeat] == label)):
                predicted[repeat, rows], strangers = fit.predict_rows(data.take(rows), "average")
                unseen += strangers
        if (faulty := ~np.isfinite(predicted).all(axis=0)).any():
            raise FitError(
                f"its prediction is not finite at {data.locate(faulty)}. Change the model or drop it."
            )
        return predicted, unseen

    def _by_coefficients(self, data: Dataset, folds: Ints) -> Floats:
        first, transform = deletion.every_fold(self.folds).first, self.design.target.transform
        blocks = (piece.block(self.folds[:, piece.data.units]) for piece in self.design.pieces(data))
        means = np.hstack(
            [deletion.own_means(self.link, self.coefficients, first, block) for block in blocks]
        )
        if transform is None or self.smears is None:
            return means
        return transform.restore(means, self.smears[:, first + folds])
