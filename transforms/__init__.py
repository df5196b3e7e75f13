"""Recordmill inside your own Beam pipeline. See docs/guides/own-pipeline.md."""

from typing import TYPE_CHECKING

from recordmill.lazy import lazy_names

if TYPE_CHECKING:
    from recordmill.transforms.build import BuildDataset
    from recordmill.transforms.datasets import WriteDataset
    from recordmill.transforms.examples import ReadDataset, ReadExamples

__all__ = ["BuildDataset", "ReadDataset", "ReadExamples", "WriteDataset"]

# The launcher imports a module of this package, and must not wait for Beam.
__getattr__ = lazy_names(
    __name__,
    {
        "BuildDataset": "transforms.build",
        "ReadDataset": "transforms.examples",
        "ReadExamples": "transforms.examples",
        "WriteDataset": "transforms.datasets",
    },
)
