"""Passes over the partitions of a Dask DataFrame. Only small summaries leave a worker."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd

from understanding.cores import runs, serial_algebra
from understanding.data.hashing import content_key
from understanding.data.sharing import shared
from understanding.errors import DataError, TwoCulturesError

_FAN_IN = 8
_MARKED_ROWS = 64
# Each task of an exchange sums about this many numbers at most.
_EXCHANGE_CELLS = 5_000_000


class _Mark(NamedTuple):
    """What shows that a partition is the same at each pass: its length, and hashes of its rows."""

    rows: int
    content: int
    order: bytes


@dataclass(frozen=True, eq=False)
class Partition:
    """One partition on its worker. `cache` holds what the requests of one pass share."""

    frame: pd.DataFrame
    number: int
    first_seen: _Mark | None
    rows_before: int
    cache: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def mark(self) -> _Mark:
        some = self.frame.iloc[:: len(self.frame) // _MARKED_ROWS + 1]
        order = pd.util.hash_array(some.to_numpy(str).ravel().astype(object)).tobytes()
        return _Mark(len(self.frame), content_key(self.frame), order)

    def require_unchanged(self, in_order: bool) -> None:
        seen = self.first_seen
        if seen is not None and (seen != self.mark if in_order else seen.content != self.mark.content):
            raise DataError(
                f"Partition {self.number} has other rows, or another order, each time that it is computed, as "
                "after a shuffle or an unseeded sample. Call .persist() on the data, or write them to Parquet."
            )


class Request(NamedTuple):
    """`part` gives None for a partition that has nothing to add. Only every `step`th partition is asked."""

    part: Callable[[Partition], Any]
    combine: Callable[[Any, Any], Any]
    step: int
    floating_errors: Any


class Partitions:
    """Some columns of a Dask DataFrame. Nothing is persisted: each pass computes the partitions again."""

    def __init__(self, frame: Any, names: Sequence[str]) -> None:
        self.frame = frame[[column for column in frame.columns if str(column) in names]].optimize()
        self.count: int = self.frame.npartitions
        self._marks: list[_Mark] = []

    def reduce(
        self, part: Callable[[Partition], Any], combine: Callable[[Any, Any], Any], step: int = 1
    ) -> Any:
        """Combine, in order and in a fixed tree, what `part` makes of each partition."""
        [outcome] = shared(self._scan, [Request(part, combine, step, np.geterr())])
        if isinstance(outcome, TwoCulturesError):
            raise outcome
        return outcome

    def exchange(
        self,
        part: Callable[[Partition], pd.DataFrame | None],
        width: int,
        finish: Callable[[pd.DataFrame], Any],
    ) -> list[Any]:
        """Sum tables by their index of hashes, across partitions, and `finish` each share of the sums.

        The sums may be as many as the rows, so they stay on the workers.
        """
        from dask.task_spec import Task, TaskRef

        cells = sum(mark.rows for mark in self._marks) * width
        shares = min(cells // _EXCHANGE_CELLS + 1, self.count)
        name, graph = self._graph((part, finish))
        cuts = [self._visit(graph, name, number, _cut, shares) for number in range(self.count)]
        for share in range(shares):
            for number, cut in enumerate(cuts):
                key = (f"share-{name}", number, share)
                graph[key] = Task(key, list.__getitem__, TaskRef(cut), share)
            own = [TaskRef((f"share-{name}", number, share)) for number in range(self.count)]
            graph[f"sum-{name}", share] = Task((f"sum-{name}", share), _finish, TaskRef(name), *own)
        return _compute(graph, [(f"sum-{name}", share) for share in range(shares)])

    def _scan(self, requests: list[Request]) -> list[Any]:
        from dask.task_spec import Task, TaskRef

        name, graph = self._graph(requests)
        asked = [k for k in range(self.count) if any(k % request.step == 0 for request in requests)]
        level: list[Any] = [self._visit(graph, name, number, _answer) for number in asked]
        while len(level) > 1:
            lower, level = level, []
            for some in runs(len(lower), _FAN_IN):
                level.append(key := (f"combine-{name}", len(graph)))
                graph[key] = Task(key, _join, TaskRef(name), *map(TaskRef, lower[some]))
        [(outcomes, marks)] = _compute(graph, level)
        self._marks = self._marks or marks
        return outcomes

    @cached_property
    def _reading(self) -> tuple[dict[Any, Any], list[Any]]:
        return dict(self.frame.__dask_graph__()), self.frame.__dask_keys__()

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(mark.rows for mark in self._marks)]

    def _graph(self, work: object) -> tuple[str, dict[Any, Any]]:
        from dask.task_spec import Task

        name = f"twocultures-{uuid4().hex}"
        return name, {**self._reading[0], name: Task(name, bytes, packed(work))}

    def _visit(
        self, graph: dict[Any, Any], name: str, number: int, task: Callable[..., Any], *more: Any
    ) -> Any:
        from dask.task_spec import Task, TaskRef

        key, source = (f"visit-{name}", number), self._reading[1][number]
        known = (self._marks[number], self._starts[number]) if self._marks else (None, 0)
        # A plain read becomes part of the visit, so that its rows are never stored or sent to another worker.
        is_read = isinstance(graph[source], Task) and not graph[source].dependencies
        frame = graph[source] if is_read else TaskRef(source)
        graph[key] = Task(key, _open, task, TaskRef(name), frame, number, *known, *more)
        return key


def packed(work: object) -> bytes:
    """A pickle without any `Partitions` that the work refers to: a worker needs only its own."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            return (type(None), ()) if isinstance(value, Partitions) else super().reducer_override(value)

    Packer(buffer := io.BytesIO()).dump(work)
    return buffer.getvalue()


def lazily(frame: Any, work: Callable[[pd.DataFrame], Any]) -> Any:
    """`work` on each partition of a Dask DataFrame, computed only when it is asked for."""
    from dask import delayed

    return frame.map_partitions(_unpacked, delayed(packed(work)), meta=work(frame._meta))


def _unpacked(frame: pd.DataFrame, work: bytes) -> Any:
    return pickle.loads(work)(frame)


def _compute(graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
    from dask import threaded
    from dask.base import get_scheduler
    from dask.optimization import cull

    # Without a cluster, partitions are summed by threads of this process.
    try:
        with serial_algebra():
            return list((get_scheduler() or threaded.get)(cull(graph, keys)[0], keys))
    except TwoCulturesError:
        raise
    except Exception as error:
        raise DataError(f"A pass over the partitions failed with {type(error).__name__}: {error}") from error


def _open(
    task: Callable[..., Any],
    work: bytes,
    frame: pd.DataFrame,
    number: int,
    seen: _Mark | None,
    start: int,
    *more: Any,
) -> Any:
    return task(pickle.loads(work), Partition(frame, number, seen, start), *more)


def _attempt(request: Request, function: Callable[..., Any], *arguments: Any) -> Any:
    """A refusal travels as a value, so that it fails only its own request, and the first partition's is shown."""
    try:
        with np.errstate(**request.floating_errors):
            return function(*arguments)
    except TwoCulturesError as error:
        return error.with_traceback(None)


def _answer(requests: list[Request], partition: Partition) -> tuple[list[Any], list[_Mark]]:
    outcomes = [
        None if partition.number % request.step else _attempt(request, request.part, partition)
        for request in requests
    ]
    return outcomes, [] if partition.first_seen else [partition.mark]


def _join(work: bytes, *answers: tuple[list[Any], list[_Mark]]) -> tuple[list[Any], list[_Mark]]:
    def joined(request: Request, parts: list[Any]) -> Any:
        errors = [part for part in parts if isinstance(part, TwoCulturesError)]
        return errors[0] if errors else _attempt(request, reduce, request.combine, parts) if parts else None

    outcomes = [
        joined(request, [each[k] for each, _ in answers if each[k] is not None])
        for k, request in enumerate(pickle.loads(work))
    ]
    return outcomes, [mark for _, marks in answers for mark in marks]


def _cut(work: Any, partition: Partition, shares: int) -> list[pd.DataFrame | None]:
    table = work[0](partition)
    return [None if table is None else table[table.index % shares == share] for share in range(shares)]


def _finish(work: bytes, *tables: pd.DataFrame | None) -> Any:
    return pickle.loads(work)[1](pd.concat(tables).groupby(level=0).sum())
