import math
import random
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from planning_support import assigned_inputs, context_of, through
from recordmill import UsageError
from recordmill.sources.files.labelled import with_groups
from recordmill.sources.files.table import to_inputs, to_table
from recordmill.transforms.splits import AssignSplits
from support import an_input, sift


def split(items, val=None, test=None, seed=0):
    """Return the inputs with the splits that AssignSplits gives them, and its findings."""
    context = context_of(val_ratio=val, test_ratio=test, seed=seed)
    results, findings = through(
        AssignSplits(), items, context, assigned=False, then=assigned_inputs
    )
    assert sorted(item.key for item in results) == sorted(item.key for item in items)
    return results, findings


def labelled(*sizes):
    return [an_input(f"{c}/{n}", label=str(c)) for c, size in enumerate(sizes) for n in range(size)]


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
        an_input(f"{g}/{n}", label=label, group=str(g))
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
    _, findings = split([an_input(str(n), group="the only one") for n in range(9)])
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
        an_input(f"{g}/{n}", label=label, group=str(g))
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
        replace(item, group=f"{item.label}-{n % 5}") for n, item in enumerate(labelled(*[20] * 50))
    ]
    assert sizes_of(split(items, 0.08)[0])["val"] == 80


def test_a_rare_class_inside_mixed_groups_reaches_val():
    items = [
        an_input(f"{g}/{n}", group=str(g), label="ill" if g < 10 and n == 0 else "well")
        for g in range(100)
        for n in range(5)
    ]
    assert Counter(i.split for i in split(items)[0] if i.label == "ill") == {"train": 8, "val": 2}


@pytest.mark.parametrize("seed", range(5))
def test_identical_files_stay_together_and_counts_stay_exact(seed):
    items = [
        replace(item, digest=str(n // 2) if n < 60 else None)
        for n, item in enumerate(labelled(100))
    ]
    results, _ = split(items, 0.07, seed=seed)
    assert len({(item.digest, item.split) for item in results if item.digest}) == 30
    assert sizes_of(results) == {"train": 93, "val": 7}


def test_val_is_carved_from_a_ready_made_train_only_if_there_is_none():
    def ready(name, count):
        return [an_input(f"{name}/{n}", split=name) for n in range(count)]

    items = ready("train", 10) + ready("test", 5)
    assert sizes_of(split(items)[0]) == {"train": 8, "val": 2, "test": 5}
    assert sizes_of(split(items + ready("val", 1))[0]) == {"train": 10, "val": 1, "test": 5}
    with pytest.raises(UsageError, match="test is a predefined split"):
        split(items, test=0.1)


def test_a_group_across_ready_made_splits_is_reported():
    items = [an_input(name, split=name, group="patient7") for name in ("train", "val")]
    assert "more than one split: 1 (that of val)" in split(items)[1].warnings()[0]


def test_earlier_splits_hold_and_new_inputs_restore_the_ratio():
    first = splits_of(split(labelled(50, 50))[0])
    lost = [key for key, name in first.items() if name == "val"][:5]
    items = [
        replace(i, previous=first.get(i.key)) for i in labelled(75, 75, 25) if i.key not in lost
    ]
    results, _ = split(items)
    assert all(item.split == item.previous for item in results if item.previous)
    assert sizes_of(results) == {"train": 136, "val": 34}
    assert sizes_of(item for item in results if item.label == "2")["val"] == 5


def test_a_new_member_joins_its_group_but_a_ready_made_split_wins():
    items = [
        an_input("old", group="g", previous="test"),
        an_input("new", group="g"),
        an_input("moved out", split="train", previous="val"),
        an_input("moved in", split="val", previous="train"),
    ]
    expected = {"old": "test", "new": "test", "moved out": "train", "moved in": "val"}
    results, findings = split(items)
    assert splits_of(results) == expected
    assert "their time or a predefined split: 2 (moved in, moved out)" in findings.warnings()[0]


@pytest.mark.parametrize(
    ("pattern", "group"),
    [(r"^(p\d+)_", "p12"), (r"visit\d", "visit3"), (r"^([^/]+)/", "cat"), ("nothing", None)],
)
def test_a_pattern_is_tried_on_the_name_and_then_the_path(pattern, group):
    def grouped():
        files = to_table([an_input("cat/visit3/p12_0.jpg")])
        yield from to_inputs((yield from with_groups(files, pattern)))

    items, findings = sift(grouped())
    assert [item.group for item in items] == ([group] if group else [])
    assert len(findings.rejects) == (0 if group else 1)
