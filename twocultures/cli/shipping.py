"""What the commands for saved models do."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from typer import Context, Exit

import twocultures as tc
from twocultures.cli.actions import deliver, given, send, tell
from twocultures.cli.options import READING, as_flags
from twocultures.names import EXAMPLE, load_table
from twocultures.paths import expanded
from twocultures.report.files import require_writable
from twocultures.report.writing import require_report_path
from twocultures.scoring.files import Scorer, conformer_for, require_format, write_scored
from twocultures.tables.pieces import Piece, piece_of, read_pieces
from understanding.errors import OptionError


def predict(context: Context) -> None:
    out, notes = None if context.params["out"] == "-" else context.params["out"], list[str]()
    require_format(out)
    if out is not None:
        require_writable(out, _inputs(context))
        if (folder := expanded(context.params["file"])).is_dir() and expanded(out).resolve().is_relative_to(
            folder.resolve()
        ):
            raise OptionError(f"{out!r} is inside the folder that is read. Choose another place.")
    fit, reading = tc.load(context.params["model"]), given(context, *READING)
    scorer = Scorer(
        fit, conformer_for(fit, reading, notes), **given(context, "intervals", "level", "reasons", "unseen")
    )
    try:
        write_scored(scorer, _pieces(context.params["file"], reading, notes), out, context.params["verbatim"])
    except BrokenPipeError:  # a reader that stops early, as head does, is no failure
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    _tell_notes([*notes, *fit.problems])
    tell("\n".join([*scorer.account(), *([f"Wrote {out}"] if out else [])]))


def drift(context: Context) -> None:
    for path in context.params["report"] or ():
        require_report_path(path, _inputs(context))
    fit, reading, notes = tc.load(context.params["model"]), given(context, *READING), list[str]()
    conform = conformer_for(fit, reading, notes, outcomes=True)
    new = _joined([conform(piece) for piece in _pieces(context.params["file"], reading, notes)])
    _tell_notes(notes)
    deliver(found := tc.drift(fit, new), context, new)
    if context.params["check"] and found.drifted:
        raise Exit(1)


def sql(context: Context) -> None:
    fit, of = tc.load(context.params["model"]), context.params["of"]
    of = next((each for each in fit.target.classes if str(each) == of), of)
    send(tc.to_sql(fit, of=of, **given(context, "dialect", "unseen")) + "\n", sys.stdout)


def migrate(context: Context) -> None:
    old, new = context.params["old"], context.params["new"]
    tell(f"Wrote {tc.migrate(old, new, allow_private=context.params['allow_private'])}")


def _inputs(context: Context) -> list[Path]:
    source = context.params["file"]
    return [expanded(context.params["model"]), Path("/dev/stdin") if source == "-" else expanded(source)]


def _pieces(source: str, reading: Mapping[str, Any], notes: list[str]) -> Iterator[Piece]:
    if source.startswith(EXAMPLE):
        return iter([piece_of(load_table(source, Path(), (), reading))])
    return read_pieces(expanded(source), reading, notes)


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Factors keep their codes, whichever levels each piece had."""

    def column(name: str) -> Any:
        parts = [frame[name] for frame in frames]
        if all(part.dtype == "category" for part in parts):
            return pd.api.types.union_categoricals(
                [part.cat.set_categories(part.cat.categories.astype(object)) for part in parts],
                ignore_order=True,
            )
        return pd.concat(parts).array

    return pd.DataFrame(
        {name: column(name) for name in frames[0]}, frames[0].index.append([f.index for f in frames[1:]])
    )


def _tell_notes(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        tell(f"Note: {as_flags(note)}")
