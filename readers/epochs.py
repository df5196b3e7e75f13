"""What `Split.batches` returns: epochs of batches, for a loop, for `next` and for Keras."""

import itertools
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from recordmill.errors import UsageError
from recordmill.readers.batches import as_batch
from recordmill.readers.keras_distribution import keras_divides_batches
from recordmill.readers.orders import Order
from recordmill.readers.values import ExampleColumns
from recordmill.readers.views import Viewer
from recordmill.schemas.read_options import Feed
from recordmill.schemas.schema import Schema
from recordmill.store.split_reader import SplitReader


class Batches(Iterator[Any]):
    """A split in batches. Each loop over it gives `len` batches, in a new order if shuffled.

    It also has what Keras asks of a `keras.utils.PyDataset`, without importing Keras.
    """

    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(self, order: Order, read: Callable[[Order, int], Iterator[Any]]) -> None:
        """`read` yields the batches of an order from a step on, without end."""
        self._order, self._read = order, read
        self.num_batches = self._order.loop_length
        """The length, or None if there is no end."""
        self._for_next: Generator[Any, None, None] | None = None
        self._lock = threading.Lock()
        self._epoch_start = 0
        self._cursor: Iterator[Any] = iter(())
        self._cursor_step: int | None = None
        self._served: int | None = None
        """How many batches Keras has had since it began an epoch, or None outside of one."""

    def __len__(self) -> int:
        if self.num_batches is None:
            raise TypeError("With epochs=None, batches have no end, and so no length.")
        return self.num_batches

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask for a length, which endless batches lack.

    def __iter__(self) -> Iterator[Any]:
        return self if self.num_batches is None else self._loop()

    def __next__(self) -> Any:
        """Step through one loop, which other loops do not disturb."""
        self._for_next = self._for_next or self._loop()
        return next(self._for_next)

    def close(self) -> None:
        """End the loop that `next` steps through, and free its memory."""
        self._for_next = self._for_next or self._loop()
        self._for_next.close()

    def state_dict(self) -> dict[str, Any]:
        """Return the `epoch` and `step` of the next batch, and what else resuming there takes."""
        return self._order.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop give the rest of the loop in which a state was taken.

        Keras has no shorter epoch, so each of its epochs then spans the ends of two.
        """
        self._order.load_state_dict(state)
        self._epoch_start = self._order.step
        self._for_next = self._cursor_step = self._served = None

    def _loop(self) -> Generator[Any, None, None]:
        start, count = self._order.begin_loop()
        yield from itertools.islice(self._from_step(start), count)

    def _from_step(self, start: int) -> Iterator[Any]:
        for step, batch in enumerate(self._read(self._order, start), start):
            self._order.step = step + 1
            yield batch

    # For Keras

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # `isinstance` looks here too. Keras takes no other iterable that has a length, and it
        # may be imported after the batches are made.
        return getattr(sys.modules.get("keras.utils"), "PyDataset", type(self))

    def __getitem__(self, index: int) -> Any:
        if index < 0 or (self.num_batches is not None and index >= self.num_batches):
            raise IndexError(f"There is no batch {index}.")
        with self._lock:
            if self._order.feed.shuffle and self.num_batches and self._served is not None:
                # `fit` asks in a random order, but a shuffled epoch can be read only from its
                # start. Any `len` batches in a row, going round, hold each example once.
                index = self._served % self.num_batches
            if (step := self._epoch_start + index) != self._cursor_step:
                self._cursor = self._from_step(step)
            self._cursor_step = None  # After an error, the cursor is of no more use.
            batch = next(self._cursor)
            self._cursor_step = step + 1
            if self._served is not None:
                self._served += 1
            return batch

    def on_epoch_begin(self) -> None:
        """Start counting, unless `steps_per_epoch` left the last epoch unfinished."""
        if keras_divides_batches():
            raise UsageError(
                "keras.distribution cannot divide `batches` among processes. Use recordmill.load, "
                "or pass worker_index and worker_count to `batches` and auto_shard_dataset=False "
                "to the distribution."
            )
        with self._lock:
            self._served = self._served or 0

    def on_epoch_end(self) -> None:
        """Move on to a new order, if every batch of this one has been served."""
        with self._lock:
            if self.num_batches and (self._served or 0) >= self.num_batches:
                self._epoch_start += self.num_batches
                self._order.step, self._served = self._epoch_start, None


def example_batches(reader: SplitReader, schema: Schema, viewer: Viewer, feed: Feed) -> Batches:
    """Return a reader's examples in batches."""

    def read(order: Order, start: int) -> Iterator[Any]:
        def blocks(epoch: int, skipped: int) -> Iterator[ExampleColumns]:
            found = order.records(epoch, skipped)
            return (ExampleColumns(it, schema, viewer.schema.features) for it in found)

        return (as_batch(ExampleColumns.concat(it), viewer) for it in order.batched(blocks, start))

    return Batches(Order(reader, schema, feed), read)
