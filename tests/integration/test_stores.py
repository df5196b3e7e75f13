"""Whole commands with SOURCE and OUTPUT on an object store."""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import recordmill
from annotation_support import everything
from night_support import photo
from proxy import SLOW_DOWN
from recordmill.readers.tf_data import records
from row_support import build_here
from servers import KEY, SECRET
from support import (
    assert_alike,
    noise,
    npy,
    npz,
    recording,
    rows,
    shard_bytes,
    tf_read,
    tone,
    write,
)

KEPT_BETWEEN_BUILDS = ["out/.recordmill/last_build.toml", "out/.recordmill/stamp"]

only_s3 = pytest.mark.parametrize("bucket", ["s3"], indirect=True)


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in files.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def test_every_command_on_photos(bucket, pets, pets_dataset, command, tmp_path):
    source, out = bucket.upload(pets, "pets"), f"{bucket.url}/out"
    build = ["images", source, out, "--size", "50x40", "--shards", 2]
    assert command(*build, "--dry-run")["splits"] == {"train": 40, "val": 10}
    assert bucket.keys("out") == []
    assert command(*build)["path"] == f"{out}/v0001"
    assert bucket.shard_bytes("out/v0001") == shard_bytes(pets_dataset / "v0001")
    assert not command(*build)["changed"]

    bucket.put({"pets/dog/new.jpg": photo(1)})
    later = command("run", f"{out}/v0001/recipe.toml")
    assert (later["version"], later["processed"]) == (2, 1)
    assert command("diff", out)["added"] == 1
    assert command("info", out)["classes"] == ["cat", "dog"]
    assert len(command("head", out, "-n", 3)["examples"]) == 3
    assert command("report", out, f"{bucket.url}/r.html")["written"] == [f"{bucket.url}/r.html"]
    assert b"1 added, 0 changed" in bucket.get("r.html")
    command("head", out, "--image", f"{bucket.url}/grid.png")
    assert bucket.get("grid.png").startswith(b"\x89PNG")
    assert command("prune", out, "--keep", 1)["removed"] == [f"{out}/v0001"]
    assert {key.split("/")[1] for key in bucket.keys("out/")} == {"v0002", ".recordmill"}
    assert bucket.keys("out/.recordmill") == KEPT_BETWEEN_BUILDS
    assert sum(command("verify", out)["splits"].values()) == 51
    assert command("info", f"{out}/v0002/val-*")["splits"] == {"all": later["splits"]["val"]}

    for to in "images", "npz":
        command("export", out, f"{bucket.url}/{to}", "--to", to)
        command("export", out, tmp_path / to, "--to", to)
        local = sorted(p.relative_to(tmp_path) for p in (tmp_path / to).rglob("*") if p.is_file())
        assert bucket.keys(to) == sorted(map(str, local))
    exported = io.BytesIO(bucket.get("npz/val.npz")), tmp_path / "npz/val.npz"
    assert_alike(*(np.load(file)["image"] for file in exported))


def test_the_daily_work_around_a_dataset(bucket, pets, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    code = "def step(it):\n    print(it['key'], file=open(%r, 'a'))\n    return it | {'n': 1}"
    (tmp_path / "bucket_steps.py").write_text(code % str(tmp_path / "calls"))
    source, out = bucket.upload(pets, "pets"), f"{bucket.url}/out"
    build = ["images", source, out, "--size", 16, "--function", "bucket_steps:step"]
    command(*build)
    command("tag", out, "first")
    bucket.put({"pets/dog/new.jpg": photo(1)})
    command(*build, "--keep", 1)
    assert (tmp_path / "calls").read_text().splitlines()[50:] == ["dog/new.jpg"]
    assert command("info", f"{out}@first")["version"] == 1
    found = command("history", out, f"{source}/dog/new.jpg")["versions"]
    assert [it["label"] for it in found] == [None, "dog"]
    assert len(command("head", out, "--where", "key LIKE 'dog/1%'", "-n", 99)["examples"]) == 11
    command("card", out, f"{bucket.url}/card.md")
    assert b"bucket_steps:step" in bucket.get("card.md")

    command("erase", out, "--where", "key LIKE 'dog/1%'", "--yes")
    assert [sum(command("verify", it)["splits"].values()) for it in (f"{out}@first", out)] == [
        39,
        40,
    ]
    assert not [key for key in bucket.keys("out/") if "erasing" in key or "run-" in key]
    assert sum(command(*build, "--rebuild", "--allow-shrink")["splits"].values()) == 40

    command("images", source, f"{bucket.url}/plain", "--size", 16)
    command("export", f"{bucket.url}/plain", "own", "--to", "images", "--originals")
    assert next(tmp_path.glob("own/*/dog/*-new.jpg")).read_bytes() == photo(1)


SOURCES = {
    "table": ({"a.csv": rows(0, 300), "b.csv": rows(300, 400)}, "", "--label kind"),
    "arrays": (
        {"x.npy": npy(np.asfortranarray(noise(40, 3, 2))), "y.npy": npy(np.arange(40) % 2)},
        "",
        "--label y",
    ),
    "arrays zipped": ({"d.npz": npz(x=noise(40, 3), y=np.arange(40) % 2)}, "/d.npz", "--label y"),
    "images packed": (
        {"p.tar.gz": tar_of({f"{'ab'[n % 2]}/{n}.jpg": photo(n) for n in range(10)})},
        "/p.tar.gz",
        "--size 8",
    ),
    "images with captions": (
        {f"{n}.jpg": photo(n) for n in range(9)} | {f"{n}.txt": f"No. {n}" for n in range(8)},
        "",
        "--task none --captions",
    ),
    "audio": ({f"{'ab'[n % 2]}/{n}.wav": recording(tone(pitch=99 + n)) for n in range(9)}, "", ""),
    "table of files": (
        {f"p/{n}.jpg": photo(n) for n in range(9)}
        | {"t.csv": "photo,y\n../t.csv,0\n" + "".join(f"p/{n}.jpg,{n % 2}\n" for n in range(10))},
        "/t.csv",
        "--label y --type photo=image",
    ),
    "table of recordings": (
        {f"p/{n}.wav": recording(tone(pitch=99 + n)) for n in range(9)}
        | {"t.csv": "clip,y\n" + "".join(f"p/{n}.wav,{n % 2}\n" for n in range(9))},
        "/t.csv",
        "--label y --type clip=audio",
    ),
    "images by glob": (
        {f"{n}.{'jpg' if n % 3 else 'bin'}": photo(n) for n in range(9)},
        "/*.jpg",
        "--labels none",
    ),
}


def on_each_store(case):
    """Sources do not know which store they are on, so every run tries only two on the second."""
    marks = () if case in ("table", "images by glob") else pytest.mark.thorough
    return [pytest.param("s3", case), pytest.param("gs", case, marks=marks)]


@pytest.mark.parametrize(
    ("bucket", "case"), [it for case in SOURCES for it in on_each_store(case)], indirect=["bucket"]
)
def test_each_source_gives_the_shards_of_a_local_build(bucket, case, command, tmp_path):
    files, ending, flags = SOURCES[case]
    kind, folder = case.split()[0], write(tmp_path / "in", files)
    command(kind, f"{folder}{ending}", tmp_path / "out", *flags.split())
    command(kind, bucket.put(files, "in/") + ending, f"{bucket.url}/out", *flags.split())
    assert bucket.shard_bytes("out/v0001") == shard_bytes(tmp_path / "out/v0001") != {}


def test_a_table_grows_and_is_adopted_as_records(bucket, command, tmp_path):
    source, out = bucket.put({"a.csv": rows(0, 300)}, "in/"), f"{bucket.url}/out"
    command("table", source, out, "--label", "kind")
    bucket.put({"in/b.csv": rows(300, 320)})
    assert command("table", source, out, "--label", "kind")["processed"] == 1
    command("records", f"{out}/v0002/*.tfrecord.gz", tmp_path)
    ids = [r["id"][0] for split in ("train", "val") for r in tf_read(tmp_path / "v0001", split)]
    assert sorted(ids) == list(range(320))


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "seed": 1}, {"worker_index": 1}])
def test_both_readers_give_what_they_do_locally(bucket, pets_dataset, options):
    places = bucket.upload(pets_dataset / "v0001", "out/v0001").rpartition("/")[0], pets_dataset
    options = options | {"batch_size": 7, "worker_count": 1 + ("worker_index" in options)}
    assert_alike(*(list(recordmill.load(at, **options).as_numpy_iterator()) for at in places))
    assert_alike(*(list(recordmill.open(at)["train"].batches(**options)) for at in places))
    assert_alike(*(recordmill.open(at)["train"][17] for at in places))


def test_load_reads_rows_in_several_requests_and_names_damage(s3, table, monkeypatch):
    monkeypatch.setattr(records, "_FETCHED_BYTES", 30_000)
    local = table(rows(0, 5000), compression="none", val_ratio=0).data.path
    remote = s3.upload(Path(local), "v")
    assert_alike(
        *(list(recordmill.load(at, batch_size=999).as_numpy_iterator()) for at in (remote, local))
    )
    ((name, data),) = s3.shard_bytes("v").items()
    s3.put({f"v/{name}": data[:100_000] + b"spoilt" + data[100_006:]})
    with pytest.raises(tf.errors.InvalidArgumentError, match=name):
        list(recordmill.load(remote, batch_size=999))


def test_passing_faults_change_nothing(bucket, proxy, pets, pets_dataset, command):
    source, spoilt = bucket.upload(pets, "pets"), set()

    def spoil_some_first_tries(request):
        name = request.method, request.path
        if len(proxy.requests) % 9 or name in spoilt:
            return None
        spoilt.add(name)
        return [(503, ""), "drop", "lose"][len(spoilt) % 3]

    proxy.fault = spoil_some_first_tries
    built = command("images", source, f"{bucket.url}/out", "--size", "50x40", "--shards", 2)
    assert built["rejected"] == 0
    assert len(spoilt) > 10
    assert bucket.shard_bytes("out/v0001") == shard_bytes(pets_dataset / "v0001")


@pytest.mark.thorough
def test_a_build_outlasts_a_minute_of_throttling(bucket, proxy, pets, pets_dataset, command):
    source, began, throttled = bucket.upload(pets, "pets"), [], set()

    def throttle_all_from_the_first_photo_on(request):
        if ".jpg" in request.path and not began:
            began.append(time.monotonic())
        if began and time.monotonic() < began[0] + 60:
            throttled.add(request.path)
            return SLOW_DOWN
        return None

    proxy.fault = throttle_all_from_the_first_photo_on
    built = command("images", source, f"{bucket.url}/out", "--size", "50x40", "--shards", 2)
    assert len(throttled) > 1
    assert built["rejected"] == 0
    assert bucket.shard_bytes("out/v0001") == shard_bytes(pets_dataset / "v0001")


@only_s3
def test_a_server_may_require_content_md5_to_delete(bucket, proxy, pets, command):
    refusals = []

    def require_md5(request):
        if request.path.endswith("?delete"):
            expected = base64.b64encode(hashlib.md5(request.body).digest()).decode()
            refusals.append(request.headers.get("content-md5") != expected)
            return (400, "<Error><Code>MissingContentMD5</Code></Error>") if refusals[-1] else None
        return None

    proxy.fault = require_md5
    assert command("images", bucket.upload(pets, "pets"), f"{bucket.url}/out")["version"] == 1
    assert set(refusals) == {False}
    assert bucket.keys("out/.recordmill") == KEPT_BETWEEN_BUILDS


@only_s3
def test_photos_are_fetched_concurrently(bucket, proxy, pets, command):
    source, waiting, most = bucket.upload(pets, "pets"), [], [0]

    def slow(request):
        if request.path.endswith(".jpg"):
            waiting.append(request)
            time.sleep(0.2)
            most.append(len(waiting))
            waiting.pop()

    proxy.fault = slow
    command("images", source, f"{bucket.url}/out", "--workers", 1)
    assert max(most) >= 8


@only_s3
def test_each_photo_is_read_once_and_folders_are_listed_a_few_times(
    bucket, proxy, command, tmp_path
):
    # The first night also reads one header for the depth, and one in each folder in case of DICOM.
    for numbers, reads, listings in (range(10), 13, 14), (range(10, 14), 4, 14):
        bucket.put({f"in/{'ab'[n % 2]}/{n}.jpg": photo(n).ljust(9999) for n in numbers})
        proxy.requests.clear()
        assert command("images", f"{bucket.url}/in", tmp_path / "out")["processed"] == len(numbers)
        paths = [each.path for each in proxy.requests if each.method == "GET"]
        assert sum(path.endswith(".jpg") for path in paths) == reads
        assert sum("delimiter=" in path for path in paths) == listings


@only_s3
def test_a_forbidden_photo_is_a_reject_but_a_lasting_fault_is_not(
    bucket, proxy, pets, command, monkeypatch
):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    build = ["images", bucket.upload(pets, "pets"), f"{bucket.url}/out"]

    def answer(status, code):
        reply = status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>"
        proxy.fault = lambda request: reply if request.path.endswith("cat/7.jpg") else None

    answer(503, "SlowDown")
    assert "cat/7.jpg: S3 answered SlowDown: No. Nothing was published." in command(
        *build, status=1
    )
    assert bucket.keys("out/v") == []
    answer(403, "AccessDenied")
    assert command(*build)["rejected"] == 1
    assert json.loads(bucket.get("out/v0001/rejects.jsonl"))["key"] == "cat/7.jpg"


@only_s3
def test_the_next_run_finishes_a_half_published_version(bucket, proxy, pets, command, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    out = f"{bucket.url}/out"
    build = ["images", bucket.upload(pets, "pets"), out]
    proxy.fault = lambda it: "drop" if it.method == "PUT" and "v0001/val" in it.path else None
    assert "the next run will finish it" in command(*build, status=1)
    assert "out/v0001/.claim" in bucket.keys("out/")
    assert "holds no manifest.json" in command("info", out, status=1)
    proxy.fault = lambda request: None
    built = command(*build)
    assert (built["version"], built["changed"], built["processed"]) == (1, False, 0)
    assert sum(command("verify", out)["splits"].values()) == 50
    assert bucket.keys("out/.recordmill") == KEPT_BETWEEN_BUILDS


@only_s3
def test_two_runs_at_once_cannot_both_claim_a_version(bucket, proxy, pets, command):
    source, out = bucket.upload(pets, "pets"), f"{bucket.url}/out"
    together = threading.Barrier(2, timeout=120)

    def hold_claims_until_both_have_come(request):
        if request.method == "PUT" and request.path.endswith(".claim"):
            together.wait()

    proxy.fault = hold_claims_until_both_have_come
    build = [sys.executable, "-m", "recordmill", "images", source, out, "--size"]
    runs = {
        n: subprocess.Popen([*build, str(n)], stderr=subprocess.PIPE, text=True) for n in (8, 9)
    }
    said = {size: run.communicate()[1] for size, run in runs.items()}
    winner, loser = sorted(runs, key=lambda size: runs[size].returncode)
    assert (runs[winner].returncode, runs[loser].returncode) == (0, 1)
    assert f"Another run published {out}/v0001 first" in said[loser]
    assert command("verify", out)["features"]["image"]["shape"] == [winner, winner, 3]


def test_credentials_reach_no_file_or_log(s3, pets, monkeypatch, tmp_path):
    profile = f"[mill]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(write(tmp_path, {"c": profile}) / "c"))
    build = ["images", s3.upload(pets, "pets"), f"{s3.url}/out", "--debug"]

    def run(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
        done = subprocess.run([sys.executable, "-m", "recordmill", *build], capture_output=True)
        return done.returncode, (done.stdout + done.stderr).decode()

    refused = run(AWS_SECRET_ACCESS_KEY=f"{SECRET}-not")
    missing = run(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)
    built = run(AWS_PROFILE="mill")
    assert [refused[0], missing[0], built[0]] == [1, 1, 0]
    assert "S3 refused the credentials" in refused[1]
    assert "Found no credentials" in missing[1]
    written = [s3.get(key).decode("latin-1") for key in s3.keys("out/")]
    assert not [t for t in [refused[1], missing[1], built[1], *written] if KEY in t or SECRET in t]


def test_annotations_in_a_bucket_give_the_records_that_a_disk_does(bucket, tmp_path):
    def source(root):
        every = {"annotations": root, "masks": root, "instance_masks": True, "keypoints": True}
        return recordmill.Images(root, **every)

    remote = recordmill.build(source(bucket.put(everything(), "in/")), f"{bucket.url}/out")
    local = recordmill.open(
        build_here(source(write(tmp_path / "in", everything())), tmp_path / "out")
    )
    assert remote.summary.annotations == local.summary.annotations
    for name, split in local.items():
        assert [it.record for it in remote[name].records()] == [it.record for it in split.records()]
