"""What the Hub's Xet storage does with an upload. The formats are those of https://huggingface.co/docs/xet."""

import io
import struct

import lz4.frame

ENTRY, BOOKEND = 48, b"\xff" * 32
HAS_VERIFICATION, HAS_SHA256 = 1 << 31, 1 << 30
PLAIN, GROUPED = 0, 2


def _ungrouped(grouped):
    """Every fourth byte was put together, so that floats compress."""
    chunk, groups = bytearray(len(grouped)), io.BytesIO(grouped)
    for start in range(4):
        chunk[start::4] = groups.read(len(chunk[start::4]))
    return bytes(chunk)


def chunks_in(xorb):
    stream, chunks = io.BytesIO(xorb), []
    while (header := stream.read(8)) and header[0] == 0:  # a footer may follow the chunks
        chunk, scheme = stream.read(int.from_bytes(header[1:4], "little")), header[4]
        if scheme != PLAIN:
            chunk = lz4.frame.decompress(chunk)
        chunks.append(_ungrouped(chunk) if scheme == GROUPED else chunk)
    return chunks


def files_in(shard, xorbs):
    """Yields the content of each file that a shard describes. `xorbs` has the chunks of each xorb, by its hash."""
    stream = io.BytesIO(shard[ENTRY:])
    while not (header := stream.read(ENTRY)).startswith(BOOKEND):
        flags, terms = struct.unpack_from("<2I", header, 32)
        chunks = []
        for _ in range(terms):
            *words, start, end = struct.unpack("<4Q8x2I", stream.read(ENTRY))
            chunks += xorbs["".join(f"{word:016x}" for word in words)][start:end]
        stream.read(ENTRY * (terms * bool(flags & HAS_VERIFICATION) + bool(flags & HAS_SHA256)))
        yield b"".join(chunks)
