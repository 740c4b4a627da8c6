"""Finds the episodes of which a record is the last copy, because its source can no longer give them.

Such a record is never overwritten, and `prune` never removes it. Only `episeal discard` does.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from episeal.model.findings import BadInputError, UserError
from episeal.model.record import FileState, Record, digest_of
from episeal.planning.keys import record_identity
from episeal.storage import files
from episeal.storage.ledger import Ledger
from episeal.storage.parts import stored_parts
from episeal.storage.plan import Entry, Plan, load_record, save_record
from episeal.storage.results import Results
from episeal.storage.source_listing import list_source_files

DIGITS_OF_A_VERSION = 8
CHECKSUM = re.compile(r"[0-9a-f]{64}")


def _used_files(record: Record) -> dict[str, FileState]:
    """Return the files that the record was made from. If it has no episode to ship, any file may have been read."""
    unused = set(record.not_carried if record.payload else ())
    return {name: state for name, state in record.source_files.items() if name not in unused}


def _stored_episodes(results: Results, record: Record) -> Iterator[dict[str, Any]]:
    if not record.parts:  # a Zarr store has its episodes in its payload
        yield from (record.payload or {}).get("episodes", ())
        return
    with suppress(UserError):  # the episodes of a damaged part then count by their source
        for part in stored_parts(results, record):
            yield from part["episodes"]


def _content_of(episode: dict[str, Any]) -> str:
    packets = {camera: clip["packets"] for camera, clip in episode.get("clips", {}).items()}
    return digest_of([episode["fingerprint"]["rows"], episode["fingerprint"]["pictures"] | packets])


def digest_of_source(record: Record) -> str:
    return digest_of(sorted(state.sha256 for state in _used_files(record).values()))


def contents_of(results: Results, record: Record) -> dict[int, str]:
    """Return a checksum of each kept episode's values and images, by its number. A field pack counts by its source."""
    stored = {episode["number"]: _content_of(episode) for episode in _stored_episodes(results, record)}
    of_source = digest_of_source(record)
    return {episode.number: stored.get(episode.number, of_source) for episode in record.episodes if episode.kept}


def is_source_on_disk(record: Record, ledger: Ledger) -> bool:
    """Whether every file that the record was made from is still where it was, unchanged."""
    try:
        present = list_source_files(record.source, record.scope).files
    except (BadInputError, OSError):
        return False
    used = _used_files(record).items()
    return all(name in present and ledger.holds(present[name], state, source=True) for name, state in used)


def _is_from_the_same_files(earlier: Record, new: Record) -> bool:
    hashes = {state.sha256 for state in new.source_files.values()}
    return all(state.sha256 in hashes for state in _used_files(earlier).values())


def missing_episodes(results: Results, earlier: Record, new: Record) -> list[int]:
    """Return the numbers of the earlier record's episodes that the new one cannot show to be still in the source."""
    if _is_from_the_same_files(earlier, new):
        return []
    found = {episode.fingerprint for episode in new.episodes if not episode.is_lost} - {None}
    if earlier.payload is None:  # it still says which takes were dropped
        return [
            episode.number for episode in earlier.episodes if episode.fingerprint and episode.fingerprint not in found
        ]
    before, now = contents_of(results, earlier), set(contents_of(results, new).values())
    changed = [episode for episode in earlier.episodes if episode.kept and before[episode.number] not in now]
    # A recorder that adds episodes rewrites only the metadata. The recipe is then the cause of any difference.
    hashes = {state.sha256 for state in new.source_files.values()}
    has_its_data = all(
        state.sha256 in hashes or name.startswith("meta/") for name, state in _used_files(earlier).items()
    )
    return [episode.number for episode in changed if not (has_its_data and episode.fingerprint in found)]


def has_more_episodes(earlier: Record, new: Record) -> bool:
    numbers = {episode.number for episode in new.episodes if episode.kept}
    return any(episode.kept and episode.number not in numbers for episode in earlier.episodes)


def why_irreplaceable(results: Results, entry: Entry, earlier: Record, new: Record) -> str | None:
    """Return why a build must stop instead of setting the earlier record aside, if it must."""
    if is_source_on_disk(earlier, Ledger(results)):
        return None
    before = {name: state.sha256 for name, state in earlier.source_files.items()}
    has_only_lost_files = all(before.get(name) == state.sha256 for name, state in new.source_files.items())
    if has_only_lost_files:
        return "has lost files"
    return "now holds other data" if entry.is_archived else None


def keep_earlier_version(plan: Plan, record: Record) -> None:
    """Save a record under an id of its own, such as monday@3f2a9c81, before another takes its place."""
    new_id = f"{record.id}@{record_identity(record)[:DIGITS_OF_A_VERSION]}"
    findings = [finding.model_copy(update={"record": new_id}) for finding in record.findings]
    aside = record.model_copy(update={"id": new_id, "findings": findings, "replaced_in": plan.run})
    save_record(plan.results.record(new_id), aside, durable=True)


def keep_unreadable(path: Path, new: Record) -> None:
    """Rename a damaged record of other source files before it is replaced. `prune` keeps the files that it names."""
    named = set(CHECKSUM.findall(path.read_text(errors="replace")))
    if named and not named >= {state.sha256 for state in _used_files(new).values()}:
        path.rename(path.with_name(f"{path.stem}@{files.sha256_of(path)[:DIGITS_OF_A_VERSION]}.json"))


def earlier_versions(results: Results) -> Iterator[Record]:
    loaded = map(load_record, sorted(results.records.rglob(f"*@{'?' * DIGITS_OF_A_VERSION}.json")))
    return (record for record in loaded if record and record.replaced_in)


class _Holdings:
    """The episodes that stay in any case: in records that are kept, or in the sources of the recipe."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._contents: set[str] = set()
        self._places: set[tuple[str, int]] = set()
        self.left_in_sources: set[str | None] = set()

    def add(self, record: Record) -> None:
        contents, source = contents_of(self._results, record), digest_of_source(record)
        self._contents.update(contents.values())
        self._places.update((source, number) for number in contents)

    def cover(self, record: Record) -> bool:
        """An episode of the same files that the recipe has since trimmed or changed counts as held."""
        contents, source = contents_of(self._results, record), digest_of_source(record)
        return all(
            contents[episode.number] in self._contents
            or (source, episode.number) in self._places
            or episode.fingerprint in self.left_in_sources
            for episode in record.episodes
            if episode.kept
        )


def last_copies(plan: Plan, outside: list[Record]) -> list[Record]:
    """Return those of some records outside the recipe that have an episode which exists nowhere else."""
    results, ledger, holdings = plan.results, Ledger(plan.results), _Holdings(plan.results)
    orphans = [record for record in outside if record.payload is not None and not is_source_on_disk(record, ledger)]
    for entry in plan.entries if orphans else ():
        if record := load_record(results.record(entry.id)):
            holdings.add(record)
            filtered = [episode.fingerprint for episode in record.episodes if episode.filtered and episode.fingerprint]
            if filtered and is_source_on_disk(
                record.model_copy(update={"source": entry.path, "scope": entry.scope}), ledger
            ):
                holdings.left_in_sources.update(filtered)
    needed = []
    # Of several versions of a record, the fullest may make the others needless.
    for record in sorted(orphans, key=lambda record: (bool(record.replaced_in), -record.kept_episodes)):
        if not holdings.cover(record):
            needed.append(record)
            holdings.add(record)
    return needed
