"""The table of what a saved model may hold, from kinds.toml. Loading builds these classes and no others."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

# How the stored objects of each format version become those of the next: ``UPGRADES[1]`` takes one of version 1,
# as a dict with its "type", and returns it as version 2 has it.
UPGRADES: Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}


@dataclass(frozen=True)
class Kind:
    """A line of the table, with what it inherits. `fields` and `kept` map stored names to attributes."""

    name: str
    cls: type
    fields: Mapping[str, str]
    kept: Mapping[str, str]
    dropped: frozenset[str]
    loose: frozenset[str]
    registry: Mapping[str, Any] | None
    prepare: Callable[[Any], Any] | None
    private: str


@cache
def table() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("kinds.toml").read_text(encoding="utf-8"))


@cache
def _names() -> dict[str, str]:
    return {entry["class"]: name for name, entry in table().items()}


def _name_of(cls: type) -> str | None:
    return _names().get(f"{cls.__module__}:{cls.__qualname__}")


@cache
def kind_named(name: str) -> Kind:
    own = table()[name]
    cls = resolve_name(own["class"])
    entries = [table()[found] for base in reversed(cls.__mro__) if (found := _name_of(base))]
    entries = [entry for entry in entries if entry is own or "registry" not in entry]

    def words(key: str) -> list[str]:
        return [word for entry in entries for word in entry.get(key, "").split()]

    def attributes(key: str) -> dict[str, str]:
        return {word.partition("=")[0]: word.rpartition("=")[2] for word in words(key)}

    return Kind(
        name,
        cls,
        attributes("fields"),
        attributes("kept"),
        frozenset(words("dropped")),
        frozenset(words("loose")),
        resolve_name(own["registry"]) if "registry" in own else None,
        resolve_name(words("prepare")[-1]) if words("prepare") else None,
        next((entry["private"] for entry in entries if "private" in entry), ""),
    )


def kind_of(value: Any) -> Kind | None:
    """That of the value's own class; or that of a parent, if its registry has such a value under the same name."""
    for base in type(value).__mro__:
        if (name := _name_of(base)) is None:
            continue
        kind = kind_named(name)
        if kind.registry is None:
            if base is type(value):
                return kind
        elif type(kind.registry.get(value.name)) is type(value):
            return kind
    return None
