import io
import subprocess
import sys

import pytest

from understanding.display import progress


@pytest.fixture
def screen(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE", 0)
    return screen


@pytest.mark.parametrize("total", [2, None])
def test_a_description_is_shown_as_text(monkeypatch, screen, total):
    monkeypatch.setattr("sys.stderr", screen)
    list(progress.track("ab", total, "[/b] {x} :cat: \x1b[2J"))
    assert r"[/b] {x} :cat: \x1b[2J" in screen.getvalue()
    assert "\x1b[2J" not in screen.getvalue()


def test_a_failure_restores_the_cursor_and_output_keeps_its_stream(capsys, monkeypatch, screen):
    monkeypatch.setattr("sys.stderr", screen)
    with pytest.raises(ZeroDivisionError):
        for number in progress.track([1, 2, 0], 3):
            print(2 // number)
    assert capsys.readouterr().out == "2\n1\n"
    assert screen.getvalue().rfind("\x1b[?25h") > screen.getvalue().rfind("\x1b[?25l") >= 0


def test_rich_is_not_loaded_without_a_bar():
    code = "import sys; from understanding.display.progress import track; list(track('ab')); "
    subprocess.run([sys.executable, "-c", code + "assert 'rich' not in sys.modules"], check=True)
