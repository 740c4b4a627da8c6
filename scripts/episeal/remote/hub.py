"""Reading a dataset repository on the Hugging Face Hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

import httpx2
from huggingface_hub import HfApi, errors, get_session, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, disable_progress_bars, hf_raise_for_status

from episeal.model.findings import UserError
from episeal.remote.address import Address
from episeal.remote.failures import PASSING_STATUSES, PassingError, patiently, redacted, timeout
from episeal.remote.listing import REQUEST_ACCESS, Listing, RemoteFile

VERSIONS = ("v3.0", "v2.1", "v2.0")
UNFINISHED = "episeal-push-unfinished.txt"  # marks a repository as episeal's until its first push is complete
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
LOG_IN = "Set HF_TOKEN, or run `hf auth login`, with a token that has access to it."
SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
QUOTA_WAIT = 900  # for an hourly quota that names no time; the retries then span more than the hour


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


def _asked_wait(headers: httpx2.Headers, text: str) -> int | None:
    """Return the longest wait that an answer names. Only its text tells of the quota of commits."""
    waits = []
    if (after := headers.get("Retry-After", "")).isdecimal():
        waits.append(int(after))
    if reset := re.search(r"r=0;\s*t=(\d+)", headers.get("RateLimit", "")):
        waits.append(int(reset[1]) + 1)
    if said := re.search(r"retry[^.]* in [a-z ]*?(\d+|an?) (second|minute|hour|day)", text, re.IGNORECASE):
        count = int(said[1]) if said[1].isdecimal() else 1
        waits.append(count * SECONDS_IN[said[2].lower()])
    return max(waits, default=QUOTA_WAIT if re.search(r"hourly|per hour", text) else None)


def _described(file: RepoFile) -> RemoteFile:
    if file.lfs:
        return RemoteFile(bytes=file.size, method="sha256", digest=file.lfs.sha256)
    return RemoteFile(bytes=file.size, method="git", digest=file.blob_id)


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
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
            if isinstance(error, OSError) and error.filename:  # a local file, and no fault of the Hub's
                raise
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
        if isinstance(error, errors.GatedRepoError):
            return UserError(f"{where} is gated. {REQUEST_ACCESS}")
        if isinstance(error, errors.RepositoryNotFoundError):
            return UserError(f"{where} does not exist, or is private. Check its name. {LOG_IN}")
        if isinstance(error, errors.HfHubHTTPError):
            text = error.server_message or error.response.reason_phrase
            return self._refusal(error.response.status_code, text, _asked_wait(error.response.headers, text))
        # hf_xet raises Python's own errors, and has any status only in their text.
        if status := re.search(r"HTTP status \w+ error \((\d{3})", str(error)):
            return self._refusal(int(status[1]), str(error))
        if isinstance(error, ConnectionError | TimeoutError):
            return PassingError(f"{where}: the connection to the Hub failed: {redacted(str(error))}.")
        return UserError(f"{where}: {redacted(str(error))}")

    def _refusal(self, status: int, text: str, wait: int | None = None) -> UserError:
        where = self.address
        answer = f"{where}: the Hub answered {status}: {redacted(text).rstrip('.')}."
        if status in PASSING_STATUSES:
            return PassingError(answer, wait)
        if status == 412:
            return UserError(f"{where} changed during the push. Another may be running. Run this one again afterwards.")
        return UserError(f"{answer} {LOG_IN}" if status in (401, 403) else answer)

    def commit_of(self, revision: str | None) -> str:
        commit = self.api.dataset_info(self.repo, revision=revision, timeout=timeout()).sha or ""
        if not COMMIT.fullmatch(commit):
            raise UserError(f"{self.address}: the Hub named no commit. Check HF_ENDPOINT.")
        return commit

    def takes_card(self, card: str) -> bool:
        asked = {"content": card, "repoType": "dataset"}
        response = get_session().post(f"{self.api.endpoint}/api/validate-yaml", json=asked, headers=build_hf_headers())
        if response.status_code == 400:
            return False
        hf_raise_for_status(response)
        return True

    def _page(self, url: str) -> httpx2.Response:
        with self.asking():
            response = get_session().get(url, headers=build_hf_headers())
            hf_raise_for_status(response)
            return response

    def files_at(self, commit: str, folder: str = "") -> dict[str, RemoteFile]:
        """List a folder, or everything. `list_repo_tree` is not used, since it waits for ever for a page."""
        tree = f"{self.api.endpoint}/api/datasets/{self.repo}/tree/{commit}/{quote(folder, safe='')}".rstrip("/")
        url: str | None = f"{tree}?recursive=true"
        found: dict[str, RemoteFile] = {}
        while url:
            page = patiently(partial(self._page, url))
            listed = [RepoFile(**entry) for entry in page.json() if entry["type"] == "file"]  # type: ignore[no-untyped-call]
            found |= {file.path: _described(file) for file in listed}
            url = page.links.get("next", {}).get("url")
        return found

    def _usual_revision(self) -> str | None:
        """Prefer a version's tag or branch, as lerobot does: `main` may hold another version or half a push."""
        refs = self.api.list_repo_refs(self.repo, repo_type="dataset")
        tags = {tag.name for tag in refs.tags}
        names = tags | {branch.name for branch in refs.branches}
        return next((version for version in VERSIONS if version in names), "latest" if "latest" in tags else None)

    def _files_below(self, commit: str, path: str) -> dict[str, RemoteFile]:
        """List a file or a folder, and the marker of an unfinished push."""
        if not path:
            return self.files_at(commit)
        found: dict[str, RemoteFile] = {}
        for entry in self.api.get_paths_info(self.repo, [path, UNFINISHED], repo_type="dataset", revision=commit):
            found |= {entry.path: _described(entry)} if isinstance(entry, RepoFile) else self.files_at(commit, path)
        return found

    def listing(self, revision: str | None) -> Listing:
        with self.asking():
            commit = self.commit_of(revision or self._usual_revision())
            if UNFINISHED in (listed := self._files_below(commit, self.address.fixed.path)):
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
