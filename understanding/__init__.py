"""What the data say, if the model is right."""

import sys

import lazy_loader

from understanding.retired import RetiredModules

sys.meta_path.append(RetiredModules)

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
