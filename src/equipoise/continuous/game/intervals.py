"""Bounds on a function's results, by interval arithmetic on its traced program."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from equipoise.continuous.compiled import precise
from equipoise.continuous.game.form import REARRANGING, bound, interpret
from equipoise.core.arrays import Floats

_RISING: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "exp", "expm1", "tanh", "floor", "ceil")},
    "max": np.maximum,
    "min": np.minimum,
    "round": np.round,
    "logistic": special.expit,
    **{name: getattr(np, name) for name in ("sqrt", "log", "log1p")},
    # A normal draw stops one rounding short of infinity, which is no bound to build on.
    "erf_inv": lambda a: special.erfinv(np.clip(a * (1 + 1e-6), -1, 1)),
}


def range_of(function: Callable[..., Any], *ranges: Floats, counts: Collection[str] = ()) -> Floats:
    """(2, n): the flat result's bounds, infinite where unknown, given each argument's own.

    The compiled functions named in `counts` are taken never to be negative.
    """
    with precise(), np.errstate(all="ignore"):
        program = jax.make_jaxpr(function)(*(np.zeros(ends.shape[1:]) for ends in ranges))
        ends = interpret(
            program, ranges, partial(_ranges, counts), _point, (*counts, "searchsorted")
        )
    return ends[0].reshape(2, -1)


def range_of_draws(sample: Callable[[Any], Any]) -> Floats:
    """The same for a function of two key words. Counts come from loops that hide their sign."""

    def counts(key: Any) -> Any:
        return jax.random.poisson(key, 1.0), jax.random.binomial(key, 1, 0.5)

    steps = jax.make_jaxpr(counts)(jax.eval_shape(jax.random.key, 0)).eqns
    names = [step.params["name"] for step in steps if "name" in step.params]
    return range_of(sample, np.outer([-np.inf, np.inf], [1, 1]), counts=names)


def is_uniform(equation: Any) -> bool:
    """Whether it reads random bits as a float in [1, 2), as each uniform draw does."""
    return bool(
        equation.primitive.name == "bitcast_convert_type"
        and equation.outvars[0].aval.dtype.kind == "f"
    )


def _point(value: Any) -> Floats:
    if jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        return np.multiply.outer([-np.inf, np.inf], np.ones(value.shape))
    return np.array([value, value], float)


def _ranges(counts: Collection[str], equation: Any, operands: list[Floats]) -> list[Floats]:
    """Each value is its two ends, stacked. Results are cut to what their type can hold."""
    kinds = [getattr(v.aval.dtype, "kind", None) for v in (*equation.invars, *equation.outvars)]
    found = _ends(equation, operands) if set(kinds) <= set("fiub") else None
    name, results = equation.primitive.name, []
    for k, variable in enumerate(equation.outvars):
        kind = kinds[len(operands) + k]
        widest = {"b": (0, 1), "u": (0, np.inf)}.get(str(kind), (-np.inf, np.inf))
        positive = name == "random_gamma" or equation.params.get("name") in counts
        low, high = (0, np.inf) if positive else widest
        # Unsigned arithmetic wraps round on purpose.
        if found is not None and (kind != "u" or name == "rem" or found[0] is found[1]):
            low, high = np.fmax(found[0][k], low), np.fmin(found[1][k], high)
        shape = variable.aval.shape
        results.append(np.array([np.broadcast_to(end, shape) for end in (low, high)], float))
    return results


def _ends(equation: Any, operands: list[Floats]) -> Any:
    """The low ends of all results and their high ends, or None if there is no rule."""
    name = equation.primitive.name
    exact = [bool((a[0] == a[1]).all()) for a in operands]

    def typed(end: int) -> list[Any]:
        pairs = zip(operands, equation.invars, strict=True)
        return [jnp.asarray(a[end]).astype(v.aval.dtype) for a, v in pairs]

    if all(exact):
        return [bound(equation, typed(0))] * 2
    if equation.params.get("name") == "searchsorted" and exact[0]:
        return [bound(equation, typed(end)) for end in (0, 1)]
    if name in ("argmax", "argmin"):
        return [[0], [operands[0].shape[1 + equation.params["axes"][0]] - 1]]
    if name in REARRANGING and not all(exact[REARRANGING[name] or len(exact) :]):
        return [[operands[0][0].min()], [operands[0][1].max()]]  # any entry may be picked
    if name in (*REARRANGING, "reduce_sum", "cumsum", "reduce_max", "reduce_min"):
        held = REARRANGING.get(name, 1) or len(operands)
        return [
            bound(equation, [a[end] for a in operands[:held]] + typed(0)[held:]) for end in (0, 1)
        ]
    ends = _elementwise(equation, operands)
    return None if ends is None else [[ends[0]], [ends[1]]]


def _elementwise(equation: Any, operands: list[Floats]) -> Any:
    name, a, b = equation.primitive.name, operands[0], operands[-1]
    if is_uniform(equation):
        return 1, 2
    if name in _RISING:
        return [_RISING[name](*(operand[end] for operand in operands)) for end in (0, 1)]
    if name == "convert_element_type":
        whole = equation.outvars[0].aval.dtype.kind
        return a if whole == "f" else None if whole == "b" else np.trunc(a)
    if name in ("neg", "sub"):
        return (-a[1], -a[0]) if name == "neg" else (a[0] - b[1], a[1] - b[0])
    if name == "rem" and (a[0] >= 0).all():
        return 0, b[1] - (equation.outvars[0].aval.dtype.kind != "f")
    if name == "select_n":
        cases = np.broadcast_arrays(*(end for case in operands[1:] for end in case))
        chosen = [(a[0] <= k // 2) & (k // 2 <= a[1]) for k in range(len(cases))]
        corners = [np.where(mask, case, np.nan) for mask, case in zip(chosen, cases, strict=True)]
    elif name == "mul" or (name == "div" and (b[0] * b[1] > 0).all()):
        pairs = [(p, q if name == "mul" else 1 / q) for p in a for q in b]
        corners = [np.where((p == 0) | (q == 0), 0, p * q) for p, q in pairs]
    elif name in ("abs", "square") or (name == "integer_pow" and equation.params["y"] == 2):
        corners = [np.abs(end) ** (1 if name == "abs" else 2) for end in (*a, np.clip(0, *a))]
    else:
        return None
    return np.fmin.reduce(corners), np.fmax.reduce(corners)
