"""Draws a few shapes, builds a dataset from them, and reads it back with tf.data."""

import argparse
import os
import random
import shlex
import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageDraw

import recordmill

SIDES = {"triangle": 3, "square": 4, "circle": 60}


def draw_shapes(folder: Path, each: int = 40) -> None:
    """Draw JPEGs of varying sizes, in a folder for each class."""
    chance = random.Random(0)
    for name, sides in SIDES.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            size = chance.randint(100, 200), chance.randint(100, 200)
            image = Image.new("RGB", size, tuple(chance.choices(range(160, 256), k=3)))
            circle = size[0] / 2, size[1] / 2, chance.uniform(25, 45)
            color = tuple(chance.choices(range(140), k=3))
            ImageDraw.Draw(image).regular_polygon(circle, sides, chance.uniform(0, 90), color)
            image.save(folder / name / f"{number}.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the photos and the dataset go")
    parser.add_argument("--command", default="recordmill", help="how to run Recordmill")
    arguments = parser.parse_args()
    photos, dataset = (os.path.relpath(arguments.folder / name) for name in ("shapes", "dataset"))

    def spelled(*words: str) -> str:
        return shlex.join([arguments.command, *words])

    draw_shapes(Path(photos))
    build = ["images", photos, dataset, "--size", "64"]
    print(f"Drew some shapes in {photos}. Building a dataset:\n\n$ {spelled(*build)}", flush=True)
    subprocess.run([sys.executable, "-m", "recordmill", *build], check=True)

    print(f"\n>>> recordmill.load({dataset!r}, 'train', batch_size=32, shuffle=True)", flush=True)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for batch in recordmill.load(dataset, "train", batch_size=32, shuffle=True):
        print(f"images {batch['image'].shape}, labels {batch['label'].numpy()[:8]} ...")

    print("\nTry next:")
    for words in (
        ["report", dataset],
        ["head", dataset],
        ["verify", dataset],
        ["images", "YOUR_PHOTOS", "out", "--size", "224", "--dry-run"],
        ["images", "--help"],
    ):
        print(f"  {spelled(*words)}")


if __name__ == "__main__":
    main()
