"""What a comparison has noticed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from understanding.display import Text
from understanding.display.rounding import show


def called(name: str) -> str:
    """A model's name in a sentence. A formula is quoted, or its end would run into the words after it."""
    return f'"{name}"' if "~" in name else name


@dataclass(frozen=True)
class Finding:
    """A cause or a trap. `numbers` holds its evidence, unrounded.

    For a trap, `risks` are the models' once it is avoided, and `code` makes the column for ``groups=``.
    """

    kind: str
    text: Text = field(repr=False)
    numbers: Mapping[str, float]
    models: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    code: str = ""
    risks: Mapping[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return show(self.text)
