"""Every command and block of Python in the manual runs, one after another."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import recordmill
from annotation_support import CAT, HEIGHT, WIDTH, coco, mask_file, photo, voc
from recordmill.cli.app import app
from recordmill.cli.main import main
from recordmill.schemas.recipe_file import from_toml
from support import draw_photos, recording, tone, write

pytestmark = pytest.mark.usefixtures("in_process")

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = [name for name in app if not name.startswith("-")]


def blocks(language):
    found = (re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES)
    return [block for each in found for block in each]


def test_the_documented_code_runs(pets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pets, "photos")
    Path("people.csv").write_text("id,sex,age,survived\n1,male,22,0\n2,female,,1\n3,male,4.5,1\n")
    np.savez("digits.npz", x=np.zeros((5, 4, 4), np.uint8), y=[0, 1, 0, 1, 0])
    write(
        "speech",
        {f"{w}/{n}.wav": recording(tone(pitch=200 + n)) for w in ("no", "yes") for n in (1, 2)},
    )
    rows = "".join(f"{n},IP_{n // 2},{30 + n},male,{n % 2}\n" for n in range(8))
    write(
        draw_photos("skin", [f"train/{n}.jpg" for n in range(8)]),
        {"train.csv": f"image_name,patient_id,age,sex,target\n{rows}"},
    )
    name, mask = "BloodImage_00000", mask_file(np.full((HEIGHT, WIDTH, 3), (9, 0, 0)))
    write("bccd", {f"JPEGImages/{name}.jpg": photo(), f"Annotations/{name}.xml": voc([CAT])})
    write(".", {"val2017/1.jpg": photo(), "instances_val2017.json": coco({"1.jpg": [CAT]})})
    write(".", {"frames/1.jpg": photo(), "labels/1_L.png": mask, "class_dict.csv": "road,9,0,0"})
    Path("pairs.csv").write_text("left,right,same\nphotos/cat/1.jpg,photos/dog/1.jpg,0\n")
    Path("mnist.csv").write_text(
        "label" + "".join(f",pixel{n}" for n in range(784)) + "\n1" + ",0" * 784
    )
    Path("corrections.csv").write_text("key,label,exclude\ncat/17.jpg,dog,\ndog/3.jpg,,true\n")
    Path("predictions.csv").write_text("key,cat,dog\ncat/1.jpg,0.98,0.02\ncat/17.jpg,0.04,0.96\n")
    days = "".join(f"2024-01-{n:02},{n}.5\n" for n in range(1, 31))
    Path("sales.csv").write_text(f"day,sold\n{days}")
    Path("signals.bin").write_bytes(bytes(16 + 3 * 514))
    with tf.io.TFRecordWriter("old.tfrecord") as writer:
        example = tf.train.Example()
        example.features.feature["image"].bytes_list.value.append(bytes(208 * 208 * 3))
        example.features.feature["label"].int64_list.value.append(1)
        writer.write(example.SerializeToString())
    pattern = rf"^(?:\./run_local\.sh|recordmill) ((?:{'|'.join(COMMANDS)}) [^#\n]*)"
    commands = re.findall(pattern, "".join(blocks("sh")).replace("\\\n", ""), re.MULTILINE)
    assert {command.split()[0] for command in commands} == set(COMMANDS)
    for command in commands:
        if command.startswith("images") and "--keep" in command:  # The nightly run.
            draw_photos("photos", ["cat/new.jpg"])
        assert main(shlex.split(command)) == 0, command
    for block in blocks("python"):
        exec(block, {})
    assert len(recordmill.open("composed")["train"]) == 40
    (recipe,) = blocks("toml")
    assert from_toml(recipe.encode(), "docs").source.width == 208
