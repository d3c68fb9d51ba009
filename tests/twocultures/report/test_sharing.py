"""Nothing leaves, and nothing is replaced, that the user did not mean."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from support import eight_rows

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.studies import read_study
from understanding.display import Detail
from understanding.display.row_names import by_position, name_rows

STUDY = 'format_version = 1\ndata.file = "rows.csv"\nmodels.line = "y ~ x"\nplan.folds = 4\n'


@pytest.fixture
def patients():
    """The last of 30 is far off the line, and the first is incomplete."""
    x = np.r_[np.nan, np.arange(28.0), 60]
    y = np.r_[0, np.arange(28.0) + np.resize([0.5, -0.5, 0.2], 28), 0]
    return pd.DataFrame({"x": x, "y": y}, [f"O'Patient{k}" for k in range(30)])


def test_an_unpickled_fit_counts_rows_in_the_table_as_given(patients):
    fit = pickle.loads(pickle.dumps(und.fit("y ~ x", patients)))
    assert "(#30)" in str(fit.checks())
    again = pickle.loads(pickle.dumps(fit.design.data.take(np.array([0, 28]))))
    assert again.positions.tolist() == [1, 29]


@pytest.mark.parametrize("suffix", ["html", "md", "tex", "json"])
def test_a_report_gives_positions_unless_asked_for_labels(patients, tmp_path, suffix):
    fit = und.fit("y ~ x", patients)
    results = [fit, fit.checks()]
    assert "O'Patient29" in str(fit)
    text = tc.write_report(results, tmp_path / f"a.{suffix}").read_text()
    assert "Patient" not in unquote(text)
    assert "row #30" in text.replace("\\", "")
    assert "Patient29" in tc.write_report(fit.checks(), tmp_path / f"a.{suffix}", row_labels=True).read_text()


def test_exports_and_the_command_give_positions(patients, command):
    patients.index = range(770_001, 770_031)
    results = [und.fit("y ~ x", patients), tc.compare(["y ~ x", "y ~ poly(x, 2)", "y ~ 1"], patients)]
    assert "770030" in str(results[0])
    assert not any("770030" in export(results) for export in (tc.to_json, tc.to_markdown, tc.to_latex))
    patients.to_csv("rows.csv")
    assert "770030" not in command("fit", "rows.csv", "y ~ x", "--json").out
    assert "770030" in command("fit", "rows.csv", "y ~ x", "--json", "--row-labels").out


@pytest.mark.parametrize(
    "labels", [["a', b", 'c" (#1)\\'], [("Ann", 1), ("Bo", 2)], [-70, 80], pd.to_datetime(["2021", "2022"])]
)
def test_any_label_gives_way_to_its_position(labels):
    sentence = f"AIC's choice: without {name_rows(pd.Index(labels), [2, 7])}, it's 'x'."
    assert by_position(sentence) == "AIC's choice: without rows #3 and #8, it's 'x'."


def test_a_part_that_is_left_out_does_not_name_its_row(patients, tmp_path):
    detail = Detail(lambda: [und.fit("y ~ log(x)", patients).summary()])
    assert "log(x) is infinite at one row, where" in tc.write_report(detail, tmp_path / "a.md").read_text()


def test_a_map_keeps_its_labels(tmp_path):
    assert "Alaska" in unquote(
        tc.write_report(
            und.pca(tc.datasets.load("us_arrests")[:8], replicates=0), tmp_path / "a.html"
        ).read_text()
    )


@pytest.mark.parametrize(
    ("key", "name"),
    [("report", "README.md"), ("report", "a.tex"), ("report", "a.html"), ("results", "a.json")],
)
def test_a_study_replaces_only_what_the_product_wrote(command, key, name):
    eight_rows().to_csv("rows.csv", index=False)
    Path("study.toml").write_text(f'{STUDY}outputs.{key} = "{name}"')
    Path(name).write_text(mine := '{"format_version": 1, "note": "Made with twocultures"}')
    ran = command("run", "study.toml")
    assert (ran.status, ran.out) == (2, "")
    assert "--force" in ran.err
    study = read_study("study.toml")
    with pytest.raises(und.OptionError, match="did not write"):
        study.run().write(name)
    assert Path(name).read_text() == mine
    assert command("run", "study.toml", "--force").status == 0
    assert Path(name).read_text() != mine
    study.require_replaceable(name)


def test_results_under_a_name_of_the_user_s_keep_the_file_that_had_it(command):
    eight_rows().to_csv("rows.csv", index=False)
    Path("study.toml").write_text(STUDY)
    Path("a.json").write_text("mine")
    with pytest.warns(und.TwoCulturesWarning, match="kept as"):
        read_study("study.toml").run().write("a.json")
    assert Path("a.old.json").read_text() == "mine"


def test_a_closed_pipe_costs_neither_the_report_nor_the_status(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["fit", "example:cement", "y ~ x1", "--report", tmp_path / "a.md"]
    ran = subprocess.run([sys.executable, "-m", "twocultures", *arguments], stdout=writer, stderr=writer)
    os.close(writer)
    assert ran.returncode == 0
    assert "x1" in (tmp_path / "a.md").read_text()


def test_names_stay_text_in_every_format():
    frame = pd.DataFrame([[1, 2]], ["a:b:c:x_y:d"], ["ξ Ωέ", "ξ Ωέ"])
    assert r"a:b\:c\:x_y\:d" in tc.to_markdown(frame)
    assert r"$\xi$ $\Omega$$\acute{\varepsilon}$" in tc.to_latex(frame)
    assert tc.to_latex("".join(map(chr, [*range(0x391, 0x3A2), *range(0x3A3, 0x3CF)]))).isascii()
    assert list(json.loads(tc.to_json(frame))["table"][0].values()) == ["a:b:c:x_y:d", 1, 2]


def test_a_pickled_comparison_keeps_no_unused_column_and_still_reports(tmp_path):
    cars = tc.datasets.load("mpg").assign(secret="do not share").iloc[:200]
    cars.loc[:5, "displ"] = np.nan
    study = tc.compare(
        ["hwy ~ displ", pred.Imputed("hwy ~ displ")], cars, pred.KFold(3, 1), test=cars[150:].assign(hwy=30)
    )
    printed, stored = str(study), pickle.dumps(study)
    assert b"do not share" not in stored and b"chevrolet" not in stored
    assert b"chevrolet" not in pickle.dumps(study.fits["hwy ~ displ"])
    again = pickle.loads(stored)
    assert (
        str(again) == printed and "200 rows, 12 columns" in again.report(tmp_path / "again.html").read_text()
    )
