"""The pipeline that one would write from Beam's docs: NumPy, protobuf, WriteToTFRecord.

    python stock_beam_cifar.py FOLDER OUTPUT multi_threading|multi_processing

It builds each Example without importing TensorFlow, which would take seconds.
"""

import os
import sys
from pathlib import Path

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


def to_examples(path):
    import numpy as np

    from recordmill.formats.example_parser import EXAMPLE

    for record in np.fromfile(path, np.uint8).reshape(-1, 3073):
        example = EXAMPLE()
        pixels = record[1:].reshape(3, 32, 32).transpose(1, 2, 0).tobytes()
        example.features.entry.add(name="image").feature.bytes_list.value.append(pixels)
        example.features.entry.add(name="label").feature.int64_list.value.append(int(record[0]))
        yield example.SerializeToString()


def main(folder, output, mode):
    options = PipelineOptions([], direct_num_workers=os.cpu_count(), direct_running_mode=mode)
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        _ = (
            pipeline
            | beam.Create([str(path) for path in Path(folder).glob("*.bin")])
            | beam.FlatMap(to_examples)
            | beam.io.WriteToTFRecord(f"{output}/data", compression_type=CompressionTypes.GZIP)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
