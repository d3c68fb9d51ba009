"""Everything that the product raises on purpose."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class TwoCulturesError(Exception):
    """Root of the product's errors. The message names the cause and the way out."""


class FormulaError(TwoCulturesError):
    """The formula cannot be read, or asks for something that formulas may not do."""


class DataError(TwoCulturesError):
    """The data do not suit the model or the plan."""


class OptionError(TwoCulturesError):
    """A setting has a value that it cannot take."""


class NotOffered(OptionError, AttributeError):
    """This kind of fit has no such method or attribute."""


class FitError(TwoCulturesError):
    """A model could not be fitted, or could not predict."""


class TwoCulturesWarning(UserWarning):
    """Root of the product's warnings."""


@contextmanager
def naming(model: str | None, where: str = "") -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except TwoCulturesError as error:
        if model is None:
            raise
        raise type(error)(f"Model {model!r}{where}: {error}") from error.__cause__


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join items for a message: ``a, b and c``, or ``a, b and 9 more``."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """``1 row`` or ``1,200 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the closest known name, or lists the names when none is close."""
    names = [str(item) for item in known]
    folded = {item.strip().casefold(): item for item in names}
    if close := get_close_matches(str(name).casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The choices are {listing(map(repr, names), most=12)}." if names else "There are none."


def require_choice(setting: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise OptionError(f"Unknown {setting} {value!r}. {nearest(value, choices)}")


def require_whole(setting: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise OptionError(f"{setting} must be a whole number of at least {least}, not {value!r}.")


def single_group(name: object) -> DataError:
    return DataError(f"Clustered errors need at least 2 groups, but {name!r} has 1. Leave out groups=.")
