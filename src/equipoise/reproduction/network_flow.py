"""Figure 2 of "Learning in Constrained Stochastic Dynamic Potential Games"."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces
from matplotlib.figure import Figure

import equipoise as eq
from equipoise.continuous.game.policies import Policy
from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.errors import optional
from equipoise.core.verbs import best_candidate
from equipoise.learning.verb import learn_game
from equipoise.report import style
from equipoise.reproduction.results import Results

_HORIZON, _SHOWN = 200, 50
_EXA_TOP_FLOW = 0.5  # the paper's action grid reaches past the relays' capacity
_DEFAULT_STEPS = 1000
_ON_TOP: dict[str, Any] = {"ls": "--", "zorder": 3}
_PLAN, _OPTIMUM, _RULE = "convex plan", "optimal policy", "always send the most"
_Found = TypeVar("_Found", eq.ContinuousSolution, eq.Learned)


class _Line(NamedTuple):
    """A method's mean flows and batteries over time, and each trial's discounted potential."""

    actions: Floats
    states: Floats
    returns: Floats
    corrected: float | None = None
    steps: int | None = None
    violations: int | None = None


def reproduce(*, runs: int = 500, steps: int = 1_500_000, seed: int = 0) -> Results:
    optional("cvxpy", "convex")
    game = eq.games.network_flow()
    plan = eq.convex_plan(game, _HORIZON)
    progress.report("solving the known game")
    best = _uninterrupted(best_candidate(game, eq.PotentialOptimum(), seed=seed))
    top = game.action_box.high
    greedy = Policy(lambda x: top + 0 * x[..., :1], game.feasible, game.states.size)
    lines = {
        _PLAN: _Line(plan.actions, plan.states, np.array([plan.value])),
        _OPTIMUM: _played(game, best.policy, runs, seed),
        _RULE: _played(game, greedy, runs, seed),
    }
    env = eq.as_gymnasium(game)
    env.action_space = spaces.Box(0, _EXA_TOP_FLOW, top.shape, np.float64)
    for name, learning in {
        "default": partial(learn_game, game, eq.PotentialOptimum(), steps=_DEFAULT_STEPS),
        "Exa": partial(eq.learn, env, steps=steps, discount=game.discount, method=eq.Exa()),
    }.items():
        learned = _uninterrupted(learning(seed=seed))
        line = _played(game, learned.policy, runs, seed)
        lines[name] = line._replace(steps=learned.steps, violations=learned.violations)
    title = f"The discounted potential over {runs:,} trials"
    return Results(title, [_row(name, lines) for name in lines], _figure(game, lines))


def _uninterrupted(result: _Found) -> _Found:
    """Ctrl-C ends the whole experiment, since a table of half-done runs would mislead."""
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    return result


def _played(game: eq.ContinuousGame, policy: Policy, runs: int, seed: int) -> _Line:
    """Every policy meets the same noise, so that their differences are precise."""
    paths = eq.simulate(game, policy, steps=_HORIZON, runs=runs, seed=seed)
    states, weights = paths.states[:, :-1], game.discount ** np.arange(_HORIZON)
    returns = eq.potential(game).function(states, paths.actions) @ weights
    # How much of the flow that the rule asks for is cut to keep the constraints.
    asked = policy.rule(states).sum(axis=2).mean(axis=0) @ weights
    cut = 1 - paths.actions.sum(axis=2).mean(axis=0) @ weights / asked
    return _Line(paths.actions.mean(axis=0), states.mean(axis=0), returns, max(float(cut), 0.0))


def _row(name: str, lines: dict[str, _Line]) -> dict[str, Any]:
    line, value = lines[name], float(lines[name].returns.mean())
    plan, best, rule = (float(lines[key].returns.mean()) for key in (_PLAN, _OPTIMUM, _RULE))
    simulated = name != _PLAN
    return {
        "method": name,
        "value": round(value, 4),
        "standard error": round(line.returns.std() / len(line.returns) ** 0.5, 4) or None,
        "% of the plan": round(100 * value / plan, 2),
        "% of the way from rule to optimum": (
            round(100 * (value - rule) / (best - rule), 1) if simulated else None
        ),
        "steps": line.steps,
        "violations in learning": line.violations,
        "% of flow cut": None if line.steps is None else round(100 * (line.corrected or 0), 1),
    }


def _figure(game: eq.ContinuousGame, lines: dict[str, _Line]) -> Figure:
    figure = style.new_figure(11, 6.5, "Network flow: mean flows and batteries")
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for number, (name, line) in enumerate(lines.items()):
        look = {"color": style.colour(number), "label": name, **(_ON_TOP if name == _PLAN else {})}
        for k, player in enumerate(game.players):
            panels[0, k].plot(line.actions[:_SHOWN, game.owners == k].sum(axis=1), **look)
            panels[1, k].plot(line.states[:_SHOWN, k], **look)
            style.dress(panels[0, k], f"Flow of {player}")
            style.dress(panels[1, k], f"Battery of relay {k + 1}", "step")
    style.legend(panels[0, 1])
    return figure
