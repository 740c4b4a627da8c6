"""`drop_duplicates`: which episodes repeat an earlier one."""

import hashlib

from episeal.model.codes import Code
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Findings
from episeal.model.manifest import DUPLICATE_OF, episode_id
from episeal.work.build import Build


class Duplicates:
    """Finds duplicates among episodes given in order. Dropping an episode must not bring back its copies."""

    def __init__(self, build: Build, findings: Findings) -> None:
        self._entries, self._findings = build.plan.entries, findings
        self._first_with: dict[bytes, str] = {}
        self._first_dropped: dict[str, tuple[int, int]] = {}
        for place, record in enumerate(build.records):
            for number, digest in sorted(record.dropped.items()):
                self._first_dropped.setdefault(digest, (place, number))

    def reason_against(self, place: int, kept: EpisodeRow) -> str | None:
        """Returns why an episode is left out as a duplicate, or None. `place` is its record's position in the plan."""
        entry = self._entries[place]
        dropped = self._first_dropped.get(kept.copy_digest) if self._first_dropped else None
        decision = entry.decisions.get(kept.number)
        if dropped and dropped < (place, kept.number) and not (decision and decision.keep):
            reason = f"{DUPLICATE_OF} {episode_id(self._entries[dropped[0]].id, dropped[1])}, which is dropped"
            self._findings.add(Code.COPY_DROPPED, reason, record=entry.id, episode=kept.number)
            return reason
        name, content = episode_id(entry.id, kept.number), hashlib.sha256(kept.expected.model_dump_json().encode())
        first = self._first_with.setdefault(content.digest(), name)
        return None if first == name else f"{DUPLICATE_OF} {first}, and the recipe has `drop_duplicates`"
