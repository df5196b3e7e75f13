import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

import recordmill
from recordmill import DataError
from recordmill.sources import archives
from support import shard_bytes

pytestmark = pytest.mark.usefixtures("in_process")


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


def zip_(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o120777 if isinstance(data, str) else 0o644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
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


@pytest.mark.parametrize(
    "data",
    [
        zip_(FILES)[:-10],
        zip_(FILES)[:40] + b"????" + zip_(FILES)[44:],
        tar(FILES)[:-20],
        tar(FILES)[:-8] + bytes(8),
        tar(FILES, "w")[:1024],
        b"not an archive",
    ],
    ids=range(6),
)
def test_a_damaged_archive_is_named(data, unpack):
    with pytest.raises(DataError, match=r"a\.zip is a damaged archive"):
        unpack(data)


def test_a_path_may_go_on_inside_an_archive(tmp_path):
    (tmp_path / "t.zip").write_bytes(zip_({"train.csv": b"x,y\n1,a\n2,a\n", "test.csv": b"x\n3\n"}))
    table = recordmill.Table(tmp_path / "t.zip/train.csv", label="y")
    summary = recordmill.dry_run(
        table, tmp_path / "out", splits={"test": tmp_path / "t.zip/test.csv"}
    )
    assert summary.splits == {"train": 1, "val": 1, "test": 1}
