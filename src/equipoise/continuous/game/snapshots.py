"""Functions traced once in 64 bits, apart from the user's own JAX code, which may have 32.

JAX converts a NumPy array once, and hands that conversion to all later calls, whatever their
precision, for as long as any trace holds it. So no trace of ours may keep the conversion of a
user's array, or take over one that the user's traces keep.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from equipoise.continuous.compiled import precise

Shape = tuple[int, ...]


class Snapshot:
    """A function from float arrays of fixed shapes to one array of the shape `shape`.

    It runs on private copies of its constants. In 32 bits the function itself is called.
    """

    def __init__(self, function: Callable[..., Any], *shapes: Shape) -> None:
        self._function, self._shapes = function, shapes
        self._conversions: list[weakref.ref[np.ndarray]] = []
        with precise():
            # JAX keeps a trace as long as its function lives, so this one gets a passing function.
            trace = jax.make_jaxpr(lambda *given: function(*given))(*map(np.zeros, shapes))
        self._trace = self._private(trace)
        self.shape: Shape = trace.out_avals[0].shape

    def __call__(self, *given: Any) -> Any:
        if not jax.enable_x64.value:
            return self._function(*given)
        return jaxpr_as_fun(self._trace)(*(jnp.asarray(part, float) for part in given))[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return isolated, (self._function, *self._shapes)

    def shares_constants(self) -> bool:
        """Whether some other trace holds the conversion of an array that the function uses."""
        if any(conversion() is not None for conversion in self._conversions):
            gc.collect()
        return any(conversion() is not None for conversion in self._conversions)

    def _private(self, part: Any) -> Any:
        """A part of a trace, with a copy in place of each NumPy array."""
        if isinstance(part, np.ndarray):
            if part.ndim and part.base is not None:  # a conversion is a view; our copies are not
                self._conversions.append(weakref.ref(part))
            return part.copy()
        if isinstance(part, Literal):
            return Literal(self._private(part.val), part.aval)
        if type(part) in (tuple, list):
            return type(part)(map(self._private, part))
        if not isinstance(part, ClosedJaxpr):
            return part
        equations = [
            step.replace(
                invars=self._private(step.invars),
                params={name: self._private(value) for name, value in step.params.items()},
            )
            for step in part.jaxpr.eqns
        ]
        return ClosedJaxpr(part.jaxpr.replace(eqns=equations), self._private(list(part.consts)))


def isolated(function: Callable[..., Any], *shapes: Shape) -> Snapshot:
    """A snapshot of a user's function that neither sees nor disturbs the user's own traces."""
    with suppress(TypeError):  # which a 32-bit conversion can cause
        snapshot = Snapshot(function, *shapes)
        if not snapshot.shares_constants():
            return snapshot
    # The user has compiled some of this code, so JAX holds its conversions until it forgets that.
    _forget_traces()
    snapshot = Snapshot(function, *shapes)
    _forget_traces()
    return snapshot


def _forget_traces() -> None:
    jax.clear_caches()
    gc.collect()
