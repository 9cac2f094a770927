"""The command line keeps what JAX compiles, in a private folder of bounded size."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from equipoise.core import jax_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves Linux's cache folder")

MODEL = """
import numpy as np, equipoise as eq
cost = np.load("cost.npy")
game = eq.ContinuousGame(
    rewards=lambda x, u, _: -cost @ x**2 - u**2, dynamics=lambda x, u, _: x + u,
    actions=[eq.Box(-np.inf, np.inf)], states=eq.Box(-np.inf, np.inf), region=eq.Box(-1, 1),
    initial=[1.0], discount=0.5)
"""
COUNTED = """
import atexit, logging, sys
from equipoise.cli import main
log, lines = logging.getLogger("jax._src.compiler"), []
log.setLevel("DEBUG")
log.addFilter(lambda record: lines.append(record.getMessage()))
atexit.register(lambda: print(sum("CACHE MISS" in line for line in lines), file=sys.stderr))
main()
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no JAX settings, whose process has not imported JAX."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    monkeypatch.setattr(os, "environ", plain | {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    return tmp_path / "equipoise" / "jax"


def test_a_second_run_compiles_nothing_but_what_is_damaged_or_changed(home, tmp_path):
    def run(cost):
        np.save(tmp_path / "cost.npy", [cost])
        line = [sys.executable, "-c", COUNTED, "solve", "model.py:game", "--json"]
        ran = subprocess.run(line, cwd=tmp_path, env=os.environ, capture_output=True, check=True)
        assert b"Warning" not in ran.stderr
        # The scalar Riccati equation at the discount 1/2 is p^2 + (1 - cost) p = 2 cost.
        value = -np.roots([1, 1 - cost, -2 * cost]).max()
        assert json.loads(ran.stdout)["values"] == pytest.approx([value])
        return int(ran.stderr.split()[-1])

    (tmp_path / "model.py").write_text(MODEL)
    assert run(1.0) > 0
    for entry in home.iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    assert run(3.0) > 0
    assert run(3.0) == 0
    assert home.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("obstacle", ["own folder", "turned off", "shared", "no folder"])
def test_the_cache_is_left_out(obstacle, home):
    if obstacle == "own folder":
        os.environ["JAX_COMPILATION_CACHE_DIR"] = "elsewhere"
    elif obstacle == "turned off":
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "False"
    elif obstacle == "shared":
        home.mkdir(parents=True)
        home.chmod(0o777)
    else:
        home.parent.write_text("a file")
    before = dict(os.environ)
    with jax_cache.kept_compilations():
        assert os.environ == before


def test_trimming_keeps_the_latest_entries(tmp_path):
    for age in range(5):
        (entry := tmp_path / f"{age}-cache").write_bytes(bytes(100_000))
        os.utime(entry, (1e9 - age, 1e9 - age))
    jax_cache.trim(tmp_path, 250_000)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["0-cache", "1-cache"]
