"""Safely unpacks a tar archive from an untrusted source."""

import lzma
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Self

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage import files
from episeal.storage.failures import raise_if_machine_failure
from episeal.storage.signatures import refuse_other_format

COPY_BYTES = 2**20
Mode = Literal["r:", "r:gz", "r:bz2", "r:xz"]
COMPRESSIONS: dict[bytes, Mode] = {b"\x1f\x8b": "r:gz", b"BZh": "r:bz2", b"\xfd7zXZ": "r:xz"}
NO_END_MARKER = "it lacks the end marker, so members may be lost"


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive. Only a block of zeros is the end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if archive.offset and not isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise tarfile.ReadError(NO_END_MARKER) from error
            raise


@contextmanager
def _explained(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        raise_if_machine_failure(error)
        if isinstance(error, tarfile.ReadError):
            refuse_other_format(path, name, "a tar archive", "a compressed file")
        cause = str(error).splitlines()[0].rstrip(":")
        raise BadInputError(Code.FILE_UNREADABLE, f"the file is not a complete tar archive ({cause})", name) from error


def _members(
    archive: tarfile.TarFile, name: str, size: int, is_pack: bool
) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """Yields the archive's files, and checks each header before reading any content."""
    room = limits.GIB + limits.ARCHIVE_EXPANSION.value * size + (2 * limits.FIELD_VOXELS.value if is_pack else 0)
    for count, member in enumerate(archive, 1):
        inner, room = PurePosixPath(member.name), room - member.size
        if inner.is_absolute() or ".." in inner.parts:
            raise BadInputError(
                Code.ARCHIVE_UNSAFE, f"the member {member.name!r} lies outside the archive's folder", name
            )
        if not (member.isfile() or member.isdir()):
            raise BadInputError(Code.ARCHIVE_UNSAFE, f"the member {member.name!r} is a link or a device", name)
        if room < 0:
            raise BadInputError(
                Code.FILE_LIMIT, f"the archive expands to over {limits.ARCHIVE_EXPANSION.value} times its size", name
            )
        if count > limits.ARCHIVE_MEMBERS.value:
            raise BadInputError(Code.FILE_LIMIT, f"the archive has over {limits.ARCHIVE_MEMBERS.value:,} members", name)
        if (
            len(inner.parts) > limits.FOLDER_DEPTH.value
            or len(member.name.encode(errors="replace")) > limits.MEMBER_NAME.value
        ):
            raise BadInputError(Code.FILE_LIMIT, f"the name {member.name[:60]!r}... is too long or too deep", name)
        if member.isfile() and (content := archive.extractfile(member)):
            yield inner, content


def unpack(path: Path, name: str, folder: Path, *, is_pack: bool = False) -> None:
    """Unpacks an archive. A pack gets room for the largest field, as a mostly invalid one compresses a thousandfold."""
    files.require_content(path, name)
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("rb") as file:
        # Left to try each compression in turn, tarfile would swallow an I/O error.
        start = file.read(6)
        mode: Mode = next((mode for magic, mode in COMPRESSIONS.items() if start.startswith(magic)), "r:")
    with _explained(path, name), tarfile.open(path, mode, tarinfo=_StrictHeader) as archive:
        for inner, content in _members(archive, name, path.stat().st_size, is_pack):
            try:
                (folder / inner).parent.mkdir(parents=True, exist_ok=True)
                with (folder / inner).open("xb") as file:
                    shutil.copyfileobj(content, file, COPY_BYTES)
            except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
                raise BadInputError(Code.ARCHIVE_UNSAFE, f"two members are named {str(inner)!r}", name) from error
        # Only zeros may follow, and gzip checks its sum only at the end. Seeking back would decompress it all again.
        assert archive.fileobj
        if archive.fileobj.read(COPY_BYTES).strip(b"\0"):
            raise tarfile.ReadError(NO_END_MARKER)
