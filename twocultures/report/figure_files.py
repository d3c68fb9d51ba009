"""The figures of a Markdown or LaTeX report, as files beside it."""

from __future__ import annotations

import hashlib
import re
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from twocultures.report.files import drafting, is_own_output
from understanding.display import Plot

if TYPE_CHECKING:
    from twocultures.report.pictures import Image


class FigureFiles:
    """A report lists its figures' digests. Only a file that the last report lists is replaced or removed."""

    def __init__(self, report: Path, kind: Literal["png", "pdf"]) -> None:
        self.report, self.kind = report, kind
        self.stem = re.sub(r"[^\w-]+", "-", report.stem)[:50] + "-figure-"
        self.contents: dict[Path, bytes] = {}
        listed = report.read_bytes() if report.is_file() and is_own_output(report) else b""
        self.earlier = {
            path
            for path in report.parent.glob(f"{self.stem}*.{kind}")
            if _is_plain_file(path) and _entry(path, path.read_bytes()).encode() in listed
        }

    def add(self, plot: Plot) -> tuple[str, Image]:
        """The name of the plot's file, and its image."""
        from twocultures.report.pictures import image_of

        image = image_of(plot, self.kind, owner=self.report.name)
        endings = (f"-{copy}" if copy > 1 else "" for copy in count(1))
        paths = (
            self.report.with_name(f"{self.stem}{len(self.contents) + 1}{end}.{self.kind}") for end in endings
        )
        path = next(path for path in paths if self._is_free(path, image.content))
        self.contents[path] = image.content
        return path.name, image

    def _is_free(self, path: Path, content: bytes) -> bool:
        if path in self.earlier or not path.exists(follow_symlinks=False):
            return True
        return _is_plain_file(path) and path.read_bytes() == content

    @property
    def entries(self) -> list[str]:
        return [_entry(path, content) for path, content in self.contents.items()]

    def draft(self, drafts: ExitStack) -> None:
        """Each takes its place when `drafts` closes without an error."""
        for path, content in self.contents.items():
            drafts.enter_context(drafting(path)).write_bytes(content)

    def remove_unused(self) -> None:
        for path in self.earlier - self.contents.keys():
            with suppress(OSError):
                path.unlink()


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _entry(path: Path, content: bytes) -> str:
    """It covers the name too, so that the user's copy of a figure is not taken for the figure."""
    return "figure " + hashlib.sha256(path.name.encode() + content).hexdigest()[:16]
