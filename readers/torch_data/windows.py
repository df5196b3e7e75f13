"""The windows of time series as a map-style PyTorch dataset."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from recordmill.errors import UsageError
from recordmill.readers.orders import Order
from recordmill.readers.selection import positions_of
from recordmill.readers.torch_data.dataset import TorchDataset, as_rows, as_tensor
from recordmill.readers.torch_data.loader import WholeBatch
from recordmill.readers.views import map_leaves
from recordmill.readers.windows import Windows
from recordmill.schemas.read_options import Cut, Feed, View

if TYPE_CHECKING:
    from recordmill.readers.split import Split


class TorchWindows(TorchDataset):
    """Its items are (inputs, target) pairs, with time as the first axis."""

    def __init__(
        self, split: "Split", view: View, transform: Callable[..., Any] | None, cut: Cut
    ) -> None:
        if transform:
            raise UsageError("transform is for images, and cannot go with window.")
        self._windows = Windows(split.reader, split.schema, view, cut, bare=True)

    def __len__(self) -> int:
        return len(self._windows)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        positions = positions_of(indices, len(self), self._windows.where)
        batch = map_leaves(as_tensor, self._windows.take(positions))
        return WholeBatch([batch]) if isinstance(indices, WholeBatch) else list(as_rows(batch))

    def predict(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError("For windows, use the split's own predict(model, window=...).")

    def _paddings(self, item: Any) -> Any:
        return map_leaves(lambda _: None, item)

    def _order(self, feed: Feed) -> Order:
        return self._windows.order(feed)
