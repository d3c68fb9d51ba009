"""Delimited text as a grid."""

import codecs
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from understanding.errors import DataError

from .grid import SAMPLE_ROWS, Grid, by_column, trimmed
from .limits import require_shape
from .numbers import holds, matches

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_SAMPLE_BYTES = 4_000_000
_QUOTED = r'"(?:[^"]+|"")*+"'


def text_grid(raw: bytes, sep: str | None, encoding: str | None, notes: list[str]) -> Grid:
    content = _as_utf8(raw, encoding, notes).removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise DataError("It is empty.")
    sample = _sample(content)
    sep = sep or _separator(sample)
    if sep in (None, " ") and (gap := _alignment(sample, sep)):
        content, sep = _with_tabs(content.decode(), gap).encode(), "\t"
        sample = _sample(content)
    sep = sep or ","
    if f'{sep} "' in sample:
        content = re.sub(f'{re.escape(sep)} +"(?!")', lambda _: f'{sep}"', content.decode()).encode()
        sample = _sample(content)
    widths = _widths(sample, sep)
    # Lines of prose around a table can outnumber its rows.
    width = max(
        widths, key=lambda count: (count > 1 and widths[count] > 2, widths[count], count > 1), default=1
    )
    require_shape(0, width)
    has_quotes = b'"' in content
    table, uneven = _parse(content, sep, width, has_quotes)
    require_shape(len(uneven), width)
    rows = np.arange(1, len(table) + len(uneven) + 1)
    if uneven:
        padded = [(cells + [""] * width)[:width] for cells in uneven.values()]
        extra = pa.table(list(zip(*padded, strict=True)), schema=table.schema)
        table = pa.concat_tables([table, extra]).take(
            np.argsort(np.isin(rows, list(uneven)), stable=True).argsort()
        )
    columns = by_column(_joined, table.columns, len(rows))
    if has_quotes:
        _refuse_swallowed_rows(columns, sep, unpaired=content.count(b'"') % 2 == 1)
    return Grid(by_column(trimmed, columns, len(rows)), rows, sep, uneven)


def _joined(cells: pa.ChunkedArray) -> pa.Array:
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _as_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    if encoding:
        try:
            return raw.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise DataError(f"It cannot be read with encoding={encoding!r}: {error}.") from error
    from charset_normalizer import from_bytes

    # Among all code pages, a few accents in a table of numbers are too little to tell them apart.
    fitting = from_bytes(raw, cp_isolation=ENCODINGS, threshold=1)
    match = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match)[:20]:
        raise DataError(
            "It is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding, such as "
            "encoding='shift_jis', or give the file the extension of its format, such as .xlsx."
        )
    if match.encoding == "cp1252":
        notes.append("The text was read as Windows-1252; if letters look wrong, set encoding.")
    return raw if match.encoding == "utf_8" else str(match).encode()


def _sample(content: bytes) -> str:
    lines = io.TextIOWrapper(io.BytesIO(content[:_SAMPLE_BYTES]), "utf-8", "ignore")
    return "".join(islice(lines, SAMPLE_ROWS))


def _separator(sample: str) -> str | None:
    """None for a single column, or for columns that are set apart by spaces."""
    present = [mark for mark in ",;\t|" if mark in sample]
    if not present or (present == [","] and "  " not in sample):
        return next(iter(present), None)
    from clevercsv import Detector

    # CleverCSV's time grows as the square of a cell's length.
    brief = re.sub(r"""([^,;\t|\n"']{100})[^,;\t|\n"']+""", r"\1", sample)
    dialect = Detector().detect(brief[:50_000].replace("\0", ""), delimiters=present)
    if dialect is None:
        raise DataError("Its separator is unclear. Name it, such as sep=';'.")
    return dialect.delimiter or None


def _widths(sample: str, sep: str) -> Counter[int]:
    """How many rows have each number of cells."""
    unquoted = re.sub(rf"(?m)(?:^|(?<={re.escape(sep)})){_QUOTED}", "x", sample)
    return Counter(line.count(sep) + 1 for line in unquoted.split("\n") if line.strip(sep))


def _alignment(sample: str, sep: str | None) -> str | None:
    """The run of spaces that sets columns apart, if they are padded to line up."""

    def even_rows(text: str, sep: str) -> int:
        return max((rows for width, rows in _widths(text, sep).items() if width > 1), default=0)

    if not re.search(r"\S  +\S", sample):
        return None
    rows = {gap: even_rows(_with_tabs(sample, gap), "\t") for gap in (" +", "  +")}
    gap = max(rows, key=rows.__getitem__)
    # Under sep=" ", two spaces may also enclose an empty cell.
    needed = even_rows(sample, sep) if sep else max(2, 0.75 * _widths(sample, "\t").total())
    return gap if rows[gap] >= needed else None


def _with_tabs(text: str, gap: str) -> str:
    lines = "\n".join(line.strip(" ") for line in io.StringIO(text, newline=None).read().split("\n"))
    return re.sub(rf'("[^"\n]*")|{gap}', lambda found: found[1] or "\t", lines)


def _parse(content: bytes, sep: str, width: int, has_quotes: bool) -> tuple[pa.Table, dict[int, list[str]]]:
    """The rows of `width` cells, and the others by their numbers."""
    names, mark = [str(position) for position in range(width)], re.escape(sep)
    cell = re.compile(rf"(?:^|{mark})({_QUOTED})?([^{mark}]*)")
    uneven: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        parts = cell.findall(row.text.replace(sep, " " + sep, row.text.startswith(sep)))
        uneven[row.number] = [(quoted[1:-1].replace('""', '"') + rest).strip() for quoted, rest in parts]
        return "skip"

    def read(block_size: int, handler: Any) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names,
                use_threads=handler is None and len(content) > block_size,
                block_size=block_size,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    # Arrow numbers rows only without threads, so a file with uneven rows is read again that way.
    with suppress(pa.ArrowInvalid):
        return read(2**21, None), uneven
    return read(2**26, set_aside), uneven


def _refuse_swallowed_rows(columns: list[pa.Array], sep: str, unpaired: bool) -> None:
    """A stray quotation mark, such as a ditto, takes all rows up to the next one into a single cell."""
    mark = re.escape(sep)
    for cells in columns:
        if not holds(cells, "\n"):
            continue
        breaks, seps = (np.asarray(pc.count_substring(cells, part)) for part in ("\n", sep))
        whole_rows = (seps == breaks * (len(columns) - 1)) & matches(
            cells, rf"(?s).*({mark}[-\d.]+({mark}|\r?\n)|\n[-\d.]+{mark}).*"
        )
        if (swallowed := (breaks > 0) & (whole_rows | (unpaired & (seps >= len(columns) - 1)))).any():
            raise DataError(
                "A stray quotation mark makes rows run together "
                f"(see row {swallowed.argmax() + 1}). Close it or remove it."
            )
