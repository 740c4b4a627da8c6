"""What one record became, and from which bytes: the content of `records/<id>.json`."""

import hashlib
import json
from typing import Any, Literal

from pydantic import BaseModel

from episeal.model.findings import Finding, having

LICENCES = "licenses/"  # where a record keeps its source's licence files


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class FileState(BaseModel, frozen=True):
    """A file's hash, and the size and time at which it was taken."""

    sha256: str
    bytes: int
    changed_ns: int


class EpisodeOutcome(BaseModel, frozen=True):
    """One episode of the source. The record's findings say why it was not kept, unless a filter left it out."""

    number: int
    frames: int | None
    kept: bool
    filtered: str | None = None

    @property
    def is_lost(self) -> bool:
        return not self.kept and self.filtered is None


class Record(BaseModel):
    """`key` covers the settings, the version of the steps and the libraries. `files` lie in the store.
    `payload` belongs to the dataset's kind, and is null where nothing of the record ships.
    `done_by` names what did its `encoding` and `decoding`."""

    format_version: Literal[1] = 1
    id: str
    status: Literal["converted", "partial", "filtered", "rejected"] = "rejected"
    source: str
    key: str
    settings: dict[str, Any]
    libraries: dict[str, str]
    run: str = ""
    built_at: str = ""
    done_by: dict[str, list[str]] = {}
    seconds: float = 0
    origin: dict[str, Any] = {}
    source_files: dict[str, FileState] = {}
    not_carried: list[str] = []
    ignored: list[str] = []
    files: dict[str, FileState] = {}
    episodes: list[EpisodeOutcome] = []
    findings: list[Finding] = []
    payload: dict[str, Any] | None = None

    @property
    def faults(self) -> list[Finding]:
        return having("fault", self.findings)

    @property
    def is_gpu_encoded(self) -> bool:
        return any(name.endswith("_nvenc") for name in self.done_by.get("encoding", ()))

    def credit(self, work: str, name: str) -> None:
        self.done_by[work] = sorted({*self.done_by.get(work, ()), name})

    @property
    def identity(self) -> str:
        """Equal for two records exactly when they give a release the same bytes."""
        hashes = [{name: state.sha256 for name, state in files.items()} for files in (self.source_files, self.files)]
        volatile = {"source", "run", "built_at", "done_by", "seconds", "ignored", "source_files", "files"}
        return digest_of([self.model_dump(mode="json", exclude=volatile), hashes])
