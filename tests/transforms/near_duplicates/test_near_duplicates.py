import dataclasses
import itertools
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw

import recordmill
from annotation_support import CAT, labelme
from cleaning_support import (
    ALTERED,
    copy_of,
    jpeg,
    key_of,
    lines_of,
    pairs_of,
    scene,
    scenes,
    splits_of,
)
from recordmill.errors import UsageError
from recordmill.formats.images.fingerprints import (
    FINGERPRINT,
    fingerprint_bytes,
    similarity,
    thumbnail_of,
)
from recordmill.formats.images.pixels import to_pixels
from recordmill.schemas.recipe_file import from_toml
from recordmill.transforms.links import Components
from recordmill.transforms.near_duplicates import search
from support import encoded, npz, write

COPIES = {key_of(n, f"-{how}"): copy_of(n, how) for n, how in enumerate([*ALTERED] * 2)}
TRUE_PAIRS = {frozenset((key, key_of(n))) for n, key in enumerate(COPIES)}


def score(*arrays):
    made = fingerprint_bytes([thumbnail_of(it, *it.shape[1::-1]) for it in arrays])
    found = np.frombuffer(b"".join(made), FINGERPRINT)
    return similarity(found[:1], found[1:])[0]


@pytest.mark.parametrize("size", [(40, 40), (120, 80), (900, 700)])
@pytest.mark.parametrize("how", ALTERED)
def test_a_copy_scores_above_the_threshold_and_another_image_far_below(how, size):
    ours, other = (scene(seed, *size) for seed in (1, 2))
    assert score(to_pixels(ours), to_pixels(ALTERED[how](ours))) > 0.93
    assert score(to_pixels(other), to_pixels(ALTERED[how](ours))) < 0.5


def test_depth_and_transparency_do_not_hide_a_copy():
    pixels = to_pixels(scene(1))
    ink = np.dstack([0 * pixels, 255 - to_pixels(scene(1).convert("L"))])
    assert min(score(pixels, pixels.astype(np.uint16) * 16), score(pixels, ink)) > 0.99


def test_two_strokes_on_a_plain_background_must_be_nearly_the_same():
    def stroke(lean, side):
        image = Image.new("L", (280, 280))
        ImageDraw.Draw(image).line((140 + lean, 40, 140 - lean, 240), 255, 36)
        return to_pixels(image.resize((side, side)))

    assert score(stroke(10, 28), stroke(16, 28)) < 0.87 < score(stroke(10, 56), stroke(16, 56))
    assert score(stroke(10, 28), stroke(10, 28) // 2) > 0.98


def test_report_lists_every_pair_and_moves_nothing(nights):
    blanks = {
        f"cat/blank{n}.png": encoded(Image.new("L", (50, 50), 9 * n), "PNG") for n in range(4)
    }
    write(nights.source, scenes(30) | COPIES | blanks | {"dog/same.jpg": jpeg(scene(29))})
    summary = nights.run(val_ratio=0.5, near_duplicates="report").summary
    off = nights.run(output=nights.output.with_name("off"), val_ratio=0.5, near_duplicates="off")
    assert nights.examples() == nights.examples(off.summary.path)
    assert (pairs_of(summary), summary.near_duplicates, summary.duplicates) == (TRUE_PAIRS, 12, 1)
    assert not Path(off.summary.path, "near_duplicates.jsonl").exists()

    splits, lines = splits_of(nights), lines_of(summary, "near_duplicates.jsonl")
    assert all(it["splits"] == [splits[it["a"]], splits[it["b"]]] for it in lines)
    across = sum(splits[a] != splits[b] for a, b in TRUE_PAIRS)
    assert summary.near_duplicates_across_splits == across > 0
    assert f"in different splits: {across} (" in "".join(summary.warnings)

    middle = sorted(it["score"] for it in lines)[4]
    strict = nights.run(
        val_ratio=0.5, near_duplicates="report", near_duplicate_threshold=middle
    ).summary
    assert lines_of(strict, "near_duplicates.jsonl") == [
        it for it in lines if it["score"] >= middle
    ]
    assert nights.decoded == 0


def test_a_night_compares_only_what_is_new_and_lists_what_a_fresh_build_would(nights, monkeypatch):
    write(nights.source, scenes(30) | COPIES)
    nights.run()
    (nights.source / key_of(0)).unlink()
    nights.move(key_of(1), "cat/moved.jpg")
    write(nights.source, {key_of(2): jpeg(scene(99)), "cat/late.jpg": copy_of(20)})
    found, closest = [], search._closest
    monkeypatch.setattr(search, "_closest", lambda pairs: found.append(closest(pairs)) or found[-1])
    later = nights.run().summary
    assert (nights.decoded, len(found[-1]), later.near_duplicates) == (2, 2, 11)
    assert pairs_of(later) == pairs_of(nights.run(output=nights.output.with_name("fresh")).summary)


def test_group_keeps_them_in_one_split_on_every_night(nights):
    write(nights.source, scenes(28) | COPIES)
    summary = nights.run(val_ratio=0.5, near_duplicates="group").summary
    assert (summary.splits, summary.near_duplicates) == ({"train": 20, "val": 20}, 12)
    before = splits_of(nights)
    write(nights.source, {key_of(n, "-late"): copy_of(n, "mirrored") for n in range(12, 28)})
    summary = nights.run(val_ratio=0.5, near_duplicates="group").summary
    after = splits_of(nights)
    assert (after | before == after, summary.processed, summary.near_duplicates) == (True, 16, 28)
    assert all(after[a] == after[b] for a, b in pairs_of(summary))


def test_group_joins_the_groups_that_a_pattern_makes(nights):
    files = {f"cat/p{n // 2}_{n}.jpg": jpeg(scene(n)) for n in range(40)}
    write(nights.source, files | {f"cat/p{n + 10}_x.jpg": copy_of(2 * n) for n in range(10)})
    source = recordmill.Images(nights.source, size=8, labels="folder")
    nights.run(source, val_ratio=0.5, near_duplicates="group", group_by=r"p\d+")
    by_patient = {
        (int(key[5:].partition("_")[0]) % 10, it) for key, it in splits_of(nights).items()
    }
    assert (len(by_patient), {split for _, split in by_patient}) == (10, {"train", "val"})


def test_switching_to_group_moves_no_example_and_leaves_out_the_copies_in_train(nights):
    write(nights.source, scenes(40) | COPIES)
    across = nights.run(
        val_ratio=0.5, near_duplicates="report"
    ).summary.near_duplicates_across_splits
    before, summary = nights.examples(), nights.run(val_ratio=0.5).summary
    assert (nights.examples().items() < before.items(), nights.decoded) == (True, 0)
    assert (summary.leaks_left_out, summary.near_duplicates_across_splits) == (across, 0)
    assert [before[key][0] for key in nights.rejects()] == ["train"] * across


def test_drop_keeps_the_best_and_takes_nothing_from_test(nights):
    files = {f"train/{key}": data for key, data in scenes(8).items()}
    files |= {"train/cat/0-small.jpg": copy_of(0, "small"), "train/cat/0-same.jpg": jpeg(scene(0))}
    files |= {"train/dog/1-large.jpg": jpeg(scene(1, 240, 160)), "train/dog/4-dog.jpg": copy_of(4)}
    files |= {f"test/cat/2-{how}.jpg": copy_of(2, how) for how in ("small", "gray")}
    write(nights.source, files)
    summary = nights.run(near_duplicates="drop").summary
    expected = {
        "train/cat/0-small.jpg": "a near-duplicate of train/cat/0-same.jpg",
        "train/cat/0.jpg": "a near-duplicate of train/cat/0-same.jpg",
        "train/dog/1.jpg": "a near-duplicate of train/dog/1-large.jpg",
        "train/cat/2.jpg": "a near-duplicate of test/cat/2-gray.jpg",
    }
    assert (nights.rejects(), nights.examples().keys()) == (
        expected,
        files.keys() - expected.keys(),
    )
    assert summary.near_duplicates_across_splits == 0
    assert "1 (train/cat/4.jpg ~ train/dog/4-dog.jpg)" in "".join(summary.warnings)

    write(nights.source, {"train/dog/3-large.jpg": jpeg(scene(3, 240, 160))})
    nights.run(near_duplicates="drop")
    assert nights.rejects() == expected | {
        "train/dog/3-large.jpg": "a near-duplicate of train/dog/3.jpg"
    }
    assert nights.decoded == 1
    assert not nights.run(near_duplicates="drop", max_rejects=0).changed


def test_drop_thins_out_a_video_and_leaves_one_of_many_copies(nights):
    frames = {f"cat/f{n}.png": Image.blend(scene(0), scene(1), n / 20) for n in range(21)}
    copies = {f"dog/c{n}.png": scene(2, 120 + n, 80) for n in range(60)}
    write(nights.source, {key: encoded(it, "PNG") for key, it in (frames | copies).items()})
    summary = nights.run(near_duplicates="drop", val_ratio=0).summary
    kept = nights.examples().keys()
    assert (kept & copies.keys(), 2 < len(kept & frames.keys()) < 10) == ({"dog/c59.png"}, True)
    assert summary.near_duplicates <= 81 * search.MOST_PAIRS


def test_components_are_those_of_a_plain_search():
    edges = np.random.default_rng(0).integers(0, 300, (2, 220))
    expected = list(range(300))
    for _, (a, b) in itertools.product(range(60), edges.T):
        expected[a] = expected[b] = min(expected[a], expected[b])
    nodes = np.arange(300, dtype=np.uint64)
    assert Components.of(edges.astype(np.uint64)).find(nodes, nodes).tolist() == expected


def test_images_with_boxes_and_in_a_table_are_searched(nights):
    files = {"a.jpg": jpeg(scene(0)), "b.jpg": copy_of(0), "c.jpg": jpeg(scene(1))}
    write(nights.source, files | {f"{it}.json": labelme([CAT], (120, 80)) for it in "abc"})
    assert pairs_of(nights.run().summary) == {frozenset(("a.jpg", "b.jpg"))}
    write(nights.source, {"t.csv": "f,text\na.jpg,one\na.jpg,two\nb.jpg,one\nc.jpg,four\n"})
    table = recordmill.Table(nights.source / "t.csv", type={"f": "image"})
    summary = nights.run(
        table, output := nights.output.with_name("t"), near_duplicates="drop"
    ).summary
    assert (nights.rejects(output), sum(summary.splits.values())) == (
        {"b.jpg": "a near-duplicate of a.jpg"},
        3,
    )


def arrays_of(seeds, how=None):
    images = [ALTERED[how](scene(n, 40, 40)) if how else scene(n, 40, 40) for n in seeds]
    return npz(x=np.stack(images), y=np.array(seeds) % 2, seed=seeds)


def test_new_arrays_are_compared_with_those_that_are_not_read_again(nights):
    source = recordmill.Arrays(nights.source, image="x", label="y")
    write(nights.source, {"a.npz": arrays_of(range(30)), "b.npz": arrays_of([4], "bright")})
    nights.run(source)
    write(nights.source, {"c.npz": arrays_of([77, 9], "mirrored")})
    summary = nights.run(source).summary
    expected = {frozenset(("a.npz:4", "b.npz:0")), frozenset(("a.npz:9", "c.npz:1"))}
    assert (summary.processed, pairs_of(summary)) == (1, expected)


def test_arrays_keep_their_splits_as_they_are_grouped_and_ungrouped(nights):
    def run(mode):
        source = recordmill.Arrays(nights.source, image="x", label="y")
        data = recordmill.open(
            nights.run(source, val_ratio=0.5, near_duplicates=mode, allow_shrink=True).summary.path
        )
        return {it["x"].tobytes(): (int(it["seed"]), name) for name in data for it in data[name]}

    write(nights.source, {"m.npz": arrays_of(range(40)), "n.npz": arrays_of(range(20), "bright")})
    first = run("group")
    write(nights.source, {"a.npz": arrays_of(range(10, 40), "mirrored")})
    second = run("group")
    assert (len(second), len(set(second.values())), second | first) == (90, 40, second)
    assert run("report") == run("group") == second
    assert set(run("drop").values()) == set(second.values())


def test_a_released_dataset_gets_fingerprints_once(nights):
    kept = Path(__file__).parents[2] / "released/format-1"
    shutil.copytree(kept / "sources/images", nights.source)
    shutil.copytree(kept / "datasets/images", nights.output)
    recipe = from_toml(Path(recordmill.open(nights.output), "recipe.toml").read_bytes(), "")
    recipe = dataclasses.replace(
        recipe, source=dataclasses.replace(recipe.source, path=nights.source)
    )
    summary, changed = nights.run(recipe)
    assert (changed, summary.processed) == (True, sum(summary.splits.values()) + summary.rejected)
    old = next(iter(nights.examples()))
    with Image.open(nights.source / old) as image:
        write(
            nights.source, {"cat/copy.png": encoded(image.convert("RGB"), "PNG", compress_level=0)}
        )
    path = nights.run(recipe).summary.path
    rows = [row for it in Path(path).rglob("*.parquet") for row in pq.read_table(it).to_pylist()]
    assert len({it["copy:pixels"] for it in rows if it["key"] in (old, "cat/copy.png")}) == 1
    nights.add("cat/new.jpg")
    nights.run(recipe)
    assert nights.decoded == 1


def test_a_source_without_images_is_refused(nights):
    with pytest.raises(UsageError, match="--near-duplicates drop needs images"):
        recordmill.Recipe(recordmill.Audio("in"), "out", near_duplicates="drop")
    write(nights.source, {"a.npz": arrays_of(range(3))})
    with pytest.raises(UsageError, match="name the array of images with --image"):
        nights.run(recordmill.Arrays(nights.source), near_duplicates="drop")
