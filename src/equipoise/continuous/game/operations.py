"""The array operations that a saved function may use, each by JAX's public interface.

Saved files name these and their settings, so none may ever be removed or changed. The names are
those of JAX's primitives.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from equipoise.continuous.compiled import loop_while


class Operation(NamedTuple):
    """`function(*operands, **settings)`. Loops and branches get their bodies as `bodies` too."""

    function: Callable[..., Any]
    settings: str = ""


def _cond(index: Any, *operands: Any, bodies: Any) -> Any:
    return lax.switch(index, bodies, *operands)


def _while(*operands: Any, bodies: Any, cond_nconsts: int, body_nconsts: int) -> Any:
    (test, step), end = bodies, cond_nconsts + body_nconsts
    return loop_while(
        lambda carry: test(*operands[:cond_nconsts], *carry)[0],
        lambda carry: step(*operands[cond_nconsts:end], *carry),
        list(operands[end:]),
    )


def _scan(*operands: Any, bodies: Any, fixed: int, carried: int, **settings: Any) -> Any:
    def step(carry: Any, rows: Any) -> Any:
        results = bodies[0](*operands[:fixed], *carry, *rows)
        return results[:carried], results[carried:]

    end = fixed + carried
    carry, stacked = lax.scan(step, list(operands[fixed:end]), operands[end:], **settings)
    return [*carry, *stacked]


def _gather(
    x: Any, indices: Any, *, dimension_numbers: Any, slice_sizes: Any, mode: str, fill_value: Any
) -> Any:
    numbers = lax.GatherDimensionNumbers(*dimension_numbers)
    # No file is trusted to keep a promise that its indices lie within bounds.
    mode = "fill" if mode == "FILL_OR_DROP" else "clip"
    fill_value = float(fill_value) if isinstance(fill_value, str) else fill_value
    return lax.gather(x, indices, numbers, slice_sizes, mode=mode, fill_value=fill_value)


def _scatter(function: Any, *operands: Any, dimension_numbers: Any, mode: str) -> Any:
    numbers = lax.ScatterDimensionNumbers(*dimension_numbers)
    unique = function is lax.scatter_mul  # which has a derivative only then
    return function(
        *operands, numbers, unique_indices=unique, mode="clip" if mode == "CLIP" else "drop"
    )


def _convolution(x: Any, kernel: Any, *, dimension_numbers: Any, **settings: Any) -> Any:
    numbers = lax.ConvDimensionNumbers(*dimension_numbers)
    return lax.conv_general_dilated(x, kernel, dimension_numbers=numbers, **settings)


def _window(combine: Any, start: float, x: Any, **settings: Any) -> Any:
    return lax.reduce_window(x, np.array(start).astype(x.dtype), combine, **settings)


def _svd(x: Any, *, full_matrices: bool, compute_uv: bool) -> Any:
    parts = jnp.linalg.svd(x, full_matrices, compute_uv)
    return [parts[1], parts[0], parts[2]] if compute_uv else parts


def _sorts_before(a: Any, b: Any) -> Any:
    return (a < b) | (jnp.isnan(b) & ~jnp.isnan(a))


_WITHOUT_SETTINGS = (
    "abs acos acosh add asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clamp clz "
    "complex conj cos cosh digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt igamma "
    "igamma_grad_a igammac imag is_finite le lgamma log log1p logistic lt max min mul ne neg "
    "nextafter polygamma population_count pow real rem rsqrt select_n shift_left "
    "shift_right_arithmetic shift_right_logical sign sin sinh sqrt square stop_gradient sub tan "
    "tanh zeta"
)
_WITH_SETTINGS = {
    "bitcast_convert_type": "new_dtype",
    "broadcast_in_dim": "shape broadcast_dimensions",
    "convert_element_type": "new_dtype",
    "dot_general": "dimension_numbers preferred_element_type",
    "integer_pow": "y",
    "pad": "padding_config",
    "reduce_precision": "exponent_bits mantissa_bits",
    "reshape": "new_sizes dimensions",
    "rev": "dimensions",
    "slice": "start_indices limit_indices strides",
    "split": "sizes axis",
    "squeeze": "dimensions",
    "top_k": "k axis",
    "transpose": "permutation",
    **{f"cum{kind}": "axis reverse" for kind in ("sum", "prod", "max", "min", "logsumexp")},
    **{f"reduce_{kind}": "axes" for kind in ("sum", "prod", "max", "min", "and", "or", "xor")},
}
_LINEAR_ALGEBRA = {
    "eig": "compute_left_eigenvectors compute_right_eigenvectors",
    "lu": "",
    "lu_pivots_to_permutation": "permutation_size",
    "qr": "pivoting full_matrices",
    "triangular_solve": "left_side lower transpose_a conjugate_a unit_diagonal",
    "tridiagonal_solve": "",
}
_WINDOW = "window_dimensions window_strides padding base_dilation window_dilation"

OPERATIONS: dict[str, Operation] = {
    **{name: Operation(getattr(lax, name)) for name in _WITHOUT_SETTINGS.split()},
    **{name: Operation(getattr(lax, name), named) for name, named in _WITH_SETTINGS.items()},
    **{name: Operation(getattr(lax.linalg, name), kept) for name, kept in _LINEAR_ALGEBRA.items()},
    **{name: Operation(getattr(lax, f"bitwise_{name}")) for name in ("and", "or", "xor", "not")},
    **{
        f"scatter{kind}": Operation(
            partial(_scatter, getattr(lax, f"scatter{kind}".replace("-", "_"))),
            "dimension_numbers mode",
        )
        for kind in ("", "-add", "-sub", "-mul", "-min", "-max")
    },
    **dict.fromkeys(["copy", "optimization_barrier", "device_put"], Operation(lambda *same: same)),
    **dict.fromkeys(["fma", "fmuladd"], Operation(lambda a, b, c: a * b + c)),
    "add_any": Operation(lax.add),
    "argmax": Operation(
        lambda x, axes, index_dtype: lax.argmax(x, axes[0], index_dtype), "axes index_dtype"
    ),
    "argmin": Operation(
        lambda x, axes, index_dtype: lax.argmin(x, axes[0], index_dtype), "axes index_dtype"
    ),
    "cholesky": Operation(partial(lax.linalg.cholesky, symmetrize_input=False)),
    "concatenate": Operation(
        lambda *parts, dimension: lax.concatenate(parts, dimension), "dimension"
    ),
    "cond": Operation(_cond),
    "conv_general_dilated": Operation(
        _convolution,
        "window_strides padding lhs_dilation rhs_dilation dimension_numbers feature_group_count "
        "batch_group_count",
    ),
    "dynamic_slice": Operation(
        lambda x, *start, slice_sizes: lax.dynamic_slice(
            x, start, slice_sizes, allow_negative_indices=False
        ),
        "slice_sizes",
    ),
    "dynamic_update_slice": Operation(
        lambda x, part, *start: lax.dynamic_update_slice(
            x, part, start, allow_negative_indices=False
        )
    ),
    "eigh": Operation(partial(lax.linalg.eigh, symmetrize_input=False), "lower sort_eigenvalues"),
    "fft": Operation(
        lambda x, fft_type, fft_lengths: lax.fft(x, lax.FftType[fft_type], fft_lengths),
        "fft_type fft_lengths",
    ),
    "gather": Operation(_gather, "dimension_numbers slice_sizes mode fill_value"),
    "iota": Operation(lax.broadcasted_iota, "dtype shape dimension"),
    "le_to": Operation(lambda a, b: ~_sorts_before(b, a)),
    "log2": Operation(lambda x: lax.log(x) / math.log(2)),
    "lt_to": Operation(_sorts_before),
    "one_minus_square": Operation(lambda x: (1 + x) * (1 - x)),
    "polynomial": Operation(
        lambda x, *terms: reduce(lambda sum_, term: sum_ * x + term, terms[::-1], jnp.zeros_like(x))
    ),
    "reduce_window_max": Operation(partial(_window, lax.max, -np.inf), _WINDOW),
    "reduce_window_min": Operation(partial(_window, lax.min, np.inf), _WINDOW),
    "reduce_window_sum": Operation(partial(_window, lax.add, 0), _WINDOW),
    "regularized_incomplete_beta": Operation(lax.betainc),
    "round": Operation(
        lambda x, rounding_method: lax.round(x, lax.RoundingMethod[rounding_method]),
        "rounding_method",
    ),
    "scan": Operation(_scan, "fixed carried length reverse"),
    "sort": Operation(
        lambda *parts, **settings: lax.sort(parts, **settings), "dimension is_stable num_keys"
    ),
    "stack": Operation(lambda *parts, axis: jnp.stack(parts, axis), "axis"),
    "svd": Operation(_svd, "full_matrices compute_uv"),
    "tile": Operation(jnp.tile, "reps"),
    "unstack": Operation(jnp.unstack, "axis"),
    "while": Operation(_while, "cond_nconsts body_nconsts"),
}
