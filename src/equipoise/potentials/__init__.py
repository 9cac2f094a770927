"""Whether a continuous game has a potential, and the potential if it has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.arguments import positive_number
from equipoise.arrays import Floats, frozen
from equipoise.compiled import rowwise
from equipoise.errors import InputError
from equipoise.games.continuous.embedding import Embedded, is_traced
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.spaces import numbers
from equipoise.potentials.conditions import Witness, symmetric_weights
from equipoise.potentials.derivatives import Derivatives
from equipoise.potentials.integrals import anchored, line_integral, separable


@dataclass(frozen=True, kw_only=True, eq=False)
class Potential:
    """The verdict of the paper's conditions (5) to (7), tested at sampled feasible points.

    Attributes
    ----------
    witness
        The condition that fails worst, or None if the potential exists.
    weights
        (N,): the factors by which the players' rewards must be multiplied; all 1 unless needed.
    moves
        (N, S): which state entries each player's actions can move, now or later.
    separable
        Whether the potential is a plain combination of the rewards, as in Corollary 1.
    """

    witness: Witness | None
    weights: Floats
    moves: np.ndarray = field(repr=False)
    separable: bool
    game: ContinuousGame = field(repr=False)
    _integrand: Callable[..., Any] | None = field(repr=False)

    @property
    def exists(self) -> bool:
        return self.witness is None

    def __bool__(self) -> bool:
        return self.exists

    @property
    def integrand(self) -> Callable[..., Any]:
        """The potential as a JAX function of (x, u, flat noise)."""
        if self._integrand is None:
            raise InputError(f"the game has no potential: {self.witness}; ask for Nash() instead")
        return self._integrand

    def function(self, x: Any, u: Any) -> Any:
        """The expected potential at a state (S,) and actions (A,), or at batches of them."""
        if is_traced(x, u):
            return self._embedded(jnp.concatenate([jnp.array(z, ndmin=1) for z in (x, u)], axis=-1))
        x, u = np.atleast_1d(numbers("x", x), numbers("u", u))
        sizes = self.game.states.size, self.game.action_box.size
        if (x.shape[-1], u.shape[-1]) != sizes or x.shape[:-1] != u.shape[:-1]:
            raise InputError(
                f"the potential takes x of the shape ({sizes[0]},) and u of the shape "
                f"({sizes[1]},), or batches of both, not {x.shape} and {u.shape}"
            )
        values = self._kernel(x.reshape(-1, sizes[0]), u.reshape(-1, sizes[1]))
        return values.reshape(x.shape[:-1])[()]

    def _expected(self, x: Any, u: Any) -> Any:
        nodes, weights = self.game.reward_rule
        return weights @ jax.vmap(self.integrand, (None, None, 0))(x, u, nodes)

    @cached_property
    def _embedded(self) -> Embedded:
        size = self.game.states.size
        return Embedded(
            lambda z: self._expected(z[:size], z[size:]), size + self.game.action_box.size
        )

    @cached_property
    def _kernel(self) -> Callable[..., Any]:
        return rowwise(self._expected, chunk=64)


def potential(game: ContinuousGame, *, tolerance: float | None = None) -> Potential:
    """Test a game for a potential, after rescaling the players' rewards if that is needed.

    The potential's constant makes it equal the players' mean reward at `initial` with every
    action at its lower limit, or at 0 if it has none. If that reward is not finite, the mean of a
    few feasible actions at `initial` takes their place.

    Parameters
    ----------
    tolerance
        The relative mismatch of derivatives that still passes. By default it is 1e-8, or the
        error of averaging over the noise if that is larger.
    """
    if not isinstance(game, ContinuousGame):
        raise InputError(f"potential takes a ContinuousGame, not {type(game).__name__}")
    if tolerance is not None:
        tolerance = positive_number("tolerance", tolerance)
    result: Potential = game.derived(("potential", tolerance), lambda: _tested(game, tolerance))
    return result


def _tested(game: ContinuousGame, tolerance: float | None) -> Potential:
    derivatives = Derivatives(game)
    tolerance = tolerance or derivatives.accuracy()
    weights, witness = np.ones(len(game.players)), None
    form = separable(derivatives, weights, tolerance)
    if form is None:
        weights, witness = symmetric_weights(derivatives, tolerance)
        if witness is None and (weights != 1).any():
            form = separable(derivatives, weights, tolerance)
    integrand = None
    if witness is None:
        integrand = anchored(derivatives, weights, form or line_integral(derivatives, weights))
    return Potential(
        witness=witness,
        weights=frozen(weights),
        moves=frozen(derivatives.moves),
        separable=form is not None,
        game=game,
        _integrand=integrand,
    )
