import json
import shutil
from pathlib import Path

import pytest

import prediction as pred
import understanding as und
from twocultures.names import MODELS, PLANS, settings_of
from twocultures.studies import read_study
from twocultures.studies.drift import drift
from twocultures.studies.schema import typed_setting

HEAD = 'format_version = 1\ndata.file = "rows.csv"\n'
VALID = HEAD + 'models.line = "y ~ x"\nplan.folds = 4\n'


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "a study")


def test_a_version_1_study_agrees_with_r_and_with_its_stored_results(command, folder):
    stored = json.loads((folder / "results.json").read_text())
    # R: AIC(m), and the root mean square of resid(m) / (1 - hatvalues(m)).
    assert [row["aic"] for row in stored["table"]] == pytest.approx([29.2992809462, 20.0029829557])
    assert [row["risk"] for row in stored["table"]] == pytest.approx([1.3185058164, 0.9083591867])
    # The format is frozen; the method behind the intervals of risk is not.
    for row in stored["table"]:
        del row["risk_lower"], row["risk_upper"], row["delta_lower"], row["delta_upper"]
    (folder / "results.json").write_text(json.dumps(stored))
    ran = command("run", folder / "study.toml", "--check")
    assert (ran.status, ran.out) == (0, ""), ran.err
    assert not (folder / "out").exists()


def test_a_study_gives_the_same_json_from_any_folder(command, folder, monkeypatch):
    (folder / "study.toml").write_text(VALID + 'outputs = { results = "new.json", report = "out/a.md" }')
    assert command("run", folder / "study.toml").status == 0
    monkeypatch.chdir(folder)
    first = Path("new.json").read_text()
    assert command("run", "study.toml", "--json").out == first
    assert "twocultures run study.toml" in Path("out/a.md").read_text()


def test_changed_data_are_drift_and_the_stored_results_stay(command, folder):
    before = (folder / "results.json").read_bytes()
    (folder / "rows.csv").write_text((folder / "rows.csv").read_text().replace("11,0", "11,001"))
    ran = command("run", folder / "study.toml", "--check")
    assert ran.status == 1
    assert "data.sha256" in ran.err
    assert "table[line].aic: was" in ran.err
    assert (folder / "results.json").read_bytes() == before


@pytest.mark.parametrize(
    ("stored", "new", "drifted"),
    [
        ({"risk": 2.0}, {"risk": 2.000001, "added": 1}, False),
        ({"risk": 2e-9}, {"risk": 3e-9}, True),
        ({"risk": 2.0}, {"risk": None}, True),
        ({"risk": None}, {}, True),
        ({"estimate": 1e-17, "std_error": 1.0}, {"estimate": -1e-17, "std_error": 1.0}, False),
        ({"table": [{}]}, {"table": [{}, {}]}, True),
        ({"table": [{"term": 'log(Q("a.b")):Q("c d")'}]}, {"table": [{"term": "log(a.b):`c d`"}]}, False),
        ({"table": [{"term": 'Q("a.b")'}]}, {"table": [{"term": "a.c"}]}, True),
        ({"summary": "old words"}, {"summary": "new words"}, False),
    ],
)
def test_what_counts_as_drift(stored, new, drifted):
    assert bool(drift(stored, new | {"versions": {}}, 1e-6)) == drifted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = [", "not a study file in TOML"),
        ('data.file = "a"', "must begin with format_version = 1"),
        ("format_version = 2\nnew = 1", "Upgrade twocultures"),
        (HEAD, "at models: This is required"),
        (VALID + "sed = 1", "at sed: Unknown key. Did you mean 'seed'?"),
        (VALID + 'seed = "1"', "at seed: Must be a whole number, not '1'"),
        (VALID + "[outputs]\nseed = 1", "at outputs.seed: This key belongs at the top"),
        (VALID + "data.sheet = 1.5", "at data.sheet: Must be a string or a whole number"),
        (VALID + "plan.fold = 3", "at plan.fold: Unknown setting 'fold'. Did you mean 'folds'?"),
        (VALID + "plan.repeats = 0", "at plan: repeats must be"),
        (VALID + 'plan.repeats = "two"', "at plan.repeats: Must be a whole number"),
        (VALID + 'weights = "w"', "at weights: The data have no column 'w'"),
        (VALID + 'family = "gausian"', "at family: Unknown family"),
        (VALID + 'models."a b" = "y ~ z"', "at models.\"a b\": The data have no column 'z'"),
        (VALID + 'models.a = { formla = "y ~ x" }', "at models.a.formula: This is required"),
        (VALID + 'models.a = { formula = "y ~ x", kind = "os.system" }', "at models.a.kind: Unknown kind"),
        (
            VALID + 'models.a = { formula = "y ~ x", functions = {} }',
            "at models.a.functions: Unknown setting",
        ),
        (VALID + "models.a = \"y ~ I(open('made', 'w'))\"", "at models.a:"),
        (VALID + 'outputs.report = "rows.csv"', "is an input"),
        (VALID + 'outputs.report = "../a.html"', "outside the study file's folder"),
        (VALID + 'outputs.report = ".github/a.md"', "is hidden"),
        (VALID + 'outputs.report = "notes"', "must end in .html"),
        (VALID + 'outputs.results = "a.html"', "must end in .json"),
        (VALID.replace("rows.csv", "gone.csv"), "at data.file: There is no file"),
    ],
)
def test_a_fault_is_named_by_its_key(command, folder, text, message):
    (folder / "study.toml").write_text(text)
    before = set(folder.parent.rglob("*"))
    ran = command("run", folder / "study.toml")
    assert ran.status == 2
    assert message in ran.err
    assert set(folder.parent.rglob("*")) == before


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Run the study once"), ("{}", "does not hold"), ("{", "read")]
)
def test_a_check_never_passes_without_results(command, folder, content, message):
    (folder / "results.json").unlink()
    if content:
        (folder / "results.json").write_text(content)
    ran = command("run", folder / "study.toml", "--check")
    assert ran.status == 2
    assert message in ran.err


@pytest.mark.parametrize("kind", MODELS)
def test_every_model_can_be_named(folder, kind):
    formula = "a =~ x; b =~ y; b ~ a" if kind == "path" else "y ~ x"
    settings = {"weights": "w", **({"model_class": "RLM"} if kind == "statsmodels" else {})}
    given = {"kind": kind, "formula": formula, **settings}
    lines = [f'models.a.{name} = "{value}"' for name, value in given.items()]
    (folder / "study.toml").write_text(HEAD + "\n".join(lines))
    assert read_study(folder / "study.toml").models["a"] == getattr(*MODELS[kind])(formula, **settings)


@pytest.mark.parametrize("kind", PLANS)
def test_every_plan_can_be_named(folder, kind):
    (folder / "study.toml").write_text(HEAD + f'models.a = "y ~ x"\nplan.kind = "{kind}"')
    assert read_study(folder / "study.toml").plan == getattr(*PLANS[kind])()


def test_tuning_and_imputation_wrap_a_model(folder):
    model = '[models.a]\nkind = "ridge"\nformula = "y ~ x"\nimpute = true\ntune.penalty = [10, 0.1]'
    (folder / "study.toml").write_text(HEAD + model)
    expected = pred.Imputed(pred.Tuned(und.Ridge("y ~ x"), {"penalty": [10, 0.1]}))
    assert read_study(folder / "study.toml").models["a"] == expected


@pytest.mark.parametrize("catalogue", [MODELS, PLANS])
def test_every_setting_refuses_a_value_of_the_wrong_type(catalogue):
    for kind in (getattr(*entry) for entry in catalogue.values()):
        for setting in settings_of(kind):
            with pytest.raises(und.OptionError):
                typed_setting(kind, setting, [{"a": [1]}] if setting in ("start", "options") else {"a": [1]})


def test_a_check_never_replaces_what_it_checks_against(command, folder):
    before = (folder / "results.json").read_bytes()
    ran = command("run", folder / "study.toml", "--check", "--report", folder / "results.json")
    assert (ran.status, (folder / "results.json").read_bytes()) == (2, before)


def test_a_study_cannot_test_on_its_training_rows(command, folder):
    (folder / "study.toml").write_text(VALID + 'data.test = "rows.csv"')
    assert "at data.test: The test file is the training data" in command("run", folder / "study.toml").err


def test_data_and_plan_have_short_forms(folder):
    text = 'format_version = 1\ndata = "rows.csv"\nplan = "leave-one-out"\nmodels.line = "y ~ x"'
    (folder / "study.toml").write_text(text)
    study = read_study(folder / "study.toml")
    assert (study.inputs[1], study.plan) == (folder / "rows.csv", pred.LeaveOneOut())


def test_a_check_names_what_a_new_release_has_moved(command, folder):
    stored = json.loads((folder / "results.json").read_text())
    stored["versions"]["twocultures"] = "0.0.9"
    (folder / "results.json").write_text(json.dumps(stored))
    ran = command("run", folder / "study.toml", "--check")
    assert ran.status == 1
    assert "table[line].risk_upper: was" in ran.err
    assert ".aic" not in ran.err
    assert "The release differs: twocultures 0.0.9 stored these results" in ran.err


def test_the_command_and_a_study_forecast_and_impute_alike(command):
    lines = [f"2021-03-{day:02},{'' if day == 5 else day % 4},{day}" for day in range(20, 0, -1)]
    Path("rows.csv").write_text("\n".join(["when,x,y", *lines]))
    keys = 'missing = "impute"\ntime = "when"\nmodels = { mean = "y ~ 1", line = "y ~ x" }\n'
    Path("study.toml").write_text(HEAD + keys)
    compare = ["compare", "rows.csv", "mean = y ~ 1", "line = y ~ x"]
    for arguments in (["run", "study.toml"], [*compare, "--impute", "--time", "when"]):
        mean = json.loads(command(*arguments, "--json").out)["table"][0]
        # Day d is predicted by the mean of the days before it, which is d / 2.
        assert mean["risk"] == pytest.approx((sum((day / 2) ** 2 for day in range(11, 21)) / 10) ** 0.5)
        assert mean["n"] == 20
    assert "--time 'when'" in command(*compare, "--plan", "rolling-origin").err
    assert "takes no time" in command(*compare, "--plan", "kfold", "--time", "when").err
    Path("study.toml").write_text(HEAD + keys + 'plan = "kfold"')
    assert "at time: This needs the plan rolling-origin" in command("run", "study.toml").err
