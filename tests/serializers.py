"""An ad server's raw events, as Confluent's own serializers write them."""

import json
from datetime import UTC, datetime

from confluent_kafka.schema_registry import topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from tests.registry import VALUE

MAPPING = {
    "ad_id_field": "ad.id",
    "timestamp_field": "at",
    "type_field": "kind",
    "type_words": {"ad_view": "impression", "ad_click": "click"},
}
_OPTIONS = {"subject.name.strategy": topic_subject_name_strategy}
_AD = """name: "ad.proto" package: "ads" syntax: "proto3"
message_type { name: "Ad" field { name: "id" number: 1 type: TYPE_STRING } }"""
_EVENT = """name: "event.proto" package: "ads" syntax: "proto3"
dependency: ["ad.proto", "google/protobuf/timestamp.proto"]
enum_type { name: "Kind" value { name: "AD_VIEW" number: 0 } value { name: "AD_CLICK" number: 1 } }
message_type { name: "Unused" }
message_type { name: "Event"
  field { name: "ad" number: 1 type: TYPE_MESSAGE type_name: ".ads.Ad" }
  field { name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "kind" number: 3 type: TYPE_ENUM type_name: ".ads.Kind" }
  field { name: "impressions" number: 4 type: TYPE_INT64 } %s }"""


def serializer(format, registry, version=1):
    """From an ad's id, epoch milliseconds and AD_VIEW or AD_CLICK. The second version has evolved."""
    if format == "protobuf":
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
        for text in (_AD, _EVENT % ('field { name: "site" number: 5 type: TYPE_STRING }' * (version > 1))):
            pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
        event = message_factory.GetMessageClass(pool.FindMessageTypeByName("ads.Event"))
        write = ProtobufSerializer(event, registry.client(), _OPTIONS)
        return lambda ad, at, kind: write(
            event(ad={"id": ad}, at={"seconds": at // 1000, "nanos": at % 1000 * 10**6}, kind=kind), VALUE
        )
    if format == "avro":
        fields = {
            **({"site": ["null", "string"]} if version > 1 else {}),
            "ad": ["null", {"type": "record", "name": "Ad", "fields": [{"name": "id", "type": ["long", "string"]}]}],
            "at": {"type": "long", "logicalType": "timestamp-micros" if version > 1 else "timestamp-millis"},
            "kind": {"type": "enum", "name": "Kind", "symbols": ["AD_VIEW", "AD_CLICK"]},
        }
        schema = {"type": "record", "name": "Event", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
        write = AvroSerializer(registry.client(), json.dumps(schema), conf=_OPTIONS)
        return lambda ad, at, kind: write(
            {"site": "a\nb", "ad": {"id": ad}, "at": datetime.fromtimestamp(at / 1000, UTC), "kind": kind}, VALUE
        )
    if format == "json":
        return lambda ad, at, kind: json.dumps({"ad": {"id": ad}, "at": at, "kind": kind}).encode()
    write = JSONSerializer(json.dumps({"title": f"Event{version}", "type": "object"}), registry.client(), conf=_OPTIONS)
    return lambda ad, at, kind: write({"ad": {"id": ad}, "at": at, "kind": kind}, VALUE)
