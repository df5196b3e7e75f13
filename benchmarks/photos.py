"""Photos to JPEGs of 208x208, beside Hugging Face datasets, Daft, LitData and a bare pool."""

import tempfile
from pathlib import Path

import inputs
import numpy as np
from measure import PYTHON, Bench
from PIL import Image, ImageOps

import recordmill

SIDE = 208
RIVALS = {"Hugging Face datasets": "hugging_face", "Daft": "daft", "LitData": "litdata"}


def run(bench: Bench) -> None:
    many, large = inputs.photos(bench, 12_000), inputs.photos(bench, 100, "large_photos")
    for title, folder in ("12,000 photos", many), ("100 photos of 12 megapixels", large):
        # The large ones are all near-duplicates of two, and so cannot be split without a leak.
        flags = ["--val-ratio=0"] if folder == large else []
        ways = {"Recordmill": bench.build("images", folder, "--size", SIDE, *flags)}
        for name, script in RIVALS.items():
            ways[name] = bench.peer(f"run_{script}.py", folder, bench.output, group="rivals")
        bench.compare(title, ways | {"A bare pool": bench.peer("bare_pool.py", folder)})
    sizes = {f"{n:,} photos": inputs.photos(bench, n) for n in (200, 1200)}
    ways = {name: bench.build("images", it, "--size", SIDE) for name, it in sizes.items()}
    bench.compare("Fewer photos", {"Importing Beam": [PYTHON, "-c", "import apache_beam"]} | ways)
    for folder in many, bench.data / "large_photos":
        print(f"The worst photo of {folder.name}, against Pillow: {worst_psnr(folder):.1f} dB")


def worst_psnr(photos: Path) -> float:
    """Compare raw stored pixels with Pillow's full-size decode and bicubic resize."""
    with tempfile.TemporaryDirectory() as output:
        source = recordmill.Images(photos, size=SIDE, encoding="raw", labels="none")
        examples = recordmill.build(source, output, val_ratio=0, max_rejects=0)["train"]
        return min(_psnr(each["image"], photos / each["key"]) for each in examples)


def _psnr(pixels: np.ndarray, path: Path) -> float:
    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo).convert("RGB")
    reference = np.asarray(upright.resize(pixels.shape[1::-1], Image.Resampling.BICUBIC))
    error = np.mean((pixels.astype(np.float32) - reference) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf
