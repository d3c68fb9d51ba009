"""The product as a guest: in threads, under the user's settings and files, and when it is stopped."""

import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from support import eight_rows
from threadpoolctl import threadpool_info, threadpool_limits

import prediction as pred
import twocultures as tc
from understanding.compiling import kernel
from understanding.cores import in_threads, serial_algebra
from understanding.display import Plot
from understanding.display.theme import new_figure
from understanding.settings import give_pytensor_a_folder, quiet_libraries


def drawing():
    figure, ax = new_figure()
    ax.plot([0, 1])
    ax.set_xlabel("a_b 50%")
    return figure


def settings():
    return (
        dict(mpl.rcParams.copy()),
        list(warnings.filters),
        [pool["num_threads"] for pool in threadpool_info()],
    )


@pytest.mark.parametrize("change", [serial_algebra, quiet_libraries])
def test_changes_that_overlap_are_undone(change):
    with serial_algebra():
        pass  # loads the libraries
    with threadpool_limits(2, "blas"):
        before, first, second = settings(), change(), change()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert settings() != before
        second.__exit__(None, None, None)
        assert settings() == before


def test_threads_write_the_same_reports_and_leave_the_settings_alone(tmp_path):
    def work(number):
        predicted = pred.NeuralNet("y ~ x", networks=2, iterations=5).fit(eight_rows()).predict()
        return predicted.tolist(), tc.write_report(
            Plot(drawing, "A line"), tmp_path / f"{number}.html"
        ).read_text()

    alone, before = work(0), settings()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(1, 4))) == [alone] * 3
    assert settings() == before


def test_a_report_ignores_the_users_style_and_a_figure_stays_legible_in_it(tmp_path):
    plain = tc.write_report(Plot(drawing, "A line"), tmp_path / "a.html").read_text()
    with matplotlib.style.context(["dark_background", {"text.usetex": True, "font.size": 30}]):
        assert tc.write_report(Plot(drawing, "A line"), tmp_path / "b.html").read_text() == plain
    with matplotlib.style.context("dark_background"):
        (figure := drawing()).savefig(tmp_path / "dark.png")
    assert min(to_rgb(figure.axes[0].xaxis.label.get_color())) > 0.5


def test_a_function_that_cannot_be_cached_is_still_compiled():
    namespace = {}
    exec("def total(x): return x.sum()", namespace)  # numba finds no place to cache a function without a file
    compiled = kernel()(namespace["total"])
    assert compiled(np.arange(4.0)) == 6
    assert len(compiled.signatures) == 1


def test_pytensor_gets_a_folder_only_without_a_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", "floatX=float64")
    monkeypatch.setenv("HOME", str(tmp_path))
    give_pytensor_a_folder()
    assert os.environ["PYTENSOR_FLAGS"] == "floatX=float64"
    monkeypatch.setenv("HOME", str(tmp_path / "absent"))
    give_pytensor_a_folder()
    assert os.access(os.environ["PYTENSOR_FLAGS"].removeprefix("floatX=float64,base_compiledir="), os.W_OK)


@pytest.mark.parametrize(
    ("own", "imported"),
    [("prediction", "twocultures"), ("understanding", "twocultures"), ("understanding", "prediction")],
)
def test_a_users_file_that_hides_a_package_is_named_and_not_run(tmp_path, own, imported):
    (tmp_path / f"{own}.py").write_text("print('ran')")
    ran = subprocess.run(
        [sys.executable, "-c", f"import {imported}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout == ""
    assert f"{own}.py hides the package '{own}'" in ran.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_workers_end_when_their_owner_is_terminated():
    script = """
import os, time
from understanding.parallel import run_tasks
run_tasks(lambda _: (os.write(1, b"working\\n"), time.sleep(60)), range(2), 2, "")"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as owner:
        assert [owner.stdout.readline() for _ in range(2)] == [b"working\n"] * 2
        owner.terminate()
        # The pipe closes when the last process that shares it has ended.
        assert owner.communicate(timeout=30)[0] == b""


@pytest.mark.parametrize("failing", [(), (2, 3, 7)])
def test_pieces_come_back_in_order_as_do_their_errors_and_no_thread_is_left(failing):
    def work(k):
        time.sleep(0.002 * (k % 3))
        if k in failing:
            raise ValueError(f"piece {k}")
        return sum(in_threads(abs, [-k] * 4))

    before = threading.active_count()
    with threadpool_limits(2), pytest.raises(ValueError, match="piece 2") if failing else nullcontext():
        assert in_threads(work, range(9)) == list(range(0, 36, 4))
    assert threading.active_count() == before
