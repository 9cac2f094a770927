"""Games and results in files. The suffix picks the format, whose code loads only when needed."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from equipoise.errors import InputError
from equipoise.solutions.kinds import kind_of
from equipoise.storage import PathLike, as_path, atomic_write, is_archive, reading

if TYPE_CHECKING:
    from equipoise.formats.tables.sheet import Sheet

TABLE_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx", ".dta"

_SAVED_SUFFIXES = ".eqp", ".json", ".zip", ".npz"  # the saved format is a zip of NumPy's arrays
_SUPPORTED = (
    f"use .eqp or .json for Equipoise's own format, {', '.join(TABLE_SUFFIXES)} for a table, "
    f"or .nfg for Gambit's"
)
# Suffixes for which there is better advice.
_OTHER_SUFFIXES = {
    **dict.fromkeys((".xls", ".xlsm", ".xlsb", ".ods"), "a workbook must be an .xlsx file"),
    **dict.fromkeys((".html", ".htm"), "a page is written by --report, or eq.write_report"),
    **dict.fromkeys((".png", ".svg", ".pdf"), "a plot is written by --plot, or solution.plot()"),
    ".gif": "an animation is written by --animate, or eq.animate",
    ".py": "Python source is neither saved nor loaded; the command line takes FILE.py:NAME",
    ".efg": "of Gambit's formats only .nfg is supported",
}


def load(path: PathLike | Any) -> Any:
    """Open a game file, a game table in a data frame, or anything that `save` wrote.

    Tables are `.csv`, `.tsv`, `.txt`, `.xlsx` or `.dta`; Gambit's files are `.nfg`. Any other
    file must be a saved one. No code in a file is run, and a finite solution is certified anew.
    """
    if "pandas" in sys.modules and isinstance(path, sys.modules["pandas"].DataFrame):
        from equipoise.formats.tables.frames import sheet_of
        from equipoise.formats.tables.game_table import read_game

        return read_game(sheet_of(path), None)
    with reading(path) as file:
        suffix = checked_suffix(file)
        if suffix in TABLE_SUFFIXES:
            from equipoise.formats.tables.game_table import read_game

            return read_game(read_sheet(file), file.stem)
        if suffix == ".nfg":
            from equipoise.formats import nfg

            return nfg.read(file)
        if suffix != ".json" and not is_archive(file):
            cause = f"{_named(suffix)} tells no format that can be read"
            if suffix == ".eqp":
                cause = "the file is damaged, cut short or not one that Equipoise saved"
            raise InputError(f"{cause}; {_SUPPORTED}")
    from equipoise.formats import saved

    return saved.read(path)


def save(game_or_solution: Any, path: PathLike) -> None:
    """Write a finite game, a solution, a learned result or a sweep, whole or not at all.

    A table's suffix gives the game table, or a result's tidy table; `.nfg` gives Gambit's file.
    `.json` gives the saved format as JSON, and `.eqp` as a zip.
    """
    thing = game_or_solution
    check_savable(kind_of(thing), path)
    suffix = checked_suffix(path)
    if suffix in TABLE_SUFFIXES:
        _write_table(thing, path, suffix)
    elif suffix == ".nfg":
        from equipoise.formats import nfg

        with atomic_write(path) as file:
            nfg.write(thing, file)
    else:
        from equipoise.formats import saved

        saved.write(thing, path)


def to_frame(game_or_solution: Any) -> Any:
    """A pandas frame of a finite game's table, or of a result's tidy table."""
    from equipoise.formats.tables.frames import frame_of
    from equipoise.formats.tables.tidy import columns_of

    check_savable(kind_of(game_or_solution), "table.csv")
    return frame_of(columns_of(game_or_solution))


def check_savable(kind: str, path: PathLike) -> None:
    """Refuse a format that cannot hold this kind of thing."""
    suffix = checked_suffix(path)
    if kind == "continuous game":
        raise InputError(
            "a continuous game is Python code, so keep its source; its solutions can be saved"
        )
    # The end of a name such as `hunt-0.95` is no suffix.
    if any(map(str.isalpha, suffix)) and suffix not in (*_SAVED_SUFFIXES, *TABLE_SUFFIXES, ".nfg"):
        raise InputError(f"cannot write {path}: {_named(suffix)} is not supported; {_SUPPORTED}")
    if suffix == ".nfg" and kind != "finite game":
        raise InputError(f"cannot write {path}: an .nfg file holds only a game; use .eqp or .csv")


def check_policy_savable(game: Any, path: PathLike | None) -> None:
    """Refuse, before any work, a game whose policies this file could not hold."""
    if path and kind_of(game) == "continuous game" and checked_suffix(path) not in TABLE_SUFFIXES:
        from equipoise.formats.saved.continuous import recorded

        recorded(game.feasible)


def checked_suffix(path: PathLike) -> str:
    suffix = as_path(path).suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise InputError(f"the suffix {suffix} does not fit here: {_OTHER_SUFFIXES[suffix]}")
    return suffix


def _named(suffix: str) -> str:
    return f"the suffix {suffix}" if suffix else "a name without a suffix"


def read_sheet(file: Path) -> Sheet:
    from equipoise.formats.tables import delimited, frames, workbook

    readers = {".xlsx": workbook.read, ".dta": frames.read_stata}
    return readers.get(file.suffix.lower(), delimited.read)(file)


def _write_table(thing: Any, path: PathLike, suffix: str) -> None:
    from equipoise.formats.tables import delimited, frames, tidy, workbook

    columns = tidy.columns_of(thing)
    with atomic_write(path) as file:
        if suffix == ".xlsx":
            workbook.write({"table": columns, **tidy.further_pages(thing)}, file)
        elif suffix == ".dta":
            frames.write_stata(columns, file)
        else:
            delimited.write(columns, file, "\t" if suffix == ".tsv" else ",")
