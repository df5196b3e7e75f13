"""An audio file's bytes to the WAV that is stored, and that back to samples.

The WAV has 16 bits, which `tf.audio.decode_wav` reads, unless those would damage the sound.
"""

import contextlib
import functools
import io
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import BadInputError, LeftOutError, UsageError
from recordmill.formats.audio_files import HEAD_BYTES, checked, sniff
from recordmill.formats.images.signatures import suffix
from recordmill.schemas.audio import MAX_STORED_SAMPLES
from recordmill.schemas.features import Waveform
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.text import needs_extra

Samples = NDArray[np.float32]
"""An array of shape (samples, channels), in which full scale is -1 to 1."""

MAX_SOURCE_SAMPLES = 2**32
# The last are recordings too, so they are rejected by name and not passed over as unrelated.
_SUFFIXES = "wav wave flac ogg oga opus mp3 aac aif aiff amr au caf m4a sph wma"
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())
_BLOCK = 2**18
_FULL_SCALE = 2**15
_UNKNOWN_LENGTH = 2**63 - 1
_DEEP = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_QUIET = 2**-8
"""Below this peak, 16 bits leave a recording fewer levels than 8 bits have."""
_OVERSHOOT = 2
"""A lossy codec rings up to this peak around sound that never passed 1. Players clip that."""
_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
_WAV_DTYPES = {(1, 16): "<i2", (3, 32): "<f4"}
"""By the header's format tag and bits."""
_AS_FLOATS = (
    "Recordings that 16 bits would clip or coarsen, and so are stored as floats (Recordmill's "
    "readers and its snippet decode them, but tf.audio.decode_wav alone does not)"
)


class Header(NamedTuple):
    """What a file says of its sound."""

    sample_rate: int
    channels: int


def is_audio(path: str) -> bool:
    """Whether a file is named like a recording or, if it has no extension, starts like one."""
    if ending := suffix(path):
        return ending in AUDIO_SUFFIXES
    try:
        return sniff(read_file(path, 0, HEAD_BYTES)) is not None
    except UNREADABLE:
        return False


def read_header(file: IO[bytes]) -> tuple[Header, float]:
    """Return a file's header and its length in seconds. Raises BadInputError."""
    if format_ := sniff(file.read(HEAD_BYTES)):
        file.seek(0)
        with contextlib.suppress(BadInputError), _opened(file, format_) as sound:
            if 0 < sound.frames < _UNKNOWN_LENGTH:
                return Header(sound.samplerate, sound.channels), sound.frames / sound.samplerate
    file.seek(0)
    format_, data = checked(file.read())
    with _opened(io.BytesIO(data), format_) as sound:
        if not (frames := sum(map(len, _Decoded(sound, _BLOCK)))):
            raise BadInputError("it holds no samples")
        return Header(sound.samplerate, sound.channels), frames / sound.samplerate


def prepare_audio(data: bytes, feature: Waveform) -> tuple[bytes, tuple[str, ...]]:
    """Return a file as the feature stores it, and what to warn of. Raises BadInputError."""
    format_, data = checked(data)
    samples, source = _decode(data, format_, feature, _quantized)
    if feature.preprocessing.drop_long and feature.preprocessing.cuts(source.seconds):
        duration = feature.preprocessing.duration
        raise LeftOutError(f"its {source.seconds:.2f} s are more than --duration {duration:g}")
    # The source's peak, as resampling may overshoot too.
    if _needs_floats(source.peak) if source.is_deep else source.peak > _OVERSHOOT:
        floats, _ = _decode(data, format_, feature, np.asarray)
        if not np.array_equal(floats * _FULL_SCALE, samples):
            return _wav(floats, feature.sample_rate), (_AS_FLOATS,)
    return _wav(samples, feature.sample_rate), ()


def prepare_samples(samples: Samples, feature: Waveform) -> bytes:
    """Return samples that are at the feature's rate as it stores them. Raises BadInputError."""
    rate = feature.sample_rate
    return wav_bytes(_converted([samples], rate, feature, np.asarray), rate)


def wav_bytes(samples: Samples, sample_rate: int) -> bytes:
    """Return samples as a WAV file. Raises BadInputError."""
    needs_floats, pcm = _needs_floats(_peak(samples)), _quantized(samples)
    is_damaged = needs_floats and not np.array_equal(samples * _FULL_SCALE, pcm)
    return _wav(samples if is_damaged else pcm, sample_rate)


def decode_wav(data: bytes) -> tuple[Samples, int]:
    """Return a stored file's samples, as TensorFlow decodes them, and its rate."""
    try:
        *_, tag, channels, rate, _, _, bits, _, size = _WAV_HEADER.unpack_from(data)
        found = np.frombuffer(data, _WAV_DTYPES[tag, bits], size * 8 // bits, _WAV_HEADER.size)
        scale = _FULL_SCALE if bits == 16 else 1
        return np.divide(found.reshape(-1, channels), scale, dtype=np.float32), rate
    except (struct.error, KeyError, ValueError) as error:
        raise ValueError(f"found bytes that are no WAV of 16 bits or floats ({error})") from None


def libraries() -> tuple[Any, Any]:
    """Return the decoder and the resampler. Reading a dataset needs neither."""
    try:
        import soundfile
        import soxr
    except ImportError:
        raise UsageError(needs_extra("Decoding audio", "audio")) from None
    return soundfile, soxr


@contextlib.contextmanager
def _opened(file: IO[bytes], format_: str) -> Iterator[Any]:
    soundfile, _ = libraries()
    try:
        with _stream_type(soundfile.SoundFile)(file) as sound:
            yield sound
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", error)
        raise BadInputError(f"truncated or damaged {format_}: {cause}".rstrip(".")) from None


@functools.cache
def _stream_type(sound_file: type) -> type:
    """soundfile seeks after every read if it can, and an MP3 loses some frames at each seek."""
    return type("SoundStream", (sound_file,), {"seekable": lambda self: False})


class _Decoded:
    """A file's samples in blocks, so that a long one need not be held as floats."""

    def __init__(
        self, sound: Any, step: int, check: Callable[[int], None] = lambda _: None
    ) -> None:
        self._sound, self._step, self._check = sound, step, check
        self.count, self.peak, self.is_deep = 0, 0.0, sound.subtype in _DEEP

    @property
    def seconds(self) -> float:
        return float(self.count / self._sound.samplerate)

    def __iter__(self) -> Iterator[Samples]:
        stated = self._sound.frames
        while len(block := self._sound.read(min(self._step, stated), "float32", always_2d=True)):
            self.count, self.peak = self.count + len(block), max(self.peak, _peak(block))
            self._check(self.count if stated == _UNKNOWN_LENGTH else stated)
            yield block


def _decode(
    data: bytes, format_: str, feature: Waveform, store: Callable[[Samples], NDArray[Any]]
) -> tuple[NDArray[Any], _Decoded]:
    with _opened(file := io.BytesIO(data), format_) as sound:
        found = Header(sound.samplerate, sound.channels)
        _check_header(found, feature)
        step = max(_BLOCK * min(found.sample_rate, feature.sample_rate) // feature.sample_rate, 1)
        source = _Decoded(sound, step, functools.partial(_check_length, found, feature))
        samples = _converted(source, found.sample_rate, feature, store)
        _check_end(source.count, sound.frames, format_, data, file.tell())
    return samples, source


def _peak(samples: Samples) -> float:
    peak = float(max(samples.max(initial=0), -samples.min(initial=0)))
    if not np.isfinite(peak):
        raise BadInputError(f"it has the sample {peak:g}, expected a number")
    return peak


def _needs_floats(peak: float) -> bool:
    return peak > 1 or 0 < peak < _QUIET


def _check_header(found: Header, feature: Waveform) -> None:
    stored = Header(feature.sample_rate, feature.shape[1])
    for name, own, expected in zip(Header._fields, found, stored, strict=True):
        if own != expected and getattr(feature.preprocessing, name) is None:
            flag = name.replace("_", "-")
            raise BadInputError(f"it has the --{flag} {own}, where the dataset has {expected}")


def _check_length(found: Header, feature: Waveform, frames: int) -> None:
    if frames * found.channels > MAX_SOURCE_SAMPLES:
        raise BadInputError(f"it has over {MAX_SOURCE_SAMPLES:,} samples; cut it")
    length, channels = feature.shape
    _check_stored((length or frames * feature.sample_rate // found.sample_rate) * channels)


def _check_stored(samples: int, limit: int = MAX_STORED_SAMPLES) -> None:
    if samples > limit:
        raise BadInputError(
            f"its {samples:,} samples are over the limit of {limit:,}; cut it, or lower --duration "
            "or --sample-rate"
        )


def _converted(
    blocks: Iterable[Samples],
    rate: int,
    feature: Waveform,
    store: Callable[[Samples], NDArray[Any]],
) -> NDArray[Any]:
    """Mix, resample, and cut or pad. All blocks are read, as a later one may be damaged."""
    (length, channels), parts, stream, count = feature.shape, [], None, 0
    for block in blocks:
        if length is None or count < length:
            block = _mixed_down(block, channels)
            if rate != feature.sample_rate:
                stream = stream or libraries()[1].ResampleStream(
                    rate, feature.sample_rate, block.shape[1]
                )
                block = stream.resample_chunk(block)
            parts.append(store(block))
            count += len(block)
    if stream:
        parts.append(store(stream.resample_chunk(np.float32(parts[0][:0]), last=True)))
    if not any(map(len, parts)):
        raise BadInputError("it holds no samples")
    samples = np.concatenate(parts)[:length]
    if length and len(samples) < length:
        samples = np.pad(samples, [(0, length - len(samples)), (0, 0)])
    return np.broadcast_to(samples, (len(samples), channels))


def _mixed_down(block: Samples, channels: int) -> Samples:
    if (found := block.shape[1]) in (1, channels):
        return block
    if channels != 1:
        raise BadInputError(f"its {found} channels can be mixed into 1, but not into {channels}")
    mixed: Samples = block @ np.full((found, 1), 1 / found, np.float32)
    return mixed


def _quantized(samples: Samples) -> NDArray[np.int16]:
    scaled = samples.clip(-1, 1 - 1 / _FULL_SCALE)
    scaled *= _FULL_SCALE
    return np.asarray(np.rint(scaled, out=scaled), np.int16)


def _wav(samples: NDArray[Any], rate: int) -> bytes:
    """Return int16 or float32 samples after the plain header of 44 bytes."""
    width, channels, size = samples.itemsize, samples.shape[1], samples.nbytes
    _check_stored(samples.size, MAX_STORED_SAMPLES * 2 // width)
    tag, frame = 1 if width == 2 else 3, width * channels
    layout = tag, channels, rate, rate * frame, frame, 8 * width
    header = _WAV_HEADER.pack(b"RIFF", 36 + size, b"WAVEfmt ", 16, *layout, b"data", size)
    return header + samples.tobytes()


def _check_end(found: int, stated: int, format_: str, data: bytes, read: int) -> None:
    """Raise unless the decoder has read the whole sound, in `read` bytes of the file."""
    # Without one of these tags, an MP3's length is an estimate, at which the decoder stops.
    is_exact = format_ != "MP3" or re.search(rb"(Xing|Info)\0\0\0", data)
    if is_exact and found < stated < _UNKNOWN_LENGTH:
        raise BadInputError(f"truncated {format_}: found {found:,} of {stated:,} samples")
    sync = data[read : read + 2]
    if format_ == "MP3" and sniff(sync) and data.count(sync, read) > 2:
        raise BadInputError(
            "this MP3 is longer than its start says, as when files are joined; encode it again"
        )
