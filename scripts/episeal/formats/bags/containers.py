"""Reads the records of one storage file from front to back, so that a file without an index gives what it has."""

import bz2
import io
import os
import shutil
import sqlite3
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
import zstandard
from mcap import records as mcap
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags.rosbag1.reader import Header, ReaderError, RecordType

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError

ROS1, MCAP, SQLITE, ZSTD = b"#ROSBAG V2.0\n", b"\x89MCAP", b"SQLite format 3", b"\x28\xb5\x2f\xfd"
LARGEST = limits.BAG_CHUNK_BYTES.value
# What the libraries raise for bytes that are cut short or wrong. lz4 raises RuntimeError, and bz2 OSError.
DAMAGE = (
    *(McapError, ReaderError, sqlite3.DatabaseError, zstandard.ZstdError, zlib.error, struct.error),
    *(EOFError, ValueError, LookupError, RuntimeError, OSError),
)


class Channel(NamedTuple):
    """A topic and its type. `encoding` is that of the messages, and `schema_encoding` that of the type's definition.

    `publisher` tells the senders on one topic apart, where the file does. The ROS 2 recorder's files do not.
    """

    topic: str
    type: str
    encoding: str
    schema_encoding: str = ""
    schema: bytes = b""
    publisher: str = ""


class Message(NamedTuple):
    channel: Channel
    received: int
    content: bytes


@dataclass
class Listing:
    """A file's metadata. `counts` are the message counts that it states, by topic."""

    channels: dict[Channel, None] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    metadata: dict[str, str] = field(default_factory=dict)

    def add(self, channel: Channel) -> Channel:
        self.channels[channel] = None
        return channel


def _within_limit(size: int) -> int:
    if size > LARGEST:
        raise ValueError(f"a record claims {size:,} bytes, and the limit is {LARGEST:,}")
    return size


def unpacked(content: bytes) -> bytes:
    """Decompresses a message if the recorder compressed it individually."""
    if not content.startswith(ZSTD):
        return content
    _within_limit(zstandard.frame_content_size(content))
    return zstandard.decompress(content, LARGEST)


def _ros1_records(file: IO[bytes]) -> Iterator[tuple[int, Header, bytes]]:
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header = Header.read(file)  # type: ignore[arg-type]
        (size,) = struct.unpack("<I", file.read(4))
        if len(content := file.read(_within_limit(size))) < size:
            raise EOFError
        if (kind := header.get_uint8("op")) != RecordType.CHUNK:
            yield kind, header, content
        elif content:  # the chunk that a crash left open has no size, and its records follow it
            compression, size = header.get_string("compression"), _within_limit(header.get_uint32("size"))
            if compression != "none":
                unpacker = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}[compression]()
                content = unpacker.decompress(content, size + 1)
            if len(content) != size:
                raise ValueError("a chunk does not have its stated size")
            yield from _ros1_records(io.BytesIO(content))


def _ros1(path: Path, listing: Listing) -> Iterator[Message]:
    channels, chunks_to_list = dict[int, Channel](), None
    with path.open("rb") as file:
        file.seek(len(ROS1))
        for kind, header, content in _ros1_records(file):
            if kind == RecordType.MSGDATA:
                yield Message(channels[header.get_uint32("conn")], header.get_time("time"), content)
            elif kind == RecordType.CONNECTION:
                said = Header.read(io.BytesIO(struct.pack("<I", len(content)) + content))
                channel = Channel(
                    header.get_string("topic"), said.get_string("type"), "ros1", "ros1msg", said["message_definition"]
                )
                publisher = said.get("callerid", b"").decode(errors="replace")
                channels[header.get_uint32("conn")] = listing.add(channel._replace(publisher=publisher))
            elif kind == RecordType.BAGHEADER and header.get_uint64("index_pos"):
                chunks_to_list = header.get_uint32("chunk_count")
            elif kind == RecordType.CHUNK_INFO and chunks_to_list:
                chunks_to_list -= 1
                for connection, count in struct.iter_unpack("<II", content):
                    listing.counts[channels[connection].topic] += count
    if chunks_to_list != 0:
        raise EOFError


def _mcap_records(file: IO[bytes]) -> Iterator[mcap.McapRecord]:
    for record in StreamReader(file, emit_chunks=True, validate_crcs=True, record_size_limit=LARGEST).records:
        if isinstance(record, mcap.Chunk):
            _within_limit(record.uncompressed_size)
            yield from breakup_chunk(record, validate_crc=True)
        else:
            yield record


def _mcap(path: Path, listing: Listing) -> Iterator[Message]:
    schemas, channels, counts = {0: mcap.Schema(0, b"", "", "")}, dict[int, Channel](), dict[int, int]()
    with path.open("rb") as file:
        for record in _mcap_records(file):
            if isinstance(record, mcap.Message):
                yield Message(channels[record.channel_id], record.log_time, record.data)
            elif isinstance(record, mcap.Schema):
                schemas[record.id] = record
            elif isinstance(record, mcap.Channel):
                schema = schemas[record.schema_id]
                channel = Channel(record.topic, schema.name, record.message_encoding, schema.encoding, schema.data)
                publisher = record.metadata.get("callerid") or f"channel {record.id}"
                channels[record.id] = listing.add(channel._replace(publisher=publisher))
            elif isinstance(record, mcap.Statistics):
                counts = record.channel_message_counts
            elif isinstance(record, mcap.Metadata):
                listing.metadata |= record.metadata
    for number, count in counts.items():
        listing.counts[channels[number].topic if number in channels else f"channel {number}"] += count


def journals_of(path: Path) -> list[Path]:
    beside = (path.with_name(path.name + suffix) for suffix in ("-wal", "-journal"))
    return [journal for journal in beside if journal.is_file() and journal.stat().st_size]


def _bytes_of_a_partial_page(path: Path) -> int:
    with path.open("rb") as file:
        (page,) = struct.unpack_from(">H", file.read(18), 16)
    return path.stat().st_size % int(page if page > 1 else 2**16)


def _sqlite(path: Path, listing: Listing, scratch: Path) -> Iterator[Message]:
    address = f"{path.absolute().as_uri()}?immutable=1"
    if journals := journals_of(path):  # SQLite would write beside the source to apply those
        for one in (path, *journals):
            shutil.copyfile(one, scratch / one.name)
        address = (scratch / path.name).absolute().as_uri()
    elif spare := _bytes_of_a_partial_page(path):  # SQLite would fill that page with zeros
        copy = shutil.copyfile(path, scratch / "whole-pages")
        os.truncate(copy, copy.stat().st_size - spare)
        with suppress(sqlite3.DatabaseError):
            yield from _sqlite(copy, listing, scratch)
        raise EOFError
    with closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # it then opens a file that is shorter than its header says
        definitions = {}
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
            rows = database.execute("SELECT topic_type, encoding, encoded_message_definition FROM message_definitions")
            definitions = {name: (encoding, text.encode()) for name, encoding, text in rows}
        channels = {
            number: listing.add(Channel(topic, name, encoding, *definitions.get(name, ())))
            for number, topic, name, encoding in database.execute(
                "SELECT id, name, type, serialization_format FROM topics"
            )
        }
        for number, received, content in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            yield Message(channels[number], int(received or 0), content or b"")


def read_file(path: Path, listing: Listing, scratch: Path) -> Iterator[Message]:
    """Yields a file's messages. Raises one of `DAMAGE` after the last intact one. `scratch` is an empty folder."""
    with path.open("rb") as file:
        head = file.read(len(SQLITE))
        if head.startswith(ZSTD):
            file.seek(0)
            with (path := scratch / "unpacked").open("wb") as whole:
                reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
                whole.write(head := reader.read(len(SQLITE)))
                shutil.copyfileobj(reader, whole)
    if head.startswith(ROS1):
        yield from _ros1(path, listing)
    elif head.startswith(MCAP):
        yield from _mcap(path, listing)
    elif head.startswith(SQLITE):
        yield from _sqlite(path, listing, scratch)
    elif head.startswith(b"version https:"):
        raise BadInputError(Code.FILE_LFS, "the file is a Git LFS pointer", path.name)
    elif head:
        raise BadInputError(Code.SOURCE_FORMAT, "the file is not a ROS 1 bag (version 2), MCAP or SQLite", path.name)
    else:
        raise EOFError
