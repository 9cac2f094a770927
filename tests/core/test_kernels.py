import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from equipoise.core.kernels import _OPTIONS, is_finite, subroutine

CALLEE = """\
from constants import NUMBER
from equipoise.core.kernels import kernel
@kernel
def inner():
    return NUMBER
"""
CALLER = """\
from callee import inner, kernel
@kernel
def outer():
    return inner()
print(outer(), sum(outer.stats.cache_hits.values()) if hasattr(outer, "stats") else "plain")
"""


@pytest.fixture
def run(tmp_path):
    """Gives the result of a kernel that calls another, and how often the cache served it."""
    (tmp_path / "caller.py").write_text(CALLER, newline="\r\n")
    (tmp_path / "callee.py").write_text(CALLEE, newline="\r\n")

    def command(number, before=None, **variables):
        (tmp_path / "constants.py").write_text(f"NUMBER = {number}")
        return subprocess.check_output(
            [sys.executable, "-B", "caller.py"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables,
            preexec_fn=before,
            text=True,
        ).strip()

    return command


def test_the_cache_is_used_and_survives_damage_and_a_changed_constant(run, tmp_path):
    assert run(1) == "1 0"
    for path in (tmp_path / "cache").rglob("*.nbc"):
        whole = path.read_bytes()
        path.write_bytes(whole[:200] + bytes(1000) + whole[1200:])
    assert [run(1), run(1), run(2)] == ["1 0", "1 1", "2 0"]


def test_a_failed_write_leaves_no_old_code(run):
    resource = pytest.importorskip("resource")
    assert run(1) == "1 0"
    # Room for Numba's index, but not for the code that it points at.
    assert run(2, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))) == "2 0"
    assert run(2) == "2 0"


def test_without_compiling(run):
    assert run(1, NUMBA_DISABLE_JIT="1") == "1 plain"
    command = [sys.executable, "-m", "equipoise", "solve", "hunt", "--concept", "nash"]
    shown = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert shown.startswith(b"CERTIFIED")


def test_a_subroutine_is_compiled_once_and_python_can_call_it():
    @subroutine
    def entry(numbers, place):
        return numbers[place]

    numbers = np.array([1.0, 2.0, 4.0])
    assert numba.njit(lambda own, k: entry(own, 0) + entry(own, 1) + entry(own, k))(numbers, 2) == 7
    assert len(entry.compiled.signatures) == 1
    assert entry(numbers, 1) == 2


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf, 1.0])
def test_a_kernel_can_tell_whether_a_sum_is_finite(number):
    test = numba.njit(**_OPTIONS)(lambda a, b: is_finite(a + b))
    assert test(number, 1.0) == np.isfinite(number)
