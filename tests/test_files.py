import io
import json
import os
import re
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import equipoise as eq
from equipoise.core.storage import atomic_write

KEPT = Path(__file__).with_name("fixtures") / "saved"
CONCEPT = eq.Correlated(2 * eq.Safety(["table3"]) + eq.Fairness(1, 2), [eq.Share("table3") >= 0.1])


@pytest.fixture(scope="module")
def solution():
    return eq.solve(eq.games.fair_gamble(), CONCEPT)


@pytest.mark.parametrize("name", ["s.eqp", "s.json", "s.npz", "s", "s-0.95"])
def test_a_solution_comes_back_whole(name, solution, tmp_path, assert_same):
    eq.save(solution, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    loaded = eq.load(tmp_path / name)
    assert_same(loaded.game, solution.game)
    assert np.array_equal(loaded.policy, solution.policy)
    assert np.array_equal(loaded.values, solution.values)
    for field in "concept", "objective", "bound", "optimal", "method", "certified":
        assert getattr(loaded, field) == getattr(solution, field)
    assert (loaded.game.name, loaded.game.scene) == (solution.game.name, solution.game.scene)
    assert not loaded.policy_table.flags.writeable


def test_json_is_readable_and_its_verdict_is_not_trusted(solution, tmp_path):
    eq.save(solution, path := tmp_path / "s.json")
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert document["certified"] is True
    assert sum(own["probability"] for own in document["policy"]["lobby"]) == pytest.approx(1)
    document["arrays"]["rewards"]["data"][0] = 50
    document["arrays"]["policy"]["data"][:9] = [0, 0, 0, 1, 0, 0, 0, 0, 0]
    document["arrays"]["rewards"]["data"][12] = 50
    path.write_text(json.dumps(document))
    with pytest.raises(eq.InputError, match="does not match its checksum"):
        eq.load(path)
    del document["checksum"]
    path.write_text(json.dumps(document))
    assert not eq.load(path).certificate.holds


def test_tidy_tables(solution, tmp_path):
    frame = eq.to_frame(solution)
    assert frame.groupby("state").probability.sum().tolist() == pytest.approx([1] * 4)
    assert frame.groupby("state").visitation.first()["table3"] == pytest.approx(0.1, abs=1e-6)
    assert frame.certified.all()
    for name, reader in ("s.csv", pd.read_csv), ("s.xlsx", pd.read_excel), ("s.dta", pd.read_stata):
        eq.save(solution, tmp_path / name)
        assert reader(tmp_path / name).probability.tolist() == pytest.approx(frame.probability)
        with pytest.raises(eq.InputError, match="holds no game"):
            eq.load(tmp_path / name)
    assert pd.read_excel(tmp_path / "s.xlsx", "verdict").objective[0] == solution.objective


@pytest.mark.parametrize("name", ["learned.eqp", "learned.json"])
def test_a_learned_result_comes_back(name, tmp_path):
    learned = eq.learn(eq.as_pettingzoo(eq.games.fair_gamble()), steps=400, discount=0.9)
    eq.save(learned, tmp_path / name)
    loaded = eq.load(tmp_path / name)
    assert np.array_equal(loaded.policy, learned.policy)
    assert (loaded.history, loaded.concept) == (learned.history, learned.concept)
    assert loaded.certificate.rare == learned.certificate.rare
    assert loaded.certificate.gap == learned.certificate.gap


@pytest.mark.parametrize("suffix", ["eqp", "json"])
def test_files_of_format_version_1_still_open(suffix):
    kept = eq.load(KEPT / f"v1-finite-solution.{suffix}")
    assert (kept.certified, kept.concept) == (True, CONCEPT)
    assert kept.objective == pytest.approx(0.2, abs=1e-6)
    assert kept.game.noise_table.max() == 1


def test_other_kinds_of_format_version_1_still_open():
    assert eq.load(KEPT / "v1-finite-game.eqp").states[3] == "011"
    assert eq.load(KEPT / "v1-sweep.eqp").columns["objective"] == pytest.approx(
        [0.05, 0.005], abs=1e-6
    )
    assert eq.load(KEPT / "v1-learned.eqp").history[-1].steps == 400
    policy = eq.load(KEPT / "v1-continuous-solution.eqp").policy
    assert policy([1, 1]) == pytest.approx([0.2975, 0.2975], abs=1e-4)


@pytest.mark.parametrize("suffix", ["eqp", "json"])
def test_files_of_format_version_2_still_open(suffix):
    kept = eq.load(KEPT / f"v2-finite-horizon.{suffix}")
    assert (kept.certified, kept.game.horizon, kept.game.terminal.sum()) == (True, 3, 6)
    assert (kept.objective, kept.bound) == pytest.approx((5.442909, 5.580406), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "where", "action"),
    [
        ("switched", ([0.5], 2), [-0.17707, -0.17707]),
        ("seasons", ([0.5], 1), [0.159488, 0.159488]),
        ("lookup", ([1, 2],), [0.435138, 0.910914]),
        ("learned-continuous", ([0.5, 0.5],), [0.165952, 0.001272, 0.087779, 0.038472]),
    ],
)
def test_policies_of_format_version_2_still_play(name, where, action):
    assert eq.load(KEPT / f"v2-{name}.eqp").policy(*where) == pytest.approx(action, abs=1e-6)


def test_other_kinds_of_format_version_2_still_open():
    assert eq.load(KEPT / "v2-plan.eqp").plan[0] == pytest.approx([1.131226, 0.926778], abs=1e-6)
    assert eq.load(KEPT / "v2-learned-finite.eqp").values == pytest.approx(160)


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_a_later_format_and_a_pickle_are_refused(tmp_path):
    def pickled(_):
        np.save(buffer := io.BytesIO(), np.array([print], object))
        return buffer.getvalue()

    for name, change, message in (
        ("equipoise.json", lambda text: text.replace(b'"version": 1', b'"version": 9'), "upgrade"),
        ("rewards.npy", pickled, "allow_pickle"),
    ):
        with pytest.raises(eq.InputError, match=message):
            eq.load(rewritten(KEPT / "v1-finite-game.eqp", tmp_path / "g.eqp", name, change))


def test_a_flipped_bit_is_noticed(tmp_path):
    damaged = bytearray((KEPT / "v1-finite-game.eqp").read_bytes())
    damaged[damaged.index(b"rewards.npy") + 400] ^= 1
    (tmp_path / "g.eqp").write_bytes(damaged)
    with pytest.raises(eq.InputError, match=r"g\.eqp: the file is damaged"):
        eq.load(tmp_path / "g.eqp")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(own.name, own.read_text()) for own in tmp_path.iterdir()] == [("file", "old")]


def test_writers_at_once_leave_one_whole_file(tmp_path):
    games = [eq.games.hunt(raid=raid) for raid in range(8)]
    eq.save(games[0], path := tmp_path / "game.csv")

    def save_and_load(game):
        eq.save(game, path)
        return eq.load(path).reward_table.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, games)) <= {
            game.reward_table.tobytes() for game in games
        }


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and named pipes")
def test_links_modes_and_pipes_survive(tmp_path):
    game, target = eq.games.hunt(), tmp_path / "private.csv"
    target.touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    eq.save(game, link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    threading.Thread(target=eq.save, args=(game, pipe), daemon=True).start()
    assert pipe.read_bytes() == target.read_bytes()
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    "name", ["game.py", "game.html", "game.xls", "policy.onnx", "game.pkl", "absent/game.eqp", "."]
)
def test_places_that_cannot_take_a_game(name, tmp_path):
    with pytest.raises(eq.InputError):
        eq.save(eq.games.hunt(), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_json_may_be_laid_out_anew(solution, tmp_path):
    eq.save(solution, path := tmp_path / "s.json")
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text("\ufeff" + re.sub(r"\.0(?=,?\n)", "", text), "utf-8", newline="\r\n")
    assert np.array_equal(eq.load(path).policy, solution.policy)


@pytest.mark.parametrize("suffix", ["eqp", "json"])
def test_no_damaged_byte_gives_other_content(suffix, tmp_path, assert_same):
    game = eq.FiniteGame([[[1.5, -2]]], [[[1], [0.5]]], 0.25, reward_noise=[[[3, 0]]], name="a")
    eq.save(game, path := tmp_path / f"game.{suffix}")
    whole = path.read_bytes()
    for place in range(len(whole))[-700:]:  # a zip's list of members, or the JSON's content
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with suppress(eq.InputError):
            assert_same(loaded := eq.load(path), game)
            assert loaded.name == "a"


def test_another_suffix_says_what_is_supported(tmp_path):
    eq.save(game := eq.games.hunt(), table := tmp_path / "game.csv")
    for name in "game.dat", "game", "game.eqp":
        (tmp_path / name).write_bytes(table.read_bytes())
        with pytest.raises(eq.InputError, match=r"\.csv, \.tsv.* for a table"):
            eq.load(tmp_path / name)
    with pytest.raises(eq.InputError, match=r"\.onnx is not supported; use \.eqp"):
        eq.save(game, tmp_path / "policy.onnx")
    (tmp_path / "old.onnx").write_bytes((KEPT / "v1-finite-game.eqp").read_bytes())
    assert eq.load(tmp_path / "old.onnx").states[3] == "011"


def test_infinite_figures_in_tables(tmp_path):
    rows = [{"gap": gap} for gap in (np.inf, -np.inf, 1.7e308, 2.0)]
    for name in "s.dta", "s.xlsx":
        eq.save(eq.Sweep(parameters=(), rows=rows), tmp_path / name)
    assert pd.read_stata(tmp_path / "s.dta").gap.fillna(0).tolist() == [0, 0, 0, 2]
    assert pd.read_excel(tmp_path / "s.xlsx").gap.tolist()[:2] == [np.inf, -np.inf]
