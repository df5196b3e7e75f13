"""One transform of the real graph, on files that exist only as Inputs."""

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from recordmill.planning.blocks import Totals
from recordmill.planning.file_blocks import stage_files
from recordmill.planning.file_table import to_table
from recordmill.planning.results import Merged
from recordmill.reporting.findings import Findings
from recordmill.transforms.beam_internals import remembering_options
from recordmill.transforms.begin import Begin
from recordmill.transforms.compat.inputs import keep_splits
from recordmill.transforms.steps import step
from runner_support import run_in_sequence

OPTIONS = remembering_options([])


def through(transform, inputs, context, assigned, then):
    """Return what `then(element, context)` makes of a transform's elements, and its findings."""
    blocks = [
        block
        for part in (inputs[::2], inputs[1::2])
        for block in stage_files(to_table(part), context)
    ]
    context = context._replace(totals=Merged(block.totals for block in blocks)[Totals])
    blocks = [next(keep_splits(block, context)) for block in blocks] if assigned else blocks
    pipeline = beam.Pipeline(FnApiRunner(), OPTIONS)
    flow = pipeline | Begin(context)
    flow = flow._replace(elements=(flow.context | step(_given, blocks)).results) | transform
    elements = run_in_sequence(pipeline)
    (context,) = elements(flow.context)
    findings = Merged(each for part in flow.findings for each in elements(part))[Findings]
    return [result for each in elements(flow.elements) for result in then(each, context)], findings


def _given(_, blocks):
    return blocks
