"""Deviations found by gradient ascent and measured on fresh runs, for any number of states."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.shooting import Shooting
from equipoise.continuous.certify.survey import Survey
from equipoise.continuous.control.likeness import Swap, keeps_play, swaps_of
from equipoise.continuous.control.networks import new_network, reordered, with_affine_fit
from equipoise.continuous.control.play import mean_and_error
from equipoise.continuous.control.training import Trainer, schedule
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import SMOOTH, form_of
from equipoise.continuous.game.policies import Deviation, Network
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.kernels import in_parallel
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    bold: Floats = schedule(120, 1e-2)  # the rates of the first search
    fine: Floats = schedule(180, 1e-3)  # of its refinement
    wide: Floats = schedule(180, 1e-2)  # and of the search in large units
    far: float = 3e-3  # the gap past which that is made
    inwards: float = 0.3  # the share of the way to a middling action at which it starts
    sure: float = 0.8  # the share of a gain that the search is trusted to find
    trial_errors: float = 5  # few runs and many trials of one step call for a wide margin
    places: int = 32  # states of the region
    pairs: int = 8  # of runs from each
    outside: float = 10  # regions from the middle, past which play sets the network's units
    compared: int = 16384  # states of play in which like players must act alike


_SETTINGS = _Settings()


def gradient_findings(seen: Survey) -> list[Finding]:
    """Players who are alike, and whom the policy and the start treat alike, share one search."""
    search, swaps = _Search(seen), _verified_swaps(seen)
    firsts = [player if swap is None else swap.first for player, swap in enumerate(swaps)]

    def finding(player: int) -> Finding:
        return search.finding(player, seen.allowed[np.equal(firsts, player)].min())

    # XLA runs so small a step on one core, and without the interpreter lock.
    searched = sorted(set(firsts))
    found = dict(zip(searched, in_parallel(finding, searched), strict=True))
    pairs = zip(firsts, swaps, strict=True)
    return [
        found[first] if swap is None else _mirrored(found[first], swap) for first, swap in pairs
    ]


def _verified_swaps(seen: Survey) -> list[Swap | None]:
    """For each player, a swap with an earlier one that changes nothing.

    Samples could miss a difference behind a kink or a step, so such games share nothing.
    """
    payoffs, game = seen.payoffs, seen.payoffs.game
    if payoffs.rough or seen.defect or out_of_time():
        return [None] * len(payoffs)
    swaps = [
        swap if swap.first < player and (game.initial[swap.states] == game.initial).all() else None
        for player, swap in enumerate(swaps_of(payoffs))
    ]
    if any(swaps):
        visited = seen.visited[:: len(seen.visited) // _SETTINGS.compared + 1]
        from_start = seen.states[:, 0][~game.has_ended(seen.states[:, 0])]
        x = np.vstack([from_start, visited, probes.judged_states(game, 4096, seed=5)])
        keeps = keeps_play(payoffs, seen.policy, x)
        swaps = [swap if swap and keeps(swap) else None for swap in swaps]
    return swaps


def _mirrored(found: Finding, swap: Swap) -> Finding:
    """The same deviation, by the player who takes the first one's place."""
    deviation = cast(Deviation, found.deviation)
    change = reordered(cast(Network, deviation.change), swap.states, swap.actions)
    deviation = replace(deviation, change=change, free=deviation.free[swap.actions])
    return found._replace(states=found.states[:, swap.states], deviation=deviation)


@np.errstate(invalid="ignore")
def _frame(seen: Survey) -> Box:
    """The box that a deviation's network spans: the region, or play that settles far outside it.

    In a small region's units such play is so far off that the finest change of a weight is huge.
    """
    region, path = seen.payoffs.game.region, seen.states[:, 0]
    reach = (np.abs(path - region.at(0.5)) / region.span).max(axis=1)
    early = reach[: len(reach) // 2 + 1].max()
    if not (early > _SETTINGS.outside and reach.max() < 2 * early):
        return region
    ends = np.minimum(region.low, path.min(axis=0)), np.maximum(region.high, path.max(axis=0))
    return region.between(*np.where(region.integer, (region.low, region.high), ends))


class _Search:
    """Runs from the game's start and from across its region, which all deviations share."""

    def __init__(self, seen: Survey) -> None:
        payoffs, game = seen.payoffs, seen.payoffs.game
        self._seen, self._payoffs, self._game, self._policy = seen, payoffs, game, seen.policy
        pairs = self._pairs = _SETTINGS.pairs if game.distribution.random else 1
        places = probes.judged_states(game, _SETTINGS.places * _SETTINGS.pairs // pairs, seed=7)
        inwards = game.region.at(0.5) + 0.998 * (places - game.region.at(0.5))
        places = np.where(game.states.integer, places, inwards)
        self._first = _SETTINGS.places * pairs if game.distribution.random else 1
        self._places = np.vstack([game.initial, places])
        self._starts = np.repeat(self._places, [self._first] + [pairs] * len(places), axis=0)
        early = np.concatenate(seen.states[:4])
        actions = seen.policy.actions(early := early[~game.has_ended(early)])
        unit = np.maximum(np.ptp(actions, axis=0) / 4, game.feasible.span / 300)
        self._blank = new_network(_frame(seen), np.zeros(len(unit)), unit, None, 32, seed=9)
        self._near = Trainer(payoffs, self._blank, seen.policy)
        # No smooth change undoes a dead band or a rounding, so such a policy is also replaced.
        rule = getattr(seen.policy, "rule", seen.policy.act)
        jagged = form_of(rule, [game.initial], [0], game.states.integer) > SMOOTH
        self._afresh = with_affine_fit(self._blank, early, actions) if jagged else None
        # Paths measure a gain well, which spares a refused policy a long training.
        long = len(unit) * game.duration.steps_until(4e-3) > 4000
        self._paths = None if game.distribution.random else Shooting(payoffs, seen.policy)
        self._costly = long and self._paths is not None
        self._early = early[:: len(early) // 64]
        self._held = payoffs.returns(seen.policy, self._starts, seed=8)
        self._set_trials()

    def _set_trials(self) -> None:
        """Other first actions: each aim is approached by a share of the way."""
        game, x, rng = self._game, self._starts, np.random.default_rng(11)
        self._noise, self._actions = game.distribution.draw(rng, len(x)), self._policy.actions(x)
        self._held_q = self._payoffs.q_values(self._policy, x, self._actions, self._noise)
        # Runs from one state try the same action, so that their gains can be averaged.
        places, place = np.unique(x, axis=0, return_inverse=True)
        inner = probes.inner_actions(game, places)[0]
        anywhere = game.action_range.at(rng.random(inner.shape))
        self._aims = [(inner[place], 0.02), (inner[place], 0.5), (anywhere[place], 0.9)]
        if game.structure.rough:  # a fixed cost is saved only at exactly nothing
            self._aims += (game.action_box.least, 1.0), (game.action_range.high, 1.0)

    def _trials(self, player: int) -> Iterator[Floats]:
        """For each aim, what one step towards it gains in each run.

        That sees on a plateau, and on a limit where a root is singular, where a gradient is blind.
        """
        x, held, free = self._starts, self._actions, self._payoffs.controls[player]
        for aim, share in self._aims:
            outer = self._game.feasible(x, np.where(free, aim, held), free)[0]
            u, kept = self._game.feasible(x, held + share * (outer - held), free)
            first = np.where(kept[:, None], u, held)
            q = self._payoffs.q_values(self._policy, x, first, self._noise)
            yield (q - self._held_q)[:, player]

    @np.errstate(invalid="ignore")  # play may run away
    def finding(self, player: int, allowed: float) -> Finding:
        report(f"searching deviations {player + 1} of {len(self._payoffs)}")
        free, bold, fine = self._payoffs.controls[player], _SETTINGS.bold, _SETTINGS.fine
        best, most = self._deviation(self._blank, free), -np.inf
        sure = np.zeros(len(self._places))  # the most that is surely gained from each place

        def climb(trainer: Trainer, start: Network, rates: Floats, keep: float = 1.0) -> Network:
            nonlocal best, most, sure
            seed = 10 + len(rates)
            trained = trainer.train(start, [player], rates, seed, keep=keep, movable=free)
            if out_of_time():
                return start
            tried = self._deviation(trained, free, keep)
            gains = (self._payoffs.returns(tried, self._starts, seed=8) - self._held)[:, player]
            # The largest of many noisy means would overstate, so each is lowered by its error.
            found = np.append(self._sure(gains, 0)[0], self._sure(gains, 2)[1:])
            best = tried if found[0] > max(most, 0) else best
            most, sure = max(most, found[0]), np.maximum(sure, found)
            return trained

        for gains in () if out_of_time() else self._trials(player):
            sure = np.maximum(sure, self._sure(gains, _SETTINGS.trial_errors))
        if self._paths is not None and not out_of_time():
            sure[0] = max(sure[0], self._paths.gain(player))
        if not (self._costly and sure[0] > allowed):
            climb(self._near, self._blank, bold)
            climb(self._near, cast(Network, best.change), fine)
            if self._afresh is not None:
                climb(self._near, climb(self._near, self._afresh, bold, 0.0), fine, 0.0)
            if most < -allowed and (free & self._on_a_step).any():
                # Any smooth change falls off a step. Such actions are left to the other searches.
                if not (free := free & ~self._on_a_step).any():
                    most = 0.0
                else:
                    climb(self._near, climb(self._near, self._blank, bold), fine)
            for finer in 10, 100:  # with many actions, even the fine steps jitter too much
                if most < -allowed:
                    climb(self._near, self._blank, fine / finer)
            free = self._payoffs.controls[player]
            if sure[0] > _SETTINGS.far * self._seen.scales[player]:
                climb(*self._far, _SETTINGS.wide)
        defect = None
        if sure[0] > _SETTINGS.sure * allowed:
            defect = "the gain is too near the tolerance for a local search"
        elif most < -allowed:
            defect = "the search for deviations ended worse off than it began, so it shows nothing"
        reachable = self._sure(self._held[:, player], 0) + sure
        burdens = np.nan_to_num(reachable[0] - reachable, posinf=0)
        blind = self._game.structure.noise_steps or self._game.structure.chances_move
        return Finding(self._places, sure, burdens, best, defect, blind=blind)

    def _deviation(self, change: Network, free: np.ndarray, keep: float = 1.0) -> Deviation:
        return Deviation(self._policy, change, free, self._game.feasible, keep)

    def _sure(self, gains: Floats, errors: float) -> Floats:
        """Each place's mean gain, less so many standard errors; undefined gains count as losses."""
        from_start = mean_and_error(gains[: self._first, None])
        elsewhere = mean_and_error(gains[self._first :].reshape(-1, self._pairs).T)
        mean, error = np.hstack([from_start, elsewhere])
        mean = np.where(np.isnan(mean), -np.inf, mean)
        return np.asarray(mean - errors * np.nan_to_num(error, posinf=0))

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
        start = with_affine_fit(self._blank._replace(unit=unit), x, _SETTINGS.inwards * way)
        return Trainer(self._payoffs, start, self._policy), start
