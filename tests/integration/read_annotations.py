"""Pickles what Model Garden, TFDS and KerasHub make of annotated images.

Arguments: the file to write, a pickled batch, and folders of versions with Model Garden's names.
"""

import glob
import pickle
import sys
from pathlib import Path

import keras_hub
import tensorflow as tf
import tensorflow_datasets as tfds
from official.vision.dataloaders import segmentation_input, tf_example_decoder, utils


def with_decoders(folder):
    records = tf.data.TFRecordDataset(sorted(glob.glob(f"{folder}/train-*")))
    objects = list(records.map(tf_example_decoder.TfExampleDecoder(include_mask=True).decode))
    size = [int(objects[0]["height"]), int(objects[0]["width"])]
    parse = segmentation_input.Parser(size, dtype="float32").parse_fn(is_training=False)
    masks = records.map(segmentation_input.Decoder().decode).map(parse)
    return {
        "objects": tf.nest.map_structure(lambda it: it.numpy(), objects),
        "ids": [int(utils.process_source_id(each["source_id"])) for each in objects],
        "masks": [labels["masks"] for _, labels in masks.as_numpy_iterator()],
    }


def with_tfds(folder):
    builder = tfds.builder_from_directory(folder)
    dataset = builder.as_dataset(
        split="train", read_config=tfds.ReadConfig(interleave_cycle_length=1)
    )
    return {
        "tfds": list(dataset.as_numpy_iterator()),
        "boxes": repr(builder.info.features["boxes"]),
    }


def retinanet_loss(images, objects):
    encoder = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 8, 8, 8],
        stackwise_num_blocks=[1, 1, 1, 1],
        stackwise_num_strides=[1, 2, 2, 2],
        block_type="basic_block",
    )
    backbone = keras_hub.models.RetinaNetBackbone(encoder, min_level=3, max_level=5, use_p5=True)
    model = keras_hub.models.RetinaNetObjectDetector(backbone, num_classes=2, preprocessor=None)
    model.compile(run_eagerly=True, jit_compile=False)
    history = model.fit(tf.data.Dataset.from_tensors((images, objects)), verbose=0).history
    return {name: value for name, (value,) in history.items()}


result, batch, *folders = sys.argv[1:]
found = {folder: with_decoders(folder) | with_tfds(folder) for folder in folders}
found["losses"] = retinanet_loss(*pickle.loads(Path(batch).read_bytes()))
Path(result).write_bytes(pickle.dumps(found))
