"""An example's history, tags, digests and the card."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

import recordmill
from recordmill import DataError, Images, Table, UsageError
from support import draw_photos, keys_of, write

pytestmark = pytest.mark.usefixtures("here", "in_sequence")


def build(**settings):
    return recordmill.build(Images("photos", size=8), "out", **settings)


@pytest.fixture(autouse=True)
def first(here):
    draw_photos("photos", [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(10)])
    return build().path


def places(found):
    return [(it.version, it.split, it.label, it.key) for it in found.versions]


def test_a_photo_is_followed_by_its_key_or_its_content(first, run):
    key = min(keys_of(first, "val"))
    shutil.copy(f"photos/{key}", "kept.jpg")
    Path("photos", key).rename("photos/dog/moved.jpg")
    build()
    Path("photos/dog/moved.jpg").unlink()
    build()
    expected = [(1, "val", "cat", key), (2, "val", "dog", "dog/moved.jpg"), (3, None, None, None)]
    for name in key, "dog/moved.jpg", "photos/dog/moved.jpg", Path("kept.jpg"):
        assert places(found := recordmill.history("out", name)) == expected
        assert (found.removed, found.removed_from, found.erased) == (True, "val", False)
    shown = json.loads(run("history", "out", key, "--json")[0])["versions"]
    assert [(it["version"], it["split"], it["label"]) for it in shown] == [
        it[:3] for it in expected
    ]
    run("prune", "out", "--keep", 1)
    for name in "dog/moved.jpg", "kept.jpg":
        assert "remembered as removed from val" in run("history", "out", name)[0]
    assert "No kept version has it" in run("history", "out", "cat/never.jpg")[0]


def test_it_says_why_a_version_left_an_example_out():
    write("photos", {"cat/0.jpg": b""})
    build()
    assert [it.note for it in recordmill.history("out", "cat/0.jpg").versions] == [
        "",
        "the file is empty",
    ]


@pytest.mark.parametrize(
    ("options", "name"), [({"key": "id"}, "7"), ({"type": {"id": "float32"}}, "t.csv:8")]
)
def test_a_row_is_followed_by_its_key_or_its_values(options, name):
    def night(ids):
        write(".", {"t.csv": "id,x,y\n" + "".join(f"{n},{n * n},{n / 4}\n" for n in ids)})
        return recordmill.build(Table("t.csv", label="y", **options), "rows")

    split = next(it for it, rows in night(range(20)).items() if 7 in rows["id"])
    night(range(1, 20))
    assert [it[:3] for it in places(recordmill.history("rows", name))] == [
        (1, split, "1.75"),
        (2, split, "1.75"),
    ]
    if "key" in options:
        night(it for it in range(20) if it != 7)
        night(it for it in range(21) if it != 7)
        recordmill.prune("rows", keep=1)
        assert recordmill.history("rows", name).removed_from == split


def test_a_tag_opens_its_version_anywhere_and_pruning_spares_it(first, run):
    run("tag", "out", "paper-1.0")
    for night in range(3):
        draw_photos("photos", [f"cat/new{night}.jpg"])
        build(keep=1)
    assert sorted(it.name for it in Path("out").glob("v*")) == ["v0001", "v0004"]
    name = "out@paper-1.0"
    assert recordmill.open(name).path == recordmill.open("out/@v0001").path == first
    assert len(list(recordmill.load(name, "val"))) == 4
    assert recordmill.Preprocessor(name)("photos/cat/0.jpg").shape == (8, 8, 3)
    for command in "head", "verify", "report", "card":
        assert json.loads(run(command, name, "--json")[0])["version"] == 1
    assert run("info", name)[0].startswith("out/v0001 @paper-1.0, ")
    assert (
        len(recordmill.diff("out", "paper-1.0").added)
        == len(recordmill.diff(name, "out").added)
        == 3
    )
    assert recordmill.history("out", "cat/0.jpg").versions[0].tags == ("paper-1.0",)
    assert "already names v0001" in run("tag", "out", "paper-1.0", status=2)[1]
    assert "has no tag 'paper'" in run("info", "out@paper", status=1)[1]
    run("images", "photos", name, status=2)
    run("tag", "out", "paper-1.0", "--delete")
    assert recordmill.prune("out", keep=1) == [first]


@pytest.mark.parametrize("name", ["../up", "a/b", "latest", "v0002", "", "-x", "a@b"])
def test_a_tag_is_a_plain_name(name):
    with pytest.raises(UsageError, match="expected a name such as"):
        recordmill.tag("out", name)


def test_a_tag_never_comes_to_mean_other_data(first):
    recordmill.tag("out", "best")
    shutil.rmtree(first)
    build(seed=1)
    with pytest.raises(DataError, match="has been deleted"):
        recordmill.open("out@best")
    assert recordmill.open(shutil.copytree(first, "me@best")).version == 1


def test_the_digest_follows_the_content(first, run):
    digest = recordmill.open(first).digest
    assert f", digest {digest}\n" in run("info", "out")[0]
    assert recordmill.build(Images("photos", size=8), "other").summary.digest == digest
    assert build(rebuild=True).digest == digest
    Path("photos/cat/0.jpg").rename("photos/dog/was-a-cat.jpg")
    assert build().digest != digest


def test_the_card_describes_the_dataset_and_keeps_text_as_text(run, tmp_path):
    draw_photos("photos", [f"<b>a|b *c* [d](e)/{n}.jpg" for n in range(5)])
    write("photos", {"cat/secret.jpg": b"damaged"})
    build(description="Pets.\n# ![x](http://x) <script>", license="cc-by-4.0")
    draw_photos("photos", ["cat/new.jpg"])
    data = build()
    run("card", "out")
    _, front, body = (text := Path("card.md").read_text()).split("---\n", 2)
    assert yaml.safe_load(front) == {"license": "cc-by-4.0", "pretty_name": "out"}
    page = MarkdownIt().enable("table").render(body)
    for words in (
        *("# ![x](http://x) &lt;script&gt;", "<td>&lt;b&gt;a|b *c* [d](e)</td>", "photos (images)"),
        *(
            data.digest,
            f"<td>train</td>\n<td>{len(data['train'])}</td>",
            "<td>1</td>\n<td>Damaged",
            "uint8 (8, 8, 3)",
        ),
    ):
        assert words in page
    assert not any(it in text for it in ("secret", str(tmp_path)))
    exec(body.split("````python")[1].removesuffix("````\n"), found := {})
    assert len(list(found["batches"])) == 1
    recordmill.export("out", "hub", to="huggingface", where="label = 'cat'")
    assert "11, a part of that version" in Path("hub/README.md").read_text()
    write(".", {"README.md": "Mine."})
    assert "did not write it" in run("card", "out", "README.md", status=2)[1]
    run("card", "out")
