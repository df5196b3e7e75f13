"""After a crash at any point the last version stands, and the next run makes up for it."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import recordmill
from night_support import Crash, Nights
from recordmill import Images, RunError
from recordmill.formats.images.stored import prepare_image
from recordmill.store import publishing
from recordmill.transforms import stored_files, write
from support import shard_bytes

PETS = [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(10)]


def versions(output):
    """Return the numbers of all that look like versions, each of which must verify."""
    return [recordmill.verify(path).version for path in sorted(output.glob("v*"))]


def restore(output, saved):
    shutil.rmtree(output)
    shutil.copytree(saved, output, symlinks=True)


def test_a_crash_at_each_step_of_publishing(nights, tmp_path, monkeypatch):
    nights.add(*PETS)
    nights.run()
    nights.add("cat/new.jpg")
    publish, outcomes = publishing.publish, []

    def crash_everywhere(shards, *rest):
        shards, saved = list(shards), shutil.copytree(nights.output, tmp_path / "saved", True)
        for step, fatal in ((step, fatal) for step in itertools.count() for fatal in (True, False)):
            restore(nights.output, saved)
            with pytest.MonkeyPatch.context() as patch, contextlib.suppress(OSError):
                crash = Crash(patch, step, fatal)
                publish(shards, *rest)
            found = versions(nights.output)
            outcomes.append((found, shard_bytes(publish(shards, *rest))))
            if not crash.happened:
                break
        return publish(shards, *rest)

    monkeypatch.setattr(publishing, "publish", crash_everywhere)
    expected = shard_bytes(nights.run().summary.path)
    assert len(outcomes) > 30
    assert {tuple(found) for found, _ in outcomes} == {(1,), (1, 2)}
    assert all(retried == expected for _, retried in outcomes)


def test_every_file_and_folder_is_synced_before_it_is_published(nights, monkeypatch):
    synced, unsynced, fsync, rename = set(), [], os.fsync, os.rename

    def syncing(file):
        fsync(file)
        synced.add(os.fstat(file if isinstance(file, int) else file.fileno()).st_ino)

    def renaming(draft, target):
        paths = [Path(draft), *Path(draft).rglob("*")]
        unsynced.append([path for path in paths if path.stat().st_ino not in synced])
        synced.discard(nights.output.stat().st_ino)
        rename(draft, target)

    monkeypatch.setattr(os, "fsync", syncing)
    monkeypatch.setattr(os, "rename", renaming)
    for names in PETS, ["cat/new.jpg"]:
        nights.add(*names)
        nights.run()
    assert unsynced == [[], []]
    assert nights.output.stat().st_ino in synced


def test_a_run_resumes_from_the_batches_that_were_decoded(nights, tmp_path, monkeypatch):
    nights.add(*PETS)
    monkeypatch.setattr(stored_files, "_BATCH_BYTES", 5 * stored_files._LEAST_SIZE)
    write_shard, calls = write.write_shard, itertools.count()

    def fill_the_disk(*arguments):
        if next(calls) == 2:
            raise OSError(28, "No space left on device")
        return write_shard(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write, "write_shard", fill_the_disk)
        with pytest.raises(RunError, match="No space left"):
            nights.run(shards=2)
    blobs = nights.output.glob(".recordmill/run-*/blobs/*")
    batches = [path for path in blobs if path.read_bytes().startswith(b"\xff\xd8")]
    assert len(batches) == 4
    batches[0].write_bytes(bytes(100))  # As a power cut can leave it.

    resumed, _ = nights.run(shards=2)
    assert nights.decoded == 5
    assert not list(nights.output.glob(".recordmill/run-*"))
    undisturbed, _ = nights.run(output=tmp_path / "calm", shards=2)
    assert shard_bytes(resumed.path) == shard_bytes(undisturbed.path)
    assert recordmill.open(resumed.path).schema == recordmill.open(undisturbed.path).schema


def test_a_dead_run_gives_way_if_the_disk_has_room_for_only_one(nights, monkeypatch):
    nights.add(*PETS)
    write_shard, room = write.write_shard, 0

    def write_if_there_is_room(*arguments):
        if len(list(nights.output.glob(".recordmill/run-*"))) > room:
            raise OSError(28, "No space left on device")
        return write_shard(*arguments)

    monkeypatch.setattr(write, "write_shard", write_if_there_is_room)
    with pytest.raises(RunError, match="No space left"):
        nights.run()
    room = 1
    assert (nights.run().summary.splits, nights.jobs) == ({"train": 16, "val": 4}, 2)


def test_a_reader_in_mid_epoch_stays_on_its_version(nights):
    nights.add(*PETS)
    nights.run(shards=4)
    data, before = recordmill.open(nights.output), nights.examples()
    readers = iter(data["train"]), recordmill.load(nights.output / "latest").as_numpy_iterator()
    keys = [[next(reader)["key"]] for reader in readers]
    nights.add(*PETS, "ant/1.jpg")
    nights.run(shards=4)
    expected = [key for key, (split, *_) in before.items() if split == "train"]
    assert keys[0] + [example["key"] for example in readers[0]] == expected
    assert keys[1] + [example["key"] for example in readers[1]] == [*map(str.encode, expected)]


class Nightly(RuleBasedStateMachine):
    """The model is the files as they are, with the split and class id that each has once had."""

    files, classes = st.integers(0, 1000), st.sampled_from(["ant", "cat", "dog"])

    @initialize()
    def begin(self):
        self.folder, self.patch = Path(tempfile.mkdtemp()), pytest.MonkeyPatch()
        self.nights, self.names = Nights(self.folder, self.patch), itertools.count(100)
        self.nights.add(*PETS)
        self.splits, self.ids, self.published = {}, [], {}
        self.run()

    def teardown(self):
        if hasattr(self, "patch"):
            try:
                self.run()
            finally:
                self.patch.undo()
                shutil.rmtree(self.folder)

    def state(self):
        source = self.nights.source
        return {str(p.relative_to(source)): p.read_bytes() for p in sorted(source.glob("*/*"))}

    def pick(self, number):
        keys = list(self.state())
        return keys[number % len(keys)]

    @rule(label=classes, count=st.integers(1, 4))
    def add(self, label, count):
        self.nights.add(*(f"{label}/{next(self.names)}.jpg" for _ in range(count)))

    @rule(number=files)
    def change(self, number):
        key = self.pick(number)
        self.nights.add(key)
        if key not in self.published:  # Renamed and then changed, it is another example.
            self.splits.pop(key, None)

    @rule(number=files, label=classes)
    def relabel(self, number, label):
        old, new = self.pick(number), f"{label}/{next(self.names)}.jpg"
        self.nights.move(old, new)
        if (split := self.splits.pop(old, None)) and self.state()[new] in self.published.values():
            self.splits[new] = split

    @rule(number=files)
    def delete(self, number):
        (self.nights.source / (key := self.pick(number))).unlink()
        self.splits.pop(key, None)

    @rule(step=st.integers(0, 70), fatal=st.booleans())
    def crash(self, step, fatal):
        before = versions(self.nights.output)
        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(RunError, OSError):
            Crash(patch, step, fatal)
            self.nights.run(allow_shrink=True)
        if (after := versions(self.nights.output)) != before:
            assert after == [*before, before[-1] + 1]
            self.check()

    @rule()
    def run(self):
        state, changed = self.state(), self.nights.run(allow_shrink=True).changed
        assert changed == (state != self.published)
        assert self.nights.decoded <= len(set(state.values()) - set(self.published.values()))
        assert not list(self.nights.output.glob(".recordmill/run-*/claim.json"))
        assert (self.nights.output / "latest").resolve() == max(self.nights.output.glob("v*"))
        self.check()

    def check(self):
        found, steps = self.nights.examples(), Images("any", size=8).preprocessing
        self.published = self.state()
        assert {key: example[1:] for key, example in found.items()} == {
            key: (key.partition("/")[0], prepare_image(data, steps).data)
            for key, data in self.published.items()
        }
        splits = {key: example[0] for key, example in found.items()}
        assert self.splits.items() <= splits.items()
        classes = recordmill.verify(self.nights.output).classes
        assert classes[: len(self.ids)] == self.ids
        self.splits, self.ids = splits, classes


TestNightly = Nightly.TestCase
TestNightly.settings = settings(
    max_examples=int(os.environ.get("RECORDMILL_TEST_HISTORIES", 3)),
    stateful_step_count=16,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
