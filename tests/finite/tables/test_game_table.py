import csv
import datetime
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import equipoise as eq
from equipoise.core import storage

CLEAN = """\
state,a_firm,a_rival,u_firm,u_rival,to_state
delta,,,0.9,0.85,
low,cut,cut,1.5,-2.25,"low: 0.25, high: 0.75"
low,cut,hold,1250.5,0,high
low,hold,cut,-3,0.5,"low: 0.3, high: 0.6"
low,hold,hold,0.125,2,
high,NA,,4,1.75,low
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))
EXPECTED = eq.FiniteGame(
    [[[[1.5, 1250.5], [-3, 0.125]], [[-2.25, 0], [0.5, 2]]], [[[4]], [[1.75]]]],
    [[[[0.25, 0.75], [0, 1]], [[0.3, 0.6], [0, 0]]], [[[1, 0]]]],
    [0.9, 0.85],
    states=["low", "high"],
    players=["firm", "rival"],
    actions=[[["cut", "hold"], ["cut", "hold"]], [["NA"], [""]]],
)
PHI = """\
state,a_firm,a_rival,u_firm,u_rival,phi_high,phi_low
delta,,,0.9,0.85,,
low,cut,cut,1.5,-2.25,0.75,0.25
low,cut,hold,1250.5,0,1,
low,hold,cut,-3,0.5,0.6,0.3
low,hold,hold,0.125,2,0,0
high,NA,,4,1.75,0,1
"""


def text(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def header(line, body=CLEAN):
    return line + body[body.index("\n") :]


def pairs(cell):
    return text([*ROWS[:2], [*ROWS[2][:5], cell], *ROWS[3:]])


SAME = {
    "clean": CLEAN,
    "phi columns": PHI,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": text(ROWS, delimiter="\t"),
    "semicolons and decimal commas": text(ROWS, delimiter=";").replace(".", ","),
    "quoted decimal commas": text(ROWS, quoting=csv.QUOTE_ALL).replace(".", ","),
    "header case and spaces": header(" State , A_firm,A_rival , U_FIRM,U_Rival,To State"),
    "spaces for underscores": header("state,a firm,a rival,u firm,u rival,Phi High,phi low", PHI),
    "spaces in cells": CLEAN.replace(",cut,", ", cut ,").replace("\nlow,hold", "\n low,hold"),
    "title and empty rows": '"Price war, 2nd try\n\n' + CLEAN.replace("\nlow", "\n,,,,,\n\nlow"),
    "comment and repeated header": CLEAN.replace("\nhigh", f"\n# rare\n{','.join(ROWS[0])}\nhigh"),
    "totals": CLEAN + "Total,,,1253.125,2,\n",
    "index column": text([[number or "", *row] for number, row in enumerate(ROWS)]),
    "other columns": text([[*row, "a note" if row is ROWS[0] else "x"] for row in ROWS]),
    "payoffs by name": text([[row[i] for i in (5, 4, 1, 3, 2, 0)] for row in ROWS]),
    "rows in any order": text([ROWS[i] for i in (0, 2, 6, 5, 1, 3, 4)]),
    "fractions and percentages": PHI.replace("0.75,0.25", "3/4,25%").replace("0.125", "1/8"),
    "typeset numbers": CLEAN.replace("-2", "\u22122").replace("1250.5", '"1,250.50"'),
    "accounting": CLEAN.replace("-3", "(3)"),
    "a trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "full-width characters": CLEAN.replace("1.75,low", "\uff11\uff0e\uff17\uff15,\uff4cow"),
    "a row of units": CLEAN.replace("\ndelta", "\n,,,EUR,EUR,\ndelta"),
    "dropped blank last cells": CLEAN.replace(",\n", "\n"),
    "JSON": pairs(json.dumps({"low": 0.25, "high": 0.75})),
    "a printed dict": pairs(str({"low": 0.25, "high": 0.75})),
    "tight pairs": pairs("low:1/4;high:3/4"),
    "a repeated successor": pairs("high: 0.5, low: 0.25, high: 0.25"),
    "a repeated JSON key": pairs('{"high": 0.5, "low": 0.25, "high": 0.25}'),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_game(form, read, assert_same):
    assert_same(read(SAME[form]), EXPECTED)


WRONG = [
    (CLEAN.replace("low,hold,hold,0.125,2,\n", ""), r"missing for .*\(hold, hold\) in state 'low'"),
    (CLEAN + "low,cut,hold,0,0,low\n", r"row 8: .*\(cut, hold\).* repeated from row 4"),
    (CLEAN.replace(",0,high", ",0,hihg"), "row 4: unknown successor 'hihg'"),
    (CLEAN.replace(",0,high", ",high"), "row 4: u_rival is 'high'"),
    (CLEAN.replace(",0,high", ",,high"), "row 4: u_rival is blank"),
    (CLEAN.replace(",0,high", ",inf,high"), "row 4: u_rival is 'inf'"),
    (CLEAN.removesuffix("5,low\n"), "row 7 has 5 cells.*cut short"),
    (CLEAN[: CLEAN.index("0.6")], "row 5: .*cut short"),
    (CLEAN.replace('"', ""), "row 3 has 7 cells.*quotation marks"),
    (CLEAN.replace('"', "").replace("to_state", "to_state,"), "row 3: 'high: 0.75' stands beside"),
    (PHI.replace("1250.5", "1250,0"), "row 4 has 8 cells"),
    (pairs("low: -0.25, high: 0.75"), "row 3: the probability of 'low' is '-0.25'"),
    (pairs("low: -0.25, low: 0.5, high: 0.75"), "row 3: the probability of 'low' is '-0.25'"),
    (pairs("low: 0.5, high: 0.75"), "row 3: the probabilities sum to 1.25"),
    (pairs("low: 0.25, high"), "row 3: unknown successor"),
    (pairs("low: 0.333, high: 0.666"), r"row 3: .*rounding.* 1/3 .* 333/1000"),
    (pairs("low: 0.33, high: 0.33, low: 0.33"), "row 3: .*rounding"),
    (pairs("low: 1/3, high: 0.333, low: 0.3333"), "row 3: .*sum to 0.9996.*rounding"),
    (pairs("low: 0.3, high: 0.3, low: 0.399"), "row 3: .*sum to 0.999,.*rounding"),
    (PHI.replace("0.75,0.25", "0.75,nan"), "row 3: phi_low is 'nan'"),
    (PHI.replace("phi_high", "phi_hi"), "row 3: unknown successor 'hi'"),
    (text(row[:6] for row in csv.reader(io.StringIO(PHI))), "no phi_low"),
    (CLEAN.replace("0.85", "1"), "row 2: the discount in u_rival is '1'"),
    (CLEAN.replace("delta,,,0.9,0.85,\n", ""), "state delta.*none does"),
    (CLEAN + "delta,,,0.5,0.5,\n", "rows 2, 8 do"),
    (CLEAN.replace("low,cut,hold", ",cut,hold"), "row 4: the state is blank"),
    (CLEAN.replace("low,cut,hold", "low,,hold"), "row 4: a_firm is blank"),
    (CLEAN.replace("u_rival", "u_other"), "a_rival, but no u_rival"),
    (CLEAN.replace("a_rival", "a_firm"), "'a_firm' twice"),
    (CLEAN.replace("to_state", "next"), "neither to_state nor phi_"),
    (CLEAN[: CLEAN.index("\n")], "no rows"),
    ("x,y\n1,2\n", "no header"),
    ("", "empty"),
    (CLEAN.replace("low", "bajó").encode("cp1252"), "UTF-8"),
]


@pytest.mark.parametrize(("content", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_wrong_file_names_itself_the_row_and_the_cause(content, message, read):
    with pytest.raises(eq.InputError, match=message) as caught:
        read(content)
    assert "game.csv" in str(caught.value)


def test_faults_are_reported_together(read):
    wrong = CLEAN.replace(",0,high", ",0,hihg").replace("1.75", "x") + "low,cut,cut,0,0,\n"
    with pytest.raises(eq.InputError) as caught:
        read(wrong)
    assert all(f"row {row}:" in str(caught.value) for row in (4, 7, 8))


def test_a_flood_of_faults_is_counted(read):
    rows = "".join(f"s{state},,x,s0\n" for state in range(1000))
    with pytest.raises(eq.InputError, match="995 more") as caught:
        read("state,a_p,u_p,to_state\ndelta,,0.5,\n" + rows)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize(
    ("cell", "ending"),
    [
        ("low: 1/3, high: 2/3", 0),
        ("low: 333/1000, high: 0.666", 0.001),
        ("low: 0.99", 0.01),
        ("low: 0.999", 0.001),
        ("low: 0.495, high: 0.495", 0.01),
    ],
)
def test_sums_that_rounding_cannot_explain_are_taken_as_written(cell, ending, read):
    assert read(pairs(cell)).ending[0] == pytest.approx(ending)


def test_successors_whose_labels_hold_separators(read):
    game = read(
        "state,a_p,u_p,to_state\ndelta,,0.5,\n"
        '"(1, 0.1)",,0,"(1, 0.1): 0.5, 10:30: 0.5"\n10:30,,0,"(1, 0.1)"\n'
    )
    assert game.transitions.toarray().tolist() == [[0.5, 0.5], [1, 0]]


def test_a_label_may_start_like_a_comment(read):
    game = read("state,a_p,u_p,to_state\ndelta,,0.5,\n#1,stay,0,#1\n# a note\n#1,go,1,\n")
    assert game.actions == ((("stay", "go"),),)


def test_numbers_as_labels(read):
    game = read('state,a_p,u_p,to_state\ndelta,,0.5,\n2,,0,1.0\n1,,0,"1:0.5,2:0.5"\n')
    assert game.states == ("2", "1")
    assert game.transitions.toarray().tolist() == [[0, 1], [0.5, 0.5]]


def test_two_spellings_of_one_letter_are_one_label(read):
    game = read("state,a_p,u_p,to_state\ndelta,,0.5,\n\u00e9,a,0,e\u0301\ne\u0301,b,1,\u00e9\n")
    assert game.states == ("\u00e9",)


def test_initial_weights(read):
    def with_initial(*cells):
        return text([*row, cell] for row, cell in zip(ROWS, ("initial", "", *cells), strict=True))

    assert read(with_initial("", 1, "", "", 3)).initial.tolist() == [0.25, 0.75]
    assert read(with_initial(1, 1, 1, 1, "")).initial.tolist() == [1, 0]
    with pytest.raises(eq.InputError, match="row 3: initial is '1', but another"):
        read(with_initial(1, 2, "", "", 1))


def test_limits_are_refused_before_allocating(read, monkeypatch):
    names = range(12)
    head = ["state", *(f"a_{i}" for i in names), *(f"u_{i}" for i in names), "to_state"]
    rows = [["s", *[k] * 12, *[0] * 12, "s"] for k in range(50)]
    with pytest.raises(eq.InputError, match="the limit is 20,000,000"):
        read(text([head, ["delta", *[""] * 12, *[0.5] * 12, ""], *rows]))
    monkeypatch.setattr("equipoise.core.limits.MAX_ROWS", 3)
    with pytest.raises(eq.InputError, match="the limit is 3"):
        read(CLEAN)
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 100)
    with pytest.raises(eq.InputError, match="bytes; the limit is 100"):
        read(CLEAN)


def frame():
    return pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""])


def test_frames(assert_same):
    given = frame()
    for form in given, given.set_index("state"), given.convert_dtypes(), given.astype("category"):
        assert_same(eq.load(form), EXPECTED)
    assert given.equals(frame())


def test_files_that_pandas_writes_with_its_index(tmp_path, assert_same):
    frame().to_excel(tmp_path / "game.xlsx", startrow=2, startcol=1)
    frame().fillna("").to_stata(tmp_path / "game.dta")
    for name in "game.xlsx", "game.dta":
        assert_same(eq.load(tmp_path / name), EXPECTED)


def test_single_precision_is_no_chance_of_ending(tmp_path):
    third = np.array([np.nan, 1 / 3, 1 / 3, 1 / 3], np.float32)
    columns = {"state": ["delta", *"abc"], "a_p": "", "u_p": np.float32([0.9, 1, 2, 3])}
    pd.DataFrame(columns | {f"phi_{s}": third for s in "abc"}).to_stata(tmp_path / "game.dta")
    game = eq.load(tmp_path / "game.dta")
    assert (game.discount, game.can_end) == (0.9, False)


def workbook(path, *pages):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    for rows in pages:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    head = [["state", "a_p", "u_p", "phi_1", "phi_2"], ["delta", None, 0.5]]
    rows = [*head, [1, 0, 1, 0, 1], [2.0, 0, 1, 1]]
    game = eq.load(workbook(tmp_path / "game.xlsx", rows))
    assert (game.states, game.transitions.toarray().tolist()) == (("1", "2"), [[0, 1], [1, 0]])
    for pages, message in (
        ([rows, rows], "each hold a table"),
        ([[*rows[:3], [2, 0, 1, "=1/2", 0.5]]], "row 4: phi_1 is '=1/2'"),
        ([[*rows[:3], [2, 0, datetime.date(2026, 1, 3), 1]]], "row 4: u_p is '2026-01-03"),
    ):
        with pytest.raises(eq.InputError, match=message):
            eq.load(workbook(tmp_path / "game.xlsx", *pages))


def test_corpus_tables(corpus):
    for path in [*corpus.glob("known/*.csv"), *corpus.glob("tables/*.csv")]:
        assert len(eq.load(path).players) == 2
    forms = [eq.load(corpus / f"tables/dynamic_rps_{form}.csv") for form in ("phi", "to_state")]
    assert (forms[0].transitions != forms[1].transitions).nnz == 0
