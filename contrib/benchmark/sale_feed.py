"""A feed of sale lines at a high rate, which takes little CPU and no lasting disk space.

Lines have a fixed width, so a block of them is changed a column at a time, by slice assignment.  Blocks are
appended to one file for each CPU, and files are deleted soon after they have been read.
"""

import contextlib
import random
import time
from collections import deque
from decimal import Decimal
from pathlib import Path

from .system import cpu_count

STORES, PRODUCTS, CATEGORIES = 2000, 100_000, 50
BLOCK_LINES = 5000
POOL_SIZE = 1 << 20
FILE_SPAN_S = 4
START_S = 10 * 3600  # the time of day of the first line


def make_digit_columns(numbers: list[int], width: int) -> list[bytes]:
    text = "".join(f"{number:0{width}}" for number in numbers).encode()
    return [text[index::width] for index in range(width)]


class SaleFeed:
    """Every line has a uniformly random store and product."""

    def __init__(self, directory: Path, seed: int) -> None:
        self.line_count = 0
        self._directory = directory
        self._random = random.Random(seed)
        self._files: deque[tuple[list[Path], int]] = (
            deque()
        )  # each period's files, and the count at its start
        cents = [self._random.randrange(1000, 10_000) for _ in range(BLOCK_LINES)]
        self._block_total = Decimal(sum(cents)) / 100
        lines = [
            f'{{"type":"sale","event_time":"2026-10-31T00:00:00Z","store_id":"S0000","sku":"P00000",'
            f'"category":"c{self._random.randrange(CATEGORIES):02}","quantity":{self._random.randint(1, 4)},'
            f'"amount":{amount / 100:.2f}}}\n'
            for amount in cents
        ]
        self._block = bytearray("".join(lines).encode())
        self._line_size = len(lines[0])
        self._time_offset = lines[0].index("00:00:00")
        self._time_text = "00:00:00"
        self._pools = {
            lines[0].index(placeholder) + 1: make_digit_columns(
                self._random.choices(numbers, k=POOL_SIZE + BLOCK_LINES), len(placeholder) - 1
            )
            for placeholder, numbers in (("S0000", range(1, STORES + 1)), ("P00000", range(PRODUCTS)))
        }

    @property
    def total_sales(self) -> Decimal:
        return self._block_total * (self.line_count // BLOCK_LINES)

    def _fill_block(self, elapsed_s: int) -> None:
        time_text = time.strftime("%H:%M:%S", time.gmtime(START_S + elapsed_s))
        for index, (old, new) in enumerate(zip(self._time_text, time_text, strict=True)):
            if old != new:
                self._block[self._time_offset + index :: self._line_size] = new.encode() * BLOCK_LINES
        self._time_text = time_text
        for offset, columns in self._pools.items():
            start = self._random.randrange(POOL_SIZE)
            for index, column in enumerate(columns):
                self._block[offset + index :: self._line_size] = column[start : start + BLOCK_LINES]

    def write_lines(self, elapsed_s: int, line_count: int) -> None:
        """Appends whole blocks, until about `line_count` lines have been written in all."""
        paths = [self._directory / f"{elapsed_s // FILE_SPAN_S:05}-{i}.jsonl" for i in range(cpu_count())]
        if not self._files or self._files[-1][0] != paths:
            self._files.append((paths, self.line_count))
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(path.open("ab", buffering=0)) for path in paths]
            while self.line_count < line_count:
                self._fill_block(elapsed_s)
                files[self.line_count // BLOCK_LINES % len(files)].write(self._block)
                self.line_count += BLOCK_LINES

    def delete_files(self, committed_count: int) -> None:
        """Files are not read strictly in order, so this keeps one period more than the count implies."""
        while len(self._files) > 2 and self._files[2][1] <= committed_count:
            for path in self._files.popleft()[0]:
                path.unlink()
