"""The URLs of repositories on the Hub and of folders in buckets."""

import re
from typing import NamedTuple

from wcmatch import glob

from episeal.model.findings import UserError

URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://(.*)", re.DOTALL)
WORD = r"\w(?:[\w.-]*\w)?"
HUB = re.compile(rf"datasets/({WORD}/{WORD})(?:/(.*))?", re.ASCII)
BUCKET = re.compile(rf"({WORD})(?:/(.*))?", re.ASCII)
CREDENTIALS = re.compile(r"^[^/]*[@:]|\?.*=")
FORMS = "hf://datasets/OWNER/NAME, s3://BUCKET/FOLDER or gs://BUCKET/FOLDER"


class Address(NamedTuple):
    """A parsed URL. `repo` is `OWNER/NAME` or a bucket. `path` is a path or glob in it, or empty for all of it."""

    scheme: str
    repo: str
    path: str = ""

    def __str__(self) -> str:
        return f"{self.scheme}://{'datasets/' if self.is_hub else ''}{self.repo}/{self.path}".rstrip("/")

    @property
    def is_hub(self) -> bool:
        return self.scheme == "hf"

    @property
    def fixed(self) -> "Address":
        """The folder above the first wildcard."""
        parts = self.path.split("/")
        depth = next((depth for depth, part in enumerate(parts) if glob.is_magic(part)), len(parts))
        return self._replace(path="/".join(parts[:depth]))

    def selects(self, name: str) -> bool:
        """Whether the path or glob matches a file, or a folder above it."""
        parts = name.split("/")
        places = ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]
        return self.path in places or any(glob.globmatch(place, self.path, flags=glob.GLOBSTAR) for place in places[1:])


def is_url(text: str) -> bool:
    return URL.fullmatch(text) is not None


def is_safe(name: str) -> bool:
    """Whether a relative name stays inside the folder that it is joined to."""
    return name.isprintable() and "\\" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def parse_address(text: str) -> Address:
    """Parse a URL. The error messages never repeat it, since it may contain a secret."""
    url = URL.fullmatch(text)
    scheme, rest = (url[1], url[2].rstrip("/")) if url else ("", "")
    if CREDENTIALS.search(rest):
        raise UserError("the URL holds credentials or a query. Remove them, and set credentials in the environment.")
    if scheme == "hf" and "@" in "".join(rest.split("/")[:3]):
        raise UserError("the URL names a revision after `@`. Remove it, and set `revision` in the source.")
    match = (HUB if scheme == "hf" else BUCKET).fullmatch(rest)
    if scheme not in ("hf", "s3", "gs") or not match:
        raise UserError(f"the URL must have the form {FORMS}.")
    if match[2] and not is_safe(match[2]):
        raise UserError("the URL's path has an empty part, `.`, `..` or a backslash. Write the path plainly.")
    return Address(scheme, match[1], match[2] or "")
