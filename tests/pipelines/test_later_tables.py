"""A later build of rows reads only the files that grew, and holds what a full one would."""

import dataclasses
import datetime
import os
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import recordmill
from recordmill import Arrays, DataError, RunError, Table
from recordmill.sources.tables import reader
from support import npz, tf_read, write

HEADER = "id,x,word,y\n"


def rows(ids):
    return "".join(f"{n},{n / 4 if n % 9 else ''},w{n % 7},{'ab'[n % 2]}\n" for n in ids)


def without_key(table):
    return dataclasses.replace(table, type={"id": "int64"})


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def stored(output, order=Counter):
    data = recordmill.open(output)
    return {split: order(map(repr, map(sorted_items, tf_read(data.path, split)))) for split in data}


def sorted_items(record):
    return sorted(record.items())


def assert_as_if_rebuilt(nights, table, order=Counter, **settings):
    """A rebuild reads every file, and keeps only the splits and ids."""
    full = nights.output.with_name("full")
    shutil.rmtree(full, ignore_errors=True)
    parent = sorted(nights.output.glob("v*"))[-2]
    shutil.copytree(parent, full / parent.name)
    expected, _ = nights.run(table, full, rebuild=True, **settings)
    found = recordmill.verify(nights.output)
    for name in "class_counts", "missing", "rejected", "duplicates", "features":
        assert getattr(found, name) == getattr(expected, name)
    assert stored(nights.output, order) == stored(full, order)
    assert nights.rejects() == nights.rejects(full)
    assert recordmill.open(nights.output).schema == recordmill.open(full).schema


@pytest.fixture
def table(nights):
    write(nights.source, {"a.csv": HEADER + rows(range(200)) + "200,1,w,\n"})
    write(nights.source, {"c.csv": HEADER + rows(range(300, 400)) + "400,1,w,\n"})
    return Table(nights.source, label="y")


@pytest.mark.parametrize("settings", [{}, {"dedupe": True, "shards": 3}], ids=str)
def test_appended_rows_and_new_files(settings, table, nights):
    table = without_key(table)
    nights.run(table, **settings)
    append(nights.source / "a.csv", rows([*range(201, 212), 300, 301, 302]) + "212,1,new,c\n")
    summary, _ = nights.run(table, **settings)
    assert (summary.processed, summary.classes, nights.jobs) == (1, ["a", "b", "c"], 1)
    assert nights.linked() == (4 if settings else 2)
    assert len(recordmill.diff(nights.output).added) == (12 if settings else 15)

    write(nights.source, {"b.csv": HEADER + rows(range(500, 700))})
    summary, _ = nights.run(table, **settings)
    assert (summary.processed, summary.shards["train"], nights.linked()) == (
        1,
        settings.get("shards", 1),
        0,
    )
    first = [record["id"][0] for record in tf_read(summary.path, "train")[:50]]
    assert 10 < sum(n >= 500 for n in first) < 35
    assert_as_if_rebuilt(nights, table, **settings)


def test_rows_that_keep_their_order_do_so_whichever_file_grows(table, nights):
    nights.run(table, shuffle=False)
    append(nights.source / "c.csv", rows(range(401, 600)))
    assert nights.run(table, shuffle=False).summary.processed == 1
    assert_as_if_rebuilt(nights, table, list, shuffle=False)
    append(nights.source / "a.csv", rows([250]))
    assert nights.run(table, shuffle=False).summary.processed == 1
    assert_as_if_rebuilt(nights, table, list, shuffle=False)


def test_touched_files_publish_nothing_and_a_new_key_must_be_unique(table, nights):
    keyed = Table(nights.source, label="y", key="id")
    nights.run(keyed)
    os.utime(nights.source / "a.csv")
    summary, changed = nights.run(keyed)
    assert (changed, summary.processed, nights.jobs) == (False, 0, 1)
    assert (nights.run(keyed).changed, nights.jobs) == (False, 0)
    write(nights.source, {"b.csv": HEADER + rows([7])})
    with pytest.raises(DataError, match=r"b\.csv:2 has the same id as a\.csv:9"):
        nights.run(keyed)


@pytest.mark.parametrize("name", ["notes", "file_sets.jsonl"])
def test_every_file_is_read_if_the_notes_are_damaged(name, table, nights):
    nights.run(table)
    (nights.output / "v0001/index" / name).write_bytes(b"")
    append(nights.source / "c.csv", rows([401]))
    summary, _ = nights.run(table)
    assert (summary.processed, sum(summary.splits.values())) == (2, 301)
    append(nights.source / "c.csv", rows([402]))
    assert nights.run(table).summary.processed == 1


def test_a_last_line_that_goes_on_is_an_edit(nights):
    table = Table(write(nights.source, {"t.csv": "id,n\n1,1\n2,2"}), key="id")
    nights.run(table, val_ratio=0)
    append(nights.source / "t.csv", "5\n3,3\n")
    assert sorted(
        r["n"][0] for r in tf_read(nights.run(table, val_ratio=0).summary.path, "train")
    ) == [1, 3, 25]
    assert [(each.key, each.how) for each in recordmill.diff(nights.output).changed] == [
        ("2", ("content",))
    ]


def test_rows_keep_their_splits_when_a_column_goes(table, nights):
    def homes():
        data = recordmill.open(nights.output)
        return Counter(
            (s, *r["word"], *r.get("x", ())) for s in data for r in tf_read(data.path, s)
        )

    nights.run(without_key(table))
    before = homes()
    for path in nights.source.iterdir():
        header, *lines = (line.partition(",")[2] for line in path.read_text().splitlines(True))
        path.write_text("".join([header, *reversed(lines)]))
    with pytest.raises(DataError, match=r"'id' is gone.*--allow-schema-change"):
        nights.run(table)
    summary, _ = nights.run(table, allow_schema_change=True)
    assert homes() == before
    assert not [warning for warning in summary.warnings if "are gone" in warning]
    (change,) = (found := recordmill.diff(nights.output)).schema_changes
    assert (str(change), change.breaking) == ("'id' is gone, but was int64", True)
    assert not found.added + found.changed + found.removed
    nights.run(table, rebuild=True)
    assert homes() == before


def test_rows_keep_their_splits_through_a_new_header_if_their_features_tell_them_apart(nights):
    def write_with(header):
        lines = "".join(f"{n},{n % 3}\n" for n in range(200))
        return Table(write(nights.source, {"t.csv": f"{header},w\n{lines}"}))

    nights.run(without_key(write_with("id")))
    before = stored(nights.output)
    with pytest.raises(DataError, match=r"do not tell rows apart.*--rename"):
        nights.run(write_with("number"), allow_schema_change=True)
    assert nights.run(
        write_with("number"), allow_schema_change=True, rename={"number": "id"}
    ).changed
    assert stored(nights.output) == before


def test_new_rows_of_one_class_join_their_groups(table, nights):
    nights.run(table, group_by="word")
    write(nights.source, {"d.csv": HEADER + rows([1000])})
    assert nights.run(table, group_by="word").summary.processed == 1
    assert_as_if_rebuilt(nights, table, group_by="word")


def test_what_only_all_files_can_show_is_not_left_to_the_new_ones(nights):
    table = Table(write(nights.source, {"a.tsv": "x\ty\n5,5\t1\n"}))
    for files in {}, {"b.csv": "x,y\n1.5,1\n"}, {"c.tsv": "x\ty\n2.250\t1\n"}:
        write(nights.source, files)
        path = nights.run(table, val_ratio=0).summary.path
    assert sorted(record["x"][0] for record in tf_read(path, "train")) == [1.5, 5.5, 2250]

    named = Table(write(nights.source / "named", {"a.csv": "h,w\n1,2\n"}), names=["a", "b"])
    nights.run(named, nights.output.with_name("named"))
    write(named.path, {"b.csv": "w,h\n3,4\n"})
    with pytest.raises(DataError, match="--names goes by position"):
        nights.run(named, nights.output.with_name("named"))


def test_the_flag_that_a_warning_names_retypes_on_an_idle_night(table, nights):
    nights.run(table)
    for line in "x401,1,w,a\n" + rows([402, 403]), rows([404]):
        write(nights.source, {f"d{len(line)}.csv": HEADER + line})
        assert "--allow-schema-change retypes" in "".join(nights.run(table).summary.warnings)
    summary, _ = nights.run(table, allow_schema_change=True)
    assert (summary.features["id"].dtype, summary.rejected) == ("string", 2)


def test_arrays_keep_their_splits_when_a_feature_goes(nights):
    def val():
        return sorted(record["x"] for record in tf_read(nights.output / "latest", "val"))

    write(nights.source, {"a.npz": npz(x=np.arange(50), z=np.arange(50))})
    nights.run(Arrays(nights.source))
    before = val()
    write(nights.source, {"a.npz": npz(x=np.arange(50)[::-1])})
    assert nights.run(Arrays(nights.source), allow_schema_change=True).changed
    assert val() == before


def test_a_table_that_changes_mid_run_is_not_published(table, nights, monkeypatch):
    parse = reader.parse_cells

    def meddle(*arguments):
        append(nights.source / "a.csv", rows([999]))
        return parse(*arguments)

    monkeypatch.setattr(reader, "parse_cells", meddle)
    with pytest.raises(RunError, match=r"a\.csv changed while it was being read"):
        nights.run(table)
    assert not list(nights.output.glob("v*"))


def test_a_row_of_totals_stays_rejected_when_rows_follow_it(nights):
    write(nights.source, {"a.csv": "item,n\nx,1\ny,2\nz,3\nTotal,6\n"})
    nights.run(Table(nights.source))
    append(nights.source / "a.csv", "v,4\nw,5\n")
    summary, _ = nights.run(Table(nights.source))
    assert sum(summary.splits.values()) == 5
    assert nights.rejects() == {"a.csv:5": "it looks like a row of totals"}


def test_an_encoding_holds_though_a_fresh_guess_would_differ(nights):
    write(nights.source, {"a.csv": "n,y\n0,España\n1,Oslo\n2,España\n".encode("cp1252")})
    nights.run(Table(nights.source, label="y", text_encoding="cp1252"))
    write(nights.source, {"b.csv": "n,y\n3,Oslo\n"})
    assert nights.run(Table(nights.source, label="y"))[0].processed == 1
    summary, _ = nights.run(Table(nights.source, label="y"), rebuild=True)
    assert summary.classes == ["España", "Oslo"]


def test_rows_with_spark_timestamps_keep_the_splits_that_their_wrapped_dates_gave(nights):
    def save(day, **options):
        columns = pa.table({"n": range(50), "until": [day] * 50})
        pyarrow.parquet.write_table(columns, nights.source / "a.parquet", **options)
        data = recordmill.open(nights.run(Table(nights.source))[0].path)
        return {record["n"][0]: record["until"][0] for record in tf_read(data.path, "val")}

    nights.source.mkdir()
    before = save(datetime.datetime(1816, 3, 29, 5, 56, 8, 66277))
    after = save(datetime.datetime(9999, 12, 31), use_deprecated_int96_timestamps=True)
    assert after == dict.fromkeys(before, 253_402_214_400 * 10**6)


@pytest.fixture
def keyed(nights):
    write(nights.source, {"train.csv": HEADER + rows(range(400))})
    write(nights.source, {"test.csv": HEADER + rows(range(400, 450))})
    nights.run(table := Table(nights.source, label="y", key="id"), shards=4)
    return table


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "linked"),
    [
        ("train.csv", "\n10,2.5,", "\n10,2.75,", 11),
        ("train.csv", "\n10,2.5,w3,a", "\n10,2.5,w3,c", 11),
        ("train.csv", "\n10,2.5,w3,a", "", 11),
        ("train.csv", "\n10,2.5,w3,a", "\n10,2.5,w3,a\n999,1,w1,b", 11),
        ("test.csv", rows([401, 402]), rows([402, 401]), 8),
    ],
    ids=["edited", "relabelled", "deleted", "inserted", "test in another order"],
)
def test_with_a_key_only_the_shards_that_changed_are_written(file, old, new, linked, keyed, nights):
    edit(nights.source / file, old, new)
    nights.run(keyed, shards=4)
    assert nights.linked() == linked
    # A new row goes to the end of its split, but a rebuild shuffles it in.
    assert_as_if_rebuilt(nights, keyed, order=Counter if "999" in new else list, shards=4)


def test_linked_shards_are_known_on_the_next_night_too(keyed, nights):
    for old, new in ("\n10,2.5,", "\n10,0.0,"), ("\n10,0.0,", "\n10,-0.0,"):
        edit(nights.source / "train.csv", old, new)
        assert nights.run(keyed, shards=4).changed
        assert nights.linked() == 11


@pytest.mark.parametrize(
    ("name", "linked"), [("test-00001-*", 7), ("index/test-00001-*.members", 7)]
)
def test_what_is_damaged_is_not_linked(name, linked, keyed, nights):
    (path,) = (nights.output / "v0001").glob(name)
    path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    edit(nights.source / "train.csv", "\n10,2.5,", "\n10,2.75,")
    nights.run(keyed, shards=4)
    assert nights.linked() == linked
    assert recordmill.verify(nights.output).version == 2
