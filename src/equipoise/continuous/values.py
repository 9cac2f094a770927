"""What a continuous game's policy earns from the start, with standard errors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from equipoise.continuous.certify.audit.deviations import no_change
from equipoise.continuous.certify.audit.rollouts import ROWS, rollouts_of, weighted_mean
from equipoise.continuous.control.direct_search import first_reach, on_lattice
from equipoise.continuous.control.grids import suits_grid
from equipoise.continuous.control.iteration import evaluate
from equipoise.continuous.control.jumps import thresholds_of
from equipoise.continuous.control.lattices import Lattice
from equipoise.continuous.control.payoffs import payoffs_for
from equipoise.continuous.control.play import occupancy
from equipoise.continuous.control.quadratic import quadratic_model
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Affine, Policy
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, Nash
from equipoise.core.progress import Budget

# Relative errors that end the simulation, each once it has played so many steps in all.
_ENOUGH = (5e-5, 0), (4e-4, 1e6), (1e-3, 8e6), (np.inf, 3e7)
_SIDES = 400, 40, 14


def exact_values(game: ContinuousGame, concept: Concept, policy: Policy) -> Floats | None:
    """The players' values, and then any potential's, where Riccati equations have certified."""
    if not isinstance(policy.rule, Affine):
        return None
    values = []
    for asked in dict.fromkeys([Nash(), concept]):
        model = quadratic_model(payoffs_for(game, asked))
        if model is None or not model.exact:
            return None
        held = model.settle(model.feedback(policy.rule), np.zeros(len(model.payoffs), bool))
        assert held is not None
        values.append(model.worth(held[1], game.initial[None])[0])
    return np.concatenate(values)


def estimated_values(
    game: ContinuousGame, concept: Concept, policy: Policy, budget: Budget
) -> tuple[Floats, Floats]:
    """The same, with their standard errors, for any policy.

    Where noise branches, simulation is slow to settle. It then only has to confirm a lattice.
    """
    branches = game.structure.noise_steps or game.structure.noise_branches
    readable = (
        branches
        and suits_grid(game)
        and game.structure.quadrature(64).resolves
        and not budget.spent
    )
    batches = _simulated(game, concept, policy, budget)
    means, errors = next(batches)
    if readable and np.isfinite(errors).all():
        values, doubts = _on_lattices(game, concept, policy)
        closer = (doubts < errors) & (abs(values - means) <= 5 * errors)
        if (closer | (errors <= _ENOUGH[0][0] * abs(means))).all():
            return np.where(closer, values, means), np.where(closer, doubts, errors)
    return [(means, errors), *batches][-1]


def _simulated(
    game: ContinuousGame, concept: Concept, policy: Policy, budget: Budget
) -> Iterator[tuple[Floats, Floats]]:
    """Means and errors over ever more runs, until the errors are small."""
    measure, cost = payoffs_for(game, concept).measure, max(game.owners.size / 4, 1)
    rollouts = rollouts_of(game, policy, measure)
    steps, rng, batches = rollouts.steps_until(1e-5), rollouts.draws(2), [rollouts.held]
    while True:
        weights = np.concatenate([batch.weights for batch in batches])
        means, errors = weighted_mean(np.vstack([batch.sums[0] for batch in batches]).T, weights)
        yield means, errors + max((batch.unseen for batch in batches), key=np.sum)
        wanted = max(error for error, least in _ENOUGH if len(weights) * steps * cost >= least)
        if budget.spent or wanted == np.inf or not (errors > wanted * np.abs(means)).any():
            return
        runs = min(len(weights), 32 * ROWS)
        batches.append(rollouts.play(no_change(game), runs, steps, rng, budget))


def _on_lattices(game: ContinuousGame, concept: Concept, policy: Policy) -> tuple[Floats, Floats]:
    """A lattice's values, corrected by its Bellman errors along play under two noise rules.

    Rare events then count without having to happen.
    """
    path, means, errors = occupancy(game, policy, 4096, seed=100), [], []
    reach = first_reach(game, np.quantile(path.states, [0.001, 0.999], axis=0))
    thresholds = thresholds_of(policy, game.region, path.states)
    lattice, u = (
        Lattice(game, reach, _SIDES[game.states.size - 1], 0, thresholds),
        policy.actions(path.states),
    )
    for asked in dict.fromkeys([Nash(), concept]):
        payoffs = payoffs_for(game, asked)
        stages = [on_lattice(payoffs, lattice, 0, finer) for finer in (True, False)]
        actions = stages[0].allowed(policy.actions(lattice.nodes), payoffs.everyone, lattice.inner)
        guess = np.zeros((len(payoffs), len(lattice.nodes)))
        rules = [stages[0].finely(), stages[0]] if any(map(len, thresholds)) else stages
        outcomes = [replace(stage, x=path.states).outcome(u) for stage in rules]
        for player, values in enumerate(evaluate(stages[0], stages[0].outcome(actions), guess)):
            spline = lattice.spline(values)
            levels = lattice.at(spline, lattice.chart(path.states))
            fine, coarse = (stages[0].worth(each, player, spline) - levels for each in outcomes)
            means.append(levels[0] + path.weights @ fine)
            # Steps of one run are alike, so only the runs count as independent.
            runs = max(1, len(fine) * (1 - game.discount))
            sampling = fine.std() / (1 - game.discount) / runs**0.5
            errors.append(sampling + abs(path.weights @ (fine - coarse)))
    return np.array(means), np.array(errors)
