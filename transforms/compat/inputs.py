"""Between the Inputs that the transforms of release 0.1 pass on, and the Blocks of a Flow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from apache_beam.pvalue import AsSingleton, PCollection

from recordmill.formats.pieces import stage
from recordmill.planning.blocks import Block, Totals
from recordmill.planning.context import BuildContext
from recordmill.planning.file_blocks import assigned_files, stage_files
from recordmill.planning.file_table import to_inputs, to_table
from recordmill.planning.index import DROPPED, Assignments, index_of
from recordmill.planning.results import Keyed, bucket_of
from recordmill.schemas.inputs import Input
from recordmill.transforms.previous import add_totals
from recordmill.transforms.steps import Flow, once, per_key, step


def by_key(inputs: PCollection[Input], label: str = "KeyInputs") -> PCollection[Any]:
    """Return Inputs as Keyed items, with those of one old shard together."""
    return (inputs | label >> step(_key_inputs)).keyed


def with_blocks(flow: Flow, assigned: bool) -> Flow:
    """Turn a flow of Inputs into one of Blocks. If they are `assigned`, each has its split."""
    blocks = per_key([by_key(flow.elements)], _stage, AsSingleton(flow.context))
    context = once(flow.context, [blocks.stats], add_totals).results
    if assigned:
        blocks = blocks.results | step(keep_splits, AsSingleton(context))
    return flow._replace(elements=blocks.results, context=context)


def keep_splits(block: Block, context: BuildContext) -> Iterator[Block]:
    """Assign a block's files to the split that they have."""
    index, split = index_of(block), context.totals.splits.index(block.origin.split or "train")
    splits = np.where(index.dropped, DROPPED, split).astype(np.int16)
    batch = Assignments(splits, index["shuffle_key"]).to_batch(index["line"])
    yield block._replace(assignments=tuple(stage([batch], context.scratch)))


def assigned_inputs(block: Block, context: BuildContext) -> list[Input]:
    """Return a block's files, each with its split, or None if it is dropped."""
    return to_inputs(assigned_files(block, context))


def _key_inputs(item: Input) -> Iterator[Keyed]:
    yield Keyed(f"shard {item.seat.shard}" if item.seat else bucket_of(item.key, 16), item)


def _stage(files: list[Input], context: BuildContext) -> Iterator[Block | Totals]:
    for block in stage_files(to_table(files), context):
        yield block
        yield block.totals
