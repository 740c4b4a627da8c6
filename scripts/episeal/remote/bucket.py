"""Reading a bucket of S3 or Google Cloud Storage."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from obstore import exceptions
from obstore.store import from_url

from episeal.model.findings import UserError
from episeal.remote.address import Address
from episeal.remote.failures import PASSING_STATUSES, ChangedError, PassingError, redacted, timeout
from episeal.remote.listing import Listing, RemoteFile

CREDENTIALS = {"s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "gs": "GOOGLE_APPLICATION_CREDENTIALS"}
CLIENT_OPTIONS = ("allow_http", "connect_timeout", "proxy_url", "proxy_ca_certificate", "proxy_excludes")
CHUNK = 2**20


def _described(meta: Any) -> RemoteFile:
    return RemoteFile(bytes=meta["size"], method="etag", digest=meta["e_tag"] or "")


class Bucket:
    def __init__(self, address: Address) -> None:
        self.address = address
        # The default timeout allows only 30 s for a whole transfer. Passing any client option makes obstore ignore
        # those in the environment, so they are passed too.
        given = {name: value for name in CLIENT_OPTIONS if (value := os.environ.get(f"AWS_{name.upper()}"))}
        options: Any = given | {"timeout": "1day", "read_timeout": f"{timeout()}s"}
        with self.asking():
            url = f"{address.scheme}://{address.repo}"
            self.store = from_url(url, client_options=options, retry_config={"max_retries": 1})

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Translate obstore's errors into episeal's."""
        try:
            yield
        except (exceptions.PreconditionError, exceptions.AlreadyExistsError) as error:
            raise ChangedError(f"{self.address} has changed since it was listed.") from error
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> UserError:
        where, text = self.address, str(error)
        status, code = re.search(r"status code: (\d{3})", text), re.search(r"<Code>(\w+)</Code>", text)
        number = int(status[1]) if status else None
        answer = f"{where}: the server answered {number}{f' ({code[1]})' if code else ''}."
        if number in PASSING_STATUSES:
            return PassingError(answer)
        if number in (401, 403):
            return UserError(f"{answer} Set {CREDENTIALS[where.scheme]} to credentials that have access to it.")
        if number == 404 and not (code and code[1] == "NoSuchBucket"):
            return ChangedError(f"{where} has lost a file since it was listed.")
        if number:
            return UserError(f"{answer} Check the bucket's name, its region and the endpoint.")
        if "BadScheme" in text:
            return UserError(f"{where}: the endpoint does not use HTTPS. To allow that, set AWS_ALLOW_HTTP=true.")
        if "InvalidPath" in text:
            return UserError(f"{where} has an object whose name is not a plain path. Rename or remove it.")
        cause = f"{where}: {redacted(text.splitlines()[0])}."
        is_passing = re.search(r"HTTP error|Reqwest|reqwest", text)
        return PassingError(cause) if is_passing else UserError(f"{cause} Check {CREDENTIALS[where.scheme]}.")

    def _head(self, name: str) -> RemoteFile | None:
        with suppress(FileNotFoundError, exceptions.NotFoundError):
            return _described(self.store.head(name))
        return None

    def listing(self, revision: str | None = None) -> Listing:
        folder = self.address.fixed.path
        with self.asking():
            found = {meta["path"]: _described(meta) for meta in self.store.list(folder or None).collect()}
            if folder and not found and (single := self._head(folder)):
                found = {folder: single}
            # A folder marker is listed like an empty file, but no object has that name.
            return Listing(files={name: file for name, file in found.items() if file.bytes or self._head(name)})

    def read(self, commit: str | None, name: str, file: RemoteFile, start: int, end: int) -> Iterator[bytes]:
        if start == end:
            return
        with self.asking():
            result = self.store.get(name, options={"if_match": file.digest or None, "range": (start, end)})
            yield from map(bytes, result.stream(min_chunk_size=CHUNK))

    def sha256_of(self, name: str, file: RemoteFile) -> str:
        digest = hashlib.sha256()
        for chunk in self.read(None, name, file, 0, file.bytes):
            digest.update(chunk)
        return digest.hexdigest()
