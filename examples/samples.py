"""Draws the sample files that the manual uses: fruit of three kinds, and what goes with it.

python examples/samples.py FOLDER
"""

import csv
import datetime
import itertools
import json
import random
import sys
import wave
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

COLORS = {"apple": (205, 35, 40), "lemon": (245, 220, 50), "plum": (105, 40, 140)}
SIZE = 160, 120


def background(chance: random.Random) -> Image.Image:
    """Return patches of light and shade, so that no two photos are near-duplicates."""
    shades = Image.frombytes("L", (7, 6), chance.randbytes(42))
    return ImageOps.colorize(shades.resize(SIZE, Image.Resampling.BICUBIC), "#0a2810", "#b0e0c0")


def place(chance: random.Random, radius: int, left: int = 0, right: int = SIZE[0]) -> list[int]:
    x, y = chance.randint(left + radius, right - radius), chance.randint(radius, SIZE[1] - radius)
    return [x - radius, y - radius, x + radius, y + radius]


def photo(chance: random.Random, color: tuple[int, ...]) -> Image.Image:
    image = background(chance)
    tint = tuple(value + chance.randint(-25, 10) for value in color)
    ImageDraw.Draw(image).ellipse(place(chance, chance.randint(20, 30)), tint)
    return image


def save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_table(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])


def fruit(folder: Path, chance: random.Random, each: int = 40) -> None:
    """A folder for each class."""
    for name, color in COLORS.items():
        for number in range(1, each + 1):
            save(photo(chance, color), folder / name / f"{number}.jpg")


def market(folder: Path, chance: random.Random) -> None:
    """The same with an unlabelled test folder, a lemon among the apples, and a damaged file."""
    fruit(folder / "train", chance, 25)
    save(photo(chance, COLORS["lemon"]), folder / "train/apple/7.jpg")
    (folder / "train/plum/26.jpg").write_bytes((folder / "train/plum/1.jpg").read_bytes()[:2000])
    for number, name in enumerate(["plum", "apple", "lemon", "apple", "plum", "lemon"], 1):
        save(photo(chance, COLORS[name]), folder / f"test/{number}.jpg")


def messy(folder: Path, chance: random.Random) -> None:
    """The same with smaller copies, a blank photo, and a misspelt folder."""
    fruit(folder, chance, 20)
    for number in range(1, 7):
        with Image.open(folder / f"apple/{number}.jpg") as original:
            save(original.resize((120, 90)), folder / f"apple/{number}-small.jpg")
    save(Image.new("RGB", SIZE, "gray"), folder / "plum/21.jpg")
    for number in range(1, 4):
        save(photo(chance, COLORS["lemon"]), folder / f"lemmon/{number}.jpg")


def orchard(folder: Path, chance: random.Random) -> None:
    """Photos of apples from 20 trees, with a table about them."""
    rows = []
    for number in range(100):
        ripe, name = chance.random() < 0.5, f"IMG_{number + 1:03}.jpg"
        save(photo(chance, COLORS["apple"] if ripe else (160, 190, 60)), folder / "photos" / name)
        weight, side = round(chance.gauss(170 if ripe else 140, 20)), chance.choice("NESW")
        rows.append([name, f"T{number // 5 + 1}", weight, side, "ripe" if ripe else "unripe"])
    write_table(folder / "train.csv", "file,tree_id,weight,side,label", rows)


def baskets(folder: Path, chance: random.Random) -> None:
    """Photos of two fruits each: with YOLO's boxes in `folder`, and with masks in `slices`."""
    masked = folder.with_name("slices")
    (folder / "labels").mkdir(parents=True)
    for number in range(1, 41):
        image, mask, rows = background(chance), Image.new("RGB", SIZE), []
        for left in 0, SIZE[0] // 2:
            class_id, color = chance.choice(list(enumerate(COLORS.values())))
            box = place(chance, radius := chance.randint(14, 26), left, left + SIZE[0] // 2 - 1)
            for each in image, mask:
                ImageDraw.Draw(each).ellipse(box, color)
            middle_and_size = np.array([box[0] + radius, box[1] + radius, 2 * radius, 2 * radius])
            rows.append(" ".join(map(str, [class_id, *(middle_and_size / (SIZE * 2)).round(4)])))
        (folder / f"labels/{number}.txt").write_text("\n".join(rows) + "\n")
        save(image, folder / f"images/{number}.jpg")
        save(image, masked / f"images/{number}.jpg")
        save(mask, masked / f"masks/{number}.png")
    (folder / "classes.txt").write_text("\n".join(COLORS) + "\n")
    classes = [["leaves", 0, 0, 0], *([name, *color] for name, color in COLORS.items())]
    write_table(masked / "class_dict.csv", "name,r,g,b", classes)


def calls(folder: Path, chance: random.Random) -> None:
    """Low and high calls, of varying lengths and sample rates, from five birds of each kind."""
    for name, pitch in ("owl", 400), ("wren", 3000):
        (folder / name).mkdir(parents=True)
        for number in range(20):
            rate = chance.choice([22_050, 44_100])
            seconds = np.arange(int(rate * chance.uniform(0.6, 1.4))) / rate
            sound = np.sin(2 * np.pi * pitch * chance.uniform(0.8, 1.2) * seconds)
            path = folder / name / f"{name}_bird{number // 4 + 1}_take{number % 4 + 1}.wav"
            with wave.open(str(path), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                file.writeframes((sound * 12_000).astype("<i2").tobytes())


def harvest(folder: Path, chance: random.Random) -> None:
    """A table with gaps, and a test table that lacks the label."""
    rows = []
    for number in range(1, 521):
        day = datetime.date(2025, 9, 1) + datetime.timedelta(chance.randrange(50))
        weight, sugar = round(chance.gauss(160, 25)), round(chance.gauss(12, 1.5), 1)
        variety = chance.choice(["Fuji", "Gala", "Jonagold"])
        good = weight / 25 + sugar / 1.5 + (variety == "Fuji") + chance.gauss(0, 0.5) > 15
        sugar_cell = "" if number % 25 == 3 else sugar
        rows.append([number, day, variety, weight, sugar_cell, "fresh" if good else "juice"])
    write_table(folder / "train.csv", "id,day,variety,weight,sugar,grade", rows[:500])
    write_table(folder / "test.csv", "id,day,variety,weight,sugar", [r[:-1] for r in rows[500:]])


def arrays(path: Path, chance: random.Random) -> None:
    """Small photos in one array, and their class ids in another."""
    pixels = [photo(chance, color).resize((32, 32)) for color in [*COLORS.values()] * 50]
    np.savez(path, x=np.stack(pixels), y=np.arange(150) % 3)


def reviews(folder: Path, chance: random.Random) -> None:
    """Text files in a folder for each class."""
    usual = [
        "the",
        "a",
        "this",
        "fruit",
        "apple",
        "plum",
        "box",
        "was",
        "is",
        "very",
        "quite",
        "and",
        "with",
        "from",
        "market",
        "today",
    ]
    telling = {"bad": ["sour", "bruised", "stale"], "good": ["sweet", "crisp", "ripe"]}
    for name, words in telling.items():
        (folder / name).mkdir(parents=True)
        for number in range(1, 51):
            text = " ".join(chance.choices(usual + 2 * words, k=30))
            (folder / name / f"{number}.txt").write_text(f"{text.capitalize()}.\n")


def chats(folder: Path, chance: random.Random) -> None:
    """A conversation on each line."""
    folder.mkdir()
    with (folder / "chats.jsonl").open("w") as file:
        for count in range(2, 22):
            turns = {"user": f"What do {count} plums cost?", "assistant": f"{30 * count} cents."}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            print(json.dumps({"messages": messages}), file=file)


def sales(folder: Path, chance: random.Random) -> None:
    """What three shops sold on each of 200 days. They sell most at weekends."""
    rows = []
    for day in (datetime.date(2025, 1, 1) + datetime.timedelta(n) for n in range(200)):
        for shop, usual in ("north", 4), ("south", 6), ("west", 5):
            price = round(chance.uniform(2, 3), 2)
            sold = usual + 3 * (day.weekday() > 4) - price + chance.gauss(0, 0.2)
            rows.append([day, shop, price, round(sold, 1)])
    write_table(folder / "sales.csv", "day,shop,price,sold", rows)


def moves(folder: Path, chance: random.Random) -> None:
    """Two seconds of a lemon that falls or rolls."""
    import av

    for name, number in itertools.product(("fall", "roll"), range(1, 16)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        scene, (x, y) = background(chance), (chance.randint(0, 40), chance.randint(0, 20))
        with av.open(folder / name / f"{number}.mp4", "w") as file:
            stream = file.add_stream("libx264", 10, width=SIZE[0], height=SIZE[1])
            for step in range(0, 80, 4):
                left, top = (x, y + step) if name == "fall" else (x + step, y)
                ImageDraw.Draw(frame := scene.copy()).ellipse(
                    [left, top, left + 24, top + 24], COLORS["lemon"]
                )
                file.mux(stream.encode(av.VideoFrame.from_image(frame)))
            file.mux(stream.encode())


def scans(folder: Path, chance: random.Random) -> None:
    """Four CT slices of each of 20 patients. Half have a dense spot."""
    import pydicom

    for patient, number in itertools.product(range(20), range(4)):
        image, name = background(chance).convert("L"), ("clear", "spot")[patient % 2]
        if name == "spot":
            ImageDraw.Draw(image).ellipse(place(chance, 15), 255)
        data = pydicom.Dataset()
        data.SOPClassUID, data.Modality, data.PatientID = (
            pydicom.uid.CTImageStorage,
            "CT",
            f"P{patient}",
        )
        data.set_pixel_data(np.asarray(image, np.uint16) * 6, "MONOCHROME2", 12)
        data.RescaleSlope, data.RescaleIntercept = 1, -1024
        data.SOPInstanceUID = f"2.25.{4 * patient + number + 1}"
        (folder / name).mkdir(parents=True, exist_ok=True)
        data.save_as(folder / name / f"{4 * patient + number}.dcm", enforce_file_format=True)


def draw_samples(folder: Path) -> None:
    """Draw each sample that is not there yet. The same files come out every time."""
    folder.mkdir(parents=True, exist_ok=True)
    extras = [draw for draw, name in ((moves, "av"), (scans, "pydicom")) if find_spec(name)]
    for draw in (
        fruit,
        market,
        messy,
        orchard,
        baskets,
        calls,
        harvest,
        arrays,
        reviews,
        chats,
        sales,
        *extras,
    ):
        path = folder / ("fruit.npz" if draw is arrays else draw.__name__)
        if not path.exists():
            draw(path, random.Random(path.name))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    draw_samples(Path(sys.argv[1]))
