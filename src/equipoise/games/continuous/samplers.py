"""What the traced program of a sampler shows: the uniform draws that it is made of, and its range.

`jax.random` makes each uniform draw by reading random bits as a float in [1, 2). The normal,
exponential, Bernoulli and most other samplers are plain functions of such draws.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from equipoise.arrays import Floats
from equipoise.compiled import compiled, precise
from equipoise.games.continuous.form import REARRANGING, STEPPED, bound, form_of, interpret

_ANY_KEY = np.array([7.0, 11.0])
_COUNTS = "_poisson", "_binomial"  # these draw in loops, but are never negative
_RISING: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "exp", "expm1", "tanh", "floor", "ceil")},
    "max": np.maximum,
    "min": np.minimum,
    "round": np.round,
    "logistic": special.expit,
    "sqrt": lambda a: np.sqrt(np.maximum(a, 0)),
    "log": lambda a: np.log(np.maximum(a, 0)),
    "log1p": lambda a: np.log1p(np.maximum(a, -1)),
    # A normal draw stops one rounding short of infinity, which is no bound to build on.
    "erf_inv": lambda a: special.erfinv(np.clip(a * (1 + 1e-6), -1, 1)),
}


class Recipe(NamedTuple):
    """`cook(shares)` is one draw, made of `size` independent shares that are uniform on (0, 1)."""

    cook: Callable[[Any], Any]
    size: int
    tailed: bool  # whether shares near 0 or 1 are stretched out, as for a normal draw
    stepped: bool


def recipe_of(sample: Callable[[Any], Any]) -> Recipe | None:
    """The recipe of a function of two key words; None if it draws in loops or reuses a key."""
    with precise():
        program = jax.make_jaxpr(sample)(_ANY_KEY)
    names = set()

    def run(words: Any, shares: Any) -> tuple[Any, Any]:
        """One draw from these shares, or from the key's own; and the key's own."""
        own: list[Any] = [jnp.zeros(0)]

        def rule(equation: Any, operands: list[Any]) -> list[Any]:
            results = bound(equation, operands)
            names.add(equation.primitive.name)
            if not _is_uniform(equation):
                return results
            start, (real,) = sum(map(len, own)), results
            own.append(real.ravel() - 1)
            if shares is None:
                return results
            return [(1 + shares[start : start + real.size]).reshape(real.shape).astype(real.dtype)]

        return interpret(program, [words], rule, lambda value: value)[0], jnp.concatenate(own)

    own = np.asarray(compiled(lambda words: run(words, None)[1])(_ANY_KEY))
    if len(np.unique(own)) < len(own) or form_of(lambda *a: run(*a)[0], [_ANY_KEY, own], [0]):
        return None
    tailed = bool(names & {"erf_inv", "log", "log1p", "tan"})
    stepped = form_of(lambda *a: run(*a)[0], [_ANY_KEY, own], [1]) == STEPPED
    return Recipe(lambda shares: run(_ANY_KEY, shares)[0], len(own), tailed, stepped)


def _is_uniform(equation: Any) -> bool:
    return bool(
        equation.primitive.name == "bitcast_convert_type"
        and equation.outvars[0].aval.dtype.kind == "f"
    )


def range_of(sample: Callable[[Any], Any]) -> Floats:
    """(2, W): bounds on a function of two key words, by interval arithmetic, or infinite."""
    with precise(), np.errstate(all="ignore"):
        program = jax.make_jaxpr(sample)(_ANY_KEY)
        anything = np.outer([-np.inf, np.inf], np.ones(2))
        return interpret(program, [anything], _ranges, _point, _COUNTS)[0].reshape(2, -1)


def _point(value: Any) -> Floats:
    if jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        return np.multiply.outer([-np.inf, np.inf], np.ones(value.shape))
    return np.array([value, value], float)


def _ranges(equation: Any, operands: list[Floats]) -> list[Floats]:
    """Each value is its two ends, stacked. Results are cut to what their type can hold."""
    kinds = [getattr(v.aval.dtype, "kind", None) for v in (*equation.invars, *equation.outvars)]
    found = _ends(equation, operands) if set(kinds) <= set("fiub") else None
    name, results = equation.primitive.name, []
    for k, variable in enumerate(equation.outvars):
        kind = kinds[len(operands) + k]
        widest = {"b": (0, 1), "u": (0, np.inf)}.get(str(kind), (-np.inf, np.inf))
        positive = name == "random_gamma" or equation.params.get("name") in _COUNTS
        low, high = (0, np.inf) if positive else widest
        # Unsigned arithmetic wraps round on purpose.
        if found is not None and (kind != "u" or name == "rem" or found[0] is found[1]):
            low, high = np.fmax(found[0][k], low), np.fmin(found[1][k], high)
        results.append(
            np.array([np.broadcast_to(e, variable.aval.shape) for e in (low, high)], float)
        )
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
    if _is_uniform(equation):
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
