"""What one record became, and from which bytes: the content of `records/<id>.json`."""

import hashlib
import json
from collections import defaultdict
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.dataclasses import dataclass

from episeal.model.account import Account
from episeal.model.findings import Finding, counted, having
from episeal.model.scope import Scope

LICENCES = "licenses/"  # where a record keeps its source's licence files
BY_NUMBER = "the recipe or the review sheet leaves it out"  # a record cannot tell which; the gate decides
PART = "part.json"
EPISODES = "episodes.arrow"
ROWS = "rows.parquet"
TRACES = "traces.parquet"
TRACE_VERSION = 1  # raise it when a clip would get another trace. It is here as the planner must not load NumPy
PART_EPISODES = 1000  # the most in one part


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def part_folder(first_episode: int) -> str:
    return f"parts/{first_episode:06d}/"


def is_gpu_encoded(done_by: dict[str, list[str]]) -> bool:
    return any(name.endswith("_nvenc") for name in done_by.get("encoding", ()))


class FileState(BaseModel, frozen=True):
    """A file's checksum, with the file's size and change time when it was computed."""

    sha256: str
    bytes: int
    changed_ns: int


@dataclass(frozen=True, slots=True, kw_only=True)  # a job holds one for each episode, and a model would take 1 kB
class EpisodeOutcome:
    """One episode of the source. The record's findings say why it was not kept, unless a filter left it out.

    `fingerprint` identifies it in its source, whatever the recipe. It is None if the episode was not read.
    `labels` are the source's own, as it has them.
    """

    number: int
    frames: int | None
    kept: bool
    filtered: str | None = None
    fingerprint: str | None = Field(default=None, exclude_if=lambda fingerprint: fingerprint is None)
    labels: dict[str, bool | int | float | str] = Field(default_factory=dict, exclude_if=lambda labels: not labels)

    @property
    def is_lost(self) -> bool:
        return not self.kept and self.filtered is None


class PartEntry(BaseModel, frozen=True):
    """A range of a record's episodes, by their numbers, and its cache key."""

    first: int
    last: int
    key: str


class Record(BaseModel):
    """The result of converting one recording.

    `key` covers the settings, the version of the steps and the libraries. `files` are in the store. The content of
    `payload` depends on the dataset's kind; it is null if nothing of the record is released. `done_by` names what did
    the `encoding` and `decoding`. With `is_recipe_mistake`, it was rejected because of the recipe, not the source.

    `dropped` has a checksum of each episode that was excluded by number, so that its copies can be recognised.
    `source_id` changes when the source's content does. The episodes of a `lerobot` record are in its `parts`.
    `sha256` covers the rest of the record. `replaced_in` is the run that set the record aside, under a new id.
    `account` says what its settings came to, if they were compiled.
    """

    format_version: Literal[1, 2, 3] = 3
    id: str
    status: Literal["converted", "partial", "filtered", "rejected"] = "rejected"
    source: str
    scope: Scope | None = Field(None, exclude_if=lambda scope: scope is None)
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
    account: Account | None = Field(None, exclude_if=lambda account: account is None)
    dropped: dict[int, str] = {}
    is_recipe_mistake: bool = False
    source_id: str = ""
    parts: list[PartEntry] = []
    replaced_in: str = ""
    sha256: str = ""

    @property
    def faults(self) -> list[Finding]:
        return having("fault", self.findings)

    @property
    def kept_episodes(self) -> int:
        return sum(episode.kept for episode in self.episodes)

    @property
    def described(self) -> str:
        return f"{self.id}, with {counted(self.kept_episodes, 'episode')} from {self.source}"

    @property
    def is_gpu_encoded(self) -> bool:
        return is_gpu_encoded(self.done_by)

    def content_hash(self) -> str:
        """Hash the record without its default values, so that a later version can add a key."""
        content = self.model_dump_json(exclude={"sha256", "format_version"}, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()


def credited(*credits: dict[str, list[str]]) -> dict[str, list[str]]:
    """Merge several values of `done_by`."""
    names: dict[str, set[str]] = defaultdict(set)
    for done_by in credits:
        for work, own in done_by.items():
            names[work].update(own)
    return {work: sorted(own) for work, own in names.items() if own}
