"""Games and results in files. The suffix picks the format, whose code loads only when needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError
from equipoise.core.game import Game
from equipoise.core.kinds import BACK_ENDS, KINDS, back_end, noun_of, package
from equipoise.core.objectives import Cost
from equipoise.core.storage import (
    Archive,
    PathLike,
    as_path,
    atomic_write,
    decoding,
    is_archive,
    is_json,
    read_archive,
    reading,
    write_archive,
)
from equipoise.tables import TABLE_SUFFIXES, is_frame, read_sheet

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame
    from equipoise.tables.sheet import Columns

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
    """Open a finite game, or anything that `save` wrote.

    No code in a file is run. A finite solution is certified anew; a continuous one has its policy,
    but no game.

    Args:
        path: A game table (`.csv`, `.tsv`, `.txt`, `.xlsx`, `.dta`, or a pandas frame), Gambit's
            `.nfg`, or a saved `.eqp` or `.json`.

    Returns:
        A `FiniteGame`, a solution, a `Learned` or a `Sweep`, as the file has it.

    Raises:
        InputError: The file is missing or unsound. The message names the place and the cause.

    Examples:
        >>> eq.save(eq.games.hunt(), "hunt.csv")
        >>> eq.load("hunt.csv").players
        ('A', 'B', 'C')
    """
    if is_frame(path):
        from equipoise.finite.tables.game_table import read_game

        return read_game(read_sheet(path), None)
    with reading(path) as file:
        suffix = checked_suffix(file)
        if suffix in TABLE_SUFFIXES:
            from equipoise.finite.tables.game_table import read_game

            return read_game(read_sheet(file), file.stem)
        if suffix == ".nfg":
            from equipoise.finite import nfg

            return nfg.read(file)
        if suffix != ".json" and not is_archive(file):
            cause = f"{_named(suffix)} tells no format that can be read"
            if suffix == ".eqp":
                cause = "the file is damaged, cut short or not one that Equipoise saved"
            raise InputError(f"{cause}; {_SUPPORTED}")
    noun, record, arrays = read_archive(path)
    with reading(path), decoding(f"a saved {noun}"):
        if noun == "finite game":
            from equipoise.finite.saving import decode_game

            return decode_game(dict(record), dict(arrays))
        if noun not in BACK_ENDS or noun.endswith("game"):
            raise InputError(f"it holds a {noun}, which `load` does not open")
        return package(BACK_ENDS[noun]).decode(record, arrays)


def load_policy(path: PathLike, game: Game[Any]) -> tuple[object, Concept | str | None]:
    """The policy in a saved result or a table, and its concept or that concept's name."""
    if checked_suffix(path) in TABLE_SUFFIXES:
        with reading(path) as file:
            return back_end(game).policy_in_sheet(game, read_sheet(file))
    saved = load(path)
    if not hasattr(saved, "policy"):
        raise InputError(f"{path} holds a {noun_of(saved)}, not a solution")
    if (kind := saved.game_kind) != game.kind:
        raise InputError(f"{path} holds a {kind} game's policy, but the game is {game.kind}")
    with reading(path):
        return back_end(game).policy_in_result(game, saved)


def load_cost(path: PathLike, game: Any) -> Cost:
    """The column `cost` of a table with a finite game's columns `state` and `a_<player>`."""
    from equipoise.finite.tables.policies import numbers_in_sheet

    if checked_suffix(path) not in TABLE_SUFFIXES:
        raise InputError(f"a cost is read from a table, such as a .csv file, not from {path}")
    with reading(path) as file:
        return Cost(numbers_in_sheet(game, read_sheet(file), "cost", "cost")[0], file.name)


def save(game_or_solution: Any, path: PathLike, *, states: Any = None, points: Any = None) -> None:
    """Write a finite game or any result to a file, whole or not at all.

    Args:
        game_or_solution: A `FiniteGame`, a solution, a `Learned` or a `Sweep`; for a table, also
            the `policy` of a result.
        path: Its suffix picks the format. `.eqp` (a zip) and `.json` keep everything, for `load`.
            `.csv`, `.tsv`, `.txt`, `.xlsx` and `.dta` hold the table of `to_frame`. `.nfg` is
            Gambit's, for a one-shot game.
        states: For the table of a continuous policy, as in `to_frame`.
        points: Likewise.

    Raises:
        InputError: The format cannot hold this, or the file cannot be written. A `ContinuousGame`
            is code, so only its solutions can be saved.

    Examples:
        >>> eq.save(eq.solve(eq.games.hunt(), eq.Correlated()), "hunt.eqp")
        >>> eq.load("hunt.eqp").certified
        True
    """
    from equipoise.core.solution import Solution

    thing = game_or_solution
    check_savable(noun := _noun(thing), path)
    suffix = checked_suffix(path)
    if suffix in TABLE_SUFFIXES:
        _write_table(thing, _columns(thing, states, points), path, suffix)
    elif noun == "policy":
        raise InputError(f"cannot write {path}: a policy alone is only a table; save its result")
    elif states is not None or points is not None:
        raise InputError(f"states and points go with a table, such as a .csv file, not {path}")
    elif suffix == ".nfg":
        from equipoise.finite import nfg

        with atomic_write(path) as file:
            nfg.write(cast("FiniteGame", thing), file)
    elif isinstance(thing, Game):
        from equipoise.finite.saving import encode_game

        write_archive(path, Archive(thing.noun, *encode_game(cast("FiniteGame", thing))), {})
    else:
        head = thing.heading() if is_json(path) and isinstance(thing, Solution) else {}
        write_archive(path, Archive(thing.noun, *back_end(thing).encode(thing)), head)


def to_frame(game_or_solution: Any, *, states: Any = None, points: Any = None) -> Any:
    """Give a finite game, a result or a policy as a pandas frame. It needs the extra `tables`.

    A continuous policy is listed on a lattice of its region, at each step and each whole value:
    101, 21 or 11 points along each of 1, 2 or 3 real entries. With more entries, or past 200,000
    rows, it is listed at 1,000 random states. States with no feasible action are left out.

    Args:
        game_or_solution: A `FiniteGame`, a solution, a `Learned`, a `Sweep`, or the `policy` of a
            result.
        states: List a continuous policy at these instead: an array (B, S), or a frame with the
            table's own columns `x_<name>`. Without a column `t`, each comes at every step.
        points: Or on a lattice with so many points along each real entry: one number, or one for
            each.

    Returns:
        A game's table, which `load` takes; a policy's table; a `Learned`'s curve (from a log, its
            policy); or a row for each case of a sweep.

    Raises:
        InputError: `states` or `points` do not fit, or ask for over 2 million rows or 50 million
            numbers.

    Examples:
        >>> solution = eq.solve(eq.games.duopoly(), eq.Nash())
        >>> eq.to_frame(solution.policy, points=2).round(2)
           x_0  x_1  a_firm 1_0  a_firm 2_0
        0  0.0  0.0        0.67        0.67
        1  0.0  3.0        0.44       -0.22
        2  3.0  0.0       -0.22        0.44
        3  3.0  3.0       -0.44       -0.44
    """
    from equipoise.tables.frames import frame_of

    check_savable(_noun(game_or_solution), "table.csv")
    return frame_of(_columns(game_or_solution, states, points))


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


def check_policy_savable(game: Game[Any], path: PathLike | None) -> None:
    """Refuse, before any work, a game whose policies this file could not hold."""
    if path and checked_suffix(path) not in TABLE_SUFFIXES:
        back_end(game).check_policy_savable(game)


def checked_suffix(path: PathLike) -> str:
    suffix = as_path(path).suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise InputError(f"the suffix {suffix} does not fit here: {_OTHER_SUFFIXES[suffix]}")
    return suffix


def _named(suffix: str) -> str:
    return f"the suffix {suffix}" if suffix else "a name without a suffix"


def _write_table(thing: object, columns: Columns, path: PathLike, suffix: str) -> None:
    from equipoise.core.records import plain
    from equipoise.core.solution import Solution
    from equipoise.tables import delimited, frames, workbook
    from equipoise.tables.columns import from_rows

    with atomic_write(path) as file:
        if suffix == ".xlsx":
            pages = {"table": columns}
            if isinstance(thing, Solution):
                pages["verdict"] = from_rows([plain(thing.verdict())])
            workbook.write(pages, file)
        elif suffix == ".dta":
            frames.write_stata(columns, file)
        else:
            delimited.write(columns, file, "\t" if suffix == ".tsv" else ",")


def _noun(thing: object) -> str:
    is_policy = callable(thing) and getattr(thing, "game_kind", None) in KINDS
    return "policy" if is_policy else noun_of(thing)


def _columns(thing: Any, states: Any, points: Any) -> Columns:
    from equipoise.finite.tables.columns import game_columns

    if (noun := _noun(thing)) == "policy" or noun.endswith("solution"):
        kind = package(thing.game_kind)
        tabulate = kind.policy_columns if noun == "policy" else kind.columns
        return cast("Columns", tabulate(thing, states, points))
    if states is not None or points is not None:
        raise InputError("states and points go with a continuous solution, or a result's `policy`")
    if isinstance(thing, Game):
        return game_columns(cast("FiniteGame", thing))
    return back_end(thing).columns(thing)
