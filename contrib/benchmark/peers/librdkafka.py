"""The lower bound on the cost of reading Kafka: consume-loop.c, from start to exit."""

from ..system import BUILD, run_command
from . import Job, timed


def main(job: Job) -> None:
    topic = job.topics[-1]
    with timed():
        run_command(
            BUILD / "contrib/benchmark/peers/consume-loop",
            topic.brokers,
            topic.name,
            topic.partitions,
            topic.count,
        )
