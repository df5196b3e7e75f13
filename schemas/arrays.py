"""The settings of sources whose examples are tensors: arrays, TFRecords, and Python's memory."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.pixels import PixelSettings
from recordmill.schemas.settings import Filled, Location, SourceSettings, Task
from recordmill.schemas.specs import Spec


@dataclasses.dataclass(frozen=True)
class Tensors(SourceSettings):
    """What these sources share: which feature is for what."""

    unit: ClassVar[str] = "examples"

    path: Location
    _: dataclasses.KW_ONLY
    label: Filled | None = None
    task: Task | None = None
    classes: Sequence[str | int | float] | None = None
    distinct_classes: bool | None = None
    key: Filled | None = None
    drop: Sequence[Filled] | None = None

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
    layout: Literal["cifar10", "cifar100", "mnist"] | None = None
    npy: Literal["example", "feature", "rows", "class"] | None = None
    feature: Mapping[str, str] = dataclasses.field(default_factory=dict)
    header_bytes: Annotated[int, msgspec.Meta(ge=0)] | None = None
    byte_order: Literal["little", "big"] | None = None
    image: Filled | None = None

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
    feature: Mapping[str, str] = dataclasses.field(default_factory=dict)
    boxes: bool | None = None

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
