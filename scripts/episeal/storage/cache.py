"""Finished pieces of work, by cache key: video files and what is known of them, parts of records, and data files.

All datasets of a project share it. A dataset links each file that it uses into its own store, so a variant takes
little space, and nothing that another dataset removes or repairs is lost to it: files are replaced, never rewritten.
"""

import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from episeal.model.record import FileState, digest_of
from episeal.storage import files
from episeal.storage.ledger import Ledger
from episeal.storage.results import Results


class _Entry(BaseModel):
    """A cache entry. `sha256` covers its key and its content, so an edited or moved entry is ignored."""

    format_version: Literal[1] = 1
    run: str
    files: dict[str, FileState]
    note: str = ""
    sha256: str = ""

    def digest(self, key: str) -> str:
        hashes = {name: state.sha256 for name, state in self.files.items()}
        return digest_of([key, hashes, self.note])


def _load(results: Results, key: str) -> _Entry | None:
    entry = files.load_if_sound(_Entry, results.cached(key))
    return entry if entry and entry.sha256 == entry.digest(key) else None


def _share_if_intact(original: Path, path: Path) -> bool:
    """`path` has its checksum as its name. A damaged file never gets that name, and a user's link is not followed."""
    if original.is_symlink():
        return False
    partial = files.partial_in(path.parent)
    try:
        files.share(original, partial)
        if is_intact := files.has_hash(partial, path.name):
            partial.replace(path)
        return is_intact
    finally:
        partial.unlink(missing_ok=True)


class Cache:
    """Maps cache keys to files in the store. With `afresh`, only this dataset's entries of this run are used.

    `added` are the keys that were put through this object.
    """

    def __init__(self, results: Results, run: str, *, afresh: bool = False) -> None:
        self._results = results
        self._run = run
        self._afresh = afresh
        self._lock = threading.Lock()
        self.ledger = Ledger(results)
        self.added: list[str] = []

    @cached_property
    def _others(self) -> list[Results]:
        return self._results.others()

    def listed(self, key: str) -> dict[str, FileState]:
        """Return the entry's files, without checking that they are intact."""
        entry = _load(self._results, key)
        return entry.files if entry else {}

    def note(self, key: str) -> str:
        entry = _load(self._results, key)
        return entry.note if entry else ""

    def get(self, key: str) -> dict[str, FileState] | None:
        """Return the entry's files, if all of them are intact."""
        entry = _load(self._results, key)
        if entry and (entry.run == self._run or not self._afresh) and all(map(self.holds, entry.files.values())):
            return entry.files
        for other in () if self._afresh else self._others:
            with suppress(OSError):  # it may be another user's, or be pruned at this moment
                if (states := self._take_from(other, key)) is not None:
                    return states
        return None

    def recall(self, key: str, model: type[files.Model]) -> files.Model | None:
        """Return what `remember` was given."""
        return None if self.get(key) is None else model.model_validate_json(self.note(key))

    def remember(self, key: str, content: BaseModel) -> None:
        """Add an entry that has no files."""
        self.put(key, {}, content.model_dump_json())

    def _take_from(self, other: Results, key: str) -> dict[str, FileState] | None:
        """Add another dataset's entry to this one. Its files are hashed, as only that dataset's audits know them."""
        if (entry := _load(other, key)) is None:
            return None
        states = {}
        for name, state in entry.files.items():
            path = self.path(state)
            if not (files.has_hash(path, state.sha256) or _share_if_intact(other.stored(state.sha256), path)):
                return None
            states[name] = files.state_of(path, sha256=state.sha256)
        self.put(key, states, entry.note)
        return states

    def is_of_this_run(self, key: str) -> bool:
        entry = _load(self._results, key)
        return entry is not None and entry.run == self._run

    def holds(self, state: FileState) -> bool:
        with self._lock:
            return self.ledger.holds(self.path(state), state)

    def path(self, state: FileState) -> Path:
        return self._results.stored(state.sha256)

    def put(self, key: str, states: dict[str, FileState], note: str = "") -> None:
        """Add an entry. Its files are flushed first, since later runs trust their size and modification time."""
        files.flush(map(self.path, states.values()))
        entry = _Entry(run=self._run, files=states, note=note)
        entry.sha256 = entry.digest(key)
        files.write_text(self._results.cached(key), entry.model_dump_json())
        self.added.append(key)

    def withdraw(self, keys: list[str]) -> None:
        for key in keys:
            self._results.cached(key).unlink(missing_ok=True)
