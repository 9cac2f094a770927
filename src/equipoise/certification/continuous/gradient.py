"""Deviations found by gradient ascent and measured on fresh runs, for any number of states."""

from __future__ import annotations

import numpy as np

from equipoise.arrays import Floats
from equipoise.certification.continuous.certificate import Finding
from equipoise.certification.continuous.survey import Survey
from equipoise.control.networks import new_network
from equipoise.control.payoffs import Payoffs
from equipoise.control.play import mean_and_error, returns
from equipoise.control.training import Trainer, schedule
from equipoise.games.continuous import probes
from equipoise.games.continuous.policies import AnyPolicy, Deviation
from equipoise.progress import Budget, report

_ROUNDS = ((120, 1e-2), (180, 1e-3))  # steps and rate: a bold search, then a fine one
_SURE = 0.8  # the share of a gain that the search is trusted to find
_PLACES, _PAIRS = 32, 8  # states of the region, and pairs of runs from each


def gradient_findings(
    payoffs: Payoffs, seen: Survey, allowed: Floats, budget: Budget
) -> list[Finding]:
    game = payoffs.game
    pairs = _PAIRS if game.chance.random else 1
    places = probes.spread_over(game.region, _PLACES * _PAIRS // pairs, seed=7)
    places = game.region.at(0.5) + 0.998 * (places - game.region.at(0.5))
    first = _PLACES * pairs if game.chance.random else 1
    starts = np.vstack([np.tile(game.initial, (first, 1)), np.repeat(places, pairs, axis=0)])

    def earned(policy: AnyPolicy) -> Floats:
        return returns(game, policy, starts, 8, payoffs.of, remainder=1e-4)

    actions = seen.policy.actions(np.concatenate(seen.states[:4]))
    unit = np.maximum(np.ptp(actions, axis=0) / 4, game.feasible.span / 300)
    blank = new_network(game.region, np.zeros(len(unit)), unit, None, 32, seed=9)
    trainer, held, findings = Trainer(payoffs, blank, seen.policy), earned(seen.policy), []
    for player, free in enumerate(payoffs.controls):
        report(f"searching deviations {player + 1} of {len(payoffs)}")
        unchanged = Deviation(seen.policy, blank, free, game.feasible)
        best, network = Finding(0.0, 0.0, game.initial, unchanged), blank
        for steps, rate in _ROUNDS:
            trained = trainer.train(network, [player], schedule(steps, rate), 10 + steps, budget)
            if budget.spent:
                break
            deviation = Deviation(seen.policy, trained, free, game.feasible)
            with np.errstate(invalid="ignore"):
                gains = np.nan_to_num(
                    (earned(deviation) - held)[:, player], posinf=np.inf, neginf=-np.inf
                )
            gain = float(gains[:first].mean())
            # The largest of many noisy means would overstate, so each is lowered by its error.
            mean, error = mean_and_error(gains[first:].reshape(-1, pairs).T)
            sure = np.append(gain, mean - 2 * np.nan_to_num(error))
            if sure.max() > best.worst_gain:
                state = np.vstack([game.initial, places])[sure.argmax()]
                best = best._replace(worst_gain=float(sure.max()), worst_state=state)
            if gain > best.gain:
                best, network = best._replace(gain=gain, deviation=deviation), trained
        if best.gain > _SURE * allowed[player]:
            best = best._replace(doubt="the gain is too near the tolerance for a local search")
        findings.append(best)
    return findings
