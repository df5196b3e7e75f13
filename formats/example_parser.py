"""Parsing a `tf.train.Example` with protobuf alone, without TensorFlow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message,
    message_factory,
    unknown_fields,
)


class Values(NamedTuple):
    """One feature of one record. `kind` is bytes_list, float_list or int64_list."""

    kind: str | None
    items: Sequence[Any]


def parse_example(record: bytes, strict: bool = False) -> dict[str, Values]:
    """Return a record's features by name. Raises ValueError if it is no Example.

    If `strict`, so does any field that an Example lacks, which protobuf would pass over.
    """
    try:
        example = EXAMPLE.FromString(record)
    except message.DecodeError:
        raise ValueError("it is not a tf.train.Example") from None
    if strict and len(unknown_fields.UnknownFieldSet(example)):
        raise ValueError("it is a SequenceExample or another message, not a tf.train.Example")
    features = {}
    for entry in example.features.entry:
        kind = entry.feature.WhichOneof("kind")
        features[entry.name] = Values(kind, getattr(entry.feature, kind).value if kind else ())
    return features


def _example_class() -> Any:
    """Declare messages with Example's wire format, in a pool that TensorFlow does not share."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = {"label": field.LABEL_OPTIONAL}, {"label": field.LABEL_REPEATED}
    lists = {"bytes": field.TYPE_BYTES, "float": field.TYPE_FLOAT, "int64": field.TYPE_INT64}
    messages: dict[str, dict[str, dict[str, Any]]] = {
        **{name.title(): {"value": {**many, "type": code}} for name, code in lists.items()},
        "Feature": {
            f"{name}_list": {**one, "type_name": name.title(), "oneof_index": 0} for name in lists
        },
        "Entry": {
            "name": {**one, "type": field.TYPE_STRING},
            "feature": {**one, "type_name": "Feature"},
        },
        "Features": {"entry": {**many, "type_name": "Entry"}},
        "Example": {"features": {**one, "type_name": "Features"}},
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in messages.items():
        declared = file.message_type.add(name=name)
        if name == "Feature":
            declared.oneof_decl.add(name="kind")
        for number, (field_name, options) in enumerate(fields.items(), start=1):
            declared.field.add(name=field_name, number=number, **options)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


EXAMPLE = _example_class()
