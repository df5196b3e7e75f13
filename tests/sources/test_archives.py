import io
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

import recordmill
from recordmill import DataError
from recordmill.sources import archives, file_search
from support import draw_photos, encoded, picture, shard_bytes

pytestmark = pytest.mark.usefixtures("in_sequence")


def tar(members, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zip_(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o120777 if isinstance(data, str) else 0o644) << 16
            archive.writestr(info, data, method)
    return buffer.getvalue()


@pytest.fixture
def unpack(tmp_path):
    def run(data):
        (tmp_path / "a.zip").write_bytes(data)
        steps, notes = archives.unpack(str(tmp_path / "a.zip"), str(tmp_path / "deep/scratch")), []
        while True:
            try:
                notes.append(next(steps))
            except StopIteration as end:
                return Path(end.value).relative_to(tmp_path).as_posix(), notes

    return run


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_the_dataset_of_its_folder(kind, pets, pets_dataset, tmp_path):
    archive = shutil.make_archive(tmp_path / "pets", kind, pets.parent, pets.name)
    data = recordmill.build(
        recordmill.Images(archive, width=50, height=40), tmp_path / "out", shards=2
    )
    assert shard_bytes(data.path) == shard_bytes(pets_dataset / "v0001")
    assert not list(tmp_path.glob("out/.recordmill/run-*"))


@pytest.mark.parametrize("pack", [tar, zip_])
def test_no_member_is_written_outside_the_scratch_folder(pack, unpack, tmp_path):
    outside = {
        "../up": b"x",
        f"{tmp_path}/absolute": b"x",
        "a\\..\\..\\back": b"x",
        "link": str(tmp_path),
    }
    folder, notes = unpack(pack({**outside, "link/through": b"x", "./ok": b"x"}))
    assert [note.key for note in notes] == list(outside)
    files = {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()
    }
    assert (folder, files) == ("deep/scratch", {"a.zip", f"{folder}/link/through", f"{folder}/ok"})


def test_one_top_folder_stands_for_the_archive(unpack):
    assert (
        unpack(zip_({"train/cat.0.jpg": b"x", "__MACOSX/train/._cat.0.jpg": b""}))[0]
        == "deep/scratch/train"
    )


@pytest.mark.parametrize("pack", [tar, zip_])
def test_expansion_has_a_limit(pack, unpack, monkeypatch, tmp_path):
    monkeypatch.setattr(archives, "MIN_ALLOWANCE", 0)
    with pytest.raises(DataError, match="unpacks to more than its limit"):
        unpack(pack({"zeros": bytes(2**22)}))
    assert not (tmp_path / "deep").exists()


FILES = {"a": bytes(range(256)) * 2, "b": b"b"}
MORE = {"a": random.Random(0).randbytes(20_000), "b": b"b"}


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


@pytest.mark.parametrize(
    "data",
    [
        zip_(FILES)[:-10],
        zip_(FILES)[:40] + b"????" + zip_(FILES)[44:],
        tar(FILES)[:-20],
        tar(FILES)[:-8] + bytes(8),
        tar(FILES, "w")[:1024],
        *(flipped(tar(MORE, f"w:{kind}"), at) for kind in ("xz", "bz2") for at in (-900, -40)),
        tar(MORE, "w:xz")[:-900],
        flipped(zip_(MORE, zipfile.ZIP_LZMA), 50),
        flipped(zip_(MORE, zipfile.ZIP_BZIP2), 50),
        zip_({"é": b"x"}).replace("é".encode(), b"\xff\xff"),
        flipped(zip_(FILES), zip_(FILES).index(b"PK\1\2") + 33),
        b"not an archive",
    ],
    ids=lambda data: str(len(data)),
)
def test_a_damaged_archive_is_named(data, unpack):
    with pytest.raises(DataError, match=r"a\.zip is a damaged archive: [\w']"):
        unpack(data)


def test_a_path_may_go_on_inside_an_archive(tmp_path):
    (tmp_path / "t.zip").write_bytes(zip_({"train.csv": b"x,y\n1,a\n2,a\n", "test.csv": b"x\n3\n"}))
    table = recordmill.Table(tmp_path / "t.zip/train.csv", label="y")
    summary = recordmill.dry_run(
        table, tmp_path / "out", splits={"test": tmp_path / "t.zip/test.csv"}
    )
    assert summary.splits == {"train": 1, "val": 1, "test": 1}


def zip_of_classes(path, classes, encoding):
    """Write names as Windows does: in its own encoding, with no mark of which that is."""
    names = [name.encode(encoding) for name in classes]
    stand_ins = [letter * len(name) for letter, name in zip("QZ", names, strict=True)]
    photos = [(f"pets/{folder}/{n}.png") for folder in stand_ins for n in range(2)]
    data = zip_({name: encoded(picture(8, 8, n), "PNG") for n, name in enumerate(photos)})
    for stand_in, name in zip(stand_ins, names, strict=True):
        data = data.replace(f"/{stand_in}/".encode(), b"/%s/" % name)
    path.write_bytes(data)
    return recordmill.Images(path)


@pytest.mark.parametrize(
    ("classes", "encoding", "shown"),
    [
        (["小狗", "猫咪"], "gbk", "gb18030, giving '小狗', '猫咪' (--zip-encoding"),
        (["小狗", "猫咪"], "utf-8", ""),
        (["Köln", "Vögel"], "cp437", "giving 'Köln', 'Vögel' (--zip-encoding"),
    ],
)
def test_the_encoding_of_names_in_a_zip_is_guessed(classes, encoding, shown, tmp_path):
    images = zip_of_classes(tmp_path / "a.zip", classes, encoding)
    summary = recordmill.dry_run(images, tmp_path / "out")
    assert summary.classes == classes
    warnings = [text for text in summary.warnings if "a.zip" in text]
    assert [shown in text for text in warnings] == ([True] if shown else [])


def test_a_given_encoding_of_names_must_fit_and_then_holds(tmp_path):
    images, output = zip_of_classes(tmp_path / "a.zip", ["狗", "猫"], "gbk"), tmp_path / "out"
    with pytest.raises(DataError, match=r"names in a\.zip that are not utf-8.*--zip-encoding"):
        recordmill.build(images, output, zip_encoding="utf-8")
    assert recordmill.build(images, output, zip_encoding="gbk").classes == ["狗", "猫"]
    assert recordmill.dry_run(images, output).classes == ["狗", "猫"]


def test_classes_that_were_read_as_cp437_keep_their_ids(tmp_path):
    garbled = sorted(name.encode("gbk").decode("cp437") for name in ("小狗", "猫咪"))
    photos = draw_photos(tmp_path / "pets", [f"{name}/{n}.png" for name in garbled for n in (0, 1)])
    recordmill.build(recordmill.Images(photos), tmp_path / "out")
    images = zip_of_classes(tmp_path / "a.zip", ["小狗", "猫咪"], "gbk")
    summary = recordmill.dry_run(images, tmp_path / "out")
    assert summary.classes == garbled
    assert any("as cp437, giving" in text for text in summary.guesses)


def test_the_shares_of_a_zip_are_all_of_it(pets, pets_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(file_search, "_SHARE_BYTES", 1)
    monkeypatch.setattr(file_search.os, "cpu_count", lambda: 7)
    copied, copy = [], archives._copy
    monkeypatch.setattr(archives, "_copy", lambda *given: copied.append(given[1]) or copy(*given))
    source = shutil.make_archive(tmp_path / "pets", "zip", pets)
    images = recordmill.Images(source, width=50, height=40)
    data = recordmill.build(images, tmp_path / "out", shards=2)
    assert shard_bytes(data.path) == shard_bytes(pets_dataset / "v0001")
    assert len(copied) == len(set(copied))
