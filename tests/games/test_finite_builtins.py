import numpy as np
import pytest

import equipoise as eq
from tests.fixtures import families


@pytest.mark.parametrize("name", ["fair_gamble", "hunt", "collect_and_explore"])
def test_density_games_equal_their_arrays(name):
    game, arrays = getattr(eq.games, name)(), getattr(families, name)()
    assert np.array_equal(game.rewards, arrays.rewards)
    assert np.array_equal(game.transitions.toarray(), arrays.transitions.toarray())
    assert np.array_equal(game.initial, arrays.initial)
    assert game.discount == arrays.discount


def test_density_labels():
    assert eq.games.hunt().states == tuple(f"{state:03b}" for state in range(8))
    assert eq.games.collect_and_explore().states == ("000", "001", "010", "100")


def test_the_gamble_has_stakes_only_at_its_tables():
    game = eq.games.fair_gamble()
    assert game.noise_table[game.offsets[:-1]].tolist() == [[0, 0], [0, 0], [0.5, -0.5], [1, -1]]


@pytest.mark.parametrize(("side", "seed"), [(3, 0), (4, 5)])
def test_warehouse_equals_the_benchmark_family(side, seed):
    game, (arrays, unsafe) = eq.games.warehouse(side, seed), families.warehouse(side, seed)
    assert np.array_equal(game.rewards, arrays.rewards)
    assert abs(game.transitions - arrays.transitions).max() < 1e-15
    assert np.array_equal(game.initial, arrays.initial)
    assert [s for s, label in enumerate(game.states) if label.endswith("hazard")] == unsafe


def test_soccer_rules():
    game = eq.games.grid_soccer()
    assert len(game.states) == 20 * 19 * 2
    assert not game.reward_table.sum(axis=1).any()

    def outcome(state, *moves):
        rows = range(*game.offsets[game.state_index(state) :][:2])
        row = next(row for row in rows if game.joint_action(row) == moves)
        after = game.transitions[[row]]
        return game.reward_table[row, 0], {
            game.states[s]: p for s, p in zip(after.indices, after.data, strict=True)
        }

    assert outcome("e2-a1-A", "right", "stay") == (1, {"b3-d2-A": 0.5, "b3-d2-B": 0.5})
    assert outcome("e1-a1-A", "right", "stay") == (0, {"e1-a1-A": 1})
    assert outcome("b2-c2-A", "right", "stay") == (0, {"b2-c2-B": 1})
    assert outcome("b2-d2-A", "right", "left") == (0, {"c2-d2-A": 0.5, "b2-c2-B": 0.5})


@pytest.mark.parametrize("build", [eq.games.warehouse, eq.games.grid_soccer])
def test_a_floor_past_the_size_limit_is_refused(build):
    with pytest.raises(eq.InputError, match="the limit is"):
        build(10_000)
