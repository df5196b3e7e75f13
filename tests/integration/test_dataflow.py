"""All that can be checked of a Dataflow job without the service."""

import json
import re
import shlex
import subprocess
import sys
import zipfile

import pytest

import installing
from installing import ROOT
from support import rows

OFFLINE = ["--dry_run=true", "--no_auth"]
DESCRIBE = """
import json, sys
from recordmill import Images
from recordmill.pipelines import api, job, running

recipe = api.make_recipe(Images(sys.argv[1]), sys.argv[2], beam_args=sys.argv[3:])
made = running.make_graph(job.plan_job(recipe)).run().job
graph = made.proto_pipeline.components
staged = [str(each) for env in graph.environments.values() for each in env.dependencies]
print(json.dumps([made.proto.name, [t.unique_name for t in graph.transforms.values()], staged]))
"""
SHIP = "import sys; from recordmill.pipelines.wheel import *; print(write_wheel(sys.argv[1]))"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return installing.python_with_wheel("gcp", tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def documented(gs, pets):
    """The command of docs/guides/cluster.md, from `images` on."""
    gs.upload(pets, "photos")
    text = (ROOT / "docs/guides/cluster.md").read_text().replace("\\\n", "")
    (line,) = re.findall(r"\$ recordmill (.*DataflowRunner.*)", text)
    return shlex.split(line.replace("BUCKET", gs.name).replace("PROJECT", "some-project"))


def run(*command, status=0):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd="/")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_the_documented_command_is_accepted_and_writes_nothing(python, gs, documented):
    said = run(python, "-m", "recordmill", *documented, *OFFLINE)
    assert said.startswith("Beam found the job valid, and did not submit it.")
    assert f"{gs.url}/pets/v0001" in said
    assert gs.keys() == gs.keys("photos/")


@pytest.mark.parametrize("image", [[], ["--sdk_container_image=own/worker:1"]])
def test_the_job_has_every_step_and_brings_recordmill(python, documented, image):
    beam_args = [*documented[documented.index("--") + 1 :], *OFFLINE, *image]
    name, steps, staged = json.loads(run(python, "-c", DESCRIBE, *documented[1:3], *beam_args))
    assert name.startswith("recordmill-v0001-")
    assert {
        "BeginBuild",
        "ReadSource",
        "StoreExamples/SplitExamples",
        "StoreExamples/WriteShards",
    } <= set(steps)
    assert any("recordmill-" in each and ".whl" in each for each in staged) == (not image)


@pytest.mark.parametrize(
    ("left_out", "remedy"), [("--temp", "needs --temp_location=gs://"), ("--project", "project")]
)
def test_a_missing_option_is_named(python, documented, left_out, remedy):
    arguments = [each for each in documented if not each.startswith(left_out)]
    assert remedy in run(python, "-m", "recordmill", *arguments, *OFFLINE, status=2)


def test_a_missing_extra_is_named(python, documented):
    said = run(sys.executable, "-m", "recordmill", *documented, *OFFLINE, status=2)
    assert 'DataflowRunner needs the "gcp" extra' in said
    said = run(python, "-m", "recordmill", "info", "s3://bucket/out", status=2)
    assert 's3:// needs the "aws" extra' in said


def test_the_flex_template_runs_a_recipe_in_a_bucket(python, gs, documented):
    recipe = 'output = "../out"\n[source]\nkind = "table"\npath = "a.csv"\n'
    url = gs.put({"t.toml": recipe, "a.csv": rows(0, 9)}, "in/") + "/t.toml"
    metadata = json.loads((ROOT / "deploy/metadata.json").read_text())
    (needed,) = (each for each in metadata["parameters"] if not each.get("isOptional"))
    assert all(re.fullmatch(pattern, url) for pattern in needed["regexes"])
    passed = [*documented[documented.index("--") + 1 :], f"--template_location={gs.url}/job"]
    script = ROOT / "deploy/flex_template.py"
    assert f"{gs.url}/out/v0001" in run(
        python, script, f"--{needed['name']}={url}", *passed, *OFFLINE
    )


def test_the_dockerfile_has_the_locked_beam_and_requirements_that_can_be_met(python):
    text = (ROOT / "deploy/Dockerfile").read_text()
    beam = re.search("ARG BEAM=(.*)", text)[1]
    assert f"apache-beam=={beam}\n" in (ROOT / "requirements.lock").read_text()
    arguments = shlex.split(re.search(r"RUN uv pip install .*\\\n(.*)", text)[1])
    installing.uv("pip", "install", "--dry-run", "--python", python, *arguments)


def test_what_is_shipped_runs_beside_beam_alone(python, pets, tmp_path):
    def modules(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return {n: archive.read(n) for n in archive.namelist() if n.startswith("recordmill/")}

    (tmp_path / "installed").mkdir()
    from_checkout = run(sys.executable, "-c", SHIP, tmp_path).strip()
    assert modules(from_checkout) == modules(
        run(python, "-c", SHIP, tmp_path / "installed").strip()
    )

    worker, lock = tmp_path / "worker/bin/python", (ROOT / "requirements.lock").read_text()
    installing.uv("venv", "--python", sys.executable, worker.parents[1])
    installing.uv("pip", "install", "--python", worker, re.search("apache-beam==.*", lock)[0])
    installing.uv("pip", "install", "--python", worker, "pillow<13")
    installing.uv("pip", "install", "--python", worker, from_checkout)
    installed = run(sys.executable, "-m", "uv", "pip", "freeze", "--python", worker)
    assert re.search("pillow==.*", lock)[0] in installed.split()
    assert "tensorflow==" not in installed
    assert "Published" in run(worker, "-m", "recordmill", "images", pets, tmp_path / "out")
