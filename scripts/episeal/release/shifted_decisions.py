"""Finds decisions whose episode or frame numbers may mean other data than in the previous release.

This depends on earlier builds, so it goes into the summary and the report, and never into the release.
"""

from collections.abc import Collection

from episeal.model.findings import some
from episeal.model.manifest import Manifest, SourceEntry
from episeal.storage.plan import Entry, Plan


def _names_episodes(plan: Plan, entry: Entry) -> bool:
    source = plan.source_of(entry)
    return bool(entry.decisions or source.episodes or source.exclude_episodes or source.relabel)


def _is_divided_anew(before: SourceEntry, now: SourceEntry) -> bool:
    """Episodes that a recorder has appended renumber nothing. A rejected record's episodes are not known."""
    gained = len(now.episodes) - len(before.episodes)
    return bool(before.episodes and now.episodes) and (gained < 0 or (gained > 0 and now.files == before.files))


def _source_lengths(manifest: Manifest, records: Collection[str]) -> dict[tuple[str, int], int]:
    own = (one for one in manifest.episodes if one.record in records and "source_frames" in one.origin)
    return {(one.record, one.number): one.origin["source_frames"] for one in own}


def shifted_decisions(plan: Plan, previous: Manifest, manifest: Manifest) -> str | None:
    """Returns a warning that names the records, if there are any."""
    if not (records := {entry.id for entry in plan.entries if _names_episodes(plan, entry)}):
        return None
    earlier = {one.id: one for one in previous.sources if one.id in records}
    shifted = {one.id for one in manifest.sources if one.id in earlier and _is_divided_anew(earlier[one.id], one)}
    before, now = _source_lengths(previous, records), _source_lengths(manifest, records)
    shifted |= {record for (record, number), frames in now.items() if before.get((record, number), frames) != frames}
    if not shifted:
        return None
    return (
        f"Warning: check your decisions on the episodes of {some(sorted(shifted))}. They are now cut or sampled "
        "differently, so the same episode and frame numbers may mean other data."
    )
