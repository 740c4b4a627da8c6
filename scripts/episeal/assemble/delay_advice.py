"""Warns of late cameras, with the `delay` line that mends them."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from episeal.checks.cameras import JudgedRecord, report_delay
from episeal.model.account import EarlierNames
from episeal.model.findings import Findings, some
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import pattern_for
from episeal.recipe.source import Source
from episeal.statistics.delay import Delay, DelayEvidence, estimate_delay
from episeal.storage.plan import Entry, Plan
from episeal.work.build import Build

LOOK_FIRST = "It is an estimate, so look at the plot in the report."
Recall = Callable[[Entry, Record], JudgedRecord]


class _Camera(NamedTuple):
    """`name` is what the source calls the `released` camera, and `stated` is the `delay` that is set."""

    released: str
    name: str
    stated: float
    fps: float


class _Measured(NamedTuple):
    """One camera of one record, or of several that only together tell its delay."""

    records: list[str]
    camera: _Camera
    remaining: Delay

    @property
    def total(self) -> float:
        return round(self.camera.stated + self.remaining.seconds, 3)

    @property
    def is_late(self) -> bool:
        return self.remaining.needs_mending(self.camera.fps)


def report_delays(build: Build, judged: dict[str, JudgedRecord], recall: Recall, findings: Findings) -> None:
    """`recall` gives a record's judgement with its evidence."""
    for source, pairs in build.by_source():
        measured = _measured(build.plan, [pair for pair in pairs if pair[1].id in judged], judged, recall)
        late = [one for one in measured if one.is_late]
        late_in: dict[str, dict[str, float]] = defaultdict(dict)
        for one in late:
            for record in one.records:
                late_in[record][one.camera.name] = one.total
        shared = _shared_delays(source, measured)
        for one in late:
            if shared:
                remedy = _for_source(source, shared)
            else:
                remedy = _for_records(source, {record: late_in[record] for record in one.records})
            is_pooled = len(one.records) > 1
            report_delay(
                one.camera.released,
                one.remaining,
                findings,
                record=None if is_pooled else one.records[0],
                remedy=remedy,
                scope=f", over {some(one.records)} together" * is_pooled,
            )


def _measured(
    plan: Plan, pairs: list[tuple[Entry, Record]], judged: dict[str, JudgedRecord], recall: Recall
) -> list[_Measured]:
    """Records that are too short to tell are pooled, where a camera has the same names, rate and `delay`."""
    found = []
    evidence: dict[_Camera, DelayEvidence] = defaultdict(DelayEvidence)
    pooled: dict[_Camera, list[str]] = defaultdict(list)
    for entry, record in pairs:
        own = judged[record.id]
        if len(pairs) > 1 and any(timing.delay is None for timing in own.timings.values()):
            own = recall(entry, record)
        for released, (delay, _) in own.timings.items():
            names = record.account.earlier(released) if record.account else EarlierNames(released, released)
            if names.recorded.startswith("next."):  # it is early by design, and goes with its camera
                continue
            stated = _stated(plan.source_of(entry), names.received, plan.dataset, released)
            camera = _Camera(released=released, name=names.received, stated=stated, fps=own.fps)
            if delay:
                found.append(_Measured([record.id], camera, delay))
            elif released in own.undecided:
                evidence[camera] += own.evidence(released)
                pooled[camera].append(record.id)
    for camera, records in pooled.items():
        if delay := estimate_delay(evidence[camera], camera.fps):
            found.append(_Measured(records, camera, delay))
    return found


def _stated(source: Source, name: str, dataset: Dataset, released: str) -> float:
    if pattern := pattern_for(source.delay, name):
        return source.delay[pattern]
    return dataset.delay[pattern] if (pattern := pattern_for(dataset.delay, released)) else 0.0


def _shared_delays(source: Source, measured: list[_Measured]) -> dict[str, float] | None:
    """Returns one delay for each late camera of a source, if that is within a frame of what each record shows."""
    if any(shaping.delay for shaping in source.per_record.values()):
        return None
    shared = {}
    for name in sorted({one.camera.name for one in measured if one.is_late}):
        alike = [one for one in measured if one.camera.name == name]
        shared[name] = round(statistics.median(one.total for one in alike), 3)
        if any(abs(one.total - shared[name]) * one.camera.fps > 1 for one in alike):
            return None
    return shared


def _for_source(source: Source, delays: dict[str, float]) -> str:
    line = recipe_line("delay", source.delay | delays)
    return f"{LOOK_FIRST} If it agrees, set the source's {line}{', in place of the one it has' * bool(source.delay)}."


def _for_records(source: Source, delays: dict[str, dict[str, float]]) -> str:
    entries = {}
    for record, own in delays.items():
        earlier = source.per_record[record].delay if record in source.per_record else {}
        entries[record] = {"delay": earlier | own}
    line = recipe_line("per_record", entries)
    kept = " An entry that is there already keeps its other keys, and takes this `delay`."
    advice = f"{LOOK_FIRST} The source's records differ, so if it agrees, add this to the source's {line}."
    return advice + kept * any(record in source.per_record for record in delays)
