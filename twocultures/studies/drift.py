"""Differences between stored results and new ones."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from understanding.formula.spelling import with_columns

MOST_SHOWN = 20
# Wording and library versions may change without any result changing.
_NOT_RESULTS = ("summary", "verdict", "versions")
_ROW_NAMES = ("model", "class", "term", "name")
_ZERO_BOUNDED = ("delta", "delta_lower", "delta_upper", "joint_lower", "joint_upper")


def drift(stored: Mapping[str, Any], new: Mapping[str, Any], tolerance: float) -> list[str]:
    """A line for each stored value that changed by more than `tolerance`, relative to its size."""
    results = {key: value for key, value in stored.items() if key not in _NOT_RESULTS}
    lines = list(_differences(results, new, "", tolerance))
    if not lines:
        return []
    more = [f"and {len(lines) - MOST_SHOWN:,} more"] if len(lines) > MOST_SHOWN else []
    before, now = stored.get("versions", {}), new["versions"]
    libraries = {name: version for name, version in before.items() if name != "twocultures"}
    versions = list(_differences(libraries, now, "versions", 0))
    return [
        "The results differ from the stored ones:",
        *(f"  {line}" for line in lines[:MOST_SHOWN] + more + versions),
        *_other_release(before.get("twocultures"), now.get("twocultures")),
    ]


def _other_release(stored: str | None, now: str | None) -> list[str]:
    if stored is None or stored == now:
        return []
    return [
        f"The release differs: twocultures {stored} stored these results, and this is {now}. Its changelog lists "
        "the defaults that have changed. To accept the new results, run the study without --check."
    ]


def _differences(stored: Any, new: Any, where: str, tolerance: float, floor: float = 0) -> Iterator[str]:
    """Keys that only the new results have are no drift: a later release may report more."""
    if isinstance(stored, dict) and isinstance(new, dict):
        for key, value in stored.items():
            place = f"{where}.{key}".lstrip(".")
            yield from _differences(value, new.get(key, "absent"), place, tolerance, _scale(stored, key))
    elif isinstance(stored, list) and isinstance(new, list):
        if len(stored) != len(new):
            yield f"{where}: had {len(stored)} rows, now {len(new)}"
        for at, (old_row, new_row) in enumerate(zip(stored, new, strict=False)):
            names = [str(old_row[key]) for key in _ROW_NAMES if isinstance(old_row, dict) and key in old_row]
            yield from _differences(old_row, new_row, f"{where}[{', '.join(names) or at}]", tolerance)
    elif isinstance(stored, float) and isinstance(new, int | float):
        if not math.isclose(stored, new, rel_tol=tolerance, abs_tol=tolerance * floor):
            yield f"{where}: was {stored:.10g}, now {new:.10g}"
    elif stored != new and not (where.endswith(".term") and _unquoted(stored) == _unquoted(new)):
        yield f"{where}: was {stored!r:.70}, now {new!r:.70}"


def _unquoted(term: object) -> str:
    """``Q("a b")`` and the same in backticks are one column."""
    return with_columns(str(term), str)


def _scale(row: Mapping[str, Any], key: str) -> float:
    """What a value near zero is measured against, since its own digits may be rounding error."""
    if key in ("gain", "p_value", "statistic", "r2", "adj_r2"):
        return 1.0
    scale = row.get("risk" if key in _ZERO_BOUNDED else "std_error")
    return abs(scale) if isinstance(scale, float) else 0.0
