"""Tables as people type and format them, which could pass for other games."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from equipoise.files import load_policy


def table(*rows, delimiter=";"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def payoffs(discount, *cells, delimiter):
    rows = [("s", f"a{k}", f'"{cell}"', "") for k, cell in enumerate(cells)]
    head = ("state", "a_p", "u_p", "to_state"), ("delta", "", f'"{discount}"', "")
    return table(*head, *rows, delimiter=delimiter)


@pytest.mark.parametrize(
    ("delimiter", "discount", "cells", "meant"),
    [
        (";", "0,9", ["1.250", "900"], 1250),
        (";", "0,9", ["1,250", "900"], 1.25),
        (";", "0.9", ["1.250", "900"], 1.25),
        (";", "0", ["-1.250", "2.000.000"], -1250),
        (";", "0", ["1.250", "900"], None),
        (";", "0", ["1.125", "900"], None),
        (";", "0.9", ["1,250", "900"], None),
        (",", "0.9", ["1,250", "900"], 1250),
        (",", "0.9", ["(1,250)", "900"], -1250),
        (",", "0", ["1.250", "900"], 1.25),
        (",", "0", ["1,250", "900"], None),
        (",", "0.9", ["1,250", "0,5"], None),
        (",", "0,9", ["1.250", "900"], None),
        ("\t", "0", ["1.250", "900"], None),
        ("\t", "0", ["1.125", "900"], 1.125),
        ("\t", "0", ["1.125", "1,125"], None),
    ],
)
def test_a_mark_before_three_digits(delimiter, discount, cells, meant, read):
    text = payoffs(discount, *cells, delimiter=delimiter)
    if meant is None:
        with pytest.raises(eq.InputError, match=f"row 3: in '{cells[0]}' the mark"):
            read(text)
    else:
        assert read(text).reward_table[0, 0] == meant


@given(st.lists(st.integers(-(10**7), 10**7), min_size=1), st.sampled_from([",,.", ";.,", "\t.,"]))
def test_grouped_digits_in_either_convention(tmp_path_factory, numbers, marks):
    delimiter, thousands, decimal = marks
    cells = [f"{number:,}".replace(",", thousands) for number in numbers]
    path = tmp_path_factory.getbasetemp() / "grouped.csv"
    path.write_text(payoffs(f"0{decimal}9", *cells, delimiter=delimiter))
    assert eq.load(path).reward_table[:, 0].tolist() == numbers


def test_a_stored_number_has_no_thousands_mark():
    columns = {"state": ["delta", "s", "s"], "a_p": ["", "x", "y"], "to_state": ""}
    game = eq.load(pd.DataFrame(columns | {"u_p": ["0,9", 1.125, "1.125"]}))
    assert game.reward_table[:, 0].tolist() == [1.125, 1125]


def weighted(name, first, second):
    rows = ("delta", "", "0.9", "", ""), ("a", "x", 1, "b", first), ("b", "x", 0, "b", second)
    return table(("state", "a_p", "u_p", "to_state", name), *rows, delimiter="\t")


@pytest.mark.parametrize(
    "cells",
    [
        ("initial (%)", 80, 20),
        ("Initial %", "80%", 20),
        ("initial [share]", 0.8, 0.2),
        ("Initial probability", 0.8, 0.2),
        ("start_weight", 4, 1),
        ("initial", "1,000", 250),
    ],
    ids=str,
)
def test_initial_weights_as_typed(cells, read):
    assert read(weighted(*cells)).initial == pytest.approx([0.8, 0.2])


def test_a_column_that_is_nearly_initial(read):
    for name in "intial", "initial firms", "Start":
        with pytest.raises(eq.InputError, match=f"'{name}' may hold the states' weights"):
            read(weighted(name, 4, 1))
    assert read(weighted("initials", "AB", "CD")).initial.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("chances", [(25, 75), (0.25, 0.75), ("25%", 75)])
def test_units_in_the_header(chances, read):
    header = "State (name)", "a_p", "u_p (EUR)", "phi_a (%)", "phi_b [%]", "Reward noise_p"
    rows = [(state, "x", 7, *chances, 2) for state in "ab"]
    game = read(table(header, ("delta", "", 0.9, "", "", ""), *rows))
    assert game.transitions.toarray().tolist() == [[0.25, 0.75]] * 2
    assert (game.players, game.reward_table[0, 0], game.noise_table[0, 0]) == (("p",), 7, 2)


WAR = """\
state,a_p,a_q,u_p,u_q,to_state
delta,,,0.9,0.9,
price war,cut,cut,1,2,price war
price war,cut,hold,3,4,1
price war,hold,cut,5,6,price war
price war,hold,hold,7,8,1
1,wait,stay,0,0,1
1,wait,go,0,0,price war
"""


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("price war,cut,cut", "Price war,cut,cut"),
        ("price war,cut,hold", "PRICE  WAR,Cut,Hold"),
        ("price war,hold,", "Price war,hold,"),
        ("hold,hold", "hold,Hold"),
        ("2,price war", "2,Price War"),
        ("1,wait,go", "1.0,wait,go"),
    ],
)
def test_one_label_typed_in_two_ways(clean, typed, read):
    game, expected = read(WAR.replace(clean, typed)), read(WAR)
    assert [state.lower() for state in game.states] == ["price war", "1"]
    assert np.array_equal(game.reward_table, expected.reward_table)
    assert (game.transitions != expected.transitions).nnz == 0


def test_an_unknown_successor_is_not_the_only_state_with_a_name(read):
    with pytest.raises(eq.InputError, match="row 3: unknown successor 'peace'"):
        read(WAR.replace("2,price war", "2,peace"))


def test_two_labels_that_differ_in_case(read, tmp_path):
    head = "state,a_p,u_p,to_state\ndelta,,0.9,\n"
    assert read(head + "a,x,1,A\nA,x,2,a\n").states == ("a", "A")
    assert read(head + "a,x,1,a\na,X,2,a\n").actions == ((("x", "X"),),)
    unsure = head + "a,x,1,a\nA,y,2,A\n"
    with pytest.raises(eq.InputError, match="row 4: 'A' may be the state 'a' of row 3"):
        read(unsure)
    game = read(unsure.replace("to_state", "to_state,exact_labels"))
    for name in "again.csv", "again.xlsx", "again.dta":
        eq.save(game, tmp_path / name)
        assert eq.load(tmp_path / name).states == ("a", "A")


def test_a_typed_policy(read, tmp_path):
    rows = ("Price War", "Cut", "hold", 25), ("price war", "hold", "hold", 75)
    rows += ("1.0", "wait", "GO", 100), ("Total", "", "", 200)
    text = table(("state", "a_p", "a_q", "probability (%)"), *rows)
    (tmp_path / "policy.csv").write_text(text)
    policy, _ = load_policy(tmp_path / "policy.csv", read(WAR))
    assert read(WAR).policy_table(policy).tolist() == [0, 0.25, 0, 0.75, 0, 1]


def workbook(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for block in merged:
        book.active.merge_cells(block)
    book.save(path)
    return path


def test_merged_cells_hold_their_blocks_value(tmp_path):
    rows = [
        ["A title"],
        ["state", "a_p", "a_q", "u_p", "u_q", "to_state", None, "initial"],
        ["delta", None, None, 0.9],
        ["a", "x", "l", 1, 2, "a: 0.5, b: 0.5", None, 3],
        [None, None, "r", None, 4],
        ["# the end"],
        ["b", "wait", None, 5, None, "b", None, 1],
        ["Total", None, None, 7, 11],
    ]
    blocks = "A1:H1 F2:G2 A3:C3 D3:E3 A4:A5 B4:B5 D4:D5 F4:G5 A6:H6 B7:C7 D7:E7 A8:C8"
    game = eq.load(workbook(tmp_path / "game.xlsx", rows, *blocks.split()))
    assert game.actions == ((("x",), ("l", "r")), (("wait",), ("wait",)))
    assert game.reward_table.tolist() == [[1, 2], [1, 4], [5, 5]]
    assert game.transitions.toarray().tolist() == [[0.5, 0.5], [0.5, 0.5], [0, 1]]
    assert (game.discount, game.initial.tolist()) == (0.9, [0.75, 0.25])


@pytest.mark.parametrize("merged", [[], ["A3:A4"]])
@pytest.mark.parametrize(
    ("stored", "asks", "reward"),
    [("0", True, None), ("", False, None), ("0", False, 0), ("2", True, 2)],
)
def test_a_formula_counts_only_once_it_is_calculated(stored, asks, reward, merged, tmp_path):
    rows = [["state", "a_p", "u_p", "to_state", "note"], ["delta", None, 0.5]]
    rows += [["s", "x", 1, "s", "=NOW()"], ["s", "y", "=C3*2", "s"]]
    source, path = workbook(tmp_path / "plain.xlsx", rows, *merged), tmp_path / "game.xlsx"
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            text = re.sub(r"(C3\*2</f>)<v ?(/>|></v>)", rf"\1<v>{stored}</v>", text)
            new.writestr(name, text if asks else text.replace(' fullCalcOnLoad="1"', ""))
    if reward is None:
        with pytest.raises(eq.InputError, match=r"row 4: u_p is '=C3\*2', a formula"):
            eq.load(path)
    else:
        assert eq.load(path).reward_table[:, 0].tolist() == [1, reward]


def test_an_uncalculated_formula_is_no_label(tmp_path):
    rows = [["state", "a_p", "u_p", "to_state"], ["delta", None, 0.5], ["s", "x", 1, "s"]]
    with pytest.raises(eq.InputError, match="row 4: state is '=A3', a formula"):
        eq.load(workbook(tmp_path / "game.xlsx", [*rows, ["=A3", "y", 2, "s"]]))
