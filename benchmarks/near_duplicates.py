"""Near-duplicates: accuracy beside pHash, and what the search costs."""

import json
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import inputs
import numpy as np
from measure import Bench, run_once
from PIL import Image, ImageEnhance, ImageOps

ALTERED: dict[str, Callable[[Image.Image], Image.Image]] = {
    "recompressed": lambda it: it,
    "rescaled": lambda it: it.resize((it.width // 2, it.height // 2)),
    "mirrored": ImageOps.mirror,
    "gray": lambda it: it.convert("L"),
    "brightened": lambda it: ImageEnhance.Brightness(it).enhance(1.3),
    "cropped": lambda it: ImageOps.crop(it, (it.width // 20, it.height // 20)),
    "cropped on one side": lambda it: it.crop((it.width // 20, 0, it.width, it.height)),
}
PHASH_DISTANCES = 10, 14
COSINES = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(32) + 0.5) / 32)


def phash(path: Path) -> np.ndarray:
    """The usual 64 bits: which of the lowest DCT terms of a 32x32 thumbnail are over the median."""
    gray = Image.open(path).convert("L").resize((32, 32), Image.Resampling.LANCZOS)
    terms = (COSINES @ np.asarray(gray, float) @ COSINES.T).ravel()
    return np.where(terms > np.median(terms), 1, -1).astype(np.float32)


def alter(photo: Path, folder: Path) -> None:
    (folder / photo.stem).mkdir(parents=True)
    shutil.copy(photo, folder / photo.stem / "original.jpg")
    for name, change in ALTERED.items():
        quality = 30 if name == "recompressed" else 85
        change(Image.open(photo).convert("RGB")).save(
            folder / photo.stem / f"{name}.jpg", quality=quality
        )


def pairs_in(output: Path) -> set[frozenset[str]]:
    lines = (output / "latest/near_duplicates.jsonl").read_text().splitlines()
    return {frozenset((it["a"], it["b"])) for it in map(json.loads, lines)}


def accuracy(bench: Bench) -> None:
    """A folder holds a photo and its copies. Any pair from two folders counts as false."""
    photos, folder, output = inputs.originals(bench), bench.work / "altered", bench.output
    with ProcessPoolExecutor() as pool:
        if not folder.exists():
            list(pool.map(alter, photos, [folder] * len(photos), chunksize=50))
        files = sorted(folder.glob("*/*.jpg"))
        bits = np.array(list(pool.map(phash, files, chunksize=200)))
    shutil.rmtree(output, ignore_errors=True)
    run_once(bench.build("images", folder, "--size=64", "--labels=none"))
    found, keys = {"Recordmill": pairs_in(output)}, [str(it.relative_to(folder)) for it in files]
    for most in PHASH_DISTANCES:
        near = ((a, np.flatnonzero(bits[:a] @ bits[a] >= 64 - 2 * most)) for a in range(len(keys)))
        found[f"pHash within {most} bits"] = {
            frozenset((keys[a], keys[b])) for a, bs in near for b in bs
        }
    for method, pairs in found.items():
        stems = [frozenset(key.partition("/")[0] for key in pair) for pair in pairs]
        false = {each for each in stems if len(each) > 1}
        precision = sum(len(each) == 1 for each in stems) / len(stems)
        print(
            f"{method}: precision {precision:.4f}; {len(false)} pairs of different photos", end=""
        )
        print(f" among {len(photos):,}, such as {sorted(map(sorted, false))[:3]}")
        for name in ALTERED:
            wanted = {
                frozenset((f"{it.stem}/original.jpg", f"{it.stem}/{name}.jpg")) for it in photos
            }
            print(f"  {name:22}{len(wanted & pairs) / len(wanted):8.2%}")


def run(bench: Bench) -> None:
    accuracy(bench)
    for title, folder, *flags in (
        (
            "12,000 photos with five near-duplicates each",
            inputs.photos(bench, 12_000),
            "--size=208",
        ),
        ("50,000 near-identical frames", inputs.frames(bench, 50_000), "--val-ratio=0"),
    ):
        build = bench.build("images", folder, *flags)
        bench.compare(
            title, {"With the search": build, "Without": [*build, "--near-duplicates=off"]}
        )
