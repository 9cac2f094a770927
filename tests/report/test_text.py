from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

import equipoise as eq

DILEMMA = np.array([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])


def test_a_printed_result_is_its_verdict_and_tables():
    game = eq.FiniteGame([DILEMMA], np.ones((1, 2, 2, 1)), 0.5, players=["[red]a", "b\x1b[2J"])
    text = str(eq.solve(game, eq.Nash()))
    assert text.startswith("CERTIFIED Nash equilibrium\n")
    assert "\nPolicy\n" in text and "[red]a" in text
    assert "\x1b" not in text and text.isascii()


def test_a_printed_certificate_is_one_line():
    game = eq.FiniteGame.normal_form(DILEMMA)
    defect, cooperate, half = (np.diag(own) for own in ([0, 1], [1, 0], [0.5, 0.5]))
    assert str(eq.certify(game, [defect], eq.Nash())) == (
        "CERTIFIED: a gain of 0; gap 0 (exact), within the tolerance 1e-07"
    )
    assert str(eq.certify(game, [cooperate], eq.Nash())).startswith("NOT CERTIFIED: a gain of 2;")
    correlated = eq.certify(game, [half], eq.Nash())
    assert str(correlated).endswith(correlated.defect)


def test_a_bound_from_samples_says_its_confidence():
    log = pd.DataFrame({"state": "s", "a_i": ["x", "y"] * 50, "u_i": [0, 1] * 50, "to_state": "s"})
    learned = eq.learn(log, discount=0.5)
    assert str(learned).startswith("LEARNED")
    assert "at most, with 95% confidence" in str(learned.certificate)


def test_a_log_is_shown_by_its_policy():
    log = pd.DataFrame({"state": ["s", "t"] * 2, "a_i": list("xxyy"), "u_i": [0, 1, 1, 0]})
    learned = eq.learn(log.assign(to_state="s"), discount=0.5)
    figure = learned.plot()
    assert "\nPolicy\n" in str(learned) and "Learning curve" not in str(learned)
    assert figure.get_suptitle().startswith("LEARNED a correlated equilibrium")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["s", "t"]


def test_a_sweep_shows_the_users_measure_however_many_players_there_are(tmp_path):
    def crowd(prize):
        return eq.FiniteGame.normal_form(np.full((6,) + (1,) * 6, prize))

    with ThreadPoolExecutor(1) as pool:
        options = {"measure": lambda _: {"mine": 7}, "executor": pool, "store": tmp_path}
        table = eq.sweep(crowd, eq.Correlated(), {"prize": [1, 2]}, **options)
    assert str(table).startswith("2 cases: 2 certified") and "mine" in str(table)
    figure = table.plot()
    assert figure.axes[0].get_title("left") == "mine"
    assert figure.get_suptitle().endswith("(the first 6 of 8 figures)")
