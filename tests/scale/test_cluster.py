"""Worker processes of the tests' own, on loopback."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.cli import cluster as command_cluster
from twocultures.cli import main
from understanding.parallel import run_tasks

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.xdist_group("cluster")
PLAN = pred.HashedFolds(3, 2)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=50,
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    for number in range(4):
        rows[300 * number : 300 * (number + 1)].to_parquet(path / f"part.{number}.parquet", index=False)
    return path


def fatal_once(marker: Path, after: int):
    """A formula function that ends the worker on which it runs, once, after some calls there."""
    home = os.getpid()

    def same(x):
        calls = marker.with_suffix(f".{os.getpid()}")
        with calls.open("a") as file:
            file.write(".")
        if os.getpid() != home and calls.stat().st_size > after:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return x
            os._exit(1)
        return x

    return {"same": same}


def test_dask_is_not_imported_for_a_pandas_frame():
    code = (
        "import sys, pandas, prediction; data = pandas.DataFrame({'x': range(20), 'y': [1., 4, 2, 8] * 5}); "
        "prediction.cross_validate('y ~ x', data, method='refit'); "
        "sys.exit('dask' in sys.modules or 'distributed' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_tasks_run_on_the_workers_and_their_data_are_sent_once(client):
    sent = []

    class Data:
        def __reduce__(self):
            sent.append(1)
            return int, (7,)

    data = Data()
    found = run_tasks(lambda task: (task * data, os.getpid()), range(30), None, "Testing")
    assert [value for value, _ in found] == list(range(0, 210, 7))
    assert {pid for _, pid in found} <= set(client.run(os.getpid).values())
    assert sent == [1]
    assert run_tasks(lambda _: os.getpid(), range(2), 1, "Testing") == [os.getpid()] * 2


def test_candidates_and_replicates_equal_local_ones(rows, cluster):
    def numbers():
        tuned = pred.Tuned("y ~ x + g", {"link": ["identity", "log"]}).fit(rows)
        return tuned.predict(rows), und.fit("y ~ x", rows).confint("bootstrap", replicates=39)

    local = numbers()
    with distributed.Client(cluster), distributed.get_task_stream() as stream:
        for found, expected in zip(numbers(), local, strict=True):
            assert_allclose(found, expected, rtol=1e-8)
    assert sum("_apply" in str(task["key"]) for task in stream.data) >= 2


def test_an_error_on_a_worker_keeps_its_name(rows, client):
    @dataclass(frozen=True)
    class Fragile(und.FormulaModel):
        def fit(self, data, *, seed=0):
            raise ZeroDivisionError("no luck")

    with pytest.raises(und.TwoCulturesError, match=r"Fragile.* failed in fold .*no luck"):
        pred.cross_validate(Fragile("y ~ x"), rows)


def test_the_command_takes_a_folder_and_a_scheduler(rows, folder, cluster, capsys):
    options = ["--scheduler", cluster.scheduler_address, "--json"]
    with pytest.raises(SystemExit) as ended:
        main(
            [
                "compare",
                str(folder),
                "y ~ x",
                "y ~ x + g",
                "--groups",
                "site",
                "--folds",
                "3",
                "--repeats",
                "2",
                *options,
            ]
        )
    assert ended.value.code == 0
    table = json.loads(capsys.readouterr().out)["table"]
    expected = tc.compare(["y ~ x", "y ~ x + g"], rows, PLAN, groups="site").table
    assert_allclose([[row[name] for name in expected] for row in table], expected, rtol=1e-8)


def test_the_command_names_an_empty_folder_and_an_absent_scheduler(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(command_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        # Bound, so that nothing else can have the port, but not listening.
        ours.bind(("127.0.0.1", 0))
        nobody = ["--scheduler", f"tcp://127.0.0.1:{ours.getsockname()[1]}"]
        for options, message in (([], "Parquet files"), (nobody, "Cannot reach a Dask scheduler")):
            with pytest.raises(SystemExit) as ended:
                main(["fit", str(tmp_path), "y ~ x", *options])
            assert ended.value.code == 2 and message in capsys.readouterr().err


def test_folds_survive_the_loss_of_a_worker(rows, client, tmp_path):
    model = und.Regression("y ~ same(x) + ns(z, df=3)", functions=fatal_once(tmp_path / "ended", after=20))
    found, expected = (pred.cross_validate(model, rows, pred.KFold(5, 2), jobs=jobs) for jobs in (None, 1))
    assert (tmp_path / "ended").exists()
    assert_allclose(found.held_out, expected.held_out, rtol=1e-8)


def test_partitions_survive_the_loss_of_a_worker(rows, folder, client, tmp_path):
    functions = fatal_once(tmp_path / "ended", after=20)
    models = [und.Regression("log(y) ~ same(x) + z + g", functions=functions), und.Ridge("y ~ x + g")]
    found, expected = (tc.compare(models, data, PLAN, jobs=1) for data in (dd.read_parquet(folder), rows))
    assert (tmp_path / "ended").exists()
    assert_allclose(found.table, expected.table, rtol=1e-8)
    for name, fit in found.fits.items():
        assert np.allclose(fit.coefficients, expected.fits[name].coefficients, rtol=1e-8, atol=0)
