"""One dataset under review: its newest release, its sheet, and what the sheet has that the release lacks."""

import os
import shlex
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError
from episeal.model.manifest import episode_id
from episeal.model.names import composed, suggestion
from episeal.recipe.loading import read_dataset
from episeal.recipe.mistakes import RecipeError
from episeal.recipe.review_sheet import Decision, understand
from episeal.recipe.sheet_file import KEEP_FROM, KEEP_TO, LABEL, parse_sheet, read_content
from episeal.review import editing
from episeal.review.catalogue import Catalogue
from episeal.review.playback import Playback, source_rows
from episeal.storage import locks
from episeal.storage.plan import Plan, load_state
from episeal.storage.results import Results


class OpenRelease:
    """`plan` is the one that it was built from, if that is still known."""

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

    def rows_ahead(self, record: str) -> int:
        """How many of the release's rows `last_row: drop` takes off the end of a range."""
        if not self.plan or not (entry := next((one for one in self.plan.entries if one.id == record), None)):
            return 0
        return sum(map(self.plan.dataset.rows_dropped_by, (self.plan.dataset, self.plan.source_of(entry))))

    def range_cells(self, name: str, first: int, last: int) -> dict[str, str]:
        """The cells that make the next release keep those of an episode's present rows. An end that stays has none."""
        episode = self.catalogue.manifest.episodes[self.catalogue.indices[name]]
        if (rows := source_rows(episode)) is None:
            raise UserError("This release does not record its source frames. Build it again, and then trim.")
        if not 0 <= first <= last < len(rows):
            raise UserError(f"{name} has the frames 0 to {len(rows) - 1}.")
        # The rows that `last_row: drop` will take off must be kept too. Past the present end, that end stays.
        beyond = last + self.rows_ahead(episode.record)
        if last < len(rows) - 1 <= beyond:
            step = max(episode.origin["source_steps"])
            rows += [
                min(rows[-1] + step * more, episode.origin["source_frames"] - 1)
                for more in range(1, beyond - len(rows) + 2)
            ]
        built = self.decisions.get(composed(name), Decision())
        ends = (rows[first] if first else built.keep_from, rows[beyond] if last < episode.frames - 1 else built.keep_to)
        return {key: "" if frame is None else str(frame) for key, frame in zip((KEEP_FROM, KEEP_TO), ends, strict=True)}


class Workspace:
    """Any thread may call it. The recipe, the sheet and the release are read again whenever they have changed."""

    def __init__(self, name: str, recipe: Path | None) -> None:
        self._name, self._recipe, self._lock = composed(name), recipe, threading.RLock()
        self._release: OpenRelease | None = None
        self._cached: tuple[Any, dict[str, Any]] = None, {}
        self.dataset = read_dataset(self._name, recipe)
        if self.dataset.kind != "lerobot":
            raise UserError(
                f"{name} is of `kind: {self.dataset.kind}`, and only `lerobot` datasets have a review sheet."
            )
        self.results = Results(self.dataset.name)
        self._refuse_sealed_or_source(self.sheet)
        if not os.path.lexists(self.sheet):
            editing.create_sheet(self.sheet)

    @property
    def build_command(self) -> str:
        return "episeal run" + (f" --configfile {shlex.quote(str(self._recipe))}" if self._recipe else "")

    @property
    def sheet(self) -> Path:
        return Path(self.dataset.review or f"{self.dataset.name}-review.csv").expanduser()

    @property
    def line_to_add(self) -> str | None:
        where = f"the dataset `{self.dataset.name}` in {self._recipe or DEFAULT_RECIPE}"
        return (
            None
            if self.dataset.review
            else f"A build does not read this sheet yet. Add this line to {where}: `review: {self.sheet}`"
        )

    def _refuse_sealed_or_source(self, sheet: Path) -> None:
        plan = self.release().plan
        for folder in (self.results.root, *(Path(entry.path) for entry in (plan.entries if plan else ()))):
            if sheet.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"The review sheet {sheet} is inside {folder}. Move it out, and correct `review`.")

    def release(self) -> OpenRelease:
        with self._lock:
            if not self.results.link.is_dir():
                raise UserError(
                    f"{self.dataset.name} has no release to review yet. Build one with `{self.build_command}`."
                )
            root, state = self.results.link.resolve(), self.results.state
            stamp = root, state.exists() and state.stat().st_mtime_ns
            if self._release is None or self._stamp != stamp:
                built = load_state(self.results)
                self._release = OpenRelease(root, built.plan if built and built.release == root.name else None)
                self._stamp: tuple[Path, int] = stamp
            return self._release

    def status(self) -> dict[str, Any]:
        """`pending` are the episodes whose rows differ from those that the release was built with."""
        with self._lock:
            release = self.release()
            status: dict[str, Any] = {
                "release": release.id,
                "command": self.build_command,
                "problem": None,
                "cells": {},
                "pending": [],
                "labels": [],
            }
            try:
                sheet, self.dataset = self.sheet, read_dataset(self._name, self._recipe)
                if self.sheet != sheet:
                    self._refuse_sealed_or_source(self.sheet)
                key = release, self.dataset, read_content(self.sheet)
                if self._cached[0] != key:
                    self._cached = key, self._compared(release, key[2])
                status |= self._cached[1]
            except UserError as error:
                status["problem"] = _told(error)
            return status | {"sheet": str(self.sheet), "line": self.line_to_add, "splits": self.dataset.split_names}

    def _compared(self, release: OpenRelease, content: bytes) -> dict[str, Any]:
        file = parse_sheet(content, self.sheet)
        sheet = understand(file, self.sheet, None, self.dataset.split_names)
        now = {
            episode_id(record, number): one.content
            for record, own in sheet.decisions.items()
            for number, one in own.items()
        }
        return {
            "cells": editing.cells_of(file),
            "pending": [name for name in now | release.decisions if now.get(name) != release.decisions.get(name)],
            "labels": [name.removeprefix(LABEL) for name in sheet.labels],
        }

    def save(self, edits: editing.Cells) -> editing.Cells:
        """Returns what the cells held before."""
        with self._lock, locks.editing_sheet(self.results):
            if unknown := sorted(edits.keys() - self.release().catalogue.ids):
                raise UserError(
                    f"There is no episode {unknown[0]}: {suggestion(unknown[0], self.release().catalogue.ids)}"
                )
            self._refuse_sealed_or_source(self.sheet)
            try:
                return editing.save(self.sheet, edits, self.dataset.split_names)
            except RecipeError as error:
                raise UserError(f"Nothing was saved. {_told(error)}") from error


def _told(error: UserError) -> str:
    return "\n".join(map(str, error.mistakes[:3])) if isinstance(error, RecipeError) else str(error)
