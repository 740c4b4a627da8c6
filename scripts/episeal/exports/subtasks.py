"""LeRobot v2.1 has no language columns, so its exports hold subtasks as GR00T does.

Each line of episodes.jsonl gets `sub_tasks`, which GR00T reads from N1.6 on. All its versions read an annotation
column, which only the `gr00t` export gets. In both, a row without a subtask has its task.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.checks.expected_subtasks import active_subtasks
from episeal.checks.fingerprints import has_rows_of, rows_digest, tasks_digest
from episeal.exports.contract import Export
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.labels import read_label_table
from episeal.model.codes import Code
from episeal.model.columns import cell_runs
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import LANGUAGE_COLUMNS, PERSISTENT, TASK_COLUMN, Feature
from episeal.model.manifest import Fingerprint, Shipped
from episeal.model.recipe_lines import recipe_line
from episeal.model.subtasks import ANNOTATION, STYLE
from episeal.storage import files
from episeal.transforms.subtasks import texts_of_rows

SEGMENTS = "sub_tasks"
Segments = list[dict[str, Any]]


class ExportedSubtasks:
    """`layout` is the export's, and `tasks` its task table. Without language columns, both are the release's."""

    def __init__(self, export: Export, *, annotates: bool) -> None:
        self._release = release = export.recording.layout
        self._annotates = annotates and PERSISTENT in release.features
        features = {name: feature for name, feature in release.features.items() if name not in LANGUAGE_COLUMNS}
        labels = dict(release.labels)
        if self._annotates:
            if ANNOTATION in features:
                message = f"the subtasks would replace the feature `{ANNOTATION}`"
                raise BadInputError(Code.EXPORT_FEATURE, message, remedy="`rename` it, or add it to `drop_features`.")
            features[ANNOTATION] = Feature(dtype="int64", shape=[1])
            labels[ANNOTATION] = "tasks"
        self.layout = release.changed(features=features, labels=labels)
        self.tasks = dict(read_label_table(export.recording.root, "tasks", False, Findings()).texts)
        self._numbers = {text: number for number, text in self.tasks.items()}
        self._segments: dict[int, Segments] = {}
        self._with_subtasks: set[int] = set()
        self._expected: dict[int, list[tuple[str, int]]] = {}  # runs of texts, with their lengths
        self._fingerprints: dict[int, Fingerprint] = {}
        if release.features.keys().isdisjoint(LANGUAGE_COLUMNS):
            return
        for episode in export.recording.episodes():
            self._refuse_other_entries(episode)
            self._add_segments(episode)
            self._expect(episode, export.manifest.episodes[episode.number].fingerprint)

    def _refuse_other_entries(self, episode: Episode) -> None:
        for name in (name for name in LANGUAGE_COLUMNS if name in self._release.features):
            styles = {entry["style"] for entries, _ in cell_runs(episode.rows[name]) for entry in entries or ()}
            if styles - {STYLE}:
                message = f"v2.1 has no language columns, and `{name}` holds more than subtasks"
                remedy = f"Leave it out with {recipe_line('drop_features', [name])}."
                raise BadInputError(Code.EXPORT_FEATURE, message, remedy=remedy)

    def _add_segments(self, episode: Episode) -> None:
        if PERSISTENT not in self._release.features:
            return
        subtasks = texts_of_rows(episode.rows, self._release.fps)
        texts = [subtask or task for subtask, task in zip(subtasks, episode.rows[TASK_COLUMN].to_pylist(), strict=True)]
        segments = self._segments[episode.number] = []
        start = 0
        for text, rows in itertools.groupby(texts):
            end = start + len(list(rows))
            segments.append({"start": start, "end": end, "text": text})
            start = end
            if self._annotates and text not in self._numbers:
                self._numbers[text] = len(self.tasks)
                self.tasks[len(self.tasks)] = text
        if any(subtasks):
            self._with_subtasks.add(episode.number)

    def _expect(self, episode: Episode, sealed: Fingerprint) -> None:
        """Works out with the proof's code what the export must hold, from rows that are as they were sealed."""
        if not has_rows_of(sealed, episode, self._release):
            raise BadInputError(Code.PROOF_ROWS, "the release's file is damaged", episode.file)
        active = active_subtasks(episode.rows, self._release.fps)
        texts = [subtask or task for subtask, task in zip(active, episode.rows[TASK_COLUMN].to_pylist(), strict=True)]
        if any(active):
            self._expected[episode.number] = [(text, len(list(rows))) for text, rows in itertools.groupby(texts)]
        rows = episode.rows.append_column(ANNOTATION, pa.array(texts, pa.string())) if self._annotates else episode.rows
        digests = {"rows": rows_digest(episode, self.layout), "tasks": tasks_digest(rows, self.layout)}
        self._fingerprints[episode.number] = sealed.model_copy(update=digests, deep=True)

    def shipped(self, episode: Shipped) -> Shipped:
        return episode.model_copy(update={"fingerprint": self._fingerprints.get(episode.index, episode.fingerprint)})

    def columns(self, number: int) -> dict[str, NDArray[np.int64]]:
        """Returns the columns that an episode has only in the export."""
        if not self._annotates:
            return {}
        segments = self._segments[number]
        numbers = np.array([self._numbers[segment["text"]] for segment in segments], np.int64)
        return {ANNOTATION: numbers.repeat([segment["end"] - segment["start"] for segment in segments])}

    def line(self, line: dict[str, Any]) -> dict[str, Any]:
        """Returns a line of episodes.jsonl. An episode without subtasks keeps any `sub_tasks` of its source."""
        number = line["episode_index"]
        if number in self._with_subtasks or (number in self._segments and SEGMENTS not in line):
            return line | {SEGMENTS: self._segments[number]}
        return line

    def check_lines(self, root: Path, findings: Findings) -> None:
        if not self._expected:
            return
        for line in files.read_json_lines(root, paths.EPISODES_V2):
            number = line["episode_index"]
            expected = [text for text, count in self._expected.get(number, ()) for _ in range(count)]
            if expected and _rows_of(line.get(SEGMENTS, [])) != list(enumerate(expected)):
                message = f"its `{SEGMENTS}` are not the release's subtasks"
                findings.add(Code.PROOF_ROWS, message, episode=number, file=paths.EPISODES_V2)


def _rows_of(segments: Segments) -> list[tuple[int, str]]:
    return [(row, segment["text"]) for segment in segments for row in range(segment["start"], segment["end"])]
