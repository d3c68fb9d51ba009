"""A file of any size in pieces, with its columns as they are stored. Text is left as it was typed."""

import codecs
import gzip
import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from understanding.errors import DataError, OptionError, require_choice, require_whole

from .delimited import text_grid
from .grid import Grid
from .layout import split_header
from .limits import require_file, require_unpacked
from .numbers import is_filled, read_numbers
from .reading import WORKBOOKS, naming_file, read_table, separator
from .totals import observations
from .typed import READERS
from .workbooks import sheet_grid

ROWS, BYTES = 50_000, 8 * 2**20
_MOST_CELLS = 2_000_000
_LONGEST_ROW = 64 * 2**20
_PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class Piece:
    """Some `rows` of a file, by their numbers in it. Cells that `are_text` have had no type given to them yet."""

    table: pa.Table
    rows: np.ndarray
    are_text: bool = False
    is_whole: bool = False
    sep: str | None = None


def read_pieces(source: Path, reading: Mapping[str, Any], notes: list[str]) -> Iterator[Piece]:
    """`reading` holds options of `read_table`. Text and Parquet are never in memory all at once."""
    require_choice("totals", reading.get("totals", "auto"), ["auto", "drop", "keep"])
    if "header" in reading:
        require_whole("header", reading["header"], 1)
    suffix = source.suffix.lower()
    if suffix in READERS and suffix not in _PARQUET:
        frame = read_table(source, **reading, used=())
        notes += frame.attrs["notes"]
        yield piece_of(frame)
        return
    with naming_file(source):
        if suffix in _PARQUET or source.is_dir():
            yield from _parquet(source)
        elif suffix in WORKBOOKS:
            require_file(source)
            require_unpacked(source)
            grid = sheet_grid(source, reading.get("sheet"), notes)
            yield _from_grid(*split_header(grid, reading.get("header"), notes), reading, notes, is_whole=True)
        elif "sheet" in reading:
            raise OptionError("sheet applies to workbooks and R files, and this file is read as text.")
        else:
            yield from _text(source, reading, notes)


def piece_of(frame: Any) -> Piece:
    return Piece(pa.Table.from_pandas(frame), np.arange(1, len(frame) + 1), is_whole=True)


def _parquet(source: Path) -> Iterator[Piece]:
    import pyarrow.dataset
    import pyarrow.parquet

    found, start = pyarrow.dataset.dataset(source, format="parquet", partitioning="hive"), 1
    for fragment in found.get_fragments():
        keys = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
        with pyarrow.parquet.ParquetFile(fragment.path, buffer_size=2**20, pre_buffer=False) as file:
            size = int(np.clip(_MOST_CELLS // max(len(found.schema), 1), 1, ROWS))
            for batch in file.iter_batches(size, use_threads=False):
                columns = [
                    pa.repeat(keys.get(field.name), len(batch))
                    if field.name not in batch.schema.names
                    else batch[field.name]
                    for field in found.schema
                ]
                table = pa.table(columns, names=found.schema.names).cast(found.schema.remove_metadata())
                yield Piece(table, np.arange(start, start := start + len(batch)))
    if start == 1:
        raise DataError("It has no rows of data.")


def _text(source: Path, reading: Mapping[str, Any], notes: list[str]) -> Iterator[Piece]:
    """Each later block is read under the first one's header."""
    sep, header, head, before = separator(reading.get("sep")), reading.get("header"), b"", 0
    names = list[str]()
    opened: Any = gzip.open if source.suffix.lower() == ".gz" else open
    with nullcontext(sys.stdin.buffer) if str(source) == "-" else opened(source, "rb") as stream:
        for block, encoding, is_last in _blocks(stream, reading.get("encoding")):
            grid = text_grid(head + block, sep, encoding, notes)
            grid = replace(
                grid, rows=grid.rows + before, uneven={row + before: c for row, c in grid.uneven.items()}
            )
            found, body = split_header(
                grid, before + 1 if head else header, notes, is_first=not head, is_last=is_last
            )
            names = names or found
            if len(found) != len(names):
                raise DataError(f"From row {before + 2} on, the rows do not have {len(names)} cells.")
            yield _from_grid(names, body, reading, notes, is_whole=is_last and not head)
            sep, before = grid.sep, int(grid.rows[-1]) - 1
            head = (str(sep).join(f"c{place}" for place in range(len(names))) + "\n").encode()


def _blocks(stream: BinaryIO, encoding: str | None) -> Iterator[tuple[bytes, str | None, bool]]:
    """Whole rows, with their encoding if it is known, and whether they are the last."""
    block, following = stream.read(BYTES), stream.read(BYTES)
    if not following:
        yield block, encoding, True
        return
    encoding = encoding or (
        "utf-16" if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None
    )
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None

    def recoded(raw: bytes) -> bytes:
        return decoder.decode(raw).encode() if decoder else raw

    block = recoded(block)
    while following:
        codes = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(codes == ord("\n" if b"\n" in block else "\r"))
        # A line's end lies outside quotation marks if an even number of those come before it.
        ends = ends[np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0]
        # The last block must hold a row of data, whatever blank lines and footnotes follow.
        if len(ends) > 50:
            yield block[: ends[-25] + 1], encoding and "utf-8", False
            block = block[ends[-25] + 1 :]
        elif len(block) > _LONGEST_ROW:
            raise DataError("Its rows do not end. Look for a stray quotation mark.")
        block, following = block + recoded(following), stream.read(BYTES)
    yield block, encoding and "utf-8", True


def _from_grid(
    names: list[str], body: Grid, reading: Mapping[str, Any], notes: list[str], is_whole: bool
) -> Piece:
    if is_whole:
        numbers = list(map(partial(read_numbers, missing=tuple(reading.get("missing", ()))), body.columns))
        if not (keep := observations(body, numbers, reading.get("totals", "auto"), notes)).any():
            raise DataError("It has no rows of data.")
        body = body.take(keep)
    kept = [
        place
        for place, name in enumerate(names)
        if name or not is_whole or is_filled(body.columns[place]).any()
    ]
    columns = [pc.if_else(is_filled(body.columns[place]), body.columns[place], None) for place in kept]
    named = [normalize("NFC", names[place]) or f"column_{place + 1}" for place in kept]
    return Piece(pa.table(columns, names=named), body.rows, True, is_whole, body.sep)
