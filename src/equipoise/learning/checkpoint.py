"""The file from which a stopped run resumes."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from equipoise.core import progress, storage
from equipoise.core.errors import InputError
from equipoise.learning import identity
from equipoise.learning.learner import Learner
from equipoise.learning.result import Record

_KIND = "checkpoint"
_SECONDS = 5.0  # between saves, so that a run that is killed outright loses little


class Checkpoint:
    def __init__(self, path: storage.PathLike, learner: Learner) -> None:
        self._path, self._learner = storage.writable_path(path), learner
        self._saved = time.monotonic()
        task, box = learner.task, learner.box
        spaces = f"states {box.view_spaces} and actions {box.action_spaces}"
        self._parameters = identity.parameters_of(box.env)
        self._settings = {
            "environment": identity.without_rendering(f"{identity.name_of(box.env)} with {spaces}"),
            "list of wrappers": identity.wrappers_of(box.env),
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
            if difference := self._difference(record):
                raise InputError(
                    f"it belongs to another run, whose {difference}; "
                    f"name another file to start anew"
                )
            self._parameters = record.get("parameters", self._parameters)
            self._learner.recall(dict(arrays))
            self._learner.history = [Record(*point) for point in record["history"]]
            self._learner.box.steps = int(record["steps"])
        progress.report(f"resuming after {self._learner.box.steps:,} steps")

    def save(self) -> None:
        learner = self._learner
        # An attribute that play has changed is a state, though a constructor took its first value.
        now = identity.parameters_of(learner.box.env)
        self._parameters = dict(sorted(self._parameters.items() & now.items()))
        record = {
            "settings": self._settings,
            "parameters": self._parameters,
            "steps": learner.box.steps,
            "history": learner.history,
        }
        storage.write_archive(self._path, storage.Archive(_KIND, record, learner.memory()))
        self._saved = time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved >= _SECONDS:
            self.save()

    def _difference(self, record: Mapping[str, Any]) -> str | None:
        settings = dict(record["settings"])
        settings["environment"] = identity.without_rendering(settings["environment"])
        for name, saved in settings.items():
            if saved != self._settings[name]:
                return f"{name} was {saved}, not {self._settings[name]}"
        for name, saved in record.get("parameters", {}).items():
            if saved != self._parameters.get(name):
                return f"{name} was different"
        return None
