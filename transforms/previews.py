"""The endings of a build that writes no shard."""

from collections.abc import Iterable, Iterator

from apache_beam.pvalue import AsIter, AsSingleton, PCollection
from msgspec.structs import replace

from recordmill.planning.blocks import Block
from recordmill.planning.context import BuildContext
from recordmill.planning.results import Merged
from recordmill.readers.planned_changes import planned_changes
from recordmill.reporting.findings import Finding, Findings
from recordmill.schemas.summary import Summary
from recordmill.sources.files.loading import Chunk
from recordmill.sources.images.listed import PhotoList, Sifted, list_photos, sift_photos
from recordmill.store import publishing
from recordmill.store.writer import Batch
from recordmill.transforms.steps import Flow, FlowTransform, all_of, copy_of, step


class PreviewVersion(FlowTransform):
    """Blocks with splits and a schema to the Summary of the version that they would become."""

    def expand(self, flow: Flow) -> PCollection[Summary]:
        findings = all_of(flow.findings, "Findings")
        return (flow.context | step(_preview, copy_of(flow.elements), findings)).results


class ListPhotos(FlowTransform):
    """Batches of image files to one PhotoList: those of `split` that a build would keep.

    They are decoded to find that out, and so are train's `with_train`, for its statistics.
    """

    def __init__(self, split: str, with_train: bool) -> None:
        super().__init__()
        self._split, self._decoded = split, {split, "train"} if with_train else {split}

    def expand(self, flow: Flow) -> PCollection[PhotoList]:
        sifted = flow.elements | step(_sift, AsSingleton(flow.context), self._decoded)
        findings = all_of(flow.after(sifted).findings, "Findings")
        return (flow.context | step(_list, self._split, AsIter(sifted.results), findings)).results


def _preview(
    context: BuildContext, blocks: Iterable[Block], findings: Iterable[Findings]
) -> Iterator[Summary]:
    found = Merged(findings)[Findings]
    summary = publishing.preview(
        context.splits, context.schema, found, context.recipe, context.staging
    )
    changes = planned_changes(context, blocks, found)
    yield replace(summary, changes=changes) if changes else summary


def _sift(batch: Batch, context: BuildContext, splits: set[str]) -> Iterator[Sifted | Finding]:
    return sift_photos(Chunk.of(batch), context.schema, context.recipe, splits)


def _list(
    context: BuildContext, split: str, chunks: Iterable[Sifted], findings: Iterable[Findings]
) -> Iterator[PhotoList]:
    return list_photos(split, chunks, context.schema, Merged(findings)[Findings], context.recipe)
