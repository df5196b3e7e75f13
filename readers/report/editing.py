"""The corrections file that `view` edits."""

import contextlib
import tempfile
import threading
from collections.abc import Mapping

import msgspec

from recordmill.errors import RecordmillError, UsageError
from recordmill.reporting.findings import NamedWarning, result_of, with_findings
from recordmill.sources.corrections_file import read_corrections
from recordmill.storage.files import absolute, storage_for, write_file
from recordmill.store.corrections import Correction, corrections_in_use, to_csv
from recordmill.store.last_build import last_corrections
from recordmill.store.layout import CORRECTIONS
from recordmill.store.versions import Version
from recordmill.text import printable


class Change(msgspec.Struct, frozen=True):
    """What is to be set in one row. The rest stays, as another tab may have set it."""

    label: str | None = None
    exclude: bool | None = None


class CorrectionsFile:
    """It is read again before each change, and replaced in one step.

    By default it is the file of the dataset's last build, unless writing it would lose something.
    """

    def __init__(self, version: Version, output: str, path: str | None) -> None:
        self._lock, self._cached = threading.Lock(), (object(), dict[str, Correction]())
        self._first, last = corrections_in_use(version), None
        with contextlib.suppress(RecordmillError):  # A dataset that a program wrote has no recipe.
            last = None if path else last_corrections(output)
        self.path = absolute(path or f"{output}/{CORRECTIONS}")
        if last and last != self.path and storage_for(last).stat(last):
            try:
                self._first, is_ours = _read(last)
                self.path = last if is_ours else self.path
            except RecordmillError:  # The next build will say why.
                pass
        if storage_for(self.path).stat(self.path) and not _read(self.path)[1]:
            raise UsageError(
                f"{printable(self.path)} is not a CSV file of only key, label and exclude, so "
                "saving it would lose something. Name another with --corrections."
            )
        # A file from earlier must not undo what the builds have used meanwhile.
        missing = [it for it in self._first if it.key not in self.rows()]
        if missing and last not in (None, self.path):
            self.change({key: Change(label, exclude) for key, label, exclude in missing})

    def rows(self) -> dict[str, Correction]:
        """Return the corrections by key. Until there is a file, they are the version's."""
        entry = storage_for(self.path).stat(self.path)
        if entry != (cached := self._cached)[0]:
            cached = self._cached = (
                entry,
                {it.key: it for it in (_read(self.path)[0] if entry else self._first)},
            )
        return cached[1]

    def change(self, changes: Mapping[str, Change]) -> None:
        """Save some changes, by key."""
        with self._lock:
            rows = dict(self.rows())
            for key, change in changes.items():
                given = {
                    name: it
                    for name, it in msgspec.structs.asdict(change).items()
                    if it is not None
                }
                rows[key] = rows.get(key, Correction(key))._replace(**given)
            write_file(self.path, to_csv(it for it in rows.values() if it.label or it.exclude))


def _read(path: str) -> tuple[list[Correction], bool]:
    """Return a file's rows, and whether those are all that it holds."""
    with tempfile.TemporaryDirectory() as scratch:
        found: list[object] = []
        rows = result_of(with_findings(read_corrections(path, scratch), found.append))
    return rows, path.lower().endswith(".csv") and not any(
        isinstance(it, NamedWarning) for it in found
    )
