"""preview.html, and the lines that the command prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.formats.footage import video_stream
from episeal.model.columns import to_numpy
from episeal.model.episode import Window
from episeal.model.findings import SEVERITIES, by_code, counted, having, some, summarise
from episeal.preview.choosing import choose
from episeal.preview.plots import Plot, plots_of, values_of
from episeal.preview.trial import Stage, Trial, tried
from episeal.release.rendering import render
from episeal.storage import files
from episeal.video.images import as_jpeg, read_picture, thumbnail

PICTURES_SHOWN = 4
SIDE = 320
TEXTS_SHOWN = 20
CUT_BY = {"sheet": "the review sheet", "source": "the source's `trim`", "dataset": "the dataset's `trim`"}


class Side(NamedTuple):
    """A feature before or after the recipe. It has `pictures` by source frame, or `plots`, or `texts`."""

    name: str
    form: str
    channels: int
    pictures: list[tuple[int, bytes]]
    plots: list[Plot]
    texts: list[str]


class Shown(NamedTuple):
    """A feature that the recipe drops, or leaves as it is, has only `before`, or nothing if it is not read."""

    name: str
    verdict: str
    formula: str | None
    before: Side | None
    after: Side | None

    @property
    def is_view(self) -> bool:
        return any(side and side.pictures for side in (self.before, self.after))


def picture_of(stage: Stage, name: str, row: int) -> NDArray[Any]:
    recording, episode = stage
    feature = recording.layout.features[name]
    if isinstance(video := episode.videos.get(name), Window):
        frames = video.frames_of([row]).tolist()
        return video_stream(video.path, recording.name_of(video.path), frames, depth=feature.is_depth).at(0)
    if video:
        return video.at(row)
    if feature.is_camera:
        return read_picture(episode.rows[name][row]["bytes"].as_py())
    return to_numpy(episode.rows[name].slice(row, 1)).reshape(feature.shape[:2])


def _is_view(stage: Stage, name: str) -> bool:
    layout = stage.recording.layout
    return layout.features[name].is_camera or name in layout.depth_maps


def _rows_shown(trial: Trial, stage: Stage) -> list[int]:
    """Returns the rows of a few kept frames, which are the same source frames before and after."""
    last = (trial.after or trial.before).episode
    rows = np.unique(np.linspace(0, last.frames - 1, PICTURES_SHOWN).round().astype(int))
    if stage is not trial.after:
        rows = np.searchsorted(stage.episode.source_rows, last.source_rows[rows])
    return list(rows.tolist())


def _texts(stage: Stage, name: str) -> list[str]:
    texts: dict[str, None] = {}
    for cell in stage.episode.rows[name].to_pylist():
        texts |= dict.fromkeys(map(_as_text, cell if isinstance(cell, list) else [cell]))
    return list(texts)[:TEXTS_SHOWN]


def _as_text(value: Any) -> str:
    """An entry of a language column is a mapping."""
    if not isinstance(value, dict):
        return str(value)
    start = f", from {value['timestamp']:.3g} s" if "timestamp" in value else ""
    return f"{value['style'] or value['role']}{start}: {value['content'] or value['tool_calls']}"


def _side(trial: Trial, stage: Stage, name: str) -> Side:
    layout = stage.recording.layout
    feature = layout.features[name]
    if name in layout.labels or not (feature.is_numeric or feature.is_camera):
        return Side(name, "text", 0, [], [], _texts(stage, name))
    if _is_view(stage, name):
        pictures = [
            (int(stage.episode.source_rows[row]), as_jpeg(thumbnail(picture_of(stage, name, row), SIDE), quality=80))
            for row in _rows_shown(trial, stage)
        ]
        return Side(name, f"{feature.shape[1]}x{feature.shape[0]}", 0, pictures, [], [])
    return Side(name, f"{feature.dtype} {feature.shape}", feature.size, [], plots_of(stage, name), [])


def _is_unchanged(trial: Trial, old_name: str, name: str) -> bool:
    """Whether each kept row has what its source frame had. Frames that must be decoded are only sampled."""
    before, after = trial.before, trial.after
    assert after
    rows = np.searchsorted(before.episode.source_rows, after.episode.source_rows)
    if name in after.episode.videos:
        old, new = before.episode.videos.get(old_name), after.episode.videos[name]
        if old is new or (isinstance(new, Window) and not new.delay):
            return True
        return all(
            np.array_equal(picture_of(before, old_name, rows[row]), picture_of(after, name, row))
            for row in _rows_shown(trial, after)
        )
    old_feature = before.recording.layout.features[old_name]
    new_feature = after.recording.layout.features[name]
    if (old_feature.dtype, old_feature.listed_names) != (new_feature.dtype, new_feature.listed_names):
        return False
    if name in after.recording.layout.measurements:
        return np.array_equal(values_of(before, old_name)[rows], values_of(after, name))
    return bool(before.episode.rows[old_name].take(rows).equals(after.episode.rows[name]))


def _features(trial: Trial) -> Iterator[Shown]:
    before, after = trial.before, trial.after
    if after is None:
        for name in before.recording.layout.features:
            yield Shown(name, "as recorded", None, _side(trial, before, name), None)
        return
    for name in after.recording.layout.features:
        origin, old_name = after.recording.origins.get(name), trial.recorded_as.get(name)
        formula = origin.formula if origin else None
        if old_name is None:
            yield Shown(name, "new", formula, None, _side(trial, after, name))
        elif not _is_unchanged(trial, old_name, name):
            yield Shown(name, "changed", formula, _side(trial, before, old_name), _side(trial, after, name))
        else:  # plotted whole, to show what is cut
            verdict = "reordered" if old_name in trial.reordered else "as recorded"
            yield Shown(name, verdict, formula, _side(trial, before, old_name), None)
    for name in before.recording.layout.features:
        if name not in trial.recorded_as.values():
            yield Shown(name, "dropped", None, _side(trial, before, name), None)
    for name in trial.unread:
        yield Shown(name, "dropped", None, None, None)


def _kept(trial: Trial) -> str:
    if trial.after is None:
        return f"None of its {counted(trial.source_frames, 'frame')} is kept."
    recording, episode = trial.after
    ranges = [f"{first:,} to {last:,}" for first, last in episode.kept_ranges]
    cuts = [f"{count:,} by {CUT_BY.get(cause, f'`{cause}`')}" for cause, count in trial.cuts.items()]
    return (
        f"{counted(episode.frames, 'row')} at {recording.layout.fps:g} fps, from frames {some(ranges)} "
        f"of the source's {trial.source_frames:,}." + (f" Cut: {', '.join(cuts)}." if cuts else "")
    )


def write_preview(name: str, asked: str | None, recipe: Path | None) -> tuple[str, bool]:
    """Writes the page. Returns the lines to print, and whether they name a fault."""
    choice = choose(name, asked, recipe)
    with tried(choice) as trial:
        features = list(_features(trial))
    notes = [*choice.notes, *trial.notes]
    page = render(
        "preview.html",
        name=name,
        trial=trial,
        kept=_kept(trial),
        ranges=trial.after.episode.kept_ranges if trial.after else [],
        features=features,
        notes=notes,
        groups={severity: by_code(having(severity, trial.findings)) for severity in SEVERITIES},
    )
    path = choice.plan.results.preview
    files.write_text(path, page)

    lines = [f"{name}: {trial.id}", _kept(trial)]
    if trial.left_out:
        lines.append(f"A build leaves it out, as {trial.left_out}.")
    for verdict in ("new", "changed", "reordered", "dropped"):
        if names := [feature.name for feature in features if feature.verdict == verdict]:
            lines.append(f"{verdict.capitalize()}: {some(names)}")
    lines += [f"Note: {note}" for note in notes]
    faults = having("fault", trial.findings)
    lines += summarise(faults).splitlines()
    if warnings := having("warning", trial.findings):
        lines.append(f"Warnings: {some(list(dict.fromkeys(finding.code for finding in warnings)))}")
    return "\n  ".join([*lines, f"Preview: {path.absolute()}"]), bool(faults)
