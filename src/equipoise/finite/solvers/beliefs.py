"""Expectation propagation (Minka, 2001) for a pure policy that is obeyed in every state.

Whether a row is obeyed depends on the values after it, and those on the rows chosen there. Each
value gets a normal belief. A state weighs its allowed rows by their chance of being obeyed, which
gives its own belief, and sends each successor a normal *site* that says which values would help.
A state never hears its own sites back, and that keeps an early guess from confirming itself.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.kernels import kernel
from equipoise.finite.solvers.layout import Layout


class BeliefSettings(NamedTuple):
    """Variances are in units of the mean squared advantage of an allowed row."""

    step: float = 0.4  # of the way to each new belief and site
    first: float = 0.8  # variance of a value
    widest: float = 2.5
    outlier: float = 1e-9  # the chance given to a row that is surely disobeyed
    pull: float = 8.0  # standard deviations by which a site may move a Q-value
    narrowing: float = 0.5  # the share by which it may lower that value's variance
    widening: float = 0.2  # or raise it
    kept: float = 0.1  # of a belief's precision, when a site is taken out


BELIEFS = BeliefSettings()


class Beliefs(NamedTuple):
    """A site is the factor exp(slope * value - precision * value**2 / 2)."""

    rewards: Floats  # (rows, N)
    priors: Floats  # (rows,): the logarithm of each row's weight; -inf where it is not allowed
    policy: Floats  # (rows,): the belief in each row
    means: Floats  # (S, N)
    variances: Floats  # (S, N)
    sites: Floats  # (transitions, N, 2): slope and precision
    heard: Floats  # (S, N, 2): the sum of a state's sites


def first_beliefs(layout: Layout, rewards: Floats, priors: Floats) -> Beliefs:
    shape = layout.counts.shape
    sites, heard = np.zeros((len(layout.chances), shape[1], 2)), np.zeros((*shape, 2))
    variances = np.full(shape, BELIEFS.first)
    return Beliefs(rewards, priors, np.zeros(len(priors)), np.zeros(shape), variances, sites, heard)


def forget(layout: Layout, beliefs: Beliefs, states: np.ndarray) -> None:
    """Doubt the values of the states in this mask again, and drop the sites sent to them."""
    beliefs.sites[states[layout.successors]] = beliefs.heard[states] = 0
    beliefs.variances[states] = BELIEFS.first


@kernel
def propagate(layout: Layout, beliefs: Beliefs, noise: float, settings: BeliefSettings) -> Floats:
    """Visit each state, with Q-values blurred by the variance `noise`.

    Returns (N,): how far the Q-values of play lie above the believed values, on average.
    """
    means, variances, sites, heard = beliefs.means, beliefs.variances, beliefs.sites, beliefs.heard
    starts, successors, chances = layout.starts, layout.successors, layout.chances
    policy, step, (states, players) = beliefs.policy, settings.step, means.shape
    shape = layout.most_rows, players
    # Each Q-value without this state's sites, and the first two derivatives in it of the
    # logarithm of the chance that some row is obeyed.
    centres, spreads = np.empty(shape), np.empty(shape)
    slopes, curves = np.empty(shape), np.empty(shape)
    by_action = layout.most_rows, players, layout.most_actions
    pulls, bends = np.empty(by_action), np.empty(by_action)
    own_means, own_variances, excess = np.empty(shape), np.empty(shape), np.zeros(players)

    def cavity(entry: int, player: int) -> tuple[float, float]:
        mean, variance = means[successors[entry], player], variances[successors[entry], player]
        slope, precision = sites[entry, player, 0], sites[entry, player, 1]
        variance /= max(1 - precision * variance, settings.kept)
        return mean - variance * (slope - precision * mean), variance

    def weigh(state: int, row: int, j: int, player: int) -> float:
        """The logarithm of the chance that the player obeys, and that the value suits the sites."""
        precision = max(heard[state, player, 1], 0.0)
        slope = heard[state, player, 0]
        slope += (precision - heard[state, player, 1]) * means[state, player]
        centre, spread = centres[j, player], spreads[j, player]
        shrink = 1 / (1 + precision * spread)
        lean = shrink * (slope - precision * centre)
        mean, variance = centre + spread * lean, shrink * spread
        weight = shrink * (slope * centre - (precision * centre**2 - slope**2 * spread) / 2)
        own, chance, pull, bend = layout.actions[row, player], math.sqrt(shrink), 0.0, 0.0
        for other in range(layout.counts[state, player]):
            if other != own:
                k = j + (other - own) * layout.strides[state, player]
                deviation = math.sqrt(variance + spreads[k, player])
                z = (mean - centres[k, player]) / deviation
                obeyed = math.erfc(-z / math.sqrt(2)) / 2 + settings.outlier
                hazard = math.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * obeyed * deviation)
                pulls[j, player, other] = -hazard
                bends[j, player, other] = hazard * (hazard + z / deviation)
                pull, bend = pull + hazard, bend + bends[j, player, other]
                chance = max(chance * obeyed, 1e-290)
        bend /= 1 + 0.3 * variance * abs(bend)  # several deviations must not all narrow it in full
        pulls[j, player, own] = lean + shrink * pull
        bends[j, player, own] = shrink * (precision + shrink * bend)
        own_means[j, player] = mean + variance * pull
        own_variances[j, player] = variance * max(1 - variance * bend, 0.1)
        return weight + math.log(chance)

    for state in range(states - 1, -1, -1):
        first, last = layout.offsets[state], layout.offsets[state + 1]
        for row in range(first, last):
            for player in range(players):
                centre, spread = beliefs.rewards[row, player], noise
                for entry in range(starts[row], starts[row + 1]):
                    share = layout.discounts[player] * chances[entry]
                    mean, variance = cavity(entry, player)
                    centre, spread = centre + share * mean, spread + share**2 * variance
                centres[row - first, player], spreads[row - first, player] = centre, spread
                slopes[row - first, player] = curves[row - first, player] = 0.0
        highest, total = -np.inf, 0.0
        for row in range(first, last):
            score = beliefs.priors[row]
            if score > -np.inf:
                for player in range(players):
                    score += weigh(state, row, row - first, player)
            policy[row], highest = score, max(highest, score)
        for row in range(first, last):
            policy[row] = math.exp(policy[row] - highest)
            total += policy[row]
        for row in range(first, last):
            policy[row] /= total
        for player in range(players):
            mean = square = earned = 0.0
            for row in range(first, last):
                chance = policy[row]
                if chance > 0:
                    j, own = row - first, layout.actions[row, player]
                    mean += chance * own_means[j, player]
                    square += chance * (own_means[j, player] ** 2 + own_variances[j, player])
                    earned += chance * beliefs.rewards[row, player]
                    for entry in range(starts[row], starts[row + 1]):
                        share = chance * layout.discounts[player] * chances[entry]
                        earned += share * means[successors[entry], player]
                    for other in range(layout.counts[state, player]):
                        k = j + (other - own) * layout.strides[state, player]
                        pull = pulls[j, player, other]
                        slopes[k, player] += chance * pull
                        curves[k, player] += chance * (bends[j, player, other] - pull**2)
            for row in range(first, last):
                spread, slope = spreads[row - first, player], slopes[row - first, player]
                curve = (curves[row - first, player] + slope**2) * spread
                curve = min(max(curve, -settings.widening), settings.narrowing) / spread
                most = settings.pull / math.sqrt(spread)
                slope = min(max(slope, -most), most)
                for entry in range(starts[row], starts[row + 1]):
                    share = layout.discounts[player] * chances[entry]
                    there, variance = cavity(entry, player)
                    precision = share**2 * curve
                    gain = 1 / max(1 - precision * variance, settings.kept)
                    for part in range(2):
                        new = precision if part else share * slope + precision * there
                        change = step * (gain * new - sites[entry, player, part])
                        sites[entry, player, part] += change
                        heard[successors[entry], player, part] += change
            excess[player] += (earned - means[state, player]) / states
            variance = min(max(square - mean**2, 0.0), settings.widest)
            means[state, player] += step * (mean - means[state, player])
            variances[state, player] += step * (variance - variances[state, player])
    return excess
