"""Warns of late cameras, with the `delay` line that mends them."""

import statistics
from collections import defaultdict
from typing import NamedTuple

from episeal.checks.cameras import JudgedRecord, report_delay
from episeal.model.account import EarlierNames
from episeal.model.findings import Findings
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import pattern_for
from episeal.recipe.source import Source
from episeal.statistics.delay import Delay
from episeal.work.build import Build

LOOK_FIRST = "It is an estimate, so look at the plot in the report."


class _Measured(NamedTuple):
    """One camera of one record. `name` is what the source calls it, and `total` includes the `delay` that is set."""

    record: str
    camera: str
    name: str
    remaining: Delay
    total: float
    fps: float

    @property
    def is_late(self) -> bool:
        return self.remaining.needs_mending(self.fps)


def report_delays(build: Build, judged: dict[str, JudgedRecord], findings: Findings) -> None:
    plan = build.plan
    for source, pairs in build.by_source():
        measured = [
            camera
            for entry, record in pairs
            if record.id in judged
            for camera in _measured(record, judged[record.id], plan.source_of(entry), plan.dataset)
        ]
        late: dict[str, list[_Measured]] = defaultdict(list)
        for camera in (camera for camera in measured if camera.is_late):
            late[camera.record].append(camera)
        shared = _shared_delays(source, measured)
        for record, cameras in late.items():
            remedy = _for_source(source, shared) if shared else _for_record(source, record, cameras)
            for camera in cameras:
                report_delay(camera.camera, camera.remaining, findings, record=record, remedy=remedy)


def _measured(record: Record, judged: JudgedRecord, source: Source, dataset: Dataset) -> list[_Measured]:
    found = []
    for camera, (delay, _) in judged.timings.items():
        names = record.account.earlier(camera) if record.account else EarlierNames(camera, camera)
        if delay is None or names.recorded.startswith("next."):  # it is early by design, and goes with its camera
            continue
        stated = 0.0
        if pattern := pattern_for(source.delay, names.received):
            stated = source.delay[pattern]
        elif pattern := pattern_for(dataset.delay, camera):
            stated = dataset.delay[pattern]
        total = round(stated + delay.seconds, 3)
        found.append(
            _Measured(
                record=record.id, camera=camera, name=names.received, remaining=delay, total=total, fps=judged.fps
            )
        )
    return found


def _shared_delays(source: Source, measured: list[_Measured]) -> dict[str, float] | None:
    """Returns one delay for each late camera of a source, if that is within a frame of what each record shows."""
    if any(shaping.delay for shaping in source.per_record.values()):
        return None
    shared = {}
    for name in sorted({camera.name for camera in measured if camera.is_late}):
        cameras = [camera for camera in measured if camera.name == name]
        shared[name] = round(statistics.median(camera.total for camera in cameras), 3)
        if any(abs(camera.total - shared[name]) * camera.fps > 1 for camera in cameras):
            return None
    return shared


def _for_source(source: Source, delays: dict[str, float]) -> str:
    line = recipe_line("delay", source.delay | delays)
    return f"{LOOK_FIRST} If it agrees, set the source's {line}{', in place of the one it has' * bool(source.delay)}."


def _for_record(source: Source, record: str, cameras: list[_Measured]) -> str:
    earlier = source.per_record[record].delay if record in source.per_record else {}
    line = recipe_line("per_record", {record: {"delay": earlier | {camera.name: camera.total for camera in cameras}}})
    return f"{LOOK_FIRST} The source's records differ, so if it agrees, add this entry to the source's {line}."
