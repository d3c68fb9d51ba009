"""The command beyond one machine's memory: a Dask scheduler, and a folder of Parquet files."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from understanding.errors import DataError, OptionError

_CONNECT_SECONDS = 10


def connect(address: str) -> Any:
    """A client, which takes the work until it is closed."""
    distributed = _library("distributed", "--scheduler")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None


def read_folder(folder: Path) -> Any:
    """A Dask DataFrame. Only the files' schema is read here."""
    frames = _library("dask.dataframe", "A folder of Parquet files")
    try:
        frame = frames.read_parquet(folder.resolve())
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {str(folder)!r} as a folder of Parquet files: {error}") from None
    if not len(frame.columns):
        raise DataError(f"The folder {str(folder)!r} holds no Parquet files. Name a file in it.")
    return frame.astype(_numeric_partitions(folder, frame))


def _numeric_partitions(folder: Path, frame: Any) -> dict[str, Any]:
    """Dask makes a factor of a column that names folders, such as ``year=2021``, even if it holds numbers."""
    in_names = {path.name.partition("=")[0] for path in folder.rglob("*=*") if path.is_dir()}
    types = {}
    for name in in_names.intersection(frame.select_dtypes("category").columns):
        with suppress(ValueError):
            pd.to_numeric(frame.dtypes[name].categories)
            types[name] = float
    return types


def _library(name: str, purpose: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise OptionError(f"{purpose} needs Dask: pip install 'dask[dataframe,distributed]'.") from None
