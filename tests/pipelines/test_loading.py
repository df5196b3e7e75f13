"""`load` with a source in place of a dataset."""

import shutil

import pytest

import recordmill
from recordmill import DataError, Images, SchemaError
from support import assert_alike, draw_photos, write

pytestmark = pytest.mark.usefixtures("in_sequence")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDMILL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_loaded_photos_are_what_a_build_gives(pets, tmp_path, cache, caplog):
    source = write(shutil.copytree(pets, tmp_path / "photos"), {"cat/bad.jpg": "no photo"})
    images, settings = Images(source, size=24), {"val_ratio": 0.3, "rename": {"image": "x"}}
    built = recordmill.build(images, tmp_path / "out", seed=5, **settings)
    caplog.clear()
    options = {"batch_size": 8, "normalize": "train"}
    loaded = recordmill.load(images, "val", split_seed=5, seed=1, **settings, **options)
    expected = list(built["val"].batches(**options))
    assert len(loaded) == len(expected)
    assert_alike(list(loaded.as_numpy_iterator()), expected)
    (rejects,) = cache.glob("*/v0001/rejects.jsonl")
    assert f"Rejected 1: see {rejects}" in caplog.text
    assert "cat/bad.jpg" in rejects.read_text()


def test_photos_keep_their_splits_from_one_load_to_the_next(pets, tmp_path):
    def keys(split):
        dataset = recordmill.load(Images(source, size=8), split, features=["key"])
        return {each["key"] for each in dataset.as_numpy_iterator()}

    source = shutil.copytree(pets, tmp_path / "photos")
    train, val = keys("train"), keys("val")
    draw_photos(source, [f"cat/new{n}.jpg" for n in range(25)])
    assert (keys("train") > train, keys("val") > val) == (True, True)


def test_loaded_photos_shuffle_anew_each_epoch(pets, pets_dataset):
    options = {"batch_size": 40, "shuffle": True, "seed": 9, "features": ["key"]}
    dataset = recordmill.load(Images(pets, size=8), **options)
    first, second = ([key.decode() for key in next(iter(dataset))["key"].numpy()] for _ in "12")
    assert first != second
    assert sorted(first) == sorted(each["key"] for each in recordmill.open(pets_dataset)["train"])


def test_a_source_fails_as_its_build_would(tmp_path):
    source = draw_photos(tmp_path / "photos", ["a/1.jpg", "a/2.jpg"])
    with pytest.raises(SchemaError, match=r"no split 'valid'\. Did you mean 'val'"):
        recordmill.load(Images(source), "valid")
    with pytest.raises(DataError, match=r"b/1\.jpg"):
        recordmill.load(Images(write(source, {"b/1.jpg": ""})), max_rejects=0)


def test_a_table_is_built_into_a_cache_once_for_each_state(tmp_path, cache):
    def values():
        dataset = recordmill.load(recordmill.Table(tmp_path / "t.csv"), val_ratio=0)
        return sorted(row["a"] for row in dataset.as_numpy_iterator())

    write(tmp_path, {"t.csv": "a\n1\n2\n"})
    assert values() == values() == [1, 2]
    assert len(list(cache.glob("*/v*"))) == 1
    write(tmp_path, {"t.csv": "a\n1\n3\n"})
    assert values() == [1, 3]
