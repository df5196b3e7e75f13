"""Near-duplicates: accuracy beside pHash, and what the search costs. See docs/benchmarks.md."""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import parsed, report, run_once, side_by_side
from photos import link_some, make_photos, make_thumbnails
from PIL import Image, ImageEnhance, ImageOps

BUILD = [sys.executable, "-m", "recordmill"]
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


def accuracy(source: Path, work: Path) -> None:
    """A folder holds a photo and its copies. Any pair from two folders counts as false."""
    photos, folder, output = sorted(source.rglob("*.jpg")), work / "altered", work / "output"
    with ProcessPoolExecutor() as pool:
        if not folder.exists():
            list(pool.map(alter, photos, [folder] * len(photos), chunksize=50))
        files = sorted(folder.glob("*/*.jpg"))
        bits = np.array(list(pool.map(phash, files, chunksize=200)))
    shutil.rmtree(output, ignore_errors=True)
    run_once([*BUILD, "images", folder, output, "--size=64", "--labels=none"])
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


def overhead(source: Path, work: Path, repeats: int) -> None:
    distinct = ["--size=208", "--labels=none"]
    many = make_photos(source, work / "photos-12000", 12_000)
    for title, folder, flags in (
        ("The given photos", source, distinct),
        ("200 photos", link_some(many, work / "photos-200", 200), distinct),
        ("12,000 photos, each with five near-duplicates", many, distinct),
        (
            "60,000 JPEGs of 32x32",
            make_thumbnails(source, work / "thumbnails-jpg", 60_000, "jpg"),
            [],
        ),
    ):
        print(title)
        build = ["images", folder, work / "output", *flags]
        commands = {
            "group": [*BUILD, *build],
            "off": [*BUILD, *build, "--near-duplicates=off"],
        }
        searching, off = side_by_side(commands, work / "output", repeats).values()
        report("times the time of off", searching.seconds / off.seconds, at_most=1.1)


def draw_crops(photos: list[Path], seed: int, path: Path) -> None:
    """Save 10,000 random crops at 32x32. The last 100 are the first 100, cropped by 5% a side."""
    random, crops, copies = np.random.default_rng(seed), [], []
    for photo in random.choice(photos, 500):
        image = Image.open(photo).convert("L").resize((256, 256))
        for _ in range(20):
            width, height = random.uniform(64, 160, 2)
            left, top = random.uniform(0, 256 - width), random.uniform(0, 256 - height)
            crops.append(image.resize((32, 32), box=(left, top, left + width, top + height)))
            inner = left + width / 20, top + height / 20, left + width * 0.95, top + height * 0.95
            copies += [image.resize((32, 32), box=inner)] if len(copies) < 100 else []
    np.savez(path, x=np.stack(crops[:-100] + copies))


def scaling(source: Path, work: Path, repeats: int) -> None:
    photos, output, seconds = sorted(source.rglob("*.jpg")), work / "output", []
    (folder := work / "crops").mkdir(exist_ok=True)
    paths = [folder / f"{n:03d}.npz" for n in range(101)]
    with ProcessPoolExecutor() as pool:
        if not paths[-1].exists():
            list(pool.map(draw_crops, [photos] * 101, range(101), paths))
    for count in 1, 10, 100:
        print(f"{count * 10_000:,} images")
        shutil.rmtree(some := work / "some", ignore_errors=True)
        some.mkdir()
        for path in paths[:count]:
            (some / path.name).hardlink_to(path)
        build = [*BUILD, "arrays", some, output, "--image=x"]
        commands = {"group": build, "off": [*build, "--near-duplicates=off"]}
        on, off = side_by_side(commands, output, repeats).values()
        seconds.append((on.seconds, on.seconds - off.seconds))
        run_once(build)
        planted = {
            frozenset((f"{it.name}:{n}", f"{it.name}:{9900 + n}"))
            for it in paths[:count]
            for n in range(100)
        }
        print(f"  found {len(planted & pairs_in(output)) / len(planted):.2%} of the planted copies")
    (some / paths[-1].name).hardlink_to(paths[-1])
    print(f"  1% more on a later night: {run_once(build).seconds:.1f} s")
    for what, small, large in zip(("the build", "the search alone"), *seconds[1:], strict=True):
        report(f"times the time of {what}, from 100,000 to a million", large / small, at_most=15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "overhead", "scaling"])
    parser.add_argument("photos", type=Path, help="a folder of distinct JPEG photos")
    with parsed(parser) as it:
        if it.part == "accuracy":
            accuracy(it.photos, it.work)
        elif it.part == "overhead":
            overhead(it.photos, it.work, it.repeats)
        else:
            scaling(it.photos, it.work, it.repeats)


if __name__ == "__main__":
    main()
