"""Images, stored as the bytes of a file or as raw pixels."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.features.base import Ids, Json, tfds_image
from recordmill.features.files import StoredFile
from recordmill.features.pixels import PixelCodec
from recordmill.formats.images import dicom
from recordmill.formats.images.decoding import decode_dicom
from recordmill.formats.images.headers import Header, read_header
from recordmill.formats.images.metadata import without_metadata
from recordmill.formats.images.moments import pixel_moments
from recordmill.formats.images.pixels import in_8_bits
from recordmill.formats.images.signatures import (
    CAMERA_RAW_SUFFIXES,
    HEAD_BYTES,
    IMAGE_SUFFIXES,
    PHOTO_SUFFIXES,
    is_nifti,
    sniff,
    suffix,
)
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

if TYPE_CHECKING:
    import pyarrow as pa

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


class ImageCodec(PixelCodec[Image]):
    """A file is stored as it is wherever TensorFlow would decode it to the right pixels."""

    suffixes = IMAGE_SUFFIXES
    snippet_function = _SNIPPET_FUNCTION
    needs_headers = True

    def check_name(self, name: str) -> None:
        if suffix(name) in CAMERA_RAW_SUFFIXES:  # Read as TIFF, most give only their thumbnail.
            raise BadInputError("camera raw files are not supported; export it as JPEG or TIFF")
        if is_nifti(name):
            raise BadInputError(
                "NIfTI volumes are not supported; save them as .npy, for `recordmill arrays`"
            )

    def check_names_nobody(self, data: bytes) -> None:
        if sniff(data) == "DICOM":
            raise BadInputError(
                "it is DICOM, but is named as a photo, so its patient was not read and could be "
                "in two splits: end its name in .dcm"
            )

    def read_header(self, file: IO[bytes]) -> Header | None:
        return read_header(file)

    def may_matter(self, name: str, first: Header | None) -> bool:
        if first is None or first.is_deep or name.lower().endswith((".tif", ".tiff")):
            return True  # One image of 8 bits settles the depth. Only TIFFs have pages.
        if first.dicom == "deep" and not self.feature.steps.dicom_window:
            return suffix(name) in PHOTO_SUFFIXES
        return bool(first.dicom) or suffix(name) not in PHOTO_SUFFIXES

    def header(self) -> Header:
        steps = self.feature.steps
        is_gray_dicom = steps == steps.for_gray_dicom()
        return Header(is_deep=steps.depth == 16, dicom="deep" if is_gray_dicom else "")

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

    def count_segments(self, file: IO[bytes]) -> int:
        if sniff(file.read(HEAD_BYTES)) != "DICOM":
            return 1
        with dicom.explaining():
            return dicom.count_frames(dicom.read_tags(file))

    def prepare_segment(self, file: IO[bytes], segment: int, identity: Hashable) -> StoredFile:
        steps = self.feature.steps
        return self._stored(prepare_image(b"", steps, decode_dicom(file, segment, steps)))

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
            moments = np.array([pixel_moments(each[None]) for each in pixels])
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

    def picture(self, value: Any) -> NDArray[np.uint8] | None:
        return super().picture(in_8_bits(value))

    def browser_file(self, stored: Any, side: int) -> bytes | None:
        is_plain = self.feature.is_file and self.feature.dtype == "uint8"
        return self.export_file(stored) if is_plain and stored.startswith(_IN_BROWSERS) else None

    def reduced(self, stored: Any, side: int) -> NDArray[np.uint8] | None:
        if not (self.feature.is_file and stored.startswith(_IN_BROWSERS[0])):
            return None
        with contextlib.suppress(ValueError):  # Decoding it whole will say why.
            return decode_stored(stored, self.feature.shape[2], side=side)
        return None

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
