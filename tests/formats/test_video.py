import io

import av
import numpy as np
import pytest

import recordmill
from recordmill.errors import BadInputError
from recordmill.formats import video
from support import noise
from video_support import counting, movie, numbers_in

FORMATS = [
    ("mp4", "libx264"),
    ("mov", "libx265"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("webm", "libvpx-vp9"),
    ("matroska", "libx264"),
    ("mpegts", "libx264"),
    ("flv", "libx264"),
]


def read(data, clip_number=0, **settings):
    steps = recordmill.Video("in", **settings).sampling
    found = video.read_clip(io.BytesIO(data), steps, clip_number)
    return np.stack([picture.pixels for picture, _ in found])


@pytest.mark.parametrize(("container", "codec"), FORMATS)
def test_frames_are_spread_evenly_and_clips_follow_one_another(container, codec):
    quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
    fine = {"qmax": 4} if codec == "mpeg4" else {}
    data = movie(counting(100), container, codec, tags=fine, **quiet)
    assert numbers_in(read(data, frames=4)) == [12, 37, 62, 87]
    assert numbers_in(read(data, frames=100)) == list(range(100))
    assert numbers_in(read(data, fps=2)) == list(range(2, 100, 5))
    assert video.count_clips(io.BytesIO(data), 3) == 4
    clips = [numbers_in(read(data, n, fps=10, clip=3)) for n in range(4)]
    assert clips == [list(range(start, start + 30)) for start in (0, 30, 60, 70)]


def test_a_short_file_repeats_its_frames():
    assert numbers_in(read(movie(counting(2)), frames=4)) == [0, 0, 1, 1]
    assert numbers_in(read(movie(counting(2)), fps=10, clip=0.4)) == [0, 1, 1, 1]


def test_frames_are_chosen_by_time_from_the_first():
    times = [1000 + it for it in (*range(20), 100, 150, 199)]
    data = movie(counting(23), "matroska", times=times)
    assert numbers_in(read(data, frames=4)) == [19, 19, 20, 21]


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_frames_are_upright(turn):
    (found,) = read(movie(frames := counting(40)[-1:], turn=turn), frames=1)
    np.testing.assert_allclose(found, np.rot90(frames[0], turn // 90), atol=6)


@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
def test_color_tags_are_obeyed(color_range):
    frames = np.full((1, 16, 16, 3), (20, 200, 60), np.uint8)
    data = movie(frames, tags={"colorspace": 1, "color_range": color_range})
    np.testing.assert_allclose(read(data, frames=1), frames, atol=4)


@pytest.mark.parametrize(
    ("resize", "shape", "black_rows"),
    [("stretch", (8, 8), 0), ("crop", (8, 8), 0), ("pad", (8, 8), 4), ("fit", (4, 8), 0)],
)
def test_resizing(resize, shape, black_rows):
    (frame,) = read(movie(counting(60)[-1:]), frames=1, size=8, resize=resize)
    assert (frame.shape[:2], (~frame.any((1, 2))).sum()) == (shape, black_rows)


def test_pixels_that_are_not_square_are_made_so():
    data = movie(counting(1), tags={"sample_aspect_ratio": 2})
    assert read(data, frames=1).shape == (1, 16, 64, 3)


@pytest.mark.parametrize(("container", "codec"), [*FORMATS[:1], *FORMATS[2:6]])
def test_a_file_that_is_cut_short_is_refused(container, codec):
    data = movie(noise(40, 32, 32, 3), container, codec)
    with pytest.raises(BadInputError, match="truncated"):
        read(data[: len(data) // 2])


def test_a_playlist_opens_no_other_file(tmp_path):
    (tmp_path / "a.ts").write_bytes(movie(counting(5), "mpegts"))
    for text in (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{tmp_path}/a.ts\n#EXT-X-ENDLIST\n",
        f"ffconcat version 1.0\nfile {tmp_path}/a.ts\n",
        "",
    ):
        with pytest.raises(BadInputError, match="not a video"):
            read(text.encode())


def test_files_that_were_joined_are_not_read_as_one_of_them():
    with pytest.raises(BadInputError, match="its time starts again"):
        read(2 * movie(noise(40, 64, 64, 3), "mpeg"))


def test_limits():
    data = movie(counting(2), "matroska", times=[0, 100_000])
    with pytest.raises(BadInputError, match="10,000 frames, over the limit of 4,096; pass --clip"):
        read(data, fps=10)
    with pytest.raises(BadInputError, match="over the limit of 86,400"):
        read(movie(counting(2), "matroska", times=[0, 9_000_000]))


def test_real_files_give_the_frames_that_decoding_all_of_them_does(real_data):
    files = [it for it in sorted(real_data.glob("video/**/*.*")) if "northumbria" not in it.name]
    for path in files:
        with av.open(path) as container:
            frames = list(container.decode(video=0))
        times = [it.pts for it in frames]
        if path.suffix == ".avi":  # Its timestamps are out of order.
            times = [times[0] + n for n in range(len(frames))]
        small = [
            it.reformat(16, 16, "rgb24", interpolation="BICUBIC").to_ndarray() for it in frames
        ]
        small = np.rot90(small, frames[0].rotation // 90, (1, 2))
        with video._opened(io.BytesIO(data := path.read_bytes())) as opened:
            line = video._read_timeline(*opened)
        assert line.start == times[0]
        assert abs(line.end - times[-1] - frames[-1].duration) <= 2 * frames[-1].duration
        wanted = [line.start + (n + 0.5) * (line.end - line.start) / 7 for n in range(7)]
        expected = small[np.searchsorted(times, wanted, "right") - 1]
        np.testing.assert_array_equal(read(data, frames=7, size=16), expected, path.name)
    assert len(files) > 30


def test_an_avi_whose_second_packet_is_a_keyframe():
    with av.open(file := io.BytesIO(), "w", "avi") as output:
        stream = output.add_stream("mpeg4", 10, {"bf": "2", "g": "3"})
        stream.width, stream.height, stream.codec_context.qmax = 32, 16, 4
        for pixels in counting(30):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())
    assert numbers_in(read(file.getvalue(), frames=30)) == list(range(30))


@pytest.mark.parametrize(("container", "codec"), [("asf", "wmv2"), ("flv", "flv")])
def test_slow_frames_that_state_no_duration_are_not_taken_for_a_cut(container, codec):
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, 2)
        stream.width, stream.height, stream.codec_context.qmax = 32, 16, 4
        for pixels in counting(10):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())
    assert numbers_in(read(file.getvalue(), frames=1)) in ([4], [5])


def test_an_avi_that_starts_between_keyframes():
    whole = movie(counting(40), "avi", **{"x264-params": "scenecut=0:bframes=0"})
    with av.open(io.BytesIO(whole)) as source, av.open(file := io.BytesIO(), "w", "avi") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for n, packet in enumerate([it for it in source.demux() if it.size][5:]):
            packet.stream, packet.pts, packet.dts = stream, n, n
            output.mux(packet)
    assert numbers_in(read(file.getvalue(), frames=28)) == list(range(12, 40))
