"""A run's private folder, and the one step that turns it into a version."""

import contextlib
import os
import re
from typing import NamedTuple

from recordmill.errors import RunError, UsageError
from recordmill.storage.files import absolute, storage_for
from recordmill.store.erased import read_erased
from recordmill.store.layout import DRAFT, LATEST, MANIFEST, RECOVERED, SCRATCH, version_name
from recordmill.store.versions import (
    claimed_numbers,
    is_version,
    newest_published,
    open_version,
    without_tag,
)


class Staging(NamedTuple):
    """One run's claim: it stages under `output`, and means to become version `number`."""

    output: str
    run: str
    number: int
    parent: str | None
    """The folder of the version that was newest when the run began."""
    needs_permit: bool = False
    """Whether it may publish only while its `permit` exists, as a job on a cluster runs on."""
    erasures: int = 0
    """How often examples had been erased when it began."""

    @classmethod
    def begin(cls, output: str | os.PathLike[str], *, dry_run: bool = False) -> "Staging":
        """Plan the next version of `output`, after finishing any that is half published."""
        output = absolute(output)
        found = storage_for(output).stat(output)
        if found and found.kind != "folder":
            raise UsageError(f"OUTPUT {output} is a file. Expected a folder, or a new name.")
        if not dry_run:
            finish_publishing(output)
        # Before the parent: if a rival publishes in between, this run then loses, as it should.
        number = max(claimed_numbers(output), default=0) + 1
        parent = newest_published(output)
        if parent is None and is_version(without_tag(output)):
            raise UsageError(
                f"OUTPUT {output} holds a manifest.json, as a version's own folder does. "
                "Expected the folder above it, or a new one."
            )
        return cls(output, os.urandom(8).hex(), number, parent, erasures=finished_erasures(output))

    @property
    def folder(self) -> str:
        """Where this run keeps everything until it commits."""
        return f"{self.output}/{SCRATCH}/run-{self.run}"

    @property
    def draft(self) -> str:
        """The folder that will become the version."""
        return f"{self.folder}/{DRAFT}"

    @property
    def target(self) -> str:
        """The version's folder, once it is published."""
        return f"{self.output}/{version_name(self.number)}"

    @property
    def permit(self) -> str:
        """The file by which the launcher lets a run on a cluster publish."""
        return f"{self.folder}/permit"

    @property
    def verdict(self) -> str:
        """Where a job that has nothing to publish says how many files it processed."""
        return f"{self.folder}/unchanged"

    def has_claimed(self) -> bool:
        """Whether this run has its number for good, and at most some copying is left."""
        return self.is_published() or storage_for(self.output).claimant(self.target) == self.draft

    def is_published(self) -> bool:
        """Whether this run, and not another, has published its version."""
        return is_version(self.target) and open_version(self.target).manifest.run == self.run

    def is_overtaken(self) -> bool:
        """Whether this run's number, or a higher one, has been taken."""
        return max(claimed_numbers(self.output), default=0) >= self.number

    def lost_race(self) -> RunError:
        """Return the error of a run that was overtaken."""
        return RunError(
            f"Another run published {self.target} first, so this one published nothing. "
            "Run it again to build on that version."
        )

    def commit(self) -> None:
        """Publish the draft. Doing so again finishes that, or changes nothing."""
        storage = storage_for(self.output)
        if not self.has_claimed():
            # Once pruned, this run's number is free again, though a later version stands.
            if self.is_overtaken():
                raise self.lost_race()
            if read_erased(self.output).erasures != self.erasures:
                raise RunError("Examples were erased while this build ran. Run it again.")
            if self.needs_permit and not storage.stat(self.permit):
                raise RunError("This run was cancelled, so it publishes nothing.")
        if not (self.is_published() or storage.publish(self.draft, self.target, MANIFEST)):
            raise self.lost_race()
        storage.point(f"{self.output}/{LATEST}", version_name(self.number))

    def call_off(self) -> bool:
        """Stop this run from publishing, or finish if it has begun. Return whether it published."""
        if self.needs_permit:
            storage_for(self.output).remove(self.permit)
        if claimed := self.has_claimed():
            self.commit()
        return claimed

    def discard(self) -> None:
        """Delete what this run staged, unless its version still needs that."""
        if published := self.is_published():
            storage_for(self.output).remove(f"{self.output}/{RECOVERED}")
        if published or not self.has_claimed():
            storage_for(self.output).remove(self.folder)


def finished_erasures(output: str) -> int:
    """Return how often examples were erased from a dataset. Raises unless that is over."""
    if (erased := read_erased(output)).unfinished:
        raise RunError(
            f"Erasing examples from {output} has not finished. If it was interrupted, run the same "
            "`recordmill erase` again."
        )
    return erased.erasures


def finish_publishing(output: str) -> None:
    """Complete the newest version, if a run claimed it and died while copying its files."""
    storage = storage_for(output)
    for number in claimed_numbers(output)[:1]:
        target = f"{output}/{version_name(number)}"
        staged = None if is_version(target) else storage.claimant(target)
        if staged and re.fullmatch(rf"{re.escape(output)}/{SCRATCH}/run-\w+/{DRAFT}", staged):
            with contextlib.suppress(FileNotFoundError):  # Then its number is passed over.
                storage.publish(staged, target, MANIFEST)
