"""Pickles what TFDS and Model Garden read. Arguments: the file to write, and versions' folders."""

import glob
import pickle
import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_datasets as tfds
from official.vision.dataloaders import classification_input

IN_ORDER = tfds.ReadConfig(interleave_cycle_length=1)


def with_tfds(folder):
    builder, splits = tfds.builder_from_directory(folder), {}
    features = builder.info.features
    for name in builder.info.splits:
        unlabelled = name == "test" and "image/encoded" in features
        only = tfds.decode.PartialDecoding({"image/encoded"}) if unlabelled else None
        dataset = builder.as_dataset(split=name, read_config=IN_ORDER, decoders=only)
        splits[name] = list(dataset.as_numpy_iterator())
    half = builder.as_dataset(split="train[:50%]")
    classes = {name: each.names for name, each in features.items() if hasattr(each, "names")}
    return {"splits": splits, "classes": classes, "half": sum(1 for _ in half)}


def with_model_garden(folder):
    records = tf.data.TFRecordDataset(sorted(glob.glob(f"{folder}/train-*")))
    parse = classification_input.Parser([32, 32], num_classes=2).parse_fn(is_training=True)
    return list(records.map(classification_input.Decoder().decode).map(parse).as_numpy_iterator())


found = {folder: with_tfds(folder) for folder in sys.argv[2:]}
for folder in (folder for folder in found if "image/encoded" in found[folder]["splits"]["val"][0]):
    found[folder]["garden"] = with_model_garden(folder)
Path(sys.argv[1]).write_bytes(pickle.dumps(found))
