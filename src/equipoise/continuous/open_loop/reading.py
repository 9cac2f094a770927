"""Write a JAX function onto a tape, by reading its traced program."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse

from equipoise.continuous.compiled import precise
from equipoise.continuous.game.form import IN_NUMPY, REARRANGING, bound, interpret
from equipoise.continuous.game.recording import scan_sizes
from equipoise.continuous.open_loop.primitives import ELEMENTWISE, interpolated, solved
from equipoise.continuous.open_loop.writer import Sums, Writer, check_size, places
from equipoise.core.errors import InputError

_WHOLE = "logaddexp", "_interp", "solve"  # functions that are read as one, by their meaning
_SAME = "copy", "stop_gradient", "optimization_barrier", "device_put"
_FOLDS = {"reduce_max": "max", "reduce_min": "min", "reduce_prod": "mul"}
_FOLDS |= {"reduce_or": "or", "reduce_and": "and"}


def read(writer: Writer, name: str, function: Callable[..., Any], *arguments: Any) -> Sums:
    """`function` of each row of the `arguments`, which are `Sums` or constant."""
    with precise(), np.errstate(all="ignore"):
        shapes = (jax.ShapeDtypeStruct(own.shape, float) for own in arguments)
        trace = jax.make_jaxpr(jax.vmap(function))(*shapes)
        return writer.sums(_Reader(writer, name).run(trace, list(arguments))[0])


class _Reader:
    def __init__(self, writer: Writer, name: str) -> None:
        self.writer, self.name = writer, name

    def run(
        self, program: Any, arguments: list[Any], closed: tuple[str, ...] = _WHOLE
    ) -> list[Any]:
        return interpret(program, arguments, self.results, np.asarray, closed)

    def results(self, equation: Any, operands: list[Any]) -> list[Any]:
        name, params, writer = equation.primitive.name, equation.params, self.writer
        varying = [k for k, operand in enumerate(operands) if isinstance(operand, Sums)]
        if not equation.outvars:  # a print
            return []
        if not varying:
            return _evaluated(equation, operands)
        shape = equation.outvars[0].aval.shape
        if name in _SAME:
            return operands
        if params.get("name") in _WHOLE:
            return self._whole(equation, operands)
        data = (0, 2) if name == "scatter" else range(REARRANGING.get(name, 0) or len(operands))
        if name in (*REARRANGING, "scatter") and set(varying) <= set(data):
            return self._rearranged(equation, operands, list(data))
        if name == "select_n" and varying[0] > 0:
            return [writer.choose(np.broadcast_to(operands[0], shape), *operands[1:])]
        if name == "convert_element_type":
            return [self._converted(equation, operands[0])]
        if name in ELEMENTWISE and (name != "select_n" or len(operands) == 3):
            settings = [params["y"]] if name == "integer_pow" else []
            result = writer.spread(ELEMENTWISE[name](writer, *operands, *settings), shape)
            return [writer.shortened(result)]
        if name == "reduce_sum" or name in _FOLDS:
            axes = params["axes"]
            rows = np.moveaxis(places(operands[0].shape), axes, range(len(axes)))
            rows = rows.reshape(-1, *shape)
            if name in _FOLDS:
                return [writer.fold(partial(ELEMENTWISE[_FOLDS[name]], writer), operands[0], rows)]
            return [self._summed(operands[0], places(shape), rows, 1.0, shape)]
        if name == "cumsum":
            rows = np.moveaxis(places(shape), params["axis"], 0)
            check_size(rows.size * len(rows) / 2)
            ends = np.tril_indices(len(rows))[:: -1 if params["reverse"] else 1]
            return [self._summed(operands[0], rows[ends[0]], rows[ends[1]], 1.0, shape)]
        if name == "scatter-add" and 1 not in varying:
            return [self._scattered(equation, operands)]
        if name == "dot_general":
            return [self._dot(operands, params["dimension_numbers"], shape)]
        if name == "scan":
            return self._scan(equation, operands)
        if name == "cond" and varying[0] > 0:
            return self.run(params["branches"][int(operands[0])], operands[1:])
        raise InputError(
            f"{self.name} applies the JAX operation {name} to states or actions, which a plan "
            f"cannot follow; use arithmetic, elementary functions, where, interp, linalg.solve "
            f"and loops of a fixed length, with indices that depend on the step alone"
        )

    def _whole(self, equation: Any, operands: list[Any]) -> list[Any]:
        name, shape = equation.params["name"], equation.outvars[0].aval.shape
        special: Any = {"_interp": interpolated, "solve": solved}.get(name)
        # A user's own function may have such a name, so the origin of the code decides.
        source = str(getattr(equation.params["jaxpr"].jaxpr.debug_info, "func_src_info", ""))
        if "jax/_src/" in source.replace("\\", "/"):
            if special is None:
                return [self.writer.spread(ELEMENTWISE[name](self.writer, *operands), shape)]
            if (result := special(self.writer, shape, *operands)) is not None:
                return [result]
        return self.run(equation.params["jaxpr"], operands)

    def _rearranged(self, equation: Any, operands: list[Any], data: list[int]) -> list[Any]:
        """The operation itself moves the entries' numbers about."""
        given, count = list(operands), 0
        for k in data:
            given[k] = count + 1.0 * places(operands[k].shape)
            count += given[k].size
        moved = _evaluated(equation, given)
        outside = [np.nan] * any(np.isnan(own).any() for own in moved)  # of a gather
        source = self.writer.joined([operands[k] for k in data] + outside)
        return [
            self.writer.take(source, np.nan_to_num(own, nan=count).astype(int)) for own in moved
        ]

    def _converted(self, equation: Any, value: Sums) -> Sums:
        old, new = (own[0].aval.dtype.kind for own in (equation.invars, equation.outvars))
        if new == "b" and old != "b":
            return ELEMENTWISE["ne"](self.writer, value, 0.0)
        return ELEMENTWISE["trunc"](self.writer, value) if old == "f" != new else value

    def _summed(self, value: Any, into: Any, rows: Any, factors: Any, shape: Any) -> Sums:
        """Each of the entries `rows` of `value`, times its factor, is added `into` one entry."""
        into, rows, factors = (own.ravel() for own in np.broadcast_arrays(into, rows, factors))
        size = math.prod(shape), math.prod(value.shape)
        return self.writer.mapped(sparse.csr_array((factors, (into, rows)), size), value, shape)

    def _scattered(self, equation: Any, operands: list[Any]) -> Sums:
        base, indices, updates = operands
        _, back = jax.vjp(
            lambda own: bound(equation, [np.zeros(base.shape), indices, own])[0],
            np.zeros(updates.shape),
        )
        into = np.asarray(back(1.0 + places(base.shape))[0]).astype(int)  # 0 where it is dropped
        rows = places(updates.shape)[into > 0]
        return self.writer.add(
            base, self._summed(updates, into[into > 0] - 1, rows, 1.0, base.shape)
        )

    def _dot(self, pair: list[Any], numbers: Any, shape: tuple[int, ...]) -> Sums:
        entries = []
        for value, summed, batch in zip(pair, *numbers, strict=True):
            free = [k for k in range(len(value.shape)) if k not in (*summed, *batch)]
            sizes = [math.prod(value.shape[k] for k in group) for group in (batch, free, summed)]
            entries.append(places(value.shape).transpose(*batch, *free, *summed).reshape(sizes))
        into = places((*entries[0].shape[:2], entries[1].shape[1]))
        for k in (0, 1):
            if not isinstance(pair[k], Sums):  # only a constant's nonzero entries are visited
                table = np.asarray(pair[k], float).ravel()[entries[k]]
                batch, own, inner = np.nonzero(table)
                check_size(len(batch) * entries[1 - k].shape[1])
                targets = into[batch, :, own] if k else into[batch, own]
                rows, factors = entries[1 - k][batch, :, inner], table[batch, own, inner, None]
                return self._summed(pair[1 - k], targets, rows, factors, shape)
        left, right = np.broadcast_arrays(entries[0][:, :, None], entries[1][:, None])
        check_size(left.size)
        terms = self.writer.times(self.writer.take(pair[0], left), self.writer.take(pair[1], right))
        return self._summed(terms, into[..., None], places(left.shape), 1.0, shape)

    def _scan(self, equation: Any, operands: list[Any]) -> list[Any]:
        params, writer = equation.params, self.writer
        fixed, carried = scan_sizes(equation)
        carry, rounds, order = operands[fixed : fixed + carried], [], -1 if params["reverse"] else 1
        for k in range(params["length"])[::order]:
            rows = [
                writer.take(own, np.asarray(places(own.shape)[k]))
                if isinstance(own, Sums)
                else own[k]
                for own in operands[fixed + carried :]
            ]
            results = self.run(params["jaxpr"], [*operands[:fixed], *carry, *rows])
            carry = results[:carried]
            rounds.append(results[carried:])
        stacks = zip(zip(*rounds[::order], strict=True), equation.outvars[carried:], strict=True)
        return carry + [
            writer.take(writer.joined(parts), places(out.aval.shape))
            if any(isinstance(part, Sums) for part in parts)
            else np.stack(parts)
            for parts, out in stacks
        ]


def _evaluated(equation: Any, operands: list[Any]) -> list[np.ndarray]:
    if (name := equation.primitive.name) in IN_NUMPY:
        return [IN_NUMPY[name](operands, equation.params, equation.outvars[0].aval.shape)]
    return [np.asarray(result) for result in bound(equation, operands)]
