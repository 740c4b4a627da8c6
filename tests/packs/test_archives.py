import gzip
import io
import tarfile
from pathlib import Path

import numpy as np
import pytest

from episeal.formats.archives import unpack
from episeal.model.findings import BadInputError
from episeal.packs.fields.archive import FortranCodes, tar_of

MEMBERS = {"a": bytes(range(256)) * 400, "b": b"", "é" * 80: b"x" * tarfile.BLOCKSIZE}
SECOND_HEADER = tarfile.BLOCKSIZE + len(MEMBERS["a"])


def test_the_archive_is_what_tarfile_and_numpy_would_write(tmp_path):
    codes = np.arange(2 * 3 * 5, dtype=np.uint16).reshape(2, 3, 5)
    np.save(saved := io.BytesIO(), np.asfortranarray(codes))
    (tmp_path / "other").write_bytes(b"other")
    with tarfile.open(fileobj=(expected := io.BytesIO()), mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in sorted((MEMBERS | {"codes.npy": saved.getvalue(), "other": b"other"}).items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    assert tar_of(MEMBERS | {"codes.npy": FortranCodes(codes), "other": tmp_path / "other"}) == expected.getvalue()


def unpacked(folder: Path, content: bytes) -> dict[str, bytes]:
    (folder / "a.tar.gz").write_bytes(content)
    unpack(folder / "a.tar.gz", "a.tar.gz", folder / "unpacked")
    return {path.name: path.read_bytes() for path in (folder / "unpacked").iterdir()}


def test_an_archive_is_decompressed_once(tmp_path, monkeypatch):
    rewinds = []
    monkeypatch.setattr(gzip._GzipReader, "_rewind", lambda reader: rewinds.append(reader))
    members = {"a": bytes(31 * tarfile.BLOCKSIZE)}
    assert unpacked(tmp_path, gzip.compress(tar_of(members))) == members
    assert not rewinds


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tar: tar[:SECOND_HEADER],
        lambda tar: tar[: SECOND_HEADER + 100],
        lambda tar: tar[:SECOND_HEADER] + b"x" * tarfile.BLOCKSIZE + bytes(tarfile.RECORDSIZE),
        lambda tar: tar[:SECOND_HEADER] + bytes(tarfile.BLOCKSIZE) + tar[SECOND_HEADER:],
    ],
)
def test_an_archive_that_seems_to_end_early_is_refused(tmp_path, spoil):
    with pytest.raises(BadInputError, match="lacks the end marker"):
        unpacked(tmp_path, gzip.compress(spoil(bytes(tar_of(MEMBERS)))))


def test_a_wrong_gzip_checksum_is_refused(tmp_path):
    content = bytearray(gzip.compress(tar_of(MEMBERS)))
    content[-6] ^= 1
    with pytest.raises(BadInputError, match="CRC check failed"):
        unpacked(tmp_path, bytes(content))
