import json

import pytest

import equipoise as eq

OUTCOMES = r"""NFG 1 R "A \"small\" game" { "Ann" "Ann" }
{ { "up" "" "up" } { "left" "right" } }
"a comment, with { braces }"
{
{ "" 1.5, 9 }
{ "name" -1 1/2 }
}
1 2 0 0 0 1
"""
PAYOFFS = 'NFG 1 D "" { "" "" } { 3 2 }\n\n1.5 9 -1 .5 0 0\n0 0 0 0 3/2 9e0\n'


@pytest.mark.parametrize("content", [OUTCOMES, PAYOFFS, "\ufeff" + PAYOFFS.replace("\n", "\r\n")])
def test_the_first_players_action_varies_fastest(content, read):
    game = read(content, "game.nfg")
    assert game.rewards[0].tolist() == [[[1.5, 0], [-1, 0], [0, 1.5]], [[9, 0], [0.5, 0], [0, 9]]]
    assert game.discount == 0


def test_empty_and_repeated_names(read):
    game = read(OUTCOMES, "game.nfg")
    assert (game.name, game.players) == ('A "small" game', ("Ann", "Ann (2)"))
    assert game.actions[0][0] == ("up", "2", "up (3)")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PAYOFFS.removesuffix("9e0\n"), "line 4: too few payoffs.*12.*11"),
        (PAYOFFS.replace("1.5", "1,5"), "too many payoffs"),
        (PAYOFFS.replace("3/2", "3/0"), "line 4: the payoff '3/0'"),
        (PAYOFFS.replace("{ 3 2 }", "{ 3 }"), "strategies for 1 players"),
        (PAYOFFS.replace("{ 3 2 }", "{ 3 0 }"), "line 1: expected a number of strategies"),
        (PAYOFFS.replace("{ 3 2 }", "{ 999999 999999 }"), "the limit is"),
        (OUTCOMES.replace("1.5, 9", "1.5"), "line 5: too few payoffs"),
        (OUTCOMES.replace("1 2 0", "1 3 0"), "line 8: there is no outcome '3'"),
        (OUTCOMES[: OUTCOMES.index("1/2")], "line 6: .*cut short"),
        ("EFG 2 R", "line 1: expected the opening words"),
    ],
)
def test_faults(content, message, read):
    with pytest.raises(eq.InputError, match=f"game.nfg: .*{message}"):
        read(content, "game.nfg")


def test_only_a_one_shot_game_is_written(tmp_path):
    with pytest.raises(eq.InputError, match="one-shot"):
        eq.save(eq.games.hunt(), tmp_path / "hunt.nfg")
    assert not list(tmp_path.iterdir())


def test_gambits_own_files(corpus):
    answers = json.loads((corpus / "gambit/ANSWERS.json").read_text())
    assert len(answers) == 32
    for name, answer in answers.items():
        game = eq.load(corpus / "gambit" / name)
        assert game.action_counts[0].tolist() == answer["actions"]
        assert game.reward_table.sum(axis=0) == pytest.approx(answer["payoff_sum"])
        best = eq.solve(game, eq.Correlated(eq.Welfare())).objective
        assert best == pytest.approx(answer["best_ce_welfare"], rel=1e-6, abs=1e-6), name
