"""Estimate how well a model predicts rows that it has not seen, which is its risk.

Start with `cross_validate`, which takes a formula or any model, such as a `Forest` or a `Tuned` one. Examples
assume ``import prediction as pred``, ``understanding as und``, ``twocultures as tc``, ``pandas as pd`` and
``numpy as np``.
"""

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

from understanding.habits import with_guesses

# The public names are listed in __init__.pyi, and each loads on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = with_guesses(_load, __name__, ["understanding"])
