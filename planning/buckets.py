"""One bucket of the shuffled index, in which examples that have to do with one another meet."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordmill.formats.byte_rows import running_total
from recordmill.formats.draws import Hashes
from recordmill.formats.lists import concat_batches
from recordmill.formats.pieces import load_each, scatter
from recordmill.formats.scratch import Piece
from recordmill.planning.blocks import Block, Origin
from recordmill.planning.index import Index, IndexSlice, Mask, Positions
from recordmill.planning.results import Keyed
from recordmill.text import natural_order


class IndexBucket:
    """Rows of the index: those of test, then of other ready-made splits, then the rest in order."""

    def __init__(self, slices: Iterable[IndexSlice]) -> None:
        self.slices = sorted(slices, key=lambda each: _precedence(each.origin))
        batches = load_each([each.piece for each in self.slices])
        self.index = Index(concat_batches(batches))
        sizes = [batch.num_rows for batch in batches]
        self.slice_of = np.repeat(np.arange(len(sizes)), sizes)
        self.held_out = np.repeat([each.origin.held_out for each in self.slices], sizes)
        self._tied: dict[str, Positions] = {}

    def key(self, row: int) -> str:
        """Return what to call an example."""
        if "key" in self.index:
            return str(self.index.batch["key"][row])
        return self.slices[int(self.slice_of[row])].origin.key(self.index["line"][row])

    def tied(self, column: str) -> Positions:
        """Return the rows that share a column's value with another, those to prefer first."""
        if column not in self._tied:
            ordered = np.sort(values := self.index[column])
            repeated = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
            rows = np.flatnonzero(pc.is_in(values, repeated) if len(repeated) else [])
            self._tied[column] = self._by_key(rows) if "key" in self.index else rows
        return self._tied[column]

    def originals(self, rows: Positions, *columns: str) -> Positions:
        """Return, for each of `rows`, the first of them that has the same values in `columns`."""
        values = np.stack([self.index[name][rows] for name in columns])
        order = np.lexsort(values)
        firsts = np.empty_like(rows)
        differs = np.count_nonzero(np.diff(values[:, order]), axis=0) > 0
        firsts[order] = rows[order][_run_starts(differs)[: len(rows)]]
        return firsts

    def copies(self) -> tuple[Positions, Positions]:
        """Return the rows that repeat another, and the rows that they repeat."""
        rows = self.tied("id")
        originals = self.originals(rows, "id", "content")
        return rows[rows != originals], originals[rows != originals]

    def distinct_ids(self) -> Hashes:
        """Return the ids, with equal ones counting up. A ready-made split shifts no other row's."""
        ids, rows = self.index["id"].copy(), self.tied("id")
        if len(rows):
            rows = rows[np.lexsort((self.index["content"][rows], ids[rows]))]
            starts, held = _run_starts(np.diff(ids[rows]) != 0), running_total(self.held_out[rows])
            held_before = np.where(self.held_out[rows], 0, held[:-1] - held[starts])
            ids[rows] += (np.arange(len(rows)) - starts - held_before).view(np.uint64)
        return ids

    def send_back(
        self, batch: pa.RecordBatch, chosen: Mask | bool, scratch: str
    ) -> Iterator[Keyed]:
        """Stage the chosen rows of a batch, which has one for each of these, by their blocks."""
        for number, piece in scatter(batch, np.where(chosen, self.slice_of, -1), scratch):
            origin = self.slices[number].origin
            yield Keyed(origin.order, IndexSlice(origin, piece))

    def _by_key(self, rows: Positions) -> Positions:
        """Blocks of examples that have keys are in no order, so the keys must decide."""
        columns = (
            self.index.batch[name].take(rows).to_pylist()
            for name in ("is_new", "label_text", "key")
        )
        origins = (self.slices[number].origin for number in self.slice_of[rows])
        ranks = [
            (*_precedence(origin)[:2], is_new, not label, natural_order(key))
            for origin, is_new, label, key in zip(origins, *columns, strict=True)
        ]
        return rows[sorted(range(len(rows)), key=ranks.__getitem__)]


def block_and_slices(items: list[Block | IndexSlice]) -> tuple[Block, tuple[Piece, ...]]:
    """Tell a block from what the buckets have sent back to it."""
    block = next(item for item in items if isinstance(item, Block))
    return block, tuple(item.piece for item in items if isinstance(item, IndexSlice))


def _precedence(origin: Origin) -> tuple[bool, bool, bool, str]:
    """The first of some copies is their original: in test if it can be, so predictions line up."""
    return origin.split != "test", not origin.held_out, not origin.written, origin.order


def _run_starts(differs: Mask) -> Positions:
    """Return where each value's run starts, given whether each differs from the one before."""
    return np.maximum.accumulate(np.arange(len(differs) + 1) * np.append(True, differs))
