"""Let several fits share their passes over the data, without any of them knowing.

Each runs in a thread. When all are waiting for a pass, or done, one pass answers them all.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from threading import Event
from typing import Any, NamedTuple

from understanding.cores import runs

type Scan = Callable[[list[Any]], list[Any]]


class _Waiting(NamedTuple):
    scan: Scan
    requests: list[Any]
    answer: Future[list[Any]]


_hand_over: ContextVar[Callable[[Scan, list[Any]], list[Any]] | None] = ContextVar("hand_over", default=None)


def shared(scan: Scan, requests: list[Any]) -> list[Any]:
    """``scan(requests)``, in one pass with those of any jobs that run `together` with this one."""
    hand_over = _hand_over.get()
    return scan(requests) if hand_over is None else hand_over(scan, requests)


def together[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], most: int = 64
) -> list[Result]:
    """`job` on each item, in order, with `most` at a time sharing their passes."""
    if len(items) == 1:
        return [job(items[0])]
    return [result for some in runs(len(items), most) for result in _in_step(job, items[some])]


def folds_in_a_pass(width: int) -> int:
    """How many folds may share a pass, since each brings a matrix of cross-products from every partition."""
    return min(max(2_000_000 // (width + 1) ** 2, 1), 64)


def _in_step[Item, Result](job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    queue: SimpleQueue[_Waiting | None] = SimpleQueue()
    stopped, answers = Event(), set[Future[list[Any]]]()

    def hand_over(scan: Scan, requests: list[Any]) -> list[Any]:
        answers.add(answer := Future[list[Any]]())
        try:
            if stopped.is_set():
                raise CancelledError
            queue.put(_Waiting(scan, requests, answer))
            return answer.result()
        finally:
            answers.discard(answer)

    def run(item: Item) -> Result:
        _hand_over.set(hand_over)
        try:
            return job(item)
        finally:
            queue.put(None)

    with ThreadPoolExecutor(len(items)) as pool:
        try:
            results, live = [pool.submit(copy_context().run, run, item) for item in items], len(items)
            while waiting := [each for _ in range(live) if (each := queue.get())]:
                live = len(waiting)
                _serve(waiting)
        finally:
            # After an interrupt or a failed pass, no thread may be left waiting.
            stopped.set()
            for answer in answers.copy():
                answer.cancel()
    return [result.result() for result in results]


def _serve(waiting: list[_Waiting]) -> None:
    by_scan = defaultdict(list)
    for each in waiting:
        by_scan[each.scan].append(each)
    for scan, group in by_scan.items():
        outcomes = iter(shared(scan, [request for each in group for request in each.requests]))
        for each in group:
            each.answer.set_result([next(outcomes) for _ in each.requests])
