"""Reading a bucket of S3 or Google Cloud Storage."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from obstore import exceptions
from obstore.store import from_url

from episeal.model.findings import UserError
from episeal.remote.address import Address
from episeal.remote.failures import PASSING_STATUSES, ChangedError, PassingError, TooSlowError, redacted, timeout
from episeal.remote.listing import Listing, RemoteFile

if TYPE_CHECKING:
    from obstore.store import ObjectStore

CREDENTIALS = {"s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "gs": "GOOGLE_APPLICATION_CREDENTIALS"}
CLIENT_OPTIONS = ("allow_http", "connect_timeout", "proxy_url", "proxy_ca_certificate", "proxy_excludes")
CHUNK = 2**20
RENEW = "The credentials have expired. Renew them."
SET_REGION = "The bucket is in another region. Set AWS_REGION to that one."
# S3 gives one status to several causes, and tells them apart by these codes.
REMEDIES = {
    "ExpiredToken": RENEW,
    "TokenRefreshRequired": RENEW,
    "InvalidToken": "Correct AWS_SESSION_TOKEN, or unset it.",
    "RequestTimeTooSkewed": "This machine's clock is wrong. Set it.",
    "AuthorizationHeaderMalformed": SET_REGION,
    "IllegalLocationConstraintException": SET_REGION,
    "InvalidObjectState": "An object is archived. Restore it in the bucket.",
    "NoSuchBucket": "Check the bucket's name and the endpoint.",
}
PASSING_CODES = ("NoSuchUpload", "IncompleteBody", "BadDigest", "InternalError")  # a retry starts the file again


def _described(meta: Any) -> RemoteFile:
    return RemoteFile(bytes=meta["size"], method="etag", digest=meta["e_tag"] or "")


class Bucket:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.store = self.connect()

    def connect(self, seconds_to_send: int = 0) -> "ObjectStore":
        # The default timeout allows only 30 s for a whole transfer. Passing any client option makes obstore ignore
        # those in the environment, so they are passed too.
        given = {name: value for name in CLIENT_OPTIONS if (value := os.environ.get(f"AWS_{name.upper()}"))}
        options: Any = given | {"timeout": "1day", "read_timeout": f"{timeout() + seconds_to_send}s"}
        with self.asking():
            url = f"{self.address.scheme}://{self.address.repo}"
            return from_url(url, client_options=options, retry_config={"max_retries": 1})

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
        if status := re.search(r"status code: (\d{3})", text):
            code = re.search(r"<Code>(\w+)</Code>", text)
            return self._refusal(int(status[1]), code[1] if code else "")
        if "redirect without LOCATION" in text:
            return UserError(f"{where}: the server answered with a redirect. {SET_REGION}")
        if "kind: Timeout" in text:
            return TooSlowError(f"{where}: a request ran out of time.")
        if "BadScheme" in text:
            return UserError(f"{where}: the endpoint does not use HTTPS. To allow that, set AWS_ALLOW_HTTP=true.")
        if "InvalidPath" in text:
            return UserError(f"{where} has an object whose name is not a plain path. Rename or remove it.")
        cause = f"{where}: {redacted(text.splitlines()[0])}."
        is_passing = re.search(r"HTTP error|Reqwest|reqwest", text)
        return PassingError(cause) if is_passing else UserError(f"{cause} Check {CREDENTIALS[where.scheme]}.")

    def _refusal(self, status: int, code: str) -> UserError:
        where = self.address
        answer = f"{where}: the server answered {status}{f' ({code})' if code else ''}."
        if code in REMEDIES:
            return UserError(f"{answer} {REMEDIES[code]}")
        if code == "RequestTimeout" or status == 408:
            return TooSlowError(answer)
        if code in PASSING_CODES or status in PASSING_STATUSES:
            return PassingError(answer)
        if status in (401, 403):
            return UserError(f"{answer} Set {CREDENTIALS[where.scheme]} to credentials that have access to it.")
        if status == 404:
            return ChangedError(f"{where} has lost a file since it was listed.")
        return UserError(f"{answer} Check the bucket's name, its region and the endpoint.")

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
