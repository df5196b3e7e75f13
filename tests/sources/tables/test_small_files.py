"""Many small files are read as one block, which must change nothing that a user sees."""

import pytest

import recordmill
from recordmill.sources.tables import small_files
from row_support import build_here
from support import write

COUNT = 40


def days(text=lambda n: f"x,y\n{n},a\n{n + 100},b\n"):
    return {f"day{n}.csv": text(n) for n in range(COUNT)}


def untidy(n):
    return {
        3: "y;x\nb;3\n",
        7: "Sales\n\nx,y\n7,a\n1,2,3\n107,b\n",
        9: "x,y\n9,\n109,a\n",
        20: "x,y\n",
    }.get(n, f"x,y\n{n},a\n{n + 100},b\n")


def test_the_result_is_that_of_reading_each_file_alone(table, monkeypatch):
    together = table(days(untidy), label="y", max_rejects=5)
    monkeypatch.setattr(small_files, "_LEAST_FILES", COUNT + 1)
    alone = table(days(untidy), label="y", max_rejects=5)
    assert together.rejects == {
        "day7.csv:5": "found 3 cells, expected 2",
        "day9.csv:2": "it has no label in y",
    }
    assert [row["x"] for row in together.rows[:7]] == [0, 100, 1, 101, 2, 102, 3]
    assert (together.rows, together.rejects) == (alone.rows, alone.rejects)
    assert together.data.schema == alone.data.schema


def test_a_row_is_corrected_by_its_own_file_and_line(table, tmp_path):
    (fixes := tmp_path / "fixes.csv").write_text("key,action,label\nday31.csv:3,relabel,a\n")
    rows = table(days(), label="y", corrections=fixes).rows
    assert [row["x"] for row in rows if row["y"] == "a" and row["x"] > 99] == [131]


def test_each_file_is_its_own_patient(table):
    files = {f"patient_{n}.csv": f"x,y\n{n},a\n{n + 100},b\n" for n in range(COUNT)}
    val = table(files, label="y", val_ratio=0.25).data["val"]["x"]
    assert len(val) == 20
    assert {*(val[val < 100] + 100)} == {*val[val >= 100]}


def test_numbers_that_rise_within_each_file_are_no_input(table):
    built = table(days(lambda n: f",x,y\n0,{n},a\n5,{n + 100},b\n9,{n + 200},b\n"), label="y")
    assert list(built.types) == ["x", "y"]


@pytest.mark.parametrize(("name", "read"), [("day99.csv", 1), ("day5.csv", COUNT)])
def test_a_later_build_keeps_splits_and_reads_only_the_set_that_changed(tmp_path, name, read):
    source = recordmill.Table(write(tmp_path / "in", days()), label="y")
    before = recordmill.open(build_here(source, tmp_path / "out"))
    write(tmp_path / "in", {name: "x,y\n5,a\n105,b\n999,a\n" if read > 1 else "x,y\n999,a\n"})
    after = recordmill.open(build_here(source, tmp_path / "out"))
    assert after.summary.processed == read
    for split in before:
        assert {*after[split]["x"]} - {999} == {*before[split]["x"]}
    assert 999 in after["train+val"]["x"]
