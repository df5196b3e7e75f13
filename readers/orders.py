"""Which examples come at each step of each epoch, and how far training has got."""

import copy
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from recordmill.errors import SchemaError, UsageError
from recordmill.formats.ranges import Positions
from recordmill.readers.columns import read_class_ids
from recordmill.schemas.read_options import Feed
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import Records, SplitReader


class Order:
    """One worker's examples. The seed and a step's number decide its batch.

    Steps are counted on from one epoch to the next. A loop is `feed.epochs` epochs.
    """

    def __init__(self, reader: SplitReader, schema: Schema, feed: Feed) -> None:
        self.reader, self._seed = reader, feed.seed or 0
        self._classes = _rarest_classes(reader, schema) if feed.balance else None
        self._start(feed)

    def _start(self, feed: Feed) -> None:
        examples, self.feed = len(self.reader), feed
        self.steps_per_epoch = feed.steps(examples, self.reader.where)
        self.step = 0
        """The first step whose batch has not been handed out."""
        self._next_loop_start = 0
        has_own = feed.worker_count > 1 and feed.shuffle != "global"
        self._share = feed.share(examples) if has_own else None
        self._pool = self.reader if self._share is None else self.reader.select(self._share, "")
        """The examples that each epoch puts in order."""

    def for_worker(self, index: int, count: int) -> "Order":
        """Return one worker's part of this order, from its start."""
        order = copy.copy(self)
        order._start(dataclasses.replace(self.feed, worker_index=index, worker_count=count))
        return order

    @property
    def loop_length(self) -> int | None:
        """How many steps a loop has, unless it has no end."""
        return None if self.feed.epochs is None else self.feed.epochs * self.steps_per_epoch

    def begin_loop(self, earliest_epoch: int = 0) -> tuple[int, int | None]:
        """Return the next loop's first step and its length, which is less if it resumes."""
        start = max(self._next_loop_start, earliest_epoch * self.steps_per_epoch)
        count = self.loop_length and self.loop_length - start % self.loop_length
        self._next_loop_start = start + (count or 0)
        return start, count

    def positions(self, step: int) -> Iterator[list[int]]:
        """Yield the positions of each batch from a step on, without end."""
        return (np.concatenate(it).tolist() for it in self.batched(self.epoch_positions, step))

    def epoch_positions(self, epoch: int, skipped: int = 0) -> Iterator[Positions]:
        """Yield the positions of one epoch's examples, but for the first that are `skipped`."""
        for window in self._windows(epoch, skipped):
            yield window if self._share is None else self._share[window]

    def records(self, epoch: int, skipped: int = 0) -> Iterator[Records]:
        """Like `epoch_positions`, but yield the records. The skipped ones are not read."""
        pool, size = self._pool, self.feed.batch_size or 1
        if self.feed.shuffle:
            return pool.read(self._windows(epoch, skipped))
        # A long range is read megabytes ahead, which is waste if only one batch is wanted.
        rest = range(skipped, len(pool))
        return itertools.chain(pool.blocks(rest[:size]), pool.blocks(rest[size:]))

    def batched(self, read: Callable[[int, int], Iterator[Any]], step: int) -> Iterator[list[Any]]:
        """Yield the parts of each batch from a step on, without end.

        They are slices of what `read(epoch, skipped)` yields.
        """
        examples, size = len(self.reader), self.feed.batch_size or 1
        count = self.feed.count(examples)
        last = count - 1 if self.feed.cuts_last_batch(examples) else None

        def examples_before(step: int) -> int:
            return last if last and step == self.steps_per_epoch - 1 else min(step * size, count)

        first_epoch, first = divmod(step, self.steps_per_epoch)
        for epoch in itertools.count(first_epoch):
            blocks, block, used = read(epoch, examples_before(first)), list[Any](), 0
            for at in range(first, self.steps_per_epoch):
                parts, left = [], examples_before(at + 1) - examples_before(at)
                while left:
                    while used == len(block):
                        block, used = next(blocks), 0
                    parts.append(block[used : used + left])
                    used, left = used + len(parts[-1]), left - len(parts[-1])
                yield parts
            first = 0

    def state_dict(self) -> dict[str, Any]:
        """Return how far training has got, as plain values."""
        epoch, step = divmod(self.step, self.steps_per_epoch or 1)
        return {"epoch": epoch, "step": step, "seed": self._seed, **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop start where a state was taken."""
        settings = self._settings()
        if not (
            isinstance(state, Mapping) and state.keys() >= {"epoch", "step", "seed", *settings}
        ):
            raise UsageError("load_state_dict takes what state_dict returned.")
        for name, value in settings.items():
            if state[name] != value:
                raise UsageError(
                    f"{self.reader.where}: the state has {name}={state[name]!r}, but these batches "
                    f"have {value!r}. Resume on the same version's folder, with the same settings."
                )
        self._seed = state["seed"]
        self.step = self._next_loop_start = state["epoch"] * self.steps_per_epoch + state["step"]

    def _settings(self) -> dict[str, Any]:
        """Return all else that a step's examples depend on."""
        feed = self.feed
        return {
            "examples": self.reader.fingerprint(),
            "shuffle": bool(feed.shuffle),
            "balance": feed.balance,
            "global_batch_size": (feed.batch_size or 1) * feed.worker_count,
            "workers_with_own_order": 1 if feed.shuffle == "global" else feed.worker_count,
        }

    def _windows(self, epoch: int, skipped: int) -> Iterator[Positions]:
        feed, windows, first, stride = self.feed, self._in_order(epoch), skipped, 1
        if feed.shuffle == "global":  # All are put in order, and then dealt out.
            index, stride = feed.worker_index or 0, feed.worker_count
            first = index + skipped * stride
            if index + (feed.count(len(self._pool)) - 1) * stride >= len(self._pool):
                again = (np.resize(it, stride) for it in itertools.islice(self._in_order(epoch), 1))
                windows = itertools.chain(windows, again)
        for window in windows:
            yield window[first::stride]
            first = max(first - len(window), (first - len(window)) % stride)

    def _in_order(self, epoch: int) -> Iterator[Positions]:
        pool, share, examples = self._pool, self._share, range(len(self._pool))
        if not self.feed.shuffle:
            return iter([np.arange(len(pool))])
        worker = 0 if share is None else self.feed.worker_index or 0
        random = np.random.default_rng([self._seed, worker, epoch])
        if self._classes is None or not examples:
            return pool.shuffled(examples, random)
        drawn = _balanced(self._classes if share is None else self._classes[share], random)
        return map(drawn.take, pool.select(drawn, "").shuffled(examples, random))


def _rarest_classes(reader: SplitReader, schema: Schema) -> Positions:
    """Return the rarest of each example's classes, or -1 if it has none."""
    if not schema.classes:
        raise SchemaError(f"{reader.where} has no classes, which balance=True needs.")
    found = read_class_ids(reader, schema)
    counts = Counter(itertools.chain.from_iterable(map(set, found)))
    return np.array([min(ids, key=counts.__getitem__, default=-1) for ids in found], np.int64)


def _balanced(classes: Positions, random: np.random.Generator) -> Positions:
    """Draw as many positions as there are, evenly from the classes.

    No example comes again before all of its class have come. The result has every first time in
    stored order, then every second time, and so on, so that shuffling keeps the repeats apart.
    """
    sizes = np.unique(classes, return_counts=True)[1]
    each, left = divmod(len(classes), len(sizes))
    quotas = each + (random.permutation(len(sizes)) < left)
    groups = np.split(np.argsort(classes, kind="stable"), np.cumsum(sizes)[:-1])
    drawn = np.concatenate([*map(np.resize, map(random.permutation, groups), quotas)])
    times = np.concatenate([np.arange(quota) // n for quota, n in zip(quotas, sizes, strict=True)])
    return drawn[np.lexsort((drawn, times))]
