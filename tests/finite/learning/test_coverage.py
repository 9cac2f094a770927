"""The bounds fail no more often than they say, at a confidence low enough for failures to show."""

import numpy as np
import pytest
from scipy import sparse

import equipoise as eq
from equipoise.core.verbs import assess
from equipoise.finite.learning.holdout import Holdout
from equipoise.finite.learning.intervals import Successors
from equipoise.finite.learning.plausible import Outlook, PlausibleGames
from equipoise.finite.learning.tally import Batch, Tally
from equipoise.learning.learner import Task


@pytest.mark.parametrize(
    "chances", [[0.5, 0.5, 0], [0.998, 0.002, 0], [0.9, 0.09, 0.01], [0.05] * 20]
)
def test_successors_are_covered_at_all_times_and_for_any_values(chances):
    rng, runs = np.random.default_rng(0), 400
    counts = rng.multinomial(25, chances, (runs, 80)).cumsum(axis=1).reshape(-1, len(chances))
    moves = sparse.csr_array(np.pad(counts, ((0, 0), (0, 1))))
    ball = Successors(moves, np.arange(len(chances) + 1) < len(chances), -np.log(0.2))
    tried = *np.eye(len(chances))[:3], *-np.eye(len(chances))[:3], *rng.random((6, len(chances)))
    slack = np.array([ball.highest(values) - values @ chances for values in tried])
    assert (slack < -1e-12).reshape(len(tried), runs, -1).any(axis=(0, 2)).mean() <= 0.2
    assert np.median(slack[:, 79::80]) < 0.1


def steps_of(game, rows, rng):
    ends = game.transitions.toarray().cumsum(axis=1)[rows]
    return Batch(rows, game.reward_table[rows], (rng.random((len(rows), 1)) > ends).sum(axis=1))


def fall(chance):
    """Risk pays a little more, but may lead to a bad state, as the last action shows."""
    moves = [[[1, 0], [1 - chance, chance], [0, 1]], [[0.5, 0.5]] * 3]
    return eq.FiniteGame([[[0.995, 1, 0]], [[0, 0, 0]]], moves, 0.9)


def ties():
    """All rows are alike, but for a slightly better chance."""
    moves = np.full((2, 2, 2, 2), 0.5)
    moves[:, 1] += [0.04, -0.04]
    return eq.FiniteGame(np.ones((2, 2, 2, 2)) * [[[[1]]], [[[0]]]], moves, 0.6)


@pytest.mark.parametrize(("game", "tries"), [(fall(0.01), 100), (ties(), 100)])
def test_the_holdout_covers_the_gain_of_a_fixed_policy(game, tries):
    options = dict.fromkeys(["concept", "constraints", "method", "tolerance", "reward_range"])
    task = Task(discount=game.discount, seed=0, confidence=0.7, **options)
    rng, axes, players = np.random.default_rng(0), tuple(game.action_counts[0]), len(game.players)
    policy = np.zeros((2, *axes))
    policy.reshape(2, -1)[:, 1] = 1
    truth, rows = eq.certify(game, policy, eq.Nash()).gains[:, 0].max(), len(game.reward_table)
    bounds = []
    for _ in range(20):
        tally = Tally(2, axes, players)
        tally.seen[:], tally.starts[:] = True, 1
        tally.add(steps_of(game, np.arange(rows).repeat(tries), rng))
        fit = assess(tally.game(game.discount, axes, 0), policy, eq.Nash(), method="")
        holdout = Holdout.planned(PlausibleGames(tally, task), fit, task, 10 * tries * rows)
        tally.add(batch := steps_of(game, rng.integers(rows, size=20 * tries * rows), rng))
        holdout.add(batch, fit.values, game.discount)
        bounds.append(holdout.gain(Outlook(PlausibleGames(tally, task), fit, 0), task))
    assert np.mean(np.less(bounds, truth)) <= 0.15
    assert 0 < truth < np.median(bounds) < 6 * truth


def test_a_fall_that_is_often_missed_is_covered():
    game, missed = fall(0.005), 0
    for seed in range(25):
        result = eq.learn(eq.as_gymnasium(game), steps=600, discount=0.9, seed=seed)
        truth = eq.certify(game, result.policy, eq.Correlated())
        missed += truth.gain > 0.01
        assert truth.gain <= result.certificate.gain
    assert missed >= 5
