import numpy as np
import pytest

import equipoise as eq


@pytest.fixture
def read(tmp_path):
    """Load a file that holds the given text or bytes."""

    def load(content, name="game.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return eq.load(path)

    return load


@pytest.fixture(scope="session")
def assert_same():
    def check(game, other):
        assert (game.states, game.players) == (other.states, other.players)
        assert game.actions == other.actions
        assert np.array_equal(game.reward_table, other.reward_table)
        assert np.array_equal(game.noise_table, other.noise_table)
        assert np.array_equal(game.transitions.toarray(), other.transitions.toarray())
        assert np.array_equal(game.discounts, other.discounts)
        assert np.array_equal(game.initial, other.initial)

    return check
