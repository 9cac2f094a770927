"""What the traced program of a function proves about its form.

The reading is by whole arrays, and so errs on the safe side: one kinked entry makes an array
kinked, and terms that cancel are counted all the same. Only entries that are held fixed, as the
whole ones of a state are, are followed one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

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
_ENTRYWISE = {
    *("add", "sub", "mul", "div", "neg", "max", "min", "abs", "clamp", "select_n", "copy", "rem"),
    *("convert_element_type", "round", "floor", "ceil", "eq", "ne", "lt", "le", "gt", "ge"),
    *("and", "or", "not", "pow", "integer_pow", "square", "sqrt", "exp", "log"),
}
# The commonest rearrangements, in NumPy since JAX would compile each: (arrays, settings, shape).
IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "concatenate": lambda a, p, _: np.concatenate(a, p["dimension"]),
    "squeeze": lambda a, _, shape: a[0].reshape(shape),
    "reshape": lambda a, p, shape: (
        a[0].transpose(p["dimensions"] or range(a[0].ndim)).reshape(shape)
    ),
    "slice": lambda a, p, _: a[0][
        tuple(map(slice, p["start_indices"], p["limit_indices"], p["strides"] or [1] * a[0].ndim))
    ],
    "broadcast_in_dim": lambda a, p, shape: np.broadcast_to(
        np.expand_dims(a[0], [k for k in range(len(shape)) if k not in p["broadcast_dimensions"]]),
        shape,
    ),
}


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
    function: Callable[..., Any],
    arguments: Sequence[Any],
    varying: Collection[int],
    held: np.ndarray | None = None,
) -> int:
    """The form of the function's results in the arguments numbered `varying`, jointly.

    That is their degree as a polynomial, or `SMOOTH`, `KINKED` (continuous), or `STEPPED` for
    anything else. `arguments` only give the shapes. The `held` entries of the first do not vary.
    """
    with precise():
        program = jax.make_jaxpr(function)(*arguments)
    given = [_Read(int(k in varying)) for k in range(len(arguments))]
    if held is not None and held.any() and 0 in varying:
        given[0] = _Read(int(not held.all()), entries=~held)
    with precise():
        return max((result.form for result in _read(program, given)), default=0)


class _Read(NamedTuple):
    """An array's form, and its value where it is one known number, as an exponent must be.

    If only some `entries` vary, they are marked. A constant's `content` is worked out on demand.
    """

    form: int
    number: float | None = None
    entries: np.ndarray | None = None
    content: Callable[[], Any] | None = None


def _read(program: Any, arguments: Sequence[_Read]) -> list[_Read]:
    def constant(value: Any) -> _Read:
        plain = np.ndim(value) == 0 and np.issubdtype(np.result_type(value), np.number)
        return _Read(0, float(value) if plain else None, content=lambda: value)

    def rule(equation: Any, operands: list[_Read]) -> list[_Read]:
        name, places = equation.primitive.name, range(len(equation.outvars))
        keeps = name in ("broadcast_in_dim", "convert_element_type") and _real(equation.outvars[0])
        number, contents = operands[0].number if keeps else None, [o.content for o in operands]
        if all(contents):
            results = cache(lambda: bound(equation, [own() for own in contents if own]))
            return [_Read(0, number, content=partial(lambda k: results()[k], k)) for k in places]
        form = _form(equation, operands)
        marks = _varying_entries(equation, operands) if form else None
        if marks is None:
            return [_Read(form)] * len(places)
        return [_Read(form * bool(m.any()), entries=None if m.all() else m) for m in marks]

    return interpret(program, arguments, rule, constant)


def _varying_entries(equation: Any, operands: list[_Read]) -> list[np.ndarray] | None:
    """Which entries of each result vary; None if that may be all of them."""
    name, shapes = equation.primitive.name, [variable.aval.shape for variable in equation.invars]
    joins = name in ("concatenate", "stack", "scatter", "dynamic_update_slice")
    if not joins and any(own.form and own.entries is None for own in operands):
        return None
    marks = [
        np.broadcast_to(bool(own.form) if own.entries is None else own.entries, shape)
        for own, shape in zip(operands, shapes, strict=True)
    ]
    if name in _ENTRYWISE:
        return [np.broadcast_to(reduce(np.logical_or, marks), equation.outvars[0].aval.shape)]
    params = equation.params
    if name in IN_NUMPY:
        return [IN_NUMPY[name](marks, params, equation.outvars[0].aval.shape)]
    if name not in (*REARRANGING, "scatter") or not any(o.entries is not None for o in operands):
        return None
    data = (0, 2) if name == "scatter" else range(REARRANGING[name] or len(operands))
    if not all(own.content for k, own in enumerate(operands) if k not in data):
        return None
    given = [
        marks[k].astype(variable.aval.dtype) if k in data else own.content and own.content()
        for k, (own, variable) in enumerate(zip(operands, equation.invars, strict=True))
    ]
    with jax.ensure_compile_time_eval():
        return [np.asarray(result) != 0 for result in bound(equation, given)]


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
