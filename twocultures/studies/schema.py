"""Version 1 of the study file, and messages that point at the key at fault."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from twocultures.names import settings_of
from understanding.errors import OptionError, TwoCulturesError, nearest

FORMAT_VERSION = 1
MOST_BYTES = 10**6
# tomllib takes time and memory in the square of a key's parts.
_DEEP_KEY = re.compile(rb"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_WORDING = {"dictionary": "table", "valid ": "", "Input should": "Must", r" or instance of \w+": ""}


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


type _Words = Annotated[
    list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


def _short_for(key: str) -> BeforeValidator:
    """Text in place of a table stands for the table's main key."""
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


class Data(_Section):
    """Beyond `file` and `test`, the options of `read_table`."""

    file: str
    test: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: list[str | int | float] | None = None
    text: _Words | None = None
    totals: str | None = None


class Plan(_Section, extra="allow"):
    kind: str = "kfold"


class Model(_Section, extra="allow"):
    kind: str = "regression"
    formula: str
    tune: bool | dict[str, list[Any]] = False
    impute: bool | Literal["multiple"] = False
    auxiliary: _Words = []


class Outputs(_Section):
    report: _Words = []
    results: str | None = None
    model: str | None = None
    allow_private: bool = False
    tolerance: float = Field(default=1e-6, ge=0, lt=1)


class StudyFile(_Section):
    format_version: int
    title: str | None = None
    about: str = ""
    seed: int = Field(default=0, ge=0)
    family: str | None = None
    event: str | int | bool | None = None
    weights: str | None = None
    weights_are: Literal["precision", "counts", "sampling"] | None = None
    groups: str | None = None
    metric: str | None = None
    missing: Literal["drop", "impute"] = "drop"
    time: str | None = None
    data: Annotated[Data, _short_for("file")]
    plan: Annotated[Plan, _short_for("kind")] = Plan()
    models: dict[str, Annotated[Model, _short_for("formula")]] = Field(min_length=1)
    outputs: Outputs = Outputs()


def read_study_file(path: Path) -> StudyFile:
    try:
        with path.open("rb") as stream:
            raw = stream.read(MOST_BYTES + 1)
        if len(raw) > MOST_BYTES:
            raise OptionError(f"{path} is over 1 MB, the limit for a study file. Is it the data?")
        if _DEEP_KEY.search(raw):
            raise OptionError(f"{path} has a key of over 32 parts, which no study needs.")
        content = tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read the study file {str(path)!r}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path} is not a study file in TOML: {error}.") from error
    with at_key(path, "format_version"):
        require_version(content.get("format_version"), FORMAT_VERSION)
    try:
        return StudyFile.model_validate(content)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        keys = _keys_in(content, fault["loc"], missing=fault["type"] == "missing")
        raise OptionError(f"{path}, at {_dotted(keys)}: {_explain(fault, error)}") from None


def require_version(found: object, known: int) -> None:
    if type(found) is int and found > known:
        raise OptionError(
            f"Version {found} is newer than this twocultures reads ({known}). Upgrade twocultures."
        )
    if type(found) is not int or found < 1:
        raise OptionError(f"The file must begin with format_version = {known}.")


@contextmanager
def at_key(path: Path, *keys: str) -> Iterator[None]:
    try:
        yield
    except TwoCulturesError as error:
        raise type(error)(f"{path}, at {_dotted(keys)}: {error}") from error


def typed_setting(kind: type, name: str, value: object) -> Any:
    """A value from the file, held to the type that the model or plan declares for that setting."""
    if name not in settings_of(kind):
        raise OptionError(f"Unknown setting {name!r}. {nearest(name, settings_of(kind))}")
    declared = TypeAdapter(get_type_hints(kind)[name], config=ConfigDict(arbitrary_types_allowed=True))
    try:
        # By way of JSON, which like TOML has lists where the setting may be a tuple.
        return declared.validate_json(json.dumps(value, default=str), strict=True)
    except ValidationError as error:
        raise OptionError(_explain(error.errors()[0], error)) from None


def _keys_in(content: Any, location: Iterable[str | int], *, missing: bool) -> list[str]:
    """The part of a fault's location that the user wrote; the rest names branches of a union."""
    keys = []
    for key in location:
        if not isinstance(content, dict) or not (missing or key in content):
            break
        keys.append(str(key))
        content = content.get(key)
    return keys


def _dotted(keys: Iterable[str]) -> str:
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False) for key in keys
    )


def _explain(fault: Mapping[str, Any], error: ValidationError) -> str:
    if fault["type"] == "extra_forbidden":
        *section, key = fault["loc"]
        known = (StudyFile.model_fields[section[0]].annotation if section else StudyFile).model_fields  # type: ignore[union-attr]
        if section and key in StudyFile.model_fields:
            return "This key belongs at the top of the file, above the first [section]."
        return f"Unknown key. {nearest(key, known)}"
    if fault["type"] in ("missing", "too_short"):
        return "This is required."
    alternatives = [
        other["msg"]
        for other in error.errors()
        if other["loc"][:-1] == fault["loc"][:-1] and other["input"] is fault["input"]
    ]
    message = " or ".join(dict.fromkeys(alternatives)).replace(" or Input should be", " or")
    for pattern, wording in _WORDING.items():
        message = re.sub(pattern, wording, message)
    return f"{message.replace('a integer', 'a whole number')}, not {fault['input']!r}."
