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
from recordmill.readers.predictions import joined
from recordmill.readers.series import all_of, find_windows
from recordmill.readers.values import Example
from recordmill.readers.views import NUMPY, Viewer, map_leaves
from recordmill.schemas.features import Time
from recordmill.schemas.read_options import Cut, Feed, View
from recordmill.schemas.schema import Schema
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
        self.where, size = reader.where, cut.window or 0
        if not schema.label and (cut.horizon or view.as_supervised):
            raise SchemaError(f"{self.where} has no label, and so no targets.")
        self._label = None if cut.latest else schema.label
        self._is_paired = bool(self._label and (bare or view.as_supervised))
        bare = bare or view.as_supervised or view.dense
        viewer = window_viewer(schema, view, self.where, bare)
        rows, self._starts = find_windows(reader, cut, bool(schema.label))
        named_by = [*(schema.series or ()), *(schema.time or ())]
        names = dict.fromkeys([*viewer.schema.features, *named_by, *filter(None, [self._label])])
        values = load_whole(rows, schema, Viewer(schema, View(features=list(names)), self.where))
        self._inputs, self._steps = viewer.inputs(values, NUMPY), np.arange(size)
        self._ahead = size + np.arange(cut.horizon) if cut.horizon else np.int64(size)
        self._targets = None
        if self._label:
            as_target = Viewer(schema, View(one_hot=view.one_hot), self.where).target
            self._targets = as_target(values[self._label], NUMPY)
        self._named_by, self._rows = {it: values[it] for it in named_by}, rows.fingerprint()
        if cut.drop_missing and (bare or view.features):
            self._drop_missing(values, viewer.schema)

    def __len__(self) -> int:
        return len(self._starts)

    def take(self, positions: Any, gather: Callable[[Any, Any], Any] = _gather) -> Any:
        """Return some windows as a batch."""
        starts = gather(self._starts, positions)
        rows = starts[:, None] + self._steps
        inputs = map_leaves(lambda it: gather(it, rows), self._inputs)
        if not (self._is_paired or (self._label and isinstance(inputs, dict))):
            return inputs
        target = self._target_at(starts, gather)
        return (inputs, target) if self._is_paired else inputs | {f"{self._label}_target": target}

    def predict(self, model: Callable[[Any], Any], batch_size: int, schema: Schema) -> Example:
        """Return a model's outputs, beside the series and the time of each window's last row."""
        last_rows = self._starts + len(self._steps) - 1
        found = {name: it[last_rows] for name, it in self._named_by.items()}
        for name in found:
            if isinstance(feature := schema[name], Time):
                found[name] = found[name].astype(f"M8[{feature.unit}]")
        parts = np.split(np.arange(len(self)), range(batch_size, len(self), batch_size))
        batches = (it[0] if self._is_paired else it for it in map(self.take, parts))
        found["prediction"] = joined(map(model, batches), self.where)
        if self._label:
            found[self._label] = self._target_at(self._starts, _gather)
        return found

    def _target_at(self, starts: Any, gather: Callable[[Any, Any], Any]) -> Any:
        return gather(
            self._targets, (starts[:, None] if self._ahead.ndim else starts) + self._ahead
        )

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
            if not (whole := all_of(is_there, self._starts, len(self._steps))).all():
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


def window_viewer(schema: Schema, view: View, where: str, bare: bool = True) -> Viewer:
    """The label's past is an input like any other. The time and the series are none by default."""
    others = {schema.key, *(schema.time or ()), *(schema.series or ())} if bare else ()
    names = view.features or [it for it in schema.features if it not in others]
    view = dataclasses.replace(view, features=names, as_supervised=False, one_hot=False)
    viewer = Viewer(replace(schema, label=None), view, where, bare)
    if varying := [name for name, it in viewer.schema.features.items() if None in it.shape]:
        raise SchemaError(
            f"{where}: {quoted(varying[0])} varies in shape, so no window can hold it. Choose "
            "other features=."
        )
    return viewer
