"""The values of actions in every listed state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.control.whole.linear import System, by_rows
from equipoise.continuous.control.whole.model import Model
from equipoise.continuous.control.whole.space import BEYOND, Space
from equipoise.core.arrays import Floats, Integers

TRIES = 16  # actions that one call of the kernel tries in a state
_MOST_OUTCOMES = 2**21  # that are looked up at a time


def padded(values: Floats, outside: float) -> Floats:
    """The values, with entries for `BEYOND` and `BARRED`."""
    return np.append(values, [outside] * 2)


class Stage:
    """Q-values and policy evaluation. An action that leads out of the space is worth -infinity.

    `escaped` tells if one of those that were tried only led past the box, as it may.
    """

    def __init__(self, space: Space) -> None:
        self.space, self.model, self.game, self.escaped = space, space.model, space.game, False
        self.controls = space.model.payoffs.controls

    def outcomes(self, rows: Any, u: Floats) -> tuple[Floats, Floats, Integers]:
        """Payoffs (B, P), chances (B, K), and the slots (B, K, P) that follow."""
        space = self.space
        payoffs, states, chances = self.model.at(space.states[rows], u)
        return payoffs, chances, space.targets[rows] if self.model.fixed else space.slots_of(states)

    def chain(self, actions: Floats | Sequence[Floats]) -> tuple[Floats, Floats, Integers]:
        """For each slot its payoff, and the chances and slots (slots, K) that follow.

        `actions` (n, A) are everyone's, or each player meets its own array of them.
        """
        heads, every = self.space.heads, slice(None)
        if isinstance(actions, np.ndarray):
            payoffs, chances, targets = self.outcomes(every, actions)
            return payoffs[heads], chances[np.nonzero(heads)[0]], targets.transpose(0, 2, 1)[heads]
        each = [
            (payoffs[:, i], chances, targets[..., i])
            for i, u in enumerate(actions)
            for payoffs, chances, targets in [self.outcomes(every, u)]
        ]
        payoffs, chances, targets = (np.stack(own, 1)[heads] for own in zip(*each, strict=True))
        return payoffs, chances, targets

    def evaluate(
        self,
        chain: tuple[Floats, Floats, Integers],
        guess: Floats | None = None,
        inertia: float = 0.0,
    ) -> tuple[Floats, Floats]:
        """The values V = r + discount P V + `inertia` (guess - V), and what that equation misses.

        A step that is not finite or leaves the space counts as the end of play, and misses NaN.
        """
        payoffs, chances, targets = chain
        broken = ~np.isfinite(payoffs + chances.sum(axis=1))
        broken |= ((chances > 0) & (targets < 0)).any(axis=1)
        weights = np.where(broken[:, None], 0, self.game.discount * chances)
        system = System(self.space, 1 + inertia, by_rows(weights, targets, len(payoffs)))
        right = np.where(broken, 0, payoffs) + (0 if guess is None else inertia * guess)
        values, missed = system.solve_fully(right, guess)
        return values, np.where(broken, np.nan, missed)

    def feasible(self, player: int, rows: Integers, u: Floats) -> tuple[Floats, np.ndarray]:
        """The player's proposals (B, T, A) made feasible, and where that worked."""
        box, free = self.game.action_box, self.controls[player]
        u = u.clip(np.where(free, box.low, -np.inf), np.where(free, box.high, np.inf))
        if not len(self.game.feasible.scale):
            return u, np.ones(u.shape[:2], bool)
        x = np.repeat(self.space.states[rows], u.shape[1], axis=0)
        moved, found = self.game.feasible(x, u.reshape(len(x), -1), free)
        return moved.reshape(u.shape), found.reshape(u.shape[:2])

    def q_values(self, player: int, rows: Integers, u: Floats, values: Floats) -> Floats:
        """(B, T): what the actions (B, T, A) are worth to the player, or -infinity for NaN."""
        space, onward, (count, tries, size) = self.space, padded(values, -np.inf), u.shape
        if self.model.fixed:
            kernel = self.game.derived(("q", self.model), lambda: _kernel(self.model))
            u = np.concatenate([u, u[:, [0] * (-tries % TRIES)]], axis=1)
            given = np.eye(len(self.controls))[player], space.states[rows]
            ahead = onward[space.targets[rows, :, player]]
            q = np.hstack(
                [kernel(*given, ahead, own) for own in np.split(u, u.shape[1] // TRIES, 1)]
            )
        else:
            rows, u, parts = np.repeat(rows, tries), u.reshape(-1, size), []
            blocks = -(-len(rows) * self.model.outcomes // _MOST_OUTCOMES)
            for block in np.array_split(np.arange(len(rows)), blocks):
                payoffs, chances, targets = self.outcomes(rows[block], u[block])
                slots = targets[..., player]
                self.escaped |= ((chances > 0) & (slots == BEYOND))[space.occurs[rows[block]]].any()
                later = (chances * np.where(chances > 0, onward[slots], 0)).sum(axis=1)
                with np.errstate(invalid="ignore"):
                    parts.append(payoffs[:, player] + self.game.discount * later)
            q = np.concatenate(parts).reshape(count, tries)
        return np.asarray(np.fmax(q[:, :tries], -np.inf))


def _kernel(model: Model) -> Any:
    def q_values(player: Traced, z: Traced, ahead: Traced, tries: Traced) -> Traced:
        def one(u: Traced) -> Traced:
            payoffs, _, chances = model.expected(z, u)
            later = (chances * jnp.where(chances > 0, ahead, 0)).sum()
            return jnp.where(player > 0, payoffs, 0).sum() + model.game.discount * later

        return jax.vmap(one)(tries)

    return rowwise(q_values, shared=1, chunk=256)
