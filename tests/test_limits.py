"""Every limit is checked before the work that it guards, and no input breaks a parser."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from support import eight_rows

import prediction as pred
import understanding as und
from twocultures.studies import read_study
from understanding import memory
from understanding.arrays import require_memory

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")

FACTORS = (
    pd.DataFrame(np.random.default_rng(0).random((60, 24)) < 0.5).add_prefix("f").assign(y=np.arange(60.0))
)
PEOPLE = pd.DataFrame({"name": [f"p{k}" for k in range(5000)], "code": range(5000), "y": np.arange(5000.0)})
CROSSED = "(" + " + ".join(f"f{k}" for k in range(24)) + ")^4"


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (und.Regression("y ~ " + ":".join(FACTORS.columns[:24])), FACTORS, "over 9 factors"),
        (und.Regression("y ~ " + ":".join(FACTORS.columns[:12])), FACTORS, "over 9 factors"),
        (und.Regression("y ~ " + " + ".join([CROSSED] * 500)), FACTORS, "the limit is 20,000"),
        (und.Regression("y ~ I(x" + " + x" * 20_000 + ")"), eight_rows(), "the limit is 20,000"),
        (pred.Tree("y ~ " + "*".join(FACTORS.columns[:12])), FACTORS, "limit of 50,000 columns"),
        (und.Regression("y ~ name"), PEOPLE, "5,000 levels in 5,000 rows"),
        (und.Regression("y ~ C(code)"), PEOPLE, "5,000 levels in 5,000 rows"),
        (pred.NeuralNet("y ~ x", hidden=10**11), eight_rows(), "Lower hidden or networks"),
        (pred.NeuralNet("y ~ x", networks=10**11), eight_rows(), "Lower hidden or networks"),
    ],
    ids=range(9),
)
def test_a_model_beyond_a_limit_is_refused(model, data, message):
    with pytest.raises(und.TwoCulturesError, match=message):
        model.fit(data)


def test_a_factor_of_100_000_levels_is_a_term_if_they_repeat():
    rng, level = np.random.default_rng(0), np.arange(200_000) // 2
    data = pd.DataFrame({"level": level, "x": rng.normal(size=len(level)), "y": rng.normal(size=len(level))})
    x, y = (np.diff(data[name])[::2] for name in "xy")
    slope = und.Regression("y ~ x + C(level)").fit(data).coefficients.loc["x", "estimate"]
    assert slope == pytest.approx(x @ y / (x @ x))


def test_a_long_formula_takes_memory_in_proportion():
    tracemalloc.start()
    formula = und.Regression("y ~ x" + " + x" * 5000).design(eight_rows()).formula
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert formula.text() == "y ~ x"
    assert peak < 30e6


def test_an_endless_grid_is_not_listed():
    with pytest.raises(und.OptionError, match="limit of 10,000"):
        pred.Tuned(und.Ridge("y ~ x"), {"penalty": range(10**10)})


@pytest.mark.parametrize("part", [".a", ' . "a b"'])
def test_a_study_key_of_endless_parts_is_not_parsed(tmp_path, part):
    (tmp_path / "study.toml").write_text(f"a{part * 40_000} = 1")
    with pytest.raises(und.OptionError, match="over 32 parts"):
        read_study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_the_memory_guard_respects_the_container(tmp_path, monkeypatch, membership, folder, names):
    (tmp_path / folder).mkdir()
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{membership}\n")
    files = {names[0]: "500000000", names[1]: "400000000", "memory.stat": f"{names[2]} 200000000"}
    for name, content in files.items():
        (tmp_path / folder / name).write_text(content + "\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    with pytest.raises(und.DataError, match=r"0\.3 GB of memory is free"):
        require_memory(0.4e9, "It", "")


@on_linux
def test_the_memory_guard_respects_the_process():
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 500_000_000, before[1]))
    try:
        with pytest.raises(und.DataError, match=r"0\.5 GB of memory is free"):
            require_memory(1e9, "It", "")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@on_linux
def test_a_slice_of_fuzzing_gives_only_results_and_refusals():
    ran = subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzz.py"), "200"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.count("result") == ran.stdout.count("refusal") == 3
