"""Predictions for a Dask DataFrame, which are themselves partitioned and computed only when asked for."""

from __future__ import annotations

import pickle
from typing import Any

import pandas as pd

from understanding.data.absent import Absent, needs_all_rows
from understanding.data.partitions import packed
from understanding.fits import Fit
from understanding.formula import Unseen


def predict_lazily(fit: Fit, new: Any, unseen: Unseen) -> Any:
    from dask import delayed

    if isinstance(new, Absent):
        raise needs_all_rows("predict() without rows", "Pass it the Dask DataFrame.")
    meta = fit.predict(new._meta, unseen=unseen)
    return new.map_partitions(_predict, delayed(packed(self_contained(fit))), unseen, meta=meta)


def self_contained[Fitted: Fit](fit: Fitted) -> Fitted:
    """The fit, once it holds all that predicting takes from its training rows, which a worker cannot reach."""
    _ = fit.target.transform and getattr(fit, "smear", None), getattr(fit, "typical_sizes", None)
    return fit


def _predict(frame: pd.DataFrame, fit: bytes, unseen: Unseen) -> Any:
    return pickle.loads(fit).predict(frame, unseen=unseen)
