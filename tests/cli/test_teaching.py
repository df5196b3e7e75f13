"""The help, the next step, and the short forms of `run` and `diff`."""

import dataclasses
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import recordmill
from recordmill.cli.app import app
from recordmill.cli.main import main
from recordmill.schemas.recipe import SOURCES
from recordmill.schemas.settings import choices_of
from support import draw_photos, write

pytestmark = pytest.mark.usefixtures("in_sequence")

COMMANDS = [name for name in app if not name.startswith("-")]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECORDMILL_COMMAND", raising=False)
    draw_photos("photos", [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(3)])

    def command(line, status=0):
        found = main(shlex.split(line))
        output, errors = capsys.readouterr()
        assert found == status, errors
        return errors if status else output

    return command


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_starts_with_examples_of_its_command(capsys, command):
    main([*command.split(), "--help"])
    start = capsys.readouterr().out.partition("╭")[0]
    assert len(re.findall(f"^  .*recordmill {command}", start, re.MULTILINE)) in (2, 3)


@pytest.mark.parametrize(
    ("command", "foreign"),
    [
        ("images", "array|recording|audio|npy"),
        ("audio", "image|photo|pixel|array|boxes|mask|annotation|object"),
        ("table", "photo|boxes|mask|annotation|npy|label file"),
        ("arrays", "photo|boxes|mask|recording|label file|image files"),
        ("records", "photo|pixel|recording|array|label file"),
        ("info", "Beam"),
    ],
)
def test_the_help_speaks_only_of_its_own_command(capsys, command, foreign):
    main([command, "--help"])
    words = " ".join(capsys.readouterr().out.replace("│", " ").split())
    assert re.findall(foreign, words) == []


@pytest.mark.parametrize("command", SOURCES)
def test_a_flag_offers_the_words_that_its_setting_takes(command):
    fields = *dataclasses.fields(recordmill.Recipe), *dataclasses.fields(SOURCES[command])
    types = {field.name: field.type for field in fields}
    flags = app[command].assemble_argument_collection()
    offered = {it.field_info.name: set(it.get_choices()) for it in flags if it.get_choices()}
    assert "compression" in offered
    assert offered == {name: set(choices_of(types[name])) for name in offered}


def test_a_flag_that_the_help_leaves_out_is_still_taken(run):
    write(".", {"t.csv": "a,b\n1,2\n3,4\n"})
    assert "is for `images`" in run("table t.csv out --feature-names model-garden", status=2)


@pytest.mark.parametrize(("output", "labels"), [("my 'set' $HOME", "folder"), ("./-odd", "none")])
def test_a_build_ends_with_steps_that_work(run, output, labels):
    built = run(f"images photos {shlex.quote(output)} --size 8 --labels {labels}")
    *_, view, load = built.splitlines()
    assert run(view.replace("  recordmill view", "report")) == "Wrote report.html\n"
    batch = next(iter(eval(load, {"recordmill": recordmill})))
    assert batch[0 if labels == "folder" else "image"].shape == (4, 8, 8, 3)


def test_the_next_step_suits_the_script_and_a_dry_run(run, monkeypatch):
    assert run("images photos out --dry-run").endswith("To build it, leave out --dry-run.\n")
    monkeypatch.setenv("RECORDMILL_COMMAND", "./run_local.sh")
    assert "\n  ./run_local.sh view out\n" in run("images photos out")


def test_run_takes_a_dataset_or_a_version_and_builds_into_that_folder(run):
    run("images photos out --size 8")
    run("images photos out --size 9 --allow-schema-change")
    assert run("run out") == run("run out/latest") == "Nothing changed: out/v0002 is current.\n"

    shutil.copytree("out", "copy", symlinks=True)
    draw_photos("photos", ["cat/new.jpg"])
    built = json.loads(run("run copy --json"))
    assert (built["path"], built["changes"]["added"]) == (str(Path("copy/v0003").resolve()), 1)
    assert built["features"]["image"]["shape"] == [9, 9, 3]
    run("run copy/v0001 --allow-schema-change")
    assert recordmill.open("copy").schema["image"].shape == (8, 8, 3)
    assert (recordmill.open("copy").version, recordmill.open("out").version) == (4, 2)


def test_run_repairs_a_dataset_that_lost_its_manifest(run):
    run("images photos out --size 8")
    Path("out/v0001/manifest.json").unlink()
    assert "build again with --rebuild" in run("run out", status=1)
    assert run("run out --rebuild").startswith("Published out/v0002")


def test_run_refuses_what_it_cannot_repeat(run):
    assert "Expected a recipe file, a dataset's folder" in run("run photos", status=2)
    recordmill.build(recordmill.Images("photos", size=8), "out", function=dict)
    assert "no file may run code" in run("run out", status=2)
    assert recordmill.build("out", function=dict).schema["image"].shape == (8, 8, 3)
    assert "run cannot change --size" in run("run out --size=9", status=2)
    assert "Did you mean --seed" in run("run out --sed 9", status=2)


@pytest.mark.parametrize(
    ("files", "flags", "splits"),
    [
        ({"test.csv": "id,x,y\n9,1,a\n"}, "", {"train": 3, "val": 1, "test": 1}),
        ({"train.csv": "id;x;y\n1;1;a\n2;2;a\n3;3;b\n"}, "--resplit", {"train": 2, "val": 1}),
        (
            {"train.csv": "id,y\n1,a\n2,a\n3,b\n"},
            "--allow-schema-change --resplit",
            {"train": 2, "val": 1},
        ),
    ],
)
def test_run_does_not_take_the_first_builds_guesses_for_settings(run, files, flags, splits):
    write("rows", {"train.csv": "id,x,y\n1,1,a\n2,2,a\n3,3,b\n4,4,b\n"})
    run("table rows out --label y --key id")
    write("rows", files)
    assert json.loads(run(f"run out --json {flags}"))["splits"] == splits


def test_run_adds_to_earlier_cleaning(run):
    draw_photos("photos", ["fox/1.jpg", "owl/1.jpg"])
    run("images photos out --size 8 --map-class dog=hound --drop-class fox")
    run("run out --map-class cat=kitten --drop-class owl")
    data = recordmill.open("out")
    assert {data.classes[n] for n in data["train+val"]["label"]} == {"hound", "kitten"}
    assert run("run out").startswith("Nothing changed")


def test_run_follows_a_source_that_moved_although_no_version_records_that(run):
    run("images photos out --size 8")
    shutil.copytree("photos", "moved")
    assert run("images moved out --size 8").startswith("Nothing changed")
    draw_photos("moved", ["cat/new.jpg"])
    assert json.loads(run("run out --json"))["changes"]["added"] == 1


def test_run_takes_the_versions_recipe_if_its_own_note_is_outdated_or_gone(run):
    run("images photos out --size 8")
    outdated = (note := Path("out/.recordmill/last_build.toml")).read_bytes()
    run("images photos out --size 9 --allow-schema-change")
    note.write_bytes(outdated)
    assert run("run out").startswith("Nothing changed")
    note.unlink()
    assert run("run out").startswith("Nothing changed")
    for lost in note, Path("out/v0002/recipe.toml"):
        lost.unlink()
    assert "Repeat the command that built it, with --rebuild" in run("run out", status=1)


def test_a_lone_class_comes_with_advice_that_works(run):
    shutil.move("photos/cat", write("all", {"README": ""}) / "inner")
    assert "cannot learn from one class" in run("images all out --size 8 --labels folder")
    assert "one class" not in run("images all out --size 8 --label-pattern '\\d' --resplit")
    assert recordmill.open("out").classes == ["0", "1", "2"]


def test_diff_takes_a_versions_name_and_puts_the_older_first(run):
    for number in range(3):
        draw_photos("photos", [f"cat/new-{number}.jpg"])
        run("images photos out --size 8")
    for arguments, old, new in [
        ("out v0001", 1, 3),
        ("out/v0001 v0002", 1, 2),
        ("out/v0001 latest", 1, 3),
        ("out/v0002 v0001/", 1, 2),
        ("out/v0003 out/v0002", 2, 3),
    ]:
        assert run(f"diff {arguments}").startswith(f"From out/v000{old} to out/v000{new}\n")
    assert [it.key for it in recordmill.diff("out", "v0002").added] == ["cat/new-2.jpg"]
    assert "out/v0009 does not exist" in run("diff out v0009", status=1)


def test_the_help_has_the_common_flags_first_and_the_parsing_flags_last(run):
    text = run("images --help")
    places = [text.index(f"│ {it} ") for it in ("--size", "--task", "--keep", "--delimiter")]
    assert places == sorted(places)
