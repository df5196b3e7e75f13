"""A later build of images decodes only what changed, and holds what a fresh one would."""

import os
import shutil
import subprocess
import sys

import pytest

import recordmill
from job_support import launching_by
from night_support import photo
from recordmill import DataError, Images, SchemaError
from recordmill.pipelines import building
from recordmill.sources import listing
from recordmill.sources.files import decoding
from recordmill.storage.local import LocalStorage
from recordmill.store import versions
from recordmill.transforms import label, stored_files
from support import keys_of, shard_bytes, write

PETS = [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(30)]


@pytest.fixture
def pets(nights):
    nights.add(*PETS)
    return nights


def without_splits(examples):
    return {key: example[1:] for key, example in examples.items()}


def test_a_night_of_every_kind_of_change(pets, tmp_path):
    pets.run()
    before = pets.examples()
    moved = next(key for key, (split, *_) in before.items() if split == "val" and "cat" in key)
    replaced, deleted = [key for key in before if key.startswith("dog")][-2:]
    pets.add("ant/1.jpg", "ant/2.jpg", "cat/new.jpg", replaced)
    pets.move(moved, "dog/was a cat.jpg")
    (pets.source / deleted).unlink()
    summary, changed = pets.run()

    assert (changed, summary.processed, pets.decoded) == (True, 4, 4)
    assert (summary.classes, summary.splits) == (["cat", "dog", "ant"], {"train": 49, "val": 13})
    assert "New classes, with ids starting at 2: ant." in summary.warnings
    after = pets.examples()
    assert after["dog/was a cat.jpg"] == ("val", "dog", before[moved][2])
    assert all(after[key][0] == before[key][0] for key in before.keys() & after.keys())
    for file in filter(os.path.isfile, (pets.output / "v0002").rglob("*")):
        assert deleted.encode() not in file.read_bytes()
        assert before[deleted][2] not in file.read_bytes()
    pets.run(output=tmp_path / "fresh")
    assert without_splits(after) == without_splits(pets.examples(tmp_path / "fresh"))
    recordmill.verify(pets.output)

    found = recordmill.diff(pets.output)
    assert [each.key for each in found.added] == ["ant/1.jpg", "ant/2.jpg", "cat/new.jpg"]
    assert [(each.key, each.how, each.old_key) for each in found.changed] == [
        (replaced, ("content",), None),
        ("dog/was a cat.jpg", ("label", "key"), moved),
    ]
    assert [each.key for each in found.removed] == [deleted]
    assert [each.counts for each in found.class_drift] == [(30, 30), (30, 30), (0, 2)]


def test_the_same_bytes_are_no_change_wherever_they_are(pets, tmp_path):
    pets.run()
    assert (pets.run().changed, pets.jobs) == (False, 0)
    copy = shutil.copytree(pets.source, tmp_path / "copy", copy_function=shutil.copy)
    summary, changed = pets.run(Images(copy, size=8))
    assert (changed, summary.version, summary.processed, pets.decoded) == (False, 1, 0, 0)
    assert (pets.run(Images(copy, size=8)).changed, pets.jobs) == (False, 0)


def test_an_idle_night_imports_neither_beam_nor_a_decoder(pets):
    pets.run()
    command = ["-X", "importtime", "-m", "recordmill", "images", pets.source, pets.output]
    done = subprocess.run([sys.executable, *command, "--size=8", "--json"], capture_output=True)
    assert b'"processed": 0' in done.stdout
    assert b'"changed": false' in done.stdout
    assert b"recordmill.pipelines.api" in done.stderr
    assert b"apache_beam" not in done.stderr
    assert b"simplejpeg" not in done.stderr
    assert b"pyarrow" not in done.stderr


def test_other_bytes_are_a_change_at_the_same_size_and_time(pets):
    path = write(pets.source, {"cat/0.jpg": photo(98).ljust(2000)}) / "cat/0.jpg"
    pets.run()
    status = path.stat()
    path.write_bytes(photo(99).ljust(2000))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (pets.run().changed, pets.decoded) == (True, 1)


def test_photos_keep_their_splits_when_all_their_numbers_shift(pets):
    pets.run()
    before = {image: split for split, _, image in pets.examples().values()}
    for n in reversed(range(30)):
        pets.move(f"cat/{n}.jpg", f"cat/{n + 1}.jpg")
    pets.run()
    assert {image: split for split, _, image in pets.examples().values()} == before
    assert pets.decoded == 0


def test_shards_are_linked_until_a_fifth_is_new_and_then_mixed_as_at_first(pets, tmp_path):
    pets.run(val_ratio=0)
    pets.add(*(f"cat/a{n}.jpg" for n in range(14)))
    assert (pets.run(val_ratio=0).summary.shards, pets.linked()) == ({"train": 2}, 1)
    pets.add("dog/a.jpg")
    assert (pets.run(val_ratio=0).summary.shards, pets.decoded) == ({"train": 1}, 1)
    pets.run(output=tmp_path / "fresh", val_ratio=0)
    assert shard_bytes(pets.output / "v0003") == shard_bytes(tmp_path / "fresh/v0001")
    assert recordmill.open(pets.output).schema == recordmill.open(tmp_path / "fresh").schema


def test_a_given_number_of_shards_and_the_order_of_test_hold(pets, tmp_path):
    write(tmp_path, {f"test/{n}.jpg": photo(200 + n) for n in (1, 3, 5, 7, 9, 11)})
    settings = {"shards": 3, "splits": {"test": tmp_path / "test"}, "val_ratio": 0}
    first = pets.run(**settings).summary
    pets.add("cat/new.jpg")
    write(tmp_path, {"test/2.jpg": photo(202)})
    second = pets.run(**settings).summary
    assert (second.shards, pets.linked(), pets.decoded) == (first.shards, 2, 2)
    assert keys_of(second.path, "test") == [f"test/{n}.jpg" for n in (1, 2, 3, 5, 7, 9, 11)]
    assert keys_of(second.path, "train") == [*keys_of(first.path, "train"), "cat/new.jpg"]


def test_a_reject_is_tried_again_only_when_it_changes_and_counts_only_once(pets):
    write(pets.source, {f"cat/bad{n}.jpg": "half a photo" for n in range(12)})
    pets.run(max_rejects=12)
    pets.add("cat/bad0.jpg")
    os.utime(pets.source / "cat/bad1.jpg")
    summary, _ = pets.run(max_rejects=0)
    assert (summary.rejected, pets.decoded) == (11, 1)
    assert pets.rejects().keys() == {f"cat/bad{n}.jpg" for n in range(1, 12)}


def test_known_rejects_stay_known_when_their_folder_is_renamed(pets):
    write(pets.source, {f"cat/bad{n}.jpg": f"half of photo {n}" for n in range(12)})
    pets.run(max_rejects=12)
    (pets.source / "cat").rename(pets.source / "cats")
    assert (pets.run().summary.rejected, pets.decoded) == (12, 0)


def test_a_photo_keeps_its_split_while_it_has_no_label(pets, tmp_path):
    def run(unlabelled=()):
        keys = (str(path.relative_to(pets.source)) for path in pets.source.glob("*/*"))
        rows = "".join(f"{key},{key[:3] * (key not in unlabelled)}\n" for key in keys)
        labels = write(tmp_path, {"labels.csv": f"file,label\n{rows}"}) / "labels.csv"
        return keys_of(pets.run(Images(pets.source, size=8, labels=labels)).summary.path, "val")

    away = run()[:6]
    run(away)
    pets.add(*(f"{name}/new{n}.jpg" for name in ("cat", "dog") for n in range(8)))
    assert not set(away) & set(run(away))
    assert set(away) < set(run())


def test_a_photo_keeps_its_split_while_a_function_leaves_it_out(pets):
    def run(away):
        function = lambda example: None if example["key"] in away else example  # noqa: E731
        images = Images(pets.source, size=8)
        return recordmill.build(images, pets.output, function=function, workers=1)

    away = keys_of(run([]).path, "val")[:6]
    assert [run(away).version, run(away).version] == [2, 2]
    pets.add(*(f"{name}/new{n}.jpg" for name in ("cat", "dog") for n in range(8)))
    run(away)
    assert set(away) < set(keys_of(run([]).path, "val"))


def test_dedupe_keeps_the_photo_that_was_there_and_not_its_copy_under_an_old_name(pets):
    path = pets.run(dedupe=True).summary.path
    original, overwritten = min(keys_of(path, "val")), min(keys_of(path, "train"))
    shutil.copy(pets.source / original, pets.source / overwritten)
    pets.run(dedupe=True)
    assert pets.rejects() == {overwritten: f"a duplicate of {original}"}


def test_a_predefined_split_does_not_vanish_unasked(nights):
    nights.add(*(f"train/{name}" for name in PETS), "test/1.jpg", "test/2.jpg")
    nights.run()
    shutil.rmtree(nights.source / "test")
    with pytest.raises(DataError, match="0 examples in test, fewer than half of the 2"):
        nights.run()


@pytest.mark.parametrize("pattern", ["val-*.members", "val-*.parquet"])
def test_a_damaged_index_is_not_handed_on(pattern, pets):
    pets.run()
    before, (file,) = pets.examples(), pets.output.glob(f"v0001/index/{pattern}")
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    pets.add("cat/new.jpg")
    recordmill.verify(pets.run().summary.path)
    assert (pets.decoded, pets.examples().items() > before.items()) == (13, True)


def test_other_settings_redo_only_what_they_must(pets):
    pets.run()
    before = pets.examples()
    pets.run(compression="none")
    assert (pets.examples(), pets.decoded) == (before, 0)
    with pytest.raises(SchemaError, match=r"(?s)'image' is uint8 \(4, 4, 3\).*was uint8 \(8, 8, 3"):
        pets.run(Images(pets.source, size=4))
    assert pets.decoded == 0
    for source, settings in (None, {"rebuild": True}), (Images(pets.source, size=8, quality=9), {}):
        assert (pets.run(source, **settings).changed, pets.decoded) == (True, 60)
        assert {k: e[:2] for k, e in pets.examples().items()} == {
            k: e[:2] for k, e in before.items()
        }


def test_a_great_loss_needs_a_flag_and_a_vanished_class_keeps_its_id(pets):
    pets.run()
    shutil.rmtree(pets.source / "cat")
    (pets.source / "dog/0.jpg").unlink()
    with pytest.raises(DataError, match=r"29 examples, fewer than half of the 60.*--allow-shrink"):
        pets.run()
    summary, _ = pets.run(allow_shrink=True, keep=1)
    assert (summary.classes, summary.class_counts["train"][0]) == (["cat", "dog"], 0)
    assert sorted(path.name for path in pets.output.glob("[lv]*")) == ["latest", "v0002"]


def test_the_label_rule_holds_where_a_guess_would_now_stop(pets):
    pets.run()
    pets.add("images/1.jpg")
    assert pets.run().summary.classes == ["cat", "dog", "images"]


def test_one_version_alone_is_enough_and_its_damage_is_mended(pets, tmp_path):
    pets.run()
    expected = pets.examples()
    shutil.copytree(pets.output / "v0001", tmp_path / "moved/v0001")
    next(tmp_path.glob("moved/v0001/val-*")).unlink()
    summary, changed = pets.run(output=tmp_path / "moved")
    assert (changed, pets.decoded, pets.examples(tmp_path / "moved")) == (True, 12, expected)
    assert summary.warnings[0].startswith("Damaged shards of the previous version")


def test_a_file_that_changes_or_vanishes_mid_run_is_picked_up_next_time(pets, tmp_path):
    read = decoding.read_input

    def meddle(file, codec):
        data, path = read(file, codec), file.path
        if not pets.decoded:
            write(os.path.dirname(path), {os.path.basename(path): photo(77)})
            (pets.source / ("cat" if "dog" in path else "dog")).rename(tmp_path / "away")
        return data

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "read_input", meddle)
        assert pets.run(max_rejects=30).summary.rejected == 30
    (tmp_path / "away").rename(pets.source / next(iter(pets.rejects())).partition("/")[0])
    assert (pets.run().summary.rejected, pets.decoded) == (0, 31)


def test_diff_shows_what_a_function_or_another_resize_changed(nights):
    nights.add("a/1.jpg", "b/2.jpg")
    source, settings = recordmill.Images(nights.source, size=8), {"val_ratio": 0, "workers": 1}
    recordmill.build(source, nights.output, **settings)
    summary, _ = nights.run(recordmill.Images(nights.source, size=8, resize="crop"), val_ratio=0)
    said = "'image' is made with --resize crop, but was made with --resize stretch"
    assert [str(change) for change in recordmill.diff(nights.output).schema_changes] == [said]
    assert summary.warnings[0].startswith(said)
    for function in (lambda e: e), (lambda e: e | {"label": 1 - e["label"]}):
        recordmill.build(source, nights.output, function=function, **settings)
    assert [each.how for each in recordmill.diff(nights.output).changed] == [("label",)] * 2


def test_a_function_is_not_taken_for_another_resize(nights):
    nights.add("a/1.jpg", "b/2.jpg")
    source = recordmill.Images(nights.source, size=8, encoding="png")
    for function in None, lambda e: e:
        recordmill.build(source, nights.output, function=function, val_ratio=0, workers=1)
    assert not recordmill.diff(nights.output).schema_changes


def test_the_manifest_is_not_parsed_for_each_shard(nights, monkeypatch):
    def parses(shards):
        output, seen = nights.output / str(shards), []
        nights.run(output=output, shards=shards)
        nights.add(f"cat/{shards}.jpg")
        with monkeypatch.context() as patch:
            patch.setattr(versions, "_parse", lambda *given: seen.append(1) or parse(*given))
            nights.run(output=output, shards=shards)
        return len(seen)

    parse = versions._parse
    nights.add(*(f"{name}/x{n}.jpg" for name in ("cat", "dog") for n in range(40)))
    assert parses(40) == parses(2)


def test_a_folder_is_listed_a_few_times_however_many_pages_it_has(nights, monkeypatch):
    def listings():
        seen.clear()
        nights.run()
        return [seen.count(f"{nights.source}/train/{name}") for name in ("cat", "dog")]

    seen, list_folder = [], LocalStorage.list
    monkeypatch.setattr(listing, "PAGE", 7)
    monkeypatch.setattr(LocalStorage, "list", lambda *it: seen.append(it[1]) or list_folder(*it))
    nights.add(*(f"train/{name}" for name in PETS))
    # In full before, in and after the job. The others are first looks, for labels and splits.
    assert sorted(listings()) == [4, 4]
    nights.add("test/1.jpg")
    assert sorted(listings()) == [4, 4]
    assert listings() == [1, 1]
    assert sum(map(len, recordmill.open(nights.output).values())) == len(PETS) + 1


def test_a_night_gives_the_same_in_many_buckets_as_in_one(pets, tmp_path, monkeypatch):
    pets.run(shards=5)
    shutil.copytree(pets.output, tmp_path / "many")
    pets.add("cat/new.jpg", "bird/0.jpg", "dog/1.jpg")
    pets.move("cat/2.jpg", "dog/moved.jpg")
    (pets.source / "cat/3.jpg").unlink()
    pets.run(shards=5)
    for module in label, stored_files:
        monkeypatch.setattr(module, "file_buckets", lambda hashes, _: (hashes % 7).astype(int))
    pets.run(output=tmp_path / "many", shards=5)
    assert pets.decoded == 3
    assert shard_bytes(tmp_path / "many/v0002") == shard_bytes(pets.output / "v0002")


def test_a_link_that_led_elsewhere_during_a_build_is_noticed_once_it_is_back(nights, monkeypatch):
    nights.add("old/a/1.jpg", "old/b/1.jpg", "new/a/2.jpg", "new/b/2.jpg")
    link = nights.source / "current"

    def point(target):
        link.unlink(missing_ok=True)
        link.symlink_to(target)

    point("old")
    with monkeypatch.context() as patch:
        launcher = launching_by(lambda *given: point("new") or nights._launch(*given))
        patch.setattr(building, "launcher", launcher)
        nights.run(Images(link, size=8), val_ratio=0)
    point("old")
    nights.run(Images(link, size=8), val_ratio=0)
    assert nights.examples().keys() == {"a/1.jpg", "b/1.jpg"}
