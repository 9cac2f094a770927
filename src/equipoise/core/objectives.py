"""Objectives and limits, as plain data. They choose among equilibria and never change them.

A *share* is the discounted time that play spends in some states, times 1 - discount.
Objectives can be weighted and summed (`2 * Safety(...) + Welfare()`), and compared with a number
to give a limit (`Safety(...) <= 0.05`).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

from equipoise.core.arguments import finite_number, positive_number
from equipoise.core.errors import InputError

States = Iterable[Hashable] | int

_NAMED_STATES = 6


def _state_tuple(name: str, states: States) -> tuple[int | str, ...]:
    """Indices stay indices; anything else stands for its label."""
    listed = (
        list(states) if isinstance(states, Iterable) and not isinstance(states, str) else [states]
    )
    if not listed:
        raise InputError(f"{name} names no state")
    if any(type(state).__name__ == "bool" for state in listed):  # NumPy's as well as Python's
        raise InputError(f"{name} takes indices or labels, not a mask: use numpy.flatnonzero(mask)")
    return tuple(int(state) if isinstance(state, Integral) else str(state) for state in listed)


def _brief(value: object) -> str:
    if isinstance(value, tuple) and len(value) > _NAMED_STATES:
        return f"({value[0]!r}, {value[1]!r}, ..., {value[-1]!r}; {len(value):,} in all)"
    return repr(value)


class Objective:
    """Something to minimise, or to maximise where `maximised` is true."""

    __array_ufunc__: ClassVar[None] = None  # lets NumPy scalars serve as weights

    @property
    def maximised(self) -> bool:
        return isinstance(self, Share | Value | Welfare | Egalitarian)

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        """The weights and plain objectives that this one sums."""
        return ((1.0, self),)

    def __str__(self) -> str:
        """As `repr`, with long lists of states cut short."""
        if isinstance(self, Weighted):
            return " + ".join(f"{weight:g} * " * (weight != 1) + str(t) for weight, t in self.terms)
        fields = ", ".join(f"{name}={_brief(value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def __add__(self, other: Objective) -> Weighted:
        if not isinstance(other, Objective):
            return NotImplemented
        return Weighted(self.terms + other.terms)

    def __mul__(self, weight: float) -> Weighted:
        weight = positive_number("an objective's weight", weight)
        return Weighted(tuple((weight * own, term) for own, term in self.terms))

    __rmul__ = __mul__

    def __le__(self, level: float) -> Limit:
        return Limit(self, "<=", level)

    def __ge__(self, level: float) -> Limit:
        return Limit(self, ">=", level)


@dataclass(frozen=True)
class Safety(Objective):
    """The share of `states`, minimised."""

    states: States

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", _state_tuple("Safety", self.states))


@dataclass(frozen=True)
class Share(Objective):
    """The share of `states`, maximised."""

    states: States

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", _state_tuple("Share", self.states))


@dataclass(frozen=True)
class Frequency(Objective):
    """The distance of the share of `states` from `share`, minimised."""

    states: States
    share: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", _state_tuple("Frequency", self.states))
        object.__setattr__(self, "share", finite_number("Frequency's share", self.share))
        if not 0 <= self.share <= 1:
            raise InputError(f"Frequency's share must lie in [0, 1], not {self.share}")


@dataclass(frozen=True)
class Fairness(Objective):
    """The distance between the shares of `these` and `those` states, minimised."""

    these: States
    those: States

    def __post_init__(self) -> None:
        object.__setattr__(self, "these", _state_tuple("Fairness's first set", self.these))
        object.__setattr__(self, "those", _state_tuple("Fairness's second set", self.those))


@dataclass(frozen=True)
class Value(Objective):
    """One player's value from the start, maximised. The player is an index or a label."""

    player: int | str


@dataclass(frozen=True)
class Welfare(Objective):
    """The sum of the players' values from the start, maximised."""


@dataclass(frozen=True)
class Egalitarian(Objective):
    """The least of the players' values from the start, maximised."""


@dataclass(frozen=True)
class Weighted(Objective):
    """A weighted sum, made with `*` and `+`, in which each term keeps its direction.

    It is maximised if all its terms are. Otherwise it is minimised, and its maximised terms
    count negatively.
    """

    parts: tuple[tuple[float, Objective], ...]

    @property
    def maximised(self) -> bool:
        return all(term.maximised for _, term in self.parts)

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        return self.parts


@dataclass(frozen=True)
class Limit:
    """A requirement such as `Safety(states) <= 0.05` or `Value("row") >= 3`."""

    objective: Objective
    relation: str
    level: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", finite_number("a limit's level", self.level))
        if self.relation not in ("<=", ">="):
            raise InputError(f"a limit's relation is '<=' or '>=', not {self.relation!r}")
        linear = all(
            isinstance(term, Safety | Share | Value | Welfare) for _, term in self.objective.terms
        )
        if not linear and self.objective.maximised == (self.relation == "<="):
            side = "below" if self.objective.maximised else "above"
            raise InputError(f"{self.objective} can be limited only from {side}")

    def __bool__(self) -> bool:
        raise InputError("write each limit apart, as in [Share(s) >= 0.1, Share(s) <= 0.2]")

    def __str__(self) -> str:
        return f"{self.objective} {self.relation} {self.level:g}"
