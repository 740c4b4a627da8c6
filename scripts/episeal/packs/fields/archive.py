"""Writes a pack as a reproducible .tar.gz file.

The compressor needs the whole archive at once. So it is laid out in memory, and the field goes straight into it.
"""

import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

import deflate
import numpy as np
from numpy.typing import NDArray

from episeal.packs.fields.codes import reorder
from episeal.packs.fields.payload import GZIP_LEVEL

END_MARKER_BYTES = 2 * tarfile.BLOCKSIZE


@dataclass(frozen=True)
class FortranCodes:
    """The file that `numpy.save` would write of these codes in Fortran order."""

    codes: NDArray[np.uint16]

    @property
    def header(self) -> bytes:
        buffer = io.BytesIO()
        described = {"descr": self.codes.dtype.str, "fortran_order": True, "shape": self.codes.shape}
        np.lib.format.write_array_header_1_0(buffer, described)
        return buffer.getvalue()

    def write_into(self, room: memoryview) -> None:
        header = self.header
        room[: len(header)] = header
        values = np.frombuffer(room[len(header) :], np.uint16)
        reorder(self.codes, values.reshape(self.codes.shape, order="F"))


Member = Path | bytes | FortranCodes


def size_of(member: Member) -> int:
    if isinstance(member, FortranCodes):
        return len(member.header) + member.codes.nbytes
    return member.stat().st_size if isinstance(member, Path) else len(member)


def tar_of(members: dict[str, Member]) -> memoryview:
    """Returns what `tarfile` would write. A new TarInfo has no time or owner."""
    entries = []
    end = 0
    for name, member in sorted(members.items()):
        entry = tarfile.TarInfo(name)
        entry.size = size_of(member)
        header = entry.tobuf(tarfile.PAX_FORMAT)
        entries.append((header, end + len(header), entry.size, member))
        end += len(header) + _rounded_up(entry.size, tarfile.BLOCKSIZE)

    archive = np.zeros(_rounded_up(end + END_MARKER_BYTES, tarfile.RECORDSIZE), np.uint8).data
    for header, start, size, member in entries:
        archive[start - len(header) : start] = header
        room = archive[start : start + size]
        if isinstance(member, FortranCodes):
            member.write_into(room)
        else:
            room[:] = member.read_bytes() if isinstance(member, Path) else member
    return archive


def write_compressed(archive: memoryview, path: Path) -> None:
    """There is only one gzip member, as streaming readers stop after the first."""
    path.write_bytes(deflate.gzip_compress(archive, GZIP_LEVEL))


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
