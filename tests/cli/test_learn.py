import csv
import json
from types import SimpleNamespace

import pytest

from equipoise.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_learn_resumes_saves_and_plots(tmp_path, capsys):
    task = "hunt", "--avoid", "011,101,110,111"
    kept = "--checkpoint", tmp_path / "run.eqp"
    assert run("learn", *task, *kept, "--steps", 300) == 0
    assert "Seen too rarely" in capsys.readouterr().out
    files = "--out", tmp_path / "hunt.eqp", "--plot", tmp_path / "curve.png"
    assert run("learn", *task, *kept, *files, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["steps"], summary["kind"]) == (25_000, "estimate")
    assert summary["true_gap"] <= 1e-5 < summary["gap"]
    assert summary["gain"] < 10  # of a range of 610; the gap depends on which equilibrium is found
    assert run("learn", *task, *kept, "--steps", 300, "--json") == 0
    assert json.loads(capsys.readouterr().out)["steps"] == 25_000
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert run("certify", "hunt", tmp_path / "hunt.eqp", "--tolerance", 1e-5) == 0


def test_a_missed_tolerance_gives_status_1():
    assert run("learn", "hunt", "--steps", 500, "--tolerance", 0.01) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ("learn", "hunt", "--steps", 0),
        ("learn", "hunt", "--method", "exa"),
        ("learn", "hunt", "--checkpoint", "a.eqp", "--out", "a.eqp"),
        ("reproduce", "everything"),
        ("reproduce", "density", "--runs", 1),
    ],
)
def test_bad_input_gives_status_2(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(*arguments) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_reproduce_density(tmp_path):
    assert run("reproduce", "density", "--runs", 2, "--steps", 10_000, "--out", tmp_path) == 0
    rows = {(r["game"], r["requirement"], r["method"]): r for r in table(tmp_path / "density.csv")}
    assert len(rows) == 45
    # The start alone gives a density of 0.5.
    assert rows["hunt", "safety", "error at most 0.05"]["runs with a policy"] == "0"
    ours = rows["hunt", "safety", "default, a tenth of the steps"]
    assert float(ours["error"]) == pytest.approx(0.5) and ours["equilibria"] == "2"
    assert (tmp_path / "density.png").stat().st_size > 10_000


@pytest.mark.slow
def test_reproduce_network_flow(tmp_path):
    assert run("reproduce", "network-flow", "--runs", 100, "--steps", 2000, "--out", tmp_path) == 0
    rows = {row["method"]: row for row in table(tmp_path / "network-flow.csv")}
    assert float(rows["convex plan"]["value"]) == pytest.approx(16.3849, abs=1e-3)
    assert float(rows["default"]["% of the way from rule to optimum"]) > 80
    assert rows["default"]["violations in learning"] == "0"
    assert int(rows["Exa"]["violations in learning"]) > 1000


def test_ctrl_c_in_an_experiment_writes_no_table(tmp_path, monkeypatch):
    stopped = SimpleNamespace(stopped="interrupted")
    monkeypatch.setattr(
        "equipoise.reproduction.network_flow.best_candidate", lambda *_, **__: stopped
    )
    assert run("reproduce", "network-flow", "--out", tmp_path) == 130
    assert not list(tmp_path.iterdir())


def test_learning_takes_a_time_limit(capsys):
    assert run("learn", "hunt", "--steps", 10**12, "--time-limit", 1, "--json") == 1
    assert json.loads(capsys.readouterr().out)["stopped"] == "time limit"


def test_learn_takes_a_known_range_of_rewards(capsys):
    summaries = []
    for known in (), ("--reward-range=-1e5,1e5",):
        assert run("learn", "hunt", "--steps", 2000, "--json", *known) == 0
        summaries.append(json.loads(capsys.readouterr().out))
    blind, told = summaries
    assert (blind["reward_range"], told["reward_range"]) == (None, [-1e5, 1e5])
    assert told["gain"] > 1e5 * told["rarity"] > blind["gain"]
    assert run("learn", "hunt", "--reward-range", "3") == 2
