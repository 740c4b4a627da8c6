"""The boxes of an MP4 file, for what PyAV does not tell."""

import os
import struct
from collections.abc import Iterator
from typing import IO

MOST_BOXES = 1000


def whole(file: IO[bytes]) -> range:
    return range(os.fstat(file.fileno()).st_size)


def boxes_in(file: IO[bytes], span: range) -> Iterator[tuple[bytes, range]]:
    """Yield the kind and the content of each box that lies directly in that span of the file."""
    start = span.start
    for _ in range(MOST_BOXES):
        file.seek(start)
        if len(header := file.read(16)) < 8 or start + 8 > span.stop:
            return
        size, kind, large_size = struct.unpack(">I4sQ", header.ljust(16, b"\0"))
        content = start + (16 if size == 1 else 8)
        start = min(start + {0: span.stop, 1: large_size}.get(size, size), span.stop)
        if start < content:
            return
        yield kind, range(content, start)


def boxes_of_kind(file: IO[bytes], kind: bytes, span: range) -> Iterator[range]:
    return (content for found, content in boxes_in(file, span) if found == kind)
