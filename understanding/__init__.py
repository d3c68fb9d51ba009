"""Fit formulas to understand: estimates, intervals, tests, effects and checks.

Start with `fit`. Any other model, such as `Ridge` or `Mixed`, is made from a formula and then fitted with its
``fit`` method. Examples assume ``import understanding as und``, ``prediction as pred``, ``twocultures as tc``,
``pandas as pd`` and ``numpy as np``.
"""

import sys

import lazy_loader

from understanding.habits import with_guesses
from understanding.retired import RetiredModules

sys.meta_path.append(RetiredModules)

# The public names are listed in __init__.pyi, and each loads on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = with_guesses(_load, __name__)
