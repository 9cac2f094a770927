import functools
import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.cli import main
from equipoise.continuous import fingerprint
from equipoise.core.digests import digest

GRID = {"discount": [0.9, 0.99], "cap": [0.9, 0.95]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


def trade_off(**options):
    return eq.sweep(
        eq.games.collect_and_explore,
        lambda cap: eq.Correlated(eq.Welfare(), [eq.Share(["100", "010", "001"]) <= cap]),
        GRID,
        **options,
    )


def test_every_executor_gives_the_same_table(threads, cache):
    local = trade_off(workers=2)
    assert local.succeeded
    assert local.columns["cap"] == [0.9, 0.95, 0.9, 0.95]
    alone = eq.solve(
        eq.games.collect_and_explore(discount=0.9),
        eq.Correlated(eq.Welfare(), [eq.Share(["100", "010", "001"]) <= 0.9]),
    )
    assert local.rows[0]["welfare"] < local.rows[1]["welfare"]
    assert local.rows[0]["welfare"] == pytest.approx(alone.objective)
    assert trade_off(executor=threads) == local
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert trade_off(executor=pool) == local
    assert not list(cache.rglob("*.json"))


def test_a_failed_case_is_a_row_that_says_why(threads, tmp_path):
    def game(gain):
        return eq.games.fair_gamble(discount=1 / gain)

    def concept(gain):
        return eq.Correlated(subject_to=[eq.Share("table1") >= gain / 10])

    result = eq.sweep(game, concept, {"gain": [0, 1, 2, 9]}, executor=threads)
    assert result.columns["status"] == ["bad input", "bad input", "certified", "impossible"]
    assert "ZeroDivisionError" in result.rows[0]["reason"]
    assert result.columns["set_gain"] == [0, 1, 2, 9]
    assert len(result.plot().axes[0].lines[1].get_xdata()) == 3  # the crosses
    eq.save(result, tmp_path / "sweep.json")
    assert eq.load(tmp_path / "sweep.json") == result
    assert eq.to_frame(result).welfare.isna().tolist()[:3] == [True, True, False]


def test_a_store_resumes_only_the_same_problem(threads, tmp_path, monkeypatch):
    solved, solve = [], eq.solve
    monkeypatch.setattr(
        "equipoise.core.verbs.solve", lambda *a, **k: solved.append(1) or solve(*a, **k)
    )

    def count(raid):
        solved.clear()
        result = eq.sweep(
            lambda discount: eq.games.hunt(raid=raid, discount=discount),
            eq.Correlated(),
            {"discount": [0.5, 0.6]},
            executor=threads,
            store=tmp_path / "store",
        )
        assert result.succeeded
        return len(solved)

    assert (count(3), count(3), count(4)) == (2, 0, 2)
    damaged = next((tmp_path / "store").iterdir())
    damaged.write_text(damaged.read_text().replace('"welfare": ', '"welfare": 1'))
    assert count(4) == 1


def test_the_fingerprint_sees_a_continuous_games_constants():
    games = (
        eq.games.network_flow(),
        eq.games.network_flow(),
        eq.games.network_flow(weight=0.9 + 1e-12),
    )
    first, again, other = (digest(fingerprint(game)) for game in games)
    assert first == again != other


@pytest.mark.parametrize("array", [np.array, jnp.array])
@pytest.mark.parametrize("nest", [lambda function: function, jax.jit])
def test_the_fingerprint_sees_one_entry_of_a_large_array(array, nest):
    def marked(last):
        prices = array([1.0] * 499 + [last])
        price = nest(lambda x: jnp.asarray(prices)[x.astype(int)])
        box = eq.Box(0, 1)
        game = eq.ContinuousGame(
            rewards=lambda x, u, noise: price(x) * u,
            dynamics=lambda x, u, noise: x,
            actions=[box],
            states=box,
            initial=[0.5],
            discount=0.5,
        )
        return digest(fingerprint(game))

    assert marked(1.0) == marked(1.0) != marked(2.0)


def test_an_edited_measure_in_a_module_is_not_resumed(tmp_path, monkeypatch, threads):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for number in 1, 222:
        (tmp_path / "figures.py").write_text(f"def measure(solution): return {{'m': {number}}}")
        measure = importlib.import_module("figures").measure
        result = eq.sweep(
            "hunt", eq.Correlated(), measure=measure, store=tmp_path / "store", executor=threads
        )
        del sys.modules["figures"]
        assert result.columns["m"] == [number]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_after_jax_has_started(threads):
    expected = eq.sweep("duopoly", eq.Nash(), executor=threads)
    forks = multiprocessing.get_context("fork")
    with forks.Pool(1) as pool:
        for job in eq.games.duopoly, functools.partial(jnp.eye, 77):
            with pytest.raises(eq.InputError, match="spawn"):
                pool.apply_async(job).get(60)
    with ProcessPoolExecutor(1, forks) as pool:
        result = eq.sweep("duopoly", eq.Nash(), executor=pool)
    assert result.columns["welfare"] == pytest.approx(expected.columns["welfare"])


def test_dask_gets_the_game_once_and_a_closed_client_is_named():
    distributed = pytest.importorskip("distributed")
    game, given = eq.games.hunt(), []
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=1, host="127.0.0.1", protocol="tcp://", **options) as client:
        executor, submit = client.get_executor(), client.submit
        client.submit = lambda *call, **how: given.extend(call) or submit(*call, **how)
        assert eq.sweep(game, eq.Correlated(), seeds=range(4), executor=client).succeeded
        assert sum(isinstance(part, bytes) and len(part) > 1000 for part in given) == 1
        assert eq.sweep(game, eq.Correlated(), seeds=range(2), executor=executor).succeeded
        with (
            eq.show_progress(lambda _: client.close()),
            pytest.raises(eq.InputError, match="closed"),
        ):
            eq.sweep(game, eq.Correlated(), seeds=range(40), executor=executor)
    for closed in client, executor:
        with pytest.raises(eq.InputError, match="the Dask client is closed"):
            eq.sweep(game, eq.Correlated(), executor=closed)


def test_learning_and_measures(threads):
    result = eq.sweep(
        eq.games.hunt(discount=0.5),
        eq.Correlated(),
        seeds=[0, 1],
        learn_steps=300,
        measure=lambda learned: {"steps": learned.steps},
        executor=threads,
    )
    assert (result.columns["status"], result.columns["steps"]) == (["learned"] * 2, [300] * 2)
    assert result.rows[0]["welfare"] != result.rows[1]["welfare"]


def test_a_killed_worker_costs_only_its_own_case(tmp_path):
    def game(case):
        first_try = not (tmp_path / case).exists()
        (tmp_path / case).write_text(os.environ["NUMBA_NUM_THREADS"])
        if case == "always" or (case == "once" and first_try):
            os.kill(os.getpid(), signal.SIGKILL)
        return eq.games.fair_gamble()

    result = eq.sweep(game, eq.Correlated(), {"case": ["always", "once", "never"]}, workers=1)
    assert result.columns["status"] == ["failed", "certified", "certified"]
    assert "killed" in result.rows[0]["reason"]
    assert (tmp_path / "never").read_text() == "1"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ctrl_c_gives_the_table_so_far_and_a_second_run_resumes(tmp_path, cache):
    (tmp_path / "model.py").write_text(
        "import os, time, equipoise as eq\n"
        "def game(raid):\n"
        "    while raid == 2 and not os.path.exists('go'):\n"
        "        time.sleep(0.1)\n"
        "    return eq.games.hunt(raid=raid)\n"
    )
    line = "-m equipoise sweep model.py:game --set raid=1,2 --workers 1 --json"
    command = [sys.executable, *line.split()]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            wait_for(lambda: list(cache.rglob("case-*.json")))
        finally:
            process.send_signal(signal.SIGINT)
        rows = json.load(process.stdout)["rows"]
    assert (process.returncode, [row["status"] for row in rows]) == (1, ["certified", "not run"])
    (kept,) = cache.rglob("case-*.json")
    written = kept.stat().st_mtime_ns
    (tmp_path / "go").touch()
    ran = subprocess.run([*command, "--store", kept.parent], cwd=tmp_path, capture_output=True)
    assert (ran.returncode, json.loads(ran.stdout)["rows"][0]) == (0, rows[0])
    assert kept.stat().st_mtime_ns == written


def test_workers_leave_when_their_sweep_is_killed(tmp_path):
    (tmp_path / "model.py").write_text(
        "import os, signal, time\n"
        "def game():\n"
        "    os.kill(os.getppid(), signal.SIGKILL)\n"
        "    time.sleep(100)\n"
    )
    command = [sys.executable, "-m", "equipoise", "sweep", "model.py:game"]
    # The pipes close only when the last process that holds them has gone.
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    assert ran.returncode == -signal.SIGKILL


def test_dask_with_a_worker_killed_on_the_way(tmp_path, threads, capsys):
    pytest.importorskip("distributed")
    (tmp_path / "model.py").write_text(
        "import os, signal, equipoise as eq\n"
        "def game(discount):\n"
        f"    if discount == 0.99 and not os.path.exists(mark := {str(tmp_path / 'killed')!r}):\n"
        "        os.mkdir(mark)\n"
        "        os.kill(os.getpid(), signal.SIGKILL)\n"
        "    return eq.games.collect_and_explore(discount=discount)\n"
    )
    contact = tmp_path / "scheduler.json"
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    with ExitStack() as stack:

        def dask(line):
            command = [sys.executable, "-m", "dask", *f"{line} {local}".split()]
            process = subprocess.Popen(
                [*command, "--scheduler-file", contact], cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        dask("scheduler --port 0")
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        workers = [dask("worker --nthreads 1 --no-nanny --local-directory .") for _ in range(2)]
        line = (
            "--maximize welfare --limit *1*<={lambda} --set discount=0.9,0.99 --set lambda=0.9,0.95"
        )
        address = json.loads(contact.read_text())["address"]
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "sweep",
                    f"{tmp_path}/model.py:game",
                    *line.split(),
                    "--json",
                    "--scheduler",
                    address,
                ]
            )
        assert sum(worker.poll() is not None for worker in workers) == 1
    rows = json.loads(capsys.readouterr().out.replace('"lambda"', '"cap"'))["rows"]
    assert rows == list(trade_off(executor=threads).rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"size": [1]}}, "no parameter 'size'"),
        ({"grid": {"raid": 3}}, "list of values"),
        ({"grid": {"raid": []}}, "no value"),
        ({"grid": {"raid": range(1000), "discount": range(1000)}}, "the limit is"),
        ({"seeds": [-1]}, "seed"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_input_is_refused_before_any_work(options, message):
    with pytest.raises(eq.InputError, match=message):
        eq.sweep("hunt", eq.Correlated(), **options)
