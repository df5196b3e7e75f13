"""Making groups of the examples that are linked, directly or through others.

An example starts in the group of its first link, such as its patient. One worker then joins the
groups that share another link, such as a photo. So it holds only those, and not all examples.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton, PCollection

from recordmill.formats.arrow_blobs import load, scatter
from recordmill.formats.draws import Hashes
from recordmill.formats.hashing import places_among, tied
from recordmill.formats.lists import Distinct
from recordmill.formats.scratch import Blob, load_value, stage_value
from recordmill.store.builds import BuildContext
from recordmill.store.links import BYTES, INPUTS
from recordmill.transforms.index import Index, Regroup, buckets_of
from recordmill.transforms.stages import Result, Stage, flat_map, once


class Components(NamedTuple):
    """The nodes of a graph, beside the lowest one that each is connected with."""

    nodes: Hashes
    roots: Hashes

    @classmethod
    def of(cls, edges: Hashes) -> "Components":
        """Return those of some edges, in the shape (2, edges)."""
        nodes, places = np.unique(edges.ravel(), return_inverse=True)
        roots = np.arange(len(nodes))
        while np.not_equal(*(ends := roots[places.reshape(2, -1)])).any():
            np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
            while (roots != roots[roots]).any():
                roots = roots[roots]
        return cls(nodes, nodes[roots])

    def find(self, nodes: Hashes, otherwise: Hashes) -> Hashes:
        """Return the roots of some nodes, or other values for those that are in no edge."""
        if not len(self.nodes):
            return otherwise
        places = self.nodes.searchsorted(nodes).clip(max=len(self.nodes) - 1)
        return np.where(self.nodes[places] == nodes, self.roots[places], otherwise)


class LinkExamples(Stage):
    """Buckets to other buckets, which have whole groups. `joined` is each example's group."""

    def __init__(self, context: PCollection[BuildContext]) -> None:
        super().__init__(context)
        self._regroup = Regroup(context, _meeting_points)

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        links = (buckets | flat_map(slice_links, self.context)).main | "ByLink" >> beam.GroupByKey()
        edges = AsIter((links | flat_map(find_edges, self.context)).main)
        joins = AsSingleton(once(buckets.pipeline, join_groups, self.context, edges).main)
        marked = buckets | flat_map(mark_roots, self.context, joins)
        gathered = (marked.main | self._regroup).elements
        return Result((gathered | flat_map(name_groups, self.context)).main, ())


def links_of(index: Index, context: BuildContext) -> dict[str, Hashes]:
    """Return the hashes of each link, in order. Blank or damaged examples are no copies."""
    has_content = ~(index["rejected"] | index["is_blank"])
    return {
        it: index[it] * has_content if it in (BYTES, INPUTS) else index[it] for it in context.links
    }


def first_links(index: Index, context: BuildContext) -> Hashes:
    """Return each example's first link, or 0 if it has none."""
    found = np.zeros(len(index), np.uint64)
    for hashes in links_of(index, context).values():
        found = np.where(found, found, hashes)
    return found


def slice_links(index: Index, context: BuildContext) -> Iterator[tuple[int, Blob]]:
    """Stage every link of a bucket beside its example's first, so that equal links meet."""
    if len(context.links) > 1:
        links = np.concatenate(list(links_of(index, context).values()))
        firsts = np.tile(first_links(index, context), len(context.links))
        buckets = np.where(links, buckets_of(links, context), -1)
        rows = pa.record_batch({"link": links, "first": firsts})
        yield from scatter(rows, buckets, context.scratch)


def find_edges(group: tuple[int, Iterable[Blob]], context: BuildContext) -> Iterator[Blob]:
    """Stage the pairs of groups that share one of a bucket's links."""
    links, firsts = (it.to_numpy() for it in load(*group[1]).columns)
    shared = tied(links)
    links, firsts = links[shared], firsts[shared]
    edges = np.stack([firsts, firsts[places_among(links, links)]])
    if (edges := edges[:, edges[0] != edges[1]]).size:
        yield stage_value(edges[:, Distinct.by(*edges).firsts], context.scratch)


def join_groups(context: BuildContext, staged: Iterable[Blob]) -> Iterator[Blob]:
    """Stage the Components of all edges."""
    edges = np.concatenate([np.zeros((2, 0), np.uint64), *map(load_value, staged)], axis=1)
    yield stage_value(Components.of(edges), context.scratch)


def mark_roots(index: Index, context: BuildContext, joins: Blob) -> Iterator[Index]:
    """Yield a bucket with a `root` that each example shares with all that it is linked to, or 0."""
    firsts = first_links(index, context)
    yield index.with_columns(root=load_once(joins).find(firsts, firsts))


def name_groups(index: Index, context: BuildContext) -> Iterator[Index]:
    """Yield a bucket of whole groups, with the lowest id of each as its name.

    A group's split is drawn by its name, which so does not depend on settings such as --size.
    """
    # A damaged file's `group` is a hash of its key, unless the user gave it one.
    names = np.where(index["rejected"] | bool(context.recipe.group_by), index["group"], 0)
    names, roots = np.where(names, names, index.own_hashes), index["root"]
    if not context.recipe.allow_leaks:
        rows = tied(roots)
        rows = rows[roots[rows] > 0]
        rows = rows[np.argsort(names[rows])]
        names[rows] = names[rows][places_among(roots[rows], roots[rows])]
    yield index.with_columns(joined=names).staged(context.scratch)


@functools.lru_cache(2)
def load_once(blob: Blob) -> Components:
    """Return staged Components. A worker needs them for each of its buckets."""
    found: Components = load_value(blob)
    return found


def _meeting_points(index: Index) -> Hashes:
    """Copies meet even where they are no group, so that they can be counted."""
    return np.where(index["root"], index["root"], index["id"])
