"""The plan that the launcher writes for its jobs, and the state that a finished build leaves for the next."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict

from episeal.model.record import FileState, Record, digest_of
from episeal.model.scope import Scope
from episeal.recipe.dataset import Dataset
from episeal.recipe.review_sheet import Decision
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.recipe.urdf import Urdf
from episeal.storage import files
from episeal.storage.results import Results
from episeal.storage.upgrade import never_had_a_checksum

Item = TypeVar("Item")
_results = functools.cache(Results)  # it keeps its paths, which planning asks for once a record


class Entry(BaseModel, frozen=True):
    """A record that the recipe asks for.

    `source` is its source's position in the recipe, and `overridden` is that source with the record's own settings.
    `decisions` come from the review sheet, by episode number. `is_archived` says that the source is archived,
    or was in the last build. With `is_absent`, it is archived and gone. `plugin` names its format if that has
    libraries, and `libraries` has the versions that it adds. A record that shares its folder has a `scope`.
    `layout` identifies the content of a shipped layout that it is read with.
    """

    id: str
    path: str
    source: int
    key: str
    overridden: Source | None = None
    decisions: dict[int, Decision] = {}
    is_archived: bool = False
    is_absent: bool = False
    plugin: str = ""
    libraries: dict[str, str] = {}
    scope: Scope | None = None
    layout: str = ""


class LentPackage(NamedTuple):
    """A plug-in's distribution, with the folders in which the launcher finds its module and its metadata."""

    name: str
    module: str
    module_folder: str
    metadata_folder: str


class NamedFile(NamedTuple):
    """A record that a recipe's `key` names by its id. `says` hashes the setting. `path` is empty if it is gone."""

    key: str
    says: str
    record: str
    path: str


class Share(NamedTuple):
    """One of several jobs that divide a list of work among them."""

    number: int
    jobs: int

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return this job's items. Neighbours stay together, as they often share files."""
        start, stop = (-(-len(items) * number // self.jobs) for number in (self.number, self.number + 1))
        return items[start:stop]


class Batch(BaseModel, frozen=True):
    """The records of one job. `seconds` is an estimate for one core, and `largest_bytes` the size of a source.

    Without `converts`, the records are only checked again. A large record has several batches, each with a `share` of
    its parts, and one that `joins` the batches with those numbers.
    """

    records: list[str]
    seconds: float = 0
    largest_bytes: int = 0
    episodes: int = 0
    share: Share | None = None
    joins: list[int] = []
    threads: int = 1
    converts: bool = True
    encodes_on_gpu: bool = False
    decodes_on_gpu: bool = False


class Plan(BaseModel):
    """Everything that the jobs of one run need to know.

    `libraries` are the versions that convert records. `passed_over` lists glob matches that hold no recording. `sheet`
    is the review sheet as it was read, since the file may change during the build. `afresh` reuses nothing from earlier
    runs, `remerge` reuses no data files, and `mend` also repairs older releases. `merge_jobs` is the number of jobs
    that make the data files, if there are too many for one.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: Literal[1, 2] = 2
    run: str
    dataset: Dataset
    date: str | None
    libraries: dict[str, str]
    release_libraries: dict[str, str] = {}
    check_libraries: dict[str, str] = {}  # of the plug-ins' checks that the recipe names
    libraries_by_export: dict[str, dict[str, str]] = {}
    lent_packages: list[LentPackage] = []
    entries: list[Entry]
    excluded: list[str]
    other_decisions: dict[str, dict[int, Decision]] = {}  # on records that are excluded, or were in an earlier build
    side_files: list[str] = []  # the ids of matches that are files of no known format, such as a consent form
    named_files: list[NamedFile] = []
    passed_over: dict[str, str] = {}
    sheet: bytes = b""
    hub_urls: dict[int, str] = {}  # by position, of the sources for which `dataset` has mirrors
    batches: list[Batch] = []
    afresh: bool = False
    remerge: bool = False
    mend: bool = False
    merge_jobs: int = 0
    merge_share: Share | None = None
    is_queued: bool = False
    refusal: str = ""  # why the dataset could not be planned, if that showed only in the middle of a run

    @classmethod
    def load(cls, path: Path) -> "Plan":
        return cls.model_validate_json(path.read_bytes())

    @property
    def results(self) -> Results:
        return _results(self.dataset.name)

    @property
    def folder(self) -> Path:
        return self.results.runs / self.run

    def record_libraries(self, *entries: Entry) -> dict[str, str]:
        """Return the versions that convert and judge these records. A newer record's come before an archived one's."""
        ordered = sorted(entries, key=lambda entry: not entry.is_absent)
        of_formats = {name: version for entry in ordered for name, version in entry.libraries.items()}
        return self.libraries | of_formats | self.check_libraries

    def source_of(self, entry: Entry) -> Source:
        return entry.overridden or self.dataset.sources[entry.source]

    @property
    def levels(self) -> list[Transforms]:
        """Everything that has transforms: the dataset, its sources, and the records with settings of their own."""
        return [self.dataset, *self.dataset.sources, *(entry.overridden for entry in self.entries if entry.overridden)]

    @property
    def urdfs(self) -> list[Urdf]:
        """Those that the formulas of `derive` and of the rig's checks read."""
        derived = [entry for level in self.levels for entry in level.derive.values()]
        sides = [side for agreement in self.dataset.check.agreements.values() for side in (agreement.a, agreement.b)]
        return [urdf for entry in (*derived, *sides) for urdf in entry.urdfs.values()]

    def only(self, entries: list[Entry], batch: Batch) -> "Plan":
        """Return the part of the plan that one job needs. Its size does not depend on the other jobs' records."""
        of_others = {"excluded": [], "other_decisions": {}, "named_files": [], "side_files": [], "sheet": b""}
        return self.model_copy(update={"entries": entries, "batches": [batch], **of_others})

    def draft(self, entry: Entry) -> Path:
        """Return a record's draft path. A share's draft has only some parts, and lasts only for its run."""
        share = self.batches[0].share
        return self.shares_of(entry) / f"{share.number}.json" if share else self.results.draft(entry.id)

    def shares_of(self, entry: Entry) -> Path:
        return self.folder / f"shares-{digest_of(entry.id)}"

    def by_merge_job(self) -> list["Plan"]:
        shares = (Share(number, self.merge_jobs) for number in range(self.merge_jobs))
        return [self.only([], Batch(records=[])).model_copy(update={"merge_share": share}) for share in shares]

    def by_batch(self) -> list["Plan"]:
        places = {entry.id: place for place, entry in enumerate(self.entries)}
        return [
            self.only([self.entries[place] for place in sorted(map(places.__getitem__, batch.records))], batch)
            for batch in self.batches
        ]

    def release_settings(self) -> dict[str, object]:
        """Return all that a release depends on besides its records. It has no paths, so it is the same anywhere."""
        sources = [
            source.model_dump(mode="json", exclude={"path", "episode_list", "archived"}, exclude_defaults=True)
            for source in self.dataset.sources
        ]
        for source in sources:
            source["records"] = []
        for entry in self.entries:
            sources[entry.source]["records"].append(entry.id)
            if entry.overridden:
                sources[entry.source].setdefault("settings_by_record", {})[entry.id] = entry.overridden.settings
        resolved = {"sources": sources, "exclude": self.excluded, "date": self.date}
        return self.dataset.resolved() | resolved


class MadeFile(NamedTuple):
    """A file of an export. `note` is what the exporter must remember about it."""

    name: str
    note: str | None = None


class ExportState(BaseModel):
    """The newest export of one format. `made` has the files that the next export may use again, by cache key."""

    format_version: Literal[1, 2] = 2
    release: str
    made_from: str
    key: str = ""
    run: str = ""
    made: dict[str, MadeFile] = {}
    files: dict[str, FileState]


class Size(BaseModel):
    """The size of the dataset that last passed the gate. It sets the memory and time of later jobs."""

    format_version: Literal[1] = 1
    records: int = 0
    episodes: int = 0
    row_bytes: int = 0
    bytes: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(**{key: value + getattr(other, key) for key, value in self if key != "format_version"})


def load_size(results: Results) -> Size:
    return files.load_if_sound(Size, results.size) or Size()


def load_export_state(results: Results, format_name: str) -> ExportState | None:
    return files.load_if_sound(ExportState, results.export_state(format_name))


def load_record(path: Path) -> Record | None:
    """Load a record, or return None if it is absent, damaged or edited. Releases are proved against records."""
    record = files.load_if_sound(Record, path)
    return record if record and (record.sha256 == record.content_hash() or never_had_a_checksum(record)) else None


def save_record(path: Path, record: Record, *, durable: bool = False) -> None:
    record.sha256 = record.content_hash()
    files.write_json(path, record, durable=durable)
