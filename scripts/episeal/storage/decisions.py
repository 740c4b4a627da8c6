"""What builds remember of decisions that name an episode by its number: the episode that each was made for."""

from contextlib import closing, suppress
from typing import Literal

from pydantic import BaseModel

from episeal.model.findings import UserError
from episeal.model.names import matches_record, suggestion
from episeal.storage import files, locks
from episeal.storage.results import Results


class Identity(BaseModel, frozen=True):
    """An episode's fingerprint. If several of its record have it, `twins` counts them, and `numbers` hashes theirs."""

    fingerprint: str
    twins: int = 0
    numbers: str = ""


class Binding(BaseModel):
    """One decision. `says` is a checksum of what it says, and `meant` is the episode that it was made for.

    If a build stopped because another episode had that number, that is `found`.
    """

    record: str
    number: int
    says: str
    meant: Identity
    found: Identity | None = None


class FileBinding(BaseModel, frozen=True):
    """A file that a recipe's `key` names as a record, with a checksum of its content."""

    key: str
    says: str
    record: str
    checksum: str


class Bindings(BaseModel):
    """`faulty` has the fingerprints of the episodes that the last build named in its faults, by episode id.

    `moved_files` are the records among `files` at which the last build stopped.
    """

    format_version: Literal[1] = 1
    decisions: list[Binding] = []
    faulty: dict[str, str] = {}
    files: list[FileBinding] = []
    moved_files: list[str] = []

    @property
    def is_disputed(self) -> bool:
        return bool(self.moved_files) or any(binding.found is not None for binding in self.decisions)


def load_bindings(results: Results) -> Bindings:
    """Without them, a decision is compared with the last release, which can only stop more builds."""
    with suppress(FileNotFoundError, ValueError):
        return Bindings.model_validate_json(results.bindings.read_bytes())
    return Bindings()


def save_bindings(results: Results, bindings: Bindings) -> None:
    if bindings != load_bindings(results):
        files.write_text(results.bindings, bindings.model_dump_json(), durable=True)


def confirm_numbers(results: Results, patterns: list[str]) -> list[str]:
    """Tie the disputed decisions on some records to what the last build found there. Return the records."""
    with closing(locks.claim(results, "confirm")):
        bindings = load_bindings(results)
        disputed = [*(binding.record for binding in bindings.decisions if binding.found), *bindings.moved_files]
        chosen: set[str] = set()
        for pattern in patterns:
            if not (matches := {record for record in disputed if matches_record(pattern, record)}):
                hint = suggestion(pattern, dict.fromkeys(disputed))
                raise UserError(f"No build of {results.name} has stopped at a decision on `{pattern}`: {hint}")
            chosen |= matches
        for binding in bindings.decisions:
            if binding.found and binding.record in chosen:
                binding.meant = binding.found
                binding.found = None
        bindings.files = [binding for binding in bindings.files if binding.record not in chosen]
        save_bindings(results, bindings)
    return sorted(chosen)
