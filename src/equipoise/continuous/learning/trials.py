"""Confirmation by real play: candidates are played without noise, on the same seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from equipoise.continuous.game.policies import AnyRule
from equipoise.continuous.learning.exploration import play
from equipoise.continuous.learning.flattened import Samples
from equipoise.continuous.learning.forecasts import Forecaster
from equipoise.continuous.learning.safety_filter import SafetyFilter
from equipoise.core.arrays import Floats
from equipoise.learning.learner import episode_seed
from equipoise.learning.result import RealPlay


class _Settings(NamedTuple):
    level: float = 0.025  # how often noise alone lets an earlier candidate displace the last
    standard_errors: float = 3.0  # by which the model and real play may differ
    slack: float = 0.05  # and this share of what is at stake
    tie: float = 0.005  # the share that a candidate must lead by
    runs: int = 512  # of the model, beside the real episodes
    most_episodes: int = 48  # that the model replays
    other_starts: int = 16  # from which it plays too, to show how much the start matters


_SETTINGS = _Settings()


@dataclass(eq=False)
class Candidate:
    """`episodes[k]` holds the first and the last row, plus 1, of its samples on seed k."""

    rule: AnyRule
    episodes: list[tuple[int, int]] = field(default_factory=list)


class Report(NamedTuple):
    """Each agent's mean return in real play, and how the model's differs, with standard errors.

    `noise` is the deviation of the agents' summed return from one start, in the model.
    """

    values: Floats
    errors: Floats
    surprise: Floats
    surprise_errors: Floats
    stakes: Floats
    noise: float
    episodes: int

    @property
    def real_play(self) -> RealPlay:
        return RealPlay(tuple(self.values.tolist()), tuple(self.errors.tolist()), self.episodes)

    @property
    def contradicted(self) -> np.ndarray:
        allowed = _SETTINGS.standard_errors * self.surprise_errors + _SETTINGS.slack * self.stakes
        return np.asarray(abs(self.surprise) > allowed + 1e-6 * abs(self.values))


class Trials:
    """Episodes of `length` steps. One that is cut off goes on, on paper, as its last third did."""

    def __init__(self, safety: SafetyFilter, discount: float, length: int, seed: int) -> None:
        self._safety, self._discount, self.length, self._seed = safety, discount, length, seed

    @property
    def _samples(self) -> Samples:
        assert self._safety.env.samples is not None
        return self._safety.env.samples

    def play(self, candidate: Candidate) -> None:
        """One more episode. It counts unless the run's end cuts it short and there are others."""
        env, rng = self._safety.env, np.random.default_rng([self._seed, len(candidate.episodes), 1])
        first = env.rows
        env.reset(episode_seed(rng))
        whole = play(self._safety, self.length, lambda x: candidate.rule(x), exploring=False)
        if whole or (not candidate.episodes and 2 * (env.rows - first) >= self.length):
            candidate.episodes.append((first, env.rows))

    def has_played(self, candidate: Candidate) -> bool:
        """Whether the episodes, which a checkpoint named, are truly those of this rule."""
        samples, safety = self._samples, self._safety
        rows = [row for episode in candidate.episodes for row in range(*episode)]
        x = samples.states[rows]
        misses = abs(safety.projected(x, candidate.rule(x)) - samples.actions[rows])
        return bool((misses <= 0.01 * safety.action_range.span).all())

    def returns(self, candidate: Candidate) -> Floats:
        """(episodes, N)."""
        rewards = self._samples.rewards
        found = [self._weights(*own) @ rewards[slice(*own)] for own in candidate.episodes]
        return np.reshape(found, (-1, rewards.shape[1]))

    def report(self, candidate: Candidate, forecaster: Forecaster) -> Report:
        """The model plays from the same starts, and its runs are cut off as the real ones were."""
        samples, real = self._samples, self.returns(candidate)
        episodes = candidate.episodes[: _SETTINGS.most_episodes]
        cut = [b - a for a, b in episodes if not samples.ended[b - 1]]
        weights = self._discounts(max(cut, default=self.length), bool(cut))
        x = samples.states[[first for first, _ in episodes]]
        x = np.vstack([x, forecaster.starts[: _SETTINGS.other_starts]])
        runs = 2 * (_SETTINGS.runs // (2 * len(x)))
        paths = forecaster.paths(candidate.rule, np.tile(x, (runs, 1)), len(weights))
        paid = [rewards for rewards, _, _ in paths]
        simulated = np.tensordot(weights, paid, 1).reshape(runs, len(x), -1)
        surprises = real[: len(episodes)] - simulated.mean(axis=0)[: len(episodes)]
        within = simulated.var(axis=0, ddof=1).mean(axis=0)
        # A few episodes may happen to agree, so the model's own scatter is the least that counts.
        variance = np.maximum(_variance(real), simulated.var(axis=(0, 1)))
        sizes = [self._weights(*own) @ abs(samples.rewards[slice(*own)]) for own in episodes]
        spread = samples.rewards.std(axis=0) * weights.sum()
        return Report(
            values=real.mean(axis=0),
            errors=np.sqrt(variance / len(real)),
            surprise=surprises.mean(axis=0),
            surprise_errors=np.sqrt(np.maximum(_variance(surprises), within) / len(episodes)),
            stakes=np.minimum(np.mean(sizes, axis=0), 2 * spread),
            noise=float(simulated.sum(axis=-1).var(axis=0).mean() ** 0.5),
            episodes=len(real),
        )

    def leads(self, rival: Candidate, last: Candidate) -> Floats:
        """By how much the rival's summed return was higher, on each seed that both have played."""
        count = min(len(rival.episodes), len(last.episodes))
        return np.asarray((self.returns(rival)[:count] - self.returns(last)[:count]).sum(axis=1))

    def next_to_play(self, rivals: Sequence[Candidate], last: Candidate) -> Candidate:
        """A rival that is ahead gets as many episodes as the last candidate."""
        leads = {
            own: self.leads(own, last).mean() for own in rivals if own.episodes and last.episodes
        }
        best = max(leads, key=leads.__getitem__, default=None)
        ahead = best is not None and leads[best] > 0 and len(best.episodes) < len(last.episodes)
        return best if best is not None and ahead else last

    def winner(self, rivals: Sequence[Candidate], last: Candidate, report: Report) -> Candidate:
        """The last candidate rests on the most samples, so a rival must beat it beyond doubt.

        It has no such credit where real play has contradicted the model.
        """
        best, most = last, _SETTINGS.tie * report.stakes.sum()
        for rival in (own for own in rivals if own.episodes):
            count = len(leads := self.leads(rival, last))
            doubt = special.ndtri(1 - _SETTINGS.level) * report.noise * np.sqrt(2 / count)
            if count > 2:
                paired = np.sqrt(_variance(leads) / count)
                doubt = special.stdtrit(count - 1, 1 - _SETTINGS.level) * paired
            if leads.mean() > max(most, 0 if report.contradicted.any() else doubt):
                best, most = rival, leads.mean()
        return best

    def _weights(self, first: int, stop: int) -> Floats:
        return self._discounts(stop - first, not self._samples.ended[stop - 1])

    def _discounts(self, steps: int, goes_on: bool) -> Floats:
        weights, third, horizon = (
            self._discount ** np.arange(steps),
            -(-steps // 3),
            self._safety.env.horizon,
        )
        if goes_on and horizon is None:
            weights[-third:] += self._discount**steps / (1 - self._discount) / third
        elif goes_on:
            weights[-third:] += (self._discount ** np.arange(steps, horizon)).sum() / third
        return np.asarray(weights)


def _variance(values: Floats) -> Floats:
    return np.asarray(values.var(axis=0, ddof=int(len(values) > 1)))
