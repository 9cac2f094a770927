"""Our 64-bit functions inside the user's own `jit`, `vmap` and `grad`, which may have 32 bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property

import jax
import jax.numpy as jnp

from equipoise.continuous.compiled import Traced, precise
from equipoise.continuous.game.functions import Snapshot


def is_traced(*arguments: Traced) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments))


class Embedded:
    """A function of one vector, for traced vectors with any leading axes.

    It computes in 64 bits and answers in the caller's precision. JAX transforms a trace in the
    precision of the moment, so a 32-bit caller gets it and its derivatives already lowered.
    """

    def __init__(self, function: Callable[[Traced], Traced], size: int) -> None:
        self._function, self._size = function, size

    def __call__(self, x: Traced) -> Traced:
        x = jnp.asarray(x, float)
        return self._wide(x) if jax.enable_x64.value else self._narrow(x)

    def __reduce__(self) -> tuple[object, ...]:
        return Embedded, (self._function, self._size)

    def _wide(self, x: Traced) -> Traced:
        return self._snapshot(x) if x.ndim == 1 else jax.vmap(self._wide)(x)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._function, (self._size,))

    @cached_property
    def _narrow(self) -> Callable[[Traced], Traced]:
        slopes = Embedded(jax.jacfwd(self._function), self._size)

        @cache
        def lowered(shape: tuple[int, ...]) -> Traced:
            with precise():
                rounded = jax.jit(lambda x: self._wide(x.astype(float)).astype(x.dtype))
                return jax.export.export(rounded)(jax.ShapeDtypeStruct(shape, jnp.float32))

        batched = jax.custom_batching.custom_vmap(lambda x: lowered(x.shape).call(x))
        batched.def_vmap(lambda _size, _mapped, x: (batched(x), True))
        narrow = jax.custom_jvp(lambda x: batched(x))

        @narrow.defjvp
        def tangent(points: tuple[Traced], changes: tuple[Traced]) -> tuple[Traced, Traced]:
            (x,), (change,) = points, changes
            value = narrow(x)
            change = jnp.expand_dims(change, range(x.ndim - 1, value.ndim))
            return value, (slopes(x) * change).sum(axis=-1)

        return narrow
