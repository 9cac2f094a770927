"""The file from which a stopped run resumes, and what tells one run from another."""

from __future__ import annotations

import dataclasses
import inspect
import re
import time
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from numbers import Number
from types import FunctionType
from typing import Any

import numpy as np

from equipoise.core import progress, storage
from equipoise.core.digests import digest
from equipoise.core.errors import InputError
from equipoise.learning.learner import Learner
from equipoise.learning.result import CurvePoint

_KIND = "checkpoint"
_SECONDS = 5.0  # between saves, so that a run that is killed outright loses little
# The libraries' wrappers that change no state, action or reward. A time limit only truncates.
_WATCHERS = re.compile(
    "PassiveEnvChecker|OrderEnforcing|TimeLimit|Record|Render|HumanRendering"
    "|CaptureStdout|AssertOutOfBounds"
)
_RENDER_MODE = re.compile(r"'render_mode': [^,}]*, |(, )?'render_mode': [^,}]*")
_DATA = Number, str, bool, np.generic, np.ndarray, list, tuple, dict, set, Enum, type(None)


class Checkpoint:
    def __init__(self, path: storage.PathLike, learner: Learner) -> None:
        self._path, self._learner = storage.writable_path(path), learner
        self._saved = time.monotonic()
        task, box = learner.task, learner.box
        spaces = f"states {box.state_spaces} and actions {box.action_spaces}"
        self._parameters = _parameters_of(box.env)
        self._settings = {
            "environment": _RENDER_MODE.sub("", f"{_name_of(box.env)} with {spaces}"),
            "list of wrappers": [type(layer).__name__ for layer in _layers(box.env)][:-1],
            "discount": task.discount,
            "horizon": task.horizon,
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
            self._learner.history = [CurvePoint(*point) for point in record["history"]]
            self._learner.box.steps = int(record["steps"])
        progress.report(f"resuming after {self._learner.box.steps:,} steps")

    def save(self) -> None:
        learner = self._learner
        # An attribute that play has changed is a state, though a constructor took its first value.
        now = _parameters_of(learner.box.env)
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
        settings: dict[str, Any] = {"horizon": None, **record["settings"]}
        settings["environment"] = _RENDER_MODE.sub("", settings["environment"])
        for name, saved in settings.items():
            if saved != self._settings[name]:
                return f"{name} was {saved}, not {self._settings[name]}"
        for name, saved in record.get("parameters", {}).items():
            if saved != self._parameters.get(name):
                return f"{name} was different"
        return None


def _name_of(env: Any) -> str:
    spec, metadata = getattr(env, "spec", None), getattr(env, "metadata", None) or {}
    name = f"{spec.id} {spec.kwargs}" if spec else metadata.get("name")
    return f"{name or type(env).__name__} {metadata.get('fingerprint', '')}".strip()


def _parameters_of(env: Any) -> dict[str, str]:
    """Digests of the constructors' arguments that the environment and its wrappers still hold."""
    found = {}
    for depth, layer in enumerate(layers := list(_layers(env))):
        held, owner = getattr(layer, "__dict__", {}), f"{type(layer).__name__} (layer {depth + 1})"
        for name in inspect.signature(type(layer).__init__).parameters:
            value = held.get(name, held.get(f"_{name}", layer))
            is_data = isinstance(value, _DATA) or dataclasses.is_dataclass(value)
            if (is_data or isinstance(value, FunctionType | partial)) and value is not layer:
                found[f"{name} of {owner}"] = digest(value)
        # Gymnasium's own wrappers record their arguments, under whatever names they use them.
        if recorded := held.get("_saved_kwargs"):
            found[f"set of arguments of {owner}"] = digest(recorded)
    if rules := (getattr(layers[-1], "metadata", None) or {}).get("rules"):
        found["game"] = digest(rules)
    return {name: mark for name, mark in found.items() if not name.startswith("render")}


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers that may change play, from the outermost, and then the environment."""
    while env is not None:
        kind, held = type(env), getattr(env, "__dict__", {})
        inner = held.get("env", held.get("aec_env"))
        inner = inner if hasattr(inner, "step") else None
        from_library = kind.__module__.startswith(("gymnasium.", "pettingzoo."))
        if inner is None or not (from_library and _WATCHERS.match(kind.__name__)):
            yield env
        env = inner
