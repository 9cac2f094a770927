import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import equipoise as eq

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A run in the background inherits an ignored Ctrl-C, which several tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests build the same games again and again, and no command may fill the user's own cache. Each
# worker has a folder of its own, so none reads an entry that is half written.
_compiled = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
if os.environ.get("JAX_COMPILATION_CACHE_DIR", "") in ("", os.environ.get("TESTS_JAX_CACHE")):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["TESTS_JAX_CACHE"] = _compiled.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside game files, which is no part of the project."""
    if not (folder := os.environ.get("EQUIPOISE_CORPUS")):
        pytest.skip("EQUIPOISE_CORPUS names no folder of outside game files")
    return Path(folder)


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
