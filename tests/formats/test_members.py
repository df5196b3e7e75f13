import gzip
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from recordmill.formats import packing
from recordmill.formats.byte_rows import Lookup, bytes_column
from recordmill.formats.members import PACKERS, ShardWriter, inflate_member
from recordmill.formats.tfrecord import unframe

RECORDS = [b"", b"a", b"b" * 9000, b"c" * 45_000, b"d" * 50_000, b"e"]


def frame(records):
    return b"".join(packing.frame([Lookup(bytes_column(records))]).to_pylist())


def pack_members(records, how):
    return packing.pack_members([Lookup(bytes_column(records))], how)


def test_framing_equals_tensorflows(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for record in RECORDS:
            writer.write(record)
    assert frame(RECORDS) == (tmp_path / "theirs").read_bytes()
    assert list(unframe(frame(RECORDS))) == RECORDS


def test_any_flipped_bit_or_cut_in_a_frame_is_noticed():
    stream = frame([b"hello"])
    for n in range(len(stream)):
        with pytest.raises(ValueError, match="checksum"):
            list(unframe(stream[:n] + bytes([stream[n] ^ 1]) + stream[n + 1 :]))
    for n in range(1, len(stream)):
        with pytest.raises(ValueError, match="cut short"):
            list(unframe(stream[:n]))


def write_runs(path, runs, packing):
    with open(path, "wb") as file:
        writer = ShardWriter(file, packing != "plain")
        for run in runs:
            members = pack_members(run, packing)
            writer.add(b"".join(members.data), members.rows)
        return writer.finish()


def assert_every_reader_finds(records, path, index, packing):
    shard, compressed = path.read_bytes(), packing != "plain"
    stream = tf.data.TFRecordDataset(str(path), "GZIP" if compressed else "")
    assert list(stream.as_numpy_iterator()) == records
    assert (gzip.decompress(shard) if compressed else shard) == frame(records)
    start = first = 0
    for end, total, crc in index.tolist():
        member = inflate_member(shard[start:end], crc, compressed)
        assert list(unframe(member)) == records[first:total]
        start, first = end, total
    assert (start, first) == (len(shard), len(records))


@pytest.mark.parametrize("packing", ["plain", "stored", "deflated"])
@pytest.mark.parametrize(
    ("runs", "counts"), [([[], RECORDS[:4], [], RECORDS[4:]], [3, 4, 5, 6]), ([[], []], [0])]
)
def test_joined_runs_are_one_stream_and_each_member_stands_alone(packing, runs, counts, tmp_path):
    index = write_runs(tmp_path / "shard", runs, packing)
    assert index["records"].tolist() == counts
    assert_every_reader_finds(RECORDS[: counts[-1]], tmp_path / "shard", index, packing)


@pytest.mark.parametrize("packing", ["stored", "deflated"])
def test_tensorflow_loses_nothing_wherever_a_member_ends_near_its_block(packing, tmp_path):
    block, noise = 256 * 1024, random.Random(0).randbytes(300_000)
    overhead = len(pack_members([noise[:block]], packing).data[0]) - block
    for shift in range(-45, 45):
        records = [noise[: block - overhead + shift], b"b", noise[:20_000]]
        index = write_runs(tmp_path / "shard", [records], packing)
        assert_every_reader_finds(records, tmp_path / "shard", index, packing)


def test_a_member_has_the_same_bytes_on_every_thread():
    draw, threads = random.Random(0), 100
    texts = [draw.randbytes(64) * 10 for _ in range(400)]
    all_alive = threading.Barrier(threads)  # So that each has its stack at another address.

    def pack(_):
        all_alive.wait()
        return b"".join(map(PACKERS["deflated"], texts))

    with ThreadPoolExecutor(threads) as pool:
        assert len(set(pool.map(pack, range(threads)))) == 1
