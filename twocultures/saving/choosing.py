"""What the command and a study save, and where they may put it."""

import os
from collections.abc import Iterable
from pathlib import Path

from prediction.risk.result import Risk
from twocultures.evidence.base import Evidence
from twocultures.paths import real
from twocultures.report.files import require_writable
from understanding.errors import OptionError
from understanding.fits import Fit

SUFFIX = ".tcmodel"


def is_saved_model(path: Path) -> bool:
    """By the name of its first member, which stands 30 bytes into a zip file."""
    with path.open("rb") as file:
        start = file.read(40)
    return start.startswith(b"PK") and start.endswith(b"model.json")


def require_model_path(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
    """A slip in the arguments must not cost another file."""
    require_writable(path, inputs)
    if (target := real(path)).suffix.lower() != SUFFIX and target.is_file() and not is_saved_model(target):
        raise OptionError(
            f"{os.fspath(path)!r} exists, and is not a saved model. Choose a name that ends in {SUFFIX}."
        )


def recommended_fit(comparison: Evidence) -> tuple[Fit, Risk]:
    if (name := comparison.recommended) is None:
        raise OptionError(
            "No model was saved, since none is recommended. To save one all the same, use: twocultures fit --save."
        )
    return comparison.fits[name], comparison.risks[name]
