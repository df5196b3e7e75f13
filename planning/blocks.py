"""Blocks: runs of examples, which wait in scratch files while splits and order are planned."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from recordmill.formats.scratch import Piece
from recordmill.planning.results import Keyed, Stats
from recordmill.reporting.findings import Finding
from recordmill.reporting.rejects import Reject
from recordmill.store.layout import CARVED
from recordmill.store.parts import stage_rejects
from recordmill.text import natural_order


class Origin(NamedTuple):
    """Where a block starts: its file's key and a line. `split` is its ready-made one, if any."""

    file: str
    line: int
    split: str | None = None
    written: bool = False
    """Whether its examples are in the previous version's shards already."""

    @property
    def order(self) -> str:
        """What blocks sort by, to be in the order of the source. No two blocks share it."""
        return f"{natural_order(self.file)}\0{self.line:020d}"

    @property
    def held_out(self) -> bool:
        """Whether it has a split other than train."""
        return self.split not in (None, "train")

    def key(self, line: int) -> str:
        """Return the name of one of the file's rows, for messages and rejects.jsonl."""
        return f"{self.file}:{line}"

    def reject(
        self,
        reasons: Mapping[int, str],
        scratch: str,
        step: str,
        classes: Mapping[int, tuple[str, ...]] = {},
    ) -> Iterator[Finding]:
        """Yield the findings for the lines that one step leaves out of this block."""
        rejects = [
            Reject(self.key(line), reason, split=self.split, classes=classes.get(line, ()))
            for line, reason in sorted(reasons.items())
        ]
        return stage_rejects(rejects, f"{self.order} {step}", scratch)


class Totals(Stats):
    """What must be added up over all blocks before any can be split."""

    rows: int = 0
    size: int = 0
    """About how many bytes it takes to load the examples."""
    ready_made: set[str] = set()
    earlier_splits: set[str] = set()
    classes: Counter[int] = msgspec.field(default_factory=Counter)
    """The examples outside ready-made splits, by the `label` of the index."""
    dropped: Counter[int] = msgspec.field(default_factory=Counter)
    """How many of those are dropped."""
    class_names: dict[int, str] = {}

    def update(self, other: "Totals") -> None:
        self.rows += other.rows
        self.size += other.size
        self.ready_made |= other.ready_made
        self.earlier_splits |= other.earlier_splits
        self.classes.update(other.classes)
        self.dropped.update(other.dropped)
        self.class_names |= other.class_names

    @property
    def splits(self) -> tuple[str, ...]:
        """Every split that an example could get. Arrays hold a split as its place in these."""
        return (*CARVED, *sorted((self.ready_made | self.earlier_splits) - set(CARVED)))


class Block(NamedTuple):
    """Some examples, as references to Arrow batches with a row for each."""

    origin: Origin
    cells: Piece
    """What the source needs to load them. A block that is `written` has none."""
    index: Piece  # type: ignore[assignment]
    totals: Totals
    assignments: tuple[Piece, ...] = ()
    """Each one's split and place in the order, once it has those."""

    def keyed(self) -> Keyed:
        """Return this block under its own key."""
        return Keyed(self.origin.order, self)
