"""Users' functions: traced once on the way in, so that a mistake is told with its remedy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.game.snapshots import Snapshot, isolated
from equipoise.core.errors import InputError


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
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise InputError(
            f"{name} hands its arguments to plain NumPy, `math` or `float`; "
            f"write it with jax.numpy (jnp.sqrt for np.sqrt, and so on)"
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

    def as_array(*given: Any) -> Any:
        result = function(*given)
        if result is None:
            raise InputError(f"{name} returns None; it must return {meaning}")
        if isinstance(result, list | tuple) and result:
            return jnp.concatenate([jnp.ravel(jnp.asarray(part, float)) for part in result])
        return jnp.asarray(result, float)

    snapshot = traced(name, as_array, *arguments)
    shape = snapshot.shape
    if size is not None and (np.prod(shape) != size or max(shape, default=1) != size):
        raise InputError(
            f"{name} returns the shape {shape}; it must return {meaning}, the shape ({size},)"
        )
    return lambda *given: snapshot(*given).ravel()
