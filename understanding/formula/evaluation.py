"""Evaluate expressions on a table, remembering what transforms learnt from the training rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from patsy import PatsyError

from understanding.arrays import Floats, magnitude, require_squarable
from understanding.data.columns import Column, Factor, as_factor, read_column
from understanding.data.dataset import Dataset
from understanding.errors import DataError, FormulaError, OptionError
from understanding.formula.bases import Basis
from understanding.formula.expressions import Call, Constant, Name, Node, columns_of, walk
from understanding.formula.functions import Functions, Learned, find_function, numeric
from understanding.formula.terms import Variable


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The first table on which a transform is evaluated is the one that it learns from."""

    functions: Functions
    memory: dict[Node, Basis] = field(default_factory=dict)

    def __call__(self, variable: Variable, data: Dataset) -> Column:
        """A factor, or finite numbers with a row for each row of the data."""
        with computing(variable):
            value = self._value(variable.node, data)
        if isinstance(value, Factor):
            return value
        if not isinstance(value, np.ndarray) or value.ndim not in (1, 2) or len(value) != len(data):
            raise FormulaError(f"{variable.name} does not give one value for each row.")
        if value.dtype == bool:
            return as_factor(value)
        require_finite(value, variable, data)
        return value.astype(float, copy=False)

    def teach(self, call: Call, x: Floats) -> None:
        """Have a transform learn from `x` in place of its first argument. The others may name no column."""
        function, nothing = find_function(call.function, self.functions), Dataset(pd.DataFrame())
        assert isinstance(function, Learned)
        arguments = [self._value(argument, nothing) for argument in call.arguments[1:]]
        keywords = {name: self._value(value, nothing) for name, value in call.keywords}
        require_squarable(magnitude(x), "it", power=4)
        self.memory[call] = function.learn(x, *arguments, **keywords)

    def constant(self, node: Node, data: Dataset) -> float | None:
        """The value of an expression that names no column."""
        value = None if columns_of(node) else self._value(node, data)
        return None if value is None or isinstance(value, str | tuple) else float(value)

    def learners(self, node: Node) -> list[Call]:
        """The calls within an expression that learn from data."""
        calls = [part for part in walk(node) if isinstance(part, Call)]
        return [call for call in calls if isinstance(find_function(call.function, self.functions), Learned)]

    def _value(self, node: Node, data: Dataset) -> Any:
        if isinstance(node, Name):
            return data[node.column]
        if isinstance(node, Constant):
            return node.value
        function = find_function(node.function, self.functions)
        arguments = [self._value(argument, data) for argument in node.arguments]
        keywords = {name: self._value(value, data) for name, value in node.keywords}
        if not isinstance(function, Learned):
            if node.function in self.functions:
                return _call_row_by_row(function, arguments, keywords, len(data))
            return function(*arguments, **keywords)
        x = numeric(arguments[0]) if arguments else np.array(0.0)
        if x.ndim != 1:
            raise ValueError(f"{node.function} needs one column of numbers")
        if not np.isfinite(x).all():
            raise ValueError(f"it is given a value that is not finite at {data.locate(~np.isfinite(x))}")
        if node not in self.memory:
            require_squarable(magnitude(x), "it", power=4)
            self.memory[node] = function.learn(x, *arguments[1:], **keywords)
        return self.memory[node](x)


@contextmanager
def computing(variable: Variable) -> Iterator[None]:
    """Put the variable's name on whatever goes wrong."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, TypeError, OverflowError, PatsyError, DataError, OptionError) as error:
        raise FormulaError(f"Cannot compute {variable.name}: {str(error).rstrip('.')}.") from None


def require_finite(values: Any, variable: Variable, data: Dataset) -> None:
    if np.isfinite(values).all():
        return
    faulty = ~np.isfinite(values).reshape(len(data), -1).all(axis=1)
    first = np.flatnonzero(faulty)[:1]
    inputs = data.take(first).to_pandas(variable.columns).iloc[0]
    cause = (
        ""
        if isinstance(variable.node, Name)
        else ", where " + ", ".join(f"{k} is {v}" for k, v in inputs.items())
    )
    state = "infinite" if np.isinf(values[first]).any() else "undefined"
    raise DataError(
        f"{variable.name} is {state} at {data.locate(faulty)}{cause}. "
        "Correct or drop those rows, or change the term."
    )


def _call_row_by_row(
    function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any], n: int
) -> Any:
    def call(rows: slice) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, Factor):
                return np.asarray(value[rows].to_pandas())
            return value[rows].astype(float) if isinstance(value, np.ndarray) and value.ndim else value

        return np.asarray(function(*map(plain, arguments), **{k: plain(v) for k, v in keywords.items()}))

    result = call(slice(None))
    # A function that looks at other rows would leak them into resampling and change with each new table.
    for rows in (slice(0, 1), slice(n - 1, n), slice(0, min(n // 2 + 1, 500))):
        part = call(rows)
        if result.ndim and (part.shape != result[rows].shape or not _same(part, result[rows])):
            raise ValueError("its value for a row depends on the other rows; functions must work row by row")
    return read_column(pd.Series(result), "the result") if result.ndim == 1 else result


def _same(first: Any, second: Any) -> bool:
    if first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=1e-10, atol=0, equal_nan=True)
    return np.array_equal(first, second)
