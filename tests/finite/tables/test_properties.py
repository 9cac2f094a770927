"""Writing then reading is the identity, and no damage gives anything but an InputError."""

import csv
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq

AWKWARD = ["=1+1", "<b>", "'=x", "@a", "-1", "+x", "NA", "delta", "Delta", "1", "1.0", "001", "a b"]
AWKWARD += ["a: 1", "a", "(1, 2)", 'say "x"', "{}", "#1", "é", "a\nb", "5,2", "\\", "x;y", "state"]
AWKWARD += ["A", "A  b", "a (%)"]
labels = st.sampled_from(AWKWARD) | st.text("ab1 ,:;'\"=-{}/#.", min_size=1, max_size=4).map(
    str.strip
).filter(bool)


@st.composite
def games(draw, one_shot=False, plain_players=False):
    def names(most, pool=labels):
        return draw(st.lists(pool, min_size=1, max_size=most, unique=True))

    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    players = names(3, st.sampled_from("pqr") if plain_players else labels)
    states = ["0"] if one_shot else names(4)
    actions = [[names(3) for _ in players] for _ in states]
    shapes = [tuple(map(len, menu)) for menu in actions]
    scale = 10.0 ** draw(st.integers(-20, 20))
    rewards = [scale * rng.normal(size=(len(players), *shape)) for shape in shapes]
    if one_shot:
        return eq.FiniteGame.normal_form(rewards[0], players, actions[0])
    transitions = []
    for shape in shapes:
        weights = rng.integers(0, 3, (*shape, len(states))).astype(float)
        chances = weights / weights.sum(axis=-1, keepdims=True).clip(1)
        cut = np.floor(chances * 1000) / 1000
        mixed = np.where(rng.random(cut.shape) < 0.5, cut, chances)
        transitions.append([chances, cut, mixed, chances * rng.random()][rng.integers(4)])
    return eq.FiniteGame(
        rewards,
        transitions,
        rng.random(len(players)),
        rng.dirichlet(np.ones(len(states))) if draw(st.booleans()) else None,
        states,
        players,
        actions,
        reward_noise=rewards if draw(st.booleans()) else None,
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "xlsx", "dta", "nfg", "eqp", "json"])
@given(data=st.data())
def test_write_then_read(suffix, folder, assert_same, data):
    game = data.draw(games(one_shot=suffix == "nfg", plain_players=suffix == "dta"))
    eq.save(game, folder / f"game.{suffix}")
    assert_same(eq.load(folder / f"game.{suffix}"), game)


@given(games())
def test_frames(assert_same, game):
    assert_same(eq.load(eq.to_frame(game)), game)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UnicodeWarning")
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "dta", "nfg", "eqp", "json"])
@settings(max_examples=15)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_damage_gives_an_input_error_or_a_game(suffix, folder, data, seed):
    path = folder / f"damaged.{suffix}"
    eq.save(data.draw(games(one_shot=suffix == "nfg", plain_players=True)), path)
    whole, rng = path.read_bytes(), np.random.default_rng(seed)
    pieces = [
        b"",
        b",",
        b'"',
        b"\n",
        b"{",
        b"}",
        b":",
        b"-",
        b"nan",
        b"1e999",
        b"0",
        b"\xff",
        b"\0",
    ]
    for _ in range(8):
        start = rng.integers(len(whole))
        stop = start + rng.choice([0, 1, 5, 40, len(whole)])
        path.write_bytes(whole[:start] + pieces[rng.integers(len(pieces))] + whole[stop:])
        with suppress(eq.InputError):
            assert isinstance(eq.load(path), eq.FiniteGame)


def test_no_cell_is_a_formula(tmp_path):
    game = eq.FiniteGame(
        np.ones((2, 1, 2)),
        np.full((2, 2, 2), 0.5),
        0.5,
        None,
        ["=1+1", "@x"],
        ["=p"],
        [["+a", "-b"]],
    )
    for thing in game, eq.solve(game, eq.Nash()):
        eq.save(thing, tmp_path / "table.csv")
        with (tmp_path / "table.csv").open(newline="") as file:
            assert not any(
                cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row
            )
        eq.save(thing, tmp_path / "table.xlsx")
        cells = [
            cell for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active for cell in row
        ]
        assert "=1+1" in [cell.value for cell in cells]
        assert "f" not in [cell.data_type for cell in cells]


@pytest.mark.parametrize("label", [" x", "", "a\0b"])
def test_a_label_that_a_table_would_change_is_refused(label, tmp_path):
    game = eq.FiniteGame([[[1]]], [[[1]]], 0.5, states=[label])
    with pytest.raises(eq.InputError, match="cannot hold the state"):
        eq.save(game, tmp_path / "game.csv")
    eq.save(game, tmp_path / "game.eqp")
    assert eq.load(tmp_path / "game.eqp").states == (label,)
