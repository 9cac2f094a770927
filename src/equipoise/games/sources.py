"""From a GAME as the command line names it to a function that builds that game."""

from __future__ import annotations

import difflib
import inspect
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from equipoise.core.errors import InputError, MissingExtra
from equipoise.core.game import Game
from equipoise.core.storage import PathLike, reading
from equipoise.files import load
from equipoise.games.catalog import BUILT_INS, built_in

_PYTHON_SPEC = re.compile(r"(.+\.py)(?::([^/\\]*))?", re.DOTALL)


@dataclass(frozen=True)
class Source:
    """A function of keyword parameters that gives a game, and its name for messages."""

    name: str
    function: Callable[..., Any]

    def check(self, names: Iterable[str]) -> None:
        """Refuse parameters that the function does not take."""
        if unknown := set(names) - set(accepted(self.function, dict.fromkeys(names))):
            known = ", ".join(inspect.signature(self.function).parameters)
            raise InputError(
                f"{self.name} has no parameter {min(unknown)!r}; "
                + (f"it takes {known}" if known else "it takes none")
            )

    def build(self, parameters: Mapping[str, Any]) -> Game:
        self.check(parameters)
        with _running(self.name):
            game = self.function(**parameters)
        if not isinstance(game, Game):
            raise InputError(f"{self.name} gives {type(game).__name__}, not a game")
        return game


def source_of(game: Source | Game | Callable[..., Game] | PathLike) -> Source:
    """The source for a game, a function, a built-in's name, a game file or `file.py:name`."""
    if isinstance(game, Source):
        return game
    if isinstance(game, Game):
        return Source(game.name or "the game", _variations(game))
    if callable(game):
        return Source(getattr(game, "__name__", "the game's function"), game)
    if not isinstance(game, str | os.PathLike):
        raise InputError(f"expected a game, or a function or name that gives one, not {game!r}")
    spec = os.fspath(game)
    if function := built_in(spec):
        return Source(spec, function)
    if python := _PYTHON_SPEC.fullmatch(spec):
        found = _defined(*python.groups())
    elif re.fullmatch(r"[\w-]*", spec) and not os.path.exists(spec):
        close = difflib.get_close_matches(spec, BUILT_INS, n=1)
        hint = f"did you mean {close[0]}?" if close else "`equipoise games` lists the built-ins"
        raise InputError(f"{spec!r} is neither a built-in game nor a file; {hint}")
    else:
        found = _game_in(load(spec), spec)
    return Source(spec, _variations(found) if isinstance(found, Game) else found)


def file_of(spec: str) -> str:
    """The file that a GAME would be read from."""
    return python[1] if (python := _PYTHON_SPEC.fullmatch(spec)) else spec


def accepted(function: Callable[..., Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the parameters that a function takes."""
    takes = inspect.signature(function).parameters
    if any(own.kind is own.VAR_KEYWORD for own in takes.values()):
        return dict(parameters)
    return {name: value for name, value in parameters.items() if name in takes}


def _game_in(loaded: Any, spec: str) -> Game:
    """A saved finite solution carries its game, and serves as one."""
    if not isinstance(game := getattr(loaded, "game", loaded), Game):
        raise InputError(f"{spec} holds a result without its game")
    return game


def _variations(game: Game) -> Callable[..., Game]:
    """A finished game has no parameters, but a finite one takes another discount or horizon."""
    from equipoise.finite.game.game import FiniteGame
    from equipoise.finite.saving import decode_game, encode_game

    if not isinstance(game, FiniteGame):
        return lambda: game

    def retimed(discount: Any = None, horizon: Any = None) -> Game:
        given = {"discounts": discount, "horizon": horizon}
        if not (changes := {name: own for name, own in given.items() if own is not None}):
            return game
        record, arrays = encode_game(game)
        return decode_game(record | changes, arrays)

    return retimed


def _defined(path: str, name: str | None) -> Any:
    """Run a Python file as `python` would, but not as `__main__`, and take one of its names."""
    with reading(path) as file:
        sys.path.insert(0, str(file.resolve().parent))
    with _running(path):
        names = runpy.run_path(str(file), run_name="equipoise_game")
    games = [key for key, value in names.items() if isinstance(value, Game)]
    if not name and len(games) == 1:
        name = games[0]
    if name not in names:
        functions = [
            key
            for key, value in names.items()
            if inspect.isfunction(value) and value.__module__ == "equipoise_game"
        ]
        cause = f"defines nothing named {name!r}" if name else "needs a name, as in FILE.py:NAME"
        raise InputError(f"{path} {cause}; it has {', '.join(games + functions) or 'no game'}")
    if not (isinstance(names[name], Game) or callable(names[name])):
        raise InputError(
            f"{path}:{name} is {type(names[name]).__name__}, not a game or a function for one"
        )
    return names[name]


@contextmanager
def _running(name: str) -> Iterator[None]:
    """Report a fault in the code that builds a game as bad input, with the user's line."""
    try:
        yield
    except (MemoryError, MissingExtra):
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f", line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == "equipoise_game"
        ]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{name}{''.join(lines[-1:])}: {kind}{error}") from error
