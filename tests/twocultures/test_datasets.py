import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pooch
import pytest
from support import outside_file, r_data

from twocultures import datasets
from twocultures.datasets import fuel_economy
from understanding.errors import DataError, OptionError

BUNDLED = [name for name in datasets.names() if not name.startswith("fuel_economy")]


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_set_equals_its_source(name):
    frame = datasets.load(name)
    source = r_data(*frame.attrs["source"].split("::"))
    pd.testing.assert_frame_equal(
        frame.reset_index(drop=True).astype(source.dtypes), source, check_column_type=False
    )


def test_the_manual_credits_every_set():
    page = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text(encoding="utf-8")
    for entry in datasets.CATALOGUE.values():
        assert f"`{entry['source']}` | {entry['credit']} | {entry['licence']}" in page


@pytest.mark.parametrize("name", BUNDLED)
def test_the_text_of_each_licence_comes_with_the_data(name):
    titles = {
        "GPL-2 or GPL-3": {"GPL-2": "Version 2, June 1991", "GPL-3": "Version 3, 29 June 2007"},
        "LGPL-2 or later": {"LGPL-2.1": "Version 2.1, February 1999"},
        "GPL-2": {"GPL-2": "Version 2, June 1991"},
        "CC BY 4.0": {"CC-BY-4.0": "Attribution 4.0 International"},
        "CC0": {"CC0-1.0": "CC0 1.0 Universal"},
        "MIT": {"MIT": f'the data set "{name}"'},
        "Public domain, with the permission note": {},
    }
    for file, title in titles[datasets.CATALOGUE[name]["licence"]].items():
        assert title in (datasets.FOLDER / "licences" / f"{file}.txt").read_text(encoding="utf-8")


def test_labels_order_and_permission_travel_with_the_data():
    assert datasets.load("us_arrests").loc["Alaska", "Assault"] == 263
    assert datasets.load("housing")["Sat"].max() == "High"
    assert "Tecator" in datasets.load("meats").attrs["permission"]


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(OptionError, match="Did you mean 'penguins'"):
        datasets.load("pinguins")


@pytest.mark.parametrize(("year", "rows"), [(2010, 1107), (2011, 245), (2012, 95)])
def test_fuel_economy_from_a_local_folder(year, rows):
    outside_file("data/FuelEconomy.RData")
    assert datasets.load(f"fuel_economy_{year}")[["FE", "EngDispl"]].shape == (rows, 2)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Where to put the file that the download will find on a loopback server."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(fuel_economy, "URL", f"http://127.0.0.1:{server.server_port}/served")
        monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "served"
        server.shutdown()


def test_the_download_happens_once(served, monkeypatch):
    served.write_bytes(outside_file("data/FuelEconomy.RData").read_bytes())
    monkeypatch.delenv("TWOCULTURES_DATA")
    assert len(datasets.load("fuel_economy_2010")) == 1107
    served.unlink()
    assert len(datasets.load("fuel_economy_2011")) == 245


def test_a_failed_or_altered_download_is_a_clear_error(served, monkeypatch):
    monkeypatch.delenv("TWOCULTURES_DATA", raising=False)
    with pytest.raises(DataError, match=r"could not be downloaded.*TWOCULTURES_DATA"):
        datasets.load("fuel_economy_2010")
    served.write_bytes(b"something else")
    with pytest.raises(DataError, match="wrong SHA-256"):
        datasets.load("fuel_economy_2010")
