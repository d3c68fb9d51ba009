"""Hashes that are the same in every partition, process and library version."""

from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from understanding.arrays import Ints
from understanding.data.columns import Column, Factor

type Keys = NDArray[np.uint64]

# Enough for an interval by bucket to be within about 1% of one by row.
BUCKETS = 4096
_ROWS_OF_TEXT = 1000


def mixed(keys: Keys) -> Keys:
    """The output function of Steele, Lea and Flood's SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.bitwise_xor(keys, keys >> 31)


def keys_of(column: Column) -> Keys:
    """A key for each value of a complete column, whatever dtype or order of levels holds it."""
    if isinstance(column, Factor):
        keys = np.zeros(len(column.levels), dtype=np.uint64)
        for code in np.flatnonzero(column.counts()):
            keys[code] = _key_of(column.levels[code])
        return keys[column.codes]
    keys = (column + 0.0).view(np.uint64)
    # Floats would merge large identifiers.
    return (
        np.where(np.abs(column) < 2**53, keys, column.view(np.uint64)) if column.dtype.kind == "i" else keys
    )


def _key_of(level: object) -> int:
    if isinstance(level, int | float):
        return int(keys_of(np.array([level if abs(level) < 2**63 else float(level)]))[0])
    return int.from_bytes(blake2b(str(level).encode(errors="replace"), digest_size=8).digest())


def buckets_of(column: Column, seed: int) -> Ints:
    """The bucket of each value: a group's label, or a row's position."""
    salt = mixed(np.array([seed % 2**64], dtype=np.uint64))
    return (mixed(mixed(keys_of(column)) ^ salt) % np.uint64(BUCKETS)).astype(np.intp)


def content_key(frame: pd.DataFrame) -> int:
    """A hash of a table's rows, in whatever order they come. It is to be compared within one process or cluster."""
    is_number = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)
    keys = np.zeros(len(frame), dtype=np.uint64)
    for place in np.flatnonzero(is_number):
        # The last 12 bits are rounded away: they change when a sum is taken in another order.
        bits = frame.iloc[:, place].to_numpy(float, na_value=np.nan).view(np.uint64) + np.uint64(2**11)
        keys += np.right_shift(bits, 12, out=bits)
        keys *= np.uint64(0x9E3779B97F4A7C15)
    keys = mixed(keys)
    if len(frame) and not is_number.all():
        # Text is slow to hash, so only some rows' is read: those with the least keys, which no order changes.
        few = np.flatnonzero(
            keys <= max(int(keys.min()), (2**64 - 1) * _ROWS_OF_TEXT // max(len(keys), _ROWS_OF_TEXT))
        )
        text = pd.util.hash_pandas_object(frame.iloc[few, ~is_number], index=False)
        keys[few] = mixed(keys[few] ^ text.to_numpy())
    return int(keys.sum())
