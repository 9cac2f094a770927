"""Objectives and limits, as plain data. They choose among equilibria and never change them.

A *share* is the discounted time that play spends in some states, times 1 - discount.
Objectives can be weighted and summed (`2 * Safety(...) + Welfare()`), turned round (`-Welfare()`),
and compared with a number to give a limit (`Safety(...) <= 0.05`).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import product
from math import prod
from numbers import Integral
from typing import Any, ClassVar

from equipoise.core.arguments import finite_number
from equipoise.core.errors import InputError

States = Iterable[Hashable] | int

_NAMED_STATES = 6
_MOST_SIDES = 64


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
    """Something to minimise, or to maximise where `maximised` is true, in a finite game.

    Objectives can be weighted and summed, as in `100 * Safety(states) + Welfare()`, where each term
    keeps its direction. `-Welfare()` turns one round. A comparison with a number, such as
    `Safety(states) <= 0.05`, gives a limit for `subject_to` or `constraints`.
    """

    __array_ufunc__: ClassVar[None] = None  # lets NumPy scalars serve as weights

    @property
    def maximised(self) -> bool:
        return isinstance(self, Share | Value | Welfare | Egalitarian)

    @property
    def linear(self) -> bool:
        """Whether it is the discounted sum of some amount that each step pays."""
        kinds = Safety | Share | Value | Welfare | Cost
        return all(isinstance(term, kinds) for _, term in self.terms)

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        """The weights and plain objectives that this one sums."""
        return ((1.0, self),)

    @property
    def convex(self) -> bool:
        """Whether no term with a kink is turned round, as programs and bounds need."""
        return all(weight > 0 or term.linear for weight, term in self.terms)

    def sides(self, players: int) -> list[Objective]:
        """Convex objectives, one of whose optima is this one's."""
        choices = [
            [weight * side for side in (_pieces(term, players) if weight < 0 else [term])]
            for weight, term in self.terms
        ]
        if prod(map(len, choices)) > _MOST_SIDES:
            raise InputError(f"{self} is the best of more than {_MOST_SIDES} separate problems")
        return [sum(chosen[1:], chosen[0]) for chosen in product(*choices)]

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
        if not (weight := finite_number("an objective's weight", weight)):
            raise InputError("an objective's weight must not be 0")
        return Weighted(tuple((weight * own, term) for own, term in self.terms))

    __rmul__ = __mul__

    def __neg__(self) -> Weighted:
        return self * -1

    def __sub__(self, other: Objective) -> Weighted:
        if not isinstance(other, Objective):
            return NotImplemented
        if self.maximised != other.maximised:
            raise InputError(
                f"one of {self} and {other} is maximised and the other minimised, and each keeps "
                f"its direction in a sum: write a + b to trade them off, or a + -b to turn b round"
            )
        return self + -other

    def __le__(self, level: float) -> Limit:
        return Limit(self, "<=", level)

    def __ge__(self, level: float) -> Limit:
        return Limit(self, ">=", level)


@dataclass(frozen=True)
class Safety(Objective):
    """Minimise the share of time that play spends in some states.

    A share is the expected discounted number of visits from the start, times 1 - discount. At the
    discount 1 it is the expected number of visits, divided by the horizon if there is one.

    Args:
        states: Labels or indices of states.

    Examples:
        >>> raided = eq.Safety(["011", "101", "110", "111"])
        >>> round(eq.solve(eq.games.hunt(), eq.Correlated(raided)).objective, 3)
        0.005
        >>> print(eq.Safety(["111"]) <= 0.05)  # a limit, for `subject_to`
        Safety(states=('111',)) <= 0.05
    """

    states: States

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", _state_tuple("Safety", self.states))


@dataclass(frozen=True)
class Share(Objective):
    """Maximise the share of time that play spends in some states: the opposite of `Safety`.

    Args:
        states: Labels or indices of states.

    Examples:
        >>> concept = eq.Correlated(eq.Share(["table3"]))
        >>> round(eq.solve(eq.games.fair_gamble(), concept).objective, 2)
        0.5
    """

    states: States

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", _state_tuple("Share", self.states))


@dataclass(frozen=True)
class Frequency(Objective):
    """Minimise the distance between the share of time in some states and a target.

    Args:
        states: Labels or indices of states.
        share: The target, from 0 to 1. `Safety` says what a share is.

    Examples:
        >>> concept = eq.Correlated(eq.Frequency(["table3"], 0.1))
        >>> print(eq.solve(eq.games.fair_gamble(), concept).visitation[3].round(3))
        0.1
    """

    states: States
    share: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", _state_tuple("Frequency", self.states))
        object.__setattr__(self, "share", finite_number("Frequency's share", self.share))
        if not 0 <= self.share <= 1:
            raise InputError(f"Frequency's share must lie in [0, 1], not {self.share}")


@dataclass(frozen=True)
class Fairness(Objective):
    """Minimise the distance between the shares of time in two sets of states.

    Args:
        these: Labels or indices of the first set. `Safety` says what a share is.
        those: Those of the second.

    Examples:
        >>> concept = eq.Correlated(eq.Fairness(["table1"], ["table2"]))
        >>> round(eq.solve(eq.games.fair_gamble(), concept).objective, 3)
        0.0
    """

    these: States
    those: States

    def __post_init__(self) -> None:
        object.__setattr__(self, "these", _state_tuple("Fairness's first set", self.these))
        object.__setattr__(self, "those", _state_tuple("Fairness's second set", self.those))


@dataclass(frozen=True)
class Value(Objective):
    """Maximise one player's expected discounted sum of rewards from the start.

    Args:
        player: Its label or index.

    Examples:
        >>> chicken = eq.FiniteGame.normal_form([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])
        >>> print(eq.solve(chicken, eq.Nash(eq.Value(1))).start_values.round(3))
        [2. 7.]
    """

    player: int | str


@dataclass(frozen=True)
class Welfare(Objective):
    """Maximise the sum of the players' values from the start. `-Welfare()` asks for the worst.

    Examples:
        >>> stag_hunt = eq.FiniteGame.normal_form([[[4, 0], [3, 3]], [[4, 3], [0, 3]]])
        >>> print(eq.solve(stag_hunt, eq.Nash(eq.Welfare())).start_values.round(3))
        [4. 4.]
        >>> print(eq.solve(stag_hunt, eq.Nash(-eq.Welfare())).start_values.round(3))
        [3. 3.]
    """


@dataclass(frozen=True)
class Egalitarian(Objective):
    """Maximise the least of the players' values from the start.

    Examples:
        >>> battle = eq.FiniteGame.normal_form([[[3, 0], [0, 1]], [[1, 0], [0, 3]]])
        >>> print(eq.solve(battle, eq.Correlated(eq.Egalitarian())).start_values.round(3))
        [2. 2.]
    """


@dataclass(frozen=True, eq=False, repr=False)
class Cost(Objective):
    """Minimise the expected discounted sum of some costs from the start.

    Args:
        costs: `costs[s]` has the shape (A1, ..., AN), with a cost for each joint action in state s,
            or is one number for them all. For `learn` it may be a name, such as "cost": that of a
            log's column, or of a number in each step's `info`.
        name: What messages and pictures call it.

    Raises:
        InputError: A cost is not a finite number.

    Examples:
        >>> dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
        >>> defections = eq.Cost([[[0, 1], [1, 2]]], name="defections")
        >>> truce = eq.solve(dilemma, eq.Nash(constraints=[defections <= 0.5]))
        >>> round(truce.limits[0].reached, 3)
        0.5
    """

    costs: Any
    name: str | None = None

    def __post_init__(self) -> None:
        import numpy as np

        from equipoise.core.arrays import frozen

        if isinstance(self.costs, str):
            object.__setattr__(self, "name", self.costs)
            return
        try:
            blocks = [np.asarray(block) for block in self.costs]
        except (TypeError, ValueError) as error:
            raise InputError(f"Cost takes an array of numbers for each state: {error}") from error
        if not blocks:
            raise InputError("Cost takes an array of numbers for each state, but has none")
        for state, block in enumerate(blocks):
            if block.dtype.kind not in "biuf" or not np.isfinite(block).all():
                raise InputError(f"Cost's costs[{state}] must hold finite numbers only")
        alike = len({block.shape for block in blocks}) == 1
        copies = [frozen(np.array(part, float)) for part in ([blocks] if alike else blocks)]
        object.__setattr__(self, "costs", copies[0] if alike else tuple(copies))
        object.__setattr__(self, "name", None if self.name is None else str(self.name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cost) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __repr__(self) -> str:
        return f"Cost({self.name or '...'})"

    __str__ = __repr__

    def _content(self) -> tuple[object, ...]:
        if isinstance(self.costs, str):
            return (self.costs,)
        parts = self.costs if isinstance(self.costs, tuple) else [self.costs]
        return self.name, *((part.shape, part.tobytes()) for part in parts)


@dataclass(frozen=True)
class Weighted(Objective):
    """A weighted sum, made with `*` and `+`, in which each term keeps its direction.

    It is maximised if all its terms are. Otherwise it is minimised, and its maximised terms
    count negatively. So `-Welfare()` maximises minus the welfare.
    """

    parts: tuple[tuple[float, Objective], ...]

    @property
    def maximised(self) -> bool:
        return all(term.maximised for _, term in self.parts)

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        return self.parts


def _pieces(term: Objective, players: int) -> list[Objective]:
    """The linear objectives of which a plain one is the worst, constants aside."""
    match term:
        case Egalitarian():
            return [Value(player) for player in range(players)]
        case Frequency(states):
            return [Safety(states), Share(states)]
        case Fairness(these, those):
            return [Safety(these) + Share(those), Safety(those) + Share(these)]
    return [term]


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
        if not self.objective.convex:
            raise InputError(
                f"in a limit, Egalitarian, Frequency and Fairness cannot have a negative weight, "
                f"as in {self.objective}: solve once for each player or side, and compare"
            )
        if not self.objective.linear and self.objective.maximised == (self.relation == "<="):
            side = "below" if self.objective.maximised else "above"
            raise InputError(f"{self.objective} can be limited only from {side}")

    def __bool__(self) -> bool:
        raise InputError("write each limit apart, as in [Share(s) >= 0.1, Share(s) <= 0.2]")

    def __str__(self) -> str:
        return f"{self.objective} {self.relation} {self.level:g}"
