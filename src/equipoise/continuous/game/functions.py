"""Users' functions, traced once in 64 bits, apart from their own JAX code, which may have 32.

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
from equipoise.core.errors import InputError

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


def traced(name: str, function: Callable[..., Any], *arguments: Any) -> Snapshot:
    """`function` for arguments of these shapes, or an `InputError` that says how to mend it."""
    try:
        return isolated(function, *map(np.shape, arguments))
    except InputError:
        raise
    except jax.errors.TracerBoolConversionError as error:
        raise InputError(
            f"{name} branches on its arguments with a Python `if`, `min` or `max`; "
            f"use jax.numpy: jnp.where(condition, a, b), jnp.minimum or jnp.maximum"
        ) from error
    except (
        jax.errors.TracerArrayConversionError,
        jax.errors.TracerIntegerConversionError,
        jax.errors.ConcretizationTypeError,
    ) as error:
        raise InputError(
            f"{name} hands its arguments to plain NumPy, `math` or `float`; "
            f"write it with jax.numpy (jnp.sqrt for np.sqrt, jnp.asarray(table)[t] for table[t])"
        ) from error
    except Exception as error:
        shapes = ", ".join(str(np.shape(argument)) for argument in arguments)
        cause = str(error).strip().split("\n")[0]
        raise InputError(
            f"{name} fails on arguments of the shapes {shapes} ({type(error).__name__}: {cause}); "
            f"it must take these and be written with jax.numpy"
        ) from error


def vector_function(
    name: str, function: object, size: int | None, meaning: str, *arguments: Any
) -> Callable[..., Any]:
    """`function`, checked to return `size` numbers (None: any number), as a flat float vector."""
    if not callable(function):
        raise InputError(f"{name} must be a function, not {function!r}")

    snapshot = traced(name, lambda *given: sized(name, function(*given), size, meaning), *arguments)
    return lambda *given: snapshot(*given).ravel()


def sized(name: str, result: Any, size: int | None, meaning: str) -> Any:
    """A function's result as an array of `size` floats, or of any number if that is None."""
    if result is None:
        raise InputError(f"{name} returns None; it must return {meaning}")
    if isinstance(result, list | tuple) and result:
        result = jnp.concatenate([jnp.ravel(jnp.asarray(part, float)) for part in result])
    array = jnp.asarray(result, float)
    if size is not None and (array.size != size or max(array.shape, default=1) != size):
        raise InputError(
            f"{name} returns the shape {array.shape}; it must return {meaning}, the shape ({size},)"
        )
    return array
