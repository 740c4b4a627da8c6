"""Pushes to the Hub. A push may take several commits, so a release is published only when its version tag moves."""

from collections.abc import Iterator

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, errors

from episeal.model.findings import UserError, counted, some
from episeal.remote.address import Address
from episeal.remote.failures import patiently, say, timeout
from episeal.remote.hub import UNFINISHED, Hub
from episeal.remote.listing import RemoteFile, amount
from episeal.remote.sealed import Sealed
from episeal.storage.results import MANIFEST, SUMS

FILES_IN_A_COMMIT = 100
OF_THE_HUB = {".gitattributes"}
IGNORE_FILE = ".gitignore"
Operation = CommitOperationAdd | CommitOperationDelete


class HubPush:
    def __init__(self, sealed: Sealed, address: Address, *, public: bool) -> None:
        if address.path:
            raise UserError(f"A release fills a whole repository. Push to {address._replace(path='')}.")
        self.sealed, self.address, self.public, self.hub = sealed, address, public, Hub(address)
        self.api, self.repo, self.tag = self.hub.api, address.repo, sealed.version_tag
        self._head: str | None = None  # the newest commit seen; an attempt that changes it counts as progress

    def describe(self) -> list[str]:
        def look() -> tuple[bool | None, dict[str, RemoteFile]]:
            with self.hub.asking():
                is_private = self._is_private()
                return is_private, {} if is_private is None else self._inspect(is_private)[1]

        is_private, present = patiently(look)
        changed, stale = self._differences(present)
        steps = [f"create it as a {'public' if self.public else 'private'} repository"] if is_private is None else []
        steps += [f"send {amount(map(self.sealed.size_of, changed))}"]
        steps += [f"remove {counted(len(stale), 'stale file')}: {some(stale)}"] if stale else []
        steps += [f"point the tag {self.tag} at the release"]
        return steps + (["make the repository public, with its history"] if is_private and self.public else [])

    def run(self) -> str:
        """Push the release. Each attempt lists the repository again, since a timed-out request may have succeeded."""
        commit = patiently(self._attempt, lambda: self._head)
        access = "public" if self.public else "private"
        return f"{self.address} ({access}), commit {commit[:12]}, with the tags {self.tag} and release-{self.sealed.id}"

    def _attempt(self) -> str:
        with self.hub.asking():
            if (is_private := self._is_private()) is None:
                self.api.create_repo(self.repo, repo_type="dataset", private=not self.public, exist_ok=True)
                is_private = bool(self.api.dataset_info(self.repo, timeout=timeout()).private)
            commit, present = self._inspect(is_private)
            commit = self._send(commit, present)
            changed, stale = self._differences(self.hub.files_at(commit))
            if wrong := [*changed, *stale]:
                raise UserError(
                    f"After the upload, {self.address} differs from the release in {some(wrong)}. "
                    "No tag was moved. Run the push again."
                )
            self._move_tags(commit)
            if is_private and self.public:
                self.api.update_repo_settings(self.repo, repo_type="dataset", private=False)
            return commit

    def _is_private(self) -> bool | None:
        """Whether the repository is private, or None if it does not exist."""
        try:
            return bool(self.api.dataset_info(self.repo, timeout=timeout()).private)
        except errors.RepositoryNotFoundError:
            return None

    def _inspect(self, is_private: bool) -> tuple[str, dict[str, RemoteFile]]:
        """Return the commit and the files of `main`. Raise if the push must not replace them."""
        present = self.hub.files_at(commit := self.hub.commit_of(None))
        is_ours = UNFINISHED in present or {SUMS, MANIFEST} <= present.keys()
        if not is_ours and (foreign := sorted(present.keys() - OF_THE_HUB)):
            raise UserError(
                f"{self.address} holds something other than a release ({some(foreign)}), so nothing was sent. "
                "Push to another repository with --to, or empty this one yourself."
            )
        if not is_private and not self.public:
            raise UserError(
                f"{self.address} is public, so nothing was sent. Add --public, or make the repository private."
            )
        if any(branch.name == self.tag for branch in self.api.list_repo_refs(self.repo, repo_type="dataset").branches):
            raise UserError(f"{self.address} has a branch {self.tag}, which would hide that tag. Delete the branch.")
        return commit, present

    def _differences(self, present: dict[str, RemoteFile]) -> tuple[list[str], list[str]]:
        """Return the files to send, and the files to remove."""

        def is_there(name: str, sha256: str) -> bool:
            if (file := present.get(name)) is None:
                return False
            return file.digest == sha256 if file.method == "sha256" else file.matches(self.sealed.root / name)

        changed = [name for name, sha256 in self.sealed.hashes.items() if not is_there(name, sha256)]
        return changed, sorted(present.keys() - self.sealed.hashes.keys() - OF_THE_HUB)

    def _commits(self, changed: list[str], stale: list[str], *, is_empty: bool) -> Iterator[list[Operation]]:
        if IGNORE_FILE in stale:  # delete it first, or the Hub would silently drop the files that it lists
            yield [CommitOperationDelete(IGNORE_FILE)]
        names = [name for name in stale if name not in (IGNORE_FILE, UNFINISHED)] + changed
        if is_empty and len(names) > FILES_IN_A_COMMIT:
            yield [CommitOperationAdd(UNFINISHED, b"A push has not finished. Run `episeal push` again.\n")]
            names.append(UNFINISHED)
        elif UNFINISHED in stale:
            names.append(UNFINISHED)
        for start in range(0, len(names), FILES_IN_A_COMMIT):
            yield [
                CommitOperationAdd(name, self.sealed.root / name)
                if name in self.sealed.hashes
                else CommitOperationDelete(name)
                for name in names[start : start + FILES_IN_A_COMMIT]
            ]

    def _send(self, commit: str, present: dict[str, RemoteFile]) -> str:
        changed, stale = self._differences(present)
        self._head = commit
        say(f"Sending {amount(map(self.sealed.size_of, changed))}, and removing {counted(len(stale), 'stale file')}.")
        for number, operations in enumerate(self._commits(changed, stale, is_empty=present.keys() <= OF_THE_HUB), 1):
            message = f"Release {self.sealed.id}" + (f", part {number}" if number > 1 else "")
            self._head = commit = self.api.create_commit(
                self.repo, operations, commit_message=message, repo_type="dataset", parent_commit=commit
            ).oid
            say(f"Committed {counted(len(operations), 'change')}.")
        return commit

    def _move_tags(self, commit: str) -> None:
        tags = {tag.name for tag in self.api.list_repo_refs(self.repo, repo_type="dataset").tags}
        # Without the prefix, lerobot would mistake an id that has only digits for a version.
        if (own := f"release-{self.sealed.id}") not in tags:
            self.api.create_tag(self.repo, repo_type="dataset", tag=own, revision=commit)
        if self.tag in tags:
            if self.hub.commit_of(self.tag) == commit:
                return
            self.api.delete_tag(self.repo, repo_type="dataset", tag=self.tag)  # the Hub cannot move a tag
        self.api.create_tag(self.repo, repo_type="dataset", tag=self.tag, revision=commit)
