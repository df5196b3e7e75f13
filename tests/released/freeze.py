"""Keeps a tiny dataset of each kind, with its sources and examples, for a new format version.

Argument: a new folder to build in. Recipes record its path, so give a plain one such as /data.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import recordmill
from recordmill.schemas.documents import FORMAT_VERSION

sys.path.append(str(Path(__file__).parents[1]))
from support import encoded, noise, picture, recording, tone, write


def deep(seed):
    return encoded(Image.fromarray(noise(6, 8, seed=seed).astype(np.uint16) * 201), "PNG")


def write_sources(folder):
    rows = "".join(f"{n},p{n // 2},{20 + n if n else ''},view {n},{n / 2},1\n" for n in range(6))
    table = f"id,patient,age,text,x,y\n{rows}5,p2,25,again,2.5,1\n"
    write(folder / "metadata", {f"{n}.png": deep(n) for n in range(6)} | {"t.csv": table})
    clips = {n: recording(tone(0.001 * (1 + n), pitch=500 + n)) for n in range(6)}
    write(folder / "audio", {f"{['no', 'yes'][n % 2]}/{n}.wav": it for n, it in clips.items()})
    rows = "".join(f"{n}.png,{n}.wav,{n % 2 * '0.wav'},{n},7,{3 + n % 2}\n" for n in range(6))
    files = {f"{n}.png": encoded(picture(4, 3, n), "PNG") for n in range(6)}
    files |= {f"{n}.wav": it for n, it in clips.items()}
    write(folder / "files", files | {"t.csv": f"photo,clip,raw,v1,v2,kind\n{rows}"})
    rows = "".join(f"{n % 2},{n} 1 2 3\n" for n in range(6))
    write(folder / "stack", {"t.csv": f"kind,pixels\n{rows}"})


def build_all(sources, datasets):
    """Format 2 is written only for these. Other datasets are still of format 1."""
    table = {
        "labels": sources / "metadata/t.csv",
        "label_column": "x,y",
        "columns": ["age", "text"],
    }
    types = {"photo": "image", "clip": "audio", "raw": "file"}
    kinds = {
        "metadata": recordmill.Images(sources / "metadata", size=2, depth=16, channels=1, **table),
        "audio": recordmill.Audio(sources / "audio"),
        "files": recordmill.Table(sources / "files", label="kind", type=types, stack={"v": "v?"}),
        "stack": recordmill.Table(sources / "stack", label="kind", stack={"x": "pixels:2x2"}),
    }
    for name, source in kinds.items():
        group = "patient" if name == "metadata" else None
        yield name, recordmill.build(source, datasets / name, val_ratio=0.3, group_by=group)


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
