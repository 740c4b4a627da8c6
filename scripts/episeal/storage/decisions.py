"""What builds remember of decisions that name an episode by its number: the episode that each was made for."""

from typing import Literal

from pydantic import BaseModel

from episeal.storage import files
from episeal.storage.results import Results


class Identity(BaseModel, frozen=True):
    """An episode's fingerprint. If several of its record have it, `twins` counts them, and `numbers` hashes theirs."""

    fingerprint: str
    twins: int = 0
    numbers: str = ""


class Binding(BaseModel):
    """One decision. `says` is a checksum of what it says, and `meant` is the episode that it was made for.

    If a build stopped because another episode had that number, that is `found`. `has_cell` says that the
    decision is a row with a fingerprint.
    """

    record: str
    number: int
    says: str
    meant: Identity
    found: Identity | None = None
    has_cell: bool = False


class FileBinding(BaseModel, frozen=True):
    """A file that a recipe's `key` names as a record, with a checksum of its content."""

    key: str
    says: str
    record: str
    checksum: str
    is_gone: bool = False


class Bindings(BaseModel):
    """`faulty` has the fingerprints of the episodes that the last build named in its faults, by episode id.

    `moved_files` are the records among `files` at which the last build stopped, and `sheet` is what it read.
    """

    format_version: Literal[1] = 1
    decisions: list[Binding] = []
    faulty: dict[str, str] = {}
    files: list[FileBinding] = []
    moved_files: list[str] = []
    sheet: str = ""
    sheet_sha256: str = ""

    @property
    def is_disputed(self) -> bool:
        return bool(self.moved_files) or any(binding.found is not None for binding in self.decisions)


def load_bindings(results: Results) -> Bindings:
    """Without them, a decision is compared with the last release, which can only stop more builds."""
    return files.load_if_sound(Bindings, results.bindings) or Bindings()


def save_bindings(results: Results, bindings: Bindings) -> None:
    if bindings != load_bindings(results):
        files.write_text(results.bindings, bindings.model_dump_json(), durable=True)
