"""Read a JAX function of (x, u) as a `Program`: linear maps between elementwise operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from equipoise.continuous.compiled import compiled, precise
from equipoise.continuous.game.form import REARRANGING, bound, interpret
from equipoise.continuous.game.programs import OPERATIONS, Instruction, Program
from equipoise.continuous.game.recording import Unrecordable, trace_of

# For each linear primitive, how many leading operands may vary (None: all of them).
_LINEAR = REARRANGING | dict.fromkeys(["add", "add_any", "sub", "neg", "reduce_sum", "cumsum"])
_POWERS = {"square": 2.0, "sqrt": 0.5, "rsqrt": -0.5}
_FOLDS = {"reduce_max": "max", "reduce_min": "min", "reduce_prod": "mul"}


class _Varying(NamedTuple):
    """An array whose entries, in C order, are the rows of `matrix` times the tape."""

    matrix: sparse.csr_array
    shape: tuple[int, ...]


def program_of(function: Callable[[Any, Any], Any], states: int, actions: int) -> Program:
    """Only real arithmetic is read. Comparisons, casts and rounding are `Unrecordable`."""
    with precise():
        trace = trace_of(function, np.zeros(states), np.zeros(actions))
        reader = _Reader(1 + states + actions)
        slots = sparse.eye_array(reader.length, format="csr")
        x, u = _Varying(slots[1 : 1 + states], (states,)), _Varying(slots[1 + states :], (actions,))
        (result,) = interpret(trace, [x, u], reader.results, lambda constant: constant)
        output = reader.rows(result, result.shape)
    return Program(tuple(reader.instructions), output)


class _Reader:
    def __init__(self, length: int) -> None:
        self.length = length
        self.instructions: list[Instruction] = []
        self._known: dict[object, int] = {}  # the slot of each operation done, so that terms cancel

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

    def results(self, equation: Any, operands: list[Any]) -> list[Any]:
        name, params = equation.primitive.name, equation.params
        varying = [k for k, operand in enumerate(operands) if isinstance(operand, _Varying)]
        if not equation.outvars:  # a print
            return []
        if not varying:
            return list(compiled(lambda: bound(equation, operands))())
        shape = equation.outvars[0].aval.shape
        if name == "round" or any(out.aval.dtype != np.float64 for out in equation.outvars):
            raise Unrecordable(f"they use the JAX operation {name}")
        if name in ("stop_gradient", "convert_element_type"):
            return operands
        if (
            (name in _LINEAR and varying[-1] < (_LINEAR[name] or len(operands)))
            or name in ("scatter", "scatter-add", "select_n")
            or (name == "dot_general" and len(varying) == 1)
        ):
            return self._linear(equation, operands, varying)
        if name == "integer_pow" or name in _POWERS:
            return [self._apply("pow", shape, operands[0], _POWERS.get(name) or params["y"])]
        if name == "abs":
            opposite = _Varying(-operands[0].matrix, shape)
            return [self._apply("max", shape, operands[0], opposite)]
        if name == "log1p":
            raised = self.rows(operands[0], shape) + self.rows(1.0, shape)
            return [self._apply("log", shape, _Varying(raised, shape))]
        if name == "clamp":
            return [
                self._apply("min", shape, self._apply("max", shape, *operands[:2]), operands[2])
            ]
        if name in _FOLDS:
            return [self._fold(_FOLDS[name], operands[0], params["axes"], shape)]
        if name == "dot_general":
            return [self._dot(operands, params["dimension_numbers"], shape)]
        if name in OPERATIONS:
            return [self._apply(name, shape, *operands)]
        raise Unrecordable(f"they use the JAX operation {name}")

    def _linear(self, equation: Any, operands: list[Any], varying: list[int]) -> list[Any]:
        """Any linear primitive is its own Jacobian, so JAX supplies its meaning."""
        ends = np.cumsum([operands[k].matrix.shape[0] for k in varying])

        def flat(entries: Any) -> Any:
            given = list(operands)
            for k, part in zip(varying, jnp.split(entries, ends[:-1]), strict=True):
                given[k] = part.reshape(operands[k].shape)
            return [result.ravel() for result in bound(equation, given)]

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
