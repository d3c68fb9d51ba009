"""The largest file that is read, checked before anything is unpacked into memory."""

import bz2
import gzip
import lzma
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from understanding.arrays import require_memory
from understanding.errors import DataError

MAX_BYTES = 2 * 10**9
MAX_COLUMNS = 20_000
_REMEDY = "Keep fewer rows or columns, or load it with pandas and pass the DataFrame."
# R compresses its files in any of these ways, under one extension.
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}


def require_file(source: Path) -> None:
    if source.is_dir():
        raise DataError("It is a folder; name a file in it.")
    size = source.stat().st_size
    if source.is_file() and size == 0:
        raise DataError("It is empty.")
    require_bytes(size)


def require_unpacked(source: Path) -> None:
    """The size of a zip archive's members, or of a compressed stream."""
    with source.open("rb") as stream:
        start = stream.read(3)
    if start.startswith(b"PK") and zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            require_bytes(sum(member.file_size for member in archive.infolist()))
    for magic, unpack in _UNPACKERS.items():
        if start.startswith(magic):
            with unpack(source) as stream:
                size = 0
                while size <= MAX_BYTES and (piece := stream.read(2**20)):
                    size += len(piece)
            require_bytes(size)


def require_bytes(size: float) -> None:
    if size > MAX_BYTES:
        raise DataError(f"It holds more than the limit of {MAX_BYTES / 1e9:g} GB. {_REMEDY}")
    require_memory(size, "Its contents", _REMEDY, copies=3)


def require_shape(rows: int, columns: int) -> None:
    """A cell counts as the eight bytes of a number."""
    if columns > MAX_COLUMNS:
        raise DataError(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    require_bytes(8 * rows * columns)


def read_bytes(source: Path) -> bytes:
    """A text file's bytes, unpacked if its name ends in ``.gz``; ``-`` is standard input."""
    if str(source) == "-":
        raw = sys.stdin.buffer.read(MAX_BYTES + 1)
    elif not source.is_file():  # a pipe can be read only once
        require_file(source)
        with source.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    else:
        require_file(source)
        if source.suffix.lower() != ".gz":
            return source.read_bytes()
        require_unpacked(source)
        return gzip.decompress(source.read_bytes())
    require_bytes(len(raw))
    return raw
