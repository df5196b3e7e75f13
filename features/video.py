"""Clips of video. A record has a JPEG for each frame. Elsewhere they lie end to end, as MJPEG."""

from __future__ import annotations

import io
from collections.abc import Hashable, Iterable, Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.features.base import Ids, Json, Stored, take, tfds_image, tfds_sequence
from recordmill.features.files import StoredFile
from recordmill.features.pixels import PixelCodec
from recordmill.formats import video
from recordmill.formats.images.pixels import to_image
from recordmill.formats.images.resizing import Picture, resize_picture
from recordmill.formats.images.stored import decode_stored, prepare_pixels
from recordmill.schemas.base_feature import Shape, fits
from recordmill.schemas.features import Frames, Image
from recordmill.schemas.manifest import FileFacts, Pixels
from recordmill.schemas.specs import MAX_EXAMPLE_BYTES

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns
    from recordmill.features.flat import Flat

_SNIPPET_FUNCTION = """\
def decode_video(frames):
    def decode(data):  # The default method is less exact.
        return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")

    return tf.map_fn(decode, frames, fn_output_signature=tf.uint8)
"""
_SHOWN_FRAMES, _SHOWN_FPS = 64, 8


class VideoCodec(PixelCodec[Frames]):
    """Its fingerprint is that of its middle frame."""

    suffixes = video.SUFFIXES
    snippet_function = _SNIPPET_FUNCTION

    def prepare(self, data: bytes) -> StoredFile:
        file, seconds = io.BytesIO(data), self.feature.preprocessing.clip
        if (count := self.count_segments(file)) > 1:
            raise BadInputError(f"it has {count:,} clips of {seconds:g} s, expected one")
        return self.prepare_segment(file, 0, None)

    def count_segments(self, file: IO[bytes]) -> int:
        seconds = self.feature.preprocessing.clip
        return video.count_clips(file, seconds) if seconds else 1

    def prepare_segment(self, file: IO[bytes], segment: int, identity: Hashable) -> StoredFile:
        return self._stored(video.read_clip(file, self.feature.preprocessing, segment, identity))

    def prepare_value(self, value: Any, jpegs: bytes | None = None) -> StoredFile:
        """The `jpegs` that it was decoded from are stored instead, if no frame has changed."""
        frames, shape = np.asarray(value), self.feature.shape
        if not (
            frames.dtype == np.uint8
            and frames.size
            and fits(frames.shape, (shape[0], None, None, 3))
        ):
            raise BadInputError(
                f"found {frames.dtype} {frames.shape}, expected a path, a file's bytes, or uint8 "
                f"of shape ({shape[0] or 'frames'}, height, width, 3)"
            )
        steps, size = self.feature.preprocessing.pixels, frames.shape[2:0:-1]
        steps = (
            steps if shape[1] or shape[2] or steps.resize == "fit" else replace(steps, width=None)
        )
        resized = (resize_picture(Picture(it, *size), steps) for it in frames)
        own = _frames(jpegs) if jpegs else []
        own = own if np.array_equal([decode_stored(it, 3) for it in own], frames) else []
        return self._stored(((Picture(it, *size), False) for it in resized), own)

    def _stored(
        self, frames: Iterable[tuple[Picture, bool]], jpegs: Sequence[bytes] = ()
    ) -> StoredFile:
        steps = replace(self.feature.preprocessing.pixels, width=None, height=None)
        files, moments, remarks = list[bytes](), [], set[str]()
        for picture, is_hdr in frames:
            if not files:  # The size may change in the middle of a file.
                height, width, _ = picture.pixels.shape
                image = Image.made_by(replace(steps, width=width, height=height, resize="stretch"))
            if (len(files) + 1) * picture.pixels.size > MAX_EXAMPLE_BYTES:
                raise BadInputError(
                    f"its frames are over {MAX_EXAMPLE_BYTES:,} bytes; give a --size"
                )
            frame = prepare_pixels(picture.pixels, image, jpegs[len(files)] if jpegs else None)
            files.append(frame.data)
            moments.append(frame.moments)
            remarks.update([video.HDR] if is_hdr else ())
        sums, original = np.sum(moments, axis=0).tolist(), (picture.width, picture.height)
        facts = FileFacts(Pixels(height, width, sums, sorted(remarks), original))
        return StoredFile(b"".join(files), facts, decode_stored(files[len(files) // 2], 3))

    def after_function(self, dtype: str, shape: Shape) -> Frames | None:
        if dtype != "uint8" or shape[3:] != (3,):
            return None
        steps = self.feature.preprocessing
        pixels = replace(steps.pixels, width=None, height=None, resize="stretch")
        return replace(self.feature, shape=shape, preprocessing=replace(steps, pixels=pixels))

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        clips = enumerate(zip(flat.parts(), flat.shapes.tolist(), strict=True))
        files = [
            self.prepare_value(it.reshape(shape), flat.jpegs.get(row)) if it.size else None
            for row, (it, shape) in clips
        ]
        return self.file_columns(name, files)

    def stored_columns(self, name: str, columns: Columns) -> dict[str, pa.Array]:
        return {name: self.export_column(columns[name].to_numpy(zero_copy_only=False))}

    def read(self, name: str, stored: Stored) -> NDArray[Any]:
        _, rows, counts, files = take(stored, name, "bytes_list", self.feature.shape[0])
        return np.fromiter(map(b"".join, np.split(files, counts.cumsum()[:-1])), object, len(rows))

    def decode(self, value: Any) -> Any:
        frames = np.stack([decode_stored(it, 3) for it in _frames(value)])
        self._check_shape(frames.shape)
        return frames

    def picture(self, value: Any) -> NDArray[np.uint8] | None:
        return value[len(value) // 2] if value.size else None

    def reduced(self, stored: Any, side: int) -> NDArray[np.uint8]:
        frames = _frames(stored)
        return decode_stored(frames[len(frames) // 2], 3, side=side)

    def browser_file(self, stored: Any, side: int) -> bytes:
        """Return an animation, which a browser plays wherever it shows a picture."""
        files = _frames(stored)
        step = -(-len(files) // _SHOWN_FRAMES)
        first, *others = frames = [
            to_image(decode_stored(it, 3, side=side)) for it in files[::step]
        ]
        for frame in frames:
            frame.thumbnail((side, side))
        steps = self.feature.preprocessing
        fps = steps.fps or (len(files) / steps.clip if steps.clip else _SHOWN_FPS)
        how = {"duration": max(round(1000 * step / fps), 20), "quality": 70, "method": 0}
        first.save(file := io.BytesIO(), "webp", save_all=True, append_images=others, **how)
        return file.getvalue()

    def parquet_type(self) -> pa.DataType:
        import pyarrow as pa

        return pa.list_(pa.binary())

    def export_column(self, values: NDArray[Any]) -> pa.Array:
        import pyarrow as pa

        return pa.array([it and _frames(it) for it in values], self.parquet_type())

    def snippet_call(self, data: str) -> str:
        return f"decode_video({data})"

    def tfds_feature(self) -> Json:
        return tfds_sequence(tfds_image(self.feature.shape[1:], "uint8"))


def _frames(data: bytes) -> list[bytes]:
    """No JPEG that is stored here has an end marker inside it, as one with a thumbnail would."""
    return [b"\xff\xd8" + it + b"\xff\xd9" for it in data[2:-2].split(b"\xff\xd9\xff\xd8")]
