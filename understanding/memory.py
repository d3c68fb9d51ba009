"""How much more memory this process may take: the machine, its container and its own limits all bind."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the limit, the use, and the cache that can be reclaimed.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_memory() -> int:
    """In bytes."""
    return max(
        0, min(psutil.virtual_memory().available, *_under_process_limits(), *_under_cgroups(), sys.maxsize)
    )


def _under_process_limits() -> Iterator[int]:
    if sys.platform == "linux":  # other systems do not enforce them
        import resource

        used = psutil.Process().memory_info()
        for kind, size in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - size


def _under_cgroups() -> Iterator[int]:
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, use, cache = _CGROUP_FILES[controller]
        # Every ancestor's limit binds too. A container sees its own group as the root.
        for group in (Path(own), *Path(own).parents):
            folder = CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # absent, or "max"
                statistics = dict(
                    entry.split() for entry in (folder / "memory.stat").read_text().splitlines()
                )
                held = int((folder / use).read_text()) - int(statistics.get(cache, 0))
                yield int((folder / limit).read_text()) - held
