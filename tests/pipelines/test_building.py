import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import recordmill
from recordmill import DataError, Images, UsageError
from recordmill.pipelines import building, launcher
from support import draw_photos, keys_of, psnr, shard_bytes, tf_read, write

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def own_process(monkeypatch):
    monkeypatch.setattr(building, "launcher", launcher.launcher)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_a_version_holds_what_the_format_promises(pets, pets_dataset):
    version = pets_dataset / "v0001"
    assert (pets_dataset / "latest").resolve() == version
    assert not list(pets_dataset.glob(".recordmill/run-*"))
    assert json.loads((version / "manifest.json").read_text())["format_version"] == 4
    shards = [f"{split}-0000{n}-of-00002.tfrecord.gz" for split in ("train", "val") for n in (0, 1)]
    others = ["index", "manifest.json", "near_duplicates.jsonl", "profile.json", "recipe.toml"]
    others += ["rejects.jsonl", "schema.json", "schema.pbtxt", "suspects.jsonl"]
    assert sorted(path.name for path in version.iterdir()) == others + shards
    for split, cats, dogs in ("train", 24, 16), ("val", 6, 4):
        records = tf_read(version, split)
        assert all(r.keys() == {"image", "height", "width", "label", "key"} for r in records)
        found = Counter((r["key"][0][:3], r["label"][0]) for r in records)
        assert found == {(b"cat", 0): cats, (b"dog", 1): dogs}
        sources = pq.read_table(sorted(version.glob(f"index/{split}-*.parquet"))).to_pylist()
        assert [source["key"] for source in sources] == keys_of(version, split)
        for source in sources:
            data = (pets / source["key"]).read_bytes()
            digest = "sha256:" + hashlib.sha256(data).hexdigest()
            assert (source["size"], source["digest"], source["split"]) == (len(data), digest, split)


@pytest.mark.parametrize(
    "run",
    [
        {"workers": 1, "beam_args": ["--runner", "DirectRunner"]},
        {"workers": 5},
        {"workers": 2, "beam_args": ["--direct_running_mode=multi_processing"]},
        {"workers": 2, "beam_args": ["--direct_runner_bundle_repeat=1"]},
    ],
    ids=["one worker", "five", "processes", "every bundle twice"],
)
@pytest.mark.usefixtures("own_process")
def test_shards_are_byte_identical_however_and_wherever_they_are_built(
    run, pets, pets_dataset, tmp_path
):
    moved = shutil.copytree(pets, tmp_path / "moved [here]")
    data = recordmill.build(Images(moved, width=50, height=40), moved / "out", shards=2, **run)
    assert shard_bytes(data.path) == shard_bytes(pets_dataset / "v0001")


def test_raw_pixels_uncompressed_renamed_and_in_more_shards_than_examples(pets, tmp_path):
    images = Images(pets / "dog/1?.jpg", size="500x400", encoding="raw", labels="none")
    data = recordmill.build(images, tmp_path, compression="none", shards=5, rename={"image": "x/y"})
    assert [Path(file).suffix for file in data["val"].files] == [".tfrecord"] * 5
    assert recordmill.verify(tmp_path).splits == {"train": 8, "val": 2}
    for record in tf_read(data.path, "val"):
        pixels = np.frombuffer(record["x/y"][0], np.uint8).reshape(400, 500, 3)
        original = Image.open(pets / "dog" / record["key"][0].decode())
        assert psnr(pixels, original.resize((500, 400))) > 45
        assert "label" not in record
    assert len(list(recordmill.load(tmp_path, "val", shuffle=True))) == 2


def test_a_kaggle_download_with_bad_files(tmp_path):
    names = [f"train/{pet}.{n}.jpg" for pet in ("cat", "dog") for n in range(5)]
    tests = [f"test/{n}.jpg" for n in range(1, 13)]
    source = draw_photos(tmp_path / "source", names + tests)
    whole = (source / names[0]).read_bytes()
    write(source, {names[1]: whole[: len(whole) // 2], names[2]: b"", "sample.csv": "id,label"})
    (source / "train/dog.9.jpg").symlink_to("dog.0.jpg/gone")
    data = recordmill.build(Images(source, classes=["dog", "cat"]), tmp_path / "out", val_ratio=0)

    assert (data.classes, list(data)) == (["dog", "cat"], ["train", "test"])
    assert Counter(record["label"][0] for record in tf_read(data.path, "train")) == {0: 5, 1: 3}
    assert keys_of(data.path, "test") == tests
    assert all("label" not in record for record in tf_read(data.path, "test"))
    rejects = lines(f"{data.path}/rejects.jsonl")
    assert [reject["key"] for reject in rejects] == [*names[1:3], "train/dog.9.jpg"]
    assert rejects[1] == {"key": names[2], "reason": "the file is empty", "cause": "invalid"}
    assert (data.summary.rejected, data.summary.ignored, data.summary.processed) == (3, 1, 23)


def test_duplicates_are_kept_together_reported_or_dropped(tmp_path):
    source = draw_photos(tmp_path / "s", [f"train/{n}.jpg" for n in range(6)] + ["test/0.jpg"])
    for n in range(5):
        shutil.copy(source / f"train/{n}.jpg", source / f"train/{n} copy.jpg")
    shutil.copy(source / "test/0.jpg", source / "train/leak.jpg")

    kept = recordmill.build(Images(source), tmp_path / "kept", val_ratio=0.5)
    val = keys_of(kept.path, "val")
    assert all((f"train/{n}.jpg" in val) == (f"train/{n} copy.jpg" in val) for n in range(5))
    assert (kept.summary.duplicates, kept.summary.leaks_left_out) == (5, 1)
    leaky = recordmill.build(Images(source), tmp_path / "leaky", allow_leaks=True, val_ratio=0)
    assert (leaky.summary.duplicates, leaky.summary.duplicates_across_splits) == (6, 1)
    assert "train/leak.jpg = test/0.jpg" in leaky.summary.warnings[0]

    dropped = recordmill.build(Images(source), tmp_path / "dropped", dedupe=True, max_rejects=0)
    assert dropped.summary.splits == {"train": 4, "val": 2, "test": 1}
    leak = {"key": "train/leak.jpg", "reason": "a duplicate of test/0.jpg", "cause": "duplicate"}
    assert leak in lines(f"{dropped.path}/rejects.jsonl")


def test_groups_and_numbers_from_a_csv(tmp_path):
    ages = {f"p{patient}_{n}": patient + 0.5 for patient in range(10) for n in range(3)}
    source = draw_photos(tmp_path / "s", [f"{name}.jpg" for name in [*ages, "p0_unlisted"]])
    write(tmp_path, {"l.csv": "id,age\nghost,1\n" + "".join(f"{n},{a}\n" for n, a in ages.items())})
    images = Images(source, labels=tmp_path / "l.csv")
    data = recordmill.build(images, tmp_path / "out", group_by=r"^p\d+", test_ratio=0.1)
    patients = {name: {key[:2] for key in keys_of(data.path, name)} for name in data}
    assert {name: len(found) for name, found in patients.items()} == {
        "train": 7,
        "val": 2,
        "test": 1,
    }
    assert all(r["label"] == [ages[r["key"][0][:-4].decode()]] for r in tf_read(data.path, "train"))
    assert (data.classes, data.schema["label"].dtype) == ([], "float32")
    assert lines(f"{data.path}/rejects.jsonl")[0]["key"] == "p0_unlisted.jpg"
    assert "name no file: 1 (ghost)" in data.summary.warnings[1]
    again = recordmill.build(f"{data.path}/recipe.toml", tmp_path / "again")
    assert shard_bytes(again.path) == shard_bytes(data.path)


def test_a_later_version_keeps_splits_and_ids_and_leaves_the_earlier_intact(
    pets, pets_dataset, tmp_path
):
    source = shutil.copytree(pets, tmp_path / "source")
    output = shutil.copytree(pets_dataset, tmp_path / "out", symlinks=True)
    draw_photos(source, [f"{name}/new{n}.jpg" for name in ("ant", "cat") for n in range(25)])
    data = recordmill.build(Images(source, size=8), output, allow_schema_change=True)
    assert (data.version, data.classes) == (2, ["cat", "dog", "ant"])
    assert data.summary.class_counts == {"train": (44, 16, 20), "val": (11, 4, 5)}
    for split in data:
        assert set(keys_of(output / "v0001", split)) < set(keys_of(output / "latest", split))
    assert shard_bytes(output / "v0001") == shard_bytes(pets_dataset / "v0001")

    ratios = {"val_ratio": 0.1}, {"test_ratio": 0.1}, {"splits": {"val": pets}}
    for contradiction in {"seed": 1}, {"group_by": "."}, *ratios:
        with pytest.raises(UsageError, match="--resplit"):
            recordmill.build(Images(source), output, **contradiction)
    fresh = recordmill.build(Images(source, size=8), output, val_ratio=0.1, resplit=True)
    assert (fresh.version, fresh.classes, len(fresh["val"])) == (3, ["ant", "cat", "dog"], 10)
    assert "no longer comparable" in fresh.summary.warnings[-1]


def test_a_dry_run_counts_as_a_build_would_and_writes_nothing(pets, pets_dataset, tmp_path):
    planned, built = (
        recordmill.dry_run(Images(pets), tmp_path / "out"),
        recordmill.open(pets_dataset),
    )
    assert (planned.class_counts, planned.processed) == (built.summary.class_counts, 0)
    assert not list(tmp_path.iterdir())


def test_a_source_without_images_publishes_nothing(tmp_path):
    write(tmp_path, {"source/notes.txt": "no pictures"})
    with pytest.raises(DataError, match=r"Found no images in .*such as notes\.txt"):
        recordmill.build(Images(tmp_path / "source"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runner=DaskRunner"], "DaskRunner is refused"),
        (["--val-ratio=0.1"], "Beam has no option 'val_ratio'"),
        (["--direct_num_workers=many"], "cannot parse"),
    ],
)
@pytest.mark.usefixtures("own_process")
def test_wrong_arguments_for_beam(arguments, message, pets, tmp_path):
    with pytest.raises(UsageError, match=message):
        recordmill.build(Images(pets), tmp_path, beam_args=arguments)
