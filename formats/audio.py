"""An audio file's bytes to the WAV that is stored, and that back to samples.

The WAV has 16 bits, which `tf.audio.decode_wav` reads, unless those would damage the sound.
"""

import contextlib
import functools
import io
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import BadInputError, LeftOutError, UsageError
from recordmill.formats.audio_files import (
    HEAD_BYTES,
    checked,
    sniff,
    states_length,
    with_longer_estimate,
)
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
AUDIO_SUFFIXES: frozenset[str] = frozenset(_SUFFIXES.split())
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
    "Recordings that 16 bits would clip or coarsen, and so are stored as floats (`load`, `open` "
    "and `recordmill info --snippet` decode them, but tf.audio.decode_wav alone does not)"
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


def read_header(file: IO[bytes]) -> Header:
    """Return a file's header. Raises BadInputError."""
    return _look_at(file)[0]


def read_seconds(file: IO[bytes]) -> float:
    """Return a file's length. It is decoded only if it states none. Raises BadInputError."""
    header, frames, format_ = _look_at(file)
    if frames == _UNKNOWN_LENGTH or format_ == "MP3":
        file.seek(0)
        format_, data = checked(file.read())
        if frames == _UNKNOWN_LENGTH or not states_length(format_, data):
            one_sample = Waveform(shape=(1, header.channels), sample_rate=header.sample_rate)
            return _decode(data, format_, one_sample, np.asarray)[1].seconds
    return frames / header.sample_rate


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


def _look_at(file: IO[bytes]) -> tuple[Header, int, str]:
    """Return a file's header, frames and format. Only one that is odd is read whole."""
    if format_ := sniff(file.read(HEAD_BYTES)):
        file.seek(0)
        with contextlib.suppress(BadInputError), _opened(file, format_) as sound:
            if sound.frames:
                return Header(sound.samplerate, sound.channels), sound.frames, format_
    file.seek(0)
    format_, data = checked(file.read())
    with _opened(io.BytesIO(data), format_) as sound:
        if not sound.frames:
            raise BadInputError("it holds no samples")
        return Header(sound.samplerate, sound.channels), sound.frames, format_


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

    def __init__(self, sound: Any, format_: str, feature: Waveform, stated: int) -> None:
        self._sound, self._format, self._feature, self._stated = sound, format_, feature, stated
        self.header, self.is_deep = Header(sound.samplerate, sound.channels), sound.subtype in _DEEP
        self.count, self.peak = 0, 0.0

    @property
    def seconds(self) -> float:
        return self.count / self.header.sample_rate

    def __iter__(self) -> Iterator[Samples]:
        rate = self._feature.sample_rate
        step = max(_BLOCK * min(self.header.sample_rate, rate) // rate, 1)
        while len(block := self._sound.read(min(step, self._sound.frames), "float32", True)):
            self.count, self.peak = self.count + len(block), max(self.peak, _peak(block))
            _check_length(self.header, self._feature, max(self.count, self._stated))
            yield block
        if self.count < self._stated:
            found = f"found {self.count:,} of {self._stated:,} samples"
            raise BadInputError(f"truncated {self._format}: {found}")


def _decode(
    data: bytes, format_: str, feature: Waveform, store: Callable[[Samples], NDArray[Any]]
) -> tuple[NDArray[Any], _Decoded]:
    is_exact = states_length(format_, data)
    for is_retry in (False,) if is_exact else (False, True):
        data = with_longer_estimate(data) if is_retry else data
        with _opened(file := io.BytesIO(data), format_) as sound:
            stated = sound.frames if is_exact and sound.frames < _UNKNOWN_LENGTH else 0
            source = _Decoded(sound, format_, feature, stated)
            _check_header(source.header, feature)
            samples = _converted(source, source.header.sample_rate, feature, store)
        sync = data[file.tell() : file.tell() + 2]
        if not (format_ == "MP3" and sniff(sync) and data.count(sync, file.tell()) > 2):
            return samples, source
    raise BadInputError(
        "this MP3 is longer than its start says, as when files are joined; encode it again"
    )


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
