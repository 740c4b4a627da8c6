"""What a release left out, by cause, for its card and its report."""

from collections import defaultdict
from typing import NamedTuple

from episeal.model.findings import having
from episeal.model.manifest import DUPLICATE_OF, Manifest, episode_id


class LeftOut(NamedTuple):
    """The ids of episodes, by reason with the commonest first. `records` are those whose episodes are not known."""

    episodes: dict[str, list[str]]
    records: dict[str, list[str]]

    @property
    def episode_count(self) -> int:
        return sum(map(len, self.episodes.values()))

    @property
    def record_count(self) -> int:
        return sum(map(len, self.records.values()))


def _commonest_first(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def left_out_of(manifest: Manifest) -> LeftOut:
    faults: dict[tuple[str | None, int | None], str] = {}
    for fault in having("fault", manifest.findings):
        faults.setdefault((fault.record, fault.episode), f"it has the fault {fault.code}: {fault.meaning.rstrip('.')}")
    episodes, records = defaultdict(list), defaultdict(list)
    for source in manifest.sources:
        of_record = faults.get((source.id, None))
        for episode in (episode for episode in source.episodes if not episode.kept):
            reason = (
                episode.filtered or faults.get((source.id, episode.number)) or of_record or "its record is rejected"
            )
            if reason.startswith(DUPLICATE_OF):
                reason = f"{DUPLICATE_OF} another episode, {reason.rpartition(', ')[2]}"
            episodes[reason].append(episode_id(source.id, episode.number))
        if of_record and not source.episodes:
            records[of_record].append(source.id)
    if manifest.excluded:
        records["the recipe leaves it out"] = manifest.excluded
    return LeftOut(_commonest_first(episodes), _commonest_first(records))
