"""Recorded functions as JSON data and named arrays, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from equipoise.continuous.game.graphs import Graph, Step
from equipoise.continuous.game.operations import OPERATIONS
from equipoise.core.arrays import Arrays
from equipoise.core.errors import InputError


def encode_graph(graph: Graph, arrays: Arrays) -> dict[str, Any]:
    return {
        "constants": [_stored(constant, arrays) for constant in graph.constants],
        "steps": [
            [*step[:3], [encode_graph(body, arrays) for body in step.bodies]]
            for step in graph.steps
        ],
        "outputs": graph.outputs,
    }


def decode_graph(saved: dict[str, Any], arrays: Arrays) -> Graph:
    steps = []
    for operation, operands, settings, bodies in saved["steps"]:
        if operation not in OPERATIONS:
            raise InputError(f"its policy uses the unknown operation {operation!r}")
        known = {name: _tupled(settings[name]) for name in OPERATIONS[operation].settings.split()}
        graphs = tuple(decode_graph(body, arrays) for body in bodies)
        steps.append(Step(operation, tuple(operands), known, graphs))
    constants = tuple(_restored(name, arrays) for name in saved["constants"])
    return Graph(constants, tuple(steps), tuple(saved["outputs"]))


def _stored(constant: np.ndarray, arrays: Arrays) -> str | list[Any]:
    """The name of an array with this content; for a complex one, those of its two parts."""
    if np.iscomplexobj(constant):
        return [_stored(part, arrays) for part in (constant.real, constant.imag)]
    for name, known in arrays.items():
        same_kind = (known.dtype, known.shape) == (constant.dtype, constant.shape)
        if same_kind and known.tobytes() == constant.tobytes():
            return name
    arrays[name := f"continuous_{len(arrays)}"] = constant
    return name


def _restored(name: str | list[Any], arrays: Arrays) -> np.ndarray:
    if isinstance(name, str):
        return np.array(arrays[name])
    real, imaginary = (arrays[part] for part in name)
    return np.asarray(real + 1j * imaginary)


def _tupled(setting: Any) -> Any:
    return tuple(map(_tupled, setting)) if isinstance(setting, list) else setting
