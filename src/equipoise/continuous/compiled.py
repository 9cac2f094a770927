"""How JAX functions are compiled: in 64 bits, quickly, and once for every batch size."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import jax
import numpy as np

from equipoise.core.errors import InputError

Traced = Any  # an array in JAX code: a tracer, a JAX array or a NumPy constant

# Our kernels are small and run for seconds at most, so compiling them is the larger cost.
_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,  # it compiles as fast as 1, and vectorises
    "xla_disable_hlo_passes": "constant_folding",  # it takes seconds over one large matrix
}
# XLA refuses an option that it has dropped, so the next two go only to releases known to have them.
if jax.__version_info__ < (0, 11):
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False
if jax.__version_info__ <= (0, 12, 2):
    # In JAX 0.10 and 0.11, fusions handed to YNNPACK can read memory that nothing has written.
    _OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = ""

_MOST_KEPT = 128  # programs
_executables: dict[bytes, Callable[..., Any]] = {}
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
    # Events come once a stage is over, and a fork may wait for ever in the stage after tracing.
    if "mlir" in event or forked_from_jax():
        _claim_threads()


# The listener also meets the `jax.numpy` calls with which a user's code builds its game.
jax.monitoring.register_event_duration_secs_listener(_before_compiling)


@contextmanager
def precise() -> Iterator[None]:
    """64-bit JAX arithmetic on the processor, leaving the user's settings alone.

    Our kernels are too small for a GPU, which gets them only if `JAX_PLATFORMS` allows no other.
    """
    allowed = "cpu" in (jax.config.values["jax_platforms"] or "cpu")
    with jax.enable_x64(True), jax.default_device("cpu" if allowed else None):
        yield


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` in 64 bits, but functions that differ only in their arrays share machine code."""
    return _Compiled(function)


class _Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._programs: dict[object, Callable[..., Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return compiled, (self._function,)

    def __call__(self, *arguments: Any) -> Any:
        _claim_threads()
        leaves, tree = jax.tree.flatten(arguments)
        key = tree, *[(a.shape, a.dtype) if hasattr(a, "shape") else type(a) for a in leaves]
        with precise():
            if key not in self._programs:
                with self._lock, jax.disable_jit(False):
                    if key not in self._programs:
                        self._programs[key] = _program(self._function, arguments)
            return self._programs[key](*leaves)


def _program(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """The function of its flat arguments. The arrays that it captures become arguments too.

    So one compilation serves the next candidate's table, and the same game from another start.
    """
    trace, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
    places = [k for k, constant in enumerate(trace.consts) if _is_data(constant)]
    data, tree = (
        [jax.device_put(np.array(trace.consts[k])) for k in places],
        jax.tree.structure(results),
    )

    def program(*given: Any) -> Any:
        constants = dict(enumerate(trace.consts)) | dict(zip(places, given, strict=False))
        return jax.core.eval_jaxpr(trace.jaxpr, list(constants.values()), *given[len(places) :])

    jitted = jax.jit(program, keep_unused=True, compiler_options=_OPTIONS)
    run = _executable(jitted.lower(*data, *jax.tree.leaves(arguments)))
    return lambda *leaves: jax.tree.unflatten(tree, run(*data, *leaves))


def _is_data(constant: Any) -> bool:
    """Indices, and arrays of zeros, ones or infinities, stay in sight of XLA's simplifications."""
    if not jax.dtypes.issubdtype(jax.typeof(constant).dtype, np.floating) or not np.size(constant):
        return False
    values = np.asarray(constant)
    return not (values.flat[0] in (0, 1, np.inf, -np.inf) and (values == values.flat[0]).all())


def _executable(lowered: Any) -> Callable[..., Any]:
    """The machine code of a program, from the latest ones if the text is the same."""
    text = lowered.as_text()
    # The text shows neither which callback runs, nor the arrays that JAX itself passes aside.
    if "callback" in text or "jax.const" in text:
        return cast(Callable[..., Any], lowered.compile())
    key = hashlib.sha256(text.encode()).digest()
    _executables[key] = found = _executables.pop(key, None) or lowered.compile()
    for oldest in list(_executables)[:-_MOST_KEPT]:
        _executables.pop(oldest, None)
    return found


def loop_while(goes_on: Callable[[Any], Traced], advance: Callable[[Any], Any], start: Any) -> Any:
    """`lax.while_loop` for a test on real numbers, which is made once a round and carried.

    Over a batch JAX makes it twice, to go on and to choose the rows that advance. If the two round
    differently, the loop goes on for ever and no row moves.
    """

    def round_(carry: tuple[Traced, Any]) -> tuple[Traced, Any]:
        return goes_on(after := advance(carry[1])), after

    return jax.lax.while_loop(lambda carry: carry[0], round_, (goes_on(start), start))[1]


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
