"""Set likelihood and cross-validated risk side by side, and report and save the results.

Start with `compare`. `read_table` reads files, and `datasets` has example data. Examples assume
``import twocultures as tc``, ``understanding as und``, ``prediction as pred``, ``pandas as pd`` and
``numpy as np``.
"""

from importlib.util import find_spec
from pathlib import Path

import lazy_loader

# A file in the user's folder comes first on the path. Finding it does not run it.
for _name in ("understanding", "prediction"):
    if (
        (_found := find_spec(_name))
        and _found.origin
        and not Path(_found.origin).with_name("__init__.pyi").exists()
    ):
        raise ImportError(f"{_found.origin} hides the package {_name!r}, which twocultures needs. Rename it.")

from understanding.habits import with_guesses  # noqa: E402

# The public names are listed in __init__.pyi, and each loads on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = with_guesses(_load, __name__, ["understanding", "prediction"])
