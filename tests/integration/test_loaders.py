"""PyTorch, Grain, WebDataset, Hugging Face datasets and pandas read a dataset, or its export."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import recordmill
from installing import python_with


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    python = python_with("loaders", with_recordmill=True)
    script = Path(__file__).with_name("read_with_loaders.py")

    def read(dataset, way):
        result = tmp_path_factory.mktemp("epochs") / "result.npz"
        subprocess.run([python, script, dataset, way, result], check=True, timeout=300)
        return dict(np.load(result))

    return read


def assert_two_shuffled_epochs(found, split, key):
    stored = split.to_numpy()
    places = [list(stored[key]).index(each) for each in found[key]]
    assert sorted(places) == sorted([*range(len(split))] * 2)
    assert places[: len(split)] not in (places[len(split) :], list(range(len(split))))
    assert found.keys() == stored.keys()
    for name, values in stored.items():
        np.testing.assert_array_equal(found[name], values[places])


@pytest.mark.parametrize("way", ["fork", "spawn", "grain"])
def test_workers_read_every_photo(read, pets_dataset, way):
    split = recordmill.open(pets_dataset)["train"]
    assert_two_shuffled_epochs(read(pets_dataset, way), split, "key")


@pytest.mark.parametrize("way", ["fork", "grain"])
def test_workers_read_every_row(read, table, way):
    rows = "".join(f"{n},{n / 4 if n % 7 else ''},word{n % 5},{n % 2}\n" for n in range(1000))
    data = table(f"id,x,word,y\n{rows}", label="y", shards=3).data
    assert_two_shuffled_epochs(read(data.path, way), data["train"], "id")


def test_with_the_libraries_themselves(tmp_path):
    python, tests = (
        python_with("loaders", with_recordmill=True),
        Path(__file__).with_name("with_loaders.py"),
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "home")}
    options = ["--basetemp", tmp_path / "tests", "-p", "no:cacheprovider"]
    subprocess.run([python, "-m", "pytest", tests, *options], check=True, timeout=600, env=offline)
