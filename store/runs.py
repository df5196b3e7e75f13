"""The staging folders in an output: whose run is alive, and what a dead one left of use."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from recordmill.storage.base import UNREADABLE, Entry
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store.layout import FINISHED, SCRATCH
from recordmill.store.staging import Staging

_CLAIM = "claim.json"
_PATIENCE_NS = 24 * 3600 * 10**9


class Claim(msgspec.Struct, frozen=True):
    """What a run tells the others of itself."""

    parent: str | None = None
    """The version that it builds on."""
    resume_key: str | None = msgspec.field(default=None, name="terms")
    """Runs with the same key can reuse each other's work. None matches no other."""


class Run(NamedTuple):
    """One staging folder."""

    folder: str
    alive: bool
    claim: Claim
    held: bool
    """Whether it is known to be alive, and not just presumed so."""


def hold(staging: Staging, resume_key: str | None) -> contextlib.AbstractContextManager[None]:
    """Mark a run as alive, until the block or this process ends."""
    return storage_for(staging.folder).hold(
        f"{staging.folder}/{_CLAIM}", _claim(staging, resume_key)
    )


def announce(staging: Staging, resume_key: str | None) -> None:
    """Mark a run that no process watches over. It counts as alive for as long as it writes."""
    write_file(f"{staging.folder}/{_CLAIM}", _claim(staging, resume_key))


def list_runs(output: str) -> Iterator[Run]:
    """Yield the runs of an output. One that no process vouches for is dead after an idle day."""
    storage = storage_for(output)
    for entry in _entries(f"{output}/{SCRATCH}"):
        folder, claim = f"{output}/{SCRATCH}/{entry.name}", Claim()
        # Beside a dataset of format 3 or lower, a ledger is a cache that nothing reads any more.
        is_run = entry.kind == "folder" and re.fullmatch(r"(run|ledger)-[0-9a-f]+", entry.name)
        if is_run and storage.stat(folder):  # Some stores list a folder a while after it is empty.
            held = storage.is_held(f"{folder}/{_CLAIM}")
            alive = _is_recent(folder, entry) if held is None else held
            with contextlib.suppress(*UNREADABLE, msgspec.DecodeError):
                claim = msgspec.json.decode(read_file(f"{folder}/{_CLAIM}"), type=Claim)
            yield Run(folder, alive, claim, bool(held))


def progress(folder: str) -> int:
    """Return the bytes of finished work in a run's folder."""
    return sum(entry.size for entry in _entries(f"{folder}/{FINISHED}"))


def best_to_resume(output: str, resume_key: str | None) -> str | None:
    """Return the folder of the run with this key that got furthest, and may be dead."""
    runs = (run for run in list_runs(output) if not run.held and run.claim.resume_key == resume_key)
    best = max((run.folder for run in runs), key=progress, default=None)
    return best if resume_key and best and progress(best) else None


def sweep(output: str, but: str | None = None) -> list[str]:
    """Remove the folders of dead runs, and return them."""
    dead = [run.folder for run in list_runs(output) if not run.alive and run.folder != but]
    for folder in dead:
        storage = storage_for(folder)
        # The claim goes last, so that a sweep that is cut short leaves a run known to be dead.
        for entry in sorted(_entries(folder), key=lambda entry: entry.name.startswith(_CLAIM)):
            storage.remove(f"{folder}/{entry.name}")
        storage.remove(folder)
    return sorted(dead)


def _claim(staging: Staging, resume_key: str | None) -> bytes:
    return msgspec.json.encode(Claim(staging.parent, resume_key))


def _is_recent(folder: str, entry: Entry) -> bool:
    """Go by a folder's files, if it has any: in a bucket, mounted or not, only they have times."""
    times = _file_times(folder)
    first = next(times, entry.modified)
    return any(time.time_ns() - each < _PATIENCE_NS for each in itertools.chain([first], times))


def _file_times(folder: str) -> Iterator[int]:
    for entry in _entries(folder):
        if entry.kind == "folder":
            yield from _file_times(f"{folder}/{entry.name}")
        else:
            yield entry.modified


def _entries(folder: str) -> list[Entry]:
    try:
        return list(storage_for(folder).list(folder))
    except UNREADABLE:
        return []
