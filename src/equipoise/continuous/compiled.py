"""How JAX functions are compiled: in 64 bits, quickly, and once for every batch size."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from equipoise.core.errors import InputError

Traced = Any  # an array in JAX code: a tracer, a JAX array or a NumPy constant

# Our kernels are small and run for seconds at most, so compiling them is the larger cost.
_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "constant_folding",  # it takes seconds over one large matrix
}
# XLA refuses an option that it has dropped, so the next two go only to releases known to have them.
if jax.__version_info__ < (0, 11):
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False
if jax.__version_info__ <= (0, 12, 2):
    # In JAX 0.10 and 0.11, fusions handed to YNNPACK can read memory that nothing has written.
    _OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = ""

_process_of_threads: int | None = None


def forked_from_jax() -> bool:
    """Whether this is a fork of a process in which JAX had started its threads."""
    return _process_of_threads not in (None, os.getpid())


def _claim_threads() -> None:
    """A forked child has none of JAX's threads, and would wait for them for ever."""
    global _process_of_threads
    if forked_from_jax():
        raise InputError(
            "JAX cannot run in a process that was forked after JAX had started; make the pool "
            "with multiprocessing.get_context('spawn'), or use eq.sweep"
        )
    _process_of_threads = os.getpid()


def _before_compiling(event: str, duration_secs: float, **_: str | int) -> None:
    if "mlir" in event:
        _claim_threads()


# The listener also meets the `jax.numpy` calls with which a user's code builds its game.
jax.monitoring.register_event_duration_secs_listener(_before_compiling)


def precise() -> Any:
    """A context of 64-bit JAX arithmetic that leaves the user's settings alone."""
    return jax.enable_x64(True)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` in 64 bits."""
    jitted = jax.jit(function, compiler_options=_OPTIONS)

    def call(*arguments: Any) -> Any:
        _claim_threads()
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
