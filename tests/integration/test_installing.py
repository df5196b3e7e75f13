"""Installs without TensorFlow or with an older one, and these tests without their programs."""

import os
import re
import socket
import subprocess
import sys

import pytest

import installing
from support import rows

READ = """
import importlib.util, recordmill
print(importlib.util.find_spec("tensorflow"), importlib.util.find_spec("keras"))
print(sum(len(batch["image"]) for batch in recordmill.open("photos")["train"].batches(16)))
try:
    recordmill.load("photos")
except recordmill.UsageError as error:
    print(error)
"""

TRAIN = """
import keras, recordmill, tensorflow
train = recordmill.load("photos", batch_size=8, as_supervised=True, normalize="unit")
model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(train, verbose=0)
print(tensorflow.__version__, int(model.optimizer.iterations))
"""


def test_it_builds_and_trains_beside_an_older_tensorflow_and_behind_a_proxy(pets, tmp_path):
    version = "2.19" if sys.version_info < (3, 13) else "2.20"
    python = installing.python_beside(f"tensorflow=={version}.*", tmp_path)
    build = "-m", "recordmill", "images", pets, "photos", "--size", "32"
    in_processes = "--workers", "2", "--", "--direct_running_mode=multi_processing"
    with socket.socket() as refusing:  # It has a port, but does not listen.
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        environment = os.environ | {"https_proxy": proxy, "http_proxy": proxy, "no_proxy": ""}
        for arguments in (*build, *in_processes), ("-c", TRAIN):
            done = subprocess.run(
                [python, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
    assert re.fullmatch(rf"{version}\.\d+ 5\n", done.stdout)


def test_only_load_and_augmenting_need_tensorflow(pets, tmp_path):
    python = installing.python_with_wheel("xlsx", tmp_path)

    def run(*arguments, status=0):
        done = subprocess.run([python, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    (tmp_path / "rows.csv").write_text(rows(0, 50))
    for command in [
        ["images", pets, "photos", "--size", "32"],
        ["table", "rows.csv", "rows", "--label", "kind"],
        ["verify", "photos"],
        ["report", "rows"],
        ["export", "rows", "--to", "parquet"],
    ]:
        run("-m", "recordmill", *command)
    found, examples, error = run("-c", READ).splitlines()
    assert (found, examples) == ("None None", "40")
    assert error.startswith("recordmill.load needs TensorFlow, which is not installed. Run `pip")
    sheet = ["head", "photos", "--image", "sheet.png", "--augment", "flip"]
    assert "--augment needs TensorFlow" in run("-m", "recordmill", *sheet, status=2)


@pytest.mark.parametrize("processes", ["0", "1"])
def test_missing_programs_are_named_before_any_test_runs(processes, tmp_path):
    files = [f"tests/integration/test_{name}.py" for name in ("page_in_browsers", "runners")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--numprocesses", processes, *files],
        cwd=installing.ROOT,
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == pytest.ExitCode.USAGE_ERROR, done.stdout
    assert not re.search("passed|failed|error", done.stdout.splitlines()[-1])
    assert "Chromium (chromium or " in done.stderr
    assert "Java 17 (java), for test_runners.py" in done.stderr
