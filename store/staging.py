"""A run's private folder, and the one step that turns it into a version."""

import os
from typing import NamedTuple

from recordmill.errors import RunError, UsageError
from recordmill.formats.files import absolute, storage_for
from recordmill.store.layout import DRAFT, LATEST, SCRATCH, version_name
from recordmill.store.versions import claimed_numbers, is_version, newest_version, open_version


class Staging(NamedTuple):
    """One run's claim: it stages under `output`, and means to become version `number`."""

    output: str
    run: str
    number: int
    parent: str | None
    """The folder of the version that was newest when the run began."""

    @classmethod
    def begin(cls, output: str | os.PathLike[str]) -> "Staging":
        """Plan the next version of `output`. Nothing is written yet."""
        output = absolute(output)
        found = storage_for(output).stat(output)
        if found and found.kind != "folder":
            raise UsageError(f"OUTPUT {output} is a file. Expected a folder, or a new name.")
        # Before the parent: if a rival publishes in between, this run then loses, as it should.
        number = max(claimed_numbers(output), default=0) + 1
        parent = newest_version(output)
        if parent is None and is_version(output):
            raise UsageError(
                f"OUTPUT {output} holds a manifest.json, as a version's own folder does. "
                "Expected the folder above it, or a new one."
            )
        return cls(output, os.urandom(8).hex(), number, parent)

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
        """Publish the draft in one step. Doing so again changes nothing."""
        storage = storage_for(self.output)
        # Once pruned, this run's number is free again, though a later version stands.
        if not self.is_published() and (
            self.is_overtaken() or not storage.publish(self.draft, self.target)
        ):
            raise self.lost_race()
        storage.point(f"{self.output}/{LATEST}", version_name(self.number))

    def discard(self) -> None:
        """Delete whatever this run staged and did not publish."""
        storage_for(self.output).remove(self.folder)
