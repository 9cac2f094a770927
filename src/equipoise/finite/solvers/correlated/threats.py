"""Trigger strategies: the planner's policy where its own play goes, and a threat elsewhere.

Where the state shows a deviation, as in a repeated game, they sustain cooperation (Friedman,
1971). No choice made state by state finds them, since a threat harms the goal where it is made.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Deviator
from equipoise.finite.solvers.correlated.proximal.sweeper import Sweeper
from equipoise.finite.solvers.correlated.search import SIZES, CorrelatedSearch
from equipoise.finite.solvers.search import Proposals


class ThreatSettings(NamedTuple):
    off_path: float = 1e-12  # a share of time
    sweeps: int = 100  # in which the harshest equilibrium must settle
    halvings: int = 14  # of the chance to forgive


THREATS = ThreatSettings()


def threaten(search: CorrelatedSearch, plan: Floats) -> Proposals:
    """Try the equilibrium at hand as the threat, and then the one of least welfare."""
    game = search.game
    visited = evaluation.visitation(game, plan) > THREATS.off_path
    for path in visited, visited & _recurrent(search, plan):
        if _can_deter(search, plan, path):
            forgiving = bool((visited & ~path).any())
            yield from _triggers(search, plan, search.policy, path, forgiving)
            # Where chance blurs who has left the path, a search for a threat seldom pays.
            staying = game.transitions @ path.astype(float)
            if search.size <= SIZES.medium or (np.minimum(staying, 1 - staying) < 1e-9).all():
                yield from _triggers(search, plan, _harshest(search), path, forgiving)
            return


def _triggers(
    search: CorrelatedSearch, plan: Floats, threat: Floats, path: np.ndarray, forgiving: bool
) -> Proposals:
    """If play can start off the path, go back to the plan with the highest chance that deters."""

    def trigger(chance: float) -> Floats:
        return np.where(path[search.game.row_states], plan, chance * plan + (1 - chance) * threat)

    def deters(policy: Floats) -> bool:
        values = evaluation.values(search.game, policy, search.game.unit_rewards)
        return bool(_regrets(search, policy, values).max() <= search.slack)

    chance = 0.0
    if forgiving and deters(trigger(chance)):
        for step in 0.5 ** np.arange(1, THREATS.halvings + 1):
            chance += step * deters(trigger(chance + step))
    yield "trigger strategy", trigger(chance)


def _harshest(search: CorrelatedSearch) -> Floats:
    game = search.game
    sweeper = Sweeper(search, game.uniform_policy())
    sweeper.lean(game.unit_rewards.sum(axis=1), float(game.discounts.max()))
    sweeper.break_ties(search.rng)
    sweeper.settle(search.slack, THREATS.sweeps, stamina=10)
    return sweeper.memory.policy


def _can_deter(search: CorrelatedSearch, plan: Floats, path: np.ndarray) -> bool:
    """Whether the plan would be obeyed on the path if leaving it brought the worst for ever."""
    game = search.game
    worst = game.unit_rewards.min(axis=0).clip(None, 0) / game.state_rates
    values = np.where(path[:, None], evaluation.values(game, plan, game.unit_rewards), worst)
    return not path.all() and _regrets(search, plan, values)[path].max(initial=0) <= search.slack


def _recurrent(search: CorrelatedSearch, policy: Floats) -> np.ndarray:
    """(S,): the states to which play can return from wherever it goes next."""
    from scipy.sparse.csgraph import connected_components

    chain = evaluation.chain(search.game, policy).tocoo()
    component = connected_components(chain, connection="strong")[1]
    origins = component[chain.row]
    return ~np.isin(component, origins[origins != component[chain.col]])


def _regrets(search: CorrelatedSearch, policy: Floats, values: Floats) -> Floats:
    """(S,): the most that a player gains by disobeying once, with these values after that."""
    game, gains = search.game, []
    for player, q in enumerate(evaluation.action_values(game, values, game.unit_rewards).T):
        deviated = Deviator(game, policy, player, search.layout.informed)(-q)
        gains.append(np.add.reduceat((deviated - policy) * q, game.offsets[:-1]))
    return np.asarray(np.max(gains, axis=0))
