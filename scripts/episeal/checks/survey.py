"""One pass over a recording, with every check that needs no decoding."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from episeal.checks.episode_checks import EpisodeChecks
from episeal.checks.fingerprints import fingerprint
from episeal.checks.motion_checks import MotionChecks
from episeal.checks.statistics import Described, StatisticsAudit
from episeal.checks.times import check_times
from episeal.checks.windows import VideoFiles, check_window
from episeal.model.codes import FAULT, Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.manifest import Fingerprint
from episeal.video.damage import checked_digest
from episeal.video.packets import SPARSE_INTERVAL, Packets


@dataclass(frozen=True)
class CheckedEpisode:
    """An episode with no fault so far. `drift` is None if its timestamps lie on the frame grid."""

    episode: Episode
    fingerprint: Fingerprint
    packets: dict[str, Packets]
    drift: float | None


class Survey:
    """Returns the valid episodes, and reports the others as findings. `finish` then checks the whole recording.

    `videos` may be shared with other code that scans the same files. With `is_part`, the recording is one part of a
    source.
    """

    def __init__(
        self,
        recording: Recording,
        findings: Findings,
        audit: StatisticsAudit,
        *,
        max_drift: float | None = None,
        named_checks: dict[str, Any] | None = None,
        videos: VideoFiles | None = None,
        is_part: bool = False,
    ) -> None:
        self._recording, self._findings, self._audit, self._max_drift = recording, findings, audit, max_drift
        self._checks = EpisodeChecks(named_checks or {})
        self.videos, self._is_part = videos or VideoFiles(), is_part
        self.checked_episodes = 0
        self._name_of = lru_cache(len(recording.layout.videos))(recording.name_of)
        self.motion = MotionChecks(recording, findings)
        self._last = max(recording.lengths, default=None)
        self._sparsest: dict[str, tuple[int, str]] = {}  # by camera: the longest keyframe interval, and its file

    def check(self, episode: Episode) -> CheckedEpisode | None:
        checked = None
        if episode.number not in self._findings.faulty_episodes:
            with self._findings.catching(episode=episode.number, file=episode.file):
                checked = self._check(episode)
        if checked:
            self.checked_episodes += 1
            self._audit.add(episode)
        self.passed(episode.number)
        return checked

    def passed(self, number: int) -> None:
        """Note that the reader has got this far. After the last episode, it may ask whether any was faulty."""
        if number == self._last:
            self.motion.flush()

    def _check(self, episode: Episode) -> CheckedEpisode:
        layout = self._recording.layout
        for code, message in self._checks.run(episode, layout):
            if code.gravity is FAULT:
                raise BadInputError(code, message)
            self._findings.add(code, message, episode=episode.number, file=episode.file)
        scanned = self._scan(episode)
        # Timestamps may be moved only now that rows and frames are known to match one to one.
        drift = check_times(episode, self._recording, self._max_drift, self._findings)
        for camera, (packets, runs) in scanned.items():
            for frames in runs:
                self.videos.use(packets, frames)
            if packets.keyframe_interval > self._sparsest.get(camera, (SPARSE_INTERVAL,))[0]:
                self._sparsest[camera] = packets.keyframe_interval, packets.name
            if packets.stream.is_rotated:
                self._findings.add(Code.VIDEO_ROTATED, f"`{camera}` is stored rotated", file=packets.name)
        digests = {camera: checked_digest(packets, runs) for camera, (packets, runs) in scanned.items()}
        self.motion.add(episode)
        files = {camera: pair[0] for camera, pair in scanned.items()}
        return CheckedEpisode(episode, fingerprint(episode, layout, digests), files, drift)

    def _scan(self, episode: Episode) -> dict[str, tuple[Packets, list[range]]]:
        layout, scanned = self._recording.layout, {}
        for camera, window in episode.windows.items():
            packets = self.videos.packets(camera, window.path, self._name_of(window.path))
            runs = window.runs(episode.frames)
            check_window(packets, window, runs[-1].stop - window.start, layout.features[camera], layout.fps)
            scanned[camera] = packets, runs
        return scanned

    def fingerprint_of(self, episode: Episode) -> Fingerprint:
        """Return the fingerprint of an episode that is left out, and therefore not checked."""
        digests = {camera: packets.digest(runs) for camera, (packets, runs) in self._scan(episode).items()}
        return fingerprint(episode, self._recording.layout, digests)

    @property
    def complete(self) -> bool:
        return self.checked_episodes == len(self._recording.lengths) and None not in self._findings.faulty_episodes

    def finish(self) -> Described:
        self.motion.flush()
        for camera, (interval, file) in self._sparsest.items():
            self._findings.add(Code.VIDEO_SPARSE, f"`{camera}` has up to {interval:,} frames per keyframe", file=file)
        if self.complete and not self._is_part:
            self.videos.report_unused(self._findings)
        return self._audit.finish(self._findings, complete=self.complete)
