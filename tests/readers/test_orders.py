import itertools
import json
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import recordmill
from recordmill.errors import UsageError
from recordmill.store import shard_reader, split_reader

LOOP = """
import json, os, signal, sys, recordmill
batches = recordmill.open(sys.argv[1])["train"].batches(8, shuffle=True, features=["key"])
for epoch in range(3):
    for step, batch in enumerate(batches):
        print(json.dumps([batch["key"].tolist(), batches.state_dict()]), flush=True)
        if (epoch, step) == (1, 1):
            os.kill(os.getpid(), signal.SIGKILL)
"""


def ids(batches, name="id"):
    return [batch[name].tolist() for batch in batches]


def test_a_killed_loop_goes_on_as_if_it_had_lived(pets_dataset):
    killed = subprocess.run([sys.executable, "-c", LOOP, pets_dataset], capture_output=True)
    before, states = zip(*map(json.loads, killed.stdout.splitlines()), strict=True)
    assert (killed.returncode, states[-1]["epoch"], states[-1]["step"]) == (-signal.SIGKILL, 1, 2)
    train = recordmill.open(pets_dataset)["train"]
    resumed = train.batches(8, shuffle=True)
    resumed.load_state_dict(states[-1])
    rest, last = ids(resumed, "key"), ids(resumed, "key")
    undisturbed = train.batches(8, shuffle=True, seed=states[0]["seed"], epochs=3)
    assert len(rest) == 3
    assert [*before, *rest, *last] == ids(undisturbed, "key")


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"balance": True}], ids=str)
def test_resuming_does_not_read_what_it_skips(people, monkeypatch, options):
    monkeypatch.setattr(split_reader, "_MIXED_MEMBERS", 1)
    batches = people["train"].batches(50, seed=1, features=["id"], **options)
    read, unpack = [], shard_reader.inflate_member
    monkeypatch.setattr(shard_reader, "inflate_member", lambda *it: read.append(1) or unpack(*it))
    found = [(batch["id"].tolist(), batches.state_dict()) for batch in batches]
    whole = len(read)
    batches.load_state_dict(found[-3][1])
    assert ids(batches) == [each for each, _ in found[-2:]]
    assert len(read) - whole < whole / 2


@pytest.mark.parametrize("balance", [False, True])
def test_a_global_order_is_the_same_for_any_number_of_workers(people, monkeypatch, balance):
    monkeypatch.setattr(split_reader, "_MIXED_MEMBERS", 2)
    val, options = people["val+train[:100]"], {"shuffle": "global", "seed": 3, "balance": balance}

    def shares(count):
        options.update(worker_count=count, features=["id"], epochs=2)
        return [val.batches(12 // count, worker_index=n, **options) for n in range(count)]

    def dealt_back(workers):
        return [np.ravel(step, "F").tolist() for step in zip(*map(ids, workers), strict=True)]

    alone = dealt_back(shares(1))
    assert alone[:50] != alone[50:]
    assert dealt_back(shares(3)) == alone
    (first,) = shares(1)
    list(itertools.islice(first, 57))
    for worker in (workers := shares(4)):
        worker.load_state_dict(first.state_dict())
    assert dealt_back(workers) == alone[57:]
    loaded = recordmill.load(people, val.name, batch_size=3, worker_index=1, **options)
    assert ids(loaded.as_numpy_iterator()) == [step[1::4] for step in alone]


def test_workers_with_seeds_of_their_own_still_share_nothing(people):
    options = {"shuffle": True, "worker_count": 2, "features": ["id"]}
    shares = (people["val"].batches(250, seed=n, worker_index=n, **options) for n in range(2))
    assert len({n for share in shares for n in ids(share)[0]}) == 500


def test_a_state_of_other_batches_is_refused(people):
    state = people["train"].batches(8, shuffle=True).state_dict()
    for batches, message in (
        (people["train"].batches(16, shuffle=True), "global_batch_size=8"),
        (people["train"].batches(8), "shuffle=True"),
        (people["train[1:]"].batches(8, shuffle=True), "examples="),
    ):
        with pytest.raises(UsageError, match=message):
            batches.load_state_dict(state)


def test_balance_draws_classes_evenly_and_spreads_the_repeats(table, monkeypatch):
    monkeypatch.setattr(split_reader, "_MIXED_MEMBERS", 64)
    labels = ["rare"] + ["some"] * 59 + ["most"] * 540
    data = table("id,y\n" + "".join(f"{n},{y}\n" for n, y in enumerate(labels)), label="y").data
    batches = data["train"].batches(600, balance=True, seed=0)
    first, second = (ids(batches)[0] for _ in range(2))
    assert Counter(labels[n] for n in first) == dict.fromkeys(labels, 200)
    times = Counter(first)
    assert {times[n] for n in range(1, 60)} == {3, 4}
    assert {times[n] for n in range(60, 600)} == {0, 1}
    assert set(first) != set(second)
    assert max(len(list(run)) for _, run in itertools.groupby(first)) < 100
    loaded = recordmill.load(data, batch_size=600, balance=True, seed=0, epochs=2)
    assert ids(loaded.as_numpy_iterator()) == [first, second]
    assert data.class_weights() == pytest.approx({0: 200 / 540, 1: 200, 2: 200 / 59})
    with pytest.raises(UsageError, match="cache repeats the first epoch"):
        recordmill.load(data, balance=True, cache=True)
