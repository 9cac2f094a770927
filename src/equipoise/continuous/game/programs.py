"""A function of (x, u) as plain data: sparse linear maps and elementwise operations.

The convex plan reads a game in this form, and files of format version 1 hold their constraints so.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

_SAME_NAME = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh exp expm1 floor log log1p pow "
    "round sign sin sinh sqrt tan tanh"
)
# Saved files name these, so none may ever be removed or changed. Truth values are 0 and 1.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    "mul": jnp.multiply,
    "div": jnp.divide,
    "rem": jnp.fmod,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "erf": jax.scipy.special.erf,
    "logistic": jax.nn.sigmoid,
    "lt": jnp.less,
    "le": jnp.less_equal,
    "gt": jnp.greater,
    "ge": jnp.greater_equal,
    "eq": jnp.equal,
    "ne": jnp.not_equal,
    "select_n": lambda which, otherwise, then: jnp.where(which != 0, then, otherwise),
}


class Instruction(NamedTuple):
    """Appends `operation(*(matrix @ tape for matrix in arguments))` to the tape."""

    operation: str
    arguments: tuple[sparse.csr_array, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """The tape starts as (1, x, u) and grows by each instruction; the result is `output @ tape`."""

    instructions: tuple[Instruction, ...]
    output: sparse.csr_array

    def __call__(self, x: Any, u: Any) -> Any:
        return _product(self.output, self.tape(x, u))

    def tape(self, x: Any, u: Any) -> Any:
        tape = jnp.concatenate([jnp.ones(1), x, u])
        for operation, arguments in self.instructions:
            result = OPERATIONS[operation](*(_product(matrix, tape) for matrix in arguments))
            tape = jnp.concatenate([tape, result.astype(tape.dtype)])
        return tape


def _product(matrix: sparse.csr_array, tape: Any) -> Any:
    """Reads only the stored entries, so that a NaN elsewhere on the tape does no harm."""
    if matrix.shape[1] > len(tape):
        raise ValueError("a program reads past the end of its tape")
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    if not matrix.indices.any():
        return np.bincount(rows, matrix.data, matrix.shape[0])
    terms = matrix.data * tape[matrix.indices]
    return jax.ops.segment_sum(terms, rows, matrix.shape[0], indices_are_sorted=True)
