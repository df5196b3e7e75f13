"""Sound that is easy to damage or to refuse. One whole read by libsndfile is the truth."""

import io
import zlib

import numpy as np
import pytest
import soundfile

import recordmill
from media_support import Project
from recordmill.cli.main import main
from support import assert_same, recording, tf_read, tone

pytestmark = pytest.mark.usefixtures("in_sequence")

PLAIN = "--labels none --val-ratio 0"
ID3 = b"ID3\3\0\0\0\0\0\x10" + bytes(16)


def whole_read(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]


def as_16_bits(samples):
    return np.rint(samples * 2**15) / np.float32(2**15)


def assert_within_half_a_step(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=2**-16 * 1.05)


def noise(seconds, rate=8000):
    return np.random.default_rng(0).normal(0, 0.1, (round(seconds * rate), 1)).astype(np.float32)


def test_a_long_mp3_has_no_gaps(tmp_path):
    data = recording(tone(20, 16_000), 16_000, "MP3")
    found = Project(tmp_path, {"a.mp3": data}).build("audio", PLAIN)
    assert_within_half_a_step(found["a.mp3"]["audio"], whole_read(data))


def without_last_page_mark(ogg):
    start = ogg.rindex(b"OggS")
    page = bytearray(ogg[start:])
    page[5], page[22:26] = page[5] & ~4, bytes(4)
    mirror = bytes(int(f"{n:08b}"[::-1], 2) for n in range(256))
    crc = zlib.crc32(page.translate(mirror), 2**32 - 1) ^ (2**32 - 1)
    page[22:26] = crc.to_bytes(4).translate(mirror)
    return ogg[:start] + page


def with_size(wav, size):
    return wav[:4] + (size + 36).to_bytes(4, "little") + wav[8:40] + size.to_bytes(4, "little")


def test_files_that_were_written_as_a_stream_are_whole(tmp_path):
    wav, flac, mp3, vorbis = (recording(noise(1), 8000, it) for it in ("WAV", "FLAC", "MP3", "OGG"))
    opus = recording(noise(1), 8000, "OGG", "OPUS")
    files = {
        "vorbis.ogg": (without_last_page_mark(vorbis), vorbis),
        "android.opus": (without_last_page_mark(opus), opus),
        "placeholder.wav": (with_size(wav, 2_000_000_000) + wav[44:], wav),
        "unfinished.wav": (with_size(wav, 0) + wav[44:], wav),
        "zeros.mp3": (bytes(700) + mp3, mp3),
        "tag and zeros.mp3": (ID3 + bytes(700) + mp3, mp3),
        "no length.flac": (flac[:22] + bytes(4) + flac[26:], flac),
    }
    project = Project(tmp_path, {name: odd for name, (odd, _) in files.items()})
    project.add({"cut.flac": files["no length.flac"][0][:-300], "cut.ogg": vorbis[:-300]})
    found = project.build("audio", PLAIN)
    assert found.keys() == files.keys()
    for name, (_, usual) in files.items():
        assert_within_half_a_step(found[name]["audio"], whole_read(usual))


def test_an_mp3_that_states_no_length_is_read_to_its_end(tmp_path):
    """Its first frames are its largest, so libsndfile takes it for shorter than it is."""
    data = recording(np.concatenate([noise(1), 0 * noise(8), tone(1)]), 8000, "MP3")
    data = data[data.index(data[:2], 100) :]
    start = whole_read(data)
    found = Project(tmp_path, {"a.mp3": data}).build("audio", PLAIN)["a.mp3"]["audio"]
    assert len(start) < 80_000 <= len(found) < 82_000
    assert_within_half_a_step(found[: len(start)], start)
    assert found[-6000:].max() == pytest.approx(0.5, abs=0.05)


def test_only_what_16_bits_would_damage_is_stored_as_floats(tmp_path, capsys):
    stereo = tone(channels=2)
    files = {
        "loud.wav": recording(stereo * 8, subtype="FLOAT"),
        "quiet.flac": recording(stereo / 5000, format_="FLAC", subtype="PCM_24"),
        "usual.wav": recording(stereo, subtype="FLOAT"),
    }
    expected = [whole_read(it) for it in files.values()]
    expected[2] = as_16_bits(expected[2])
    project = Project(tmp_path, files)
    project.build("audio", f"{PLAIN} --no-shuffle")
    data = project.data
    assert "stored as floats" in project.said
    stored = [record["audio"][0] for record in tf_read(data.path, "train")]
    assert [soundfile.info(io.BytesIO(it)).subtype for it in stored] == ["FLOAT", "FLOAT", "PCM_16"]
    assert main(["info", data.path, "--snippet"]) == 0
    exec(capsys.readouterr().out, snippet := {"__name__": "snippet"})
    for clips in (
        map(whole_read, stored),
        (it["audio"] for it in data["train"]),
        (it["audio"].numpy() for it in recordmill.load(data, "train")),
        (it["audio"].numpy() for it in snippet["datasets"]["train"]),
        (data.preprocess(it) for it in files.values()),
        (data.preprocess(it) for it in expected),
    ):
        assert_same(np.stack(list(clips)), np.stack(expected))


def speech(folder, column, texts):
    """Clips of 0.5, 2, 3 and 1.02 seconds."""
    clips = {f"{n}.wav": recording(noise(it)) for n, it in enumerate([0.5, 2, 3, 1.02])}
    rows = [f"{n}.wav,{'ab'[n % 2]},{text}\n" for n, text in enumerate(texts)]
    files = clips | {f"{n}.txt": text for n, text in enumerate(texts)}
    return Project(folder, files | {"t.csv": "".join([f"file,kind,{column}\n", *rows])})


SENTENCES = ["we sat down", "it was late by then", "nobody came to the door", "so we left"]
KEPT = "--labels @t.csv --label-column kind --val-ratio 0 --duration 1"


@pytest.mark.parametrize(
    ("column", "texts", "command", "flags"),
    [
        ("transcript", ["one", "two", "six", "ten"], "audio", f"{KEPT} --columns transcript"),
        ("said", SENTENCES, "audio", "--labels @t.csv --label-column said --duration 1"),
        ("said", SENTENCES, "audio", "--labels none --captions --duration 1"),
        ("said", SENTENCES, "table", "--type file=audio --duration 1"),
    ],
)
def test_cutting_speech_short_of_its_words_stops(column, texts, command, flags, tmp_path):
    project = speech(tmp_path, column, texts)
    said = project.stop(command, f"{flags} --dry-run", "t.csv" * (command == "table"))
    assert "2.wav (3.00 s)" in said
    assert "--long-clips drop" in said


def test_long_clips_are_left_out_or_cut_as_answered_once(tmp_path):
    project, flags = speech(tmp_path, "said", SENTENCES), f"{KEPT} --columns said"
    assert len(project.build("audio", KEPT)) == 4
    assert "--long-clips" in project.stop("audio", flags)
    assert project.build("audio", f"{flags} --long-clips drop").keys() == {"0.wav", "3.wav"}
    assert project.build("audio", flags).keys() == {"0.wav", "3.wav"}
    found = project.build("audio", f"{flags} --long-clips cut")
    assert_same(found["2.wav"]["audio"], whole_read(recording(noise(1))))


def test_a_phrase_that_many_clips_share_is_no_transcript(tmp_path):
    project = speech(tmp_path, "licence", ["Creative Commons Attribution"] * 4)
    assert len(project.build("audio", f"{KEPT} --columns licence")) == 4
