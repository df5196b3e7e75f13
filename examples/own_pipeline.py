"""A Beam pipeline with a step of your own: photos to color histograms.

python examples/own_pipeline.py PHOTOS OUTPUT
"""

import argparse
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import recordmill
from recordmill.transforms import ReadExamples, WriteDataset

BINS = 16


def to_histogram(example: dict[str, Any]) -> dict[str, Any]:
    others = {name: value for name, value in example.items() if name != "image"}
    channels = example["image"].reshape(-1, 3).T
    counts = np.array([np.histogram(each, BINS, (0, 256))[0] for each in channels], np.float32)
    return {**others, "histogram": counts / channels.shape[1]}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("output")
    arguments = parser.parse_args(argv)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = (
            pipeline
            | ReadExamples(recordmill.Images(arguments.photos))
            | beam.Map(to_histogram)
            | WriteDataset(arguments.output)
            | beam.Map(print)
        )


if __name__ == "__main__":
    main()
