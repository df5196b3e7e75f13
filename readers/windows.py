"""Windows of time series. Each row is in memory once, and a batch is gathered when it is wanted."""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from recordmill.errors import SchemaError, UsageError
from recordmill.formats.checksums import crc32c
from recordmill.formats.ranges import Positions
from recordmill.readers.batches import load_whole
from recordmill.readers.orders import Order
from recordmill.readers.series import all_of, find_windows
from recordmill.readers.values import Example
from recordmill.readers.views import NUMPY, Viewer, map_leaves
from recordmill.schemas.read_options import Cut, Feed, View
from recordmill.schemas.schema import Schema
from recordmill.store.recorded import recorded_settings
from recordmill.store.split_reader import SplitReader
from recordmill.text import quoted, some

_BLOCK = 2**16
_gather = functools.partial(np.take, axis=0)


class Windows:
    """A split's windows, by series and then by time. With `bare`, they are (inputs, target) pairs.

    It answers what an Order asks of a SplitReader.
    """

    def __init__(
        self, reader: SplitReader, schema: Schema, view: View, cut: Cut, bare: bool = False
    ) -> None:
        self.where, label = reader.where, schema.label
        if not label and (cut.horizon or view.as_supervised):
            raise SchemaError(f"{self.where} has no label to be the target. Build with --label.")
        self._is_paired = bool(label and (bare or view.as_supervised))
        bare = bare or view.as_supervised or view.dense
        viewer = _viewer(reader, schema, view, bare)
        rows, self._starts = find_windows(reader, cut, (cut.horizon or 1) if label else 0)
        names = list(dict.fromkeys([*viewer.schema.features, *filter(None, [label])]))
        values = load_whole(rows, schema, Viewer(schema, View(features=names), self.where))
        self._inputs, self._label, self._steps = (
            viewer.inputs(values, NUMPY),
            label,
            np.arange(size := cut.window or 0),
        )
        self._ahead = size + np.arange(cut.horizon) if cut.horizon else np.int64(size)
        self._targets = (
            Viewer(schema, View(one_hot=view.one_hot), self.where).target(values[label], NUMPY)
            if label
            else None
        )
        if bare and cut.drop_missing:
            self._drop_missing(values, viewer.schema)
        self._rows = rows.fingerprint()

    def __len__(self) -> int:
        return len(self._starts)

    def take(self, positions: Any, gather: Callable[[Any, Any], Any] = _gather) -> Any:
        """Return some windows as a batch."""
        starts = gather(self._starts, positions)
        rows = starts[:, None] + self._steps
        inputs = map_leaves(lambda it: gather(it, rows), self._inputs)
        if not (self._is_paired or (self._label and isinstance(inputs, dict))):
            return inputs
        target = gather(
            self._targets, (starts[:, None] if self._ahead.ndim else starts) + self._ahead
        )
        return (inputs, target) if self._is_paired else inputs | {f"{self._label}_target": target}

    def converted(self, convert: Callable[[Any], Any]) -> "Windows":
        """Return the same windows over another library's arrays."""
        other = copy.copy(self)
        other._starts, other._inputs = convert(self._starts), map_leaves(convert, self._inputs)
        other._targets = None if self._targets is None else convert(self._targets)
        return other

    def order(self, feed: Feed) -> Order:
        """Return which windows come at each step."""
        if feed.balance:
            raise UsageError("balance cannot go with window.")
        return Order(cast(SplitReader, self), Schema(features={}), feed)

    def batches(self, order: Order, step: int) -> Iterator[Any]:
        """Yield the batches of an order from a step on, without end."""
        return (self.take(np.concatenate(it)) for it in order.batched(order.epoch_positions, step))

    def select(self, positions: Positions, name: str) -> "Windows":
        """Return some of the windows."""
        other = copy.copy(self)
        other._starts = self._starts[positions]
        return other

    def shuffled(self, positions: range, random: np.random.Generator) -> Iterator[Positions]:
        """Yield the positions of all windows in a random order."""
        return iter(
            np.array_split(random.permutation(len(positions)), len(positions) // _BLOCK + 1)
        )

    def fingerprint(self) -> str:
        """Return what only the same windows share."""
        cuts = b"".join(it.tobytes() for it in (self._starts, self._steps, self._ahead))
        return f"{self._rows}{crc32c(cuts):08x}"

    def identity(self) -> tuple[str, str]:
        """Like `fingerprint`, but not shared with a copy of the dataset."""
        return self.where, self.fingerprint()

    def _drop_missing(self, values: Example, schema: Schema) -> None:
        is_whole = {}  # A missing text is no number to make up: it is only not any of the others.
        for name in (
            n for n, it in schema.features.items() if it.optional and it.dtype != "string"
        ):
            is_there = values[flag] if (flag := schema.presence(name)) else ~np.isnan(values[name])
            if not (
                whole := all_of(
                    is_there.reshape(len(is_there), -1).all(1), self._starts, len(self._steps)
                )
            ).all():
                is_whole[name] = whole
        if not is_whole:
            return
        kept = self._starts[np.all(list(is_whole.values()), axis=0)]
        counts = (f"{quoted(name)} in {np.count_nonzero(~it):,}" for name, it in is_whole.items())
        found = (
            f"{len(self) - len(kept):,} of {len(self):,} windows, which have missing values "
            f"({some(counts, 10)}). Choose other features=, or pass drop_missing=False, with which "
            "dense=True fills in train's means."
        )
        if 2 * len(kept) < len(self):
            raise SchemaError(f"{self.where}: would leave out {found}")
        warnings.warn(f"{self.where}: left out {found}", stacklevel=4)
        self._starts = kept


def _viewer(reader: SplitReader, schema: Schema, view: View, bare: bool) -> Viewer:
    """The label's past is an input like any other. The time and the series are none by default."""
    settings = recorded_settings(reader.version)
    named = (schema.features_named(settings.get(it, "")) for it in ("split_by_time", "series"))
    others = {schema.key, *(name for each in named for name in each)} if bare else ()
    names = view.features or [it for it in schema.features if it not in others]
    view = dataclasses.replace(view, features=names, as_supervised=False, one_hot=False)
    viewer = Viewer(replace(schema, label=None), view, reader.where, bare)
    for name in (it for it, feature in viewer.schema.features.items() if None in feature.shape):
        raise SchemaError(
            f"{reader.where}: {quoted(name)} varies in shape, so no window can hold it. "
            "Choose other features=."
        )
    return viewer
