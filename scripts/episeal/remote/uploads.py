"""Uploads files to a bucket, with time limits that suit their sizes and a slow connection."""

import math
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from episeal.remote.bucket import Bucket
from episeal.remote.failures import TooSlowError, patiently

FILES_AT_ONCE, PARTS_AT_ONCE = 4, 12
LARGEST_SINGLE_PUT = 64 * 2**20  # such an upload is held in memory; its ETag is an MD5, so it needs no read-back
SMALLEST_PART, MOST_PARTS = 8 * 2**20, 10_000
SLOW_CONNECTION = 125_000  # bytes a second, which is 1 Mbit/s


def _part_size(size: int) -> int:
    return max(SMALLEST_PART, size // MOST_PARTS + 1)


class Uploads:
    """obstore's limit on silence also runs while a body is sent, so uploads get the time to send it on top."""

    def __init__(self, bucket: Bucket, sizes: Iterable[int]) -> None:
        in_flight = sorted(min(size, PARTS_AT_ONCE * _part_size(size)) for size in sizes)
        self._bucket = bucket
        self._seconds = math.ceil(sum(in_flight[-FILES_AT_ONCE:]) / SLOW_CONNECTION)
        self._store = bucket.connect(self._seconds)
        self._is_slow = False
        self._turn = threading.Lock()

    def put(self, key: str, path: Path) -> None:
        patiently(lambda: self._attempt(key, path))

    def _attempt(self, key: str, path: Path) -> None:
        size = path.stat().st_size
        with self._turn if self._is_slow else nullcontext():
            store = self._store
            try:
                with self._bucket.asking():
                    store.put(
                        key,
                        path,
                        use_multipart=size > LARGEST_SINGLE_PUT,
                        chunk_size=_part_size(size),
                        max_concurrency=1 if self._is_slow else PARTS_AT_ONCE,
                    )
            except TooSlowError:
                if store is self._store:  # uploads that time out together count once
                    self._slow_down()
                raise

    def _slow_down(self) -> None:
        """From now on, send one file and one part at a time, and allow twice as long."""
        self._is_slow = True
        self._seconds *= 2
        self._store = self._bucket.connect(self._seconds)
