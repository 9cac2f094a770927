"""Many tiny quadratic programs in one Numba kernel, by the primal active-set method.

A Cholesky factor turns each into finding a polyhedron's point nearest to a goal (Nocedal and
Wright, Numerical Optimization, 2006, chapter 16).
"""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.kernels import inner_kernel, kernel


@kernel
def newton_steps(
    gradient: Floats, hessian: Floats, rows: Floats, room: Floats, steps: Floats, duals: Floats
) -> None:
    """For each b maximise `gradient·d + d·hessian·d / 2` subject to `rows·d <= room`, room >= 0.

    Fills `steps` (B, A) and `duals` (B, C). A Hessian that is not negative
    definite is shifted until it is.
    """
    count, size = rows.shape[1], rows.shape[2]
    factor, upper = np.zeros((size, size)), np.zeros((size, size))
    frame = np.zeros((size + 1, size))
    normals, lengths, limits = np.zeros((count, size)), np.zeros(count), np.zeros(count)
    goal, multipliers, active = np.zeros(size), np.zeros(size), np.zeros(size, np.int64)
    for b in range(len(gradient)):
        shift = 1e-10
        while not _cholesky(gradient[b], hessian[b], shift, factor) and shift < 1e30:
            shift = max(8 * shift, 0.02)
        _whiten(factor, gradient[b], goal)
        for c in range(count):
            _whiten(factor, rows[b, c], normals[c])
            lengths[c] = max(np.sqrt(_dot(normals[c], normals[c])), 1e-150)
            limits[c] = room[b, c] / lengths[c]
            for j in range(size):
                normals[c, j] /= lengths[c]
        step = steps[b]
        held = _nearest(goal, normals, limits, step, active, multipliers, frame, upper)
        for k in range(held):
            duals[b, active[k]] = max(multipliers[k], 0.0) / lengths[active[k]]
        for i in range(size - 1, -1, -1):
            for j in range(i + 1, size):
                step[i] -= factor[j, i] * step[j]
            step[i] /= factor[i, i]


@inner_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inner_kernel
def _cholesky(gradient: Floats, hessian: Floats, shift: float, factor: Floats) -> bool:
    """Factor minus the Hessian, with each diagonal entry raised in proportion to its own size."""
    least = 1e-9 * np.sqrt(_dot(gradient, gradient)) + 1e-100
    for i in range(len(gradient)):
        for j in range(i + 1):
            entry = -hessian[i, j]
            if i == j:
                entry += shift * (abs(entry) + abs(gradient[i]) + least)
                entry += 1e-4 * abs(gradient[i]) + least
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            if i == j and not entry > 0:
                return False
            factor[i, j] = np.sqrt(entry) if i == j else entry / factor[j, j]
    return True


@inner_kernel
def _whiten(factor: Floats, vector: Floats, out: Floats) -> None:
    for i in range(len(vector)):
        entry = vector[i]
        for j in range(i):
            entry -= factor[i, j] * out[j]
        out[i] = entry / factor[i, i]


@inner_kernel
def _orthogonalise(frame: Floats, held: int, shares: Floats) -> float:
    """Take the first `held` rows of `frame` out of the next one; return the length that is left."""
    for k in range(held):
        shares[k] = 0.0
    for _ in range(2):
        for k in range(held):
            share = _dot(frame[k], frame[held])
            shares[k] += share
            for j in range(frame.shape[1]):
                frame[held, j] -= share * frame[k, j]
    return np.sqrt(_dot(frame[held], frame[held]))


@inner_kernel
def _nearest(
    goal: Floats,
    normals: Floats,
    limits: Floats,
    point: Floats,
    active: np.ndarray,
    multipliers: Floats,
    frame: Floats,
    upper: Floats,
) -> int:
    """Move `point` from 0 to the polyhedron's point nearest `goal`, by the active-set method."""
    size, tiny = len(goal), 1e-13 * np.sqrt(_dot(goal, goal))
    held, framed = len(goal) * 0, len(goal) * 0
    for _ in range(6 * size + 10):
        for k in range(framed, held):
            for j in range(size):
                frame[k, j] = normals[active[k], j]
            upper[k, k] = _orthogonalise(frame, k, upper[k])
            for j in range(size):
                frame[k, j] /= upper[k, k]
        framed = held
        for j in range(size):
            frame[held, j] = goal[j] - point[j]
        length = _orthogonalise(frame, held, multipliers)
        if length > tiny and held < size:
            reach, blocking = 1.0, -1
            for c in range(len(limits)):
                rate = _dot(normals[c], frame[held])
                left = max(limits[c] - _dot(normals[c], point), 0.0)
                if rate > 1e-11 * length and left < reach * rate:
                    reach, blocking = left / rate, c
            for j in range(size):
                point[j] += reach * frame[held, j]
            if blocking >= 0:
                active[held] = blocking
                held += 1
                continue
        worst = -1
        for k in range(held - 1, -1, -1):
            for j in range(k + 1, held):
                multipliers[k] -= upper[j, k] * multipliers[j]
            multipliers[k] /= upper[k, k]
            if multipliers[k] < (-tiny if worst < 0 else multipliers[worst]):
                worst = k
        if worst < 0:
            return held
        held, framed = held - 1, worst
        active[worst] = active[held]
    return 0
