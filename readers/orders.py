"""Which examples come at each step of each epoch, and how far training has got."""

import itertools
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recordmill.errors import SchemaError, UsageError
from recordmill.readers.columns import read_class_ids
from recordmill.schemas.read_options import Feed
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import Placed, Positions, SplitReader


class Order:
    """One worker's examples. The seed and a step's number decide its batch.

    Steps are counted on from one epoch to the next. A loop is `feed.epochs` epochs.
    """

    def __init__(self, reader: SplitReader, schema: Schema, feed: Feed) -> None:
        self.reader, self.feed = reader, feed
        self.steps_per_epoch = feed.steps(len(reader), reader.where)
        self.step = 0
        """The first step whose batch has not been handed out."""
        self._next_loop_start = 0
        # Workers that share one order must agree on it.
        shares_order = feed.shuffle == "global" and feed.worker_count > 1
        unseeded = 0 if shares_order else secrets.randbits(63)
        self._seed = unseeded if feed.seed is None else feed.seed
        self._classes = _rarest_classes(reader, schema) if feed.balance else None

    @property
    def loop_length(self) -> int | None:
        """How many steps a loop has, unless it has no end."""
        return None if self.feed.epochs is None else self.feed.epochs * self.steps_per_epoch

    def begin_loop(self) -> tuple[int, int | None]:
        """Return the next loop's first step and its length, which is less if it resumes."""
        start, length = self._next_loop_start, self.loop_length
        count = length and length - start % length
        self._next_loop_start += count or 0
        return start, count

    def positions(self, step: int) -> Iterator[list[int]]:
        """Yield the positions of each batch from a step on, without end."""
        for epoch, steps in self._epochs_from(step):
            found = (n for window in self._windows(epoch, steps.start) for n in window.tolist())
            yield from (list(itertools.islice(found, self.feed.batch_size)) for _ in steps)

    def batches(self, step: int) -> Iterator[list[Placed]]:
        """Yield the records of each batch from a step on, without end."""
        for epoch, steps in self._epochs_from(step):
            found = self.records(epoch, steps.start)
            yield from (list(itertools.islice(found, self.feed.batch_size)) for _ in steps)

    def records(self, epoch: int, skipped_steps: int = 0) -> Iterator[Placed]:
        """Yield the records of one epoch. Those of the skipped steps are not read."""
        reader, size = self.reader, self.feed.batch_size or 1
        if self.feed.shuffle:
            return reader.read(self._windows(epoch, skipped_steps))
        # A long range is read megabytes ahead, which is waste if only one batch is wanted.
        rest = self.feed.share(len(reader))[skipped_steps * size :]
        return itertools.chain(reader.records(rest[:size]), reader.records(rest[size:]))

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

    def _epochs_from(self, step: int) -> Iterator[tuple[int, range]]:
        first, skipped = divmod(step, self.steps_per_epoch)
        yield first, range(skipped, self.steps_per_epoch)
        yield from ((epoch, range(self.steps_per_epoch)) for epoch in itertools.count(first + 1))

    def _windows(self, epoch: int, skipped_steps: int) -> Iterator[Positions]:
        feed, examples = self.feed, self.feed.share(len(self.reader))
        first, stride = skipped_steps * (feed.batch_size or 1), 1
        if feed.shuffle == "global":  # All are put in order, and then dealt out.
            first, stride = examples.start + first * examples.step, examples.step
            examples = range(len(self.reader))
        for window in self._in_order(examples, epoch):
            yield window[first::stride]
            first = max(first - len(window), (first - len(window)) % stride)

    def _in_order(self, examples: range, epoch: int) -> Iterator[Positions]:
        if not self.feed.shuffle:
            return iter([np.arange(examples.start, examples.stop)])
        random = np.random.default_rng([self._seed, examples.start, epoch])
        if self._classes is None or not examples:
            return self.reader.shuffled(examples, random)
        drawn = examples.start + _balanced(self._classes[examples.start : examples.stop], random)
        return map(drawn.take, self.reader.select(drawn, "").shuffled(range(len(drawn)), random))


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
