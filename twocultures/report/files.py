"""Writing outputs so that a reader never finds half a file, and an input is never replaced."""

import hashlib
import os
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from uuid import uuid4

from twocultures.paths import real
from understanding.errors import OptionError, TwoCulturesWarning

MARK = "Made with twocultures"
_SIGNED = re.compile(
    rb"\A<!doctype html>\s.{0,500}<meta name=\"generator\" content=\"twocultures "
    rb'|\A\{\s*"format_version": \d+,.*"(?:fits|summary|results)": '
    rb"|\n(?:<!--|%) Made with twocultures(?: (?P<digest>\w{16}))?(?: -->)?\s*\Z",
    re.DOTALL,
)


def is_own_output(path: Path) -> bool:
    """Whether a file bears the mark of a report, or of results, that this product wrote, and no sign of editing."""
    if (found := _SIGNED.search(content := path.read_bytes())) is None:
        return False
    return found["digest"] is None or found["digest"].decode() == _digest(content[: found.start() + 1])


def signed(text: str, comment: str, lines: Iterable[str]) -> str:
    """Text that an author may edit, with `lines` and the mark after it. `comment` is a format, such as ``"% {}"``."""
    text += "".join(f"{comment.format(line)}\n" for line in lines)
    return text + comment.format(f"{MARK} {_digest(text.encode())}") + "\n"


def _digest(content: bytes) -> str:
    """Git may change the ends of lines."""
    return hashlib.sha256(content.replace(b"\r", b"")).hexdigest()[:16]


def set_aside(target: Path) -> None:
    """Keep a copy of a file that is about to be replaced, unless it is empty or a report of ours."""
    if not target.is_file() or not target.stat().st_size or is_own_output(target):
        return
    names = (f"{target.stem}.old{copy if copy > 1 else ''}{target.suffix}" for copy in count(1))
    kept = next(path for path in map(target.with_name, names) if not path.exists(follow_symlinks=False))
    shutil.copy2(target, kept)
    message = f"{target.name} was not as twocultures wrote it, so it has been kept as {kept.name}."
    warnings.warn(message, TwoCulturesWarning, stacklevel=3)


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
