"""A build with a step of your own, inside a Beam pipeline: photos to color histograms.

python examples/own_pipeline.py PHOTOS OUTPUT
"""

import argparse
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import recordmill
from recordmill.transforms import BuildDataset

BINS = 16


def to_histogram(example: dict[str, Any]) -> dict[str, Any]:
    channels = example.pop("image").reshape(-1, 3).T
    counts = np.array([np.histogram(each, BINS, (0, 256))[0] for each in channels], np.float32)
    return {**example, "histogram": counts / channels.shape[1]}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("output")
    arguments = parser.parse_args(argv)
    recipe = recordmill.Recipe(recordmill.Images(arguments.photos), arguments.output)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | BuildDataset(recipe, function=to_histogram) | beam.Map(print)


if __name__ == "__main__":
    main()
