"""Deviations found by gradient ascent and measured on fresh runs, for any number of states."""

from __future__ import annotations

from functools import cached_property
from typing import cast

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.paths import Paths
from equipoise.continuous.certify.survey import Survey
from equipoise.continuous.certify.trials import Trials
from equipoise.continuous.control.networks import new_network, with_affine_fit
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.play import mean_and_error, returns
from equipoise.continuous.control.training import Trainer, schedule
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import SMOOTH, form_of
from equipoise.continuous.game.policies import AnyPolicy, Deviation, Network
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon
from equipoise.core.kernels import in_parallel
from equipoise.core.progress import Budget, report

_BOLD, _FINE, _WIDE = schedule(120, 1e-2), schedule(180, 1e-3), schedule(180, 1e-2)
_FAR = 3e-3  # the gap past which a policy is far from any equilibrium
_SURE = 0.8  # the share of a gain that the search is trusted to find
_INWARDS = 0.3
_TRIAL_ERRORS = 5  # few runs and many trials call for a wide margin
_PLACES, _PAIRS = 32, 8  # states of the region, and pairs of runs from each


def gradient_findings(
    payoffs: Payoffs, seen: Survey, allowed: Floats, budget: Budget
) -> list[Finding]:
    search = _Search(payoffs, seen, budget)
    # XLA runs so small a step on one core, and without the interpreter lock.
    return in_parallel(lambda player: search.finding(player, allowed[player]), range(len(payoffs)))


class _Search:
    """Runs from the game's start and from across its region, which all deviations share."""

    def __init__(self, payoffs: Payoffs, seen: Survey, budget: Budget) -> None:
        game = self._game = payoffs.game
        self._payoffs, self._policy, self._budget = payoffs, seen.policy, budget
        self._scales = seen.scales
        self._ranges = seen.ranges
        pairs = self._pairs = _PAIRS if game.distribution.random else 1
        places = probes.spread_over(game.region, _PLACES * _PAIRS // pairs, seed=7)
        places = game.region.at(0.5) + 0.998 * (places - game.region.at(0.5))
        self._first = _PLACES * pairs if game.distribution.random else 1
        self._places = np.vstack([game.initial, places])
        self._starts = np.repeat(self._places, [self._first] + [pairs] * len(places), axis=0)
        actions = seen.policy.actions(early := np.concatenate(seen.states[:4]))
        unit = np.maximum(np.ptp(actions, axis=0) / 4, game.feasible.span / 300)
        self._blank = new_network(game.region, np.zeros(len(unit)), unit, None, 32, seed=9)
        self._near = Trainer(payoffs, self._blank, seen.policy)
        # No smooth change undoes a dead band or a rounding, so such a policy is also replaced.
        rule = getattr(seen.policy, "rule", seen.policy.act)
        jagged = form_of(rule, [game.initial], [0]) > SMOOTH
        self._afresh = with_affine_fit(self._blank, early, actions) if jagged else None
        # Paths measure a gain well, which spares a refused policy a long training.
        self._costly = (
            not game.distribution.random and len(unit) * horizon(game.discount, 4e-3) > 4000
        )
        self._early = early[:: len(early) // 64]
        self._trials = Trials(payoffs, seen.policy, self._starts)
        self._held = self._earned(seen.policy)
        self._paths = None if game.distribution.random else Paths(payoffs, seen.policy)

    def finding(self, player: int, allowed: float) -> Finding:
        report(f"searching deviations {player + 1} of {len(self._payoffs)}")
        free = self._payoffs.controls[player]
        best, most = self._deviation(self._blank, free), -np.inf
        sure = np.zeros(len(self._places))  # the most that is surely gained from each place

        def climb(trainer: Trainer, start: Network, rates: Floats, keep: float = 1.0) -> Network:
            nonlocal best, most, sure
            trained = trainer.train(
                start, [player], rates, 10 + len(rates), self._budget, keep=keep, movable=free
            )
            if self._budget.spent:
                return start
            tried = self._deviation(trained, free, keep)
            with np.errstate(invalid="ignore"):
                gains = (self._earned(tried) - self._held)[:, player]
            # The largest of many noisy means would overstate, so each is lowered by its error.
            found = np.append(self._sure(gains, 0)[0], self._sure(gains, 2)[1:])
            best = tried if found[0] > max(most, 0) else best
            most, sure = max(most, found[0]), np.maximum(sure, found)
            return trained

        for gains in () if self._budget.spent else self._trials.gains(player):
            sure = np.maximum(sure, self._sure(gains, _TRIAL_ERRORS))
        if self._paths is not None and not self._budget.spent:
            sure[0] = max(sure[0], self._paths.gain(player, self._budget))
        if not (self._costly and sure[0] > allowed):
            climb(self._near, self._blank, _BOLD)
            climb(self._near, cast(Network, best.change), _FINE)
            if self._afresh is not None:
                climb(self._near, climb(self._near, self._afresh, _BOLD, 0.0), _FINE, 0.0)
            if most < -allowed and (free & self._on_a_step).any():
                # Any smooth change falls off a step. Such actions are left to the other searches.
                if not (free := free & ~self._on_a_step).any():
                    most = 0.0
                else:
                    climb(self._near, climb(self._near, self._blank, _BOLD), _FINE)
            for finer in 10, 100:  # with many actions, even the fine steps jitter too much
                if most < -allowed:
                    climb(self._near, self._blank, _FINE / finer)
            free = self._payoffs.controls[player]
            if sure[0] > _FAR * self._scales[player]:
                climb(*self._far, _WIDE)
        doubt = None
        if sure[0] > _SURE * allowed:
            doubt = "the gain is too near the tolerance for a local search"
        elif most < -allowed:
            doubt = "the search for deviations ended worse off than it began, so it shows nothing"
        reachable = self._sure(self._held[:, player], 0) + sure
        with np.errstate(invalid="ignore"):
            burdens = np.nan_to_num(reachable[0] - reachable, posinf=0)
        worst = np.argmax(sure / np.fmax(self._ranges[player], burdens))
        return Finding(
            sure[0],
            sure[worst],
            self._places[worst],
            best,
            doubt=doubt,
            worst_burden=burdens[worst],
            blind=self._game.structure.noise_steps,
        )

    def _deviation(self, change: Network, free: np.ndarray, keep: float = 1.0) -> Deviation:
        return Deviation(self._policy, change, free, self._game.feasible, keep)

    def _earned(self, policy: AnyPolicy) -> Floats:
        return returns(self._game, policy, self._starts, 8, self._payoffs.of, remainder=1e-4)

    def _sure(self, gains: Floats, errors: float) -> Floats:
        """Each place's mean gain, less so many standard errors; undefined gains count as losses."""
        from_start = mean_and_error(gains[: self._first, None])
        elsewhere = mean_and_error(gains[self._first :].reshape(-1, self._pairs).T)
        mean, error = np.hstack([from_start, elsewhere])
        return np.asarray(
            np.where(np.isnan(mean), -np.inf, mean) - errors * np.nan_to_num(error, posinf=0)
        )

    @cached_property
    def _on_a_step(self) -> np.ndarray:
        """Which actions the policy puts on a branch point of a stepped game, in early play."""
        game, x = self._game, self._early
        u, on = self._policy.actions(x), np.zeros(game.owners.size, bool)
        if game.structure.stepped:
            for entry, span in enumerate(game.feasible.span):
                points = game.structure.branches.of_action(x, u, entry)
                on[entry] = (np.abs(points - u[:, entry, None, None]) < 1e-7 * span).any()
        return on

    @cached_property
    def _far(self) -> tuple[Trainer, Network]:
        """A search in large units. It starts off the limits, where gradients are finite."""
        game, x = self._game, self._places
        way = probes.inner_actions(game, x)[0] - self._policy.actions(x)
        unit = np.maximum(self._blank.unit, np.abs(way).mean(axis=0))
        start = with_affine_fit(self._blank._replace(unit=unit), x, _INWARDS * way)
        return Trainer(self._payoffs, start, self._policy), start
