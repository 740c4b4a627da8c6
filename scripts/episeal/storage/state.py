"""The state that a finished build leaves for the next. It holds no recipe model, so no change of keys can spoil it."""

from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import pydantic_core
from pydantic import BaseModel

from episeal.model.findings import UserError
from episeal.model.record import FileState
from episeal.storage import files
from episeal.storage.plan import Batch, Plan
from episeal.storage.results import Results
from episeal.storage.upgrade import upgraded_state

VERSION = 3


class ReleasedRecord(BaseModel):
    """A record of the newest release. `identity` is empty once the record is discarded. `sha256` is its own."""

    path: str
    identity: str
    sha256: str = ""
    is_archived: bool
    ships: bool
    source_files: int


class State(BaseModel):
    """The newest release, and what it was made from.

    `report` is the checksum of report.html. `cached` has the keys of the cache entries that the release uses. `run`,
    `batches` and `merge_jobs` are the jobs that a run with nothing to do shows to Snakemake.
    """

    format_version: Literal[3] = 3
    release: str
    key: str = ""
    settings_key: str = ""
    report: str = ""
    previous: str | None
    run: str
    batches: list[Batch] = []
    merge_jobs: int = 0
    records: dict[str, ReleasedRecord]
    cached: list[str] = []
    files: dict[str, FileState]
    plan: dict[str, Any] = {}

    @property
    def identities(self) -> dict[str, str]:
        return {record_id: record.identity for record_id, record in self.records.items()}

    @cached_property
    def last_plan(self) -> Plan | None:
        """The plan of that build, or None if this version cannot read its recipe. No guard may depend on it."""
        with suppress(ValueError):
            return Plan.model_validate_json(pydantic_core.to_json(self.plan))
        return None


def load_state(results: Results) -> State | None:
    """Return the state, or None if it is absent or damaged. `is_state_lost` tells that from a first build."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        content = pydantic_core.from_json(results.state.read_bytes())
        if content["format_version"] > VERSION:
            raise UserError(f"A newer version of episeal wrote {results.state}. Upgrade episeal.")
        return State.model_validate(upgraded_state(content))
    return None


def is_state_lost(results: Results, state: State | None) -> bool:
    return state is None and (results.state.exists() or results.link.is_symlink())


def save_state(results: Results, state: State) -> None:
    files.write_text(results.state, state.model_dump_json(), durable=True)
