"""Fitted policy iteration: solve the stage game at sampled states, and regress the rule on that.

Each round plays the rule, which gives the slopes of all Q-values along play. One Newton step on
the players' joint conditions, within the constraints, gives each sampled state a better action.
Weighted by the Q-values' curvature, the regression comes to rest where the conditions hold on
average against every basis function: a Galerkin method (Judd, Projection methods for solving
aggregate growth models, 1992). The basis starts affine, since ripples in one player's rule grow in
the replies to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.newton import newton_step
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game import probes
from equipoise.continuous.game.fitted_rules import Ridges
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import occurring
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.continuous.solvers.fitted.basis import Basis
from equipoise.continuous.solvers.fitted.costates import (
    Sweep,
    Visits,
    expansion,
    fitted_curvature,
    overshoots,
)
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report


class _Level(NamedTuple):
    knots: int  # new sigmoids along each entry
    oblique: int  # and across entries
    samples: int
    smoothing: float
    promising: float  # the regret, noise included, up to which a rule is certified; in tolerances


class _Settings(NamedTuple):
    levels: tuple[_Level, ...] = (
        _Level(0, 0, 2000, 0, 2),
        _Level(4, 24, 6000, 1e-5, 10),
        _Level(8, 128, 16000, 1e-6, 30),
    )
    lengths: tuple[int, ...] = 2, 2, 3, 4, 6, 8, 12, 16, 24, 32  # of the games of the first rounds
    guesses: tuple[float, ...] = 1, 0.6, 0.3  # shares of a middling action, for the first rule
    noiseless: float = 0.1  # the share of `promising` where no noise adds to the regret
    # Past these regrets the basis is not widened: for several payoffs, and for one, where gradient
    # ascent converges and does better.
    hopeless: tuple[float, float] = 0.1, 3e-3
    alike: int = 6  # past this many like players, who each learn from every sample, fewer serve
    longest: int = 400  # steps of a run
    rounds: int = 40  # the most at one level
    patience: int = 6  # of those, in a row, that may bring little
    damping: float = 0.8  # the largest share of a step that is taken
    from_start: float = 0.7  # the share of the samples from play that begins at `initial`
    idle: float = 0.03  # the weight of a sample whose action is rightly held at a limit
    far: float = 1e4  # regions from the start at which play has run away
    nearest: float = 0.005  # the least share of the way to a limit that a start leaves
    wild: float = 10  # a sample with this many spreads, and medians, of regret is lost too
    spared: float = 0.2  # the share of the samples that a step may lose
    wary: float = 0.4  # the share of a step that is taken where the whole overshoots
    stiff: float = 1e6  # a sample with this many times the usual curvature is an outlier
    settled: float = 1e-3  # the gain of a round that ends a level, in tolerances


_SETTINGS = _Settings()


class _Round(NamedTuple):
    """A rule, its next `change`, and the share of samples at which its play is `lost`.

    `regret` is what one step at the samples would gain, and `progress` the part that the change
    takes up. Both are shares of the payoffs' spread.
    """

    basis: Basis
    change: Floats
    curvature: Floats
    x: Floats
    regret: float
    progress: float
    lost: float


def fitted_rules(
    payoffs: Payoffs, tolerance: float, seed: int, start: AnyPolicy | None, last: bool
) -> Iterator[Ridges]:
    """One rule for each basis, unless its regret shows that it would not pass.

    The best of those follows. A hopeless one for one payoff is worth the cost of its certificate
    only if no other method is left (`last`), or no time.
    """
    game, rng, basis = payoffs.game, np.random.default_rng(seed), Basis.affine(payoffs)
    x = _starts(game, max(512, 4 * basis.size * len(basis.rule.weights)), rng)
    u = probes.inner_actions(game, x)[0] if start is None else start.actions(x)
    # A middling action may use up a stock, from which no small step leads back.
    least, shares = game.action_box.least, _SETTINGS.guesses if start is None else (1,)
    relative = 1 / (np.abs(u - least) + 1e-3 * np.abs(u - least).mean(axis=0) + 1e-100) ** 2
    guesses = [basis.moved(basis.fitted(x, least + s * (u - least), relative)) for s in shares]
    curvature, held = np.zeros((len(payoffs), game.states.size, game.states.size)), None
    aim = tolerance * (1 if game.distribution.random else _SETTINGS.noiseless)
    for index, level in enumerate(_SETTINGS.levels):
        basis = basis.widened(x, level.knots, level.oblique, rng) if index else basis
        iteration = _Iteration(payoffs, basis, level, rng)
        if not index:
            basis, curvature = iteration.opening(guesses, curvature)
        found = iteration.settled(basis, curvature, _SETTINGS.settled * tolerance)
        if found.lost > _SETTINGS.spared:
            break
        basis, curvature, x = found.basis, found.curvature, found.x
        if found.regret <= level.promising * aim:
            held = found._replace(regret=-np.inf)
            yield basis.rule
        elif held is None or found.regret < held.regret:
            held = found
        if found.regret > _SETTINGS.hopeless[len(payoffs) == 1] or out_of_time():
            break
    if held is None or not held.regret > 0:
        return
    if last or out_of_time() or len(payoffs) > 1 or held.regret <= _SETTINGS.hopeless[1]:
        yield held.basis.rule


def _starts(game: ContinuousGame, count: int, rng: np.random.Generator) -> Floats:
    """States across the region, with some entries on its faces or on towards a limit near them.

    A rule that has never met a nearly empty stock empties it, and no small step leads back.
    """
    region, limits = game.region, game.states
    shares = rng.uniform(-0.25, 1.25, (count, region.size))
    x = occurring(game, region.at(np.clip(shares, 1e-3, 1 - 1e-3)))
    limit = np.where(shares < 0.5, limits.low, limits.high)
    face = np.where(shares < 0.5, region.low, region.high)
    beyond = (np.abs(shares - 0.5) > 0.5) & (limit != face) & ~limits.integer
    limit = np.where(beyond & (np.abs(limit - x) < region.span), limit, x)
    further = limit + (x - limit) * _SETTINGS.nearest ** rng.random(x.shape)
    return np.where(probes.inner_actions(game, further)[1][:, None], further, x)


class _Iteration:
    """Rounds on one basis. All meet the same starts and noise, so that they can come to rest."""

    def __init__(
        self, payoffs: Payoffs, basis: Basis, level: _Level, rng: np.random.Generator
    ) -> None:
        game = payoffs.game
        self._payoffs, self._level, self._sweep = payoffs, level, Sweep(payoffs, basis.rule)
        self._steps = steps = min(game.duration.steps_until(2e-3), _SETTINGS.longest)
        shared = max(np.unique(basis.kinds, return_counts=True)[1].min() / _SETTINGS.alike, 1)
        self._samples = samples = int(level.samples * len(basis.rule.weights) ** 0.5 / shared)
        runs = 4 * max(int(1.5 * samples / steps), 48)
        self._first = first = runs // 4 * 2 if game.distribution.random else 1
        self._starts = _starts(game, runs, rng)
        self._starts[:first] = game.initial
        self._noise = game.distribution.antithetic(rng, steps * runs).reshape(steps, runs, -1)
        self._controlled = game.distribution.random
        self._lots = rng.random((steps, runs))
        spread = probes.feasible_points(game, 256)[1].std(axis=0) / game.feasible.span
        self._unit = np.maximum(2 * spread, 1 / 300)

    def opening(self, guesses: list[Basis], curvature: Floats) -> tuple[Basis, Floats]:
        """The guess of least regret.

        If play runs away, it has no value to improve. Ever longer games then come first.
        """
        rounds = (self._round(guess, curvature, self._steps) for guess in guesses)
        found = min(rounds, key=lambda own: (own.lost, own.regret))
        basis = found.basis
        if found.lost < _SETTINGS.spared:
            return basis, found.curvature
        for length in (n for n in _SETTINGS.lengths if n < self._steps and not out_of_time()):
            found = self._round(basis, curvature, length)
            basis, curvature = basis.moved(_SETTINGS.damping * found.change), found.curvature
        return basis, curvature

    def settled(self, basis: Basis, curvature: Floats, goal: float) -> _Round:
        """The round nearest to rest. Steps shorten while they make no progress."""
        best = last = self._round(basis, curvature, self._steps)
        damping, stalled, least = _SETTINGS.damping, 0, last.progress
        for count in range(_SETTINGS.rounds):
            if last.lost > 0.5 or out_of_time():
                break
            if last.progress < max(goal, last.regret / 300) or stalled > _SETTINGS.patience:
                if not self._drops_control_variate(best):
                    break
                best = last = self._round(best.basis, best.curvature, self._steps)
                damping, stalled, least = _SETTINGS.damping, 0, last.progress
            found = self._round(
                last.basis.moved(damping * last.change), last.curvature, self._steps
            )
            report(f"fitted round {count + 1}: regret {found.regret:.2g}")
            stalled = 0 if found.progress < 0.8 * least else stalled + 1
            least = min(least, found.progress)
            best = min(best, found, key=lambda own: own.progress + own.lost / 10)
            if found.lost > last.lost + _SETTINGS.spared or not found.regret < 2 * last.regret:
                damping /= 3
            else:
                damping = (
                    damping / 2
                    if found.progress > last.progress
                    else min(1.3 * damping, _SETTINGS.damping)
                )
                last = found
        return best

    def _drops_control_variate(self, found: _Round) -> bool:
        """Where values are far from quadratic, it can add more noise than it takes away."""
        if not self._controlled or out_of_time():
            return False
        plain = self._round(found.basis, 0 * found.curvature, self._steps)
        self._controlled = plain.regret > 0.7 * found.regret
        return not self._controlled

    def _shares(self, length: int) -> Floats:
        """(T, runs): how much each step counts. The last ones know too little of what follows."""
        game, first = self._payoffs.game, self._first
        t = np.arange(self._steps)[:, None]
        whole = length == self._steps
        used = t < (length if whole and game.horizon else max(0.7 * length - 2, 1))
        shares = np.tile(game.discount**t * used, len(self._starts))
        shares[:, first:] *= 0.1 + 0.8**t  # play soon leaves most of the region
        from_start = _SETTINGS.from_start if whole else 0.1
        shares[:, :first] *= from_start / shares[:, :first].sum()
        shares[:, first:] *= (1 - from_start) / shares[:, first:].sum()
        return np.asarray(shares)

    @np.errstate(all="ignore")  # play may run away
    def _round(self, basis: Basis, curvature: Floats, length: int) -> _Round:
        payoffs, game, rule = self._payoffs, self._payoffs.game, basis.rule
        played = self._sweep(rule, self._controlled * curvature, self._starts, self._noise, length)
        shares = self._shares(length) * ~game.has_ended(played.x)
        chances = np.minimum(shares * self._samples, 1)
        sound = np.isfinite(played.gradient.sum(axis=2) + played.costates.sum(axis=(2, 3)))
        sound &= (np.abs(played.after - game.initial) < _SETTINGS.far * game.region.span).all(
            axis=2
        )
        paid = np.asarray(np.isfinite(played.earned).all(axis=2))
        lost = float(shares[:, ~(sound & paid)[:length].all(axis=0)].sum())
        picked = sound & (self._lots < chances)
        if not (picked & paid).any():
            return _Round(basis, 0 * rule.weights, curvature, self._starts, np.inf, np.inf, 1)
        visits, shares = Visits(*(own[picked] for own in played)), (shares / chances)[picked]
        curvature = fitted_curvature(payoffs, visits, rule.modes.number(visits.after))
        wanted, emphasis, regrets = self._targets(visits, curvature)
        spreads = np.ptp(np.quantile(visits.earned[paid[picked]], [0.01, 0.99], axis=0), axis=0)
        spread = payoffs.weights @ np.maximum(spreads, 1e-5 * payoffs.scales)
        # On the way into a singular limit slopes are huge, and would swamp the other samples.
        tame = regrets < _SETTINGS.wild * max(np.median(regrets), spread)
        lost, shares = lost + shares[~tame].sum(), shares * tame / shares.sum()
        emphasis *= shares[:, None]
        change = basis.fitted(visits.x, wanted, emphasis, self._level.smoothing)
        progress = (emphasis * rule._replace(weights=change)(visits.x) ** 2).sum() / 2
        regret = shares[tame] @ regrets[tame]
        return _Round(basis, change, curvature, visits.x, regret / spread, progress / spread, lost)

    def _targets(self, visits: Visits, curvature: Floats) -> tuple[Floats, Floats, Floats]:
        """How each proposal should change, and how much that matters; and each visit's regret."""
        game, unit = self._payoffs.game, self._unit
        span, model = game.feasible.span, expansion(self._payoffs, visits, curvature)
        # The curvature is raised so that no step is much longer than a unit.
        diagonal = np.einsum("baa->ba", model.hessian)
        diagonal[:] = -np.maximum(np.abs(diagonal), np.abs(model.gradient) / unit)
        bends = np.nan_to_num(-diagonal, posinf=0) + 1e-12
        step, promise, _, force = newton_step(game, visits.u, model, share=1 - 1e-9)
        too_far = overshoots(self._payoffs, visits, step)
        step, force = np.where(too_far, _SETTINGS.wary * step, step), force * ~too_far
        beyond = np.clip(visits.proposal - visits.u, -unit * span, unit * span)
        held, pressed = np.abs(beyond) > 1e-9 * span, np.abs(force) > 1e-9 * bends * unit
        # Aiming past a limit that binds puts the kink where it belongs.
        past = np.clip(force / bends, -unit, unit) * span
        wanted = step + np.where(held, -beyond * ~pressed, past)
        idle = held & pressed & (np.abs(step) < 1e-6 * span)
        usual = np.quantile(bends, 0.3, axis=0)
        bends = np.where(bends > _SETTINGS.stiff * usual, usual, bends)
        return wanted, bends * np.where(idle, _SETTINGS.idle, 1) / span**2, promise / 2
