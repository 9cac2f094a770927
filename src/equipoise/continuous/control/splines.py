"""Values as tensor-product cubic B-splines (de Boor, A Practical Guide to Splines, 1978).

Node i of an axis sits at the coordinate i, and an axis of n nodes has n + 2 coefficients. Past its
ends a spline continues along its tangent.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from equipoise.continuous.control.grids import StateGrid
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import inner_kernel, is_finite, kernel

# Splines overshoot, and where play moves slowly policy iteration learns to live off that.
_DISSIPATION = 0.05
_DENSE = 1000  # nodes up to which values are solved for directly
_HESSIAN = np.array([[4, 5, 6], [5, 7, 8], [6, 8, 9]])  # where `_interpolate` puts each entry


class SplineGrid(StateGrid):
    """Nodes that are evenly spaced in the chart. The spline leaves out zigzags in the values."""

    @cached_property
    def _shape(self) -> Integers:
        return np.array([self.side + 2] * len(self.axes) + [1] * (3 - len(self.axes)))

    @cached_property
    def _fit(self) -> Floats:
        """(side + 2, side): from values to coefficients, with one cubic over two end cells."""
        size = self.side + 2
        conditions = (np.eye(size, k=-1) + 4 * np.eye(size) + np.eye(size, k=1)) / 6
        conditions[0, :5] = conditions[-1, -5:] = 1, -4, 6, -4, 1
        return np.linalg.inv(conditions)[:, 1:-1] @ smoothing(self.side, _DISSIPATION)

    def along_axes(self, matrix: Floats, values: Floats) -> Floats:
        """Apply a matrix to the values at the nodes, along each axis in turn."""
        modes = values.size // matrix.shape[1] ** len(self.axes)
        for _ in self.axes:
            values = values.reshape(modes, matrix.shape[1], -1).mT @ matrix.T
        return values.ravel()

    def spline(self, values: Floats) -> Floats:
        return (
            self.along_axes(self._fit, values)
            .reshape(-1, *self._shape)
            .transpose(0, 3, 2, 1)
            .ravel()
        )

    def unspline(self, weights: Floats) -> Floats:
        """The transpose of `spline`: from weights on the coefficients to weights on the nodes."""
        return self.along_axes(
            self._fit.T, weights.reshape(-1, *self._shape[::-1]).transpose(0, 3, 2, 1)
        )

    def at(self, spline: Floats, places: Floats) -> Floats:
        return self._columns(spline, places, 1)[..., 0]

    def slopes_at(self, spline: Floats, places: Floats) -> tuple[Floats, Floats, Floats]:
        """The spline's values, and its gradients (..., R) and Hessians (..., R, R) in a mode."""
        out, size = self._columns(spline, places, 10), len(self.axes)
        return out[..., 0], out[..., 1 : 1 + size], out[..., _HESSIAN[:size, :size]]

    def _columns(self, spline: Floats, places: Floats, columns: int) -> Floats:
        points = np.ascontiguousarray(places).reshape(-1, places.shape[-1])
        out = np.empty((len(points), columns))
        _interpolate(spline, self._shape, points, out)
        return out.reshape(*places.shape[:-1], columns)

    def averaging(self, places: Floats, weights: Floats) -> sparse.csr_array:
        columns = int(self._shape.prod()) * (len(self.nodes) // self.side ** len(self.axes))
        most = len(places) * min(places.shape[1] * 4 ** len(self.axes), columns)
        weights = np.ascontiguousarray(np.broadcast_to(weights, places.shape[:2]))
        ends, indices, data = np.zeros(len(places) + 1, int), np.empty(most, int), np.empty(most)
        _averaging_rows(
            self._shape, columns, np.ascontiguousarray(places), weights, ends, indices, data
        )
        return sparse.csr_array(
            (data[: ends[-1]], indices[: ends[-1]], ends), shape=(len(places), columns)
        )

    def _stationary_sum(self, onward: sparse.csr_array, rewards: Floats, guess: Floats) -> Floats:
        count = len(self.nodes)
        if len(self.axes) == 1 and count <= max(self.side, _DENSE):
            fit = np.kron(np.eye(count // self.side), self._fit)
            return np.asarray(np.linalg.solve(np.eye(count) - onward @ fit, rewards), float)

        def apply(values: Floats) -> Floats:
            return np.asarray(values - onward @ self.spline(values))

        system = linalg.LinearOperator((count, count), apply, dtype=float)
        residual, goal = rewards - apply(guess), 1e-10 * np.linalg.norm(rewards) + 1e-300
        change, failed = linalg.bicgstab(system, residual, rtol=0, atol=goal, maxiter=300)
        if failed or not np.linalg.norm(residual - apply(change)) <= 100 * goal:
            change = linalg.gcrotmk(system, residual, rtol=0, atol=goal, maxiter=30, m=40)[0]
        return np.asarray(guess + change)


def smoothing(side: int, strength: float, order: int = 4) -> Floats:
    """(side, side): a filter that penalises differences, and so leaves low polynomials alone."""
    differences = np.diff(np.eye(side), order, axis=0)
    return np.linalg.inv(np.eye(side) + strength * differences.T @ differences).astype(float)


@inner_kernel
def _basis(point: Floats, shape: Integers, first: Integers, basis: Floats) -> int:
    """Fill each axis's first coefficient, and its four weights with their two derivatives.

    Returns where the coefficients of the point's mode begin.
    """
    for k in range(len(point)):
        if k == 3 or shape[k] == 1:
            return int(point[k]) * shape[0] * shape[1] * shape[2]
        t = point[k] if is_finite(point[k]) else 0.0
        inside = min(max(t, 0.0), shape[k] - 3.0)
        first[k] = min(int(inside), shape[k] - 4)
        s = inside - first[k]
        r, bent = 1 - s, 1.0 if t == inside else 0.0
        basis[k, 0, 0], basis[k, 0, 3] = r * r * r / 6, s * s * s / 6
        basis[k, 0, 1], basis[k, 0, 2] = (s / 2 - 1) * s * s + 2 / 3, (r / 2 - 1) * r * r + 2 / 3
        basis[k, 1, 0], basis[k, 1, 3] = -r * r / 2, s * s / 2
        basis[k, 1, 1], basis[k, 1, 2] = (1.5 * s - 2) * s, (2 - 1.5 * r) * r
        basis[k, 2, 0], basis[k, 2, 3] = bent * r, bent * s
        basis[k, 2, 1], basis[k, 2, 2] = bent * (3 * s - 2), bent * (3 * r - 2)
        for j in range(4):
            basis[k, 0, j] += (t - inside) * basis[k, 1, j]
    return 0


@kernel
def _interpolate(coefficients: Floats, shape: Integers, points: Floats, out: Floats) -> None:
    """Fill `out` (B, 1) with values, or (B, 10) with values, gradients and upper Hessians.

    `shape` has three entries, with 1 for an axis that is absent.
    """
    first, basis = np.zeros(3, np.int64), np.zeros((3, 3, 4))
    basis[:, 0, 0] = 1
    for p in range(len(points)):
        mode = _basis(points[p], shape, first, basis)
        v = v0 = v1 = v2 = v00 = v01 = v02 = v11 = v12 = v22 = 0.0
        for c in range(min(shape[2], 4)):
            w = w0 = w1 = w00 = w01 = w11 = 0.0
            for b in range(min(shape[1], 4)):
                start = mode + first[0] + shape[0] * (first[1] + b + shape[1] * (first[2] + c))
                y = y0 = y00 = 0.0
                for a in range(4):
                    y += basis[0, 0, a] * coefficients[start + a]
                    y0 += basis[0, 1, a] * coefficients[start + a]
                    y00 += basis[0, 2, a] * coefficients[start + a]
                e, e1, e2 = basis[1, 0, b], basis[1, 1, b], basis[1, 2, b]
                w, w0, w1 = w + e * y, w0 + e * y0, w1 + e1 * y
                w00, w01, w11 = w00 + e * y00, w01 + e1 * y0, w11 + e2 * y
            e, e1, e2 = basis[2, 0, c], basis[2, 1, c], basis[2, 2, c]
            v, v0, v1, v2 = v + e * w, v0 + e * w0, v1 + e * w1, v2 + e1 * w
            v00, v01, v11 = v00 + e * w00, v01 + e * w01, v11 + e * w11
            v02, v12, v22 = v02 + e1 * w0, v12 + e1 * w1, v22 + e2 * w
        out[p, 0] = v
        if out.shape[1] > 1:
            out[p, 1], out[p, 2], out[p, 3] = v0, v1, v2
            out[p, 4], out[p, 5], out[p, 6] = v00, v01, v02
            out[p, 7], out[p, 8], out[p, 9] = v11, v12, v22


@kernel
def _averaging_rows(
    shape: Integers,
    count: int,
    points: Floats,
    weights: Floats,
    ends: Integers,
    columns: Integers,
    data: Floats,
) -> None:
    """Fill a CSR matrix whose row b averages a spline over `points[b]` (K, S) with `weights`."""
    first, basis = np.zeros(3, np.int64), np.zeros((3, 3, 4))
    basis[:, 0, 0] = 1
    place = np.zeros(count, np.int64)  # 1 + the entry of each column
    used = 0
    for row in range(len(points)):
        for k in range(weights.shape[1]):
            mode = _basis(points[row, k], shape, first, basis)
            for c in range(min(shape[2], 4)):
                for b in range(min(shape[1], 4)):
                    start = mode + first[0] + shape[0] * (first[1] + b + shape[1] * (first[2] + c))
                    weight = weights[row, k] * basis[2, 0, c] * basis[1, 0, b]
                    for a in range(4):
                        if place[start + a] <= ends[row]:
                            columns[used], data[used] = start + a, 0.0
                            used += 1
                            place[start + a] = used
                        data[place[start + a] - 1] += weight * basis[0, 0, a]
        ends[row + 1] = used
