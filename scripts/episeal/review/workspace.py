"""One dataset under review: its newest release, its sheet, and the decisions that are not yet released."""

import os
import shlex
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from episeal.locations import DEFAULT_RECIPE, is_module
from episeal.model.findings import UserError
from episeal.model.manifest import LABEL, episode_id
from episeal.model.names import composed, suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.planning.overrides import label_mistakes, levels_of
from episeal.recipe.dataset import Dataset
from episeal.recipe.loading import read_dataset, read_recipe
from episeal.recipe.mistakes import RecipeError
from episeal.recipe.review_sheet import understand
from episeal.recipe.section import as_list
from episeal.recipe.sheet_editing import Cells, cells_of
from episeal.recipe.sheet_file import FINGERPRINT, read_content
from episeal.review import saving
from episeal.review.open_release import OpenRelease
from episeal.storage import locks
from episeal.storage.results import Results
from episeal.storage.sheet import open_sheet
from episeal.storage.state import load_state

PROBLEMS_SHOWN = 3


class Workspace:
    """The state of a review. It is thread-safe, and reloads the recipe, the sheet and the release when they change."""

    def __init__(self, name: str, recipe: Path | None) -> None:
        self._name, self._recipe = composed(name), recipe
        self._release_lock, self._sheet_lock = threading.Lock(), threading.Lock()  # playing must not wait for a save
        self._release: OpenRelease | None = None
        self._built: tuple[int, Dataset] | None = None
        self._cached: tuple[Any, dict[str, Any]] = (
            None,
            {"cells": {}, "subtasks": {}, "pending": [], "refused": [], "labels": [], "of_sheet": {}, "problem": None},
        )
        self.dataset = self._read_dataset()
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

    def _read_dataset(self) -> Dataset:
        """A user's own Snakefile may take the recipe from anywhere. Only the last build then knows it."""
        if self._recipe or not is_module() or _has_dataset(DEFAULT_RECIPE, self._name):
            return read_dataset(self._name, self._recipe)
        results = Results(self._name)
        stamp = results.state.exists() and results.state.stat().st_mtime_ns
        if self._built is None or self._built[0] != stamp:
            state = load_state(results)
            if not (state and state.last_plan):
                raise UserError(
                    f"There is no build of `{self._name}` here. "
                    f"Build it with `{self.build_command}`, or give its recipe with --configfile."
                )
            self._built = stamp, state.last_plan.dataset
        return self._built[1]

    @property
    def build_command(self) -> str:
        program = "snakemake --cores all" if is_module() else "episeal run"
        return program + (f" --configfile {shlex.quote(str(self._recipe))}" if self._recipe else "")

    @property
    def sheet(self) -> Path:
        return self.dataset.sheet_path

    @property
    def line_to_add(self) -> str | None:
        recipe = "your recipe" if self._built else self._recipe or DEFAULT_RECIPE
        where = f"the dataset `{self.dataset.name}` in {recipe}"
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
                dataset = self._read_dataset()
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
                "trims": [repr(level.trim) for level in levels_of(self.dataset).values() if level.trim],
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
        refused = release.refusals.of_sheet(file, sheet, self.dataset.split_names) if release.refusals else {}
        problems = [f"The next build will stop: {mistake}" for mistake in mistakes]
        problems += [f"Unless the sources have changed, the next build will stop: {why}" for why in refused.values()]
        return {
            "subtasks": {name: decision.subtasks for name, decision in now.items() if decision.subtasks},
            "refused": list(refused),
            "cells": {name: {key: row[key] for key in row if key != FINGERPRINT} for name, row in rows.items()},
            "pending": [name for name in now | release.decisions if now.get(name) != release.decisions.get(name)],
            "labels": [name.removeprefix(LABEL) for name in dict.fromkeys([*sheet.labels, *release.catalogue.labels])],
            "of_sheet": {name: list(said.labels) for name, said in release.decisions.items() if said.labels},
            "problem": "\n".join(problems[:PROBLEMS_SHOWN]) or None,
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


def _has_dataset(recipe: Path, name: str) -> bool:
    listed = as_list(read_recipe(recipe).content.get("datasets")) if recipe.is_file() else None
    return isinstance(listed, list) and any(isinstance(one, dict) and one.get("name") == name for one in listed)


def _told(error: UserError) -> str:
    return "\n".join(map(str, error.mistakes[:PROBLEMS_SHOWN])) if isinstance(error, RecipeError) else str(error)
