"""A source that is defined outside the package."""

import dataclasses
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import recordmill
from row_support import build_here
from support import tf_read, write

EXAMPLE = Path(__file__).parents[2] / "examples/own_source.py"
Fasta = runpy.run_path(str(EXAMPLE))["Fasta"]
TEN = "".join(f">s{n} {'ab'[n % 2]}\nac\nG{'T' * n}\n" for n in range(10))


def test_the_example_runs_as_a_script_and_is_short(tmp_path):
    source = write(tmp_path / "in", {"train.FA": TEN, "test.fa": ">t b\nTT\n", "notes.txt": "x"})
    subprocess.run([sys.executable, EXAMPLE, source, tmp_path / "out"], check=True)
    data = recordmill.open(tmp_path / "out")
    assert (data.summary.splits, data.summary.ignored) == ({"train": 8, "val": 2, "test": 1}, 1)
    (record,) = tf_read(data.path, "test")
    assert (record["id"], record["label"], record["letters"]) == ([b"t"], [1], [b"TT"])
    assert len(EXAMPLE.read_text().splitlines()) < 80


def test_an_error_in_read_names_the_file(tmp_path):
    source = write(tmp_path / "in", {"a.fa": TEN + ">unlabelled\nAC\n"})
    with pytest.raises(recordmill.DataError, match=r"a\.fa: Fasta\.read failed after 10 examples"):
        build_here(Fasta(source), tmp_path / "out")


def test_files_are_read_again_when_a_setting_or_the_code_changes(tmp_path):
    def longest(source):
        allowed = {"allow_schema_change": True, "allow_leaks": True}  # Cut short, they are alike.
        data = recordmill.open(build_here(source, tmp_path / "out", **allowed))
        return max(len(each["letters"]) for split in data.values() for each in split)

    source = write(tmp_path / "in", {"a.fa": TEN})
    assert longest(Fasta(source, key="id")) == 12
    assert longest(Fasta(source, key="id", max_length=5)) == 5
    original = Fasta

    def edited():
        @dataclasses.dataclass(frozen=True)
        class Fasta(original):
            def read(self, file, name):
                return ({**it, "letters": it["letters"][:4]} for it in super().read(file, name))

        return Fasta

    assert longest(edited()(source, key="id", max_length=5)) == 4


def test_a_subclass_needs_suffixes_and_read():
    class Empty(recordmill.Source):
        suffixes = (".x",)

    with pytest.raises(recordmill.UsageError, match="Empty must be a subclass of Source with a"):
        Empty("folder")


def test_files_are_read_again_when_anything_in_the_file_of_the_class_changes(tmp_path):
    def lengths(most):
        text = EXAMPLE.read_text().replace("[: self.max_length]", "[:MOST]")
        script = write(tmp_path, {"script.py": f"{text}\nMOST = {most}\n"}) / "script.py"
        source = runpy.run_path(str(script))["Fasta"](tmp_path / "in", key="id")
        data = recordmill.open(build_here(source, tmp_path / "out"))
        return max(len(each["letters"]) for split in data.values() for each in split)

    write(tmp_path / "in", {"a.fa": TEN})
    assert [lengths(10), lengths(7)] == [10, 7]


def test_a_subclass_may_name_its_settings_as_recordmill_does(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Lines(recordmill.Source):
        suffixes = (".txt",)
        labels: "str" = "a"
        seed: int = 1
        type: Path = Path("x")
        min_count: int = 2

        def read(self, file, name):
            return ({"n": int(line), "text": self.labels} for line in file)

    source = write(tmp_path / "in", {"a.txt": "1\n2\n3\n"})
    build_here(Lines(source, key="n"), tmp_path / "out")
    data = recordmill.open(build_here(Lines(source, "b", key="n"), tmp_path / "out"))
    assert {each["text"] for split in data.values() for each in split} == {"b"}
