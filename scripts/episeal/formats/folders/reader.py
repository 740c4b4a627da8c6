"""Opens an episode's files, with one column for each stream that the recipe describes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats import splits
from episeal.formats.clocks import gaps_in
from episeal.formats.folders import by_time, traps
from episeal.formats.folders.data_files import DataFile
from episeal.formats.folders.episode_files import EpisodeFiles
from episeal.formats.folders.layouts import layout_for, with_layout
from episeal.formats.folders.lookups import labels_in, subtasks_of, task_of
from episeal.formats.folders.side_cars import root_of
from episeal.formats.folders.stream_reader import StreamReader
from episeal.formats.folders.streams import OpenStream, StreamOpener
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.episode import Gap, Recording
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.layout import stored_rate
from episeal.model.patterns import SPLIT, TASK, is_series
from episeal.model.recipe_lines import missing_settings
from episeal.recipe.labels import Label
from episeal.recipe.reading import FolderSettings

FORMAT = "folders"


def open_recording(reading: Reading[FolderSettings]) -> Recording:
    settings = with_layout(reading.settings, layout_for(reading.path, reading.settings))
    files = EpisodeFiles(root_of(reading), reading.scope.values if reading.scope else {})
    _refuse_missing_settings(reading, settings, files)
    fps = stored_rate(settings.fps or 1)
    labels: dict[str, Label] = dict(files.values)
    task = partial(task_of, settings.task, files, traps.hint_for("task", settings))
    reader_of = partial(StreamReader, reading, settings, files.root, fps=fps, task=task)
    try:
        labels.update(labels_in(files, settings.labels))
        wanted = {name: mapping for name, mapping in settings.features.items() if name not in reading.dropped}
        traps.require_recorded(settings, wanted, files)
        opener = StreamOpener(files, fps, may_pass_video=reading.may_pass_video)
        if not (features := opener.features(settings.features, reading.dropped)):
            raise BadInputError(Code.FEATURE_MISSING, "it has none of the features' files")
        subtasks = subtasks_of(settings.subtasks, files)
        reader = reader_of(features, gaps=partial(_gaps, files, features, fps), subtasks=subtasks)
    except BadInputError as bad:
        if bad.code is Code.SOURCE_SETTING:
            raise
        reading.findings.add(bad.code, bad.message, episode=0, file=bad.file, remedy=bad.remedy, is_local=bad.is_local)
        reader = reader_of({})
    recording = reader.recording(files.used)
    numbers = list(recording.lengths)
    return replace(
        recording,
        origin={"format": FORMAT, "layout": settings.layout} | recording.origin,
        traits=traps.with_colours(recording.traits, settings, files.root, reader.streams),
        held_out=splits.held_out({"train": [], str(labels.get(SPLIT, "train")): numbers}),
        labels=dict.fromkeys(numbers, labels),
        unread_labels=frozenset(settings.labels.keys() - files.values.keys()),
    )


def _refuse_missing_settings(reading: Reading[FolderSettings], settings: FolderSettings, files: EpisodeFiles) -> None:
    """`settings` are the reading's, on top of those of its layout."""
    has_task = settings.task or reading.tasks.by_episode or TASK in (*files.values, *settings.labels)
    if examples := missing_settings(settings.fps, has_task, 30):
        hint = "" if settings.fps else traps.hint_for("fps", settings)
        cause = f"its files do not give its {' or '.join(examples)}"
        raise MissingSettingError(f"{cause}. {hint}" if hint else cause, examples)
    if settings.fixed_task != reading.settings.fixed_task:
        remedy = f"Add the source's `layout: {settings.layout}`."
        raise MissingSettingError("a `task` has wildcards only beside `layout` or `features`", remedy=remedy)
    if settings.subtasks and settings.is_timed:  # the planner has refused the recipe's own
        remedy = "Add the source's `subtasks: false`."
        raise MissingSettingError("the layout's subtasks count frames, and the features have a `time`", remedy=remedy)
    by_time.refuse_idle_sampling_keys(settings)


def _gaps(files: EpisodeFiles, features: dict[str, list[OpenStream]], fps: float) -> list[Gap]:
    """Rows that pair by position may still have times beside them, which show a gap."""
    streams = (stream for own in features.values() for stream in own)
    tables = (stream for stream in streams if stream.arrays and not is_series(stream.part.file or ""))
    gaps: list[Gap] = []
    for name in dict.fromkeys(stream.samples.file for stream in tables):
        file = files.open(name)
        gaps += gaps_in(file.fields, partial(_values_of, file), fps)
    return gaps


def _values_of(file: DataFile, field: str) -> NDArray[Any]:
    return np.atleast_1d(file.array(field).read())
