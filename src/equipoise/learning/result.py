"""What `learn` returns, and what it raises."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from equipoise.core.arrays import Floats
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError
from equipoise.core.game import Game
from equipoise.core.progress import Stop
from equipoise.core.result import Result

P = TypeVar("P")  # a policy, as the solutions of its kind of game give it


class CurvePoint(NamedTuple):
    """A point of the learning curve.

    `value` estimates what the policy held after `steps` is worth from the start, summed over the
    environment's agents. `gap` is its confidence bound (finite games only), and
    `violations` counts the steps so far that broke a constraint.
    """

    steps: int
    value: float
    gap: float | None = None
    violations: int = 0

    def __str__(self) -> str:
        gap = "" if self.gap is None else f", gap at most {self.gap:.3g}"
        violations = f", {self.violations:,} violations" if self.violations else ""
        return f"{self.steps:,} steps: value {self.value:.5g}{gap}{violations}"


class RealPlay(NamedTuple):
    """Each player's mean discounted return in the environment itself, and its standard error.

    The episodes start from `reset`, and come after the policy was fixed.
    """

    values: tuple[float, ...]
    errors: tuple[float, ...]
    episodes: int


class Spending(NamedTuple):
    """What a learned policy spends of one constraint's cost or share.

    `estimate` is on the fitted game, and has the standard `error`. The true figure is no worse than
    `bound`, with the certificate's confidence. That is infinite for a reported cost whose range
    was not given.
    """

    estimate: float
    error: float
    bound: float


class Rare(NamedTuple):
    state: int
    actions: tuple[int, ...]
    tries: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ConfidenceBound(Certificate):
    """A learned finite policy's `Certificate`, whose `gain` is an upper bound for the true game.

    `gap` is that bound over what is at stake in the fitted game.

    Attributes:
        confidence: The chance that the bound is right.
        rarity: The samples cannot exclude an event with this chance per step, or less.
        reward_range: The known (low, high) of all rewards, under which the bound covers such events
            too. If None, it assumes that none of them pays more or less than was seen, or leads
            elsewhere.
        rare: The joint actions tried fewer than 30 times in a state that was reached, rarest first.
            Each has the indices `state` and `actions`, and its `tries`.
        unseen: The states in which nothing was played. The bound is for play from the others.
        gap_where_seen: The same as `gap`.
        constraints: For each of `Nash(constraints=...)`, the policy's `estimate`, its standard
            `error`, and a confidence `bound`. `gap` covers the breach that this leaves open.
    """

    confidence: float
    gap_where_seen: float
    rarity: float = 1.0
    reward_range: tuple[float, float] | None = None
    constraints: tuple[Spending, ...] = ()
    rare: tuple[Rare, ...] = field(repr=False)
    unseen: tuple[int, ...] = field(repr=False)

    @property
    def untried(self) -> tuple[Rare, ...]:
        """Those of `rare` that were never played. If a player can bring one about, `gap` is 1."""
        return tuple(own for own in self.rare if not own.tries)


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned(Result, Generic[P]):
    """What `learn` returns: a policy, with estimates of how good it is. Print it for a summary.

    Attributes:
        policy: As a solution's: `policy[s]` holds joint probabilities (finite), or `policy(x)`
            gives all actions (continuous).
        concept: What was solved for.
        method: The name of the learner.
        values: As a solution's, on `model`: (S, N) if finite, and (N,) from the start if
            continuous.
        objective: The value of the concept's objective on `model`; None if it has none.
        real_play: Each player's mean return in the environment itself (`values`), its standard
            `errors`, and the `episodes`. None if too little was played.
        doubt: Why the steps do not confirm a continuous policy, whose certificate then does not
            hold; otherwise None.
        parameters: The fitted ones of `ModelBased(dynamics=...)`; otherwise None.
        history: The learning curve: points with `steps`, `value`, `gap` and `violations`.
        steps: How many steps were taken.
        violations: How many of them broke a constraint.
        stopped: "time limit" or "interrupted" if learning ended early; otherwise None.
        from_log: Whether the steps were recorded ones, so that the model's labels are the log's.
    """

    noun = "learned"
    game_kind: str = field(repr=False)
    policy: P = field(repr=False)
    concept: Concept
    method: str
    values: Floats = field(repr=False)
    objective: float | None
    history: tuple[CurvePoint, ...] = field(repr=False)
    steps: int
    violations: int = 0
    stopped: Stop | None = None
    real_play: RealPlay | None = None
    doubt: str | None = None
    parameters: tuple[float, ...] | None = None
    from_log: bool = False
    _model: Game | Callable[[], Game] | None = field(repr=False)
    _verdict: Certificate | Callable[[], Certificate] | None = field(repr=False)

    @cached_property
    def model(self) -> Game | None:
        """The game that was fitted to the steps; None for `Exa`, which fits none."""
        return self._model() if callable(self._model) else self._model

    @cached_property
    def certificate(self) -> Certificate | None:
        """The verdict, whose `kind` is always "estimate"; None where there is no `model`.

        Finite: a `ConfidenceBound` on the true game's gap. Continuous: the certificate on the
        fitted game, computed on demand.
        """
        return self._verdict() if callable(self._verdict) else self._verdict


class EnvironmentFailed(InputError):
    """The environment raised, or gave something that is not finite or has the wrong shape.

    Attributes:
        result: What was learned from the steps before; None if there were too few.
    """

    result: Learned | None = None
