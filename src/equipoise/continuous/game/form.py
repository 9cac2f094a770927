"""What the traced program of a function proves about its form.

The reading is by whole arrays, and so errs on the safe side: one kinked entry makes an array
kinked, and terms that cancel are counted all the same.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from equipoise.continuous.compiled import precise

# A form is a degree (0: no dependence) or one of these, each more general than the last.
SMOOTH, KINKED, STEPPED = 1_000, 1_001, 1_002

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2"}
# Primitives that only move entries about, and how many leading operands hold those entries.
REARRANGING: dict[str, int | None] = {
    **dict.fromkeys(["concatenate", "pad", "stack"]),
    **dict.fromkeys(["slice", "squeeze", "reshape", "transpose", "rev", "split", "unstack"], 1),
    **dict.fromkeys(["broadcast_in_dim", "tile", "copy", "stop_gradient"], 1),
    **dict.fromkeys(["gather", "dynamic_slice"], 1),
    "dynamic_update_slice": 2,
}
_LINEAR = {
    *REARRANGING,
    *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "scatter", "scatter-add"),
    *("select_n", "convert_element_type"),
}
_SMOOTH = {
    *("div", "pow", "integer_pow", "sqrt", "rsqrt", "cbrt", "reduce_prod", "cumprod"),
    *("exp", "exp2", "expm1", "log", "log1p", "logistic", "cumlogsumexp"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "erf", "erfc", "erf_inv", "lgamma", "digamma", "igamma", "igammac"),
}
_KINKED = {"abs", "max", "min", "clamp", "reduce_max", "reduce_min", "cummax", "cummin", "sort"}


def interpret(
    program: Any,
    arguments: Sequence[Any],
    rule: Callable[[Any, list[Any]], Sequence[Any]],
    constant: Callable[[Any], Any],
    closed: Collection[str] = (),
) -> list[Any]:
    """Run a jaxpr with `rule(equation, operands)` for each primitive.

    Calls are opened up, except those of the functions named in `closed`.
    """
    jaxpr = getattr(program, "jaxpr", program)
    given = [*map(constant, getattr(program, "consts", ())), *arguments]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(variable: Any) -> Any:
        return constant(variable.val) if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        operands = [read(variable) for variable in equation.invars]
        if equation.primitive.name in _CALLS and equation.params.get("name") not in closed:
            called = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            results: Sequence[Any] = interpret(called, operands, rule, constant, closed)
        else:
            results = rule(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def bound(equation: Any, operands: Sequence[Any]) -> list[Any]:
    """The equation's own results."""
    results = equation.primitive.bind(*operands, **equation.params)
    return list(results) if equation.primitive.multiple_results else [results]


def form_of(
    function: Callable[..., Any], arguments: Sequence[Any], varying: Collection[int]
) -> int:
    """The form of the function's results in the arguments numbered `varying`, jointly.

    That is their degree as a polynomial, or `SMOOTH`, `KINKED` (continuous), or `STEPPED` for
    anything else. `arguments` only give the shapes.
    """
    with precise():
        program = jax.make_jaxpr(function)(*arguments)
    given = [_Read(int(k in varying)) for k in range(len(arguments))]
    return max((result.form for result in _read(program, given)), default=0)


class _Read:
    """An array's form, and its value where it is one known number, as an exponent must be."""

    def __init__(self, form: int, number: float | None = None) -> None:
        self.form, self.number = form, number


def _read(program: Any, arguments: Sequence[_Read]) -> list[_Read]:
    def constant(value: Any) -> _Read:
        plain = np.ndim(value) == 0 and np.issubdtype(np.result_type(value), np.number)
        return _Read(0, float(value) if plain else None)

    def rule(equation: Any, operands: list[_Read]) -> list[_Read]:
        name = equation.primitive.name
        if name in ("broadcast_in_dim", "convert_element_type") and _real(equation.outvars[0]):
            return operands[:1]
        return [_Read(_form(equation, operands))] * len(equation.outvars)

    return interpret(program, arguments, rule, constant)


def _form(equation: Any, operands: list[_Read]) -> int:
    name, forms = equation.primitive.name, [operand.form for operand in operands]
    most = max(forms, default=0)
    if most == 0:
        return 0
    if name == "cond":
        ways = [_read(way, operands[1:]) for way in equation.params["branches"]]
        return STEPPED if forms[0] else max(result.form for way in ways for result in way)
    if inner := list(_inner_programs(equation.params)):
        # A loop or a linear solve: any of its inputs may come to vary.
        results = (_read(p, [_Read(SMOOTH)] * len(getattr(p, "jaxpr", p).invars)) for p in inner)
        return max(most, SMOOTH, *(result.form for each in results for result in each))
    if not all(map(_real, equation.outvars)):
        return STEPPED  # a comparison, an index or a cast; whatever it feeds inherits the step
    if name in _LINEAR or (name == "div" and not forms[1]):
        return most
    if name in ("mul", "dot_general"):
        return max(most, min(sum(forms), SMOOTH))
    power = {"square": 2, "integer_pow": equation.params.get("y"), "pow": operands[-1].number}
    if (exponent := power.get(name)) is not None and exponent >= 1 and exponent % 1 == 0:
        return max(most, int(min(exponent * most, SMOOTH)))
    return max(most, SMOOTH if name in _SMOOTH else KINKED if name in _KINKED else STEPPED)


def _real(variable: Any) -> bool:
    return bool(jax.dtypes.issubdtype(variable.aval.dtype, np.floating))


def _inner_programs(params: Any) -> Iterator[Any]:
    for value in params.values() if isinstance(params, dict) else params:
        if isinstance(value, ClosedJaxpr | Jaxpr):
            yield value
        elif isinstance(value, tuple):
            yield from _inner_programs(value)
