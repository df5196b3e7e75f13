"""Sources of every kind that change at random, and what their records must hold."""

import dataclasses
import functools
import io
import itertools
import json
import random
import re
from collections import defaultdict

import numpy as np
from PIL import Image

import recordmill
from support import encoded, npz, picture, write

PRIVATE = "secret"
"""It is in every value of the columns that are not stored."""


@dataclasses.dataclass
class Item:
    """One example of a source. Its `number` stays with it through every change."""

    number: int
    name: str
    look: int
    label: str
    group: int
    file: str
    time: int
    shade: int = 0
    in_test: bool = False
    damaged: bool = False
    correction: str | None = None

    @property
    def value(self):
        return self.look * 16 + self.shade + 0.5

    @property
    def is_valid(self):
        return not self.damaged and self.correction != "exclude"

    @property
    def stored_label(self):
        return self.correction or self.label

    @property
    def photo(self):
        return b"" if self.damaged else encoded(_picture(self.look, self.shade), "PNG")


@functools.cache
def _picture(look, shade):
    return picture(16, 16, look).point(lambda value: min(value + shade, 255))


class Source:
    """A subclass says which files hold the items, and which item a record is of."""

    has_photos = has_columns = may_move = False
    CHANGES = (
        *("add", "add_file", "edit", "delete", "delete_file", "rename", "rename_file", "relabel"),
        *("regroup", "copy", "imitate", "damage", "mend", "move", "correct"),
        *("bring_back", "bring_back"),
    )

    def __init__(self, folder, seed, flags, predefined=False, size=30):
        self.folder, self.flags, self.predefined = folder, flags, predefined
        self.random, self._numbers = random.Random(seed), itertools.count(1)
        self.items, self.away, self.files, self.log = [], [], {}, []
        self.classes, self.torn, self._looks = ["b", "c"], set(), set()
        self._shades = defaultdict(lambda: itertools.count(1))
        for _ in range(3):
            self.add_file(count=size // 3)
        # These never change, so that no class and no split is ever empty.
        self._fixed = self.items[:6]
        for place, item in enumerate(self._fixed):
            item.label, item.in_test = "bc"[place % 2], predefined and place < 2

    def change(self, kinds=None):
        """Make one night's changes. An item has at most one, or it could not be recognised."""
        self._free = [it for it in self.items if it not in self._fixed]
        self._were_away = list(self.away)
        if kinds is None:
            kinds = self.random.choices(self.CHANGES, k=self.random.choice([2, 6, 12]))
        for kind in kinds:
            if self._free:
                # Most bugs take several changes to one item or its copies.
                weights = [1 + 4 * (it.look in self._looks) for it in self._free]
                self._free.remove(item := self.random.choices(self._free, weights)[0])
                self._looks.add(item.look)
                self.log.append((kind, dataclasses.replace(item)))
                getattr(self, kind)(item)

    def add(self, beside, file=None):
        number = next(self._numbers)
        label = self.random.choice(self.classes)
        group = self.random.randrange(number // 2 + 1)
        file, time = file or beside.file, number * 37 % 101
        self.items.append(Item(number, self._name(), number, label, group, file, time))

    def add_file(self, _=None, count=3):
        file = self._name()
        for _ in range(count):
            self.add(None, file)

    def edit(self, item):
        item.look, item.shade, item.damaged = next(self._numbers), 0, False

    def delete(self, item):
        self.items.remove(item)
        self.away.append(item)

    def delete_file(self, item):
        self.delete(item)
        for other in [it for it in self._free if it.file == item.file]:
            self._free.remove(other)
            self.delete(other)

    def rename(self, item):
        if not item.damaged:
            item.name, item.file = self._name(), self.random.choice(self.items).file

    def rename_file(self, item):
        old, new = item.file, self._name()
        for other in self.items:
            other.file = new if other.file == old else other.file

    def relabel(self, item):
        self.classes = ["a", "b", "c"] if self.random.random() < 0.3 else self.classes
        if not item.damaged:
            item.label = self.random.choice([it for it in self.classes if it != item.label])

    def regroup(self, item):
        if not item.damaged:
            item.group = self.random.choice(self.items).group
            self.torn.add(item.group)

    def copy(self, item, **changes):
        changes |= {"number": next(self._numbers), "name": self._name(), "correction": None}
        file = self.random.choice(self.items).file
        self.items.append(dataclasses.replace(item, file=file, **changes))

    def imitate(self, item):
        self.copy(item, shade=next(self._shades[item.look]))

    def bring_back(self, _):
        for item in self.random.sample(self._were_away, (len(self._were_away) + 1) // 2):
            self._were_away.remove(item)
            self.away.remove(item)
            self.items.insert(self.random.randrange(len(self.items)), item)

    def damage(self, item):
        item.damaged = True

    def mend(self, _):
        for item in [it for it in self._free if it.damaged]:
            self._free.remove(item)
            self.edit(item) if self.random.random() < 0.5 else setattr(item, "damaged", False)

    def move(self, item):
        if self.may_move and self.predefined and "split_column" not in self.flags:
            item.in_test = not item.in_test

    def correct(self, item):
        if "corrections" in self.flags:
            item.correction = None if item.correction else self.random.choice(["exclude", "c"])

    def write(self):
        """Bring the folder up to date, and return the arguments that build it."""
        self.keys = {}
        files, settings = self.contents(), dict(self.flags)
        if "corrections" in settings:
            lines = [
                f"{key},,true\n" if it.correction == "exclude" else f"{key},{it.correction},\n"
                for key, it in self.keys.items()
                if it.correction and not it.damaged
            ]
            files["../fixes.csv"] = "key,label,exclude\n" + "".join(lines)
            settings |= {"corrections": self.folder.parent / "fixes.csv"}
        for name in self.files.keys() - files.keys():
            (self.folder / name).unlink()
        self.folder.mkdir(parents=True, exist_ok=True)
        write(self.folder, {name: it for name, it in files.items() if self.files.get(name) != it})
        self.files = files
        if "group_by" in settings:
            settings["group_by"] = "patient" if self.has_columns else r"(p\d+)_"
        allowed = {"allow_shrink": True, "allow_recipe_change": True, "max_rejects": "100%"}
        return self.source(), settings | allowed

    def identity(self, item):
        """Return what an item keeps its split by."""
        return item.number

    def _name(self):
        return f"{self.random.choice('nmz')}{next(self._numbers)}name"

    def _folder_of(self, item):
        if not self.predefined or "split_column" in self.flags:
            return ""
        return "test/" if item.in_test else "train/"

    def _cells(self, item):
        cells = {"v": item.value, "t": item.time, "patient": f"{PRIVATE}{item.group}"}
        if "split_column" in self.flags:
            cells["usage"] = "test" if item.in_test else "train"
        return {**cells, "y": item.label}


def _csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *map(dict.values, rows)])


def _naturally(name):
    return [int(it) if it.isdigit() else it for it in re.split(r"(\d+)", name)]


def _check_photo(item, record):
    assert (
        Image.open(io.BytesIO(record["image"][0])).tobytes()
        == _picture(item.look, item.shade).tobytes()
    )


class Photos(Source):
    has_photos = may_move = True

    def contents(self):
        self.keys = {self.path(it): it for it in self.items}
        return {key: it.photo for key, it in self.keys.items()}

    def path(self, item):
        return f"{self._folder_of(item)}{item.label}/p{item.group}_{item.name}.png"

    def source(self):
        return recordmill.Images(self.folder)

    def item_of(self, row):
        return self.keys[row["key"]]

    def place_of(self, row):
        return [] if row["line"] else _naturally(row["key"]), row["line"]

    def check(self, item, record):
        assert record["key"] == [self.path(item).encode()]
        _check_photo(item, record)


class AnnotatedPhotos(Photos):
    def contents(self):
        files, names = super().contents(), sorted({it.label for it in self.items})
        coco = {
            "images": [
                {"id": it.number, "file_name": key, "width": 16, "height": 16}
                for key, it in self.keys.items()
            ],
            "annotations": [
                {
                    "id": it.number,
                    "image_id": it.number,
                    "category_id": names.index(it.label) + 1,
                    "bbox": [1, 2, 4, 3 + it.look % 8],
                }
                for it in self.items
            ],
            "categories": [{"id": n + 1, "name": name} for n, name in enumerate(names)],
        }
        return files | {"../coco.json": json.dumps(coco)}

    def path(self, item):
        return f"{self._folder_of(item)}p{item.group}_{item.name}.png"

    def correct(self, item):
        if "corrections" in self.flags:
            item.correction = None if item.correction else "exclude"

    def source(self):
        return recordmill.Images(self.folder, annotations=self.folder.parent / "coco.json")


class LabelledPhotos(Photos):
    has_columns = True

    def contents(self):
        files = super().contents()
        rows = [{"file": key, **self._cells(it)} for key, it in self.keys.items()]
        return files | {"../labels.csv": _csv(rows)}

    def path(self, item):
        return f"{self._folder_of(item)}{item.name}.png"

    def check(self, item, record):
        super().check(item, record)
        assert (record["v"], record["t"]) == ([item.value], [item.time])

    def source(self):
        labels = self.folder.parent / "labels.csv"
        return recordmill.Images(self.folder, labels=labels, label_column="y", columns=["v", "t"])


class KeyedTables(Source):
    has_columns, key, suffix = True, "id", "csv"

    def contents(self):
        by_file, self.lines = {}, {}
        for item in self.items:
            name = f"{self._folder_of(item)}{item.file}.{self.suffix}"
            by_file.setdefault(name, []).append(item)
            self.lines[name, self._line(len(by_file[name]))] = item
        for (name, line), item in self.lines.items():
            self.keys[f"k{item.number}" if self.key else f"{name}:{line}"] = item
        return {name: self._file_of(items) for name, items in by_file.items()}

    def source(self):
        return recordmill.Table(self.folder, label="y", key=self.key, drop=["patient"])

    def item_of(self, row):
        return self.lines[row["file"], row["line"]]

    def place_of(self, row):
        return _naturally(row["file"]), row["line"]

    def check(self, item, record):
        assert not self.key or record["id"] == [b"k%d" % item.number]
        assert (record["v"], record["t"]) == ([item.value], [item.time])
        if self.has_photos:
            _check_photo(item, record)

    def _line(self, count):
        return count + 1

    def _cells(self, item):
        return ({"id": f"k{item.number}"} if self.key else {}) | super()._cells(item)

    def _file_of(self, items):
        return _csv([self._cells(it) | ({"y": ""} if it.damaged else {}) for it in items])


class KeylessTables(KeyedTables):
    key = None

    def identity(self, item):
        return item.value, item.group, item.label


class TablesOfFiles(KeyedTables):
    has_photos = True

    def contents(self):
        photos = {f"../photos/{it.name}.png": it.photo for it in self.items}
        return super().contents() | photos

    def source(self):
        return dataclasses.replace(
            super().source(), type={"image": "image"}, files_in=self.folder.parent / "photos"
        )

    def item_of(self, row):
        return self.keys[row["key"]]

    def place_of(self, row):
        return _naturally(row["file"] or ""), row["line"]

    def _file_of(self, items):
        return _csv([self._cells(it) | {"image": f"{it.name}.png"} for it in items])


class KeyedArrays(KeyedTables):
    suffix = "npz"

    def source(self):
        return recordmill.Arrays(self.folder, label="y", key=self.key, image="x")

    def _line(self, count):
        return count - 1

    def damage(self, item):
        """A damaged file of arrays stops the build."""

    def _file_of(self, items):
        rows = list(map(self._cells, items))
        arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        arrays["v"] = arrays["v"].astype(np.float32)
        arrays["patient"] = np.array([it.group for it in items])  # Arrays store their groups.
        return npz(**arrays, x=np.stack([_picture(it.look, it.shade) for it in items]))


class KeylessArrays(KeyedArrays):
    key = None

    def identity(self, item):
        return item.value, item.group, item.label
