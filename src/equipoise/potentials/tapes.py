"""Record a JAX function of (x, u) as a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from scipy import sparse

from equipoise.compiled import compiled, precise
from equipoise.games.continuous.programs import OPERATIONS, Instruction, Program

# For each linear primitive, how many leading operands may vary (None: all of them).
_LINEAR: dict[str, int | None] = {
    **dict.fromkeys(["add", "add_any", "sub", "neg", "concatenate", "pad", "stack"]),
    **dict.fromkeys(["slice", "squeeze", "reshape", "transpose", "rev", "split", "unstack"], 1),
    **dict.fromkeys(["broadcast_in_dim", "tile", "gather", "dynamic_slice"], 1),
    **dict.fromkeys(["reduce_sum", "cumsum"], 1),
    "dynamic_update_slice": 2,
}
_POWERS = {"square": 2.0, "rsqrt": -0.5}
_FOLDS = {"reduce_max": "max", "reduce_min": "min", "reduce_prod": "mul"}
_LOGIC = {"and": "min", "or": "max", "reduce_and": "reduce_min", "reduce_or": "reduce_max"}


class Unrecordable(Exception):
    """The function uses an operation that programs lack; the message names it."""


class _Varying(NamedTuple):
    """An array whose entries, in C order, are the rows of `matrix` times the tape."""

    matrix: sparse.csr_array
    shape: tuple[int, ...]


def record(function: Callable[[Any, Any], Any], states: int, actions: int) -> Program:
    if isinstance(function, Program):
        return function
    with precise():
        closed = jax.make_jaxpr(function)(np.zeros(states), np.zeros(actions))
        recorder = _Recorder(1 + states + actions)
        slots = sparse.eye_array(recorder.length, format="csr")
        x, u = _Varying(slots[1 : 1 + states], (states,)), _Varying(slots[1 + states :], (actions,))
        (result,) = recorder.run(closed, [x, u])
        output = recorder.rows(result, result.shape)
    return Program(tuple(recorder.instructions), output)


class _Recorder:
    def __init__(self, length: int) -> None:
        self.length = length
        self.instructions: list[Instruction] = []
        self._known: dict[object, int] = {}  # the slot of each operation done, so that terms cancel

    def run(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        given = [*getattr(closed, "consts", ()), *arguments]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(variable: Any) -> Any:
            return np.asarray(variable.val) if isinstance(variable, Literal) else values[variable]

        for equation in jaxpr.eqns:
            results = self._equation(equation, [read(variable) for variable in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
        return [read(variable) for variable in jaxpr.outvars]

    def rows(self, value: Any, shape: tuple[int, ...]) -> sparse.csr_array:
        """The matrix of `value`, broadcast to `shape`, over the whole tape so far."""
        if isinstance(value, _Varying):
            matrix = value.matrix[np.broadcast_to(_places(value.shape), shape).ravel()]
        else:
            matrix = sparse.csr_array(
                np.broadcast_to(np.asarray(value, float), shape).reshape(-1, 1)
            )
        matrix.resize((matrix.shape[0], self.length))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def _equation(self, equation: Any, operands: list[Any]) -> list[Any]:
        name, params = _LOGIC.get(equation.primitive.name, equation.primitive.name), equation.params
        varying = [k for k, operand in enumerate(operands) if isinstance(operand, _Varying)]
        shape, kind = equation.outvars[0].aval.shape, equation.outvars[0].aval.dtype.kind
        if name in ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint"):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], operands)
        if not varying:
            return list(compiled(lambda: _bound(equation, operands))())
        if name == "cond" and len(params["branches"]) == 2:
            pairs = zip(*(self.run(way, operands[1:]) for way in params["branches"]), strict=True)
            return [
                self._apply(
                    "select_n",
                    np.shape(a) if not isinstance(a, _Varying) else a.shape,
                    operands[0],
                    a,
                    b,
                )
                for a, b in pairs
            ]
        if (
            (name in _LINEAR and varying[-1] < (_LINEAR[name] or len(operands)))
            or (name in ("scatter", "scatter-add") and 1 not in varying)
            or (name == "select_n" and 0 not in varying)
            or (name == "dot_general" and len(varying) == 1)
        ):
            return self._linear(equation, operands, varying)
        truncates = kind != "f" and equation.invars[0].aval.dtype.kind == "f"
        if name in ("stop_gradient", "copy") or (name == "convert_element_type" and not truncates):
            return operands
        if name == "integer_pow" or name in _POWERS:
            return [self._apply("pow", shape, operands[0], _POWERS.get(name) or params["y"])]
        if name == "not":
            return [self._apply("eq", shape, operands[0], 0)]
        if name == "clamp":
            return [
                self._apply("min", shape, self._apply("max", shape, *operands[:2]), operands[2])
            ]
        if name in _FOLDS:
            return [self._fold(_FOLDS[name], operands[0], params["axes"], shape)]
        if name == "dot_general":
            return [self._dot(operands, params["dimension_numbers"], shape)]
        if name in OPERATIONS and len(operands) <= 3:
            return [self._apply(name, shape, *operands)]
        raise Unrecordable(equation.primitive.name)

    def _linear(self, equation: Any, operands: list[Any], varying: list[int]) -> list[Any]:
        """Any linear primitive is its own Jacobian, so JAX supplies its meaning."""
        ends = np.cumsum([operands[k].matrix.shape[0] for k in varying])

        def flat(entries: Any) -> Any:
            indexed = _LINEAR.get(equation.primitive.name, 1)
            given = [a if indexed or k in varying else 1.0 * a for k, a in enumerate(operands)]
            for k, part in zip(varying, jnp.split(entries, ends[:-1]), strict=True):
                given[k] = part.reshape(operands[k].shape)
            return [result.ravel() for result in _bound(equation, given)]

        stacked = sparse.vstack([self.rows(operands[k], operands[k].shape) for k in varying])
        offsets, slopes = compiled(lambda z: (flat(z), jax.jacfwd(flat)(z)))(np.zeros(ends[-1]))
        return [
            _Varying(
                sparse.csr_array(np.asarray(slope)) @ stacked + self.rows(offset, offset.shape),
                out.aval.shape,
            )
            for offset, slope, out in zip(offsets, slopes, equation.outvars, strict=True)
        ]

    def _apply(self, operation: str, shape: tuple[int, ...], *operands: Any) -> _Varying:
        """An elementwise operation. Constant or linear entries take no place on the tape."""
        arguments = [self.rows(operand, shape) for operand in operands]
        fixed = np.array([np.diff(matrix[:, 1:].indptr) == 0 for matrix in arguments])
        levels = [matrix[:, [0]].toarray().ravel() for matrix in arguments]
        constant = fixed.all(axis=0)
        parts = [self.rows(np.where(constant, OPERATIONS[operation](*levels), 0), constant.shape)]
        pending = np.asarray(~constant)
        for k in {"mul": (0, 1), "div": (1,)}.get(operation, ()):
            scaled = (
                pending
                & fixed[k]
                & np.isfinite(levels[k])
                & ((levels[k] != 0) | (operation == "mul"))
            )
            factors = np.where(scaled, levels[k], 1) ** (1 if operation == "mul" else -1) * scaled
            parts.append(sparse.diags_array(factors) @ arguments[1 - k])
            pending &= ~scaled
        slots: list[int] = []
        new: list[int] = []
        for row in np.flatnonzero(pending):
            spans = [(m, slice(*m.indptr[row : row + 2])) for m in arguments]
            key = operation, *((tuple(m.indices[s]), tuple(m.data[s])) for m, s in spans)
            if key not in self._known:
                self._known[key] = self.length + len(new)
                new.append(int(row))
            slots.append(self._known[key])
        if new:
            self.instructions.append(Instruction(operation, tuple(m[new] for m in arguments)))
            self.length += len(new)
        entries = np.ones(len(slots)), (np.flatnonzero(pending), np.array(slots, int))
        result = sparse.csr_array(entries, shape=(len(pending), self.length))
        for part in parts:
            result = result + self.rows(_Varying(part, pending.shape), pending.shape)
        return _Varying(result, shape)

    def _fold(
        self, operation: str, value: _Varying, axes: Sequence[int], shape: tuple[int, ...]
    ) -> _Varying:
        places = np.moveaxis(_places(value.shape), axes, range(len(axes))).reshape(-1, *shape)
        result = _Varying(value.matrix[places[0].ravel()], shape)
        for place in places[1:]:
            result = self._apply(
                operation, shape, result, _Varying(value.matrix[place.ravel()], shape)
            )
        return result

    def _dot(self, pair: list[_Varying], numbers: Any, shape: tuple[int, ...]) -> _Varying:
        places = []
        for value, summed, batch in zip(pair, *numbers, strict=True):
            free = [k for k in range(len(value.shape)) if k not in (*summed, *batch)]
            sizes = [
                int(np.prod([value.shape[k] for k in group])) for group in (batch, free, summed)
            ]
            places.append(_places(value.shape).transpose(*batch, *free, *summed).reshape(sizes))
        left, right = np.broadcast_arrays(places[0][:, :, None], places[1][:, None])
        factors = (
            _Varying(v.matrix[p.ravel()], left.shape)
            for v, p in zip(pair, (left, right), strict=True)
        )
        terms = self._apply("mul", left.shape, *factors).matrix
        adding = sparse.kron(
            sparse.eye_array(left.size // left.shape[-1]), np.ones((1, left.shape[-1]))
        )
        return _Varying(sparse.csr_array(adding @ terms), shape)


def _places(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(int(np.prod(shape))).reshape(shape)


def _bound(equation: Any, operands: list[Any]) -> list[Any]:
    results = equation.primitive.bind(*operands, **equation.params)
    return list(results) if equation.primitive.multiple_results else [results]
