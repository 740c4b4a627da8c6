"""Reading a dataset repository on the Hugging Face Hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from huggingface_hub import HfApi, errors, get_session, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, disable_progress_bars, hf_raise_for_status

from episeal.model.findings import UserError
from episeal.remote.address import Address
from episeal.remote.failures import PASSING_STATUSES, PassingError, redacted, timeout
from episeal.remote.listing import Listing, RemoteFile

USUAL_TAGS = ("v3.0", "v2.1", "v2.0", "latest")
UNFINISHED = "episeal-push-unfinished.txt"  # marks a repository as episeal's until its first push is complete
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
LOG_IN = "Set HF_TOKEN, or run `hf auth login`, with a token that has access to it."


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


def _asked_wait(response: httpx2.Response) -> int | None:
    if (after := response.headers.get("Retry-After", "")).isdecimal():
        return int(after)
    reset = re.search(r"r=0;\s*t=(\d+)", response.headers.get("RateLimit", ""))
    return int(reset[1]) + 1 if reset else None


class Hub:
    def __init__(self, address: Address) -> None:
        self.address, self.repo, self.api = address, address.repo, HfApi()
        disable_progress_bars()
        for handler in logging.getLogger("huggingface_hub").handlers:  # its warnings show signed URLs
            handler.addFilter(_without_secrets)

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Translate huggingface_hub's errors into episeal's."""
        get_session().timeout = httpx2.Timeout(timeout())  # by default, it waits for ever
        try:
            yield
        except (httpx2.HTTPError, errors.OfflineModeIsEnabled, RuntimeError, ValueError) as error:
            # A failed upload or a rejected card arrives as a RuntimeError or a ValueError.
            raise self._explained(error.__cause__ or error if isinstance(error, RuntimeError) else error) from error

    def _explained(self, error: BaseException) -> UserError:
        where = self.address
        if isinstance(error, errors.OfflineModeIsEnabled):
            return UserError(f"{where} cannot be reached while HF_HUB_OFFLINE is set. Unset it.")
        if isinstance(error, httpx2.TimeoutException):
            return PassingError(f"{where}: the Hub did not answer within {timeout()} s.")
        if isinstance(error, httpx2.TransportError):
            return PassingError(f"{where}: the connection to the Hub failed ({type(error).__name__}).")
        if isinstance(error, errors.RevisionNotFoundError):
            return UserError(f"{where} has no such revision. Set `revision` to one of its tags, branches or commits.")
        if isinstance(error, errors.RepositoryNotFoundError):
            return UserError(f"{where} does not exist, or is private. Check its name. {LOG_IN}")
        if not isinstance(error, errors.HfHubHTTPError):
            return UserError(f"{where}: {redacted(str(error))}")
        status = error.response.status_code
        if status in PASSING_STATUSES:
            return PassingError(f"{where}: the Hub answered {status}.", _asked_wait(error.response))
        if status == 412:
            return UserError(f"{where} changed during the push. Another may be running. Run this one again afterwards.")
        remedy = f" {LOG_IN}" if status in (401, 403) else ""
        return UserError(f"{where}: the Hub answered {status}: {redacted(error.server_message or 'refused')}.{remedy}")

    def commit_of(self, revision: str | None) -> str:
        commit = self.api.dataset_info(self.repo, revision=revision, timeout=timeout()).sha or ""
        if not COMMIT.fullmatch(commit):
            raise UserError(f"{self.address}: the Hub named no commit. Check HF_ENDPOINT.")
        return commit

    def files_at(self, commit: str) -> dict[str, RemoteFile]:
        return {
            file.path: RemoteFile(bytes=file.size, method="sha256", digest=file.lfs.sha256)
            if file.lfs
            else RemoteFile(bytes=file.size, method="git", digest=file.blob_id)
            for file in self.api.list_repo_tree(self.repo, repo_type="dataset", revision=commit, recursive=True)
            if isinstance(file, RepoFile)
        }

    def listing(self, revision: str | None) -> Listing:
        with self.asking():
            if revision is None:  # prefer a tag, as lerobot does: `main` may hold another version or half a push
                tags = {tag.name for tag in self.api.list_repo_refs(self.repo, repo_type="dataset").tags}
                revision = next((tag for tag in USUAL_TAGS if tag in tags), None)
            commit = self.commit_of(revision)
            if UNFINISHED in (listed := self.files_at(commit)):
                raise UserError(
                    f"A push to {self.repo} has not finished. Finish it with `episeal push`, and try again."
                )
            return Listing(commit=commit, files=listed)

    def read(self, commit: str | None, name: str, file: RemoteFile, start: int, end: int) -> Iterator[bytes]:
        """Stream a byte range of a file. `hf_hub_download` is not used, since it would discard a partial file."""
        url = hf_hub_url(self.repo, name, repo_type="dataset", revision=commit)
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if (start, end) != (0, file.bytes):
            headers["Range"] = f"bytes={start}-{end - 1}"
        with self.asking(), get_session().stream("GET", url, headers=headers) as response:
            hf_raise_for_status(response)
            unwanted = 0 if response.status_code == 206 else start  # a server may ignore the range
            for chunk in response.iter_bytes():
                yield chunk[unwanted:]
                unwanted = max(0, unwanted - len(chunk))
