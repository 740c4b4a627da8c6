"""The list of a remote's files, and how a local file is compared with an entry."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel

from episeal.model.findings import counted

HEXADECIMAL = re.compile(r"[0-9a-f]+")
REQUEST_ACCESS = (
    "Request access on its page on the Hub. Once you have it, set HF_TOKEN to a token of that account, "
    "or run `hf auth login`."
)


class RemoteFile(BaseModel, frozen=True):
    """`digest` is the content's SHA-256, its git blob id, or the ETag of an object in a bucket."""

    bytes: int
    method: Literal["sha256", "git", "etag"]
    digest: str

    @property
    def has_hash(self) -> bool:
        """Whether `digest` is a checksum of the content. The ETag of a multipart upload is not."""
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
    """A remote's files, by their paths from the root of the repository or bucket. `commit` is None for a bucket."""

    commit: str | None = None
    files: dict[str, RemoteFile]

    @property
    def is_masked(self) -> bool:
        """Whether hashes are withheld. The Hub lists asterisks for those of a gated dataset, until access is given."""
        return any(file.method != "etag" and not HEXADECIMAL.fullmatch(file.digest) for file in self.files.values())


class Remote(Protocol):
    def listing(self, revision: str | None) -> Listing:
        """List the files below the part of the address that has no wildcard."""

    def read(self, commit: str | None, name: str, file: RemoteFile, start: int, end: int) -> Iterator[bytes]:
        """Yield the bytes from `start` to `end` of the listed version of a file."""


def amount(sizes: Iterable[int]) -> str:
    """Describe the number and the total size of files, as in `12 files (3.4 MB)`."""
    sizes = list(sizes)
    total = sum(sizes)
    unit, scale = next(
        (pair for pair in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if total >= pair[1]), ("", 0)
    )
    return f"{counted(len(sizes), 'file')} ({f'{total / scale:.1f} {unit}' if scale else counted(total, 'byte')})"
