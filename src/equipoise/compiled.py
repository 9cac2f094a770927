"""How JAX functions are compiled: in 64 bits, quickly, and once for every batch size."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import numpy as np

# Our kernels are small and run for seconds at most, so compiling them is the larger cost.
_QUICK = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_disable_hlo_passes": "constant_folding",  # it takes seconds over one large matrix
}
# In jaxlib 0.10.2, fusions handed to YNNPACK can read memory that nothing has written.
_SOUND = {"xla_cpu_experimental_ynn_fusion_type": ""}


@cache
def _options() -> dict[str, Any]:
    """XLA drops options from release to release, and refuses those that it does not know."""
    for options in _SOUND | _QUICK, _SOUND, _QUICK:
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda x: x, compiler_options=options).lower(0.0).compile()
            return dict(options)
    return {}


def precise() -> Any:
    """A context of 64-bit JAX arithmetic that leaves the user's settings alone."""
    return jax.enable_x64(True)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` in 64 bits."""
    jitted = jax.jit(function, compiler_options=_options())

    def call(*arguments: Any) -> Any:
        with precise():
            return jitted(*arguments)

    return call


def rowwise(
    function: Callable[..., Any], shared: int = 0, chunk: int = 512, lone: bool = False
) -> Callable[..., Any]:
    """Map `function` over the rows of NumPy arrays, with NumPy results.

    The first `shared` arguments serve all rows. Rows go through in padded chunks of one size, so
    that one compilation serves every batch. With `lone`, a single row gets one of its own.
    """
    kernel = compiled(
        lambda common, rows: jax.vmap(lambda row: function(*common, *row))(rows),
    )

    def call(*arguments: Any) -> Any:
        common, rows = arguments[:shared], [np.asarray(a, float) for a in arguments[shared:]]
        count = len(rows[0])
        parts, size = [], 1 if count == 1 and lone else chunk
        for start in range(0, max(count, 1), size):
            piece = [_padded(a[start : start + size], size) for a in rows]
            parts.append(kernel(common, piece))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)

    return call


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    if len(rows) == size:
        return rows
    padded = np.zeros((size, *rows.shape[1:]))
    if len(rows):
        padded[: len(rows)], padded[len(rows) :] = rows, rows[0]
    return padded
