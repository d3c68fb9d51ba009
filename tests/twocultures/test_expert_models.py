"""Curves, statsmodels' estimators and path models, from study files and the command."""

import json

import pytest
from numpy.testing import assert_allclose

import twocultures as tc
import understanding as und
from twocultures.cli import main
from twocultures.studies import read_study

HEAD = 'format_version = 1\ndata.file = "example:swiss"\nplan = { folds = 3, repeats = 1 }\n'
PATHS = "school =~ Examination + Education; births =~ Fertility; births ~ school"


def run(arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(arguments)


def study(tmp_path, models):
    (path := tmp_path / "study.toml").write_text(HEAD + models)
    return read_study(path)


def test_a_study_file_names_all_three(tmp_path):
    found = study(
        tmp_path,
        f"""
        models.paths = "{PATHS}"
        [models.formed]
        kind = "path"
        formula = "b ~ a"
        blocks = {{ a = ["Education"], b = "Fertility" }}
        formative = ["a"]
        [models.robust]
        kind = "statsmodels"
        formula = "Fertility ~ Education"
        model_class = "RLM"
        options.M = "Hampel"
        [models.curve]
        kind = "nonlinear"
        formula = "Fertility ~ a * exp(-b * Education)"
        start.b = 0.01
        bounds.a = [0, inf]
        """,
    )
    assert found.models == {
        "paths": und.PathModel(PATHS),
        "formed": und.PathModel("b ~ a", {"a": ["Education"], "b": "Fertility"}, formative="a"),
        "robust": und.Statsmodels("Fertility ~ Education", "RLM", M="Hampel"),
        "curve": und.Nonlinear("Fertility ~ a * exp(-b * Education)", {"b": 0.01}, bounds={"a": (0, None)}),
    }
    assert len(json.loads(found.run(jobs=1).json())["table"]) == 4


@pytest.mark.parametrize(
    "setting",
    [
        'model_class = "collections.Counter"',
        'model_class = "RLM", options.M = "np"',
        'model_class = "Poisson", options.callback = "print"',
        'model_class = "GEE", options.dep_data = "0 + C(Catholic)"',
        'model_class = "RLM", functions.f = "print"',
    ],
)
def test_a_study_file_names_no_code(tmp_path, setting):
    with pytest.raises(und.OptionError, match=r"at models\.m"):
        study(
            tmp_path, f'models.m = {{ kind = "statsmodels", formula = "Fertility ~ Education", {setting} }}'
        )


@pytest.mark.parametrize(
    ("arguments", "model"),
    [
        (
            ["Fertility ~ a * Education^b", "--model", "nonlinear", "--set", "bounds.b=[0,1]"],
            lambda f: und.Nonlinear(f, bounds={"b": (0, 1)}),
        ),
        (
            ["Fertility ~ Education", "--model", "quantreg", "--set", "q=0.9"],
            lambda f: und.Statsmodels(f, "QuantReg", q=0.9),
        ),
        (
            [PATHS, "--set", "scheme=centroid", "--set", "replicates=39"],
            lambda f: und.PathModel(f, scheme="centroid"),
        ),
    ],
)
def test_the_command_fits_them(arguments, model, capsys):
    run(["fit", "example:swiss", *arguments, "--json"])
    printed = [row["estimate"] for row in json.loads(capsys.readouterr().out)["table"]]
    assert_allclose(printed, model(arguments[0]).fit(tc.datasets.load("swiss")).coefficients["estimate"])


def test_the_command_sets_a_curve_against_other_models(capsys):
    arguments = ["curve = Fertility ~ a * Education^b", "--model", "nonlinear", "--against", "regression,RLM"]
    run(["compare", "example:swiss", *arguments, "--folds", "3", "--repeats", "1", "--json"])
    fits = json.loads(capsys.readouterr().out)["fits"]
    assert [fit["formula"] for fit in fits.values()] == [
        "Fertility ~ a * Education^b",
        *["Fertility ~ Education"] * 2,
    ]
