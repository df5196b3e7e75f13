import io
import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
from PIL import Image
from pydicom import uid

import recordmill
from support import encoded, forbid, noise, picture, write
from video_support import scan

pytestmark = pytest.mark.usefixtures("in_sequence")
SIGNED = (noise(32, 32).astype(np.int16) - 128) * 16


def build(folder, files, build_with={}, **settings):  # noqa: B006
    source = recordmill.Images(write(folder / "in", files), **{"labels": "none"} | settings)
    return recordmill.build(source, folder / "out", **build_with)


def by_key(data):
    return {it["key"]: it for split in data.values() for it in split}


def rejects(data):
    lines = map(json.loads, Path(data.path, "rejects.jsonl").read_text().splitlines())
    return {it["key"]: it["reason"] for it in lines}


def item(**tags):
    (data := pydicom.Dataset()).update(tags)
    return [data]


def test_values_are_rescaled_exactly_whatever_the_name_and_the_compression(tmp_path):
    syntaxes = uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.ImplicitVRLittleEndian
    files = {
        f"IM{n}": scan(SIGNED, it, RescaleSlope=n + 0.5, RescaleIntercept=-n)
        for n, it in enumerate(syntaxes)
    }
    files["a.tif"] = scan(
        SIGNED, uid.DeflatedExplicitVRLittleEndian, preamble=b"II*\0".ljust(128, b"\0")
    )
    data = build(tmp_path, files, {"val_ratio": 0})
    expected = {f"IM{n}": SIGNED * (n + 0.5) - n for n in range(4)} | {"a.tif": SIGNED}
    assert (data.schema["image"].dtype, data.schema["image"].shape) == ("float32", (None, None, 1))
    for examples in data["train"], recordmill.load(data).as_numpy_iterator():
        found = {np.array(it["key"], "U").item(): it["image"][..., 0] for it in examples}
        np.testing.assert_equal(found, expected)
    statistics, every = data.schema.statistics["image"], np.array(list(expected.values()))
    np.testing.assert_allclose(
        statistics.channel_means + statistics.channel_stds, [every.mean(), every.std()], 1e-6
    )
    np.testing.assert_array_equal(data.preprocess(tmp_path / "in/IM1")[..., 0], expected["IM1"])


@pytest.mark.parametrize("tags", [{"SpecificCharacterSet": "ISO_IR 100"}, {}])
def test_a_file_without_a_preamble(tmp_path, tags):
    data = pydicom.dcmread(io.BytesIO(scan(np.stack([SIGNED, SIGNED.T]), **tags)))
    del data.file_meta, data.preamble
    data.save_as(file := io.BytesIO(), implicit_vr=True, little_endian=True)
    found = by_key(build(tmp_path, {"old": file.getvalue()}))
    found = {key: it["image"][..., 0] for key, it in found.items()}
    np.testing.assert_equal(found, {"old#1": SIGNED, "old#2": SIGNED.T})


def test_monochrome1_is_inverted(tmp_path):
    files = {"a.dcm": scan(np.uint16([[0, 1000, 4095]]), None, "MONOCHROME1", 12)}
    assert build(tmp_path, files)["train"][0]["image"].ravel().tolist() == [4095, 3095, 0]
    windowed = build(tmp_path / "8", files, dicom_window="1000,500")["train"][0]["image"]
    assert windowed.ravel().tolist() == [255, 127, 0]


@pytest.mark.parametrize(
    ("asked", "center", "width"), [("-600,1500", -600, 1500), ("auto", 40, 400)]
)
def test_a_window_is_the_one_that_pydicom_applies(tmp_path, asked, center, width):
    data = scan(SIGNED, WindowCenter=[40, 300], WindowWidth=[400, 9])
    (found,) = build(tmp_path, {"a.dcm": data}, dicom_window=asked)["train"]
    tags = pydicom.dcmread(io.BytesIO(data))
    tags.WindowCenter, tags.WindowWidth = center, width
    expected = (pydicom.pixels.apply_windowing(SIGNED, tags) + 2**15) / 257
    assert (found["image"].dtype, found["image"].shape) == (np.uint8, (32, 32, 1))
    np.testing.assert_allclose(found["image"][..., 0], expected, atol=0.501)


def test_each_frame_is_an_example_with_its_own_rescale(tmp_path):
    groups = [
        item(PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=n))[0]
        for n in (5, -7)
    ]
    frames = np.stack([SIGNED, SIGNED.T])
    data = build(
        tmp_path, {"a": scan(frames, uid.RLELossless, PerFrameFunctionalGroupsSequence=groups)}
    )
    found = {it["key"]: it["image"][..., 0] for it in data["train"]}
    np.testing.assert_equal(found, {"a#1": SIGNED + 5, "a#2": SIGNED.T - 7})
    for file in (path := tmp_path / "in/a"), path.read_bytes():
        np.testing.assert_array_equal(data.preprocess(file)[..., 0], [SIGNED + 5, SIGNED.T - 7])
    with pytest.raises(recordmill.DataError, match="in/a: it holds 2 examples; pass it alone"):
        data.preprocess([path])


@pytest.mark.parametrize("window", [None, "128,256"])
@pytest.mark.parametrize(("photometric", "channels"), [("MONOCHROME2", ()), ("RGB", (3,))])
def test_frames_of_8_bits_in_a_first_and_a_later_build(tmp_path, photometric, channels, window):
    expected = {}
    for seed, name in enumerate("ab"):
        frames = noise(2, 8, 8, *channels, seed=seed)
        data = build(tmp_path, {name: scan(frames, None, photometric)}, dicom_window=window)
        expected |= {f"{name}#{n}": it for n, it in enumerate(frames, 1)}
        found = {key: it["image"].squeeze() for key, it in by_key(data).items()}
        np.testing.assert_equal(found, expected)


def test_frames_of_a_deflated_file(tmp_path):
    file = scan(np.stack([SIGNED, SIGNED.T]), uid.DeflatedExplicitVRLittleEndian)
    found = {key: it["image"][..., 0] for key, it in by_key(build(tmp_path, {"a": file})).items()}
    np.testing.assert_equal(found, {"a#1": SIGNED, "a#2": SIGNED.T})


def test_a_modality_lut_is_applied(tmp_path):
    table = item(LUTDescriptor=[3, 0, 16])
    table[0].add_new("LUTData", "US", [500, 7, 60_000])
    files = {"a.dcm": scan(np.uint16([[2, 0, 1]]), ModalityLUTSequence=table)}
    assert build(tmp_path, files)["train"][0]["image"].ravel().tolist() == [60_000, 500, 7]


@pytest.mark.parametrize("scale", [1, 257])
def test_a_palette_becomes_rgb(tmp_path, scale):
    colors, tags = np.uint16([[255, 0, 10], [20, 200, 30]]), {}
    for name, levels in zip(("Red", "Green", "Blue"), colors.T * scale, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [2, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = levels.astype("<u2").tobytes()
    files = {"a.dcm": scan(np.uint8([[1, 0]]), None, "PALETTE COLOR", **tags)}
    np.testing.assert_array_equal(build(tmp_path, files)["train"][0]["image"], [colors[::-1]])


def test_color_is_rgb_and_is_not_mixed_with_values(tmp_path):
    files = {"color.dcm": scan(noise(4, 4, 3), None, "RGB"), "gray.dcm": scan(noise(4, 4))}
    found = by_key(build(tmp_path, files))
    np.testing.assert_array_equal(found["color.dcm"]["image"], noise(4, 4, 3))
    np.testing.assert_array_equal(found["gray.dcm"]["image"], np.dstack([noise(4, 4)] * 3))
    files["ct.dcm"] = scan(SIGNED)
    assert "--dicom-window" in rejects(build(tmp_path / "ct", files))["color.dcm"]
    assert len(by_key(build(tmp_path / "all", files, dicom_window="auto"))) == 3


def test_a_scan_among_photos_is_rejected_and_changes_no_photo(tmp_path):
    data = build(tmp_path, {"a.png": encoded(picture(), "PNG"), "b.dcm": scan(SIGNED)})
    assert (data.schema["image"].dtype, list(rejects(data))) == ("uint8", ["b.dcm"])


def patients(numbers, **tags):
    return {
        f"{n}.dcm": scan(
            noise(8, 8, seed=n).astype(np.int16),
            **{"PatientID": f"secret{n // 4}", "PatientName": "Hidden"} | tags,
        )
        for n in numbers
    }


def test_a_patient_is_in_one_split_in_every_build_and_is_not_named(tmp_path):
    first = build(tmp_path, patients(range(0, 80, 2)), {"compression": "none"})
    later = build(tmp_path, patients(range(1, 80, 2)), {"compression": "none"})
    in_val = [sorted(int(key[:-4]) // 4 for key in it["val"]["key"]) for it in (first, later)]
    assert (len(in_val[0]), in_val[1], later.summary.processed) == (8, sorted(in_val[0] * 2), 40)
    for path in (tmp_path / "out").rglob("[!.]*.*"):
        assert b"secret" not in path.read_bytes()
        assert b"Hidden" not in path.read_bytes()


@pytest.mark.parametrize("endings", [("png", "png"), ("dcm", "tif"), ("jpg", "dcm")])
def test_patients_are_found_whatever_their_files_are_named(tmp_path, endings):
    files = {f"{n}.{endings[n % 2]}": it for n, it in enumerate(patients(range(40)).values())}
    in_val = [int(key[:-4]) // 4 for key in build(tmp_path, files)["val"]["key"]]
    assert (len(in_val), len(set(in_val))) == (8, 2)


@pytest.mark.parametrize("patient", ["", "ANONYMOUS", "N/A", "null"])
def test_files_without_a_patient_are_grouped_by_their_study(tmp_path, patient):
    files = {}
    for study in range(10):
        files |= patients(
            [2 * study, 2 * study + 1], PatientID=patient, StudyInstanceUID=f"1.{study}"
        )
    studies = [int(key[:-4]) // 2 for key in build(tmp_path, files)["val"]["key"]]
    assert (len(studies), len(set(studies))) == (4, 2)


def test_patients_are_found_in_a_table_of_images_and_beside_boxes(tmp_path):
    files = patients(range(40))
    write(tmp_path / "in", files)
    rows = "".join(f"{name},1,1,5,5,spot\n" for name in files)
    write(tmp_path, {"in/boxes.csv": f"filename,xmin,ymin,xmax,ymax,class\n{rows}"})
    table = recordmill.Table(
        tmp_path / "in/boxes.csv", type={"filename": "image"}, columns=["filename"]
    )
    boxes = recordmill.Images(tmp_path / "in", annotations=tmp_path / "in/boxes.csv")
    for source, name in (table, "filename"), (boxes, "image"):
        val = recordmill.build(source, tmp_path / name)["val"]
        stored = {noise(8, 8, seed=n).astype("f4").tobytes(): n // 4 for n in range(40)}
        found = [stored[it[name].tobytes()] for it in val]
        assert (len(found), len(set(found))) == (8, 2)


def test_patients_are_found_in_any_column_of_images(tmp_path):
    masks = {f"{n}.png": encoded(picture(seed=n), "PNG") for n in range(40)}
    rows = "".join(f"{n}.png,{n}.dcm,{n}\n" for n in range(40))
    write(tmp_path / "in", patients(range(40)) | masks | {"t.csv": f"mask,scan,n\n{rows}"})
    table = recordmill.Table(
        tmp_path / "in/t.csv", type={"mask": "image", "scan": "image", "n": "int64"}
    )
    found = recordmill.build(table, tmp_path / "out")["val"]["n"] // 4
    assert (len(found), len(set(found))) == (8, 2)


@pytest.mark.parametrize("first", ["", "another"])
def test_a_row_stays_with_the_patients_of_all_its_images(tmp_path, first):
    files = patients(range(40))
    for n in range(40):
        files |= patients([100 + n], PatientID=first and f"{first}{n}")
    rows = "".join(f"{100 + n}.dcm,{n}.dcm,{n}\n" for n in range(40))
    write(tmp_path / "in", files | {"t.csv": f"a,b,n\n{rows}"})
    table = recordmill.Table(tmp_path / "in/t.csv", type={"a": "image", "b": "image", "n": "int64"})
    found = recordmill.build(table, tmp_path / "out")["val"]["n"] // 4
    assert (len(found), len(set(found))) == (8, 2)


def test_a_patient_is_the_same_one_in_any_column(tmp_path):
    files = {}
    for n in range(80):  # Each row of a pair has the other's patients, the other way round.
        files |= patients([n], PatientID=f"{n // 4}{'abba'[n % 4]}")
    rows = "".join(f"{2 * n}.dcm,{2 * n + 1}.dcm,{n}\n" for n in range(40))
    write(tmp_path / "in", files | {"t.csv": f"a,b,n\n{rows}"})
    table = recordmill.Table(tmp_path / "in/t.csv", type={"a": "image", "b": "image", "n": "int64"})
    found = recordmill.build(table, tmp_path / "out")["val"]["n"] // 2
    assert (len(found), len(set(found))) == (8, 4)


@pytest.mark.parametrize("first", [b"damaged", encoded(picture(), "PNG")], ids=["bad", "photo"])
def test_patients_are_found_inside_parquet_whatever_comes_first(tmp_path, first):
    files = [first, *(scan(noise(8, 8, seed=n), PatientID=f"p{n // 4}") for n in range(40))]
    rows = [{"image": {"bytes": it, "path": None}, "n": n - 1} for n, it in enumerate(files)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    table = recordmill.Table(tmp_path / "t.parquet", type={"image": "image"})
    data = recordmill.build(table, tmp_path / "out")
    train, val = (set(data[it]["n"] // 4) for it in ("train", "val"))
    assert (len(train | val | {-1}), train & val) == (11, set())


def test_patients_who_come_after_an_only_one_are_found_under_a_photos_name(tmp_path):
    files = {f"{n}.png": it for n, it in enumerate(patients(range(44)).values())}
    build(tmp_path, dict(list(files.items())[:4]))
    data = build(tmp_path, files)
    train, val = ({int(key[:-4]) // 4 for key in data[it]["key"]} for it in ("train", "val"))
    assert (len(train | val), train & val) == (11, set())


def test_a_file_whose_patient_was_not_looked_up_is_never_stored(tmp_path):
    build(tmp_path, {f"{n}.png": encoded(picture(seed=n), "PNG") for n in range(30)})
    data = build(tmp_path, {"x.png": scan(noise(8, 8), PatientID="p")})
    assert "end its name in .dcm" in rejects(data)["x.png"]
    (tmp_path / "in/x.png").rename(tmp_path / "in/x.dcm")
    assert "x.dcm" in by_key(build(tmp_path, {}))


def test_a_malformed_tag_is_missing_and_loses_neither_the_patient_nor_other_tags(tmp_path):
    whole, cut = (b"FD" + bytes([n, 0]) + bytes(n) for n in (8, 6))
    files = patients(range(40), ExposureTimeInms=0.0, Modality="CT")
    files = {name: it.replace(whole, cut) for name, it in files.items()}
    val = build(tmp_path, files, columns=["ExposureTimeInms", "Modality"])["val"]
    assert (len(val), len({int(key[:-4]) // 4 for key in val["key"]})) == (8, 2)
    assert (set(val["Modality"]), np.isnan(val["ExposureTimeInms"]).all()) == ({"CT"}, True)


def test_a_file_with_a_damaged_patient_id_is_rejected(tmp_path):
    bad = scan(SIGNED, PatientID="abcdef").replace(b"LO\6\0abcdef", b"FD\6\0abcdef")
    data = build(tmp_path, patients(range(20)) | {"bad.dcm": bad})
    assert rejects(data)["bad.dcm"] == "its PatientID is damaged, so its patient is unknown"


def test_a_preprocessor_asks_for_the_tags_of_bare_pixels(tmp_path):
    data, pixels = build(tmp_path, patients([0]), columns=["Modality"]), np.zeros((8, 8), "f4")
    with pytest.raises(recordmill.DataError, match="found no 'Modality'; give None"):
        data.preprocess(pixels)
    assert data.preprocess({"image": pixels, "Modality": "MR"})["Modality"] == "MR"


@pytest.mark.parametrize("function", [None, dict])
def test_a_preprocessor_reads_tags_from_the_file(tmp_path, function):
    tags = {"Modality": "CT", "PixelSpacing": [0.5, 2], "StudyDate": "19700103"}
    data = build(tmp_path, patients([0], **tags), {"function": function}, columns=list(tags))
    preprocess, path = recordmill.Preprocessor(data, function=function), tmp_path / "in/0.dcm"
    (trained,) = data["train"]
    for found in preprocess(path), preprocess(path.read_bytes()), preprocess({"image": path}):
        assert found.keys() >= {"image", *tags}
        np.testing.assert_equal(found, {name: trained[name] for name in found})
    assert list(preprocess([path, {"image": path, "Modality": "MR"}])["Modality"]) == ["CT", "MR"]


def test_columns_names_tags_beside_those_of_a_label_file(tmp_path):
    tags = {
        "Modality": "CT",
        "PixelSpacing": [0.5, 2],
        "StudyDate": "19700103",
        "InstanceNumber": 7,
        "PatientAge": "018M",
    }
    files = (
        patients([0], **tags) | patients([4]) | {"l.csv": "file,label,site\n0.dcm,a,x\n4.dcm,b,y"}
    )
    data = build(tmp_path, files, labels=tmp_path / "in/l.csv", columns=["site", *tags])
    found = by_key(data)
    expected = tags | {"StudyDate": 2, "PatientAge": 1.5, "site": "x"}
    np.testing.assert_equal({name: found["0.dcm"][name] for name in expected}, expected)
    assert not found["4.dcm"]["Modality_present"]
    alone = build(tmp_path / "alone", patients([0], **tags), columns=["Modality"])
    assert list(alone["train"].where("Modality = 'CT'")["key"]) == ["0.dcm"]


def test_tags_need_dicom_files(tmp_path):
    with pytest.raises(recordmill.UsageError, match=r"'Modality' is a DICOM tag, but"):
        build(tmp_path, {"a.png": encoded(picture(), "PNG")}, columns=["Modality"])


def test_bad_files_are_rejected_by_name_and_reports_are_ignored(tmp_path):
    report = pydicom.dcmread(io.BytesIO(scan(SIGNED, SOPClassUID=uid.BasicTextSRStorage)))
    del report[0x00280000:]
    report.save_as(file := io.BytesIO())
    files = patients(range(6)) | {"report.dcm": file.getvalue(), "brain.nii.gz": b"\x1f\x8b"}
    files |= {"cut.dcm": scan(SIGNED)[:-99], "huge.dcm": scan(SIGNED, Rows=60_000, Columns=60_000)}
    data = build(tmp_path, files | {"long.dcm": scan(SIGNED, NumberOfFrames=10**6)})
    causes = {
        "cut.dcm": "truncated",
        "huge.dcm": "over the limit",
        "long.dcm": "1 to 10,000",
        "brain.nii.gz": "NIfTI",
    }
    assert {key: causes[key] in why for key, why in rejects(data).items()} == dict.fromkeys(
        causes, True
    )
    assert data.summary.ignored == 1


def test_values_are_resized_scaled_augmented_and_exported(tmp_path):
    data = build(tmp_path, {"a.dcm": scan(SIGNED[:16])}, size=16, resize="pad")
    (stored,) = data["train"]["image"]
    assert (stored[:4] == stored.min()).all()
    scaled = data["train"].to_numpy(normalize="train")["image"]
    np.testing.assert_allclose([scaled.mean(), scaled.std()], [0, 1], atol=1e-4)
    with pytest.raises(recordmill.UsageError, match="no agreed black and white"):
        data["train"].to_numpy(normalize="unit")
    changed = next(iter(recordmill.load(data, augment=recordmill.Augment(brightness=0.1))))["image"]
    assert 0 < abs(np.mean(changed - stored)) < 0.1 * np.ptp(stored)
    recordmill.export(data, tmp_path / "files", to="images")
    np.testing.assert_array_equal(Image.open(next(tmp_path.rglob("*.tif"))), stored[..., 0])


def test_real_files(real_data, tmp_path):
    data = recordmill.build(
        recordmill.Images(real_data / "dicom", labels="none"), tmp_path, val_ratio=0
    )
    found = {key.rpartition("/")[2]: it["image"] for key, it in by_key(data).items()}
    for syntax in "J2KR", "JLSL", "JPLL":
        np.testing.assert_array_equal(found[f"CT1_{syntax}"], found["CT1_RLE"])
    assert (found["CT1_RLE"].min(), found["CT1_RLE"].max()) == (-3024, 1254)
    assert found["eCT_Supplemental.dcm#2"].min() == -1024
    for name in "RLE", "big_endian", "jpeg_2k_lossless", "jpeg_ls_lossless":
        np.testing.assert_array_equal(found[f"emri_small_{name}.dcm#7"], found["emri_small.dcm#7"])
    assert {key.rpartition("/")[2] for key in rejects(data)} == {"US1_J2KI", "RG3_JPLY"}


def test_the_folders_of_a_dicomdir_are_no_classes(real_data, tmp_path):
    data = recordmill.build(recordmill.Images(real_data / "dicom/dicomdir"), tmp_path)
    assert (data.classes, {key[:8] for key in data["val"]["key"]}) == ([], {"77654033"})


@pytest.mark.parametrize("name", ["0.png", "z.png"])
def test_a_preview_among_scans_is_the_one_that_is_rejected(tmp_path, name):
    data = build(tmp_path, patients(range(20)) | {name: encoded(picture(), "PNG")})
    assert (data.schema["image"].dtype, list(rejects(data))) == ("float32", [name])
    recordmill.export(data, tmp_path / "files", to="images", originals=True)
    assert len(list(tmp_path.rglob("*.tif"))) == 20


@pytest.mark.parametrize(
    ("name", "mark", "offset"), [("JPLL", b"\xff\xc3\0\x0b", 4), ("J2KR", b"\xff\x4f\xff\x51", 9)]
)
def test_a_wrong_header_of_a_frame_does_not_end_the_process(
    real_data, tmp_path, name, mark, offset
):
    whole = (real_data / f"dicom/wg04/{name}/CT1_{name}").read_bytes()
    at = whole.index(mark) + offset
    data = build(tmp_path, patients(range(3)) | {"bad": whole[:at] + b"\x45" + whole[at + 1 :]})
    assert "does not match its tags" in rejects(data)["bad"]


@pytest.mark.parametrize("times", [1, 2, math.inf])
def test_a_file_that_was_unreadable_for_a_while_is_stored_by_the_next_build(
    tmp_path, monkeypatch, times
):
    with monkeypatch.context() as patch:
        forbid(patch, "5.dcm", times)
        first = build(tmp_path, patients(range(40)))
    assert rejects(first) == {"5.dcm": "it cannot be read: Permission denied"}
    assert len(by_key(build(tmp_path, {}))) == 40


@pytest.mark.parametrize("frames", [1, 3])
def test_a_stored_file_that_is_unreadable_loses_neither_its_tags_nor_its_patient(
    tmp_path, monkeypatch, frames
):
    def files(numbers, name):
        shape = (frames, 8, 8)[frames == 1 :]
        return {
            f"{name}{n}.dcm": scan(
                noise(*shape, seed=n + 100 * ord(name)), PatientID=f"p{n}", Modality="CT"
            )
            for n in numbers
        }

    def splits(data):
        return {(key[1:].partition(".")[0], name) for name in data for key in data[name]["key"]}

    first = build(tmp_path, files(range(40), "a"), columns=["Modality"])
    number = min(n for n, name in splits(first) if name == "val")
    with monkeypatch.context() as patch:
        forbid(patch, f"a{number}.dcm")
        second = build(tmp_path, files([int(number)], "b"), columns=["Modality"])
    third = build(tmp_path, {}, columns=["Modality"])
    for data in second, third:
        assert {it["Modality"] for it in by_key(data).values()} == {"CT"}
        assert splits(data) == splits(first)
    assert len(by_key(third)) == 41 * frames


def patients_by_split(data):
    return [{int(key.split(".")[0]) // 4 for key in data[it]["key"]} for it in ("train", "val")]


@pytest.mark.parametrize("window", [None, "40,400"])
def test_blank_slices_do_not_make_all_patients_one_group(tmp_path, window):
    air = np.full((8, 8), -1000, np.int16)
    blanks = {f"{4 * n}.dcm": scan(air, PatientID=f"secret{n}") for n in range(10)}
    files = patients(range(40)) | blanks
    whole = build(tmp_path / "whole", files, {"val_ratio": 0}, dicom_window=window)["train"]
    again = recordmill.build(whole, tmp_path / "again", key="key")
    for data in build(tmp_path, files, dicom_window=window), again:
        train, val = patients_by_split(data)
        assert (len(train), len(val), train & val) == (8, 2, set())
        assert recordmill.verify(data).leaks == {"val": 0}


def test_copies_of_a_blank_png_do_not_either(tmp_path):
    files = {
        f"patient_{n // 4}/{n}.png": encoded(
            Image.fromarray(noise(8, 8, seed=n) * (n % 4 > 0)), "PNG"
        )
        for n in range(40)
    }
    data = build(tmp_path, files)
    train, val = ({key.split("/")[0] for key in data[it]["key"]} for it in ("train", "val"))
    assert (len(train), len(val), train & val) == (8, 2, set())
    assert recordmill.verify(data).leaks == {"val": 0}


def test_a_patient_who_is_a_whole_class_is_not_in_two_splits(tmp_path):
    files = {f"{'ab'[int(name[:-4]) // 4]}/{name}": it for name, it in patients(range(8)).items()}
    data = build(tmp_path, files, labels="folder")
    assert {name: len(it) for name, it in data.items() if len(it)} == {"train": 8}


@pytest.mark.parametrize("syntax", [None, uid.ImplicitVRLittleEndian, uid.RLELossless])
def test_a_file_of_frames_that_is_cut_short_is_one_reject(tmp_path, syntax):
    whole = scan(noise(30, 8, 8).astype(np.int16), syntax)
    data = build(tmp_path, {"whole": whole, "cut": whole[:-1000]}, {"val_ratio": 0})
    assert set(by_key(data)) == {f"whole#{n}" for n in range(1, 31)}
    assert list(rejects(data)) == ["cut"]


def test_corrections_may_exclude_a_damaged_file(tmp_path):
    write(tmp_path, {"c.csv": "key,exclude\nbad.dcm,true\n"})
    files = patients(range(40)) | {"bad.dcm": scan(SIGNED)[:142]}
    data = build(tmp_path, files, {"corrections": tmp_path / "c.csv"})
    assert rejects(data) == {"bad.dcm": "--corrections excludes it"}


def test_a_dataset_that_is_built_from_a_split_keeps_its_patients_together(tmp_path):
    train = build(tmp_path, patients(range(80)), {"val_ratio": 0, "shards": 3})["train"]
    some = train[[int(key[:-4]) >= 40 for key in train["key"]]]
    train, val = patients_by_split(recordmill.build(some, tmp_path / "again", key="key"))
    assert (len(train), len(val), train & val) == (8, 2, set())
    only = some[[int(key[:-4]) < 44 for key in some["key"]]]
    assert patients_by_split(recordmill.build(only, tmp_path / "only", key="key")) == [{10}, {10}]
