"""What the launching process freezes for its jobs, and what a finished build leaves for the next."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel

from episeal.model.recipe import Dataset
from episeal.model.record import FileState, Record
from episeal.model.results import Results
from episeal.model.source import Source

Model = TypeVar("Model", bound=BaseModel)


class Entry(BaseModel, frozen=True):
    """A record that the recipe asks for. `source` is its source's position in the recipe, and `tailored`
    that source with the record's own changes. With `is_absent`, the source is archived and gone."""

    id: str
    path: str
    source: int
    key: str
    tailored: Source | None = None
    is_absent: bool = False


class Batch(BaseModel, frozen=True):
    records: list[str]
    source_bytes: int
    threads: int = 1


class Plan(BaseModel):
    """With `afresh`, nothing that an earlier run converted is used again."""

    format_version: Literal[1] = 1
    run: str
    dataset: Dataset
    date: str | None
    libraries: dict[str, str]
    export_libraries: dict[str, str] = {}
    entries: list[Entry]
    excluded: list[str]
    batches: list[Batch] = []
    afresh: bool = False
    mend: bool = False

    @classmethod
    def load(cls, path: Path) -> "Plan":
        return cls.model_validate_json(path.read_bytes())

    @property
    def results(self) -> Results:
        return Results(self.dataset.name)

    @property
    def folder(self) -> Path:
        return self.results.runs / self.run

    def source_of(self, entry: Entry) -> Source:
        return entry.tailored or self.dataset.sources[entry.source]

    def entries_of(self, batch: int) -> list[Entry]:
        wanted = set(self.batches[batch].records)
        return [entry for entry in self.entries if entry.id in wanted]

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
            if entry.tailored:
                sources[entry.source].setdefault("settings_by_record", {})[entry.id] = entry.tailored.settings
        resolved = {"sources": sources, "exclude": self.excluded, "date": self.date}
        return self.dataset.resolved() | resolved


class State(BaseModel):
    """The newest release, and what it was made from. `records` gives each record's identity, and
    `shipped` the number of source files of each that is in the release."""

    format_version: Literal[1] = 1
    release: str
    previous: str | None
    plan: Plan
    records: dict[str, str]
    shipped: dict[str, int]
    files: dict[str, FileState]


class ExportState(BaseModel):
    """The newest export of one format."""

    format_version: Literal[1] = 1
    release: str
    made_from: str
    libraries: dict[str, str]
    files: dict[str, FileState]


def load_export_state(results: Results, format_name: str) -> ExportState | None:
    return _load(ExportState, results.export_state(format_name))


def load_state(results: Results) -> State | None:
    return _load(State, results.state)


def load_record(path: Path) -> Record | None:
    return _load(Record, path)


def _load(model: type[Model], path: Path) -> Model | None:
    """None where the file is absent or damaged: either way, what it describes is made again."""
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
