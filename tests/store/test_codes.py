"""Later builds act on a manifest's codes, and on sentences only where a release left no codes."""

import json

import recordmill
from recordmill.store.codes import codes_of
from recordmill.store.versions import open_version
from row_support import build_here
from support import write


def test_codes_are_recorded_and_those_of_release_0_1_are_made_from_its_sentences(tmp_path):
    rows = "".join(f"{n},España\n" for n in range(20))
    source = write(tmp_path / "in", {"train.csv": f"n,y\n{rows}".encode("cp1252")})
    write(source, {"test.csv": "n,y\n1,a\n"})
    table = recordmill.Table(source, text_encoding="cp1252")
    build_here(table, tmp_path / "out")
    write(source, {"test.csv": "n,y\n1,a\nmany,b\n"})
    path = tmp_path / build_here(table, tmp_path / "out", max_rejects=1) / "manifest.json"
    manifest = json.loads(path.read_text())
    assert manifest["codes"] == ["encoding:cp1252", "split_by_name", "types_reject_rows"]

    path.write_text(json.dumps({**manifest, "guesses": [], "warnings": []}))
    assert codes_of(open_version(path.parent).manifest) == set(manifest["codes"])
    without_codes = json.dumps({name: each for name, each in manifest.items() if name != "codes"})
    path.write_text(without_codes.replace("mixes them", "pools them"))  # As 0.1 put it.
    assert codes_of(open_version(path.parent).manifest) >= set(manifest["codes"])
