"""`batches` gives whole epochs to a loop, to `next` and to Keras."""

import itertools

import keras
import numpy as np
import pytest

import recordmill
from support import npz

pytestmark = pytest.mark.usefixtures("in_sequence")

IDS = list(range(280))  # Eight batches of 32, and one of 24.


@pytest.fixture(scope="module")
def split(tmp_path_factory, in_sequence):
    folder = tmp_path_factory.mktemp("numbered")
    (folder / "a.npz").write_bytes(npz(x=np.float32(IDS)[:, None], y=np.array(IDS) % 2))
    source = recordmill.Arrays(folder / "a.npz", label="y")
    return recordmill.build(source, folder / "out", val_ratio=0, shards=2)["train"]


def ids(batches):
    return [int(id_) for batch in batches for id_ in batch["x"][:, 0]]


class Recorder(keras.Model):
    """Records the examples of each epoch, and the sum of their weights."""

    def __init__(self):
        super().__init__()
        self.seen, self.weight = np.empty(0, int), 0
        self.compile(loss="mse", run_eagerly=True)

    def call(self, x):
        return x

    def train_step(self, data):
        x, _, weights = keras.utils.unpack_x_y_sample_weight(data)
        self.seen = np.append(self.seen, x.numpy().astype(int))
        self.weight += 0 if weights is None else weights.numpy().sum()
        return {}

    def epochs(self, batches, count=3, **options):
        self.seen = self.seen[:0]
        self.fit(batches, epochs=count, verbose=0, **options)
        return self.seen.reshape(count, -1).tolist()


def assert_whole_and_different(epochs):
    assert [sorted(epoch) for epoch in epochs] == [IDS] * len(epochs)
    batches = [{frozenset(epoch[at : at + 32]) for at in IDS[::32]} for epoch in epochs]
    assert not any(one & other for one, other in itertools.combinations(batches, 2))


@pytest.mark.parametrize(
    ("options", "length"),
    [
        ({}, 9),
        ({"drop_remainder": True}, 8),
        ({"epochs": 3}, 27),
        ({"worker_index": 1, "worker_count": 2}, 5),
    ],
    ids=str,
)
def test_every_loop_has_the_length(options, length, split):
    batches = split.batches(32, **options)
    assert len(batches) == length == sum(1 for _ in batches) == sum(1 for _ in batches)


@pytest.mark.parametrize("seed", [None, 5])
def test_every_loop_is_whole_and_newly_shuffled(seed, split):
    batches = split.batches(32, shuffle=True, seed=seed)
    epochs = [ids(batches) for _ in range(3)]
    assert_whole_and_different(epochs)
    at_once = ids(split.batches(32, shuffle=True, seed=seed, epochs=3))
    assert at_once == [*itertools.chain(*epochs)]


def test_next_steps_through_one_epoch_beside_any_loop(split):
    batches, stored = split.batches(32), ids([split.to_numpy()])
    first = next(batches)
    assert ids(batches) == stored
    assert ids([first, *(next(batches) for _ in range(8))]) == stored
    assert next(batches, "end") == "end"
    assert ids(batches) == stored


def test_endless_batches_go_on_where_they_were(split):
    batches = split.batches(32, shuffle=True, epochs=None)
    thirds = [ids(itertools.islice(batches, 3)) for _ in range(6)]
    assert_whole_and_different([[*itertools.chain(*thirds[n : n + 3])] for n in (0, 3)])
    assert batches
    with pytest.raises(TypeError, match="epochs=None"):
        len(batches)
    batches.close()
    assert next(batches, "end") == "end"


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({}, {}),
        ({}, {"shuffle": False}),
        ({}, {"steps_per_epoch": 9}),
        ({"epochs": 3}, {"steps_per_epoch": 9}),
        ({"epochs": None}, {"steps_per_epoch": 9}),
    ],
    ids=str,
)
def test_keras_trains_on_whole_and_newly_shuffled_epochs(options, fitting, split):
    batches = split.batches(32, as_supervised=True, shuffle=True, **options)
    assert_whole_and_different(Recorder().epochs(batches, **fitting))


def test_an_epoch_is_whole_after_a_fit_that_stopped_halfway(split):
    batches, model = split.batches(4, as_supervised=True, shuffle=True), Recorder()
    model.epochs(batches, 1, steps_per_epoch=5)
    assert_whole_and_different(model.epochs(batches, 2))


def test_keras_takes_class_weights_and_predicts_in_stored_order(split):
    batches, model = split.batches(32, as_supervised=True), Recorder()
    assert [sorted(each) for each in model.epochs(batches, class_weight={0: 1, 1: 3})] == [IDS] * 3
    assert model.weight == 3 * (140 + 140 * 3)
    assert model.predict(batches, verbose=0)[:, 0].tolist() == ids([split.to_numpy()])


def test_a_compiled_model_takes_every_step(split, recwarn):
    model, batches = (
        keras.Sequential([keras.layers.Dense(1)]),
        split.batches(32, as_supervised=True),
    )
    model.compile("adam", "mse")
    model.fit(batches, validation_data=batches, epochs=3, verbose=0)
    assert model.optimizer.iterations == 27
    assert not [warning for warning in recwarn if "ran out" in str(warning.message)]
