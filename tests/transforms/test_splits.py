import math
import random
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recordmill import DataError, Schema, UsageError
from recordmill.formats.draws import draw_each
from recordmill.reporting.stats import Merged
from recordmill.schemas.features import ClassLabel
from recordmill.schemas.manifest import class_names
from recordmill.store.builds import Totals
from recordmill.transforms.index import Index, split_numbers
from recordmill.transforms.splits import deal_splits, keep_splits, share_splits
from support import context_of, sift

BUCKETS = 3


class Example(NamedTuple):
    key: str
    label: str | tuple[str, ...] | None = None
    group: str | None = None
    digest: str | None = None
    split: str | None = None
    previous: str | None = None

    @property
    def classes(self):
        return class_names(self.label)

    @property
    def predefined(self):
        return None if self.split == "train" else self.split


def split(items, val=None, test=None, seed=0):
    """Return the examples with the splits that AssignSplits would give them, and its findings."""
    classes = sorted({name for item in items for name in item.classes})
    pooled = [name for item in items if not item.predefined for name in item.classes]
    totals = Totals(
        rows=len(items),
        predefined={item.predefined for item in items} - {None},
        classes=Counter(map(classes.index, pooled)),
    )
    group_by = "." if any(item.group for item in items) else None
    asked = {"val_ratio": val, "test_ratio": test, "seed": seed, "group_by": group_by}
    context = context_of(**asked, allow_leaks=True)._replace(
        schema=Schema(features={"label": ClassLabel(classes=tuple(classes))}, label="label"),
        totals=totals,
    )
    kept, _ = sift(it for rows in buckets_of(items, context) for it in keep_splits(rows, context))
    stats = Merged(it for it in kept if not isinstance(it, Index))
    (shares,), findings = sift(share_splits(context, stats))
    found = {}
    for bucket in (it for it in kept if isinstance(it, Index)):
        (dealt,), more = sift(deal_splits(bucket, context, shares))
        findings.update(more)
        found |= zip(dealt.column("key").to_pylist(), dealt["split"].tolist(), strict=True)
    assert min(found.values()) >= 0
    return [item._replace(split=context.splits[found[item.key]]) for item in items], findings


def buckets_of(items, context):
    """Return the index of some examples, in buckets that keep each group whole."""

    def texts(field):
        return pa.array([getattr(item, field) for item in items], pa.string())

    classes = [list(map(context.schema.classes.index, item.classes)) for item in items]
    before = split_numbers(texts("previous"), context)
    columns = {
        "key": texts("key"),
        "id": draw_each(0, "digest", [it.digest or it.key for it in items]),
        "group": draw_each(0, "group", [it.group or it.digest or it.key for it in items]),
        "group_name": texts("group"),
        "class_ids": pa.array(classes, pa.list_(pa.int32())),
        "predefined": split_numbers(texts("predefined"), context),
        "previous_split": before,
        "was_moved": [item.key.startswith("moved") for item in items],
        "was_predefined": np.isin(texts("previous").to_pylist(), [*context.totals.predefined]),
    }
    columns["joined"] = columns["group"]
    rows, buckets = pa.record_batch(columns), columns["group"] % BUCKETS
    return [Index.of(rows.filter(buckets == n), n) for n in np.unique(buckets).tolist()]


def labelled(*sizes):
    return [Example(f"{c}/{n}", label=str(c)) for c, size in enumerate(sizes) for n in range(size)]


def sizes_of(items):
    return Counter(item.split for item in items)


def splits_of(items):
    return {item.key: item.split for item in items}


@pytest.mark.parametrize(
    ("sizes", "ratio", "val"),
    [((100,), 0.07, 7), ((12_500, 12_500), 0.08, 2000), ((549, 342), None, 179), ((10,), 0, 0)],
)
def test_val_is_the_ratio_rounded_up_in_decimal_arithmetic(sizes, ratio, val):
    assert sizes_of(split(labelled(*sizes), ratio)[0]) == Counter(train=sum(sizes) - val, val=val)


@settings(max_examples=40)
@given(
    st.lists(st.integers(6, 60), min_size=1, max_size=8),
    st.integers(0, 30),
    st.integers(0, 30),
    st.integers(0, 5),
)
def test_counts_are_exact_and_each_class_is_within_one_of_its_share(sizes, val, test, seed):
    results, findings = split(labelled(*sizes), val / 100, test / 100, seed)
    by_class = Counter((item.label, item.split) for item in results)
    for name, percent in ("val", val), ("test", test):
        ratio = Fraction(percent, 100)
        assert sizes_of(results)[name] == math.ceil(sum(sizes) * ratio)
        assert all(abs(by_class[str(c), name] - size * ratio) <= 1 for c, size in enumerate(sizes))
    assert not findings.warnings()


def test_two_roundings_up_do_not_both_fall_on_one_class():
    results, _ = split(labelled(6, 10), 0.2, 0.2)
    assert Counter(item.label for item in results if item.split == "train") == {"0": 3, "1": 5}


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=4), min_size=1), st.booleans()
)
def test_every_class_reaches_train_however_it_is_grouped(groups, as_lists):
    items = [
        Example(f"{g}/{n}", label=label, group=str(g))
        for g, labels in enumerate(groups)
        for n, label in enumerate([tuple(set(labels))] if as_lists else labels)
    ]
    in_train = {c for item in split(items, 0.7)[0] if item.split == "train" for c in item.classes}
    assert in_train == {label for labels in groups for label in labels}


def test_each_class_keeps_one_for_train_with_a_warning():
    results, findings = split(labelled(1, 1, 2), 0.9)
    assert Counter(item.label for item in results if item.split == "train") == Counter("012")
    assert (
        "last example or group stays in train, despite the split ratio: 0, 1"
        in findings.warnings()[0]
    )


def test_a_split_that_gets_nothing_is_reported():
    _, findings = split([Example(str(n), group="the only one") for n in range(9)])
    assert "There is no val split" in findings.warnings()[0]
    assert findings.guesses[-1].text == "--group-by found 1 group."


def test_only_the_seed_changes_the_split():
    items = labelled(40, 40)
    shuffled = random.Random(0).sample(items, len(items))
    assert splits_of(split(items)[0]) == splits_of(split(shuffled)[0])
    assert splits_of(split(items)[0]) != splits_of(split(items, seed=1)[0])


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=9), min_size=14, max_size=60),
    st.integers(1, 30),
)
def test_groups_stay_whole_and_the_count_is_within_one_group(groups, percent):
    items = [
        Example(f"{g}/{n}", label=label, group=str(g))
        for g, labels in enumerate(groups)
        for n, label in enumerate(labels)
    ]
    results, findings = split(items, percent / 100)
    assert len({(item.group, item.split) for item in results}) == len(groups)
    wanted = math.ceil(len(items) * Fraction(percent, 100))
    assert sizes_of(results)["val"] > 0
    assert findings.texts or abs(sizes_of(results)["val"] - wanted) <= max(map(len, groups))


def test_many_small_classes_of_groups_still_fill_val():
    items = [
        item._replace(group=f"{item.label}-{n % 5}") for n, item in enumerate(labelled(*[20] * 50))
    ]
    assert sizes_of(split(items, 0.08)[0])["val"] == 80


def test_a_rare_class_inside_mixed_groups_reaches_val():
    items = [
        Example(f"{g}/{n}", group=str(g), label="ill" if g < 10 and n == 0 else "well")
        for g in range(100)
        for n in range(5)
    ]
    assert Counter(i.split for i in split(items)[0] if i.label == "ill") == {"train": 8, "val": 2}


@pytest.mark.parametrize("seed", range(5))
def test_identical_files_stay_together_and_counts_stay_exact(seed):
    items = [
        item._replace(digest=str(n // 2) if n < 60 else None)
        for n, item in enumerate(labelled(100))
    ]
    results, _ = split(items, 0.07, seed=seed)
    assert len({(item.digest, item.split) for item in results if item.digest}) == 30
    assert sizes_of(results) == {"train": 93, "val": 7}


def test_val_is_taken_from_a_predefined_train_only_if_there_is_none():
    def predefined(name, count):
        return [Example(f"{name}/{n}", split=name) for n in range(count)]

    items = predefined("train", 10) + predefined("test", 5)
    assert sizes_of(split(items)[0]) == {"train": 8, "val": 2, "test": 5}
    assert sizes_of(split(items + predefined("val", 1))[0]) == {"train": 10, "val": 1, "test": 5}
    with pytest.raises(UsageError, match="test is a predefined split"):
        split(items, test=0.1)


def test_a_group_across_predefined_splits_is_reported():
    items = [Example(name, split=name, group="patient7") for name in ("train", "val")]
    assert "more than one split: 1 (that of train)" in split(items)[1].warnings()[0]


def test_earlier_splits_hold_and_new_examples_restore_the_ratio():
    first = splits_of(split(labelled(50, 50))[0])
    lost = [key for key, name in first.items() if name == "val"][:5]
    items = [
        i._replace(previous=first.get(i.key)) for i in labelled(75, 75, 25) if i.key not in lost
    ]
    results, _ = split(items)
    assert all(item.split == item.previous for item in results if item.previous)
    assert sizes_of(results) == {"train": 136, "val": 34}
    assert sizes_of(item for item in results if item.label == "2")["val"] == 5


def test_a_new_member_joins_its_group_but_a_predefined_split_wins():
    items = [
        Example("old", group="g", previous="test"),
        Example("new", group="g"),
        Example("moved out", split="train", previous="val"),
        Example("moved in", split="val", previous="train"),
    ]
    expected = {"old": "test", "new": "test", "moved out": "train", "moved in": "val"}
    assert splits_of(split(items)[0]) == expected
    with pytest.raises(DataError, match="listed would move from train to val"):
        split([*items, Example("listed", split="val", previous="train")])
