"""A horizon in simulation, environments, files, pictures and sweeps."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import equipoise as eq
from equipoise.files import load_policy
from equipoise.report import write_report
from tests.fixtures.timed import haul


@pytest.fixture(scope="module")
def solution():
    return eq.solve(haul(discount=0.9), eq.Correlated(eq.Share(["3"])))


def test_simulation_stops_at_the_horizon_and_pays_the_terminal_rewards(solution):
    paths = eq.simulate(solution.game, solution.policy, steps=5, runs=4000)
    assert paths.returns.mean(axis=0) == pytest.approx(solution.start_values, abs=0.05)
    assert (paths.states[:, 3] >= 0).any()
    assert (paths.states[:, 4:] == -1).all()
    assert (paths.actions[:, 3:] == -1).all()


def test_an_environment_shows_the_step_and_ends_with_the_terminal_rewards():
    env = eq.as_gymnasium(haul(2, 0.5))
    assert env.reset(seed=0)[0].tolist() == [0, 0]
    assert env.step([1, 0])[2:4] == (False, False)
    (state, step), _, ended, cut, info = env.step([1, 0])
    assert (env.metadata["states"][state], step, ended, cut) == ("2", 2, True, False)
    assert info["rewards"] == pytest.approx([0.6, 0.5])
    parallel_api_test(eq.as_pettingzoo(haul()), 10)


@pytest.mark.parametrize("suffix", ["eqp", "json", "csv", "xlsx"])
def test_files_keep_the_horizon(solution, suffix, tmp_path, assert_same):
    game = haul()
    eq.save(game, path := tmp_path / f"game.{suffix}")
    assert_same(loaded := eq.load(path), game)
    assert loaded.horizon == 3
    assert np.array_equal(loaded.terminal, game.terminal)
    eq.save(solution, path := tmp_path / f"solution.{suffix}")
    policy = load_policy(path, solution.game)[0]
    assert solution.game.policy_table(policy) == pytest.approx(solution.policy_table)
    if suffix in ("eqp", "json"):
        assert np.array_equal((again := eq.load(path)).values, solution.values)
        assert again.bound == pytest.approx(solution.bound)


TABLE = "state,a_me,u_me,to_state,horizon,terminal_me\ndelta,,1,,{}\nup,stay,2,up,,{}\nup,go,3,,,{}"


def test_a_table_gives_the_discount_1_a_horizon_and_terminal_rewards(read):
    assert eq.solve(read(TABLE.format(4, 5, "")), eq.Nash()).start_values.tolist() == [13]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("", "", ""), "row 2: the discount in u_me is '1', but play can go on for ever"),
        (("2.5", "", ""), "row 2: horizon is '2.5'"),
        ((4, 5, 6), "row 4: terminal_me is '6'; state 'up' takes one"),
        (("", 5, ""), "give the game a horizon"),
    ],
)
def test_a_wrong_table_names_the_place(read, cells, message):
    with pytest.raises(eq.InputError, match=message):
        read(TABLE.format(*cells))


def test_words_and_pictures_name_the_step(solution, tmp_path):
    write_report(solution, tmp_path / "page.html")
    assert "horizon 3" in (text := (tmp_path / "page.html").read_text())
    assert "3 at step 2" in text


def test_a_sweep_varies_the_horizon():
    rows = eq.sweep(haul(), eq.Nash(), {"horizon": [1, 3]}).rows
    for row in rows:
        values = eq.solve(haul(row["horizon"]), eq.Nash()).start_values
        assert row["welfare"] == pytest.approx(values.sum())
    assert rows[0]["welfare"] != rows[1]["welfare"]
