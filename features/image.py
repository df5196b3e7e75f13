"""Images, stored as the bytes of a file or as raw pixels."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.features.base import Ids, Json, MediaCodec, tfds_image
from recordmill.features.files import FileCodec, StoredFile
from recordmill.formats.images.headers import Header, read_header
from recordmill.formats.images.metadata import without_metadata
from recordmill.formats.images.moments import pixel_moments
from recordmill.formats.images.signatures import CAMERA_RAW_SUFFIXES, IMAGE_SUFFIXES, suffix
from recordmill.formats.images.stored import (
    Prepared,
    decode_stored,
    png_bytes,
    prepare_image,
    prepare_pixels,
)
from recordmill.schemas.base_feature import Shape
from recordmill.schemas.features import Image
from recordmill.schemas.manifest import FileFacts, Pixels
from recordmill.schemas.schema import Statistics

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns
    from recordmill.features.flat import Flat

_IN_BROWSERS = b"\xff\xd8", b"\x89PNG"
_CHANNELS = [(1,), (3,), (4,)]
_SNIPPET_FUNCTION = """\
def decode_image(data, channels):
    return tf.cond(
        tf.io.is_jpeg(data) & (channels < 4),  # The default method for JPEG is less exact.
        lambda: tf.io.decode_jpeg(data, min(channels, 3), dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(data, channels, expand_animations=False),
    )
"""


class ImageCodec(MediaCodec[Image], FileCodec[Image]):
    """Its statistics come from a column NAME/moments, so that no image is decoded for them."""

    suffixes = IMAGE_SUFFIXES
    snippet_function = _SNIPPET_FUNCTION
    needs_headers = True

    def check_name(self, name: str) -> None:
        if suffix(name) in CAMERA_RAW_SUFFIXES:  # Read as TIFF, most give only their thumbnail.
            raise BadInputError("camera raw files are not supported; export it as JPEG or TIFF")

    def read_header(self, file: IO[bytes]) -> Header | None:
        return read_header(file)

    def may_matter(self, name: str, first: Header | None) -> bool:
        # One image of 8 bits settles the depth. Only TIFFs have pages.
        return first is None or first.is_deep or name.lower().endswith((".tif", ".tiff"))

    def header(self) -> Header:
        return Header(is_deep=self.feature.dtype == "uint16")

    def is_outdated(self, facts: FileFacts) -> bool:
        if not (pixels := facts.pixels):
            return False
        steps, size = self.feature.steps, (pixels.width, pixels.height)
        is_own_file = self.feature.is_file and size == pixels.original and pixels.orientation == 1
        # An invisible drawing has only the background and any padding. In its first channel, the
        # sum of (value - background) * (value - padding) is then about 0.
        count, total, squares = (pixels.moments[n] for n in (0, 1, 1 + steps.channels))
        behind, padding = steps.background[0], steps.pad_color[0]
        rest = squares - (behind + padding) * total + count * behind * padding
        is_loss = any("or pages" in it or "64 levels" in it for it in pixels.remarks)
        return is_own_file or is_loss or abs(rest) < 1000 * count

    def prepare(self, data: bytes) -> StoredFile:
        return self._stored(prepare_image(data, self.feature.steps))

    def prepare_value(self, value: Any) -> StoredFile:
        if isinstance(value, PIL.Image.Image):  # As an array, a palette or CMYK would be misread.
            raise BadInputError(
                "found a PIL image, expected its file's path or bytes, or its pixels"
            )
        pixels, dtype = np.asarray(value), self.feature.dtype
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        if pixels.dtype != dtype or pixels.shape[2:] not in _CHANNELS or not pixels.size:
            raise BadInputError(
                f"found {type(value).__name__} of {pixels.dtype} {pixels.shape}, expected a "
                f"path, a file's bytes, or {dtype} pixels of shape (height, width, channels)"
            )
        return self._stored(prepare_pixels(pixels, self.feature))

    def file_columns(self, name: str, files: Sequence[StoredFile | None]) -> dict[str, pa.Array]:
        import pyarrow as pa

        found = [file.facts.pixels if file else None for file in files]
        shapes = [it and (it.height, it.width, self.feature.shape[2]) for it in found]
        return {
            **super().file_columns(name, files),
            f"{name}/shape": pa.array(shapes, pa.list_(pa.int64())),
            f"{name}/moments": pa.array([it and it.moments for it in found], pa.list_(pa.int64())),
        }

    def _stored(self, image: Prepared) -> StoredFile:
        shape, (height, width, _) = (image.height, image.width, image.channels), self.feature.shape
        if height not in (None, image.height) or width not in (None, image.width):
            raise BadInputError(
                f"found shape {shape}, expected {self.feature.shape}, and the build did not resize"
            )
        pixels = Pixels(
            image.height,
            image.width,
            image.moments,
            image.remarks,
            image.original,
            image.orientation,
        )
        return StoredFile(image.data, FileFacts(pixels), image.decoded)

    def check_result(self, name: str, array: NDArray[Any]) -> None:
        if not array.size:
            raise BadInputError(f"{name!r} is an empty image")

    def after_function(self, dtype: str, shape: Shape) -> Image | None:
        if dtype != self.feature.dtype or shape[2:] not in _CHANNELS:
            return None
        # Only a JPEG that was asked for is worth a second loss.
        encoding = self.feature.encoding
        keeps = encoding == "raw" or (encoding == "jpeg" and shape[2] != 4)
        sizes: Any = shape
        return Image(dtype=self.feature.dtype, shape=sizes, encoding=encoding if keeps else "png")

    def after_pipeline(self, dtype: str, shape: Shape) -> Image | None:
        feature, found = self.feature, self.after_function(dtype, shape)
        # Its steps are applied again, and `fit` would undo a change of size.
        if found and shape == feature.shape and feature.steps.resize != "fit":
            return feature
        return found and (replace(found, encoding=feature.encoding) if shape[2] != 4 else found)

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        import pyarrow as pa

        feature, steps, shapes = self.feature, self.feature.preprocessing, flat.image_shapes()
        as_they_are = (shapes[:, 2] == feature.shape[2]).all() and not (steps and steps.width)
        rows, pixels = np.flatnonzero(flat.sizes), flat.images()
        if feature.is_file or not as_they_are:
            files = [
                self._stored(prepare_pixels(each, feature, flat.jpegs.get(row)))
                for row, each in zip(rows.tolist(), pixels, strict=True)
            ]
            columns = self.file_columns(name, files)
            places = pa.array(np.cumsum(flat.sizes > 0) - 1, mask=flat.sizes == 0)
            return {key: column.take(places) for key, column in columns.items()}
        if len(rows) and (shapes[rows] == shapes[rows[0]]).all():
            moments = pixel_moments(flat.items.reshape(len(rows), *shapes[rows[0]]))
        else:
            moments = np.array([pixel_moments(each[None]) for each in pixels], np.int64)
        sizes = np.where(flat.sizes > 0, 1 + 2 * feature.shape[2], 0)
        columns = {name: flat.packed(), f"{name}/moments": flat.lists(moments.ravel(), sizes)}
        if feature.stores_shape:
            columns[f"{name}/shape"] = flat.lists(shapes.ravel(), np.full(len(shapes), 3))
        return columns

    def decode(self, value: Any) -> Any:
        if not self.feature.is_file:
            return super().decode(value)
        pixels = decode_stored(value, self.feature.shape[2], self.feature.dtype)
        self._check_shape(pixels.shape)
        return pixels

    def count(self, name: str, columns: Columns, is_label: bool) -> dict[Any, int]:
        if f"{name}/moments" not in columns:
            return {}
        moments = columns[f"{name}/moments"].flatten().to_numpy()
        # As Python's integers, since the squares of 16 bits soon add up to more than 64.
        totals = moments.reshape(-1, 1 + 2 * self.feature.shape[2]).sum(0, object).tolist()
        return {(name, number): total for number, total in enumerate(totals)}

    def statistics_from_counts(self, name: str, train: Mapping[Any, int]) -> Statistics | None:
        if not (pixels := train.get((name, 0))):
            return None
        channels = self.feature.shape[2]
        totals = [train.get((name, 1 + n), 0) for n in range(2 * channels)]
        pairs = list(zip(totals[:channels], totals[channels:], strict=True))
        return Statistics(
            count=pixels,
            channel_means=tuple(total / pixels for total, _ in pairs),
            channel_stds=tuple(math.sqrt(sq * pixels - t * t) / pixels for t, sq in pairs),
        )

    def picture(self, value: Any) -> NDArray[np.uint8] | None:
        if value.dtype == np.uint16:  # Many use so little of their range that they would be black.
            value = (value * (255 / max(value.max(initial=0), 1))).round().astype(np.uint8)
        return super().picture(value)

    def browser_file(self, stored: Any) -> bytes | None:
        is_plain = self.feature.is_file and self.feature.dtype == "uint8"
        return self.export_file(stored) if is_plain and stored.startswith(_IN_BROWSERS) else None

    def reduced(self, stored: Any, side: int) -> NDArray[np.uint8] | None:
        if not (self.feature.is_file and stored.startswith(_IN_BROWSERS[0])):
            return None
        with contextlib.suppress(ValueError):  # Decoding it whole will say why.
            return decode_stored(stored, self.feature.shape[2], side=side)
        return None

    def describe_statistics(self, found: Statistics) -> list[str]:
        channels = ("mean", found.channel_means), ("std", found.channel_stds)
        return [f"{name} {', '.join(f'{v:.1f}' for v in each)}" for name, each in channels if each]

    def export_file(self, value: Any) -> bytes:
        # Earlier releases stored a photo's metadata too.
        return without_metadata(value) if self.feature.is_file else png_bytes(value)

    def snippet_call(self, data: str) -> str:
        if self.feature.dtype == "uint16":
            return f"tf.io.decode_png({data}, {self.feature.shape[2]}, tf.uint16)"
        return f"decode_image({data}, {self.feature.shape[2]})"

    def tfds_feature(self) -> Json:
        if self.feature.optional or not self.feature.is_file:
            return super().tfds_feature()
        return tfds_image(self.feature.shape, self.feature.dtype)

    def tfdv_domain(self) -> dict[str, Any]:
        return {"image_domain": {}} if self.feature.is_file else {}
