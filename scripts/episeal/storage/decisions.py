"""What builds remember of decisions that name an episode by its number: the episode that each was made for."""

from contextlib import closing, suppress
from typing import Literal

from pydantic import BaseModel

from episeal.model.findings import UserError
from episeal.model.manifest import episode_id
from episeal.model.names import matches_record, suggestion
from episeal.storage import files, locks
from episeal.storage.results import Results


class Identity(BaseModel, frozen=True):
    """An episode's fingerprint, and the numbers of all episodes of its record that have it."""

    fingerprint: str
    twins: tuple[int, ...] = ()


class Binding(BaseModel):
    """One decision. `what` is a checksum of what it says, and `meant` is the episode that it was made for.

    If a build stopped because another episode had that number, that is `found`.
    """

    record: str
    number: int
    what: str
    meant: Identity
    found: Identity | None = None


class Bindings(BaseModel):
    """`faulty` has the fingerprints of the episodes that the last build named in its faults, by episode id."""

    format_version: Literal[1] = 1
    decisions: list[Binding] = []
    faulty: dict[str, str] = {}

    @property
    def is_disputed(self) -> bool:
        return any(binding.found is not None for binding in self.decisions)


def load_bindings(results: Results) -> Bindings:
    """Without them, a decision is compared with the last release, which can only stop more builds."""
    with suppress(FileNotFoundError, ValueError):
        return Bindings.model_validate_json(results.bindings.read_bytes())
    return Bindings()


def save_bindings(results: Results, bindings: Bindings) -> None:
    if bindings != load_bindings(results):
        files.write_text(results.bindings, bindings.model_dump_json(), durable=True)


def confirm_numbers(results: Results, patterns: list[str]) -> list[str]:
    """Tie the disputed decisions on some records to the episodes that the last build found. Return their ids."""
    with closing(locks.claim(results, "confirm")):
        bindings, confirmed = load_bindings(results), []
        disputed = [binding for binding in bindings.decisions if binding.found]
        for pattern in patterns:
            if not any(matches_record(pattern, binding.record) for binding in disputed):
                hint = suggestion(pattern, dict.fromkeys(binding.record for binding in disputed))
                raise UserError(f"No build of {results.name} has stopped at a decision on `{pattern}`: {hint}")
        for binding in disputed:
            if binding.found and any(matches_record(pattern, binding.record) for pattern in patterns):
                binding.meant = binding.found
                binding.found = None
                confirmed.append(episode_id(binding.record, binding.number))
        save_bindings(results, bindings)
    return list(dict.fromkeys(confirmed))
