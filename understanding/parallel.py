"""Run independent tasks here, on worker processes where that pays, or on a Dask cluster, with the same results."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from understanding.display.progress import track
from understanding.errors import require_whole

# Starting worker processes, which must import the numerical stack, costs about this long.
_START_UP_SECONDS = 2.0
# A task whose own threads use this share of the cores, as a forest's do, leaves workers little to win.
_BUSY = 0.7


def run_tasks[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int | None, description: str
) -> list[Result]:
    """`work` on each task, in order. `work` holds the data, and the tasks are small.

    Unless ``jobs=1``, an active Dask client takes them. Without one, ``jobs=None`` times the first tasks to
    see whether worker processes pay.
    """
    if jobs is not None and jobs != -1:
        require_whole("jobs", jobs, 1)
    client = _active_client() if jobs != 1 and len(tasks) > 1 else None
    results = _on_this_machine(work, tasks, jobs) if client is None else _on_cluster(client, work, tasks)
    return list(track(results, len(tasks), description))


def _active_client() -> Any:
    """The user's client, if there is one. A task that already runs on a worker keeps its work to itself."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


def _on_this_machine[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int | None
) -> Iterator[Result]:
    done, quickest = 0, (float("inf"), 0.0)
    while done < len(tasks) and jobs in (None, 1):
        started, used = time.perf_counter(), time.process_time()
        result = work(tasks[done])
        # The quickest is free of imports and compilation.
        done, quickest = done + 1, min(quickest, (time.perf_counter() - started, time.process_time() - used))
        yield result
        if jobs is None and done > 1 and _processes_pay(*quickest, len(tasks) - done):
            break
    if done < len(tasks):
        from joblib import Parallel, delayed

        workers = Parallel(jobs or -1, return_as="generator", initializer=_end_with, initargs=(os.getpid(),))
        yield from workers(delayed(work)(task) for task in tasks[done:])


def _end_with(owner: int) -> None:
    """In a worker: a process that is killed cannot stop its workers, so they watch for its end."""
    import psutil

    def watch(parent: int) -> None:
        while os.getppid() == parent and psutil.pid_exists(owner):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def _processes_pay(seconds: float, processor_seconds: float, left: int) -> bool:
    if seconds * left <= 3 * _START_UP_SECONDS:
        return False
    from joblib import cpu_count

    return processor_seconds < _BUSY * cpu_count() * seconds


def _on_cluster[Task, Result](
    client: Any, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    import cloudpickle
    from joblib import Parallel, delayed, parallel_config

    with warnings.catch_warnings():
        # Scattered data would die with their worker. Sent as a task, the scheduler can hand them out again.
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = client.submit(pickle.loads, cloudpickle.dumps(work), pure=False)
    try:
        with parallel_config(backend="dask", client=client):
            parallel = Parallel(return_as="generator")
        yield from parallel(delayed(_apply)(sent, task) for task in tasks)
    finally:
        # After an error or an interrupt, this also cancels the tasks that wait for it.
        sent.cancel()


def _apply(work: Callable[[Any], Any], task: Any) -> Any:
    return work(task)
