"""How long work tells of its progress and learns that it must stop."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Literal, Self

from equipoise.core.arguments import positive_number

Stop = Literal["time limit", "interrupted"]

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_running: ContextVar[Budget | None] = ContextVar("running", default=None)


@contextmanager
def show_progress(listener: Callable[[str], None] = print) -> Iterator[None]:
    """Report the progress of any long work within a `with` block.

    Args:
        listener: It is called with each line of text.

    Examples:
        >>> lines = []
        >>> with eq.show_progress(lines.append):
        ...     solution = eq.solve(eq.games.hunt(), eq.Correlated())
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(line: str) -> None:
    """Tell the listener, if there is one, what is going on."""
    if (listener := _listener.get()) is not None:
        listener(line)


class _Abandoned(KeyboardInterrupt):
    pass


def out_of_time() -> bool:
    """Whether the budget that is running, if any, is spent."""
    return (budget := _running.get()) is not None and budget.spent


class Budget:
    """A deadline that work polls through `spent`.

    Inside `with budget:` a first Ctrl-C spends it, so that work ends with its best candidate;
    a second one raises `KeyboardInterrupt`. A budget made or entered inside another
    ends with it.
    """

    def __init__(self, time_limit: float | None = None) -> None:
        seconds = math.inf if time_limit is None else positive_number("time_limit", time_limit)
        self._deadline = time.monotonic() + seconds
        self._interrupted = False
        self._outer, self._depth = _running.get(), 0
        self._handles_signal = False
        self._abandons = False

    @classmethod
    def by_default(cls, seconds: float) -> Self:
        """A budget of so many seconds, unless the work is already within one that has a limit."""
        outer = _running.get()
        return cls(seconds if outer is None or outer.seconds_left == math.inf else None)

    @property
    def stopped(self) -> Stop | None:
        """Why work must stop, or None while it may go on."""
        if self._interrupted:
            return "interrupted"
        if self._outer is not None and (reason := self._outer.stopped):
            return reason
        return "time limit" if time.monotonic() >= self._deadline else None

    @property
    def spent(self) -> bool:
        return self.stopped is not None

    @property
    def seconds_left(self) -> float:
        if self.spent:
            return 0.0
        outer = math.inf if self._outer is None else self._outer.seconds_left
        return max(0.0, min(outer, self._deadline - time.monotonic()))

    @contextmanager
    def abandoned_at_ctrl_c(self) -> Iterator[None]:
        """A first Ctrl-C spends this budget and also ends the block, whose work is dropped."""
        self._abandons = True
        try:
            yield
        except _Abandoned:
            pass
        finally:
            self._abandons = False

    def __enter__(self) -> Self:
        self._depth += 1
        if self._depth > 1:
            return self
        self._outer = _running.get()
        self._token = _running.set(self)
        self._handles_signal = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._handles_signal:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth:
            return
        _running.reset(self._token)
        if self._handles_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        self._interrupted = True
        if self._abandons:
            raise _Abandoned
