import math
import random
from collections import Counter
from fractions import Fraction
from itertools import chain

import pytest

import recordmill
from recordmill import DataError, UsageError
from recordmill.formats import arrow_blobs
from recordmill.sources.tables import limits
from row_support import build_here, plain_rows
from support import shard_bytes, write


@pytest.fixture(autouse=True)
def many_blocks_and_buckets(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(arrow_blobs, "PART_BYTES", 4000)
    monkeypatch.setattr(arrow_blobs, "_BLOB_BYTES", 500)


@pytest.fixture
def build(tmp_path):
    """Builds the next version from rows of (id, group, y), and returns each split's rows."""

    def run(rows, header="id,group,y", table=(), **settings):
        text = "\n".join([header, *(",".join(map(str, row)) for row in rows)])
        source = recordmill.Table(write(tmp_path, {"t.csv": text}) / "t.csv", **dict(table))
        settings = {"allow_schema_change": True, "allow_shrink": True, **settings}
        run.data = recordmill.open(build_here(source, tmp_path / "out", **settings))
        return {name: [tuple(r.values()) for r in plain_rows(s)] for name, s in run.data.items()}

    return run


def some_rows(count, seed=0, groups=50):
    draw = random.Random(seed)
    return [(n, f"g{draw.randrange(groups)}", draw.choice("aaaabbc")) for n in range(count)]


Y = {"label": "y"}
NO_KEY = {"type": {"id": "int64"}}


@pytest.mark.parametrize(
    ("count", "val", "test"),
    [(100, "0.07", "0"), (891, "0.2", "0"), (1000, "0.1", "0.35"), (30, "0.5", "0.3")],
)
@pytest.mark.parametrize("seed", range(3))
def test_counts_are_exact_and_each_class_is_within_one(count, val, test, seed, build):
    rows = some_rows(count, seed)
    splits = build(rows, table=Y | NO_KEY, val_ratio=float(val), test_ratio=float(test), seed=seed)
    assert sorted(chain(*splits.values())) == rows
    classes = Counter(y for *_, y in rows)
    for name, ratio in ("val", Fraction(val)), ("test", Fraction(test)):
        found = Counter(y for *_, y in splits.get(name, []))
        assert found.total() == math.ceil(count * ratio)
        assert all(abs(found[y] - size * ratio) <= 1 for y, size in classes.items())


def test_sorted_rows_come_out_mixed_in_every_shard_and_test_keeps_its_order(build):
    rows = [(n, "g", "abc"[n // 300]) for n in range(900)]
    splits = build(rows, table=Y, test_ratio=0.1, shards=3)
    assert [shard.records for shard in build.data._version.split("train").shards] == [210] * 3
    assert all({y for *_, y in splits["train"][n : n + 30]} == {*"abc"} for n in range(0, 630, 30))
    assert splits["test"] == sorted(splits["test"])
    unshuffled = build(rows, table=Y, test_ratio=0.1, shuffle=False)
    assert unshuffled == {name: sorted(each) for name, each in splits.items()}


def test_more_shards_than_rows_are_still_all_written(build):
    assert len(build(some_rows(3), val_ratio=0, shards=5)["train"]) == 3
    assert build.data.summary.shards == {"train": 5}


def test_the_order_and_spelling_of_the_source_change_no_record(build):
    rows = some_rows(500) + some_rows(40)
    first = build(rows, table=Y)
    random.Random(1).shuffle(rows)
    assert build([(f'"{n}"', g, f" {y}") for n, g, y in rows], table=Y, resplit=True) == first
    assert build(rows, table=Y, seed=1, resplit=True)["val"] != first["val"]


def test_a_group_stays_in_one_split(build):
    rows = some_rows(1000, groups=80)
    splits = build(rows, table=Y, group_by="group")
    train, val = ({group for _, group, _ in splits[name]} for name in ("train", "val"))
    assert not train & val
    assert abs(len(splits["val"]) - 200) <= max(Counter(g for _, g, _ in rows).values())
    assert "--group-by found 80 groups." in build.data.summary.guesses


@pytest.mark.parametrize("seed", range(8))
def test_train_keeps_a_class_whose_only_group_counts_as_another(seed, build):
    rows = [(n, f"g{n}", "rare") for n in range(4)] + [(n, "g0", "common") for n in range(4, 10)]
    splits = build(rows, table=Y, group_by="group", val_ratio=0.7, seed=seed)
    assert {y for *_, y in splits["train"]} == {"rare", "common"}


def test_identical_rows_are_split_like_any_and_counted_or_dropped(build):
    rows = [(1, "g", "a")] * 500 + [(2, "g", "a")]
    assert {name: len(each) for name, each in build(rows).items()} == {"train": 400, "val": 101}
    assert build.data.summary.duplicates == 499
    assert not build.data.summary.warnings
    assert sorted(chain(*build(rows, dedupe=True, resplit=True).values())) == rows[-2:]
    assert (build.data.summary.rejected, build.data.summary.duplicates) == (499, 0)


def test_a_repeated_key_suggests_groups(build):
    with pytest.raises(DataError, match=r"t\.csv:302 has the same id as t\.csv:9.*--group-by id"):
        build([*some_rows(300), (7, "x", "a")], table={"key": "id"})


def test_rows_without_a_label_key_or_group_are_rejected(table):
    built = table(
        "id,g,y\n1,a,x\n,a,x\n3,,x\n4,a,NA\n",
        label="y",
        key="id",
        group_by="g",
        columns=["y"],
        max_rejects=3,
    )
    assert built.rows == [{"y": "x", "id": 1}]
    assert list(built.rejects.values()) == [
        "it has no key in id",
        "it has no group in g",
        "it has no label in y",
    ]


@pytest.mark.parametrize(
    ("cells", "settings", "classes"),
    [
        ([9, 3, 10, 3], {}, [3, 9, 10]),
        ([1.0, 0.0], {}, [0, 1]),
        (["b", "a", '" a"'], {}, ["a", "b"]),
        (["é", "e\u0301"], {}, ["é"]),
        (["true", "false"], {}, [False, True]),
        (["b", "a"], {"classes": ["b", "c", "a"]}, ["b", "c", "a"]),
        ([1, 0], {"classes": ["1", "0"]}, [1, 0]),
        ([0.5, 1.5], {"task": "classify"}, [0.5, 1.5]),
        (["no", "yes"], {"map": {"y": {"yes": 0, "no": 1}}}, [0, 1]),
        ([0.5, 1.5], {}, []),
        ([100_000, 250_000, 175_000], {}, []),
        ([0, 1], {"task": "regress"}, []),
    ],
)
def test_a_label_is_a_class_or_keeps_its_values(cells, settings, classes, table):
    built = table(
        "n,y\n" + "".join(f"{n},{y}\n" for n, y in enumerate(cells)), label="y", **settings
    )
    assert repr(built.data.classes) == repr(classes)
    assert set(built.columns["y"]) <= set(classes or cells)


def test_a_predefined_split_may_lack_the_label_and_keeps_its_order(build, tmp_path):
    write(tmp_path, {"more/test.csv": "group,id\n" + "".join(f"h,{-n}.5\n" for n in range(1, 900))})
    splits = build(some_rows(50), table=Y, splits={"test": tmp_path / "more/test.csv"})
    assert splits["test"] == [(-n - 0.5, "h") for n in range(1, 900)]
    assert (len(splits["val"]), build.data.schema["id"].dtype) == (10, "float32")


@pytest.mark.parametrize("settings", [{}, {"group_by": "group"}, {"table": {**Y, "key": "id"}}])
def test_no_row_changes_split_in_a_later_version(settings, build):
    def homes(rows, **more):
        splits = build(rows, **{"table": Y, "test_ratio": 0.1, **settings, **more})
        return {int(float(row[0])): name for name, each in splits.items() for row in each}

    rows = some_rows(600)
    first = homes(rows)
    grown = [(f"{n}.0", g, y) for n, g, y in [*rows[:100:-1], (600, "new", "0")]]
    second = homes(grown)
    assert second.items() - first.items() == {(600, second[600])}
    assert build.data.classes == ["a", "b", "c", "0"]
    widened = [(*row, "extra") for row in rows]
    narrowed = {**settings.get("table", Y), "columns": ["id"], "type": {"id": "text"}}
    assert homes(widened, header="id,group,y,more", table=narrowed) == first


def test_what_would_move_rows_needs_resplit(build):
    build(some_rows(50), table=NO_KEY)
    with pytest.raises(UsageError, match=r"--key is id, but was not set.*--resplit"):
        build(some_rows(50), table={"key": "id"})
    with pytest.raises(DataError, match=r"'id' is gone.*--resplit"):
        build(some_rows(50), header="a,b,c")
    assert len(build(some_rows(50), header="a,b,c", resplit=True)["val"]) == 10


def test_an_unchanged_table_gives_the_same_bytes_again(build):
    build(some_rows(300), table=Y)
    first = shard_bytes(build.data.path)
    build(some_rows(300), table=Y, rebuild=True)
    assert (build.data.version, shard_bytes(build.data.path)) == (2, first)


@pytest.mark.parametrize(
    ("cell", "first", "second", "more"),
    [
        ("{n},5", {}, {}, "pending"),
        ("{n},5", {}, {"type": {"x": "text"}}, None),
        ("31/03/{year}", {}, {}, "pending"),
        ("01/02/{year}", {"date_order": "mdy"}, {"drop": ["x"]}, None),
        ("01/02/24", {"date_order": "mdy"}, {}, None),
        ("{year}-01-31", {}, {}, "2024-01-31 10:00"),
        ("{unknown}", {"na": ["unk"]}, {}, None),
        ("17000000000000{year}1", {}, {}, "1.5"),
        ("17000000000000{year}1", {"type": {"x": "float64"}}, {}, None),
    ],
)
def test_a_row_keeps_its_split_however_its_column_is_read_later(cell, first, second, more, build):
    def val_ids(rows, table):
        splits = build([[f"{n};{x}"] for n, x in rows], header="id;x", table=table)
        return {row[0] for row in splits["val"] if row[0] < 100}

    rows = [(n, cell.format(n=n, year=1900 + n, unknown=n % 2 or "unk")) for n in range(100)]
    added = [(n, more) for n in range(100, 160) if more]
    assert val_ids(rows, first) == val_ids(rows + added, second)


def test_an_odd_item_in_one_list_moves_no_other_row(build):
    rows = [[f'{{"id": {n}, "xs": [{n}, 1]}}'] for n in range(100)]
    first = {row[0] for row in build(rows, header="")["val"]}
    second = build([*rows, ['{"id": 100, "xs": ["x"]}']], header="")["val"]
    assert {row[0] for row in second} - {100} == first


def test_dedupe_looks_at_columns_that_came_after_the_first_version(build):
    build([(n, "g", "a") for n in range(20)], table=NO_KEY)
    rows = [(n, "g", "a", z) for n in range(20) for z in (1, 2, 2)]
    assert sum(map(len, build(rows, header="id,group,y,z", dedupe=True).values())) == 40


@pytest.mark.parametrize(
    "values",
    [
        ["[[1]]", "[[2]]"],
        ["[1.5, null]", "[1.5, 0.0]"],
        ['"9007199254740993"', '"9007199254740992"', "1.5"],
    ],
)
def test_dedupe_keeps_rows_that_differ_only_in_a_dropped_column(values, table):
    text = "".join(f'{{"a": 1, "z": {value}}}\n' for value in values)
    assert len(table(text, drop=["z"], dedupe=True).rows) == len(values)


def test_a_later_version_warns_of_rows_that_could_not_keep_their_split(build):
    rows = some_rows(200)
    build(rows)
    build(rows[10:])
    assert not build.data.summary.warnings
    build([(n + 0.5, g, y) for n, g, y in rows])
    assert "About 100% of the previous version's examples" in build.data.summary.warnings[0]


def test_a_row_with_a_key_keeps_its_split_when_its_group_changes(build):
    def val_ids(rows):
        return {row[0] for row in build(rows, table={"key": "id"}, group_by="group")["val"]}

    rows = some_rows(200)
    first = val_ids(rows)
    assert val_ids([(n, f"{g}x", y) for n, g, y in rows]) == first
    assert not build.data.summary.warnings
    joined = min(first), min(set(range(200)) - first)
    assert val_ids([(n, "both" if n in joined else g, y) for n, g, y in rows]) == first
    assert (build.data.summary.leaks_left_out, len(build.data["train"])) == (1, 199 - len(first))


def test_another_label_does_not_inherit_classes(build):
    build(some_rows(100), table=Y)
    build(some_rows(100), table={"label": "group"})
    assert not {"a", "b", "c"} & set(build.data.classes)
