"""How Numba kernels are compiled, cached and spread over the cores."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable, typeof_impl
from threadpoolctl import ThreadpoolController

from equipoise.core.kernel_cache import SealedCache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}
_THREAD_NAME = "equipoise-kernel"
_single = ContextVar("single", default=False)


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and run without the interpreter lock."""
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written: compile in each process
        return cast(_Function, numba.njit(**_OPTIONS)(function))
    if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
        dispatcher.compile = SealedCache(dispatcher).compile
    return cast(_Function, dispatcher)


def inner_kernel(function: _Function) -> _Function:
    """A kernel that only other kernels call. Inlining it spares the counting of references."""
    return cast(_Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@inner_kernel
def is_finite(number: float) -> bool:
    """For kernels. Numba's own test subtracts a sum from itself, which reordering turns into 0."""
    return abs(number) < math.inf


def subroutine(function: _Function) -> _Function:
    """An inner kernel that is compiled once, however many kernels call it and from how deep.

    It counts no references, so it must neither allocate nor return an array. A call copies each
    tuple that it is given, so a short step on large tuples is faster as an `inner_kernel`.
    """
    return cast(_Function, _Subroutine(function))


class _Subroutine:
    """Kernels call the compiled function, which has no entry for Python. Python calls its own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        options: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
        self.compiled = cast(Any, numba.njit(**options)(function))
        if self.compiled is not function:  # a constant argument is no reason for another copy
            typed = self.compiled.get_call_template
            self.compiled.get_call_template = lambda arguments, keywords: typed(
                tuple(map(numba.types.unliteral, arguments)), keywords
            )

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


typeof_impl.register(_Subroutine)(lambda value, context: typeof_impl(value.compiled, context))


def cores() -> int:
    """The threads that kernels may use: all cores, or `NUMBA_NUM_THREADS`."""
    return 1 if _single.get() else int(vars(numba.config)["NUMBA_NUM_THREADS"])


@contextmanager
def single_threaded() -> Iterator[None]:
    """Within this block kernels use one thread, for callers that run many jobs side by side."""
    token = _single.set(True)
    try:
        yield
    finally:
        _single.reset(token)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on more threads, and a search would turn that into another answer."""
    import scipy.linalg  # noqa: F401  (Numba loads SciPy's own BLAS on a kernel's first call)

    return cast(AbstractContextManager[Any], _blas(len(sys.modules)).limit(limits=1))


@lru_cache(maxsize=1)
def _blas(_modules: int) -> ThreadpoolController:
    """Finding the libraries takes a millisecond, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas")


def in_parallel(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Map over plain threads, which unlike Numba's own survive a fork and concurrent callers."""
    items = list(items)
    if min(cores(), len(items)) <= 1 or threading.current_thread().name.startswith(_THREAD_NAME):
        return [work(item) for item in items]
    context = copy_context()  # so that progress still reaches its listener
    return list(_pool(os.getpid()).map(lambda item: context.copy().run(work, item), items))


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(cores(), _THREAD_NAME)
