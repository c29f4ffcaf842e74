"""The cost of dividing a Kafka backlog among the slices of a cluster."""

from dataclasses import replace

from .. import totals
from ..bench import Bench, Contender
from ..events import Events
from ..meter import Usage
from ..node import make_kafka_source
from ..peers import Topic
from . import case

SLICE_COUNT = 4
PARTITION_COUNT = 12


def prepare_slices(bench: Bench, events: Events, topic: Topic) -> Contender:
    cluster = {"name": topic.name, "brokers": topic.brokers}
    nodes = [
        bench.create_node(
            {**make_kafka_source(topic), "cluster": {**cluster, "slice": f"{number}/{SLICE_COUNT}"}}
        )
        for number in range(1, SLICE_COUNT + 1)
    ]

    # The slices run in turn, so that each has the CPUs to itself, as on a host of its own.
    def run_slices() -> Usage:
        runs = [node.run_with_empty_state("--until-end") for node in nodes]
        return Usage(
            sum(run.wall_s for run in runs),
            sum(run.cpu_s for run in runs),
            max(run.memory_bytes for run in runs),
        )

    # The topic is keyed by store, so no two slices have the same row.
    return Contender(run_slices, events, lambda: totals.read_export(*(node.export_sales() for node in nodes)))


@case("slices", "A Kafka backlog of 400,000 receipts, read by one node and by four slices.")
def slices(bench: Bench) -> None:
    """Four nodes start and stop four times.  That cost is measured on an empty topic, and subtracted."""
    events = bench.make_events("receipts")
    with (
        bench.broker.create_backlog(events, PARTITION_COUNT, "lz4") as backlog,
        bench.broker.create_topic(PARTITION_COUNT, 0) as empty_topic,
    ):
        contenders = {
            "one node": bench.prepare_tillring_on_topic(events, backlog),
            "four slices": prepare_slices(bench, events, backlog),
            "one node, no events": replace(
                bench.prepare_tillring_on_topic(events, empty_topic), read_totals=None
            ),
            "four slices, no events": replace(prepare_slices(bench, events, empty_topic), read_totals=None),
        }
        bench.compare(contenders)
    runs = bench.result.runs
    node_cpu_s, slices_cpu_s = (
        runs[label].cpu_s - runs[f"{label}, no events"].cpu_s for label in ("one node", "four slices")
    )
    bench.result.expect_at_most("CPU an event, four slices against one node", slices_cpu_s / node_cpu_s, 1.1)
