"""How well a model does on rows that it has not seen."""

from importlib.util import find_spec
from pathlib import Path

import lazy_loader

# A file in the user's folder comes first on the path. Finding it does not run it.
if (
    (_found := find_spec("understanding"))
    and _found.origin
    and not Path(_found.origin).with_name("__init__.pyi").exists()
):
    raise ImportError(
        f"{_found.origin} hides the package 'understanding', which twocultures needs. Rename it."
    )

import understanding  # noqa: F401  (it explains the modules that old pickles ask for)

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
