"""Publishing a folder on a storage that cannot rename one: claim its name, then fill it."""

import posixpath
from collections.abc import Iterator
from typing import Protocol

import msgspec

from recordmill.storage.base import CLAIM, Storage, in_threads, not_found


class Claimable(Storage, Protocol):
    """What a storage must add to be published to in this way."""

    def files_under(self, folder: str) -> Iterator[str]:
        """Yield the relative paths of the files in a folder, at any depth."""

    def create_if_absent(self, path: str, data: bytes) -> None:
        """Create a file, unless it exists. Of several who try at once, only one writes it."""

    def transfer(self, source: str, target: str) -> None:
        """Copy or move a file, whichever is cheaper. Doing so again changes nothing."""


class _Claim(msgspec.Struct):
    staged: str
    """The staged folder, relative to the claimed one."""
    files: list[str]
    """In the order of transfer."""


def publish(storage: Claimable, staged: str, target: str, last: str) -> bool:
    """Implement `Storage.publish`."""
    relative = posixpath.relpath(f"/{staged}", f"/{target}")
    if not any(storage.files_under(target)):
        names = sorted(storage.files_under(staged), key=lambda name: name == last)
        if last not in names:
            raise not_found(f"{staged}/{last}")
        storage.create_if_absent(f"{target}/{CLAIM}", msgspec.json.encode(_Claim(relative, names)))
    # Only the claim itself can tell who won: a lost reply makes the winner's retry fail too.
    claim = _read_claim(storage, target)
    if claim is None or claim.staged != relative:
        return False
    if not storage.stat(f"{target}/{last}"):
        _fill(storage, staged, target, claim.files)
    return True


def claimant(storage: Storage, target: str) -> str | None:
    """Implement `Storage.claimant`."""
    claim = _read_claim(storage, target)
    if claim is None:
        return None
    folder, relative = target, claim.staged
    while relative.startswith("../"):  # normpath would spoil the `//` of a URL.
        folder, relative = folder.rpartition("/")[0], relative.removeprefix("../")
    return f"{folder}/{relative}"


def _read_claim(storage: Storage, target: str) -> _Claim | None:
    if not storage.stat(f"{target}/{CLAIM}"):
        return None
    try:
        claim = msgspec.json.decode(storage.read(f"{target}/{CLAIM}"), type=_Claim)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    # A claim that came with somebody else's dataset must not reach other files.
    stays_inside = all(".." not in name.split("/") for name in claim.files)
    return claim if claim.files and stays_inside else None


def _fill(storage: Claimable, staged: str, target: str, names: list[str]) -> None:
    def transfer(name: str) -> None:
        storage.transfer(f"{staged}/{name}", f"{target}/{name}")

    try:
        list(in_threads(transfer, names[:-1], storage.concurrency))
        transfer(names[-1])
    except FileNotFoundError:
        # Whoever finishes first may remove the staged files.
        if not storage.stat(f"{target}/{names[-1]}"):
            raise
