"""The field trial's part for shipping a fit: its file, its SQL, its contributions and its drift."""

import sqlite3
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

import twocultures as tc
import understanding as und
from understanding.errors import NotOffered

# Saving computes all that a fit otherwise leaves until it is asked, so only one fit in so many is tried.
ONE_IN = 8


def require_shipped(fit, some):
    """`some` are rows of its training table."""
    if zlib.crc32(fit.model.label.encode()) % ONE_IN:
        return
    expected = fit.predict(some, unseen="average")
    with tempfile.TemporaryDirectory() as folder:
        loaded = tc.load(tc.save(fit, Path(folder, "fit.tcmodel"), risk=False, allow_private=True))
    np.testing.assert_allclose(loaded.predict(some, unseen="average"), expected, rtol=1e-11, atol=1e-14)
    str(loaded), str(tc.drift(loaded, some)), str(loaded.contributions(some.head(2), unseen="average"))
    if fit.problems:  # a mean that has run away is mostly rounding error
        return
    if len({name.lower() for name in loaded.baseline.columns}) < len(loaded.baseline.columns):
        return  # no table of SQLite holds two names that differ only in case
    of = fit.target.classes[0] if expected.ndim == 2 else None
    with suppress(NotOffered), closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {tc.to_sql(loaded, of=of, unseen='average')} FROM t"
        some[list(loaded.baseline.columns)].assign(_row=0).to_sql("t", database, index=False)
        found = np.array(database.execute(query).fetchall(), dtype=float)[:, 0]
        expected = (expected if of is None else expected[of]).to_numpy()
        # The manual says where SQL gives NULL in place of an infinite mean, or an average over groups or imputations.
        expected = np.where(np.isinf(expected), np.nan, expected)
        known = (
            ~np.isnan(found) if fit.design.formula.random or "Multiply" in fit.model.label else slice(None)
        )
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        rounding = _rounding(fit)
        # A log link turns that error into a share of the mean. The identity leaves it as it is, even near zero.
        absolute = rounding if rounding and fit.link.name == "identity" else 0.0
        np.testing.assert_allclose(
            found[known], expected[known], rtol=1e-8 + rounding, atol=1e-11 * scale + absolute
        )


def _rounding(fit):
    """Of a linear predictor whose terms are huge and cancel, as where a column is another's in single precision."""
    if not isinstance(fit, und.RegressionFit) or len(fit.coefficients) != fit.design.encoding.width:
        return 0.0
    largest = fit.design.predictors.compact().largest()
    return 4 * np.finfo(float).eps * np.nansum(np.abs(fit.coefficients.estimate.to_numpy()) * largest)
