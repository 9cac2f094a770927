"""Gambit's `.nfg` files: one-shot games in payoff form or outcome form."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.core.limits import check_size
from equipoise.finite.game.checks import MAX_REWARD
from equipoise.finite.game.game import FiniteGame
from equipoise.tables import cells
from equipoise.tables.sheet import Faults, quoted

# A string, a brace, a word, or the quotation mark of a string that is never closed.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}]|[^\s,{}"]+|"', re.DOTALL)


class _Tokens:
    """The words of a file, taken one after another."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = _TOKEN.findall(text)
        self.place = 0

    @property
    def next(self) -> str:
        return self.words[self.place] if self.place < len(self.words) else ""

    def line(self, place: int) -> str:
        token = next(islice(_TOKEN.finditer(self.text), place, None), None)
        end = token.start() if token else len(self.text.rstrip())
        return f"line {self.text.count(chr(10), 0, end) + 1}"

    def take(self, pattern: str, expected: str) -> str:
        if not re.fullmatch(pattern, word := self.next, re.DOTALL):
            found = f"found {quoted(word)}" if word else "the file is cut short"
            raise InputError(f"{self.line(self.place)}: expected {expected}, but {found}")
        self.place += 1
        return word

    def string(self, expected: str) -> str:
        return re.sub(r'\\(["\\])', r"\1", self.take('".*"', f"{expected} in quotes")[1:-1])

    def names(self, what: str) -> list[str]:
        """A list in braces. An empty name becomes its number, and a repeat is told apart."""
        self.take(r"\{", f"{{ before the names of {what}")
        names = [self.string(f"the names of {what}")]
        while self.next != "}":
            names.append(self.string(f"}} or more names of {what}"))
        self.place += 1
        taken, unique = set(names), {}
        for number, name in enumerate(names, start=1):
            if not name or name in unique:
                name = f"{name} ({number})" if name else str(number)
                while name in taken:
                    name += "'"
                taken.add(name)
            unique[name] = number
        return list(unique)

    def payoffs(self, places: range | list[int], faults: Faults) -> Floats:
        values = cells.numbers([self.words[place] for place in places])
        for i in faults.first_few(np.flatnonzero(~(np.abs(values) <= MAX_REWARD))):
            word = quoted(self.words[places[i]])
            faults.add(f"{self.line(places[i])}: the payoff {word} is not a finite number")
        return values

    def rest(self, count: int, what: str, faults: Faults) -> range:
        """The places of all remaining words, which must be `count`."""
        places = range(self.place, len(self.words))
        if len(places) != count:
            cause = "too many" if len(places) > count else "too few"
            hint = "a decimal mark must be a point" if len(places) > count else "is it cut short?"
            faults.add(
                f"{self.line(self.place + count)}: {cause} {what}: the game needs {count:,}, "
                f"and the file has {len(places):,} ({hint})"
            )
        return places


def read(path: Path) -> FiniteGame:
    tokens, faults = _Tokens(path.read_text("utf-8-sig")), Faults()
    for pattern in "(?i)NFG", "1", "(?i)[RD]":
        tokens.take(pattern, "the opening words NFG 1 R")
    title = tokens.string("the game's title")
    players = tokens.names("the players")
    counts, actions = _strategies(tokens, len(players))
    if tokens.next.startswith('"'):
        tokens.string("a comment")
    if tokens.next == "{":
        table = _outcome_form(tokens, len(players), math.prod(counts), faults)
    else:
        places = tokens.rest(math.prod(counts) * len(players), "payoffs", faults)
        table = tokens.payoffs(places, faults)
    faults.raise_any()
    # The first player's action varies fastest.
    payoffs = table.reshape(*reversed(counts), len(players)).T
    labels: list[Any] = actions or [range(1, count + 1) for count in counts]
    return FiniteGame.normal_form(payoffs, players, labels, name=title or path.stem)


def write(game: FiniteGame, file: IO[bytes]) -> None:
    if len(game.states) > 1 or game.discounts.any() or game.noise_table is not None or game.horizon:
        raise InputError(
            f"an .nfg file holds only a one-shot game (one state, discount 0, no horizon or "
            f"reward noise), not {game!r}; use .csv or .eqp"
        )
    if not all(all(labels) for labels in (game.players, *(a for a in game.actions[0] if a[1:]))):
        raise InputError("an .nfg file cannot hold a blank name; rename it, or save as .eqp")
    lines = [
        f"NFG 1 R {_string(game.name or '')} {_names(game.players)}",
        f"{{ {' '.join(map(_names, game.actions[0]))} }}",
        '""',
        "",
    ]
    for row in game.rewards[0].T.reshape(-1, len(game.players)).tolist():
        lines.append(" ".join(map(_decimal, row)))
    file.write("\n".join([*lines, ""]).encode())


def _strategies(tokens: _Tokens, players: int) -> tuple[list[int], list[list[str]]]:
    """The players' numbers of strategies, and their names where the file gives them."""
    opening = tokens.place
    tokens.take(r"\{", "{ before the strategies")
    names, counts = [], []
    while tokens.next == "{":
        names.append(tokens.names("a player's strategies"))
    while not names and tokens.next != "}":
        counts.append(int(tokens.take("0*[1-9][0-9]{0,17}", "a number of strategies, or }")))
    tokens.take(r"\}", "} after the strategies")
    counts = counts or list(map(len, names))
    if len(counts) != players:
        raise InputError(
            f"{tokens.line(opening)}: there are strategies for {len(counts)} players, "
            f"but the game has {players}"
        )
    check_size(1, players)
    check_size(math.prod(counts), players)
    return counts, names


def _outcome_form(tokens: _Tokens, players: int, profiles: int, faults: Faults) -> Floats:
    tokens.place += 1
    places: list[int] = []
    while tokens.next == "{":
        tokens.place += 1
        tokens.string("an outcome's name")
        first = tokens.place
        while tokens.next not in ("}", "{", ""):
            tokens.place += 1
        if tokens.next == "}" and tokens.place - first != players:
            raise InputError(
                f"{tokens.line(first)}: too {'few' if tokens.place - first < players else 'many'} "
                f"payoffs: this outcome has {tokens.place - first}, for {players} players"
            )
        places += range(first, tokens.place)
        tokens.take(r"\}", "} after an outcome")
    tokens.take(r"\}", "another outcome, or }")
    # Outcome 0 pays nothing.
    outcomes = np.append(np.zeros(players), tokens.payoffs(places, faults)).reshape(-1, players)
    rest = tokens.rest(profiles, "outcome numbers", faults)
    chosen = cells.numbers(tokens.words[rest.start :])
    sound = np.isin(chosen, np.arange(len(outcomes)))
    for i in faults.first_few(np.flatnonzero(~sound)):
        faults.add(
            f"{tokens.line(rest[i])}: there is no outcome {quoted(tokens.words[rest[i]])}; "
            f"they are numbered from 0 to {len(outcomes) - 1}"
        )
    return outcomes[chosen[sound].astype(int)]


def _decimal(value: float) -> str:
    """Exact, and without an exponent, which not every reader of the format takes."""
    text = cells.number_text(value)
    return np.format_float_positional(value, trim="-") if "e" in text else text


def _string(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _names(labels: Iterable[str]) -> str:
    return f"{{ {' '.join(map(_string, labels))} }}"
