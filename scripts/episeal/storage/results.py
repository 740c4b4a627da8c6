"""The paths of a dataset's results, relative to the working directory."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

KEPT_SHEET = "review.csv"
SUMS = "SHA256SUMS"
ID_DIGITS = 12
RELEASE_ID = re.compile(rf"[0-9a-f]{{{ID_DIGITS}}}")
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
MANIFEST = "provenance/manifest.json"
VALIDATION = "provenance/validation.json"
LAUNCHES = Path(".snakemake", "episeal")


@dataclass(frozen=True)
class Results:
    name: str

    @cached_property
    def root(self) -> Path:
        return Path("results", self.name)

    @property
    def releases(self) -> Path:
        return self.root / "releases"

    @property
    def link(self) -> Path:
        return self.root / "release"

    @property
    def pointer(self) -> Path:
        return self.root / "release.json"

    @property
    def tags(self) -> Path:
        return self.root / "tags"

    def recipe_of(self, release_id: str) -> Path:
        return self.root / "recipes" / release_id

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def preview(self) -> Path:
        return self.root / "preview.html"

    @cached_property
    def records(self) -> Path:
        return self.root / "records"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @cached_property
    def store(self) -> Path:
        return self.work / "store"

    @property
    def drafts(self) -> Path:
        return self.work / "drafts"

    @property
    def cache(self) -> Path:
        return self.work / "cache"

    @property
    def runs(self) -> Path:
        return self.work / "runs"

    @property
    def state(self) -> Path:
        return self.work / "state.json"

    @property
    def last_build(self) -> Path:
        return self.work / "last-build.json"

    @property
    def bindings(self) -> Path:
        return self.work / "decisions.json"

    @property
    def corrected_sheet(self) -> Path:
        return self.root / "review-corrected.csv"

    @property
    def size(self) -> Path:
        return self.work / "size.json"

    @property
    def strays(self) -> Path:
        return self.root / "strays"

    @property
    def launch_folder(self) -> Path:
        """The launcher's own files. They lie outside results/, which a dry run must not change."""
        return LAUNCHES / self.name

    @property
    def plans(self) -> Path:
        return self.launch_folder / "runs"

    def record(self, record_id: str) -> Path:
        return self.records / f"{record_id}.json"

    def draft(self, record_id: str) -> Path:
        return self.drafts / f"{record_id}.json"

    def cached(self, key: str) -> Path:
        return self.cache / f"{key}.json"

    def stored(self, sha256: str) -> Path:
        return self.store / f"{sha256[:2]}/{sha256}"

    def plan(self, run: str, part: str = "plan") -> Path:
        return self.plans / run / f"{part}.json"

    def others(self) -> list["Results"]:
        """Return the project's other datasets, whether or not the recipe still has them."""
        return [Results(folder.name) for folder in sorted(self.root.parent.glob("[!.]*")) if folder.name != self.name]

    def all_releases(self) -> list[Path]:
        return sealed_folders(self.releases)

    def export(self, format_name: str) -> Path:
        return self.root / "exports" / format_name

    def export_pointer(self, format_name: str) -> Path:
        return self.root / "exports" / f"{format_name}.json"

    def sealed_exports(self, format_name: str) -> Path:
        return self.root / "exports" / "releases" / format_name

    def export_state(self, format_name: str) -> Path:
        return self.work / "exports" / f"{format_name}.json"

    def all_exports(self) -> list[Path]:
        return [folder for home in real_folders(self.sealed_exports("")) for folder in sealed_folders(home)]


def pointer_to(sealed: Path) -> dict[str, object]:
    """Return the content of release.json, or of an export's JSON file."""
    return {"format_version": 1, "id": sealed.name, "path": sealed.as_posix()}


def real_folders(home: Path) -> list[Path]:
    return sorted(path for path in home.glob("[!.]*") if path.is_dir() and not path.is_symlink())


def sealed_folders(home: Path) -> list[Path]:
    """List the folders with a release id as name and one of our files inside. Others, and links, are the user's."""
    named = (path for path in real_folders(home) if RELEASE_ID.fullmatch(path.name))
    return [path for path in named if (path / SUMS).is_file() or (path / MANIFEST).is_file()]


def records_under(folder: Path) -> dict[str, Path]:
    """List the files of the records or drafts in a folder, by id."""
    paths = sorted(path for path in folder.rglob("*.json") if path.is_file())
    return {path.relative_to(folder).as_posix().removesuffix(".json"): path for path in paths}
