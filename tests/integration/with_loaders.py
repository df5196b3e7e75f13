"""Tests that run in the environment of the `loaders` group. test_loaders.py starts them."""

import contextlib
import datetime
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import grain
import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
import webdataset
from torchvision.transforms import v2

import recordmill
from annotation_support import CAT, EVERYTHING, HEIGHT, WIDTH, build, drawn, everything
from kinds_support import build_kinds
from recordmill.errors import UsageError
from recordmill.readers.values import read_examples
from recordmill.store.split_reader import Records
from support import assert_alike, write
from video_support import counting, movie

KINDS = ["photos", "tagged", "garden", "table", "files", "tensors", "annotated"]
pytestmark = pytest.mark.usefixtures("in_sequence")


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    annotated = build(folder / "a", everything(), **EVERYTHING, allow_leaks=True)
    return build_kinds(folder) | {"annotated": annotated}


def as_numpy(value, has_channels):
    value = np.array(value, object) if isinstance(value, list) else np.asarray(value)
    return np.moveaxis(value, 1, -1) if has_channels else value


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("photos", {"normalize": "imagenet", "one_hot": True}),
        ("tagged", {}),
        ("table", {"dense": True, "normalize": "train", "missing_indicators": True}),
        ("files", {"dense": True, "normalize": "unit"}),
        ("tensors", {}),
    ],
)
def test_pytorch_gets_the_values_of_batches(kinds, kind, options):
    split = kinds[kind]["train"]
    (inputs, labels), (theirs, their_labels) = (
        next(iter(split.batches(7, as_supervised=True, **options))),
        next(iter(split.to_torch(**options).loader(7))),
    )
    assert_alike(their_labels.numpy(), labels)
    if not isinstance(inputs, dict):
        assert_alike(as_numpy(theirs, bool(split.schema.images)), inputs)
        return
    assert theirs.keys() == inputs.keys()
    for name, values in inputs.items():
        if name == "words":  # Lists of text are not padded.
            assert theirs[name] == [list(filter(None, row)) for row in values]
        else:
            is_media = name in split.features and split.features[name].is_media
            assert_alike(as_numpy(theirs[name], is_media), values)


def test_an_unlabelled_split_gives_inputs_whose_predictions_line_up(kinds):
    test = kinds["garden"]["test"]
    (images,) = torch.utils.data.DataLoader(test.to_torch(), batch_size=2)
    assert images.shape[:2] == (2, 3)
    found = test.decode_predictions(torch.eye(2, requires_grad=True, dtype=torch.bfloat16))
    assert list(found.values()) == kinds["garden"].classes


def test_a_transform_comes_before_normalize(kinds):
    train = kinds["photos"]["train"]
    image, _ = train.to_torch(transform=v2.RandomHorizontalFlip(1), normalize="unit")[3]
    np.testing.assert_allclose(image.permute(1, 2, 0), train[3]["image"][:, ::-1] / 255, 1e-6)
    with pytest.raises(UsageError, match="transform gave float32"):
        train.to_torch(transform=v2.ToDtype(torch.float32, scale=True), normalize="unit")[0]


def test_a_torchvision_detector_trains_on_boxes_masks_and_keypoints(kinds):
    everything_ = kinds["annotated"]["train+val"].to_torch(normalize="unit")
    images, targets = next(iter(everything_.loader(6)))
    both = next(each for each in targets if len(each["labels"]) == 2)
    np.testing.assert_allclose(both["boxes"], [[10, 20, 30, 50], [40, 6, 72, 30]], atol=1e-4)
    np.testing.assert_allclose(both["keypoints"][0, :2], [[12, 25, 2], [28, 25, 1]], atol=1e-4)
    assert (both["labels"].tolist(), both["iscrowd"].tolist()) == ([1, 2], [0, 1])
    assert both["masks"].sum((1, 2)).tolist() == pytest.approx(both["area"].tolist())
    detection = torchvision.models.detection
    backbone = torch.nn.Conv2d(3, 8, 3, stride=4)
    backbone.out_channels = 8
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((1.0,),))
    sizes = {"min_size": HEIGHT, "max_size": WIDTH, "box_batch_size_per_image": 8}
    model = detection.MaskRCNN(backbone, 3, rpn_anchor_generator=anchors, **sizes)
    losses = model(images, targets)
    assert "loss_mask" in losses
    assert all(0 <= loss < 100 for loss in losses.values())


def test_torchvisions_transforms_move_boxes_and_masks(tmp_path):
    flip, options = v2.RandomHorizontalFlip(1), {"val_ratio": 0, "shuffle": False}
    data = build(tmp_path / "a", everything(), **EVERYTHING | {"keypoints": False}, **options)
    image, target = data["train"].to_torch(transform=flip)[0]
    np.testing.assert_allclose(target["boxes"], [[50, 20, 70, 50]], atol=1e-4)
    assert (image[0] == 255).equal(target["masks"][0] == 1)
    data = build(tmp_path / "b", everything(), "images", masks="masks", **options)
    images, masks = next(iter(data["train"].to_torch(transform=flip).loader(2)))
    assert (masks.dtype, (images[:, 0] == 255).equal(masks == 1)) == (torch.int64, True)
    assert data["train"].to_torch(one_hot=True)[1][1].argmax(0).flip(1).equal(masks[1])


def ids_of(batches):
    return [ids.tolist() for ids, _ in batches]


def test_the_loader_resumes_in_the_order_of_batches_with_any_workers(kinds):
    train, options = kinds["tensors"]["train"], {"shuffle": True, "seed": 5}
    expected = ids_of(train.batches(3, features=["id"], as_supervised=True, epochs=3, **options))
    dataset = train.to_torch(features=["id"])
    first = dataset.loader(3, num_workers=2, **options)
    found = ids_of(first) + ids_of(itertools.islice(first, 2))
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"}
    second = dataset.loader(3, shuffle=True, **workers)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert found + ids_of(second) + ids_of(second) == expected


def test_two_processes_train_in_step_and_resume_after_a_kill(table, tmp_path):
    data = table("id,y\n" + "".join(f"{n},{n % 2}\n" for n in range(32)), label="y").data

    def train(steps):
        script = Path(__file__).with_name("train_with_ddp.py")
        commands = ([sys.executable, script, data.path, tmp_path, it, str(steps)] for it in "01")
        with contextlib.ExitStack() as stack:
            runs = [
                stack.enter_context(subprocess.Popen(it, stdout=subprocess.PIPE)) for it in commands
            ]
            for run in runs:
                stack.callback(run.kill)
            found = ([json.loads(run.stdout.readline()) for run in runs] for _ in range(steps))
            return [np.ravel(step, "F").tolist() for step in found]

    steps = train(5) + train(7)
    alone = data["train"].batches(8, shuffle=True, seed=0, epochs=3, drop_remainder=True)
    assert steps == [batch["id"].tolist() for batch in alone]


def test_accelerate_and_lightning_give_two_processes_whole_new_epochs(table, tmp_path):
    data = table("id,y\n" + "".join(f"{n},{n % 2}\n" for n in range(19)), label="y").data
    command = [
        sys.executable,
        Path(__file__).with_name("train_with_trainers.py"),
        data.path,
        tmp_path,
    ]
    group = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with contextlib.ExitStack() as stack:
        runs = []
        for rank in "01":
            environment = os.environ | group | {"RANK": rank, "LOCAL_RANK": rank}
            runs.append(stack.enter_context(subprocess.Popen(command, env=environment)))
            stack.callback(runs[-1].kill)
        assert [run.wait(300) for run in runs] == [0, 0]
    one, other = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    everything_ = list(range(19))
    # Accelerate fills the last step from the start of the epoch.
    for name, total in ("lightning", 19), ("accelerate", 24):
        assert [len(steps) for steps in one[name] + other[name]] == [4] * 6
        epochs = [[*itertools.chain(*a, *b)] for a, b in zip(one[name], other[name], strict=True)]
        assert [(len(it), sorted(set(it))) for it in epochs] == [(total, everything_)] * 3
        assert len(set(map(tuple, epochs))) == 3
    assert one["reloaded"] == one["lightning"]
    assert one["predict"] == other["predict"] == one["gathered"] == everything_


def test_predict_pairs_outputs_with_keys_after_a_shuffled_loader(table):
    train = table("id,x,y\n7,1,b\n8,0,a\n9,1,b\n", label="y", key="id").data["train"]
    train.to_torch().loader(2, shuffle=True)
    with pytest.raises(UsageError, match="out of order"):
        train.decode_predictions([1, 0, 1])
    found = train.to_torch().predict(lambda inputs: inputs["x"], batch_size=2)
    assert found == {"7": "b", "8": "a", "9": "b"}


def test_one_call_transforms_all_images_of_an_example(tmp_path):
    write(tmp_path, {"a.png": drawn([CAT]), "t.csv": "left,right,y\na.png,a.png,1.5\n"})
    source = recordmill.Table(
        tmp_path / "t.csv", label="y", type={"left": "image", "right": "image"}
    )
    train = recordmill.build(source, tmp_path / "out", val_ratio=0)["train"]
    torch.manual_seed(0)
    pairs = [train.to_torch(transform=v2.RandomHorizontalFlip())[0][0] for _ in range(20)]
    assert all(pair["left"].equal(pair["right"]) for pair in pairs)
    assert len({pair["right"].numpy().tobytes() for pair in pairs}) == 2


def test_image_id_is_the_position_in_the_stored_split(tmp_path):
    data = build(tmp_path, everything(), **EVERYTHING, folds=2)
    # A fold may have examples of both splits. Then val's follow train's, so that no id repeats.
    stored = {key: n for n, key in enumerate([*data["train"]["key"], *data["val"]["key"]])}
    fold = recordmill.open(data, fold=int(data["val"]["fold"][0]))["val"]
    assert len(fold) > len(data["val"])
    for split in data["train[2:]"], data["train"][[3, 0]], fold:
        found = [target["image_id"] for _, target in split.to_torch()]
        assert found == [stored[key] for key in split["key"]]


def test_pandas_has_the_values_and_the_preprocessor_takes_them(kinds):
    data, options = kinds["table"], {"dense": True, "normalize": "train"}
    frame = data["train"].to_pandas()
    assert frame["id"].tolist() == data["train"]["id"].tolist()
    source = pd.read_csv(Path(data.path).parents[2] / "t.csv").set_index("id").loc[frame["id"]]
    found = recordmill.Preprocessor(data, **options)(source)
    np.testing.assert_allclose(found, data["train"].to_numpy(**options))


def present(split):
    return list(read_examples(split.reader.blocks(), split.schema, fill=False))


@pytest.mark.parametrize("kind", ["photos", "table"])
def test_grain_reads_array_records(kinds, tmp_path, kind):
    split = kinds[kind]["train"]
    source = grain.sources.ArrayRecordDataSource(
        recordmill.export(kinds[kind], tmp_path / "e", to="arrayrecord", split="train")
    )
    records = list(grain.MapDataset.source(source))
    examples = read_examples([Records(records, np.arange(len(records)), str)], split.schema)
    assert_alike(list(examples), list(split))


@pytest.mark.parametrize("kind", KINDS)
def test_webdataset_reads_every_feature(kinds, tmp_path, kind):
    split = kinds[kind]["train"]
    paths = recordmill.export(kinds[kind], tmp_path / "e", to="webdataset", split="train")
    samples = webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8")
    for sample, example in zip(samples, present(split), strict=True):
        by_name = {n.rpartition(".")[0]: it for n, it in sample.items()} | sample["json"]
        for name, value in example.items():
            feature = split.features[name]
            if name in split.schema.images and feature.dtype == "uint8":
                np.testing.assert_array_equal(sample.get("jpg", sample.get("png")), value)
            elif not feature.is_media and "/" not in name:
                np.testing.assert_array_equal(by_name[name], value)
        assert kind != "photos" or sample["cls"] == example["label"]


@pytest.mark.parametrize("kind", KINDS)
def test_hugging_face_loads_images_and_class_names(kinds, tmp_path, kind):
    data = kinds[kind]
    recordmill.export(data, tmp_path / "e", to="huggingface")
    loaded = datasets.load_dataset(str(tmp_path / "e"), cache_dir=tmp_path / "cache")
    assert {name: len(it) for name, it in loaded.items()} == {n: len(it) for n, it in data.items()}
    train, label = loaded["train"], loaded["train"].features[data.schema.label]
    assert getattr(label, "feature", label).names == list(map(str, data.classes))
    for name, feature in train.features.items():
        if isinstance(feature, datasets.Audio):  # Its decoder would need FFmpeg.
            train = train.cast_column(name, datasets.Audio(decode=False))
    for row, example in zip(train, present(data["train"]), strict=True):
        assert {name for name in row if row[name] is not None} == example.keys()
        for name, value in example.items():
            if isinstance(row[name], dict):
                assert row[name]["bytes"][:4] == b"RIFF"
            elif isinstance(row[name], datetime.date):
                assert np.datetime64(row[name]).astype(int) == value
            elif name not in data.schema.images or value.dtype == np.uint8:
                assert (
                    np.ravel(np.array(row[name], object)).tolist()
                    == np.ravel(np.array(value, object)).tolist()
                )


@pytest.mark.parametrize("kind", ["photos", "tagged", "files", "tensors"])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_whole_batch_is_what_its_items_collate_to(kinds, kind, workers):
    dataset = kinds[kind]["train"].to_torch()
    expected = dataset.collate([dataset[n] for n in range(5)])
    own = torch.utils.data.DataLoader(dataset, 5, num_workers=workers, collate_fn=dataset.collate)
    for loader in own, dataset.loader(5, num_workers=workers):
        found = torch.utils._pytree.tree_leaves(next(iter(loader)))
        for ours, theirs in zip(found, torch.utils._pytree.tree_leaves(expected), strict=True):
            assert type(ours) is type(theirs)
            if isinstance(ours, torch.Tensor):
                torch.testing.assert_close(ours, theirs, equal_nan=True, check_stride=True)
            else:
                assert ours == theirs


def test_a_transform_that_is_set_later_applies_to_batches(kinds):
    dataset = kinds["photos"]["train"].to_torch()
    dataset.transform = torch.zeros_like
    for loader in dataset.loader(4), torch.utils.data.DataLoader(dataset, 4):
        assert not next(iter(loader))[0].any()


def test_a_condition_narrows_the_dataset_and_the_preprocessor_gives_its_tensors(pets, pets_dataset):
    val = recordmill.open(pets_dataset)["val"]
    dogs = val.to_torch(where="label = 'dog'", normalize="imagenet")
    images, labels = next(iter(dogs.loader(99)))
    paths = [pets / it["key"] for it in val if it["label"] == 1]
    prepare = recordmill.Preprocessor(pets_dataset, normalize="imagenet")
    assert labels.tolist() == [1] * 4
    torch.testing.assert_close(prepare.to_torch(paths), images)
    torch.testing.assert_close(prepare.to_torch(paths[0]), dogs[0][0])


def test_a_detectors_predictions_score_against_the_export(kinds, tmp_path):
    from pycocotools.coco import COCO

    train = kinds["annotated"]["train"].where("key <> '0.png'")
    targets = iter(target for _, target in train.to_torch())

    def model(images):
        found = [next(targets) for _ in images]
        return [it | {"scores": torch.ones(len(it["labels"]))} for it in found]

    train.to_torch().predict(model, batch_size=2).to_coco(tmp_path / "found.json")
    recordmill.export(train, tmp_path / "e", to="coco")
    truth = COCO(tmp_path / "e/annotations/instances_train.json")
    found, expected = (
        [
            (it["image_id"], it["category_id"], np.round(it["bbox"]).tolist())
            for it in each.anns.values()
        ]
        for each in (truth.loadRes(str(tmp_path / "found.json")), truth)
    )
    assert found == expected != []


def test_a_video_is_laid_out_as_torchvision_takes_it(tmp_path):
    write(
        tmp_path / "in", {f"{name}/1.mp4": movie(counting(9 + len(name))) for name in ("a", "bb")}
    )
    data = recordmill.build(
        recordmill.Video(tmp_path / "in", size="24x16", frames=4), tmp_path / "out"
    )
    stored = data["train"]["video"]
    clips, _ = next(iter(data["train"].to_torch().loader(2)))
    np.testing.assert_array_equal(clips, np.moveaxis(stored, -1, 1))
    flipped = data["train"].to_torch(transform=v2.RandomHorizontalFlip(1), normalize="unit")
    np.testing.assert_allclose(
        flipped[0][0] * 255, np.moveaxis(stored[0, :, :, ::-1], -1, 0), atol=1e-4
    )
    assert torchvision.models.video.r3d_18().eval()(flipped[0][0][None]).shape == (1, 400)
    recordmill.export(data, tmp_path / "hf", to="huggingface")
    first = datasets.load_dataset(str(tmp_path / "hf"), cache_dir=tmp_path / "cache")["train"][0]
    np.testing.assert_array_equal(first["video"], stored[0])


def test_windows_and_chats_in_pytorch(tmp_path):
    rows = [{"t": n, "y": n / 2, "chat": [{"n": n}]} for n in range(20)]
    write(tmp_path, {"t.jsonl": "\n".join(map(json.dumps, rows))})
    source = recordmill.Table(tmp_path / "t.jsonl", label="y")
    train = recordmill.build(source, tmp_path / "out", split_by_time="t", shuffle=False)["train"]
    inputs, _ = next(iter(train.to_torch().loader(2)))
    assert inputs["chat"] == [[{"n": 0}], [{"n": 1}]]
    options = {"window": 3, "horizon": 2, "features": ["y"], "dense": True}
    dataset, expected = train.to_torch(**options), train.to_numpy(as_supervised=True, **options)
    for loader in dataset.loader(12, num_workers=1), torch.utils.data.DataLoader(dataset, 12):
        ((windows, targets),) = loader
        np.testing.assert_equal((windows.numpy(), targets.numpy()), expected)
    assert (
        sorted(it for _, y in dataset.loader(5, shuffle=True) for it in y.tolist())
        == expected[1].tolist()
    )
