import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import recordmill
from recordmill import Images, SchemaError
from recordmill.formats.members import INDEX_ROW
from support import encoded, keys_of, picture, tf_decode, tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence")


def assert_readers_agree(path, split):
    examples = list(recordmill.open(path)[split])
    loaded = list(recordmill.load(path, split).as_numpy_iterator())
    np.testing.assert_equal(loaded, [{**each, "key": each["key"].encode()} for each in examples])
    return examples


def test_both_readers_give_what_tensorflow_alone_reads(pets_dataset):
    records = tf_read(pets_dataset / "v0001", "train")
    examples = assert_readers_agree(pets_dataset, "train")
    assert len(examples) == 40
    for example, record in zip(examples, records, strict=True):
        assert np.array_equal(example["image"], tf_decode(record["image"][0]))
        assert (example["image"].shape, example["height"], example["width"]) == (
            (40, 50, 3),
            40,
            50,
        )
        assert (example["key"].encode(), example["label"]) == (record["key"][0], record["label"][0])


def test_a_split_is_a_sequence_that_pickles(pets_dataset):
    data = recordmill.open(pets_dataset)
    train, keys = pickle.loads(pickle.dumps(data["train"])), keys_of(data.path, "train")
    assert (data.classes, list(data), "test" in data) == (["cat", "dog"], ["train", "val"], False)
    assert [train[n]["key"] for n in range(-40, 40)] == keys * 2
    with pytest.raises(IndexError):
        train[40]


def test_open_imports_neither_tensorflow_nor_beam(pets_dataset):
    script = (
        "import sys, recordmill; recordmill.open(sys.argv[1])['val'][3]; "
        "print({'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, pets_dataset]) == b"set()\n"


def test_shuffling_is_complete_new_each_epoch_and_repeatable_by_seed(pets_dataset):
    def epochs(seed):
        dataset = recordmill.load(pets_dataset, batch_size=16, shuffle=True, seed=seed)
        assert len(dataset) == 3
        return [[key.decode() for batch in dataset for key in batch["key"].numpy()] for _ in "12"]

    first, second = epochs(1)
    assert sorted(first) == sorted(second) == sorted(keys_of(pets_dataset / "v0001", "train"))
    assert first != second
    assert epochs(1) == [first, second] != epochs(2)


def test_load_feeds_keras(pets_dataset):
    train = recordmill.load(pets_dataset, "train", batch_size=32, shuffle=True, as_supervised=True)
    assert train.element_spec[0] == tf.TensorSpec((None, 40, 50, 3), tf.uint8)
    model = keras.Sequential(
        [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(train, epochs=2, verbose=0)
    assert model.optimizer.iterations == 4


@pytest.mark.parametrize(
    "settings",
    [{"encoding": "raw", "channels": 1}, {"encoding": "original"}, {"channels": 4}],
    ids=str,
)
def test_images_of_their_own_sizes_and_formats_share_a_dataset(settings, tmp_path):
    files = {"a.jpg": ((9, 5), "BMP"), "B.JPG": ((4, 7), "JPEG"), "c.jpeg": ((3, 3), "PNG")}
    write(tmp_path / "s", {n: encoded(picture(*size), kind) for n, (size, kind) in files.items()})
    recordmill.build(Images(tmp_path / "s", **settings), tmp_path / "o", val_ratio=0, shuffle=False)
    channels = settings.get("channels", 3)
    shapes = [example["image"].shape for example in assert_readers_agree(tmp_path / "o", "train")]
    assert shapes == [(7, 4, channels), (5, 9, channels), (3, 3, channels)]
    (batch,) = recordmill.load(tmp_path / "o", batch_size=3)
    assert batch["image"].shape == (3, 7, 9, channels)
    with pytest.raises(SchemaError, match="train has no label"):
        recordmill.load(tmp_path / "o", as_supervised=True)


def test_several_classes_for_each_image(tmp_path):
    files = {
        f"{name}.png": encoded(picture(seed=ord(name[-1])), "PNG") for name in ("a", "b", "t/c")
    }
    write(tmp_path, {**files, "labels.csv": "id,tags\na,sky|sea\nb,\n"})
    images, output = Images(tmp_path, labels=tmp_path / "labels.csv", size=8), tmp_path / "out"
    data = recordmill.build(
        images, output, val_ratio=0, shuffle=False, splits={"test": tmp_path / "t"}
    )
    assert data.classes == ["sea", "sky"]
    assert [record["label"] for record in tf_read(data.path, "train")] == [[0, 1], []]
    assert [each["label"].tolist() for each in assert_readers_agree(output, "train")] == [
        [0, 1],
        [],
    ]
    assert assert_readers_agree(output, "test")[0].keys() == {"image", "height", "width", "key"}
    (batch,) = recordmill.load(output, batch_size=2)
    ((_, many_hot),) = recordmill.load(output, batch_size=2, as_supervised=True)
    assert batch["label"].numpy().tolist() == [[0, 1], [-1, -1]]
    assert many_hot.numpy().tolist() == [[1, 1], [0, 0]]
    assert recordmill.verify(output).class_counts == {"train": (1, 1)}


def test_indexing_reads_only_the_member_that_holds_the_record(tmp_path):
    whole = recordmill.build({"n": np.arange(10_000)}, tmp_path / "out")
    copy = recordmill.open(shutil.copytree(whole.path, tmp_path / "copy"))["train"]
    shard = Path(copy.files[0])
    rows = np.fromfile(next(shard.parent.glob("index/train-00000*.members")), INDEX_ROW).tolist()
    (start, first, _), (end, stop, _) = rows[2:4]
    shard.write_bytes(bytes(start) + shard.read_bytes()[start:end])
    for position in first, stop - 1:
        np.testing.assert_equal(copy[position], whole["train"][position])
    for position in first - 1, stop:
        with pytest.raises(recordmill.CorruptDataError, match=shard.name):
            copy[position]
