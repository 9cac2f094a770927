"""Plan anew at each step of play: model predictive control, for a game."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from equipoise.continuous.certify.survey import ROUNDING
from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.plans import require_plannable
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts.open_loop import OpenLoopNash
from equipoise.core.errors import InputError
from equipoise.core.paths import Paths
from equipoise.core.progress import report
from equipoise.core.verbs import best_candidate, simulate


@dataclass(frozen=True, kw_only=True, eq=False)
class Replanned(Paths):
    """`certified` (runs, steps) marks the actions that came from a certified plan."""

    certified: np.ndarray


def replan(
    model: ContinuousGame,
    game: ContinuousGame,
    *,
    steps: int,
    runs: int = 1,
    seed: int = 0,
    **options: Any,
) -> Replanned:
    """Play a game by planning anew at each step, as in model predictive control.

    Each plan is an `OpenLoopNash()` of `model` from the state that play has reached, and only its
    first actions are played. If the two games have the same horizon, a plan covers the steps that
    are left. Otherwise it covers the model's whole horizon, from its step 0. Where noise leaves no
    certified plan, the best candidate is played. So it is from a state past the model's limits,
    where no plan counts as certified.

    Args:
        model: The game to plan in, with a horizon and no noise.
        game: The game that is played, which may have noise. Its states and actions have the model's
            sizes.
        steps: The length of each run.
        runs: How many runs.
        seed: It draws the noise.
        **options: For each `solve`, such as `tolerance` and `time_limit`.

    Returns:
        What `simulate` returns, and `certified` (runs, steps), which marks the actions that came
            from a certified plan.

    Raises:
        InputError: The model has noise or no horizon, or the games' sizes differ.

    Examples:
        >>> game = eq.games.fleet_charging(homes=40)
        >>> print(eq.replan(game, game, steps=2).certified)
        [[ True  True]]
    """
    for name, own in ("model", model), ("game", game):
        if not isinstance(own, ContinuousGame):
            raise InputError(f"replan's {name} must be a ContinuousGame, not {type(own).__name__}")
    require_plannable(model)
    sizes = [(own.states.size, own.action_box.size) for own in (model, game)]
    if sizes[0] != sizes[1]:
        raise InputError(
            "the model has {} states and {} actions, but the game has {} and {}".format(
                *sizes[0], *sizes[1]
            )
        )
    player = _Replanner(model, game, options)
    paths = simulate(game, player, steps=steps, runs=runs, seed=seed)
    certified = np.zeros((runs, steps), bool)
    certified[:, : len(player.verdicts)] = np.transpose(player.verdicts)
    return Replanned(**vars(paths), certified=frozen(certified))


class _Replanner(AnyPolicy):
    """It is asked once at each step, for all runs."""

    def __init__(self, model: ContinuousGame, game: ContinuousGame, options: Any) -> None:
        self._model, self._game, self._options = model, game, options
        self.state_size, self.clock = game.inner.states.size, game.clock
        self._plans: dict[int, Floats] = {}
        self.verdicts: list[np.ndarray] = []

    def act(self, x: Traced) -> Traced:
        raise TypeError("a plan cannot be made inside a JAX function")

    def actions(self, x: Floats) -> Floats:
        model, shrinks = self._model, self._model.horizon == self._game.horizon
        step = len(self.verdicts) * shrinks
        report(f"planning at step {len(self.verdicts)}")
        u, passed = np.tile(model.action_box.least, (len(x), 1)), np.zeros(len(x), bool)
        for run in np.flatnonzero(~self._game.inner.has_ended(x)).tolist():
            state = x[run, : model.states.size]
            nearest = state.clip(model.states.low, model.states.high)
            within = (np.abs(state - nearest) <= ROUNDING * model.region.span).all()
            rest = model.resumed(nearest if within else state, step)
            start = self._plans.get(run, self._plans.get(0))
            found: Any = best_candidate(rest, OpenLoopNash(), **{**self._options, "start": start})
            plan = found.policy.table
            u[run], passed[run] = plan[step], within and found.certified
            self._plans[run] = plan if shrinks else np.vstack([plan[1:], plan[-1:]])
        self.verdicts.append(passed)
        return u
