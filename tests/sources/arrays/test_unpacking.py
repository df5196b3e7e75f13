import gzip
import io
import struct

import numpy as np
import pytest

from recordmill import Arrays, DataError
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.arrays.files import describe_file, unpacked
from support import assert_same, noise, npy

X = noise(300, 100)


def savez(save):
    file = io.BytesIO()
    save(file, x=X)
    return file.getvalue()


FILES = {
    "stored.npz": savez(np.savez),
    "deflated.npz": savez(np.savez_compressed),
    "x.npy.gz": gzip.compress(npy(X)),
    "fortran.npy.gz": gzip.compress(npy(np.asfortranarray(X))),
    "x.idx.gz": gzip.compress(b"\0\0\x08\x02" + struct.pack(">2I", *X.shape) + X.tobytes()),
}


def describe(folder, name, data):
    (path := folder / name).write_bytes(data)
    item = SourceFile(name, str(path), name, len(data), revision=0)
    return describe_file(item, Arrays(path), str(folder / "scratch"))


def with_a_wrong_byte(data):
    return data[:20_000] + bytes([data[20_000] ^ 1]) + data[20_001:]


@pytest.mark.parametrize("name", FILES)
def test_only_headers_are_read_until_the_rows_are_needed(name, tmp_path):
    arrays = describe(tmp_path, name, FILES[name]).arrays
    assert [(each.dtype[-2:], each.shape) for each in arrays.values()] == [("u1", X.shape)]
    assert not (tmp_path / "scratch").exists()
    readable = unpacked(arrays, str(tmp_path / "scratch"))
    assert_same(next(iter(readable.values())).read(7, 200), X[7:200])
    assert unpacked(readable, str(tmp_path / "scratch")) == readable


@pytest.mark.parametrize("name", FILES)
def test_damage_after_the_header_is_named_when_it_is_unpacked(name, tmp_path):
    arrays = describe(tmp_path, name, with_a_wrong_byte(FILES[name])).arrays
    with pytest.raises(DataError, match=f"^{name}: it is damaged or cut short: .*CRC"):
        unpacked(arrays, str(tmp_path / "scratch"))


def test_a_gzip_file_of_several_parts_is_read(arrays):
    data = npy(X)
    built = arrays({"x.npy.gz": gzip.compress(data[:999]) + gzip.compress(data[999:])})
    assert_same(built.stacked("x"), X)


def test_a_damaged_gzipped_example_is_rejected(arrays):
    data = FILES["x.npy.gz"]
    files = {"0.npy.gz": data, "1.npy.gz": with_a_wrong_byte(data), "2.npy.gz": data[:-9]}
    built = arrays(files, npy="example")
    assert_same(built.stacked("array"), X[None])
    assert {key: why.partition(":")[0] for key, why in built.rejects.items()} == dict.fromkeys(
        ["1.npy.gz", "2.npy.gz"], "it is damaged or cut short"
    )
