"""Files of format version 1 open in every release. docs/saved-format.md says what a change to a class takes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import twocultures as tc
from twocultures.saving import unpacking
from twocultures.saving.archive import VERSION
from twocultures.saving.kinds import UPGRADES, kind_named, table
from twocultures.saving.packing import defaults_of

FOLDER = Path(__file__).with_name("format_1")
EXPECTED, KINDS = (json.loads((FOLDER / name).read_text()) for name in ("expected.json", "kinds.json"))
NEW = pd.read_csv(FOLDER / "new.csv", parse_dates=["day"])


@pytest.mark.filterwarnings(
    "ignore:The training data do not determine", "ignore:Trying to unpickle estimator"
)
@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_example_gives_what_the_fit_did(name):
    if name.endswith("learner"):
        pytest.importorskip("sklearn", minversion="1.10")  # its estimator was stored by that release
    fit, expected = tc.load(FOLDER / f"{name}.tcmodel", functions={"half": np.tanh}), EXPECTED[name]
    assert_allclose(fit.predict(NEW, unseen="average"), expected["predicted"], rtol=1e-11, atol=1e-13)
    for kind in expected.keys() & {"mean", "observation"}:
        assert_allclose(fit.intervals(NEW, kind, unseen="average"), expected[kind], rtol=1e-7, atol=1e-10)
    if "coefficients" in expected:
        assert_allclose(
            fit.coefficients.select_dtypes("number"), expected["coefficients"], rtol=1e-8, atol=1e-12
        )
    assert "without its training rows" in " ".join(str(fit).split())


def test_no_class_has_changed_in_a_way_that_old_files_cannot_follow():
    assert set(UPGRADES) == set(range(1, VERSION))
    for name, names in KINDS.items():
        # Real upgrades are tried on the examples. Here they only say what became of each name.
        stored = {"type": name, **dict.fromkeys(names)}
        for upgrade in UPGRADES.values():
            stored = upgrade(stored)
        assert stored["type"] in table(), f"{name} is gone"
        kind = kind_named(stored.pop("type"))
        assert stored.keys() <= {*kind.fields, *kind.kept}, f"{name} has lost a field"
        added = {attribute for field, attribute in kind.fields.items() if field not in stored}
        assert kind.registry or added <= defaults_of(kind.cls).keys(), (
            f"{name} has a new field without a default"
        )


def test_an_upgrade_rewrites_each_stored_object(monkeypatch):
    def renamed(stored):
        if stored["type"] != "old_test":
            return stored
        return {"type": "test", "statistic": stored["value"], "df": stored["df"]}

    monkeypatch.setattr(unpacking, "VERSION", 2)
    monkeypatch.setattr(unpacking, "UPGRADES", {1: renamed})
    old = {"type": "list", "items": [{"type": "old_test", "value": 3.0, "df": 2}]}
    assert unpacking.Unpacker({}, 1, {})(old)[0][:2] == (3.0, 2)
