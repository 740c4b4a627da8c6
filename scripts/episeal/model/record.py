"""What one record became, and from which bytes: the content of `records/<id>.json`."""

import hashlib
import json
from typing import Any, Literal

from pydantic import BaseModel

from episeal.model.findings import Finding, having

LICENCES = "licenses/"  # where a record keeps its source's licence files
BY_NUMBER = "the recipe or the review sheet leaves it out"  # a record cannot tell which, and the gate says it
PART_EPISODES = 1000  # the most in one part of a large record


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def is_gpu_encoded(done_by: dict[str, list[str]]) -> bool:
    return any(name.endswith("_nvenc") for name in done_by.get("encoding", ()))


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


class PartEntry(BaseModel, frozen=True):
    """A range of a large record's episodes, by their numbers, and its cache key."""

    first: int
    last: int
    key: str


class Record(BaseModel):
    """`key` covers the settings, the version of the steps and the libraries. `files` lie in the store.
    `payload` belongs to the dataset's kind, and is null where nothing of the record ships.
    `done_by` names what did its `encoding` and `decoding`. With `is_recipe_mistake`, the recipe rejected it and
    not its source. `dropped` has a digest of each episode that was excluded by number, so that its copies are known.
    `source_id` changes when the source's content does. A large record has `parts`, and a small one none.
    `sha256` covers the rest of the record; format version 1 has none."""

    format_version: Literal[1, 2] = 2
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
    dropped: dict[int, str] = {}
    is_recipe_mistake: bool = False
    source_id: str = ""
    parts: list[PartEntry] = []
    sha256: str = ""

    @property
    def faults(self) -> list[Finding]:
        return having("fault", self.findings)

    @property
    def is_gpu_encoded(self) -> bool:
        return is_gpu_encoded(self.done_by)

    def credit(self, work: str, name: str) -> None:
        self.done_by[work] = sorted({*self.done_by.get(work, ()), name})

    def content_hash(self) -> str:
        """Without the defaults, so that a later version can add a key."""
        return hashlib.sha256(self.model_dump_json(exclude={"sha256"}, exclude_defaults=True).encode()).hexdigest()
