"""A worksheet as a grid."""

import datetime
import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from understanding.errors import DataError, OptionError, counted, listing, nearest

from .grid import Grid, trimmed
from .limits import require_shape
from .numbers import SPREADSHEET_ERRORS, number_text

# A formula whose result is empty text has the type "str".
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
# calamine converts a duration in an .ods file only if it is under a day.
_ODS_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d)M([\d.]+)S")
_ODS_MERGED_DOWN = re.compile(rb'number-rows-spanned="(?!1")')


def sheet_grid(path: Path, sheet: str | int | None, notes: list[str]) -> Grid:
    has_merges = path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path) as book:
        load: Callable[[str], Any] = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
        worksheet = _first_table(book, load, notes) if sheet is None else load(_named(book, sheet))
        if not worksheet.height:
            raise DataError(f"The sheet {worksheet.name!r} is empty.")
        require_shape(worksheet.end[0] + 1, worksheet.end[1] + 1)
        cells = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
        # A label merged down several rows belongs to each of them.
        for (top, left), (bottom, right) in worksheet.merged_cell_ranges if has_merges else []:
            if left == right < len(cells[0]):
                for row in cells[top + 1 : bottom + 1]:
                    row[left] = cells[top][left]
    if not has_merges and _ODS_MERGED_DOWN.search(zipfile.Path(path, "content.xml").read_bytes()):
        notes.append(
            "The file has cells merged down several rows. Only the first of those rows has the value, and the "
            "others are missing: unmerge and fill them, or save the file as .xlsx."
        )
    is_xml = path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path)
    if (
        is_xml
        and b"<f" in (markup := _markup(path, worksheet.name))
        and (places := _UNCALCULATED.findall(markup))
    ):
        notes.append(
            f"Read as missing: {counted(len(places), 'formula')} saved without a value, in "
            f"{listing(map(bytes.decode, places))}. Open the workbook and save it, to calculate them."
        )
    columns = [pa.array(map(_cell_text, column), pa.string()) for column in zip(*cells, strict=True)]
    return Grid(list(map(trimmed, columns)), np.arange(1, len(cells) + 1))


def _named(book: Any, sheet: str | int) -> str:
    by_label = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    by_label |= {name.casefold(): name for name in book.sheet_names}
    if str(sheet).casefold() not in by_label:
        raise OptionError(f"There is no sheet {sheet!r}. {nearest(sheet, book.sheet_names)}")
    return by_label[str(sheet).casefold()]


def _first_table(book: Any, load: Callable[[str], Any], notes: list[str]) -> Any:
    """The first visible sheet with at least two rows and columns, which passes over a sheet of notes."""
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    tables = (sheet for sheet in map(load, names) if min(sheet.height, sheet.width) > 1)
    chosen = next(tables, None) or load((names or book.sheet_names)[0])
    if others := [repr(name) for name in names if name != chosen.name]:
        notes.append(f"The sheet {chosen.name!r} was read; set sheet to read {listing(others)}.")
    return chosen


def _markup(path: Path, name: str) -> bytes:
    """A sheet's XML. calamine does not show its formulas."""
    with zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
        sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
        key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        return archive.read(posixpath.join("xl", target).lstrip("/"))


def _cell_text(value: object) -> str:
    match value:
        case float():
            return number_text(value)
        case CellError():
            return value.value if value.value in SPREADSHEET_ERRORS else "#VALUE!"
        case str() if parts := _ODS_DURATION.fullmatch(value):
            return parts.expand(r"\1\2:\3:\4")
        case datetime.timedelta():
            minutes, seconds = divmod(abs(value.total_seconds()), 60)
            clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
            return f"-{clock}" if value.days < 0 else clock
    return str(value)
