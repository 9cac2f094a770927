"""Finite Markov games, held as flat tables with a row per (state, joint action)."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.core.errors import InputError
from equipoise.core.game import Game
from equipoise.finite.game import checks, labels, tables
from equipoise.finite.game.checks import SUM_TOLERANCE
from equipoise.finite.game.labels import Labels
from equipoise.finite.game.spreads import Spread, spread_of
from equipoise.finite.game.tables import ByState

if TYPE_CHECKING:
    from equipoise.finite.solution import FiniteSolution  # noqa: F401


class FiniteGame(Game["FiniteSolution"]):
    """A Markov game with S states and N players, of whom player i has Ai actions.

    In each state the players act at once, each gets a reward, and the joint action draws the next
    state. Each player maximises its expected discounted sum of rewards. A game copies its input and
    is immutable. `games.from_rule` builds one from a function, and `load` from a table.

    Args:
        rewards: `rewards[s]` has the shape (N, A1, ..., AN). A list allows action sets that differ
            by state.
        transitions: `transitions[s]` has the shape (A1, ..., AN, S). Or give one SciPy sparse
            matrix, with a row for each state and joint action in C order. The rest of a row's sum
            under 1 is the chance that play ends.
        discount: One number in [0, 1), or one per player. It may be 1 with a horizon, or where play
            surely ends whatever the players do.
        initial: (S,): the distribution of the first state; uniform by default.
        states: Labels, kept as text; by default the indices.
        players: Labels, likewise.
        actions: One list of labels per player, or such lists for each state.
        horizon: Play has the steps 0 to `horizon` - 1, and policies are `policy[t][s]`. By default
            there is no last step.
        terminal: (S, N): the rewards for the state after the last step; 0 by default.
        reward_noise: Stakes, shaped like `rewards`. In simulation only, one fair coin a step
            decides whether all players' stakes are added to their rewards or taken from them.
        name: A title for reports.
        scene: How pictures draw the game, such as `games.floor(...)`. No solver reads it.

    Attributes:
        states: The states' labels.
        players: The players' labels.
        actions: `actions[s][i]` holds the labels of player i's actions in state s.
        action_counts: (S, N): how many those are.
        initial: (S,): the distribution of the first state.
        discounts: (N,), also where `discount` is one number.
        transitions: Sparse (rows, S), with a row for each state and joint action.
        reward_table: (rows, N): the rewards in those rows.
        noise_table: (rows, N): their stakes, or None.
        offsets: (S + 1,): state s owns the rows from `offsets[s]` up to `offsets[s + 1]`.

    Raises:
        InputError: A shape or a number is wrong, or the game has over 24 players or 20 million
            rows.

    Examples:
        One player may spare a machine for 1, or push it for 3 and break it for good.

        >>> game = eq.FiniteGame(
        ...     rewards=[[[1, 3]], [[0]]],
        ...     transitions=[[[1, 0], [0, 1]], [[0, 1]]],
        ...     discount=0.9,
        ...     initial=[1, 0],
        ...     states=["working", "broken"],
        ...     actions=[[["spare", "push"]], [["wait"]]],
        ... )
        >>> print(eq.solve(game, eq.Nash()).start_values.round(3))
        [10.]
    """

    kind = "finite"
    reward_table: Floats
    noise_table: Floats | None
    transitions: sparse.csr_array
    action_counts: Integers
    offsets: Integers
    discounts: Floats
    horizon: int | None = None
    terminal: Floats | None = None
    # A limit on the expected number of steps, whatever is played. It is left infinite where there
    # is neither a horizon nor a discount of 1.
    longest: float = math.inf
    initial: Floats
    states: Sequence[str]
    actions: tuple[tuple[Labels, ...], ...]

    def __init__(
        self,
        rewards: ArrayLike | Sequence[ArrayLike],
        transitions: Any,
        discount: ArrayLike,
        initial: ArrayLike | None = None,
        states: Iterable[Any] | None = None,
        players: Iterable[Any] | None = None,
        actions: Sequence[Any] | None = None,
        *,
        horizon: int | None = None,
        terminal: ArrayLike | None = None,
        reward_noise: ArrayLike | Sequence[ArrayLike] | None = None,
        name: str | None = None,
        scene: Mapping[str, Any] | None = None,
    ) -> None:
        table, counts = tables.reward_table("rewards", rewards)
        self._set(
            name=name,
            scene=copy.deepcopy(scene),
            action_counts=frozen(counts),
            offsets=frozen(np.concatenate([[0], counts.prod(axis=1).cumsum()])),
            states=labels.checked_labels("states", states, len(counts)),
            players=labels.checked_labels("players", players, counts.shape[1]),
            actions=labels.action_labels(actions, counts),
        )
        self._set(
            reward_table=checks.checked_rewards(self, "reward", table),
            noise_table=None if reward_noise is None else checks.checked_noise(self, reward_noise),
            discounts=checks.checked_discounts(self, discount),
            transitions=checks.checked_transitions(
                self, tables.transition_matrix(transitions, counts)
            ),
            initial=checks.checked_initial(self, initial),
            horizon=checks.checked_horizon(self, horizon),
        )
        if terminal is not None:
            self._set(terminal=checks.checked_terminal(self, terminal))
        if self.horizon:
            self._set(longest=float(self.horizon))
        elif self.discounts.max() == 1:
            from equipoise.finite.game.ending import longest_play

            self._set(longest=longest_play(self))

    @classmethod
    def normal_form(
        cls,
        payoffs: ArrayLike,
        players: Iterable[Any] | None = None,
        actions: Sequence[Any] | None = None,
        *,
        name: str | None = None,
    ) -> FiniteGame:
        """Build a one-shot game, which has one state and the discount 0.

        Args:
            payoffs: (N, A1, ..., AN): `payoffs[i]` holds player i's payoff for each joint action.
            players: Labels; by default the indices.
            actions: One list of labels per player.
            name: A title for reports.

        Examples:
            >>> dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
            >>> print(dilemma.rewards[0][:, 1, 0])  # the first defects, the second cooperates
            [5. 0.]
        """
        block = tables.as_floats("payoffs", payoffs)
        if block.ndim < 2 or len(block) != block.ndim - 1 or not block.size:
            raise InputError(f"payoffs has the shape {block.shape}; it must be (N, A1, ..., AN)")
        stays = np.broadcast_to(1.0, (1, *block.shape[1:], 1))
        return cls(block[None], stays, 0.0, players=players, actions=actions, name=name)

    @property
    def discount(self) -> float | tuple[float, ...]:
        """One number where the players agree, else one per player."""
        each = tuple(self.discounts.tolist())
        return each[0] if len(set(each)) == 1 else each

    def rate(self, discount: float) -> float:
        """One over a limit on the discounted steps of play: 1 - discount, unless it ends sooner.

        It turns a discounted sum into a mean, and an error in each step into one of the sum.
        """
        return max(1 - float(discount), 1 / self.longest)

    @cached_property
    def rates(self) -> Floats:
        """(N,): each player's `rate`."""
        return frozen(np.array([self.rate(discount) for discount in self.discounts]))

    @property
    def state_rates(self) -> Floats:
        """(S, N) or (1, N): the same for play from each state."""
        return self.rates[None]

    def share_of_a_visit(self, discount: float) -> float:
        """What one discounted visit adds to a state's share of time."""
        return 1 - discount if discount < 1 else 1 / (self.given.horizon or 1)

    @property
    def given(self) -> FiniteGame:
        """The game as the user gave it, where this one is unrolled from it."""
        return self

    @property
    def numbers_a_step(self) -> int:
        return 1 + 2 * len(self.players)

    @cached_property
    def rewards(self) -> ByState:
        """`rewards[s]` has the shape (N, A1, ..., AN)."""
        return self.by_state(self.reward_table)

    @cached_property
    def row_states(self) -> Integers:
        """The state of each row."""
        return frozen(np.repeat(np.arange(len(self.states)), np.diff(self.offsets)))

    @cached_property
    def row_actions(self) -> Integers:
        """(rows, N): each player's action in each row."""
        actions = np.empty(self.reward_table.shape, np.int32)
        within = np.arange(len(actions)) - self.offsets[self.row_states]
        for player in reversed(range(len(self.players))):
            within, actions[:, player] = divmod(within, self.action_counts[self.row_states, player])
        return frozen(actions)

    @cached_property
    def ending(self) -> Floats:
        """Each row's chance that play ends."""
        missing = 1 - self.transitions @ np.ones(len(self.states))
        return frozen(np.where(missing > SUM_TOLERANCE, missing, 0.0))

    @cached_property
    def can_end(self) -> bool:
        return bool(self.ending.any())

    @property
    def is_one_shot(self) -> bool:
        """No action changes anything that a player cares about later."""
        return not self.discounts.any() or (len(self.states) == 1 and not self.can_end)

    @cached_property
    def reward_ranges(self) -> Floats:
        """Each player's range of rewards, which includes 0 where its play can end."""
        low, high = self._reward_limits
        return frozen(high - low)

    @cached_property
    def reward_spreads(self) -> tuple[Spread, ...]:
        """How far apart each player's rewards lie."""
        players = zip(self.reward_table.T, self.discounts > 0, strict=True)
        return tuple(spread_of(own, ends=self.can_end and cares) for own, cares in players)

    @cached_property
    def rarest_chance(self) -> float:
        """The least chance above 0 of any move, or of an end of play."""
        ending = self.ending.min(where=self.ending > 0, initial=1.0)
        return float(self.transitions.data.min(initial=ending))

    @cached_property
    def reward_shifts(self) -> Floats:
        """What `unit_rewards` takes from each player's rewards: nothing where play can end."""
        return frozen(np.where(self.can_end & (self.discounts > 0), 0.0, self._reward_limits[0]))

    @cached_property
    def unit_rewards(self) -> Floats:
        """(rows, N): the same incentives, with each player's range of rewards scaled to 1."""
        scale = np.where(self.reward_ranges > 0, self.reward_ranges, 1.0)
        return frozen((self.reward_table - self.reward_shifts) / scale)

    def by_state(self, table: np.ndarray) -> ByState:
        """View a (rows,) table as (A1, ..., AN) per state, or a (rows, K) one as (K, A1, ...)."""
        return tables.blocks(table, self.action_counts)

    def policy_table(self, policy: Any) -> Floats:
        """A (rows,) copy of a joint policy whose `policy[s]` has the shape (A1, ..., AN).

        With a horizon it is given as `policy[t][s]`, and the steps' tables follow one another.
        """
        parts = tables.steps_of(policy, self.horizon) if self.horizon else {"policy": policy}
        table = np.concatenate([tables.stacked(*own, self.action_counts) for own in parts.items()])
        if not np.isfinite(table).all():
            step, row = divmod(place := int(np.argmin(np.isfinite(table))), len(self.row_states))
            raise InputError(
                f"the {list(parts)[step]} is {table[place]} in {self.describe_row(row)}"
            )
        return table

    def published(self, table: Floats) -> Any:
        """The policy that `policy_table` turns into this table."""
        if not self.horizon:
            return self.by_state(table)
        counts = np.tile(self.action_counts, (self.horizon, 1))
        return tables.by_step(tables.blocks(table, counts), self.horizon)

    def distribution_fault(self, policy: Floats) -> tuple[int, str] | None:
        """A state in which the policy is no distribution, and why."""
        if not policy[row := int(policy.argmin())] >= -1e-12:
            reason = f"the policy has the probability {policy[row]:.3g} in {self.describe_row(row)}"
            return int(self.row_states[row]), reason
        sums = np.add.reduceat(policy, self.offsets[:-1])
        if not abs(sums[state := int(np.abs(sums - 1).argmax())] - 1) <= SUM_TOLERANCE:
            return state, f"the policy sums to {sums[state]:.12g} in state {self.states[state]!r}"
        return None

    def row_moves(self, player: int) -> Integers:
        """Each row's pair of a state and this player's action, numbered through the whole game."""
        counts = self.action_counts[:, player]
        return np.asarray((counts.cumsum() - counts)[self.row_states] + self.row_actions[:, player])

    def uniform_policy(self) -> Floats:
        """(rows,): every joint action of a state is as likely as any other."""
        return self.normalised(np.ones(self.offsets[-1]))

    def normalised(self, weights: Floats) -> Floats:
        """The policy that is proportional, in each state, to these (rows,) weights."""
        totals = np.repeat(np.add.reduceat(weights, self.offsets[:-1]), np.diff(self.offsets))
        return np.asarray(weights / totals)

    def state_index(self, state: Hashable) -> int:
        """The index of a state that is given by index or label; `InputError` if there is none."""
        return labels.find("state", state, self._state_positions)

    def states_named(self, states: Iterable[Hashable]) -> list[int]:
        """The indices of the states that an objective names, in order."""
        return sorted({self.state_index(state) for state in states})

    def player_index(self, player: Hashable) -> int:
        """The index of a player that is given by index or label; `InputError` if there is none."""
        return labels.find("player", player, {label: i for i, label in enumerate(self.players)})

    def joint_action(self, row: int) -> Labels:
        """The labels of the actions in a row."""
        state = int(self.row_states[row])
        chosen = np.unravel_index(row - self.offsets[state], self.action_counts[state])
        return tuple(own[action] for own, action in zip(self.actions[state], chosen, strict=True))

    def describe_row(self, row: int) -> str:
        state = self.states[self.row_states[row]]
        return f"state {state!r} under the actions ({', '.join(self.joint_action(row))})"

    def __repr__(self) -> str:
        ends = f", horizon {self.horizon}" * bool(self.horizon) + ", play can end" * self.can_end
        return (
            f"FiniteGame({len(self.states)} states, {len(self.players)} players, "
            f"discount {self.discount}{ends})"
        )

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # A copy sent to another process arrives with writable arrays.
        for value in fields.values():
            if isinstance(value, np.ndarray):
                frozen(value)
        checks.frozen_matrix(fields["transitions"])
        self._set(**fields)

    @cached_property
    def _state_positions(self) -> dict[str, int]:
        return {label: state for state, label in enumerate(self.states)}

    @cached_property
    def _reward_limits(self) -> tuple[Floats, Floats]:
        low = np.array([own.min() for own in self.reward_table.T])
        high = np.array([own.max() for own in self.reward_table.T])
        ends = self.can_end & (self.discounts > 0)
        return np.where(ends, np.minimum(low, 0), low), np.where(ends, np.maximum(high, 0), high)


def checked_policy(game: FiniteGame, policy: object) -> Floats:
    return game.given.policy_table(policy)
