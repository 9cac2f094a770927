"""What a continuous game's policy earns from the start, with standard errors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from equipoise.continuous.certify import DEFAULT_SECONDS
from equipoise.continuous.certify.audit.deviations import no_change
from equipoise.continuous.certify.audit.draws import has_events
from equipoise.continuous.certify.audit.rollouts import ROWS, rollouts_of, weighted_mean
from equipoise.continuous.control.grids import side_for, suits_grid
from equipoise.continuous.control.jumps import thresholds_of
from equipoise.continuous.control.payoffs import Payoffs, payoffs_for
from equipoise.continuous.control.play import occupancy
from equipoise.continuous.control.quadratic_model import quadratic_model
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Affine, Policy, Switched
from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, Nash
from equipoise.core.progress import Budget, out_of_time

# Relative errors that end the simulation, each once it has played so many steps in all.
_ENOUGH = (5e-5, 0), (4e-4, 1e6), (1e-3, 8e6), (np.inf, 3e7)
_TAIL = 100  # the runs that show how heavy it is
_SIDES = 400, 40, 14  # of the lattice, for one, two and three states


def policy_values(
    game: ContinuousGame, concept: Concept, policy: Policy, proven: bool
) -> tuple[Floats, Floats]:
    """The players' values and then any potential's, with their standard errors.

    They are exact where Riccati equations have `proven` the policy, and sums where all states are
    whole. Otherwise the policy is simulated.
    """
    each = [payoffs_for(game, asked) for asked in dict.fromkeys([Nash(), concept])]
    if proven and isinstance(rule := getattr(policy, "rule", None), Affine | Switched):
        models = [
            model
            for model in map(quadratic_model, each)
            if model and model.exact and model.takes(rule)
        ]
        if len(models) == len(each):
            x = game.inner.initial[None]
            values = np.hstack([m.values_at(m.evaluate(m.feedback(rule)), x)[0] for m in models])
            return values, np.zeros_like(values)
    if not game.real_size:
        from equipoise.continuous.certify.whole import whole_values

        summed = [own for payoffs in each if (own := whole_values(payoffs, policy)) is not None]
        if len(summed) == len(each):
            return (values := np.hstack(summed)), np.zeros_like(values)
    with Budget.by_default(DEFAULT_SECONDS):
        return _estimated(each, policy)


def _estimated(each: list[Payoffs], policy: Policy) -> tuple[Floats, Floats]:
    """Where noise branches, simulation is slow to settle. It then only has to confirm a lattice."""
    game, structure = each[0].game, each[0].game.structure
    listed = game.distribution.listed is not None
    branches = (listed or has_events(game) or structure.noise_branches) and suits_grid(game)
    readable = branches and structure.quadrature(64).resolves and not out_of_time()
    batches = _simulated(each[-1], policy)
    means, errors = next(batches)
    if readable and np.isfinite(errors).all():
        values, their_errors = _on_lattice(each, policy)
        closer = (their_errors < errors) & (abs(values - means) <= 5 * errors)
        if (closer | (errors <= _ENOUGH[0][0] * abs(means))).all():
            return np.where(closer, values, means), np.where(closer, their_errors, errors)
    return [(means, errors), *batches][-1]


def _simulated(payoffs: Payoffs, policy: Policy) -> Iterator[tuple[Floats, Floats]]:
    """Means and errors over ever more runs, until the errors are small."""
    game, cost = payoffs.game, max(payoffs.game.owners.size / 4, 1)
    rollouts = rollouts_of(game, policy, payoffs.measure)
    steps, rng, batches = rollouts.steps_until(1e-5), rollouts.draws(2), [rollouts.held]
    while True:
        weights = np.concatenate([batch.weights for batch in batches])
        means, errors = weighted_mean(sums := np.vstack([b.sums[0] for b in batches]).T, weights)
        unseen = max((batch.unseen for batch in batches), key=np.sum)
        yield means, errors + unseen + _beyond_the_runs(sums, weights)
        wanted = max(error for error, least in _ENOUGH if len(weights) * steps * cost >= least)
        if out_of_time() or wanted == np.inf or not (errors > wanted * np.abs(means)).any():
            return
        runs = min(len(weights), 32 * ROWS)
        batches.append(rollouts.play(no_change(game), runs, steps, rng))


def _beyond_the_runs(sums: Floats, weights: Floats) -> Floats:
    """What a tail without a variance adds to each mean past the worst run, by Hill's estimate.

    A loop that is barely stable under lost inputs has one, and its standard error is far too small.
    """
    count = min(_TAIL, len(weights) // 10)
    sizes = abs(sums - np.median(sums, axis=1, keepdims=True)) * weights / weights.sum()
    tail = np.sort(sizes, axis=1)[:, -count - 1 :]
    with np.errstate(all="ignore"):
        heaviness = np.log(tail / tail[:, :1]).sum(axis=1) / count  # 1 over the tail's index
        most = (heaviness * (1 + 1 / np.sqrt(count))).clip(max=1)  # with its own standard error
        beyond = tail[:, 0] * count**most / (1 / most - 1).clip(0.1)
    return np.where((heaviness > 0.5) & np.isfinite(beyond), beyond, 0)


def _on_lattice(each: list[Payoffs], policy: Policy) -> tuple[Floats, Floats]:
    """A lattice's values, corrected by its Bellman errors along play under two noise rules.

    Rare events then count without having to happen.
    """
    from equipoise.continuous.control.direct_search import DirectStage  # which loads Numba
    from equipoise.continuous.control.lattices import Lattice, first_reach

    game = each[0].game
    path, means, errors = occupancy(game, policy, 4096, seed=100), [], []
    reach = first_reach(game, np.quantile(path.states, [0.001, 0.999], axis=0))
    thresholds = thresholds_of(game, policy, path.states)
    lattice = Lattice(
        game, reach, side_for(game, _SIDES[game.real_size - 1]), thresholds=thresholds
    )
    u = policy.actions(path.states)
    for payoffs in each:
        stage, plain = (DirectStage.of(payoffs, lattice, 0, finer) for finer in (True, False))
        rules = (stage.finely(), stage) if any(map(len, thresholds)) else (stage, plain)
        aheads = [replace(own, x=path.states).lookahead(u) for own in rules]
        values = stage.evaluate(stage.allowed(lattice.actions_of(policy)))
        for player, spline in enumerate(stage.splines(values)):
            levels = lattice.at(spline, lattice.chart(path.states))
            fine, coarse = (stage.q_values(ahead, player, spline) - levels for ahead in aheads)
            means.append(levels[0] + path.weights @ fine)
            # Steps of one run are alike, so only the runs count as independent.
            runs = max(1, len(fine) / game.duration.length)
            sampling = fine.std() * game.duration.length / runs**0.5
            errors.append(sampling + abs(path.weights @ (fine - coarse)))
    return np.array(means), np.array(errors)
