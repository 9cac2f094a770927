"""Keep what JAX compiles for the command line in the user's cache folder.

JAX names an entry by a hash of the whole program, with its constants, and of the compiler, so no
entry can be stale. But it sets no bound on them, and never replaces one that is damaged. An entry
is machine code, so only the user may be able to write one.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

_MOST_BYTES = 256 * 2**20
_LEAST_BYTES = 64 * 2**10  # that an entry counts for, which bounds their number too
_SECONDS = 30  # between trimmings, since a long sweep may compile without end
_COMPLAINT = "Error (reading|writing) persistent compilation cache entry"


def folder() -> Path:
    return platformdirs.user_cache_path("equipoise") / "jax"


@contextmanager
def kept_compilations() -> Iterator[None]:
    """For a process of our own, and its workers. JAX must not have been imported yet."""
    if _user_has_chosen() or not _made_private(place := folder()):
        yield
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(place)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    mend_silently()
    before, ended = _changed(place), threading.Event()

    def keep_trimming() -> None:
        while not ended.wait(_SECONDS):
            trim(place, _MOST_BYTES)

    threading.Thread(target=keep_trimming, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        if _changed(place) != before:
            trim(place, _MOST_BYTES)


def mend_silently() -> None:
    """Answer JAX's warning of a bad entry by deleting all earlier ones: it does not say which."""
    place, show, began = folder(), warnings.showwarning, time.time()
    if os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(place):
        return

    def mend(message: Warning | str, *source: Any, **more: Any) -> None:
        in_use = "jax" in sys.modules and sys.modules["jax"].config.jax_compilation_cache_dir
        if in_use == str(place) and "persistent compilation cache entry" in str(message):
            trim(place, 0, began)
        else:
            show(message, *source, **more)

    warnings.filterwarnings("always", _COMPLAINT)
    warnings.showwarning = mend


def trim(place: Path, most: int, written_before: float = math.inf) -> None:
    """Delete the entries that have been unused for longest, until the rest fit in `most` bytes."""
    entries = []
    for file in place.glob("*-cache"):
        with suppress(OSError):  # another run may be trimming too
            if (status := file.stat()).st_mtime < written_before:
                entries.append((max(status.st_atime, status.st_mtime), status.st_size, file))
    for _, size, file in sorted(entries, reverse=True):
        if (most := most - max(size, _LEAST_BYTES)) < 0:
            with suppress(OSError):
                file.unlink()


def _user_has_chosen() -> bool:
    enabled = os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "1").lower()
    own = any(name.startswith("JAX_COMPILATION_CACHE_") for name in os.environ)
    return own or "jax" in sys.modules or enabled in ("0", "n", "no", "f", "false", "off")


def _made_private(place: Path) -> bool:
    """Whether the folder now exists, and nobody else can have written to it or can replace it."""
    try:
        place.parent.mkdir(0o700, parents=True, exist_ok=True)
        place.mkdir(0o700, exist_ok=True)
        own, outer = place.stat(), place.parent.stat()
    except OSError:
        return False
    if sys.platform == "win32":  # where the user's profile is private as a whole
        return True
    mine = own.st_uid == outer.st_uid == os.geteuid()
    return mine and not (own.st_mode & 0o077 or outer.st_mode & 0o002)


def _changed(place: Path) -> int | None:
    try:
        return place.stat().st_mtime_ns
    except OSError:
        return None
