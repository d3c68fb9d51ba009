import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import twocultures as tc
import understanding as und

AWKWARD = r"β ≥ 5% <b>&amp;</b> $x_1$ \input{a} [1](b) *c* #"


def drawing(top=1):
    figure = Figure(figsize=(1.5, 1))
    figure.add_subplot().plot([0, top])
    return figure


def awkward_results():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"y": rng.normal(size=30), "g": rng.choice([AWKWARD, "a"], 30), "x": rng.normal(size=30)}
    )
    labels = {"x": AWKWARD}
    return {
        AWKWARD: [
            tc.table_one(data, "g", labels=labels, title=AWKWARD),
            tc.coefficient_table({AWKWARD: und.fit("y ~ g + x", data)}, labels=labels, drop="g"),
            tc.caption(AWKWARD, drawing()),
        ]
    }


def test_a_word_document_has_real_tables_and_shows_text_as_typed(tmp_path):
    first, second = (
        tc.write_report(awkward_results(), tmp_path / name, "\x00\uffff") for name in ("a.docx", "b.docx")
    )
    assert first.read_bytes() == second.read_bytes()
    document = docx.Document(first)
    styled = [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs]
    assert {
        ("Title", r"\x00\uffff"),
        *((style, AWKWARD) for style in ("Heading 1", "Caption", "Figure Caption")),
    } <= set(styled)
    assert [row.cells[0].text for row in document.tables[1].rows][2:5] == ["Intercept", AWKWARD, "Rows"]
    assert len(document.inline_shapes) == 1


def test_a_wide_table_continues_below_itself_and_loses_no_cell(tmp_path):
    frame = pd.DataFrame(np.arange(1000, 1140).reshape(2, 70), ["a", "b"])
    tables = docx.Document(tc.write_report(frame, tmp_path / "a.docx")).tables
    assert [cell.text for table in tables for cell in table.rows[1].cells[1:]] == list(
        map(str, frame.loc["a"])
    )
    assert max(len(table.columns) for table in tables) < 25


def test_the_parts_of_a_wide_table_are_equally_wide_and_keep_its_caption():
    text = tc.to_latex(tc.caption("Table 1", pd.DataFrame(np.arange(1000, 1020)[None], ["a"])))
    assert text.count("{l" + "r" * 10 + "}") == 2
    assert text.count("Table 1 (continued)") == 1


def test_captioned_effects_name_a_factor_once():
    effects = und.fit("hwy ~ drv", tc.datasets.load("mpg")).effects()
    assert tc.to_markdown(tc.caption("Table 2", effects)).count("drv") == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("compiled", ["a b.tex", "whole.tex"])
def test_the_latex_compiles_alone_and_inside_a_document(tmp_path, compiled):
    tc.write_report(awkward_results(), tmp_path / "a b.tex", methods=True)
    (tmp_path / "whole.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{a b}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", compiled]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_a_user_s_figure_goes_into_a_page_and_stays_as_it_was(tmp_path):
    figure = drawing()
    figure.axes[0].text(0, 0, "Ann", label="row 'Ann' (#3)")
    assert tc.write_report([figure, figure.axes[0]], tmp_path / "a.html").read_text().count("<img") == 2
    assert (figure.axes[0].texts[0].get_text(), figure.get_size_inches().tolist()) == ("Ann", [1.5, 1])


@pytest.mark.parametrize(("suffix", "kind"), [("md", "png"), ("tex", "pdf")])
def test_figures_beside_a_report_replace_only_its_own(tmp_path, suffix, kind):
    def write(*tops):
        text = tc.write_report([drawing(top) for top in tops], tmp_path / f"a.{suffix}").read_text()
        return re.findall(rf"a-figure-([\d-]+)\.{kind}", text)

    (mine := tmp_path / f"a-figure-2.{kind}").write_text("mine")
    assert write(1, 2, 3, 4) == ["1", "2-2", "3", "4"]
    (edited := tmp_path / f"a-figure-3.{kind}").write_text("edited")
    shutil.copy(tmp_path / f"a-figure-4.{kind}", tmp_path / f"a-figure-copy.{kind}")
    assert write(5, 6) == ["1", "2-2"]
    left = sorted(path.stem.removeprefix("a-figure-") for path in tmp_path.glob(f"*.{kind}"))
    assert left == ["1", "2", "2-2", "3", "copy"]
    assert (mine.read_text(), edited.read_text()) == ("mine", "edited")


def test_an_edited_document_or_a_stranger_s_file_is_kept(tmp_path):
    path = tc.write_report("first", tmp_path / "a.docx")
    document = docx.Document(tc.write_report("second", path))
    document.add_paragraph("My discussion")
    document.save(path)
    (tmp_path / "a.old.docx").write_text("older")
    with pytest.warns(und.TwoCulturesWarning, match=r"a\.old2\.docx"):
        tc.write_report("third", path)
    assert docx.Document(tmp_path / "a.old2.docx").paragraphs[-1].text == "My discussion"
    assert (tmp_path / "a.old.docx").read_text() == "older"
    assert len(list(tmp_path.iterdir())) == 3


def test_on_paper_a_column_has_one_number_of_decimals():
    lines = tc.to_markdown(pd.DataFrame({"x": [1234.5, 0.01234, 2.0]})).splitlines()[2:]
    assert [line.strip("| ") for line in lines] == ["1234.5000", "0.0123", "2.0000"]


@pytest.mark.parametrize("suffix", ["md", "tex"])
def test_an_edited_text_is_kept(tmp_path, suffix):
    path = tc.write_report("first", tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    edited = tc.write_report("second", path).read_text().replace("second", "second, and my discussion")
    path.write_text(edited)
    with pytest.warns(und.TwoCulturesWarning, match=r"a\.old\."):
        tc.write_report("third", path)
    assert {file.name for file in tmp_path.iterdir()} == {path.name, f"a.old.{suffix}"}
    assert (tmp_path / f"a.old.{suffix}").read_text() == edited


def test_quartiles_take_a_second_line_before_a_table_is_split(tmp_path):
    births = tc.datasets.load("birthwt")
    table = tc.table_one(births, "race", columns="bwt", statistic="median", p_values=True, smd=True)
    assert len(docx.Document(tc.write_report(table, tmp_path / "a.docx")).tables) == 1
    assert tc.to_latex(table).count("toprule") == 1
    assert "2977.0\\\\ {[}2414.0,~3487.0{]}" in tc.to_latex(table)
