"""Keeps a tiny dataset of each kind, with its sources and examples, for a new format version.

Argument: a new folder to build in. Recipes record its path, so give a plain one such as /data.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

import recordmill
from recordmill.schemas.documents import FORMAT_VERSION

sys.path.append(str(Path(__file__).parents[1]))
from annotation_support import everything, mask_file, photo
from support import write


def write_sources(folder):
    write(folder / "objects", everything(4))
    levels = {f"{n}_mask.png": mask_file([[0, 255], [128 * (n % 2), 0]]) for n in range(4)}
    write(folder / "masks", levels | {f"{n}.jpg": photo(n, 2, 2) for n in range(4)})


def build_all(sources, datasets):
    """Format 3 is written only for these. Other datasets are still of an earlier one."""
    objects = sources / "objects"
    every = {"instance_masks": True, "keypoints": True, "annotations": objects, "masks": objects}
    kinds = {
        "objects": recordmill.Images(objects, size=4, resize="pad", **every),
        "masks": recordmill.Images(sources / "masks"),
    }
    for name, source in kinds.items():
        yield name, recordmill.build(source, datasets / name, val_ratio=0.3)


def plain(value):
    """Return a value as JSON can hold it, with its dtype."""
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        texts = np.asarray(value, object).ravel().tolist()
        return ["string", [(v if isinstance(v, bytes) else v.encode()).hex() for v in texts]]
    return [array.dtype.name, np.where(array == array, array.astype(object), None).tolist()]


def main():
    (work := Path(sys.argv[1])).mkdir()
    write_sources(work / "sources")
    kept = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    kept.mkdir()
    for name, data in build_all(work / "sources", work / "datasets"):
        shutil.copytree(data.path, kept / "datasets" / name / Path(data.path).name)
        splits = {s: [{n: plain(v) for n, v in each.items()} for each in data[s]] for s in data}
        text = json.dumps({"classes": data.classes, "splits": splits}, allow_nan=False)
        (kept / f"{name}.json").write_text(f"{text}\n")
    shutil.copytree(work / "sources", kept / "sources")
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
