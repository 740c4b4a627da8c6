"""Pushes to the Hub. A push may take several commits, so a release is published only when its version tag moves."""

import hashlib
import time
from collections.abc import Iterator

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, errors

from episeal.checks.hub import check_hub_folders
from episeal.checks.hub_licence import check_hub_licence
from episeal.checks.seal import release_id
from episeal.model.findings import Findings, UserError, counted, some, summarise
from episeal.remote.address import Address
from episeal.remote.failures import PassingError, patiently, timeout
from episeal.remote.hub import UNFINISHED, Hub
from episeal.remote.listing import RemoteFile
from episeal.remote.ownership import Permissions, listed_in, refuse_foreign_files, refuse_other_dataset
from episeal.remote.sealed import Sealed
from episeal.runtime.terminal import warn
from episeal.storage.results import MANIFEST, SUMS

FEWEST_IN_A_COMMIT, FILES_IN_A_COMMIT, MOST_IN_A_COMMIT = 20, 100, 1000
QUICK_COMMIT = 30  # seconds; the Hub gives a commit 60, and may allow only 128 commits in an hour
OF_THE_HUB = {".gitattributes"}
IGNORE_FILE = ".gitignore"
Operation = CommitOperationAdd | CommitOperationDelete


class HubPush:
    def __init__(self, sealed: Sealed, address: Address, allowed: Permissions) -> None:
        if address.path:
            raise UserError(f"A release fills a whole repository. Push to {address._replace(path='')}.")
        if taken := [name for name in sealed.hashes if allowed.keeps(name)]:
            raise UserError(f"--keep cannot keep {some(taken)}: the release has its own, and its seal needs that one.")
        self.sealed, self.address, self.allowed = sealed, address, allowed
        self.public, self.hub = allowed.public, Hub(address)
        self.api, self.repo, self.tag = self.hub.api, address.repo, sealed.version_tag
        # Without the prefix, lerobot would mistake an id that has only digits for a version.
        self._own_tag = f"release-{sealed.id}"
        self._head: str | None = None  # the newest commit seen; an attempt that changes it counts as progress
        self._commit_size = FILES_IN_A_COMMIT

    def describe(self) -> list[str]:
        """Return the steps of a push. Change nothing, but refuse whatever `run` would."""

        def look() -> tuple[bool | None, dict[str, RemoteFile]]:
            with self.hub.asking():
                self._refuse_what_the_hub_would()
                is_private = self._is_private()
                return is_private, {} if is_private is None else self._inspect(is_private)[1]

        is_private, present = patiently(look)
        steps = [f"create it as a {'public' if self.public else 'private'} repository"] if is_private is None else []
        steps += self.sealed.transfer(*self._differences(present))
        steps += [f"point the tag {self.tag} at the release"]
        return steps + (["make the repository public, with its history"] if is_private and self.public else [])

    def run(self) -> str:
        """Push the release. Each attempt lists the repository again, since a timed-out request may have succeeded."""
        commit = patiently(self._attempt, lambda: self._head)
        access = "public" if self.public else "private"
        return f"{self.address} ({access}), commit {commit[:12]}, with the tags {self.tag} and {self._own_tag}"

    def _attempt(self) -> str:
        with self.hub.asking():
            self._refuse_what_the_hub_would()
            if (is_private := self._is_private()) is None:
                self.api.create_repo(self.repo, repo_type="dataset", private=not self.public, exist_ok=True)
                is_private = bool(self.api.dataset_info(self.repo, timeout=timeout()).private)
            commit, present = self._inspect(is_private)
            commit = self._send(commit, present)
            changed, stale = self._differences(self.hub.files_at(commit))
            if wrong := [*changed, *stale]:
                raise UserError(
                    f"After the upload, {self.address} differs from the release in {some(wrong)}. "
                    "No tag was moved. Run the push again, with --overwrite unless someone else has changed those."
                )
            self._move_tags(commit)
            if is_private and self.public:
                self.api.update_repo_settings(self.repo, repo_type="dataset", private=False)
            return commit

    def _refuse_what_the_hub_would(self) -> None:
        """Otherwise the push would fail halfway, and leave the main branch a mixture."""
        about, findings = self.sealed.manifest.about, Findings()
        check_hub_licence(about.license, about.description, findings)
        # The Hub may have gained an id that our list lacks, so it has the last word.
        if list(findings) and self.hub.takes_card((self.sealed.root / "README.md").read_text(encoding="utf-8")):
            findings = Findings()
        check_hub_folders(self.sealed.hashes, findings)
        if refused := list(findings):
            raise UserError(f"The Hub would refuse this release, so nothing was sent.\n{summarise(refused)}")

    def _is_private(self) -> bool | None:
        """Whether the repository is private, or None if it does not exist."""
        try:
            return bool(self.api.dataset_info(self.repo, timeout=timeout()).private)
        except errors.RepositoryNotFoundError:
            return None

    def _inspect(self, is_private: bool) -> tuple[str, dict[str, RemoteFile]]:
        """Return the commit and the files of `main`. Raise if the push must not replace them."""
        present = self.hub.files_at(commit := self.hub.commit_of(None))
        self._refuse_what_is_not_ours(commit, present)
        if not is_private and not self.public:
            raise UserError(
                f"{self.address} is public, so nothing was sent. Add --public, or make the repository private."
            )
        refs = self.api.list_repo_refs(self.repo, repo_type="dataset")
        earlier = [tag.name for tag in refs.tags if tag.name.startswith("release-") and tag.name != self._own_tag]
        if is_private and self.public and earlier and not self.allowed.with_history:
            raise UserError(
                f"{self.address} is private, and its history has {some(earlier)}, with anything that you have dropped "
                "since. Nothing was sent.\nPublish in a new repository with --to, or add --with-history."
            )
        if any(branch.name == self.tag for branch in refs.branches):
            raise UserError(f"{self.address} has a branch {self.tag}, which would hide that tag. Delete the branch.")
        return commit, present

    def _read(self, commit: str, name: str, present: dict[str, RemoteFile]) -> bytes:
        file = present.get(name)
        return b"".join(self.hub.read(commit, name, file, 0, file.bytes)) if file and file.bytes else b""

    def _pushed_before(self, commit: str, present: dict[str, RemoteFile]) -> set[tuple[str, str]]:
        """Return the names and checksums that earlier pushes listed. An unfinished one lists both of its releases."""
        return listed_in(b"\n".join(self._read(commit, name, present) for name in (SUMS, UNFINISHED)))

    def _sha256_of(self, commit: str, name: str, present: dict[str, RemoteFile]) -> str:
        if present[name].method == "sha256":
            return present[name].digest
        return hashlib.sha256(self._read(commit, name, present)).hexdigest()  # git holds only small files

    def _refuse_what_is_not_ours(self, commit: str, present: dict[str, RemoteFile]) -> None:
        has_release = {SUMS, MANIFEST} <= present.keys()
        if has_release and not self.allowed.replace:
            remote_id, file = release_id(self._read(commit, SUMS, present)), present[MANIFEST]
            if remote_id not in self.sealed.relatives:
                manifest = self.hub.read(commit, MANIFEST, file, 0, file.bytes)
                refuse_other_dataset(self.sealed, self.address, remote_id, manifest)
        self.allowed.require_kept_among(present)
        if self.allowed.overwrite:
            return
        changed, stale = self._differences(present)
        at_risk = [name for name in (*changed, *stale) if name in present and name != UNFINISHED]
        pushed = self._pushed_before(commit, present) if has_release or UNFINISHED in present else set()
        listed = {name for name, _ in pushed} | ({SUMS} if has_release else set())
        known = (name for name in at_risk if name in listed and name != SUMS)
        edited = [name for name in known if (name, self._sha256_of(commit, name, present)) not in pushed]
        refuse_foreign_files(self.address, [name for name in at_risk if name not in listed], edited, can_keep=True)

    def _differences(self, present: dict[str, RemoteFile]) -> tuple[list[str], list[str]]:
        """Return the files to send, and the files to remove."""

        def is_there(name: str, sha256: str) -> bool:
            if (file := present.get(name)) is None:
                return False
            return file.digest == sha256 if file.method == "sha256" else file.matches(self.sealed.root / name)

        changed = [name for name, sha256 in self.sealed.hashes.items() if not is_there(name, sha256)]
        others = sorted(present.keys() - self.sealed.hashes.keys() - OF_THE_HUB)
        return changed, [name for name in others if name == UNFINISHED or not self.allowed.keeps(name)]

    def _operation(self, name: str) -> Operation:
        is_sealed = name in self.sealed.hashes
        return CommitOperationAdd(name, self.sealed.root / name) if is_sealed else CommitOperationDelete(name)

    def _commits(self, commit: str, present: dict[str, RemoteFile]) -> Iterator[list[Operation]]:
        """The files that say whose repository it is change together, in the last commit."""
        changed, stale = self._differences(present)
        if IGNORE_FILE in stale:  # delete it first, or the Hub would silently drop the files that it lists
            yield [CommitOperationDelete(IGNORE_FILE)]
        names = [name for name in (*stale, *changed) if name not in (IGNORE_FILE, UNFINISHED, MANIFEST, SUMS)]
        last = [name for name in (MANIFEST, SUMS) if name in changed]
        is_marked = UNFINISHED in present
        if len(names) + len(last) + is_marked > self._commit_size:
            listed = sorted(self._pushed_before(commit, present) | self.sealed.hashes.items())
            lines = [
                "A push has not finished. Run `episeal push` again.",
                *(f"{sha256}  {name}" for name, sha256 in listed),
            ]
            marker = "\n".join([*lines, ""]).encode()
            if marker != self._read(commit, UNFINISHED, present):  # a retry that only repeats it makes no progress
                yield [CommitOperationAdd(UNFINISHED, marker)]
            while names:
                size = self._commit_size
                yield list(map(self._operation, names[:size]))
                names = names[size:]
            is_marked = True
        if rest := [*names, *last, *([UNFINISHED] if is_marked else [])]:
            yield list(map(self._operation, rest))

    def _send(self, commit: str, present: dict[str, RemoteFile]) -> str:
        self._head = commit
        warn(f"The push will {', and '.join(self.sealed.transfer(*self._differences(present)))}.")
        for number, operations in enumerate(self._commits(commit, present), 1):
            message = f"Release {self.sealed.id}" + (f", part {number}" if number > 1 else "")
            self._head = commit = self._commit(operations, message, commit)
            warn(f"Committed {counted(len(operations), 'change')}.")
        return commit

    def _commit(self, operations: list[Operation], message: str, parent: str) -> str:
        """Commits grow while they are quick, to spare the hourly quota, and shrink after a failure."""
        started = time.monotonic()
        try:
            with self.hub.asking():
                made = self.api.create_commit(
                    self.repo, operations, commit_message=message, repo_type="dataset", parent_commit=parent
                )
        except PassingError as error:
            if error.wait is None:  # smaller commits are no remedy for a quota
                self._commit_size = max(self._commit_size // 2, FEWEST_IN_A_COMMIT)
            raise
        if len(operations) == self._commit_size and time.monotonic() - started < QUICK_COMMIT:
            self._commit_size = min(2 * self._commit_size, MOST_IN_A_COMMIT)
        return made.oid

    def _move_tags(self, commit: str) -> None:
        tags = {tag.name for tag in self.api.list_repo_refs(self.repo, repo_type="dataset").tags}
        if self._own_tag not in tags:
            self.api.create_tag(self.repo, repo_type="dataset", tag=self._own_tag, revision=commit)
        if self.tag in tags:
            if self.hub.commit_of(self.tag) == commit:
                return
            self.api.delete_tag(self.repo, repo_type="dataset", tag=self.tag)  # the Hub cannot move a tag
        self.api.create_tag(self.repo, repo_type="dataset", tag=self.tag, revision=commit)
