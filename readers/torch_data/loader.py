"""A PyTorch DataLoader in Recordmill's order, which can resume in the middle of an epoch.

The examples are divided among the processes exactly once, whoever starts them:

- A loop over the loader gives this process's share.
- Accelerate divides `batch_sampler` itself, so that holds whole epochs.
- Lightning leaves a loader alone if its sampler is a DistributedSampler.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler

from recordmill.errors import UsageError
from recordmill.readers.orders import Order
from recordmill.readers.predictions import note_order

_OWN_OPTIONS = {"drop_last": "drop_remainder", "sampler": "balance", "batch_sampler": "balance"}


class WholeBatch(list[Any]):
    """The positions of a batch that need not be made item by item, and then that batch alone."""


class _EpochSampler(DistributedSampler):
    """Gives all positions of the epoch that `set_epoch` has named."""

    def __init__(self, order: Order) -> None:
        super().__init__(order.reader, num_replicas=1, rank=0)
        self.order = order

    def __iter__(self) -> Iterator[int]:
        return (it for part in self.order.epoch_positions(self.epoch) for it in part.tolist())


class _Share:
    """Gives one process's batches of a loop. A DataLoader may start on it twice."""

    def __init__(self, order: Order, kind: type[list[Any]]) -> None:
        self.order, self._kind = order, kind
        self.loop: tuple[int, int | None] = 0, order.loop_length

    def __len__(self) -> int:
        return self.order.steps_per_epoch

    def __iter__(self) -> Iterator[list[int]]:
        start, count = self.loop
        return map(self._kind, itertools.islice(self.order.positions(start), count))


class Loader(DataLoader):
    """Each loop over it is the next epoch. The order is the same for any `num_workers`."""

    _share: _Share | None = None

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        # To predict or to overfit, Lightning makes a copy with samplers that it has chosen.
        if options and not isinstance(options.get("sampler"), _EpochSampler):
            return DataLoader(*arguments, **options)
        return super().__new__(cls)

    def __iter__(self) -> Iterator[Any]:
        share = self._index_sampler
        start, _ = share.loop = share.order.begin_loop(self.sampler.epoch)
        for step, batch in enumerate(super().__iter__(), start):
            share.order.step = step + 1
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Return the `epoch` and `step` of the next batch, and what else resuming there takes."""
        return self._index_sampler.order.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop give the rest of the epoch in which a state was taken."""
        self._index_sampler.order.load_state_dict(state)
        self.sampler.set_epoch(0)  # Or a later epoch that was set would overrule the state.

    @property
    def _index_sampler(self) -> _Share:
        """What a DataLoader takes its length and its batches from.

        The processes are counted now, because Lightning starts them after the loader is made.
        """
        group = torch.distributed
        is_distributed = group.is_available() and group.is_initialized()
        index, count = (group.get_rank(), group.get_world_size()) if is_distributed else (0, 1)
        if self._share is None or self._share.order.feed.worker_count != count:
            kind = WholeBatch if self.collate_fn == self.dataset.collate else list
            self._share = _Share(self.sampler.order.for_worker(index, count), kind)
            note_order(order := self._share.order, order.reader, order.feed)
            self._iterator = None  # Persistent workers would keep to the old share.
        return self._share


def make_loader(dataset: Any, order: Order, **options: Any) -> Loader:
    """Return a loader of a dataset in this order. `options` are those of a DataLoader."""
    for name in options.keys() & _OWN_OPTIONS.keys():
        raise UsageError(
            f"loader chooses the examples itself, and takes no {name}. See its option "
            f"{_OWN_OPTIONS[name]}, or give the dataset to a DataLoader of your own."
        )
    if not options.get("in_order", True):
        raise UsageError(
            "loader takes no in_order=False, because it could not resume from a saved state if "
            "batches came out of order."
        )
    options |= {"batch_size": order.feed.batch_size, "drop_last": order.feed.drop_remainder}
    return Loader(dataset, sampler=_EpochSampler(order), **options)
