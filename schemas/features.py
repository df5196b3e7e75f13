"""The kinds of feature that a schema can hold."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from recordmill.schemas.annotation_features import AnnotationFeature
from recordmill.schemas.base_feature import BaseFeature, ClassName, Shape, fits

Color = tuple[int, int, int]
Dtype = Literal[
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]
Encoding = Literal["auto", "jpeg", "png", "raw", "original"]
Filter = Literal["bicubic", "bilinear", "lanczos", "box", "nearest"]
Resize = Literal["stretch", "crop", "pad", "fit", "crop-or-pad"]

_DEPTHS: dict[str, Literal[16, 32]] = {"uint16": 16, "float32": 32}
DEFAULT_MAX_PIXELS = 250_000_000
_SHORTER_THAN_A_WORD = 0.05
"""Seconds. An encoder may pad a recording by about as much."""


class Preprocessing(msgspec.Struct, frozen=True, kw_only=True):
    """How a source image becomes a stored one."""

    width: int | None = None
    height: int | None = None
    resize: Resize = "stretch"
    filter: Filter = "bicubic"
    channels: Literal[1, 3, 4] = 3
    background: Color = (255, 255, 255)
    pad_color: Color = (0, 0, 0)
    encoding: Encoding = "auto"
    quality: int = 95
    max_pixels: int = DEFAULT_MAX_PIXELS
    depth: Literal[16, 32] | msgspec.UnsetType = msgspec.UNSET
    """Unset for 8 bits, so that such a schema stays one of format 1. 32 is for DICOM's values."""
    dicom_window: tuple[float, float] | Literal["auto"] | msgspec.UnsetType = msgspec.UNSET
    """The center and the width of the values that become 0 to 255."""

    @property
    def dtype(self) -> Literal["uint8", "uint16", "float32"]:
        """The dtype of every result."""
        return "float32" if self.depth == 32 else "uint16" if self.depth else "uint8"

    @property
    def shape(self) -> Shape:
        """The (height, width, channels) of every result."""
        if self.resize == "fit":
            return (None, None, self.channels)
        return (self.height, self.width, self.channels)

    def at_16_bits(self) -> "Preprocessing":
        """Return the same steps for results of uint16."""
        encoding = "png" if self.encoding == "auto" else self.encoding
        return msgspec.structs.replace(self, depth=16, encoding=encoding)

    def for_gray_dicom(self) -> "Preprocessing":
        """Return the same steps for one channel, of floats unless there is a window."""
        floats = {} if self.dicom_window else {"depth": 32, "encoding": "raw"}
        return msgspec.structs.replace(self, channels=1, **floats)


class Sampling(msgspec.Struct, frozen=True, kw_only=True):
    """How a video file becomes clips. It has either `frames` or `fps`. `clip` is in seconds."""

    pixels: Preprocessing
    frames: int | None = None
    fps: float | None = None
    clip: float | None = None

    @property
    def count(self) -> int | None:
        """How many frames every result has, if they have one length."""
        return max(round(self.clip * self.fps), 1) if self.clip and self.fps else self.frames


class Resampling(msgspec.Struct, frozen=True, kw_only=True):
    """How a source recording becomes a stored one. What is None stays as the file has it."""

    sample_rate: int | None = None
    channels: int | None = None
    duration: float | None = None
    drop_long: bool | msgspec.UnsetType = msgspec.UNSET
    """Whether a recording that `duration` would cut is left out."""

    def cuts(self, seconds: float) -> bool:
        """Whether a recording of this length loses any sound that matters."""
        return self.duration is not None and seconds > self.duration + _SHORTER_THAN_A_WORD

    def samples(self, sample_rate: int) -> int | None:
        """Return the length of every result at this rate, if they have one length."""
        return max(round(self.duration * sample_rate), 1) if self.duration else None


class Number(BaseFeature, frozen=True, kw_only=True, tag="number"):
    """One number, or a tensor of them."""

    dtype: Dtype

    @property
    def packed(self) -> bool:
        if self.dtype in ("int64", "float32", "bool"):
            return False
        return bool(self.shape) or self.dtype in ("uint64", "float16", "float64")

    @property
    def stores_shape(self) -> bool:
        return None in self.shape and (self.packed or len(self.shape) > 1)


class Text(BaseFeature, frozen=True, kw_only=True, tag="text"):
    """One UTF-8 string or a list of them. A `category` has its vocabulary in the order of ids."""

    dtype: Literal["string"] = "string"
    category: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def is_category(self) -> bool:
        return bool(self.category)

    def describe(self) -> str:
        return self._shaped("category" if self.category else "text")


class Document(Text, frozen=True, kw_only=True, tag="document"):
    """The text of a file. `preprocessing` is the file's encoding, unless that is guessed."""

    preprocessing: str | None = None

    is_whole_file = True


class Nested(BaseFeature, frozen=True, kw_only=True, tag="json"):
    """Lists and objects of any shape, stored as JSON text."""

    dtype: Literal["string"] = "string"

    def describe(self) -> str:
        return "JSON"


class Bytes(BaseFeature, frozen=True, kw_only=True, tag="bytes"):
    """One string of any bytes or a list of them."""

    dtype: Literal["string"] = "string"

    def describe(self) -> str:
        return self._shaped("bytes")


class Time(BaseFeature, frozen=True, kw_only=True, tag="time"):
    """Days or microseconds since 1970 in UTC. `unit` is as NumPy's datetime64 spells it."""

    dtype: Literal["int64"] = "int64"
    unit: Literal["D", "us"]

    def describe(self) -> str:
        kind, unit = ("date", "days") if self.unit == "D" else ("timestamp", "microseconds")
        return f"{self._shaped(kind)}, as int64 {unit} since 1970"

    def can_replace(self, old: BaseFeature) -> bool:
        return isinstance(old, Time) and old.unit == self.unit and super().can_replace(old)


class ClassLabel(BaseFeature, frozen=True, kw_only=True, tag="class"):
    """An index into `classes`, or with shape (None,) any number of them."""

    dtype: Literal["int64"] = "int64"
    classes: tuple[ClassName, ...]

    @property
    def class_names(self) -> tuple[ClassName, ...]:
        return self.classes

    def describe(self) -> str:
        return f"int64, {'any number of class ids' if self.shape else 'a class id'}"


class Image(BaseFeature, frozen=True, kw_only=True, tag="image"):
    """Pixels of shape (height, width, channels), stored as an image file's bytes or raw."""

    dtype: Literal["uint8", "uint16", "float32"] = "uint8"
    shape: tuple[int | None, int | None, Literal[1, 3, 4]]
    encoding: Encoding
    preprocessing: Preprocessing | None = None

    is_media = has_pixels = True
    packed = True

    @classmethod
    def made_by(cls, steps: Preprocessing) -> "Image":
        """Return the feature that holds the results of some steps."""
        height, width, _ = steps.shape
        return cls(
            dtype=steps.dtype,
            shape=(height, width, steps.channels),
            encoding=steps.encoding,
            preprocessing=steps,
        )

    @property
    def steps(self) -> Preprocessing:
        """What makes a stored image of any other."""
        return self.preprocessing or Preprocessing(
            channels=self.shape[2],
            encoding=self.encoding,
            depth=_DEPTHS.get(self.dtype, msgspec.UNSET),
        )

    @property
    def is_file(self) -> bool:
        return self.encoding != "raw"

    @property
    def stores_shape(self) -> bool:
        return self.encoding == "raw" and None in self.shape

    def describe(self) -> str:
        height, width, channels = ("not fixed" if n is None else n for n in self.shape)
        stored = {"auto": "JPEG or PNG", "original": "the files' own bytes", "raw": "raw pixels"}
        return (
            f"{self.dtype} {self.shape}: height {height}, width {width}, channels {channels}; "
            f"stored as {stored.get(self.encoding, self.encoding.upper())}"
        )

    def settings(self) -> dict[str, object]:
        window = {"--dicom-window": it} if (it := self.steps.dicom_window) else {}
        return {"--resize": self.preprocessing.resize, **window} if self.preprocessing else {}

    def extra_names(self, name: str) -> list[str]:
        return [*super().extra_names(name), f"{name}/moments"]

    def shape_hint(self, expected: Shape) -> str | None:
        if fits(self.shape, (*expected[1::-1], *expected[2:])):
            return "Are width and height swapped? A shape is (height, width, channels)."
        return None


class Waveform(BaseFeature, frozen=True, kw_only=True, tag="audio"):
    """Sound of shape (samples, channels), with a full scale of -1 to 1, stored as a WAV file."""

    dtype: Literal["float32"] = "float32"
    shape: tuple[int | None, int]
    sample_rate: int
    preprocessing: Resampling = Resampling()

    packed = True
    is_file = True
    is_media = True

    @classmethod
    def made_by(cls, steps: Resampling, sample_rate: int = 16_000, channels: int = 1) -> "Waveform":
        """Return the feature that holds the results of some steps, for files of this kind."""
        sample_rate = steps.sample_rate or sample_rate
        shape = steps.samples(sample_rate), steps.channels or channels
        return cls(shape=shape, sample_rate=sample_rate, preprocessing=steps)

    def describe(self) -> str:
        samples, channels = ("not fixed" if n is None else n for n in self.shape)
        return (
            f"float32 {self.shape}: samples {samples}, channels {channels}; "
            f"{self.sample_rate:,} Hz, stored as WAV"
        )

    def settings(self) -> dict[str, object]:
        return {"--sample-rate": self.sample_rate}

    def can_replace(self, old: BaseFeature) -> bool:
        return super().can_replace(old) and old.settings() == self.settings()


class Frames(BaseFeature, frozen=True, kw_only=True, tag="video"):
    """A clip of shape (frames, height, width, 3), stored as a JPEG file for each frame."""

    dtype: Literal["uint8"] = "uint8"
    shape: tuple[int | None, int | None, int | None, Literal[3]]
    preprocessing: Sampling

    packed = True
    is_file = True
    is_media = has_pixels = is_list_of_files = True

    def describe(self) -> str:
        frames, height, width, _ = ("not fixed" if n is None else n for n in self.shape)
        return (
            f"uint8 {self.shape}: frames {frames}, height {height}, width {width}; stored as JPEG"
        )

    def settings(self) -> dict[str, object]:
        steps = self.preprocessing
        given = {"--resize": steps.pixels.resize, "--fps": steps.fps, "--clip": steps.clip}
        return {flag: value for flag, value in given.items() if value}

    def extra_names(self, name: str) -> list[str]:
        return [f"{name}/moments"]


Feature = (
    Number
    | Text
    | Document
    | Nested
    | Bytes
    | Time
    | ClassLabel
    | Image
    | Waveform
    | Frames
    | AnnotationFeature
)


def images_among(features: Mapping[str, Feature]) -> dict[str, Image]:
    """Return the images, for work that by its nature concerns nothing else."""
    return {name: each for name, each in features.items() if isinstance(each, Image)}
