import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.wrappers import TransformObservation

import equipoise as eq
from equipoise.learning.blackbox import BlackBox
from tests.fixtures.finite_environments import Corridor, MaskedRelay


@pytest.mark.parametrize(
    ("space", "observe", "last"),
    [
        (Tuple([Discrete(2), Discrete(3, start=4)]), lambda s: (s // 3, 4 + s % 3), "(1, 6)"),
        (Dict(a=Discrete(2), b=Discrete(3)), lambda s: {"b": s % 3, "a": s // 3}, "(1, 2)"),
        (MultiDiscrete([2, 3]), lambda s: np.array(divmod(s, 3)), "(1, 2)"),
        (Tuple([MultiBinary(1), Dict(b=Discrete(3))]), lambda s: ([s > 2], {"b": s % 3}), "(1, 2)"),
        (Box(-1, 4, (1,), np.int8), lambda s: np.array([s - 1], np.int8), "4"),
    ],
)
def test_observations_of_whole_numbers_are_numbered_in_c_order(space, observe, last):
    options = {"steps": 400, "discount": 0.9}
    result = eq.learn(TransformObservation(Corridor(6), observe, space), **options)
    assert result.model.states[-1] == last
    assert np.array_equal(result.values, eq.learn(Corridor(6), **options).values)


def test_blackjack_is_played_by_the_book():
    result = eq.learn(gymnasium.make("Blackjack-v1"), steps=20_000, discount=0.99)
    hands = [(20, 10, 0), (19, 10, 0), (8, 10, 0), (11, 10, 0)]
    hits = [result.policy[result.model.state_index(hand)][1] for hand in hands]
    assert hits == pytest.approx([0, 0, 1, 1], abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"box_state": True}, {"length": 3}])
def test_masks_in_observations_are_kept_and_may_be_empty_on_the_last_step(options):
    result = eq.learn(MaskedRelay(**options), steps=600, discount=0.5)
    assert [own.argmax() for own in result.policy] == [4, 8, 0]
    assert result.values[0] == pytest.approx((1 + 0.5 * 2) / (1 - 0.5**3))


def test_a_state_that_only_ends_episodes_is_unknown():
    bound = eq.learn(MaskedRelay(length=2), steps=3000, discount=0.5).certificate
    assert (bound.unseen, bound.holds) == ((2,), False)


@pytest.mark.parametrize("seen", [(0, 3), (0,), (0, 0.5), None, "ab"])
def test_an_observation_outside_its_space_is_named(seen):
    env = TransformObservation(Corridor(6), lambda _: seen, Tuple([Discrete(2), Discrete(3)]))
    with pytest.raises(eq.EnvironmentFailed, match="is outside its space"):
        eq.learn(env, steps=10, discount=0.9)


@pytest.mark.parametrize(
    "space", [Text(3), Tuple([Discrete(2), Box(0, 1)]), Box(0, 255, (8, 8), np.uint8)]
)
def test_observations_that_cannot_be_numbered_are_refused(space):
    with pytest.raises(eq.InputError, match="does not support the observation space"):
        eq.learn(TransformObservation(Corridor(6), str, space), steps=10, discount=0.9)


def test_box_actions_get_the_flattened_observation():
    env = gymnasium.make("Pendulum-v1")
    space = Dict(angle=Box(-1, 1, (2,)), speed=Tuple([Box(-8, 8)]))
    box = BlackBox(
        TransformObservation(env, lambda x: {"speed": (x[2:],), "angle": x[:2]}, space), 1
    )
    assert (box.kind, box.state_spaces) == ("continuous", [env.observation_space])
    assert np.array_equal(box.reset(1).states[0], env.reset(seed=1)[0])
