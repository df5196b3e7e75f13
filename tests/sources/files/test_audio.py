"""Recordings as a source."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import recordmill
from recordmill import Audio, DataError, SchemaError, UsageError
from report_support import examples_in, file_in
from support import assert_alike, assert_same, recording, tf_read, tone

IN_ORDER = {"val_ratio": 0, "shuffle": False}
MONO = {"hum/1.wav": recording(tone(0.1)), "hum/2.flac": recording(tone(0.2), format_="FLAC")}
STEREO = {"beep/3.wav": recording(tone(0.1, 16_000, 2), 16_000, subtype="FLOAT")}


def test_mono_and_stereo_need_one_channel_count_and_rate(project):
    mixed = r"8,000 Hz in hum/1.wav, 16,000 Hz in beep/3.wav.*--sample-rate 8000 --channels 1"
    with pytest.raises(DataError, match=mixed):
        project.build(Audio, MONO | STEREO)
    with pytest.raises(DataError, match=r"numbers of channels \(1 in hum/1.wav, 2 in beep/3.wav"):
        recordmill.dry_run(Audio(project.source, sample_rate=8000), project.output)
    data = project.build(Audio, sample_rate=8000, channels=1, **IN_ORDER).data
    decoded = [tf.audio.decode_wav(*record["audio"]) for record in tf_read(data.path, "train")]
    assert [(it.audio.shape, it.sample_rate) for it in decoded] == [
        ((n, 1), 8000) for n in (800, 800, 1600)
    ]
    for ours, theirs in zip(data["train"], decoded, strict=True):
        assert_same(ours["audio"], theirs.audio.numpy())
    assert data.classes == ["beep", "hum"]


def test_a_new_file_of_another_rate_stops_a_later_build(project):
    assert project.build(Audio, MONO).data.schema["audio"].sample_rate == 8000
    with pytest.raises(DataError, match="different sample rates"):
        project.build(Audio, STEREO)
    with pytest.raises(SchemaError, match="16,000 Hz, stored as WAV, but was"):
        project.build(Audio, sample_rate=16_000, channels=1)


def test_empty_and_cut_files_are_rejected_by_name(project):
    bad = {"hum/0.wav": b"", "hum/cut.wav": MONO["hum/1.wav"][:900], "hum/a.m4a": bytes(99)}
    built = project.build(Audio, MONO | bad | {"hum/cover.jpg": b"\xff\xd8"})
    assert built.rejects["hum/0.wav"] == "the file is empty"
    assert built.rejects["hum/cut.wav"].endswith("found 856 of 1,600 bytes of sound")
    assert (built.data.summary.rejected, built.data.summary.ignored) == (3, 1)


def test_readers_pad_and_the_preprocessor_agrees(project):
    text = {"t.csv": "fname,word,age\n1.wav,yes,30\n2.flac,no,40\n"}
    options = {"labels": "t.csv", "label_column": "word", **IN_ORDER}
    data = project.build(Audio, MONO | text, rename={"audio": "x"}, **options).data
    clips, labels = next(iter(data["train"].batches(2, as_supervised=True)))
    assert (clips.shape, clips[0, 800:].any(), labels.tolist()) == ((2, 1600, 1), False, [1, 0])
    assert_same(
        next(iter(recordmill.load(data, batch_size=2, as_supervised=True)))[0].numpy(), clips
    )
    assert_same(data.preprocess(project.source / "hum/2.flac"), clips[1])
    assert_same(data.preprocess(clips[1, :, 0]), clips[1])
    with pytest.raises(
        DataError, match="it has the --sample-rate 16000, where the dataset has 8000"
    ):
        data.preprocess(STEREO["beep/3.wav"])
    data = project.build(Audio, columns=["age"], allow_schema_change=True, **options).data
    assert data.summary.processed == 0
    inputs, _ = next(iter(data["train"].batches(2, as_supervised=True, dense=True)))
    assert_alike(inputs, {"audio": clips, "dense": np.float32([[30], [40]])})


def test_the_report_and_exports_hold_the_sound(project, tmp_path):
    data = project.build(Audio, MONO, labels="folder", duration=0.1, **IN_ORDER).data
    wavs = [record["audio"][0] for record in tf_read(data.path, "train")]
    page = Path(recordmill.report(data, tmp_path / "r.html")).read_text()
    media = [it["media"] for it in examples_in(page)]
    assert [file_in(it["sound0"]) for it in media if it["picture0"]] == wavs
    recordmill.export(data, tmp_path / "wav", to="audio")
    assert [path.read_bytes() for path in sorted(tmp_path.glob("wav/train/hum/*.wav"))] == wavs
    recordmill.export(data, tmp_path / "npz", to="npz")
    assert_same(np.load(tmp_path / "npz/train.npz")["audio"], data["train"].to_numpy()["audio"])


def test_the_extra_is_needed_to_build_but_not_to_read(project, monkeypatch):
    data = project.build(Audio, MONO).data
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert data["train"][0]["audio"].dtype == np.float32
    with pytest.raises(UsageError, match='needs the "audio" extra'):
        project.build(Audio, rebuild=True)
