"""Pushes to a bucket, laid out like results/NAME. Each release has its own folder, and a pointer names one."""

import json
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from episeal.model.findings import UserError, some
from episeal.remote.address import Address
from episeal.remote.bucket import Bucket
from episeal.remote.failures import ChangedError, patiently
from episeal.remote.listing import RemoteFile, amount
from episeal.remote.ownership import Permissions, listed_in, refuse_foreign_files, refuse_other_dataset
from episeal.remote.sealed import Sealed
from episeal.remote.uploads import FILES_AT_ONCE, Uploads
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.runtime.terminal import warn
from episeal.storage.results import MANIFEST, RELEASE_ID, SUMS

POINTER = re.compile(r"release\.json|exports/[^/]+\.json")
IN_A_RELEASE = re.compile(rf"(releases|exports/releases/[^/]+)/{RELEASE_ID.pattern}/.+")
LARGEST_COPY = 5 * 10**9


class BucketPush:
    def __init__(self, sealed: Sealed, address: Address, allowed: Permissions) -> None:
        if allowed.keep or allowed.with_history:
            raise UserError("--keep and --with-history are for the Hub. Leave them out for a bucket.")
        self.allowed = allowed
        if allowed.public:
            raise UserError("--public is for the Hub. A bucket's own policy says who may read it, so leave that out.")
        if address.fixed != address:
            raise UserError(f"{address} has a wildcard. Name one folder.")
        self.sealed, self.address, self.bucket = sealed, address, Bucket(address)
        self.home = f"exports/releases/{sealed.export}" if sealed.export else "releases"
        self.folder = f"{self.home}/{sealed.id}"
        self.pointer = f"exports/{sealed.export}.json" if sealed.export else "release.json"
        self._proved: set[tuple[str, RemoteFile]] = set()

    def _key(self, name: str) -> str:
        return str(PurePosixPath(self.address.path, name))

    def _list(self) -> dict[str, RemoteFile]:
        prefix = f"{self.address.path}/" if self.address.path else ""
        return {name.removeprefix(prefix): file for name, file in patiently(self.bucket.listing).files.items()}

    def _content(self, name: str, file: RemoteFile) -> bytes:
        return patiently(lambda: b"".join(self.bucket.read(None, self._key(name), file, 0, file.bytes)))

    def _inspect(self) -> tuple[dict[str, RemoteFile], str | None]:
        """Return the objects present, and the release id in the pointer. Raise if there is anything but releases."""
        present, current = self._list(), None
        foreign = [name for name in present if not (POINTER.fullmatch(name) or IN_A_RELEASE.fullmatch(name))]
        if self.pointer in present:
            with suppress(ValueError, KeyError, TypeError):
                current = json.loads(self._content(self.pointer, present[self.pointer]))["id"]
            foreign += [] if RELEASE_ID.fullmatch(str(current)) else [self.pointer]
        if foreign:
            raise UserError(
                f"{self.address} holds something other than releases ({some(foreign)}), so nothing was sent. "
                "Push to a folder of its own."
            )
        return present, current

    def _survey(self) -> tuple[dict[str, RemoteFile], str | None, list[str], list[str]]:
        """Return what `_inspect` does, and the files to send and to remove. Raise if they are someone else's."""
        present, current = self._inspect()
        manifest = f"{self.home}/{current}/{MANIFEST}"
        if current and current not in self.sealed.relatives and manifest in present and not self.allowed.replace:
            refuse_other_dataset(self.sealed, self.address, current, [self._content(manifest, present[manifest])])
        changed, stale = self._changed(list(self.sealed.hashes), present), self._stale(present)
        # Before SHA256SUMS is there, a file that differs is from a push that failed.
        is_complete = f"{self.folder}/{SUMS}" in present
        edited = [name for name in changed if is_complete and f"{self.folder}/{name}" in present]
        if not self.allowed.overwrite:
            refuse_foreign_files(self.address, stale, edited, can_keep=False)
        return present, current, changed, stale

    def _is_there(self, name: str, present: dict[str, RemoteFile]) -> bool:
        """Whether the bucket has this file intact. If the ETag cannot prove that, the object is read back."""
        file, key = present.get(f"{self.folder}/{name}"), self._key(f"{self.folder}/{name}")
        if file is None or file.bytes != self.sealed.size_of(name):
            return False
        if (name, file) in self._proved:
            return True
        is_right = file.has_hash and file.matches(self.sealed.root / name)
        if is_right := is_right or patiently(lambda: self.bucket.sha256_of(key, file)) == self.sealed.hashes[name]:
            self._proved.add((name, file))
        return is_right

    def _changed(self, names: list[str], present: dict[str, RemoteFile]) -> list[str]:
        verdicts = in_order(lambda name: self._is_there(name, present), names, FILES_AT_ONCE)
        return [name for name, is_there in zip(names, verdicts, strict=True) if not is_there]

    def _stale(self, present: dict[str, RemoteFile]) -> list[str]:
        inside = (name for name in present if name.startswith(f"{self.folder}/"))
        return [name for name in inside if name.removeprefix(f"{self.folder}/") not in self.sealed.hashes]

    def _originals(self, names: list[str], present: dict[str, RemoteFile], current: str | None) -> dict[str, str]:
        """Map each file that the bucket's current release also has to that object, for a server-side copy."""
        folder = f"{self.home}/{current}"
        if current == self.sealed.id or (sums := f"{folder}/{SUMS}") not in present:
            return {}
        listed = sorted(listed_in(self._content(sums, present[sums])))
        known = {sha256: f"{folder}/{name}" for name, sha256 in listed if f"{folder}/{name}" in present}
        small = (name for name in names if self.sealed.size_of(name) <= LARGEST_COPY)
        return {name: known[self.sealed.hashes[name]] for name in small if self.sealed.hashes[name] in known}

    def _steps(self, changed: list[str], stale: list[str], originals: dict[str, str]) -> list[str]:
        copying = [f"copy {amount(map(self.sealed.size_of, originals))} within the bucket"] if originals else []
        return [*self.sealed.transfer([name for name in changed if name not in originals], stale), *copying]

    def describe(self) -> list[str]:
        present, current, changed, stale = self._survey()
        steps = self._steps(changed, stale, self._originals(changed, present, current))
        return [*steps, f"point {self.pointer} at {self.folder}"]

    def run(self) -> str:
        try:
            present, current, changed, stale = self._survey()
            originals = self._originals(changed, present, current)
            warn(f"The push will {', and '.join(self._steps(changed, stale, originals))}.")
            if stale:
                self._request(self.bucket.store.delete, [self._key(name) for name in stale])
            self._send([name for name in changed if name != SUMS], originals)
            self._send([name for name in changed if name == SUMS], {})  # it marks the folder as complete
            if current != self.sealed.id:
                patiently(lambda: self._point(present.get(self.pointer)))
        except ChangedError as error:
            raise UserError(f"{error} Another push may be running. Run this one again afterwards.") from error
        return f"{self.address}/{self.folder}, which {self.pointer} now names"

    def _request(self, method: Any, *arguments: Any) -> None:
        def once() -> None:
            with self.bucket.asking():
                method(*arguments)

        patiently(once)

    def _send(self, names: list[str], originals: dict[str, str]) -> None:
        def send(name: str) -> None:
            key = self._key(f"{self.folder}/{name}")
            if name in originals:
                self._request(self.bucket.store.copy, self._key(originals[name]), key)
            else:
                uploads.put(key, self.sealed.root / name)

        if not names:
            return
        uploads = Uploads(self.bucket, (self.sealed.size_of(name) for name in names if name not in originals))
        list(with_progress(in_order(send, names, FILES_AT_ONCE), len(names), f"{self.address}, files", warn))
        wrong = self._changed(names, self._list())
        if wrong and not originals.keys() >= set(wrong):
            raise UserError(
                f"After the upload, {self.address} differs from the release in {some(wrong)}. "
                f"{self.pointer} was not changed. Run the push again."
            )
        self._send(wrong, {})  # these were copied from damaged objects, so upload them instead

    def _point(self, before: RemoteFile | None) -> None:
        """Write the pointer file. The write is conditional, so that one of two concurrent pushes fails."""
        key = self._key(self.pointer)
        content = json.dumps({"format_version": 1, "id": self.sealed.id, "path": self.folder}, indent=2) + "\n"
        try:
            with self.bucket.asking():
                mode: Any = {"e_tag": before.digest} if before else "create"
                # Google Cloud Storage needs the object's version for the condition, and a listing lacks it.
                found = self.bucket.store.get(key, options={"if_match": before.digest}) if before else None
                if found and (version := found.meta["version"]):
                    mode["version"] = version
                self.bucket.store.put(key, content.encode(), mode=mode)
        except ChangedError:
            if self._inspect()[1] != self.sealed.id:  # if it names this release, a write that timed out succeeded
                raise
