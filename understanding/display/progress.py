"""A progress bar for long work: on standard error, on a terminal only, and one at a time."""

from __future__ import annotations

import math
import multiprocessing
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from understanding.display.rounding import visible

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.0  # seconds; quicker work shows nothing
_REDRAW = 0.1
_outermost = threading.Lock()


def track[Item](
    items: Iterable[Item], total: int | None = None, description: str = "Working"
) -> Iterator[Item]:
    """Yield the items. A loop inside another tracked loop, or in a worker process, shows nothing."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty() and not multiprocessing.parent_process()
    if not on_terminal or not _outermost.acquire(blocking=False):
        yield from items
        return
    bar, due = None, time.monotonic() + PATIENCE
    try:
        for done, item in enumerate(items, start=1):
            yield item
            if (now := time.monotonic()) >= due:
                if bar is None:
                    bar = _new_bar(description, total, done)
                    bar.start()
                bar.update(bar.task_ids[0], completed=done, refresh=True)
                due = now + _REDRAW
    finally:
        _outermost.release()
        if bar is not None:
            bar.stop()


def _new_bar(description: str, total: int | None, done: int) -> Progress:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        # The default window of 30 seconds would hold too few slow tasks to time them.
        speed_estimate_period=math.inf,
        console=Console(file=sys.stderr, force_terminal=True, force_jupyter=False),
        transient=True,
        # No drawing thread, and what the work prints stays on its own stream.
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(visible(description)[:28], total=total or None, completed=done)
    return bar
