"""Random nights of changes, each compared with a fresh build, a rebuild and the nights before."""

import json
import math
import shutil
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import pyarrow.parquet as pq
import pytest

import history_support as kinds
import recordmill
from job_support import launch_here, launch_in_sequence, launching_by
from recordmill.pipelines.api import make_recipe, run_recipe
from recordmill.transforms import BuildDataset
from runner_support import shrink
from support import tf_parse

_INEXACT = {"group_by", "near_duplicates", "split_by_time"}


class Shard(NamedTuple):
    split: str
    inode: int
    records: list[bytes]
    index: list[dict]


class Version:
    """The newest version of a dataset, as TensorFlow and Arrow read it."""

    def __init__(self, output):
        self.path = (output / "latest").resolve()
        self.manifest, self.schema = (
            json.loads((self.path / f"{name}.json").read_text()) for name in ("manifest", "schema")
        )
        lines = (self.path / "rejects.jsonl").read_text().splitlines()
        self.rejects = sorted((it["key"], it["cause"]) for it in map(json.loads, lines))
        data = recordmill.open(self.path)
        self.classes, self.label, self.shards = list(data.classes), data.schema.label, []
        for split, info in self.manifest["splits"].items():
            for shard in info["shards"]:
                path = self.path / shard["name"]
                index = pq.read_table(self.path / shard["index"]["name"]).to_pylist()
                self.shards.append(Shard(split, path.stat().st_ino, _records_in(path), index))

    def rows(self):
        """Yield each record's split, features and row of the index."""
        for shard in self.shards:
            for record, row in zip(shard.records, shard.index, strict=True):
                yield shard.split, tf_parse(record), row

    def class_of(self, record):
        (label,) = record[self.label]
        return label.decode() if isinstance(label, bytes) else self.classes[label]

    @property
    def leaks(self):
        return self.manifest["inputs"]["leaks_left_out"]

    def values(self):
        """Count the examples, by all that does not depend on the dataset's history."""
        return Counter(
            repr(sorted((record | {"fold": 0, self.label: self.class_of(record)}).items()))
            for _, record, _ in self.rows()
        )


class History:
    """A source and its dataset. `night` builds it, and checks all that can be checked."""

    def __init__(self, source, patch, launch=launch_here, in_own_pipeline=False):
        self.source, self.flags, self.folder = source, source.flags, source.folder.parent
        self.patch, self.launch, self.in_own_pipeline = patch, launch, in_own_pipeline
        self.output, self.version = self.folder / "out", None
        self.places, self.classes, self.names = {}, [], set()
        self.drops = "dedupe" in self.flags or self.flags.get("near_duplicates") == "drop"

    def night(self, **once):
        source, settings = self.source.write()
        before, processed = self.version, self._build(source, settings | once)
        self.version = now = Version(self.output)
        assert not any(recordmill.verify(self.output).leaks.values())
        self.patch.setattr(
            "recordmill.pipelines.building.launcher", launching_by(launch_in_sequence)
        )
        if before:
            self._check_against_fresh_build(now, source, settings)
            self._check_against_rebuild(now, source, settings)
        if before and before.path == now.path:
            return  # Rows may have moved between lines or files, which alone makes no version.
        self._check_items(now)
        self._check_privacy()
        if before and not once:
            self._check_work(before, now, processed)
            self._check_links(before, now)
        self.files = dict(self.source.files)
        self.photos = {it.photo for it in self.source.items if it.correction != "exclude"}

    def _build(self, source, settings):
        recipe = make_recipe(source, self.output, workers=1, keep=1, **settings)
        if not self.in_own_pipeline:
            # Other tests make first builds on the real runner.
            launch = self.launch if self.version else launch_in_sequence
            self.patch.setattr("recordmill.pipelines.building.launcher", launching_by(launch))
            return run_recipe(recipe).summary.processed
        with beam.Pipeline("FnApiRunner") as pipeline:
            pipeline | BuildDataset(recipe)
        return json.loads((self.output / "latest/manifest.json").read_text())["inputs"]["processed"]

    def _other_build(self, source, settings, start=None):
        shutil.rmtree(output := self.folder / "other", ignore_errors=True)
        if start:
            shutil.copytree(start, output, symlinks=True)
        run_recipe(make_recipe(source, output, workers=1, **settings))
        return Version(output)

    def _check_against_fresh_build(self, now, source, settings):
        fresh = self._other_build(source, settings)
        if now.leaks or fresh.leaks:  # What is left out depends on the splits that were settled.
            return
        if self.drops:  # Each prefers the copies that it had before.
            faults = [[it for it in v.rejects if "duplicate" not in it[1]] for v in (now, fresh)]
            assert faults[0] == faults[1]
            assert now.values().total() == fresh.values().total()
        else:
            assert now.rejects == fresh.rejects
            assert now.values() == fresh.values()
        if not (self.source.has_photos or self.flags.keys() & _INEXACT):
            sizes = {name: it["records"] for name, it in fresh.manifest["splits"].items()}
            pooled = sum(sizes.values()) - (sizes["test"] if self.source.predefined else 0)
            assert abs(sizes["val"] - math.ceil(pooled / 5)) <= 1  # Copies and people go whole.
        for name in "rejected", "ignored", "duplicates":
            assert now.manifest["inputs"][name] == fresh.manifest["inputs"][name]

    def _check_against_rebuild(self, now, source, settings):
        again = self._other_build(source, settings | {"rebuild": True}, self.output)
        assert _rounded(now.schema) == _rounded(again.schema)
        assert now.rejects == again.rejects
        assert _description(now) == _description(again)

    def _check_items(self, now):
        """Each record has its item's values and its earlier place, and the index says so."""
        places, orders, groups = defaultdict(Counter), defaultdict(list), defaultdict(set)
        stored = []
        for split, record, row in now.rows():
            item, fold = self.source.item_of(row), record.get("fold", [-1])[0]
            self.source.check(item, record)
            assert now.class_of(record) == item.stored_label
            assert (row["split"], row.get("fold", -1)) == (split, fold)
            assert (fold >= 0) == ("folds" in self.flags and split != "test")
            assert not self.source.predefined or (split == "test") == item.in_test
            stored.append(item.number)
            orders[split].append(self.source.place_of(row))
            if not item.in_test:
                places[self.source.identity(item)][split, fold] += 1
                groups[item.group].add((split, fold))
        valid = [it.number for it in self.source.items if it.is_valid]
        assert len(set(stored)) == len(stored)
        assert set(stored) <= set(valid)
        assert self.drops or len(stored) + now.leaks == len(valid)
        for split, order in orders.items():
            assert _is_shuffled(split, self.flags) or order == sorted(order)
        if "group_by" in self.flags:
            assert {it for it in groups if len(groups[it]) > 1} <= self.source.torn
        assert now.classes[: len(self.classes)] == self.classes
        self.classes = now.classes
        self.check_places(places)

    def check_places(self, places):
        for item in self.source.items:
            if item.in_test:
                self.places.pop(self.source.identity(item), None)
        for identity, found in places.items():
            known = self.places.get(identity, Counter())
            assert found <= known or known <= found, (identity, known, found)
            self.places[identity] = known | found

    def _check_privacy(self):
        present = " ".join([*self.source.files, *self.source.keys])
        self.names |= {name for it in self.source.items for name in (it.name, it.file)}
        words = [kinds.PRIVATE, *(name for name in self.names if name not in present)]
        for path in filter(Path.is_file, self.output.rglob("*")):
            data = _contents(path)
            assert [word for word in words if word.encode() in data] == [], path

    def _check_work(self, before, now, processed):
        source = self.source
        if source.has_photos:
            new = [it for it in source.items if it.correction != "exclude"]
            assert processed <= sum(it.damaged or it.photo not in self.photos for it in new)
            return
        changed = {name for name, data in source.files.items() if self.files.get(name) != data}
        if (
            self.drops
            or now.leaks
            or before.leaks
            or "../fixes.csv" in changed
            or before.classes != now.classes
        ):
            assert processed >= len(changed - {"../fixes.csv"})
        else:
            assert processed == len(changed)

    def _check_links(self, before, now):
        """A shard is linked, unless its records have changed or its split was ordered afresh."""
        inodes = {shard.inode for shard in now.shards}
        for split, info in now.manifest["splits"].items():
            old, new = ([it for it in v.shards if it.split == split] for v in (before, now))
            then, records = (
                Counter(r for it in shards for r in it.records) for shards in (old, new)
            )
            ids = [Counter(row["id"] for it in shards for row in it.index) for shards in (old, new)]
            gained = bool(records - then or ids[1] - ids[0])
            if not _is_shuffled(split, self.flags):
                places = [
                    [self.source.place_of(r) for it in v for r in it.index] for v in (old, new)
                ]
                if places[0] != places[1] or gained:
                    continue
            if gained and not info["added"]:
                continue
            kept = [it for it in old if all(then[r] == records[r] == 1 for r in it.records)]
            if "shards" in self.flags:
                if not all(any(r in records for r in it.records) for it in old):
                    continue
                kept = [it for it in kept if not (gained and it is old[-1])]
            kept = [it for it in kept if all(ids[1][row["id"]] for row in it.index)]
            assert {it.inode for it in kept} <= inodes, split


def _records_in(path):
    import tensorflow as tf

    # Unlike tf.data, this takes no time to start.
    return list(
        tf.compat.v1.io.tf_record_iterator(str(path), "GZIP" if path.suffix == ".gz" else "")
    )


def _is_shuffled(split, flags):
    return flags.get("shuffle", True) and split != "test"


def _rounded(document):
    """Sums differ in their last digits with the order in which they were taken."""
    return json.loads(json.dumps(document), parse_float=lambda text: f"{float(text):.9g}")


def _description(version):
    splits = {
        name: split | {"shards": None, "added": None}
        for name, split in version.manifest["splits"].items()
    }
    inputs = version.manifest["inputs"] | {"processed": None}
    records = Counter((it.split, record) for it in version.shards for record in it.records)
    return splits, inputs, version.manifest.get("annotations"), records


def _contents(path):
    """Return a file's bytes, decompressed."""
    if path.suffix == ".parquet":
        return repr(pq.read_table(path).to_pylist()).encode()
    data, parts = path.read_bytes(), []
    while data and (path.suffix == ".gz" or path.name == "notes"):
        stream = zlib.decompressobj(47)
        parts.append(stream.decompress(data))
        data = stream.unused_data
    return b"".join([*parts, data])


@pytest.mark.parametrize(
    ("kind", "tiny", "predefined", "flags"),
    [
        (kinds.Photos, True, True, {"dedupe": True, "folds": 3, "near_duplicates": "group"}),
        (kinds.AnnotatedPhotos, False, False, {"group_by": True, "test_ratio": 0.2, "shards": 3}),
        (kinds.LabelledPhotos, False, False, {"split_by_time": "t", "corrections": True}),
        (kinds.TablesOfFiles, True, True, {"split_column": "usage", "group_by": True, "folds": 3}),
        (kinds.KeyedTables, True, False, {"group_by": True, "shards": 7, "compression": "none"}),
        (kinds.KeylessTables, True, True, {"dedupe": True, "folds": 3, "shards": 2}),
        (kinds.KeylessArrays, False, False, {"shuffle": False, "near_duplicates": "drop"}),
    ],
)
def test_a_history(tmp_path, monkeypatch, kind, tiny, predefined, flags):
    if tiny:
        shrink(monkeypatch)
    source = kind(tmp_path / "source", kind.__name__, flags, predefined)
    source.change(["copy", "copy", "imitate"])
    history = History(source, monkeypatch)
    history.night()
    for changes in ["delete"] * 3 + ["damage", "move", "correct"], ["bring_back", "mend"]:
        source.change(changes + source.random.choices(source.CHANGES, k=4))
        history.night()


def test_a_history_in_ones_own_pipeline(tmp_path, monkeypatch):
    source = kinds.KeyedTables(tmp_path / "source", 8, {"folds": 3, "shards": 3})
    history = History(source, monkeypatch, in_own_pipeline=True)
    for changes in [], ["add_file", "edit"]:
        source.change(changes)
        history.night()
