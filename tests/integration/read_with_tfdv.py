"""Prints the anomalies that TFDV finds. Arguments: pairs of a glob of shards and a schema.pbtxt."""

import json
import sys

import apache_beam as beam
import tensorflow_data_validation as tfdv

OPTIONS = beam.options.pipeline_options.PipelineOptions(
    runner="apache_beam.runners.portability.fn_api_runner.FnApiRunner"
)

found = []
for shards, schema in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    statistics = tfdv.generate_statistics_from_tfrecord(shards, pipeline_options=OPTIONS)
    anomalies = tfdv.validate_statistics(statistics, tfdv.load_schema_text(schema))
    said = {name: each.short_description for name, each in anomalies.anomaly_info.items()}
    found.append([statistics.datasets[0].num_examples, said])
print(json.dumps(found))
