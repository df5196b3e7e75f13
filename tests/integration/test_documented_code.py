"""Each page of the manual runs from top to bottom on the sample files, and prints what it says."""

import contextlib
import doctest
import io
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from installing import ROOT, python_with
from recordmill.cli.app import app
from recordmill.cli.main import main
from recordmill.pipelines.runners import runner_of

# The notebook runs the real command, in processes of its own.
pytestmark = pytest.mark.usefixtures("in_sequence")

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
SIDEBAR = "docs/index.md"
# A block that has one of these words runs alone, with this Python.
PYTHONS = {
    "torch": lambda: python_with("loaders", with_recordmill=True),
    "tensorflow_datasets": lambda: python_with("garden"),
    "tensorflow_data_validation": lambda: python_with("tfdv"),
    "MultiWorkerMirroredStrategy": lambda: sys.executable,  # It must be a program's first step.
}


def fences(page):
    return [it for it in MarkdownIt().parse((ROOT / page).read_text()) if it.type == "fence"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    runpy.run_path(str(ROOT / "examples/samples.py"))["draw_samples"](folder)
    return folder


@pytest.fixture
def demo(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "demo"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.delenv("RECORDMILL_COMMAND", raising=False)
    monkeypatch.setenv("RECORDMILL_CACHE", str(tmp_path / "cache"))
    # `view` starts as it does for a user, who then stops it at once.
    monkeypatch.setattr("socketserver.BaseServer.serve_forever", lambda *_, **__: None)
    monkeypatch.setattr("webbrowser.open", str)


def commands(script):
    return script.replace("\\\n", "").splitlines()


def run_shell(script):
    printed = io.StringIO()
    for line in commands(script):
        if line.startswith("recordmill ") and ">" not in line:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                status = main(shlex.split(line, comments=True)[1:])
            assert status == 0, f"{line}\n{printed.getvalue()}"
        else:
            printed.write(subprocess.check_output(["bash", "-c", line], text=True))
    return printed.getvalue()


def run_python(code, names):
    for word, python in PYTHONS.items():
        if word in code:
            return subprocess.check_output([python(), "-c", code], text=True, timeout=600)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def check_output(documented, printed):
    def without_measures(text):
        return re.sub(r"[\d.]+ (s|kB|MB)\b", r"N \1", text)

    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    wanted, got = without_measures(documented), without_measures(printed)
    assert doctest.OutputChecker().check_output(wanted, got, flags), printed


def run_page(page, bucket="BUCKET", check=check_output):
    names, printed = {}, ""
    for fence in fences(page):
        language, _, title = fence.info.replace('"', "").partition(" title=")
        text = fence.content.replace("BUCKET", bucket)
        if title == "Output":
            check(text, printed)
        elif title and Path(title).exists():
            assert Path(title).read_text().startswith(text)
        elif title:
            Path(title).write_text(text)
        elif language == "sh":
            printed = run_shell(text)
        elif language == "python":
            printed = run_python(text, names)
        elif language == "console":
            for line in (line for line in commands(text) if line.startswith("$ recordmill ")):
                own, _, for_beam = line.partition(" -- ")
                app.parse_args(shlex.split(own)[2:], exit_on_error=False)
                assert runner_of(shlex.split(for_beam))
        else:
            assert language in ("text", "json"), "No other language may go unrun."


@pytest.mark.parametrize("page", [page for page in PAGES if fences(page) and page != SIDEBAR])
@pytest.mark.usefixtures("demo")
def test_a_page_runs_and_prints_what_it_says(page, request):
    bucket = "BUCKET"
    if page.endswith("cluster.md"):
        s3 = request.getfixturevalue("s3")
        s3.upload(Path("fruit"), "fruit")
        bucket = s3.name
    if page.endswith("commands.md"):
        run_python(fences("docs/guides/tfrecords.md")[0].content, {})
    run_page(page, bucket)


@pytest.mark.usefixtures("demo")
def test_the_notebook_runs_and_predicts_what_the_tutorial_says():
    notebook = Path(shutil.copy(ROOT / "docs/tutorial.ipynb", "."))
    python = python_with("notebook", with_recordmill=True)
    subprocess.run([python.with_name("jupyter-execute"), "--inplace", notebook], check=True)
    *_, last = (it for it in json.loads(notebook.read_text())["cells"] if it["cell_type"] == "code")
    printed = "".join("".join(it["text"]) for it in last["outputs"] if it["name"] == "stdout")
    check_output(fences("docs/tutorial.md")[-1].content, printed)
