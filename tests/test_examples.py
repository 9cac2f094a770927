"""Each script of examples/ runs, draws its picture, and gives the answer that it tells of."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """The globals of the script that the test is named after."""
    name = request.node.name.removeprefix("test_")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    plt.switch_backend("agg")
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    plt.close("all")
    assert plt.imread(f"{name}.png").std() > 0.05
    return names


def test_every_script_has_a_test_and_a_picture():
    scripts = {path.stem for path in (ROOT / "examples").glob("*.py")}
    assert {f"test_{name}" for name in scripts} <= globals().keys()
    assert scripts == {path.stem for path in (ROOT / "docs/images/examples").glob("*.png")}


def test_safe_robots(example):
    arbitrary, safest = example["arbitrary"], example["safest"]
    assert safest.objective < example["risks"]["An arbitrary equilibrium"] / 2
    assert safest.values[0] == pytest.approx(arbitrary.values[0], rel=0.02)


def test_cartel(example):
    assert len(example["thresholds"]) == 3 and all(example["verdicts"])
    for truce, found in example["thresholds"].items():
        assert found - 0.02 < 9 / (17 - 9 * truce) <= found


def test_oligopoly(example):
    table = example["table"]
    leads = np.subtract(table.columns["leader"], table.columns["follower"])
    assert table.succeeded
    assert (np.diff(leads) > 0).all() and leads[0] < 1 and leads[-1] > 4


def test_network(example):
    play = example["play"]
    loads = play.actions @ example["CARRIES"].T
    assert loads[:, 0, 1] == pytest.approx(0.4) and loads.max() < 0.4 + 1e-9
    assert play.states.min() >= -1e-12
    assert example["solution"].closed_loop.gain > 0.1


def test_home_batteries(example):
    peaks = example["peaks"]
    assert example["solution"].certificate.kind == "bound"
    assert peaks["equilibrium"] < peaks["idle batteries"] / 2 < peaks["timer"] / 1.9


def test_crossing(example):
    slowed = np.abs(example["speeds"] - 10).max(axis=0)
    assert example["nearest"] == pytest.approx(5, abs=1e-4)
    assert slowed[0] < slowed[1:].min() / 2


def test_learn_from_environment(example):
    choices = example["choices"]  # 1 where right alone sends, and 2 where left alone does
    assert example["result"].certificate.holds
    assert (choices[np.triu_indices(3, 1)] == 1).all()  # the longer queue goes first
    assert (choices[np.tril_indices(3, -1)] == 2).all()
    assert choices[0, 0] == 0 and choices.max() < 3


def test_learn_from_log(example):
    earnings, policy = example["earnings"], example["result"].policy
    assert example["result"].certificate.holds
    assert earnings["learned rule"] > 5 * earnings["past habit"]
    assert policy[:2, 1, 1].min() > 0.99  # both rest at low water
    assert policy[:, 0, 0].max() < 0.01  # and they never pump at once
