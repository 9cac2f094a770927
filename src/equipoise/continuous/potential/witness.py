"""Why a game has no potential."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import jax
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.potential.cycles import Cycles, Verdict
from equipoise.continuous.potential.ownership import Ownership
from equipoise.core.arrays import Floats, Integers, frozen, shown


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


def witness_of(cycles: Cycles, found: Verdict) -> Witness:
    """From the failed cycle with the fewest changes, and of those the clearest."""
    source, failed, states = cycles.source, found.failed, cycles.source.game.states.size
    gaps = np.abs((found.weights[cycles.players] * found.differences.values)[failed] @ [1, -1])
    lengths = np.maximum(cycles.changes[failed].sum(axis=(1, 2)), 2)
    row = failed[np.lexsort((-gaps, lengths))[0]]
    players, values = cycles.players[row], found.differences.values[row]
    changes: list[Integers] = [np.flatnonzero(own) for own in cycles.changes[row] if own.any()]
    start, *_, end = (np.split(frozen(z[0]), [states]) for z in cycles.corners(row[None]))
    opposite: tuple[Floats, Floats] | None = end[0], end[1]
    # A derivative says it more simply, unless the flaw is too narrow to show in one.
    order = int(np.sign(players[1] - players[0]))
    if source.smooth and (
        simpler := _derivative(source, found, players[::order], changes[::order])
    ):
        point, changes, values = simpler
        players, start, opposite = players[::order], np.split(frozen(point), [states]), None
    names = [[f"x[{k}]" if k < states else f"u[{k - states}]" for k in own] for own in changes]
    with_states = sum(bool(min(own) < states) for own in changes)
    return Witness(
        players=(int(players[0]), int(players[1])),
        variables=tuple(own[0] if len(own) == 1 else f"({', '.join(own)})" for own in names),
        point=(start[0], start[1]),
        opposite=opposite,
        derivatives=(float(values[0]), float(values[1])),
        size=float(abs(found.weights[players] * values @ [1, -1])),
        condition=(7, 5, 6)[with_states] if len(changes) > 1 else 19,
    )


@np.errstate(invalid="ignore", over="ignore")
def _derivative(
    source: Ownership, found: Verdict, players: Integers, changes: list[Integers]
) -> tuple[Floats, list[Integers], Floats] | None:
    """The point, the entries and both values of the derivative in `changes` that differs most."""
    game, rewards, weights = source.game, source.expected(), found.weights[players]

    def slopes(z: Traced) -> Traced:
        return jax.jacrev(lambda z: rewards(z)[players])(z)[:, changes[0]].T

    def mixed(z: Traced) -> Traced:
        second = jax.jacfwd(lambda own: slopes(z.at[changes[1]].set(own)))
        return second(z[changes[1]]).swapaxes(1, 2)

    points = np.hstack(probes.feasible_points(game, 32))
    values = rowwise(mixed if len(changes) > 1 else slopes, chunk=4)(points)
    # Sizes are per unit of each entry's range, so that the choice does not depend on the user's.
    units = np.concatenate([game.region.span, game.feasible.span])
    scaled = values * weights * reduce(np.outer, [units[own] for own in changes])[..., None]
    floor = (weights * found.differences.floors[players]).sum() + 1e-300
    mismatch = np.nan_to_num(np.abs(scaled @ [1, -1]) / (np.abs(scaled).sum(axis=-1) + floor))
    if mismatch.max(initial=0) <= found.accuracy:
        return None
    place = np.unravel_index(mismatch.argmax(), mismatch.shape)
    entries = [own[[k]] for own, k in zip(changes, place[1:], strict=True)]
    return points[place[0]], entries, values[place]
