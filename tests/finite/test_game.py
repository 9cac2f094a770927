import pickle

import numpy as np
import pytest
from scipy import sparse

import equipoise as eq


def arguments(**changes):
    plain = {
        "rewards": np.arange(16.0).reshape(2, 2, 2, 2),
        "transitions": np.full((2, 2, 2, 2), 0.5),
        "discount": 0.9,
        "states": ["low", "high"],
        "players": ["row", "column"],
        "actions": [["up", "down"], ["left", "right"]],
    }
    return plain | changes


def with_entry(name, place, value):
    array = arguments()[name]
    array[place] = value
    return {name: array}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (with_entry("rewards", (1, 0, 1, 0), np.nan), r"'row' is nan in state 'high'.*down, left"),
        (with_entry("rewards", (0, 1, 0, 0), np.inf), "'column' is inf"),
        (
            with_entry("transitions", (0, 0, 1, 1), -0.1),
            r"'high' from state 'low'.*up, right.*-0.1",
        ),
        (with_entry("transitions", (1, 1, 1, 1), np.nan), "is nan"),
        (with_entry("transitions", (1, 0, 0, 0), 0.6), "state 'high'.*sum to 1.1"),
        ({"rewards": np.zeros((2, 3, 2, 2))}, r"rewards\[0\] has the shape \(3, 2, 2\)"),
        ({"rewards": [np.zeros((2, 2, 2)), [[1], [2, 3]]]}, r"rewards\[1\] must be a rectangular"),
        ({"rewards": []}, "one entry per state"),
        ({"rewards": None}, "one entry per state"),
        ({"rewards": np.zeros((2, 2, 2, 2), complex)}, "complex"),
        ({"transitions": np.zeros((2, 2, 2, 3))}, r"transitions\[0\] has the shape"),
        ({"transitions": sparse.csr_array((7, 2))}, r"\(7, 2\), not \(8, 2\)"),
        ({"discount": 1.5}, r"discount must lie in \[0, 1\)"),
        ({"discount": [0.5, -0.1]}, "player 'column'"),
        ({"discount": [0.5] * 3}, "one per player"),
        ({"discount": "high"}, "discount"),
        ({"initial": [0.5, 0.6]}, "sums to 1.1"),
        ({"initial": [1.5, -0.5]}, "'high' is -0.5"),
        ({"states": ["same", "same"]}, "repeats the label 'same'"),
        ({"actions": [["up"], ["left", "right"]]}, r"actions\[0\] has 1 labels"),
        ({"reward_noise": np.zeros((2, 2, 2, 3))}, "shape of rewards"),
    ],
)
def test_bad_input_names_the_place(changes, message):
    with pytest.raises(eq.InputError, match=message):
        eq.FiniteGame(**arguments(**changes))


def test_a_game_past_the_limit_is_refused_before_it_is_copied():
    with pytest.raises(eq.InputError, match="limit is 20,000,000"):
        eq.FiniteGame(np.broadcast_to(0.0, (10**6, 2, 1000, 1000)), None, 0.9)


def test_a_game_neither_changes_nor_shares_its_input():
    given = arguments(transitions=sparse.csr_array(np.full((8, 2), 0.5 + 2e-10)))
    game = eq.FiniteGame(**given)
    assert given["transitions"].data[0] == 0.5 + 2e-10
    assert not game.can_end
    assert game.transitions.sum(axis=1) == pytest.approx(1, abs=1e-15)
    given["rewards"][:] = 0
    assert game.rewards[1][1, 1, 1] == 15
    for own in game, pickle.loads(pickle.dumps(game)):
        with pytest.raises(ValueError, match="read-only"):
            own.rewards[0][0, 0, 0] = 1
        with pytest.raises(AttributeError, match="immutable"):
            own.initial = None


def test_action_sets_may_differ_by_state():
    rewards = [np.arange(12.0).reshape(2, 2, 3), np.ones((2, 1, 1))]
    game = eq.FiniteGame(rewards, [np.full((2, 3, 2), 0.4), [[[0, 1]]]], [0.5, 0.9])
    assert [own.tolist() for own in game.rewards] == [own.tolist() for own in rewards]
    assert game.can_end
    assert game.discount == (0.5, 0.9)
    assert game.joint_action(4) == ("1", "1")


def test_states_are_found_by_index_or_label_and_never_guessed():
    game = eq.FiniteGame(**arguments())
    assert game.state_index("high") == game.state_index(1) == 1
    with pytest.raises(eq.InputError, match="did you mean 'high'"):
        game.state_index("hihg")
    numbered = eq.FiniteGame(**arguments(states=[1, 2]))
    assert numbered.state_index(2) == 1
    with pytest.raises(eq.InputError, match="ambiguous"):
        numbered.state_index(1)
