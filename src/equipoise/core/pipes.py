"""Output whose reader may leave early, as `head` does."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TextIO, cast


def outlasting_its_reader(stream: TextIO) -> TextIO:
    """The same stream, which drops what is written to a closed pipe so that the work goes on."""
    return cast(TextIO, _Outlasting(stream))


class _Outlasting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except BrokenPipeError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
