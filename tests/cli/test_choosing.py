"""Choosing among Nash and logit equilibria from the command line."""

import json
from pathlib import Path

import pytest

import equipoise as eq

STAG = """import equipoise as eq
def game(stag=4, hare=3):
    table = [[stag, 0], [hare, hare]]
    return eq.FiniteGame.normal_form([table, list(zip(*table))], ["a", "b"],
        [["stag", "hare"]] * 2)
"""
TOLL = "state,a_a,a_b,cost\n0,stag,stag,2\n0,stag,hare,1\n0,hare,stag,1\n"


@pytest.fixture(autouse=True)
def files(run):
    Path("stag.py").write_text(STAG)
    Path("toll.csv").write_text(TOLL)


def test_costs_constraints_and_shocks_are_solved_saved_drawn_and_checked(run):
    assert (
        run("solve stag.py:game --concept nash --minimize cost:toll.csv --json").json["objective"]
        == 0
    )
    bound = run("solve stag.py:game --constraint cost:toll.csv<=1.8 --out b.eqp --plot b.png")
    assert "the discounted cost toll.csv at most 1.8: met" in bound.out
    assert run("certify stag.py:game b.eqp").status == 0
    assert run("solve stag.py:game --scale 2 --out l.csv --report l.html").status == 0
    assert run("certify stag.py:game l.csv --scale 2").status == 0
    assert "shocks included" in run("certify stag.py:game l.csv --scale 0.5").out


def test_each_of_many_equilibria_is_a_start(run):
    listed = run("solve stag.py:game --concept nash --count 9 --json --out e.eqp").out
    assert listed.count('"certified": true') == 3
    for number in 1, 2, 3:
        ran = run(f"solve stag.py:game --concept nash --start e-{number}.eqp --out again.eqp")
        assert ran.status == 0
        assert eq.load("again.eqp").policy == pytest.approx(eq.load(f"e-{number}.eqp").policy)


def test_a_sweep_follows_a_branch_and_resumes_on_it(run):
    line = (
        "sweep stag.py:game --concept nash --workers 1 --store kept --json --set hare=3,2.5 --set"
    )

    def welfare(more):
        return [row["welfare"] for row in json.loads(run(f"{line} {more}").out)["rows"]]

    assert welfare("stag=2,4 --follow stag") == [6, 6, 5, 5]
    assert welfare("stag=2,4,5 --follow stag") == [6, 6, 6, 5, 5, 5]
    assert welfare("stag=4,5 --follow stag") == [8, 10, 8, 10]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve stag.py:game --concept coarse --constraint welfare>=1", "concept nash"),
        ("solve stag.py:game --scale 0", "above 0"),
        ("solve stag.py:game --minimize cost:ends.csv", "column named cost"),
        ("solve stag.py:game --minimize cost:toll.csv --out toll.csv", "overwrite"),
        ("sweep stag.py:game --set stag=1,2 --follow hare", "parameters are"),
        ("learn stag.py:game --concept logit", "not take Logit"),
    ],
)
def test_what_does_not_fit_is_refused(run, line, cause):
    ran = run(line)
    assert ran.status == 2
    assert cause in " ".join(ran.err.split())
