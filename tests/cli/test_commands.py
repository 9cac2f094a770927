import json
from pathlib import Path

import numpy as np
import pytest

import equipoise as eq
from equipoise.cli.parsing import states_of, values_of
from equipoise.continuous.solution import ContinuousSolution
from equipoise.games.catalog import BUILT_INS

MODEL = """\
import equipoise as eq
print("chatter")

def chicken(crash=0):
    return eq.FiniteGame.normal_form([[[6, 2], [7, crash]], [[6, 7], [2, crash]]])

game = chicken()

def broken():
    return 1 / 0
"""


def test_solve_reads_well(run):
    ran = run("solve hunt --avoid 011,101,110,111")
    assert ran.status == 0
    assert ran.out.startswith("CERTIFIED correlated equilibrium")
    assert "0.005, bound 0.005: optimal" in ran.out
    assert "guard" in ran.out


@pytest.mark.parametrize(
    ("line", "objective"),
    [
        ("hunt --avoid 3,5 --avoid 11?", 0.005),
        ("fair-gamble --visit table3=0.6", 0.103744),
        ("collect-and-explore --balance 100:001,010", 0),
        ("fair-gamble --avoid table3 --limit table3>=0.1", 0.1),
        ("fair-gamble --avoid table3 --method dbcpi:iterations=5", 0.0025),
        ("fair-gamble --avoid table3 --set discount=0.9 --effort 2 --seed 3", 0.025),
        ("model.py:game --maximize welfare", 10.5),
        ("model.py --maximize least", 5.25),
        ("model.py:chicken --set crash=-2 --maximize value:0", 7),
    ],
)
def test_objectives(line, objective, run):
    Path("model.py").write_text(MODEL)
    ran = run(f"solve {line} --json")
    assert (ran.status, ran.json["certified"]) == (0, True)
    assert ran.json["objective"] == pytest.approx(objective, abs=1e-5)


def test_json_maps_states_to_values_and_text_says_that_play_can_end(run):
    answer = run("solve ends.csv --concept nash --json").json
    assert answer["values"] == {"play": pytest.approx([1.6368645, -1.6368645])}
    assert (answer["objective"], answer["bound"], answer["can_end"]) == (None, None, True)
    assert "play can end after 2 of 4" in run("solve ends.csv").out


def test_a_files_discount_can_be_set(run):
    answer = run("solve ends.csv --concept nash --set discount=0 --json").json
    assert answer["values"]["play"] == pytest.approx([0.75, -0.75])


def test_an_impossible_limit_exits_with_1(run):
    ran = run("solve fair-gamble --limit table3>=0.9 --json")
    assert (ran.status, ran.json["certified"]) == (1, False)


@pytest.mark.parametrize("name", ["s.eqp", "s.json", "s", "s.csv", "s.xlsx"])
def test_certify_judges_the_given_game(name, run):
    assert run(f"solve ends.csv --concept nash --out {name}").status == 0
    assert run(f"certify ends.csv {name} --json").json["concept"] == "nash"
    head, *rows = Path("ends.csv").read_text().splitlines()
    Path("turned.csv").write_text("\n".join([head, *reversed(rows)]))
    assert run(f"certify turned.csv {name}").status == 0
    Path("other.csv").write_text(Path("ends.csv").read_text().replace("3,-3", "4,-4"))
    ran = run(f"certify other.csv {name}")
    assert ran.status == 1
    assert ran.out.startswith("NOT CERTIFIED")
    assert "could gain" in ran.out
    assert run(f"certify hunt {name}").status == 2


def test_certify_a_typed_policy(run):
    Path("mine.csv").write_text("state,a_column,a_row,probability\nplay,left,top,1\n")
    answer = run("certify ends.csv mine.csv --json").json
    assert (answer["certified"], answer["player"]) == (False, "column")
    assert answer["gain"] == pytest.approx(20)
    Path("mine.csv").write_text("state,a_column,a_row,probability\nplay,left,top,0.5\n")
    assert run("certify ends.csv mine.csv").status == 1
    assert run("certify ends.csv mine.csv --json").json["gap"] is None


def test_a_potential_optimum_is_shown_and_saved_without_further_searches(run, monkeypatch):
    for name in "closed_loop", "bound", "residuals":
        monkeypatch.setattr(vars(ContinuousSolution)[name], "func", pytest.fail)
    line = "solve network-flow --concept potential --set discount=0.5 --tolerance 0.01 --json"
    ran = run(f"{line} --out s.json --plot s.png --report s.html")
    assert (ran.json["closed_loop"], ran.json["bound"]) == (None, None)
    assert "not checked" in Path("s.html").read_text()
    assert eq.load("s.json").objective == ran.json["objective"]
    monkeypatch.setattr(vars(ContinuousSolution)["closed_loop"], "func", lambda s: s.certificate)
    assert run(f"{line} --closed-loop").json["closed_loop"]["gap"] == ran.json["gap"]


def test_continuous_games(run):
    ran = run("solve duopoly --concept potential --json --out s.eqp")
    assert (ran.status, ran.json["closed_loop"]["certified"]) == (0, False)
    assert ran.json["closed_loop"]["gain"] == pytest.approx(1.611877, rel=1e-5)
    ran = run("certify duopoly s.eqp")
    assert ran.status == 0
    assert "NOT a Nash equilibrium" in ran.out
    assert run("certify duopoly s.eqp --concept nash").status == 1
    assert run("certify hunt s.eqp").status == 2
    assert (
        run("solve duopoly --concept potential --time-limit 1e-6 --json").json["closed_loop"]
        is None
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve hnut", "did you mean hunt?"),
        ("solve absent.csv", "absent.csv: no such file"),
        ("solve .", "is a directory"),
        ("solve hunt --avoid 012", "unknown state '012'"),
        ("solve hunt --avoid ,", "names no state"),
        ("solve hunt --visit 011", "S,S=0.25"),
        ("solve hunt --visit 011=2", "must lie in [0, 1]"),
        ("solve hunt --balance 011", "two sets"),
        ("solve hunt --maximize profit", "welfare, least"),
        ("solve hunt --maximize welfare --avoid 011", "--limit"),
        ("solve hunt --limit 011=3", "such as"),
        ("solve hunt --concept pure", "unknown concept"),
        ("solve hunt --concept potential", "continuous game"),
        ("solve hunt --concept logit --avoid 011", "do not go with"),
        ("solve hunt --set size=3", "no parameter 'size'; it takes raid, discount"),
        ("solve hunt --set discount=1", "play can go on for ever"),
        ("solve hunt --set discount", "NAME=VALUE"),
        ("solve hunt --method newton", "unknown method"),
        ("solve hunt --method dbcpi --effort 2", "no option 'effort'"),
        ("solve hunt --tolerance nan", "--tolerance"),
        ("solve hunt --seed x", "--seed"),
        ("solve hunt --out nowhere/s.eqp", "no folder"),
        ("solve hunt --out s.nfg", "only a game"),
        ("solve hunt --report s.pdf", ".html"),
        ("solve ends.csv --out ./ends.csv", "would overwrite an input"),
        ("solve model.py:absent", "it has game, chicken, broken"),
        ("solve model.py:broken", "line 10: ZeroDivisionError"),
        ("solve model.py:eq", "not a game"),
        ("certify hunt absent.eqp", "no such file"),
        ("certify hunt ends.csv", "probability"),
        ("sweep hunt --set size=1,2", "no parameter 'size'"),
        ("sweep hunt --set raid=1:2", "FIRST:LAST:COUNT"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(line, message, run):
    Path("model.py").write_text(MODEL)
    before = Path("ends.csv").read_text()
    ran = run(line)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert Path("ends.csv").read_text() == before


def test_labels_are_printed_as_text(run):
    labels = ["[bold]x[/bold]", ":smile:", "\x1b[2J"]
    eq.save(eq.FiniteGame(np.ones((3, 1, 1)), np.eye(3)[:, None], 0.5, states=labels), "g.eqp")
    out = run("solve g.eqp").out
    assert labels[0] in out
    assert labels[1] in out
    assert "\x1b" not in out


def test_games(run):
    assert all(name in run("games").out for name in BUILT_INS)
    assert all(hasattr(eq.games, name.replace("-", "_")) for name in BUILT_INS)
    assert run("games warehouse --json").json["parameters"]["slip"] == "0.1"


def test_lists_of_states():
    def game(*labels):
        count = len(labels)
        return eq.FiniteGame(np.ones((count, 1, 1)), np.eye(count)[:, None], 0.5, states=labels)

    assert states_of("(1, 2), b,0", game("(0, 1)", "(1, 2)", "b")) == ["(1, 2)", "b", "(0, 1)"]
    assert states_of("1", game("1", "2")) == ["1"]
    with pytest.raises(eq.InputError, match="unknown state '0'"):
        states_of("0", game("1", "2"))


def test_lists_of_values():
    assert values_of("1, 1/4,[1,2],low,0:1:3") == [1, 0.25, [1, 2], "low", 0, 0.5, 1]
    assert list(map(type, values_of("2:6:3"))) == [int] * 3


def test_corpus_tables(corpus, run):
    answers = json.loads((corpus / "known/ANSWERS.json").read_text())
    for path in [*corpus.glob("known/*.csv"), *corpus.glob("tables/*.csv")]:
        for concept in "correlated", "nash":
            ran = run(f"solve --concept {concept} --json", str(path))
            assert ran.status == 0, path
            for state, values in answers.get(path.name, {}).get("values", {}).items():
                assert ran.json["values"][state] == pytest.approx(values, rel=1e-4), path
