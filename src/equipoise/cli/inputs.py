"""From what the user typed to a game, and to checked places for the output."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from equipoise.cli.parsing import assignments, value_of
from equipoise.core.errors import InputError
from equipoise.core.storage import as_path, writable_path
from equipoise.files import check_savable
from equipoise.games.sources import file_of, source_of
from equipoise.report import check_picture

if TYPE_CHECKING:
    from equipoise.core.game import Game


def open_game(spec: str, settings: Sequence[str] | None) -> Game:
    parameters = {name: value_of(text) for name, text in assignments("--set", settings).items()}
    return source_of(spec).build(parameters)


def check_outputs(
    out: str | None = None,
    report: str | None = None,
    plot: str | None = None,
    animate: str | None = None,
    *,
    checkpoint: str | None = None,
    inputs: Sequence[str] = (),
) -> None:
    """Refuse, before any work, a file that cannot be written or would replace another in use."""
    files = (as_path(file_of(spec)) for spec in inputs)
    taken = {file: "an input" for file in files if os.path.isfile(file)}
    pictures = {"report": report, "plot": plot, "animate": animate}
    for role, path in {"out": out, **pictures, "checkpoint": checkpoint}.items():
        if path is None:
            continue
        place = writable_path(path)
        for other, use in taken.items():
            if _same_file(place, other):
                raise InputError(f"--{role} {path} would overwrite {use}; choose another name")
        taken[place] = f"the file of --{role}"
        if role == "out":
            check_savable("result", path)
        elif role in pictures:
            check_picture(role, path)


def _same_file(first: Path, second: Path) -> bool:
    """The system knows of files that exist; two new names must differ in more than their case."""
    exist = os.path.exists(first), os.path.exists(second)
    if any(exist):
        return all(exist) and os.path.samefile(first, second)
    return os.path.realpath(first).casefold() == os.path.realpath(second).casefold()
