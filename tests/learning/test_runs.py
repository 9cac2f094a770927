"""Refusals, failing environments, stops and checkpoints."""

import shutil
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from pettingzoo.classic.rps import rps

import equipoise as eq
from tests.fixtures.learning_environments import Network, NetworkEnv


class Sabotage(gymnasium.Wrapper):
    """Passes the reply of one step through `spoil`, which a checkpoint does not see."""

    def __init__(self, env, step, spoil):
        super().__init__(env)
        self.left, self.accident = step, spoil

    def step(self, action):
        reply = self.env.step(action)
        self.left -= 1
        return reply if self.left else self.accident(*reply)


def lake():
    return gymnasium.make("FrozenLake-v1")


def interrupt(*reply):
    signal.raise_signal(signal.SIGINT)
    return reply


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda *reply: 1 / 0, "step raised ZeroDivisionError"),
        (lambda state, reward, *rest: (state, np.nan, *rest), "a reward is nan"),
        (lambda state, reward, *rest: (state, [1, 2], *rest), "a reward must be one number"),
        (lambda state, *rest: (16, *rest), "no whole number from 0 to 15"),
        (lambda state, *rest: (np.nan, *rest), "no whole number from 0 to 15"),
        (lambda state, *rest: (np.zeros(2), *rest), "no whole number from 0 to 15"),
        (lambda *reply: reply[:4], "step must return 5 values"),
    ],
)
def test_a_failing_finite_environment_keeps_what_was_learned(spoil, message):
    with pytest.raises(eq.EnvironmentFailed, match=f"at step 1,550: .*{message}") as caught:
        eq.learn(Sabotage(lake(), 1550, spoil), steps=3000, discount=0.9)
    assert caught.value.result.policy.sum(axis=1) == pytest.approx(1)
    assert caught.value.result.values[0, 0] > 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state, *rest: (state * np.nan, *rest), "the state is not finite"),
        (lambda state, *rest: (state[:1], *rest), r"the state has the shape \(1,\), not \(2,\)"),
        (lambda *reply: (*reply[:4], {"constraints": [0]}), "has 1 values, and had 4 before"),
    ],
)
def test_a_failing_continuous_environment_is_named(spoil, message):
    env = Sabotage(NetworkEnv(Network()), 2, spoil)
    with pytest.raises(eq.EnvironmentFailed, match=message) as caught:
        eq.learn(env, steps=100, discount=0.9)
    assert caught.value.result is None


@pytest.mark.slow
def test_a_continuous_run_resumes_after_its_environment_fails(tmp_path):
    network = Network()
    options = {"steps": 300, "discount": 0.9, "checkpoint": tmp_path / "run"}
    with pytest.raises(eq.EnvironmentFailed) as caught:
        eq.learn(Sabotage(NetworkEnv(network), 281, lambda *_: None), **options)
    assert network.value(caught.value.result.policy, 100) > 15.5
    again = Sabotage(NetworkEnv(network), -1, None)
    result = eq.learn(again, **options)
    assert (again.env.steps, result.steps) == (19, 300)
    assert network.value(result.policy, 100) > 15.5


@pytest.mark.parametrize("method", [None, eq.DBCPI(td_steps=100)])
def test_a_stopped_run_resumes_where_it_was(tmp_path, method):
    options = {"steps": 1500, "discount": 0.9, "method": method}
    whole = eq.learn(Sabotage(lake(), -1, None), **options)
    options["checkpoint"] = tmp_path / "run.eqp"
    stopped = eq.learn(Sabotage(lake(), 700, interrupt), **options)
    assert (stopped.stopped, stopped.steps) == ("interrupted", 700)
    env = Sabotage(lake(), -1, None)
    resumed = eq.learn(env, **options)
    assert (resumed.stopped, resumed.steps, -1 - env.left) == (None, 1500, 800)
    assert np.array_equal(resumed.model.reward_table, whole.model.reward_table)
    assert (resumed.model.transitions != whole.model.transitions).nnz == 0


def test_a_hung_environment_can_be_left_without_losing_the_run(tmp_path):
    options = {"discount": 0.9, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        eq.learn(Sabotage(lake(), 750, lambda *r: interrupt(*interrupt(*r))), steps=900, **options)
    assert eq.learn(Sabotage(lake(), -1, None), steps=1, **options).steps == 750


def test_exa_resumes_exactly(tmp_path):
    def run(steps, checkpoint=None):
        method, env = eq.Exa(action_points=3), NetworkEnv(Network())
        return eq.learn(env, steps=steps, discount=0.9, method=method, checkpoint=checkpoint)

    run(500, tmp_path / "run")
    resumed, whole = run(1000, tmp_path / "run"), run(1000)
    assert resumed.history == whole.history
    assert np.array_equal(resumed.policy.rule.actions, whole.policy.rule.actions)


def test_a_checkpoint_of_something_else_is_refused_and_left_alone(tmp_path):
    def run(game, path, discount=0.9):
        return eq.learn(eq.as_pettingzoo(game), steps=50, discount=discount, checkpoint=path)

    game, other = (eq.FiniteGame.normal_form(np.eye(2)[None].repeat(2, 0) * k) for k in (1, 2))
    run(game, tmp_path / "run")
    eq.save(game, tmp_path / "game.eqp")
    (tmp_path / "notes").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ((other, tmp_path / "run"), "whose environment was"),
        ((game, tmp_path / "run", 0.8), "whose discount was 0.9"),
        ((game, tmp_path / "game.eqp"), "not a checkpoint"),
        ((game, tmp_path / "notes"), "damaged"),
    ]:
        with pytest.raises(eq.InputError, match=message):
            run(*arguments)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


class Scaled(gymnasium.RewardWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


class Rooms(gymnasium.Env):
    """Each action is the number of the room to go to."""

    observation_space = action_space = gymnasium.spaces.Discrete(3, start=1)

    def __init__(self, room=3, prize=1):
        self.room, self.prize = room, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 3
        return self.room, {}

    def step(self, action):
        self.room = int(action)
        return self.room, float(self.prize), False, False, {}


def timed_lake(**options):
    return wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1", **options))


@pytest.mark.parametrize(
    ("first", "same", "other", "message"),
    [
        (lake, lambda: timed_lake(render_mode="ansi_list"), lambda: Scaled(lake(), 1), "wrappers"),
        (lambda: timed_lake(render_mode="ansi"), lake, lambda: timed_lake(map_name="8x8"), "8x8"),
        (lambda: Scaled(lake(), 2), None, lambda: Scaled(lake(), -2), "factor of Scaled"),
        (
            lambda: wrappers.TransformReward(lake(), lambda reward: 2 * reward),
            None,
            lambda: wrappers.TransformReward(lake(), lambda reward: 3 * reward),
            "func of TransformReward",
        ),
        (
            lambda: wrappers.ClipReward(lake(), 0, 1),
            None,
            lambda: wrappers.ClipReward(lake(), 0, 0.5),
            "of ClipReward",
        ),
        (lambda: Rooms(room=0), lambda: Rooms(room=2), lambda: Rooms(prize=2), "prize of Rooms"),
    ],
)
def test_a_checkpoint_resumes_only_the_same_play(first, same, other, message, tmp_path):
    options = {"discount": 0.5, "checkpoint": tmp_path / "run"}
    eq.learn(first(), steps=60, **options)
    assert eq.learn((same or first)(), steps=1, **options).steps == 60
    with pytest.raises(eq.InputError, match=message):
        eq.learn(other(), steps=1, **options)


def test_labels_are_the_numbers_that_the_environment_uses():
    result = eq.learn(Rooms(), steps=500, discount=0.9, concept=eq.Correlated(eq.Share(["2"])))
    assert result.model.states == result.model.actions[0][0] == ("1", "2", "3")
    assert result.objective == pytest.approx(0.9)
    assert result.policy[2] == pytest.approx([0, 1, 0], abs=1e-6)
    with pytest.raises(eq.InputError, match="state 2 is ambiguous"):
        eq.learn(Rooms(), steps=500, discount=0.9, concept=eq.Correlated(eq.Share([2])))


def test_a_time_limit_ends_a_run_of_any_length():
    result = eq.learn(lake(), steps=10**12, discount=0.9, time_limit=1)
    assert (result.stopped, result.policy.sum(axis=1)) == ("time limit", pytest.approx(1))


@pytest.mark.slow
def test_ctrl_c_in_continuous_learning_starts_no_search(monkeypatch):
    for name in "nash_policy", "fitted_potential":
        monkeypatch.setattr(f"equipoise.continuous.learning.planner.{name}", pytest.fail)
    game = eq.games.network_flow()
    env, steps = eq.as_pettingzoo(game), iter(range(10**6))
    step = env.step
    env.step = lambda actions: interrupt(*step(actions)) if next(steps) == 99 else step(actions)
    result = eq.learn(env, steps=10**6, discount=0.9, constraints=game.feasible.margins)
    assert (result.stopped, result.steps) == ("interrupted", 100)
    x = game.initial[None]
    assert (game.feasible.excess(x, result.policy(x)) <= 1e-6).all()


def test_ctrl_c_leaves_the_search_in_the_fitted_game(monkeypatch):
    def search(*_):
        interrupt()
        pytest.fail("the search went on")

    monkeypatch.setattr("equipoise.continuous.learning.planner.nash_policy", search)
    game = eq.games.duopoly()
    result = eq.learn(eq.as_pettingzoo(game), steps=10, discount=0.9, concept=eq.Nash())
    assert (result.stopped, result.steps) == ("interrupted", 10)
    assert np.isfinite(result.policy(game.initial)).all()


def test_one_seed_gives_one_answer():
    first, again, other = (eq.learn(lake(), steps=2000, discount=0.9, seed=s) for s in (1, 1, 2))
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: gymnasium.make("CartPole-v1"), {}, "Discrete actions with observations of a"),
        (lambda: gymnasium.make_vec("FrozenLake-v1", 2), {}, "not a vector"),
        (rps.env, {}, "parallel form"),
        (lambda: eq.games.hunt(), {}, "as_pettingzoo"),
        (lake, {"steps": 0}, "steps must be a whole number"),
        (lake, {"discount": 1}, "discount must lie in"),
        (lake, {"confidence": 1}, "confidence must lie"),
        (lake, {"method": eq.Exa()}, "a finite environment takes"),
        (lake, {"concept": eq.PotentialOptimum()}, "belongs to continuous games"),
        (lake, {"constraints": abs}, "belongs to continuous environments"),
        (lake, {"concept": eq.Correlated(eq.Safety([99]))}, "unknown state 99"),
        (lake, {"method": eq.RewardPenalty()}, "needs the objective Safety"),
        (lake, {"method": eq.DBCPI(), "concept": eq.Nash()}, "learns correlated equilibria"),
        (lambda: NetworkEnv(Network()), {"method": eq.DBCPI()}, "takes the method Exa"),
        (lambda: NetworkEnv(Network()), {"concept": eq.Correlated()}, "not a correlated"),
        (lambda: NetworkEnv(Network(users=5)), {"method": eq.Exa()}, "lower state_points"),
        (lambda: NetworkEnv(Network()), {"constraints": lambda x, u: np.sqrt(u)}, "jax.numpy"),
        (lambda: NetworkEnv(Network()), {"constraints": lambda x, u: 1 + u}, "no action keeps"),
    ],
)
def test_bad_input_is_refused(make, options, message):
    with pytest.raises(eq.InputError, match=message):
        eq.learn(make(), **{"steps": 1000, "discount": 0.9} | options)


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_format_version_resumes(version, tmp_path):
    path = shutil.copy(Path(__file__).parent / f"v{version}-checkpoint.eqp", tmp_path)
    env = eq.as_pettingzoo(eq.games.collect_and_explore())
    result = eq.learn(env, steps=1, discount=0.99, checkpoint=path)
    assert result.steps == 500
    assert result.values == pytest.approx(160, rel=0.05)
