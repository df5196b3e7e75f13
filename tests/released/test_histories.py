"""The next build of a released dataset keeps every split, fold and class id."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import recordmill

HERE = Path(__file__).parent
frozen = SimpleNamespace(**runpy.run_path(str(HERE / "freeze_histories.py")))

pytestmark = pytest.mark.usefixtures("in_sequence")


@pytest.mark.parametrize("kind", frozen.KINDS)
def test_examples_that_were_away_at_the_upgrade_come_back_to_their_places(kind, tmp_path):
    expected = json.loads((HERE / "histories/places.json").read_text())[kind]
    output = shutil.copytree(HERE / "histories" / kind, tmp_path / "out")
    present = frozen.places(recordmill.open(output))
    assert set(expected) - set(present) == set(map(str, frozen.AWAY))
    # They stay away for one more build, which adds others.
    for numbers in [n for n in range(40) if n not in frozen.AWAY], range(40):
        source, settings = frozen.write_source(kind, tmp_path / "source", numbers)
        settings["allow_leaks"] = kind == "keyless"  # Its patients are in several splits.
        found = frozen.places(recordmill.build(source, output, **settings))
        assert found.items() > present.items()
    assert found.items() > expected.items()


@pytest.mark.parametrize("name", ["flips", "shares.json"])
def test_rows_keep_their_places_by_their_records_if_the_old_rule_is_damaged(name, tmp_path):
    output = shutil.copytree(HERE / "histories/keyless", tmp_path / "out")
    present = frozen.places(recordmill.open(output))
    (path,) = output.glob(f"v*/index/{name}")
    path.write_bytes(b"?" + path.read_bytes())
    source, settings = frozen.write_source("keyless", tmp_path / "source", range(40))
    with pytest.raises(recordmill.CorruptDataError, match=f"{name}.*--rebuild"):
        recordmill.build(source, output, **settings)
    found = frozen.places(
        recordmill.build(source, output, rebuild=True, allow_leaks=True, **settings)
    )
    assert found.items() > present.items()


def test_a_person_in_several_splits_leaves_train_and_nothing_moves(tmp_path):
    output = shutil.copytree(HERE / "histories/keyless", tmp_path / "out")
    before = frozen.places(recordmill.open(output))
    source, settings = frozen.write_source("keyless", tmp_path / "source", map(int, before))
    after = frozen.places(recordmill.build(source, output, **settings))
    assert after.items() < before.items()
    assert {before[n][0] for n in before.keys() - after.keys()} == {"train"}
    in_train = [{int(n) // 2 for n in after if (after[n][0] == "train") == it} for it in (0, 1)]
    assert not set.intersection(*in_train)
