"""Ultralytics, torchvision and pycocotools read annotations as Recordmill does, and its exports."""

import os
import subprocess
from pathlib import Path

from installing import python_with


def test_with_each_formats_own_reader(tmp_path):
    python = python_with("loaders", with_recordmill=True)
    tests = Path(__file__).with_name("with_annotation_readers.py")
    offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path)}
    options = ["--basetemp", tmp_path / "tests", "-p", "no:cacheprovider"]
    subprocess.run([python, "-m", "pytest", tests, *options], check=True, timeout=300, env=offline)
