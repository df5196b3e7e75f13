"""A run that dies, in any way, ends at once with a clear error, no version and no process."""

import contextlib
import os
import resource
import signal
import subprocess
import sys

import psutil
import pytest

import recordmill
from support import write

PROCESSES = ["--", "--direct_running_mode=multi_processing"]

# Python imports this in every process. A worker that opens a photo waits until a version appears.
HOOK = """
import contextlib, os, sys, time

VERSION = os.path.dirname(os.environ["SIGNAL_PIPE"]) + "/out/v0001"

def hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".jpg") and not os.path.exists(VERSION):
        # The test may have read another worker's id, and closed the pipe.
        with contextlib.suppress(BrokenPipeError), open(os.environ["SIGNAL_PIPE"], "w") as pipe:
            pipe.write(str(os.getpid()) + " ")
        while not os.path.exists(VERSION):
            time.sleep(0.05)

sys.addaudithook(hook)
"""

# A shell that runs the tests in the background leaves SIGINT ignored in all that they start.
HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"

# The decoder crashes on one photo. It is slow on the rest, so the other worker is decoding too.
CRASH = """
import ctypes, os, time, simplejpeg

decode, fatal = simplejpeg.decode_jpeg, open({path!r}, "rb").read()

def crashing(data, *arguments, **options):
    time.sleep(0.01)
    return {crash} if data == fatal else decode(data, *arguments, **options)

simplejpeg.decode_jpeg = crashing
"""


@pytest.fixture
def start(pets, tmp_path):
    started = []
    (tmp_path / "tmp").mkdir()

    def run(*arguments, site="", **options):
        write(tmp_path, {"site/sitecustomize.py": HEED_CTRL_C + site})
        environment = {"PYTHONPATH": str(tmp_path / "site"), "SIGNAL_PIPE": str(tmp_path / "pipe")}
        environment["TMPDIR"] = str(tmp_path / "tmp")
        command = [sys.executable, "-m", "recordmill", "images", pets, tmp_path / "out", *arguments]
        options.update(env=os.environ | environment, stderr=subprocess.PIPE, text=True)
        started.append(psutil.Popen(command, **options))
        return started[-1]

    yield run
    for launcher in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            launcher.kill()


def failure(launcher, tmp_path):
    _, errors = launcher.communicate(timeout=60)
    assert launcher.returncode == 1
    assert "Traceback" not in errors
    assert not list(tmp_path.glob("out/v*"))
    return errors


def stall(start, tmp_path, *arguments, workers="2"):
    """Start a build, and return its launcher, a worker in mid-work, and all its processes."""
    os.mkfifo(tmp_path / "pipe")
    launcher = start("--workers", workers, *arguments, site=HOOK)
    worker = psutil.Process(int((tmp_path / "pipe").read_text().split()[0]))
    return launcher, worker, launcher.children(recursive=True)


def assert_ended(processes):
    def running():
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    yield process

    for _ in range(300):
        psutil.wait_procs(list(running()), timeout=0.1)
    assert processes
    assert not list(running())


@pytest.mark.parametrize("mode", [[], PROCESSES], ids=["threads", "processes"])
def test_a_worker_that_is_killed(mode, start, tmp_path):
    launcher, worker, family = stall(start, tmp_path, *mode)
    worker.kill()
    assert "error: A worker died" in failure(launcher, tmp_path)
    assert_ended(family)


@pytest.mark.parametrize(
    ("crash", "mode"),
    [("ctypes.string_at(0)", []), ("os.abort()", PROCESSES)],
    ids=["segmentation fault in a thread", "abort in a process"],
)
def test_a_crash_in_a_decoder_names_the_file(crash, mode, start, pets, tmp_path):
    def no_core_file():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    site = CRASH.format(path=str(pets / "dog/7.jpg"), crash=crash)
    launcher = start("--workers", "2", "--shards", "4", *mode, site=site, preexec_fn=no_core_file)
    assert "while decoding dog/7.jpg. Move that file" in failure(launcher, tmp_path)


@pytest.mark.parametrize(
    ("site", "mode"),
    [
        ("if 'recordmill.pipelines.process' in sys.orig_argv: os._exit(3)", []),
        ("os.register_at_fork(after_in_child=lambda: os._exit(3))", PROCESSES),
    ],
    ids=["the job's process", "a worker's process"],
)
def test_a_worker_that_cannot_start(site, mode, start, tmp_path):
    assert "could not start" in failure(start(*mode, site=f"import os, sys\n{site}"), tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt(number, start, tmp_path):
    launcher, _, family = stall(start, tmp_path)
    launcher.send_signal(number)
    assert "Interrupted. Nothing was published." in failure(launcher, tmp_path)
    assert_ended(family)


def test_workers_end_with_a_launcher_that_is_killed(start, tmp_path):
    launcher, _, family = stall(start, tmp_path, *PROCESSES)
    launcher.kill()
    launcher.communicate()
    assert_ended(family)
    assert not list((tmp_path / "tmp").iterdir())
    assert not list(tmp_path.glob("out/v*"))


def test_a_write_that_fails_is_no_reject(start, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert ": File too large." in failure(start(preexec_fn=limit_files), tmp_path)


def test_of_two_runs_at_once_one_publishes_and_a_dead_one_is_cleared(start, tmp_path):
    killed, job, family = stall(start, tmp_path)
    killed.suspend()  # So that neither outlives the other, and tidies up for both.
    job.kill()
    killed.kill()
    assert_ended([killed, *family])
    (abandoned,) = (tmp_path / "tmp").iterdir()
    (tmp_path / "pipe").unlink()
    slow, _, _ = stall(start, tmp_path, workers="1")
    (live,) = (tmp_path / "tmp").iterdir()
    assert live != abandoned
    assert recordmill.prune(tmp_path / "out", keep=1) == []
    assert len(list(tmp_path.glob("out/.recordmill/run-*"))) == 1
    assert start().wait(60) == 0
    assert "error: Another run published" in slow.communicate(timeout=60)[1]
    assert (slow.returncode, recordmill.verify(tmp_path / "out").version) == (1, 1)
    assert not list(tmp_path.glob("out/.recordmill/run-*"))
    assert not list((tmp_path / "tmp").iterdir())
