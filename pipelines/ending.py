"""How every graph ends."""

import pickle

import apache_beam as beam

from recordmill import transforms as t
from recordmill.pipelines.job import Job


def add_ending(
    batches: beam.PCollection,
    schema: beam.PCollection,
    job: Job,
    audit: t.Audit,
    linked: beam.PCollection | None = None,
) -> beam.PCollection:
    """Add the user's function, if any, and the steps that write Batches and publish all shards."""
    if job.function:  # The launcher pickled it, from the user's own program.
        function = pickle.loads(job.function)
        batches, schema = batches | t.MapExamples(function, schema, job.scratch, audit=audit)
    shards = batches | t.WriteShards(job.staging, schema, compression=job.recipe.compression)
    if linked is not None:
        shards = (shards, linked) | "AllShards" >> beam.Flatten()
    return shards | t.PublishVersion(job.recipe, job.staging, schema, audit=audit)
