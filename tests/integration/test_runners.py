"""The same builds on each runner, from and to S3, must give the shards of local ones."""

import contextlib
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import clusters
import installing
from night_support import photo
from servers import s3_environment, wait_until
from support import noise, npz, rows, shard_bytes, write

PHOTOS = ["--size", "208x208", "--val-ratio", "0.08", "--shards", "4"]


@pytest.fixture(scope="module")
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def workers(stack, s3_port, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    python = installing.python_with_wheel("aws", folder)
    return clusters.Workers(stack, folder, python, s3_environment(s3_port))


@pytest.fixture(scope="module")
def flink(stack, tmp_path_factory):
    return clusters.Flink(stack, tmp_path_factory.mktemp("flink"))


@pytest.fixture(scope="module")
def spark(stack, tmp_path_factory):
    return stack.enter_context(clusters.spark(tmp_path_factory.mktemp("spark")))


@pytest.fixture(scope="module")
def prism(stack, tmp_path_factory):
    return stack.enter_context(clusters.prism(tmp_path_factory.mktemp("prism")))


RUNNERS = ["flink", "spark", "prism"]


def always_on(*names):
    """Run a test on these runners, and on the others only with `-m thorough`."""
    marks = {name: () if name in names else pytest.mark.thorough for name in RUNNERS}
    runners = [pytest.param(name, marks=each) for name, each in marks.items()]
    return pytest.mark.parametrize("runner", runners, indirect=True)


@pytest.fixture(params=RUNNERS)
def runner(request, workers):
    started = request.getfixturevalue(request.param)
    return ["--", *getattr(started, "arguments", started), *workers.arguments]


@pytest.fixture
def both(s3, runner, command, tmp_path):
    """Adds files, builds here and on the runner, compares the two, and returns the summary."""

    def both(files, kind, *flags):
        here = command(kind, write(tmp_path / "in", files), tmp_path / "out", *flags)
        there = command(kind, s3.put(files, "in/"), f"{s3.url}/out", *flags, *runner)
        assert there | {"path": ""} == here | {"path": ""}
        name = here["path"].rpartition("/")[2]
        assert s3.shard_bytes(f"out/{name}") == shard_bytes(here["path"]) != {}
        assert (
            s3.get(f"out/{name}/schema.json")
            == (tmp_path / "out" / name / "schema.json").read_bytes()
        )
        assert not [key for key in s3.keys("out/.recordmill") if "run-" in key]
        return there

    return both


@pytest.fixture(scope="module")
def cats_and_dogs(real_data, tmp_path_factory):
    """The shards of a local build."""
    output = tmp_path_factory.mktemp("local")
    assert start("images", real_data / "catsdogs", output, *PHOTOS).wait() == 0
    return shard_bytes(output / "v0001")


def start(*arguments):
    command = [sys.executable, "-m", "recordmill", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_images_and_a_later_build(both):
    files = {f"{'ab'[n % 2]}/{n}.jpg": photo(n) for n in range(60)}
    first = both(files | {"a/bad.jpg": b"", "b/copy.jpg": photo(1)}, "images", "--size", 8)
    assert (first["rejected"], first["duplicates"]) == (1, 1)
    later = both({"c/1.jpg": photo(100), "a/0.jpg": photo(101)}, "images", "--size", 8)
    assert (later["version"], later["processed"]) == (2, 2)


@always_on("spark", "prism")
def test_a_table_and_rows_appended_to_it(both):
    both({"a.csv": rows(0, 300), "b.csv": rows(300, 400)}, "table", "--label", "kind")
    later = both({"c.csv": rows(400, 420)}, "table", "--label", "kind")
    assert (later["version"], later["processed"]) == (2, 1)


@always_on("prism")
def test_arrays(both):
    files = {"d.npz": npz(x=noise(50, 4, 4), y=np.arange(50) % 2)}
    assert both(files, "arrays", "--label", "y")["splits"] == {"train": 40, "val": 10}


@always_on("spark", "prism")
def test_an_error_of_a_worker_reads_as_it_does_here(s3, runner, command):
    build = ["table", s3.put({"a.csv": rows(0, 9)}, "in/"), f"{s3.url}/out", "--label", "kinds"]
    said = command(*build, *runner, status=2)
    assert said.endswith("error: --label: there is no column 'kinds'. Did you mean 'kind'?\n")
    assert s3.keys("out/") == []


@pytest.mark.parametrize("runner", ["prism"], indirect=True)
def test_a_night_without_changes_and_a_shared_disk(runner, pets, command, tmp_path):
    build = ["images", pets, tmp_path, "--shared-disk", *runner]
    assert [command(*build)["changed"] for _ in range(2)] == [True, False]


@pytest.mark.parametrize("runner", ["flink"], indirect=True)
class TestFlink:
    @pytest.mark.thorough
    def test_cats_and_dogs(self, s3, runner, flink, real_data, cats_and_dogs, command):
        source = s3.upload(real_data / "catsdogs", "in")
        built = command("images", source, f"{s3.url}/out", *PHOTOS, *runner)
        assert built["splits"] == {"train": 1840, "val": 160}
        assert s3.shard_bytes("out/v0001") == cats_and_dogs
        job = flink.get(f"jobs/{flink.newest_job()['jid']}")
        vertex = next(each["id"] for each in job["vertices"] if "/WriteRange/" in each["name"])
        tasks = flink.get(f"jobs/{job['jid']}/vertices/{vertex}")["subtasks"]
        assert len({task["taskmanager-id"] for task in tasks}) == 2
        (metrics,) = flink.get(f"jobs/{job['jid']}/accumulators")["user-task-accumulators"]
        names = set(re.findall(r'"NAME": "(\w+)"', metrics["value"]))
        assert {"listed", "processed", "train_examples_written"} <= names

    def test_killing_a_worker_and_a_task_manager_loses_and_repeats_nothing(
        self, s3, runner, flink, workers, real_data, cats_and_dogs
    ):
        source, retries = s3.upload(real_data / "catsdogs", "in"), "--number_of_execution_retries=9"
        run = start("images", source, f"{s3.url}/out", *PHOTOS, *runner, retries)

        def staged(folder):
            return {key for key in s3.keys("out/.recordmill") if f"/{folder}/" in key}

        def failures():
            found = flink.get(f"jobs/{flink.newest_job()['jid']}/exceptions")
            return [it["stacktrace"] for it in found["exceptionHistory"]["entries"]]

        def wait_for(condition, what):
            wait_until(lambda: run.poll() is not None or condition(), what, seconds=600)
            assert run.poll() is None, run.stderr.read()

        wait_for(lambda: staged("finished"), "a first decoded batch")
        for worker in workers.processes():  # Any one of them may be idle.
            worker.kill()
        wait_for(failures, "Flink to miss the worker")
        written = staged("blobs")
        wait_for(lambda: len(staged("blobs") - written) > 2, "more work")
        earlier = len(failures())
        flink.kill_a_task_manager()
        assert run.wait(900) == 0, run.stderr.read()
        assert len(failures()) > earlier
        assert not [it for it in failures() if "AskTimeoutException" in it]
        assert s3.shard_bytes("out/v0001") == cats_and_dogs

    @pytest.mark.thorough
    def test_an_interrupted_job_never_publishes(self, s3, runner, flink, pets):
        run = start("images", s3.upload(pets, "in"), f"{s3.url}/out", *runner)
        name = next(line for line in run.stderr if "submitted as" in line).split()[-1]
        wait_until(lambda: flink.get("jobs/overview")["jobs"], "a job")
        wait_until(lambda: flink.newest_job()["name"] == name, "this job")
        run.send_signal(signal.SIGINT)
        assert (run.wait(60), run.stderr.read()) == (
            1,
            "error: Interrupted. Nothing was published.\n",
        )
        wait_until(lambda: flink.newest_job()["end-time"] > 0, "the end of the job")
        assert flink.newest_job()["state"] in ("CANCELED", "FAILED")
        assert s3.keys("out/v") == []
