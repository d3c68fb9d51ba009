"""A pickle as inert records of what it asks for. Nothing that it names is imported or called."""

from __future__ import annotations

import io
import pickle
import pickletools
from typing import Any, ClassVar

import numpy as np

from understanding.errors import DataError

# A pickle of a fit builds objects of these packages alone.
_PACKAGES = {
    *("understanding", "prediction", "twocultures", "numpy", "scipy", "sklearn", "_loss", "patsy"),
    *("pandas", "pyarrow", "datetime", "dateutil", "zoneinfo", "pytz", "decimal"),
}
PARTITIONED = "understanding.partitioned.design:PartitionedDesign"
_PLAIN = {
    *(f"builtins:{name}" for name in ("set", "frozenset", "slice", "bytes", "bytearray", "range")),
    *("functools:partial", "_codecs:encode", "collections:defaultdict", "collections:OrderedDict"),
}


class Record:
    """A subclass stands for the class or function that it `names`, and an instance for a call of that."""

    names: ClassVar[str]
    called: ClassVar[list[str]]
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Record:
        cls.called.append(cls.names)
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """No fit needs the items of such a container."""

    def extend(self, items: Any) -> None:
        """Likewise."""

    def __call__(self, *arguments: Any) -> Record:
        return self

    def __getitem__(self, field: str) -> Any:
        return self.state[field]

    @property
    def name(self) -> str:
        """Without its module."""
        return self.names.partition(":")[2]


class _Reader(pickle.Unpickler):
    called: list[str]

    def find_class(self, module: str, name: str) -> type[Record]:
        module = module.replace("__builtin__", "builtins").replace("numpy.core.", "numpy._core.")
        return type("Record", (Record,), {"names": f"{module}:{name}", "called": self.called})


def read_records(content: bytes, name: str) -> Any:
    if not content.startswith(b"\x80"):
        raise DataError(f"{name} is not a pickle, as pickle.dump writes one.")
    try:
        # The unpickler would allocate whatever length or position the file states.
        for operation, argument, _ in pickletools.genops(content):
            if operation.name.endswith("PUT") and argument > len(content):  # type: ignore[operator]
                raise ValueError("a position beyond its end")
        reader = _Reader(io.BytesIO(content))
        reader.called = []
        records = reader.load()
    except Exception as error:
        raise DataError(
            f"{name} is truncated or damaged, or was not written by pickle.dump ({error}). Get a fresh copy."
        ) from None
    # A fit to partitions has their tasks, which may call anything. Those are never looked at.
    for called in () if PARTITIONED in reader.called else reader.called:
        if called.partition(":")[0].partition(".")[0] not in _PACKAGES and called not in _PLAIN:
            raise DataError(
                f"{name} would run {called.replace(':', '.')}, which is not part of any of the product's fits. "
                "Nothing was run."
            )
    return records


def is_named(value: Any) -> bool:
    """Whether it stands for a class or a function itself."""
    return isinstance(value, type) and issubclass(value, Record)


def as_bytes(value: Any) -> bytes:
    """Old protocols spell bytes as calls."""
    if not isinstance(value, Record):
        return bytes(memoryview(value))
    if value.name == "encode":
        return value.arguments[0].encode("latin-1")
    return as_bytes(value.arguments[0]) if value.arguments else b""


def as_dtype(record: Record) -> np.dtype:
    _, order, within, names, fields, size = record.state[:6]
    if within is not None:
        return np.dtype((as_dtype(within[0]), within[1]))
    if names is None:
        return np.dtype(record.arguments[0]).newbyteorder(order)
    formats, offsets = zip(*((as_dtype(fields[name][0]), fields[name][1]) for name in names), strict=True)
    return np.dtype({"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size})


def as_array(record: Record, convert: Any) -> Any:
    """An array or a scalar of numpy's. `convert` is for the entries of an array of objects."""
    if record.name == "scalar":
        return np.frombuffer(as_bytes(record.arguments[1]), as_dtype(record.arguments[0]))[0]
    if record.name == "_frombuffer":
        content, dtype, shape, order, *axes = record.arguments
        values = np.frombuffer(as_bytes(content), as_dtype(dtype)).copy()
        return values.reshape(shape).transpose(*axes) if order == "K" else values.reshape(shape, order=order)
    _, shape, dtype, by_columns, content = record.state
    if isinstance(content, list):
        return np.fromiter(map(convert, content), object).reshape(shape)
    return (
        np.frombuffer(as_bytes(content), as_dtype(dtype))
        .copy()
        .reshape(shape, order="F" if by_columns else "C")
    )
