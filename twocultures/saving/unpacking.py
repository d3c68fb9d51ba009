"""From JSON and arrays to a fit. Only what the table of kinds lists is built, and nothing in the file is run."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twocultures.saving import estimators
from twocultures.saving.archive import VERSION
from twocultures.saving.kinds import UPGRADES, Kind, kind_named, table
from twocultures.saving.packing import attributes_of, defaults_of
from understanding.design.design import Design, NoRows
from understanding.errors import OptionError
from understanding.formula import Functions
from understanding.formula.expressions import CONTRASTS
from understanding.formula.functions import Contrast
from understanding.model import Model
from understanding.problems import Problem


class Unknown(Exception):
    """The file holds a kind or a field that this release does not list."""


@dataclass(frozen=True)
class Unpacker:
    """A malformed value raises one of Python's own errors."""

    members: Mapping[str, bytes]
    version: int
    functions: Functions

    def __call__(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return tuple(map(self, stored))
        if not isinstance(stored, dict):
            return stored
        for version in range(self.version, VERSION):
            stored = UPGRADES[version](stored)
        match stored["type"]:
            case "number":
                return float(stored["value"])
            case "list":
                return list(self(stored["items"]))
            case "set":
                return frozenset(self(stored["items"]))
            case "map":
                return dict(self(stored["items"]))
            case "array":
                return self._array(stored)
            case "index":
                items, names = list(self(stored["items"])), self(stored["names"])
                if len(names) > 1:
                    return pd.MultiIndex.from_tuples(items, names=names)
                return pd.Index(items, name=names[0], tupleize_cols=False)
            case "series":
                return pd.Series(self(stored["values"]), self(stored["index"]), name=self(stored["name"]))
            case "frame":
                frame = pd.DataFrame(dict(enumerate(self(stored["values"]))), self(stored["index"]))
                return frame.set_axis(self(stored["columns"]), axis=1)
            case "sparse":
                parts = tuple(self(stored[part]) for part in ("values", "columns", "starts"))
                matrix = sparse.csr_array(parts, self(stored["shape"]))
                matrix.check_format()
                return matrix
            case "estimator":
                return estimators.loads(self.members[stored["file"]])
            case "smoother":
                from understanding.additive.model import SMOOTH

                return SMOOTH[stored["name"]]
            case "function":
                return self._function(stored["name"])
            case name if name in table():
                return self._listed(kind_named(name), stored)
        raise Unknown(f"a {stored['type']!r}")

    def _function(self, name: str) -> Any:
        if name not in self.functions:
            raise OptionError(
                f"This model calls {name}(), which is code and so was not saved. Load it in Python, with "
                f"twocultures.load(path, functions={{{name!r}: ...}})."
            )
        return self.functions[name]

    def _array(self, stored: dict[str, Any]) -> np.ndarray:
        dtype, shape = np.dtype(stored["dtype"]), tuple(stored["shape"])
        if "file" not in stored and dtype.kind in "biufO":
            return np.fromiter(self(stored["items"]), dtype).reshape(shape)
        # numpy's own reader would allocate whatever size the header states.
        stream = io.BytesIO(self.members[stored["file"]])
        np.lib.format.read_magic(stream)
        own_shape, by_columns, own_dtype = np.lib.format.read_array_header_1_0(stream)
        if own_shape != shape or own_dtype.name != dtype.name or dtype.kind not in "biuf":
            raise ValueError(f"{stored['file']} is not the array that it should be")
        values = np.frombuffer(self.members[stored["file"]], own_dtype, math.prod(shape), stream.tell())
        return values.astype(dtype).reshape(shape, order="F" if by_columns else "C")

    def _listed(self, kind: Kind, stored: dict[str, Any]) -> Any:
        if issubclass(kind.cls, float):
            return kind.cls(self(stored["value"]))
        if kind.cls is Problem:
            return Problem(stored["kind"], stored["value"])
        known = {**kind.fields, **kind.kept}
        if unknown := stored.keys() - {*known, "type", *(["name"] if kind.registry else [])}:
            raise Unknown(f"a {kind.name!r} with {min(unknown)!r}")
        parts = {attribute: self(stored[name]) for name, attribute in known.items() if name in stored}
        if kind.registry is not None:
            if stored["name"] not in kind.registry:
                raise Unknown(f"the {kind.name} {stored['name']!r}")
            return replace(kind.registry[stored["name"]], **parts) if parts else kind.registry[stored["name"]]
        if kind.cls is Contrast and parts["name"] not in CONTRASTS:  # the name is looked up in patsy
            raise Unknown(f"the contrast {parts['name']!r}")
        absent = dict.fromkeys(kind.dropped) | ({"source": NoRows()} if issubclass(kind.cls, Design) else {})
        return built(kind.cls, absent | defaults_of(kind.cls) | parts)


def built(cls: Any, parts: dict[str, Any]) -> Any:
    """An object with these fields, and with any others as the values of its cached properties."""
    if not is_dataclass(cls):
        return cls(**parts)
    if missing := set(attributes_of(cls)) - parts.keys():
        raise ValueError(f"a {cls.__name__} lacks its {min(missing)}")  # type: ignore[union-attr]
    value: Any = object.__new__(cls)  # type: ignore[arg-type]
    vars(value).update({name: part for name, part in parts.items() if "." not in name})
    for owner, name in (name.split(".") for name in parts if "." in name):
        vars(parts[owner])[name] = parts[f"{owner}.{name}"]
    # A model's settings were checked when it was made, and one that was code is no longer there.
    if not isinstance(value, Model) and (check := getattr(cls, "__post_init__", None)):
        check(value)
    return value
