"""Play a policy and deviations from it, from the start, on shared noise."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.certify.audit.deviations import Changes, no_change
from equipoise.continuous.certify.audit.draws import Draws, has_events, strata_of
from equipoise.continuous.compiled import compiled
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import occurring
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats
from equipoise.core.kernels import in_parallel
from equipoise.core.progress import out_of_time

_LONGEST = 60_000  # steps; a more patient game's later play is taken to go on as it has
ROWS, _BLOCK = 256, 32  # runs and steps of one compiled call


class Returns(NamedTuple):
    """Discounted sums (C, R, M) of C deviations in R runs, and the runs' weights.

    `sizes` (blocks, M) holds the first deviation's discounted absolute rewards in each block of
    steps. `unseen` (M,) allows for the steps that were not played. `outside` is
    how far that deviation left the state limits, as a share of the region.
    """

    sums: Floats
    weights: Floats
    sizes: Floats
    unseen: Floats
    outside: float


@np.errstate(over="ignore", invalid="ignore")  # play may run away
def weighted_mean(samples: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean over the last axis and its standard error, where neighbours form a pair."""
    mean = samples @ weights / weights.sum()
    if len(weights) == 1:
        return mean, np.zeros_like(mean)
    pulls = (samples - mean[..., None]) * weights / weights.sum()
    pairs = pulls[..., ::2] + pulls[..., 1::2]
    return mean, np.sqrt((pairs**2).sum(axis=-1) * len(weights) / (len(weights) - 2))


class Rollouts:
    """Runs that sum `measure(x, u, noise)`, which has M entries."""

    def __init__(
        self, game: ContinuousGame, policy: AnyPolicy, measure: Callable[..., Any]
    ) -> None:
        self.game, self._policy, self._measure = game, policy, measure
        x = occurring(game, np.vstack([game.initial, game.region.at(np.array([[0.3], [0.7]]))]))
        actions = policy.actions(x)
        self.action, self.strata = actions[0], strata_of(game, actions[0])
        self._seed = 0xA0D17, zlib.crc32(actions.tobytes())
        self._held: Returns | None = None
        self._whole = False
        self._kernel = compiled(jax.vmap(self._block, (0, 0, 1, None)))

    def play(self, changes: Changes, runs: int, steps: int, rng: np.random.Generator) -> Returns:
        """The last block of steps stands for all later ones."""
        game, runs = self.game, runs if self.game.distribution.random else 1
        count, blocks = len(changes.first) * runs, -(-min(steps, _LONGEST) // _BLOCK)
        rows = np.resize(np.arange(count), (-(-count // ROWS), ROWS))
        chunks = [changes.take(chunk // runs) for chunk in rows]
        x = np.tile(game.initial, (*rows.shape, 1))
        draws = Draws(game, self.strata, runs + runs % 2, blocks * _BLOCK, rng)
        timed = np.concatenate([changes.first, changes.last[np.isfinite(changes.last)]]).max()
        sums, sizes, levels, outside, fading = 0.0, [], [], 0.0, game.discount**_BLOCK
        with np.errstate(over="ignore", invalid="ignore"):
            for block in range(blocks):
                noise, start, before = draws.next(_BLOCK), block * _BLOCK, x
                parts = zip(chunks, x, rows % runs, strict=True)
                results = in_parallel(partial(self._advanced, noise, start), parts)
                x, earned, size, breach = map(np.array, zip(*results, strict=True))
                earned, size = (a.reshape(rows.size, -1)[:count] for a in (earned, size))
                sums += fading**block * earned
                levels.append(earned[:runs].mean(axis=0))
                sizes.append(fading**block * np.median(size[:runs], axis=0))
                outside = max(outside, np.fmax.reduce(breach.ravel()[:runs], initial=0))
                moving = np.abs(x - before) > 1e-14 * game.region.span
                rests = not (game.distribution.random or moving.any() or start < timed)
                rests |= (ended := bool(game.has_ended(x).all()))
                if rests or (out_of_time() and block >= 3):
                    break
            rate = 0 if ended else game.duration.rate**_BLOCK
            later = fading**block * rate / (1 - rate)
            sums = (sums + later * earned).reshape(-1, runs, earned.shape[1])
            cut_short = not rests and (block + 1) * _BLOCK < steps
            unseen = cut_short * later * np.abs(levels[-1] - levels[block // 2])
        return Returns(sums, draws.weights[:runs], np.array(sizes), unseen, outside)

    def steps_until(self, remainder: float) -> int:
        """The steps that leave only this share of the discounted weight, and of the rewards.

        The two differ where play meets a huge penalty late.
        """
        usual = self.game.duration.steps_until(remainder)
        with np.errstate(invalid="ignore"):
            left = np.cumsum(self.held.sizes[::-1], axis=0)[::-1]
            return max(usual, _BLOCK * int((left > remainder * left[0]).any(axis=1).sum()))

    @property
    def held(self) -> Returns:
        """The policy's own play; in a rough game, for so long that a late penalty of 1e12 shows."""
        if self._held is not None and (self._whole or out_of_time()):
            return self._held
        game, rng = self.game, self.draws(0)
        steps = game.duration.steps_until(1e-5 if game.distribution.random else 1e-10)
        if game.structure.rough:
            steps = min(game.duration.steps_until(1e-18), steps + 2000)
        self._held = self.play(no_change(game), self.runs_for(steps), steps, rng)
        self._whole = not out_of_time()
        return self._held

    def runs_for(self, steps: int) -> int:
        """Rare events call for many runs, but a long run averages over much noise by itself."""
        most = 16 if self.strata and has_events(self.game) else 1
        return ROWS * int(np.clip(4000 // steps, 1, most))

    def draws(self, stream: int) -> np.random.Generator:
        """Each policy meets other draws, so trying many does not wear down one fixed sample."""
        return np.random.default_rng([*self._seed, stream])

    def _advanced(
        self, noise: Floats, start: int, part: tuple[Changes, Floats, Any]
    ) -> list[Floats]:
        changes, x, runs = part
        return [np.asarray(own) for own in self._kernel(changes, x, noise[:, runs], start)]

    def _block(self, change: Changes, x: Any, noises: Any, start: Any) -> tuple[Any, ...]:
        game, limits = self.game, self.game.states

        def step(x: Any, given: tuple[Any, Any]) -> tuple[Any, tuple[Any, Any]]:
            (noise, time), held = given, self._policy.act(x)
            u = game.feasible.project(x, change.proposal(x, held), change.free, False)
            feasible = (game.feasible.margins(x, u) <= 1e-10 * game.feasible.scale).all()
            u = jnp.where(feasible & (time >= change.first) & (time < change.last), u, held)
            after = game.transition(x, u, noise)
            inside = jnp.clip(after, limits.low, limits.high)
            breach = (abs(after - inside) / game.region.span).max()
            return inside, (self._measure(x, u, noise), breach)

        x, (earned, breaches) = jax.lax.scan(step, x, (noises, start + np.arange(_BLOCK)))
        discounts = game.discount ** np.arange(_BLOCK)[:, None]
        return x, (discounts * earned).sum(0), (discounts * abs(earned)).sum(0), breaches.max()


@lru_cache(maxsize=1)
def rollouts_of(game: ContinuousGame, policy: AnyPolicy, measure: Callable[..., Any]) -> Rollouts:
    """The same object for the verdict and for the values, so that it is compiled once."""
    return Rollouts(game, policy, measure)
