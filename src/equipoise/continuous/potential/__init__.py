"""Whether a continuous game has a potential, and the potential if it has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game.embedding import Embedded, is_traced
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.spaces import numbers
from equipoise.continuous.potential.cycles import Cycles, verdict
from equipoise.continuous.potential.integrals import Corners, Form, Moves, cheapest_form
from equipoise.continuous.potential.ownership import Ownership
from equipoise.continuous.potential.witness import Witness, witness_of
from equipoise.core.arguments import positive_number
from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError


@dataclass(frozen=True, kw_only=True, eq=False)
class Potential:
    """The verdict of the paper's conditions (5) to (7), tested round sampled feasible cycles.

    Attributes
    ----------
    witness
        A condition that fails, or None if the potential exists.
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
    _source: Ownership = field(repr=False)
    _form: Form | None = field(repr=False)

    @property
    def exists(self) -> bool:
        return self.witness is None

    def __bool__(self) -> bool:
        return self.exists

    @cached_property
    def integrand(self) -> Callable[..., Traced]:
        """A JAX function of (x, u, flat noise) whose expectation is the potential."""
        (form, constant), source = self._anchored, self._source
        # A rule that is cut for the rewards at (x, u) would miss their breaks at other corners.
        if source.breaks_move and len(self.weights) > 1:
            expected = source.expected()
            return lambda x, u, _: form(expected, jnp.concatenate([x, u])) + constant
        return lambda x, u, noise: form(source.rewards(noise), jnp.concatenate([x, u])) + constant

    def function(self, x: Traced, u: Traced) -> Traced:
        """The expected potential at a state (S,) and actions (A,), or at batches of them."""
        embedded, kernel = self._kernels
        if is_traced(x, u):
            return embedded(jnp.concatenate([jnp.array(z, ndmin=1) for z in (x, u)], axis=-1))
        x, u = np.atleast_1d(numbers("x", x), numbers("u", u))
        sizes = self.game.states.size, self.game.action_box.size
        if (x.shape[-1], u.shape[-1]) != sizes or x.shape[:-1] != u.shape[:-1]:
            raise InputError(
                f"the potential takes x of the shape ({sizes[0]},) and u of the shape "
                f"({sizes[1]},), or batches of both, not {x.shape} and {u.shape}"
            )
        values = kernel(np.concatenate([x, u], axis=-1).reshape(-1, sum(sizes)))
        return values.reshape(x.shape[:-1])[()]

    @cached_property
    def _kernels(self) -> tuple[Embedded, Callable[..., Traced]]:
        (form, constant), rewards = self._anchored, self._source.expected()

        def expected(z: Traced) -> Traced:
            return form(rewards, z) + constant

        return Embedded(expected, len(self._source.reference)), rowwise(expected, chunk=64)

    @cached_property
    def _anchored(self) -> tuple[Form, float]:
        """The form, and the constant to add to it."""
        if self.witness is not None:
            raise InputError(f"the game has no potential: {self.witness}; ask for Nash() instead")
        if (form := self._form) is None:
            raise InputError(
                "the potential cannot be worked out, since no path of single players' changes to "
                "every feasible point was found; ask for Nash() instead"
            )
        rewards, box = self._source.expected(), self.game.action_box
        lowest = np.where(np.isfinite(box.low), box.low, np.minimum(0, box.high))
        shortfall = rowwise(
            lambda z: (self.weights * rewards(z)).mean() - form(rewards, z), chunk=2
        )
        usual, inner = shortfall([np.append(self.game.initial, lowest), self._source.reference])
        return form, float(usual if np.isfinite(usual) else inner)


def potential(game: ContinuousGame, *, tolerance: float | None = None) -> Potential:
    """Test a game for a potential, after rescaling the players' rewards if that is needed.

    The potential's constant makes it equal the players' mean reward at `initial` with every
    action at its lower limit, or at 0 if it has none. If that reward is not finite, the mean of a
    few feasible actions at `initial` takes their place.

    Parameters
    ----------
    tolerance
        The relative mismatch that still passes, 1e-8 by default. The error of averaging over the
        noise passes too.
    """
    if not isinstance(game, ContinuousGame):
        raise InputError(f"potential takes a ContinuousGame, not {type(game).__name__}")
    game.require_plain("potential")
    if tolerance is not None:
        tolerance = positive_number("tolerance", tolerance)
    return game.derived(("potential", tolerance), lambda: _tested(game, tolerance))


def _tested(game: ContinuousGame, tolerance: float | None) -> Potential:
    source = Ownership(game)
    weights, witness, plain = np.ones(1), None, True
    form: Form | None = Corners(~np.ones_like(source.owned), np.ones((1, 1)), source.reference)
    if len(game.players) > 1:
        found = verdict(cycles := Cycles(source), tolerance or 1e-8)
        weights = found.weights
        if len(found.failed):
            witness, form, plain = witness_of(cycles, found), None, False
        else:
            form, plain = cheapest_form(source, weights, Moves(cycles, found))
    return Potential(
        witness=witness,
        weights=frozen(weights),
        moves=frozen(source.moves),
        separable=plain,
        game=game,
        _source=source,
        _form=form,
    )
