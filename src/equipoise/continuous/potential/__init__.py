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
from equipoise.continuous.game.policies import with_step
from equipoise.continuous.game.spaces import numbers
from equipoise.continuous.potential.cycles import Cycles, verdict
from equipoise.continuous.potential.integrals import Corners, Form, Moves, cheapest_form
from equipoise.continuous.potential.ownership import Ownership
from equipoise.continuous.potential.witness import Witness, ending_witness, witness_of
from equipoise.core.arguments import positive_number
from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError


@dataclass(frozen=True, kw_only=True, eq=False)
class Potential:
    """Whether a game has a potential, and what it is. `potential` returns it.

    Attributes:
        witness: A condition that fails, which proves that there is none; None if there is one.
        weights: (N,): the factors by which the players' rewards must be multiplied; all 1 unless
            needed.
        moves: (N, S): which entries of the state each player's actions can move, now or later.
        separable: Whether the potential is a plain combination of the players' rewards.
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
        """Whether every cycle that was tried agrees with a potential."""
        return self.witness is None

    def __bool__(self) -> bool:
        return self.exists

    @cached_property
    def integrand(self) -> Callable[..., Traced]:
        """A JAX function of the inner game's (x, u, noise) whose expectation is the potential."""
        (form, constant), source, clock = self._anchored, self._source, self.game.clock
        # A rule that is cut for the rewards at (x, u) would miss their breaks at other corners.
        expected = source.expected() if source.breaks_move and len(self.weights) > 1 else None

        def integrand(x: Traced, u: Traced, noise: Traced) -> Traced:
            value = form(expected or source.rewards(noise), jnp.concatenate([x, u]))
            return value + jnp.sum(constant) * (clock is None or x[len(x) - 1] < clock.steps)

        return integrand

    def function(self, x: Traced, u: Traced, t: Traced = None) -> Traced:
        """The expected potential at a state (S,) and actions (A,), or at batches of them.

        With a horizon or a period it takes the step. The last step's includes the terminal reward.
        """
        (embedded, kernel), clock = self._kernels, self.game.clock
        if is_traced(x, u, t):
            x = with_step(clock, jnp.array(x, ndmin=1), t, jnp, "function(x, u, t)")
            return embedded(jnp.concatenate([x, jnp.array(u, ndmin=1)], axis=-1))
        x, u = np.atleast_1d(numbers("x", x), numbers("u", u))
        sizes = len(self.game.state_names), self.game.action_box.size
        if (x.shape[-1], u.shape[-1]) != sizes or x.shape[:-1] != u.shape[:-1]:
            raise InputError(
                f"the potential takes x of the shape ({sizes[0]},) and u of the shape "
                f"({sizes[1]},), or batches of both, not {x.shape} and {u.shape}"
            )
        x = with_step(clock, x, t, np, "function(x, u, t)")
        z = np.concatenate([x, np.broadcast_to(u, (*x.shape[:-1], sizes[1]))], axis=-1)
        return kernel(z.reshape(-1, z.shape[-1])).reshape(x.shape[:-1])[()]

    @cached_property
    def _kernels(self) -> tuple[Embedded, Callable[..., Traced]]:
        (form, constant), rewards = self._anchored, self._source.expected()

        def expected(z: Traced) -> Traced:
            return form(rewards, z) + jnp.sum(constant)

        return Embedded(expected, len(self._source.reference)), rowwise(expected, chunk=64)

    @cached_property
    def _anchored(self) -> tuple[Form, Floats]:
        """The form, and the constant to add: an array (1,), so that no program depends on it."""
        if self.witness is not None:
            raise InputError(f"the game has no potential: {self.witness}; ask for Nash() instead")
        if (form := self._form) is None:
            raise InputError(
                "the potential cannot be worked out, since no path of single players' changes to "
                "every feasible point was found; ask for Nash() instead"
            )
        if len(self._source.enders):
            return form, np.zeros(1)
        rewards, box = self._source.expected(), self.game.action_box
        lowest = np.where(np.isfinite(box.low), box.low, np.minimum(0, box.high))
        shortfall = rowwise(
            lambda z: (self.weights * rewards(z)).mean() - form(rewards, z), chunk=2
        )
        usual, inner = shortfall(
            [np.append(self.game.inner.initial, lowest), self._source.reference]
        )
        return form, np.array([usual if np.isfinite(usual) else inner])


def potential(game: ContinuousGame, *, tolerance: float | None = None) -> Potential:
    """Test whether a continuous game has a potential, if need be after rescaling its rewards.

    A potential is one function of the state and the actions that changes as each player's expected
    reward does, when that player alone changes its actions or the states that it moves. The test
    tries thousands of feasible cycles of such changes, so a no is proved and a yes is not.

    The potential's constant makes it equal the players' mean reward at `initial` with every action
    at its lower limit, or at 0 if it has none. If that reward is not finite, the mean of a few
    feasible actions at `initial` takes their place.

    Args:
        game: A `ContinuousGame`.
        tolerance: The relative mismatch that still passes, 1e-8 by default. The error of averaging
            over the noise passes too.

    Returns:
        The verdict `exists`, with the potential as `function(x, u)`, or else a `witness`.

    Examples:
        >>> eq.potential(eq.games.duopoly()).exists
        True
    """
    if not isinstance(game, ContinuousGame):
        raise InputError(f"potential takes a ContinuousGame, not {type(game).__name__}")
    if tolerance is not None:
        tolerance = positive_number("tolerance", tolerance)
    return game.derived(("potential", tolerance), lambda: _tested(game, tolerance))


def _tested(game: ContinuousGame, tolerance: float | None) -> Potential:
    source = Ownership(game.inner)
    weights, witness, plain = np.ones(1), None, True
    form: Form | None = Corners(~np.ones_like(source.owned), np.ones((1, 1)), source.reference)
    if len(game.players) > 1:
        found = verdict(cycles := Cycles(source), tolerance or 1e-8)
        weights = found.weights
        if len(found.failed):
            witness, form, plain = witness_of(cycles, found), None, False
        elif len(source.enders):
            witness, own = ending_witness(cycles, found), np.diag(weights)[source.enders[:1]]
            form, plain = (
                Corners(~np.ones_like(source.owned[:1]), own, source.reference),
                witness is None,
            )
        else:
            form, plain = cheapest_form(source, weights, Moves(cycles, found))
    return Potential(
        witness=witness,
        weights=frozen(weights),
        moves=frozen(source.moves[:, : len(game.state_names)]),
        separable=plain,
        game=game,
        _source=source,
        _form=form,
    )
