"""What coding the rows, and a fit, take from a model."""

from __future__ import annotations

from typing import Protocol

from understanding.arrays import Bools
from understanding.data.dataset import Dataset
from understanding.design.response import Response
from understanding.formula import Formula, Functions


class Specification(Protocol):
    """`understanding.model.Model` says what each of these means."""

    @property
    def formula(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def weights(self) -> str | None: ...
    @property
    def grouping(self) -> str | None: ...
    @property
    def functions(self) -> Functions | None: ...
    @property
    def needs_all_rows(self) -> str: ...
    def parse(self, data: Dataset) -> Formula: ...
    def unusable(self, data: Dataset) -> dict[str, Bools]: ...
    def response(self, data: Dataset) -> Response: ...
