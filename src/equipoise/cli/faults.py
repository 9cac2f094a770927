"""End each foreseeable fault with one message and its exit status."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import typer

from equipoise.core.errors import InputError, MissingExtra

BAD_INPUT, INTERRUPTED = 2, 130


def with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            try:
                command(**options)
            finally:
                sys.stdout.flush()  # so that a full disk is told like any other fault
        except (Exception, KeyboardInterrupt) as error:
            if (ending := _ending(error)) is None:
                raise
            _give_up_stuck_output()
            print(f"equipoise: {ending[0]}", file=sys.stderr)
            raise typer.Exit(ending[1]) from None

    return run


def _ending(error: BaseException) -> tuple[str, int] | None:
    # JAX has one class of error, whose text begins with XLA's status code.
    if isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED"):
        return "error: out of memory: the game is too large for the memory at hand", BAD_INPUT
    match error:
        case InputError() | MissingExtra():
            return f"error: {error}", BAD_INPUT
        case KeyboardInterrupt():
            return "interrupted; no file is left half written", INTERRUPTED
        case OSError():
            place = f"cannot write {error.filename}: " * bool(error.filename)
            return f"error: {place}{error.strerror or error}", BAD_INPUT
    return None


def _give_up_stuck_output() -> None:
    """Close standard output if it is what failed, or Python would complain again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
