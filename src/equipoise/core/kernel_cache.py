"""A seal on Numba's cached files, which it would otherwise trust whatever they hold.

Numba watches only a kernel's own source file, not those of its callees and constants. It has no
checksum, and after a failed write its index may point at older code.
"""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from equipoise.core.progress import report

_compiling = threading.RLock()


class SealedCache:
    """Lets Numba read a kernel's files only as this same source of the package left them."""

    def __init__(self, dispatcher: Any) -> None:
        function = dispatcher.py_func
        self._dispatcher, self._compile = dispatcher, dispatcher.compile
        self._source = _source_of(function.__module__.partition(".")[0])
        self._folder = Path(dispatcher.stats.cache_path)
        name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
        python = "py{}{}".format(*sys.version_info)
        self._pattern, self._seal = (
            f"{name}-*.{python}*.nb?",
            self._folder / f"{name}.{python}.seal",
        )

    def compile(self, signature: Any) -> Any:
        with _compiling:
            if signature in self._dispatcher.overloads:
                return self._compile(signature)
            if not self._is_intact():
                report("compiling kernels, which later runs find on disk")
                for file in self._files():
                    file.unlink(missing_ok=True)
            misses = self._dispatcher.stats.cache_misses.total()
            try:
                entry = self._compile(signature)
            except OSError:  # it is compiled, but could not be written
                return self._compile(signature)
            if self._dispatcher.stats.cache_misses.total() > misses:
                with suppress(OSError):
                    self._seal.write_bytes(_digest(self._files(), self._source))
            return entry

    def _is_intact(self) -> bool:
        with suppress(OSError):
            return self._seal.read_bytes() == _digest(self._files(), self._source)
        return False

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(self._pattern))


@cache
def _source_of(package: str) -> bytes:
    """Taken as the kernels are imported, since the files may change while a process runs."""
    return _digest(sorted(Path(str(sys.modules[package].__file__)).parent.rglob("*.py")))


def _digest(files: Iterable[Path], start: bytes = b"") -> bytes:
    return hashlib.sha256(start + b"".join(file.read_bytes() for file in files)).digest()
