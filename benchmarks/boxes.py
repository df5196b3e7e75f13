"""What boxes add to a build, Datumaro beside it, and a large COCO file. See docs/benchmarks.md."""

import argparse
import json
import random
import shutil
import sys
from pathlib import Path

from measure import parsed, report, run, side_by_side

import recordmill

COPIES, SIZE, LARGE_BYTES = 20, 512, 500 * 10**6
BUILD = sys.executable, "-m", "recordmill", "images"


def enlarge(bccd: Path, folder: Path) -> None:
    """Repeat the set as `voc`, and its photos as `classes`. Bytes at the end make each distinct."""
    names = []
    for number, photo in enumerate(sorted(bccd.glob("JPEGImages/*.jpg")) * COPIES):
        names.append(name := f"{number:05d}")
        text = (bccd / f"Annotations/{photo.stem}.xml").read_text().replace(photo.stem, name)
        data = photo.read_bytes() + name.encode()
        for path, content in {
            f"voc/JPEGImages/{name}.jpg": data,
            f"voc/Annotations/{name}.xml": text.encode(),
            f"classes/{'ab'[number % 2]}/{name}.jpg": data,
        }.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    (lists := folder / "voc/ImageSets/Main").mkdir(parents=True)
    (lists / "train.txt").write_text("\n".join(names))
    (folder / "voc/labelmap.txt").write_text("Platelets:::\nRBC:::\nWBC:::\n")
    data = recordmill.build(recordmill.Images(folder / "voc"), folder / "built", val_ratio=0)
    for to in "coco", "yolo":
        recordmill.export(data, folder / to, to=to)
    shutil.rmtree(folder / "built")


def write_large(path: Path, photos: int) -> None:
    """Write annotations like COCO's own, each with a polygon of 25 points."""
    draw = random.Random(0).uniform
    images = [{"id": n, "file_name": f"{n:05d}.jpg"} for n in range(photos)]
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        number = 0
        while file.tell() < LARGE_BYTES:
            points = [round(draw(10, 400), 2) for _ in range(50)]
            entry = {"id": number, "image_id": number % photos, "category_id": 1, "iscrowd": 0}
            entry |= {"bbox": [it / 2 for it in points[:4]], "segmentation": [points]}
            file.write(("," if number else "") + json.dumps(entry))
            number += 1
        file.write('], "categories": [{"id": 1, "name": "cell"}]}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bccd", type=Path, help="the BCCD set, in Pascal VOC's layout")
    parser.add_argument("--datumaro", help="a Python that has datumaro[tf]")
    parser.add_argument("--large", action="store_true", help="also read a COCO file of 500 MB")
    with parsed(parser) as arguments:
        sets, output = arguments.work / "boxes", arguments.work / "output"
        if not sets.exists():
            enlarge(arguments.bccd, sets)
        names = "classes", "voc", "coco", "yolo"
        commands = {name: [*BUILD, sets / name, output, "--size", SIZE] for name in names}
        runs = side_by_side(commands, output, arguments.repeats)
        for name in names[1:]:
            report(
                f"times the time from {name}",
                runs[name].seconds / runs["classes"].seconds,
                at_most=1.15,
            )
        for size in (SIZE, 0) if arguments.datumaro else ():
            peer = Path(__file__).parent / "peers/run_datumaro.py"
            commands = {
                "recordmill": [*BUILD, sets / "voc", output, *(["--size", size] if size else [])],
                "datumaro": [arguments.datumaro, peer, sets / "voc", output, size],
            }
            ours, theirs = side_by_side(commands, output, arguments.repeats).values()
            report(
                f"times as fast, {'with' if size else 'without'} a resize",
                theirs.seconds / ours.seconds,
                at_least=3,
            )
        if arguments.large:
            photos, large = sets / "voc/JPEGImages", sets / "large.json"
            if not large.exists():
                write_large(large, len(list(photos.iterdir())))
            found = run([*BUILD, photos, output, "--size", 64, "--annotations", large], output)
            report(f"MB in all processes, in {found.seconds:.0f} s", found.megabytes, at_most=1000)


if __name__ == "__main__":
    main()
