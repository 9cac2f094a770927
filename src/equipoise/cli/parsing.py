"""The small languages of option values: parameters, lists of states, and methods."""

from __future__ import annotations

import ast
import dataclasses
import fnmatch
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from equipoise.core.errors import InputError
from equipoise.core.kinds import classes_in, package

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame

MAX_RANGE = 100_000


def value_of(text: str) -> Any:
    """A Python literal, a fraction, or else the text itself."""
    text = text.strip()
    if text.lower() in ("true", "false", "none"):
        text = text.capitalize()
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        try:
            return float(Fraction(text))
        except (ValueError, ZeroDivisionError):
            return text


def values_of(text: str) -> list[Any]:
    """Values parted by commas, among which `FIRST:LAST:COUNT` stands for evenly spaced ones."""
    values: list[Any] = []
    for item in _items(text):
        ends = list(map(value_of, item.split(":")))
        if len(ends) == 1 or not all(isinstance(end, int | float) for end in ends):
            values.append(value_of(item))
            continue
        if len(ends) != 3 or not isinstance(ends[2], int) or not 2 <= ends[2] <= MAX_RANGE:
            raise InputError(
                f"write the range {item!r} as FIRST:LAST:COUNT, with 2 to {MAX_RANGE:,} values"
            )
        first, last, count = ends
        spaced = [float(f"{first + (last - first) * i / (count - 1):.12g}") for i in range(count)]
        whole = isinstance(first + last, int) and all(value.is_integer() for value in spaced)
        values += map(int, spaced) if whole else spaced
    return values


def assignments(flag: str, given: Sequence[str] | None) -> dict[str, str]:
    """The text after each `NAME=`."""
    texts: dict[str, str] = {}
    for item in given or ():
        name, _, text = item.partition("=")
        name = name.strip().replace("-", "_")
        if not name.isidentifier() or not text.strip():
            raise InputError(f"{flag} takes NAME=VALUE, not {item!r}")
        if name in texts:
            raise InputError(f"{flag} gives {name} twice")
        texts[name] = text
    return texts


def states_of(text: str, game: FiniteGame) -> list[str]:
    """The labels in a list of labels (which may hold commas), indices and `*` patterns."""
    known = set(game.states)
    # Where states are labelled by small numbers, a number is never taken for an index.
    by_index = known.isdisjoint(map(str, range(len(known) + 1)))
    most_pieces = max(label.count(",") for label in known) + 1
    pieces, found = text.split(","), []
    while pieces:
        joined = (",".join(pieces[:count]).strip() for count in range(most_pieces, 0, -1))
        name = next((label for label in joined if label in known), pieces[0].strip())
        del pieces[: name.count(",") + 1]
        if name in known:
            found.append(name)
        elif by_index and re.fullmatch(r"0|[1-9][0-9]{0,8}", name) and int(name) < len(known):
            found.append(game.states[int(name)])
        elif name:
            found += fnmatch.filter(game.states, name) or [game.states[game.state_index(name)]]
    if not found:
        raise InputError(f"{text!r} names no state")
    return list(dict.fromkeys(found))


def method_of(text: str | None, effort: int | None, families: Sequence[str]) -> Any:
    """The method that `NAME:OPTION=VALUE,...` names among the methods of some packages.

    Without a name, `effort` goes to the first method that has one.
    """
    if text is None and effort is None:
        return None
    known = {
        re.sub(r"(?<=[a-z])(?=[A-Z])", "-", member.__name__).lower(): member
        for family in families
        for member in classes_in(package(f"{family}.methods"), object)
        if dataclasses.is_dataclass(member)
    }
    fields = {name: [own.name for own in dataclasses.fields(known[name])] for name in known}
    default = next((name for name in known if "effort" in fields[name]), "")
    name, _, rest = (text or default).partition(":")
    by_letters = {key.replace("-", ""): key for key in known}
    if (name := by_letters.get(re.sub("[-_ ]", "", name.lower()), "")) not in known:
        raise InputError(f"unknown method {text!r}; for this game there are {', '.join(known)}")
    given = assignments("--method", _items(rest) if rest else ())
    options = {key: value_of(value) for key, value in given.items()}
    if effort is not None:
        options["effort"] = effort
    if unknown := options.keys() - fields[name]:
        raise InputError(
            f"the method {name} has no option {min(unknown)!r}; "
            f"it takes {', '.join(fields[name]) or 'none'}"
        )
    return known[name](**options)


def _items(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [item for item in items if item.strip()]
