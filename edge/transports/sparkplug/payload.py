"""Encodes and decodes Sparkplug B payloads, as defined in sparkplug_b.proto.

The definition is loaded as a compiled descriptor set. Generated Python code would require a protobuf runtime at least
as new as its compiler, and the runtime's version differs between JetPack and desktop installations.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

DESCRIPTOR_SET_PATH = Path(__file__).with_name("sparkplug_b.binpb")
_Payload: Any = GetMessages(FileDescriptorSet.FromString(DESCRIPTOR_SET_PATH.read_bytes()).file)["sparkplug.Payload"]
_DATA_TYPE_AND_FIELD = {
    int: ("Int64", "long_value"),
    float: ("Double", "double_value"),
    bool: ("Boolean", "boolean_value"),
    str: ("String", "string_value"),
}


class Metric(NamedTuple):
    value_type: type
    """Declared apart from the value, because a null metric also has a type."""
    value: bool | int | float | str | None


def encode_payload(metrics: Mapping[str, Metric], sequence_number: int | None) -> bytes:
    """Encode `metrics` by name, with the current time as their timestamp."""
    timestamp_ms = int(time.time() * 1000)
    payload = _Payload(timestamp=timestamp_ms, seq=sequence_number)
    for name, (value_type, value) in metrics.items():
        data_type, field_name = _DATA_TYPE_AND_FIELD[value_type]
        content = {"is_null": True} if value is None else {field_name: value}
        payload.metrics.add(name=name, timestamp=timestamp_ms, datatype=data_type, **content)
    return payload.SerializeToString()


def decode_true_metric_names(data: bytes) -> set[str]:
    """Return the names of the Boolean metrics that are true in a payload."""
    return {metric.name for metric in _Payload.FromString(data).metrics if metric.boolean_value}
