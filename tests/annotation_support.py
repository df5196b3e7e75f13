"""Drawing images with objects in them, and writing down where those are in each format."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import recordmill
from row_support import RECIPE_KEYS, build_here
from support import encoded, picture, write

WIDTH, HEIGHT = 80, 60
CLASSES = ["cat", "dog"]
# A class, and left, top, right and bottom in pixels.
CAT, DOG = ("cat", 10, 20, 30, 50), ("dog", 40, 6, 72, 30)
COLORS = {"cat": (255, 0, 0), "dog": (0, 0, 255)}


def photo(seed=0, width=WIDTH, height=HEIGHT):
    return encoded(picture(width, height, seed), "JPEG")


def drawn(objects, width=WIDTH, height=HEIGHT, orientation=1):
    """A PNG that shows each object as a rectangle of its class's color, once it is upright."""
    image = Image.new("RGB", (width, height), (0, 90, 0))
    for name, *box in objects:
        image.paste(COLORS[name], box)
    return with_orientation(image, orientation)


def as_stored(image, orientation):
    """The pixels that an EXIF orientation turns into `image`."""
    image = image.copy()
    image.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    return ImageOps.exif_transpose(image)


def with_orientation(image, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    return encoded(as_stored(image, orientation), "PNG", exif=exif)


def mask_file(values, mode=None):
    image = Image.fromarray(np.asarray(values, np.uint16 if np.max(values) > 255 else np.uint8))
    if mode == "P":
        image.putpalette(np.random.default_rng(0).permutation(768).astype(np.uint8).tobytes())
    return encoded(image.convert(mode) if mode else image, "PNG")


def outline(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def voc(objects, size=(WIDTH, HEIGHT), origin=1, difficult=""):
    rows = "".join(
        f"<object><name>{name}</name><difficult>{int(name == difficult)}</difficult><bndbox>"
        f"<xmin>{left + origin}</xmin><ymin>{top + origin}</ymin><xmax>{right}</xmax>"
        f"<ymax>{bottom}</ymax></bndbox></object>"
        for name, left, top, right, bottom in objects
    )
    sides = f"<width>{size[0]}</width><height>{size[1]}</height>"
    return f"<annotation><size>{sides}</size>{rows}</annotation>"


def yolo(objects, size=(WIDTH, HEIGHT)):
    width, height = size
    return "".join(
        f"{CLASSES.index(name)} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
        f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
        for name, x1, y1, x2, y2 in objects
    )


def shape(label, kind, *points, **others):
    return {"label": label, "shape_type": kind, "points": points, **others}


def labelme(objects, size=(WIDTH, HEIGHT), shapes=(), **others):
    boxes = [shape(name, "rectangle", box[:2], box[2:]) for name, *box in objects]
    return json.dumps(
        {"shapes": [*boxes, *shapes], "imageWidth": size[0], "imageHeight": size[1], **others}
    )


def coco(by_name, size=(WIDTH, HEIGHT), **category):
    """An object may end with a dict, whose entries replace those of its annotation."""
    images, annotations = [], []
    for name, objects in by_name.items():
        images.append(
            {"id": 7 * len(images), "file_name": name, "width": size[0], "height": size[1]}
        )
        for label, x1, y1, x2, y2, *others in objects:
            entry = {"id": len(annotations) + 1, "image_id": images[-1]["id"], "iscrowd": 0}
            entry |= {"category_id": 3 + 5 * CLASSES.index(label), "area": (x2 - x1) * (y2 - y1)}
            entry |= {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": [outline(x1, y1, x2, y2)]}
            annotations.append(entry | (others[0] if others else {}))
    categories = [{"id": 3 + 5 * n, "name": name, **category} for n, name in enumerate(CLASSES)]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def box_table(by_name):
    rows = (
        f"{name},{WIDTH},{HEIGHT},{','.join(map(str, each))}\n"
        for name, objects in by_name.items()
        for each in objects
    )
    return "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows)


def build(folder, files, source="", **settings):
    """Write files under `folder`/in, and build from there. A path in a setting is under it too."""
    root = write(Path(folder, "in"), files)
    for name in {"annotations", "masks", "mask_classes"} & settings.keys():
        given = settings[name]
        settings[name] = [root / it for it in given] if isinstance(given, list) else root / given
    own = {name: settings.pop(name) for name in RECIPE_KEYS & settings.keys()}
    return recordmill.open(
        build_here(recordmill.Images(root / source, **settings), Path(folder, "out"), **own)
    )


def examples(data):
    return {each["key"]: each for split in data.values() for each in split}


def splits(data):
    return {each["key"]: name for name, split in data.items() for each in split}


def objects_in(data):
    """Each image's objects, as `CAT` is spelled."""

    def spelled(each):
        boxes = (each["boxes"] * (each["image"].shape[:2] * 2)).round(2)[:, [1, 0, 3, 2]]
        return [
            (data.classes[n], *box) for n, box in zip(each["labels"], boxes.tolist(), strict=True)
        ]

    return {key: spelled(each) for key, each in examples(data).items() if "boxes" in each}


def lines_of(data, name):
    return list(map(json.loads, Path(data.path, name).read_text().splitlines()))


def repairs(data):
    return [(it["file"], it["where"], it["cause"]) for it in lines_of(data, "annotations.jsonl")]


def rejects(data):
    return {each["key"]: each["reason"] for each in lines_of(data, "rejects.jsonl")}


def warned(data, words):
    return [each for each in data.summary.warnings if words in each]


def everything(count=6):
    """The files of a source with boxes, instance masks, keypoints and masks. One has no object."""
    points = {"keypoints": [12, 25, 2, 28, 25, 1, 0, 0, 0]}
    objects = {
        f"{n}.png": [(*CAT, points), (*DOG, {"iscrowd": 1})][: (n + 1) % 3] for n in range(count)
    }
    files = {"a.json": coco(objects, keypoints=["left_eye", "right_eye", "tail"])}
    for n, (name, own) in enumerate(objects.items()):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        for label, left, top, right, bottom, _ in own:
            mask[top:bottom, left:right] = 1 + CLASSES.index(label)
        files[f"images/{name}"] = drawn([each[:5] for each in own]) + bytes(n)
        files[f"masks/{name}"] = mask_file(mask)
    return files


EVERYTHING = {
    "source": "images",
    "annotations": "a.json",
    "masks": "masks",
    "instance_masks": True,
    "keypoints": True,
}


def average_precision(source, exported, kind):
    """Score a source's annotations, as if a model had found them, against their export."""
    with contextlib.redirect_stdout(io.StringIO()):
        given, truth = COCO(source), COCO(exported)
        images = {each["file_name"]: id_ for id_, each in truth.imgs.items()}
        classes = {each["name"]: id_ for id_, each in truth.cats.items()}
        found = []
        for each in given.anns.values():
            value = (
                {"segmentation": given.annToRLE(each)} if kind == "segm" else {kind: each.get(kind)}
            )
            image = images.get(given.imgs[each["image_id"]]["file_name"])
            if image is not None and (kind != "keypoints" or any(each.get(kind, ()))):
                category = classes[given.cats[each["category_id"]]["name"]]
                found.append({"image_id": image, "category_id": category, "score": 1, **value})
        scores = COCOeval(truth, truth.loadRes(found), kind)
        if kind == "keypoints":
            scores.params.kpt_oks_sigmas = np.full(len(found[0][kind]) // 3, 0.025)
        scores.evaluate()
        scores.accumulate()
    precision = scores.eval["precision"][:, :, :, 0, -1]
    return precision[precision > -1].mean()
