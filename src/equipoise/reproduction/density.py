"""The experiments of "Learning Density-Based Correlated Equilibria for Markov Games".

Every policy is judged on the true game. Errors are in the paper's units, densities, which at the
discount 0.99 are 100 times our shares.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import equipoise as eq
from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.core.objectives import Objective
from equipoise.core.verbs import assess
from equipoise.finite.learning.dbcpi import Method, PolicyIteration
from equipoise.finite.learning.explorer import Explorer
from equipoise.learning.blackbox import BlackBox
from equipoise.report import style
from equipoise.reproduction.results import Results
from equipoise.sweeps.executors import LocalProcesses

DEFAULT = "default, a tenth of the steps"
_FREQUENCY = 0.1
_MEASURES = "error", "regret", "flow error", "true gap"
_EQUILIBRIUM = 0.005  # the largest true gap of a run that counts as one
_FLOOR = 1e-6  # of the figure's axes


class _Setup(NamedTuple):
    marked: list[int]
    sides: tuple[list[int], list[int]]
    penalty: float

    @property
    def requirements(self) -> dict[str, Objective]:
        return {
            "safety": eq.Safety(self.marked),
            "frequency": eq.Frequency(self.marked, _FREQUENCY),
            "fairness": eq.Fairness(*self.sides),
        }


_SETUPS = {
    "fair_gamble": _Setup([3], ([1], [2]), 1.5),
    "hunt": _Setup([3, 5, 6, 7], ([4, 5, 6, 7], [2, 3, 6, 7]), 1.5),
    "collect_and_explore": _Setup([3], ([3], [1, 2]), 0.5),
}


def reproduce(*, runs: int = 20, steps: int = 250_000, seed: int = 0) -> Results:
    found: dict[tuple[str, str, str], list[list[float]]] = defaultdict(list)
    with LocalProcesses() as executor:
        cases = list(product(_SETUPS, range(seed * runs, (seed + 1) * runs)))
        futures = [executor.submit(one_run, name, steps, run) for name, run in cases]
        for done, future in enumerate(futures):
            progress.report(f"run {done + 1} of {len(futures)}")
            for key, measures in future.result().items():
                found[key].append(measures)
    rows = [_row(*key, np.array(measures)) for key, measures in found.items()]
    return Results(f"Means of {runs} runs of {steps:,} steps", rows, _figure(found))


def one_run(name: str, steps: int, seed: int) -> dict[tuple[str, str, str], list[float]]:
    """The measures by (game, requirement, method). The paper's methods share their steps."""
    game, setup = getattr(eq.games, name)(), _SETUPS[name]
    box = BlackBox(eq.as_pettingzoo(game), steps)
    explorer = Explorer(box)

    def iteration(objective: Objective, method: Method) -> PolicyIteration:
        return PolicyIteration(explorer, eq.Correlated(objective), method, game.discount)

    # The penalty is the same whatever is required, so one such learner serves all three.
    penalised = iteration(eq.Safety(setup.marked), eq.RewardPenalty(penalty=setup.penalty))
    learners = {
        requirement: {
            "DBCPI": iteration(objective, eq.DBCPI()),
            "error at most 0.05": iteration(objective, eq.DensityLimit(error=0.05)),
            "error at most 5": iteration(objective, eq.DensityLimit(error=5)),
            "reward penalty": penalised,
        }
        for requirement, objective in setup.requirements.items()
    }
    distinct = dict.fromkeys(own for methods in learners.values() for own in methods.values())
    while (first := box.steps) < steps:
        batch = explorer.explore(eq.DBCPI().td_steps, np.random.default_rng([seed, first]))
        for learner in distinct:
            learner.update(batch, first, steps)

    measures = {}
    for requirement, objective in setup.requirements.items():
        concept, env = eq.Correlated(objective), eq.as_pettingzoo(game)
        answers = {key: (own.policy, own.occupancy) for key, own in learners[requirement].items()}
        ours = eq.learn(env, steps=steps // 10, discount=game.discount, concept=concept, seed=seed)
        policy = game.policy_table(ours.policy)
        assert isinstance(ours.model, eq.FiniteGame)
        answers[DEFAULT] = policy, _occupancy(ours.model, policy)
        for method, answer in answers.items():
            measures[game.name, requirement, method] = _measures(game, concept, *answer)
    return measures


def _occupancy(game: eq.FiniteGame, policy: Floats) -> Floats:
    moves = np.add.reduceat(policy[:, None] * game.transitions.toarray(), game.offsets[:-1])
    discount = game.discounts[0]
    shares = np.linalg.solve(np.eye(len(moves)) - discount * moves.T, (1 - discount) * game.initial)
    return shares[game.row_states] * policy


def _measures(
    game: eq.FiniteGame, concept: eq.Correlated, policy: Floats, claimed: Floats
) -> list[float]:
    """`claimed` is the occupancy that the method believes in; all 0 if it never found one."""
    solution, discount = assess(game, game.by_state(policy), concept, method=""), game.discounts[0]
    q = game.reward_table + discount * game.transitions @ solution.values
    shape, regret = (len(game.states), *game.action_counts[0]), 0.0
    for player, count in enumerate(shape[1:]):
        told, paid = (
            np.moveaxis(table.reshape(shape), 1 + player, 1).reshape(shape[0], count, -1)
            for table in (_occupancy(game, policy), q[:, player])
        )
        regret = max(regret, (told @ paid.mT - (told * paid).sum(axis=2, keepdims=True)).max())
    inflow = (1 - discount) * game.initial + discount * claimed @ game.transitions
    flow = np.abs(np.bincount(game.row_states, claimed) - inflow).max() if claimed.any() else np.nan
    densities = np.array([solution.objective, regret, flow]) / (1 - discount)
    return [*densities.tolist(), solution.certificate.gap]


def _row(game: str, requirement: str, method: str, measures: Floats) -> dict[str, Any]:
    solved = np.isfinite(measures).all(axis=1)
    means = measures[solved].mean(axis=0).round(7).tolist() if solved.any() else [None] * 4
    return {
        "game": game,
        "requirement": requirement,
        "method": method,
        **dict(zip(_MEASURES, means, strict=True)),
        "runs with a policy": int(solved.sum()),
        "equilibria": int((measures[solved, -1] <= _EQUILIBRIUM).sum()),
    }


def _figure(found: dict[tuple[str, str, str], list[list[float]]]) -> Figure:
    """Each run's error against its true gap: the lower left is best."""
    names, requirements, methods = (list(dict.fromkeys(part)) for part in zip(*found, strict=True))
    figure = style.new_figure(11, 8.5, "Density error against true gap, one mark per run")
    panels = figure.subplots(len(names), len(requirements), sharex=True, sharey=True)
    for (name, requirement, method), runs in found.items():
        axes = panels[names.index(name), requirements.index(requirement)]
        number = methods.index(method)
        error, _, flow, gap = np.transpose(runs)
        points = (own[np.isfinite(flow)].clip(_FLOOR) for own in (gap, error))
        look = {"marker": "osD^x"[number], "color": style.colour(number), "alpha": 0.6}
        axes.loglog(*points, ls="", label=method, **look)
        style.dress(axes, f"{name}: {requirement}", "true gap", "density error", grid="both")
        axes.label_outer()
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    return figure
