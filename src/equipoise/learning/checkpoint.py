"""The file from which a stopped run resumes."""

from __future__ import annotations

import time

from equipoise import progress, storage
from equipoise.errors import InputError
from equipoise.learning.learner import Learner
from equipoise.learning.result import Record

_KIND = "checkpoint"
_SECONDS = 5.0  # between saves, so that a run that is killed outright loses little


class Checkpoint:
    def __init__(self, path: storage.PathLike, learner: Learner) -> None:
        self._path, self._learner = storage.writable_path(path), learner
        self._saved = time.monotonic()
        task = learner.task
        self._settings = {
            "environment": learner.box.identity,
            "discount": task.discount,
            "concept": repr(task.concept),
            "method": repr(task.method),
            "seed": task.seed,
            "known constraints": task.constraints is not None,
        }

    def resume(self) -> None:
        """Give the learner what the file holds, if there is one."""
        if not self._path.exists():
            return
        kind, record, arrays = storage.read_archive(self._path)
        with storage.reading(self._path), storage.decoding("a checkpoint"):
            if kind != _KIND:
                raise InputError(f"it holds a {kind}, not a checkpoint; name another file")
            for name, value in self._settings.items():
                if (saved := record["settings"][name]) != value:
                    raise InputError(
                        f"it belongs to another run, whose {name} was {saved}, not {value}; "
                        f"name another file to start anew"
                    )
            self._learner.recall(dict(arrays))
            self._learner.history = [Record(*point) for point in record["history"]]
            self._learner.box.steps = int(record["steps"])
        progress.report(f"resuming after {self._learner.box.steps:,} steps")

    def save(self) -> None:
        learner = self._learner
        record = {
            "settings": self._settings,
            "steps": learner.box.steps,
            "history": learner.history,
        }
        storage.write_archive(self._path, storage.Archive(_KIND, record, learner.memory()))
        self._saved = time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved >= _SECONDS:
            self.save()
