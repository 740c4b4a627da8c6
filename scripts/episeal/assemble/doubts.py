"""Doubts that only the gate can raise, as they depend on `carry` or on several records."""

from episeal.model.codes import Code
from episeal.model.episode import REFERENCE_FRAMES
from episeal.model.findings import Findings, some
from episeal.work.build import Build


def _compare_frames(build: Build, findings: Findings) -> None:
    """A feature has one frame of reference in all bags of a robot. The reader compares each bag's own episodes."""
    firsts: dict[tuple[str | None, str], tuple[str, list[str]]] = {}
    for entry, record, summary in zip(build.plan.entries, build.records, build.summaries, strict=True):
        kept = {episode.number for episode in record.episodes if episode.kept and summary.ships}
        for recorded, episodes in record.origin.get(REFERENCE_FRAMES, {}).items():
            frames = [f"`{frame}`" for frame, numbers in episodes.items() if kept.intersection(numbers)]
            if not frames:
                continue
            received = build.plan.source_of(entry).rename.get(recorded, recorded)
            name = build.plan.dataset.rename.get(received, received)
            first, theirs = firsts.setdefault((summary.robot_type, name), (record.id, frames))
            if set(frames).isdisjoint(theirs):
                message = f"the frame of `{name}` is {some(frames)}, and in {first} it is {some(theirs)}"
                remedy = "Take the feature from topics that share a frame, or add the record to `exclude`."
                findings.add(Code.BAG_MIXED, message, record=record.id, remedy=remedy, is_local=True)


def raise_doubts(build: Build, findings: Findings) -> None:
    _compare_frames(build, findings)
    for finding in build.findings_of_records():
        if finding.code == Code.VIDEO_AUDIO.id:
            message = "`carry` has `audio`, and this video must be cut or encoded, which loses its sound"
            findings.add(Code.CARRY_LOST, message, record=finding.record, file=finding.file)
