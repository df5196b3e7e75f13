"""Installs the tools that integration tests use, under .tools/ in the checkout."""

import fcntl
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
PRISM = "github.com/apache/beam/sdks/v2/go/cmd/prism@v2.78.0"
# What must be on the PATH, under any of these names.
_PROGRAMS = {
    "Chromium": ["chromium", "chromium-browser", "google-chrome"],
    "conda": ["micromamba", "mamba", "conda"],
    "Firefox": ["firefox-esr", "firefox"],
    "fish": ["fish"],
    "Go": ["go"],
    "Java 17": ["java"],
    "Maven": ["mvn"],
    "zsh": ["zsh"],
}
_NEEDS = {
    "test_completion.py": ["fish", "zsh"],
    "test_documented_code.py": ["conda"],
    "test_object_storage.py": ["conda"],
    "test_page_in_browsers.py": ["Chromium", "Firefox"],
    "test_runners.py": ["conda", "Go", "Java 17", "Maven"],
    "test_site.py": ["Chromium"],
    "test_stores.py": ["conda"],
}
# These programs are needed only until they have installed these files.
_INSTALLS = {
    "conda": ["seaweedfs/bin/weed"],
    "Go": ["prism"],
    "Maven": ["flink/job-server.jar", "spark/job-server.jar"],
}


def missing_programs(test_files):
    """Return a line for each program that these test files need and that is not on the PATH."""
    lines = []
    for program, names in _PROGRAMS.items():
        files = [file for file in sorted(test_files) if program in _NEEDS.get(file, ())]
        done = program in _INSTALLS and all((TOOLS / each).exists() for each in _INSTALLS[program])
        if files and not done and not any(map(shutil.which, names)):
            lines.append(f"{program} ({' or '.join(names)}), for {', '.join(files)}")
    return lines


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=ROOT, check=True)


def _once(install):
    """Run an installer once in a process, and never in two of the tests' processes at a time."""

    @functools.cache
    def locked(*arguments, **options):
        TOOLS.mkdir(exist_ok=True)
        with open(TOOLS / f"{install.__name__}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return install(*arguments, **options)

    return locked


@_once
def python_with(group, *, with_recordmill=False):
    """Install a dependency group of pyproject.toml in an environment, and return its Python."""
    python = _environment(group)
    locked = ["--constraint", "requirements.lock"] if with_recordmill else []
    uv("pip", "install", "--python", python, "--group", group, *locked)
    if with_recordmill:
        (packages,) = python.parents[1].glob("lib/*/site-packages")
        own = sysconfig.get_path("purelib")
        (packages / "recordmill.pth").write_text(f"import site; site.addsitedir({own!r})\n")
    return python


def python_with_wheel(extra, scratch):
    """Return a Python that has the built wheel and its dependencies, but not TensorFlow."""
    python = _environment(f"wheel-{extra}")
    options = ["--constraint", "requirements.lock", "--reinstall-package", "recordmill"]
    options += ["--excludes", "deploy/without-tensorflow.txt", "--exact", "--compile-bytecode"]
    uv("pip", "install", "--python", python, *options, f"{_wheel(scratch)}[{extra}]")
    return python


def python_beside(requirement, scratch):
    """Return a new Python that has the wheel and a requirement, resolved without the lock."""
    uv("venv", "--python", sys.executable, scratch / "beside")
    python = scratch / "beside/bin/python"
    uv("pip", "install", "--python", python, _wheel(scratch), requirement)
    return python


def _wheel(scratch):
    # Built in place, the wheel would pick up whatever an earlier build left behind.
    ignored = shutil.ignore_patterns(".*", "build", "demo", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, scratch / "s", ignore=ignored)
    uv("build", "--wheel", "--out-dir", scratch, source)
    (wheel,) = scratch.glob("*.whl")
    return wheel


@_once
def seaweedfs():
    """Return the path of `weed`."""
    folder = TOOLS / "seaweedfs"
    if not (folder / "bin/weed").exists():
        conda = _program("conda")
        channel = ["--override-channels", "--channel", "conda-forge"]
        command = [conda, "create", "--yes", "--quiet", "--prefix", folder, *channel]
        subprocess.run([*command, "seaweedfs=4.18"], check=True)
    return folder / "bin/weed"


def prism():
    """Return the path of Beam's Prism runner."""
    if not (TOOLS / "prism").exists():
        environment = os.environ | {"GOBIN": str(TOOLS), "CGO_ENABLED": "0"}
        quickly = ["-gcflags=all=-l -dwarf=false", "-ldflags=-s -w"]
        subprocess.run([_program("Go"), "install", *quickly, PRISM], env=environment, check=True)
    return TOOLS / "prism"


def chromium():
    """Return the path of the browser, which is the system's to install."""
    return _program("Chromium")


def firefox():
    """Likewise."""
    return _program("Firefox")


def job_server(runner, main):
    """Return a jar that starts a job server. It is in a folder with that runner's own jars."""
    folder = TOOLS / runner
    jar = folder / "job-server.jar"
    if not jar.exists():
        pom = Path(__file__).with_name("pom.xml")
        options = [f"-P{runner}", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        command = [_program("Maven"), "--quiet", "--batch-mode", "--file", pom, *options]
        subprocess.run([*command, "dependency:copy-dependencies"], check=True)
        path = "\n  ".join(sorted(each.name for each in folder.glob("*.jar")))
        manifest = f"Manifest-Version: 1.0\nMain-Class: {main}\nClass-Path: {path}\n"
        with zipfile.ZipFile(jar, "w") as archive:
            archive.writestr("META-INF/MANIFEST.MF", manifest)
    return jar


def _environment(name):
    if not (TOOLS / name / "bin/python").exists():
        uv("venv", "--clear", "--python", sys.executable, TOOLS / name)
    return TOOLS / name / "bin/python"


def _program(program):
    names = _PROGRAMS[program]
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        raise RuntimeError(f"This test needs {' or '.join(names)} on the PATH.")
    return found
