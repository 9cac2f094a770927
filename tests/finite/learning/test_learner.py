import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.classic.rps import rps

import equipoise as eq
from equipoise.learning.presenting import facts
from tests.fixtures import families, oracle
from tests.fixtures.density_tasks import DENSITY_TASKS
from tests.fixtures.finite_environments import Corridor, Tiring, toy_text_game


def learned(game, steps, **options):
    return eq.learn(eq.as_pettingzoo(game), steps=steps, discount=game.discount, **options)


class Lock(gymnasium.Env):
    """One action of three goes on, the others go back to the start; the last state pays."""

    def __init__(self, length, first=0):
        self.observation_space = gymnasium.spaces.Discrete(length, start=first)
        self.action_space = gymnasium.spaces.Discrete(3, start=first)
        self.length, self.first, self.steps = length, first, 0

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.first, {}

    def step(self, action):
        self.steps += 1
        right, paid = action - self.first == self.place % 3, self.place == self.length - 1
        self.place = min(self.place + 1, self.length - 1) if right else 0
        return self.first + self.place, float(paid), False, False, {}


def test_a_random_game_is_learned_and_its_bound_is_useful():
    raw = families.random_game(10, (3, 3), seed=3)
    result = learned(eq.FiniteGame(*raw), 100_000)
    assert oracle.gap(raw, result.policy) <= 0.005
    assert oracle.gap(raw, result.policy) <= result.certificate.gap <= 0.025
    assert result.certificate.holds
    play, truth = result.real_play, raw.initial @ oracle.values(raw, result.policy)
    assert (np.abs(play.values - truth) < 4 * np.array(play.errors)).all() and max(
        play.errors
    ) < 0.2
    assert (result.certificate.kind, result.certificate.rare) == ("estimate", ())
    assert [point.gap for point in result.history] == sorted(
        (point.gap for point in result.history), reverse=True
    )


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    steps=st.sampled_from([200, 3000, 20_000]),
    discount=st.sampled_from([0, 0.5, 0.9]),
    kept=st.sampled_from([1, 0.9]),
    stakes=st.sampled_from([0, 0.5]),
    concept=st.sampled_from([eq.Correlated(), eq.CoarseCorrelated(), eq.Nash()]),
)
def test_the_bound_is_above_the_true_gain(seed, steps, discount, kept, stakes, concept):
    rewards, moves, *_ = families.random_game(3, (2, 2), seed)
    noise = stakes * np.random.default_rng(seed).random(rewards.shape)
    game = eq.FiniteGame(rewards - 0.3, kept * moves, discount, reward_noise=noise)
    # One round of DBCPI gives a poor policy, so that there is a large gain to be bounded.
    method = eq.DBCPI(iterations=1, td_steps=steps) if seed % 2 and concept != eq.Nash() else None
    result = learned(game, steps, concept=concept, method=method, seed=seed)
    truth = eq.certify(game, result.policy, concept)
    assert truth.gap <= result.certificate.gap
    assert truth.gain <= result.certificate.gain


@pytest.mark.parametrize(("name", "objective", "best"), DENSITY_TASKS)
@pytest.mark.slow
def test_the_density_games_reach_their_best_objective(name, objective, best):
    game, concept = getattr(eq.games, name)(), eq.Correlated(objective)
    result = learned(game, 25_000, concept=concept)
    assert eq.certify(game, result.policy, concept).gap <= 0.005
    assert result.objective == pytest.approx(best, abs=0.005)


def test_exploration_opens_a_lock_that_chance_never_would():
    env = Lock(40, first=5)
    result = eq.learn(env, steps=5000, discount=0.95)
    assert env.steps == result.steps == 5000
    assert np.array_equal(result.policy.argmax(axis=1), np.arange(40) % 3)


@pytest.mark.parametrize(("length", "slip", "steps"), [(400, 0, 15_000), (200, 0.3, 40_000)])
def test_exploration_finds_the_far_end_of_a_corridor(length, slip, steps):
    result = eq.learn(Corridor(length, slip), steps=steps, discount=0.998)
    assert result.policy[:, 1] == pytest.approx(1, abs=1e-3)


def test_a_taxi_is_driven_as_well_as_it_can_be():
    env = gymnasium.make(max(name for name in gymnasium.registry if name.startswith("Taxi")))
    result, game = eq.learn(env, steps=5000, discount=0.95), toy_text_game(env, 0.95)
    assert game.initial @ eq.certify(game, result.policy, eq.Correlated()).gains < 1e-3


def test_states_that_play_cannot_reach_do_not_void_the_bound():
    result = eq.learn(gymnasium.make("CliffWalking-v1"), steps=40_000, discount=0.99)
    assert result.certificate.holds
    assert result.certificate.unseen == tuple(range(37, 47))
    assert result.real_play.values == pytest.approx([-(1 - 0.99**13) / 0.01], abs=1e-3)


def test_real_play_refutes_a_state_that_hides_something(tmp_path):
    result = eq.learn(Tiring(), steps=4000, discount=0.9)
    assert result.real_play.values == pytest.approx([(1 - 0.9**10) / 0.1], abs=0.1)
    assert not result.certificate.holds
    assert "real play gave agent" in result.certificate.defect
    eq.save(result, tmp_path / "run.json")
    assert eq.load(tmp_path / "run.json").real_play == result.real_play


def test_a_checkpoint_keeps_the_trial_until_more_steps_are_given(tmp_path):
    game = eq.FiniteGame(*families.random_game(3, (2, 2), seed=0))
    first, again = (learned(game, 6000, checkpoint=tmp_path / "run") for _ in range(2))
    assert np.array_equal(first.policy, again.policy)
    assert (first.certificate.gap, first.real_play) == (again.certificate.gap, again.real_play)
    longer = learned(game, 20_000, checkpoint=tmp_path / "run")
    assert longer.certificate.gap < 0.7 * first.certificate.gap


def test_what_was_seen_too_rarely_is_named_and_voids_the_bound():
    bound = eq.learn(Lock(40), steps=60, discount=0.95).certificate
    assert 39 in bound.unseen and 0 not in bound.unseen
    assert bound.gap == 1 and not bound.holds
    assert bound.rare[0].tries <= bound.rare[-1].tries < 30


def test_frozen_lake_is_crossed_nearly_as_well_as_it_can_be():
    env = gymnasium.make("FrozenLake-v1")
    game, gains = toy_text_game(env, 0.99), []
    for seed in range(3):  # the cell beside the goal gets some 400 tries, so luck still counts
        result = eq.learn(env, steps=50_000, discount=0.99, seed=seed)
        gains.append(eq.certify(game, result.policy, eq.Correlated()).gain)
        assert result.certificate.unseen == () and result.certificate.gap < 0.2
    assert np.median(gains) < 0.05 and max(gains) < 0.1


def test_rock_paper_scissors_is_played_uniformly():
    result = eq.learn(rps.parallel_env(), steps=2000, discount=0.9)
    assert result.policy == pytest.approx(np.full((16, 3, 3), 1 / 9), abs=1e-3)


def test_truncation_is_not_termination():
    game = eq.FiniteGame(np.ones((1, 1, 2)), np.ones((1, 2, 1)), 0.9)
    result = eq.learn(eq.as_gymnasium(game, max_steps=2), steps=100, discount=0.9)
    assert result.values == pytest.approx(10)


def test_masks_give_each_state_its_own_shape():
    rng = np.random.default_rng(0)
    rewards = [rng.random((2, 2, 3)), rng.random((2, 1, 2))]
    game = eq.FiniteGame(rewards, [np.full((2, 3, 2), 0.5), np.full((1, 2, 2), 0.4)], 0.9)
    result = learned(game, 20_000)
    assert [own.shape for own in result.policy] == [(2, 3), (1, 2)]
    assert eq.certify(game, result.policy, eq.Correlated()).gap <= result.certificate.gap < 0.3


def test_one_agent_may_act_for_all_players():
    game = eq.games.collect_and_explore()
    result = eq.learn(eq.as_gymnasium(game), steps=2000, discount=0.99)
    assert result.policy.shape == (4, 2, 2, 2)
    assert result.values == pytest.approx(160, rel=1e-4)


def test_a_limit_that_cannot_be_met_is_not_passed_off():
    concept = eq.Correlated(subject_to=[eq.Safety([0, 1, 2, 3]) <= 0.5])
    bound = learned(eq.games.collect_and_explore(), 30_000, concept=concept).certificate
    assert not bound.holds and "breaks" in bound.defect


def test_dbcpi_learns_the_papers_safety_task():
    game, concept = eq.games.hunt(), eq.Correlated(eq.Safety([3, 5, 6, 7]))
    result = learned(game, 10**6, concept=concept, method=eq.DBCPI(iterations=60))
    assert (result.steps, result.method) == (60_000, "DBCPI")
    assert eq.certify(game, result.policy, concept).gap <= 0.005
    assert result.objective == pytest.approx(0.005, abs=0.001)


def test_the_baselines_do_what_they_say():
    game, rounds = eq.games.collect_and_explore(), eq.DBCPI(iterations=20)
    concept = eq.Correlated(eq.Frequency([3], 0.1))
    limited = learned(game, 20_000, concept=concept, method=eq.DensityLimit(error=1, rounds=rounds))
    assert limited.objective <= 0.011
    method = eq.RewardPenalty(penalty=0.5, rounds=rounds)
    penalised = learned(game, 20_000, concept=eq.Correlated(eq.Safety([3])), method=method)
    assert penalised.objective == pytest.approx(0.0025, abs=0.001)


class Insurance(gymnasium.Env):
    """Going uninsured saves 1, and loses 100,000 at a chance of 2e-5: it costs 1 on average."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, action * (1.0 - 1e5 * (self.np_random.random() < 2e-5)), False, False, {}


def test_a_known_range_of_rewards_covers_a_loss_too_rare_to_be_seen(tmp_path):
    options = {"steps": 4000, "discount": 0.5, "concept": eq.Nash()}
    blind = eq.learn(Insurance(), **options)
    assert blind.policy[0].tolist() == [0, 1]  # which gives up 1 / (1 - 0.5)
    assert blind.certificate.reward_range is None
    assert 2e-5 < blind.certificate.rarity < 0.01
    assert "does NOT cover it" in dict(facts(blind, rows=3).lines)["Rare events"]
    told = eq.learn(Insurance(), reward_range=(-1e5, 1), **options)
    assert told.certificate.gain >= 2
    assert not told.certificate.holds
    eq.save(told, tmp_path / "run.eqp")
    again = eq.load(tmp_path / "run.eqp").certificate
    assert (again.reward_range, again.rarity) == ((-1e5, 1), told.certificate.rarity)


def test_a_known_range_also_covers_an_end_of_play_that_was_never_seen():
    game = eq.FiniteGame([[[10, 10.001]]], [[[1], [1 - 2e-5]]], 0.99)
    result = learned(game, 4000, concept=eq.Nash(), reward_range=(10, 10.001))
    assert 1 < eq.certify(game, result.policy, eq.Nash()).gain <= result.certificate.gain


def test_a_tight_range_still_gives_a_bound_that_holds_and_a_wrong_one_is_named():
    game = eq.FiniteGame.normal_form([[[2, 0], [3, 1]], [[2, 3], [0, 1]]])
    assert learned(game, 10_000, reward_range=(0, 3)).certificate.holds
    wrong = learned(game, 10_000, reward_range=(0, 2)).certificate
    assert (wrong.holds, wrong.reward_range) == (False, None)
    assert "rewards from 0 to 3 were seen" in wrong.defect
    for bad in 3, (3, 0), (0, np.inf), (0, 1, 2):
        with pytest.raises(eq.InputError, match="reward_range"):
            learned(game, 10, reward_range=bad)


def test_a_big_penalty_does_not_make_a_learned_gap_look_small():
    game = eq.FiniteGame([[[1, 0, -1e9]]], np.ones((1, 3, 1)), 0.5)
    bound = learned(game, 6000, concept=eq.Nash()).certificate
    assert bound.gain > 1e3  # a rare penalty on the best action cannot be excluded
    assert not bound.holds
