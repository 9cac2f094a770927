"""What only a real process shows: its imports, and how it meets signals and limits."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import equipoise as eq
from tests.fixtures.families import random_game

HEAVY = {"numba", "jax", "highspy", "cvxpy", "pandas", "matplotlib", "equipoise.finite.solvers"}
LIST_IMPORTS = "import atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
PRESS_CTRL_C = """
import signal
from equipoise.core import progress
show, presses = progress.show_progress, [signal.SIGINT]
progress.show_progress = lambda _: show(lambda line: presses and signal.raise_signal(presses.pop()))
"""  # once, at the solver's first line of progress
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")


def start(line, before=""):
    script = f"import sys\n{before}\nfrom equipoise.cli import main\nmain()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script, *line.split()], text=True, **pipes)


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert "Traceback" not in err
    return process.returncode, out, err


@pytest.mark.parametrize(
    ("line", "status", "barred"),
    [
        ("--help", 0, HEAVY | {"numpy"}),
        ("solve hnut", 2, HEAVY | {"numpy"}),
        ("solve hunt --avoid 012", 2, HEAVY),
        ("solve wrong.csv", 2, HEAVY),
        ("solve ends.csv --out s.csv", 0, {"jax", "cvxpy", "pandas", "matplotlib"}),
        ("solve ends.csv --report s.html", 0, {"jax", "cvxpy"}),
    ],
)
def test_imports(line, status, barred, run):
    Path("wrong.csv").write_text(Path("ends.csv").read_text().replace("3,-3", "3,x"))
    ended, _, err = finish(start(line, LIST_IMPORTS))
    assert ended == status
    assert "typer" in err.split()
    assert not barred & set(err.split())


def test_the_module_runs():
    ran = subprocess.run([sys.executable, "-m", "equipoise", "--version"], capture_output=True)
    assert ran.stdout.startswith(b"equipoise ")


@posix
def test_a_failed_write_keeps_the_old_file_and_shows_the_result(run):
    assert run("solve hunt --out s.eqp").status == 0
    before = Path("s.eqp").read_bytes()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    status, out, err = finish(start("solve hunt --seed 1 --out s.eqp", limit))
    assert (status, out[:9]) == (2, "CERTIFIED")
    assert "cannot write s.eqp" in err
    assert Path("s.eqp").read_bytes() == before
    assert not list(Path().glob(".*"))


@posix
def test_a_reader_that_leaves_early_hides_no_fault(run):
    Path("full.eqp").symlink_to("/dev/full")
    for name, status in ("s.eqp", 0), ("full.eqp", 2):
        with start(f"solve hunt --out {name}") as process:
            process.stdout.close()
            assert ("No space left" in process.stderr.read()) == (status == 2)
        assert process.returncode == status
    assert eq.load("s.eqp").certified


@posix
def test_running_out_of_memory(run):
    Path("huge.py").write_text(
        "import numpy, resource\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))\n"
        "rewards = numpy.ones(2**31)\n"
    )
    status, _, err = finish(start("solve huge.py:game"))
    assert status == 2
    assert "out of memory" in err


@posix
def test_ctrl_c_while_building(run):
    Path("slow.py").write_text("import time\nprint('building', flush=True)\ntime.sleep(100)\n")
    process = start("solve slow.py:game")
    assert process.stderr.readline() == "building\n"
    process.send_signal(signal.SIGINT)
    status, _, err = finish(process)
    assert status == 130
    assert "interrupted" in err


@posix
def test_ctrl_c_while_solving_gives_the_best_candidate(run):
    eq.save(eq.FiniteGame(*random_game(100, (3, 3), seed=0)), "game.eqp")
    status, out, _ = finish(start("solve game.eqp --avoid 1? --json --out s.eqp", PRESS_CTRL_C))
    answer = json.loads(out)
    assert answer["stopped"] == eq.load("s.eqp").stopped == "interrupted"
    assert status == (0 if answer["certified"] else 1)


@posix
@pytest.mark.parametrize("line", ["solve", "learn --steps 200", "sweep --workers 1"])
def test_a_closed_pipe_for_both_streams_loses_no_file(line, run):
    Path("loud.py").write_text(
        "import sys, equipoise as eq\n"
        "def game():\n"
        "    print('building', flush=True)\n"
        "    print('still building', file=sys.stderr)\n"
        "    return eq.games.hunt()\n"
    )
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "equipoise", *line.split(), "loud.py:game", "--out", "s.eqp"]
    with open(writer) as closed:
        assert subprocess.run(command, stdout=closed, stderr=closed).returncode == 0
    assert eq.load("s.eqp")


def test_no_output_replaces_a_file_in_use_under_another_name(run):
    before = Path("ends.csv").read_bytes()
    if not Path("Ends.csv").exists():  # as on a file system that ignores case
        os.link("ends.csv", "Ends.csv")
    for line in (
        "solve ends.csv --out Ends.csv",
        "learn ends.csv --checkpoint Ends.csv",
        "learn ends.csv --out run.eqp --checkpoint Run.eqp",
    ):
        ran = run(line)
        assert (ran.status, "would overwrite" in ran.err) == (2, True)
    assert Path("Ends.csv").read_bytes() == before
