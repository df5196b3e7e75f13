"""An audio file's bytes to the 16-bit WAV that is stored, and that back to samples."""

import io
import re
import struct
import wave
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import BadInputError, UsageError
from recordmill.formats.images.signatures import suffix
from recordmill.schemas.audio import MAX_STORED_SAMPLES
from recordmill.schemas.features import Waveform
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file
from recordmill.text import needs_extra

Samples = NDArray[np.float32]
"""An array of shape (samples, channels), from -1 to 1."""

MAX_SOURCE_SAMPLES = 2**32
# The last are recordings too, so they are rejected by name and not passed over as unrelated.
_SUFFIXES = "wav wave flac ogg oga opus mp3 aac aif aiff amr au caf m4a sph wma"
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())
_SIGNATURES = {
    "WAV": rb"(RIF[FX]|RF64)....WAVE",
    "FLAC": rb"fLaC",
    "OGG": rb"OggS",
    "MP3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}
_BLOCK = 2**18
_FULL_SCALE = 2**15
_LOUDEST = 16
_UNKNOWN_SIZE = 0x7FFF0000
"""A program that writes to a pipe cannot go back to the header, and puts at least this there."""
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_LAST_PAGE = 4
_CLIPPED = "Recordings with float samples beyond -1 to 1, which were clipped"


class Header(NamedTuple):
    """What a file says of its sound."""

    sample_rate: int
    channels: int


def is_audio(path: str) -> bool:
    """Whether a file is named like a recording or, if it has no extension, starts like one."""
    if ending := suffix(path):
        return ending in AUDIO_SUFFIXES
    try:
        return _sniff(read_file(path, 0, 12)) is not None
    except UNREADABLE:
        return False


def read_header(file: IO[bytes]) -> Header | None:
    """Return a file's header, or None if it has none, which decoding will report."""
    soundfile, _ = libraries()
    if _sniff(file.read(12)) is None:
        return None
    file.seek(0)
    try:
        with soundfile.SoundFile(file) as sound:
            return Header(sound.samplerate, sound.channels) if sound.frames else None
    except soundfile.SoundFileError:
        return None


def prepare_audio(data: bytes, feature: Waveform) -> tuple[bytes, tuple[str, ...]]:
    """Return a file as the feature stores it, and what to warn of. Raises BadInputError."""
    soundfile, _ = libraries()
    if not data:
        raise BadInputError("the file is empty")
    if (format_ := _sniff(data)) is None:
        raise BadInputError(f"it starts with {data[:12]!r}, not as {', '.join(_SIGNATURES)} do")
    if format_ in _CHECKS and (fault := _CHECKS[format_](data)):
        raise BadInputError(f"truncated or damaged {format_}: {fault}")
    try:
        with soundfile.SoundFile(file := io.BytesIO(data)) as sound:
            _check_header(sound, feature)
            decoded = _Decoded(sound, feature.sample_rate)
            pcm = _converted(iter(decoded), sound.samplerate, feature)
            _check_end(decoded.count, sound.frames, format_, data, file.tell())
            clipped = sound.subtype in ("FLOAT", "DOUBLE") and decoded.peak > 1
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", error)
        raise BadInputError(f"truncated or damaged {format_}: {cause}".rstrip(".")) from None
    return _wav(pcm, feature.sample_rate), (_CLIPPED,) if clipped else ()


def prepare_samples(samples: Samples, feature: Waveform) -> bytes:
    """Return samples that are at the feature's rate as it stores them. Raises BadInputError."""
    _peak(samples)
    return _wav(_converted([samples], feature.sample_rate, feature), feature.sample_rate)


def wav_bytes(samples: Samples, sample_rate: int) -> bytes:
    """Return samples as a 16-bit WAV file."""
    return _wav(_quantized(samples), sample_rate)


def decode_wav(data: bytes) -> tuple[Samples, int]:
    """Return a stored file's samples, as TensorFlow decodes them, and its rate."""
    try:
        with wave.open(io.BytesIO(data)) as file:
            pcm = np.frombuffer(file.readframes(file.getnframes()), np.int16)
            shape, rate = (file.getnframes(), file.getnchannels()), file.getframerate()
            return np.divide(pcm.reshape(shape), _FULL_SCALE, dtype=np.float32), rate
    except (wave.Error, EOFError, ValueError) as error:
        raise ValueError(f"found bytes that are no 16-bit WAV ({error})") from None


def libraries() -> tuple[Any, Any]:
    """Return the decoder and the resampler. Reading a dataset needs neither."""
    try:
        import soundfile
        import soxr
    except ImportError:
        raise UsageError(needs_extra("Decoding audio", "audio")) from None
    return soundfile, soxr


class _Decoded:
    """A file's samples in blocks, so that a long one is never held as floats."""

    def __init__(self, sound: Any, sample_rate: int) -> None:
        self._sound, self.count, self.peak = sound, 0, 0.0
        self._step = max(_BLOCK * min(sound.samplerate, sample_rate) // sample_rate, 1)

    def __iter__(self) -> Iterator[Samples]:
        while len(block := self._sound.read(self._step, "float32", always_2d=True)):
            self.count, self.peak = self.count + len(block), max(self.peak, _peak(block))
            yield block


def _sniff(data: bytes) -> str | None:
    return next((name for name, it in _SIGNATURES.items() if re.match(it, data, re.DOTALL)), None)


def _peak(samples: Samples) -> float:
    peak = float(max(samples.max(), -samples.min()))
    if not peak <= _LOUDEST:
        raise BadInputError(f"it has the sample {peak:g}, expected floats from -1 to 1")
    return peak


def _check_header(sound: Any, feature: Waveform) -> None:
    found, asked = Header(sound.samplerate, sound.channels), feature.preprocessing
    stored = Header(feature.sample_rate, feature.shape[1])
    for name, own, expected in zip(Header._fields, found, stored, strict=True):
        if own != expected and getattr(asked, name) is None:
            flag = name.replace("_", "-")
            raise BadInputError(f"it has the --{flag} {own}, where the dataset has {expected}")
    if sound.frames * found.channels > MAX_SOURCE_SAMPLES:
        raise BadInputError(
            f"it states no length, or one of over {MAX_SOURCE_SAMPLES:,} samples; encode it again"
        )
    samples = feature.shape[0] or sound.frames * stored.sample_rate // found.sample_rate
    if samples * stored.channels > MAX_STORED_SAMPLES:
        raise BadInputError(
            f"its {samples * stored.channels:,} samples are over the limit of "
            f"{MAX_STORED_SAMPLES:,}; cut it, or lower --duration or --sample-rate"
        )


def _converted(blocks: Iterable[Samples], rate: int, feature: Waveform) -> NDArray[np.int16]:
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
            parts.append(_quantized(block))
            count += len(block)
    if stream:
        parts.append(_quantized(stream.resample_chunk(np.float32(parts[0][:0]), last=True)))
    if not any(map(len, parts)):
        raise BadInputError("it holds no samples")
    pcm = np.concatenate(parts)[:length]
    if length and len(pcm) < length:
        pcm = np.pad(pcm, [(0, length - len(pcm)), (0, 0)])
    return np.broadcast_to(pcm, (len(pcm), channels))


def _mixed_down(block: Samples, channels: int) -> Samples:
    if (found := block.shape[1]) in (1, channels):
        return block
    if channels != 1:
        raise BadInputError(f"its {found} channels can be mixed into 1, but not into {channels}")
    mixed: Samples = block @ np.full((found, 1), 1 / found, np.float32)
    return mixed


def _quantized(samples: Samples) -> NDArray[np.int16]:
    scaled = np.rint(samples * np.float32(_FULL_SCALE))
    return np.asarray(scaled.clip(-_FULL_SCALE, _FULL_SCALE - 1, out=scaled), np.int16)


def _wav(pcm: NDArray[np.int16], sample_rate: int) -> bytes:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((pcm.shape[1], 2, sample_rate, len(pcm), "NONE", ""))
        file.writeframes(pcm.tobytes())
    return buffer.getvalue()


def _fault_of_wav(data: bytes) -> str | None:
    start, order = 12, ">" if data.startswith(b"RIFX") else "<"
    while start + 8 <= len(data):
        name, size = struct.unpack_from(f"{order}4sI", data, start)
        start += 8
        if name == b"data":
            size = int.from_bytes(data[28:36], "little") if data.startswith(b"RF64") else size
            is_cut = len(data) - start < size < _UNKNOWN_SIZE
            return f"found {len(data) - start:,} of {size:,} bytes of sound" if is_cut else None
        start += size + size % 2
    return None


def _fault_of_ogg(data: bytes) -> str | None:
    start, flags, mirrored = 0, 0, data.translate(_MIRRORED)
    while not flags & _LAST_PAGE:
        if not data.startswith(b"OggS", start) or len(data) < start + 27:
            return f"it has no page at byte {start:,}"
        flags, body = data[start + 5], start + 27 + data[start + 26]
        end = body + sum(data[start + 27 : body])
        # Ogg's checksum is zlib's with every bit mirrored, and without its inversions.
        page = mirrored[start : start + 22] + bytes(4) + mirrored[start + 26 : end]
        crc = zlib.crc32(page, 2**32 - 1) ^ (2**32 - 1)
        if crc.to_bytes(4) != mirrored[start + 22 : start + 26]:
            return f"the page at byte {start:,} fails its checksum"
        start = end
    return "it joins several streams" if data.startswith(b"OggS", start) else None


_CHECKS = {"WAV": _fault_of_wav, "OGG": _fault_of_ogg}
"""libsndfile reads what is left of a damaged file in these formats, and says nothing."""


def _check_end(found: int, stated: int, format_: str, data: bytes, read: int) -> None:
    """Raise unless the decoder has read the whole sound, in `read` bytes of the file."""
    # Without one of these tags, an MP3's length is an estimate, at which the decoder stops.
    is_exact = format_ != "MP3" or re.search(rb"(Xing|Info)\0\0\0", data)
    if is_exact and found < stated:
        raise BadInputError(f"truncated {format_}: found {found:,} of {stated:,} samples")
    sync = data[read : read + 2]
    if format_ == "MP3" and _sniff(sync) and data.count(sync, read) > 2:
        raise BadInputError(
            "this MP3 is longer than its start says, as when files are joined; encode it again"
        )
