import io
import json

import numpy as np
import pandas as pd
import pytest

import equipoise as eq
from equipoise.cli import main
from tests.fixtures import families
from tests.fixtures.finite_environments import random_log

LOG = """state,a_firm,a_rival,u_firm,u_rival,to_state
10,stay,stay,1,1.5,2
2,stay,stay,2,0,10
10,quit,stay,0.5,3,
2,quit,stay,-1,4,2
2,stay,quit,3,0.25,
"""


def learned(text, tmp_path, **options):
    (path := tmp_path / "log.csv").write_text(text)
    return eq.learn(path, **{"discount": 0.5} | options)


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


@pytest.mark.parametrize("concept", [None, eq.Nash()])
def test_a_log_gives_an_equilibrium_of_the_game_behind_it(concept):
    rewards, moves, *_ = families.random_game(4, (2, 3), seed=1)
    game = eq.FiniteGame(rewards, 0.95 * moves, 0.7)
    result = eq.learn(random_log(game, 40_000, 0), discount=0.7, concept=concept)
    truth = eq.certify(game, result.policy, result.concept)
    assert truth.gap <= 0.005 and truth.gap <= result.certificate.gap < 0.2
    assert result.values == pytest.approx(truth.values, abs=0.05)


def test_a_small_log_is_read_exactly(tmp_path):
    result = learned(LOG, tmp_path)
    model = result.model
    assert (model.states, model.players) == (("2", "10"), ("firm", "rival"))
    assert model.actions[0] == (("quit", "stay"),) * 2
    assert model.rewards[0][:, 1, 0].tolist() == [3, 0.25]
    assert model.ending.tolist() == [0, 0, 1, 0, 0, 1, 0, 0]
    assert model.initial.tolist() == [0.5, 0.5]
    assert result.certificate.untried == ((0, (0, 0), 0), (1, (0, 0), 0), (1, (1, 0), 0))
    assert (result.steps, result.real_play) == (5, None)


@pytest.mark.parametrize(
    "text",
    [
        LOG.replace(",", ";").replace(".", ","),
        "Rounds of May\n\n" + LOG.replace("\n", "\r\n") + ",,,,,\n",
        LOG.replace(",\n", ",NA\n"),
        LOG.replace("10,stay", "10.0,\uff53tay"),
        pd.read_csv(io.StringIO(LOG)).to_csv(),  # with an index, and with 2.0 for 2
        pd.read_csv(io.StringIO(LOG)).iloc[:, ::-1].to_csv(index=False),
    ],
)
def test_logs_as_people_save_them_read_alike(text, tmp_path):
    plain = eq.learn(pd.read_csv(io.StringIO(LOG)), discount=0.5)
    result = learned(text, tmp_path)
    assert result.model.states == plain.model.states
    assert result.values[:, np.argsort(result.model.players)] == pytest.approx(plain.values)


@pytest.mark.parametrize("concept", [eq.Correlated(), eq.Nash()])
@pytest.mark.parametrize("shift", [-5, 5])
def test_what_a_log_never_shows_is_avoided_named_and_voids_the_bound(concept, shift):
    rewards, moves, *_ = families.random_game(3, (2, 2), seed=2)
    game = eq.FiniteGame(rewards + shift, 0.5 * moves, 0.9)
    shown = np.array([1, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0])
    result = eq.learn(random_log(game, 3000, 0, shown / 6), discount=0.9, concept=concept)
    assert result.policy.ravel()[shown == 0].max() < 1e-6
    bound = result.certificate
    assert [4 * s + 2 * a + b for s, (a, b), _ in bound.untried] == [1, 2, 3, 7, 8, 11]
    assert (bound.holds, bound.gap, bound.gain) == (False, 1, np.inf)


def test_a_joint_action_that_no_deviation_reaches_may_stay_unknown():
    game = eq.FiniteGame.normal_form([[[2, 0], [3, 1]], [[2, 3], [0, 1]]])
    bound = eq.learn(random_log(game, 6000, 0, [0, 1 / 3, 1 / 3, 1 / 3]), discount=0.5).certificate
    assert bound.holds and bound.untried == ((0, (0, 0), 0),)


def test_one_lucky_try_does_not_beat_a_thousand():
    paid = [*np.random.default_rng(0).normal(1, 2, 1000), 4]
    log = pd.DataFrame({"state": 0, "a_me": ["known"] * 1000 + ["lucky"], "u_me": paid})
    assert eq.learn(log.assign(to_state=0), discount=0.9).policy[0] == pytest.approx([1, 0])


def test_a_blank_action_means_that_a_player_has_no_choice_there(tmp_path):
    rows = "ask,high,,0,0,high\nask,low,,0,0,low\nlow,,yes,1,3,\nlow,,no,0,0,\n"
    rows += "high,,yes,5,-1,\nhigh,,no,0,0,\n"
    result = learned("state,a_seller,a_buyer,u_seller,u_buyer,to_state\n" + rows, tmp_path)
    assert result.values == pytest.approx(np.array([[0.5, 1.5], [0, 0], [1, 3]]))
    assert result.certificate.untried == ()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LOG.replace("to_state", "note"), {}, "log.csv: .* no column named to_state"),
        (LOG.replace("u_rival", "note"), {}, "has a_rival, but no u_rival"),
        (LOG.replace("state,a", "place,a"), {}, "no column named state"),
        (LOG.replace("0.5,3", ",3"), {}, "row 4: u_firm is blank"),
        (LOG.replace("0.25", "inf"), {}, "row 6: u_rival is 'inf'"),
        (LOG.split("\n")[0], {}, "no rows under the header"),
        (LOG.replace("2,quit", ",quit"), {}, "row 5: the state is blank"),
        (LOG.replace("2,quit", "2,"), {}, "row 5: a_firm is blank"),
        (LOG.replace("2,quit", "2,Quit"), {}, "row 5: a_firm is 'Quit', .* 'quit' of row 4"),
        (LOG.replace("2,stay,q", "2,stay.,q"), {}, "row 6: a_firm is 'stay.', .* 'stay' of row 2"),
        (LOG.replace("0,10", '0,"2: 0.5, 10: 0.5"'), {}, "row 3: to_state .* no chances"),
        (LOG + "delta,,,0.9,0.9,\n", {}, "row 7 holds discounts"),
        (LOG, {"steps": 5}, "a log is used whole"),
        (LOG, {"method": eq.RewardPenalty()}, "needs an environment"),
        (LOG, {"concept": eq.PotentialOptimum()}, "belongs to continuous games"),
    ],
)
def test_a_bad_log_is_refused_with_its_place(text, options, message, tmp_path):
    with pytest.raises(eq.InputError, match=message):
        learned(text, tmp_path, **options)


@pytest.mark.parametrize("saved", ["policy.eqp", "policy.json", "policy.csv"])
def test_the_command_learns_from_a_log(saved, tmp_path, capsys):
    payoffs = [[[2, 0], [3, 1]], [[2, 3], [0, 1]]]
    game = eq.FiniteGame.normal_form(payoffs, actions=[["share", "grab"]] * 2)
    eq.save(game, table := tmp_path / "game.csv")
    random_log(game, 90, 0, [1 / 3, 1 / 3, 0, 1 / 3]).to_csv(log := tmp_path / "log.csv")
    assert run("learn", log, "--discount", 0, "--json", "--out", tmp_path / saved) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["untried"] == [{"state": "0", "actions": ["grab", "share"]}]
    assert summary["policy"] == {"0": [{"actions": ["grab", "grab"], "probability": 1}]}
    assert run("certify", table, tmp_path / saved) == 0  # though its actions are in another order
    assert run("learn", log, "--discount", 0, "--avoid", "0", "--tolerance", 0.5) == 1
    assert "(grab, share) in state 0" in capsys.readouterr().out
    for wrong in [log], [log, "--discount", 0, "--steps", 9], [table, "--discount", 0]:
        assert run("learn", *wrong) == 2


def tolls():
    """Play starts in state 0, where alone speed costs, and then wanders in three others."""
    rng = np.random.default_rng(0)
    places = np.insert(rng.integers(1, 4, (500, 10)), 0, 0, axis=1)
    log = pd.DataFrame({"state": places[:, :-1].ravel(), "to_state": places[:, 1:].ravel()})
    fast = rng.integers(2, size=len(log))
    return log.assign(a_car=fast, u_car=fast, cost=fast * (log.state == 0))


@pytest.mark.parametrize("reorder", [lambda log: log.sample(frac=1, random_state=0), "state"])
def test_a_log_out_of_order_must_mark_its_starts(reorder):
    log = tolls()
    mixed = reorder(log) if callable(reorder) else log.sort_values(reorder)
    options = {"discount": 0.5, "concept": eq.Nash(constraints=[eq.Cost("cost") <= 0.2])}
    with pytest.raises(eq.InputError, match="add a column named initial"):
        eq.learn(mixed, **options)
    ordered = eq.learn(log, **options)
    assert ordered.policy[0][1] == pytest.approx(0.2, abs=0.02)
    for marks in mixed.state == 0, 1.0 * (mixed.state == 0), np.where(mixed.state, "", "Yes"):
        marked = eq.learn(mixed.assign(initial=marks), **options)
        assert marked.policy[0] == pytest.approx(ordered.policy[0])
    assert eq.learn(mixed, discount=0.5).policy[0][1] == pytest.approx(1)  # needs no start


@pytest.mark.parametrize(("mark", "cause"), [(0.5, "row 1: initial is"), (0, "marks no row")])
def test_marks_of_starts_are_checked(mark, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.learn(tolls().assign(initial=mark), discount=0.5)


def test_a_learned_limit_is_said_to_be_unproved():
    limited = eq.Correlated(eq.Welfare(), subject_to=[eq.Safety(["1"]) <= 0.5])
    assert "fitted game only" in " ".join(
        str(eq.learn(tolls(), discount=0.5, concept=limited)).split()
    )
