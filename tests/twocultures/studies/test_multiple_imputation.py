"""Multiple imputation from the command and from a study file."""

import json
from pathlib import Path

import pytest
from support import r_data

import understanding as und
from twocultures.studies import read_study


def test_the_command_and_a_study_impute_as_python_does(command):
    air = r_data("datasets", "airquality")
    air.to_csv("air.csv", index=False)
    expected = und.MultiplyImputed("Temp ~ Ozone", 3, auxiliary=["Wind"]).fit(air).coefficients
    found = command("fit", "air.csv", "Temp ~ Ozone", "--imputations", "3", "--auxiliary", "Wind", "--json")
    slope = json.loads(found.out)["table"][1]
    assert slope["missing_information"] == pytest.approx(expected.loc["Ozone", "missing_information"])
    model = '[models.a]\nformula = "Temp ~ Ozone"\nimpute = "multiple"\nauxiliary = ["Wind"]'
    Path("study.toml").write_text(f'format_version = 1\ndata = "air.csv"\n{model}')
    assert read_study("study.toml").models["a"] == und.MultiplyImputed("Temp ~ Ozone", auxiliary=["Wind"])
