import pytest

import equipoise as eq


def test_states_are_those_reachable_in_the_order_met():
    def step(stock, actions):
        left = stock - sum(actions)
        return actions, None if left < 0 else [(left, 0.25), (left, 0.25), (2, 0.5), (99, 0)]

    game = eq.games.from_rule(step, 2, lambda stock: [range(stock + 1), (0, 1)], 0.9)
    assert game.states == ("2", "1", "0")
    assert game.initial.tolist() == [1, 0, 0]
    assert game.actions[1] == (("0", "1"), ("0", "1"))
    assert game.rewards[1].tolist() == [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]
    rows = game.transitions[game.offsets[1] : game.offsets[2]].toarray()
    assert rows.tolist() == [[0.5, 0.5, 0], [0.5, 0, 0.5], [0.5, 0, 0.5], [0, 0, 0]]


def test_a_tuple_is_one_state_and_one_player_may_return_a_bare_reward():
    game = eq.games.from_rule(lambda state, _: (1, state[::-1]), (0, 1), [["go"]], 0.5)
    assert game.states == ("(0, 1)", "(1, 0)")
    assert game.reward_table.tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("step", "actions", "message"),
    [
        (lambda s, a: ([1], s), [[0], [0]], r"step\(0, \(0, 0\)\) returned .*2 players"),
        (lambda s, a: ([1], [s, s]), [[0]], "list of .state, probability. pairs"),
        (lambda s, a: None, [[0]], "returned None"),
        (lambda s, a: ([1], {s: 1.5}), [[0]], "state '0' .*sum to 1.5"),
        (lambda s, a: ([1], [(s, -0.5), (s, 1)]), [[0]], "-0.5"),
        (lambda s, a: ([float("nan")], s), [[0]], "nan in state '0'"),
        (lambda s, a: ([1], s + 1), [[0]], "more than 50 states"),
        (lambda s, a: ([1], s), ["up", "down"], "one list of actions per player"),
        (lambda s, a: ([1], s), lambda s: [[]], "no action"),
        (lambda s, a: ([1], s), [range(1000)] * 3, "the limit is"),
    ],
)
def test_a_wrong_rule_is_told_where(step, actions, message):
    with pytest.raises(eq.InputError, match=message):
        eq.games.from_rule(step, 0, actions, 0.9, max_states=50)
