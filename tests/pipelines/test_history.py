"""Splits and class ids outlast absences, damage and pruning, for every kind of source."""

import json
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import recordmill
from recordmill import Arrays, CorruptDataError, Images, SchemaError, Table
from support import npz, tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence")

RELEASED = Path(__file__).parents[1] / "released/format-1"
PETS = [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(25)]


def build(source, output, **settings):
    return recordmill.build(source, output, workers=1, **settings)


def splits_of(data, feature="key"):
    """Return each example's split and class id, as TensorFlow reads them."""
    records = ((split, record) for split in data for record in tf_read(data.path, split))
    return {r[feature][0]: (split, *r.get(data.schema.label, ())) for split, r in records}


def table(ids, kinds="yz"):
    return "id,home,kind\n" + "".join(f"{n},{n // 3},{kinds[n % len(kinds)]}\n" for n in ids)


def removed_examples(output):
    tables = map(pq.read_table, output.glob("latest/index/removed*"))
    return [row for it in tables for row in it.to_pylist()]


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_photos_return_to_their_splits_and_leave_nothing_behind_meanwhile(nights, tmp_path):
    nights.add(*PETS)
    photos = Images(nights.source, size=8)
    before = splits_of(build(photos, nights.output))
    val = [key.decode() for key, (split, _) in before.items() if split == "val"]
    away = val[:6] + [key for key in PETS if key not in val][::5]
    held = {key: (nights.source / key).read_bytes() for key in away}
    for night in range(2):
        for key in away:
            (nights.source / key).unlink(missing_ok=True)
        nights.add(*(f"cat/new{night}{n}.jpg" for n in range(5)))
        build(photos, nights.output, keep=1)
    kept = b"".join(path.read_bytes() for path in nights.output.rglob("*") if path.is_file())
    assert not any(f'"{key}"'.encode() in kept for key in away)
    tables = [pq.read_table(path).to_pydict() for path in nights.output.rglob("*.parquet")]
    assert not {key for it in tables for key in it.get("key", ())} & set(away)
    removed = removed_examples(nights.output)
    assert Counter(it["split"] for it in removed) == {"val": 6, "train": len(away) - 6}
    texts = {(it["split"], n) for it in removed for n in it if isinstance(it[n], str | bytes)}
    assert texts == {("train", "split"), ("val", "split"), ("val", "fingerprint")}

    renamed, edited, *rest = away
    write(nights.source, {"dog/other.jpg": held[renamed]} | {key: held[key] for key in rest})
    nights.add(edited)
    after = splits_of(build(photos, nights.output, keep=1))
    assert after[b"dog/other.jpg"][0] == before.pop(renamed.encode())[0]
    assert after.items() >= before.items()


def test_a_group_keeps_its_split_while_it_has_no_photo(nights):
    nights.add(*(f"cat/p{n}_{shot}.jpg" for n in range(10) for shot in (1, 2)))
    options = {"group_by": r"p\d+", "val_ratio": 0.3}
    photos = Images(nights.source, size=8, labels="none")
    before = splits_of(build(photos, nights.output, **options))
    patients = sorted({key.decode()[4:6] for key, (split,) in before.items() if split == "train"})
    for path in [path for name in patients[:4] for path in nights.source.glob(f"cat/{name}_*")]:
        path.unlink()
    nights.add(*(f"cat/p{n}_1.jpg" for n in range(10, 14)))
    build(photos, nights.output, **options)
    returned = [f"cat/{name}_{shot}.jpg" for name in patients[:4] for shot in range(3, 9)]
    nights.add(*returned)
    after = splits_of(build(photos, nights.output, **options))
    assert {after[key.encode()] for key in returned} == {("train",)}


def test_a_copy_of_a_present_photo_stays_with_it_under_a_removed_name(nights):
    nights.add(*PETS)
    photos = Images(nights.source, size=8)
    before = splits_of(build(photos, nights.output))
    val, train = (next(k.decode() for k in before if before[k] == (s, 0)) for s in ("val", "train"))
    (nights.source / val).unlink()
    build(photos, nights.output)
    shutil.copy(nights.source / train, nights.source / val)
    assert splits_of(build(photos, nights.output))[val.encode()] == ("train", 0)


def test_removed_photos_are_forgotten_on_request(nights):
    nights.add(*PETS[::2])
    photos = Images(nights.source, size=8)
    build(photos, nights.output)
    (nights.source / PETS[0]).unlink()
    before = splits_of(build(photos, nights.output))
    assert len(removed_examples(nights.output)) == 1
    data = build(photos, nights.output, forget_removed=True, keep=1)
    assert (data.version, splits_of(data), removed_examples(nights.output)) == (3, before, [])
    assert build(photos, nights.output, forget_removed=True).version == 3


def test_rows_return_to_their_splits_until_they_are_forgotten(tmp_path):
    def night(ids, **settings):
        source = Table(write(tmp_path, {"t.csv": table(ids)}) / "t.csv", label="kind")
        data = build(source, tmp_path / "out", keep=1, allow_shrink=True, **settings)
        return splits_of(data, "id"), len(removed_examples(tmp_path / "out"))

    before, _ = night(range(400))
    assert night(range(20))[1] == 380
    assert night(range(400)) == (before, 0)
    after, remembered = night(range(20), forget_removed=True)
    assert (after.items() < before.items(), remembered) == (True, 0)


@pytest.mark.parametrize("kind", ["images", "table"])
def test_class_ids_outlast_a_version_without_labels(kind, nights):
    def night(labelled):
        source = Table(nights.source, label="kind" if labelled else None)
        if kind == "images":
            source = Images(nights.source, size=8, labels="folder" if labelled else "none")
        return build(source, nights.output, keep=1, allow_schema_change=True).classes

    nights.add("y/1.jpg", "z/1.jpg")
    write(nights.source, {"t.csv": table(range(4))})
    night(labelled=True)
    nights.add("a/1.jpg")
    write(nights.source, {"u.csv": table([5], "a")})
    assert [night(labelled=False), night(labelled=True)] == [[], ["y", "z", "a"]]


class Photos:
    feature, settings = "key", {}

    def __init__(self, nights):
        self.nights, self.source = nights, Images(nights.source, size=8, labels="folder")

    def grow(self, night, kind, count):
        self.nights.add(*(f"{kind}/{night}-{n}.jpg" for n in range(count)))


class Rows:
    feature, settings = "id", {}

    def __init__(self, nights):
        self.folder, self.source = nights.source, Table(nights.source, label="kind")

    def grow(self, night, kind, count):
        write(
            self.folder, {f"{night}.csv": table(range(night * 200, night * 200 + 4 * count), kind)}
        )


class Groups(Rows):
    settings = {"group_by": "home", "test_ratio": 0.1, "seed": 3}


class Tensors:
    feature, settings = "id", {}

    def __init__(self, nights):
        self.folder, self.source = nights.source, Arrays(nights.source, label="kind", key="id")

    def grow(self, night, kind, count):
        ids = np.arange(4 * count) + night * 200
        write(self.folder, {f"{night}.npz": npz(id=ids, kind=np.full(len(ids), kind))})


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """Gives a source and its one version, whose splits and ids no first build would repeat."""
    made = {}

    def grow(kind, nights):
        data = kind(nights)
        data.grow(0, "y", 20)
        if kind not in made:
            build(data.source, nights.output, **data.settings)
        data.grow(1, "m", 10)
        if kind not in made:
            build(data.source, nights.output, keep=1, **data.settings)
            made[kind] = shutil.copytree(
                nights.output / "v0002", tmp_path_factory.mktemp("v") / "v"
            )
        shutil.rmtree(nights.output, ignore_errors=True)
        return data, shutil.copytree(made[kind], nights.output / "v0002")

    return grow


def comment(path):
    path.write_text(f"# Ask before changing this.\n{path.read_text()}")


def garble(path):
    path.write_bytes(b"\xff not this")


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def reseed(path):
    path.write_text(path.read_text().replace("seed = 0", "seed = 5"))


@pytest.mark.parametrize(
    ("kind", "damage", "names"),
    [
        (Photos, remove, "manifest.json"),
        (Photos, garble, "manifest.json schema.json recipe.toml"),
        (Photos, comment, "recipe.toml"),
        (Photos, remove, "index"),
        (Photos, remove, "index/classes.json schema.json"),
        (Rows, remove, "manifest.json"),
        (Rows, flip_a_byte, "schema.json"),
        (Rows, reseed, "recipe.toml"),
        (Rows, flip_a_byte, "index/identity.json"),
        (Rows, garble, "index/notes index/sources.jsonl"),
        (Rows, remove, "index manifest.json"),
        (Groups, garble, "index/train-00000-*.parquet"),
        (Tensors, garble, "index/val-00000-*.parquet"),
    ],
)
def test_a_damaged_version_stops_a_build_and_rebuild_keeps_its_splits_and_ids(
    kind, damage, names, grown, nights
):
    data, version = grown(kind, nights)
    before = splits_of(recordmill.open(version), data.feature)
    for name in names.split():
        (path,) = version.glob(name)
        damage(path)
    data.grow(2, "a", 3)
    with pytest.raises((CorruptDataError, SchemaError), match=r"v0002/.*--rebuild"):
        build(data.source, nights.output, **data.settings)

    rebuilt = build(data.source, nights.output, rebuild=True, **data.settings)
    assert (rebuilt.version, rebuilt.classes) == (3, ["y", "m", "a"])
    after = splits_of(rebuilt, data.feature)
    assert after.items() > before.items()
    assert any("v0002 is damaged" in warning for warning in rebuilt.summary.warnings)
    assert not (nights.output / ".recordmill/recovered").exists()
    recordmill.verify(rebuilt)
    if damage is garble:  # What was recovered must itself be fit to build on.
        data.grow(3, "a", 1)
        later = build(data.source, nights.output, **data.settings)
        assert splits_of(later, data.feature).items() > after.items()


def test_resplit_and_a_dry_run_get_past_damage_too(grown, nights):
    data, version = grown(Photos, nights)
    garble(version / "manifest.json")
    files = sorted(nights.output.rglob("*"))
    assert recordmill.dry_run(data.source, nights.output, rebuild=True).classes == ["y", "m"]
    assert sorted(nights.output.rglob("*")) == files
    assert build(data.source, nights.output, resplit=True).classes == ["m", "y"]


def test_an_older_version_has_the_splits_that_the_newest_lost(nights):
    nights.add(*PETS)
    photos = Images(nights.source, size=8)
    before = splits_of(build(photos, nights.output))
    nights.add("cat/new.jpg")
    version = Path(build(photos, nights.output).path)
    for path in [*version.glob("val-*"), *version.glob("index/val-*")]:
        path.unlink()
    with pytest.raises(CorruptDataError, match="--rebuild"):
        build(photos, nights.output)
    nights.add(*(f"dog/new{n}.jpg" for n in range(9)))
    data = build(photos, nights.output, rebuild=True)
    assert splits_of(data).items() > before.items()
    assert any("no longer shows the split of" in text for text in data.summary.warnings)


def test_a_newer_version_without_a_manifest_is_not_passed_over(nights):
    nights.add("b/1.jpg")
    photos = Images(nights.source, size=8, labels="folder")
    build(photos, nights.output)
    nights.add("z/1.jpg")
    Path(build(photos, nights.output).path, "manifest.json").unlink()
    nights.add("c/1.jpg")
    with pytest.raises(CorruptDataError, match=r"v0002/manifest\.json is missing"):
        build(photos, nights.output)
    assert build(photos, nights.output, rebuild=True).classes == ["b", "z", "c"]


@pytest.mark.parametrize("kind", ["images", "table"])
def test_a_released_version_is_recovered_without_its_schema(kind, tmp_path):
    old = recordmill.open(shutil.copytree(RELEASED / "datasets" / kind, tmp_path / "out"))
    before = splits_of(old, old.schema.key)
    recipe = Path(old, "recipe.toml").read_text()
    path = tomllib.loads(recipe)["source"]["path"]
    recipe = recipe.replace(json.dumps(path), json.dumps(str(RELEASED / "sources" / kind)))
    garble(Path(old, "schema.json"))
    new = build(write(tmp_path, {"r.toml": recipe}) / "r.toml", tmp_path / "out", rebuild=True)
    assert (new.classes, splits_of(new, old.schema.key)) == (old.classes, before)


@pytest.mark.parametrize("kind", [Photos, Rows])
def test_damage_inside_a_shard_is_repaired_before_the_only_other_version_goes(kind, nights):
    data = kind(nights)
    write(nights.source, {"big.csv": table(range(1000, 9000))})
    data.grow(0, "y", 40)
    version = build(data.source, nights.output, compression="none")
    before, shard = splits_of(version, data.feature), next(Path(version).glob("train-*"))
    assert shard.stat().st_size > 3 * 4096  # A reader's quick check sees only the ends.
    flip_a_byte(shard)
    data.grow(1, "y", 1)
    later = build(data.source, nights.output, compression="none", keep=1)
    assert [path.name for path in nights.output.glob("v*")] == ["v0002"]
    recordmill.verify(later)
    assert splits_of(later, data.feature).items() > before.items()


def test_prune_keeps_everything_if_a_shard_that_versions_share_is_damaged(nights):
    nights.add(*PETS)
    build(Images(nights.source, size=8), nights.output)
    nights.add("cat/new.jpg")
    shard = next(Path(build(Images(nights.source, size=8), nights.output)).glob("train-00000*"))
    flip_a_byte(shard)
    with pytest.raises(CorruptDataError, match=shard.name):
        recordmill.prune(nights.output, keep=1)
    assert len([*nights.output.glob("v*")]) == 2


@pytest.mark.parametrize(("largest", "warned"), [(900, True), (10, False)])
def test_a_split_far_from_its_ratio_is_warned_of(largest, warned, tmp_path):
    rows = "id,home\n" + "".join(f"{n},{max(n, largest - 1)}\n" for n in range(1000))
    source = Table(write(tmp_path, {"t.csv": rows}) / "t.csv")
    summary = recordmill.dry_run(source, tmp_path / "out", group_by="home", workers=1)
    said = f"val has {summary.splits['val']} of 1,000 examples"
    assert [text.startswith(said) for text in summary.warnings] == ([True] if warned else [])
