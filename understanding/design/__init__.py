"""A formula on its training rows: how they are coded, and where they come from."""

from understanding.design.design import Design, read_weights, require_column_name

__all__ = ["Design", "read_weights", "require_column_name"]
