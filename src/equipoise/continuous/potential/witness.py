"""Why a game has no potential."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from equipoise.core.arrays import Floats, shown


@dataclass(frozen=True, kw_only=True, eq=False)
class Witness:
    """A derivative or difference that two players' expected rewards must share, and do not.

    Attributes
    ----------
    players
        Their indices.
    variables
        The entries that change, such as ("u[0]", "u[1]"): one item for a slope, else two.
    point, opposite
        The state and the actions at which it was taken. For a difference, `opposite` has those
        with all `variables` changed; for a derivative it is None.
    derivatives
        Its value for each of the two players.
    size
        Their difference, after the best rescaling of the rewards.
    condition
        The number of the paper's equation.
    """

    players: tuple[int, int]
    variables: tuple[str, ...]
    point: tuple[Floats, Floats]
    opposite: tuple[Floats, Floats] | None = None
    derivatives: tuple[float, float]
    size: float
    condition: int

    def __str__(self) -> str:
        place, kind = f"at x = {shown(self.point[0])}, u = {shown(self.point[1])}", "derivative"
        if self.opposite is not None:
            x, u, far_x, far_u = (shown(part, 12) for part in (*self.point, *self.opposite))
            place = f"from x = {x}, u = {u} to x = {far_x}, u = {far_u}"
            kind = "cross difference" if len(self.variables) > 1 else "difference"
        return (
            f"{place} the {kind} of the expected reward in {' and '.join(self.variables)} is "
            f"{self.derivatives[0]:.6g} for player {self.players[0]} but {self.derivatives[1]:.6g} "
            f"for player {self.players[1]}, and no rescaling of the rewards mends this everywhere "
            f"(condition {self.condition})"
        )


def named(changes: list[np.ndarray], states: int) -> tuple[tuple[str, ...], int]:
    """The `variables` and the `condition` for one or two sets of entries of z."""
    names = [[f"x[{k}]" if k < states else f"u[{k - states}]" for k in own] for own in changes]
    variables = tuple(own[0] if len(own) == 1 else f"({', '.join(own)})" for own in names)
    with_states = sum(bool(min(own) < states) for own in changes)
    return variables, (7, 5, 6)[with_states] if len(changes) > 1 else 19
