"""Turns a dataset's remote sources into local ones, so that the rest of episeal needs no network."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Literal

from episeal.model.findings import UserError, some
from episeal.recipe.dataset import Dataset
from episeal.recipe.mistakes import Mistake
from episeal.recipe.source import Source
from episeal.remote.address import is_url, parse_address
from episeal.remote.failures import ChangedError
from episeal.remote.listing import amount
from episeal.remote.mirror import Mirror, Version
from episeal.runtime.progress import with_progress
from episeal.runtime.terminal import warn


def has_remote_sources(dataset: Dataset) -> bool:
    return any(is_url(source.path) for source in dataset.sources)


def remote_mistakes(dataset: Dataset) -> Iterator[Mistake]:
    for position, source in enumerate(dataset.sources):
        if is_url(source.path):
            yield from (Mistake(("sources", position, key), text) for key, text in _mistakes_of(source))


def _mistakes_of(source: Source) -> Iterator[tuple[str, str]]:
    try:
        address = parse_address(source.path)
    except UserError as error:
        yield "path", str(error)
        return
    if source.archived:
        yield "archived", "`archived` is for local sources: a missing mirror is fetched again. Remove it."
    if address.is_hub and source.repo_id not in (None, address.repo):
        yield "repo_id", f"`repo_id` differs from {address.repo}, from which the source is fetched. Remove it."
    if not address.is_hub and source.revision and not source.repo_id:
        yield "revision", "a bucket has no revisions. Remove `revision`, or name its Hub repository in `repo_id`."


@dataclass
class Fetcher:
    """Fetches the remote sources of one run. `mode` says whether to download, to only estimate, or to stay offline.

    With `updates`, revisions are resolved again. With `rereads`, every file of a mirror is hashed again. `has_work`
    says whether anything was, or would be, fetched.
    """

    mode: Literal["download", "estimate", "offline"]
    updates: bool = False
    rereads: bool = False
    has_work: bool = False
    notes: list[str] = field(default_factory=list)
    _versions: dict[tuple[str, str | None], Version | None] = field(default_factory=dict)

    def localised(self, dataset: Dataset) -> Dataset | None:
        """Return the dataset with local paths for its remote sources, or None if an estimate finds one incomplete."""
        sources = [self._local(source) if is_url(source.path) else source for source in dataset.sources]
        return dataset.model_copy(update={"sources": sources}) if all(sources) else None

    def _local(self, source: Source) -> Source | None:
        mirror = Mirror(address := parse_address(source.path))
        revision = source.revision if address.is_hub else None
        if (key := (str(address), revision)) not in self._versions:
            with mirror.locked() if self.mode == "download" else nullcontext():
                self._versions[key] = self._complete(mirror, revision)
        if (version := self._versions[key]) is None:
            return None
        origin = (
            {"repo_id": address.repo, "revision": version.listing.commit}
            if address.is_hub
            else {"repo_id": source.repo_id or str(address.fixed)}
        )
        return source.model_copy(update={"path": str(mirror.folder(version) / address.path), **origin})

    def _complete(self, mirror: Mirror, revision: str | None) -> Version | None:
        absent = UserError(f"{mirror.address} is not fetched, or not completely. Run `episeal run fetch` first.")
        pinned = mirror.pinned(revision)
        if pinned is None and self.mode == "offline":
            raise absent
        version = mirror.resolve(revision) if pinned is None or self.updates else pinned
        subject = f"{mirror.address} at {version.id[:12]}"
        known = dict(version.checked)
        if self.mode == "download" and pinned is None:
            mirror.pin(revision, version)  # so that an interrupted fetch resumes with the same commit
        if missing := mirror.missing(version, rereads=self.rereads):
            if self.mode == "offline":
                raise absent
            self._fetch(mirror, version, missing, subject)
        is_moved = pinned is not None and pinned.id != version.id
        if pinned and self.updates:
            gone = [name for name in pinned.listing.files if name not in version.listing.files]
            change = f"replaces {pinned.id[:12]}" if is_moved else "has not changed"
            self.notes.append(f"{subject} {change}." + (f" It no longer has {some(gone)}." if gone else ""))
        # An update is pinned only after its download, so that a failed one leaves the earlier version in use.
        if self.mode == "download" and (is_moved or known != version.checked):
            mirror.pin(revision, version)
        self.has_work |= is_moved
        return None if missing and self.mode == "estimate" else version

    def _fetch(self, mirror: Mirror, version: Version, missing: list[str], subject: str) -> None:
        self.has_work = True
        reusable = mirror.reusable(version, missing)
        size = amount(mirror.remaining_bytes(version, name) for name in missing if name not in reusable)
        if self.mode == "estimate":
            self.notes.append(f"{subject}: {size} would be downloaded.")
            return
        warn(f"{subject}: downloading {size} to {mirror.folder(version)}")
        try:
            list(with_progress(mirror.fetch(version, missing, reusable), len(missing), f"{subject}, files", warn))
        except ChangedError as error:
            raise UserError(f"{error} Run `episeal run update` to take what it holds now.") from error
