"""Textbook games, and games from public bug reports against other solvers."""

import json
from pathlib import Path

import numpy as np
import pytest

import equipoise as eq

HERE = Path(__file__).parent
REPORTED = {entry["id"]: entry for entry in json.loads((HERE / "reported.json").read_text())}
KNOWN = json.loads((HERE / "known" / "ANSWERS.json").read_text())
CONCEPTS = pytest.mark.parametrize(
    "concept", [eq.Nash(), eq.Correlated(eq.Welfare())], ids=["nash", "correlated"]
)


def largest_regret(game, strategies):
    """In a one-shot game, by plain contraction of the payoffs."""
    regrets = []
    for player, payoffs in enumerate(game.rewards[0]):
        for other in reversed(range(len(strategies))):
            if other != player:
                payoffs = np.tensordot(payoffs, strategies[other], (other, 0))
        regrets.append(payoffs.max() - payoffs @ strategies[player])
    return max(regrets)


@CONCEPTS
@pytest.mark.parametrize("name", [name for name in REPORTED if "payoffs" in REPORTED[name]])
def test_reported_one_shot_games(name, concept):
    game, answer = eq.FiniteGame.normal_form(REPORTED[name]["payoffs"]), REPORTED[name]["answer"]
    solution = eq.solve(game, concept)
    if "zero_sum_value" in answer:
        value = answer["zero_sum_value"]
        assert solution.values[0] == pytest.approx([value, -value], abs=1e-9)
    if concept != eq.Nash():
        assert solution.objective == pytest.approx(answer["best_ce_welfare"], abs=1e-7)
        return
    assert largest_regret(game, solution.strategies[0]) < 1e-11
    if answer["pure_nash"]:
        assert np.argwhere(solution.policy[0] == 1).tolist()[0] in answer["pure_nash"]


@CONCEPTS
def test_reported_decision_process(concept):
    entry = REPORTED["pymdptoolbox-39"]
    process = entry["mdp"]
    rewards = np.array(process["rewards"])[:, None]
    solution = eq.solve(
        eq.FiniteGame(rewards, process["transitions"], process["discount"]), concept
    )
    assert solution.values[:, 0] == pytest.approx(entry["answer"]["values"], rel=1e-10)


@pytest.mark.parametrize("name", KNOWN)
def test_textbook_values(name):
    game = eq.load(HERE / "known" / name)
    solution = eq.solve(game, eq.Nash())
    for state, values in KNOWN[name]["values"].items():
        assert solution.values[game.state_index(state)] == pytest.approx(values, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "state", "player", "action", "chance"),
    [
        ("turn_taking.csv", 0, 0, 1, 2 / 3),
        ("turn_taking.csv", 1, 1, 1, 5 / 12),
        ("big_match.csv", 0, 0, 0, 1 / 11),
        ("big_match_patient.csv", 0, 0, 0, 1 / 1001),
        ("square_root.csv", 0, 0, 0, 10 / 11),
    ],
)
def test_textbook_strategies(name, state, player, action, chance):
    solution = eq.solve(eq.load(HERE / "known" / name), eq.Nash())
    assert solution.strategies[state][player][action] == pytest.approx(chance, rel=1e-8)


def test_the_better_of_two_conventions_is_chosen():
    stag_hunt = eq.FiniteGame.normal_form([[[5, 8], [1, 10]], [[5, 1], [8, 10]]])
    assert eq.solve(stag_hunt, eq.Nash()).values[0].tolist() == [10, 10]


def test_gambit_games(corpus):
    answers = json.loads((corpus / "gambit" / "ANSWERS.json").read_text())
    assert len(answers) == 32
    for name, answer in answers.items():
        game = eq.load(corpus / "gambit" / name)
        solution = eq.solve(game, eq.Nash())
        assert largest_regret(game, solution.strategies[0]) <= 1e-10 * game.reward_ranges.max(), (
            name
        )
        assert solution.values.sum() <= answer["best_ce_welfare"] + 1e-7, name


def test_tables_of_the_sgamesolver_manual(corpus):
    values = {
        path.stem: eq.solve(eq.load(path), eq.Nash()).values
        for path in (corpus / "tables").glob("*.csv")
    }
    for name in "dynamic_rps_phi", "dynamic_rps_to_state":
        assert values[name][:, 0] == pytest.approx([0, 1 / 9, -1 / 9], abs=1e-11)
    assert values["prisoners_dilemma"].tolist() == [[1, 1]]
    assert values["two_states_phi"].tolist() == [[7, 8], [8, 7]]
