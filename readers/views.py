"""Examples to what a model takes: chosen, scaled, made one matrix, paired with the label.

The steps are written once, for one example or a batch, and run on NumPy or on TensorFlow.
"""

import copy
import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from recordmill.errors import SchemaError, UsageError
from recordmill.features.kinds import codec_for
from recordmill.readers.box_formats import STORED, from_stored, in_pixels
from recordmill.readers.fold_statistics import with_statistics_of
from recordmill.readers.padding import lengths_for, paddings_for
from recordmill.readers.scales import plan_scales, train_statistic
from recordmill.readers.values import Example
from recordmill.schemas.annotation_features import Boxes, ClassMask, InstanceMasks, Keypoints
from recordmill.schemas.read_options import View
from recordmill.schemas.schema import FOLD, TOOLS, Schema
from recordmill.store.split_reader import SplitReader
from recordmill.text import quoted, some, suggest

_DENSE = "dense"
_ABOUT_THE_IMAGE = re.compile("height|width|image/.*")
_NO_COLUMNS = (
    "holds only numbers and times of a fixed shape, classes, and text that has at most 256 "
    "different values or is a category (--type COLUMN=category)"
)


class Operations(Protocol):
    """What differs between the array libraries, as NumPy does it."""

    def cast(self, values: Any, dtype: str) -> Any:
        return np.asarray(values, dtype)

    def where(self, mask: Any, values: Any, other: Any) -> Any:
        return np.where(mask, values, other)

    def sides(self, image: Any) -> Any:
        """Return one image's height, width, height and width as float32."""
        return np.array(image.shape[:2] * 2, np.float32)

    def length(self, values: Any) -> Any:
        """Return the size of one example's first axis, as int64."""
        return np.int64(len(values))

    def max(self, values: Any, axis: int) -> Any:
        return values.max(axis)

    def standardize(self, images: Any) -> Any:
        """Give each float32 image a mean of 0 and a deviation of 1."""
        axes, pixels = (-3, -2, -1), math.prod(images.shape[-3:])
        if not pixels:
            return images
        mean = images.mean(axes, np.float64, keepdims=True)
        deviation = np.maximum(images.std(axes, np.float64, keepdims=True), pixels**-0.5)
        return (images - mean.astype(np.float32)) / deviation.astype(np.float32)

    def is_among(self, values: Any, choices: Sequence[Any]) -> Any:
        """Compare each value with each choice, along a new last axis."""
        dtype = object if isinstance(choices[0], str) else np.int64
        return np.asarray(values, dtype)[..., None] == np.array(choices, dtype)

    def lookup(self, values: Any, ids: Mapping[str, int]) -> Any:
        """Return the id of each word, or 0 if it has none. The ids count up from 1."""
        values = np.asarray(values, object)
        return np.array([ids.get(it, 0) for it in values.flat], np.int64).reshape(values.shape)

    def any(self, mask: Any, axis: int) -> Any:
        return mask.any(axis)

    def flatten(self, values: Any, shape: Sequence[Any]) -> Any:
        """Make the last axes, which have this shape, one."""
        lead = np.shape(values)[: np.ndim(values) - len(shape)]
        return np.reshape(values, (*lead, math.prod(shape)))

    def concat(self, parts: Sequence[Any]) -> Any:
        """Join along the last axis."""
        return np.concatenate(parts, axis=-1)


class _NumpyOperations(Operations):
    """A protocol has no instances of its own."""


NUMPY = _NumpyOperations()


class Viewer:
    """A View, checked against a split's schema. `schema` has only the features that it needs.

    With `bare`, it gives a model's inputs even if the view does not pair them with the label.
    `train` is that of a fold, whose statistics then replace the schema's.
    """

    def __init__(
        self,
        schema: Schema,
        view: View,
        where: str,
        bare: bool = False,
        train: SplitReader | None = None,
    ) -> None:
        self.lengths = lengths_for(schema, view, bare or view.as_supervised or view.dense)
        """The feature that each `NAME_length` is the length of."""
        if view.features:
            stored = dict.fromkeys(self.lengths.get(it, it) for it in view.features)
            view = dataclasses.replace(view, features=list(stored))
        self.view, self._where = view, where
        self.paddings = paddings_for(schema, view, where)
        _check_view(view, schema, where)
        self._is_paired = view.as_supervised or view.as_keras_dict
        self._whole, self._bare = schema, bare or self._is_paired or view.dense
        self._targets, self._box_format = _annotation_names(schema), view.box_format or STORED
        self._image = next(iter(schema.images), "")
        self._files = schema.files
        self._inputs = self._choose_inputs()
        if train and (view.normalize or view.dense):
            names = [n for n in self._inputs if n not in self._files or view.normalize == "train"]
            self._whole = schema = with_statistics_of(train, schema, names)
        self._ids = {
            name: {word: id_ for id_, word in enumerate(self._choices(name), 1)}
            for name in self._inputs
            if schema[name].is_category
        }
        self._as_ids = list(self._ids) if view.category_ids else []
        beside = {*self._files, *self._as_ids}
        self._in_matrix = [name for name in self._inputs if view.dense and name not in beside]
        self._separate = [name for name in self._inputs if name not in self._in_matrix]
        self._indicated = [
            n for n in self._in_matrix if view.missing_indicators and schema[n].optional
        ]
        label = [str(schema.label), *self._targets.values()] if self._is_paired else []
        features = {name: schema[name] for name in [*self._inputs, *label]}
        roles = {r: n if (n := getattr(schema, r)) in features else None for r in ("label", "key")}
        self.schema = replace(schema, features=features, **roles)
        if in_pixels(self._box_format) and self._image not in features:
            raise UsageError(f"{where}: boxes in pixels need the image. Add it to features=.")
        self._scales = plan_scales(schema, self._inputs, view, where) if view.normalize else {}

    def allowing_gaps(self) -> "Viewer":
        """Return a Viewer whose matrix fills in any value, even where training had no such gap."""
        features = {
            name: replace(self.schema[name], optional=True)
            for name in (*self._in_matrix, *self._as_ids)
            if f"{name}_present" not in self._whole.features
        }
        viewer = copy.copy(self)
        viewer.schema = replace(self.schema, features=self.schema.features | features)
        return viewer

    @property
    def dense_columns(self) -> list[str]:
        """The name of each column of the dense matrix."""
        names = []
        for name in self._in_matrix:
            if choices := self._choices(name):
                names += [f"{name}={choice}" for choice in choices]
            elif shape := self.schema[name].shape:
                names += [f"{name}[{n}]" for n in range(math.prod(filter(None, shape)))]
            else:
                names.append(name)
        return names + [f"{name} is missing" for name in self._indicated]

    def apply(self, example: Example, ops: Operations) -> Any:
        """Return the view of a decoded example or batch."""
        boxes, label = self._targets.get("boxes", ""), self.schema.label
        if self._box_format != STORED and boxes in example:
            sides = ops.sides(example[self._image]) if in_pixels(self._box_format) else None
            example = example | {boxes: from_stored(example[boxes], self._box_format, sides)}
        if label and (self.view.one_hot or (self._is_paired and not self._targets)):
            example = example | {label: self.target(example[label], ops)}
        return self._paired(self.inputs(example, ops), example)

    def target(self, label: Any, ops: Operations) -> Any:
        """Return a label as a loss takes it. Several classes are always a vector of 0 and 1."""
        schema, name = self._whole, str(self._whole.label)
        if not (schema.classes and (self.view.one_hot or schema[name].shape)):
            return label
        if schema[name].is_annotation:  # A mask, whose ignored pixels are then all 0.
            return ops.cast(ops.is_among(label[..., 0], range(len(schema.classes))), "float32")
        return ops.cast(self._hot(name, label, ops), "float32")

    def inputs(self, example: Example, ops: Operations) -> Any:
        """Like `apply`, but without pairing."""
        values = {length: ops.length(example[name]) for length, name in self.lengths.items()}
        for name in self._separate:
            if name in self._as_ids:
                values[name] = ops.lookup(example[name], self._ids[name])
                continue
            values[name] = self._scaled(name, example[name], ops)
            if flag := self.schema.presence(name):
                values[flag] = example[flag]
                if name in self._scales and not self.schema[name].shape:
                    values[name] = ops.where(example[flag], values[name], 0.0)
        if self._in_matrix:
            columns = [self._columns(name, example, ops) for name in self._in_matrix]
            matrix = ops.concat(columns + [self._gaps(n, example, ops) for n in self._indicated])
            return values | {_DENSE: matrix} if values else matrix
        alone = self._bare and len(values) == 1 and takes_one_value(self._whole, self._inputs)
        return values[self._inputs[0]] if alone else values

    def padding(self, viewed: Any) -> Any:
        """Return a nest like a result of `apply`, with what pads annotations and ids, or None."""
        own = {name: each.padding for name, each in self.schema.annotations.items()} | self.paddings
        own |= dict.fromkeys(
            [*self._as_ids, *([str(self.schema.label)] if self.view.one_hot else ())], 0
        )
        return self._nest_like(viewed, own)

    @property
    def has_fractions(self) -> bool:
        """Whether there are fractions of an image that a batch may pad, for `fitted` to mend."""
        image = next(iter(self.schema.images.values()), None)
        return bool(image and None in image.shape and self._fractions())

    def sides(self, example: Example, ops: Operations) -> Any:
        """Return the height, width, height and width of the image that is annotated."""
        return ops.sides(example[next(iter(self.schema.images))])

    def fitted(self, batch: Any, sides: Any, ops: Operations) -> Any:
        """Return a batch whose boxes and keypoints are fractions of its images as padded."""
        shares = sides / ops.max(sides, 0)
        boxes = shares if self._box_format == STORED else shares[:, ::-1]
        points = ops.where([True, True, False], shares[:, :3], 1.0)  # The third is a visibility.
        factors: dict[type, Any] = {Boxes: boxes[:, None], Keypoints: points[:, None, None]}

        def fit(values: Any, factor: Any) -> Any:
            return values if factor is None else ops.where(values == -1, values, values * factor)

        by_name = {name: factors[kind] for name, kind in self._fractions().items()}
        return map_leaves(fit, batch, self._nest_like(batch, by_name))

    def _fractions(self) -> dict[str, type]:
        kinds: list[Any] = [Keypoints]
        kinds += [] if in_pixels(self._box_format) else [Boxes]
        return {name: kind for kind in kinds if (name := self.schema.name_of(kind))}

    def _nest_like(self, viewed: Any, by_name: dict[str, Any]) -> Any:
        """Return a nest like a result of `apply`, with these values for features, or else None."""

        def of(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: by_name.get(name) for name in part}
            return None if self._in_matrix else by_name.get(self._inputs[0])

        if not self._is_paired:
            return of(viewed)
        inputs = viewed[0] if isinstance(viewed, tuple) else viewed["images"]
        return self._paired(of(inputs), dict.fromkeys(self.schema.features) | by_name)

    def _paired(self, inputs: Any, example: Example) -> Any:
        """Return inputs with the label or the annotations, if the view asks for them."""
        if not self._is_paired:
            return inputs
        if not self._targets:
            return inputs, example[str(self.schema.label)]
        found = {role: example[name] for role, name in self._targets.items()}
        if self.view.as_supervised:
            return inputs, found["mask"] if found.keys() == {"mask"} else found
        for_layers = {"images": inputs}  # Keras's image layers cannot move anything but these.
        if "boxes" in found:
            for_layers["bounding_boxes"] = {"boxes": found["boxes"], "labels": found["labels"]}
        if "mask" in found:
            for_layers["segmentation_masks"] = found["mask"]
        return for_layers

    def _choose_inputs(self) -> list[str]:
        schema, view = self._whole, self.view
        names = list(view.features or schema.features)
        if not self._bare:
            return names
        made = schema.tokenizer
        tokenized = (made.feature, made.has_tools and TOOLS) if made else ()
        no_inputs = () if view.features else (schema.key, schema.folds and FOLD, *tokenized)
        names = [name for name in names if not schema.is_target(name) and name not in no_inputs]
        files = [name for name in names if name in self._files]
        unfit: list[str] = []
        if files and not view.features and (schema.columns or not view.dense):
            others = [
                name for name in names if name not in (*files, *schema.columns, *schema.derived)
            ]
            unfit = [name for name in others if not _ABOUT_THE_IMAGE.fullmatch(name)]
            names = [name for name in names if name not in others]
        if unfit:  # An array may be a second input, or a second label that gives the first away.
            raise SchemaError(
                f"{self._where}: found {some(map(quoted, unfit), 10)} beside {quoted(files[0])}, "
                f"and cannot tell whether a model takes them. Pass {_features(names)} to leave "
                f"them out, or {_features(names + unfit)}."
            )
        # Files go beside the matrix, if a table has given them cells to make one of.
        cells = [name for name in names if not (schema.columns and name in files)] or names
        if view.dense and (unfit := [name for name in cells if not self._has_columns(name)]):
            first = next((name for name in unfit if name in schema.images), unfit[0])
            others = [name for name in names if name not in unfit]
            advice = f" To leave out {some(map(quoted, unfit), 10)}, pass {_features(others)}."
            raise SchemaError(
                f"{self._where}, feature {quoted(first)}: found {schema[first].describe()}, but a "
                f"dense matrix {_NO_COLUMNS}.{advice if others else ''}"
            )
        if not names:
            raise SchemaError(f"{self._where}: found no feature to predict the label from.")
        return names

    def _has_columns(self, name: str) -> bool:
        feature = self._whole[name]
        is_number = codec_for(feature).is_numeric and name != self._whole.key
        has_ids = self.view.category_ids and feature.is_category
        return has_ids or bool(self._choices(name)) or (is_number and None not in feature.shape)

    def _choices(self, name: str) -> Sequence[Any]:
        statistics = self._whole.statistics.get(name)
        return self._whole[name].class_names or (statistics and statistics.vocabulary) or ()

    def _hot(self, name: str, values: Any, ops: Operations) -> Any:
        feature, choices = self._whole[name], self._choices(name)
        if feature.is_category:  # It may have too many words to compare each value with all.
            values, choices = ops.lookup(values, self._ids[name]), range(1, len(choices) + 1)
        hot = ops.is_among(values, range(len(choices)) if feature.class_names else choices)
        return ops.any(hot, -2) if feature.shape else hot

    def _gaps(self, name: str, example: Example, ops: Operations) -> Any:
        flag = self.schema.presence(name)
        is_there = example[flag] if flag else abs(example[name]) < math.inf
        return 1.0 - ops.cast(ops.flatten(is_there, ()), "float32")

    def _columns(self, name: str, example: Example, ops: Operations) -> Any:
        feature, values = self.schema[name], example[name]
        filler: Any
        if self._choices(name):
            columns, filler = ops.cast(self._hot(name, values, ops), "float32"), 0.0
        else:
            offset, scale = self._scales.get(name, (0.0, 1.0))
            mean = train_statistic(self._whole, name, "mean", self._where)
            filler = np.asarray((mean - offset) / scale, np.float32)
            columns = ops.cast(self._scaled(name, values, ops), "float32")
            columns = ops.flatten(columns, feature.shape)
            if feature.dtype.startswith("float"):
                columns = ops.where(abs(columns) < math.inf, columns, filler)
        if flag := self.schema.presence(name):
            columns = ops.where(ops.flatten(example[flag], ()), columns, filler)
        return columns

    def _scaled(self, name: str, values: Any, ops: Operations) -> Any:
        if name not in self._scales:
            return values
        if self.view.normalize == "per_image" and name in self._files:
            return ops.standardize(ops.cast(values, "float32"))
        # float32 would round a timestamp or an id before its mean is taken off.
        dtype = (
            "float32" if self.schema[name].dtype == "uint8" or name in self._files else "float64"
        )
        offset, scale = (np.asarray(each, dtype) for each in self._scales[name])
        values = ops.cast(values, dtype)
        return ops.cast((values - offset if offset.any() else values) / scale, "float32")


def takes_one_value(schema: Schema, inputs: Sequence[str]) -> bool:
    """Whether the only input is a file or an array. A table's plain columns come as a dict."""
    first, *others = inputs
    column = schema.columns.get(first)
    return not others and (not column or bool(column.stacked) or first in schema.files)


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to the leaves of alike dicts and pairs."""
    if isinstance(first, dict):
        return {n: map_leaves(function, first[n], *(o[n] for o in others)) for n in first}
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def _annotation_names(schema: Schema) -> dict[str, str]:
    """Return the annotations that a model is to predict, by the names that Keras knows."""
    boxes = schema.name_of(Boxes)
    names = {
        "boxes": boxes,
        "labels": boxes and schema.label,
        "masks": schema.name_of(InstanceMasks),
        "keypoints": schema.name_of(Keypoints),
        "mask": schema.name_of(ClassMask),
    }
    return {role: name for role, name in names.items() if name}


def _features(names: Sequence[str]) -> str:
    return f"features=[{some(map(quoted, names), 50)}]"


def _check_view(view: View, schema: Schema, where: str) -> None:
    if view.as_supervised and not schema.label:
        raise SchemaError(
            f"{where} has no label, which as_supervised needs. To predict on it, leave out "
            "as_supervised, and take the inputs from each example's dict. To train on it, build "
            "it with a label."
        )
    for name in view.features or ():
        if name not in schema.features:
            raise SchemaError(f"{where} has no feature {name!r}. {suggest(name, schema.features)}")
    if view.as_keras_dict and not schema.annotations:
        raise SchemaError(f"{where} has no boxes or mask, which as_keras_dict needs.")
    if view.one_hot and schema.label and (not schema.classes or schema.name_of(Boxes)):
        raise SchemaError(
            f"{where}: one_hot needs a class label or a class mask, and does not work with boxes."
        )
    if view.category_ids and not any(each.is_category for each in schema.features.values()):
        raise SchemaError(
            f"{where} has no category column, which category_ids needs. Build with --type "
            "COLUMN=category."
        )
    if view.box_format and not schema.name_of(Boxes):
        raise SchemaError(f"{where} has no boxes for box_format={view.box_format!r}.")
