"""Parquet, Stata and SPSS files, which record their own column names and types."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .limits import require_bytes, require_shape
from .r_data import read_r
from .stored import Stored, Variable

_SPSS_DURATION = re.compile(r"[DM]?TIME")
_SPSS_DATE = re.compile(r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS")
# SPSS counts seconds from 14 October 1582.
_SPSS_TO_UNIX = 12_219_379_200


def _parquet(path: Path, _: str | int | None) -> Stored:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        schema, about = file.schema_arrow, file.metadata
    groups = map(about.row_group, range(about.num_row_groups))
    require_shape(about.num_rows, len(schema))
    require_bytes(sum(group.total_byte_size for group in groups))
    # pandas stores row labels as columns. Those that have a name are data.
    stored = [
        name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in schema.names
    ]
    # Text that recurs is stored once, so its full size shows only after it is read as codes.
    text = [f.name for f in schema if f.type in (pa.string(), pa.large_string()) and f.name not in stored]
    with pyarrow.parquet.ParquetFile(path, read_dictionary=text) as file:
        table = file.read()
    pieces = (
        piece for place, name in enumerate(schema.names) if name in text for piece in table[place].chunks
    )
    require_bytes(sum(pc.sum(pc.binary_length(p.dictionary).take(p.indices)).as_py() or 0 for p in pieces))
    own = table.select(stored).to_pandas()
    unwanted = {None, "__null_dask_index__", *set(schema.names).difference(stored)}
    named = [name for name in own.index.names if name not in unwanted]
    variables = [Variable(str(name), partial(own.index.get_level_values, name)) for name in named]
    variables += [
        Variable(
            field.name,
            partial(_from_arrow, cells, pa.large_string() if field.name in text else field.type),
            own.attrs.get("labels", {}).get(field.name),
        )
        for field, cells in zip(schema, table.columns, strict=True)
        if field.name not in stored
    ]
    return Stored(variables, len(table), None if named else own.index)


def _from_arrow(cells: pa.ChunkedArray, kind: pa.DataType) -> pd.Series:
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name.startswith("pandas."):
        return pa.table([cells], ["values"]).to_pandas()["values"]
    if pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()):
        raise TypeError(f"it holds {kind}, not numbers, text or dates")
    if pa.types.is_time(kind):
        return cells.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")).to_pandas()
    cells = cells.cast(pa.float64() if pa.types.is_decimal(kind) else kind)
    # With a gap, pandas would make objects of booleans, and round long whole numbers.
    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return cells.to_pandas(date_as_object=False, types_mapper=nullable.get if cells.null_count else None)


def _stata(path: Path, _: str | int | None) -> Stored:
    """pandas reads all of Stata's date formats, but does not say which labels belong to a column."""
    import pyreadstat

    about = pyreadstat.read_dta(str(path), metadataonly=True)[1]
    require_shape(about.number_rows or 0, len(about.column_names))
    frame = pd.read_stata(path, convert_categoricals=False, preserve_dtypes=False)
    return _described(frame, about, lambda values, _: values)


def _spss(path: Path, _: str | int | None) -> Stored:
    import pyreadstat

    about = pyreadstat.read_sav(str(path), metadataonly=True)[1]
    require_shape(about.number_rows or 0, len(about.column_names))
    # pyreadstat would turn a duration into a time of day, which wraps at 24 hours.
    return _described(*pyreadstat.read_sav(str(path), disable_datetime_conversion=True), _in_spss_format)


def _in_spss_format(values: pd.Series, written_as: str) -> pd.Series:
    if _SPSS_DURATION.match(written_as):
        return pd.to_timedelta(values, unit="s")
    if _SPSS_DATE.match(written_as):
        return pd.to_datetime(values - _SPSS_TO_UNIX, unit="s")
    return values


def _described(frame: pd.DataFrame, about: Any, convert: Callable[[pd.Series, str], pd.Series]) -> Stored:
    variables = [
        Variable(
            name,
            partial(convert, values, about.original_variable_types.get(name) or ""),
            about.column_names_to_labels.get(name),
            about.variable_value_labels.get(name, {}),
        )
        for name, values in frame.items()
    ]
    return Stored(variables, len(frame))


READERS: dict[str, Callable[[Path, str | int | None], Stored]] = {
    ".parquet": _parquet,
    ".pq": _parquet,
    ".dta": _stata,
    ".sav": _spss,
    ".zsav": _spss,
    ".rds": read_r,
    ".rda": read_r,
    ".rdata": read_r,
}
