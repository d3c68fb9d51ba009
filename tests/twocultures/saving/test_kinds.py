"""The table of kinds describes today's classes."""

from functools import cached_property

import pytest

from twocultures.saving.kinds import kind_named, table
from twocultures.saving.packing import attributes_of


@pytest.mark.parametrize("name", table())
def test_a_kind_accounts_for_every_field_of_its_class(name):
    kind = kind_named(name)
    assert table()[name]["class"] == f"{kind.cls.__module__}:{kind.cls.__qualname__}"
    assert set(table()[name]) <= {
        "class",
        "fields",
        "kept",
        "dropped",
        "loose",
        "registry",
        "prepare",
        "private",
    }
    if kind.registry is None and not issubclass(kind.cls, str):
        assert {*kind.fields.values(), *kind.dropped} == set(attributes_of(kind.cls))
    assert "type" not in kind.fields and not kind.fields.keys() & kind.kept.keys()
    assert not any(stored.startswith("_") for stored in (*kind.fields, *kind.kept))
    for word in table()[name].get("kept", "").split():
        attribute = word.rpartition("=")[2]
        assert "." in attribute or isinstance(getattr(kind.cls, attribute), cached_property)
