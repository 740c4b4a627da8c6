"""The state of one release's build, which its steps share."""

import os
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pydantic_core
from pydantic import BaseModel, TypeAdapter

from episeal.formats.lerobot.paths import ROBOTS
from episeal.model.findings import Finding, UserError, having
from episeal.model.layout import LANGUAGE_COLUMNS, PERSISTENT
from episeal.model.record import BY_NUMBER, LICENCES, EpisodeOutcome, FileState, Record
from episeal.recipe.source import Source
from episeal.storage import files, long_json
from episeal.storage.cache import Cache
from episeal.storage.plan import Entry, Plan, load_record
from episeal.storage.store import StoredFiles
from episeal.work.carrying import Carrier

Value = TypeVar("Value")
SECONDS_OF_NFS_CACHE = 60
SHEET_DROPS = "the review sheet drops it"


class Link(NamedTuple):
    """A store file that is linked into a release.

    `record` is the record that wrote it, or None if a merge did. `is_old` means that an earlier run wrote it.
    """

    state: FileState
    record: str | None
    is_old: bool


class RecordSummary(BaseModel):
    """The facts about a record that the merge, the report and the state need."""

    id: str
    identity: str
    status: str
    format: str
    robot_type: str | None
    ships: bool
    has_robots: bool
    held_out_splits: list[str]
    source_files: int
    episodes: int
    kept: int
    lost: int
    frames: int
    filters: dict[str, int]
    repairs: int
    warnings: int
    not_carried: list[str]
    licences: dict[str, FileState]
    language_columns: list[str] = []  # those that it has, or that its subtasks need

    @property
    def is_released(self) -> bool:
        """The gate may leave out all the episodes of a record that ships."""
        return self.ships and (self.kept > 0 or not self.filters)

    @classmethod
    def of(cls, record: Record, identity: str) -> "RecordSummary":
        payload = record.payload or {}
        kept = {episode.number for episode in record.episodes if episode.kept}
        features = set(payload.get("layout", {}).get("features", ()))
        if payload.get("has_subtasks"):
            features.add(PERSISTENT)
        return cls(
            id=record.id,
            language_columns=[name for name in LANGUAGE_COLUMNS if name in features],
            identity=identity,
            status=record.status,
            format=" ".join(str(record.origin.get(key, "")) for key in ("format", "codebase_version")),
            robot_type=payload.get("layout", {}).get("robot_type"),
            ships=record.payload is not None,
            has_robots=bool(payload) and ROBOTS in record.source_files,
            held_out_splits=[name for name, own in payload.get("held_out", {}).items() if not kept.isdisjoint(own)],
            source_files=len(record.source_files),
            episodes=len(record.episodes),
            kept=len(kept),
            lost=sum(episode.is_lost for episode in record.episodes),
            frames=sum(episode.frames or 0 for episode in record.episodes if episode.kept),
            filters=Counter(
                SHEET_DROPS if episode.filtered.startswith(SHEET_DROPS) else episode.filtered
                for episode in record.episodes
                if episode.filtered
            ),
            repairs=len(having("repair", record.findings)),
            warnings=len(having("warning", record.findings)),
            not_carried=record.not_carried[:4],
            licences={name: state for name, state in record.files.items() if name.startswith(LICENCES)},
        )


def _with_reason(episode: EpisodeOutcome, entry: Entry) -> EpisodeOutcome:
    """Adds the user's reason for dropping an episode. Records omit it, so that rewording it converts nothing."""
    if episode.filtered != BY_NUMBER:
        return episode
    reason = "the recipe's `episodes` or `exclude_episodes` leaves it out"
    if (decision := entry.decisions.get(episode.number)) and decision.keep is False:
        reason = f"{SHEET_DROPS}: {decision.reason}" if decision.reason else SHEET_DROPS
    return replace(episode, filtered=reason)


@dataclass
class Build:
    """The build of one release, which is assembled in `staging`.

    `key_of` makes the cache key of a data file or a joined video. `links` has the release's files that are in the
    store, by name. `cached` has the keys of the cache entries that the release uses. Only the gate has `carriers`,
    one for each record.
    """

    plan: Plan
    threads: int = 1
    key_of: Callable[[str], str] = str
    links: dict[str, Link] = field(default_factory=dict)
    cached: list[str] = field(default_factory=list)
    carriers: dict[str, Carrier] = field(default_factory=dict)

    @property
    def staging(self) -> Path:
        return self.plan.folder / "release"

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.plan.results, self.plan.run, afresh=self.plan.remerge)

    def new_files(self) -> StoredFiles:
        """Returns an empty set of files, for one cache entry."""
        return StoredFiles(self.plan.results, self.plan.folder / f"scratch-{uuid.uuid4().hex}", {})

    # Records. The gate reads them all, and writes tables that the later steps stream from.

    def whole_record(self, entry: Entry) -> Record:
        """Loads a record with its payload, retrying if NFS may still show it as missing or stale after a remote job."""
        path, is_new = self.plan.results.record(entry.id), entry.id in self.converted
        deadline = time.monotonic() + SECONDS_OF_NFS_CACHE * (is_new and self.plan.is_queued)
        while True:
            record = load_record(path)
            if record and (entry.is_absent or record.key == entry.key) and (record.run == self.plan.run or not is_new):
                return record
            if time.monotonic() >= deadline:
                raise UserError(f"The record of {entry.id} is missing or damaged. Run a build to convert it again.")
            time.sleep(1)
            with suppress(FileNotFoundError):
                os.listdir(path.parent)  # noqa: PTH208 (listing a folder renews what NFS has cached of it)

    @cached_property
    def converted(self) -> set[str]:
        return {record for batch in self.plan.batches for record in batch.records}

    def gather_records(self, identity_of: Callable[[Record], str]) -> None:
        self.summaries, records, self.carriers = [], [], {}
        for entry in self.plan.entries:
            identity = identity_of(record := self.whole_record(entry))
            record.episodes = [_with_reason(episode, entry) for episode in record.episodes]
            carrier = Carrier(self.plan.dataset, self.plan.source_of(entry))
            record.findings = carrier.relevant(record.findings)
            carrier.origin(record.origin, ships=record.payload is not None)  # so that it notes what it withholds
            self.carriers[record.id] = carrier
            self.summaries.append(RecordSummary.of(record, identity))
            records.append(record.model_copy(update={"payload": None if record.payload is None else {}}))
        self._save_records(records)

    def leave_out(self, reasons: dict[str, dict[int, str]]) -> None:
        """Lists episodes as filtered, although their records hold them. `reasons` are by record and then by number."""
        if not reasons:
            return
        records = list(self.records)
        for place, (entry, record) in enumerate(zip(self.plan.entries, records, strict=True)):
            if not (own := reasons.get(record.id)):
                continue
            record.episodes = [
                replace(episode, kept=False, filtered=own[episode.number]) if episode.number in own else episode
                for episode in record.episodes
            ]
            record.findings = [finding for finding in record.findings if finding.episode not in own]
            whole = record.model_copy(update={"payload": self.whole_record(entry).payload})
            self.summaries[place] = RecordSummary.of(whole, self.summaries[place].identity)
        self._save_records(records)

    def _save_records(self, records: list[Record]) -> None:
        self.records = records
        self.save("summaries", self.summaries)
        long_json.write(self.plan.folder / "records.json", {"records": records})

    def save_withheld(self) -> None:
        self.save(
            "withheld", {record: carrier.withheld for record, carrier in self.carriers.items() if carrier.withheld}
        )

    @cached_property
    def withheld(self) -> dict[str, dict[str, str]]:
        """What is not published of each record: an example of each attribute's value, by its name."""
        return self.load("withheld", dict[str, dict[str, str]])

    @cached_property
    def records(self) -> Sequence[Record]:
        """The records, in the order of the plan's entries. Each released record has an empty payload here."""
        table = long_json.LongJson(self.plan.folder / "records.json", ["records"])
        return table.items("records", Record.model_validate_json)

    @cached_property
    def summaries(self) -> list[RecordSummary]:
        return self.load("summaries", list[RecordSummary])

    @cached_property
    def shipped(self) -> list[Record]:
        """The released records with their payloads. Only for the kinds whose payloads are small."""
        pairs = zip(self.plan.entries, self.summaries, strict=True)
        return [self.whole_record(entry) for entry, summary in pairs if summary.ships]

    def findings_of_records(self) -> list[Finding]:
        return [finding for record in self.records for finding in record.findings]

    def by_source(self) -> Iterator[tuple[Source, list[tuple[Entry, Record]]]]:
        groups = defaultdict(list)
        for entry, record in zip(self.plan.entries, self.records, strict=True):
            groups[entry.source].append((entry, record))
        return ((self.plan.dataset.sources[position], pairs) for position, pairs in groups.items())

    # Files.

    def stored(self, record: Record, name: str) -> Path:
        return self.cache.path(record.files[name])

    def link(self, record: Record, name: str, in_release: str) -> None:
        self.place(record.files[name], in_release, record.id)

    def place(self, state: FileState, in_release: str, record: str) -> None:
        is_old = record not in self.converted or state.changed_ns < self._reused_before_ns
        self.place_link(Link(state, record, is_old), in_release)

    @cached_property
    def _reused_before_ns(self) -> int:
        """When the last build ended. A record that is converted again takes older video from the cache, unread."""
        last = self.plan.results.state
        return last.stat().st_mtime_ns if last.exists() and not self.plan.afresh else 0

    def place_cached(self, key: str, name: str, in_release: str) -> None:
        self.place_link(Link(self.cached_files(key)[name], None, not self.cache.is_of_this_run(key)), in_release)
        self.cached.append(key)

    def place_link(self, link: Link, in_release: str) -> None:
        """Shares a store file with the release, which takes the file's checksum from the link."""
        files.share(self.cache.path(link.state), self.staging / in_release)
        self.links[in_release] = link

    def cached_files(self, key: str) -> dict[str, FileState]:
        if (states := self.cache.get(key)) is None:
            raise UserError(
                f"{self.plan.dataset.name}: a file of the release changed after it was verified. Run again."
            )
        return states

    def save(self, name: str, content: Any) -> None:
        """Saves a value for a later step of this run."""
        files.write_text(self.plan.folder / f"{name}.json", pydantic_core.to_json(content).decode())

    def load(self, name: str, kind: type[Value]) -> Value:
        return TypeAdapter(kind).validate_json((self.plan.folder / f"{name}.json").read_bytes())
