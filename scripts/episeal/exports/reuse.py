"""Lets an export link unchanged files from the last export, instead of writing them again."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from episeal.storage import files
from episeal.storage.ledger import Ledger
from episeal.storage.plan import ExportState, MadeFile


class EarlierFiles:
    """The files of the last export that a new export can link.

    `made` collects the new export's files by cache key, for its state. `hashes` has the checksums of the linked files.
    """

    def __init__(self, state: ExportState | None, home: Path, ledger: Ledger, key_of: Callable[[Any], str]) -> None:
        self._state, self._home, self._ledger, self._key_of = state, home, ledger, key_of
        self.made: dict[str, MadeFile] = {}
        self.hashes: dict[str, str] = {}

    def link(self, content: Any, staging: Path, name: str) -> MadeFile | None:
        """Links the file that was made from the same `content`, if it is intact. It may have had another name."""
        state, key = self._state, self._key_of(content)
        if state is None or (made := state.made.get(key)) is None or made.name not in state.files:
            return None
        path, sealed = self._home / state.release / made.name, state.files[made.name]
        if not self._ledger.holds(path, sealed):
            return None
        files.share(path, staging / name)
        self.made[key], self.hashes[name] = made._replace(name=name), sealed.sha256
        return made

    def note(self, content: Any, name: str, note: str | None = None) -> None:
        self.made[self._key_of(content)] = MadeFile(name, note)
