"""The recipe and sheet that the last build read, and whether it ended in a release. `push` must not outrun them."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from episeal.storage import files
from episeal.storage.results import Results


class LastBuild(BaseModel):
    """`inputs` has each file's checksum by its path, or None if it was absent.

    `waits_for` is the run that is to publish the release, until it has done so. `unread_sheet` is a sheet that the
    review page has made, and the recipe does not name.
    """

    format_version: Literal[1] = 1
    inputs: dict[str, str | None]
    waits_for: str | None
    unread_sheet: str | None = None

    def changed_inputs(self) -> list[str]:
        return [path for path, sha256 in self.inputs.items() if checksum_if_present(Path(path)) != sha256]


def checksum_if_present(path: Path) -> str | None:
    return files.sha256_of(path) if path.is_file() else None


def load_last_build(results: Results) -> LastBuild | None:
    return files.load_if_sound(LastBuild, results.last_build)


def save_last_build(results: Results, build: LastBuild) -> None:
    if build != load_last_build(results):
        files.write_json(results.last_build, build, durable=True)


def note_published(results: Results, run: str) -> None:
    if (build := load_last_build(results)) and build.waits_for == run:
        save_last_build(results, build.model_copy(update={"waits_for": None}))
