"""A surrogate of an environment whose states are real: fitted rewards, dynamics and endings."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from equipoise.continuous.game.spaces import Lottery
from equipoise.continuous.learning.flattened import FlatEnvironment, Samples
from equipoise.continuous.learning.known import Batched, Known
from equipoise.continuous.learning.noise import Draws, Scatter, fit_noise
from equipoise.continuous.learning.regression import (
    Regression,
    fit,
    fit_odds,
    fit_with_shocks,
    fit_with_spread,
    nothing,
    standard_units,
)
from equipoise.core.arrays import Floats


class _Settings(NamedTuple):
    reach: float = 2.0  # in their own range, by which states may pass those that were seen
    beyond: float = 0.25  # and rewards
    explained: float = 0.5  # the share of a reward's noise that the next state must explain
    related: float = 0.25  # and that its shocks must explain linearly, for the fit to be tried
    noisy: float = 0.03  # the share of its spread under which a reward has no noise
    uncut: float = 0.2  # the least share of steps that must show the law behind a limit
    trusted: float = 0.995  # the share of the samples within the ellipsoid of `Caution`
    fine: float = 10.0  # at twice its radius, in standard errors of a reward
    scenarios: int = 32  # over which an expected reward is taken
    team: float = 0.5  # agents whose rewards differ by this share of their spread share one fit
    still: float = 1e-3  # dynamics whose errors are this small beside their steps have no noise


_SETTINGS = _Settings()


class Caution(NamedTuple):
    """A fine on states beyond the ellipsoid of the samples, where a rough fit is a guess."""

    centre: Floats
    whitening: Floats  # (S, S), onto the unit ball
    weight: Floats

    def __call__(self, x: Any) -> Any:
        xp, squares = x.__array_namespace__(), ((x - self.centre) @ self.whitening) ** 2
        return self.weight * (xp.sqrt(xp.maximum(squares.sum(axis=-1, keepdims=True), 1)) - 1)


class Surrogate(NamedTuple):
    """The methods take NumPy or JAX arrays, with any leading axes.

    Attributes:
        rewards, outcome, parting: The parts of the rewards: of (x, u); of (x, u, next state); and
            the same as play ends.
        change, scatter: The mean step to the next state, or what `known_dynamics` leaves of it, and
            the noise.
        ending: The log-odds that play ends on arriving in a state.
        ceiling: The most that a reward may be, since a fit may promise anything far from its
            samples.
        limits: The lowest and highest state: those of the space, and not too far from the samples.
        mean_limits: Those of the next state's mean, which are endless where a limit cuts the noise
            off.
        last_step: The clock, which is the state's last entry, at which a horizon's play ends.
    """

    rewards: Regression
    outcome: Regression
    parting: Regression | None
    change: Regression
    scatter: Scatter
    ending: Regression | None
    limits: Floats
    mean_limits: Floats
    ceiling: Floats
    last_step: float | None
    known_rewards: Batched | None
    known_dynamics: Batched | None
    parameters: Floats
    caution: Caution | None = None

    def transition(self, x: Any, u: Any, noise: Any) -> Any:
        xp, inputs, (low, high) = x.__array_namespace__(), _joined(x, u), self.mean_limits
        base = x if self.known_dynamics is None else self.known_dynamics(x, u, self.parameters)
        mean = xp.clip(base + self.change(inputs), low, high)
        if noise is not None:
            mean += self.scatter(inputs, mean, xp.minimum(mean - low, high - mean), noise)
        return xp.clip(mean, *self.limits)

    def reward(self, x: Any, u: Any, after: Any) -> Any:
        whole = _joined(x, u, after)
        total = self.rewards(_joined(x, u)) + self.outcome(whole)
        if self.known_rewards is not None:
            total += self.known_rewards(x, u, after)
        total = x.__array_namespace__().minimum(total, self.ceiling)
        if self.caution is not None:
            total -= self.caution(x)
        if self.parting is not None:
            total += (1 - self.survival(after))[..., None] * self.parting(whole)
        return total

    def survival(self, after: Any) -> Any:
        """The chance that play goes on after arriving in a state."""
        xp = after.__array_namespace__()
        chance = xp.ones_like(after[..., 0])
        if self.ending is not None:
            chance = (1 - xp.tanh(self.ending(after)[..., 0] / 2)) / 2
        return (
            chance if self.last_step is None else chance * (after[..., -1] < self.last_step + 0.5)
        )

    def blurred(self, width: Any) -> Surrogate:
        return self._replace(
            rewards=self.rewards.blurred(width), outcome=self.outcome.blurred(width)
        )

    def padded(self) -> Surrogate:
        return self._replace(
            rewards=self.rewards.padded(16),
            outcome=self.outcome.padded(16),
            parting=self.parting and self.parting.padded(8),
            change=self.change.padded(16),
            scatter=self.scatter._replace(spread=self.scatter.spread.padded(8)),
        )


class Fit(NamedTuple):
    """A surrogate with its noise, and the samples that it rests on."""

    model: Surrogate
    draws: Draws
    samples: Samples

    @property
    def may_end(self) -> bool:
        return self.model.ending is not None

    @property
    def limits(self) -> Floats:
        return self.model.limits

    @property
    def parameters(self) -> Floats:
        return self.model.parameters

    def step(self, x: Floats, u: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """For (..., runs) states: the rewards, the next states, and the chances that play goes on.

        The leading axes share their noise.
        """
        after = self.model.transition(x, u, self.draws.antithetic(rng, 1, x.shape[-2])[0])
        return self.model.reward(x, u, after), after, self.model.survival(after)

    def expected_rewards(self, x: Floats, u: Floats) -> Floats:
        model, scenarios = self.model, self.draws.scenarios(_SETTINGS.scenarios)
        total = sum(model.reward(x, u, model.transition(x, u, noise)) for noise in scenarios)
        return np.asarray(total) / len(scenarios)

    def scenarios(self) -> Floats | None:
        """Equally likely draws for a game; None if the dynamics have no noise."""
        samples = self.samples
        steps = (samples.next_state - samples.states).std(axis=0)
        errors = self.model.scatter.spread(samples.inputs).mean(axis=0)
        noisy = (errors > _SETTINGS.still * steps + 1e-6 * abs(samples.states).mean(axis=0)).any()
        return self.draws.scenarios(2 * _SETTINGS.scenarios) if noisy else None

    def lottery(self, x: Any, u: Any, noise: Any) -> tuple[Any, Lottery]:
        """One step in JAX: the rewards, and where play goes on."""
        after = self.model.transition(x, u, noise)
        return self.model.reward(x, u, after), Lottery(
            after[None], self.model.survival(after)[None]
        )

    def cautious(self) -> Fit:
        """The same for an optimiser, with a fine in proportion to the errors of the rewards."""
        x, u, paid, after = self.samples[:4]
        errors = (paid - self.model.reward(x, u, after)).mean(axis=1).std()
        centre, scale = standard_units(x)
        scaled = (x - centre) / scale
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(x))
        whitening = axes / np.sqrt(variances.clip(0) + 0.01)
        radius = np.quantile(np.linalg.norm(scaled @ whitening, axis=1), _SETTINGS.trusted)
        whitening /= scale[:, None] * max(radius, 1)
        caution = Caution(centre, whitening, np.array([_SETTINGS.fine * errors]))
        return self._replace(model=self.model._replace(caution=caution))

    def paying(self, rewards: Regression) -> Fit:
        """The same dynamics with one other reward, of (x, u)."""
        samples = self.samples._replace(rewards=rewards(self.samples.inputs))
        outcome = nothing(len(self.model.outcome.centre), 1)
        model = self.model._replace(rewards=rewards, outcome=outcome, ceiling=np.full(1, np.inf))
        if (parting := model.parting) is not None:
            mean = (own.mean(axis=1, keepdims=True) for own in (parting.linear, parting.outputs))
            parting = parting._replace(linear=next(mean), outputs=next(mean))
        return Fit(model._replace(parting=parting, known_rewards=None), self.draws, samples)


def fit_model(
    env: FlatEnvironment, samples: Samples, known: Known, rng: np.random.Generator
) -> Fit:
    x, u, after, inputs = samples.states, samples.actions, samples.next_state, samples.inputs
    parameters, players = known.parameters(samples), samples.rewards.shape[1]
    base = x if known.dynamics is None else known.dynamics(x, u, parameters)
    limits, cut = _limits(env, samples)
    sides = np.diff(1 * (after == limits[:, None]) * cut[:, None], axis=0)[0]
    change, spread, rows, errors = fit_with_spread(inputs, after - base, sides, rng)
    mean_limits = np.where(cut, [[-np.inf], [np.inf]], limits)
    means = (base + change(inputs))[rows]
    within = means.clip(*mean_limits)
    scatter, draws = fit_noise(spread, inputs[rows], within, errors + means - within, rng)
    last_step = None if env.horizon is None else env.horizon - 1.0
    last = x[:, -1] == (np.nan if last_step is None else last_step)
    early = samples.ended & ~last
    model = Surrogate(
        rewards=nothing(inputs.shape[1], players),
        outcome=nothing(inputs.shape[1] + x.shape[1], players),
        parting=None,
        change=change,
        scatter=scatter,
        ending=fit_odds(after[~last], early[~last]) if early.any() else None,
        limits=limits,
        mean_limits=mean_limits,
        ceiling=np.full(players, np.inf),
        last_step=last_step,
        known_rewards=known.rewards,
        known_dynamics=known.dynamics,
        parameters=parameters,
    )
    # A last step may pay a prize or a fine, which has a part of its own.
    ends = (early | last) & ((~(early | last)).sum() > 1)
    going_on = samples.where(~ends)
    model = _with_rewards(Fit(model, draws, going_on), rng)
    lowest, highest = going_on.rewards.min(axis=0), going_on.rewards.max(axis=0)
    if known.rewards is None:
        model = model._replace(ceiling=highest + _SETTINGS.beyond * (highest - lowest))
    if ends.any():
        rest = samples.rewards[ends] - model.reward(x[ends], u[ends], after[ends])
        model = model._replace(parting=fit(_joined(x, u, after)[ends], rest, rng))
    return Fit(model, draws, samples)


def _with_rewards(fitted: Fit, rng: np.random.Generator) -> Surrogate:
    """Rewards often share their noise with the next state, as sales do with the stock left.

    Given that state they are then fitted far more exactly. Whatever the fitted noise gets wrong
    in their mean is a function of (x, u) again, and is fitted last.
    """
    model, samples = fitted.model, fitted.samples
    x, u, inputs, paid = samples.states, samples.actions, samples.inputs, samples.rewards
    if model.known_rewards is not None:
        rest = paid - model.known_rewards(x, u, samples.next_state)
        return model._replace(rewards=_fit_rewards(inputs, rest, rng))
    plain = model._replace(rewards=_fit_rewards(inputs, paid, rng))
    noise = (errors := paid - plain.rewards(inputs)).var(axis=0).sum()
    if noise <= _SETTINGS.noisy**2 * paid.var(axis=0).sum():
        return plain
    shocks = samples.next_state - model.transition(x, u, None)
    signs = np.column_stack([np.ones(len(x)), shocks, abs(shocks)])
    left = (errors - signs @ np.linalg.lstsq(signs, errors)[0]).var(axis=0).sum()
    if left * len(x) > (1 - _SETTINGS.related) * noise * (len(x) - signs.shape[1]):
        return plain
    whole = _joined(x, u, samples.next_state)
    outcome = _fit_rewards(whole, paid, rng)
    if (paid - outcome(whole)).var(axis=0).sum() >= (1 - _SETTINGS.explained) * noise:
        return plain
    model = model._replace(outcome=outcome)
    rest = paid - fitted._replace(model=model).expected_rewards(x, u)
    return model._replace(rewards=_fit_rewards(inputs, rest, rng))


def _fit_rewards(inputs: Floats, rewards: Floats, rng: np.random.Generator) -> Regression:
    """Agents that are paid much alike get one fit for their mean, and one each for the rest."""
    players, mean = rewards.shape[1], rewards.mean(axis=1, keepdims=True)
    if players == 1 or (rewards - mean).std(axis=0).max() > _SETTINGS.team * mean.std():
        return fit_with_shocks(inputs, rewards, rng)
    found = fit_with_shocks(inputs, np.hstack([mean, rewards - mean]), rng)
    mix = np.vstack([np.ones(players), np.eye(players)])
    return found._replace(linear=found.linear @ mix, outputs=found.outputs @ mix)


def _limits(env: FlatEnvironment, samples: Samples) -> tuple[Floats, np.ndarray]:
    """The limits of the states (2, S), and which of them cut steps off.

    An extreme on which play lands from several places does, whatever the space says.
    """
    visited = np.vstack([samples.states, samples.next_state])
    ends = np.array([visited.min(axis=0), visited.max(axis=0)])
    reach = _SETTINGS.reach * np.ptp(ends, axis=0)
    low = np.clip(env.state_low, ends[0] - reach, ends[0])
    high = np.clip(env.state_high, ends[1], ends[1] + reach)
    landed, cut = samples.next_state == ends[:, None], np.zeros(ends.shape, bool)
    for side, entry in np.ndindex(ends.shape):
        cut[side, entry] = len(np.unique(samples.states[landed[side, :, entry], entry])) > 3
    enough = (~landed.any(axis=0)).sum(axis=0) > max(_SETTINGS.uncut * landed.shape[1], 20)
    return np.where(cut, ends, [low, high]), cut & enough


def _joined(*parts: Any) -> Any:
    return parts[0].__array_namespace__().concat(parts, axis=-1)
