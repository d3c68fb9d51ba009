"""Writing outputs so that a reader never finds half a file, and an input is never replaced."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from twocultures.paths import real
from understanding.errors import OptionError


def require_writable(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Path:
    """The file that `path` leads to. Call this before long work, so that a slip costs nothing."""
    target = real(path)
    if os.fspath(path) == "-" or (target.exists() and not target.is_file()):
        raise OptionError(f"{os.fspath(path)!r} is not a file. Name the file to write, such as report.html.")
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise OptionError(f"{os.fspath(path)!r} is an input, and is never overwritten. Choose another name.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(target if target.exists() else folder, os.W_OK):
        raise OptionError(f"{os.fspath(path)!r} cannot be written. Choose another place.")
    return target


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    with drafting(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file to write, which takes the place of `path` if nothing goes wrong."""
    target = require_writable(path)
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # A report that its owner made private stays so.
        draft.touch(mode=target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise OptionError(f"{os.fspath(path)!r} cannot be written: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)
