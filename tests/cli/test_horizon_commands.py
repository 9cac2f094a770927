import equipoise as eq
from tests.fixtures.timed import haul


def test_a_table_is_solved_and_certified_for_another_horizon(run):
    eq.save(haul(), "haul.csv")
    solved = run("solve haul.csv --set horizon=4 --avoid 2 --json --out policy.csv")
    assert len(solved.json["values"]) == 4
    checked = run("certify haul.csv policy.csv --set horizon=4")
    assert checked.status == 0
    assert "at step 3" in checked.out
    assert "no step from 0 to 2" in run("certify haul.csv policy.csv").err


def test_a_game_with_a_horizon_is_learned(run):
    eq.save(haul(), "haul.eqp")
    assert run("learn haul.eqp --json").json["true_gap"] <= 0.01
