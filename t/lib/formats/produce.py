"""Sends JSON lines to Kafka through Confluent's serializers, which register their schemas.

    produce.py BROKERS REGISTRY_URL TOPIC avro|protobuf VERSION FILE

Version 2 of each schema has another field, and its id travels in a Kafka header.
"""

import datetime
import decimal
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from google.type import money_pb2

type Serializer = Callable[[dict[str, Any], Any], bytes | None]


def put_id_in_header(payload: bytes, context: Any, schema_id: Any) -> bytes:
    """Confluent's own function for this needs a GUID, which Apicurio does not give."""
    context.headers.append(("__value_schema_id", schema_id.id_to_bytes()))
    return payload


def make_avro_serializer(client: Any, version: int, settings: dict[str, Any]) -> Serializer:
    fields: list[dict[str, Any]] = [
        {"name": "store_id", "type": "string"},
        {"name": "event_time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "category", "type": ["null", "string"]},
        {"name": "quantity", "type": "long"},
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 4}},
    ]
    if version == 2:
        fields = [{"name": "channel", "type": "string", "default": "till"}, *reversed(fields)]
    serializer: Serializer = AvroSerializer(
        client, json.dumps({"type": "record", "name": "Sale", "fields": fields}), conf=settings
    )
    return serializer


def make_protobuf_serializer(client: Any, version: int, settings: dict[str, Any]) -> Serializer:
    imports = [timestamp_pb2.DESCRIPTOR.name, money_pb2.DESCRIPTOR.name]
    file = descriptor_pb2.FileDescriptorProto(
        name="sale.proto", package="shop", syntax="proto3", dependency=imports
    )
    fields: list[dict[str, Any]] = [
        {"name": "store_id", "type": "TYPE_STRING"},
        {"name": "event_time", "type": "TYPE_MESSAGE", "type_name": ".google.protobuf.Timestamp"},
        {"name": "category", "type": "TYPE_STRING"},
        {"name": "quantity", "type": "TYPE_INT64"},
        {"name": "amount", "type": "TYPE_MESSAGE", "type_name": ".google.type.Money"},
        *([{"name": "channel", "type": "TYPE_STRING"}] if version == 2 else []),
    ]
    file.message_type.add(
        name="Sale",
        field=[
            field | {"number": number, "label": "LABEL_OPTIONAL"} for number, field in enumerate(fields, 1)
        ],
    )
    descriptor_pool.Default().Add(file)
    sale_class = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("shop.Sale"))
    serializer = ProtobufSerializer(sale_class, client, settings)

    def serialize(sale: dict[str, Any], context: Any) -> bytes | None:
        amount = {"units": int(sale["amount"]), "nanos": int(sale["amount"] % 1 * 10**9)}
        encoded: bytes | None = serializer(sale_class(**sale | {"amount": amount}), context)
        return encoded

    return serialize


def main(brokers: str, url: str, topic: str, format_name: str, version: str, path: str) -> int:
    make_serializer = make_avro_serializer if format_name == "avro" else make_protobuf_serializer
    settings = {"schema.id.serializer": put_id_in_header} if version == "2" else {}
    serialize = make_serializer(SchemaRegistryClient({"url": url}), int(version), settings)
    producer = Producer({"bootstrap.servers": brokers})
    for line in Path(path).read_text().splitlines():
        event = json.loads(line, parse_float=decimal.Decimal)
        sale = {
            "store_id": str(event["store_id"]),
            "event_time": datetime.datetime.fromisoformat(event["event_time"]),
            "category": event.get("category"),
            "quantity": event["quantity"],
            "amount": round(decimal.Decimal(event["amount"]), 4),
        }
        context = SerializationContext(topic, MessageField.VALUE, [])
        producer.produce(topic, serialize(sale, context), sale["store_id"], headers=context.headers)
    return int(producer.flush(60) > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
