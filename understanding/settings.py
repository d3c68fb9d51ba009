"""Changes to settings that belong to the whole process, made safely from several threads."""

import atexit
import os
import shutil
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_lock = threading.Lock()
_users = Counter[Hashable]()
_open: dict[Hashable, ExitStack] = {}


@contextmanager
def shared(setting: Hashable, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """The first thread in makes the change, and the last one out undoes it.

    If each thread saved and restored for itself, one would save the other's change, and restore it for good.
    """
    with _lock:
        if not _users[setting]:
            _open[setting] = ExitStack()
            _open[setting].enter_context(change())
        _users[setting] += 1
    try:
        yield
    finally:
        with _lock:
            _users[setting] -= 1
            if not _users[setting]:
                _open.pop(setting).close()


def quiet_libraries() -> AbstractContextManager[None]:
    """Without the warnings that our use of a library expects. The filters are one setting, so this is one list."""
    return shared("warnings", _filtered)


@contextmanager
def _filtered() -> Iterator[None]:
    with warnings.catch_warnings():
        # A network's steps are a budget, not a failure: stopping early is one more kind of decay.
        warnings.filterwarnings("ignore", "lbfgs failed to converge", module="sklearn.neural_network")
        # A report's text is set in the reader's fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        # A fit by statsmodels is judged by its result, and states its problems itself.
        warnings.filterwarnings("ignore", module=r"statsmodels\.|understanding\.external\.estimation")
        yield


def give_pytensor_a_folder() -> None:
    """PyTensor cannot be imported unless it can write, and it looks only in the home folder."""
    flags, usual = os.environ.get("PYTENSOR_FLAGS", ""), os.path.expanduser("~/.pytensor")
    if "compiledir" not in flags and not os.access(
        usual if os.path.exists(usual) else os.path.dirname(usual), os.W_OK
    ):
        folder = tempfile.mkdtemp(prefix="pytensor-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={folder}".lstrip(",")
