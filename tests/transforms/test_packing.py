import recordmill
from recordmill.formats import scratch
from recordmill.pipelines.job import plan_job
from recordmill.pipelines.running import run_job
from recordmill.reporting import events
from recordmill.transforms import packing, steps
from support import shard_bytes


def test_buckets_that_wait_in_files_give_the_same_bytes(pets, pets_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv(events.SCRATCH, str(tmp_path / "scratch"))
    monkeypatch.setattr(packing, "_SPILLED_BYTES", 1)
    monkeypatch.setattr(scratch, "_INLINE_BYTES", 1)
    monkeypatch.setattr(steps, "_BUFFERED", 16)
    images = recordmill.Images(pets, width=50, height=40)
    run_job(plan_job(recordmill.Recipe(images, tmp_path / "out", shards=2, workers=1)))
    assert len(list(tmp_path.glob("scratch/pieces/*"))) > 10
    assert shard_bytes(tmp_path / "out/v0001") == shard_bytes(pets_dataset / "v0001")
