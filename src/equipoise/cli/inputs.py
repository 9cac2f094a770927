"""From what the user typed to a game, and to checked places for the output."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from equipoise.cli.parsing import assignments, value_of
from equipoise.errors import InputError
from equipoise.formats import check_savable
from equipoise.formats.sources import file_of, source_of
from equipoise.report import check_picture
from equipoise.solutions.kinds import kind_of
from equipoise.storage import writable_path

if TYPE_CHECKING:
    from equipoise.games.base import Game


def open_game(spec: str, settings: Sequence[str] | None) -> Game:
    parameters = {name: value_of(text) for name, text in assignments("--set", settings).items()}
    return source_of(spec).build(parameters)


def is_finite(game: Game) -> bool:
    return kind_of(game) == "finite game"


def check_outputs(
    out: str | None = None,
    report: str | None = None,
    plot: str | None = None,
    animate: str | None = None,
    *,
    inputs: Sequence[str] = (),
) -> None:
    """Refuse, before any work, a file that cannot be written or would replace another in use."""
    taken = {os.path.realpath(file_of(spec)): "an input" for spec in inputs}
    taken = {path: role for path, role in taken.items() if os.path.exists(path)}
    for role, path in {"out": out, "report": report, "plot": plot, "animate": animate}.items():
        if path is None:
            continue
        place = os.path.realpath(writable_path(path))
        if place in taken:
            raise InputError(f"--{role} {path} would overwrite {taken[place]}; choose another name")
        taken[place] = f"the file of --{role}"
        if role == "out":
            check_savable("result", path)
        else:
            check_picture(role, path)
