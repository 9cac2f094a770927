"""A function as plain data: a list of array operations, which can do nothing but arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero

from equipoise.continuous.game.operations import OPERATIONS
from equipoise.core.arrays import Arrays
from equipoise.core.errors import InputError


class Step(NamedTuple):
    """One of the `OPERATIONS` on the values at the places `operands`."""

    operation: str
    operands: tuple[int, ...]
    settings: Mapping[str, Any]
    bodies: tuple[Graph, ...]


@dataclass(frozen=True, eq=False)
class Graph:
    """A list of values starts as the arguments and the constants, and gains each step's results.

    The values at the places `outputs` are returned.
    """

    constants: tuple[np.ndarray, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def __call__(self, *arguments: Any) -> list[Any]:
        values = [*arguments, *self.constants]
        for operation, operands, settings, bodies in self.steps:
            function = OPERATIONS[operation].function
            function = partial(function, bodies=bodies) if bodies else function
            values += jax.tree.leaves(function(*(values[k] for k in operands), **settings))
        return [values[k] for k in self.outputs]


@dataclass(frozen=True, eq=False)
class Recording:
    """A function of (x, u), with its Jacobians in each.

    Those are kept because a function may have rules for them that its operations do not imply.
    """

    value: Graph
    by_state: Graph
    by_action: Graph

    def __iter__(self) -> Iterator[Graph]:
        return iter((self.value, self.by_state, self.by_action))

    def __call__(self, x: Any, u: Any) -> Any:
        def tangent(point: Any, changes: Any) -> Any:
            return function(*point), sum(
                jacobian(*point)[0] @ change
                for jacobian, change in zip((self.by_state, self.by_action), changes, strict=True)
                if not isinstance(change, SymbolicZero)
            )

        function = jax.custom_jvp(lambda x, u: self.value(x, u)[0])
        function.defjvp(tangent, symbolic_zeros=True)
        return function(x, u)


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
