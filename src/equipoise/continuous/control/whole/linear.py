"""The sparse linear systems of values: by elimination where that fills little, else by Krylov."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from equipoise.continuous.control.whole.space import Space
from equipoise.core.arrays import Floats, Integers

_FEW, _MOST_DIRECT = 1500, 8000  # unknowns
_ITERATIONS, _REFINEMENTS = 200, 8


def by_rows(weights: Floats, slots: Integers, size: int) -> sparse.csr_array:
    """The matrix whose rows have `weights` (R, K) in the columns `slots`, if those are states."""
    data = np.where(slots >= 0, weights, 0).ravel()
    ends = np.arange(0, data.size + 1, slots.shape[1], dtype=np.int32)
    matrix = sparse.csr_array((data, slots.clip(0).ravel(), ends), (len(slots), size))
    matrix.eliminate_zeros()
    return matrix


class System:
    """`diagonal` I - `onward` - left @ right, where `coupling` holds the last two.

    A singular system has the solution NaN.
    """

    def __init__(
        self, space: Space, diagonal: float, onward: Any, coupling: tuple[Any, Any] | None = None
    ) -> None:
        self._diagonal, self._onward, self._coupling = diagonal, onward, coupling
        self._size, game = onward.shape[0], space.game
        self._triangular = game.horizon is not None  # since later steps have later slots
        self._direct = self._triangular or self._size <= _FEW or len(game.state_names) == 1

    def times(self, x: Floats) -> Floats:
        product = self._diagonal * x - self._onward @ x
        if self._coupling is not None:
            product -= self._coupling[0] @ (self._coupling[1] @ x)
        return np.asarray(product)

    def solve(self, right: Floats, units: Floats, accuracy: float) -> Floats:
        """The solution, with at most this share of `right` left over, in these `units`."""
        if not self._direct:
            scaled = right / units
            if not (size := np.linalg.norm(scaled)):
                return scaled
            shape, inverse = (self._size,) * 2, 1 / (self._diagonal - self._onward.diagonal())
            found, failed = bicgstab(
                LinearOperator(
                    shape, lambda x: self.times(x * inverse * units) / units, dtype=float
                ),
                scaled / size,
                rtol=accuracy,
                maxiter=_ITERATIONS,
            )
            if not failed or self._size > _MOST_DIRECT:
                return np.asarray(found * size * inverse * units)
            self._direct = True
        return np.asarray(right * np.nan if self._factors is None else self._factors.solve(right))

    def solve_fully(self, right: Floats, guess: Floats | None = None) -> tuple[Floats, Floats]:
        """The solution and its residual, refined so that a huge entry hides no other."""
        x = np.zeros_like(right) if guess is None else guess
        for _ in range(_REFINEMENTS):
            sizes = np.abs(right) + np.abs(x)
            units = sizes + (np.median(sizes) or sizes.mean() or 1)
            rest = right - self.times(x)
            if not (worst := np.abs(rest / units).max()) > 1e-12:
                return x, rest
            x = x + self.solve(rest, units, float(np.clip(1e-14 / worst, 1e-8, 0.01)))
        return x, right - self.times(x)

    @cached_property
    def _factors(self) -> Any:
        matrix = self._diagonal * sparse.eye_array(self._size) - self._onward
        if self._coupling is not None:
            matrix -= self._coupling[0] @ self._coupling[1]
        order = "NATURAL" if self._triangular else "MMD_AT_PLUS_A"
        try:
            return splu(sparse.csc_array(matrix), order, diag_pivot_thresh=0.01)
        except RuntimeError:
            return None
