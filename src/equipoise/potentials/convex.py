"""A `Program` as CVXPY expressions, whose rules then prove or refuse its concavity."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from equipoise.errors import optional
from equipoise.games.continuous.programs import Program


class NotConvex(Exception):
    """The program is not of a form whose curvature can be proved; the message says why."""


class Translation:
    """The program's tape at each of T points, given as the rows of the expression `z` = (x, u)."""

    def __init__(self, program: Program, z: Any) -> None:
        self._cp, self._program, self._z = optional("cvxpy", "convex"), program, z
        sizes = [step.arguments[0].shape[0] for step in program.instructions]
        self._starts = np.cumsum([1, z.shape[1], *sizes])
        self._blocks = {0: z}

    def result(self) -> Any:
        """(T, outputs). A single output's products of affine terms become one quadratic form."""
        output = self._program.output
        if output.shape[0] != 1:
            return self._combined(output)
        row, form = output.toarray(), np.zeros((self._starts[1],) * 2)
        for start, (operation, arguments) in zip(
            self._starts[1:], self._program.instructions, strict=False
        ):
            if operation == "pow" and (_constants(arguments[1]) == 2).all():
                operation, arguments = "mul", (arguments[0], arguments[0])
            if operation == "mul" and all((m.indices < len(form)).all() for m in arguments):
                first, second = (m[:, : len(form)] for m in arguments)
                weights = row[0, start : start + first.shape[0]]
                form += (first.T @ sparse.diags_array(weights) @ second).toarray()
                weights[:] = 0
        row[0, : len(form)] += np.append(form[0, 0], form[0, 1:] + form[1:, 0])
        bends, ways = np.linalg.eigh(form[1:, 1:] + form[1:, 1:].T)
        total = self._combined(sparse.csr_array(row))
        for sign in (1, -1):
            if (kept := sign * bends > 1e-12 * np.abs(bends).max()).any():
                roots = self._z @ (ways[:, kept] * np.sqrt(sign * bends[kept] / 2))
                total = total + sign * self._cp.sum(self._cp.square(roots), axis=1, keepdims=True)
        return total

    def _combined(self, matrix: sparse.csr_array) -> Any:
        """`matrix` times the tape; weights of each sign go apart, so that curvature stays known."""
        total = self._cp.Constant(np.tile(matrix[:, [0]].toarray().T, (self._z.shape[0], 1)))
        for block, (start, end) in enumerate(zip(self._starts, self._starts[1:], strict=False)):
            part = matrix[:, start : min(end, matrix.shape[1])] if start < matrix.shape[1] else None
            if part is None or not part.count_nonzero():
                continue
            for weights in [part] if block == 0 else [part.maximum(0), part.minimum(0)]:
                if weights.count_nonzero():
                    total = total + self._block(block) @ weights.T
        return total

    def _block(self, block: int) -> Any:
        if block not in self._blocks:
            self._blocks[block] = self._atom(*self._program.instructions[block - 1])
        return self._blocks[block]

    def _atom(self, operation: str, arguments: tuple[sparse.csr_array, ...]) -> Any:
        cp = self._cp
        if operation in ("abs", "exp", "log", "log1p", "sqrt"):
            return getattr(cp, operation)(self._combined(arguments[0]))
        if operation in ("max", "min"):
            return getattr(cp, f"{operation}imum")(*map(self._combined, arguments))
        if operation == "mul" and not (arguments[0] != arguments[1]).count_nonzero():
            return cp.square(self._combined(arguments[0]))
        if operation == "pow" and len(powers := np.unique(_constants(arguments[1]))) == 1:
            base, (power,) = self._combined(arguments[0]), powers
            # CVXPY would confine an odd or negative whole power to positive numbers.
            if np.isfinite(power) and (power % 1 or (power > 0 and power % 2 == 0)):
                return cp.power(base if power % 1 else cp.abs(base), power)
        raise NotConvex(f"the curvature of the operation {operation} is unknown")


def _constants(matrix: sparse.csr_array) -> np.ndarray:
    """Each row's value if no row varies, else NaN."""
    return np.asarray(matrix[:, [0]].toarray().ravel() * (np.nan if matrix.indices.any() else 1))
