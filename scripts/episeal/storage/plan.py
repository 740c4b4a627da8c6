"""What the launching process freezes for its jobs, and what a finished build leaves for the next."""

import functools
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import AliasChoices, BaseModel, Field

from episeal.model.record import FileState, Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.exports import EXPORTS
from episeal.recipe.review_sheet import Decision
from episeal.recipe.source import Source
from episeal.storage import files
from episeal.storage.results import Results

Model = TypeVar("Model", bound=BaseModel)
_results = functools.cache(Results)  # it keeps its paths, which planning asks for once a record


class Entry(BaseModel, frozen=True):
    """A record that the recipe asks for. `source` is its source's position in the recipe, and `overridden`
    that source with the record's own changes. `decisions` are the review sheet's, by episode number.
    With `is_absent`, the source is archived and gone."""

    id: str
    path: str
    source: int
    key: str
    overridden: Source | None = Field(None, validation_alias=AliasChoices("overridden", "tailored"))  # in version 1
    decisions: dict[int, Decision] = {}
    is_absent: bool = False


class Batch(BaseModel, frozen=True):
    """The records of one job. `seconds` is an estimate for one core, and `largest_bytes` the size of a source.

    Without `converts`, the records are only checked again.
    """

    records: list[str]
    seconds: float = 0
    largest_bytes: int = 0
    threads: int = 1
    converts: bool = True
    encodes_on_gpu: bool = False
    decodes_on_gpu: bool = False


class Plan(BaseModel):
    """`libraries` are those of the records, and `passed_over` what globs matched that holds no recording.

    With `afresh`, nothing that an earlier run made is used again. With `mend`, older releases are mended too.
    """

    format_version: Literal[1, 2] = 2
    run: str
    dataset: Dataset
    date: str | None
    libraries: dict[str, str]
    release_libraries: dict[str, str] = {}
    export_libraries: dict[str, str] = {}
    entries: list[Entry]
    excluded: list[str]
    passed_over: dict[str, str] = {}
    batches: list[Batch] = []
    afresh: bool = False
    mend: bool = False

    @classmethod
    def load(cls, path: Path) -> "Plan":
        return cls.model_validate_json(path.read_bytes())

    @property
    def results(self) -> Results:
        return _results(self.dataset.name)

    @property
    def folder(self) -> Path:
        return self.results.runs / self.run

    def libraries_of(self, export: str) -> dict[str, str]:
        return {name: self.export_libraries[name] for name in (*self.release_libraries, *EXPORTS[export])}

    def source_of(self, entry: Entry) -> Source:
        return entry.overridden or self.dataset.sources[entry.source]

    def only(self, entries: list[Entry], batch: Batch) -> "Plan":
        """All that one job needs to read, however many records the others have."""
        return self.model_copy(update={"entries": entries, "batches": [batch], "excluded": []})

    def by_batch(self) -> list["Plan"]:
        places = {entry.id: place for place, entry in enumerate(self.entries)}
        return [
            self.only([self.entries[place] for place in sorted(map(places.__getitem__, batch.records))], batch)
            for batch in self.batches
        ]

    def release_settings(self) -> dict[str, object]:
        """All that a release depends on besides its records. It holds no path, so it is the same anywhere."""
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


class State(BaseModel):
    """The newest release, and what it was made from. `records` gives each record's identity, and
    `shipped` the number of source files of each that is in the release. `report` is the hash of report.html."""

    format_version: Literal[1, 2] = 2
    release: str
    key: str = ""
    report: str = ""
    previous: str | None
    plan: Plan
    records: dict[str, str]
    shipped: dict[str, int]
    files: dict[str, FileState]


class ExportState(BaseModel):
    """The newest export of one format."""

    format_version: Literal[1, 2] = 2
    release: str
    made_from: str
    key: str = ""
    run: str = "export"
    files: dict[str, FileState]


class Size(BaseModel):
    """What the gate last admitted, from which the later jobs get their memory and time."""

    format_version: Literal[1] = 1
    records: int = 0
    episodes: int = 0
    row_bytes: int = 0
    bytes: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(**{key: value + getattr(other, key) for key, value in self if key != "format_version"})


def load_size(results: Results) -> Size:
    return _load(Size, results.size) or Size()


def load_export_state(results: Results, format_name: str) -> ExportState | None:
    return _load(ExportState, results.export_state(format_name))


def load_state(results: Results) -> State | None:
    return _load(State, results.state)


def load_record(path: Path) -> Record | None:
    """None also for a record that was edited, as a release is proved against what its records say."""
    record = _load(Record, path)
    return record if record and (record.format_version == 1 or record.sha256 == record.content_hash()) else None


def save_record(path: Path, record: Record, *, durable: bool = False) -> None:
    record.sha256 = record.content_hash()
    files.write_json(path, record, durable=durable)


def _load(model: type[Model], path: Path) -> Model | None:
    """None where the file is absent or damaged: either way, what it describes is made again."""
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
