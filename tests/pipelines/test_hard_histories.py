"""Histories that chance would seldom draw."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import recordmill
from night_support import photo
from support import noise, npz, tf_read, write


def records(nights, output=None):
    data = recordmill.open(output or nights.output)
    return [(split, record) for split in data for record in tf_read(data.path, split)]


def places(nights, name):
    return {r[name][0]: (split, r.get("fold")) for split, r in records(nights)}


def table(numbers, columns="vwy"):
    cells = {"v": lambda n: n + 0.5, "w": lambda n: n * 7 % 5, "y": lambda n: "ab"[n % 2]}
    rows = [columns, *([str(cells[it](n)) for it in columns] for n in numbers)]
    return "".join(",".join(row) + "\n" for row in rows)


def first_in(nights, split):
    return min(key for key, found in nights.examples().items() if found[0] == split)


def test_damaged_files_with_the_same_bytes_do_not_trade_splits(nights):
    nights.add(*(f"{it}/{n}.jpg" for it in "ab" for n in range(5)))
    nights.run()
    one, other = first_in(nights, "val"), first_in(nights, "train")
    write(nights.source, {one: b""})
    nights.run()
    nights.add(one)
    write(nights.source, {other: b""})
    nights.run()
    nights.add(other)
    nights.run()
    assert [nights.examples()[key][0] for key in (one, other)] == ["val", "train"]


def test_files_that_arrive_damaged_are_split_as_new_ones_once_they_are_mended(nights):
    nights.add(*(f"{it}/{n}.jpg" for it in "ab" for n in range(5)))
    nights.run()
    late = [f"{it}/{n}.jpg" for it in "ab" for n in range(5, 10)]
    damaged = [first_in(nights, "val"), *late]
    write(nights.source, dict.fromkeys(damaged, b"Not found"))
    nights.run(max_rejects="100%")
    nights.add(*damaged)
    assert nights.run().summary.splits == {"train": 16, "val": 4}


@pytest.mark.parametrize("deleted", range(2))
def test_a_relabelled_photo_is_not_taken_for_its_deleted_copy_in_another_group(nights, deleted):
    nights.add(*(f"{it}/{it}{n}_0.jpg" for it in "ab" for n in range(5)))
    nights.run(group_by=r"(\w+)_")
    keys = [first_in(nights, split).replace("_0", "_1") for split in ("val", "train")]
    write(nights.source, dict.fromkeys(keys, photo(99)))
    nights.run(group_by=r"(\w+)_")
    (nights.source / keys.pop(deleted)).unlink()
    nights.move(keys[0], moved := f"c{keys[0][1:]}")
    nights.run(group_by=r"(\w+)_")
    assert nights.examples()[moved][0] == ["train", "val"][deleted]


@pytest.mark.parametrize("group_by", [None, r"(\w+)_"])
def test_a_dropped_copy_takes_the_place_of_its_deleted_original(nights, group_by):
    settings = {"dedupe": True, "folds": 3, "val_ratio": 0.5, "group_by": group_by}
    nights.add(*(names := [f"{it}/{it}{n}_.jpg" for it in "ab" for n in range(8)]))
    copies = {name: name.replace("_", "copy_") for name in names}
    write(nights.source, {new: (nights.source / old).read_bytes() for old, new in copies.items()})
    nights.run(**settings)
    before = places(nights, "image")
    for key in nights.examples():
        (nights.source / key).unlink()
    nights.run(**settings)
    assert places(nights, "image") == before


def test_a_dropped_row_of_a_skipped_file_takes_the_place_of_its_deleted_original(nights):
    source = recordmill.Table(nights.source, label="y")
    write(nights.source, {"a.csv": table(range(20)), "b.csv": table(range(10, 30))})
    nights.run(source, dedupe=True, folds=3)
    before = places(nights, "v")
    write(nights.source, {"a.csv": table(range(10))})
    nights.run(source, dedupe=True, folds=3)
    assert places(nights, "v") == before
    assert nights.rejects() == {}


@pytest.mark.parametrize("settings", [{}, {"dedupe": True}, {"group_by": "v"}])
def test_rows_without_a_key_keep_their_places_when_a_column_goes(nights, settings):
    source, settings = recordmill.Table(nights.source, label="y"), settings | {"folds": 3}
    files = {"a.csv": range(20), "b.csv": range(19, 40)}
    write(nights.source, {name: table(it) for name, it in files.items()})
    nights.run(source, **settings)
    before = sorted((r["v"], split, r["fold"]) for split, r in records(nights))
    write(nights.source, {name: table(it, "vy") for name, it in files.items()})
    nights.run(source, allow_schema_change=True, **settings)
    assert sorted((r["v"], split, r["fold"]) for split, r in records(nights)) == before
    for numbers in range(5, 20), range(20):
        write(nights.source, {"a.csv": table(numbers, "vy")})
        nights.run(source, **settings)
    assert sorted((r["v"], split, r["fold"]) for split, r in records(nights)) == before


def test_one_edit_in_a_large_file_rewrites_one_shard(nights):
    source = recordmill.Table(nights.source, label="y", key="v", type={"v": "text"})
    write(nights.source, {"t.csv": table(range(5000))})
    nights.run(source, shards=4)
    before = records(nights)
    write(nights.source, {"t.csv": table(range(5000)).replace("\n77.5,4,", "\n77.5,9,")})
    nights.run(source, shards=4)
    assert nights.linked() == 7
    edited = [(split, r | {"w": [9]} if r["v"] == [b"77.5"] else r) for split, r in before]
    assert records(nights) == edited


def test_a_rolling_window_remembers_each_row_once(nights):
    source, seen = recordmill.Table(nights.source, label="y"), {}
    for days in [0, 1], [1, 2], [2, 3], [3, 4], [0, 1]:
        for path in nights.source.glob("*"):
            path.unlink()
        write(nights.source, {f"{n}.csv": table(range(10 * n, 10 * n + 10)) for n in days})
        nights.run(source, folds=2, keep=1)
        found = places(nights, "v")
        assert found == {key: seen.setdefault(key, place) for key, place in found.items()}
        removed = nights.output.glob("latest/index/removed*")
        assert sum(pq.read_metadata(it).num_rows for it in removed) == len(seen) - 20


def test_removed_rows_are_spread_over_buckets_however_few_rows_are_left(nights, monkeypatch):
    monkeypatch.setattr("recordmill.formats.arrow_blobs.PART_BYTES", 64_000)
    monkeypatch.setattr("recordmill.formats.arrow_blobs._BLOB_BYTES", 64)
    source = recordmill.Table(nights.source, label="y")
    for count in 4000, 10, 11:
        write(nights.source, {"t.csv": table(range(count))})
        nights.run(source, allow_shrink=True)
    sizes = [pq.read_metadata(it).num_rows for it in nights.output.glob("latest/index/removed*")]
    assert sum(sizes) == 3989
    assert max(sizes) < 1200


def test_empty_shards_without_compression_are_no_obstacle(nights):
    nights.add(*(f"a/{n}.jpg" for n in range(3)), "b/0.jpg", "b/1.jpg")
    nights.run(shards=3, compression="none")
    nights.add("b/2.jpg")
    nights.run(shards=3, compression="none")
    assert len(nights.examples()) == 6


@pytest.mark.parametrize("change", [{"resize": "pad"}, {"filter": "nearest"}])
def test_images_in_arrays_follow_a_change_of_settings(nights, tmp_path, change):
    write(nights.source, {"a.npz": npz(x=noise(10, 12, 20, 3), y=np.arange(10) % 2)})
    settings = {"image": "x", "label": "y", "size": 8, "resize": "crop"}
    nights.run(recordmill.Arrays(nights.source, **settings))
    for output in nights.output, tmp_path / "fresh":
        nights.run(recordmill.Arrays(nights.source, **settings | change), output)
    assert records(nights) == records(nights, tmp_path / "fresh")


@pytest.mark.parametrize(
    "cell",
    [
        lambda n: f"{n % 12 + 1}/{n // 12 + 1}/2020",
        lambda n: f'"{n + 1},{n * 7 + 100}"',
        lambda n: f"{n + 1}.{n * 7 + 100}",
        lambda n: "?!" if n == 3 else f"{n * n}.25",
    ],
)
@pytest.mark.parametrize("group_by", [None, "private"])
def test_a_file_is_skipped_although_its_notes_lack_the_cells_of_a_dropped_column(
    nights, cell, group_by
):
    def text(numbers):
        return "v,private,y\n" + "".join(f"{n}.5,{cell(n)},{'ab'[n % 2]}\n" for n in numbers)

    source = recordmill.Table(nights.source, label="y", drop=["private"])
    write(nights.source, {"a.csv": text(range(30))})
    nights.run(source, group_by=group_by)
    before = places(nights, "v")
    for night, name in enumerate(("b.csv", "c.csv")):
        write(nights.source, {name: text([30 + night, 40 + night])})
        assert nights.run(source, group_by=group_by).summary.processed == 1
        assert places(nights, "v").items() > before.items()
