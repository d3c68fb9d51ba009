"""A saved logit scoring a Parquet file and a single row, beside glum and a scikit-learn pipeline.

The peers get the same file in the same pieces, with their factors as Categoricals, and write the same columns.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import twocultures as tc
import understanding as und
from benchmarks.harness import Race, Workload, wide_frame
from twocultures.scoring.files import Scorer, conformer_for, write_scored
from twocultures.tables.pieces import ROWS, read_pieces

FILE_ROWS, _ONE_ROW_CALLS = 5_000_000, 200
_FACTORS = ["g", "h"]
_folder = cache(tempfile.TemporaryDirectory)


@cache
def training() -> pd.DataFrame:
    return wide_frame(20_000).drop(columns="y")


@cache
def saved_model() -> Path:
    return tc.save(und.fit("b ~ .", training()), Path(_folder().name, "logit.tcmodel"), risk=False)


@cache
def new_file(rows: int = FILE_ROWS) -> Path:
    """In row groups of a million, as pandas writes them."""
    path, size = Path(_folder().name, f"{rows}.parquet"), min(rows, 1_000_000)
    groups = (
        pa.Table.from_pandas(wide_frame(size, seed).drop(columns=["y", "b"])) for seed in range(rows // size)
    )
    with pq.ParquetWriter(path, (first := next(groups)).schema) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)
    return path


def _as_categories(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype({name: training()[name].astype("category").dtype for name in _FACTORS})


def _glum():
    from glum import GeneralizedLinearRegressor

    peer = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, gradient_tol=1e-10)
    return peer.fit(_as_categories(training().drop(columns="b")), training().b).predict


def _pipeline():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    coding = make_column_transformer((OneHotEncoder(drop="first"), _FACTORS), remainder="passthrough")
    peer = make_pipeline(coding, LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10))
    peer.fit(_as_categories(training().drop(columns="b")), training().b)
    return lambda frame: peer.predict_proba(frame)[:, 1]


def file_race(make_peer) -> Race:
    source, predict, fit = new_file(), make_peer(), tc.load(saved_model())
    own, other = (str(source.with_name(f"{name}.parquet")) for name in ("own", "other"))

    def ours() -> str:
        write_scored(Scorer(fit, conformer_for(fit, {}, [])), read_pieces(source, {}, []), own)
        return own

    def peer() -> str:
        file = pq.ParquetFile(source, read_dictionary=_FACTORS)
        schema = file.schema_arrow.remove_metadata().append(pa.field("predicted", pa.float64()))
        with pq.ParquetWriter(other, schema, use_dictionary=_FACTORS) as writer:
            for batch in file.iter_batches(ROWS):
                predicted = pa.array(predict(_as_categories(batch.to_pandas())))
                writer.write_batch(pa.record_batch([*batch.columns, predicted], schema))
        return other

    def agree(*paths: str) -> None:
        np.testing.assert_allclose(
            *(pq.read_table(path, columns=["predicted"])[0] for path in paths), atol=1e-6
        )

    return Race(ours, peer, agree)


def row_race(make_peer) -> Race:
    predict, fit, row = make_peer(), tc.load(saved_model()), training().drop(columns="b").head(1)
    coded = _as_categories(row)
    return Race(
        lambda: [fit.predict(row) for _ in range(_ONE_ROW_CALLS)],
        lambda: [predict(coded) for _ in range(_ONE_ROW_CALLS)],
        partial(np.testing.assert_allclose, atol=1e-6),
    )


WORKLOADS = [
    Workload(f"Scoring {what}, beside {name}", name, 0.5, 1, partial(race, make_peer))
    for what, race in (("5,000,000 rows, Parquet to Parquet", file_race), ("one row, 200 times", row_race))
    for name, make_peer in (("glum", _glum), ("scikit-learn", _pipeline))
]
