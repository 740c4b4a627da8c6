"""TFRecord files. A record consists of a length, the length's checksum, a payload, and the payload's checksum."""

import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

from episeal.formats.rlds.folder import INFO, Shard
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, counted
from episeal.storage import files

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
MOST_BYTES = limits.RLDS_RECORD_BYTES.value
# The upper half of a length, its checksum, and the first byte of a tf.train.Example.
LIKELY_HEADER = re.compile(rb"(?=.{4}\x00{4}.{4}\x0a)", re.DOTALL)
SEARCH_BYTES = 2**20
REMEDY = "Restore the shard from its original, or leave its lost episodes out with `on_error: skip`."


def checksum(content: bytes) -> int:
    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def write_record(file: BinaryIO, payload: bytes) -> None:
    header = HEADER.pack(len(payload), checksum(struct.pack("<Q", len(payload))))
    file.writelines([header, payload, FOOTER.pack(checksum(payload))])


def _length_in(header: bytes) -> int | None:
    if len(header) < HEADER.size:
        return None
    length, expected = HEADER.unpack(header)
    return int(length) if checksum(header[:8]) == expected else None


def _next_header(file: BinaryIO, start: int, size: int) -> int:
    for offset in range(start, size, SEARCH_BYTES):
        file.seek(offset)
        block = file.read(SEARCH_BYTES + HEADER.size)
        for match in LIKELY_HEADER.finditer(block):
            if _length_in(block[match.start() : match.start() + HEADER.size]) is not None:
                return offset + match.start()
    return size


class _Place(NamedTuple):
    """Where a record begins. A damaged header gives no `length`."""

    offset: int
    length: int | None


class Records:
    """The records of one shard, by position. Opening it reads only their headers.

    `has_more` says that the shard goes on after the records that dataset_info.json states.
    """

    def __init__(self, root: Path, shard: Shard) -> None:
        self._path, self._shard, self._places = root / shard.file, shard, list[_Place]()
        files.require_content(self._path, shard.file)
        self._size, offset = self._path.stat().st_size, 0
        with self._path.open("rb", buffering=0) as file:
            while offset < self._size and len(self._places) < len(shard.episodes):
                file.seek(offset)
                self._places.append(_Place(offset, length := _length_in(file.read(HEADER.size))))
                if length is None:
                    offset = _next_header(file, offset + 1, self._size)
                else:
                    offset += HEADER.size + length + FOOTER.size
        self.has_more = offset < self._size
        # Damage may span several records. Those after it keep their positions only if the count comes out right.
        is_count_right = len(self._places) == len(shard.episodes) and not self.has_more
        damaged = (position for position, place in enumerate(self._places) if place.length is None)
        self._lost_from = None if is_count_right else next(damaged, None)

    def _fault(self, cause: str) -> BadInputError:
        return BadInputError(Code.FILE_UNREADABLE, cause, self._shard.file, REMEDY)

    def read(self, position: int) -> bytes:
        if self._lost_from is not None and position > self._lost_from:
            raise self._fault(f"record {position} cannot be found, as the shard is damaged at record {self._lost_from}")
        if position >= len(self._places):
            stated = len(self._shard.episodes)
            raise self._fault(
                f"the shard ends after {counted(len(self._places), 'record')}, but {INFO} lists {stated:,}"
            )
        offset, length = self._places[position]
        if offset + HEADER.size + (length or 0) + FOOTER.size > self._size:
            raise self._fault(f"the shard is cut short within record {position}")
        if length is None:
            raise self._fault(f"the length of record {position} does not match its checksum")
        if length > MOST_BYTES:
            message = f"record {position} has {length:,} bytes, but protobuf allows {MOST_BYTES:,}"
            raise BadInputError(Code.FILE_LIMIT, message, self._shard.file)
        with self._path.open("rb") as file:
            file.seek(offset + HEADER.size)
            payload = file.read(length)
            if file.read(FOOTER.size) != FOOTER.pack(checksum(payload)):
                raise self._fault(f"record {position} does not match its checksum")
        return payload
