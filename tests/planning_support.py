"""One transform of the real graph, on files that exist only as Inputs."""

import apache_beam as beam
import numpy as np
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from recordmill.formats.pieces import stage
from recordmill.formats.scratch import INLINE
from recordmill.reporting.findings import Findings
from recordmill.reporting.stats import Merged
from recordmill.schemas.images import Images
from recordmill.schemas.recipe import DEFAULT_RATIOS, Recipe
from recordmill.sources.files.table import to_inputs, to_table
from recordmill.store.builds import BuildContext, Totals
from recordmill.store.staging import Staging
from recordmill.transforms.beam_internals import remembering_options
from runner_support import run_in_sequence

OPTIONS = remembering_options([])


def context_of(source=None, **settings):
    """Return the context of a first build that writes nothing."""
    # A split without a ratio may turn out to be predefined, so its default must not be checked.
    unset = {split: "." for split in DEFAULT_RATIOS if settings.get(f"{split}_ratio") is None}
    recipe = Recipe(source or Images("."), ".", splits=unset, **settings)
    return BuildContext(recipe, Staging("", "", 0, None), INLINE)


def assigned_inputs(block, context):
    return to_inputs(assigned_files(block, context))


def through(transform, inputs, context, assigned, then):
    """Return what `then(element, context)` makes of a transform's elements, and its findings."""
    blocks = [
        block
        for part in (inputs[::2], inputs[1::2])
        for block in stage_files(to_table(part), context)
    ]
    context = context._replace(totals=Merged(block.totals for block in blocks)[Totals])
    blocks = [_in_its_split(block, context) for block in blocks] if assigned else blocks
    pipeline = beam.Pipeline(FnApiRunner(), OPTIONS)
    flow = pipeline | Begin(context)
    flow = flow._replace(elements=(flow.context | step(_given, blocks)).results) | transform
    elements = run_in_sequence(pipeline)
    (context,) = elements(flow.context)
    findings = Merged(each for part in flow.findings for each in elements(part))[Findings]
    return [result for each in elements(flow.elements) for result in then(each, context)], findings


def _in_its_split(block, context):
    index, split = index_of(block), context.totals.splits.index(block.origin.split or "train")
    assignments = Assignments(np.full(len(index), split, np.int16), index["shuffle_key"])
    return block._replace(assignments=tuple(stage([assignments.to_batch(index["line"])], INLINE)))


def _given(_, blocks):
    return blocks
