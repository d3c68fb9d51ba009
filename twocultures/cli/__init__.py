"""The ``twocultures`` command. Only `twocultures.cli.actions` loads the numerical stack."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper

from twocultures.cli.commands import app
from twocultures.cli.options import as_flags
from understanding.errors import TwoCulturesError

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit: with 0, with 1 if a study's results drifted, or with 2 for bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _ending_in_order():
            warnings.showwarning = lambda message, *_, **__: _complain("Warning", message)
            app(arguments, prog_name="twocultures", obj=arguments)
    except (TwoCulturesError, OSError) as error:
        # A study file spells its keys as Python does.
        _complain("Error", error if arguments[0] == "run" else as_flags(str(error)))
        sys.exit(2)
    except UnicodeEncodeError:
        _complain(
            "Error", "An argument is not text in the locale's encoding. Use UTF-8, and set PYTHONUTF8=1."
        )
        sys.exit(2)


@contextmanager
def _ending_in_order() -> Iterator[None]:
    """SIGTERM unwinds as an interrupt does, so that no draft of a report and no cluster task is left behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _complain(kind: str, message: object) -> None:
    from twocultures.cli.actions import tell

    tell(f"{kind}: {message}")
