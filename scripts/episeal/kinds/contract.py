"""What a kind of dataset must do, and what it is given to do it with."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from episeal.model.findings import Finding, Findings, UserError
from episeal.model.layout import Feature
from episeal.model.manifest import Manifest, Shipped
from episeal.model.record import Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.storage import files
from episeal.storage.plan import Plan, load_record
from episeal.storage.store import RecordFiles

if TYPE_CHECKING:
    from episeal.video.gpu import Gpu


@dataclass
class Job:
    """The work on one record. A kind fills in `record.origin` and `record.payload`, the `lengths` of
    the source's episodes, why any are `filtered`, and which of its files it has `used`."""

    record: Record
    path: Path
    source: Source
    dataset: Dataset
    findings: Findings
    files: RecordFiles
    scratch: Path
    threads: int
    gpu: "Gpu"
    earlier: Record | None = None
    lengths: dict[int, int | None] = field(default_factory=dict)
    filtered: dict[int, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)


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

    def leave_note(self, name: str, content: Any) -> None:
        """For a later step of this run."""
        files.write_json(self.plan.folder / f"{name}.json", content)

    def note(self, name: str) -> Any:
        path = self.plan.folder / f"{name}.json"
        return files.read_json(path.parent, path.name) if path.is_file() else None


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
    `tables` are for croissant.json. `left_out` has reasons, by id, for sound episodes that do not ship."""

    examined: Examined
    episodes: list[Shipped]
    payload: dict[str, Any]
    validation: dict[str, Any]
    card: dict[str, Any]
    tables: dict[str, Table] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


class Kind(Protocol):
    """The steps, in the order in which they run. A package under `kinds/` says in `MODULES` where each is."""

    def convert(self, job: Job) -> None:
        """Reads the source, and writes the record's files."""

    def verify(self, job: Job) -> None:
        """Reads the record's files back."""

    def admit(self, build: Build, findings: Findings) -> None:
        """Reports whether the records fit together."""

    def merge(self, build: Build) -> None:
        """Writes the payload into the staging folder."""

    def add_statistics(self, build: Build) -> None:
        """Describes what `merge` wrote."""

    def prove(self, build: Build, findings: Findings) -> Proof:
        """Reads the staged release back, and compares it with the records' fingerprints of the sources."""

    def report(self, build: Build, findings: list[Finding], release: Path | None) -> dict[str, Any]:
        """What the kind's part of report.html shows. A build that failed has no release."""

    def recognises(self, root: Path) -> bool:
        """Whether a folder without our manifest is a dataset of this kind."""

    def check(self, root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
        """`episeal check`."""
