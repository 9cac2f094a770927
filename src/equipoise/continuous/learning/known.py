"""The parts of a model that a user supplies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game.functions import vector_function
from equipoise.continuous.game.spaces import numbers
from equipoise.continuous.learning.flattened import FlatEnvironment, Samples
from equipoise.continuous.learning.methods import ModelBased
from equipoise.continuous.learning.regression import standard_units
from equipoise.continuous.learning.safety_filter import of_timed_states
from equipoise.core.arrays import Floats, shown
from equipoise.core.errors import InputError


@jax.tree_util.register_static
class Batched:
    """A user's function of three vectors, for NumPy or JAX arrays with any leading axes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._kernel = function, rowwise(function)

    def __call__(self, *vectors: Any) -> Any:
        xp, shape = vectors[0].__array_namespace__(), vectors[0].shape[:-1]
        count = int(np.prod(shape))
        rows = [
            xp.broadcast_to(a, (*shape, a.shape[-1])).reshape(count, a.shape[-1]) for a in vectors
        ]
        found = (self._kernel if xp is np else jax.vmap(self._function))(*rows)
        # Off the samples it may be undefined, where the fitted part must do alone.
        return xp.where(xp.isfinite(found), found, 0).reshape(*shape, -1)

    def check(self, name: str, x: Floats, u: Floats, other: Floats) -> None:
        found = self._kernel(x, u, np.broadcast_to(other, (len(x), other.shape[-1])))
        if (bad := ~np.isfinite(found).all(axis=1)).any():
            k = bad.argmax()
            raise InputError(f"{name} is not finite at x = {shown(x[k])} and u = {shown(u[k])}")


class Known:
    """`ModelBased`'s functions, checked against an environment."""

    def __init__(self, method: ModelBased, env: FlatEnvironment) -> None:
        size, players = env.observed_size, len(env.box.players)
        x, u = env.first_state, np.clip(0, env.action_low, env.action_high)
        self.rewards = self.dynamics = None
        self._first_guess = np.zeros(0)
        if method.parameters is not None:
            self._first_guess = numbers("parameters", method.parameters).ravel()
        if method.rewards is not None:
            given, point = of_timed_states(method.rewards, env), (x, u, x[:size])
            paid = vector_function("rewards", given, players, "one reward per agent", *point)
            self.rewards = Batched(lambda x, u, after: paid(x, u, after[:size]))
        if method.dynamics is not None:
            given, point = of_timed_states(method.dynamics, env), (x, u, self._first_guess)
            moved = vector_function("dynamics", given, size, "the next state", *point)
            self.dynamics = Batched(lambda x, u, own: jnp.append(moved(x, u, own), x[size:] + 1))

    def parameters(self, samples: Samples) -> Floats:
        """Those of least squares, with each entry of the state in the units of its steps."""
        x, u, after = samples.states, samples.actions, samples.next_state
        if self.rewards is not None:
            self.rewards.check("rewards", x, u, after)
        if (dynamics := self.dynamics) is None:
            return self._first_guess
        dynamics.check("dynamics", x, u, self._first_guess)
        if not self._first_guess.size:
            return self._first_guess
        units = standard_units(after - x)[1]
        return np.asarray(
            optimize.least_squares(
                lambda own: ((dynamics(x, u, own) - after) / units).ravel(),
                self._first_guess,
                x_scale="jac",
            ).x
        )
