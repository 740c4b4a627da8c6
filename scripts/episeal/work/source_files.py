"""The files of a record's source, and their checksums."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from episeal.model.findings import UserError
from episeal.model.record import FileState
from episeal.storage import files


@dataclass(frozen=True)
class SourceFiles:
    """A file is hashed when its checksum is first needed, so that several jobs can share that work.

    `id` changes when the source's content does.
    """

    root: Path
    states: dict[str, FileState]
    id: str

    def path(self, name: str) -> Path:
        return self.root / name if self.root.is_dir() else self.root

    def name_of(self, path: Path) -> str | None:
        """Returns None for a file that is not the source's."""
        name = path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None
        return name if name in self.states else None

    def sha256(self, name: str) -> str:
        if not self.states[name].sha256:
            self.note_hash(name, files.sha256_of(self.path(name)))
        return self.states[name].sha256

    def note_hash(self, name: str, sha256: str) -> None:
        self.states[name] = self.states[name].model_copy(update={"sha256": sha256})

    def require_unchanged(self, names: Iterable[str]) -> None:
        for name in names:
            if not files.is_untouched(self.path(name), self.states[name], source=True):
                raise changed_while_read(self.root, f"the source has changes in {name}")


def changed_while_read(source: Path, change: str) -> UserError:
    return UserError(f"{source} changed while it was read: {change}.\nWait until nothing writes to it, and run again.")
