"""Why a game has no potential."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import jax
import numpy as np

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.potential.cycles import CYCLES, Cycles, Verdict
from equipoise.continuous.potential.ownership import Ownership
from equipoise.core.arrays import Floats, Integers, frozen, shown


@dataclass(frozen=True, kw_only=True, eq=False)
class Witness:
    """A derivative or difference that two players' expected rewards must share, and do not.

    Attributes:
        players: Their indices.
        variables: The entries that change, such as ("u[0]", "u[1]"): one item for a slope, else
            two.
        point, opposite: The state and the actions at which it was taken. For a difference,
            `opposite` has those with all `variables` changed; for a derivative it is None.
        step: The step of that point, where the game has a horizon or a period.
        derivatives: Its value for each of the two players.
        size: Their difference, after the best rescaling of the rewards.
        condition: The equation of Valcarcel Macua, Zazo and Zazo that fails: 7 between two players'
            actions, 5 between an action and a state, 6 between two states, 19 for one entry.
    """

    players: tuple[int, int]
    variables: tuple[str, ...]
    point: tuple[Floats, Floats]
    opposite: tuple[Floats, Floats] | None = None
    derivatives: tuple[float, float]
    size: float
    condition: int
    step: int | None = None

    def __str__(self) -> str:
        place, kind = f"at x = {shown(self.point[0])}, u = {shown(self.point[1])}", "derivative"
        if self.opposite is not None:
            x, u, far_x, far_u = (shown(part, 12) for part in (*self.point, *self.opposite))
            place = f"from x = {x}, u = {u} to x = {far_x}, u = {far_u}"
            kind = "cross difference" if len(self.variables) > 1 else "difference"
        place += f" at step {self.step}" * (self.step is not None)
        return (
            f"{place} the {kind} of the expected reward in {' and '.join(self.variables)} is "
            f"{self.derivatives[0]:.6g} for player {self.players[0]} but {self.derivatives[1]:.6g} "
            f"for player {self.players[1]}, and no rescaling of the rewards mends this everywhere"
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
    game = source.game
    actions = [f"u[{k}]" + f" ({name})" * bool(name) for k, name in enumerate(game.action_names)]
    labels = [*game.state_names, *["t"] * (game.clock is not None), *actions]
    names, size = [[labels[k] for k in own] for own in changes], len(game.state_names)
    with_states = sum(bool(min(own) < states) for own in changes)
    return Witness(
        players=(int(players[0]), int(players[1])),
        variables=tuple(own[0] if len(own) == 1 else f"({', '.join(own)})" for own in names),
        point=(start[0][:size], start[1]),
        opposite=opposite and (opposite[0][:size], opposite[1]),
        step=int(start[0][-1]) if game.horizon or game.period else None,
        derivatives=(float(values[0]), float(values[1])),
        size=float(abs(found.weights[players] * values @ [1, -1])),
        condition=(7, 5, 6)[with_states] if len(changes) > 1 else 19,
    )


@np.errstate(invalid="ignore")
def ending_witness(cycles: Cycles, found: Verdict) -> Witness | None:
    """Who can end play gives up its whole reward by that, so that reward must be the potential.

    Every other player's changes must then be worth as much to it, and other enders' whole rewards.
    """
    source, game = cycles.source, cycles.source.game
    rows = np.flatnonzero(np.isfinite(found.differences.values).all(axis=1))[: CYCLES.block]
    ends, first = np.concatenate(cycles.corners(rows)[:2]), int(source.enders[0])
    earned = found.values(ends, np.tile(cycles.noise(rows), (2, 1))) * found.weights
    before, after = earned.reshape(2, len(rows), -1)
    movers = cycles.players[rows, 0]
    values = after - np.where(np.isin(movers, source.enders)[:, None], 0, before)
    pairs = np.column_stack([values[:, first], values[np.arange(len(rows)), movers]])
    sizes = np.abs(pairs).sum(axis=1) + (found.weights * found.differences.floors)[movers]
    excess = np.nan_to_num(np.abs(pairs @ [1, -1]) / (sizes + 1e-300))
    if excess[k := int(excess.argmax())] <= found.accuracy:
        return None
    x, u = np.split(frozen(ends[len(rows) + k].copy()), [game.states.size])
    return Witness(
        players=(first, int(movers[k])),
        variables=("play that may be ended",),
        point=(x[:-1], u),
        step=int(x[-1]) if game.horizon or game.period else None,
        derivatives=(pairs[k, 0] / found.weights[first], pairs[k, 1] / found.weights[movers[k]]),
        size=float(abs(pairs[k] @ [1, -1])),
        condition=19,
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
