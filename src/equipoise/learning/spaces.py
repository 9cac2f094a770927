"""Observations of any space as the one number, or the one vector, that a learner works with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

MASK = "action_mask"
_MOST_STATES = 2**62


class Observer:
    """Takes observations as they are, but for PettingZoo's action mask.

    Attributes:
        space: The space of what `state` returns.
        masked: The observation is a dictionary with an action mask.
    """

    def __init__(self, given: Space) -> None:
        self.masked = isinstance(given, Dict) and MASK in given.spaces and len(given.spaces) > 1
        self._key = None
        if self.masked and isinstance(given, Dict):
            rest = [(key, part) for key, part in given.spaces.items() if key != MASK]
            self._key, given = rest[0] if len(rest) == 1 else (None, Dict(rest))
        self.space = self._given = given

    def state(self, observation: Any) -> Any:
        """Raises a `LookupError`, `TypeError` or `ValueError` for one outside the space."""
        return observation if self._key is None else observation[self._key]

    def labels(self) -> Sequence[Any] | None:
        """The states' names, where these are not the numbers of `space`."""
        return None


class Numbering(Observer):
    """Numbers the observations in C order of their whole-number entries."""

    def __init__(self, given: Space, ranges: list[range]) -> None:
        super().__init__(given)
        self._ranges, self.space = ranges, Discrete(math.prod(map(len, ranges)))

    def state(self, observation: Any) -> int:
        entries, number = _entries(self._given, super().state(observation)), 0
        for entry, values in zip(entries, self._ranges, strict=True):
            number = number * len(values) + values.index(entry)
        return number

    def labels(self) -> Sequence[Any]:
        return self._ranges[0] if len(self._ranges) == 1 else list(product(*self._ranges))


class Flattening(Observer):
    """Gives `gymnasium.spaces.flatten` of the observations."""

    def __init__(self, given: Space) -> None:
        super().__init__(given)
        flat = spaces.flatten_space(self._given)
        assert isinstance(flat, Box)
        kind: Any = flat.dtype if np.issubdtype(flat.dtype, np.floating) else np.float64
        self.space = Box(flat.low.astype(kind), flat.high.astype(kind), dtype=kind)

    def state(self, observation: Any) -> Any:
        return spaces.flatten(self._given, super().state(observation))


def counting_observer(given: Space) -> Observer | None:
    """For a finite learner; None unless the space has few enough members to number."""
    if isinstance((plain := Observer(given)).space, Discrete):
        return plain
    ranges = _ranges(plain.space)
    if not ranges or math.prod(own.stop - own.start for own in ranges) > _MOST_STATES:
        return None
    return Numbering(given, ranges)


def vector_observer(given: Space) -> Observer | None:
    """For a continuous learner; None unless the space has a fixed number of entries."""
    if isinstance((plain := Observer(given)).space, Box | Discrete):
        return plain
    return Flattening(given) if _is_numeric(plain.space) else None


def _parts(space: Tuple | Dict) -> list[tuple[Any, Space]]:
    return list(space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces))


def _is_numeric(space: Space) -> bool:
    if isinstance(space, Tuple | Dict):
        return bool(len(space)) and all(_is_numeric(part) for _, part in _parts(space))
    return isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary)


def _ranges(space: Space) -> list[range] | None:
    """The values of each entry; None unless all are whole numbers."""
    if isinstance(space, Tuple | Dict):
        found = [_ranges(part) for _, part in _parts(space)]
        return None if None in found else [own for part in found for own in part or ()]
    if isinstance(space, MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, Discrete | MultiDiscrete):
        sizes = space.n if isinstance(space, Discrete) else space.nvec
        ends = space.start, space.start + sizes - 1
    elif isinstance(space, Box) and space.low.dtype.kind in "iub":
        ends = space.low, space.high
    else:
        return None
    lows, highs = (np.ravel(end).tolist() for end in ends)
    return [range(low, high + 1) for low, high in zip(lows, highs, strict=True)]


def _entries(space: Space, observation: Any) -> list[Any]:
    if not isinstance(space, Tuple | Dict):
        return [observation] if type(observation) is int else np.ravel(observation).tolist()
    return [entry for key, part in _parts(space) for entry in _entries(part, observation[key])]
