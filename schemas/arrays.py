"""The settings of sources whose examples are tensors: arrays, TFRecords, and Python's memory."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.features import Encoding
from recordmill.schemas.flags import (
    FEATURES,
    FILES,
    LABELS,
    PIXELS,
    classes_flag,
    distinct_classes_flag,
    flag,
    switch,
    task_flag,
)
from recordmill.schemas.pixels import PixelSettings
from recordmill.schemas.settings import Filled, Location, SourceSettings, Task
from recordmill.schemas.specs import Spec


@dataclasses.dataclass(frozen=True)
class Tensors(SourceSettings):
    """What these sources share: which feature is for what."""

    unit: ClassVar[str] = "examples"

    path: Location
    _: dataclasses.KW_ONLY
    label: Filled | None = flag(LABELS, "NAME", "The feature to predict.")
    task: Task | None = task_flag()
    classes: Sequence[str | int | float] | None = classes_flag()
    distinct_classes: bool | None = distinct_classes_flag()
    key: Filled | None = flag(
        FEATURES, "NAME", "A feature that holds a unique id for each example."
    )
    drop: Sequence[Filled] | None = flag(FEATURES, "A,B,...", "Leave out these features.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_classes()
        if self.classes and self.task == "regress":
            raise UsageError("--classes needs class labels, not --task regress.")

    @property
    def may_have_images(self) -> bool:
        return True


@dataclasses.dataclass(frozen=True)
class Arrays(PixelSettings, Tensors):
    """NumPy files, pickles, IDX files or binary records. See docs/reference/arrays.md.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        feature: The fields of a fixed-length binary record, in order, such as `{"label": "int16",
            "wave": "float32:2x64"}`.
        depth: Not allowed here. A uint16 array is stored exactly as it is.
        first_page: Has no effect here. It is for TIFF files.
        width: The width to resize to, if the size is not square.
        height: The height to resize to, if the size is not square.
        size: Resizes to a square of this many pixels, or to a size such as `"320x240"`. It takes no
            tuple, because Pillow and Keras order a pair differently.
    """

    kind: ClassVar[str] = "arrays"
    files_name_splits: ClassVar[bool] = False

    _: dataclasses.KW_ONLY
    layout: Literal["cifar10", "cifar100", "mnist"] | None = flag(
        FILES,
        "NAME",
        "Read the files as those of this dataset. Their usual names are recognised without it.",
    )
    npy: Literal["example", "feature", "rows", "class"] | None = flag(
        FILES,
        "NAME",
        "What each of several .npy files holds: one example, one feature, more rows of the same "
        "feature, or the rows of one class. Guessed by default.",
    )
    feature: Mapping[str, str] = flag(
        FILES,
        "NAME=DTYPE:SHAPE",
        "The next field of a fixed-length binary record, as in wave=float32:2x64. Repeat it for "
        "each field.",
        default={},
    )
    header_bytes: Annotated[int, msgspec.Meta(ge=0)] | None = flag(
        FILES, "N", "How many bytes to skip before the first binary record."
    )
    byte_order: Literal["little", "big"] | None = flag(
        FILES, "NAME", "The byte order of binary records. little by default."
    )
    image: Filled | None = flag(
        PIXELS, "NAME", "Treat this uint8 array as images, so that it can be resized and augmented."
    )
    channels: Literal[1, 3, 4] | None = flag(
        PIXELS, "N", "1 for gray, 3 for RGB or 4 for RGBA. By default, as many as the array has."
    )
    encoding: Encoding = flag(
        PIXELS, "NAME", "How images are stored. As raw pixels by default.", default="auto"
    )
    # These two have no flag here.
    depth: Literal[8, 16] | None = None
    first_page: bool | None = None

    def __post_init__(self, size: int | str | None) -> None:
        super().__post_init__(size)
        for name, text in self.feature.items():
            Spec.parse(name, text)
        if self.depth:
            raise UsageError("depth is for image files. A uint16 array is stored exactly as it is.")
        if self.feature and self.layout:
            raise UsageError("--layout and --feature each describe a record. Give only one.")
        if not self.feature and (self.header_bytes or self.byte_order):
            raise UsageError("--header-bytes and --byte-order need --feature NAME=DTYPE:SHAPE.")


@dataclasses.dataclass(frozen=True)
class Records(Tensors):
    """TFRecords of `tf.train.Example` that another tool wrote. See docs/guides/tfrecords.md.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        feature: A type and a shape for features of raw bytes or flat lists, such as `{"image":
            "uint8:208x208x3"}`.
    """

    kind: ClassVar[str] = "records"

    _: dataclasses.KW_ONLY
    feature: Mapping[str, str] = flag(
        FEATURES,
        "NAME=DTYPE:SHAPE",
        "Give a feature's raw bytes a type and a shape, as in image=uint8:208x208x3. May be "
        "repeated.",
        default={},
    )
    boxes: bool | None = switch(
        FEATURES, "Read records of TensorFlow's Object Detection API as images with boxes."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.boxes and (self.label or self.task or self.key or self.drop or self.feature):
            raise UsageError("--boxes takes none of --label, --task, --key, --drop and --feature.")
        for name, text in self.feature.items():
            Spec.parse(name, text)


@dataclasses.dataclass(frozen=True)
class Examples(Tensors):
    """Examples that a program handed over. `path` only says where they came from."""

    kind: ClassVar[str] = "examples"
    has_files: ClassVar[bool] = False

    def with_paths(self, change: Callable[[str], str]) -> "Examples":
        return self
