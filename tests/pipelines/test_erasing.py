"""Erasing examples from every version."""

import gzip
import io
import itertools
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import annotation_support
import recordmill
from recordmill import DataError, Images, RunError, Table, UsageError
from recordmill.storage.local import LocalStorage
from recordmill.store import publishing
from support import draw_photos, encoded, picture, tf_read, write

pytestmark = pytest.mark.usefixtures("here", "in_sequence")

ALICE = "key LIKE '%alice%'"


def files_that_say(word, folder="out"):
    def text(path):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            return str(pq.read_table(io.BytesIO(data)).to_pylist()).encode()
        return gzip.decompress(data) if path.suffix == ".gz" else data

    paths = (it for it in Path(folder).rglob("*") if it.is_file())
    return sorted(str(it) for it in paths if word.encode() in text(it))


def records(version):
    return {name: tf_read(version, name) for name in recordmill.open(version)}


def versions():
    return sorted(Path("out").glob("v0*"))


def two_nights(**settings):
    """Alice has photos, a copy, a near-duplicate, a blank one, a damaged one and a deleted one."""
    names = [f"{c}/{n}.jpg" for c in ("cat", "dog") for n in range(12)]
    folder = draw_photos("photos", [*names, *(f"cat/alice {n}.jpg" for n in range(4))])
    write(
        folder,
        {
            "dog/alice bad.jpg": b"not a photo",
            "dog/alice blank.png": encoded(picture().point(lambda _: 0), "PNG"),
        },
    )
    for name, quality in ("dog/alice near.jpg", 90), ("dog/other.jpg", 70):
        write(folder, {name: encoded(picture(seed=99), "JPEG", quality=quality)})
    shutil.copy(folder / "cat/alice 0.jpg", folder / "cat/alice copy.jpg")
    write(".", {"fix.csv": "key,label,exclude\ncat/alice 2.jpg,dog,\ncat/1.jpg,dog,\n"})

    def build(**more):
        return recordmill.build(
            Images("photos", size=8), "out", corrections="fix.csv", shards=2, **settings, **more
        )

    build()
    (folder / "cat/alice 1.jpg").unlink()
    draw_photos(folder, ["dog/new.jpg"])
    build()
    return build


@pytest.mark.parametrize("settings", [{}, {"dedupe": True, "compression": "none", "folds": 2}])
def test_nothing_of_a_person_is_left_and_all_else_is(settings, run):
    build = two_nights(**settings)
    before, digest = [records(it) for it in versions()], recordmill.open("out").digest
    assert len(files_that_say("alice")) > 12
    plan = run("erase", "out", "--where", ALICE)[0]
    assert "Would erase 8 examples" in plan
    assert "add --yes" in plan
    assert [records(it) for it in versions()] == before

    run("erase", "out", "--where", ALICE, "--yes")
    assert files_that_say("alice") == []
    for version, old in zip(versions(), before, strict=True):
        kept = {
            name: [it for it in rows if b"alice" not in it["key"][0]] for name, rows in old.items()
        }
        assert records(version) == kept
        (erasure,) = recordmill.verify(version).erasures
        assert erasure.records == sum(map(len, old.values())) - sum(map(len, kept.values()))
    assert erasure.old_digest == digest != recordmill.open("out").digest
    assert "records erased" in run("info", "out")[0]
    assert recordmill.history("out", "cat/alice 0.jpg").erased

    write(".", {"fix.csv": "key,label,exclude\ncat/1.jpg,dog,\n"})
    Path("photos/cat/alice 3.jpg").rename("photos/dog/renamed.jpg")
    write("photos", {"cat/alice 0.jpg": encoded(picture(seed=5), "JPEG")})
    for more in {}, {"rebuild": True}, {"resplit": True}:
        data = build(**more)
        assert sum(data.summary.splits.values()) == 26
        assert "Left out 7 erased examples, which the source still has." in data.summary.guesses
    assert files_that_say("alice") == files_that_say("renamed") == []


def test_versions_go_on_sharing_a_shard():
    draw_photos("photos", [f"cat/{n}.jpg" for n in range(30)])
    for night in range(2):
        draw_photos("photos", [f"cat/new{night}.jpg"])
        recordmill.build(Images("photos", size=8), "out", val_ratio=0)
    recordmill.erase("out", "key = 'cat/3.jpg'", yes=True)
    assert len({next(it.glob("train-00000-*")).stat().st_ino for it in versions()}) == 1


def people(count=40):
    rows = (
        f"{n},{'alice' if n % 10 == 3 else f'p{n % 7}'},{'' if n % 4 == 3 else n},{'ab'[n % 2]}\n"
        for n in range(count)
    )
    write("rows", {"t.csv": "id,name,age,kind\n" + "".join(rows)})


@pytest.mark.parametrize(
    "options",
    [{"key": "id"}, {"key": "id", "type": {"name": "category"}}, {"type": {"id": "float32"}}],
)
def test_rows_leave_the_vocabulary_and_stay_out(options):
    source = Table("rows", label="kind", **options)
    for count in 30, 40:
        people(count)
        before = recordmill.build(source, "out", allow_leaks=True)
    width = before["train"].to_numpy(dense=True).shape[1]
    found = recordmill.erase("out", "name = 'alice'", yes=True)
    assert list(found.versions.values()) == [3, 4]
    assert files_that_say("alice") == []
    after = recordmill.open("out")
    assert after["train"].to_numpy(dense=True).shape[1] == width
    assert recordmill.verify("out").missing == {"age": 8}
    people(43)
    assert sum(recordmill.build(source, "out", allow_leaks=True).summary.splits.values()) == 39
    assert files_that_say("alice") == []


def test_a_build_that_would_not_recognise_erased_rows_stops():
    people()
    recordmill.build(Table("rows", label="kind", key="id"), "out", allow_leaks=True)
    recordmill.erase("out", "name = 'alice'", yes=True)
    other = Table("rows", label="kind", type={"id": "float32"})
    with pytest.raises(DataError, match="would not recognise them"):
        recordmill.build(other, "out", resplit=True, allow_schema_change=True, allow_leaks=True)


def test_one_tile_takes_all_of_its_photo_with_it():
    def halves(it):
        return [it | {"image": it["image"][:4]}, it | {"image": it["image"][4:]}]

    source = Images(draw_photos("photos", [f"cat/{n}.jpg" for n in [*range(9), "alice"]]), size=8)
    recordmill.build(source, "out", function=halves)
    recordmill.erase("out", "key = 'cat/alice.jpg#1'", yes=True)
    draw_photos("photos", ["cat/new.jpg"])
    assert sum(recordmill.build(source, "out", function=halves).summary.splits.values()) == 20
    assert files_that_say("alice") == []


def test_annotations_are_counted_again_and_a_split_may_end_empty():
    files = {
        name.replace("1.png", "alice.png"): it
        for name, it in annotation_support.everything().items()
    }
    files["a.json"] = files["a.json"].replace("1.png", "alice.png")
    annotation_support.build(".", files, allow_leaks=True, **annotation_support.EVERYTHING)
    recordmill.erase("out", f"{ALICE} OR split = 'val'", yes=True)
    assert recordmill.verify("out").splits["val"] == 0
    assert files_that_say("alice") == []
    recordmill.report("out")
    assert "alice.png" not in annotation_support.examples(
        annotation_support.build(
            ".",
            {},
            rebuild=True,
            allow_leaks=True,
            allow_shrink=True,
            **annotation_support.EVERYTHING,
        )
    )


def test_a_crash_at_any_step_leaves_every_version_whole_and_a_second_run_finishes(monkeypatch):
    build = two_nights()
    shutil.copytree("out", "before", symlinks=True)
    old = [recordmill.open(it).summary.splits for it in versions()]
    recordmill.erase("out", ALICE, yes=True)
    new = [recordmill.open(it).summary.splits for it in versions()]

    def crashing(method, steps, last):
        def step(*arguments, **options):
            if next(steps) >= last:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return step

    for last in itertools.count(0, 3):
        shutil.rmtree("out")
        shutil.copytree("before", "out", symlinks=True)
        with monkeypatch.context() as patch:
            steps = itertools.count()
            for name in "create", "link", "remove":
                patch.setattr(
                    LocalStorage, name, crashing(getattr(LocalStorage, name), steps, last)
                )
            try:
                recordmill.erase("out", ALICE, yes=True)
                break
            except KeyboardInterrupt:
                pass
        for version, *either in zip(versions(), old, new, strict=True):
            assert recordmill.verify(version).splits in either
        if (
            json.loads(Path("out/erased.json").read_text())["unfinished"]
            if Path("out/erased.json").exists()
            else False
        ):
            with pytest.raises(RunError, match="has not finished"):
                build()
        recordmill.erase("out", ALICE, yes=True)
        assert [recordmill.verify(it).splits for it in versions()] == new
        assert files_that_say("alice") == list(Path("out").glob("*/erasing")) == []
    assert last > 60


def test_erase_waits_for_a_build_and_one_that_it_cannot_see_publishes_nothing(monkeypatch):
    build, judge = two_nights(), publishing.judge
    draw_photos("photos", ["dog/newer.jpg"])

    def erase_meanwhile(*arguments):
        with pytest.raises(RunError, match="A build is running"):
            recordmill.erase("out", ALICE, yes=True)
        write("out", {"erased.json": '{"erasures": 1}'})
        return judge(*arguments)

    monkeypatch.setattr(publishing, "judge", erase_meanwhile)
    with pytest.raises(RunError, match="erased while this build ran"):
        build()
    assert len(versions()) == 2


def test_what_it_refuses(run):
    two_nights()
    assert "No example meets" in run("erase", "out", "--where", "key = 'nobody'", "--yes")[0]
    assert not Path("out/erased.json").exists()
    for dataset, condition, message in [
        ("out", "true", "delete the dataset's folder"),
        ("out", "nmae = 'alice'", "no column 'nmae'"),
        ("out/v0001", ALICE, "is one version"),
    ]:
        with pytest.raises(UsageError, match=message):
            recordmill.erase(dataset, condition, yes=True)


def test_rows_that_were_left_out_as_a_persons_leaks_go_too():
    rows = "".join(f"n{n},p{n},{n},{'ab'[n % 2]}\n" for n in range(30))
    hers = "".join(f"alice{n},her,{n + 50},a\n" for n in range(3))
    header = "name,patient,x,y\n"
    test = header + "alice9,her,70,a\nn99,p99,71,b\n"
    write("s", {"train.csv": header + rows + hers, "test.csv": test})
    source = Table("s", label="y", key="name")
    recordmill.build(source, "out", group_by="patient")
    assert len(recordmill.erase("out", "patient = 'her'", yes=True).keys) == 4
    write("s", {"train.csv": header + rows + hers + "n40,p40,40,a\n"})
    recordmill.build(source, "out", group_by="patient")
    assert files_that_say("alice") == []


def test_a_line_names_one_row_although_lines_have_moved():
    rows = [f"{n},{'ab'[n % 2]}\n" for n in range(30)]
    for kept in rows, rows[1:]:
        write(".", {"t.csv": "x,y\n" + "".join(kept)})
        recordmill.build(Table("t.csv", label="y"), "out")
    erased = recordmill.erase("out", "key = 't.csv:10'", yes=True)
    assert (erased.keys, [*erased.versions.values()]) == (["t.csv:10"], [1, 1])
    assert not any(len(recordmill.open(it, where="x = 9")["train+val"]) for it in versions())


def test_a_file_that_was_edited_and_then_renamed_is_followed_back():
    folder = draw_photos("photos", [f"{c}/{n}.jpg" for c in ("cat", "dog") for n in range(6)])
    for seed in 98, 99:
        write(folder, {"dog/alice.jpg": encoded(picture(seed=seed), "JPEG")})
        recordmill.build(Images(folder, size=16), "out")
    (folder / "dog/alice.jpg").rename(folder / "dog/p07.jpg")
    recordmill.build(Images(folder, size=16), "out")
    assert [*recordmill.erase("out", "key = 'dog/p07.jpg'", yes=True).versions.values()] == [1] * 3
    assert files_that_say("alice") == []
