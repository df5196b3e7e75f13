"""`load`, `batches` and `to_numpy` give the same values, in the order and shares asked for."""

import itertools
import json
import re
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import recordmill
from recordmill import SchemaError, UsageError
from support import assert_alike, noise, npz, tf_read

pytestmark = pytest.mark.usefixtures("in_sequence")


def loaded(data, split="train", **options):
    return list(recordmill.load(data.path, split, **options).as_numpy_iterator())


def fed(data, split="train", **options):
    return list(data[split].batches(**options))


def cached(data, split="train", **options):
    return loaded(data, split, cache=True, **options)


def ids(batches):
    return [id_ for batch in batches for id_ in batch["id"].tolist()]


ways = pytest.mark.parametrize("read", [loaded, fed, cached])

COLUMNS = ["age", "kids", "port", "paid", "day"]
LISTS = "".join(
    json.dumps(row) + "\n"
    for row in [
        {"ids": [3, 4, 5], "words": ["a"], "xs": [0.5], "some": [1], "y": 1.5},
        {"ids": [], "words": ["b", "c"], "xs": [], "y": 2.5},
        {"ids": [0], "words": [], "xs": [1.0, 2.0], "some": [], "y": 4.0},
    ]
)


@pytest.mark.parametrize(
    "view",
    [
        {},
        {"features": ["kids", "fate"]},
        {"as_supervised": True, "normalize": "unit"},
        {"dense": True, "features": COLUMNS},
        {"dense": True, "features": COLUMNS, "as_supervised": True, "normalize": "train"},
    ],
    ids=str,
)
def test_three_ways_into_a_table(view, people):
    whole = people["val"].to_numpy(**view)
    for read in loaded, fed, cached:
        assert_alike(read(people, "val", batch_size=500, **view), [whole])
    singles = loaded(people, "val", **view)[:3]
    assert_alike(singles, [tf.nest.map_structure(lambda v, n=n: v[n], whole) for n in range(3)])


@pytest.mark.parametrize("normalize", [None, "unit", "per_image", "train"])
def test_three_ways_into_photos(normalize, pets_dataset):
    data = recordmill.open(pets_dataset)
    whole = data["train"].to_numpy(normalize=normalize)
    for read in loaded, fed, cached:
        assert_alike(read(data, batch_size=40, normalize=normalize), [whole])
    pixels, images = data["train"].to_numpy()["image"], whole["image"]
    assert np.array_equal(pixels, [example["image"] for example in data["train"]])
    if normalize == "train":  # The statistics are of the pixels before JPEG smooths their noise.
        np.testing.assert_allclose(images.mean((0, 1, 2), float), 0, atol=0.01)
        np.testing.assert_allclose(images.std((0, 1, 2), float), 1, atol=0.03)
    elif normalize:
        standard = tf.image.per_image_standardization(pixels).numpy()
        assert_alike(images, pixels / np.float32(255) if normalize == "unit" else standard)
    assert whole["height"].tolist() == [40] * 40


@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_pixel_statistics_are_exactly_those_of_train(encoding, arrays):
    source = npz(x=noise(30, 300, 4, 3) // np.array([1, 2, 4], np.uint8))
    data = arrays(source, "a.npz", image="x", encoding=encoding, val_ratio=0.5).data
    pixels, found = data["train"].to_numpy()["x"], data.schema.statistics["x"]
    assert found.count == 15 * 300 * 4
    assert found.channel_means == pytest.approx(pixels.mean((0, 1, 2)), rel=1e-12)
    assert found.channel_stds == pytest.approx(pixels.std((0, 1, 2)), rel=1e-12)


@pytest.mark.parametrize("features", [None, ["ids", "words", "xs"]], ids=str)
def test_lists_are_padded_in_batches_and_whole_in_to_numpy(features, table):
    data = table(LISTS, "t.jsonl").data
    (batch,) = fed(data, batch_size=3, features=features)
    assert_alike(loaded(data, batch_size=3, features=features), [batch])
    assert batch["ids"].tolist() == [[3, 4, 5], [-1, -1, -1], [0, -1, -1]]
    assert batch["words"].tolist() == [["a", ""], ["b", "c"], ["", ""]]
    assert batch["xs"].tolist() == [[0.5, 0], [0, 0], [1, 2]]
    whole = data["train"].to_numpy()
    assert [each.tolist() for each in whole["ids"]] == [[3, 4, 5], [], [0]]
    assert whole["some_present"].tolist() == [True, False, True]


def test_padding_is_not_normalized(table):
    data = table(LISTS, "t.jsonl").data
    for read in loaded, fed:
        (batch,) = read(data, batch_size=3, normalize="unit", features=["xs", "ids"])
        np.testing.assert_allclose(batch["xs"], [[0, 0], [0, 0], [1 / 3, 1]])
        assert batch["ids"][0].tolist() == [3, 4, 5]


def test_the_dense_matrix_is_encoded_and_imputed_from_train(table, tmp_path, caplog):
    (tmp_path / "new.csv").write_text("id,age,kids,port,paid\n7,,,west,\n8,5,0,south,true\n")
    text = "id,age,kids,port,paid,y\n1,10.5,1,north,true,a\n2,,3,south,false,b\n3,19.5,,,false,a\n"
    data = table(text, label="y", key="id", splits={"test": tmp_path / "new.csv"}).data
    columns = ["age", "kids", "port=north", "port=south", "paid"]
    assert recordmill.Preprocessor(data.schema, dense=True).dense_columns == columns
    for read in loaded, fed:
        ((x, y),) = read(data, batch_size=3, dense=True, as_supervised=True)
        assert x.tolist() == [[10.5, 1, 1, 0, 1], [15, 3, 0, 1, 0], [19.5, 2, 0, 0, 0]]
        assert (x.dtype, y.tolist()) == (np.float32, [0, 1, 0])
        (new,) = read(data, "test", batch_size=2, dense=True, normalize="train")
        np.testing.assert_allclose(new[:, :4], [[0, 0, 0, 0], [-10 / 4.5, -2, 0, 1]], rtol=1e-6)
    assert not caplog.records


def test_text_that_the_matrix_cannot_hold_is_refused_with_the_features_to_pass(people):
    with pytest.raises(SchemaError, match=re.escape(f"leave out 'name', pass features={COLUMNS}")):
        people["val"].to_numpy(dense=True)
    assert people["val"].to_numpy(dense=True, features=COLUMNS).shape == (500, 6)


def test_a_category_of_300_values_has_300_columns(table):
    data = table("w\n" + "".join(f"w{n}\n" for n in range(300)), type={"w": "category"}).data
    assert data["train"].to_numpy(dense=True).sum(0).tolist() == [1] * 300


def test_arrays_beside_an_image_are_given_or_left_out_only_when_asked(arrays):
    source = npz(x=noise(2, 4, 4, 3), depth=np.array([0.5, 1.5]), y=np.array([0, 1]))
    train = arrays(source, "a.npz", image="x", label="y").data["train"]
    with pytest.raises(SchemaError, match=r"features=\['x'\] .* features=\['x', 'depth'\]"):
        train.to_numpy(as_supervised=True)
    inputs, _ = train.to_numpy(as_supervised=True, features=["x", "depth"])
    assert inputs["depth"].tolist() == [0.5, 1.5]


def test_large_numbers_keep_their_differences_when_normalized(table):
    data = table("at\n2024-01-01 00:00:00\n2024-01-01 00:00:02\n").data
    for read in loaded, fed:
        assert read(data, batch_size=2, dense=True, normalize="train")[0].tolist() == [[-1], [1]]


@ways
def test_stored_order_is_the_default(read, people):
    stored = [record["id"][0] for record in tf_read(people.path, "train")]
    assert ids(read(people, batch_size=300)) == stored


@ways
def test_shuffled_epochs_are_whole_differ_and_follow_the_seed(read, people):
    def epochs(seed):
        found = ids(read(people, batch_size=300, shuffle=True, seed=seed, epochs=2))
        return found[:2000], found[2000:]

    (first, second), stored = epochs(0), ids(fed(people, batch_size=2000))
    assert sorted(first) == sorted(second) == sorted(stored)
    assert first != second
    assert epochs(0) == (first, second) != epochs(1)
    places = np.argsort(stored)[np.searchsorted(np.sort(stored), first)]
    assert abs(np.corrcoef(places, np.arange(2000))[0, 1]) < 0.1


def test_large_records_shuffle_too_and_a_small_buffer_still_mixes_shards(arrays):
    data = arrays(npz(x=noise(60, 3000), id=np.arange(60)), "a.npz", shards=6).data
    dataset = recordmill.load(data.path, batch_size=60, shuffle=True, seed=3, shuffle_buffer=2)
    first, second = (ids(dataset.as_numpy_iterator()) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(60))
    assert [id_ // 10 for id_ in first] != [id_ // 10 for id_ in second]


@pytest.mark.parametrize("options", [{"readers": 3}, {"deterministic": False}], ids=str)
def test_parallel_readers_lose_nothing(options, people):
    found = ids(loaded(people, batch_size=64, **options))
    assert sorted(found) == sorted(ids(fed(people, batch_size=64)))


@ways
@pytest.mark.parametrize("shuffle", [False, True])
def test_workers_have_disjoint_complete_and_even_shares(read, shuffle, people):
    options = {"batch_size": 100, "shuffle": shuffle, "worker_count": 7, "features": ["id"]}
    shares = [ids(read(people, worker_index=n, **options)) for n in range(7)]
    assert sorted(itertools.chain(*shares)) == sorted(ids(fed(people, batch_size=2000)))
    assert {len(share) for share in shares} == {285, 286}


@ways
def test_drop_remainder_gives_every_worker_as_many_steps(read, people):
    options = {"batch_size": 167, "drop_remainder": True, "worker_count": 3}
    assert [len(read(people, worker_index=n, **options)) for n in range(3)] == [3, 3, 3]


def test_a_worker_may_have_no_example(table):
    data = table("id\n1\n").data
    for read in loaded, fed:
        shares = [ids(read(data, batch_size=1, worker_index=n, worker_count=2)) for n in (0, 1)]
        assert shares == [[1], []]


@pytest.mark.parametrize(
    ("options", "steps", "size"),
    [
        ({}, 500, ()),
        ({"batch_size": 64}, 8, (None,)),
        ({"batch_size": 64, "drop_remainder": True, "epochs": 3}, 21, (64,)),
        ({"batch_size": 64, "shuffle": True, "cache": True}, 8, (None,)),
    ],
    ids=str,
)
def test_the_dataset_knows_its_length(options, steps, size, people):
    dataset = recordmill.load(people.path, "val", features=["age"], **options)
    assert len(dataset) == steps == sum(1 for _ in dataset)
    assert dataset.element_spec == {"age": tf.TensorSpec(size, tf.float32)}


def test_endless_epochs(people):
    dataset = recordmill.load(people.path, "val", batch_size=400, epochs=None)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    for batches in dataset, people["val"].batches(400, epochs=None):
        assert [len(batch["id"]) for batch in itertools.islice(batches, 5)] == [400, 100] * 2 + [
            400
        ]


def test_keras_takes_every_step_of_every_epoch_without_a_warning(people, recwarn):
    options = {"dense": True, "as_supervised": True, "normalize": "train", "shuffle": True}
    options["features"] = COLUMNS
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(recordmill.load(people.path, batch_size=300, **options), epochs=3, verbose=0)
    assert model.optimizer.iterations == 21
    assert not [warning for warning in recwarn if "ran out" in str(warning.message)]


@pytest.mark.parametrize("features", [["label"], ["label", "image"]], ids=str)
def test_a_cache_needs_the_shards_only_once(features, version):
    dataset = recordmill.load(version, batch_size=16, cache=True, features=features)
    first = list(dataset.as_numpy_iterator())
    shutil.rmtree(version)
    assert_alike(list(dataset.as_numpy_iterator()), first)


def test_batches_import_neither_tensorflow_nor_beam(pets_dataset, pets):
    script = (
        "import sys, recordmill; data = recordmill.open(sys.argv[1]); data['val'].to_numpy(); "
        "next(data['val'].batches(4, shuffle=True)); data.preprocess(sys.argv[2]); "
        "print({'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, pets_dataset, pets / "cat/1.jpg"]
    assert subprocess.check_output(command) == b"set()\n"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": 0}, UsageError, "^batch_size: found 0"),
        ({"epochs": 0}, UsageError, "^epochs: found 0"),
        ({"batchsize": 2}, UsageError, "Did you mean 'batch_size'"),
        ({"val_ratio": 0.1}, UsageError, "fixed when it was built"),
        ({"drop_remainder": True}, UsageError, "needs a batch_size"),
        ({"drop_remainder": True, "batch_size": 2001}, UsageError, "too few for one batch"),
        ({"worker_count": 2}, UsageError, "worker_index: found None, expected 0 to 1"),
        ({"worker_count": 2, "worker_index": 2}, UsageError, "worker_index: found 2"),
        ({"features": ["agee"]}, SchemaError, "no feature 'agee'. Did you mean 'age'"),
        ({"features": "age"}, UsageError, "^features: found 'age'"),
        ({"normalize": True}, UsageError, "one of unit, per_image, train"),
        ({"normalize": "per_image"}, UsageError, "found no image"),
        ({"augment": recordmill.Augment(flip=True)}, UsageError, "no image to augment"),
        ({"augment": True}, UsageError, r"recordmill\.Augment"),
    ],
)
def test_wrong_options_are_refused_at_once(options, error, message, people):
    with pytest.raises(error, match=message):
        recordmill.load(people.path, **options)


@ways
def test_each_element_of_a_vector_has_its_own_scale(read, arrays):
    x = np.array([[1, 100, 5], [3, 500, 5], [np.inf, np.nan, 5]])
    data = arrays(npz(x=x), "a.npz").data
    (found,) = read(data, batch_size=3, dense=True, normalize="train")
    assert_alike(found, np.float32([[-1, -1, 0], [1, 1, 0], [0, 0, 0]]))
    (found,) = read(data, batch_size=3, dense=True, normalize="unit")
    assert_alike(found, np.float32([[0, 0, 0], [1, 1, 0], [0.5, 0.5, 0]]))


def test_an_image_has_no_place_in_a_dense_matrix(pets_dataset):
    with pytest.raises(SchemaError, match="feature 'image': found uint8"):
        recordmill.load(pets_dataset, dense=True)


def test_a_cache_is_kept_though_its_last_batch_is_dropped(table):
    data = table("id\n" + "".join(f"{n}\n" for n in range(5003))).data
    batches = recordmill.load(data.path, batch_size=64, cache=True, drop_remainder=True)
    first = ids(batches.as_numpy_iterator())
    shutil.rmtree(data.path)
    assert ids(batches.as_numpy_iterator()) == first == list(range(4992))


def test_an_expected_schema_fixes_what_values_mean(table):
    def build(words, codes):
        rows = "".join(f"{word},m\n" for word in words)
        return table(f"word,sex\n{rows}", map={"sex": codes}).data

    trained = build("bc", {"m": 1}).schema
    with pytest.raises(SchemaError, match=r"'sex': found the --map \{'m': 0\}, expected \{'m': 1"):
        recordmill.load(build("bc", {"m": 0}).path, expect=trained)
    other = build("ab", {"m": 1}).path
    assert len(recordmill.load(other, expect=trained)) == 2
    with pytest.raises(SchemaError, match=r"'word': found the vocabulary \('a', 'b'\)"):
        recordmill.load(other, expect=trained, dense=True)
