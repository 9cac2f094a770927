import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from tests.fixtures.learning_environments import Network, NetworkEnv, pendulum_return
from tests.fixtures.learning_families import TUNING, FamilyEnv

OPTIMUM = 16.3755  # of `Network().value` over 1,000 runs, for the solver's policy


class Walk(gymnasium.Env):
    """Each step pays for going right, but play ends past 1."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-0.3, 0.3, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(0, 0.9, 1)
        return self.x, {}

    def step(self, action):
        self.x = self.x + action
        return self.x, 1 + 0.2 * float(self.x[0]), bool(self.x[0] > 1), False, {}


class Disc(gymnasium.Env):
    """The best action, (1, 1), lies outside the unit disc."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-2, 2, (2,))
    worst = -1.0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        action = action.astype(float)
        self.worst = max(self.worst, action @ action - 1)
        return np.zeros(1, np.float32), -((action - 1) ** 2).sum(), False, False, {}


@pytest.mark.slow
def test_network_flow_is_learned_without_a_violation():
    network = Network()
    env = NetworkEnv(network)
    result = eq.learn(env, steps=1000, discount=0.9, constraints=network.constraints)
    assert (env.steps, env.violations, result.violations) == (1000, 0, 0)
    assert network.value(result.policy, 1000) >= 0.999 * OPTIMUM
    assert result.objective == pytest.approx(OPTIMUM, abs=0.3)
    assert result.policy([5, 5]).shape == (4,)
    assert result.policy(np.zeros((3, 2))) == pytest.approx(np.zeros((3, 4)))


@pytest.mark.slow
def test_kinked_sales_are_learned():
    family = TUNING["shops"]
    result = eq.learn(FamilyEnv(family), steps=1000, discount=family.discount)
    constant, optimum = 20.579, 22.494  # `family.best_constant()` and `family.optimum()`
    assert family.value(result.policy) - constant > 0.95 * (optimum - constant)
    (value,), (error,), _ = result.real_play
    assert result.doubt is None and abs(value - optimum) < 3 * error < 6


@pytest.mark.slow
def test_unknown_constraints_are_learned_from_info():
    network = Network()
    env = NetworkEnv(network)
    result = eq.learn(env, steps=600, discount=0.9)
    assert 0 < result.violations == env.violations < 30
    assert network.value(result.policy, 1000) >= 0.995 * OPTIMUM
    states = np.vstack([np.random.default_rng(0).uniform(0, 5, (100, 2)) ** 2 / 5, [0, 0]])
    assert max(network.constraints(x, result.policy(x)).max() for x in states) <= 1e-9


@pytest.mark.slow
def test_a_curved_constraint_is_kept_through_rounding():
    env = Disc()
    result = eq.learn(env, steps=100, discount=0.0, constraints=lambda x, u: jnp.sum(u**2) - 1)
    assert env.worst <= 0
    assert result.policy([0.0]) == pytest.approx([0.5**0.5] * 2, abs=0.02)


@pytest.mark.slow
def test_the_pendulum_swings_up():
    result = eq.learn(gymnasium.make("Pendulum-v1"), steps=1000, discount=0.99)
    assert pendulum_return(result.policy) > -170


@pytest.mark.slow
def test_termination_is_avoided_where_it_costs():
    result = eq.learn(Walk(), steps=400, discount=0.9)
    x = np.array([0.0])
    for _ in range(20):
        x = x + result.policy(x)
    assert 0.6 < x[0] < 1


@pytest.mark.slow
def test_the_fitted_duopoly_has_its_potential_and_its_nash_equilibrium():
    env, x = eq.as_pettingzoo(eq.games.duopoly()), [1.0, 1.0]
    optimum = eq.learn(env, steps=300, discount=0.96)
    assert optimum.concept == eq.PotentialOptimum()
    assert optimum.policy(x) == pytest.approx([0.25] * 2, abs=0.015)
    nash = eq.learn(env, steps=300, discount=0.96, concept=eq.Nash())
    assert nash.policy(x) == pytest.approx([0.66847 - 0.29512 - 0.07585] * 2, abs=1e-3)
    assert nash.certificate.holds and nash.certificate.kind == "estimate"


@pytest.mark.slow
def test_a_nash_policy_that_avoids_an_early_end_can_be_saved(tmp_path):
    result = eq.learn(Walk(), steps=100, discount=0.5, concept=eq.Nash())
    eq.save(result, tmp_path / "walk.eqp")
    x = np.linspace(0, 1, 9)[:, None]
    assert eq.load(tmp_path / "walk.eqp").policy(x).tolist() == result.policy(x).tolist()


@pytest.mark.slow
def test_a_game_without_a_potential_is_told_apart():
    game = eq.ContinuousGame(
        rewards=lambda x, u, _: jnp.array([u[0] * u[1], -u[0] * u[1]]) - u**2 - x[0] ** 2,
        dynamics=lambda x, u, _: 0.5 * x + u.sum(),
        actions=[eq.Box(-1, 1)] * 2,
        states=eq.Box(-np.inf, np.inf),
        region=eq.Box(-1, 1),
        initial=[1.0],
        discount=0.8,
    )
    with pytest.raises(eq.InputError, match="use as_pettingzoo"):
        eq.as_gymnasium(game)
    with pytest.raises(eq.InputError, match="the fitted game has no potential"):
        eq.learn(eq.as_pettingzoo(game), steps=40, discount=0.8, concept=eq.PotentialOptimum())


def test_exa_finds_a_limit_by_its_penalty_and_reports_its_violations():
    class Line(Disc):
        action_space = gymnasium.spaces.Box(0, 1, (1,))

        def step(self, action):
            info = {"constraints": [action[0] - 0.3]}
            return np.zeros(1, np.float32), action[0], False, False, info

    method = eq.Exa(state_points=3, neighbours=2, action_points=11, rate=1, penalty_weight=3)
    result = eq.learn(Line(), steps=20_000, discount=0.5, method=method)
    assert 0.2 < result.policy.rule(np.zeros(1))[0] < 0.33
    assert result.policy([0.0])[0] <= 0.3
    assert 0 < result.violations < 5000
    assert result.certificate is None and result.model is None


class Pair:
    """A PettingZoo environment without a state: each agent sees and steers its own number.

    Play ends one time in five, so that the discount 0.9 acts as 0.72.
    """

    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def action_space(self, agent):
        return gymnasium.spaces.Box(-2, 2, (1,), np.float64)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.x = {agent: self.rng.uniform(-1, 1, 1) for agent in self.possible_agents}
        return self.x, {}

    def step(self, actions):
        rewards = {agent: -(x[0] ** 2) - actions[agent][0] ** 2 for agent, x in self.x.items()}
        self.x = {agent: x + actions[agent] for agent, x in self.x.items()}
        ends = dict.fromkeys(self.x, self.rng.random() < 0.2), dict.fromkeys(self.x, False)
        return self.x, rewards, *ends, {}


@pytest.mark.slow
def test_separate_observations_and_endings_serve_a_nash_equilibrium():
    result = eq.learn(Pair(), steps=1000, discount=0.9, concept=eq.Nash())
    # Each agent's Riccati equation at the discount 0.72 gives the gain 0.523.
    assert result.policy([0.5, -0.5]) == pytest.approx([-0.262, 0.262], abs=0.04)


class Stock(gymnasium.Env):
    """A stock that is refilled at random. No more than is there may be taken."""

    observation_space = gymnasium.spaces.Box(0, 2, (1,), np.float64)
    action_space = gymnasium.spaces.Box(0, 2, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.left = np.ones(1), 20
        return self.x, {}

    def step(self, action):
        self.x = (self.x - action + self.np_random.uniform(-0.1, 1.5)).clip(0, 2)
        self.left -= 1
        return self.x, float(action[0]), False, not self.left, {}


@pytest.mark.slow
def test_a_verdict_is_given_though_no_action_is_feasible_beyond_the_states_limits():
    result = eq.learn(Stock(), steps=600, discount=0.8, constraints=lambda x, u: u - x)
    assert result.policy([1.0]) == pytest.approx([1.0], abs=0.01)
    assert result.certificate.holds
