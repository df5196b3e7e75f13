"""A split, or a selection of examples, as NumPy values. Neither TensorFlow nor Beam is imported."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import SelectionError, UsageError
from recordmill.formats.ranges import Positions
from recordmill.readers.batches import load_whole
from recordmill.readers.box_formats import in_pixels
from recordmill.readers.columns import matching, read_class_ids, read_keys
from recordmill.readers.detections import Detections, found_in, with_corners
from recordmill.readers.embeddings import read_embeddings
from recordmill.readers.epochs import Batches, example_batches
from recordmill.readers.predictions import (
    Predictions,
    check_order,
    decode_outputs,
    joined,
    note_order,
)
from recordmill.readers.requirements import require
from recordmill.readers.selection import positions_of
from recordmill.readers.values import Example, read_examples
from recordmill.readers.views import Viewer
from recordmill.readers.windows import Windows
from recordmill.schemas.annotation_features import Boxes
from recordmill.schemas.features import Feature, Number
from recordmill.schemas.manifest import SplitInfo
from recordmill.schemas.read_options import BoxFormat, Cut, Feed, Normalize, Shuffle, View
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import Version
from recordmill.text import counted, quoted, suggest

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.readers.torch_data.dataset import TorchDataset


class Placed(NamedTuple):
    """A serialized record, and where it is."""

    where: str
    record: bytes


class Split:
    """The examples of a split, in order. Each is a dict of NumPy values.

    It has a length, and can be iterated and pickled. `split[17]` and `split["cat/1.jpg"]` give one
    example, and `split["label"]` gives an array of one feature. A slice, a list of indices or a
    boolean mask gives another Split. `key in split` tells whether it has an example with that key.

    Attributes:
        name: The split's name, or the expression that chose the examples.
        schema: The dataset's `Schema`, without the label if any of the examples have none.
    """

    def __init__(
        self,
        version: Version,
        name: str,
        reader: SplitReader | None = None,
        train: SplitReader | None = None,
        fold: int | None = None,
    ) -> None:
        self.name, self._version, self.fold = name, version, fold
        self.fold_train = train
        """With a fold, its train: the examples that statistics come from."""
        self.reader = SplitReader(version, name) if reader is None else reader
        is_labelled = all(version.split(each).labelled for each in self.reader.splits)
        self.schema = version.schema if is_labelled else version.schema.without_label()

    @property
    def features(self) -> dict[str, Feature]:
        """The features of each example."""
        return self.schema.features

    @property
    def files(self) -> list[str]:
        """The paths of its shards, in order."""
        return [shard.path for shard in self.reader.shards]

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, index: Any) -> Any:
        """Return an example by its index or key, or all values of a feature by its name.

        A slice, a list of indices or a mask gives a Split of those examples.
        """
        if isinstance(index, str):
            return self._column(index) if index in self.features else self[self._position(index)]
        try:
            position = operator.index(index)
        except TypeError:
            return self._select(positions_of(index, len(self), self.name), f"{self.name}[...]")
        if not -len(self) <= position < len(self):
            raise SelectionError(
                f"{self.name} has {counted(len(self), 'example')}, so index {index} is out of "
                "range."
            )
        return next(
            read_examples([self.reader.take([position % len(self)], again=True)], self.schema)
        )

    def __contains__(self, key: object) -> bool:
        if not isinstance(key, str):  # `split[17]` goes by position, so 17 could mean either.
            raise SelectionError(
                f"Found {type(key).__name__} before `in`, expected a key as a str. Use str(key)."
            )
        return key in self._positions or key in self.features

    def __iter__(self) -> Iterator[Example]:
        return read_examples(self.reader.blocks(), self.schema)

    def __repr__(self) -> str:
        return f"<recordmill.Split {self.name}: {counted(len(self), 'example')}>"

    def where(self, condition: str) -> "Split":
        """Return the examples that meet a condition in SQL's syntax, such as `"age > 30"`."""
        from recordmill.readers.conditions import Condition

        return self._select(np.flatnonzero(matching(self.reader, Condition(condition))), self.name)

    def _info(self) -> SplitInfo:
        """Return what a manifest would say of these examples, but for their missing values."""
        if not self.reader.is_selection:
            return self._version.split(self.name)
        ids = read_class_ids(self.reader, self.schema) if self.schema.classes else []
        counts = Counter(itertools.chain.from_iterable(ids))
        return SplitInfo(
            records=len(self),
            labelled=bool(self.schema.label),
            class_counts=tuple(counts[id_] for id_ in range(len(self.schema.classes))),
            shards=tuple(shard.info for shard in self.reader.shards),
        )

    def to_numpy(
        self,
        *,
        features: Sequence[str] | None = None,
        as_supervised: bool = False,
        dense: bool = False,
        normalize: Normalize | None = None,
        box_format: BoxFormat | None = None,
        as_keras_dict: bool = False,
        one_hot: bool = False,
        category_ids: bool = False,
        missing_indicators: bool = False,
        window: int | None = None,
        horizon: int | None = None,
        stride: int = 1,
        gap: int = 0,
        max_step: float = 1.5,
        drop_missing: bool = True,
    ) -> Any:
        """Return all examples in memory, as a dict of arrays. The options are those of `load`."""
        view, cut = View.among(locals()), Cut.among(locals())
        if cut.window:
            return (windows := Windows(self.reader, self.schema, view, cut)).take(
                np.arange(len(windows))
            )
        return load_whole(self.reader, self.schema, self._viewer(view))

    def batches(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        shuffle: Shuffle = False,
        balance: bool = False,
        seed: int | None = None,
        epochs: int | None = 1,
        features: Sequence[str] | None = None,
        as_supervised: bool = False,
        dense: bool = False,
        normalize: Normalize | None = None,
        box_format: BoxFormat | None = None,
        as_keras_dict: bool = False,
        one_hot: bool = False,
        category_ids: bool = False,
        missing_indicators: bool = False,
        padding: Mapping[str, Any] | None = None,
        window: int | None = None,
        horizon: int | None = None,
        stride: int = 1,
        gap: int = 0,
        max_step: float = 1.5,
        drop_missing: bool = True,
        worker_index: int | None = None,
        worker_count: int = 1,
    ) -> Batches:
        """Return batches of NumPy arrays, without TensorFlow. The options are those of `load`.

        The result has a length, and each loop over it is the next epoch. Keras's `fit` takes it.
        Its `state_dict()` and `load_state_dict(state)` stop and resume in the middle of an epoch.
        """
        given = {**locals(), "batch_size": batch_size or 0}
        view, feed, cut = View.among(given), Feed.among(given), Cut.among(given)
        if cut.window:
            windows = Windows(self.reader, self.schema, view, cut)
            return Batches(windows.order(feed), windows.batches)
        batches = example_batches(self.reader, self.schema, self._viewer(view), feed)
        note_order(batches, self.reader, feed)
        return batches

    def to_torch(
        self,
        *,
        where: str | None = None,
        transform: Callable[..., Any] | None = None,
        features: Sequence[str] | None = None,
        dense: bool = False,
        normalize: Normalize | None = None,
        one_hot: bool = False,
        category_ids: bool = False,
        missing_indicators: bool = False,
        padding: Mapping[str, Any] | None = None,
        window: int | None = None,
        horizon: int | None = None,
        stride: int = 1,
        gap: int = 0,
        max_step: float = 1.5,
        drop_missing: bool = True,
    ) -> "TorchDataset":
        """Return a PyTorch dataset of (inputs, label) pairs of tensors, with channels first.

        `transform` changes the image before it is normalized, or a dict of an example's images if
        it has several. The other options are those of `load`. An unlabelled split gives only the
        inputs.

        The result's `loader(batch_size, shuffle=True, num_workers=2)` returns a DataLoader, and its
        `collate` is the `collate_fn` for one of your own. Its `predict(model)` is like this
        split's. See docs/guides/pytorch.md.
        """
        view, cut = View.among(locals()), Cut.among(locals())
        require("torch", "to_torch")
        from recordmill.readers.torch_data.dataset import TorchDataset
        from recordmill.readers.torch_data.windows import TorchWindows

        split = self if where is None else self.where(where)
        return (
            TorchWindows(split, view, transform, cut)
            if cut.window
            else TorchDataset(split, view, transform)
        )

    def to_arrow(self) -> "pa.Table":
        """Return all examples in memory, as an Arrow table with a column for each feature.

        A missing value is null, a class is its id, and an image or recording is a file's bytes.
        """
        import pyarrow as pa

        from recordmill.readers.arrow import arrow_batches, arrow_schema

        return pa.Table.from_batches(
            arrow_batches(self.reader, self.schema), arrow_schema(self.schema)
        )

    def embeddings(self) -> NDArray[np.floating]:
        """Return what `--embed` computed, as float32 with a row for each example."""
        return read_embeddings(self.reader)

    def to_pandas(self) -> Any:
        """Like `to_arrow`, but return a DataFrame."""
        require("pandas", "to_pandas")
        return self.to_arrow().to_pandas(integer_object_nulls=True)  # Floats would round ids.

    def predict(
        self,
        model: Callable[[Any], Any],
        *,
        batch_size: int = 32,
        features: Sequence[str] | None = None,
        dense: bool = False,
        normalize: Normalize | None = None,
        category_ids: bool = False,
        missing_indicators: bool = False,
        box_format: BoxFormat | None = None,
        **windows: Any,
    ) -> Any:
        """Run a model on every example, and return `Predictions`: the label of each, by key.

        Give it the same options that `load` had in training.

        Args:
            model: A function from a batch of inputs, as NumPy arrays, to their outputs, such as
                Keras's `model.predict_on_batch` or scikit-learn's `model.predict_proba`.
            box_format: That of a detector's boxes. It then returns `Detections`.
            **windows: `window` and the other options for time series, and `latest`. It then
                returns a dict of arrays. See docs/reference/series.md.
        """
        if (cut := Cut(**windows)).window:
            found = Windows(self.reader, self.schema, View.among(locals()), cut, bare=True)
            return found.predict(model, batch_size, self.schema)
        viewer = self._viewer(View.among(locals() | {"box_format": None}), bare=True)
        if box_format and not in_pixels(box_format) and None in self._image.shape:
            batch_size = 1  # Fractions of a padded image are not those of its own.
        batches = example_batches(
            self.reader, self.schema, viewer, Feed(batch_size=batch_size or 0)
        )
        return self._paired(map(model, batches), box_format=box_format)

    def decode_predictions(
        self, outputs: Any, keys: Any = None, *, box_format: BoxFormat | None = None
    ) -> Predictions | Detections:
        """Like `predict`, for outputs that you have computed yourself.

        Args:
            outputs: A row for each example. A row has a score for each class, or a class id, or the
                predicted numbers of a regression. For boxes, the outputs are torchvision's list
                of dicts, or Keras's dict of batches.
            keys: The key of each row. Without them, the rows must be in the split's order, and are
                refused if they may have come from a reader that shuffles it.
            box_format: That of a detector's boxes. Keras's need it, and torchvision's are `"xyxy"`.
        """
        if keys is None:
            check_order(self.reader)
            return self._paired([outputs], box_format=box_format)
        given = np.asarray(keys, object).ravel()
        places = [self._position(it.decode() if isinstance(it, bytes) else str(it)) for it in given]
        return self._paired([outputs], places, box_format)

    @functools.cached_property
    def image_ids(self) -> list[int]:
        """Each example's `image_id` in `to_torch`, in COCO's export and in its results."""
        return list(self.reader.ids.tolist())

    def _select(self, positions: slice | Positions, name: str) -> "Split":
        reader = self.reader.select(positions, name)
        return Split(self._version, name, reader, self.fold_train, self.fold)

    def _paired(
        self,
        outputs: Iterable[Any],
        places: list[int] | None = None,
        box_format: BoxFormat | None = None,
    ) -> Predictions | Detections:
        """Decode batches of outputs. `places` says whose each row is, if they are not in order."""
        schema, where = self._version.schema, self.reader.where
        keys, has_boxes = read_keys(self.reader, self.schema), schema.name_of(Boxes)
        rows: Any = (
            list(found_in(outputs, box_format, len(schema.classes)))
            if has_boxes
            else joined(outputs, where)
        )
        if places is None and not has_boxes:
            return decode_outputs(rows, keys, schema, where)
        places = list(range(len(self))) if places is None else places
        if not len(rows) == len(places) == len(set(places)) == len(self):
            raise UsageError(
                f"{where}: found {len(set(places)):,} different keys for {len(rows):,} "
                f"rows of outputs, expected a key and a row for each of {len(self):,} examples."
            )
        if not has_boxes:
            return decode_outputs(rows[np.argsort(places)], keys, schema, where)
        sizes: Iterable[Any] = itertools.repeat(self._image.shape)
        if box_format and not in_pixels(box_format) and None in self._image.shape:
            sizes = (
                it[next(iter(schema.images))].shape
                for it in read_examples(self.reader.blocks(), self.schema, schema.images)
            )
        found = map(with_corners, (rows[it] for it in np.argsort(places)), sizes)
        return Detections(dict(zip(keys, found, strict=True)), self.image_ids, schema.classes)

    @property
    def _image(self) -> Feature:
        return next(iter(self.schema.images.values()), Number(dtype="uint8"))

    def _viewer(self, view: View, bare: bool = False) -> Viewer:
        """Return what applies a view to these examples."""
        return Viewer(self.schema, view, self.reader.where, bare, self.fold_train)

    def records(self, shard: int | None = None) -> Iterator[Placed]:
        """Yield (description, bytes) for each serialized record of all shards, or of one shard."""
        reader = self.reader if shard is None else self.reader.of_shard(self.reader.shards[shard])
        for data, positions, describe in reader.blocks():
            yield from map(Placed, map(describe, positions.tolist()), data)

    def check(self) -> None:
        """Check the shards' sizes and ends, and the first record. `verify` checks every byte."""
        self.reader.check_ends()
        if len(self):
            next(read_examples([self.reader.take([0])], self.schema, lazily=True))

    def _column(self, name: str) -> Any:
        values = self.to_numpy(features=[name])
        if (flag := self.schema.presence(name)) and not self.schema[name].shape:
            return np.ma.masked_array(values[name], ~values[flag])  # Or 0 would pass for a value.
        return values[name]

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(read_keys(self.reader, self.schema))}

    def _position(self, key: str) -> int:
        if key not in self._positions:
            keys = f" Its keys are like {quoted(next(iter(self._positions)))}." if len(self) else ""
            raise SelectionError(
                f"{self.name} has no feature or key {quoted(key)}. "
                f"{suggest(key, self.features)}{keys}"
            )
        return self._positions[key]
