import csv
import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from twocultures.tables import limits, read_table
from understanding.errors import DataError, OptionError

CLEAN = "dose,n,group\n0.5,12,None\n1.25,1300,Café\n-2.5,7,Low\n4,40,Low\n3,22,None\n"
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "dose": [0.5, 1.25, -2.5, 4, 3],
        "n": [12, 1300, 7, 40, 22],
        "group": ["None", "Café", "Low", "Low", "None"],
    }
)
GRADES = [f"{number}{letter}" for number in range(1, 6) for letter in "abc"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def column(*cells):
    return "x;id\n" + "".join(f"{cell};r{row}\n" for row, cell in enumerate(cells))


SAME = {
    "clean": (CLEAN, None),
    "tabs": (CLEAN.replace(",", "\t"), None),
    "decimal commas": (EUROPEAN, None),
    "quoted decimal commas": (EXPECTED.to_csv(index=False, sep=";", decimal=",", quoting=1), None),
    "thousands points": (EUROPEAN.replace("1300", "1.300"), "'1.300' was read as 1300"),
    "thousands commas": (CLEAN.replace("1300", '"1,300"'), "'1,300' was read as 1300"),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), None),
    "utf-16": (CLEAN.encode("utf-16"), None),
    "windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "crlf": (CLEAN.replace("\n", "\r\n"), None),
    "cr": (CLEAN.replace("\n", "\r"), None),
    "blank rows": ("\n" + CLEAN.replace("Low\n", "Low\n\n,,\n  \n"), None),
    "spaces": (CLEAN.replace(",", " , ").replace("Low", '"Low"'), None),
    "trailing separator": (CLEAN.replace("\n", ",\n"), None),
    "minus sign": (CLEAN.replace("-", "\u2212"), None),
    "padded with NUL": (CLEAN.replace("Low", '"Low\0"') + "\nA note\n", "below the table"),
    "title": ("Trial 4, final\n\n" + EUROPEAN, "above the header"),
    "group names": ("Measured,,Assigned\n" + CLEAN, "above the header"),
    "units": (f"{HEADER}\nmg,cells,\n{BODY}", "units"),
    "no units": (f"{HEADER}\n-,-,\n{BODY}", "units"),
    "footnote": (CLEAN + "\nSource: the lab\n", "below the table"),
    "header again": (CLEAN.replace("4,40", f"{HEADER}\n4,40"), "header again"),
    "total": (CLEAN + "6.25,1381,Total\n", "row 7"),
    "total in a numeric column": (CLEAN + "TOTAL,1381,\n", "row 7"),
    "total on top": (f"{HEADER}\n6.25,1381,Total\n{BODY}", "row 2"),
    "total without a label": (CLEAN + "6.25,1381,\n", "row 7"),
    "total and mean": (CLEAN + "6.25,1381,Total\n1.25,276.2,Mean\n", "rows 7 and 8"),
    "subtotals": (
        CLEAN.replace("-2.5", "1.75,1312,Subtotal\n-2.5") + "4.5,69,Subtotal\n6.25,1381,Total\n",
        "rows 4, 8 and 9",
    ),
    "settings as wide as the table": ("Study 4,Site A,Draft\n\n" + CLEAN, "above the header"),
    "comments": ("# exported\n# by hand, twice, today\n" + CLEAN, "above the header"),
    "more prose than rows": ("A line of prose\n" * 15 + CLEAN, "above the header"),
    "statistics": (CLEAN + "5,5,N\n1.25,276.2,Mean value\n1.1,256,SEM\n", "rows 7, 8 and 9"),
    "overall mean": (CLEAN + "1.25,276.2,Overall mean\n", "row 7"),
    "mean without a label": (CLEAN + "1.25,276.2,\n", "row 7"),
    "footer of two cells": (CLEAN + "Collected by the lab, in the spring\n", "below the table"),
    "footer set apart": (CLEAN + "\nPrepared,by,Ann\nDraft,copy,\n", "rows 8 and 9"),
    "footer with a year": (CLEAN + "\nFigures from the lab, 2021\n", "below the table"),
    "aligned": (EXPECTED.to_string(index=False), None),
    "aligned on the left": ("".join(f"{a:7}{b:6}{c}\n" for a, b, c in csv.reader(CLEAN.splitlines())), None),
    "letter case": (CLEAN.replace("40,Low", "40,low "), "'low' as 'Low'"),
}


@pytest.mark.parametrize(("content", "note"), SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_equals_the_clean_one(read, content, note):
    frame = read(content)
    assert_frame_equal(frame, EXPECTED)
    assert [note in sentence for sentence in frame.attrs["notes"]] == ([True] if note else [])


REFUSED = {
    "stray cell": (CLEAN.replace("1.25", "about 1"), "'dose'.*'about 1' in row 3"),
    "units in every cell": (column(*[f"{n} kg" for n in range(30)]), "'0 kg' in row 2"),
    "a footnote's mark": (CLEAN.replace("1.25", "1.25¹"), "'1.25¹' in row 3"),
    "exponents": (column(*[f"{n}²" for n in range(30)]), "'0²' in row 2"),
    "a year of three digits": (column("1 May 202", "2 May 2021", "3 May 2021"), "'1 May 202'"),
    "mostly censored": (column(*["<0.5"] * 40, *range(20)), "'<0.5' in row 2"),
    "thousands or decimals": (column("1,234", "2,500"), "decimal="),
    "both marks": (column("1,5", "2.5", "3.5"), "'1,5' in row 2"),
    "day or month": (column("01/02/2024", "03/04/2024"), "day or month"),
    "a stray cell in the last row": ("name,x\nAnn,1\nBo,2\nCy,3\nMary Jane Dyke,about 5\n", "about 5"),
    "day or year": (column("14-03-21", "15-03-21"), "day, month or year"),
    "a zone by name": (column("2021-03-14 10:00 CST", "2021-03-15 10:00 CST"), "CST"),
    "a word among durations": (column("1:00:00", "2:30:00", "long"), "holds times.*'long' in row 4"),
    "units of one letter": (column(*[f"{n}{'gm'[n % 2]}" for n in range(30)]), "'0g' in row 2"),
    "years without a header": ("Ohio,2019\nUtah,2020\nIowa,2021\n", "looks like data"),
    "impossible date": (column("2024-01-05", "2024-02-31", "2024-03-01"), "row 3"),
    "genotypes": (column("AA", "Aa", "aa"), "letter case"),
    "total that does not add up": (CLEAN + "9,2000,Total\n", "totals="),
    "long row": (CLEAN.replace("Café", "Café, Bar"), "Row 3.*4 cells"),
    "cut short": (CLEAN + "7,1", "Row 7.*2 cells"),
    "open quote": (CLEAN.replace("Café", '"Café'), "quotation mark.*row 3"),
    "ditto marks": ('g,x\na,1\n",2\n",3\nb,4\n', "quotation mark.*row 3"),
    "two open quotes": ('g,x\n"a,1\nb,2\n"c,3\nd,4\n', "quotation mark.*row 2"),
    "whole rows in quotes": ('"g,x"\n"a,1"\n"b,3"\n', "whole rows"),
    "two separators fit": ("Weight, kg;Height, cm\n70,5;180,2\n65,1;170,0\n", "sep=';'"),
    "a name lost": ("age,x,y\n31,2,5,3\n25,4,5,6\n47,8,1,9\n", "3 names"),
    "mean that is out of date": (CLEAN + "1.9,300,Average\n", "totals="),
    "few measurements among words": (column("1.2", "ND", "ND", "ND", "ND", "2.4", "3.9"), "'ND' in row 3"),
    "censored first row": ("x,y\nbdl,bdl\n1.5,2\n2,3\nbdl,5\n4,6\n", "'bdl' in row 2"),
    "no header": (BODY, "looks like data"),
    "same name twice": (CLEAN.replace("dose", "n"), "named 'n'"),
    "spaces as separator": (CLEAN.replace(",", " "), "sep=' '"),
    "one column of decimal commas": ("x\n1,5\n2,5\n", "decimal commas"),
    "only a header": (HEADER, "no rows"),
    "empty": ("", "empty"),
    "binary": (b"PK\3\4\0\0\x81\x8d" * 9, "not text"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_ambiguous_names_its_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "2,500"], {"decimal": ","}, [1.234, 2.5]),
        (["1,234", "2,500"], {"decimal": "."}, [1234, 2500]),
        (["1", "NA", "n/a", "#DIV/0!", "-", ".", "", "2"], {}, [1, *[None] * 6, 2]),
        (["1", "-999", "lost", "2"], {"missing": [-999, "lost"]}, [1, None, None, 2]),
        (["None", "NA", "Na", "-"], {}, ["None", None, "Na", "-"]),
        (["EU", "NA", "APAC"], {}, ["EU", "NA", "APAC"]),
        (["AA", "Aa", "007", "NA", ""], {"text": "X"}, ["AA", "Aa", "007", "NA", None]),
        (["1", "2", "3+", "1", "2", "3+"], {}, ["1", "2", "3+", "1", "2", "3+"]),
        (["$1,200.50", "-$3"], {}, [1200.5, -3]),
        (["TRUE", "false", ""], {}, [True, False, None]),
        (["9007199254740992", "9007199254740993"], {}, ["9007199254740992", "9007199254740993"]),
        (["-9007199254740992", "-9007199254740993"], {}, ["-9007199254740992", "-9007199254740993"]),
        (["31/01/2024", "01/02/2024"], {}, [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 1)]),
        (["13/01/2024", "2024-03-02"], {}, [pd.Timestamp(2024, 1, 13), pd.Timestamp(2024, 3, 2)]),
        (["01/13/45", "02/15/29"], {}, [pd.Timestamp(1945, 1, 13), pd.Timestamp(2029, 2, 15)]),
        ([f"{day:02}.03.2024" for day in range(1, 20)], {}, list(pd.date_range("2024-03-01", periods=19))),
        (["Y", "y", "N", "Y", "n.a."], {}, ["Y", "Y", "N", "Y", None]),
        (["1", "NaN", "2"], {}, [1, None, 2]),
        (["1.5", "-999.0", "-999"], {"missing": [-999]}, [1.5, None, None]),
        (["1,5", "-9,99", "2"], {"missing": [-9.99]}, [1.5, None, 2]),
        (["12%", "0", "4.5%"], {}, [12, 0, 4.5]),
        (["14MAR2021", "01apr21"], {}, [pd.Timestamp(2021, 3, 14), pd.Timestamp(2021, 4, 1)]),
        (["14MAR2021:10:30:00", ""], {}, [pd.Timestamp(2021, 3, 14, 10, 30), None]),
        (["14-03-98", "01-04-21"], {}, [pd.Timestamp(1998, 3, 14), pd.Timestamp(2021, 4, 1)]),
        (["98-03-14", "21-04-01"], {}, [pd.Timestamp(1998, 3, 14), pd.Timestamp(2021, 4, 1)]),
        (["20-45-77", "40-51-62"], {}, ["20-45-77", "40-51-62"]),
        (
            ["2021-03-14 10:00 GMT+2", "2021-03-14 10:00 UTC-05:30", "2021-03-14 10:00 PM"],
            {},
            [pd.Timestamp(f"2021-03-14 {clock}") for clock in ("08:00", "15:30", "22:00")],
        ),
        (["27:46:40", "0:00:01.5", "12:30 AM", "NA"], {}, [*pd.to_timedelta([1e5, 1.5, 1800], "s"), None]),
        (["2021-03-14", "1900-01-01"], {"missing": "1900-01-01"}, [pd.Timestamp(2021, 3, 14), None]),
        (GRADES, {}, GRADES),
        (["a" * 200_000, "b"], {}, ["a" * 200_000, "b"]),
    ],
)
def test_cells(read, cells, options, expected):
    values = read(column(*cells), **options)["x"]
    assert [None if pd.isna(value) else value for value in values] == expected


def test_levels_called_total_and_average_are_observations(read):
    frame = read("surgery,rating,days\nPartial,Good,3\nTotal,Good,9\nPartial,Poor,4\nTotal,Average,8\n")
    assert frame["days"].tolist() == [3, 9, 4, 8]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("g,x\na,1\nb,2\na,3\nb,\na,\n", 5),
        ("id,x\ns1,1\ns2,5\ns3,3\ns4,\n", 4),
        ("g,x\na,1\nb,2\n\nc,NA\n", 3),
        ("name,x\nAnn,1\nBo,2\nMary Jane van Dyke,\nAnn,4\n", 4),
        ("state,2021\nOhio,11.8\nUtah,3.3\n", 2),
        ("x,y\n?,\n1,2\n2,3\n4,5\n", 4),
        ("region,x\nNW,3\nSW,8\nSE,9\nTotal,20\n", 3),
        ("element,x\nP,3\nK,8\nN,2\n", 3),
        ('address,x\n"1 High St,\nLondon",3\nLeeds,8\n', 2),
    ],
)
def test_observations_are_not_taken_for_notes_units_or_statistics(read, content, rows):
    assert len(read(content)) == rows


@pytest.mark.parametrize("content", ["x,,y\n1,5,3\n4,5,6\n7,8,1\n", "x,,y\na,b,c\nd,b,f\na,e,c\n"])
def test_a_column_without_a_name_does_not_move_the_header(read, content):
    frame = read(content)
    assert (list(frame), len(frame)) == (["x", "column_2", "y"], 3)


@pytest.mark.parametrize(("cells", "note"), [(["DE", "NA", "FR"], "Namibia"), (["1:10", "1:20"], "h:mm:ss")])
def test_cells_with_a_second_meaning_are_pointed_out(read, cells, note):
    assert note in read(column(*cells)).attrs["notes"][0]


def test_spaces_within_and_between_cells(read):
    assert read("city       n\nNew York   1\nRio        2\nLos Lagos  3\n")["city"][0] == "New York"
    assert read("a b c\n1  3\n4 5 6\n7 8 9\n", sep=" ")["b"].isna().tolist() == [True, False, False]


def test_a_long_file_is_read_as_its_pieces_are(read):
    frame = read(HEADER + "\n" + BODY * 5000 + "31250,6905000,Total\n")
    assert_frame_equal(frame, pd.concat([EXPECTED] * 5000, ignore_index=True))


def test_a_wide_file_keeps_its_order_and_types(read):
    frame = pd.concat([EXPECTED.add_suffix(f"_{copy}") for copy in range(120)], axis=1)
    assert_frame_equal(read(frame.to_csv(index=False)), frame)


def test_options_settle_the_layout(read):
    assert len(read(CLEAN + "9,2000,Total\n", totals="drop")) == 5
    assert len(read(CLEAN + "6.25,1381,Total\n", totals="keep")) == 6
    assert_frame_equal(read("a,b,c\n" + CLEAN, header=2), EXPECTED)
    assert_frame_equal(read(CLEAN.replace(",", " ").encode("cp850"), sep=" ", encoding="cp850"), EXPECTED)


@pytest.mark.parametrize("header", [",x,y", "x,y"])
def test_unnamed_row_labels_are_not_a_predictor(read, header):
    frame = read(f"{header}\n1,5,6\n2,7,8\n3,9,1\n")
    assert frame.to_dict("list") == {"x": [5, 7, 9], "y": [6, 8, 1]}


def test_a_fault_matters_only_in_a_column_that_is_used(read):
    faulty = CLEAN.replace("1.25", "about 1")
    frame = read(faulty, used=["n ~ I(0.5 * n) + group"])
    assert list(frame) == ["n", "group"]
    assert "'about 1'" in frame.attrs["notes"][0]
    for formula in ["n ~ log(Dose)", "n ~ ."]:
        with pytest.raises(DataError, match="about 1"):
            read(faulty, used=[formula])


@pytest.mark.parametrize("seed", range(6))
def test_random_numbers_come_back_exactly(read, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-9, 9, 3), columns=list("abc"))
    frame = frame.mask(rng.random(frame.shape) < [0, 0.1, 0.9])
    sep, decimal = [",.", ";,", "\t,"][seed % 3]
    assert_frame_equal(read(frame.to_csv(index=False, sep=sep, decimal=decimal)), frame, check_exact=True)


def test_standard_input_and_gzip(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode())))
    assert_frame_equal(read_table("-"), EXPECTED)
    assert_frame_equal(read(gzip.compress(CLEAN.encode()), "data.csv.gz"), EXPECTED)


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    large = (CLEAN + BODY * 100).encode()
    for content, name in [(large, "data.csv"), (gzip.compress(large), "data.csv.gz")]:
        with pytest.raises(DataError, match="limit"):
            read(content, name)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sav", "rds"])
def test_a_damaged_or_absent_file_is_named(read, tmp_path, suffix):
    with pytest.raises(DataError, match=f"data.{suffix}"):
        read(CLEAN, f"data.{suffix}")
    with pytest.raises(DataError, match="no file"):
        read_table(tmp_path / f"absent.{suffix}")


def test_a_workbook_with_notes_a_title_merged_labels_and_a_total(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Trial"], [], list(EXPECTED), *EXPECTED.to_numpy().tolist(), [6.25, 1381, "Total"]]:
        sheet.append([None, *row])
    sheet.merge_cells("D6:D7")
    book.save(path := tmp_path / "book.XLSX")
    for choice in [None, "data", 2]:
        assert_frame_equal(read_table(path, sheet=choice), EXPECTED)
    with pytest.raises(OptionError, match="Did you mean 'Data'"):
        read_table(path, sheet="Dta")


def test_stored_numbers_ignore_the_decimal_option(tmp_path):
    frame = pd.DataFrame({"x": [1.234, 2.125], "y": ["1,5", "2,5"]})
    frame.to_excel(tmp_path / "book.xlsx", index=False)
    assert read_table(tmp_path / "book.xlsx", decimal=",").to_numpy().tolist() == [[1.234, 1.5], [2.125, 2.5]]


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "rds": lambda frame, path: pytest.importorskip("rdata").write_rds(path, frame),
    "RData": lambda frame, path: pytest.importorskip("rdata").write_rda(path, {"trial": frame}),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_typed_formats_have_their_levels_merged_too(tmp_path, suffix):
    untidy = EXPECTED.assign(group=pd.Series(["None", "Café", "Low", "low ", "None"], dtype=object))
    WRITERS[suffix](untidy, path := tmp_path / f"data.{suffix}")
    assert_frame_equal(read_table(path), EXPECTED, check_dtype=False)


def test_a_factor_keeps_its_levels_and_their_order(tmp_path):
    grade = pd.Categorical(
        ["high", "low", None, "?", "", "lost"], ["low", "lost", "high", "", "?"], ordered=True
    )
    pd.DataFrame({"grade": grade}).to_parquet(tmp_path / "data.parquet")
    grade = read_table(tmp_path / "data.parquet", missing="lost")["grade"]
    assert grade.dtype == pd.CategoricalDtype(["low", "high", "?"], ordered=True)
    assert grade.cat.codes.tolist() == [1, 0, -1, 2, -1, -1]


def test_value_labels_are_levels_however_they_are_spelt(tmp_path):
    labels = {1: "aa", 2: "Aa", 3: "AA", 4: "NA"}
    frame, path = pd.DataFrame({"type": [4, 3, 2, 1]}), tmp_path / "data.sav"
    pyreadstat.write_sav(frame, str(path), variable_value_labels={"type": labels})
    assert read_table(path)["type"].tolist() == ["NA", "AA", "Aa", "aa"]


@pytest.mark.parametrize("sign", "$£¥")
def test_money_with_three_digits_after_a_comma_is_in_thousands(read, sign):
    assert read(f'price,n\n"{sign}42,000",1\n"{sign}138,500",2\n')["price"].tolist() == [42_000, 138_500]


@pytest.mark.parametrize("content", ['price,n\n"€1,459",1\n"€1,529",2\n', "price;n\n$1,459;1\n$1,529;2\n"])
def test_money_where_decimal_commas_are_used_stays_ambiguous(read, content):
    with pytest.raises(DataError, match="thousands or decimals"):
        read(content)
