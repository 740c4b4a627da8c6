"""What a kind of dataset must do, and what it is given to do it with."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from episeal.model.findings import Finding, Findings, UserError
from episeal.model.layout import Feature
from episeal.model.manifest import FeatureProof, Manifest, Shipped
from episeal.model.record import Record
from episeal.recipe.source import Source
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record

if TYPE_CHECKING:
    from episeal.kinds.job import Job  # with it come the video libraries

Value = TypeVar("Value")


@dataclass
class Build:
    """The work on one release, which grows in `staging`."""

    plan: Plan
    threads: int = 1
    links: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def staging(self) -> Path:
        return self.plan.folder / "release"

    @cached_property
    def records(self) -> list[Record]:
        loaded = {entry.id: load_record(self.plan.results.record(entry.id)) for entry in self.plan.entries}
        keys = {entry.id: entry.key for entry in self.plan.entries if not entry.is_absent}
        if absent := [name for name, one in loaded.items() if one is None or one.key != keys.get(name, one.key)]:
            raise UserError(f"The record of {absent[0]} is gone or damaged. Run a build, which converts it again.")
        return [record for record in loaded.values() if record]

    @cached_property
    def shipped(self) -> list[Record]:
        return [record for record in self.records if record.payload is not None]

    def stored(self, record: Record, name: str) -> Path:
        return self.plan.results.stored(record.files[name].sha256)

    def link(self, record: Record, name: str, in_release: str) -> None:
        """Shares one of a record's files with the release, which then takes its hash from the record."""
        files.share(self.stored(record, name), self.staging / in_release)
        self.links[in_release] = record.id, name

    def save(self, name: str, content: Any) -> None:
        """For a later step of this run."""
        files.write_json(self.plan.folder / f"{name}.json", content)

    def load(self, name: str, kind: type[Value]) -> Value:
        return TypeAdapter(kind).validate_json((self.plan.folder / f"{name}.json").read_bytes())

    def by_source(self) -> Iterator[tuple[Source, list[tuple[Entry, Record]]]]:
        groups = defaultdict(list)
        for entry, record in zip(self.plan.entries, self.records, strict=True):
            groups[entry.source].append((entry, record))
        return ((self.plan.dataset.sources[position], pairs) for position, pairs in groups.items())


@dataclass
class Examined:
    """What a check saw: counts by noun, and what it did and did not look at, and figures worth a line."""

    counts: dict[str, int] = field(default_factory=dict)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    highlights: list[str] = field(default_factory=list)


class Table(NamedTuple):
    pattern: str
    columns: dict[str, Feature]


@dataclass
class Proof:
    """`payload` goes into the manifest, `validation` into validation.json, and `card` to the card's template.
    `tables` are for croissant.json. `left_out` has reasons, by id, for sound episodes that do not ship.
    `features` says what was done to each feature."""

    examined: Examined
    episodes: list[Shipped]
    payload: dict[str, Any]
    validation: dict[str, Any]
    card: dict[str, Any]
    tables: dict[str, Table] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    features: dict[str, FeatureProof] = field(default_factory=dict)


class Check(Protocol):
    def __call__(
        self, root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int
    ) -> Examined: ...


class RecordSteps(NamedTuple):
    convert: Callable[["Job"], None]
    """Reads the source, and writes the record's files."""
    verify: Callable[["Job"], None]
    """Reads the record's files back, and removes the episodes that fail."""


class ReleaseSteps(NamedTuple):
    admit: Callable[[Build, Findings], None]
    """Reports whether the records fit together, and which settings did nothing."""
    merge: Callable[[Build], None]
    """Writes the payload into the staging folder."""
    add_statistics: Callable[[Build], None]
    """Describes what `merge` wrote."""
    prove: Callable[[Build, Findings], Proof]
    """Reads the staged release back, and compares it with the records' fingerprints."""
    report: Callable[[Build, list[Finding], Path | None], dict[str, Any]]
    """What the kind's part of report.html shows. A build that failed has no release."""
    recognises: Callable[[Path], bool]
    """Whether a folder without our manifest is a dataset of this kind."""
    check: Check
    """`episeal check`."""
