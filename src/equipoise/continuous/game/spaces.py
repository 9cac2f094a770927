"""Boxes of states and actions, and the distributions of noise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from equipoise.core.arrays import Floats, frozen, shown
from equipoise.core.errors import InputError

CHANCE_ROUNDING = 1e-6  # chances typed as 32-bit floats err by less


def numbers(name: str, value: object, *, finite: bool = True) -> Floats:
    """A private copy of `value` as floats."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or a list of numbers, not {value!r}") from None
    if array.size == 0:
        raise InputError(f"{name} is empty")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise InputError(f"{name} must be {'finite' if finite else 'numbers'}, not {value!r}")
    return array


def _store(owner: object, finite: bool, least_axes: int = 0, **pair: object) -> None:
    kind = type(owner).__name__
    arrays = [numbers(f"{kind}'s {name}", value, finite=finite) for name, value in pair.items()]
    try:
        matched = np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise InputError(f"{kind}'s {' and '.join(pair)} have the shapes {shapes}") from None
    for name, array in zip(pair, matched, strict=True):
        object.__setattr__(owner, name, frozen(np.array(array, ndmin=least_axes)))


def _check_order(kind: str, low: Floats, high: Floats) -> None:
    empty = (low > high) | (low == np.inf) | (high == -np.inf)
    if empty.any():
        k = int(np.argmax(empty))
        raise InputError(
            f"{kind} is empty in entry {k}: low is {low.flat[k]:g} and high is {high.flat[k]:g}"
        )


def shown_with(names: Sequence[str] | None, point: Floats, digits: int = 6) -> str:
    """A vector for a message, with its entries' names if it has them and is short."""
    if not names or len(names) > 8:
        return shown(point, digits)
    pairs = zip(names, point, strict=True)
    return f"[{', '.join(f'{name} = {entry + 0.0:.{digits}g}' for name, entry in pairs)}]"


def _labels(names: object) -> tuple[str, ...] | None:
    if names is None:
        return None
    labels = tuple(names) if isinstance(names, list | tuple) else (names,)
    if not all(isinstance(own, str) and own for own in labels) or len(set(labels)) < len(labels):
        raise InputError(f"Box's names must be different texts, not {names!r}")
    return labels


class _Unshared:
    """An array that is a new view at each reading, so that our traces share none with the user's.

    `functions.py` says why they must not.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}"

    def __get__(self, instance: object, owner: type) -> Floats:
        array: Floats = getattr(instance, self._name)
        return array.view()

    def __set__(self, instance: object, array: Floats) -> None:
        vars(instance)[self._name] = array


@dataclass(frozen=True, init=False, eq=False)
class Box:
    """All vectors between `low` and `high`: the limits of states, or of one player's actions.

    Args:
        low: The least value of each entry, which may be infinite. One number serves all entries.
        high: The greatest, likewise. Two numbers make one entry; a game's `states` then take the
            size of `initial`.
        integer: Whether the entries of a state take whole values only: one flag, or one for each.
            The state stays one array of floats.
        names: One name for each entry, for tables, plots and messages.

    Raises:
        InputError: The sizes differ, or `low` is above `high`.

    Examples:
        >>> states = eq.Box(0, [np.inf, 1], integer=[False, True], names=["water", "wet"])
        >>> print(states.size, states.low)
        2 [0. 0.]
    """

    low: _Unshared = _Unshared()
    high: _Unshared = _Unshared()
    integer: np.ndarray = field(default_factory=lambda: np.zeros(1, bool), repr=False)
    names: tuple[str, ...] | None = field(default=None, repr=False)

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        integer: ArrayLike = False,
        names: str | Sequence[str] | None = None,
    ) -> None:
        _store(self, False, 1, low=low, high=high)
        if self.low.ndim != 1:
            raise InputError(f"a Box holds flat vectors, not the shape {self.low.shape}")
        _check_order("the Box", self.low, self.high)
        flags, labels = np.asarray(integer), _labels(names)
        if flags.ndim > 1 or not flags.size or not np.isin(flags, (0, 1)).all():
            raise InputError(
                f"Box's integer must be True, False or a list of them, not {integer!r}"
            )
        size = max(self.size, flags.size, len(labels or ()))
        if {self.size, flags.size} - {1, size} or (labels is not None and len(labels) != size):
            raise InputError(
                f"the Box has {self.size} limits, but {flags.size} flags in integer and "
                f"{len(labels or ())} names; give one for each entry"
            )
        ends = np.broadcast_to([self.low, self.high], (2, size))
        flags = np.broadcast_to(flags, size).astype(bool)
        if (broken := flags & (ends != ends.round()).any(axis=0)).any():
            k = int(broken.argmax())
            raise InputError(
                f"the Box's entry {k} is whole, but has the limits {shown(ends[:, k])}"
            )
        vars(self).update(_low=frozen(ends[0].copy()), _high=frozen(ends[1].copy()))
        vars(self).update(integer=frozen(flags), names=labels)

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.low)

    @property
    def width(self) -> Floats:
        """`high - low`."""
        return self.high - self.low

    @property
    def least(self) -> Floats:
        """The point nearest to 0."""
        return np.clip(0, self.low, self.high)

    @property
    def span(self) -> Floats:
        """The widths as units to divide by: 1 where there is none."""
        return np.where(self.width > 0, self.width, 1)

    def at(self, shares: np.ndarray | float) -> Floats:
        """The points that lie these shares of the way from `low` to `high`.

        Each value of a whole entry gets an equal share.
        """
        if not self.integer.any():
            return self.low + shares * self.width
        whole = np.clip(np.floor(shares * (self.width + 1)), 0, self.width)
        return self.low + np.where(self.integer, whole, shares * self.width)

    def between(self, low: Floats, high: Floats) -> Box:
        """A box of the same entries with other limits, which widen to whole values if need be."""
        low, high = np.where(self.integer, [np.floor(low), np.ceil(high)], [low, high])
        return Box(low, high, self.integer, self.names)

    def contains(self, points: Floats) -> np.ndarray:
        """Whether each of the `points` (..., size) lies in the box."""
        return np.asarray(((points >= self.low) & (points <= self.high)).all(axis=-1))


@dataclass(frozen=True, init=False, eq=False)
class Uniform:
    """Noise whose entries are independent and uniform.

    Args:
        low: The least value: a number, or an array in the shape of one draw.
        high: The greatest, likewise.
    """

    low: Floats
    high: Floats

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        _store(self, True, low=low, high=high)
        _check_order("Uniform", self.low, self.high)


@dataclass(frozen=True, init=False, eq=False)
class Normal:
    """Noise whose entries are independent and normal.

    It has no bounds, so a game is refused where it can carry a state past a finite limit.

    Args:
        mean: A number, or an array in the shape of one draw.
        std: The standard deviation, likewise. It may be 0.
    """

    mean: Floats
    std: Floats

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        _store(self, True, mean=mean, std=std)
        if (self.std < 0).any():
            raise InputError(f"Normal's std must not be negative, but is {shown(self.std)}")


@dataclass(frozen=True, init=False, eq=False)
class Categorical:
    """Noise with finitely many values: events, scenarios, or the rows of a data set.

    Args:
        values: K numbers (K,), or K vectors (K, D).
        chances: (K,), summing to 1. By default all values are equally likely.
    """

    values: Floats
    chances: Floats

    def __init__(self, values: ArrayLike, chances: ArrayLike | None = None) -> None:
        table = numbers("Categorical's values", values)
        if table.ndim not in (1, 2):
            raise InputError(
                f"Categorical's values must have the shape (K,) or (K, D), not {table.shape}"
            )
        even = np.full(len(table), 1 / len(table))
        odds = even if chances is None else numbers("Categorical's chances", chances)
        if odds.shape != even.shape:
            raise InputError(
                f"Categorical has {len(table)} values, but chances of the shape {odds.shape}"
            )
        if (odds < 0).any() or abs(odds.sum() - 1) > CHANCE_ROUNDING:
            raise InputError(
                f"Categorical's chances must not be negative and must sum to 1, but they are "
                f"{shown(odds)}, with the sum {odds.sum():.9g}"
            )
        vars(self).update(values=frozen(table), chances=frozen(odds / odds.sum()))


class Lottery(NamedTuple):
    """What `dynamics` may return in place of one next state: K of them, with their chances.

    Attributes:
        states: (K, S): the next states.
        chances: (K,), which may depend smoothly on the state and the actions. The rest of a sum
            under 1 is the chance that play ends.

    Examples:
        Investing u climbs one level with the chance u / (1 + u).

        >>> def dynamics(x, u, noise):
        ...     return eq.Lottery(jnp.stack([x + 1, x]), jnp.append(u, 1) / (1 + u))
    """

    states: Any
    chances: Any


@dataclass(frozen=True, init=False, eq=False)
class Sampler:
    """Noise from your own sampler, with the bounds of its draws.

    Draws cannot show how far a rare shock goes. So state the bounds where the noise could carry a
    state past a hard limit, unless they can be read from the function's program.

    Args:
        function: `function(key)` gives one draw from a JAX random key.
        low: No entry is ever below this: one number, or one for each.
        high: Nor above this.
    """

    function: Callable[[Any], Any]
    low: Floats
    high: Floats

    def __init__(
        self, function: Callable[[Any], Any], low: ArrayLike = -np.inf, high: ArrayLike = np.inf
    ) -> None:
        if not callable(function):
            raise InputError(f"Sampler takes a function of a JAX key, not {function!r}")
        object.__setattr__(self, "function", function)
        _store(self, False, low=low, high=high)
        _check_order("Sampler", self.low, self.high)
