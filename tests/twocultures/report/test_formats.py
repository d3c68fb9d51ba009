import json
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from twocultures.report import to_json, to_latex, to_markdown, write_report
from understanding.display import Detail, Facts, Interval, Plot, Summary, Table, Text
from understanding.display.theme import new_figure, scatter
from understanding.errors import FitError, OptionError

TABLE = Table(
    pd.DataFrame(
        {"estimate": [-4.521, 0.935], "lower": [-4.73, 0.8], "upper": [-4.31, 1.07], "p_value": [0, 0.25]},
        index=["[x]_1", "I(x**2) & 5%"],
    ),
    intervals={"estimate": ("lower", "upper")},
)


def test_a_markdown_table():
    assert to_markdown(TABLE).split("\n") == [
        r"|                 |             estimate | p-value |",
        r"| :-------------- | -------------------: | ------: |",
        r"| \[x]\_1         | -4.52 [-4.73, -4.31] | <0.0001 |",
        r"| I(x\*\*2) \& 5% |    0.94 [0.80, 1.07] |  0.2500 |",
        "",
    ]


def test_markdown_shows_any_text_as_typed():
    rng = np.random.default_rng(0)
    pieces = [
        *"\\`*_[]()<>|&#~!-+=:.1a",
        "<script>",
        "&amp;",
        "](x)",
        "http://a.b",
        "[1, 2]",
        "1. ",
        "<1@a.b>",
        " a",
    ]
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for _ in range(300):
        text = "".join(rng.choice(pieces, size=rng.integers(1, 6))).strip()
        page = parser.render(to_markdown(Summary(text, [Text(text), Table(pd.DataFrame({text: [text]}))])))
        assert page.count(f">{escape(text)}</") == 4, text


def test_a_latex_table():
    assert to_latex(TABLE).split("\n") == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r" & estimate & p-value \\",
        r"\midrule",
        r"{[}x{]}\_1 & $-$4.52 {[}$-$4.73, $-$4.31{]} & \textless{}0.0001 \\",
        r"I(x{*}{*}2) \& 5\% & 0.94 {[}0.80, 1.07{]} & 0.2500 \\",
        r"\bottomrule",
        r"\end{tabular}",
        "",
    ]


def test_latex_runs_no_command_from_the_data():
    assert to_latex(r"\input{a} $x_{ a--b") == r"\textbackslash{}input\{a\} \$x\_\{ a-{}-b" + "\n"


def test_json_is_strict_and_unrounded():
    frame = pd.DataFrame({"name": [1 / 3, np.nan, -np.inf], "n": pd.array([1, None, 3])}, index=list("abc"))
    text = to_json(Summary("T", [Table(frame), Facts({"risk": Interval(np.float32(2), 1.0, 3.0)})]))
    content = json.loads(text, parse_constant=pytest.fail)
    assert content["table"] == [
        {"name_": "a", "name": 1 / 3, "n": 1},
        {"name_": "b", "name": None, "n": None},
        {"name_": "c", "name": "-inf", "n": 3},
    ]
    assert content["summary"]["blocks"][1]["values"] == {"risk": {"estimate": 2, "lower": 1, "upper": 3}}


def test_a_million_points_make_a_small_page_and_the_same_one_each_time(tmp_path):
    def draw():
        figure, ax = new_figure()
        scatter(ax, *np.random.default_rng(0).normal(size=(2, 1_000_000)))
        return figure

    first, second = (write_report(Plot(draw, "Cloud"), tmp_path / name) for name in ("a.html", "b.html"))
    assert first.stat().st_size < 200_000
    assert first.read_bytes() == second.read_bytes()


def test_a_part_that_refuses_says_why_and_the_rest_is_written(tmp_path):
    def refuse():
        raise FitError("No effects here.")

    page = write_report(
        [Detail(refuse), Plot(refuse, ""), "The rest"], tmp_path / "new" / "a.html"
    ).read_text()
    assert page.count("No effects here.") == 2
    assert "The rest" in page


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    (path := tmp_path / "a.md").write_text("old\n")

    def fill_disk(self, text, **options):
        self.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_disk)
    with pytest.raises(OptionError, match="No space left"):
        write_report("new", path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.md", "old\n")]


@pytest.mark.parametrize(
    ("result", "name", "message"),
    [("a", "data.csv", "must end in .html"), ("a", ".", "is not a file"), (3.5, "a.html", "float cannot be")],
)
def test_refusals(tmp_path, result, name, message):
    with pytest.raises(OptionError, match=message):
        write_report(result, tmp_path / name)
