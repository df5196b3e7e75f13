"""The transforms of release 0.1 that match, deduplicate and split image files."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from apache_beam.pvalue import AsSingleton, PCollection

from recordmill.formats.pieces import load
from recordmill.planning.blocks import Block
from recordmill.planning.context import BuildContext, SourcePlan
from recordmill.planning.file_table import key_buckets, to_inputs
from recordmill.planning.history import previous_files
from recordmill.planning.history.listed import ListedHistory
from recordmill.planning.index import index_of
from recordmill.planning.results import Keyed, bucket_of
from recordmill.reporting.findings import Finding
from recordmill.schemas.inputs import Input
from recordmill.transforms import duplicates as today
from recordmill.transforms.compat.adapter import Adapter, Audit, context_of, findings_in
from recordmill.transforms.compat.inputs import assigned_inputs, by_key, keep_splits, with_blocks
from recordmill.transforms.previous import read_previous
from recordmill.transforms.split import AssignSplits
from recordmill.transforms.steps import Flow, FlowTransform, per_key, step, union


class RecallImages(Adapter):
    """Inputs with labels to inputs with a digest, and the split that they last had in a dataset.

    With `reuse`, which needs the same settings for pixels, they also know their record there.
    """

    def __init__(self, version: str, *, reuse: bool = False, audit: Audit) -> None:
        super().__init__(audit, context_of(previous=version)._replace(reuses_records=reuse))

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        self._audit._has_matched = True
        flow = self._flow(inputs, previous=self._previous(inputs.pipeline))
        flow = match_files(flow)
        self._report(flow)
        return flow.elements


class RejectAgain(FlowTransform):
    """Inputs from RecallImages to those whose bytes the previous version did not reject."""

    def __init__(self, *, audit: Audit) -> None:
        super().__init__()
        self._audit = audit

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        kept = inputs | step(_reject_again)
        self._audit.add(kept.findings)
        return kept.results


class DropDuplicates(Adapter):
    """Inputs from DigestEqualSizes to one input for each distinct file."""

    def __init__(self, *, audit: Audit) -> None:
        super().__init__(audit, context_of(dedupe=True))

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        flow = with_blocks(self._flow(inputs), False) | today.DropDuplicates(self._context.recipe)
        blocks = (flow.elements | step(keep_splits, AsSingleton(flow.context))).results
        self._report(flow)
        self._report(flow._replace(findings=()) | today.ReportDuplicates(blocks))
        return (blocks | step(_without_copies)).results


class ReportDuplicates(Adapter):
    """Counts the copies among inputs that have their splits, and passes all inputs on.

    Inputs that a later step has rejected, in `unless`, do not count.
    """

    def __init__(self, *, unless: Audit | None = None, audit: Audit) -> None:
        super().__init__(audit, context_of())
        self._unless = unless or Audit()

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        flow = with_blocks(self._flow(inputs), True)
        rejects = findings_in(self._unless, inputs.pipeline)
        flow = flow._replace(findings=(rejects,)) | today.ReportDuplicates(flow.elements)
        self._audit.add(flow.findings[-1])
        return inputs


class SplitByRatio(Adapter):
    """Inputs to inputs with a split: exact in count, stratified, and whole in groups.

    A ready-made split comes first, then an input's previous split, then its group's. The ratios
    default to 0.2 for val and 0 for test, unless that split is ready-made.
    """

    def __init__(
        self, *, val: float | None = None, test: float | None = None, seed: int = 0, audit: Audit
    ) -> None:
        super().__init__(audit, context_of(val_ratio=val, test_ratio=test, seed=seed))

    def expand(self, inputs: PCollection[Input]) -> PCollection[Input]:
        if self._audit._has_matched:
            flow = self._flow(inputs)
        else:
            flow = match_files(self._splitting_flow(inputs))
        flow = with_blocks(flow, False) | AssignSplits()
        self._report(flow)
        return (flow.elements | step(assigned_inputs, AsSingleton(flow.context))).results


def match_files(flow: Flow) -> Flow:
    """Give a flow's Inputs what the previous version knew of them, if there is one."""
    flow = flow._replace(context=(flow.context | step(_with_many_buckets)).results)
    context = AsSingleton(flow.context)
    flow, remembered = read_previous(flow, ListedHistory)
    files = per_key([by_key(flow.elements, "KeyToMatch")], _key_by_bucket, context)
    by_keys = per_key([files.keyed, remembered], _match_keys, context)
    by_bytes = per_key([by_keys.keyed], previous_files.match_bytes, context)
    return flow.after(by_bytes, elements=union([by_keys.results, by_bytes.results], "Matched"))


def _with_many_buckets(context: BuildContext) -> Iterator[BuildContext]:
    yield context._replace(plan=SourcePlan(file_count=2**18))  # Nothing has counted the files.


def _key_by_bucket(files: list[Input], context: BuildContext) -> Iterator[Keyed]:
    buckets = key_buckets(pa.array([item.key for item in files]), context)
    return map(Keyed, map(str, buckets.tolist()), files)


def _match_keys(bucket: list[Any], context: BuildContext) -> Iterator[Input | Keyed]:
    files, left = ListedHistory(context).recall(bucket)
    yield from to_inputs(files)
    yield from (Keyed(bucket_of(each.digest or ""), each) for each in left)


def _reject_again(item: Input) -> Iterator[Input | Finding]:
    return iter([item]) if item.rejected is None else previous_files.reject_again(item)


def _without_copies(block: Block) -> Iterator[Input]:
    files = to_inputs(load(block.cells))
    copies = index_of(block).dropped
    return (item for item, is_copy in zip(files, copies, strict=True) if not is_copy)
