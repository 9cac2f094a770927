"""Without noise, a player's best deviation is one path, found here by single shooting.

That sees what a network of the state is too blunt for, such as the hours of a clock.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from equipoise.continuous.compiled import compiled
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.training import advanced
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time

_LONGEST, _ITERATIONS = 600, 60  # steps that are changed, and evaluations of the first search


class Shooting:
    """Changes to a player's actions in the first steps from `initial`, while the others react."""

    def __init__(self, payoffs: Payoffs, policy: AnyPolicy) -> None:
        self._payoffs, self._policy, self._game = payoffs, policy, payoffs.game
        self._steps = min(self._game.duration.steps_until(1e-2), _LONGEST)
        # The last change lasts. A path is measured over so many steps that no bill is left unpaid.
        whole = min(self._game.duration.steps_until(1e-7), 100 * _LONGEST)
        short = partial(self._objective, min(whole, 2 * self._steps))
        self._slopes = compiled(jax.value_and_grad(short, has_aux=True))
        self._earned = compiled(lambda *path: self._objective(whole, *path)[1])

    def gain(self, player: int) -> float:
        """The most that is gained from the policy itself and from three constant actions."""
        game, free = self._game, self._payoffs.controls[player]
        # In these units all steps weigh alike, which a quasi-Newton method needs.
        units = game.feasible.span[free] / game.discount ** (np.arange(self._steps)[:, None] / 2)

        def path(flat: Floats, keep: float) -> tuple[Any, ...]:
            changes = np.zeros((self._steps, len(free)))
            changes[:, free] = flat.reshape(units.shape) * units
            return changes, keep, free, player

        def loss(flat: Floats, keep: float) -> tuple[float, Floats]:
            if out_of_time():
                return 0.0, 0 * flat
            (objective, _), slopes = self._slopes(*path(flat, keep))
            slopes = np.nan_to_num(np.asarray(slopes)[:, free] * units, posinf=0, neginf=0)
            size = -self._payoffs.scales[player]
            return float(np.fmin(float(objective) / size, 1e30)), slopes.ravel() / size

        constants = game.action_range.at(np.array([[0.02], [0.5], [0.98]]))[:, free]
        earned = [float(self._earned(*path(0 * units, 1.0)))]
        for start, keep in [(0 * units, 1.0), *((level / units, 0.0) for level in constants)]:
            options = {"maxfun": _ITERATIONS // (1 if keep else 3), "ftol": 1e-12, "gtol": 1e-9}
            found = minimize(loss, start.ravel(), (keep,), "L-BFGS-B", jac=True, options=options)
            earned.append(float(self._earned(*path(found.x, keep))))
        return float(np.fmax.reduce(earned) - earned[0]) if np.isfinite(earned[0]) else 0.0

    def _objective(
        self, steps: int, changes: Any, keep: Any, free: Any, player: Any
    ) -> tuple[Any, Any]:
        """The return less a pull of each proposal towards the feasible set; and the return."""
        game, noise = self._game, self._game.distribution.mean

        def step(x: Any, change: Any) -> tuple[Any, tuple[Any, Any]]:
            held = self._policy.act(x)
            proposal = jnp.where(free, keep * held + change, held)
            u = game.feasible.project(x, proposal, free)
            overshoot = (((proposal - u) / game.feasible.span) ** 2).sum()
            allowed = (game.feasible.margins(x, u) <= 1e-7 * game.feasible.scale).all()
            earned = jnp.where(allowed, self._payoffs.function(x, u, noise)[player], -jnp.inf)
            return advanced(game, x, u, noise), (earned, overshoot)

        lasting = changes[np.arange(steps).clip(max=self._steps - 1)]
        earned, overshoots = jax.lax.scan(step, game.initial, lasting)[1]
        discounts = game.duration.for_good(game.discount, steps)
        total, pull = discounts @ earned, discounts @ overshoots
        return total - jnp.asarray(self._payoffs.scales)[player] * pull, total
