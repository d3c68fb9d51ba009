"""A formula on its training rows: how they are coded, and where they come from."""

from understanding.design.batch import Batch, require_column_name
from understanding.design.design import Design
from understanding.design.weights import read_weights

__all__ = ["Batch", "Design", "read_weights", "require_column_name"]
