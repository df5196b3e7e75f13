"""A runner that takes Recordmill's real graph through its steps, one after another.

FnApiRunner needs half a second for the smallest job, which is too long for the hundreds of tests
that build a few rows. This runs the same DoFns, and pickles what passes between them.
"""

import math
import pickle
from collections import defaultdict
from types import SimpleNamespace

import apache_beam as beam
from apache_beam.pipeline import PipelineVisitor
from apache_beam.pvalue import AsSideInput, AsSingleton, TaggedOutput
from apache_beam.utils.windowed_value import WindowedValue


def run_in_sequence(pipeline):
    """Run a pipeline, and return a function that gives the elements of any PCollection in it."""
    pipeline.visit(visitor := _InSequence())
    return visitor.elements


class _InSequence(PipelineVisitor):
    def __init__(self):
        self._pickled = defaultdict(list)

    def elements(self, collection):
        return list(map(pickle.loads, self._pickled[collection]))

    def visit_transform(self, node):
        elements = [each for source in node.inputs for each in self.elements(source)]
        match node.transform:
            case beam.Impulse():
                results = [b""]
            case beam.Flatten():
                results = elements
            case beam.GroupByKey():
                groups = defaultdict(list)
                for key, value in elements:
                    groups[key].append(value)
                results = groups.items()
            case beam.ParDo():
                results = self._bundle(node.transform, elements) if elements else []
            case other:
                raise NotImplementedError(other)
        for result in results:
            tag, value = (
                (result.tag, result.value) if type(result) is TaggedOutput else (None, result)
            )
            if tag in node.outputs:
                value = value.value if isinstance(value, WindowedValue) else value
                self._pickled[node.outputs[tag]].append(pickle.dumps(value))

    def _bundle(self, step, elements):
        arguments = list(map(self._argument, step.raw_side_inputs[0]))
        step.fn.setup()
        step.fn.start_bundle()
        for element in elements:
            yield from step.fn.process(element, *arguments) or ()
        yield from step.fn.finish_bundle() or ()

    def _argument(self, given):
        if not isinstance(given, AsSideInput):
            return given
        if isinstance(given, AsSingleton):
            (value,) = self.elements(given.pvalue) or [given.default_value]
            return value
        return self.elements(given.pvalue)


TINY = {
    "formats.arrow_blobs.PART_BYTES": 512,
    "formats.arrow_blobs._BLOB_BYTES": 64,
    "formats.scratch._INLINE_BYTES": 64,
    "formats.packing.MEMBER_BYTES": {"plain": 300, "stored": 2000, "deflated": 300},
    "sources.examples.stats.BLOCK_ROWS": 4,
    "sources.tables.limits.BLOCK_BYTES": 128,
    "transforms.order.CHUNK_ROWS": 1,
    "transforms.chunks.CHUNK_ROWS": 3,
    "transforms.stored_files._BATCH_BYTES": 50_000,
    "transforms.stored_files._FILES_A_BUCKET": 8,
    "transforms.stored_files.math": SimpleNamespace(ceil=math.ceil, isqrt=lambda _: 99),
}
"""With these, a few dozen examples make many buckets, ranges, batches and chunks."""


def shrink(patch):
    for name, value in TINY.items():
        patch.setattr(f"recordmill.{name}", value)
