"""A search among a planner's best policies for one that is obeyed, and so is the best equilibrium.

An objective such as a share leaves many rows tied, and the order in which they are listed says
nothing. A pure policy that is obeyed is an equilibrium of every concept.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import any_row
from equipoise.finite.solvers.beliefs import BELIEFS, first_beliefs, forget, propagate
from equipoise.finite.solvers.search import Proposals, Search


class TieSettings(NamedTuple):
    widths: tuple[float, ...] = 1e-9, 1e-3  # of a tie, in unit costs
    wider: float = 1.1  # times as many rows, for a wider tie to be worth a search
    hottest: float = 0.1  # the noise at the start of a cooling
    coolest: float = 3e-5
    warm: float = 3e-3  # the noise from which a nearly obeyed policy is cooled again
    fade: float = 0.3  # the power of the noise with which the common shift slows down
    checks: int = 8  # in a cooling
    sweeps: int = 12  # between checks
    coolings: int = 24
    stale: int = 3  # coolings in a row that may mend nothing
    near: float = 0.1  # the share of disobeyed states that is worth another cooling, and a repair
    hopeful: float = 0.03  # a distance to the bound that is worth more fresh starts
    restarted: int = 250_000  # work, in one sweep of each of those starts together
    cheap: int = 25_000  # work in a sweep
    most_work: int = 30_000_000  # in a sweep: transitions of each player, and deviations
    tie: float = 1e-3  # unit rewards
    tied: float = 0.25  # the share of states with near ties in a game that is full of them


TIES = TieSettings()
_NAME = "planner's policy"


def obeyed_plans(
    search: Search, plan: Floats, repair: Callable[[Floats], Proposals], again: bool = False
) -> Proposals:
    """Pure policies as cheap as `plan`, or nearly. One that few states disobey goes to `repair`.

    `again` is for later, from more starts the nearer other methods have come to the bound.
    """
    game, goal, layout = search.game, search.goal, search.layout
    if len(goal.discounts) != 1 or game.is_one_shot or search.judge.over:
        return
    hope = 1 - (search.loss - search.floor) / TIES.hopeful if search.certified else 0.0
    if again and not hope > 0:
        return
    gradients = goal.gradients(goal.measures(game, plan))
    costs = goal.costs @ (gradients[0] if search.judge.has_objective else gradients.sum(axis=0))
    advantages = evaluation.cost_to_go(game, plan, costs, goal.discounts[0])[1]
    advantages -= np.minimum.reduceat(advantages, game.offsets[:-1])[game.row_states]
    rows = 0
    for width in TIES.widths:
        allowed = advantages <= width
        deviations = layout.counts.sum(axis=1)[game.row_states[allowed]].sum()
        work = int(len(layout.chances) * len(game.players) + deviations)
        # Satisficing suits games in which the players too are nearly indifferent.
        if work > TIES.most_work or (work > TIES.cheap and _is_satisficed(search)):
            return
        # A few ties seldom mend a plan, so they get one search at most, and only a cheap one.
        few = len(game.states) * (TIES.wider if again or work > TIES.cheap else 1)
        if allowed.sum() > max(TIES.wider * rows, few):
            rows, priors = allowed.sum(), np.where(allowed, -advantages / width, -np.inf)
            more = min(TIES.restarted // work, TIES.coolings * hope**2) if again else 0
            starts = range(again, again + 1 + int(more))
            policy, disobeyed = _most_obeyed(search, priors, starts)
            if disobeyed <= TIES.near:
                yield _NAME, policy
                if disobeyed and not search.accepted:
                    yield from repair(policy)
            if disobeyed <= TIES.near or search.budget.spent:
                return


def has_near_ties(search: Search) -> bool:
    """Whether many states have a row out of play that is worth nearly the same to everyone."""
    game, policy = search.game, search.policy
    tied = (np.abs(_advantages(search, policy)).max(axis=1) < TIES.tie) & (policy == 0)
    return bool(np.logical_or.reduceat(tied, game.offsets[:-1]).mean() > TIES.tied)


def _is_satisficed(search: Search) -> bool:
    return search.has_equilibrium and has_near_ties(search)


def _most_obeyed(search: Search, priors: Floats, starts: range) -> tuple[Floats, float]:
    """A pure policy of the allowed rows, and the share of states in which it is disobeyed."""
    game, layout, allowed = search.game, search.layout, priors > -np.inf
    # Advantages in place of the rewards change no incentive, and keep the values near 0.
    rewards = _advantages(search, game.normalised(allowed.astype(float)))
    sizes = np.sqrt((rewards[allowed] ** 2).mean(axis=0))
    rewards = np.ascontiguousarray(rewards / np.where(sizes > search.tolerance, sizes, 1.0))
    leaks = 1 - np.outer(1 - game.ending, game.discounts)
    leaks /= leaks.max(axis=0).clip(1e-300)
    best, fewest, seeds, stale = search.policy, np.inf, iter(starts), 0
    for _ in range(TIES.coolings):
        if fewest > TIES.near or stale == TIES.stale:
            if (seed := next(seeds, None)) is None:
                break
            jitter = np.random.default_rng(seed).normal(0, 1 if seed else 0.01, len(priors))
            beliefs, heat, stale = first_beliefs(layout, rewards, priors + jitter), TIES.hottest, 0
        else:  # a wrong row is most likely in a disobeyed state, or just after one
            broken = _disobeyed(search, best)
            forget(layout, beliefs, broken | (broken[game.row_states] @ game.transitions > 0))
            heat, stale = TIES.warm, stale + 1
        noises = np.geomspace(heat, TIES.coolest, TIES.checks * TIES.sweeps)
        for index, noise in enumerate(noises, 1):
            # All values share one slow mode, which the sites would hold back.
            rewards -= (
                (noise / TIES.hottest) ** TIES.fade
                * leaks
                * propagate(layout, beliefs, noise, BELIEFS)
            )
            if search.budget.spent or not np.isfinite(beliefs.policy).all():
                return best, fewest
            if index % TIES.sweeps == 0:
                policy = any_row(game)(-beliefs.policy)
                if (disobeyed := float(_disobeyed(search, policy).mean())) < fewest:
                    best, fewest, stale = policy, disobeyed, 0
                progress.report(f"choosing among the planner's ties: {disobeyed:.1%} disobeyed")
                if not fewest:
                    return best, fewest
    return best, fewest


def _advantages(search: Search, policy: Floats) -> Floats:
    game = search.game
    values = evaluation.values(game, policy, game.unit_rewards)
    return np.asarray(
        evaluation.action_values(game, values, game.unit_rewards) - values[game.row_states]
    )


def _disobeyed(search: Search, policy: Floats) -> np.ndarray:
    """(S,): whether a player gains by leaving the pure policy."""
    game, actions = search.game, search.layout.actions
    changed = actions != actions[np.flatnonzero(policy)][game.row_states]
    tempts = (changed & (_advantages(search, policy) > search.tolerance)).any(axis=1)
    alone = changed.sum(axis=1) == 1
    return np.asarray(np.logical_or.reduceat(tempts & alone, game.offsets[:-1]))
