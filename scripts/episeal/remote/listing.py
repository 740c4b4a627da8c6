"""What a remote holds, and how a local file is compared with it."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel

from episeal.model.findings import counted


class RemoteFile(BaseModel, frozen=True):
    """`digest` is the content's SHA-256, its git blob id, or the ETag of an object in a bucket."""

    bytes: int
    method: Literal["sha256", "git", "etag"]
    digest: str

    @property
    def has_hash(self) -> bool:
        """The ETag of an object that was uploaded in parts is no hash of its content."""
        return self.method != "etag" or len(self.digest.strip('"')) == 32

    def matches(self, path: Path) -> bool:
        if path.stat().st_size != self.bytes:
            return False
        if self.method == "git":
            digest = hashlib.new("sha256" if len(self.digest) == 64 else "sha1", f"blob {self.bytes}\0".encode())
        else:
            digest = hashlib.new("md5" if self.method == "etag" else "sha256", usedforsecurity=False)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest() == self.digest.strip('"')


class Listing(BaseModel):
    """`commit` is None for a bucket. Names start at the top of the repository or bucket."""

    commit: str | None = None
    files: dict[str, RemoteFile]


class Remote(Protocol):
    def listing(self, revision: str | None) -> Listing:
        """The files below the fixed part of the address."""

    def read(self, commit: str | None, name: str, file: RemoteFile, start: int, end: int) -> Iterator[bytes]:
        """A range of the file that was listed."""


def amount(sizes: Iterable[int]) -> str:
    """Such as `12 files (3.4 MB)`."""
    sizes = list(sizes)
    total = sum(sizes)
    unit, scale = next(
        (pair for pair in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if total >= pair[1]), ("", 0)
    )
    return f"{counted(len(sizes), 'file')} ({f'{total / scale:.1f} {unit}' if scale else counted(total, 'byte')})"
