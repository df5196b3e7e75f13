"""No wrong value outlives the decoder that stored it.

decoded_wrongly.zip holds drawn sources, each as `in`, and as `out` what the release before the
mended decoders built of it with the flags below.
"""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import recordmill
from media_support import Project
from support import assert_same, tf_read

pytestmark = pytest.mark.usefixtures("in_sequence")

SECRET = b"Ada Secret"
OWN_SIZE, RESIZED = "--val-ratio 0.25", "--val-ratio 0.25 --size 4"


@pytest.fixture
def released(tmp_path):
    def unpack(name):
        with zipfile.ZipFile(Path(__file__).with_name("decoded_wrongly.zip")) as archive:
            archive.extractall(tmp_path, [it for it in archive.namelist() if it.startswith(name)])
        project = Project(tmp_path / name)
        return project, recordmill.open(project.output / "v0001")

    return unpack


def places(data):
    return {it["key"]: (name, it["label"]) for name, split in data.items() for it in split}


def secrets(data):
    return sum(SECRET in it["image"][0] for name in data for it in tf_read(data.path, name))


def test_photos_lose_their_metadata_in_exports_and_in_the_next_build(released, tmp_path):
    project, old = released("photos")
    recordmill.export(old, tmp_path / "files", to="images")
    exported = [it.read_bytes() for it in tmp_path.glob("files/*/*/*.jpg")]
    assert (secrets(old), [SECRET in it for it in exported]) == (8, [False] * 8)
    for key, example in project.build("images", OWN_SIZE).items():
        assert_same(example["image"], np.asarray(Image.open(project.source / key)))
    assert (secrets(project.data), places(project.data)) == (0, places(old))
    (project.source / "ant/0.jpg").unlink()
    project.build("images", OWN_SIZE)
    assert project.data.summary.processed == 0


def test_resized_photos_are_not_decoded_again(released):
    project, _ = released("resized")
    (project.source / "ant/0.jpg").unlink()
    assert len(project.build("images", RESIZED)) == 7
    assert project.data.summary.processed == 0


def test_clipped_sound_is_decoded_again(released):
    project, old = released("sound")
    for key, example in project.build("audio", OWN_SIZE).items():
        assert_same(
            example["audio"][:, 0], soundfile.read(project.source / key, dtype="float32")[0]
        )
    assert places(project.data) == places(old)


@pytest.mark.parametrize(
    ("name", "flags", "answer"),
    [
        ("scans", RESIZED, "--depth 16"),
        ("pages", RESIZED, "--first-page"),
        ("drawings", f"{RESIZED} --resize pad", "--background black"),
    ],
)
def test_a_loss_that_was_published_stops_the_next_build(name, flags, answer, released):
    project, old = released(name)
    assert answer in project.stop("images", flags)
    project.build("images", f"{flags} {answer} --allow-schema-change --allow-leaks")
    assert places(project.data) == places(old)
