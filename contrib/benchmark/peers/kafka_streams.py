"""Kafka Streams: starts StreamsJob.java, which prints the timing marks itself."""

import subprocess
from pathlib import Path

from ..system import cpu_count
from . import END_MARK, START_MARK, Job


def main(job: Job) -> None:
    java = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    program = ["-cp", f"{job.jars}/*", Path(__file__).with_name("StreamsJob.java")]
    topics = [argument for topic in job.topics for argument in (topic.name, topic.count)]
    arguments = [job.topics[0].brokers, cpu_count(), job.output_file(), START_MARK, END_MARK, *topics]
    subprocess.run([str(argument) for argument in (*java, *program, *arguments)], check=True)
