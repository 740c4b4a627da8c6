"""One dataset under review: its newest release, its sheet, and the decisions that are not yet released."""

import os
import shlex
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError
from episeal.model.manifest import LABEL, episode_id
from episeal.model.names import composed, suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.planning.overrides import label_mistakes
from episeal.recipe.loading import read_dataset
from episeal.recipe.mistakes import RecipeError
from episeal.recipe.review_sheet import Decision, understand
from episeal.recipe.sheet_editing import Cells, cells_of
from episeal.recipe.sheet_file import FINGERPRINT, KEEP_FROM, KEEP_TO, read_content
from episeal.review import saving
from episeal.review.catalogue import Catalogue
from episeal.review.playback import Playback, source_rows
from episeal.storage import locks
from episeal.storage.plan import Entry, Plan
from episeal.storage.results import Results
from episeal.storage.sheet import open_sheet
from episeal.storage.state import load_state


class OpenRelease:
    """A release under review. `plan` is the plan that it was built from, if that is still known."""

    def __init__(self, root: Path, plan: Plan | None) -> None:
        self.id, self.plan, self.catalogue, self.playback = root.name, plan, Catalogue(root), Playback(root)

    @cached_property
    def decisions(self) -> dict[str, Decision]:
        entries = self.plan.entries if self.plan else []
        return {
            composed(episode_id(one.id, number)): said.content
            for one in entries
            for number, said in one.decisions.items()
        }

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {entry.id: entry for entry in (self.plan.entries if self.plan else ())}

    def dropped_last(self, record: str) -> tuple[int, int]:
        """Returns how many source frames and release rows `last_row: drop` removes from the end of a range."""
        if not self.plan or not (entry := self._entries.get(record)):
            return 0, 0
        dataset = self.plan.dataset
        return dataset.rows_dropped_by(self.plan.source_of(entry)), dataset.rows_dropped_by(dataset)

    def range_cells(self, name: str, first: int | None, last: int | None) -> dict[str, str]:
        """Returns the cells that make the next release keep that range of the current rows.

        None leaves a cell as it is.
        """
        episode = self.catalogue.manifest.episodes[self.catalogue.indices[name]]
        if (rows := source_rows(episode)) is None or self.plan is None:
            raise UserError("Only the release of the last build can be trimmed here. Run a build, and then trim.")
        if not 0 <= (first or 0) <= (len(rows) - 1 if last is None else last) < len(rows):
            raise UserError(f"{name} has the frames 0 to {len(rows) - 1}.")
        built, ends = self.decisions.get(composed(name), Decision()), dict[str, int | None]()
        if first is not None:
            ends[KEEP_FROM] = rows[first] if first else built.keep_from
        if last == len(rows) - 1:
            ends[KEEP_TO] = built.keep_to
        elif last is not None:
            frames_ahead, rows_ahead = self.dropped_last(episode.record)
            past_the_end = max(last + rows_ahead - len(rows) + 1, 0) * max(episode.origin["source_steps"])
            frame = rows[min(last + rows_ahead, len(rows) - 1)] + past_the_end + frames_ahead
            ends[KEEP_TO] = min(frame, episode.origin["source_frames"] - 1)
        return {key: "" if frame is None else str(frame) for key, frame in ends.items()}


class Workspace:
    """The state of a review. It is thread-safe, and reloads the recipe, the sheet and the release when they change."""

    def __init__(self, name: str, recipe: Path | None) -> None:
        self._name, self._recipe = composed(name), recipe
        self._release_lock, self._sheet_lock = threading.Lock(), threading.Lock()  # playing must not wait for a save
        self._release: OpenRelease | None = None
        self._cached: tuple[Any, dict[str, Any]] = (
            None,
            {"cells": {}, "pending": [], "labels": [], "of_sheet": {}, "problem": None},
        )
        self.dataset = read_dataset(self._name, recipe)
        if self.dataset.kind != "lerobot":
            raise UserError(
                f"{name} is of `kind: {self.dataset.kind}`, but only `lerobot` datasets have a review sheet."
            )
        self.results = Results(self.dataset.name)
        self._refuse_sealed_or_source(self.sheet)
        if not os.path.lexists(self.sheet):
            if self.dataset.review and self.release().decisions:
                raise UserError(
                    f"The review sheet {self.sheet} is missing, but the release was built with its decisions. "
                    "Restore it, or correct `review`."
                )
            saving.create_sheet(self.sheet)

    @property
    def build_command(self) -> str:
        return "episeal run" + (f" --configfile {shlex.quote(str(self._recipe))}" if self._recipe else "")

    @property
    def sheet(self) -> Path:
        return self.dataset.sheet_path

    @property
    def line_to_add(self) -> str | None:
        where = f"the dataset `{self.dataset.name}` in {self._recipe or DEFAULT_RECIPE}"
        line = recipe_line("review", str(self.sheet))
        return (
            None if self.dataset.review else f"A build does not read this sheet yet. Add this line to {where}: {line}"
        )

    def _refuse_sealed_or_source(self, sheet: Path) -> None:
        plan = self.release().plan
        for folder in (self.results.root, *(Path(entry.path) for entry in (plan.entries if plan else ()))):
            if sheet.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"The review sheet {sheet} is inside {folder}. Move it out, and correct `review`.")

    def release(self) -> OpenRelease:
        with self._release_lock:
            if not self.results.link.is_dir():
                raise UserError(
                    f"{self.dataset.name} has no release to review yet. Build one with `{self.build_command}`."
                )
            root, state = self.results.link.resolve(), self.results.state
            stamp = root, state.exists() and state.stat().st_mtime_ns
            if self._release is None or self._stamp != stamp:
                built = load_state(self.results)
                self._release = OpenRelease(root, built.last_plan if built and built.release == root.name else None)
                self._stamp: tuple[Path, int] = stamp
            return self._release

    def status(self) -> dict[str, Any]:
        """Returns the page's status. `pending` are the episodes whose sheet rows have changed since the build."""
        with self._sheet_lock:
            release, problem = self.release(), None
            try:
                dataset = read_dataset(self._name, self._recipe)
                if dataset.review != self.dataset.review:
                    self._refuse_sealed_or_source(dataset.sheet_path)
                self.dataset = dataset
                key = release, self.dataset, read_content(self.sheet)
                if self._cached[0] != key:
                    self._cached = key, self._compared(release)
            except UserError as error:
                problem = _told(error)
            return self._cached[1] | {
                "release": release.id,
                "command": self.build_command,
                "problem": problem or self._cached[1]["problem"],
                "sheet": str(self.sheet),
                "line": self.line_to_add,
                "splits": self.dataset.split_names,
            }

    def _compared(self, release: OpenRelease) -> dict[str, Any]:
        file = open_sheet(self.sheet, bool(self.dataset.resample))
        sheet = understand(file, None, self.dataset.split_names)
        now = {
            episode_id(record, number): one.content
            for record, own in sheet.decisions.items()
            for number, one in own.items()
        }
        rows = cells_of(file)
        looked_up = [LABEL + name for source in self.dataset.sources for name in source.labels]
        mistakes = label_mistakes(self.dataset, sheet.labels, {*release.catalogue.labels, *looked_up})
        return {
            "cells": {name: {key: row[key] for key in row if key != FINGERPRINT} for name, row in rows.items()},
            "pending": [name for name in now | release.decisions if now.get(name) != release.decisions.get(name)],
            "labels": [name.removeprefix(LABEL) for name in dict.fromkeys([*sheet.labels, *release.catalogue.labels])],
            "of_sheet": {name: list(said.labels) for name, said in release.decisions.items() if said.labels},
            "problem": next((f"The next build will stop: {one}" for one in mistakes), None),
        }

    def save(self, edits: Cells, seen: Mapping[str, str], expected: Cells) -> tuple[Cells, Cells]:
        """Saves edits, and returns the cells' old and new values. `seen` has the fingerprints that the page shows."""
        with self._sheet_lock, locks.editing_sheet(self.results):
            catalogue = self.release().catalogue
            if unknown := sorted(edits.keys() - catalogue.fingerprints.keys()):
                raise UserError(f"There is no episode {unknown[0]}: {suggestion(unknown[0], catalogue.fingerprints)}")
            for name in edits:
                if seen.get(name) and seen[name] != catalogue.fingerprints[name]:
                    raise UserError(f"A newer release has another episode as {name}. Look at it again.")
            splits, is_resampled = self.dataset.split_names, bool(self.dataset.resample)
            try:
                return saving.save(
                    self.sheet, edits, splits, is_resampled, fingerprints=catalogue.fingerprints, expected=expected
                )
            except RecipeError as error:
                raise UserError(f"Nothing was saved. {_told(error)}") from error


def _told(error: UserError) -> str:
    return "\n".join(map(str, error.mistakes[:3])) if isinstance(error, RecipeError) else str(error)
