import numpy as np
import pytest
from PIL import Image, ImageFilter

import recordmill
from cleaning_support import jpeg, lines_of, scene, scenes, splits_of
from recordmill.errors import UsageError
from support import write

FLAWED = {
    "blank": Image.new("RGB", (120, 80)),
    "dark": scene(50).point(lambda it: it // 8),
    "bright": scene(51).point(lambda it: 225 + it // 8),
    "blurred": scene(52).filter(ImageFilter.GaussianBlur(5)),
    "tiny": scene(53, 4, 4),
    "odd_shape": scene(54, 400, 30),
}


def flags_of(summary):
    return {
        (it.get("key") or it["column"], it["flag"]) for it in lines_of(summary, "suspects.jsonl")
    }


def test_each_flaw_is_flagged_and_a_later_build_remembers_it(nights):
    write(nights.source, scenes(20) | {f"cat/{flag}.jpg": jpeg(it) for flag, it in FLAWED.items()})
    expected = {(f"cat/{flag}.jpg", flag) for flag in FLAWED}
    summary = nights.run().summary
    assert (flags_of(summary), summary.suspects) == (expected, dict.fromkeys(FLAWED, 1))
    write(nights.source, scenes(1, start=20))
    assert (flags_of(nights.run().summary), nights.decoded) == (expected, 1)


def test_what_is_usual_for_a_dataset_is_no_flaw(nights):
    dim = (scene(n, 40, 4).point(lambda it: it // 8) for n in range(12))
    write(nights.source, {f"cat/{n}.jpg": jpeg(it) for n, it in enumerate(dim)})
    assert nights.run().summary.suspects == {}


def test_min_size_rejects_without_failing_and_can_be_changed(nights):
    write(nights.source, scenes(10) | {"cat/low.jpg": jpeg(scene(50, 90, 31))})
    nights.run()
    before = splits_of(nights)
    summary = nights.run(min_size=32, max_rejects=0).summary
    assert nights.rejects() == {"cat/low.jpg": "90x31 is smaller than --min-size 32x32"}
    assert (nights.decoded, summary.suspects, len(nights.examples())) == (0, {}, 10)
    nights.run(min_size="90x31")
    assert (splits_of(nights), nights.rejects(), nights.decoded) == (before, {}, 1)
    with pytest.raises(UsageError, match="--min-size needs image files"):
        recordmill.Recipe(recordmill.Table("t.csv"), "out", min_size=8)


def table_text(count, seed, is_test=False):
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, count)
    columns = {
        "noise": random.normal(size=count).round(3),
        "useful": (y + random.normal(size=count) / 2).round(3),
        "name": [f"{n:x}x" for n in random.integers(0, 2**40, count)],
        "outcome": np.array(["lost", "won"])[y],
        "payout": y * 50 + random.integers(0, 50, count),
        "unit": ["kg"] * count,
        "level": random.normal(3 * is_test, size=count).round(3),
        "site": random.choice(list("bdfh" if is_test else "aceg"), count),
        "y": y,
    }
    return "\n".join(
        ",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)]
    )


def test_columns_that_leak_are_constant_or_drift(nights):
    write(nights.source, {"train.csv": table_text(400, 0), "test.csv": table_text(100, 1, True)})
    summary = nights.run(recordmill.Table(nights.source, label="y")).summary
    leaks = {("outcome", "label_leak"), ("payout", "label_leak")}
    assert flags_of(summary) == leaks | {
        ("unit", "constant"),
        ("level", "drift"),
        ("site", "drift"),
    }


def test_a_leak_of_a_number_is_still_known_after_rows_are_appended(nights):
    def text(numbers):
        return "cents,z,y\n" + "".join(
            f"{n * n * 100},{n * 37 % 11},{n * n + 0.5}\n" for n in numbers
        )

    write(nights.source, {"a.csv": text(range(60))})
    nights.run(source := recordmill.Table(nights.source, label="y"))
    write(nights.source, {"b.csv": text(range(60, 63))})
    summary = nights.run(source).summary
    assert (summary.processed, flags_of(summary)) == (1, {("cents", "label_leak")})


def test_a_column_beside_photos_can_leak(nights):
    files = scenes(40)
    rows = (f"{key},{key[:3]},{key[0]}-ward,{n * 7 % 5}\n" for n, key in enumerate(files))
    write(nights.source, files | {"t.csv": "file,label,ward,age\n" + "".join(rows)})
    source = recordmill.Images(
        nights.source, labels=nights.source / "t.csv", columns=["ward", "age"]
    )
    assert flags_of(nights.run(source).summary) == {("ward", "label_leak")}
