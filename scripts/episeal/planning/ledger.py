"""Remembers the hashes that were taken outside of jobs, so that a touched file is hashed only once."""

from pathlib import Path

from pydantic import TypeAdapter

from episeal.model.record import FileState
from episeal.storage import files
from episeal.storage.results import Results

ENTRIES = TypeAdapter(dict[str, FileState])


class Ledger:
    """It is also how a build learns of damage that `audit` found under an unchanged size and time."""

    def __init__(self, results: Results) -> None:
        self._path = results.launch_folder / "ledger.json"
        try:
            self._seen = ENTRIES.validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValueError):
            self._seen = {}
        self._changed = False

    def holds(self, path: Path, expected: FileState, *, source: bool = False) -> bool:
        """Whether a file has the expected content. It is hashed unless size and time vouch for it."""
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
            files.write_text(self._path, ENTRIES.dump_json(existing).decode())
