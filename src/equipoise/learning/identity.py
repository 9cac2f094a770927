"""What tells one environment from another, as far as that can be seen from outside."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Iterator
from enum import Enum
from functools import partial
from numbers import Number
from types import FunctionType
from typing import Any

import numpy as np

from equipoise.core.digests import digest

# The libraries' wrappers that change no state, action or reward. A time limit only truncates.
_WATCHERS = re.compile(
    "PassiveEnvChecker|OrderEnforcing|TimeLimit|Record|Render|HumanRendering"
    "|CaptureStdout|AssertOutOfBounds"
)
_RENDER_MODE = re.compile(r"'render_mode': [^,}]*, |(, )?'render_mode': [^,}]*")
_DATA = Number, str, bool, np.generic, np.ndarray, list, tuple, dict, set, Enum, type(None)


def name_of(env: Any) -> str:
    spec, metadata = getattr(env, "spec", None), getattr(env, "metadata", None) or {}
    name = f"{spec.id} {spec.kwargs}" if spec else metadata.get("name")
    return f"{name or type(env).__name__} {metadata.get('fingerprint', '')}".strip()


def without_rendering(name: str) -> str:
    return _RENDER_MODE.sub("", name)


def wrappers_of(env: Any) -> list[str]:
    """The wrappers that may change play, from the outermost."""
    return [type(layer).__name__ for layer in _layers(env)][:-1]


def parameters_of(env: Any) -> dict[str, str]:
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
    while env is not None:
        kind, held = type(env), getattr(env, "__dict__", {})
        inner = held.get("env", held.get("aec_env"))
        inner = inner if hasattr(inner, "step") else None
        from_library = kind.__module__.startswith(("gymnasium.", "pettingzoo."))
        if inner is None or not (from_library and _WATCHERS.match(kind.__name__)):
            yield env
        env = inner
