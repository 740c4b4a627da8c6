"""Finished pieces of work, by cache key: parts of records, data files and joined videos."""

import threading
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from episeal.model.record import FileState, digest_of
from episeal.storage import files
from episeal.storage.ledger import Ledger
from episeal.storage.results import Results


class _Entry(BaseModel):
    """A cache entry. `sha256` covers its key, file names and checksums, so an edited or moved entry is ignored."""

    format_version: Literal[1] = 1
    run: str
    files: dict[str, FileState]
    sha256: str


def _digest(key: str, states: dict[str, FileState]) -> str:
    return digest_of([key, {name: state.sha256 for name, state in states.items()}])


class Cache:
    """Maps cache keys to files in the store. With `afresh`, only the entries of this run are used."""

    def __init__(self, results: Results, run: str, *, afresh: bool = False) -> None:
        self._results, self._run, self._afresh = results, run, afresh
        self.ledger, self._lock = Ledger(results), threading.Lock()

    def _entry(self, key: str) -> _Entry | None:
        try:
            entry = _Entry.model_validate_json(self._results.cached(key).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return entry if entry.sha256 == _digest(key, entry.files) else None

    def listed(self, key: str) -> dict[str, FileState]:
        """Return the entry's files, without checking that they are intact."""
        entry = self._entry(key)
        return entry.files if entry else {}

    def get(self, key: str) -> dict[str, FileState] | None:
        """Return the entry's files, if all of them are intact."""
        entry = self._entry(key)
        if entry is None or (self._afresh and entry.run != self._run):
            return None
        return entry.files if all(map(self.holds, entry.files.values())) else None

    def is_of_this_run(self, key: str) -> bool:
        return bool((entry := self._entry(key)) and entry.run == self._run)

    def holds(self, state: FileState) -> bool:
        with self._lock:
            return self.ledger.holds(self.path(state), state)

    def path(self, state: FileState) -> Path:
        return self._results.stored(state.sha256)

    def put(self, key: str, states: dict[str, FileState]) -> None:
        """Add an entry. Its files are flushed first, since later runs trust their size and modification time."""
        files.flush(map(self.path, states.values()))
        entry = _Entry(run=self._run, files=states, sha256=_digest(key, states))
        files.write_text(self._results.cached(key), entry.model_dump_json())
