"""What holds of splits and history whatever the source. Each example is known by a number."""

import errno
import math
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import recordmill
from job_support import launch_here, launch_in_sequence, launching_by
from recordmill.features import image
from recordmill.formats import audio
from recordmill.pipelines import building
from recordmill.store import publishing
from recordmill.transforms import rows
from recordmill.transforms.resume import resumed
from support import encoded, noise, npy, npz, recording, shard_bytes, tone, write
from video_support import movie

Fasta = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_source.py"))["Fasta"]


def label(number):
    """From 1000 on there is a class that sorts before the others."""
    return "ant" if number >= 1000 else ["cat", "cat", "dog"][number % 3]


def photos(part, numbers):
    pictures = {n: encoded(Image.fromarray(noise(3, 4, 3, seed=n)), "PNG") for n in numbers}
    return {f"{label(n)}/{part}_{n}.png": picture for n, picture in pictures.items()}


def recordings(part, numbers):
    return {f"{label(n)}/{part}_{n}.wav": recording(tone(0.01, pitch=100 + n)) for n in numbers}


def videos(part, numbers):
    return {
        f"{label(n)}/{part}_{n}.avi": movie(noise(1, 16, 16, 3, seed=n), "avi", "mpeg4")
        for n in numbers
    }


def texts(part, numbers):
    return {f"{label(n)}/{part}_{n}.txt": " ".join(map(str, noise(30, seed=n))) for n in numbers}


def table_of_photos(part, numbers):
    pictures = photos(part, numbers)
    rows = "".join(f"{n},{name},{label(n)}\n" for n, name in zip(numbers, pictures, strict=True))
    return {f"{part}.csv": f"id,photo,label\n{rows}", **pictures}


def one_array_each(part, numbers):
    return {f"{label(n)}/{part}_{n}.npy": npy(noise(3, seed=n)) for n in numbers}


def table(part, numbers):
    return {f"{part}.csv": "id,label\n" + "".join(f"{n},{label(n)}\n" for n in numbers)}


def arrays(part, numbers):
    return {f"{part}.npz": npz(id=np.array(numbers), label=np.array(list(map(label, numbers))))}


def records(part, numbers):
    def framed(number):
        example = tf.train.Example()
        example.features.feature["id"].int64_list.value.append(number)
        example.features.feature["label"].bytes_list.value.append(label(number).encode())
        return example.SerializeToString(deterministic=True)

    with tf.io.TFRecordWriter(path := f"ram://{part}") as writer:
        for number in numbers:
            writer.write(framed(number))
    return {f"{part}.tfrecord": tf.io.read_file(path).numpy()}


def sequences(part, numbers):
    return {f"{part}.fasta": "".join(f">{n} {label(n)}\nACGT\n{'A' * (n % 5)}\n" for n in numbers)}


SOURCES = {
    photos: recordmill.Images,
    recordings: recordmill.Audio,
    videos: lambda path: recordmill.Video(path, frames=1),
    texts: recordmill.Texts,
    table_of_photos: lambda path: recordmill.Table(path, label="label", type={"photo": "image"}),
    one_array_each: lambda path: recordmill.Arrays(path, npy="example"),
    table: lambda path: recordmill.Table(path, label="label"),
    arrays: lambda path: recordmill.Arrays(path, label="label"),
    records: lambda path: recordmill.Records(path, label="label"),
    sequences: lambda path: Fasta(path, label="label"),
    None: None,
}


class Project:
    """A source that is made of parts, and its dataset. Without `files`, it is in memory."""

    def __init__(self, folder, files):
        self.folder, self.files, self.parts = folder, files, {}

    def build(self, output="out", **settings):
        settings = {"workers": 1, "allow_shrink": True, **settings}
        if self.files:
            source = SOURCES[self.files](self.folder / "in")
        else:
            source = [{"id": n, "label": label(n)} for part in self.parts.values() for n in part]
            settings["label"] = "label"
        self.data = recordmill.build(source, self.folder / output, **settings)
        found = [(number_of(each), name, each) for name, it in self.data.items() for each in it]
        assert sorted(n for n, *_ in found) == sorted(n for p in self.parts.values() for n in p)
        assert all(self.data.classes[each["label"]] == label(n) for n, _, each in found)
        return {number: split for number, split, _ in found}

    def add(self, part, numbers):
        self.parts[part] = list(numbers)
        files = self.files(part, self.parts[part]) if self.files else {}
        write(self.folder / "in", files)
        return files

    def remove(self, part):
        del self.parts[part]
        for path in (self.folder / "in").rglob(f"{part}[._]*"):
            path.unlink()


def number_of(example):
    return int(example["id"] if "id" in example else Path(example["key"]).stem.split("_")[1])


@pytest.fixture(params=SOURCES, ids=lambda files: getattr(files, "__name__", "memory"))
def project(request, tmp_path, monkeypatch):
    def launch(job, on_event):
        # The datasets that `out` is only compared with need no real runner, which is slow.
        is_real = job.staging.output == str(tmp_path / "out")
        (launch_here if is_real else launch_in_sequence)(job, on_event)

    monkeypatch.setattr(building, "launcher", launching_by(launch))
    project = Project(tmp_path, request.param)
    project.add("a", range(60))
    project.add("b", range(60, 93))
    return project


with_files = pytest.mark.parametrize("project", list(filter(None, SOURCES)), indirect=True)


def test_counts_are_exact_stratified_and_drawn_from_the_seed(project):
    splits = project.build(val_ratio=0.25, test_ratio=0.1)
    by_class = Counter((split, label(number)) for number, split in splits.items())
    for name, ratio in ("val", 0.25), ("test", 0.1):
        assert Counter(splits.values())[name] == math.ceil(93 * ratio)
        assert abs(by_class[name, "dog"] - 31 * ratio) <= 1
    assert project.build("same", val_ratio=0.25, test_ratio=0.1) == splits
    assert project.build("other", val_ratio=0.25, test_ratio=0.1, seed=1) != splits


def test_splits_and_class_ids_outlast_additions_removals_and_returns(project):
    first = project.build(keep=1)
    project.add("c", range(1000, 1020))
    second = project.build(keep=1)
    assert second.items() >= first.items()
    project.remove("b")
    assert project.build(keep=1).items() <= second.items()
    project.add("b", range(60, 93))
    assert project.build(keep=1) == second
    assert project.data.classes == ["cat", "dog", "ant"]
    assert project.build(keep=1) == second
    assert project.data.summary.version == 4


@with_files
def test_a_later_build_reads_only_new_files_and_agrees_with_one_that_reads_all(project):
    project.build(shards=3)
    shutil.copytree(project.folder / "out", project.folder / "copy", symlinks=True)
    for part, numbers in ("c", range(100, 104)), ("d", range(1000, 1040)):
        added = project.add(part, numbers)
        splits, summary = project.build(shards=3), project.data.summary
        assert summary.processed == min(len(added), len(numbers))
        statistics = project.data.schema.statistics
        assert project.build("copy", shards=3, rebuild=True) == splits
        assert project.data.summary.class_counts == summary.class_counts
        assert project.data.schema.statistics == statistics
    recordmill.verify(project.folder / "out")


@with_files
def test_a_build_resumes_after_a_crash_and_writes_the_same_bytes(project, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.EIO, "Input/output error")

    def never(*_):
        raise AssertionError("This work was done before the crash.")
        yield

    project.build("clean")
    with monkeypatch.context() as patch:
        patch.setattr(publishing, "publish", full_disk)
        with pytest.raises(recordmill.RunError, match="Input/output error"):
            project.build()
    monkeypatch.setattr(rows, "resumed", lambda *given: resumed(*given[:2], never(), given[3]))
    monkeypatch.setattr(image, "prepare_image", None)
    monkeypatch.setattr(audio, "prepare_audio", None)
    project.build()
    assert shard_bytes(project.folder / "out/v0001") == shard_bytes(project.folder / "clean/v0001")
    assert not list(project.folder.glob("out/.recordmill/run-*"))


@with_files
@pytest.mark.parametrize("harm", ["changed source", "damaged work"])
def test_work_that_no_longer_holds_is_done_again(harm, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(publishing, "publish", None)
        with pytest.raises(recordmill.RunError):
            project.build()
    if harm == "changed source":
        project.remove("b")
        project.add("b", range(200, 233))
    else:
        for path in filter(Path.is_file, project.folder.glob("out/.recordmill/run-*/*/*")):
            path.write_bytes(bytes(path.stat().st_size))
    assert project.build() == project.build("clean")
