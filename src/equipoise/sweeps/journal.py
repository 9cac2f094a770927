"""Finished cases on disk, one small file each, so that runs may stop or overlap at any moment."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import platformdirs

from equipoise.core.errors import InputError
from equipoise.core.storage import PathLike, as_path, atomic_write, writable_path
from equipoise.sweeps.cases import Case, Row, Study


class Journal:
    """The user's `store`, or else a folder in the cache that holds only unfinished sweeps."""

    def __init__(self, store: PathLike | None, study: Study) -> None:
        self._lasting = store is not None
        cache = platformdirs.user_cache_path("equipoise") / "sweeps"
        self._folder = cache if store is None else as_path(store)
        self._settings = ascii(
            (
                version("equipoise"),
                study.source.name,
                study.method,
                study.tolerance,
                study.time_limit,
                study.learn_steps,
                study.follow,
            )
        )
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            writable_path(self._folder / "case")
        except (OSError, InputError) as error:
            raise InputError(
                f"cannot keep the sweep's cases in {self._folder} ({error}); name another store"
            ) from error

    def read(self, case: Case) -> Row | None:
        """What an earlier run recorded; a damaged record only means that the case runs again."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self._file(case).read_bytes())
            if record["check"] == _digest(record["figures"]):
                return Row(record["figures"], record["fingerprint"])
        return None

    def write(self, case: Case, row: Row) -> None:
        record = {
            "case": ascii(case),
            "figures": row.figures,
            "check": _digest(row.figures),
            "fingerprint": row.fingerprint,
        }
        with atomic_write(self._file(case)) as file:
            file.write(json.dumps(record).encode())

    def close(self, cases: Iterable[Case]) -> None:
        """Forget a complete sweep, unless the user asked to keep it."""
        if not self._lasting:
            for case in cases:
                self._file(case).unlink(missing_ok=True)

    def _file(self, case: Case) -> Path:
        key = self._settings, ascii(sorted(case.parameters.items())), case.seed
        return self._folder / f"case-{_digest(key)}.json"


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:24]
