"""Whether play surely ends, whatever the players do, and how long it can take."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Integers
from equipoise.core.errors import InputError
from equipoise.core.kernels import kernel
from equipoise.finite import evaluation
from equipoise.finite.game.game import FiniteGame

_MOST_STEPS = 1e12  # beyond it, the rounding of the chances decides how long play lasts
_NAMED = 6  # states of a cycle
_REMEDY = (
    "give a horizon, a discount below 1, or a chance that play ends "
    "(1 - 1e-9 serves where sensible play ends; count visits by a Cost then, since shares vanish)"
)


def longest_play(game: FiniteGame) -> float:
    """A limit on the expected number of steps, by policy iteration for the longest play."""
    _refuse_cycles(game)
    steps = np.zeros(len(game.states))
    while steps.min() >= 0 and steps.max() < _MOST_STEPS:
        lengths = 1 + game.transitions @ steps
        most = np.maximum.reduceat(lengths, game.offsets[:-1])
        # No policy gains more than this on `steps` in a step, and so not more of its own length.
        if (gain := float((most - steps).max())) < 0.1:
            return float(steps.max()) / (1 - max(gain, 0))
        policy = game.normalised(1.0 * (lengths == most[game.row_states]))
        earlier = steps
        steps = evaluation.discounted_sum(evaluation.chain(game, policy), 1.0, np.ones(len(steps)))
        if not steps.sum() > earlier.sum():
            break
    raise InputError(
        f"the discount is 1, but the players can make play from state "
        f"{game.states[int(np.abs(steps).argmax())]!r} last over {_MOST_STEPS:g} steps on average, "
        f"which is as good as for ever; {_REMEDY}"
    )


def _refuse_cycles(game: FiniteGame) -> None:
    moves, arrivals = game.transitions, game.transitions.tocsc()
    endless = game.ending == 0
    _keep_endless(endless, game.row_states, game.offsets, arrivals.indptr, arrivals.indices)
    if not endless.any():
        return
    row, path = int(endless.argmax()), dict[int, int]()
    while (state := int(game.row_states[row])) not in path:
        path[state] = row
        first = game.offsets[moves.indices[moves.indptr[row]]]
        row = int(first + endless[first:].argmax())
    cycle = list(path.values())[list(path).index(state) :]
    named = [game.describe_row(row) for row in cycle[:_NAMED]] + ["..."] * (len(cycle) > _NAMED)
    raise InputError(
        f"the discount is 1, but play can go on for ever: from {' to '.join(named)} and back to "
        f"{game.states[state]!r}; {_REMEDY} (probabilities that sum under 1, or to 0 in a final "
        f"state)"
    )


@kernel
def _keep_endless(
    endless: np.ndarray, owners: Integers, offsets: Integers, starts: Integers, sources: Integers
) -> None:
    """Strike out each row that can lead to a state with no `endless` row, until none is left."""
    left, queue, size = np.zeros(len(offsets) - 1, np.int64), np.empty(len(offsets), np.int64), 0
    for row in range(len(endless)):
        left[owners[row]] += endless[row]
    for state in range(len(left)):
        if not left[state]:
            queue[size], size = state, size + 1
    while size:
        size -= 1
        state = queue[size]
        for entry in range(starts[state], starts[state + 1]):
            row = sources[entry]
            if endless[row]:
                endless[row] = False
                left[owners[row]] -= 1
                if not left[owners[row]]:
                    queue[size], size = owners[row], size + 1
