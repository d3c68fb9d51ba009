"""What stands in for the rows that stay in their partitions, so that nothing can collect them unasked."""

import sys
from dataclasses import dataclass
from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from understanding.errors import DataError

SAMPLE_INSTEAD = "Run it on a sample that fits in memory, such as data.sample(frac=0.01).compute()."


def needs_all_rows(what: str, way_out: str = SAMPLE_INSTEAD) -> DataError:
    return DataError(f"{what} needs all rows at once, but they are partitions of a Dask DataFrame. {way_out}")


@dataclass(frozen=True, eq=False)
class Absent(NDArrayOperatorsMixin):
    """`n` rows that are elsewhere. Any use but counting them is refused."""

    n: int

    def __len__(self) -> int:
        return self.n

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise needs_all_rows("This")

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


def absent(n: int) -> Any:
    """In place of any array with a value for each row."""
    return Absent(n)


def is_partitioned(data: object) -> bool:
    """Dask is never imported here: whoever has one of its frames has imported it."""
    frames = sys.modules.get("dask.dataframe")
    return isinstance(data, (Absent, getattr(frames, "DataFrame", Absent)))
