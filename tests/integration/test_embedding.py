"""`--embed`, in an environment that has its extra."""

import subprocess
from pathlib import Path

from installing import python_with


def test_with_a_real_model(tmp_path):
    python = python_with("embedding", with_recordmill=True)
    tests = Path(__file__).with_name("with_embedding.py")
    options = ["--basetemp", tmp_path / "tests", "-p", "no:cacheprovider"]
    subprocess.run([python, "-m", "pytest", tests, *options], check=True, timeout=900)
