"""Real pickles of release 0.1.0, with what that release predicted and printed. make_pickles.py makes them."""

import io
import json
import os
import pickle
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import twocultures as tc
import understanding as und
from twocultures.migration import pickles

with tarfile.open(Path(__file__).with_name("pickles_0_1_0.tar.xz")) as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
EXPECTED = json.loads(FILES["expected.json"])
NEW = pd.read_csv(io.BytesIO(FILES["new.csv"]), parse_dates=["day"])
FUNCTIONS = {"half": np.tanh}


def migrated(content, folder, **options):
    (folder / "old.pkl").write_bytes(content)
    return tc.migrate(folder / "old.pkl", folder / "new.tcmodel", **options)


def numbers_in(printed):
    """Outside the notes, whose wording is today's."""
    return set(re.findall(r"-?\d[\d,]*\.?\d*", re.sub(r"(?m)^\* .*(\n  .*)*", "", printed)))


@pytest.mark.filterwarnings(
    "ignore:Code is not saved", "ignore:The fit had no rows", "ignore:The training data do"
)
@pytest.mark.parametrize("name", EXPECTED)
def test_a_migrated_fit_predicts_and_prints_what_it_did(name, tmp_path):
    if b"sklearn" in FILES[f"{name}.pkl"]:
        pytest.importorskip("sklearn", minversion="1.10")  # as release 0.1.0 required
    path = migrated(FILES[f"{name}.pkl"], tmp_path, functions=FUNCTIONS, allow_private=True)
    fit, old = tc.load(path, functions=FUNCTIONS), EXPECTED[name]
    predicted = fit.predict(NEW)
    if name == "svm":
        # Its pickle lacks the smearing factor, and libsvm's refits for that stop where the processor's rounding says.
        factor = np.mean(predicted / old["predicted"])
        assert factor == pytest.approx(1, abs=1e-3)
        predicted = predicted / factor
    assert_allclose(predicted, old["predicted"], rtol=1e-11, atol=1e-13)
    if "coefficients" in old:
        assert_allclose(fit.coefficients.filter(["estimate", "std_error"]), old["coefficients"], rtol=1e-9)
    if "intervals" in old:
        assert_allclose(fit.intervals(NEW), old["intervals"], rtol=1e-9)
    if not name.startswith("dask"):  # such a pickle has no rows, from which to compute the rest
        assert_allclose(fit.aic, old["aic"], rtol=1e-10)
        assert numbers_in(old["printed"]) <= numbers_in(str(fit))
    assert "person" not in str(fit)


def test_plain_unpickling_names_the_command():
    for name in EXPECTED:
        with pytest.raises(ImportError, match="twocultures migrate"):
            pickle.loads(FILES[f"{name}.pkl"])


def test_what_needs_the_user_is_asked_for(tmp_path):
    with pytest.raises(und.OptionError, match=r"support vectors.*allow_private"):
        migrated(FILES["svm.pkl"], tmp_path)
    with pytest.raises(und.DataError, match=r"half\(\), which is your own code"):
        migrated(FILES["own_function.pkl"], tmp_path)
    with pytest.raises(und.OptionError, match="is an input"):
        tc.migrate(tmp_path / "old.pkl", tmp_path / "old.pkl")
    with pytest.raises(und.DataError, match=r"is a pickle.*twocultures migrate"):
        tc.load(tmp_path / "old.pkl")


def test_a_pickle_that_would_run_something_runs_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(und.DataError, match=r"would run \w+\.mkdir"):
        migrated(pickle.dumps({"design": MakesFolder()}), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["old.pkl"]


def test_damage_that_shows_only_in_saving_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(pickles, "save", lambda *_, **__: ()[0])
    with pytest.raises(und.DataError, match=r"not a whole fit.*IndexError"):
        migrated(FILES["linear.pkl"], tmp_path)


def test_any_other_file_is_refused_by_what_it_is(tmp_path):
    whole = FILES["linear.pkl"]
    today = pickle.dumps(und.fit("hwy ~ displ", tc.datasets.load("mpg")))
    for content, words in [
        (whole[: len(whole) // 2], "truncated"),
        (b"y,x\n1,2\n", "not a pickle"),
        (pickle.dumps([1, 2]), "holds a list, not a fit"),
        (pickle.dumps(pd.DataFrame({"x": [1]})), "holds a DataFrame, not a fit"),
        (today, "a later release"),
        (whole.replace(b"estimates", b"estimated"), "not a whole fit"),
    ]:
        with pytest.raises(und.DataError, match=words):
            migrated(content, tmp_path)
