"""Without noise, a player's best deviation is one path, which can be optimised step by step.

That sees what a network of the state is too blunt for, such as the hours of a clock.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from equipoise.arrays import Floats
from equipoise.compiled import compiled
from equipoise.control.payoffs import Payoffs
from equipoise.control.training import advanced
from equipoise.games.base import horizon
from equipoise.games.continuous.policies import AnyPolicy
from equipoise.progress import Budget

_LONGEST, _ITERATIONS = 600, 60


class Paths:
    """Changes to a player's actions in the first steps from `initial`, while the others react."""

    def __init__(self, payoffs: Payoffs, policy: AnyPolicy) -> None:
        self._payoffs, self._policy, self._game = payoffs, policy, payoffs.game
        self._steps = min(horizon(self._game.discount, 1e-2), _LONGEST)
        # The last change lasts, and play goes on for so long that no bill is left unpaid.
        self._played = min(horizon(self._game.discount, 1e-7), 30 * _LONGEST)
        self._kernel = compiled(jax.value_and_grad(self._objective, has_aux=True))

    def gain(self, player: int, budget: Budget) -> float:
        """The most that is gained from the policy itself and from three constant actions."""
        game, free = self._game, self._payoffs.controls[player]
        # In these units all steps weigh alike, which a quasi-Newton method needs.
        fading = game.discount ** (np.arange(self._steps)[:, None] / 2)
        units = game.feasible.span[free] / fading
        size = self._payoffs.scales[player]

        def played(flat: Floats, keep: float) -> tuple[float, float, Floats]:
            changes = np.zeros((self._steps, len(free)))
            changes[:, free] = flat.reshape(units.shape) * units
            (objective, earned), slopes = self._kernel(changes, keep, free, player)
            slopes = np.asarray(slopes)[:, free] * units
            return float(objective), float(earned), np.nan_to_num(slopes, posinf=0, neginf=0)

        most = held = played(np.zeros(units.size), 1.0)[1]

        def loss(flat: Floats, keep: float) -> tuple[float, Floats]:
            nonlocal most
            objective, earned, slopes = played(flat, keep)
            if budget.spent or not np.isfinite(objective):
                return 1e30, 0 * flat
            most = max(most, earned)
            return (held - objective) / size, -slopes.ravel() / size

        constants = game.action_range.at(np.array([[0.02], [0.5], [0.98]]))[:, free]
        starts = [(0 * units, 1.0), *((level / units, 0.0) for level in constants)]
        for start, keep in starts:
            iterations = _ITERATIONS if keep else _ITERATIONS // 3
            options = {"maxfun": iterations, "ftol": 1e-12, "gtol": 1e-9}
            minimize(loss, start.ravel(), (keep,), "L-BFGS-B", jac=True, options=options)
        return most - held

    def _objective(self, changes: Any, keep: Any, free: Any, player: Any) -> tuple[Any, Any]:
        """The return less a pull of each proposal towards the feasible set; and the return."""
        game, noise = self._game, self._game.chance.mean

        def step(x: Any, change: Any) -> tuple[Any, tuple[Any, Any]]:
            held = self._policy.act(x)
            proposal = jnp.where(free, keep * held + change, held)
            u = game.feasible.project(x, proposal, free)
            overshoot = (((proposal - u) / game.feasible.span) ** 2).sum()
            allowed = (game.feasible.margins(x, u) <= 1e-7 * game.feasible.scale).all()
            earned = jnp.where(allowed, self._payoffs.function(x, u, noise)[player], -jnp.inf)
            return advanced(game, x, u, noise), (earned, overshoot)

        times = np.arange(self._played)
        earned, overshoots = jax.lax.scan(
            step, game.initial, changes[times.clip(max=self._steps - 1)]
        )[1]
        total, pull = (game.discount**times @ a for a in (earned, overshoots))
        return total - jnp.asarray(self._payoffs.scales)[player] * pull, total
