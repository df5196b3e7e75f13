import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from recordmill.formats import scratch
from recordmill.reporting import events
from recordmill.transforms import grouping
from support import an_input


def test_items_that_wait_in_files_come_back_in_their_groups(tmp_path, monkeypatch):
    monkeypatch.setenv(events.SCRATCH, str(tmp_path))
    monkeypatch.setattr(scratch, "_INLINE_BYTES", 1)
    monkeypatch.setattr(grouping, "_SPILLED_BYTES", 1)
    monkeypatch.setattr(grouping, "_BUFFERED", 16)
    groups = {"files": [an_input(f"{n:02d}") for n in range(50)], "numbers": list(range(50))}
    items = [(key, group[n]) for n in range(50) for key, group in groups.items()]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        found = pipeline | beam.Create(items, reshuffle=False) | grouping.GroupItems()
        expected = [sorted(map(repr, group)) for group in groups.values()]
        assert_that(found | beam.Map(lambda group: sorted(map(repr, group))), equal_to(expected))
    assert len(list(tmp_path.glob("blobs/*"))) == 7
