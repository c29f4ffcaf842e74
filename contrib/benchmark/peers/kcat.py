"""kcat discards a topic, from start to exit.  Its queue is unlimited, so it never pauses between fetches."""

from ..system import run_command
from . import Job, timed

UNLIMITED_QUEUE = ("-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=2097151")


def main(job: Job) -> None:
    topic = job.topics[-1]
    # With -e instead of -c, the time would include an empty fetch that the broker holds for half a second.
    source = ("-b", topic.brokers, "-t", topic.name, "-o", "beginning", "-c", topic.count)
    with timed():
        run_command("kcat", "-C", "-q", "-f", "", *source, *UNLIMITED_QUEUE)
