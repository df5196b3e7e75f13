import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from recordmill.cli import progress
from recordmill.reporting import events
from support import draw_photos, keys_of, shard_bytes, write


def test_flags_and_a_recipe_file_build_what_python_does(run, pets, pets_dataset, tmp_path):
    output, errors = run("images", pets, tmp_path / "a", "--size", "50x40", "--shards", 2, "--json")
    built = json.loads(output)
    shared = {"path": str(tmp_path / "a/v0001"), "version": 1, "rejected": 0}
    shared.update(splits={"train": 40, "val": 10}, classes=["cat", "dog"])
    assert (built | shared, built["changed"], built["processed"], errors) == (built, True, 50, "")
    assert json.loads(run("info", tmp_path / "a", "--json")[0]).items() >= shared.items()

    source = f'kind = "images"\npath = "{os.path.relpath(pets, tmp_path)}"\nsize = "50x40"'
    write(tmp_path, {"r.toml": f'output = "b"\nshards = 9\n[source]\n{source}'})
    assert "Published" in run("run", tmp_path / "r.toml", "--shards", 2)[0]
    for name in "ab":
        assert shard_bytes(tmp_path / name / "v0001") == shard_bytes(pets_dataset / "v0001")


def test_every_flag_reaches_the_recorded_recipe_even_if_it_is_zero(run, tmp_path):
    draw_photos(tmp_path, ["s/a,b/p1.jpg", "s/c/p2.jpg", "t/1.jpg"])
    flags = (
        "--val-ratio 0 --max-rejects 0 --seed 3 --no-shuffle --dedupe --group-by p. --workers 1 "
        '--classes c,"a,b" --compression none --rename key=name --size 9 --resize pad --filter box '
        "--channels 1 --background red --pad-color blue --encoding jpeg --quality 50 "
        "--max-pixels 9999"
    )
    run("images", tmp_path / "s", tmp_path / "o", *flags.split(), "--split", f"test={tmp_path}/t")
    recipe = tomllib.loads((tmp_path / "o/v0001/recipe.toml").read_text())
    assert recipe == {
        "output": f"{tmp_path}/o",
        "val_ratio": 0,
        "max_rejects": 0,
        "seed": 3,
        "dedupe": True,
        "shuffle": False,
        "split_by_name": True,
        "group_by": "p.",
        "compression": "none",
        "rename": {"key": "name"},
        "splits": {"test": f"{tmp_path}/t"},
        "source": {
            "kind": "images",
            "path": f"{tmp_path}/s",
            "labels": "folder",
            "width": 9,
            "height": 9,
            "classes": ["c", "a,b"],
            "resize": "pad",
            "filter": "box",
            "channels": 1,
            "background": "red",
            "pad_color": "blue",
            "encoding": "jpeg",
            "quality": 50,
            "max_pixels": 9999,
        },
    }


def test_info_head_and_verify(run, pets_dataset, version):
    info = " ".join(run("info", pets_dataset)[0].split())
    for text in "train 40 2 24 16", "(40, 50, 3): height 40, width 50", "auto chose folder":
        assert text in info
    keys = keys_of(version, "val")[:3]
    table = run("head", pets_dataset, "--split", "val", "-n", 3)[0].splitlines()
    assert [line.split()[-1] for line in table] == ["key", *keys]
    assert f"({keys[0][:3]})" in table[1]
    examples = json.loads(run("head", version, "--split", "val", "--json")[0])["examples"]
    assert [example["key"] for example in examples[:3]] == keys
    assert "50 records in 4 shards" in run("verify", version)[0]
    (version / "val-00001-of-00002.tfrecord.gz").unlink()
    for command in "info", "head", "verify":
        assert "val-00001-of-00002.tfrecord.gz is missing" in run(command, version, status=1)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("images a b --val-ration 0.1", "Did you mean --val-ratio"),
        ("images a b --size big", "WIDTHxHEIGHT"),
        ("images a b --split test", "NAME=PATH"),
        ("images ftp://host/a b", "s3://"),
        ("images a.jpg b.jpg c.jpg out", "A glob needs quotes"),
        ("images a", "OUTPUT"),
        ("export a", "export needs --to"),
        ("images a b --split all=c", "TFDS"),
        ("imags a b", "images"),
        ("run missing.toml", "missing.toml: No such file"),
        ("info a -- --runner=X", "Only a build"),
    ],
)
def test_wrong_usage_exits_with_2(run, arguments, message):
    output, errors = run(*arguments.split(), status=2)
    assert (output, message in errors) == ("", True), errors


def test_a_traceback_only_under_debug(run, tmp_path):
    arguments = "images", tmp_path / "gone", tmp_path / "out"
    assert run(*arguments, status=1) == ("", f"error: {tmp_path}/gone does not exist.\n")
    assert "in parse" in run(*arguments, "--debug", status=1)[1]


def test_names_reach_the_terminal_as_text(run, tmp_path):
    source = draw_photos(tmp_path / "s", ["\x1b[2J[red]/a\nb.jpg", "b/\x07.jpg"])
    shown = "".join([*run("images", source, tmp_path / "o"), *run("head", tmp_path / "o")])
    assert (r"\x1b[2J[red]/a\nb.jpg" in shown, "\x1b" in shown, "\x07" in shown) == (
        True,
        False,
        False,
    )


def test_help_and_info_import_nothing_heavy(pets_dataset):
    script = (
        "import sys; from recordmill.cli.main import main; main(['images', '--help']); "
        "main(['info', sys.argv[1]]); "
        "print({'apache_beam', 'tensorflow', 'pyarrow'} & {*sys.modules})"
    )
    output = subprocess.check_output([sys.executable, "-c", script, pets_dataset], text=True)
    assert ("--val-ratio" in output, output.splitlines()[-1]) == (True, "set()")


def test_a_terminal_gets_a_live_bar(pets, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "recordmill", "images", pets, tmp_path, "--json"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as build:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as terminal:
            while b"50/50 images" not in shown:
                shown += terminal.read(4096)
            assert json.load(build.stdout)["processed"] == 50


def test_the_meter_shows_rate_and_time_left(monkeypatch):
    meter = progress.Meter("images")
    monkeypatch.setattr(progress.time, "monotonic", iter([10, 12]).__next__)
    meter.update(events.Planned(10_000))
    meter.update(events.Advanced(200))
    assert str(meter) == "writing 200/10,000 images, 100/s, 0:01:38 left"


def test_a_summary_names_the_first_rejects_and_the_lack_of_a_label(run, table):
    data = table("a,b\n1,2\n3\x1b\n").data
    lines = run("info", data.path)[0].splitlines()
    assert lines[-2].startswith(f"  1 rejected (see {data.path}/rejects.jsonl)")
    assert lines[-1].startswith("    t.csv:3: ")
    assert "  The examples have no label." in lines
    assert "has no split 'x'" in run("head", data.path, "--split", "x", status=2)[1]


@pytest.mark.parametrize("line", [b"[1]", b"{}", b'{"key": "a", "reason": 1}', b'{"key": "\xff"}'])
def test_a_summary_leaves_damaged_rejects_to_verify(run, table, line):
    data = table("a,b\n1,2\n3\n").data
    rejects = Path(data.path, "rejects.jsonl")
    rejects.write_bytes(line.ljust(rejects.stat().st_size - 1) + b"\n")
    assert run("info", data.path)[0].splitlines()[-1].startswith("  1 rejected")
    assert "rejects.jsonl" in run("verify", data.path, status=1)[1]
