"""`load`: from a dataset or a source to `tf.data`. TensorFlow is imported once all is checked."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from recordmill.errors import RunError, UsageError
from recordmill.formats.checksums import digest
from recordmill.pipelines.api import build
from recordmill.readers.dataset import Expect, Openable, open_unchecked, read_expected
from recordmill.readers.predictions import note_order
from recordmill.readers.requirements import require
from recordmill.readers.split import Split
from recordmill.readers.views import Viewer
from recordmill.readers.windows import Windows
from recordmill.schemas.annotation_features import Boxes, ClassMask
from recordmill.schemas.expectations import check_expected
from recordmill.schemas.read_options import (
    Augment,
    BoxFormat,
    Cut,
    Feed,
    Normalize,
    Shuffle,
    Tuning,
    View,
)
from recordmill.schemas.recipe import AnySource, Recipe
from recordmill.schemas.recipe_file import to_toml
from recordmill.schemas.schema import Schema
from recordmill.storage.files import absolute, cache_folder
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import newest_version
from recordmill.text import suggest

if TYPE_CHECKING:
    from recordmill.readers.tf_data.records import Dataset

_OF_SOURCES = (
    "val_ratio",
    "test_ratio",
    "split_seed",
    "splits",
    "split_column",
    "map_split",
    "split_by_time",
    "val_from",
    "test_from",
    "folds",
    "fold_column",
    "group_by",
    "allow_leaks",
    "dedupe",
    "near_duplicates",
    "near_duplicate_threshold",
    "min_size",
    "corrections",
    "map_class",
    "drop_class",
    "rename",
    "max_rejects",
    "series",
    "tokenizer",
    "tokenize",
    "max_tokens",
)


def load(
    dataset: Openable | AnySource,
    split: str = "train",
    *,
    where: str | None = None,
    batch_size: int | None = None,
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
    augment: Augment | None = None,
    worker_index: int | None = None,
    worker_count: int = 1,
    cache: bool = False,
    shuffle_buffer: int | None = None,
    readers: int | None = None,
    deterministic: bool = True,
    expect: Expect = None,
    fold: int | None = None,
    **settings: Any,
) -> "Dataset":
    """Return a split as a `tf.data.Dataset`.

    By default it gives each example once, in stored order, as an unbatched dict with any image
    decoded to uint8. It knows its length, so Keras shows the steps of an epoch.

    Args:
        dataset: A dataset's folder, which means its newest version, or one version's folder. It may
            also be a `Split`, which is read whole, or a source such as `Images(...)`, which is then
            built in a cache.
        split: A split's name, or an expression such as `"train[:10%]"` or `"train+val"`.
        where: Keeps only the examples that meet a condition such as `"label = 'cat'"`.
        batch_size: How many examples are in a batch. Values that vary in size are padded.
        drop_remainder: Leaves out the last batch if it is short.
        shuffle: True gives another order in each epoch. `"global"` does too, and gives each step
            the same examples for any `worker_count`.
        balance: Shuffles, and draws as many examples from each class, by repeating the rare ones.
        seed: Decides the order and the augmentation. Without one it is 0.
        epochs: How many passes to make, or None for no end. A batch never spans two.
        features: The names of the only features to give.
        as_supervised: Gives (inputs, label) pairs, as `model.fit` takes them, instead of dicts.
        dense: Joins a table's columns into one float32 matrix, with text one-hot encoded.
        normalize: How to scale the inputs: `"unit"`, `"per_image"`, `"train"`, `"imagenet"`, or a
            pair of a mean and a standard deviation.
        box_format: The format of boxes, by Keras's name for it: `"xyxy"`, `"yxyx"`, `"xywh"`,
            `"center_xywh"` or `"center_yxhw"` in pixels, or `"rel_xyxy"`, `"rel_yxyx"` (the
            default), `"rel_xywh"` or `"rel_center_xywh"` as fractions of the image.
        as_keras_dict: Gives a dict of `images`, `bounding_boxes` and `segmentation_masks`, as
            Keras's image layers take it.
        one_hot: Gives a class as a float32 vector, and a mask with a channel for each class.
        category_ids: Gives each category column as integer ids, for an embedding.
        missing_indicators: With `dense`, adds a column for each input that has missing values,
            which is 1 where the value is missing.
        padding: The value to pad each of some features with, such as `{"tags": -100}`.
        window: Gives windows of this many consecutive rows of a time series, in place of examples.
            The target of each is the label of the row after it. See docs/reference/series.md.
        horizon: Gives this many targets for each window, as a vector.
        stride: How many rows apart the windows start.
        gap: How many rows at the end of each series are no targets, if a later split follows.
        max_step: A step in time that is over this many times the series' usual one is a gap.
        drop_missing: False keeps the windows in which a model's input has a missing value.
        augment: An `Augment`, with the random changes to make to each image.
        worker_index: Which of `worker_count` shares of the examples to read, from 0.
        worker_count: How many shares there are. Each is drawn from all over the split, and they
            take the same number of steps.
        cache: Keeps the split in memory after the first epoch, and shuffles all of it. It cannot be
            combined with `balance` or `shuffle="global"`.
        shuffle_buffer: How many records to mix at a time, besides shuffling the order of the
            shards. By default 100,000, or 256 MB of them.
        readers: How many shards to read at once. By default 8 if they are shuffled, and otherwise
            1.
        deterministic: False lets later examples overtake one that is slow to decode.
        expect: The features that your model needs, as for `open`.
        fold: A fold for cross-validation, as for `open`.
        **settings: If `dataset` is a source, how to split it, such as `val_ratio`.

    Raises:
        SchemaError: The dataset does not have the features that were asked for or expected.
        CorruptDataError: A shard is missing or cut short.
    """
    given = dict(locals())
    require("TensorFlow", "recordmill.load", "read with recordmill.open, which gives NumPy arrays")
    view, feed, tuning = View.among(given), Feed.among(given), Tuning.among(given)
    cut = Cut.among(given)
    for name in settings:
        if name not in _OF_SOURCES:
            raise UsageError(
                f"load has no option {name!r}. {suggest(name, [*given, *_OF_SOURCES])}"
            )
        if not isinstance(dataset, AnySource):
            raise UsageError(
                f"{name} is for a source, such as recordmill.Images(...). A dataset's splits were "
                f"fixed when it was built, so leave {name} out."
            )
    if not isinstance(augment, Augment | None):
        raise UsageError(
            f"augment: found {augment!r}, expected recordmill.Augment(flip=True, ...)."
        )
    if cache and feed.draws_anew:
        raise UsageError(
            'cache repeats the first epoch, but balance and shuffle="global" draw every epoch '
            "anew. Leave out cache, or those options."
        )
    reader, schema, train = _open(dataset, split, where, fold, expect, settings)
    if cut.window:
        if augment:
            raise UsageError("augment is for images, and cannot go with window.")
        from recordmill.readers.tf_data.dataset import feed_windows

        return feed_windows(Windows(reader, schema, view, cut), feed, tuning)
    if (dense or category_ids) and expect is not None:
        expected = read_expected(expect)
        if isinstance(expected, Schema):
            inputs = Viewer(expected, View(features=features, dense=dense), "expect", True).schema
            check_expected(schema, inputs, reader.where, dense=True)
    viewer = Viewer(_movable(schema) if augment else schema, view, reader.where, train=train)
    if augment:
        _check_augment(augment, viewer.schema, schema, reader.where)
    note_order(reader, reader, feed, tuning)  # The result keeps it alive.

    from recordmill.readers.tf_data.dataset import feed_dataset

    result = feed_dataset(reader, schema, viewer, feed, tuning, augment)
    result._recordmill_reader = reader  # While it lives, pruning spares the version.
    return result


def _open(
    dataset: Any,
    split: str,
    where: str | None,
    fold: int | None,
    expect: Expect,
    settings: dict[str, Any],
) -> tuple[SplitReader, Schema, SplitReader | None]:
    """Return the split's records, its schema and, with a fold, that fold's train."""
    if isinstance(dataset, AnySource):
        # `seed` must not reach the split: two calls with different seeds would leak.
        settings = {"seed" if name == "split_seed" else name: v for name, v in settings.items()}
        recipe = Recipe(dataset, cache_folder(), **settings).with_paths(absolute)
        dataset = _build_cached(recipe)
    elif not isinstance(dataset, str | os.PathLike | Split):
        raise UsageError(
            f"Found {type(dataset).__name__}, expected a dataset's path, such as data.path, or a "
            "source such as recordmill.Images(...)."
        )
    data = open_unchecked(dataset, expect, fold, where=where)
    if isinstance(dataset, Split) and split == "train" and fold is None:
        examples = dataset if where is None else dataset.where(where)
    else:
        examples = data[split]
    examples.check()
    return examples.reader, examples.schema, examples.fold_train


def _build_cached(recipe: Recipe) -> str:
    """Update the cached dataset of a source and its settings, and return its newest version."""
    output = f"{recipe.output}/{digest(to_toml(recipe))[-32:]}"
    before = newest_version(output)
    try:
        return build(recipe, output, allow_shrink=True, allow_schema_change=True, keep=1).path
    except RunError:
        if (newest := newest_version(output)) in (
            None,
            before,
        ):  # Otherwise another process was first.
            raise
        return str(newest)


def _movable(schema: Schema) -> Schema:
    """Return a schema without Model Garden's copies of its objects, which would not be moved."""
    if not schema.annotations:
        return schema
    copies = {n for n in schema.features if n.startswith("image/object/")}
    features = {n: f for n, f in schema.features.items() if n not in copies or schema.is_target(n)}
    return msgspec.structs.replace(schema, features=features)


def _check_augment(augment: Augment, schema: Schema, whole: Schema, where: str) -> None:
    of_objects = [
        n for n in whole.annotations if n in schema.features and not isinstance(whole[n], ClassMask)
    ]
    if of_objects and not schema.name_of(Boxes):  # They tell which objects a crop removes.
        raise UsageError(f"{where}: to augment {of_objects[0]!r}, features= needs the boxes too.")
    images = {name: schema[name] for name in schema.with_pixels}
    if not images:
        raise UsageError(
            f"{where}: found no image to augment. If an array has the images, build the dataset "
            "with --image NAME."
        )
    for name, image in images.items():
        if any(side and side < augment.crop for side in image.shape[-3:-1]):
            raise UsageError(
                f"{where}: crop={augment.crop} is larger than the image {name!r}, of shape "
                f"{image.shape}."
            )
