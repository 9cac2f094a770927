"""One step of a game with whole states, with the noise summed out."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, precise, rowwise
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game.form import SMOOTH
from equipoise.continuous.game.noise import FINE, Rule
from equipoise.core.arrays import Floats

_NODES, _DRAWS = 64, 2**20  # of a rule for continuous noise; of a sampler that cannot be read


class Model:
    """`expected(z, u)` gives, in JAX, the mean payoffs (P,), next states (K, S) and chances (K,).

    Attributes:
        at: The same on NumPy batches.
        fixed: Whether the actions are proved to change only the chances, and not the list of
            states.
        smooth: Whether, besides, payoffs and chances have no kink or step in the actions.
        exact, blind: Whether all values of the noise are listed; whether it has steps that no rule
            follows.
    """

    def __init__(self, payoffs: Payoffs) -> None:
        self.payoffs, self.game = payoffs, payoffs.game
        game, structure = self.game, self.game.structure
        noise = game.distribution
        self.exact = not noise.felt or noise.listed is not None
        self._rule, self.blind = self._noise_rule()
        self._noisy = noise.felt and structure.form(self._next_states, of_noise=True) > 0
        self.expected = jax.jit(self._expected)  # so that all kernels share one trace
        self.at = rowwise(self.expected)
        self.fixed = not structure.form(lambda z, u, _: self.expected(z, u)[1])
        self.smooth = self.fixed and structure.form(lambda z, u, _: self.expected(z, u)) <= SMOOTH
        with precise():
            shapes = jax.eval_shape(self.expected, game.initial, game.action_box.least)
        self.outcomes = int(shapes[2].size)

    @cached_property
    def fingerprints(self) -> Any:
        """Of rows (z, u, weights): the payoffs, and three numbers that stand for all else.

        One is the mean of a function of `weights` @ the move. Where the players change places, and
        their entries of `weights` with them, those numbers stay the same if the game does.
        """

        def fingerprint(z: Traced, u: Traced, weights: Traced) -> tuple[Traced, Traced]:
            payoffs, states, chances = self.expected(z, u)
            marks = 1 / (1 + (((states - z) * weights).sum(axis=1) - 0.3) ** 2)
            limits = jnp.arctan(self.game.constraint_values(z, u))
            moves = jnp.where(chances != 0, chances * marks, 0).sum()
            return payoffs, jnp.stack([moves, limits.sum(), limits.max(initial=-2)])

        return rowwise(fingerprint, chunk=2048)

    def _next_states(self, *point: Traced) -> Traced:
        return self.game.outcomes(*point).states

    def _noise_rule(self) -> tuple[Any, bool]:
        """A rule, or a function of (z, u) that gives one; and whether it is blind."""
        structure, noise = self.game.structure, self.game.distribution
        if self.exact:
            return noise.listed or Rule(noise.mean[None], np.ones(1)), False
        if not noise.readable:  # it may have few values, as a Poisson draw has
            draws = noise.draw(np.random.default_rng(0), _DRAWS)
            if self.game.stated.draws_lots:
                draws[:, -1] = noise.mean[-1]
            if len(np.unique(draws[: 16 * FINE], axis=0)) <= FINE // 2:
                values, counts = np.unique(draws, axis=0, return_counts=True)
                return Rule(values, counts / _DRAWS), False
        if not structure.noise_branches:
            return structure.rule(_NODES), False
        if not structure.quadrature(_NODES).resolves:
            return structure.quadrature(FINE), structure.noise_steps
        return structure.quadrature(_NODES), False

    def _expected(self, z: Traced, u: Traced) -> tuple[Traced, Traced, Traced]:
        def step(noise: Traced) -> tuple[Traced, ...]:
            return self.payoffs.function(z, u, noise), *self.game.outcomes(z, u, noise)

        nodes, weights = self._rule if isinstance(self._rule, Rule) else self._rule(z, u)
        if len(weights) == 1:
            payoffs, states, chances = step(nodes[0])
            return payoffs, states, chances
        payoffs, states, chances = jax.vmap(step)(nodes)
        weights = weights[:, None]
        payoffs, chances = (jnp.where(weights > 0, weights * a, 0) for a in (payoffs, chances))
        if self._noisy:
            return payoffs.sum(axis=0), states.reshape(-1, len(z)), chances.ravel()
        return payoffs.sum(axis=0), self._next_states(z, u, nodes[0]), chances.sum(axis=0)


def model_of(payoffs: Payoffs) -> Model:
    return payoffs.game.derived(("whole model", payoffs), lambda: Model(payoffs))


@np.errstate(invalid="ignore")
def agree(
    first: tuple[Floats, ...], second: tuple[Floats, ...], slack: Any, rounding: float = 1e-13
) -> np.ndarray:
    """For each row, whether two fingerprints are within `slack` in payoffs and `rounding` else."""
    pairs = zip(first, second, (slack, rounding), strict=True)
    close = [np.isclose(a, b, 1e-12, allowed, equal_nan=True) for a, b, allowed in pairs]
    return np.asarray(np.hstack(close).all(axis=1))
