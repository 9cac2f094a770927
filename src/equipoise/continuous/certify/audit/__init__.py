"""The last check of a continuous policy: simulate it, and simple deviations from it.

It only calls the game's own functions, on draws of its own. It shares no grid, rule or training
with any solver or search, so it does not share their blind spots.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.certify.audit.deviations import (
    Changes,
    joined,
    no_change,
    plain_changes,
    varied,
)
from equipoise.continuous.certify.audit.draws import has_events
from equipoise.continuous.certify.audit.rollouts import rollouts_of, weighted_mean
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Affine, AnyPolicy, Deviation
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    errors: float = 4.5  # standard errors by which a gain must show
    rounds: int = 3  # of screening
    children: int = 63  # new deviations in each later round
    finalists: int = 3
    longest_screening: int = 640  # steps


_SETTINGS = _Settings()


class Evidence(NamedTuple):
    """What a player `surely` gains, and `possibly`; the deviation, if it is a plain policy."""

    surely: float
    possibly: float
    deviation: AnyPolicy | None


class Audit:
    """The last of the entries of `measure(x, u, noise)` are the payoffs of those in `controls`.

    Attributes:
        values, errors: What the policy earns them from the start, and the standard errors.
        outside: How far play left the state limits, as a share of the region.
    """

    def __init__(
        self,
        game: ContinuousGame,
        policy: AnyPolicy,
        measure: Callable[..., Any],
        controls: np.ndarray,
    ) -> None:
        self._game, self._policy, self._controls = game, policy, controls
        self._rollouts = rollouts_of(game, policy, measure)
        self._rng, self._rare = self._rollouts.draws(1), bool(self._rollouts.strata)
        held = self._rollouts.held
        self.values, self.errors = weighted_mean(held.sums[0].T[-len(controls) :], held.weights)
        self.errors += held.unseen[-len(controls) :]
        self.outside = held.outside

    def evidence(self, player: int, allowed: float, thorough: bool = False) -> Evidence:
        """Screen many deviations on few runs, and measure the best afresh on many.

        Unless `thorough`, that is only done if they seem to gain.
        """
        game, rng, free = self._game, self._rng, self._controls[player]
        steps = min(self._rollouts.steps_until(1e-3), _SETTINGS.longest_screening)
        changes = plain_changes(game, free, self._rollouts.action, rng)
        runs = 128 if has_events(game) else 8
        runs = max(runs * min(steps, 100) // steps // 2 * 2, 4)
        children, scores, count = changes, np.zeros(0), _SETTINGS.children
        for round_ in range(_SETTINGS.rounds):
            gains, errors, _ = self._gains(children, player, runs, steps)
            scores = np.append(scores, gains - errors * (not thorough))
            if round_ == _SETTINGS.rounds - 1 or out_of_time():
                break
            # Half of the parents are the best so far, and the others any.
            best = np.argsort(-scores)[rng.integers(8, size=count)]
            anyone = rng.integers(len(scores), size=count)
            parents = changes.take(np.where(np.arange(count) % 2, best, anyone))
            changes = joined(changes, children := varied(game, parents, steps, rng))
        order = np.argsort(-scores)[: _SETTINGS.finalists * (1 + 3 * thorough)]
        if (scores[order[0]] <= allowed / 2 and not thorough) or out_of_time():
            return Evidence(0, 0, None)
        finalists = changes.take(order)
        steps = self._rollouts.steps_until(1e-7)
        runs = self._rollouts.runs_for(steps)
        gains, errors, missed = self._gains(finalists, player, runs, steps)
        surely = gains - _SETTINGS.errors * (errors + missed)
        chosen = finalists.take(surely.argmax())
        return Evidence(surely.max(), (gains + 2 * errors).max(), self._stationary(chosen))

    def _gains(
        self, changes: Changes, player: int, runs: int, steps: int
    ) -> tuple[Floats, Floats, float]:
        """The mean gains and their errors, and what one more rare event would change."""
        both = joined(no_change(self._game), changes)
        played = self._rollouts.play(both, runs, steps, self._rng)
        sums, weights = played.sums[..., player - len(self._controls)], played.weights
        with np.errstate(invalid="ignore", over="ignore"):
            gains, errors = weighted_mean(sums[1:] - sums[0], weights)
            # A small change alters few events. If it altered none here, the errors know nothing.
            missed = (np.abs(sums[0] - np.median(sums[0])) * weights).max() / weights.sum()
        defined = np.isfinite(gains) & np.isfinite(errors)
        return np.where(defined, gains, -np.inf), np.where(defined, errors, 0), missed * self._rare

    def _stationary(self, change: Changes) -> AnyPolicy | None:
        if change.first > 0 or change.last < np.inf or change.gated:
            return None
        slopes = np.outer(change.lean, change.normal)
        added = Affine(change.level - change.lean * change.offset, slopes)
        return Deviation(self._policy, added, change.free > 0, self._game.feasible, change.keep)
