"""Audio files to stored WAVs. TensorFlow reads the results, and libsndfile gives the truth."""

import io

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from recordmill.errors import BadInputError
from recordmill.formats.audio import decode_wav, prepare_audio
from recordmill.schemas.features import Resampling, Waveform
from support import assert_same, recording, tone

FORMATS = [
    *(
        ("WAV", each)
        for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
    ),
    *[("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("FLAC", "PCM_24")],
    *[("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None)],
]


def stored(data, own=(16_000, 2), **steps):
    feature = Waveform.made_by(Resampling(**steps), *own)
    wav, _ = prepare_audio(data, feature)
    samples, rate = tf.audio.decode_wav(wav)
    assert rate == feature.sample_rate
    assert_same(decode_wav(wav)[0], samples.numpy())
    return samples.numpy()


@pytest.mark.parametrize(("format_", "subtype"), FORMATS)
def test_every_format_comes_back_within_half_a_step(format_, subtype):
    data = recording(tone(1, 16_000, 2), 16_000, format_, subtype)
    expected = soundfile.read(io.BytesIO(data), dtype="float32")[0]
    np.testing.assert_allclose(stored(data), expected, atol=2**-16 * 1.01)


@pytest.mark.parametrize(("format_", "subtype"), FORMATS)
@pytest.mark.parametrize("share", [0.001, 0.6, 0.995])
def test_a_cut_file_is_rejected(format_, subtype, share):
    data = recording(tone(3, 16_000, 2), 16_000, format_, subtype)
    with pytest.raises(BadInputError, match=r"truncated|starts with"):
        stored(data[: int(share * len(data))], duration=0.1)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 48_000])
def test_each_file_is_resampled_from_its_own_rate(rate):
    found = stored(recording(tone(7, rate), rate, subtype="FLOAT"), sample_rate=16_000, channels=1)
    assert found.shape == (7 * 16_000, 1)
    np.testing.assert_allclose(found[200:-200], tone(7, 16_000)[200:-200], atol=1e-3)


def test_what_the_lower_rate_cannot_hold_is_filtered_out():
    data = recording(tone(1, 48_000, pitch=12_000), 48_000)
    assert abs(stored(data, sample_rate=16_000, channels=1)[200:-200]).max() < 1e-3


def test_channels_are_averaged_or_repeated():
    stereo = tone(0.1, 16_000, 2)
    mono = stored(recording(stereo, 16_000), channels=1)
    np.testing.assert_allclose(mono, stereo.mean(1, keepdims=True), atol=1e-4)
    assert_same(stored(recording(mono, 16_000, subtype="FLOAT"), channels=2), mono.repeat(2, 1))


def test_a_duration_cuts_or_pads_the_end():
    data = recording(tone(0.5, 16_000, 2), 16_000)
    whole = stored(data)
    assert_same(stored(data, duration=0.25), whole[:4000])
    assert_same(stored(data, duration=1), np.concatenate([whole, 0 * whole]))
    assert stored(data, duration=0.5, sample_rate=11_025).shape == (5512, 2)


def test_a_wav_from_a_pipe_states_no_size_and_is_whole():
    data = recording(tone(0.1, 16_000, 2), 16_000)
    piped = data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]
    assert_same(stored(piped), stored(data))


def with_a_hole(data):
    middle = len(data) * 2 // 3
    return data[:middle] + bytes(200) + data[middle + 200 :]


def test_a_big_endian_wav():
    little, big = (recording(tone(channels=2), 16_000, endian=end) for end in ("LITTLE", "BIG"))
    assert_same(stored(big), stored(little))


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (lambda: b"", {}, "the file is empty"),
        (lambda: b"<html>", {}, "it starts with b'<html>'"),
        (lambda: recording(tone(0, channels=2), 16_000), {}, "it holds no samples"),
        (lambda: recording(tone(channels=6), 16_000), {"channels": 2}, "6 channels can be mixed"),
        (lambda: recording(np.full((9, 2), np.nan), 16_000, subtype="FLOAT"), {}, "sample nan"),
        (lambda: 2 * recording(tone(channels=2), 16_000, "OGG"), {}, "several streams"),
        (lambda: 2 * recording(tone(1, channels=2), 16_000, "MP3"), {}, "longer than its start"),
        (lambda: with_a_hole(recording(tone(9, channels=2), 16_000, "OGG")), {}, "its checksum"),
        (lambda: with_a_hole(recording(tone(9, channels=2), 16_000, "FLAC")), {}, "damaged FLAC"),
        (lambda: recording(tone(9, channels=2), 1), {"sample_rate": 48_000}, "over the limit"),
    ],
)
def test_what_would_be_misread_is_rejected(make, settings, message):
    with pytest.raises(BadInputError, match=message):
        stored(make(), **settings)
