"""Confirmation by real play, scouts, known parts, and `Discrete` states."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.learning import planner
from equipoise.continuous.learning.regression import fit_with_shocks
from equipoise.continuous.learning.trials import Candidate
from tests.fixtures.learning_environments import reaches_the_goal


class Machine(gymnasium.Env):
    """It earns 1 while it works, in state 5. Care keeps it working, and repair brings it back."""

    observation_space = gymnasium.spaces.Discrete(2, start=4)
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self):
        self.steps, self.fine = 0, 0.0  # a fine for the steps that 400 keep for the last trials

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.works = 1
        return 5, {}

    def step(self, action):
        effort, self.steps = float(action[0]), self.steps + 1
        reward = self.works - effort**2 - self.fine * (self.steps > 344)
        self.works = int(self.np_random.random() < self.chance(self.works, effort))
        return 4 + self.works, reward, False, False, {}

    @staticmethod
    def chance(works, effort):
        return 0.6 + 0.4 * effort if works else 0.9 * effort

    @classmethod
    def value(cls, efforts):
        chances = np.array([cls.chance(works, efforts[works]) for works in (0, 1)])
        moves = np.column_stack([1 - chances, chances])
        return np.linalg.solve(np.eye(2) - 0.8 * moves, [0, 1] - np.square(efforts))[1]


def test_discrete_states_with_box_actions_are_learned_saved_and_resumed(tmp_path):
    options = {"steps": 3000, "discount": 0.8, "checkpoint": tmp_path / "run"}
    result, grid = eq.learn(Machine(), **options), np.linspace(0, 1, 41)
    best = max(Machine.value([a, b]) for a in grid for b in grid)
    efforts = result.policy([[4], [5]])
    assert Machine.value(efforts[:, 0]) > best - 0.02
    assert abs(result.real_play.values[0] - best) < 3 * result.real_play.errors[0]
    assert result.certificate.holds
    eq.save(result, tmp_path / "machine.eqp")
    for other in eq.load(tmp_path / "machine.eqp"), eq.learn(Machine(), **options):
        assert np.array_equal(other.policy([[4], [5]]), efforts)
        assert other.real_play == result.real_play


def test_a_model_that_real_play_contradicts_is_not_certified(tmp_path):
    env = Machine()
    env.fine = 3.0
    result = eq.learn(env, steps=400, discount=0.8)
    assert "real play contradicts the model" in result.doubt
    assert not result.certificate.holds and result.certificate.defect == result.doubt
    eq.save(result, tmp_path / "machine.eqp")
    assert eq.load(tmp_path / "machine.eqp").doubt == result.doubt


def test_an_earlier_candidate_that_plays_better_is_returned(monkeypatch):
    conclude = planner.Planner.conclude

    def spoiled(self, rows):
        found = conclude(self, rows)
        wasteful = found.candidate.rule._replace(actions=np.ones((2, 1)))
        return found._replace(candidate=Candidate(wasteful))

    monkeypatch.setattr(planner.Planner, "conclude", spoiled)
    result = eq.learn(Machine(), steps=1000, discount=0.8)
    assert Machine.value(result.policy([[4], [5]])[:, 0]) > 2.5


def test_a_policy_that_was_never_tried_says_so():
    result = eq.learn(Machine(), steps=20, discount=0.8)
    assert result.real_play is None and "no steps were left" in result.doubt


def test_a_time_limit_leaves_a_policy_that_was_tried():
    result = eq.learn(Machine(), steps=10**9, discount=0.8, time_limit=4)
    assert result.stopped == "time limit"
    assert (result.real_play is None) <= (result.doubt is not None)


@pytest.mark.slow
def test_scouts_find_a_distant_reward():
    result = eq.learn(gymnasium.make("MountainCarContinuous-v0"), steps=2000, discount=0.99)
    assert reaches_the_goal(result.policy, 3) == 1


class Pond(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(0.05, 0.9, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.x = np.ones(1)
        return self.x, {}

    def step(self, action):
        reward, self.x = np.log(action * self.x).item(), 2 * ((1 - action) * self.x) ** 0.6
        return self.x, reward, False, False, {}


@pytest.mark.slow
def test_a_known_form_needs_few_steps():
    method = eq.ModelBased(
        rewards=lambda x, u, _: jnp.log(u * x),
        dynamics=lambda x, u, own: own[0] * ((1 - u) * x) ** own[1],
        parameters=[1, 1],
    )
    result = eq.learn(Pond(), steps=20, discount=0.9, method=method)
    assert result.parameters == pytest.approx((2, 0.6))
    assert result.policy([1.0]) == pytest.approx([1 - 0.9 * 0.6], abs=0.02)


class Tank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 0.2, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.x, self.left = np.ones(1), 3
        return self.x, {}

    def step(self, action):
        self.x, self.left = self.x + action, self.left - 1
        reward = -(action[0] ** 2) - (self.x[0] ** 2 if not self.left else 0)
        return self.x, reward, False, not self.left, {}


@pytest.mark.slow
def test_episodes_of_a_fixed_length_are_learned_as_a_horizon(tmp_path):
    result = eq.learn(Tank(), steps=200, discount=1, horizon=3)
    eq.save(result, tmp_path / "tank.eqp")
    policy = eq.load(tmp_path / "tank.eqp").policy
    # With k steps left, the best action is -x / (k + 1).
    assert policy([[1], [0.75], [0.5]], np.arange(3)) == pytest.approx(-0.25, abs=0.02)
    assert result.real_play.values == pytest.approx([-0.25], abs=0.002)
    assert result.model.horizon == 3 and result.doubt is None
    with pytest.raises(eq.InputError, match="the horizon is 4, but an episode was truncated at 3"):
        eq.learn(Tank(), steps=200, discount=1, horizon=4)


@pytest.mark.parametrize(
    ("env", "known", "message"),
    [
        (Pond, {"rewards": 3}, "rewards must be a function"),
        (Pond, {"parameters": [1]}, "so give that too"),
        (Pond, {"rewards": lambda x, u, _: jnp.ones(2)}, "one reward per agent"),
        (Pond, {"dynamics": lambda x, u, _: np.sqrt(x)}, "jax.numpy"),
        (Pond, {"rewards": lambda x, u, _: jnp.log(-u)}, "rewards is not finite at x"),
        (Machine, {"rewards": lambda x, u, _: u}, "not Discrete ones"),
    ],
)
def test_a_bad_known_part_is_refused(env, known, message):
    with pytest.raises(eq.InputError, match=message):
        eq.learn(env(), steps=20, discount=0.9, method=eq.ModelBased(**known))


class Speeding(gymnasium.Env):
    """The speed u pays u, and crashes with the chance u^2 / 100. The best is 0.25."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,), float)
    action_space = gymnasium.spaces.Box(0, 1, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        after, speed = self.np_random.uniform(-1, 1, 1), float(action[0])
        return after, speed - 200 * (self.np_random.random() < speed**2 / 100), False, False, {}


def test_a_few_crashes_leave_the_policy_in_doubt():
    result = eq.learn(Speeding(), steps=1500, discount=0.9, seed=1)
    assert "too noisy" in result.doubt


@pytest.mark.slow
def test_enough_crashes_teach_a_safe_speed():
    speeds = eq.learn(Speeding(), steps=30_000, discount=0.9).policy(np.linspace([-1], [1]))
    assert speeds.mean() == pytest.approx(0.25, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_rare_shocks_do_not_drown_the_usual_output(seed):
    rng, at = np.random.default_rng(seed), np.linspace([0], [1])
    speeds = rng.random((20_000, 1))
    paid = speeds - 200 * (rng.random(speeds.shape) < speeds**2 / 100)
    best = at[fit_with_shocks(speeds, paid, rng)(at).argmax(), 0]
    assert best == pytest.approx(0.25, abs=0.15)
