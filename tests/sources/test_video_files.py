import io
import json
import runpy
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from PIL import Image

import recordmill
from recordmill.features.kinds import codec_for
from support import forbid, picture, tf_read, write
from video_support import counting, movie, numbers_in

pytestmark = pytest.mark.usefixtures("in_sequence")


def scene(seed, count=10, size=(64, 48)):
    still = np.asarray(picture(seed=seed).resize(size))
    return [np.roll(still, n // 4, 1) for n in range(count)]


def build(folder, build_with={}, **settings):  # noqa: B006
    return recordmill.build(
        recordmill.Video(folder / "in", **settings), folder / "out", **build_with
    )


@pytest.fixture(scope="module")
def moves(tmp_path_factory, in_sequence):
    files = {f"{['run', 'sit'][n % 2]}/{n}.mp4": movie(scene(n)) for n in range(10)}
    files["run/bad.mp4"] = files["run/0.mp4"][:500]
    return build(
        write(tmp_path_factory.mktemp("moves") / "in", files).parent, size="24x16", frames=4
    )


def test_plain_tensorflow_decodes_what_every_reader_gives(moves, run, tmp_path):
    records = tf_read(Path(moves.path), "train")
    decoded = [
        [tf.io.decode_jpeg(f, dct_method="INTEGER_ACCURATE") for f in it["video"]] for it in records
    ]
    assert np.shape(decoded) == (8, 4, 16, 24, 3)
    np.testing.assert_array_equal(moves["train"]["video"], decoded)
    inputs, _ = next(iter(recordmill.load(moves, batch_size=8, as_supervised=True)))
    np.testing.assert_array_equal(inputs, decoded)
    (tmp_path / "read.py").write_text(run("info", moves.path, "--snippet")[0])
    first = next(iter(runpy.run_path(str(tmp_path / "read.py"))["datasets"]["train"]))
    np.testing.assert_array_equal(first["video"], decoded[0])
    scaled = moves["train"].to_numpy(as_supervised=True, normalize="train")[0]
    np.testing.assert_allclose([scaled.mean(), scaled.std()], [0, 1], atol=0.1)


def test_a_damaged_file_is_rejected_by_name(moves):
    (reject,) = map(json.loads, Path(moves.path, "rejects.jsonl").read_text().splitlines())
    assert reject["key"] == "run/bad.mp4"
    assert "truncated or damaged" in reject["reason"]


def test_a_preprocessor_gives_what_training_saw(moves):
    example = moves["train"][0]
    source = Path(moves.path).parents[1] / "in" / example["key"]
    np.testing.assert_array_equal(moves.preprocess(source), example["video"])
    assert moves.preprocess(np.stack(scene(0, 4))).shape == (4, 16, 24, 3)


def test_a_preprocessor_gives_each_clip_of_a_long_file(tmp_path):
    write(tmp_path / "in", {"a.mp4": movie(counting(30))})
    data = build(tmp_path, {"val_ratio": 0}, frames=2, clip=0.4)
    clips = {int(it["key"].partition("#")[2]): it["video"] for it in data["train"]}
    assert len(clips) > 2
    np.testing.assert_array_equal(
        data.preprocess(tmp_path / "in/a.mp4"), [clips[n] for n in sorted(clips)]
    )


def test_augment_changes_all_frames_alike(tmp_path):
    still = np.asarray(picture())
    write(tmp_path / "in", {"a.mp4": movie([still])})
    data = build(tmp_path, frames=3)
    augment = recordmill.Augment(flip=True, rotation=20, crop=32, brightness=0.3, erase=1)
    clips = [it["video"].numpy() for it in recordmill.load(data, augment=augment, epochs=3)]
    assert all(it.shape == (3, 32, 32, 3) and (it == it[0]).all() for it in clips)
    assert not np.array_equal(*clips[:2])


def test_head_draws_the_middle_frame(moves, run, tmp_path):
    run("head", moves.path, "--image", tmp_path / "sheet.png")
    codec, clip = codec_for(moves.schema["video"]), moves["train"][0]["video"]
    np.testing.assert_array_equal(codec.picture(clip), clip[2])
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 0


def test_exports_and_the_viewer_have_every_frame(moves, tmp_path):
    recordmill.export(moves, tmp_path / "p", to="parquet")
    (frames, *_) = pq.read_table(next((tmp_path / "p").rglob("train*.parquet")))[
        "video"
    ].to_pylist()
    assert [Image.open(io.BytesIO(it)).size for it in frames] == [(24, 16)] * 4
    shown = Image.open(
        io.BytesIO(codec_for(moves.schema["video"]).browser_file(b"".join(frames), 99))
    )
    assert (shown.format, shown.is_animated, shown.info["loop"]) == ("WEBP", True, 0)
    recordmill.verify(moves)


def test_clips_of_a_file_stay_together_and_are_no_copies(tmp_path):
    files = {f"{n}.mp4": movie(counting(25 + 25 * n)[-25:]) for n in range(10)}
    write(tmp_path / "in", files)
    settings = {"dedupe": True, "near_duplicates": "off"}
    data = build(tmp_path, settings, fps=10, clip=1, labels="none")
    found = {it["key"]: (name, numbers_in(it["video"])) for name in data for it in data[name]}
    assert (len(found), len(data["val"])) == (30, 6)
    for n in range(10):
        splits, frames = zip(*(found[f"{n}.mp4#{clip}"] for clip in (1, 2, 3)), strict=True)
        assert len(set(splits)) == 1
        assert [it[0] - 25 * n for it in frames] == [0, 10, 15]

    (tmp_path / "in/0.mp4").rename(tmp_path / "in/moved.mp4")
    later = build(tmp_path, settings, fps=10, clip=1, labels="none")
    again = {
        it["key"].replace("moved", "0"): (n, numbers_in(it["video"]))
        for n in later
        for it in later[n]
    }
    assert (again, later.summary.processed) == (found, 0)


def test_a_later_build_opens_only_new_and_edited_files(tmp_path, monkeypatch):
    write(tmp_path / "in", {f"{n}.mp4": movie(scene(n, 20)) for n in range(3)})
    settings = {"frames": 1, "labels": "none"}
    build(tmp_path, clip=1, **settings)
    write(tmp_path / "in", {"1.mp4": movie(scene(1, 30)), "3.mp4": movie(scene(3, 20))})
    opened, real = set(), av.open

    def noting(file, *args, **settings):
        opened.add(file.read())
        file.seek(0)
        return real(file, *args, **settings)

    monkeypatch.setattr(av, "open", noting)
    later = build(tmp_path, clip=1, **settings)
    assert opened == {(tmp_path / f"in/{n}.mp4").read_bytes() for n in (1, 3)}
    assert Counter(key[0] for key in keys_in(later)) == {"0": 2, "1": 3, "2": 2, "3": 2}
    halves = build(tmp_path, {"allow_recipe_change": True}, clip=0.5, **settings)
    assert Counter(key[0] for key in keys_in(halves)) == {"0": 4, "1": 6, "2": 4, "3": 4}


def test_a_file_that_is_unreadable_for_a_moment_is_not_cut_to_its_first_clip(tmp_path, monkeypatch):
    write(tmp_path / "in", {f"{n}.mp4": movie(scene(n, 20)) for n in range(3)})
    settings = {"build_with": {"max_rejects": 1}, "frames": 1, "clip": 1, "labels": "none"}
    forbid(monkeypatch, "1.mp4", times=1)
    first, later = build(tmp_path, **settings), build(tmp_path, **settings)
    assert Counter(key[0] for key in keys_in(first)) == {"0": 2, "2": 2}
    assert first.summary.rejected == 1
    assert Counter(key[0] for key in keys_in(later)) == {"0": 2, "1": 2, "2": 2}


def keys_in(data):
    return sorted(key for split in data.values() for key in split["key"])


@pytest.fixture
def three_files(tmp_path):
    write(tmp_path / "in", {f"{'aab'[n]}/{n}.mp4": movie(scene(n, 20)) for n in range(3)})
    return tmp_path


@pytest.mark.parametrize(("first", "key"), [(None, "a/0.mp4"), (1, "a/0.mp4"), (1, "a/0.mp4#2")])
def test_an_erased_file_stays_out_however_it_is_cut_or_named(three_files, first, key):
    settings = {"val_ratio": 0, "allow_schema_change": True}
    build(three_files, settings, clip=first, frames=1)
    recordmill.erase(three_files / "out", f"key = '{key}'", yes=True)
    assert not any("0.mp4" in it for it in keys_in(recordmill.open(three_files / "out")))
    (three_files / "in/a/0.mp4").rename(three_files / "in/a/new.mp4")
    later = build(three_files, settings, clip=0.5, frames=1)
    assert {it.partition("#")[0] for it in keys_in(later)} == {"a/1.mp4", "b/2.mp4"}


@pytest.mark.parametrize("key", ["a/0.mp4", "a/0.mp4#1", "a/0.mp4#2"])
def test_history_knows_a_removed_clip_when_no_version_has_it(three_files, key):
    settings = {"val_ratio": 0, "keep": 1, "allow_shrink": True}
    build(three_files, settings, clip=1, frames=1)
    (three_files / "in/a/0.mp4").unlink()
    build(three_files, settings, clip=1, frames=1)
    assert recordmill.history(three_files / "out", key).removed_from == "train"


def test_a_lifted_correction_brings_the_last_clip_back(three_files):
    write(three_files, {"c.csv": "key,exclude\na/1.mp4#2,true\n"})
    build(three_files, {"corrections": three_files / "c.csv"}, clip=1, frames=1)
    data = build(three_files, {"allow_recipe_change": True}, clip=1, frames=1)
    assert "a/1.mp4#2" in keys_in(data)


def test_a_correction_names_a_clip_or_all_of_a_files(three_files):
    write(three_files, {"c.csv": "key,label,exclude\na/0.mp4,,true\na/1.mp4#2,b,\n"})
    settings = {"val_ratio": 0, "corrections": three_files / "c.csv"}
    for _ in range(2):
        data = build(three_files, settings | {"rebuild": True}, clip=1, frames=1)
        assert sorted(data["train"].where("label = 'a'")["key"]) == ["a/1.mp4#1"]
    assert recordmill.history(three_files / "out", "a/1.mp4").versions[0].split == "train"
    with pytest.raises(recordmill.DataError, match="names clips of 1 s"):
        build(three_files, settings, clip=0.5, frames=1)


def test_labels_come_from_names_too(tmp_path):
    write(
        tmp_path / "in",
        {f"{it}_{n}.mp4": movie(scene(n + len(it))) for it in ("run", "swimming") for n in (1, 2)},
    )
    assert build(tmp_path, frames=1).classes == ["run", "swimming"]


def test_a_copy_in_another_size_and_codec_stays_in_its_split(tmp_path):
    files = {f"a{n}.mp4": movie(scene(n)) for n in range(10)}
    files |= {f"b{n}.avi": movie(scene(n, size=(96, 72)), "avi", "mpeg4") for n in range(10)}
    write(tmp_path / "in", files)
    keys = sorted(build(tmp_path, size=16, labels="none")["val"]["key"])
    assert len(keys) == 4
    assert [it[1] for it in keys[:2]] == [it[1] for it in keys[2:]]


def test_videos_of_different_lengths_are_padded_and_have_their_lengths(tmp_path):
    write(tmp_path / "in", {"1.mp4": movie(scene(1, 10)), "2.mp4": movie(scene(2, 20))})
    data = build(tmp_path, {"val_ratio": 0, "shuffle": False}, fps=2, size=8)
    for batch in next(data["train"].batches(2)), next(iter(recordmill.load(data, batch_size=2))):
        assert (batch["video"].shape, list(batch["video_length"])) == ((2, 4, 8, 8, 3), [2, 4])


def test_a_function_may_change_the_frames(tmp_path):
    write(tmp_path / "in", {"1.mp4": movie(counting(10))})
    data = build(tmp_path, {"function": lambda it: it | {"video": it["video"][::-1]}}, frames=2)
    assert numbers_in(data["train"][0]["video"]) == [7, 2]


@pytest.mark.parametrize("change", [np.asarray, np.copy, np.flipud])
def test_a_preprocessor_gives_what_a_function_made_of_each_clip(tmp_path, change):
    def function(example):
        return example | {"video": change(example["video"]), "n": int(example["key"][-1])}

    write(tmp_path / "in", {"a.mp4": movie(scene(1, 20))})
    data = build(tmp_path, {"function": function, "val_ratio": 0}, frames=2, clip=1)
    preprocess = recordmill.Preprocessor(data, function=function, features=["video", "n"])
    found = preprocess(tmp_path / "in/a.mp4")
    assert list(found["n"]) == [1, 2]
    trained = data["train"]["video"][np.argsort(data["train"]["n"])]
    np.testing.assert_array_equal(found["video"], list(trained))


@pytest.mark.parametrize("lengths", [(10, 30), (30, 10)])
def test_an_edited_file_keeps_its_split_whatever_its_number_of_clips(tmp_path, lengths):
    found = []
    for length in lengths:
        write(tmp_path / "in", {f"{n}.mp4": movie(scene(n + length, length)) for n in range(15)})
        data = build(tmp_path, {"allow_shrink": True}, frames=1, clip=1, labels="none")
        found.append({key.partition("#")[0] for key in data["val"]["key"]})
    assert (len(found[0]), found[1]) == (3, found[0])


def test_frames_and_fps_contradict_each_other():
    with pytest.raises(recordmill.UsageError, match="pass --fps 8 --clip 2"):
        recordmill.Video("in", frames=16, fps=8)


def test_group_by_sees_the_path_of_a_clips_file(tmp_path):
    files = {f"{n}_cam{n // 2}.mp4": movie(scene(n, 10 + n % 2 * 10)) for n in range(10)}
    write(tmp_path / "in", files)
    data = build(tmp_path, {"group_by": r"_(cam\d)\.mp4$"}, frames=1, clip=1, labels="none")
    train, val = ({key[2:6] for key in data[it]["key"]} for it in ("train", "val"))
    assert (len(keys_in(data)), len(train), len(val), train & val) == (15, 4, 1, set())


def test_clips_of_a_listed_test_split_are_in_order(tmp_path):
    write(tmp_path / "in", {f"{n}.mp4": movie(scene(n, 110)) for n in range(3)})
    write(tmp_path, {"test.csv": "file\n2.mp4\n1.mp4\n"})
    tables = {"test": tmp_path / "test.csv"}
    data = build(tmp_path, {"val_ratio": 0}, frames=1, clip=1, labels="none", split_tables=tables)
    assert list(data["test"]["key"]) == [f"{it}.mp4#{n}" for it in (2, 1) for n in range(1, 12)]


def test_diff_says_why_the_clips_of_a_ruined_file_went(three_files, run):
    build(three_files, frames=1, clip=1)
    write(three_files / "in", {"a/0.mp4": b"ruined"})
    build(three_files, frames=1, clip=1)
    assert run("diff", three_files / "out")[0].count("still there, but unreadable or invalid") == 2


def test_a_dataset_that_is_built_from_a_split_keeps_its_groups(tmp_path):
    write(tmp_path / "in", {f"{n // 2}_{n}.mp4": movie(scene(n, 20)) for n in range(10)})
    first = build(
        tmp_path, {"val_ratio": 0, "group_by": r"^(\d)_"}, frames=1, clip=1, labels="none"
    )
    second = recordmill.build(first["train"], tmp_path / "second", key="key", val_ratio=0)
    data = recordmill.build(second["train"], tmp_path / "third", key="key")
    train, val = ({key[0] for key in data[it]["key"]} for it in ("train", "val"))
    assert (len(train), len(val), train & val) == (4, 1, set())
