"""Build a finite game from a Python rule, over the states that play can reach."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from equipoise.core import progress
from equipoise.core.arguments import whole_number
from equipoise.core.errors import InputError
from equipoise.core.limits import check_size
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.rows import from_rows
from equipoise.finite.game.tables import as_floats

Choices = Sequence[Iterable[Any]]


def from_rule(
    step: Callable[[Any, tuple[Any, ...]], tuple[Any, ...]],
    start: Any,
    actions: Choices | Callable[[Any], Choices],
    discount: ArrayLike,
    *,
    horizon: int | None = None,
    terminal: Callable[[Any], Any] | None = None,
    players: Iterable[Any] | None = None,
    label: Callable[[Any], str] = str,
    max_states: int = 200_000,
    name: str | None = None,
    scene: Callable[[list[Any]], Mapping[str, Any]] | Mapping[str, Any] | None = None,
) -> FiniteGame:
    """Build a finite game by trying every joint action in every state that `start` can lead to.

    Args:
        step: `step(state, actions)` returns `(rewards, next_state)`, with one action and one reward
            per player. `next_state` is one state; a list of `(state, probability)` pairs, in which
            repeats add up; a dict of the same; or None where play ends. States are any hashable
            values. A third item gives the stakes of `FiniteGame`'s `reward_noise`. `step` must not
            draw random numbers.
        start: One state, or a distribution written as above. States are numbered as they are met,
            those of `start` first.
        actions: One list of actions per player, or a function that gives such lists for a state.
        discount: As for `FiniteGame`.
        horizon: Play has so many steps. By default there is no last step.
        terminal: `terminal(state)` gives one reward per player, after the last step.
        players: Labels; by default the indices.
        label: It turns a state into its label.
        max_states: It stops a rule whose states never run out.
        name: A title for reports.
        scene: How pictures draw the game: `games.floor(...)`, or any function from the list of
            states to the `scene` of `FiniteGame`.

    Raises:
        InputError: The rule gives something unsound, or reaches too many states. The message names
            the state.

    Examples:
        Two players may each take a coin from a pile, for as long as two are left.

        >>> def step(pile, takes):
        ...     left = pile - sum(takes)
        ...     return takes, left if left >= 2 else None
        >>> eq.games.from_rule(step, 4, [[0, 1], [0, 1]], discount=0.9).states
        ('4', '3', '2')
    """
    max_states = whole_number("max_states", max_states)
    if not callable(step):
        raise InputError(f"step must be a function of (state, actions), not {step!r}")
    if terminal is not None and not callable(terminal):
        raise InputError(f"terminal must be a function of the state, not {terminal!r}")
    fixed = None if callable(actions) else _choices("actions", actions)
    walk = _Walk(_chances(start))
    menus: list[list[list[Any]]] = []
    for state in walk.states:  # the list grows as the walk meets new states
        menu = fixed or _choices(f"actions({state!r})", actions(state))  # type: ignore[operator]
        if menus and len(menu) != len(menus[0]):
            raise InputError(f"actions({state!r}) has {len(menu)} players, not {len(menus[0])}")
        menus.append(menu)
        check_size(walk.rows + prod(map(len, menu)), len(menu), len(walk.weights))
        for joint in product(*menu):
            walk.add(state, joint, step(state, joint))
        if len(walk.states) > max_states:
            raise InputError(
                f"the rule reaches more than {max_states:,} states, such as {walk.states[-1]!r}; "
                f"bound the state, or raise max_states"
            )
        if len(menus) % 1000 == 0:
            progress.report(f"applied the rule in {len(menus):,} of {len(walk.states):,} states")
    count = len(menus[0])
    return from_rows(
        np.frombuffer(walk.rewards).reshape(-1, count),
        np.array([[len(own) for own in menu] for menu in menus]),
        noise=walk.stake_table(count),
        transitions=sparse.csr_array(
            (np.frombuffer(walk.weights), np.array(walk.targets), np.array(walk.ends)),
            shape=(walk.rows, len(menus)),
        ),
        discount=discount,
        horizon=horizon,
        terminal=terminal and [_terminal(terminal, state, count) for state in walk.states],
        initial=np.bincount(walk.starts, walk.start_weights, len(menus)),
        states=map(label, walk.states),
        players=players,
        actions=_labels(fixed) if fixed else list(map(_labels, menus)),
        name=name,
        scene=scene(walk.states) if callable(scene) else scene,
    )


class _Walk:
    """The states met so far, and the rows of those already tried."""

    def __init__(self, start: Iterable[tuple[Any, float]]) -> None:
        self.states: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self.rewards, self.weights = array("d"), array("d")
        self.targets, self.ends = array("i"), array("q", [0])
        self._stakes: dict[int, array[float]] = {}
        try:
            pairs = [(self._number(state), weight) for state, weight in start]
            self.starts, weights = zip(*pairs, strict=True)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"start must be a hashable state or (state, probability) pairs: {error}"
            ) from error
        self.start_weights = as_floats("start's probabilities", weights)

    @property
    def rows(self) -> int:
        return len(self.ends) - 1

    def add(self, state: Any, joint: tuple[Any, ...], outcome: Any) -> None:
        try:
            rewards, next_state, *stakes = outcome
            self.rewards.extend(_per_player(rewards, len(joint)))
            if stakes:
                self._stakes[self.rows] = array("d", _per_player(stakes[0], len(joint)))
            for target, weight in _chances(next_state):
                if weight < 0:
                    raise ValueError(f"the probability {weight} is negative")
                if weight != 0 and target is not None:
                    self.weights.append(weight)
                    self.targets.append(self._number(target))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"step({state!r}, {joint!r}) returned {outcome!r}; it must return one reward per "
                f"player, then a hashable state or a list of (state, probability) pairs ({error})"
            ) from error
        self.ends.append(len(self.targets))

    def stake_table(self, players: int) -> np.ndarray | None:
        if not self._stakes:
            return None
        table = np.zeros((self.rows, players))
        table[list(self._stakes)] = list(self._stakes.values())
        return table

    def _number(self, state: Any) -> int:
        number = self._numbers.setdefault(state, len(self.states))
        if number == len(self.states):
            self.states.append(state)
        return number


def _terminal(terminal: Callable[[Any], Any], state: Any, players: int) -> array[float]:
    rewards = terminal(state)
    try:
        return array("d", _per_player(rewards, players))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"terminal({state!r}) returned {rewards!r}; it must return one reward per player "
            f"({error})"
        ) from error


def _chances(given: Any) -> Iterable[tuple[Any, float]]:
    if isinstance(given, list):
        return given
    if isinstance(given, dict):
        return given.items()
    return () if given is None else ((given, 1.0),)


def _labels(menu: list[list[Any]]) -> list[list[str]]:
    return [list(map(str, own)) for own in menu]


def _per_player(numbers: Any, players: int) -> list[Any]:
    listed = [numbers] if players == 1 and np.isscalar(numbers) else list(numbers)
    if len(listed) != players:
        raise ValueError(f"there are {players} players")
    return listed


def _choices(place: str, given: Any) -> list[list[Any]]:
    lists = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else []
    if not lists or any(isinstance(own, str) or not isinstance(own, Iterable) for own in lists):
        raise InputError(f"{place} must give one list of actions per player, not {given!r}")
    # A set has no order of its own, and one seed must give one answer.
    lists = [
        sorted(own, key=str) if isinstance(own, set | frozenset) else list(own) for own in lists
    ]
    if not all(lists):
        raise InputError(f"{place} leaves a player no action; give an idle one a single action")
    return lists
