"""Remembers the hashes that were taken outside of jobs, so that a touched file is hashed only once."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from episeal.model.record import FileState
from episeal.storage import files
from episeal.storage.results import Results
from episeal.storage.upgrade import upgraded_ledger


class _Saved(BaseModel):
    format_version: Literal[2] = 2
    files: dict[str, FileState]
    damaged_releases: list[str]


class Ledger:
    """Checksums that were computed outside of jobs, and the damage that `audit` found.

    Through it, a build learns of damage in an older release, or in a file whose size and time are unchanged. Only a run
    that holds the dataset's lock may save it.
    """

    def __init__(self, results: Results) -> None:
        self._path = results.launch_folder / "ledger.json"
        try:
            saved = _Saved.model_validate(upgraded_ledger(json.loads(self._path.read_bytes())))
        except (FileNotFoundError, ValueError, TypeError):
            saved = _Saved(files={}, damaged_releases=[])
        self._seen, self.damaged_releases = saved.files, saved.damaged_releases
        self._changed = False

    def note_damaged_releases(self, names: list[str]) -> None:
        self._changed |= names != self.damaged_releases
        self.damaged_releases = names

    def holds(self, path: Path, expected: FileState, *, source: bool = False) -> bool:
        """Whether a file has the expected content. It is hashed unless its size and time are unchanged."""
        seen = self._seen.get(str(path))
        known = seen if seen and files.is_untouched(path, seen, source=source) else expected
        if known.sha256 == expected.sha256 and files.is_untouched(path, known, source=source):
            return True
        if not path.is_file() or path.stat().st_size != expected.bytes:
            return False
        return self.note(path, files.state_of(path, source=source), expected)

    def note(self, path: Path, found: FileState, expected: FileState) -> bool:
        if found == expected:
            self._changed |= self._seen.pop(str(path), None) is not None
        else:
            self._seen[str(path)], self._changed = found, True
        return found.sha256 == expected.sha256

    def save(self) -> None:
        if self._changed:
            existing = {path: state for path, state in self._seen.items() if Path(path).exists()}
            files.write_json(self._path, _Saved(files=existing, damaged_releases=self.damaged_releases))
