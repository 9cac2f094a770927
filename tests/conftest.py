import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A run in the background inherits an ignored Ctrl-C, which several tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside game files, which is no part of the project."""
    if not (folder := os.environ.get("EQUIPOISE_CORPUS")):
        pytest.skip("EQUIPOISE_CORPUS names no folder of outside game files")
    return Path(folder)
