"""Where cases run: local processes that may die, or a Dask cluster. Each case gets one thread."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import loky

from equipoise.core.arguments import whole_number
from equipoise.core.errors import InputError, optional
from equipoise.core.jax_cache import mend_silently
from equipoise.core.pipes import outlasting_its_reader

if TYPE_CHECKING:
    from distributed import Client

# BLAS, Numba and XLA each read one of these when they start.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "NPROC"),
    "1",
)
_CONNECT_SECONDS = 10


class LocalProcesses(Executor):
    """Worker processes, each in a pool of its own, so that one's death costs only its own case.

    That case is tried once more in a new process. Leaving the executor ends all its processes.
    """

    def __init__(self, workers: int | None = None) -> None:
        count = loky.cpu_count() if workers is None else whole_number("workers", workers)
        self._threads = ThreadPoolExecutor(count)
        self._pools: dict[int, Any] = {}
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def run() -> Any:
            for _ in range(2):
                try:
                    return self._submitted(fn, *args, **kwargs).result()
                except BrokenExecutor:
                    with self._lock:
                        self._pools.pop(threading.get_ident(), None)
            raise BrokenExecutor("its worker process was killed twice, perhaps for lack of memory")

        return self._threads.submit(run)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._closed, pools = True, list(self._pools.values())
        for pool in pools:
            pool.shutdown(kill_workers=True)
        self._threads.shutdown(wait, cancel_futures=True)

    def _submitted(self, *call: Any, **keywords: Any) -> Future[Any]:
        with self._lock:
            if self._closed:
                raise RuntimeError("the sweep was stopped")
            if (own := threading.get_ident()) not in self._pools:
                self._pools[own] = loky.ProcessPoolExecutor(
                    1, initializer=_prepare_worker, initargs=(os.getpid(),), env=_ONE_THREAD
                )
            return self._pools[own].submit(*call, **keywords)


def dask_client(address: str) -> Client:
    """A client of the Dask scheduler at `address`."""
    distributed = optional("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def sent_once(executor: Executor | Client, data: bytes) -> tuple[Executor, Any]:
    """An executor, and what stands for `data` among the arguments of its calls."""
    if not hasattr(executor, "get_executor"):
        return executor, data
    client = cast("Client", executor)
    # Unlike scattered data, a task waits for workers, and outlives them.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.get_executor(pure=False), client.submit(bytes, data, pure=False)


def check_open(executor: Executor | Client) -> None:
    """A Dask client that is closed may never answer its calls, but it refuses even an empty one."""
    try:
        executor.map(int, [])
    except Exception as error:
        raise InputError(
            "the Dask client is closed, or has lost its scheduler; "
            "run the sweep again with an open one, and it keeps the cases that are done"
        ) from error


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep a case to one core, which also makes its sums the same on every executor."""
    from equipoise.core.kernels import one_blas_thread, single_threaded

    with one_blas_thread(), single_threaded():
        yield


def _prepare_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep's own process answers Ctrl-C
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a game prints is no part of the result
    sys.stdout = sys.stderr = outlasting_its_reader(sys.stderr)
    mend_silently()
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()


def _leave_with(parent: int) -> None:
    """A worker whose sweep was killed has nobody to give its result to."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
