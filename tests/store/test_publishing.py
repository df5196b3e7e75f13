import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordmill
from recordmill import DataError, Images, Recipe, RunError, Schema, UsageError
from recordmill.formats.arrow_blobs import stage
from recordmill.formats.example_encoder import example_pieces
from recordmill.formats.packing import pack_members
from recordmill.formats.scratch import INLINE
from recordmill.reporting.findings import Findings
from recordmill.reporting.rejects import Reject
from recordmill.schemas.features import Number
from recordmill.schemas.manifest import SplitInfo
from recordmill.store.layout import Place
from recordmill.store.publishing import publish
from recordmill.store.staging import Staging
from recordmill.store.writer import write_chunk, write_shard
from support import tf_read, write

SCHEMA = Schema(features={"n": Number(dtype="int64")})


def stage_chunks(staging, *runs):
    chunks = []
    for position, run in enumerate(runs):
        members = pack_members(example_pieces({"n": pa.array(run, pa.int64())}), "deflated")
        (index,) = stage([pa.record_batch({"id": pa.array(run, pa.uint64())})], INLINE)
        chunks.append(write_chunk(Place("train", 0, 1, position), members, index, staging))
    return chunks


def finish(staging, values, rejects=()):
    shard = write_shard(stage_chunks(staging, values), staging, "gzip")
    splits = {"train": SplitInfo(records=len(values), labelled=False)} if values else {}
    recipe = Recipe(Images("source"), staging.output)
    return publish([shard], splits, SCHEMA, Findings(rejects=list(rejects)), recipe, staging)


def test_a_shard_is_its_chunks_in_order_and_a_retry_gives_the_same(tmp_path):
    staging = Staging.begin(tmp_path)
    chunks = stage_chunks(staging, [1, 2], [], [3])[::-1]
    assert write_shard(chunks, staging, "gzip") == write_shard(chunks, staging, "gzip")
    assert tf_read(staging.draft, "train") == [{"n": [1]}, {"n": [2]}, {"n": [3]}]
    index = pq.read_table(f"{staging.draft}/index/train-00000-of-00001.parquet")
    assert index["id"].to_pylist() == [1, 2, 3]


def test_a_lost_chunk_fails_the_shard(tmp_path):
    staging = Staging.begin(tmp_path)
    chunks = stage_chunks(staging, [1], [2])
    Path(chunks[1].path).unlink()
    with pytest.raises(FileNotFoundError):
        write_shard(chunks, staging, "gzip")
    assert not list(Path(staging.draft).glob("*.tfrecord*"))


def test_of_two_runs_one_publishes_and_may_say_so_twice(tmp_path):
    first, second = Staging.begin(tmp_path), Staging.begin(tmp_path)
    assert finish(first, [1]) == finish(first, [1]) == str(tmp_path / "v0001")
    with pytest.raises(RunError, match=r"Another run published .*v0001 first"):
        finish(second, [2])
    assert list(recordmill.open(tmp_path)["train"]) == [{"n": 1}]


def test_a_folder_without_a_manifest_is_neither_read_nor_replaced(tmp_path):
    finish(Staging.begin(tmp_path), [1])
    write(tmp_path, {"v0002/notes.txt": "mine"})
    assert recordmill.open(tmp_path).version == 1
    manifest = json.loads(Path(finish(Staging.begin(tmp_path), [3]), "manifest.json").read_text())
    assert (manifest["version"], manifest["parent"]) == (3, 1)
    assert (tmp_path / "v0002/notes.txt").read_text() == "mine"


def test_a_reader_of_latest_stays_on_its_version(tmp_path):
    finish(Staging.begin(tmp_path), [1])
    data = recordmill.open(tmp_path / "latest")
    finish(Staging.begin(tmp_path), [2])
    assert (data["train"][0], recordmill.open(tmp_path / "latest")["train"][0]) == (
        {"n": 1},
        {"n": 2},
    )


def test_output_must_be_a_folder_and_no_version(tmp_path):
    version = finish(Staging.begin(tmp_path), [1])
    with pytest.raises(UsageError, match="the folder above it"):
        Staging.begin(version)
    with pytest.raises(UsageError, match="is a file"):
        Staging.begin(f"{version}/schema.json")


@pytest.mark.parametrize(
    ("records", "faults", "failure"),
    [
        (1, 10, None),
        (1, 11, "more than the 10"),
        (1980, 20, None),
        (1979, 21, "20"),
        (0, 1, "empty"),
    ],
)
def test_the_default_limit_on_rejects(records, faults, failure, tmp_path):
    rejects = [Reject(f"{n}.jpg", "bad") for n in range(faults)] + [Reject("copy", "", fault=False)]
    if failure:
        with pytest.raises(DataError, match=f"{failure}.*\n  0.jpg: bad"):
            finish(Staging.begin(tmp_path), range(records), rejects)
    else:
        finish(Staging.begin(tmp_path), range(records), rejects)
    listed = tmp_path / (".recordmill" if failure else "v0001") / "rejects.jsonl"
    assert len(listed.read_text().splitlines()) == faults + 1
    assert (tmp_path / "v0001").exists() == (not failure)
