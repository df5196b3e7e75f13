"""Builds and reads on file systems that lack something, with their behaviour injected."""

import errno
import fcntl
import itertools
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import recordmill
from night_support import Crash
from recordmill.sources import listing
from recordmill.storage import local, posix
from recordmill.store import runs
from recordmill.store.staging import Staging
from recordmill.transforms import batches
from support import keys_of, rows, write

PETS = [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(5)]


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def names(folder, pattern="*"):
    return sorted(path.name for path in folder.glob(pattern))


@pytest.fixture
def gcsfuse(monkeypatch):
    """It has no hard links, and renames neither a folder nor a file that is still open."""
    replace = os.replace

    def replace_if_closed(source, target):
        if any(os.path.realpath(link) == source for link in Path("/proc/self/fd").glob("*")):
            failing(errno.ENOTSUP)()
        replace(source, target)

    monkeypatch.setattr(os, "rename", failing(errno.EMFILE))
    monkeypatch.setattr(os, "link", failing(errno.ENOSYS))
    monkeypatch.setattr(os, "replace", replace_if_closed)


def test_building_pruning_and_exporting_on_gcsfuse(gcsfuse, nights, tmp_path):
    nights.add(*PETS)
    nights.run()
    before = nights.examples()
    nights.add("cat/new.jpg")
    nights.run(keep=1)
    assert names(nights.output) == [".recordmill", "latest", "v0002"]
    assert not names(nights.output, ".recordmill/run-*")
    assert sum(recordmill.verify(nights.output).splits.values()) == 11
    assert before.items() < nights.examples().items()
    recordmill.export(nights.output, tmp_path / "export", to="npz")
    assert names(tmp_path / "export") == ["schema.json", "train.npz", "val.npz"]
    assert not names(tmp_path, "*.draft")


def test_without_renaming_a_crash_leaves_no_half_version(version, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "rename", failing(errno.EMFILE))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    finished_later = 0
    for step in itertools.count():
        staging = Staging(str(tmp_path / str(step)), "aa", 1, None)
        shutil.copytree(version, staging.draft, copy_function=os.link)
        with pytest.MonkeyPatch.context() as patch:
            crash = Crash(patch, step, fatal=True)
            try:
                staging.commit()
            except OSError:
                finished_later += not os.path.exists(f"{staging.target}/manifest.json")
        if os.path.exists(f"{staging.target}/manifest.json"):
            recordmill.verify(staging.target)
        claimed = os.path.exists(f"{staging.target}/.claim")
        assert Staging.begin(staging.output).parent == (staging.target if claimed else None)
        if claimed:
            assert recordmill.verify(staging.output).splits == {"train": 40, "val": 10}
        if not crash.happened:
            break
    assert finished_later > 10


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENOTSUP, errno.ENOSYS])
def test_without_renaming_only_one_of_two_runs_publishes(number, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "rename", failing(number))
    write(tmp_path, {"a/last": "a", "a/sub/more": "a", "b/last": "b", "taken/x": "", "file": ""})
    tries = [("a", "taken"), ("a", "file"), ("a", "free"), ("b", "free"), ("a", "free")]
    publish = local.LocalStorage().publish
    won = [publish(f"{tmp_path}/{staged}", f"{tmp_path}/{to}", "last") for staged, to in tries]
    assert won == [False, False, True, False, True]
    assert [(tmp_path / "free" / name).read_text() for name in ("last", "sub/more")] == ["a", "a"]


@pytest.mark.parametrize(
    ("staged", "file"),
    [("../../mine", "notes"), ("../.recordmill/run-aa/version", "../../../../mine/notes")],
)
def test_a_claim_cannot_move_files_from_outside_the_dataset(staged, file, version, tmp_path):
    claim = json.dumps({"staged": staged, "files": [file]})
    files = {"out/v0002/.claim": claim, "out/.recordmill/run-aa/version/x": "", "mine/notes": "1"}
    shutil.copytree(version, write(tmp_path, files) / "out/v0001")
    recordmill.prune(tmp_path / "out", keep=1)
    assert names(tmp_path / "mine") == ["notes"]
    assert names(tmp_path / "out/v0002") == [".claim"]


def test_another_host_leaves_a_run_alone_until_it_has_idled_a_day(version, tmp_path, monkeypatch):
    output = shutil.copytree(version, tmp_path / "out/v0001").parent
    running = Staging(str(output), "aa", 2, f"{output}/v0001")
    with runs.hold(running, None):
        write(running.folder, {"chunks/1": ""})
        # What the other host sees: another kernel, to which no file is locked.
        monkeypatch.setattr(fcntl, "flock", lambda file, operation: None)
        monkeypatch.setattr(posix, "lock_scope", lambda file: b"another host")
        assert recordmill.prune(output, keep=1) == []
        for path in Path(running.folder).rglob("*"):
            if path.is_file():  # A mounted bucket's folders always look new.
                os.utime(path, (0, 0))
        assert recordmill.prune(output, keep=1) == [running.folder]


def test_macos_empties_the_drives_cache_before_and_after_publishing(tmp_path, monkeypatch):
    staging, calls = Staging(str(tmp_path), "aa", 1, None), []
    write(staging.draft, {"manifest.json": ""})

    def record(descriptor, request):
        assert stat.S_ISDIR(os.fstat(descriptor).st_mode)
        calls.append((request, os.path.exists(staging.target)))
        failing(errno.ENOTSUP)()  # As on a network share.

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", record)
    staging.commit()
    assert calls == [(51, False), (51, True)]


WITHOUT_POSIX = """
import json, os, signal, sys

import numpy, pyarrow, tensorflow  # On Windows these are other builds.

for name in "fcntl grp pwd resource termios".split():
    sys.modules[name] = None
for name in '''fork getpgid getuid geteuid killpg mkfifo pread pwrite register_at_fork setsid
    sched_getaffinity statvfs sysconf uname O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK'''.split():
    vars(os).pop(name, None)
for name in "SIGALRM SIGHUP SIGKILL SIGPIPE".split():
    delattr(signal, name)

import recordmill

train = recordmill.open(sys.argv[1])["train"]
recordmill.verify(sys.argv[1])
loaded = [each["key"].numpy().decode() for each in recordmill.load(sys.argv[1])]
print(json.dumps([[each["key"] for each in train], loaded, train[17]["key"]]))
"""


def test_reading_needs_nothing_that_windows_lacks(pets_dataset):
    command = [sys.executable, "-c", WITHOUT_POSIX, pets_dataset]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    keys = keys_of(pets_dataset / "v0001", "train")
    assert json.loads(done.stdout) == [keys, keys, keys[17]]


def test_a_worker_that_sees_other_inodes_finds_only_real_changes(nights, monkeypatch):
    describe, confirm, edits = local._entry, listing.confirm_unchanged, []

    def with_another_inode(name, status):
        fields = {field: getattr(status, field) for field in dir(status) if field[:3] == "st_"}
        return describe(name, SimpleNamespace(**fields | {"st_ino": status.st_ino + 1}))

    def confirm_on_another_host(item):
        for text in edits:
            write(nights.source, {"a.csv": text})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(local, "_entry", with_another_inode)
            confirm(item)

    monkeypatch.setattr(batches, "confirm_unchanged", confirm_on_another_host)
    table = recordmill.Table(write(nights.source, {"a.csv": rows(0, 10)}))
    assert nights.run(table).summary.splits == {"train": 8, "val": 2}
    edits.append(rows(0, 10).replace("a", "c"))
    with pytest.raises(recordmill.RunError, match=r"a\.csv changed while it was being read"):
        nights.run(table, rebuild=True)
