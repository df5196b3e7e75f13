"""Boxes beside Datumaro, and what the size of an object's mask costs."""

import inputs
from measure import Bench

SIDE = 512


def run(bench: Bench) -> None:
    sets = inputs.boxes(bench, 3640)
    ways = {
        f"Recordmill, {name}": bench.build("images", sets / name, "--size", SIDE)
        for name in ("voc", "coco", "yolo", "classes")
    }
    peer = bench.peer("run_datumaro.py", sets / "voc", bench.output, SIDE, group="datumaro")
    bench.compare("3,640 photos with 13 boxes each", ways | {"Datumaro, voc": peer})
    for flags in (), ("--size", SIDE):
        ways = {
            f"{objects} of {side} pixels across": bench.build(
                "images", inputs.large_polygons(bench, objects, side), "--instance-masks", *flags
            )
            for objects, side in ((1, 30), (100, 30), (100, 2000))
        }
        bench.compare(f"Instance masks on two photos of 24 megapixels, with {flags}", ways)
