import pytest

from recordmill.schemas.manifest import FileInfo, ShardInfo, SplitInfo
from recordmill.transforms.layouts import Change, Layout, plan_layout


def split(*sizes, added=0):
    file = {"name": "a", "size": 0, "checksum": ""}
    index = {"fingerprint": "", "members": FileInfo(**file)}
    shards = tuple(ShardInfo(**file, **index, records=size) for size in sizes)
    return SplitInfo(records=sum(sizes), labelled=True, shards=shards, added=added)


@pytest.mark.parametrize(
    ("old", "kept", "new", "shards", "expected"),
    [
        (split(5, 0), [5, 0], 0, 2, Layout({0: 0, 1: 1}, [0, 0], 0)),
        (split(50, 50, 1), [0, 49, 1], 3, None, Layout({1: 0, 2: 1}, [49, 0, 3], 3)),
        (split(50, 50), [50, 50], 3, 2, Layout({0: 0, 1: 1}, [0, 53], 3)),
        (split(50, 50), [50, 0], 0, 2, None),
        (split(80, 18, added=18), [80, 18], 1, None, Layout({0: 0, 1: 1}, [0, 0, 1], 19)),
        (split(80, 18, added=18), [80, 18], 2, None, None),
        (split(9000, *[1] * 33), [9000, *[1] * 33], 1, None, None),
    ],
)
def test_layouts(old, kept, new, shards, expected):
    assert plan_layout(old, Change(kept, (), new, new, 1000), shards) == expected


def test_an_edited_shard_is_rewritten_in_its_place():
    layout = plan_layout(split(50, 40, 30), Change([50, 40, 30], {1}, 0, 0, 1000), None)
    assert layout == Layout({0: 0, 1: 1, 2: 2}, [0, 40, 0], 0)
