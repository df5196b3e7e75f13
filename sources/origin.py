"""Where in a source some consecutive rows are."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import DataError
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.store.parts import stage_rejects
from recordmill.text import natural_order, printable

FILE_LINES = 2**32


class Origin(NamedTuple):
    """Where a block starts: its file's key and a line. `split` is its predefined one, if any."""

    file: str
    line: int
    split: str | None = None
    others: tuple[str, ...] = ()
    """Any further files in the block. The lines of the nth are numbered from n * FILE_LINES."""

    @property
    def files(self) -> tuple[str, ...]:
        """The keys of all its files."""
        return self.file, *self.others

    def locate(self, line: int) -> tuple[str, int]:
        """Return the file that one of the block's lines is in, and its number there."""
        number, line = divmod(int(line), FILE_LINES) if self.others else (0, line)
        return self.others[number - 1] if number else self.file, line

    def locate_all(self, lines: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Like `locate`, but return each file as its place in `files`."""
        return np.divmod(lines, FILE_LINES) if self.others else (np.zeros_like(lines), lines)

    @property
    def order(self) -> str:
        """What blocks sort by, to be in the order of the source. No two blocks share it."""
        file, line = self.locate(self.line)
        return f"{natural_order(file)}\0{line:020d}"

    @property
    def held_out(self) -> bool:
        """Whether it has a split other than train."""
        return self.split not in (None, "train")

    def key(self, line: int) -> str:
        """Return the name of one of the block's rows, for messages and rejects.jsonl."""
        return "{}:{}".format(*self.locate(line))

    def reject(
        self,
        reasons: Mapping[int, str],
        scratch: str,
        step: str,
        classes: Mapping[int, tuple[str, ...]] = {},
        expected: Collection[int] = (),
    ) -> Iterator[Finding]:
        """Yield the findings for the lines that one step leaves out. Some are `expected`."""
        rejects = [
            Reject(
                self.key(line),
                reason,
                line not in expected,
                split=self.split,
                classes=classes.get(line, ()),
            )
            for line, reason in sorted(reasons.items())
        ]
        return stage_rejects(rejects, f"{self.order} {step}", scratch)


def repeated_key_error(
    column: str, row: str, earlier_row: str, is_later: bool = False
) -> DataError:
    """Return the error for two rows that have the same value in the column of `--key`."""
    name, again, first = map(printable, (column, row, earlier_row))
    return DataError(
        f"--key {name}: {again} has the same {name} as {first}, but a key must be unique. "
        f"To keep such rows in one split, use --group-by {name}."
        + " Earlier versions know rows by it, so to do without it, pass --resplit."
        * is_later
    )
