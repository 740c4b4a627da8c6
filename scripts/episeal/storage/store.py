"""The files of records and of the cache, kept under their hashes. A file here never changes once written."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from episeal.model.findings import UserError
from episeal.model.record import FileState
from episeal.storage import files
from episeal.storage.results import Results


class StoredFiles:
    """The files of one record or cache entry, by name."""

    def __init__(self, results: Results, scratch: Path, states: dict[str, FileState]) -> None:
        self._results, self._scratch, self.states = results, scratch, dict(states)

    def path(self, name: str) -> Path:
        return self._results.stored(self.states[name].sha256)

    @contextmanager
    def creating(self, name: str) -> Iterator[Path]:
        self._scratch.mkdir(parents=True, exist_ok=True)
        partial = files.partial_in(self._scratch)
        try:
            yield partial
            self.take(name, partial)
        finally:
            partial.unlink(missing_ok=True)

    def write(self, name: str, content: BaseModel) -> None:
        with self.creating(name) as path:
            path.write_text(content.model_dump_json(), encoding="utf-8")

    def take(self, name: str, finished: Path) -> None:
        """Move a file from the scratch folder into the store."""
        self._keep(name, finished, files.sha256_of(finished))

    def _keep(self, name: str, finished: Path, sha256: str) -> None:
        if not self.reuse(name, sha256):
            path = self._results.stored(sha256)
            files.make_read_only(finished)
            files.move(finished, path, {"": sha256})
            self.states[name] = files.state_of(path, sha256=sha256)

    def copy(self, name: str, original: Path, sha256: str) -> None:
        """Copy a source's file; `read_back` must then verify it. With a link, a change to one would reach the other."""
        if not self.reuse(name, sha256):
            with files.replacing(path := self._results.stored(sha256)) as partial:
                shutil.copyfile(original, partial)
                files.make_read_only(partial)
            self.states[name] = files.state_of(path, sha256=sha256)

    def copy_and_hash(self, name: str, original: Path) -> str:
        """Like `copy`, for a file whose checksum is not known yet. Read the original once, and return its checksum."""
        self._results.store.mkdir(parents=True, exist_ok=True)
        partial = files.partial_in(self._results.store)
        try:
            sha256 = files.copy_and_hash(original, partial)
            self._keep(name, partial, sha256)
        finally:
            partial.unlink(missing_ok=True)
        return sha256

    def read_back(self, name: str) -> None:
        if not self.reuse(name, self.states[name].sha256):
            self.path(name).unlink(missing_ok=True)
            raise UserError(
                f"The copy of {name} at {self.path(name)} differs from the original. Check the disk, and run again."
            )

    def reuse(self, name: str, sha256: str) -> bool:
        """Use the stored file with this checksum if it is intact, so that releases keep sharing it."""
        path = self._results.stored(sha256)
        if intact := files.has_hash(path, sha256):
            files.make_read_only(path)
            self.states[name] = files.state_of(path, sha256=sha256)
        return intact
