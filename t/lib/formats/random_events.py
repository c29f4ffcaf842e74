"""Writes events with random schemas through fastavro and Google's protobuf library.

    random_events.py write DIRECTORY SEED SCHEMA_COUNT    writes cases.json, and a file for each Avro codec
    random_events.py compare DIRECTORY                    checks rejects.json

Each event has the fields that tillring maps, among random ones.  An event with an empty store is rejected,
and its reject shows all of it as JSON.
"""

import base64
import datetime
import decimal
import io
import json
import random
import struct
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

type Generator = Callable[[], Any]
type AvroType = tuple[Any, Generator]

EVENTS_PER_SCHEMA = 8
EVENT_TIME = datetime.datetime(2026, 10, 31, 10, tzinfo=datetime.UTC)
CODECS = ("null", "deflate", "snappy", "zstandard", "bzip2", "xz")
FieldProto = descriptor_pb2.FieldDescriptorProto
decimal.getcontext().prec = 100


def draw_name() -> str:
    return f"n{random.getrandbits(48):x}"


def draw_text() -> str:
    return "".join(random.choices('ab "\\\n\0é€😀', k=random.choice([0, 1, 5, 200])))


def draw_integer(bit_count: int) -> int:
    return random.getrandbits(random.randint(1, bit_count - 1)) ^ random.choice([0, -1])


def draw_double() -> float:
    return random.choice([draw_integer(32) / 100, random.gauss() * 10.0 ** random.randint(-30, 30)])


def draw_time() -> datetime.datetime:
    return EVENT_TIME + datetime.timedelta(milliseconds=draw_integer(42))


def draw_list(generate: Generator) -> list[Any]:
    return [generate() for _ in range(random.randint(0, 3))]


def make_avro_decimal(scale: int, bit_count: int) -> AvroType:
    storage = random.choice([{"type": "bytes"}, {"type": "fixed", "name": draw_name(), "size": 26}])
    schema = storage | {"logicalType": "decimal", "precision": 60, "scale": scale}
    return schema, lambda: decimal.Decimal(draw_integer(bit_count)).scaleb(-scale)


def make_avro_scalar() -> AvroType:
    symbols = [draw_name() for _ in range(3)]
    types: list[AvroType] = [
        ("boolean", lambda: random.random() < 0.5),
        ("int", lambda: draw_integer(32)),
        ("long", lambda: draw_integer(64)),
        ("float", lambda: draw_integer(16) / 4),
        ("double", draw_double),
        ("string", draw_text),
        ("bytes", lambda: random.randbytes(random.randint(0, 9))),
        ({"type": "fixed", "name": draw_name(), "size": 3}, lambda: random.randbytes(3)),
        ({"type": "enum", "name": draw_name(), "symbols": symbols}, lambda: random.choice(symbols)),
        ({"type": "string", "logicalType": "uuid"}, lambda: uuid.UUID(int=random.getrandbits(128))),
        ({"type": "int", "logicalType": "date"}, lambda: draw_time().date()),
        ({"type": "int", "logicalType": "time-millis"}, lambda: draw_time().time()),
        ({"type": "long", "logicalType": "timestamp-micros"}, draw_time),
        ({"type": "long", "logicalType": "local-timestamp-micros"}, lambda: draw_time().replace(tzinfo=None)),
        make_avro_decimal(random.randint(0, 30), 190),
    ]
    return random.choice(types)


def make_avro_record(depth: int, required_fields: dict[str, AvroType]) -> AvroType:
    fields = [
        *required_fields.items(),
        *((draw_name(), make_avro_type(depth + 1)) for _ in range(random.randint(1, 4))),
    ]
    random.shuffle(fields)
    schema = {"type": "record", "name": draw_name(), "fields": [{"name": n, "type": t[0]} for n, t in fields]}
    return schema, lambda: {name: generate() for name, (_, generate) in fields}


def make_avro_type(depth: int) -> AvroType:
    item, generate = (
        make_avro_record(depth, {}) if depth < 3 and random.random() < 0.3 else make_avro_scalar()
    )
    types: list[AvroType] = [
        (item, generate),
        ({"type": "array", "items": item}, lambda: draw_list(generate)),
        ({"type": "map", "values": item}, lambda: {draw_name(): value for value in draw_list(generate)}),
        (random.sample(["null", item], 2), lambda: random.choice([None, generate()])),
    ]
    return random.choice(types)


def make_avro_event() -> AvroType:
    amount_types: list[AvroType] = [
        make_avro_decimal(random.randint(0, 4), 24),
        ("double", lambda: draw_integer(24) / 100),
        ("long", lambda: draw_integer(24)),
    ]
    amount, generate_amount = random.choice(amount_types)
    line, generate_line = make_avro_record(
        1, {"amount": (random.choice([amount, ["null", amount]]), generate_amount)}
    )
    return make_avro_record(
        0,
        {
            "store_id": ("string", lambda: random.choice(["A", "A", ""])),
            "event_time": ({"type": "long", "logicalType": "timestamp-millis"}, lambda: EVENT_TIME),
            "lines": ({"type": "array", "items": line}, lambda: draw_list(generate_line)),
        },
    )


def convert_avro_value(value: Any) -> Any:
    """Returns the value that tillring's JSON must have, with numbers as Decimal."""
    match value:
        case dict():
            return {key: convert_avro_value(member) for key, member in value.items()}
        case list():
            return [convert_avro_value(item) for item in value]
        case float():
            return decimal.Decimal(repr(value))
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.datetime() | datetime.time():
            text = value.replace(tzinfo=None).isoformat(
                timespec="milliseconds" if value.microsecond else "seconds"
            )
            return text + ("Z" if value.tzinfo else "")
        case datetime.date() | uuid.UUID():
            return str(value)
    return value


PROTOBUF_SCALARS: dict[int, Generator] = {
    FieldProto.TYPE_BOOL: lambda: random.random() < 0.5,
    FieldProto.TYPE_STRING: draw_text,
    FieldProto.TYPE_BYTES: lambda: random.randbytes(random.randint(0, 9)),
    FieldProto.TYPE_FLOAT: lambda: draw_integer(16) / 4,
    FieldProto.TYPE_DOUBLE: draw_double,
    FieldProto.TYPE_ENUM: lambda: random.choice([0, 1, -5]),
    **dict.fromkeys(
        [FieldProto.TYPE_INT32, FieldProto.TYPE_SINT32, FieldProto.TYPE_SFIXED32], lambda: draw_integer(32)
    ),
    **dict.fromkeys(
        [FieldProto.TYPE_INT64, FieldProto.TYPE_SINT64, FieldProto.TYPE_SFIXED64], lambda: draw_integer(64)
    ),
    **dict.fromkeys([FieldProto.TYPE_UINT32, FieldProto.TYPE_FIXED32], lambda: random.getrandbits(32)),
    **dict.fromkeys([FieldProto.TYPE_UINT64, FieldProto.TYPE_FIXED64], lambda: random.getrandbits(64)),
}


def add_protobuf_message(file: Any, depth: int, required_fields: list[dict[str, Any]]) -> str:
    message = file.message_type.add(name=draw_name())
    fields = [*required_fields]
    for _ in range(random.randint(1, 6)):
        field: dict[str, Any] = {"name": draw_name(), "type": random.choice([*PROTOBUF_SCALARS])}
        if depth < 3 and random.random() < 0.3:
            field |= {"type": FieldProto.TYPE_MESSAGE, "type_name": add_protobuf_message(file, depth + 1, [])}
        elif field["type"] == FieldProto.TYPE_ENUM:
            field["type_name"] = ".Choice"
        fields.append(field | random.choice([{}, {"label": FieldProto.LABEL_REPEATED}, {"oneof_index": 0}]))
    fields.sort(key=lambda field: "oneof_index" in field)
    if "oneof_index" in fields[-1]:
        message.oneof_decl.add(name="choice")
    for field, number in zip(
        fields, random.sample(range(1, random.choice([20, 5000])), len(fields)), strict=True
    ):
        message.field.add(**{"number": number, "label": FieldProto.LABEL_OPTIONAL} | field)
    return f".{message.name}"


def make_protobuf_file() -> Any:
    """Returns the file, and the index of the event among its message types."""
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    file.enum_type.add(
        name="Choice", value=[{"name": "ZERO", "number": 0}, {"name": "NEGATIVE", "number": -5}]
    )
    amount_type = random.choice([FieldProto.TYPE_SINT32, FieldProto.TYPE_INT64, FieldProto.TYPE_DOUBLE])
    line = add_protobuf_message(file, 1, [{"name": "amount", "type": amount_type}])
    index = len(file.message_type)
    add_protobuf_message(
        file,
        0,
        [
            {"name": "store_id", "type": FieldProto.TYPE_STRING},
            {"name": "event_time", "type": FieldProto.TYPE_STRING},
            {
                "name": "lines",
                "type": FieldProto.TYPE_MESSAGE,
                "type_name": line,
                "label": FieldProto.LABEL_REPEATED,
            },
        ],
    )
    return file, index


def fill_protobuf_message(message: Any) -> Any:
    for field in message.DESCRIPTOR.fields:
        for _ in range(random.randint(0, 3 if field.is_repeated else 1)):
            if field.message_type:
                target = getattr(message, field.name)
                fill_protobuf_message(target.add() if field.is_repeated else target)
            elif field.is_repeated:
                getattr(message, field.name).append(PROTOBUF_SCALARS[field.type]())
            else:
                setattr(
                    message,
                    field.name,
                    draw_integer(24) if field.name == "amount" else PROTOBUF_SCALARS[field.type](),
                )
    return message


def convert_protobuf_message(message: Any) -> Any:
    """Google's JSON, except that 64-bit integers are numbers."""
    values = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    for field in message.DESCRIPTOR.fields:
        if field.name not in values:
            continue
        value = getattr(message, field.name)
        if field.message_type:
            values[field.name] = (
                [*map(convert_protobuf_message, value)]
                if field.is_repeated
                else convert_protobuf_message(value)
            )
        elif field.cpp_type in (field.CPPTYPE_INT64, field.CPPTYPE_UINT64):
            values[field.name] = [*value] if field.is_repeated else value
    return convert_avro_value(values)


def generate_avro_case() -> tuple[dict[str, str], list[tuple[bytes, Any]]]:
    schema, generate = make_avro_event()
    events = []
    for _ in range(EVENTS_PER_SCHEMA):
        encoded = io.BytesIO()
        fastavro.schemaless_writer(encoded, schema, generate())
        decoded = fastavro.schemaless_reader(io.BytesIO(encoded.getvalue()), schema)
        events.append((encoded.getvalue(), convert_avro_value(decoded)))
    return {"type": "AVRO", "text": json.dumps(schema)}, events


def generate_protobuf_case() -> tuple[dict[str, str], list[tuple[bytes, Any]]]:
    file, index = make_protobuf_file()
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    event_class = message_factory.GetMessageClass(pool.FindMessageTypeByName(file.message_type[index].name))
    events = []
    for _ in range(EVENTS_PER_SCHEMA):
        # Concatenated messages merge.
        parts = [fill_protobuf_message(event_class()) for _ in range(random.choice([1, 1, 2]))]
        for part in parts:
            part.store_id, part.event_time = random.choice(["A", ""]), EVENT_TIME.isoformat()
        encoded = b"".join(part.SerializeToString() for part in parts)
        indexes = bytes([2, 2 * index] if index < 64 else [2, 2 * index & 0x7F | 0x80, 2 * index >> 7])
        events.append((indexes + encoded, convert_protobuf_message(event_class.FromString(encoded))))
    return {"type": "PROTOBUF", "text": base64.b64encode(file.SerializeToString()).decode()}, events


def sum_amounts(events: list[Any]) -> str:
    return str(sum(line["amount"] for event in events if event["store_id"] for line in event["lines"]))


def write_cases(directory: Path, schema_count: int) -> None:
    schemas, messages, events = [], [], []
    for schema_id in range(1, schema_count + 1):
        schema, case_events = (generate_avro_case if schema_id % 2 else generate_protobuf_case)()
        schemas.append(schema)
        messages += [
            base64.b64encode(struct.pack(">bI", 0, schema_id) + encoded).decode()
            for encoded, _ in case_events
        ]
        events += [event for _, event in case_events]
    container_totals = {}
    for codec in CODECS:
        container_schema, generate = make_avro_event()
        records = [generate() | {"store_id": "A"} for _ in range(600)]
        with (directory / f"{codec}.avro").open("wb") as file:
            fastavro.writer(
                file, container_schema, records, codec=codec, sync_interval=random.choice([1000, 10**6])
            )
        container_totals[codec] = sum_amounts(convert_avro_value(records))
    cases = {
        "schemas": schemas,
        "messages": messages,
        "total": sum_amounts(events),
        "container_totals": container_totals,
    }
    (directory / "cases.json").write_text(json.dumps(cases))
    (directory / "expected.json").write_text(
        json.dumps(events, default=lambda number: {"decimal": str(number)})
    )


def compare_rejects(directory: Path) -> int:
    """rejects.json maps each offset to its payload."""
    events = json.loads(
        (directory / "expected.json").read_text(),
        object_hook=lambda members: decimal.Decimal(members["decimal"]) if "decimal" in members else members,
    )
    expected = {offset: event for offset, event in enumerate(events) if not event["store_id"]}
    payloads = json.loads((directory / "rejects.json").read_text())
    actual = {
        int(offset): json.loads(payload, parse_float=decimal.Decimal) for offset, payload in payloads.items()
    }
    for offset in sorted(expected.keys() | actual.keys()):
        if expected.get(offset) != actual.get(offset):
            print(f"offset {offset}:\nexpected {expected.get(offset)}\nactual   {actual.get(offset)}")
            return 1
    print(f"{len(expected)} events are equal")
    return 0


if __name__ == "__main__":
    if sys.argv[1] == "compare":
        sys.exit(compare_rejects(Path(sys.argv[2])))
    random.seed(int(sys.argv[3]))
    write_cases(Path(sys.argv[2]), int(sys.argv[4]))
