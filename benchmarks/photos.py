"""Makes any number of distinct photos from a folder of them, with about the same sizes."""

import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, JpegImagePlugin


def originals_in(source: Path) -> list[Path]:
    return sorted(p for p in source.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))


def make_photos(source: Path, folder: Path, count: int) -> Path:
    """Fill `folder` with `count` JPEGs in two class folders, unless an earlier run has."""
    done = folder / ".done"
    if not done.exists():
        originals = originals_in(source)
        if not originals:
            raise SystemExit(f"{source} holds no JPEG files.")
        jobs = [
            (original, number // len(originals), folder / "ab"[number % 2] / f"{number}.jpg")
            for number, original in zip(range(count), itertools.cycle(originals))
        ]
        with ProcessPoolExecutor() as pool:
            list(pool.map(_vary, *zip(*jobs, strict=True), chunksize=100))
        done.touch()
    return folder


def link_some(source: Path, folder: Path, count: int) -> Path:
    """Fill `folder` with `count` of the photos that `make_photos` made, evenly spread."""
    photos = sorted(source.glob("*/*.jpg"))
    for photo in photos[:: len(photos) // count][:count]:
        link = folder / photo.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.hardlink_to(photo)
    return folder


def _vary(original: Path, variant: int, target: Path) -> None:
    """Save a slightly cropped, maybe mirrored copy, at the original's own JPEG quality."""
    with Image.open(original) as photo:
        settings = {
            "qtables": photo.quantization,
            "subsampling": JpegImagePlugin.get_sampling(photo),
        }
        # Cropping by whole JPEG blocks keeps the file's size close to the original's.
        left = min(variant // 2 % 3 * 16, photo.width // 2)
        bottom = photo.height - min(variant // 6, photo.height // 2)
        copy = photo.crop((left, 0, photo.width, bottom))
    copy = copy.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if variant % 2 else copy
    target.parent.mkdir(parents=True, exist_ok=True)
    copy.save(target, **settings)


def make_thumbnails(source: Path, folder: Path, count: int, suffix: str) -> Path:
    """Fill `folder` with `count` distinct 32x32 crops in ten class folders, like CIFAR-10."""
    done = folder / ".done"
    if not done.exists():
        photos = sorted(source.rglob("*.jpg"))
        small = [Image.open(photo).convert("RGB").resize((48, 48)) for photo in photos]
        for number in range(count):
            top, left = divmod(number // len(small) * 7 % 17**2, 17)
            path = folder / f"class{number % 10}" / f"{number}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            small[number % len(small)].crop((left, top, left + 32, top + 32)).save(path)
        done.touch()
    return folder
