import functools
import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import recordmill
from recordmill.cli.main import main
from row_support import build_files
from support import draw_photos

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Otherwise the collector walks all of TensorFlow and Beam again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="module")
def in_process():
    """For modules that test what jobs do, and not the process that they do it in."""
    yield from _launching_by("launch_here")


@pytest.fixture(scope="module")
def in_sequence():
    """The same, for modules that do not test the runner either."""
    yield from _launching_by("launch_in_sequence")


def _launching_by(name):
    import job_support

    with pytest.MonkeyPatch.context() as patch:
        launcher = job_support.launching_by(getattr(job_support, name))
        patch.setattr("recordmill.pipelines.building.launcher", launcher)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real inputs, which are not the project's to ship."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RECORDMILL_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("set RECORDMILL_TEST_DATA to a folder of real inputs")
    return folder


@pytest.fixture(scope="session")
def pets(tmp_path_factory):
    """30 cats and 20 dogs, in a folder each."""
    names = [f"cat/{n}.jpg" for n in range(30)] + [f"dog/{n}.jpg" for n in range(20)]
    return draw_photos(tmp_path_factory.mktemp("pets"), names)


@pytest.fixture(scope="session")
def pets_dataset(pets, tmp_path_factory):
    """The pets at width 50 and height 40: 40 in train and 10 in val, in two shards each."""
    output = tmp_path_factory.mktemp("dataset")
    recordmill.build(recordmill.Images(pets, width=50, height=40), output, shards=2)
    return output


@pytest.fixture
def version(pets_dataset, tmp_path):
    """A copy of that dataset's version, to damage."""
    return Path(shutil.copytree(pets_dataset / "v0001", tmp_path / "copy"))


@pytest.fixture
def table(tmp_path):
    """Builds a table from the text of a file, or from several by name."""
    return functools.partial(build_files, recordmill.Table, tmp_path)


@pytest.fixture
def arrays(tmp_path):
    """Builds arrays from the bytes of a file, or from several by name."""
    return functools.partial(build_files, recordmill.Arrays, tmp_path)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Works in an empty folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Runs a command, checks its exit status, and returns its output and its errors."""

    def command(*arguments, status=0):
        found = main([str(argument) for argument in arguments])
        output, errors = capsys.readouterr()
        assert found == status, errors
        return output, errors

    return command


@pytest.fixture
def nights(tmp_path, monkeypatch):
    from night_support import Nights

    return Nights(tmp_path, monkeypatch)
