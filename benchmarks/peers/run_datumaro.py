"""Datumaro's conversion of Pascal VOC to TFRecords. Arguments: the source, the output, a size."""

import sys

import datumaro

source, output, size = sys.argv[1:]
dataset = datumaro.Dataset.import_from(source, "voc_detection")
if int(size):
    dataset.transform("resize", width=int(size), height=int(size))
dataset.export(output, "tf_detection_api", save_media=True)
