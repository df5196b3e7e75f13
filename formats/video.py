"""A video file's frames, sampled by time. Only what leads up to those frames is decoded."""

import array
import bisect
import contextlib
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.formats.images.pixels import Pixels
from recordmill.formats.images.resizing import Picture, resize_axes, resize_picture
from recordmill.schemas.features import Preprocessing, Sampling
from recordmill.schemas.video import MAX_FRAMES
from recordmill.text import needs_extra

_SUFFIXES = "mp4 m4v mov avi mkv webm mpg mpeg ts mts m2ts wmv flv ogv 3gp gif"
SUFFIXES = frozenset(_SUFFIXES.split())
HDR = "HDR videos, whose colors were not converted and so look pale"
MAX_SECONDS = 86_400
MAX_CLIPS = 100_000
MAX_FRAME_PIXELS = 2**26
# FFmpeg also reads playlists, which would make it open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegvideo,mpegts,asf,flv,ogg,gif"}
_HDR_CURVES = 16, 18
_MOST_TIMELINES = 1024
_timelines: dict[Hashable, "Timeline"] = {}


class Timeline(NamedTuple):
    """When a video plays, in its own ticks, as its packets show it. Headers are often wrong."""

    end: int
    tick: float
    """In seconds."""
    keyframes: Sequence[int]
    frames: NDArray[np.int64]
    first_dts: int
    """When its first keyframe is decoded."""

    @property
    def start(self) -> int:
        """When its first frame is shown."""
        return int(self.frames[0])

    @property
    def seconds(self) -> float:
        """Its length."""
        return (self.end - self.start) * self.tick

    def clips(self, seconds: float) -> int:
        """Return how many clips cover it. A rest of under 5% of one is left out."""
        if (count := max(math.ceil(self.seconds / seconds - 0.05), 1)) > MAX_CLIPS:
            raise BadInputError(f"it has {count:,} clips, over the limit of {MAX_CLIPS:,} a file")
        return count

    def times(self, steps: Sampling, clip: int) -> list[float]:
        """Return when to take the frames of a clip. The last clip ends where the file does."""
        length = steps.clip or self.seconds
        self.clips(length)
        first = max(min(clip * length, self.seconds - length), 0)
        count = steps.count or max(round(length * (steps.fps or 1)), 1)
        if count > MAX_FRAMES:
            raise BadInputError(
                f"it would have {count:,} frames, over the limit of {MAX_FRAMES:,}; pass --clip"
            )
        step = 1 / steps.fps if steps.fps else length / count
        # In the middle of each step, a frame is safe from timestamps that were rounded.
        return [self.start + (first + (n + 0.5) * step) / self.tick + 1e-6 for n in range(count)]


def count_clips(file: IO[bytes], seconds: float) -> int:
    """Return how many clips of some length a file has. Raises BadInputError."""
    with _opened(file) as (container, stream):
        return _read_timeline(container, stream).clips(seconds)


def read_clip(
    file: IO[bytes], steps: Sampling, clip: int, identity: Hashable = None
) -> Iterator[tuple[Picture, bool]]:
    """Yield a clip's upright, resized frames, and whether each is HDR. Raises BadInputError."""
    with _opened(file) as (container, stream):
        from av.video.reformatter import VideoReformatter

        line = _timelines.get(identity) or _read_timeline(container, stream)
        if identity and steps.clip:  # Or each clip would read all of its file's packets.
            if len(_timelines) >= _MOST_TIMELINES:
                _timelines.clear()
            _timelines[identity] = line
        scaler, shown, picture = VideoReformatter(), None, None
        for frame in _Player(container, stream, line, line.times(steps, clip)):
            if frame is not shown or not picture:
                picture, shown = _resized(frame, stream, steps.pixels, scaler), frame
            yield picture, frame.color_trc in _HDR_CURVES


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[Any, Any]]:
    try:
        import av
    except ImportError:
        raise BadInputError(needs_extra("Video", "video")) from None
    file.seek(0)
    try:
        with av.open(file, "r", container_options=_OPTIONS) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [it for it in container.streams.video if not it.disposition & cover]
            if not (streams and (decoder := streams[0].codec_context)):
                raise BadInputError("it has no video that FFmpeg can decode")
            if decoder.width * decoder.height > MAX_FRAME_PIXELS:
                size = f"{decoder.width}x{decoder.height}"
                raise BadInputError(f"{size} is over the limit of {MAX_FRAME_PIXELS:,} pixels")
            decoder.thread_count = 1  # Each core has a worker of its own.
            decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
            yield container, streams[0]
    except av.FFmpegError as error:
        raise BadInputError(f"truncated or damaged, or not a video: {error.strerror}") from None


def _read_timeline(container: Any, stream: Any) -> Timeline:
    """Read all packets, and decode none."""
    frames, end, keyframes, last = array.array("q"), -(2**63), list[int](), dict[int, int]()
    first_dts, has_duration = 0, True
    for packet in container.demux():
        if packet.is_corrupt:
            raise BadInputError("truncated or damaged video: a packet is incomplete")
        if (time := packet.dts if packet.pts is None else packet.pts) is None:
            continue
        index, until = packet.stream_index, time + (packet.duration or 0)
        last[index] = max(last.get(index, until), until)
        if index == stream.index and packet.is_keyframe:
            if keyframes and time < keyframes[-1]:
                raise BadInputError("its time starts again, as in files that were joined; split it")
            first_dts = first_dts if keyframes else packet.dts or 0
            keyframes.append(time)
        if index == stream.index and not packet.is_discard:  # An edit list hides some.
            frames.append(time)
            end, has_duration = max(end, until, time + 1), bool(packet.duration)
    if not (keyframes and frames):
        raise BadInputError("it has no frames")
    found = max(it * container.streams[n].time_base for n, it in last.items())
    found -= min(container.start_time or 0, 0) / 1e6  # An MPEG's clock may be about to wrap.
    if not has_duration:  # Then the last frame lasts as long as the others do.
        found += (end - min(frames)) * stream.time_base / max(len(frames) - 1, 1)
    if found < 0.95 * (stated := _stated_seconds(container, stream)) - 0.2:
        raise BadInputError(f"truncated video: it ends at {float(found):.1f} of {stated:.1f} s")
    times = np.sort(frames)  # A recording may start with frames that cannot be decoded.
    times = times[min(times.searchsorted(keyframes[0]), len(times) - 1) :]
    line = Timeline(end, float(stream.time_base), sorted(keyframes), times, first_dts)
    if line.seconds > MAX_SECONDS:
        raise BadInputError(f"{line.seconds:,.0f} s is over the limit of {MAX_SECONDS:,} a file")
    return line


def _stated_seconds(container: Any, stream: Any) -> float:
    """FFmpeg shortens the duration of an AVI that is cut off, but not its count of frames."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    return float(container.duration or 0) / 1e6


class _Player:
    """Finds the frames that are on the screen at some times."""

    def __init__(self, container: Any, stream: Any, line: Timeline, times: list[float]) -> None:
        self._container, self._stream, self._line, self._times = container, stream, line, times
        self._wanted = set(line.frames[line.frames.searchsorted(times, "right") - 1].tolist())
        self._is_avi, self._delay = container.format.name == "avi", 0
        self._before_all = line.keyframes[0] - round(60 / line.tick)
        if self._is_avi:  # It says only when to decode each frame, some time before it is shown.
            self._before_all = line.first_dts  # An earlier seek fails.
            container.seek(self._before_all, stream=stream)
            first = next(container.decode(stream), None)
            self._delay = first.dts - line.start if first and first.dts is not None else 0

    def __iter__(self) -> Iterator[Any]:
        line, frames = self._line, iter(list[tuple[float, Any]]())
        shown, coming, due = None, None, -math.inf
        for time in self._times:
            place = max(bisect.bisect_right(line.keyframes, time) - 1, 0)
            if line.keyframes[place] > due:
                frames, shown = self._from_keyframe(place, time), None
                due, coming = next(frames, (math.inf, None))
            while coming is not None and (due <= time or shown is None):
                shown, (due, coming) = coming, next(frames, (math.inf, None))
            if shown is None or shown.is_corrupt:
                raise BadInputError(f"damaged video at {(time - line.start) * line.tick:.1f} s")
            yield shown

    def _from_keyframe(self, place: int, time: float) -> Iterator[tuple[float, Any]]:
        """Yield frames from one that is not after `time`. In some formats, a seek lands late."""
        keyframes, before_all = self._line.keyframes, self._before_all
        for start in *(keyframes[max(place - back, 0)] for back in (0, 1, 4)), before_all:
            self._container.seek(start, stream=self._stream)
            frames = self._decoded()
            if (first := next(frames, None)) and (first[0] <= time or start == before_all):
                return itertools.chain([first], frames)
        return iter(())

    def _decoded(self) -> Iterator[tuple[float, Any]]:
        """Yield frames with their times, but for those that neither we nor other frames need."""
        time = self._line.start - 1
        for packet in self._container.demux(self._stream):
            is_wanted = self._is_avi or packet.pts is None or packet.pts in self._wanted
            self._stream.codec_context.skip_frame = "DEFAULT" if is_wanted else "NONREF"
            for frame in packet.decode():
                stated = frame.dts if self._is_avi or frame.pts is None else frame.pts
                time = time + (frame.duration or 1) if stated is None else stated - self._delay
                yield time, frame


def _resized(frame: Any, stream: Any, steps: Preprocessing, scaler: Any) -> Picture:
    turns = round(frame.rotation / 90) % 4
    size = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
    width, height = size[::-1] if turns % 2 else size
    across, down = resize_axes((width, height), steps)
    scaled = max(round(width * across.scale), 1), max(round(height * down.scale), 1)
    stored = scaled[::-1] if turns % 2 else scaled
    rgb = scaler.reformat(frame, *stored, "rgb24", interpolation="BICUBIC")
    pixels: Pixels = np.ascontiguousarray(np.rot90(rgb.to_ndarray(), turns))
    if steps.resize != "fit":
        pixels = resize_picture(Picture(pixels, *scaled), replace(steps, resize="crop-or-pad"))
    return Picture(np.ascontiguousarray(pixels), width, height)
