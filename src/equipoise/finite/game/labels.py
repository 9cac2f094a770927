"""Labels of states, players and actions: always text, and unique among their kind."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral
from typing import Any

from equipoise.core.arrays import Integers
from equipoise.core.errors import InputError

Labels = tuple[str, ...]


@cache
def _numbers(count: int) -> Labels:
    return tuple(map(str, range(count)))


def _is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def checked_labels(place: str, given: Iterable[Any] | None, count: int) -> Labels:
    """`count` different labels; by default the numbers from 0."""
    if given is None:
        return tuple(map(str, range(count)))
    if not _is_list(given):
        raise InputError(f"{place} must be a list of {count} labels, not {given!r}")
    labels = tuple(map(str, given))
    if len(labels) != count:
        raise InputError(f"{place} has {len(labels)} labels, but the game has {count}")
    if len(set(labels)) != count:
        raise InputError(f"{place} repeats the label {Counter(labels).most_common(1)[0][0]!r}")
    return labels


def action_labels(given: Sequence[Any] | None, counts: Integers) -> tuple[tuple[Labels, ...], ...]:
    """Labels by state and player, from one list per player or one such set of lists per state."""
    states, players = counts.shape
    shapes = list(map(tuple, counts.tolist()))
    if given is None:
        by_shape = {shape: tuple(map(_numbers, shape)) for shape in set(shapes)}
        return tuple(by_shape[shape] for shape in shapes)

    def of_state(place: str, lists: Any, shape: tuple[int, ...]) -> tuple[Labels, ...]:
        if not _is_list(lists) or len(lists) != players:
            raise InputError(f"{place} needs one list of labels for each of {players} players")
        return tuple(checked_labels(f"{place}[{i}]", lists[i], shape[i]) for i in range(players))

    if not _is_list(given) or not len(given) or not _is_list(given[0]) or not len(given[0]):
        raise InputError("actions needs one list of labels per player, or such lists per state")
    if not _is_list(given[0][0]):
        by_shape = {shape: of_state("actions", given, shape) for shape in set(shapes)}
        return tuple(by_shape[shape] for shape in shapes)
    if len(given) != states:
        raise InputError(f"actions has labels for {len(given)} states, but the game has {states}")
    return tuple(of_state(f"actions[{s}]", given[s], shapes[s]) for s in range(states))


def find(kind: str, wanted: object, positions: Mapping[str, int]) -> int:
    """The index of a state or player that is given by its index or its label."""
    labelled = positions.get(str(wanted))
    if isinstance(wanted, Integral) and 0 <= int(wanted) < len(positions):
        if labelled not in (None, wanted):
            raise InputError(
                f"{kind} {wanted} is ambiguous: write '{wanted}' for the {kind} of that label, "
                f"or {list(positions)[int(wanted)]!r} for the one at that index"
            )
        return int(wanted)
    if labelled is not None:
        return labelled
    close = difflib.get_close_matches(str(wanted), list(positions)[:10_000], n=1)
    known = ", ".join(list(positions)[:8]) + (", ..." if len(positions) > 8 else "")
    hint = f"; did you mean {close[0]!r}?" if close else ""
    raise InputError(f"unknown {kind} {wanted!r}: the {len(positions)} {kind}s are {known}{hint}")
