"""The policy of a finite game as users get it: arrays to index, which can also be called."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame

_MOST_JOINT_ACTIONS = 20_000_000  # of one answer, once it is padded


class JointPolicy:
    """A finite game's policy: `policy[s]` holds joint probabilities in the shape (A1, ..., AN).

    With a horizon it is `policy[t][s]`. Where all states have the same action counts, it is a
    read-only NumPy array. It can also be called, which works inside `jax.jit`, `jax.vmap` and
    `jax.export` too.
    """

    game_kind: ClassVar[str] = "finite"
    game: FiniteGame  # whose labels it has
    steps: int | None
    _arrays: Any = None  # which a copy or a view of the array does not inherit

    def __call__(self, state: Any, t: Any = None) -> Any:
        """Give the joint probabilities in a state, or in each of an array of states.

        Args:
            state: Its index.
            t: The step, for a game with a horizon.

        Returns:
            (..., A1, ..., AN), padded with zeros to each player's most actions in any state.

        Raises:
            InputError: An index is out of range. JAX cannot raise, and gives NaN instead.
        """
        (table, counts), steps = self.rows, self.steps
        if (t is None) != (steps is None):
            raise InputError(
                "the game has a horizon, so give the step too: policy(state, t)"
                if steps
                else "the game has no horizon, so there is no step t to give"
            )
        if math.prod(shape := counts.max(axis=0).tolist()) > _MOST_JOINT_ACTIONS:
            raise InputError(f"padded to {shape}, a state has too many actions; use policy[state]")
        spaces = (own.__array_namespace__() for own in (state, t) if hasattr(own, "aval"))
        xp, states = next(spaces, np), len(counts) // (steps or 1)
        state, known = _index(xp, "state", state, states)
        t, in_time = _index(xp, "step t", 0 if t is None else t, steps or 1)
        # JAX keeps its conversion of an array for either precision, so it only gets copies.
        take = np.asarray if xp is np else lambda array: xp.asarray(array.copy())
        sizes, spread = counts.prod(axis=1), (..., *[None] * len(shape))
        place = t * states + state
        own, row, exists = take(counts)[place], 0, True
        for player, action in enumerate(np.indices(shape, sparse=True)):
            count = own[..., player][spread]
            row, exists = row * count + action, exists & (action < count)
        row = take(sizes.cumsum() - sizes)[place][spread] + xp.where(exists, row, 0)
        return xp.where((known & in_time)[spread], xp.where(exists, take(table)[row], 0), np.nan)

    @cached_property
    def rows(self) -> tuple[Floats, Integers]:
        """All probabilities in one flat array, and the action counts of each step and state."""
        if (arrays := self._arrays) is None:
            raise InputError("this is a copy of a policy's array; use the result's `policy` itself")
        if isinstance(arrays, np.ndarray):
            shape = arrays.shape[2 if self.steps else 1 :]
            return arrays.ravel(), np.tile(shape, (arrays.size // math.prod(shape), 1))
        states = [*chain(*arrays)] if self.steps else arrays
        return np.concatenate(states, axis=None), np.array([own.shape for own in states])


def _index(xp: Any, name: str, given: Any, count: int) -> tuple[Any, Any]:
    """An index that is safe to use, and whether it was in range."""
    index = xp.asarray(given)
    if index.dtype.kind not in "iu":
        raise InputError(f"the {name} must be an integer index, not of the type {index.dtype}")
    index = index.astype(int)
    fits = (index >= 0) & (index < count)
    if xp is np and not fits.all():
        raise InputError(f"the {name} must be from 0 to {count - 1}, not {index[~fits][0]}")
    return xp.where(fits, index, 0), xp.asarray(fits)


class _Even(JointPolicy, np.ndarray):
    """Whatever is computed from it is a plain array."""

    # `jax.jit` keys its caches by the function, so it needs a hash, and a comparison with any
    # other function needs a truth value.
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __eq__(self, other: Any) -> Any:
        if not callable(other):
            return np.asarray(self) == other
        alike = isinstance(other, _Even) and other.shape == self.shape
        return np.equal(self, other).view(_Even) if alike else np.False_

    def __bool__(self) -> bool:
        return bool(self.all())

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        if self._arrays is None:
            return np.array, (np.asarray(self),)
        return joint_policy, (self._arrays, self.game, self.steps)

    def __deepcopy__(self, memo: Any) -> Any:
        return joint_policy(np.array(self), self.game, self.steps) if vars(self) else np.array(self)


class _Uneven(JointPolicy, Sequence[Any]):
    """It is no tuple, because `jax.jit` needs a weak reference to what it compiles."""

    def __getitem__(self, index: Any) -> Any:
        return self._arrays[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return repr(self._arrays)


def joint_policy(arrays: Any, game: FiniteGame, steps: int | None) -> Any:
    """`arrays[s]`, or `arrays[t][s]` with so many `steps`, as a `JointPolicy`."""
    policy = arrays.view(_Even) if isinstance(arrays, np.ndarray) else _Uneven()
    vars(policy).update(_arrays=arrays, game=game, steps=steps)
    return policy
