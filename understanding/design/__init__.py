"""A formula on its training rows: how they are coded, and where they come from."""

from understanding.design.batch import Batch, read_weights, require_column_name
from understanding.design.design import Design

__all__ = ["Batch", "Design", "read_weights", "require_column_name"]
