import os

import pytest

from recordmill import DataError, UsageError
from recordmill.formats.images.signatures import is_image
from recordmill.sources.listing import find_branches, list_branch
from support import encoded, picture, sift, write


def touch(folder, *names):
    return write(folder, dict.fromkeys(names, ""))


def listed(source, splits=None, output=None):
    splits = {name: str(path) for name, path in (splits or {}).items()}
    branches, notes = sift(find_branches(str(source), splits, output and str(output), is_image))
    items, findings = sift(item for branch in branches for item in list_branch(branch, is_image))
    findings.update(notes)
    assert len({item.key for item in items}) == len(items)
    return {item.key: item.split for item in items}, findings


def test_hidden_system_and_unrelated_files_are_ignored_and_counted(tmp_path):
    junk = ".ipynb_checkpoints/1.jpg", "a/.DS_Store", "a/._1.jpg", "__MACOSX/1.jpg", "a/Thumbs.db"
    write(
        touch(tmp_path, "a/1.jpg", "b/1.jpg", *junk), {"BMW.txt": "BMW is a make of car, and more"}
    )
    os.mkfifo(tmp_path / "pipe.jpg")
    keys, findings = listed(tmp_path)
    assert (keys.keys(), findings.counts["ignored"]) == ({"a/1.jpg", "b/1.jpg"}, 7)


def test_an_image_is_found_by_its_name_or_its_bytes(tmp_path):
    png = encoded(picture(), "PNG")
    write(tmp_path, {"B.JPG": "", "c.jpeg": "", "no_suffix": png, "wrong.txt": png, "raw.NEF": ""})
    assert listed(tmp_path)[0].keys() == {"B.JPG", "c.jpeg", "no_suffix", "wrong.txt", "raw.NEF"}


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ("*/*.png", {"a/2.png"}),
        ("**/*.png", {"3.png", "a/2.png", "a/deep/4.png"}),
        ("a*", {"a/1.jpg", "a/2.png", "a/deep/4.png"}),
        ("a/1.jpg", {"1.jpg"}),
        ("[ab]", {"5.jpg", "[6].jpg"}),
        ("[ab]/?.jpg", {"5.jpg"}),
        ("[ab]/[6].jpg", {"[6].jpg"}),
    ],
)
def test_a_source_is_a_glob_only_where_it_does_not_exist(source, keys, tmp_path):
    touch(tmp_path, "a/1.jpg", "a/2.png", "3.png", "a/deep/4.png", "[ab]/5.jpg", "[ab]/[6].jpg")
    assert listed(tmp_path / source)[0].keys() == keys


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(DataError, match="photso does not exist"):
        listed(tmp_path / "photso/*.jpg")


def test_top_folders_are_splits_only_if_all_with_images_are_named_so(tmp_path):
    touch(tmp_path, "Train/a.jpg", "valid/b.jpg", "test/c.jpg", "scripts/run.py")
    assert listed(tmp_path)[0] == {
        "Train/a.jpg": "train",
        "valid/b.jpg": "val",
        "test/c.jpg": "test",
    }
    assert set(listed(touch(tmp_path, "bus/d.jpg"))[0].values()) == {None}


def test_a_predefined_split_may_be_inside_or_outside_the_source(tmp_path):
    source = touch(tmp_path, "s/a/1.jpg", "s/more/2.jpg", "s/x_3.jpg", "elsewhere/1.jpg") / "s"
    splits = {"val": source / "more", "extra": source / "x_*", "test": tmp_path / "elsewhere"}
    expected = {"a/1.jpg": None, "more/2.jpg": "val", "x_3.jpg": "extra", "test/1.jpg": "test"}
    assert listed(source, splits)[0] == expected
    with pytest.raises(DataError, match="--split val: found no inputs"):
        listed(source, {"val": source / "*.png"})
    with pytest.raises(UsageError, match="same keys"):
        listed(source, {"a": tmp_path / "elsewhere"})


def test_the_output_is_never_an_input(tmp_path):
    touch(tmp_path, "1.jpg", "out/v0001/grid.png")
    (tmp_path / "alias").symlink_to("out")
    assert listed(tmp_path, output=tmp_path / "out")[0].keys() == {"1.jpg"}
    touch(tmp_path, "out/v0002/manifest.json", "out/sheet.png")
    warnings = listed(tmp_path, output=tmp_path / "out")[1].warnings()
    assert warnings == ["Inputs that were not read, because they are in OUTPUT: 1 (sheet.png)."]
    assert listed(tmp_path / "out/v0001", output=tmp_path)[0].keys() == {"grid.png"}
    with pytest.raises(UsageError, match="Choose another folder"):
        listed(tmp_path, output=tmp_path)


def test_links_are_followed_but_not_in_circles(tmp_path):
    source = touch(tmp_path, "s/a/1.jpg", "far/2.jpg") / "s"
    (source / "b").symlink_to(tmp_path / "far")
    (source / "a/loop").symlink_to(source)
    (tmp_path / "far/back").symlink_to(source)
    (source / "a/dangling.jpg").symlink_to("gone")
    assert listed(source)[0].keys() == {"a/1.jpg", "b/2.jpg", "a/dangling.jpg"}


def test_a_name_that_is_not_utf8_is_rejected_by_name(tmp_path):
    try:
        touch(tmp_path, os.fsdecode(b"caf\xe9.jpg"))
    except OSError:
        pytest.skip("this file system refuses such names")
    keys, findings = listed(tmp_path)
    assert (keys, [reject.key for reject in findings.rejects]) == ({}, [r"caf\udce9.jpg"])
