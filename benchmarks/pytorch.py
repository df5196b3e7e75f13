"""An epoch in PyTorch, beside torchvision's ImageFolder and WebDataset. See docs/benchmarks.md."""

import argparse
import statistics
import time
from pathlib import Path

import torch
import torchvision
import webdataset
from measure import parsed, report
from photos import make_photos
from torchvision.transforms import v2

import recordmill

SIDE, BATCH = 208, 32


def loaders(photos: Path, work: Path, workers: int) -> dict[str, torch.utils.data.DataLoader]:
    """Each gives shuffled batches of uint8 images with channels first, and their labels."""
    data = recordmill.build(
        recordmill.Images(photos, size=SIDE), work / "for-torch", val_ratio=0, shards=4
    )
    if not (exported := work / "webdataset").exists():
        recordmill.export(data, exported, to="webdataset")
    resize = v2.Compose([v2.Resize((SIDE, SIDE)), v2.PILToTensor()])
    folder = torchvision.datasets.ImageFolder(photos, resize)

    def streamed(decode: object) -> torch.utils.data.DataLoader:
        shards = webdataset.WebDataset(sorted(map(str, exported.glob("*.tar"))), shardshuffle=4)
        pairs = shards.shuffle(1000).to_tuple("jpg", "cls").map_tuple(decode, int)
        return torch.utils.data.DataLoader(pairs, BATCH, num_workers=workers)

    return {
        "Recordmill": data["train"].to_torch().loader(BATCH, shuffle=True, num_workers=workers),
        "ImageFolder": torch.utils.data.DataLoader(folder, BATCH, True, num_workers=workers),
        "WebDataset, its own decoder": streamed(
            lambda it: webdataset.imagehandler("torchrgb8")("jpg", it)
        ),
        "WebDataset, torchvision's decoder": streamed(
            lambda it: torchvision.io.decode_jpeg(
                torch.frombuffer(bytearray(it), dtype=torch.uint8)
            )
        ),
    }


def epoch_seconds(loader: torch.utils.data.DataLoader, count: int) -> float:
    started = time.perf_counter()
    shapes = [images.shape for images, _ in loader]
    seconds = time.perf_counter() - started
    assert (sum(it[0] for it in shapes), shapes[0][1:]) == (count, (3, SIDE, SIDE))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of distinct JPEG photos")
    with parsed(parser) as it:
        photos = make_photos(it.photos, it.work / "photos-12000", 12_000)
        ways = loaders(photos, it.work, workers=2)
        runs = [[epoch_seconds(way, 12_000) for way in ways.values()] for _ in range(it.repeats)]
        seconds = dict(zip(ways, map(statistics.median, zip(*runs, strict=True)), strict=True))
        print(f"  Recordmill: {(ours := seconds.pop('Recordmill')):.2f} s")
        for name, theirs in seconds.items():
            least = 2.5 if name == "ImageFolder" else 1
            report(f"times as fast as {name}, {theirs:.2f} s", theirs / ours, at_least=least)


if __name__ == "__main__":
    main()
