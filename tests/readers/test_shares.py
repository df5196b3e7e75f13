"""Workers that divide a split take equal steps, lose no example, and each see every class."""

import itertools

import numpy as np
import pytest

import recordmill
from row_support import build_files

SHUFFLES = [False, True, "global"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """65 rows, stored class by class."""
    rows = "".join(f"{n},{n // 13}\n" for n in range(65))
    folder = tmp_path_factory.mktemp("sorted")
    return build_files(recordmill.Table, folder, f"id,y\n{rows}", label="y").data


def ids(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(("workers", "size"), [(2, 32), (2, 16), (3, 7), (4, 2), (3, 4)])
def test_equal_steps_with_each_example_once(data, shuffle, workers, size):
    options = {"shuffle": shuffle, "worker_count": workers}
    shares = [data["train"].batches(size, worker_index=n, **options) for n in range(workers)]
    for _ in range(2):
        epochs = list(map(ids, shares))
        assert {*map(len, shares), *map(len, epochs)} == {-(-65 // (workers * size))}
        batches = list(itertools.chain(*epochs))
        assert all(0 < len(batch) <= size for batch in batches)
        assert sorted(itertools.chain(*batches)) == list(range(65))


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_load_gives_the_same_steps(data, shuffle):
    options = {"batch_size": 16, "shuffle": shuffle, "worker_count": 2, "worker_index": 1}
    loaded = recordmill.load(data, epochs=2, **options)
    assert ids(loaded) == ids(data["train"].batches(epochs=2, **options))
    assert (len(loaded), list(map(len, ids(loaded)))) == (6, [16, 15, 1] * 2)


@pytest.mark.parametrize("shuffle", [True, "global"])
@pytest.mark.parametrize(("count", "size"), [(65, 1), (2, 8)])
def test_a_worker_with_too_few_examples_for_its_steps_repeats_one(data, shuffle, count, size):
    options = {"shuffle": shuffle, "worker_count": 3}
    shares = [ids(data["train"][:count].batches(size, worker_index=n, **options)) for n in range(3)]
    assert np.shape(shares) == (3, -(-count // 3), 1)
    assert set(np.ravel(shares)) == set(range(count))


def test_a_short_worker_resumes_at_its_last_step(data):
    batches = data["train"].batches(16, shuffle=True, worker_count=2, worker_index=1)
    found = [(batch["id"].tolist(), batches.state_dict()) for batch in batches]
    batches.load_state_dict(found[1][1])
    assert ids(batches) == [found[2][0]]


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_worker_sees_every_class_whether_they_are_sorted_or_alternate(data, shuffle):
    for index in range(2):
        (batch,) = data["train"].batches(33, shuffle=shuffle, worker_count=2, worker_index=index)
        assert (set(batch["y"]), set(batch["id"] % 2)) == ({0, 1, 2, 3, 4}, {0, 1})


def test_a_large_split_is_dealt_in_runs_and_still_whole(table):
    train = table("id\n" + "".join(f"{n}\n" for n in range(16_391))).data["train"]
    shares = (ids(train.batches(9000, worker_count=2, worker_index=n))[0] for n in range(2))
    assert sorted(itertools.chain(*shares)) == list(range(16_391))


def test_without_a_seed_processes_agree_on_the_order(data):
    shards = (recordmill.load(data, shuffle=True).shard(2, n) for n in range(2))
    assert sorted(itertools.chain(*map(ids, shards))) == list(range(65))
    unseeded, seeded = (data["train"].batches(65, shuffle=True, seed=it) for it in (None, 0))
    assert ids(unseeded) == ids(seeded)
