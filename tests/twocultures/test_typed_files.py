"""Files that record types: workbooks, Parquet, Stata, SPSS and R."""

import datetime
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from pandas.testing import assert_frame_equal

import understanding as und
from twocultures.tables import limits, read_table
from understanding.errors import DataError

FILES = Path(__file__).parent / "files"
MANUAL = (Path(__file__).parents[2] / "docs" / "files.md").read_text()
SUFFIXES = " ".join(re.findall(r"(?m)^\| `(\.[^`]+)` \|", MANUAL)).split()
TRIAL = pd.DataFrame(
    {
        "dose": [0.5, 1.25, -2.5, 4, 3],
        "n": [12, 1300, 7, 40, 22],
        "group": ["None", "Café", "Low", "Low", "None"],
    }
)
SURVEYS = ["survey.sav", "survey.dta", "survey.rds"]


def listed(values):
    return [None if pd.isna(value) else value for value in values]


@pytest.fixture
def workbook(tmp_path):
    def save(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.fixture
def parquet(tmp_path):
    def save(**columns):
        pyarrow.parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
        return tmp_path / "data.parquet"

    return save


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_in_the_manual(tmp_path, suffix):
    path = FILES / f"trial{suffix}"
    if suffix in (".parquet", ".pq"):
        TRIAL.to_parquet(path := tmp_path / path.name)
    assert_frame_equal(read_table(path), TRIAL, check_dtype=False)


@pytest.mark.parametrize("name", SURVEYS)
def test_levels_follow_their_codes(name):
    survey = read_table(FILES / name)
    assert list(survey["ill"].cat.categories) == ["healthy", "diseased"]
    # R: glm(ill ~ y, binomial)
    assert und.fit("ill ~ y", survey).coefficients["estimate"]["y"] == pytest.approx(0.368848, abs=1e-6)
    assert survey["vote"].tolist() == ["yes", "other", "other"] * 4
    assert survey.attrs["labels"] == {"y": "Score", "ill": "Diagnosis"}


@pytest.mark.parametrize("name", SURVEYS)
def test_a_partly_labelled_number_is_a_number(name):
    survey = read_table(FILES / name)
    assert survey["age"].tolist() == [*range(30, 41), 99]
    assert "99 = 'refused'" in survey.attrs["notes"][0]
    for code in (99, "99", "refused"):
        assert listed(read_table(FILES / name, missing=[code])["age"]) == [*range(30, 41), None]


@pytest.mark.parametrize("name", SURVEYS)
def test_declared_missing_codes_dates_and_durations(name):
    survey = read_table(FILES / name)
    assert listed(survey["income"]) == [*range(1, 11), None, None]
    assert survey["day"].tolist() == list(pd.date_range("2021-03-14", periods=12))
    if name != "survey.dta":  # Stata has no type for them
        assert survey["waited"].dt.total_seconds().tolist() == [100_000, *range(1, 12)]


def test_the_classes_of_r():
    frame = read_table(FILES / "classes.rds")
    assert {name: listed(values) for name, values in frame.items()} == {
        "id": [1, 9007199254740993, None],
        "scaled": [-1, 0, 1],
        "day": [pd.Timestamp("2021-03-14"), None, pd.Timestamp("2021-03-15")],
        "moment": [pd.Timestamp("2021-03-14 10:00"), None, pd.Timestamp("2021-03-15")],
        "answer": ["yes", "(NA)", "no"],
        "grade": ["high", "low", None],
        "stay": [pd.Timedelta(hours=1), pd.Timedelta(hours=2.5), None],
        "flag": [True, None, False],
        "count": [1, 2, 3],
        "word": ["u", None, "v"],
    }
    assert frame["grade"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert frame.index.tolist() == ["a", "b", "c"]
    assert [note.split(",")[0] for note in frame.attrs["notes"]] == ["Left out 'visits'", "Left out 'pair'"]
    with pytest.raises(DataError, match="'pair' cannot be read: it holds a matrix"):
        read_table(FILES / "classes.rds", used=["scaled ~ pair"])


def test_the_types_of_parquet(parquet):
    path = parquet(
        at=[datetime.time(10, 30), None],
        flag=[True, None],
        x=pa.array([-9.999, 1.5], pa.float32()),
        visits=[[1], [2, 3]],
    )
    frame = read_table(path, missing=[-9.999], used=["x ~ at"])
    assert {name: listed(values) for name, values in frame.items()} == {
        "at": [pd.Timedelta(hours=10.5), None],
        "flag": [True, None],
        "x": [None, 1.5],
    }
    assert "'visits' cannot be read" in frame.attrs["notes"][0]


def test_parquet_keeps_what_pandas_stored(tmp_path):
    frame = pd.DataFrame(
        {"x": [1.5, 2.5], "month": pd.period_range("2021-01", periods=2, freq="M")}, ["a", "b"]
    )
    frame.attrs["labels"] = {"x": "Dose"}
    frame.to_parquet(path := tmp_path / "data.parquet")
    assert_frame_equal(read_table(path), frame)
    assert read_table(path).attrs["labels"] == {"x": "Dose"}
    for name in ("__null_dask_index__", "x"):
        frame.rename_axis(name).to_parquet(path)
        assert list(read_table(path)) == ["x", "month"]
    for index in (pd.RangeIndex(1, 3, name="year"), pd.Index([1, 5], name="year")):
        frame.set_axis(index).to_parquet(path)
        assert read_table(path)["year"].tolist() == list(index)


def test_a_missing_code_matches_in_a_workbook_and_in_single_precision(workbook, tmp_path):
    path = workbook(["x", "g"], [-9.999, "a"], [1.5, -9.999], [2.0, "b"])
    frame = read_table(path, missing=[-9.999])
    assert (listed(frame["x"]), listed(frame["g"])) == ([None, 1.5, 2], ["a", None, "b"])
    pd.DataFrame({"x": np.float32([-9.999, 1.5])}).to_stata(path := tmp_path / "data.dta", write_index=False)
    assert listed(read_table(path, missing=[-9.999])["x"]) == [None, 1.5]


def test_durations_and_times_in_a_workbook(workbook):
    long, short = datetime.timedelta(seconds=100_000), datetime.timedelta(seconds=1.5)
    frame = read_table(workbook(["took", "at"], [long, datetime.time(9, 30)], [short, datetime.time(23)]))
    assert frame["took"].tolist() == [long, short]
    assert frame["at"].dt.total_seconds().tolist() == [9.5 * 3600, 23 * 3600]


def test_long_durations_and_merged_cells_in_an_ods_file():
    frame = read_table(FILES / "shifts.ods")
    assert frame["took"].tolist() == list(pd.to_timedelta([20, 26.5, 100, -1.5], "h"))
    assert listed(frame["site"]) == ["A", None, "B", "C"]
    assert "merged down" in frame.attrs["notes"][0]


def test_errors_and_uncalculated_formulas_are_pointed_out(workbook):
    frame = read_table(workbook(["x", "y"], [1, 2], ["#DIV/0!", 3], [4, "=A4*2"], [5, 6]))
    assert (listed(frame["x"]), listed(frame["y"])) == ([1, None, 4, 5], [2, 3, None, 6])
    formula, error = frame.attrs["notes"]
    assert "without a value, in B4" in formula
    assert "'#DIV/0!' was read as missing" in error


def test_a_stray_cell_in_the_far_corner_is_refused_before_loading(workbook):
    book = openpyxl.load_workbook(path := workbook(["x", "y"], [1, 2]))
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(DataError, match="limit exceeded"):
        read_table(path)


def test_the_limit_counts_what_a_small_file_unpacks_to(parquet, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    for cells in (np.zeros(20_000, np.int8), ["word" * 250] * 200):
        path = parquet(x=cells)
        assert path.stat().st_size < 10_000
        with pytest.raises(DataError, match="limit"):
            read_table(path)
    monkeypatch.setattr(limits, "MAX_BYTES", (FILES / "survey.rds").stat().st_size)
    with pytest.raises(DataError, match="limit"):
        read_table(FILES / "survey.rds")
