"""Speed and memory of array builds, beside stock Beam. See docs/benchmarks.md."""

import argparse
import sys
from pathlib import Path

import numpy as np
from measure import parsed, report, side_by_side
from PIL import Image

PEER = Path(__file__).parent / "peers" / "stock_beam_cifar.py"
COUNT = 50_000


def make_sources(photos: Path, work: Path) -> None:
    """Write CIFAR-10's five batches, of crops of small photos, and the same as .npy files."""
    random = np.random.default_rng(0)
    files = sorted(photos.rglob("*.jpg"))
    small = [np.asarray(Image.open(file).convert("RGB").resize((48, 48))) for file in files]
    corners = random.integers(17, size=(COUNT, 2))
    images = np.stack([small[n % len(small)][y:, x:][:32, :32] for n, (y, x) in enumerate(corners)])
    labels = random.integers(10, size=COUNT, dtype=np.uint8)
    records = np.column_stack([labels, images.transpose(0, 3, 1, 2).reshape(COUNT, -1)])
    (work / "cifar").mkdir()
    for number, batch in enumerate(np.split(records, 5), start=1):
        batch.tofile(work / f"cifar/data_batch_{number}.bin")
    np.save(work / "once.npy", images)
    np.save(work / "ten_times.npy", np.concatenate([images + n for n in range(10)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    with parsed(parser) as arguments:
        work = arguments.work
        if not (work / "ten_times.npy").exists():
            make_sources(arguments.photos, work)
        output, build = work / "output", [sys.executable, "-m", "recordmill", "arrays"]
        stock = [sys.executable, PEER, work / "cifar", output]
        commands = {
            "recordmill": [*build, work / "cifar", output, "--layout", "cifar10"],
            "stock Beam, threads": [*stock, "multi_threading"],
            "stock Beam, processes": [*stock, "multi_processing"],
            "recordmill, .npy": [*build, work / "once.npy", output],
            "recordmill, ten times": [*build, work / "ten_times.npy", output],
        }
        print(f"{COUNT:,} records")
        ours, *peers, once, ten = side_by_side(commands, output, arguments.repeats).values()
    best = min(peer.seconds for peer in peers)
    report("times as fast as the faster stock Beam", best / ours.seconds, at_least=2)
    report("times the memory for ten times the array", ten.megabytes / once.megabytes, at_most=1.5)


if __name__ == "__main__":
    main()
