import pickle

import numpy as np
import pyarrow as pa
import pytest

import recordmill
from recordmill.store import shard_reader

EXPRESSIONS = {
    "train[:10%]": lambda train, val: train[:200],
    "train[100:200]": lambda train, val: train[100:200],
    "val[-10%:]": lambda train, val: val[450:],
    "train[33.3%:66.7%]": lambda train, val: train[666:1334],
    "train+val": lambda train, val: train + val,
    "val[-3:] + train[ : 2]": lambda train, val: val[-3:] + train[:2],
    "train[5:5]": lambda train, val: [],
}


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], shard_reader.inflate_member
    monkeypatch.setattr(
        shard_reader,
        "inflate_member",
        lambda data, *rest: sizes.append(len(data)) or read(data, *rest),
    )
    return sizes


@pytest.fixture(scope="module")
def ids(people):
    return [[int(it["id"]) for it in people[name]] for name in ("train", "val")]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_every_reader_gives_an_expressions_examples(people, ids, expression):
    expected, split = EXPRESSIONS[expression](*ids), people[expression]
    assert split["id"].tolist() == expected
    loaded = recordmill.load(people, expression, features=["id"], batch_size=512)
    assert [n for batch in loaded.as_numpy_iterator() for n in batch["id"]] == expected
    shuffled = split.batches(64, shuffle=True, features=["id"])
    assert sorted(n for batch in shuffled for n in batch["id"]) == sorted(expected)


def test_percents_divide_a_split_without_a_gap_or_an_overlap(people):
    parts = [f"val[{n}.3%:{n + 15}.3%]" for n in range(0, 75, 15)]
    parts = ["val[:0.3%]", *parts, "val[-24.7%:]"]
    assert people["+".join(parts)]["id"].tolist() == people["val"]["id"].tolist()


def test_a_slice_reads_only_the_members_that_hold_it(people, bytes_read):
    list(people["train"].records())
    whole = sum(bytes_read)
    bytes_read.clear()
    assert len(list(people["train[1300:1310]"])) == 10
    assert 0 < sum(bytes_read) < whole / 4


def test_a_split_takes_slices_lists_masks_keys_and_features(people, ids):
    train, stored = people["train"], np.array(ids[0])
    scattered = np.random.default_rng(0).integers(-2000, 2000, 300)
    for index in slice(5), slice(None, None, -7), [3, -1, 3], [], scattered, stored % 3 == 0:
        chosen = pickle.loads(pickle.dumps(train[index]))
        assert chosen["id"].tolist() == stored[index].tolist()
        assert chosen[1:3]["id"].tolist() == stored[index][1:3].tolist()
    assert train[str(stored[17])]["name"] == train[17]["name"] == f"name {stored[17]}"
    kids = [int(it["kids"]) if it["kids_present"] else None for it in train[:50]]
    assert train[:50]["kids"].tolist() == kids


def test_a_photo_is_found_by_its_key_without_reading_the_others(pets_dataset, bytes_read):
    train = recordmill.open(pets_dataset)["train"]
    key = train["key"][31]
    bytes_read.clear()
    assert train[key]["key"] == key
    assert len(bytes_read) == 1


def test_arrow_has_nulls_for_what_is_missing(people):
    some = people["val"][:100]
    table = some.to_arrow()
    assert table.column_names == list(some.features)
    assert table["kids"].to_pylist() == some["kids"].tolist()
    assert (table["kids"].type, table["age"].null_count) == (
        pa.int64(),
        np.isnan(some["age"]).sum(),
    )
    assert some[:0].to_arrow().schema == table.schema


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda data: recordmill.load(data, ["train", "val"]), '"train\\+val"'),
        (lambda data: data["train[10:20%]"], "two indices, or two percents"),
        (lambda data: data["train[:120%]"], "percents of up to 100"),
        (lambda data: data["train[3]"], "expected a split such as"),
        (lambda data: data["trian[:5]"], "Did you mean 'train'"),
        (lambda data: data["train"][1.5], "expected an index, a slice"),
        (lambda data: data["train"][1, 2], "expected an index, a slice"),
        (lambda data: data["train"]["a":], "expected an index, a slice"),
        (lambda data: data["train"][[True, False]], "a mask of 2,000 booleans"),
        (lambda data: data["val"][[0, 500]], "val has 500 examples, so index 500 is out of range"),
        (lambda data: data["val"]["agee"], "no feature or key 'agee'. Did you mean 'age'"),
        (lambda data: recordmill.open(data, fold=0), "has no folds"),
        (lambda data: recordmill.open(["out"]), "expected a dataset's path"),
    ],
)
def test_a_wrong_choice_gets_our_own_error(people, choose, message):
    with pytest.raises(recordmill.RecordmillError, match=message):
        choose(people)
    assert 5 not in people
