"""A column's values in labels and sentences."""

import pandas as pd

from understanding.data.dataset import Dataset


def written(value: float, data: Dataset, column: str) -> str:
    """Six digits of a number; or a date, which is held as days since 1970."""
    if data.resolve(column) not in data.dates:
        return f"{value:.6g}"
    return str(pd.to_datetime(value, unit="D").round("s")).removesuffix(" 00:00:00")
