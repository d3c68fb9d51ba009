"""From a fit to JSON and arrays. Only what the table of kinds lists is written."""

from __future__ import annotations

import hashlib
import io
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from prediction.learners.portable import Trees
from twocultures.saving import estimators
from twocultures.saving.kinds import Kind, kind_of
from understanding.design.design import NeedsRows
from understanding.display.row_names import by_position
from understanding.errors import NotOffered, OptionError
from understanding.fits import Fit
from understanding.formula import bases
from understanding.imputation.new_rows import Margin
from understanding.inference.pooled_degrees import PooledDegrees
from understanding.problems import Problem

_MOST_INLINE = 200
# Attributes that hold the functions which a formula may call.
FUNCTIONS = "functions"


class CannotSave(OptionError):
    """A part has no stored form."""


@dataclass(frozen=True)
class NotSaved:
    """Stands for a setting that was code, such as a metric of the user's own. Predictions do not need it."""

    setting: str


@dataclass
class Packer:
    """Collects the `members` of the archive, and notes what is `private` in them and what was `left_out`."""

    rows: int
    members: dict[str, bytes] = field(default_factory=dict)
    private: dict[str, None] = field(default_factory=dict)
    left_out: dict[str, None] = field(default_factory=dict)
    functions: dict[str, None] = field(default_factory=dict)
    is_approximate: bool = False

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"type": "number", "value": str(value)}
        if kind := kind_of(value):
            return self._listed(kind, value)
        match value:
            case tuple() | range() if type(value) in (tuple, range):
                return list(map(self, value))
            case list():
                return {"type": "list", "items": list(map(self, value))}
            case frozenset() | set():
                return {"type": "set", "items": sorted(map(self, value), key=repr)}
            case Mapping():
                return {"type": "map", "items": [[self(key), self(each)] for key, each in value.items()]}
            case np.ndarray():
                return self._array(value)
            case pd.Index():
                return {
                    "type": "index",
                    "items": self(tuple(value.tolist())),
                    "names": self(tuple(value.names)),
                }
            case pd.Series():
                parts = {"index": value.index, "name": value.name, "values": value.to_numpy()}
                return {"type": "series", **{name: self(part) for name, part in parts.items()}}
            case pd.DataFrame():
                values = [self(column.to_numpy()) for _, column in value.items()]
                return {
                    "type": "frame",
                    "index": self(value.index),
                    "columns": self(value.columns),
                    "values": values,
                }
            case _ if sparse.issparse(value):
                rows = sparse.csr_array(value)
                parts = {
                    "shape": rows.shape,
                    "values": rows.data,
                    "columns": rows.indices,
                    "starts": rows.indptr,
                }
                return {"type": "sparse", **{name: self(part) for name, part in parts.items()}}
            case _ if estimators.is_estimator(value):
                return self._estimator(value)
        raise CannotSave(f"it holds a {type(value).__name__}, which has no stored form")

    def _member(self, folder: str, content: bytes, suffix: str) -> str:
        name = f"{folder}/{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"
        self.members[name] = content
        return name

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        described = {"type": "array", "shape": list(array.shape)}
        if array.dtype.kind not in "biuf":
            return described | {"dtype": "object", "items": list(map(self, array.ravel().tolist()))}
        if array.size <= _MOST_INLINE:
            return described | {"dtype": array.dtype.name, "items": list(map(self, array.ravel().tolist()))}
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        return described | {
            "dtype": array.dtype.name,
            "file": self._member("arrays", content.getvalue(), "npy"),
        }

    def _estimator(self, estimator: Any) -> dict[str, Any]:
        try:
            content = estimators.dumps(estimator)
        except ValueError as error:
            raise CannotSave(str(error)) from None
        if held := estimators.rows_held(estimator, self.rows):
            self.private[held] = None
        return {"type": "estimator", "file": self._member("estimators", content, "skops")}

    def _listed(self, kind: Kind, whole: Any) -> dict[str, Any]:
        value: Any = whole.without_rows() if isinstance(whole, Fit) else whole
        if kind.prepare is not None and type(value := kind.prepare(value)) is not type(whole):
            return self(value)
        if isinstance(value, PooledDegrees) and value.fourth is None:
            self.is_approximate = True
        if private := kind.private or self._disclosed_by(value):
            self.private[private] = None
        if isinstance(value, float):
            return {"type": kind.name, "value": self(float(value))}
        if isinstance(value, Problem):
            return {"type": kind.name, "kind": value.kind, "value": by_position(str.__str__(value))}
        stored: dict[str, Any] = {"type": kind.name}
        usual = defaults_of(type(value))
        if kind.registry is not None:
            stored["name"], usual = value.name, dict(vars(kind.registry[value.name]))
        for attribute in attributes_of(value):
            if attribute not in (*kind.fields.values(), *kind.dropped):
                _require_usual(value, attribute, usual.get(attribute, MISSING))
        for name, attribute in kind.fields.items():
            if kind.registry is None or attribute in usual:
                part = getattr(value, attribute)
                # A fit within must still have its rows, to compute what it keeps of them.
                part = getattr(whole, attribute) if _holds_fits(part) else part
                stored[name] = self._field(kind, name, part)
        for name, attribute in kind.kept.items():
            # A subclass may have made it a plain property, or may not offer it; and the rows may be gone already.
            if "." in attribute or isinstance(getattr(type(value), attribute), cached_property):
                with suppress(NotOffered, NeedsRows):
                    stored[name] = self(attrgetter(attribute)(value if attribute in vars(value) else whole))
        return stored

    def _disclosed_by(self, value: Any) -> str:
        """A part that is coarse among many rows may be most of a column among few."""
        match value:
            case bases.NaturalSplines() | bases.BSplines() | bases.CubicRegression():
                if len(np.unique(value.knots)) > self.rows / 2:
                    return "most of a column's training values, as the knots of a spline"
            case Margin(levels=()) if len(np.unique(value.values)) > self.rows / 2:
                return "most of a column's training values, as the quantiles that fill its gaps"
            case Trees() if np.count_nonzero(value.left < 0) / len(value.roots) > self.rows / 2:
                return estimators.SINGLE_LEAVES
        return ""

    def _field(self, kind: Kind, name: str, value: Any) -> Any:
        if name == FUNCTIONS and value:
            return {"type": "map", "items": [[key, self._function(key, each)] for key, each in value.items()]}
        try:
            return self(value)
        except CannotSave:
            if name not in kind.loose:
                raise
            self.left_out[name] = None
            return self(NotSaved(name))

    def _function(self, name: str, function: Any) -> dict[str, Any]:
        from understanding.additive.model import SMOOTH

        if function == SMOOTH.get(name):
            return {"type": "smoother", "name": name}
        self.functions[name] = None
        return {"type": "function", "name": name}


def attributes_of(value: Any) -> list[str]:
    """The fields of a dataclass or a named tuple, or of their class."""
    if is_dataclass(value):
        return [each.name for each in fields(value)]
    cls: Any = value if isinstance(value, type) else type(value)
    return list(cls._fields) if issubclass(cls, tuple) else []


def defaults_of(cls: Any) -> dict[str, Any]:
    if not is_dataclass(cls):
        return dict(cls._field_defaults) if issubclass(cls, tuple) else {}
    found = {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(cls)}
    return {name: value for name, value in found.items() if value is not MISSING}


def _require_usual(value: Any, attribute: str, usual: Any) -> None:
    part = getattr(value, attribute)
    if type(part) is not type(usual) or isinstance(part, np.ndarray) or part != usual:
        raise CannotSave(f"the {attribute} of its {type(value).__name__} has no stored form")


def _holds_fits(value: Any) -> bool:
    parts = (
        value.values()
        if isinstance(value, Mapping)
        else value
        if isinstance(value, tuple | list)
        else [value]
    )
    return isinstance(next(iter(parts), None), Fit)
