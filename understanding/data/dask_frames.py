"""Recognise a Dask DataFrame, and refuse what would have to collect its rows."""

import sys

from understanding.errors import DataError

SAMPLE_INSTEAD = "Run it on a sample that fits in memory, such as data.sample(frac=0.01).compute()."


def needs_all_rows(what: str, way_out: str = SAMPLE_INSTEAD) -> DataError:
    return DataError(f"{what} needs all rows at once, but they are partitions of a Dask DataFrame. {way_out}")


def is_dask_frame(data: object) -> bool:
    """Dask is never imported here: whoever has one of its frames has imported it."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame)
