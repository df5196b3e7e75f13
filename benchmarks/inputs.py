"""Inputs of any size, made of the real sets. Each is kept for the next run."""

import csv
import functools
import hashlib
import itertools
import json
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import soundfile
import soxr
from measure import Bench
from PIL import Image, JpegImagePlugin

import recordmill

_BATCH = 100_000
_RATE, _SECONDS = 44_100, 10


def kept(make):
    """Turn `make(bench, folder, *settings)` into a function that returns the filled folder."""

    @functools.wraps(make)
    def folder_of(bench: Bench, *settings: object) -> Path:
        folder = bench.work / "-".join([make.__name__, *map(str, settings)])
        if not (done := folder.with_name(f"{folder.name}.done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(bench, folder, *settings)
            done.touch()
        return folder

    return folder_of


def originals(bench: Bench, name: str = "catsdogs") -> list[Path]:
    return sorted((bench.data / name).rglob("*.jpg"))


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@kept
def photos(bench, folder, count, name="catsdogs"):
    """Distinct JPEGs in two class folders, with about the sizes of the real ones."""
    found = originals(bench, name)
    jobs = [
        (original, number // len(found), folder / "ab"[number % 2] / f"{number}.jpg")
        for number, original in zip(range(count), itertools.cycle(found))
    ]
    with ProcessPoolExecutor() as pool:
        list(pool.map(_vary, *zip(*jobs, strict=True), chunksize=10))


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


def link_some(source: Path, folder: Path, count: int) -> Path:
    """Fill `folder` with `count` of the photos of `photos`, evenly spread."""
    found = sorted(source.glob("*/*.jpg"))
    for photo in found[:: len(found) // count][:count]:
        link = folder / photo.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.hardlink_to(photo)
    return folder


def tiny_photo(folder: Path, number: int) -> Path:
    """Write a distinct 8x8 photo, in one of 1,000 class folders."""
    path = folder / f"class{number % 1000:03d}" / f"photo_{number:08d}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes("RGB", (8, 8), hashlib.shake_128(b"%d" % number).digest(192)).save(path)
    return path


@kept
def tiny_photos(bench, folder, count):
    with ProcessPoolExecutor() as pool:
        list(pool.map(tiny_photo, itertools.repeat(folder), range(count), chunksize=1000))


@kept
def frames(bench, folder, count):
    """One scene of 64x64 with a little noise, as a still camera gives it."""
    scene = np.asarray(Image.open(originals(bench)[0]).resize((64, 64)), np.int16)
    random = np.random.default_rng(0)
    for number in range(count):
        pixels = (scene + random.integers(-3, 4, scene.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)


@kept
def label_file(bench, folder, count):
    """A label file of `count` rows, of which 1,000 name a photo that is there."""
    for number in range(1000):
        tiny_photo(folder / "photos", number)
    names = (f"class{n % 1000:03d}/photo_{n:08d}.jpg,kind{n % 10}\n" for n in range(count))
    (folder / "labels.csv").write_text("file,label\n" + "".join(names))


@kept
def rows(bench, folder, count):
    """Distinct rows whose cells are drawn, column by column, from those of the Titanic set.

    Names and tickets get a number added, so that they repeat as little as real ones do.
    """
    with (bench.data / "csv/titanic/train.csv").open(newline="") as file:
        header, *real = csv.reader(file)
    columns, random = np.array(real, object).T, np.random.default_rng(0)
    with (folder / "rows.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        for start in range(0, count, _BATCH):
            ids = range(start + 1, min(start + _BATCH, count) + 1)
            drawn = [random.choice(column, len(ids)) for column in columns[1:]]
            for free_text in header.index("Name") - 1, header.index("Ticket") - 1:
                drawn[free_text] += random.integers(1000, size=len(ids)).astype(str).astype(object)
            writer.writerows(zip(ids, *drawn, strict=True))


def lines(bench: Bench, count: int) -> list[bytes]:
    """Return the header and the lines of `rows`."""
    return (rows(bench, count) / "rows.csv").read_bytes().splitlines(keepends=True)


@kept
def rows_in_files(bench, folder, count, files):
    header, *found = lines(bench, count)
    for number in range(files):
        own = found[number * count // files : (number + 1) * count // files]
        write(folder / f"{number}.csv", b"".join([header, *own]))


@kept
def numbers(bench, folder, columns, cells):
    """Columns of measurements with three decimals, of which every other is of counts."""
    random, count = np.random.default_rng(0), cells // columns
    draws = (
        random.integers(1000, size=count) if n % 2 else random.normal(size=count).round(3)
        for n in range(columns)
    )
    table = pa.table({f"x{n}": column for n, column in enumerate(draws)})
    pyarrow.csv.write_csv(table, folder / "numbers.csv")


@kept
def lists(bench, folder, count):
    """JSON Lines in which each row has a list of tokens, of any length."""
    random = np.random.default_rng(0)
    tokens = (random.integers(30_000, size=n).tolist() for n in random.integers(5, 100, count))
    found = (json.dumps({"tokens": it, "label": it[0] % 3}) for it in tokens)
    (folder / "lists.jsonl").write_text("\n".join(found))


@kept
def crops(bench, folder, count):
    """Crops of 32x32 with labels, as CIFAR-10's five binary batches and as an .npz file."""
    random = np.random.default_rng(0)
    small = [np.asarray(Image.open(it).convert("RGB").resize((48, 48))) for it in originals(bench)]
    corners = random.integers(17, size=(count, 2))
    images = np.stack([small[n % len(small)][y:, x:][:32, :32] for n, (y, x) in enumerate(corners)])
    labels = random.integers(10, size=count, dtype=np.uint8)
    records = np.column_stack([labels, images.transpose(0, 3, 1, 2).reshape(count, -1)])
    for number, batch in enumerate(np.split(records, 5), start=1):
        write(folder / f"cifar/data_batch_{number}.bin", batch.tobytes())
    np.savez(folder / "crops.npz", x=images, y=labels)


@kept
def records(bench, folder, count):
    """The shards of `rows`, with nothing that says what they hold."""
    source = recordmill.Table(rows(bench, count), label="Survived")
    for file in recordmill.build(source, folder / "built", val_ratio=0, shards=4)["train"].files:
        shutil.copy(file, folder)
    shutil.rmtree(folder / "built")


@kept
def boxes(bench, folder, count):
    """The BCCD set over and over: as `voc`, `coco` and `yolo`, and its photos as `classes`."""
    bccd, names = bench.data / "voc/bccd", [f"{number:05d}" for number in range(count)]
    for name, photo in zip(names, itertools.cycle(sorted(bccd.glob("JPEGImages/*.jpg")))):
        text = (bccd / f"Annotations/{photo.stem}.xml").read_text().replace(photo.stem, name)
        data = photo.read_bytes() + name.encode()  # Bytes at the end make each distinct.
        write(folder / f"voc/JPEGImages/{name}.jpg", data)
        write(folder / f"voc/Annotations/{name}.xml", text.encode())
        write(folder / f"classes/{'ab'[int(name) % 2]}/{name}.jpg", data)
    write(folder / "voc/ImageSets/Main/train.txt", "\n".join(names).encode())
    write(folder / "voc/labelmap.txt", b"Platelets:::\nRBC:::\nWBC:::\n")
    data = recordmill.build(recordmill.Images(folder / "voc"), folder / "built", val_ratio=0)
    for to in "coco", "yolo":
        recordmill.export(data, folder / to, to=to)
    shutil.rmtree(folder / "built")


def write_polygons(path: Path, sizes: dict[str, tuple[int, int]], each: int, side: int) -> None:
    """Write a COCO file in which each photo has some octagons, `side` pixels across."""
    random, angles, found = np.random.default_rng(0), np.arange(8) * np.pi / 4, []
    corners = (1 + np.column_stack([np.cos(angles), np.sin(angles)])) * side / 2
    for number, size in enumerate(sizes.values()):
        for corner in random.uniform(0, np.subtract(size, side), (each, 2)).round().tolist():
            entry = {"id": len(found), "image_id": number, "category_id": 1, "iscrowd": 0}
            outline = (corners + corner).round(2).ravel().tolist()
            found.append(entry | {"bbox": [*corner, side, side], "segmentation": [outline]})
    images = [
        {"id": number, "file_name": name, "width": width, "height": height}
        for number, (name, (width, height)) in enumerate(sizes.items())
    ]
    classes = [{"id": 1, "name": "thing"}]
    path.write_text(json.dumps({"images": images, "annotations": found, "categories": classes}))


@kept
def polygons(bench, folder, count):
    found = sorted(link_some(photos(bench, count), folder, count).glob("*/*.jpg"))
    sizes = {str(it.relative_to(folder)): Image.open(it).size for it in found}
    write_polygons(folder / "instances.json", sizes, 5, 30)


@kept
def large_polygons(bench, folder, objects, side):
    """Two photos of 24 megapixels, each with some objects."""
    found = originals(bench, "large_photos")
    for photo in found:
        Image.open(photo).resize((6000, 4000)).save(folder / photo.name)
    sizes = {photo.name: (6000, 4000) for photo in found}
    write_polygons(folder / "instances.json", sizes, objects, side)


@kept
def masks(bench, folder, count):
    """Photos beside masks of three classes, which are their dark, middle and light parts."""
    for name in "images", "masks":
        (folder / name).mkdir()
    for photo in photos(bench, count).glob("*/*.jpg"):
        (folder / "images" / photo.name).hardlink_to(photo)
        image = Image.open(photo).convert("L")
        mask = image.resize((16, 16)).resize(image.size).point(lambda level: level // 86)
        mask.save(folder / f"masks/{photo.stem}.png")


@kept
def clips(bench, folder, count, suffix):
    """Distinct stereo clips of about ten seconds, joined from short recordings of speech."""
    found = sorted((bench.data / "audio/fsdd").rglob("*.wav"))
    sounds = [soundfile.read(file, dtype="float32") for file in found]
    speech = 0.9 * np.concatenate([soxr.resample(samples, rate, _RATE) for samples, rate in sounds])
    random = np.random.default_rng(0)

    def save(number: int, length: int, starts: np.ndarray) -> None:
        (path := folder / f"{'ab'[number % 2]}/{number}.{suffix}").parent.mkdir(exist_ok=True)
        soundfile.write(path, np.column_stack([speech[it : it + length] for it in starts]), _RATE)

    lengths = _RATE * _SECONDS + random.integers(-_RATE, _RATE, count)
    starts = random.integers(len(speech) - lengths.max(), size=(count, 2))
    with ThreadPoolExecutor() as pool:
        list(pool.map(save, range(count), lengths, starts))


@kept
def videos(bench, folder, count, size="320x240", frames=150):
    """H.264 with x264's defaults, at 25 frames a second, in which the view moves over a photo."""
    photos = originals(bench)
    names = (folder / f"{'ab'[n % 2]}/{n}.mp4" for n in range(count))
    with ProcessPoolExecutor() as pool:
        list(pool.map(functools.partial(_pan, size=size, frames=frames), photos[:count], names))


def _pan(photo: Path, path: Path, size: str, frames: int) -> None:
    import av

    width, height = map(int, size.split("x"))
    scene = Image.open(photo).convert("RGB").resize((width * 3 // 2, height * 3 // 2))
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "fast"}, width=width, height=height)
        for n in range(frames):
            zoom, turn = 1.1 + 0.1 * np.sin(n / 17), (1 + np.sin(n / 40)) / 8
            box = np.array([turn, turn, turn + zoom, turn + zoom]) * ([width, height] * 2)
            frame = scene.resize((width, height), Image.Resampling.BILINEAR, tuple(box))
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())


@kept
def scans(bench, folder, count):
    """Uncompressed slices of 512x512, with a real CT's header, and a photo with noise as pixels."""
    import pydicom

    data = pydicom.dcmread(bench.data / "dicom/wg04/RLE/CT1_RLE")
    data.decompress()
    random = np.random.default_rng(0)
    for number, photo in enumerate(originals(bench)[:count]):
        pixels = np.asarray(Image.open(photo).convert("L").resize((512, 512)), np.int16) * 8
        data.PixelData = (pixels + random.integers(16, size=(512, 512), dtype=np.int16)).tobytes()
        data.PatientID = str(number // 5)
        (path := folder / f"{'ab'[number // 5 % 2]}/{number}.dcm").parent.mkdir(exist_ok=True)
        data.save_as(path)


def _texts(bench: Bench, count: int, words: int) -> list[str]:
    """Distinct texts, each made of runs of four words from news articles."""
    files = sorted((bench.data / "text/bbc").glob("*/*.txt"))
    found = " ".join(it.read_text(errors="replace") for it in files).split()
    runs = [" ".join(found[at : at + 4]) for at in range(0, len(found), 4)]
    drawn = np.random.default_rng(0).integers(len(runs), size=(count, words // 4)).tolist()
    return [" ".join(map(runs.__getitem__, each)) for each in drawn]


@kept
def articles(bench, folder, count):
    """Text files of 400 words."""
    for number, text in enumerate(_texts(bench, count, 400)):
        write(folder / f"{'ab'[number % 2]}/{number}.txt", text.encode())


@kept
def posts(bench, folder, count):
    """A table with a label and a text of 60 words."""
    rows = ({"text": it, "label": n % 2} for n, it in enumerate(_texts(bench, count, 60)))
    (folder / "posts.jsonl").write_text("\n".join(map(json.dumps, rows)))


@kept
def chats(bench, folder, count):
    """Conversations of four turns of 40 words."""
    turns = zip(itertools.cycle(("user", "assistant")), _texts(bench, 4 * count, 40))
    messages = [{"role": role, "content": text} for role, text in turns]
    rows = ({"messages": messages[at : at + 4]} for at in range(0, len(messages), 4))
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))


@kept
def series(bench, folder, count):
    """Hourly weather of as many sites as it takes, each with 2,000 rows."""
    real = pyarrow.csv.read_csv(bench.data / "series/nyc_weather/weather.csv")
    real = real.select(["temp", "dewp", "humid", "wind_speed", "precip", "visib"]).drop_null()
    rows = np.arange(count)
    table = real.take(rows % len(real)).append_column("site", pa.array(rows // 2000))
    times = (rows % 2000).astype("M8[h]").astype("M8[s]")
    pyarrow.csv.write_csv(table.append_column("time", pa.array(times)), folder / "weather.csv")
