"""A split as a map-style PyTorch dataset."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from recordmill.errors import SelectionError, UsageError
from recordmill.readers.batches import padded
from recordmill.readers.detections import Detections
from recordmill.readers.orders import Order
from recordmill.readers.predictions import Predictions, note_order
from recordmill.readers.selection import positions_of
from recordmill.readers.torch_data.loader import Loader, WholeBatch, make_loader
from recordmill.readers.torch_data.targets import torchvision_target, with_tv_images, with_tv_types
from recordmill.readers.values import Example, ExampleColumns
from recordmill.readers.views import NUMPY, map_leaves
from recordmill.schemas.annotation_features import Boxes
from recordmill.schemas.read_options import Feed, View
from recordmill.text import some

if TYPE_CHECKING:
    from recordmill.readers.split import Split

_SMALL_BYTES = 2**18


class TorchDataset(torch.utils.data.Dataset):
    """A `torch.utils.data.Dataset` of (inputs, label) pairs, as `Split.to_torch` returns it."""

    _has_boxes = False

    def __init__(self, split: "Split", view: View, transform: Callable[..., Any] | None) -> None:
        if not (transform is None or callable(transform)):
            raise UsageError(f"transform: found {transform!r}, expected a function of an image.")
        self.transform = transform
        reader, schema = split.reader, split.schema
        self._split, self._reader, self._schema = split, reader, schema
        self._has_boxes = bool(reader.version.schema.name_of(Boxes))
        self._viewer = viewer = split._viewer(view, bare=True)
        self._media = [name for name, each in viewer.schema.features.items() if each.is_media]
        self._images = viewer.schema.with_pixels
        self._read = dict.fromkeys(
            [*viewer.schema.features, *filter(schema.is_target, schema.features)]
        )
        if (transform or schema.annotations) and not self._images:
            raise UsageError(f"{reader.where}: found no image among the inputs, to transform.")
        varies = any(None in schema[name].shape for name in self._read)
        self._items_are_alike = not (varies or schema.annotations)

    def __len__(self) -> int:
        return len(self._reader)

    def __getitem__(self, index: int) -> Any:
        if not hasattr(index, "__index__"):
            raise SelectionError(
                f"Found {index!r}, expected an index. For a range of examples, slice the split "
                "before making a PyTorch dataset of it."
            )
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        positions = np.asarray(positions_of(indices, len(self), self._reader.where))
        columns = ExampleColumns(self._reader.take(positions, again=True), self._schema, self._read)
        if self._items_are_alike and not self.transform:
            if isinstance(indices, WholeBatch):
                return WholeBatch([self._batch(columns, in_shared_memory=_is_worker())])
            if len(columns) > 1:
                return list(as_rows(self._batch(columns, in_shared_memory=False)))
        return list(map(self._item, columns.examples(), positions.tolist()))

    def collate(self, items: Sequence[Any]) -> Any:
        """Join items into a batch. Pass it as `collate_fn` to a DataLoader of your own."""
        if isinstance(items, WholeBatch):
            return map_leaves(_for_sending, items[0])
        if self._has_boxes:  # A detector takes lists, with or without its targets.
            return tuple(map(list, zip(*items, strict=True))) if self._schema.label else list(items)
        return map_leaves(_for_sending, map_leaves(_batched, self._paddings(items[0]), *items))

    def loader(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        shuffle: bool = False,
        balance: bool = False,
        seed: int | None = None,
        **options: Any,
    ) -> Loader:
        """Return a DataLoader that can resume, and that gives each process its share.

        `options`, such as `num_workers` and `pin_memory`, go to the DataLoader.
        """
        feed = Feed(
            batch_size=batch_size or 0,
            drop_remainder=drop_remainder,
            shuffle="global" if shuffle or balance else False,
            balance=balance,
            seed=seed,
        )
        return make_loader(self, self._order(feed), **{"collate_fn": self.collate, **options})

    def predict(
        self, model: Callable[[Any], Any], *, batch_size: int = 32, num_workers: int = 0
    ) -> Predictions | Detections:
        """Run a function of a batch of inputs on every example, and return the labels by key."""
        batches = torch.utils.data.DataLoader(
            self, batch_size, num_workers=num_workers, collate_fn=self.collate
        )
        with torch.no_grad():
            return self._split._paired(model(it[0] if self._schema.label else it) for it in batches)

    def _paddings(self, item: Any) -> Any:
        schema, viewer = self._schema, self._viewer
        if not schema.label:
            return viewer.padding(item)
        is_mask = schema.annotations and not viewer.view.one_hot
        own = schema[schema.label].padding if is_mask else viewer.paddings.get(schema.label)
        return viewer.padding(item[0]), own

    def _order(self, feed: Feed) -> Order:
        order = Order(self._reader, self._schema, feed)
        note_order(order, self._reader, feed)
        return order

    def _batch(self, columns: ExampleColumns, in_shared_memory: bool) -> Any:
        """Return what collating the items would, without making each alone."""
        schema, viewer, batch = self._schema, self._viewer, columns.values | columns.flags
        for name in self._media:
            *sides, channels = schema[name].empty_shape
            values = as_tensor(np.empty((len(columns), channels, *sides), schema[name].dtype))
            if in_shared_memory and not viewer.view.normalize:  # Or sending it would copy it there.
                values.share_memory_()
            pixels = np.moveaxis(values.numpy(), 1, -1)
            columns.decode_into(pixels, name, torch.get_num_threads())
            batch[name] = pixels if viewer.view.normalize else values
        inputs = self._inputs(batch, 1)
        if not schema.label:
            return inputs
        return inputs, as_tensor(viewer.target(batch[schema.label], NUMPY))

    def _inputs(self, example: Example, channels_at: int) -> Any:
        return as_tensors(self._viewer.inputs(example, NUMPY), self._media, channels_at)

    def _item(self, example: Example, position: int) -> Any:
        schema, viewer = self._schema, self._viewer
        target = None
        if schema.annotations:  # An example has one id in every selection, and in the exports.
            target = torchvision_target(example, schema, self._split.image_ids[position])
        if self.transform:
            images, target = self._transformed({n: example[n] for n in self._images}, target)
            example |= images
        inputs = self._inputs(example, 0)
        if schema.label and target is None:
            target = as_tensor(viewer.target(example[schema.label], NUMPY))
        elif viewer.view.one_hot and target is not None:
            target = as_tensor(viewer.target(target.numpy()[..., None], NUMPY), True)
        return inputs if target is None else (inputs, target)

    def _transformed(self, pixels: dict[str, Any], target: Any) -> tuple[dict[str, Any], Any]:
        """One call takes all of an example's images, so that a random change moves them alike."""
        assert self.transform
        images = {name: as_tensor(each, True) for name, each in pixels.items()}
        first, *others = images
        given = with_tv_images(images) if others else images[first]
        if target is None:
            result = self.transform(given)
        else:
            result, target = self.transform(given, with_tv_types(target, pixels[first].shape[:2]))
        result = result if others else {first: result}
        if not (isinstance(result, dict) and result.keys() == images.keys()):
            raise UsageError(
                f"transform gave {type(result).__name__}, expected a dict of {some(images)}."
            )
        return {name: self._as_pixels(result[name], pixels[name]) for name in pixels}, target

    def _as_pixels(self, image: Any, pixels: Any) -> Any:
        if not isinstance(image, torch.Tensor) or image.ndim != pixels.ndim:
            found = getattr(image, "shape", type(image).__name__)
            raise UsageError(f"transform gave {found}, expected a tensor with channels first.")
        result = np.moveaxis(image.numpy(), -3, -1)
        if self._viewer.view.normalize and result.dtype != pixels.dtype:
            raise UsageError(
                f"transform gave {result.dtype}, but normalize scales pixels of {pixels.dtype}. "
                "Leave the conversion to normalize, or normalize in the transform."
            )
        return result


def as_tensors(inputs: Any, media: Sequence[str], channels_at: int) -> Any:
    """Return a model's inputs as tensors, with the channels of any `media` on another axis."""

    def tensor(value: Any, is_media: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value
        return as_tensor(np.moveaxis(value, -1, channels_at) if is_media else value)

    if not isinstance(inputs, dict):
        return tensor(inputs, media)
    return {name: tensor(value, name in media) for name, value in inputs.items()}


def as_tensor(value: Any, has_channels: bool = False) -> Any:
    """Return a value as a tensor, unless it is text. Channels move to before the height."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype == object:
        return value.tolist() if isinstance(value, np.ndarray) else value
    value = np.require(value, requirements="W")
    return torch.from_numpy(np.moveaxis(value, -1, -3) if has_channels else value)


class _SmallTensor(torch.Tensor):
    """It is pickled by value. To pass on shared memory has a high cost, whatever its size."""

    __torch_function__ = torch.nn.Parameter.__torch_function__  # Its results are plain tensors.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return torch.from_numpy, (self.numpy(),)


def _for_sending(value: Any) -> Any:
    is_small = isinstance(value, torch.Tensor) and value.nbytes < _SMALL_BYTES
    return value.as_subclass(_SmallTensor) if is_small and _is_worker() else value


def _is_worker() -> bool:
    return torch.utils.data.get_worker_info() is not None


def as_rows(batch: Any) -> Any:
    """Return the items of a batch."""
    if isinstance(batch, dict):
        rows = zip(*map(as_rows, batch.values()), strict=True)
        return [dict(zip(batch, row, strict=True)) for row in rows]
    return zip(*map(as_rows, batch), strict=True) if isinstance(batch, tuple) else batch


def _batched(padding: Any, *values: Any) -> Any:
    if not isinstance(values[0], torch.Tensor):
        return list(values)
    if all(value.shape == values[0].shape for value in values):
        return torch.utils.data.default_collate(values)  # In a worker, it uses shared memory.
    arrays = [value.numpy() for value in values]
    return torch.from_numpy(padded(arrays, arrays[0], padding))
