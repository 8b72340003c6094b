import csv
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core import tables
from tbscreen.core.counts import read_counts
from tbscreen.core.errors import BadInput
from tbscreen.core.folders import images_in
from tbscreen.core.tables import BadTable, Row


def counts_in(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "counts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_counts(path))


@pytest.mark.parametrize(
    "text",
    [
        "subject,patches,bacilli\nÑ 7,1376,2\n",
        "\ufeffSubject;PATCHES;Bacilli\r\nÑ 7;1.376;2,0\r\n;;\r\n",
        "Counts, January\n\nbacilli\tnote\tsubject\tpatches\n2\t\tÑ 7\t1 376\n\n",
        'sep=,\n subject , patches , bacilli ,\n"Ñ 7", "1,376", 2.00,\n',
        "subject,patches,bacilli\rÑ 7,1.376E+03,2\rSubject,Patches,Bacilli\r",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert counts_in(text) == [("Ñ 7", 1376, 2)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "no rows"),
        ("a,1376,", "line 2: 'bacilli' is empty"),
        ("a,1376,-1", "zero or more"),
        ("a,1376,1.5", "whole number"),
        ("a,1376,nan", "not a number"),
        ("a,2.000,0", "thousands or decimals"),
        ("a,1,376,2", "more cells"),
        ("a,1376,2\nTotal,1376,2", "line 3: this row is a sum"),
        ("a,2,3", "more bacilli than patches"),
        ('"a,1376,2', "not valid CSV"),
    ],
)
def test_a_bad_row_is_refused_by_its_cause(rows, cause):
    with pytest.raises(BadTable, match=cause):
        counts_in(f"subject,patches,bacilli\n{rows}\n")


def test_a_table_in_another_encoding_says_how_to_save_it():
    with pytest.raises(BadTable, match="CSV UTF-8"):
        counts_in("subject,patches,bacilli\nÑ,1,0\n".encode("cp1252"))


def test_tables_past_the_limits_are_refused(monkeypatch):
    with pytest.raises(BadTable, match="too long"):
        counts_in("x" * 10**6)
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    with pytest.raises(BadTable, match="over 10 rows"):
        counts_in("subject,patches,bacilli\n" + "a,1,0\n" * 20)


@pytest.mark.parametrize(("cell", "value"), [("0,25", 0.25), ("1.250", 1.25), ("1 250", 1250)])
def test_numbers_take_a_point_or_a_comma(cell, value):
    assert Row(Path("t.csv"), 2, {"x": cell}).number("x") == value


def test_a_point_that_may_group_thousands_is_not_taken_for_decimals():
    with pytest.raises(BadTable, match="thousands or decimals"):
        Row(Path("t.csv"), 2, {"x": "1.250"}, ";").number("x")


names = st.text(min_size=1).filter(lambda name: name.isprintable() and name == name.strip())


@given(st.lists(st.tuples(names, st.integers(9, 10**9), st.integers(0, 9)), min_size=1), st.data())
def test_whatever_a_spreadsheet_writes_reads_back(rows, data):
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=data.draw(st.sampled_from(",;\t|")))
        writer.writerows([("subject", "patches", "bacilli"), *rows])
        file.seek(0)
        assert counts_in(file.read()) == rows


@given(st.binary() | st.text('0123456789,.;e-\n\r" a').map(str.encode))
def test_any_bytes_give_counts_or_a_clear_error(rows):
    try:
        counts = counts_in(b"subject,patches,bacilli\n" + rows)
    except BadTable:
        return
    assert all(0 <= count.hits <= count.patches for count in counts)


def test_a_slide_folder_ignores_litter_and_sorts_numbers(tmp_path):
    for name in ("field10.TIF", "Field9.png", "._field1.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in images_in(tmp_path)] == ["Field9.png", "field10.TIF"]


def test_a_folder_without_pictures_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no pictures"):
        images_in(tmp_path)
