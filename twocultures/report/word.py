"""Results as a Word document, with real tables and named styles that an author can restyle."""

from __future__ import annotations

import re
from collections.abc import Sequence
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Inches, Pt, RGBColor

from twocultures.report.content import left_out
from twocultures.report.files import MARK
from twocultures.report.fitting import GAP, ROOM, ROOM_IN_SMALL_TYPE, Panel, panels_of
from twocultures.report.pictures import PRINT_DPI, Image, image_of
from understanding.display import Block, Code, Facts, Note, Plot, Summary, Table, Text
from understanding.display.grid import Column, lay_out, spans_of
from understanding.display.rounding import show
from understanding.errors import TwoCulturesError

_PAGE, _MARGIN = (Cm(21), Cm(29.7)), Cm(2.2)
_WIDTH, _TALLEST_FIGURE = _PAGE[0] - 2 * _MARGIN, Cm(21)
_FONT = "Times New Roman"
# The size in points, whether it is bold, and the points of space before and after.
_STYLES = {
    "Normal": (11, False, 0, 8),
    "Title": (18, True, 0, 12),
    "Heading 1": (14, True, 16, 6),
    "Heading 2": (12, True, 12, 4),
    **{f"Heading {level}": (11, True, 10, 4) for level in (3, 4)},
    "Caption": (10, True, 10, 4),
    "Figure Caption": (10, False, 2, 12),
    "Table Text": (10, False, 1, 1),
    "Small Table Text": (8, False, 1, 1),
    "Note": (9, False, 3, 3),
    "After Table": (4, False, 0, 0),
    "Fact": (10, False, 0, 2),
    "Code": (9, False, 4, 8),
}
_LONGEST_UNBROKEN = 40


def to_word(summary: Summary) -> bytes:
    """The document of a summary whose details are already computed."""
    document = docx.Document()
    _set_up(document, _text(summary.title))
    if summary.title:
        document.add_paragraph(_text(summary.title), "Title")
    _add_blocks(document, summary.blocks, level=1)
    return _packed(document)


def _set_up(document: Any, title: str) -> None:
    page, properties = document.sections[0], document.core_properties
    page.page_width, page.page_height = _PAGE
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
    properties.title, properties.author, properties.comments = title[:255], "", MARK
    for name, (size, is_bold, before, after) in _STYLES.items():
        if name not in document.styles:
            document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Normal"]
        style = document.styles[name]
        # The template's theme would override the font, and it underlines the title.
        for element in style.element.xpath(".//w:rFonts | .//w:pBdr"):
            element.getparent().remove(element)
        font, spacing = style.font, style.paragraph_format
        font.name, font.size, font.bold = "Courier New" if name == "Code" else _FONT, Pt(size), is_bold
        font.color.rgb = RGBColor(0, 0, 0)
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1.0
    number = page.footer.paragraphs[0]
    number.alignment = WD_ALIGN_PARAGRAPH.CENTER
    number._p.append(_element("fldSimple", instr="PAGE"))


def _text(value: object) -> str:
    """XML has no way to hold the last two code points of a plane."""
    return re.sub("[\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], show(value))


def _add_blocks(document: Any, blocks: Sequence[Block], level: int) -> None:
    for block in blocks:
        match block:
            case Summary():
                if block.title:
                    document.add_heading(_text(block.title), min(level, 4))
                _add_blocks(document, block.blocks, level + bool(block.title))
            case Text():
                document.add_paragraph().add_run(_text(block)).bold = block.lead or None
            case Note():
                document.add_paragraph(_text(block.text), "Note")
            case Code():
                document.add_paragraph("\n".join(map(_text, block.text.split("\n"))), "Code")
            case Facts():
                for name, value in block.values.items():
                    paragraph = document.add_paragraph(style="Fact")
                    paragraph.add_run(f"{_text(name)}: ").italic = True
                    paragraph.add_run(_text(value))
                if block.values:
                    paragraph.paragraph_format.space_after = Pt(8)
            case Table():
                for panel in panels_of(lay_out(block, for_paper=True)):
                    _add_table(document, panel)
            case Plot():
                try:
                    _add_figure(document, image_of(block, "png", dpi=PRINT_DPI), _text(block.caption))
                except TwoCulturesError as refusal:
                    _add_blocks(document, [left_out(refusal)], level)


def _add_figure(document: Any, image: Image, caption: str) -> None:
    paragraph = document.add_paragraph()
    paragraph.alignment, paragraph.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, bool(caption)
    width = min(Inches(image.width), _WIDTH, int(_TALLEST_FIGURE * image.width / image.height))
    paragraph.add_run().add_picture(BytesIO(image.content), width)._inline.docPr.set("descr", caption)
    if caption:
        document.add_paragraph(caption, "Figure Caption")


def _add_table(document: Any, panel: Panel) -> None:
    grid, columns = panel.grid, panel.grid.every_column
    if not columns:
        return
    if grid.title:
        document.add_paragraph(_text(grid.title), "Caption").paragraph_format.keep_with_next = True
    is_small = panel.width > ROOM
    style = document.styles["Small Table Text" if is_small else "Table Text"].style_id
    # A narrow table is given some air, and none passes the margin.
    unit = min(_WIDTH / panel.width, 1.25 * _WIDTH / (ROOM_IN_SMALL_TYPE if is_small else ROOM))
    table = document.add_table(0, len(columns))
    table.autofit = False
    table._tbl.tblPr.find(qn("w:tblLayout")).addnext(margins := _element("tblCellMar"))
    margins.extend(_element(side, w="60", type="dxa") for side in ("left", "right"))
    for column, width in zip(table.columns, panel.widths, strict=True):
        column.width = int(unit * (width + GAP))
    spans, rows = spans_of(columns), grid.rows
    has_head = bool(spans) or any(column.label for column in columns)

    def add_row(
        texts: Sequence[str], rules: Sequence[str], *, is_head: bool = False, stays: bool = True
    ) -> Any:
        row = table.add_row()
        row._tr.get_or_add_trPr().extend(map(_element, ["cantSplit", "tblHeader"][: 1 + is_head]))
        for cell, text, column in zip(cells := row.cells, texts, columns, strict=True):
            _fill(cell, _text(text), column, style, rules, is_head=is_head, stays=stays)
        return cells

    if spans:
        cells, start = add_row([""] * len(columns), ["top"], is_head=True), 0
        for span, count in spans:
            if span:
                cell = cells[start].merge(cells[start + count - 1])
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
                cell.paragraphs[0].add_run(_text(span)).bold = True
                cell._tc.tcPr.find(qn("w:tcBorders")).append(_rule("bottom"))
            start += count
    if has_head:
        add_row(
            [column.label for column in columns], ["bottom"] if spans else ["top", "bottom"], is_head=True
        )
    for at, texts in enumerate(rows):
        is_last = at == len(rows) - 1
        rules = {"top": at == grid.footer_start or not (at or has_head), "bottom": is_last}
        stays = (
            bool(grid.footnote)
            if is_last
            else len(rows) <= _LONGEST_UNBROKEN or grid.indented[at + 1] > grid.indented[at]
        )
        cells = add_row(texts, [side for side, is_drawn in rules.items() if is_drawn], stays=stays)
        for run in cells[0].paragraphs[0].runs if grid.highlighted[at] else ():
            run.bold = True
        if grid.indented[at]:
            cells[0].paragraphs[0].paragraph_format.left_indent = Pt(10)
    # Without a paragraph between them, Word would join two tables into one.
    document.add_paragraph(_text(grid.footnote), "Note" if grid.footnote else "After Table")


def _fill(
    cell: Any, text: str, column: Column, style: str, rules: Sequence[str], *, is_head: bool, stays: bool
) -> None:
    """A row that `stays` is kept on the page of the next one."""
    paragraph = cell.paragraphs[0]
    paragraph._p.style = style  # by name, each cell would search all the styles
    if stays:
        paragraph.paragraph_format.keep_with_next = True
    if column.numeric:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if column.is_centred else WD_ALIGN_PARAGRAPH.RIGHT
    elif cell._tc.grid_offset:
        paragraph.paragraph_format.left_indent = Pt(6)  # away from the number on its left
    if text:
        paragraph.add_run(text.replace(" (n = ", "\n(n = ") if is_head else text).bold = is_head or None
    if rules:
        cell._tc.get_or_add_tcPr().append(borders := _element("tcBorders"))
        borders.extend(map(_rule, rules))
    if is_head:
        cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM


def _rule(side: str) -> Any:
    return _element(side, val="single", sz="6", space="0", color="000000")


def _element(tag: str, **attributes: str) -> Any:
    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})


def _packed(document: Any) -> bytes:
    """Without the time of day, so that the bytes repeat. An editor drops the mark, which spares an edited file."""
    document.save(saved := BytesIO())
    with ZipFile(saved) as source, ZipFile(packed := BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(ZipInfo(name), source.read(name), ZIP_DEFLATED)
        target.comment = f"\n% {MARK}".encode()
    return packed.getvalue()
