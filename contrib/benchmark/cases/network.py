"""A Kafka backlog across a network: each event shape, producer batch size, codec and round-trip time."""

import functools
import itertools
from dataclasses import replace

from ..bench import Bench
from ..broker import DELAYS_MS
from . import case
from .kafka import WARM_UP_SHARE

PARTITION_COUNT = 12
SHAPES = {"lines": (0.2, "2 M"), "receipts": (0.25, "100,000")}  # the share of the full size, and its count
BATCH_BYTES = {"16k": 16_384, "1m": 1_000_000}  # the defaults of the Java producer and of librdkafka
CODECS = ("none", "lz4", "zstd")


def measure_backlog(bench: Bench, shape: str, batch: str, codec: str, round_trip_ms: int) -> None:
    broker, result = bench.broker, bench.result
    events = bench.make_events(shape, size_fraction=SHAPES[shape][0])
    layout = (PARTITION_COUNT, codec, BATCH_BYTES[batch])
    topic = broker.add_round_trip(broker.get_cached_backlog(events, *layout), round_trip_ms)

    kcat = bench.prepare_peer("kcat", events, (topic, topic))
    bench.compare({"kcat": kcat, "tillring": bench.prepare_tillring_on_topic(events, topic)})
    result.expect_at_most("wall time against kcat", result.get_ratio("tillring", "kcat"), 2.5)
    result.expect_at_most("memory", result.runs["tillring"].memory_bytes / 1e6, 256, "MB")

    # Kafka Streams takes half a minute, so by default it runs only on the most common kind of topic.
    is_representative = (batch, codec) == ("16k", "lz4") and round_trip_ms > 0
    for name in bench.choose_peers(["kafka-streams"] if is_representative else [], ["kafka-streams"]):
        warm_up_events = replace(events, count=round(events.count * WARM_UP_SHARE))
        with broker.create_backlog(warm_up_events, *layout) as warm_up_topic:
            topics = (broker.add_round_trip(warm_up_topic, round_trip_ms), topic)
            bench.compare({name: bench.prepare_peer(name, events, topics)})


# The round-trip time varies fastest, so consecutive cases share a topic.
for shape, batch, codec, round_trip_ms in itertools.product(SHAPES, BATCH_BYTES, CODECS, (0, *DELAYS_MS)):
    summary = (
        f"A Kafka backlog of {SHAPES[shape][1]} {shape} in batches of {BATCH_BYTES[batch]:,} bytes; "
        f"compression: {codec}, round trip: {round_trip_ms} ms."
    )
    measure = functools.partial(
        measure_backlog, shape=shape, batch=batch, codec=codec, round_trip_ms=round_trip_ms
    )
    case(f"network-{shape}-{batch}-{codec}-{round_trip_ms}ms", summary)(measure)
