"""Recordings, stored as WAV files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.errors import BadInputError, DataError
from recordmill.features.base import Ids, Json, MediaCodec, tfds_tensor
from recordmill.features.files import FileCodec, StoredFile
from recordmill.formats import audio
from recordmill.schemas.base_feature import Shape, fits
from recordmill.schemas.features import Waveform
from recordmill.schemas.manifest import FileFacts
from recordmill.text import some

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.flat import Flat

_SNIPPET_FUNCTION = """\
def decode_audio(data, channels):
    return tf.cond(
        tf.strings.substr(data, 20, 1) == b"\\x03",  # A WAV of floats, which decode_wav refuses.
        lambda: tf.reshape(
            tf.io.decode_raw(tf.strings.substr(data, 44, -1), tf.float32), [-1, channels]
        ),
        lambda: tf.audio.decode_wav(data).audio,
    )
"""
_PICTURE_HEIGHT, _PICTURE_WIDTH = 96, 176
_INK, _PAPER = np.array([(59, 125, 216), (244, 246, 250)], np.uint8)


class AudioCodec(MediaCodec[Waveform], FileCodec[Waveform]):
    """Readers give what `tf.audio.decode_wav` does."""

    suffixes = audio.AUDIO_SUFFIXES
    snippet_function = _SNIPPET_FUNCTION

    @property
    def needs_headers(self) -> bool:  # type: ignore[override]
        steps = self.feature.preprocessing
        return None in (steps.sample_rate, steps.channels)

    def read_header(self, file: IO[bytes]) -> audio.Header:
        return audio.read_header(file)

    def header(self) -> audio.Header:
        return audio.Header(self.feature.sample_rate, self.feature.shape[1])

    def with_headers(self, found: Mapping[audio.Header, str]) -> Waveform:
        steps = self.feature.preprocessing
        kinds = ("sample_rate", "sample rates", " Hz"), ("channels", "numbers of channels", "")
        mixed = {}
        for field, what, unit in kinds:
            names = {getattr(header, field): name for header, name in sorted(found.items())}
            if len(names) > 1 and getattr(steps, field) is None:
                shown = some(f"{value:,}{unit} in {name}" for value, name in names.items())
                mixed[f"--{field.replace('_', '-')} {min(names)}"] = f"{what} ({shown})"
        if mixed:
            raise DataError(
                f"The recordings have different {' and '.join(mixed.values())}. Say what to "
                f"convert them to, such as {' '.join(mixed)}."
            )
        return Waveform.made_by(steps, *min(found, default=self.header()))

    def is_outdated(self, facts: FileFacts) -> bool:
        return True  # MP3s had gaps and floats were rounded, and no fact tells a file's format.

    def prepare(self, data: bytes) -> StoredFile:
        stored, warnings = audio.prepare_audio(data, self.feature)
        return StoredFile(stored, FileFacts(warnings=warnings))

    def prepare_value(self, value: Any) -> StoredFile:
        samples = np.asarray(value)
        samples = samples[:, None] if samples.ndim == 1 else samples
        is_sound = samples.dtype.kind == "f" and samples.ndim == 2
        if not (is_sound and 0 < samples.shape[1] <= len(samples)):
            raise BadInputError(
                f"found {type(value).__name__} of {samples.dtype} {samples.shape}, expected a "
                "path, a file's bytes, or floats of shape (samples, channels)"
            )
        data = audio.prepare_samples(samples.astype(np.float32), self.feature)
        return StoredFile(data, FileFacts())

    def after_pipeline(self, dtype: str, shape: Shape) -> Waveform | None:
        is_sound = dtype == "float32" and shape[1:] == self.feature.shape[1:]
        return replace(self.feature, shape=shape) if is_sound else None

    def to_columns(self, name: str, flat: Flat, ids: Ids) -> dict[str, pa.Array]:
        clips = (part.reshape(-1, self.feature.shape[1]) for part in flat.parts())
        files = (audio.wav_bytes(it, self.feature.sample_rate) if len(it) else None for it in clips)
        return self.file_columns(
            name, [StoredFile(it, FileFacts()) if it else None for it in files]
        )

    def decode(self, value: Any) -> Any:
        feature = self.feature
        samples, rate = audio.decode_wav(value)
        if rate != feature.sample_rate or not fits(samples.shape, feature.shape):
            raise ValueError(
                f"found shape {samples.shape} at {rate:,} Hz, expected {feature.shape} at "
                f"{feature.sample_rate:,} Hz"
            )
        return samples

    def filler(self) -> Any:
        return np.zeros(self.feature.empty_shape, np.float32)

    def picture(self, value: Any) -> NDArray[np.uint8] | None:
        """Draw the waveform, scaled to its own peak."""
        if not value.size:
            return None
        starts = np.linspace(0, len(value), _PICTURE_WIDTH, endpoint=False).astype(int)
        highs = np.maximum.reduceat(value, starts).max(axis=1)
        lows = np.minimum.reduceat(value, starts).min(axis=1)
        levels, step = np.linspace(1, -1, _PICTURE_HEIGHT, retstep=True)
        peak = max(highs.max(), -lows.min()) or 1
        inked = (levels[:, None] <= highs / peak - step) & (levels[:, None] >= lows / peak + step)
        return np.asarray(np.where(inked[..., None], _INK, _PAPER))

    def sound(self, value: Any, most_bytes: int) -> bytes:
        start = value[: most_bytes // 2 // value.shape[1]]
        loudest = np.abs(start).max(initial=1)  # A browser would clip what is beyond 1.
        return audio.wav_bytes(start / loudest, self.feature.sample_rate)

    def snippet_call(self, data: str) -> str:
        return f"decode_audio({data}, {self.feature.shape[1]})"

    def tfds_feature(self) -> Json:
        # Its own Audio feature would need pydub, and give integers.
        return tfds_tensor("string", (), optional=self.feature.optional)
