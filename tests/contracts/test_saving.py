"""Every model of the catalogue can be saved. For a new one, add its lines to twocultures/saving/kinds.toml."""

import json
import pickle
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import twocultures as tc
import understanding as und
from tests.contracts.test_every_model import DATA, ENTRIES, MODELS, every_model, fitted
from understanding.design.design import NeedsRows

# Beyond the training range, with a gap and a new level.
NEW = DATA.head(8).assign(x=[-4, 4, np.nan, 0.1, 0.2, 0.3, 0.4, 0.5], g=[*"abcabca", "new"])

_ELSEWHERE = """
import pickle, sys, twocultures as tc
new, paths = pickle.load(sys.stdin.buffer)
pickle.dump([tc.load(path).predict(new, unseen="average") for path in paths], sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return cache(lambda k: tc.save(fitted(k), folder / f"{k}.tcmodel", risk=False, allow_private=True))


def test_another_process_predicts_the_same(saved):
    new, every = pd.concat([DATA, NEW]), range(len(MODELS))
    given = pickle.dumps((new, list(map(saved, every))))
    answer = subprocess.run(
        [sys.executable, "-c", _ELSEWHERE], input=given, stdout=subprocess.PIPE, check=True
    )
    for k, predicted in zip(every, pickle.loads(answer.stdout), strict=True):
        expected = fitted(k).predict(new, unseen="average")
        assert_allclose(predicted, expected, rtol=1e-12, atol=1e-14, err_msg=MODELS[k].label)


@every_model
def test_a_file_holds_no_row_unless_the_user_agreed(index, saved, tmp_path):
    with zipfile.ZipFile(saved(index)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    unzipped = b"".join(members.values())
    assert not any(
        f"r{row}'".encode() in unzipped or f'"r{row}"'.encode() in unzipped for row in range(5, 80)
    )
    has_steps = fitted(index).target.family.name == "cox"
    # Among so few rows, the knots of s(x), 50 quantiles and the leaves of unpruned trees are most of a column.
    is_rows = has_steps or isinstance(MODELS[index], und.MultiplyImputed | pred.Learner | pred.SVM)
    if is_rows or re.search(r"\||absorb|\bs\(", MODELS[index].formula):
        with pytest.raises(und.OptionError, match="allow_private=True"):
            tc.save(fitted(index), tmp_path / "refused.tcmodel")
        assert not list(tmp_path.iterdir())
        return
    for column in "xyz":
        values = DATA[column].to_numpy()
        found = [value.tobytes() in unzipped or str(value).encode() in unzipped for value in values]
        assert sum(found) <= len(DATA) // 6  # the range, and knots
    assert f'"shape": [{len(DATA)}'.encode() not in members["fit.json"]


def _properties(fit):
    names = {name for each in (fit, fit.core) for name in dir(type(each)) if not name.startswith("_")}
    kinds = property | cached_property
    return sorted(n for n in names if any(isinstance(getattr(type(f), n, 0), kinds) for f in (fit, fit.core)))


def _assert_same(loaded, own, name):
    if isinstance(own, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(loaded), pd.DataFrame(own), rtol=1e-9, obj=name)
    elif isinstance(own, float | np.ndarray):
        assert_allclose(loaded, own, rtol=1e-9, atol=1e-13, err_msg=name)
    elif isinstance(own, str | int) or name in ("notes", "caveats", "problems", "terms"):
        assert loaded == own or "(#" in str(own), name


@every_model
def test_a_loaded_fit_says_the_same_or_that_it_needs_the_rows(index, saved, tmp_path):
    fit, loaded = fitted(index), tc.load(saved(index))
    assert json.loads(tc.to_json(loaded))["summary"] == json.loads(tc.to_json(fit))["summary"]
    assert "without its training rows" in " ".join(str(loaded).split()) and loaded._repr_html_()
    for name in set(_properties(fit)) - {"idata"}:
        try:
            own = getattr(fit, name)
        except (und.TwoCulturesError, AttributeError):
            continue
        try:
            _assert_same(getattr(loaded, name), own, name)
        except NeedsRows as refusal:
            assert name in str(refusal) and name not in ("coefficients", "covariance", "aic", "r2", "sigma")
    for kind in ("mean", "observation"):
        try:
            own = fit.intervals(NEW, kind, unseen="average")
        except und.OptionError:
            continue
        _assert_same(loaded.intervals(NEW, kind, unseen="average"), own, kind)
    for name in {"anova", "confint"} & ENTRIES[index].offers:
        with suppress(NeedsRows, und.OptionError):
            _assert_same(getattr(loaded, name)(), getattr(fit, name)(), name)
    if "checks" in ENTRIES[index].offers:
        with pytest.raises(und.DataError, match=r"checks\(\) needs the training rows"):
            loaded.checks()
    again = tc.save(pickle.loads(pickle.dumps(loaded)), tmp_path / "again.tcmodel", allow_private=True)
    _assert_same(tc.load(again).predict(DATA), fit.predict(DATA), "saved twice")
