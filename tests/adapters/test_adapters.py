import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

import equipoise as eq

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checkers' advice on style


def ragged_game():
    """Action sets differ by state, and play ends one time in four in state 1."""
    rewards = [np.arange(12.0).reshape(2, 2, 3), np.ones((2, 1, 2))]
    transitions = [np.full((2, 3, 2), 0.5), np.full((1, 2, 2), 0.375)]
    return eq.FiniteGame(rewards, transitions, 0.9)


@pytest.fixture(scope="module")
def network():
    return eq.games.network_flow()


@pytest.fixture(params=["gamble", "ragged", "network"])
def game(request):
    if request.param == "network":
        return request.getfixturevalue("network")
    return eq.games.fair_gamble() if request.param == "gamble" else ragged_game()


def test_pettingzoo_accepts_the_environment(game):
    parallel_api_test(eq.as_pettingzoo(game), num_cycles=60)
    parallel_seed_test(lambda: eq.as_pettingzoo(game))
    api_test(parallel_to_aec(eq.as_pettingzoo(game)), num_cycles=60)


def test_gymnasium_accepts_the_environment(game):
    check_env(eq.as_gymnasium(game), skip_render_check=True)


def test_one_seed_gives_one_episode(game):
    def episode(env):
        env.action_space.seed(0)
        seen = [env.reset(seed=3)[0]]
        for _ in range(20):
            state, reward, ended, _, info = env.step(env.action_space.sample())
            seen += [state, reward, info.get("constraints", 0)]
            if ended:
                seen.append(env.reset()[0])
        return np.hstack(seen)

    env = eq.as_gymnasium(game)
    assert np.array_equal(episode(env), episode(env))


def test_the_time_limit_truncates_and_does_not_terminate():
    env = eq.as_gymnasium(eq.games.hunt(), max_steps=3)
    env.reset(seed=0)
    assert [env.step([0, 0, 0])[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    with pytest.raises(eq.InputError, match="call reset"):
        env.step([0, 0, 0])


def test_play_ends_as_often_as_the_game_says():
    env, ends = eq.as_gymnasium(ragged_game()), []
    state, _ = env.reset(seed=0)
    for _ in range(4000):
        following, _, ended, truncated, _ = env.step([0, 0])
        ends += [ended] * int(state)
        assert state or not ended
        state = env.reset()[0] if ended or truncated else following
    assert np.mean(ends) == pytest.approx(0.25, abs=0.04)


def test_the_reward_is_the_potential(network):
    env = eq.as_gymnasium(network)
    env.reset(seed=0)
    _, reward, _, _, info = env.step([0.04, 0.05, 0.1, 0.15])
    assert reward == pytest.approx(0.9 * (0.3 + 0.5) + 0.1 * 10)
    assert info["rewards"] == pytest.approx([1.27, 1.45])
    assert info["constraints"].max() <= 0


def test_an_infeasible_action_is_reported_and_not_played(network):
    env = eq.as_gymnasium(network)
    env.reset(seed=0)
    _, reward, _, _, info = env.step([0.4, 0.4, 0.4, 0.4])
    assert info["constraints"].max() == pytest.approx(0.4)
    assert reward == pytest.approx(2 * 0.9 * 0.4**0.5 + 1)


@pytest.mark.parametrize("action", [[0, 0], [0, 0, 2], [0, -1, 0], [0.5, 0, 0], None])
def test_a_bad_finite_action_is_refused(action):
    env = eq.as_gymnasium(eq.games.hunt())
    env.reset()
    with pytest.raises(eq.InputError, match="are not in MultiDiscrete"):
        env.step(action)


@pytest.mark.parametrize("action", [[0.1], [np.nan] * 4, "most"])
def test_a_bad_continuous_action_is_refused(network, action):
    env = eq.as_gymnasium(network)
    env.reset()
    with pytest.raises(eq.InputError, match="the action"):
        env.step(action)
