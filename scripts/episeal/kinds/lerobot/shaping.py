"""The recipe's changes to episodes, features and tasks. Fingerprints are taken after them."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from episeal.formats.lerobot import modality
from episeal.kinds.contract import Job
from episeal.kinds.lerobot.payload import BAKE
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.episode import Episode, Recording, Statistics, StoredStatistics
from episeal.model.findings import BadInputError
from episeal.model.layout import TASK_COLUMN
from episeal.model.names import suggestion

Value = TypeVar("Value")


def dropped_features(job: Job) -> list[str]:
    """By their names in the source."""
    dropped = job.dataset.drop_features
    renamed = [old for old, new in job.source.rename.items() if new in dropped]
    return [*dropped, *job.source.drop_features, *renamed]


def each_episode(
    recording: Recording, job: Job, change: Callable[[Episode], Episode]
) -> Callable[[], Iterator[Episode]]:
    def episodes() -> Iterator[Episode]:
        for episode in recording.episodes():
            with job.findings.catching(episode=episode.number, file=episode.file):
                yield change(episode)

    return episodes


def _with_statistics(recording: Recording, change: Callable[[Statistics], Statistics]) -> StoredStatistics | None:
    if (stored := recording.statistics) is None:
        return None
    overall = {file: change(statistics) for file, statistics in stored.overall.items()}
    return StoredStatistics(overall, lambda number: change(stored.of_episode(number)), stored.episode_file)


def choose_episodes(recording: Recording, job: Job) -> Recording:
    source, filtered, least = job.source, dict(recording.filtered), job.dataset.min_frames
    factor = recording.layout.fps / (job.dataset.fps or recording.layout.fps)
    named = {*(source.episodes or ()), *source.exclude_episodes, *source.relabel}
    if (unknown := named - recording.lengths.keys()) and len(filtered) < len(recording.lengths):
        remedy = "Correct the number in the recipe or the review sheet."
        raise BadInputError(Code.SOURCE_SETTING, f"it has no episode {min(unknown)}", remedy=remedy)
    for number, frames in recording.lengths.items():
        if number in source.exclude_episodes or (source.episodes is not None and number not in source.episodes):
            filtered.setdefault(number, "the recipe or the review sheet leaves it out")
        elif frames is not None and least > 1 and frames <= (least - 1) * factor:
            filtered.setdefault(number, f"it has fewer than {least} frames")
    return replace(
        recording, filtered=filtered, episodes=lambda: (e for e in recording.episodes() if e.number not in filtered)
    )


def rename_features(recording: Recording, job: Job) -> Recording:
    layout, dropped = recording.layout, dropped_features(job)
    names = {old: new for old, new in job.source.rename.items() if old in layout.features}
    for old, new in job.source.rename.items():
        # Under a glob, some records may have the new name already.
        if layout.features and not {old, new} & {*layout.features, *dropped}:
            raise BadInputError(
                Code.SOURCE_SETTING, f"`rename` has `{old}`, which is no feature: {suggestion(old, layout.features)}"
            )
    if not names:
        return recording

    def renamed(by_name: dict[str, Value]) -> dict[str, Value]:
        overwritten = set(names.values()) - names.keys()
        return {names.get(name, name): value for name, value in by_name.items() if name not in overwritten}

    if len(renamed(layout.features)) < len(layout.features):
        raise BadInputError(Code.SOURCE_SETTING, "`rename` would give two features one name")
    documents = copy.deepcopy(recording.documents)
    modality.rename_features(documents.get("modality"), names)

    def change(episode: Episode) -> Episode:
        rows = episode.rows.rename_columns([names.get(name, name) for name in episode.rows.column_names])
        return replace(episode, rows=rows, videos=renamed(episode.videos), counters=renamed(episode.counters))

    return replace(
        recording,
        layout=layout.model_copy(update={"features": renamed(layout.features), "labels": renamed(layout.labels)}),
        episodes=each_episode(recording, job, change),
        statistics=_with_statistics(recording, renamed),
        documents=documents,
    )


def reorder_channels(recording: Recording, job: Job) -> Recording:
    layout, orders = recording.layout, {}
    for name, wanted in job.source.reorder.items() if layout.features else ():
        if name not in layout.measurements:
            raise BadInputError(
                Code.SOURCE_SETTING,
                f"`reorder` has `{name}`, which is no feature: {suggestion(name, layout.measurements)}",
            )
        present = layout.features[name].channel_names
        if sorted(wanted) != sorted(present) or len(set(present)) < len(present):
            raise BadInputError(Code.SOURCE_SETTING, f"`reorder` must name each channel of `{name}` once: {present}")
        if wanted != present:
            orders[name] = [present.index(channel) for channel in wanted]
    if not orders:
        return recording
    if BAKE in recording.documents:
        remedy = "Reorder the other sources to match it."
        raise BadInputError(
            Code.SOURCE_SETTING, "a campaign's channels cannot be reordered, as bake.json describes them", remedy=remedy
        )

    def change(episode: Episode) -> Episode:
        rows = episode.rows
        for name, order in orders.items():
            rows = _with_column(rows, name, from_numpy(to_numpy(rows[name])[..., order]))
        return replace(episode, rows=rows)

    def reordered(statistics: Statistics) -> Statistics:
        return statistics | {
            name: {
                key: values[order] if len(values) == len(order) else values for key, values in statistics[name].items()
            }
            for name, order in orders.items()
            if name in statistics
        }

    documents = copy.deepcopy(recording.documents)
    if modality.described_features(documents.get("modality")) & orders.keys():
        del documents["modality"]
        job.findings.add(Code.INFO_MODALITY, "it is left out, as its slices are those of the old order of channels")
    features = {
        name: layout.features[name].changed(names=job.source.reorder[name])
        for name in orders
        if layout.features[name].listed_names[1:]
    }
    return replace(
        recording,
        layout=layout.model_copy(update={"features": layout.features | features}),
        episodes=each_episode(recording, job, change),
        statistics=_with_statistics(recording, reordered),
        documents=documents,
    )


def _with_column(rows: pa.Table, name: str, column: Any) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, column)


def rewrite_tasks(recording: Recording, job: Job) -> Recording:
    """A column that repeats a row's task, as GR00T's annotations do, follows it."""
    source = job.source
    if not (source.task or source.tasks or source.relabel):
        return recording
    columns = [name for name, table in recording.layout.labels.items() if table == "tasks"]

    def change(episode: Episode) -> Episode:
        rows, before = episode.rows, episode.tasks
        whole = source.relabel.get(episode.number) or source.task
        texts = source.tasks | (dict.fromkeys(before, whole) if whole else {})
        if episode.number not in source.relabel and source.task:
            texts |= dict.fromkeys(before, source.tasks.get(source.task, source.task))
        for name in columns:
            coded = rows[name].combine_chunks().dictionary_encode()
            new = pa.array([texts.get(text, text) for text in coded.dictionary.to_pylist()], pa.string())
            rows = _with_column(rows, name, new.take(coded.indices))
        changed = rows[TASK_COLUMN].unique().to_pylist() != before
        return replace(episode, rows=rows, notes=episode.notes | ({"source_tasks": before} if changed else {}))

    return replace(recording, episodes=each_episode(recording, job, change))
