import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from renobench.runs.rows import latest, read_history, read_rows, write_rows
from renobench.support.errors import UserError
from renobench.support.figures import pens
from renobench.support.tables import Table, cell, percent, scientific

RUN = Path(__file__).parents[1] / "stored/v1/runs/finished"
READERS = {"aliasing.csv": read_rows, "history.csv": read_history}


def test_markdown_and_latex_escape_their_signs():
    table = Table(["a_b", "ε"], [["x|y & 5%", scientific(1.5e-3, 2)], ["a--b", cell(None)]], "t")
    assert r"| x\|y \& 5% | 1.5e-03 ± 2e+00 |" in table.markdown()
    assert r"x\textbar{}y \& 5\% & $1.5\times10^{-3}$ $\pm$ $2\times10^{0}$ \\" in table.latex()
    assert r"a-{}-b & -- \\" in table.latex()
    assert r"\begin{tabular}{lr@{}l}" in table.latex()


@given(*[st.floats(-30, 5).map(lambda power: 10**power)] * 2)
def test_no_error_but_zero_prints_as_zero(value, spread):
    mean, deviation = map(float, percent(value, spread).removesuffix("%").split(" ± "))
    assert mean == pytest.approx(100 * value, rel=0.06, abs=0)
    assert deviation > 0


def test_no_two_labels_look_alike():
    assert len({tuple(look.values()) for look in pens(map(str, range(100))).values()}) == 100


def test_rows_survive_their_file(tmp_path):
    old = read_rows(RUN / "aliasing.csv")
    assert (old[0].code, old[0].test_error_varying) == ("", None)
    rows = [replace(row, model="=a;b,\n\x1b", data=" d", test_error=1 / 3, code="x") for row in old]
    write_rows(tmp_path / "copy.csv", rows)
    assert read_rows(tmp_path / "copy.csv") == rows
    assert latest([*old, *rows, *old]) == [*old, *rows]


def in_german(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")).replace("e-0", "E-0")


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , ").replace("test_error", "Test_Error "),
        lambda text: text.replace(",1\n", ",1.0\n").replace(",,", ",NaN,", 1),
        lambda text: text.replace("True", "TRUE").replace("False", "FALSE") + ",,,\n",
        lambda text: "\ufeff" + in_german(text).replace("\n", "\r\n"),
    ],
)
def test_a_table_that_a_spreadsheet_saved_reads_the_same(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved((RUN / name).read_text()).encode())
    assert READERS[name](tmp_path / name) == READERS[name](RUN / name)


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("aliasing.csv", lambda text: text.encode("utf-16"), "not UTF-8"),
        ("aliasing.csv", lambda text: text.replace("True", "WAHR").encode(), "spans is 'WAHR'"),
        ("aliasing.csv", lambda text: text[:-30].encode(), "Line 3 .* not a whole row"),
        (
            "aliasing.csv",
            lambda text: text.replace("eps_varying", "ε").encode(),
            "no column eps_varying",
        ),
        ("history.csv", lambda text: f"My run\n{text}".encode(), "in its first line"),
        (
            "history.csv",
            lambda t: in_german(t).replace("\n2;", "\n2.000;").encode(),
            "2.000 is ambiguous",
        ),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, name, saved, cause):
    (tmp_path / name).write_bytes(saved((RUN / name).read_text()))
    with pytest.raises(UserError, match=cause):
        READERS[name](tmp_path / name)
