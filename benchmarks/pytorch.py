"""An epoch in PyTorch, beside torchvision's ImageFolder and WebDataset."""

import functools
from pathlib import Path

import inputs
import torch
import torchvision
import webdataset
from measure import Bench
from torchvision.transforms import v2

import recordmill

SIDE, BATCH = 208, 32


def loaders(photos: Path, work: Path, workers: int) -> dict[str, torch.utils.data.DataLoader]:
    """Each gives shuffled batches of uint8 images with channels first, and their labels."""
    data = recordmill.build(
        recordmill.Images(photos, size=SIDE), work / "built-photos", val_ratio=0, shards=4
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


def epoch(loader: torch.utils.data.DataLoader) -> None:
    shapes = [images.shape for images, _ in loader]
    assert (sum(it[0] for it in shapes), shapes[0][1:]) == (12_000, (3, SIDE, SIDE))


def run(bench: Bench) -> None:
    ways = loaders(inputs.photos(bench, 12_000), bench.work, workers=2)
    title = "A shuffled epoch of 12,000 photos in PyTorch"
    bench.compare(title, {name: functools.partial(epoch, it) for name, it in ways.items()})
